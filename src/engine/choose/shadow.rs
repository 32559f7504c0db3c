//! Where a buffer's bytes would be in each of the two programs that placement compares.
//!
//! It counts them, and does not know which they are. That is exact for whole buffers, and for a box
//! that the two sides pass back and forth.

use crate::{data::Use, failure::Each};
use hairspring_core::Mode;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The program with all the tasks that have a choice on one side.
#[derive(Clone, Copy, Debug)]
pub(super) enum Program {
    OnCpu,
    OnDevice,
}

#[derive(Debug, Default)]
pub(crate) struct Shadow([Whereabouts; 2]);

/// Relaxed: they are written under the engine's lock, and read without it only to see whether to
/// take it. Frozen data has no one engine, so two queues may both be billed for it.
#[derive(Debug, Default)]
struct Whereabouts {
    on_device: AtomicUsize,
    /// Those of them that the host lacks.
    only_there: AtomicUsize,
}

impl Shadow {
    /// Whether an access on the host would change the accounts.
    #[inline]
    pub(crate) fn concerns(&self, writes: bool) -> bool {
        // Whatever the other program has on the device, this one has too.
        let Whereabouts { on_device, only_there } = &self.0[Program::OnDevice as usize];
        if writes { on_device } else { only_there }.load(Relaxed) > 0
    }
}

/// Whether some of a task's data is, or would be, on the device.
pub(super) fn is_near_device(uses: Each<'_>) -> bool {
    let mut any = false;
    uses(&mut |Use { resource, mode, .. }| {
        any |= !resource.is_frozen() && resource.abroad.shadow.concerns(mode.writes());
    });
    any
}

/// Puts a task's data where the program on the CPU has it, in both.
pub(super) fn forget(uses: Each<'_>) {
    uses(&mut |Use { resource, .. }| {
        if !resource.is_frozen() {
            let [on_cpu, other] = &resource.abroad.shadow.0;
            other.on_device.store(on_cpu.on_device.load(Relaxed), Relaxed);
            other.only_there.store(on_cpu.only_there.load(Relaxed), Relaxed);
        }
    });
}

impl Program {
    /// Notes a task on the host, and returns the bytes that it would have had fetched.
    pub(super) fn use_on_host(self, uses: Each<'_>) -> f32 {
        self.sum(uses, |Whereabouts { on_device, only_there }, mode, bytes, _| {
            let lacking = bytes.min(only_there.load(Relaxed));
            only_there.store(only_there.load(Relaxed) - lacking, Relaxed);
            if mode.writes() {
                on_device.store(on_device.load(Relaxed).saturating_sub(bytes), Relaxed);
            }
            lacking
        })
    }

    /// Notes a task on the device, and returns the bytes that it would have had sent.
    pub(super) fn use_on_device(self, uses: Each<'_>) -> f32 {
        self.sum(uses, |Whereabouts { on_device, only_there }, mode, bytes, size| {
            let lacking = bytes.min(size - on_device.load(Relaxed));
            on_device.store(on_device.load(Relaxed) + lacking, Relaxed);
            if mode.writes() {
                only_there.store(size.min(only_there.load(Relaxed) + bytes), Relaxed);
            }
            lacking
        })
    }

    /// For the same task: the bytes of frozen data that it would have waited for. Copies of that stay,
    /// so only a box larger than any before is taken to need one.
    pub(super) fn replicate(self, uses: Each<'_>) -> f32 {
        let mut total = 0;
        uses(&mut |Use { resource, rect, .. }| {
            if resource.is_frozen() {
                let on_device = &resource.abroad.shadow.0[self as usize].on_device;
                let bytes = resource.bytes_in(&rect);
                if bytes > on_device.load(Relaxed) {
                    total += bytes.saturating_sub(on_device.fetch_max(bytes, Relaxed));
                }
            }
        });
        total as f32
    }

    /// Visits each use of data that can change, with its bytes and its buffer's, and adds up what
    /// those that read are lacking.
    fn sum(self, uses: Each<'_>, visit: impl Fn(&Whereabouts, Mode, usize, usize) -> usize) -> f32 {
        let mut total = 0;
        uses(&mut |Use { resource, rect, mode }| {
            if !resource.is_frozen() {
                let whereabouts = &resource.abroad.shadow.0[self as usize];
                let lacking = visit(whereabouts, mode, resource.bytes_in(&rect), resource.size());
                total += if mode.reads() { lacking } else { 0 };
            }
        });
        total as f32
    }
}
