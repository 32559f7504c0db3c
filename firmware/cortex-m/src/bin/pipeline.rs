//! A timer interrupt feeds a signal pipeline with a fork and a join:
//!
//! ```text
//!                   +-> smooth -+
//! timer -> acquire -+           +-> mix
//!                   +-> edges --+
//! ```
//!
//! It runs asleep between ticks, then with ticks that land in the middle of the main program's own
//! calls, and then overrun. At the end, the result must be that of plain sequential code.

#![no_std]
#![no_main]
#![forbid(unsafe_code)]

use cortex_m::{Peripherals, asm, peripheral::SYST};
use cortex_m_rt::{entry, exception};
use defmt::{assert, assert_eq, info, unwrap};
use firmware_cortex_m::{SLEEPS, Wfi, pass, tick_every};
use hairspring::bare::{Buffer, ErrorKind, Object, Pool, Queue, Recording, Result, Window, Worker};
use portable_atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicUsize, Ordering::Relaxed};

const FRAME: usize = 8;
const PENDING: usize = 4;
/// A frame that `edges` rejects. It is skipped, and the next overwrites what it spoiled.
const BAD_FRAME: u32 = 40;

static POOL: Pool<Wfi, 1, 8> = Pool::new(Wfi);
static WINDOW: Window<8, 256> = Window::new();
static PIPELINE: Recording<u32, 128, PENDING> = Recording::new();

static SAMPLES: Buffer<i32, FRAME> = Buffer::new();
static LOW: Buffer<i32, FRAME> = Buffer::new();
static HIGH: Buffer<i32, FRAME> = Buffer::new();
static FILTER: Object<i32> = Object::new(0);
/// Counts the main program's own tasks.
static CHORES: Object<u32> = Object::new(0);

/// Stands for the output device.
static DIGEST: AtomicI32 = AtomicI32::new(0);
/// The frames accepted so far, which is the number of the next.
static FRAMES: AtomicU32 = AtomicU32::new(0);
static REFUSED: AtomicUsize = AtomicUsize::new(0);
static SPAWNED: AtomicU32 = AtomicU32::new(0);
static RAN: AtomicU32 = AtomicU32::new(0);
static IS_IN_CALL: AtomicBool = AtomicBool::new(false);
static CALLS_INTERRUPTED: AtomicU32 = AtomicU32::new(0);

fn acquire(samples: &mut [i32], frame: u32) {
    for (sample, time) in samples.iter_mut().zip(frame * FRAME as u32..) {
        *sample = time.wrapping_mul(0x9e37_79b9).cast_signed() >> 20;
    }
}

fn smooth(samples: &[i32], state: &mut i32, low: &mut [i32]) {
    for (sample, low) in samples.iter().zip(low) {
        *state += (sample - *state) >> 2;
        *low = *state;
    }
}

fn edges(samples: &[i32], high: &mut [i32], frame: u32) -> Result<(), &'static str> {
    high[0] = 0;
    for (pair, high) in samples.windows(2).zip(&mut high[1..]) {
        *high = pair[1] - pair[0];
    }
    (frame != BAD_FRAME).then_some(()).ok_or("clipped")
}

/// Depends on every value, and on their order.
fn mix(low: &[i32], high: &[i32], digest: i32) -> i32 {
    low.iter()
        .zip(high)
        .fold(digest, |digest, (low, high)| digest.wrapping_mul(31).wrapping_add(3 * low + high))
}

fn record(q: &mut Queue<8, 256>) -> Result {
    q.record(&PIPELINE, |r| {
        r.task(SAMPLES.overwrite(), acquire)?;
        r.task((SAMPLES.read(), FILTER.write(), LOW.overwrite()), |(samples, state, low), _| {
            smooth(samples, state, low)
        })?;
        r.task((SAMPLES.read(), HIGH.overwrite()), |(samples, high), frame| {
            edges(samples, high, frame)
        })?;
        r.task((LOW.read(), HIGH.read()), |(low, high), _| {
            DIGEST.store(mix(low, high, DIGEST.load(Relaxed)), Relaxed);
        })
    })
}

fn expected_digest(frames: u32) -> i32 {
    let [mut samples, mut low, mut high] = [[0; FRAME]; 3];
    let (mut state, mut digest) = (0, 0);
    for frame in 0..frames {
        acquire(&mut samples, frame);
        smooth(&samples, &mut state, &mut low);
        if edges(&samples, &mut high, frame).is_ok() {
            digest = mix(&low, &high, digest);
        }
    }
    digest
}

