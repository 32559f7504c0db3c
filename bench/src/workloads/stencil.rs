//! Steps of two empty tasks for each thread. Each task reads three cells of the step before.
//!
//! The cells form a ring, and each is a buffer of its own. Two such rings take turns.

use super::graph::{self, checksum, update};
use crate::{
    machine::Machine,
    trial::Trial,
    workload::{Case, Figure, Target::Best, Workload},
};
use anyhow::Result;
use hairspring::Runtime;

pub const WORKLOAD: Workload = Workload::new("stencil", &graph::subjects(ours), cases);

const STEPS: usize = 2000;

fn cases(machine: &Machine) -> Vec<Case> {
    let figure = Figure::ns_per("ns/task", tasks(machine));
    let case = Case::new(&parameters(machine, 0));
    vec![case.figure(figure.must(Best(3.0)).aim(Best(8.0)))]
}

fn width(machine: &Machine) -> usize {
    2 * machine.threads as usize
}

pub fn tasks(machine: &Machine) -> u64 {
    (STEPS * width(machine)) as u64
}

/// The parameters of a stencil with `rounds` of work in each task.
pub fn parameters(machine: &Machine, rounds: u64) -> [(&'static str, u64); 4] {
    let width = width(machine);
    let mut cells = vec![0; 2 * width];
    for (id, inputs, output) in program(width) {
        cells[output] = update(inputs.map(|cell| cells[cell]), id, rounds);
    }
    [
        ("steps", STEPS as u64),
        ("width", width as u64),
        ("rounds", rounds),
        ("expect", checksum(cells)),
    ]
}

/// Each task's number, the cells that it reads, and the cell that it writes.
pub fn program(width: usize) -> impl Iterator<Item = (usize, [usize; 3], usize)> {
    (0..STEPS).flat_map(move |step| {
        let (from, to) = (step % 2 * width, (step + 1) % 2 * width);
        (0..width).map(move |x| {
            let left = if x == 0 { width - 1 } else { x - 1 };
            let right = if x + 1 == width { 0 } else { x + 1 };
            (step * width + x, [from + left, from + x, from + right], to + x)
        })
    })
}

pub fn ours(trial: &Trial) -> Result<()> {
    let (width, rounds) = (trial.size("width"), trial.get("rounds"));
    let q = Runtime::new()?.queue();
    let cells = graph::cells(&q, 2 * width)?;
    graph::run(trial, q, &cells, |q| {
        program(width).try_for_each(|(id, [a, b, c], output)| {
            let inputs = [cells[a].read(), cells[b].read(), cells[c].read()];
            q.task((inputs, cells[output].overwrite()), move |([a, b, c], output)| {
                output[0] = update([a[0], b[0], c[0]], id, rounds);
            })
        })
    })
}
