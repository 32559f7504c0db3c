//! A wavefront of 2 us tasks over the tiles of one buffer, at three sizes: the cost should be flat.
//!
//! A task reads the tiles above and to the left of its own; a border of tiles is only read. The
//! figure is a task's granularity less its work, so it includes the idle start and end of the wave.

use super::graph::{self, checksum, update};
use crate::{
    machine::Machine,
    peers::{LIBOMP, TASKFLOW, TASKFLOW_ASYNC, TBB},
    subject::Subject,
    trial::Trial,
    workload::{Case, Figure, Target::Best, Workload},
};
use anyhow::Result;
use hairspring::Runtime;
use std::slice;

pub const WORKLOAD: Workload = Workload::new("tiles", SUBJECTS, cases);

const SUBJECTS: &[Subject] = &[Subject::ours(ours), LIBOMP, TASKFLOW, TASKFLOW_ASYNC, TBB];
/// The side of a tile, in elements. Tasks use only the first element.
const TILE: usize = 8;
const WORK_NS: f64 = 2000.0;

fn cases(machine: &Machine) -> Vec<Case> {
    [16, 64, 200].map(|side| case(*machine, side)).into()
}

fn case(machine: Machine, side: usize) -> Case {
    let rounds = machine.rounds(WORK_NS);
    let mut row = vec![0; 1 + side];
    let tiles = (0..side * side).map(|id| {
        let x = 1 + id % side;
        row[x] = update([row[x], row[x - 1]], id, rounds);
        row[x]
    });
    let case = Case::new(&[
        ("side", side as u64),
        ("tile", TILE as u64),
        ("rounds", rounds),
        ("expect", checksum(tiles)),
    ]);
    let figure = Figure::new("ns overhead/task", move |run| {
        machine.granularity_ns(run["seconds"], (side * side) as u64) - WORK_NS
    });
    case.named(format!("{side}x{side}")).figure(figure.must(Best(1.0)).aim(Best(2.0)))
}

fn ours(trial: &Trial) -> Result<()> {
    let (side, rounds) = (trial.size("side"), trial.get("rounds"));
    let q = Runtime::new()?.queue();
    let grid = q.buffer([(1 + side) * TILE; 2])?;
    let tile = |y, x| grid.at([y..y + TILE, x..x + TILE]);
    graph::run(trial, q, slice::from_ref(&grid), |q| {
        (0..side * side).try_for_each(|id| {
            let (y, x) = ((1 + id / side) * TILE, (1 + id % side) * TILE);
            let accesses = (tile(y - TILE, x).read(), tile(y, x - TILE).read(), tile(y, x).write());
            q.task(accesses, move |(above, left, mut own)| {
                own[[y, x]] = update([above[[y - TILE, x]], left[[y, x - TILE]]], id, rounds);
            })
        })
    })
}
