//! Timing instructions on the device itself.

use super::{Fault, Instruction, Lane, Ticket};

/// A device's own clock, from [`Backend::clock`](super::Backend::clock). Only a trace uses it.
///
/// It counts nanoseconds from any start, the same for all lanes. The caller relates that to the
/// host's clock.
///
/// # Safety
///
/// A timed bulk keeps all the promises of [`Backend`](super::Backend).
pub unsafe trait Clock {
    /// As [`Backend::submit`](super::Backend::submit), but the instructions run one at a time, and
    /// the device reads its clock before the first and after each.
    ///
    /// # Safety
    ///
    /// As for `Backend::submit`.
    unsafe fn submit_timed(
        &self,
        lane: Lane,
        bulk: &mut dyn Iterator<Item = Instruction<'_>>,
        after: &[Ticket],
    ) -> Result<Ticket, Fault>;

    /// Hands over a timed bulk's readings in order, and forgets them. They are kept until then.
    /// There may be too few if the device has run out of memory, or been lost.
    ///
    /// # Safety
    ///
    /// The ticket is ready.
    unsafe fn take_times(&self, ticket: Ticket, each: &mut dyn FnMut(u64));
}
