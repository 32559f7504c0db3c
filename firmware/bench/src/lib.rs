//! What the measured programs share.

#![no_std]

#[path = "../../wfe.rs"]
mod wfe;

pub use wfe::Wfe;

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use cortex_m::asm;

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
