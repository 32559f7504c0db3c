//! What a running kernel is lent: threads, and memory for its partial results.

use super::Shared;
use crate::{failure::Cause, observe::Traced};
use hairspring_core::{
    backend::{Fault, Team},
    prefetch,
    window::Turn,
};
use std::{
    mem::MaybeUninit,
    ptr::{self, NonNull},
    sync::{Mutex, MutexGuard, PoisonError},
};

/// Two cache lines, which some processors fetch as one.
#[repr(align(128))]
struct Lines(
    #[expect(dead_code, reason = "only its size matters")] [MaybeUninit<u8>; Scratch::ALIGNMENT],
);

/// This much is lent from the stack: enough for a scalar from each chunk of a small kernel.
const STACK_LINES: usize = 16;

/// Uninitialised memory that only grows.
#[derive(Default)]
pub(crate) struct Scratch(Vec<Lines>);

impl Scratch {
    pub(crate) const ALIGNMENT: usize = 128;

    pub(crate) fn reserve(&mut self, bytes: usize) -> Result<NonNull<u8>, Fault> {
        self.0
            .try_reserve_exact(bytes.div_ceil(Self::ALIGNMENT))
            .map_err(|_| Fault::OutOfMemory)?;
        Ok(self.start())
    }

    /// As many bytes as have ever been reserved.
    #[inline]
    pub(crate) fn start(&mut self) -> NonNull<u8> {
        NonNull::from(self.0.spare_capacity_mut()).cast()
    }
}

/// One queue's scratch memory: as many pieces as were ever in use at once.
#[derive(Default)]
pub(super) struct ScratchPool(Mutex<Vec<Scratch>>);

impl ScratchPool {
    fn pieces(&self) -> MutexGuard<'_, Vec<Scratch>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline(never)]
    fn lend(
        &self,
        bytes: usize,
        run: impl FnOnce(NonNull<u8>) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        if bytes <= STACK_LINES * Scratch::ALIGNMENT {
            let mut lines = MaybeUninit::<[Lines; STACK_LINES]>::uninit();
            return run(NonNull::from(&mut lines).cast());
        }
        let mut piece = self.pieces().pop().unwrap_or_default();
        let result = run(piece.reserve(bytes).map_err(Cause::Fault)?);
        self.pieces().push(piece);
        result
    }

    pub(super) fn clear(&self) {
        self.pieces().clear();
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Runner<'a> {
    pub(crate) team: &'a dyn Team,
    /// As many bytes as were asked for.
    pub(crate) scratch: NonNull<u8>,
}

impl Runner<'_> {
    /// Calls `run` with the threads at a window, and scratch memory from its queue.
    #[inline]
    pub(crate) fn at(
        turn: &Turn<'_, Shared>,
        scratch_bytes: usize,
        run: impl FnOnce(Runner<'_>) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        let team = &Helpers(turn);
        if scratch_bytes > 0 {
            return turn.host.scratch.lend(scratch_bytes, |scratch| run(Runner { team, scratch }));
        }
        run(Runner { team, scratch: NonNull::<Lines>::dangling().cast() })
    }
}

/// A window's team, whose threads each know which task they are inside.
struct Helpers<'a>(&'a Turn<'a, Shared>);

impl Team for Helpers<'_> {
    fn threads(&self) -> usize {
        self.0.threads()
    }

    fn for_each(&self, parts: usize, body: &(dyn Fn(usize) + Sync)) {
        let &Turn { host, seq, .. } = self.0;
        // What the body has captured goes to the other cores and back, and each miss would be waited
        // for in turn.
        let lines = move || {
            let offsets = (0..size_of_val(body)).step_by(prefetch::LINE).take(8);
            offsets.map(move |offset| ptr::from_ref(body).cast::<u8>().wrapping_add(offset))
        };
        Traced(self.0).for_each(parts, &move |part| {
            lines().for_each(prefetch::to_read);
            host.enter(seq);
            body(part);
        });
        lines().for_each(prefetch::to_write);
    }
}
