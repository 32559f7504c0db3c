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

/// An `unwrap` that links no formatting, which would outweigh every subject.
pub trait OrHalt: IntoIterator + Sized {
    /// The value of an `Option` or a `Result`.
    fn or_halt(self) -> Self::Item {
        self.into_iter().next().unwrap_or_else(|| asm::udf())
    }
}

impl<T: IntoIterator> OrHalt for T {}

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
