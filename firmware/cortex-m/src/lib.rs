//! What the Cortex-M programs share: two ways to sleep, a timer, and a DMA engine.

#![no_std]

pub mod dma;

#[path = "../../verdict.rs"]
mod verdict;
#[path = "../../wfe.rs"]
mod wfe;

pub use verdict::pass;
pub use wfe::Wfe;

use cortex_m::{
    asm, interrupt,
    peripheral::{SYST, syst::SystClkSource},
};
use hairspring::bare::Park;
use portable_atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

/// Sleeps with `wfi`, which in QEMU too stops the core until the next interrupt.
pub struct Wfi;

static IS_UNPARKED: AtomicBool = AtomicBool::new(false);

/// How often [`Wfi`] has stopped the core.
pub static SLEEPS: AtomicU32 = AtomicU32::new(0);

impl Park for Wfi {
    fn park(&self, _core: usize) {
        // A masked interrupt still ends `wfi`, and cannot slip in between it and the test.
        interrupt::free(|_| {
            if !IS_UNPARKED.swap(false, Relaxed) {
                SLEEPS.fetch_add(1, Relaxed);
                asm::wfi();
            }
        });
    }

    fn unpark(&self, _core: usize) {
        IS_UNPARKED.store(true, Relaxed);
    }
}

/// Raises the `SysTick` exception once in every `cycles`.
pub fn tick_every(timer: &mut SYST, cycles: u32) {
    timer.set_clock_source(SystClkSource::Core);
    timer.set_reload(cycles - 1);
    timer.clear_current();
    timer.enable_interrupt();
    timer.enable_counter();
}
