//! A parallel loop of one piece for each thread, then a gap of serial work, again and again.
//!
//! The figures are how much longer than one piece the loop takes, and the CPU time used.

use super::pools;
use crate::{
    machine::Machine,
    trial::Trial,
    work::work,
    workload::{
        Case, Figure,
        Target::{Value, Versus},
        Workload,
    },
};
use anyhow::Result;
use cpu_time::ProcessTime;
use crossbeam_utils::CachePadded;
use rayon::prelude::*;
use std::{
    hint::black_box,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

pub const WORKLOAD: Workload = Workload::new("burst", &pools::subjects(ours, with_rayon), cases);

fn cases(machine: &Machine) -> Vec<Case> {
    let gaps = |piece_us| [0, 50, 2000].map(|gap_us| case(machine, piece_us, gap_us));
    [2, 200].into_iter().flat_map(gaps).collect()
}

fn case(machine: &Machine, piece_us: u64, gap_us: u64) -> Case {
    let bursts = 20_000 / (piece_us + gap_us);
    let rounds = |us| machine.rounds(us as f64 * 1e3);
    let pieces = (1..=machine.threads).map(|seed| work(seed, bursts * rounds(piece_us)));
    let case = Case::new(&[
        ("bursts", bursts),
        ("piece_rounds", rounds(piece_us)),
        ("gap_rounds", rounds(gap_us)),
        ("expect", pieces.fold(0, u64::wrapping_add)),
    ]);
    let overhead = Figure::new("us overhead", move |run| {
        run["seconds"] * 1e6 / bursts as f64 - piece_us as f64
    })
    .must(Versus("rayon", if gap_us == 50 { 2.0 } else { 1.0 }))
    .aim((gap_us <= 50).then_some(Versus("libomp", 1.0)));
    let cores =
        Figure::new("cores", |run| run["cores"]).must((gap_us == 2000).then_some(Value(1.2)));
    case.named(format!("{piece_us}us-gap{gap_us}")).figure(overhead).figure(cores)
}

fn ours(trial: &Trial) -> Result<()> {
    let pool = pools::ours(trial)?;
    run(trial, |pieces, piece| pool.parallel_for(0..pieces, piece))
}

/// The whole trial runs on one of rayon's threads, since a caller from outside would sleep.
fn with_rayon(trial: &Trial) -> Result<()> {
    pools::rayon(trial.threads())?
        .install(|| run(trial, |pieces, piece| (0..pieces).into_par_iter().for_each(piece)))
}

/// Runs a trial in which `parallel_loop(pieces, piece)` calls `piece` with each of `0..pieces`.
fn run(trial: &Trial, parallel_loop: impl Fn(usize, &(dyn Fn(usize) + Sync))) -> Result<()> {
    let [bursts, piece_rounds, gap_rounds] =
        ["bursts", "piece_rounds", "gap_rounds"].map(|name| trial.get(name));
    let seeds = 1..=trial.get("threads");
    trial.repeat_with_readings(|| {
        // Relaxed: the loop under test orders one burst's pieces before the next one's.
        let cells: Vec<_> = seeds.clone().map(AtomicU64::new).map(CachePadded::new).collect();
        let piece = |i: usize| cells[i].store(work(cells[i].load(Relaxed), piece_rounds), Relaxed);

        let (wall, cpu) = (Instant::now(), ProcessTime::now());
        let mut in_loops = Duration::ZERO;
        for burst in 0..bursts {
            let start = Instant::now();
            parallel_loop(cells.len(), &piece);
            in_loops += start.elapsed();
            black_box(work(black_box(burst), gap_rounds));
        }
        let cores = cpu.elapsed().div_duration_f64(wall.elapsed());

        trial.check(cells.iter().map(|cell| cell.load(Relaxed)).fold(0, u64::wrapping_add))?;
        Ok([("seconds", in_loops.as_secs_f64()), ("cores", cores)])
    })
}
