//! Four harts share one pool: they steal from each other, sleep in `wfi`, and run a dependency graph.

#![no_std]
#![no_main]
#![deny(unsafe_code)]

#[expect(unsafe_code, reason = "it drives the hardware")]
mod board;
#[path = "../../verdict.rs"]
mod verdict;

use board::{Clint, HARTS, SLEEPS, hart};
use core::{array, hint};
use defmt::{assert, assert_eq, info, unwrap};
use hairspring::bare::{Buffer, Pool, Queue, Result, Window, Worker};
use portable_atomic::{
    AtomicU32, AtomicUsize,
    Ordering::{Relaxed, SeqCst},
};

const CELLS: usize = 8;

static POOL: Pool<Clint, HARTS, 16> = Pool::new(Clint);
static WINDOW: Window<32, 2048, 64> = Window::new();
static ROWS: [Buffer<u32, CELLS>; 2] = [const { Buffer::new() }; 2];

/// The tasks that each hart has run.
static SHARES: [AtomicU32; HARTS] = [const { AtomicU32::new(0) }; HARTS];
static ARRIVALS: AtomicUsize = AtomicUsize::new(0);
static DONE: AtomicUsize = AtomicUsize::new(0);

fn take_shares() -> [u32; HARTS] {
    SHARES.each_ref().map(|share| share.swap(0, Relaxed))
}

/// Returns once as many tasks as there are harts have come here. So each is on a hart of its own,
/// and if a wake-up is lost, the firmware hangs.
fn meet() {
    let everyone = (ARRIVALS.fetch_add(1, SeqCst) / HARTS + 1) * HARTS;
    while ARRIVALS.load(SeqCst) < everyone {
        hint::spin_loop();
    }
}

/// Spawns `count` tasks, which all go to hart 0's queue unless it is full, and works until they end.
fn share(worker: &Worker<'_, Clint, HARTS, 16>, count: usize, task: fn()) {
    DONE.store(0, SeqCst);
    for _ in 0..count {
        let counted = move || {
            task();
            SHARES[hart()].add(1, Relaxed);
            if DONE.fetch_add(1, SeqCst) + 1 == count {
                POOL.wake_all();
            }
        };
        if let Err(refused) = POOL.spawn(counted) {
            refused.value.run();
        }
    }
    worker.run_until(|| DONE.load(SeqCst) == count);
}

fn steal(worker: &Worker<'_, Clint, HARTS, 16>) {
    const ROUNDS: u32 = 25;
    (0..ROUNDS).for_each(|_| share(worker, HARTS, meet));
    let shares = take_shares();
    info!("tasks taken from hart 0's queue, by hart: {}", shares);
    assert_eq!(shares, [ROUNDS; HARTS]);

    share(worker, 20_000, || ());
    let shares = take_shares();
    info!("a flood of empty tasks, by hart: {}", shares);
    assert_eq!(shares.iter().sum::<u32>(), 20_000);
}

/// A cell's next value, which depends on its neighbours and their order.
fn evolve(neighbours: &[u32], step: u32) -> u32 {
    (neighbours.iter()).fold(step, |hash, &x| (hash ^ x).wrapping_mul(0x0100_0193))
}

fn neighbours(cell: usize) -> core::ops::Range<usize> {
    cell.saturating_sub(1)..(cell + 2).min(CELLS)
}

/// A stencil, with a task for each cell of each step. Now and then four independent tasks meet.
fn run_graph(q: &mut Queue<32, 2048, 64>) -> Result {
    const STEPS: u32 = 400;
    let mut expected = [0; CELLS];
    for step in 0..STEPS {
        let (from, to) = (&ROWS[step as usize % 2], &ROWS[(step as usize + 1) % 2]);
        for cell in 0..CELLS {
            let accesses = (from.at(neighbours(cell)).read(), to.at(cell..cell + 1).overwrite());
            q.task(accesses, move |(neighbours, next)| {
                next[0] = evolve(neighbours, step + cell as u32);
                SHARES[hart()].add(1, Relaxed);
            })?;
        }
        expected = array::from_fn(|cell| evolve(&expected[neighbours(cell)], step + cell as u32));
        if step % 20 == 0 {
            q.finish()?;
            for (cell, expected) in expected[..HARTS].iter_mut().enumerate() {
                q.task(to.at(cell..cell + 1).write(), |cell| {
                    meet();
                    cell[0] += 1;
                    SHARES[hart()].add(1, Relaxed);
                })?;
                *expected += 1;
            }
            q.finish()?;
        }
    }
    q.call(ROWS[0].read(), |row| assert_eq!(row, expected))?;
    let shares = take_shares();
    info!("tasks of the graph, by hart: {}", shares);
    assert!(shares.iter().all(|&share| share >= STEPS / 20));
    Ok(())
}

#[riscv_rt::entry]
fn main() -> ! {
    Clint::start();
    let worker = unwrap!(POOL.worker(hart()));
    if hart() != 0 {
        worker.run();
    }
    steal(&worker);
    unwrap!(run_graph(&mut unwrap!(WINDOW.queue(&POOL, 0))));
    let sleeps = SLEEPS.each_ref().map(|sleeps| sleeps.load(Relaxed));
    info!("sleeps, by hart: {}", sleeps);
    assert!(sleeps[1..].iter().all(|&sleeps| sleeps > 0));
    verdict::pass()
}
