//! What an entry holds, and how it is stored with its type erased.

use super::{Host, Turn};
use crate::Access;
use core::{alloc::Layout, marker::PhantomData, ptr::NonNull};

/// The accesses of an entry. Any thread may ask for them, even while the entry runs.
pub trait Accesses: Copy + Send + Sync {
    /// Calls `visit` with each access, the same ones every time.
    fn visit(&self, visit: &mut dyn FnMut(Access));
}

impl<const N: usize> Accesses for [Access; N] {
    fn visit(&self, visit: &mut dyn FnMut(Access)) {
        self.iter().copied().for_each(visit);
    }
}

/// The payload of an entry, which the window stores by value and never looks into.
pub trait Work<H: Host>: Send {
    /// What the work touches.
    type Accesses: Accesses;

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
        Some(Self {
            layout,
            trailer_offset,
            work: PhantomData,
        })
    }

    /// The room for an entry alone.
    #[inline]
    pub const fn new<H: Host>() -> Self
    where
        W: Work<H>,
    {
        let layout = Layout::new::<Record<H, W>>();
        Self {
            layout,
            trailer_offset: layout.size(),
            work: PhantomData,
        }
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

struct Methods<H: Host> {
    visit: unsafe fn(NonNull<u8>, &mut dyn FnMut(Access)),
    run: unsafe fn(NonNull<u8>, Turn<'_, H>) -> Progress,
}

impl<H: Host, W: Work<H>> Record<H, W> {
    #[inline]
    pub(super) fn new(accesses: W::Accesses, work: W) -> Self {
        let methods = const {
            &Methods {
                visit: Self::visit,
                run: Self::run,
            }
        };
        Self {
            methods,
            accesses,
            work,
        }
    }

    unsafe fn visit(record: NonNull<u8>, visit: &mut dyn FnMut(Access)) {
        // SAFETY: `Erased` passes the record that these methods came from. Only the accesses are
        // borrowed, which nobody changes, so the work may be moved out meanwhile.
        unsafe { &(*record.cast::<Self>().as_ptr()).accesses }.visit(visit);
    }

    unsafe fn run(record: NonNull<u8>, turn: Turn<'_, H>) -> Progress {
        // SAFETY: `Erased` passes the record that these methods came from, and runs it once.
        let Self { accesses, work, .. } = unsafe { record.cast::<Self>().read() };
        work.run(accesses, turn)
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

    /// # Safety
    ///
    /// As for `methods`.
    #[inline]
    pub(super) unsafe fn visit(&self, visit: &mut dyn FnMut(Access)) {
        // SAFETY: the caller's promise.
        unsafe { (self.methods().visit)(self.0, visit) }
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
