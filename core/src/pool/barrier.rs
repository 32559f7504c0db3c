//! A fence whose whole cost falls on one side.
//!
//! Two threads that each store and then load need a fence each, or both may miss the other's store.
//! Where the system can interrupt every running thread of the process, the thread that comes by
//! often needs only to keep the compiler from reordering, if the rare one pays for the interrupt.

use crate::sync::{Ordering::SeqCst, fence, spin_loop};

/// How many pauses are spent in the hope of avoiding the interrupt.
const PATIENCE: usize = if cfg!(loom) { 0 } else { 64 };

/// A way to make every thread that uses a scheduler execute a full fence, such as Linux's
/// `membarrier`. With one, a busy worker pushes and pops with no fence or atomic update at all.
#[derive(Clone, Copy, Debug)]
pub struct Barrier(fn());

impl Barrier {
    /// Wraps the call that interrupts the other threads.
    ///
    /// # Safety
    ///
    /// During each call of `fence_all_threads`, every other thread passes a point where all its
    /// earlier memory accesses have taken effect and none of its later ones has.
    pub const unsafe fn new(fence_all_threads: fn()) -> Self {
        Self(fence_all_threads)
    }

    /// The frequent side. It pairs with the rare one, and with no ordinary fence.
    #[inline(always)]
    pub(crate) fn light(self) {
        #[cfg(not(loom))]
        portable_atomic::compiler_fence(SeqCst);
        // Loom has no interrupts, so its barrier is a meeting point that both sides pass.
        #[cfg(loom)]
        self.0();
    }

    /// As `heavy`, but it first gives the other thread a moment to make it `needless`, and returns
    /// whether it went ahead.
    #[cold]
    pub(super) fn heavy_unless(self, needless: impl Fn() -> bool) -> bool {
        for () in core::iter::repeat_n((), PATIENCE) {
            spin_loop();
            if needless() {
                return false;
            }
        }
        self.heavy();
        true
    }

    /// The rare side.
    pub(crate) fn heavy(self) {
        fence(SeqCst);
        self.0();
        fence(SeqCst);
    }
}
