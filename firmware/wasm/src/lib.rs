//! A module that its host drives by polling, since WebAssembly's one thread may not sleep.

#![no_std]

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use core::{arch::wasm32, panic::PanicInfo};
use hairspring::bare::{Buffer, Object, Park, Pool, Recording, Window};

struct NeverSleeps;

impl Park for NeverSleeps {
    fn park(&self, _core: usize) {}
    fn unpark(&self, _core: usize) {}
}

static POOL: Pool<NeverSleeps, 1, 2> = Pool::new(NeverSleeps);
static WINDOW: Window<4, 128> = Window::new();
static STEP: Recording<u32, 128> = Recording::new();
static POWERS: Buffer<u32, 2> = Buffer::new();
static SUM: Object<u32> = Object::new(0);
static SHOWN: AtomicU32 = AtomicU32::new(0);

/// Records the tasks, and says whether that worked.
#[unsafe(no_mangle)]
pub extern "C" fn start() -> bool {
    WINDOW.queue(&POOL, 0).is_some_and(|mut q| {
        let recorded = q.record(&STEP, |r| {
            r.task(POWERS.at(0..1).overwrite(), |square, x| square[0] = x.pow(2))?;
            r.task(POWERS.at(1..2).overwrite(), |cube, x| cube[0] = x.pow(3))?;
            r.task((POWERS.read(), SUM.write()), |(powers, sum), _| {
                *sum += powers[0] + powers[1];
                SHOWN.store(*sum, Relaxed);
            })
        });
        recorded.is_ok()
    })
}

/// Asks for the square and the cube of `x` to be added to the sum. False is an overrun.
#[unsafe(no_mangle)]
pub extern "C" fn add(x: u32) -> bool {
    STEP.trigger(x).is_ok()
}

/// Runs the waiting tasks, and returns the sum.
#[unsafe(no_mangle)]
pub extern "C" fn poll() -> u32 {
    if let Some(worker) = POOL.worker(0) {
        while worker.run_one() {}
    }
    SHOWN.load(Relaxed)
}

#[panic_handler]
fn trap(_: &PanicInfo<'_>) -> ! {
    wasm32::unreachable()
}
