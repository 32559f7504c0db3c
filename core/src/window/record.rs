//! What an entry holds, and how it is stored with its type erased.

use super::{Host, Survey, Turn};
use crate::{Access, prefetch};
use core::{alloc::Layout, marker::PhantomData, ptr::NonNull};

/// The accesses of an entry. Any thread may ask for them, even while the entry runs.
pub trait Accesses: Copy + Send + Sync {
    /// The most accesses that `declare` adds.
    fn count(&self) -> usize;

    /// Adds each access to `survey`.
    fn declare(&self, survey: &mut Survey<'_>);

    /// Calls `hint` with the first address of each box that the work `writes`, or else only reads,
    /// so that they can be prefetched.
    #[inline]
    fn foretell(&self, _writes: bool, _hint: impl FnMut(*const u8)) {}
}

impl<const N: usize> Accesses for [Access; N] {
    fn count(&self) -> usize {
        N
    }

    fn declare(&self, survey: &mut Survey<'_>) {
        self.iter().for_each(|&access| survey.add(access));
    }
}

/// The payload of an entry, which the window stores by value and never looks into.
pub trait Work<H: Host>: Send {
    /// What the work touches.
    type Accesses: Accesses;

    /// Asked at the entry's turn, before [`run`](Self::run). If it says no, the host is
    /// [told](Host::turned_away), and the entry stays claimed until it is [resumed](super::resume).
    #[inline]
    fn may_start(&mut self, _accesses: &Self::Accesses, _turn: &Turn<'_, H>) -> bool {
        true
    }

    /// Does the work. Every earlier entry that conflicts with `accesses` has finished, and no
    /// later one will start until this has. If it unwinds, the entry never finishes.
    fn run(self, accesses: Self::Accesses, turn: Turn<'_, H>) -> Progress;
}

/// What became of an entry when it ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// It has finished.
    Done,
    /// It goes on elsewhere, and will end with a call to [`complete`](super::complete).
    HandedOff,
}

/// The room that an entry with work of type `W` takes in a window.
#[derive(Debug)]
pub struct Footprint<W> {
    pub(super) layout: Layout,
    pub(super) trailer_offset: usize,
    work: PhantomData<fn(W)>,
}

impl<W> Clone for Footprint<W> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<W> Copy for Footprint<W> {}

impl<W> Footprint<W> {
    /// The room for an entry followed by a `trailer` of bytes that last as long as it does, or
    /// `None` if no memory could hold that.
    #[inline]
    pub fn with_trailer<H: Host>(trailer: Layout) -> Option<Self>
    where
        W: Work<H>,
    {
        let (layout, trailer_offset) = Layout::new::<Record<H, W>>().extend(trailer).ok()?;
        Some(Self { layout, trailer_offset, work: PhantomData })
    }

    /// The room for an entry alone.
    #[inline]
    pub const fn new<H: Host>() -> Self
    where
        W: Work<H>,
    {
        let layout = Layout::new::<Record<H, W>>();
        Self { layout, trailer_offset: layout.size(), work: PhantomData }
    }

    /// The most bytes that the entry can take, with the padding before it.
    #[inline]
    pub const fn bytes(&self) -> usize {
        self.layout.size() + (self.layout.align() - 1)
    }
}

/// An entry as it lies in the window.
#[repr(C)]
pub(super) struct Record<H: Host, W: Work<H>> {
    methods: &'static Methods<H>,
    pub(super) accesses: W::Accesses,
    pub(super) work: W,
}

/// Each is safe to call as the method of [`Erased`] with its name is, on the record that it came from.
struct Methods<H: Host> {
    declare: unsafe fn(NonNull<u8>, &mut Survey<'_>) -> bool,
    prefetch: unsafe fn(NonNull<u8>, bool),
    run: unsafe fn(NonNull<u8>, Turn<'_, H>) -> Progress,
}

impl<H: Host, W: Work<H>> Record<H, W> {
    #[inline]
    pub(super) fn new(accesses: W::Accesses, work: W) -> Self {
        let methods =
            const { &Methods { declare: Self::declare, prefetch: Self::prefetch, run: Self::run } };
        Self { methods, accesses, work }
    }

    /// # Safety
    ///
    /// `record` is a `Self`, and stays in place for `'a`.
    unsafe fn accesses<'a>(record: NonNull<u8>) -> &'a W::Accesses {
        // SAFETY: nobody changes the accesses, so the work may be moved out meanwhile.
        unsafe { &(*record.cast::<Self>().as_ptr()).accesses }
    }

    unsafe fn declare(record: NonNull<u8>, survey: &mut Survey<'_>) -> bool {
        // SAFETY: `Erased` passes the record that these methods came from.
        let accesses = unsafe { Self::accesses(record) };
        (accesses.count() <= survey.room()).then(|| accesses.declare(survey)).is_some()
    }

    unsafe fn prefetch(record: NonNull<u8>, writes: bool) {
        // SAFETY: `Erased` passes the record that these methods came from.
        let accesses = unsafe { Self::accesses(record) };
        if writes {
            accesses.foretell(true, prefetch::to_write);
        } else {
            accesses.foretell(false, prefetch::to_read);
        }
    }

    unsafe fn run(record: NonNull<u8>, turn: Turn<'_, H>) -> Progress {
        let record = record.cast::<Self>();
        // SAFETY: `Erased` passes the record that these methods came from, and runs it once.
        let Self { accesses, mut work, .. } = unsafe { record.read() };
        // Field by field: a wider copy of what the caller has just stored would stall the core.
        let Turn { host, seq, seat } = turn;
        if !work.may_start(&accesses, &Turn { host, seq, seat }) {
            // SAFETY: the claim gives us the work's place, which it has been moved out of.
            unsafe { (&raw mut (*record.as_ptr()).work).write(work) };
            host.turned_away(seq);
            return Progress::HandedOff;
        }
        work.run(accesses, Turn { host, seq, seat })
    }
}

/// A record of any type of work.
pub(super) struct Erased<H>(pub(super) NonNull<u8>, pub(super) PhantomData<fn(&H)>);

impl<H: Host> Erased<H> {
    /// # Safety
    ///
    /// The record has been published, and its room has not been reclaimed.
    #[inline]
    unsafe fn methods(&self) -> &'static Methods<H> {
        // SAFETY: every record is `repr(C)` and begins with its methods.
        unsafe { self.0.cast().read() }
    }

    /// Declares the accesses, unless the survey may lack the room, and says whether it did.
    ///
    /// # Safety
    ///
    /// As for `methods`.
    #[inline]
    pub(super) unsafe fn declare(&self, survey: &mut Survey<'_>) -> bool {
        // SAFETY: the caller's promise.
        unsafe { (self.methods().declare)(self.0, survey) }
    }

    /// # Safety
    ///
    /// As for `methods`.
    #[inline]
    pub(super) unsafe fn prefetch(&self, writes: bool) {
        // SAFETY: the caller's promise.
        unsafe { (self.methods().prefetch)(self.0, writes) }
    }

    /// # Safety
    ///
    /// The caller has claimed the entry, whose predecessors are done, and has not run it before.
    #[inline]
    pub(super) unsafe fn run(self, turn: Turn<'_, H>) -> Progress {
        // SAFETY: a claimed entry is published, and is not reclaimed before it finishes.
        unsafe { (self.methods().run)(self.0, turn) }
    }
}
