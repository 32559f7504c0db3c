//! What the measured programs share.

#![no_std]

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use cortex_m::asm;
use hairspring::bare::Park;

/// Sleeps as Embassy's executor does.
pub struct Wfe;

impl Park for Wfe {
    fn park(&self, _core: usize) {
        asm::wfe();
    }

    fn unpark(&self, _core: usize) {
        asm::sev();
    }
}

/// Counts the calls of [`work`].
pub static WORK_DONE: AtomicU32 = AtomicU32::new(0);

/// The body of every subject's tasks.
#[inline(always)]
pub fn work() {
    WORK_DONE.store(WORK_DONE.load(Relaxed) + 1, Relaxed);
}

/// Gives a program the smallest panic handler.
#[macro_export]
macro_rules! halt_on_panic {
    () => {
        #[panic_handler]
        fn halt(_: &core::panic::PanicInfo<'_>) -> ! {
            cortex_m::asm::udf()
        }
    };
}
