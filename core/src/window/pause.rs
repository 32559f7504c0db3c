//! Bounded spinning, by the host's clock.

use super::Host;
use crate::sync::spin_loop;

/// A time or a duration in nanoseconds.
pub type Nanos = u64;

/// A spinning thread offers its core this often, in case the one that it waits for needs it.
pub(super) const YIELD_GAP: Nanos = 10_000;

/// One stretch of having nothing to do.
pub(super) struct Pause<'a, H> {
    host: &'a H,
    /// The time when last read.
    pub(super) now: Nanos,
    began: Nanos,
    yielded_at: Nanos,
}

impl<'a, H: Host> Pause<'a, H> {
    pub(super) fn begin(host: &'a H) -> Self {
        let now = host.now();
        Self { host, now, began: now, yielded_at: now }
    }

    /// Something has happened, so the bound starts again.
    pub(super) fn renew(&mut self) {
        self.began = self.now;
    }

    /// Whether it is time to stop spinning and sleep.
    pub(super) fn is_spent(&self) -> bool {
        self.now - self.began >= self.host.spin_time()
    }

    pub(super) fn offer_core(&mut self) {
        if self.now - self.yielded_at >= YIELD_GAP {
            self.host.yield_now();
            self.yielded_at = self.now;
        }
    }

    /// Spins for `time`, or until `event` happens, and says whether it did.
    #[inline]
    pub(super) fn spin(&mut self, time: Nanos, mut event: impl FnMut() -> bool) -> bool {
        let end = self.now + time.min(self.host.spin_time());
        while !event() {
            if self.now >= end {
                return false;
            }
            spin_loop();
            self.now = self.host.now();
        }
        true
    }
}
