//! Driving a window that can never run two things at once.
//!
//! With no analysis, no seats and no spinning, a driver has nothing to watch, learn or share: it
//! runs the oldest entry until somebody else has it. That is all that one small core needs, and it
//! takes half the instructions and flash of the full [`Driver`](super::Driver).
//!
//! The states and the crew are used as ever. An attendant stays a lookout while it runs entries,
//! since a second could do nothing.
//! Models: those whose names begin with `in_order`.

use super::Activity;
use crate::{
    sync::{Ordering, fence},
    window::{Host, Progress, Seq, Storage, Turn, tell},
};

/// Whether this module drives the host's window. It is known when compiling.
#[inline(always)]
pub(in crate::window) fn applies<H: Host>(host: &H) -> bool {
    H::Storage::IS_SERIAL && host.spin_time() == 0
}

/// Runs the entries before `end`, which are published, until one is taken or `stay` says no.
/// Returns the oldest that it did not see done.
#[inline(always)]
pub(in crate::window) fn drive<H: Host>(
    host: &H,
    end: Seq,
    mut stay: impl FnMut(Activity) -> bool,
) -> Seq {
    let (window, states) = (host.window(), host.window().states());
    let mut seq = window.head.get();
    while seq.is_before(end) {
        if !states.claim(seq) {
            if !states.is_done(seq) {
                break;
            }
            seq = seq + 1;
            continue;
        }
        // SAFETY: it is ours, and the oldest.
        if unsafe { window.record(seq).run(Turn { host, seq, seat: 0 }) } == Progress::HandedOff {
            break;
        }
        states.finish(seq);
        seq = seq + 1;
        window.head.set(seq);
        // Pairs with the fence of a lookout that leaves or a waiter that sleeps: see `crew`.
        fence(Ordering::SeqCst);
        tell(host, seq);
        if !stay(Activity::Working) {
            break;
        }
    }
    seq
}
