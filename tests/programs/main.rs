//! Seeded random programs must do what a sequential interpreter does, on any threads and window.

mod devices;
mod execute;
mod interpret;
mod portable;
mod program;
mod ranks;

use hairspring::{Builder, Place, Runtime, pool::Pool};
use program::Generator;
use std::{
    env,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

/// No program takes this long, even under a sanitizer.
const PATIENCE: Duration = Duration::from_secs(60);

/// A runtime with settings that are chosen at random.
fn builder(rng: &mut fastrand::Rng, most_threads: usize) -> Builder {
    let most_threads = rng.choice([2, 8, most_threads]).unwrap();
    let spin_time = Duration::from_micros(rng.choice([0, 5, 100]).unwrap());
    let pool =
        Pool::builder().workers(rng.usize(..most_threads)).spin_time(spin_time).build().unwrap();
    let builder =
        Runtime::builder().pool(pool).window(rng.choice([2, 4, 16, 128, 1024, 1024]).unwrap());
    builder.one_by_one(rng.u8(..20) == 0).explain(rng.u8(..10) == 0).place(Place::Auto)
}

fn check(seed: u64, most_threads: usize) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let runtime = builder(&mut rng, most_threads).build().unwrap();
    run_three(&mut rng, &runtime);
}

/// Runs one program, and then two at once.
fn run_three(rng: &mut fastrand::Rng, runtime: &Runtime) {
    let run = |seed| {
        let program = Generator::new(seed).program();
        let transcript = execute::execute(&mut runtime.queue(), &program).unwrap();
        let right = interpret::interpret(&program);
        let reads = transcript.reads.iter().zip(&right.reads);
        reads
            .enumerate()
            .for_each(|(index, (seen, right))| assert_eq!(seen, right, "read {index}"));
        assert_eq!(transcript, right, "{runtime:?}");
    };
    let seeds = [(); 3].map(|()| rng.u64(..));
    run(seeds[0]);
    thread::scope(|threads| {
        threads.spawn(|| run(seeds[1]));
        run(seeds[2]);
    });
}

/// Checks each seed under a watchdog, and names the one that fails or hangs.
fn check_all(
    seeds: impl Iterator<Item = u64>,
    check: impl Fn(u64) + Clone + Send + 'static,
) -> usize {
    let watched = |seed| {
        let ((passed, verdict), check) = (mpsc::channel(), check.clone());
        thread::spawn(move || {
            check(seed);
            passed.send(())
        });
        match verdict.recv_timeout(PATIENCE) {
            Ok(()) => {}
            Err(RecvTimeoutError::Timeout) => panic!("seed {seed} hangs"),
            Err(RecvTimeoutError::Disconnected) => panic!("seed {seed} fails"),
        }
    };
    seeds.map(watched).count()
}

#[test]
fn random_programs_do_what_the_interpreter_does() {
    check_all(0..150, |seed| check(seed, 8));
}

#[test]
#[ignore = "run by `cargo xtask stress`"]
fn stress() {
    let number = |name| env::var(name).ok().map(|value| value.parse().expect(name));
    let first = number("STRESS_SEED").unwrap_or_else(|| fastrand::u64(..1 << 48));
    let (start, time) =
        (Instant::now(), Duration::from_secs(number("STRESS_SECONDS").unwrap_or(10)));
    // A crash leaves no chance to name its seed, so say where each thousand starts.
    let announce = |seed: &u64| {
        if (seed - first).is_multiple_of(1000) {
            println!("seeds from {seed}");
        }
    };
    let seeds = (first..).take_while(|&seed| seed == first || start.elapsed() < time);
    let checks = [check, devices::check_simulated, check, devices::check_faults];
    let any = move |seed| checks[seed as usize % checks.len()](seed, 64);
    println!("{} seeds passed", check_all(seeds.inspect(announce), any));
}
