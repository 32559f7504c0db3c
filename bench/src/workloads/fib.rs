//! Fibonacci by `join`, all the way down.

use super::pools;
use crate::{
    machine::Machine,
    subject::{Code, Subject},
    trial::Trial,
    workload::{Case, Figure, Target::Best, Workload},
};
use anyhow::Result;
use hairspring::pool::Pool;
use std::num::NonZero;

pub const WORKLOAD: Workload = Workload::new("fib", SUBJECTS, cases);

/// Chili offers work to other threads only on a heartbeat, so most of its joins are plain calls.
const SUBJECTS: &[Subject] = &[
    Subject::ours(ours),
    Subject::peer("rayon", Code::Rust(with_rayon)),
    Subject::reference("chili", Code::Rust(with_chili)),
];

const N: u64 = 30;

fn cases(_: &Machine) -> Vec<Case> {
    let (fib, next) = (0..N).fold((0, 1), |(a, b), _| (b, a + b));
    let figure = Figure::ns_per("ns/join", next - 1);
    let case = Case::new(&[("n", N), ("expect", fib)]);
    vec![case.figure(figure.must(Best(1.0)).aim(Best(2.0)))]
}

fn ours(trial: &Trial) -> Result<()> {
    fn fib(pool: &Pool, n: u64) -> u64 {
        if n < 2 {
            return n;
        }
        let (a, b) = pool.join(|| fib(pool, n - 1), || fib(pool, n - 2));
        a + b
    }
    let (pool, n) = (pools::ours(trial)?, trial.get("n"));
    pools::time(trial, || fib(&pool, n))
}

fn with_rayon(trial: &Trial) -> Result<()> {
    fn fib(n: u64) -> u64 {
        if n < 2 {
            return n;
        }
        let (a, b) = rayon::join(|| fib(n - 1), || fib(n - 2));
        a + b
    }
    let n = trial.get("n");
    pools::rayon(trial.threads())?.install(|| pools::time(trial, || fib(n)))
}

fn with_chili(trial: &Trial) -> Result<()> {
    fn fib(scope: &mut chili::Scope<'_>, n: u64) -> u64 {
        if n < 2 {
            return n;
        }
        let (a, b) = scope.join(|scope| fib(scope, n - 1), |scope| fib(scope, n - 2));
        a + b
    }
    let pool = chili::ThreadPool::with_config(chili::Config {
        thread_count: NonZero::new(trial.threads()),
        ..chili::Config::default()
    });
    let (mut scope, n) = (pool.scope(), trial.get("n"));
    pools::time(trial, || fib(&mut scope, n))
}