fn spawn_counted() {
    if POOL.spawn(|| RAN.add(1, Relaxed)).is_ok() {
        SPAWNED.add(1, Relaxed);
    }
}

#[exception]
fn SysTick() {
    CALLS_INTERRUPTED.add(IS_IN_CALL.load(Relaxed).into(), Relaxed);
    spawn_counted();
    match PIPELINE.trigger(FRAMES.load(Relaxed)) {
        Ok(()) => FRAMES.add(1, Relaxed),
        Err(refused) => {
            assert_eq!(refused.kind, ErrorKind::Overrun);
            REFUSED.add(1, Relaxed);
        }
    }
}

fn sleep_between_ticks(timer: &mut SYST, q: &mut Queue<8, 256>, worker: &Worker<'_, Wfi, 1, 8>) {
    tick_every(timer, 10_000);
    worker.run_until(|| FRAMES.load(Relaxed) >= 100);
    timer.disable_counter();
    let error = unwrap!(q.finish().err());
    let sleeps = SLEEPS.load(Relaxed);
    info!("100 frames, {} sleeps, and one failure: {}", sleeps, error);
    assert_eq!((error.kind(), error.others()), (ErrorKind::Failed("clipped"), 0));
    assert_eq!((sleeps, PIPELINE.overruns()), (100, 0));
}

fn interrupt_calls(timer: &mut SYST, q: &mut Queue<8, 256>, worker: &Worker<'_, Wfi, 1, 8>) {
    let mut submitted = 0;
    // Many periods, so that the ticks fall on ever different instructions.
    for period in 3_000..3_200 {
        let end = FRAMES.load(Relaxed) + 20;
        tick_every(timer, period);
        for turn in (0..).take_while(|_| FRAMES.load(Relaxed) < end) {
            let place = submitted;
            let chore = move |count: &mut u32| *count += u32::from(*count == place);
            IS_IN_CALL.store(true, Relaxed);
            spawn_counted();
            submitted += match period % 3 {
                0 => u32::from(q.try_task(CHORES.write(), chore).is_ok()),
                1 => unwrap!(q.task(CHORES.write(), chore).map(|()| 1)),
                _ => unwrap!(q.call(CHORES.write(), chore).map(|()| 1)),
            };
            for _ in 0..turn % 5 {
                worker.run_one();
            }
            IS_IN_CALL.store(false, Relaxed);
        }
    }
    timer.disable_counter();
    let interrupted = CALLS_INTERRUPTED.load(Relaxed);
    info!("{} tasks of our own; {} ticks came during a call", submitted, interrupted);
    assert!(interrupted > 3_000);
    assert_eq!(q.call(CHORES.read(), |&count| count), Ok(submitted));
}

fn overrun(timer: &mut SYST, q: &mut Queue<8, 256>) {
    unwrap!(q.finish());
    let (frames, refused) = (FRAMES.load(Relaxed), REFUSED.load(Relaxed));
    tick_every(timer, 10_000);
    (0..PENDING + 3).for_each(|_| asm::wfi());
    timer.disable_counter();
    info!("{} overruns were reported", PIPELINE.overruns());
    assert_eq!(FRAMES.load(Relaxed) - frames, PENDING as u32);
    assert_eq!((REFUSED.load(Relaxed), PIPELINE.overruns()), (refused + 3, refused + 3));
}

#[entry]
fn main() -> ! {
    let mut timer = unwrap!(Peripherals::take()).SYST;
    let (mut q, worker) = (unwrap!(WINDOW.queue(&POOL, 0)), unwrap!(POOL.worker(0)));
    unwrap!(record(&mut q));

    sleep_between_ticks(&mut timer, &mut q, &worker);
    interrupt_calls(&mut timer, &mut q, &worker);
    overrun(&mut timer, &mut q);

    while worker.run_one() {}
    let (frames, spawned) = (FRAMES.load(Relaxed), SPAWNED.load(Relaxed));
    info!("{} frames and {} spawned tasks in all", frames, spawned);
    assert_eq!(RAN.load(Relaxed), spawned);
    assert_eq!(DIGEST.load(Relaxed), expected_digest(frames));
    pass()
}
