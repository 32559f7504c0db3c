//! Reads that do not block.

use super::{NO_TRAILER, Queue, Shared, transfer::no_room_for_copy};
use crate::{
    Element, Part, Result,
    access::{
        Read,
        sealed::{OfBuffer, Stored},
    },
    data::ForWindow,
    engine::Why,
    failure::{Attempt, Failure, Setback},
    name::Name,
    plan::Origin,
};
use hairspring_core::{
    Rect,
    window::{Goal, Host, Pace, Progress, Seq, Turn, Work},
};
use std::{
    cell::UnsafeCell,
    collections::VecDeque,
    fmt,
    marker::PhantomData,
    ops::Deref,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

/// A fence with nothing to wait for makes a copy of up to this many bytes at once. That is quicker
/// than waking a worker for it.
const MAX_PROMPT_BYTES: usize = 64 << 10;

/// A queue keeps no more than this many bytes of slots for later fences, or else its two newest.
const MAX_KEPT_BYTES: usize = 64 << 20;

/// Slots of more bytes than this are chosen by size, so that a large fence does not grow each in turn.
const MAX_SMALL_BYTES: usize = MAX_KEPT_BYTES / 256;

/// Where a fence's copy goes. It is filled once, and only then does anyone read.
#[derive(Default)]
struct Slot(UnsafeCell<Contents>);

// SAFETY: the one writer is the fence's maker, or the window orders it before all readers.
unsafe impl Sync for Slot {}

/// What a fence reads.
type Source<T, const D: usize> = OfBuffer<T, D, Read, Rect<D>>;

impl Slot {
    /// # Safety
    ///
    /// The box is checked, nothing writes it meanwhile, and nobody else looks at the slot.
    #[inline]
    unsafe fn fill<T: Element, const D: usize>(&self, from: Source<T, D>, attempt: Attempt<'_>) {
        // SAFETY: the caller's promise.
        let contents = unsafe { &mut *self.0.get() };
        let bytes = &mut contents.bytes[contents.elements.clone()];
        let copy = || {
            // SAFETY: the caller's promise.
            unsafe { from.data() }.copy_to_slice(bytemuck::cast_slice_mut(bytes));
            Ok(())
        };
        contents.failure = attempt.run(&from, copy).err().map(Setback::into_failure);
    }
}

#[derive(Default)]
struct Contents {
    bytes: Vec<u8>,
    /// Where in `bytes` the elements lie, aligned.
    elements: std::ops::Range<usize>,
    failure: Option<Failure>,
}

/// The slots that a queue has made, so that a loop uses them again. The oldest is first.
#[derive(Default)]
pub(super) struct Snapshots {
    /// Each with its bytes.
    slots: VecDeque<(Arc<Slot>, usize)>,
    bytes: usize,
    /// After a search that found all held, this many fences look only at the oldest.
    glances: usize,
}

impl Snapshots {
    /// A slot that nobody else holds, with room for `len` elements. At most `most` are kept.
    fn take<T>(&mut self, len: usize, most: usize) -> Option<Arc<Slot>> {
        let size = len * size_of::<T>();
        let needed = size + align_of::<T>();
        let place =
            if needed > MAX_SMALL_BYTES { self.best_free(needed) } else { self.small_free() };
        let mut slot = place.and_then(|place| self.remove(place)).unwrap_or_default();
        let contents = Arc::get_mut(&mut slot)?.0.get_mut();
        if contents.bytes.len() < needed {
            contents.bytes = bytemuck::try_zeroed_vec(needed).ok()?;
        }
        let start = contents.bytes.as_ptr().addr().wrapping_neg() % align_of::<T>();
        (contents.elements, contents.failure) = (start..start + size, None);
        let bytes = contents.bytes.len();
        self.slots.push_back((Arc::clone(&slot), bytes));
        self.bytes += bytes;
        while self.slots.len() > if self.bytes > MAX_KEPT_BYTES { 2 } else { most } {
            self.remove(0);
        }
        Some(slot)
    }

    /// The places and bytes of the slots that nobody else holds, among the oldest `reach`.
    fn free(&self, reach: usize) -> impl Iterator<Item = (usize, usize)> {
        let slots = self.slots.iter().take(reach).enumerate();
        slots.filter_map(|(place, (slot, bytes))| {
            (Arc::strong_count(slot) == 1).then_some((place, *bytes))
        })
    }

    /// The smallest that has the bytes needed, or else the largest.
    fn best_free(&self, needed: usize) -> Option<usize> {
        let misfit = |&(_, bytes): &(usize, usize)| (bytes < needed, bytes.abs_diff(needed));
        Some(self.free(self.slots.len()).min_by_key(misfit)?.0)
    }

    /// The oldest small one, or else the oldest.
    fn small_free(&mut self) -> Option<usize> {
        let reach = if self.glances > 0 { 1 } else { self.slots.len() };
        let is_small = |&(_, bytes): &(usize, usize)| bytes <= MAX_SMALL_BYTES;
        let free = {
            let mut free = self.free(reach).peekable();
            free.peek().copied().map(|oldest| free.find(is_small).unwrap_or(oldest))
        };
        let after_search = if free.is_none() { reach / 4 } else { 0 };
        self.glances = self.glances.checked_sub(1).unwrap_or(after_search);
        Some(free?.0)
    }

    fn remove(&mut self, place: usize) -> Option<Arc<Slot>> {
        let (slot, bytes) = self.slots.remove(place)?;
        self.bytes -= bytes;
        Some(slot)
    }

    pub(super) fn clear(&mut self) {
        self.slots.clear();
        (self.bytes, self.glances) = (0, 0);
    }
}

struct Copying<T, const D: usize> {
    name: Name,
    slot: Arc<Slot>,
    element: PhantomData<T>,
}

impl<T: Element, const D: usize> Work<Shared> for Copying<T, D> {
    type Accesses = ForWindow<Source<T, D>>;

    fn may_start(&mut self, ForWindow(uses): &Self::Accesses, turn: &Turn<'_, Shared>) -> bool {
        turn.host.may_start(Origin { name: self.name, seq: turn.seq }, &Why::Read, uses)
    }

    fn run(self, ForWindow(uses): Self::Accesses, turn: Turn<'_, Shared>) -> Progress {
        // SAFETY: `fence` checked the box, it is our turn, and the fence waits for this entry.
        unsafe { self.slot.fill(uses, turn.host.attempt(self.name, turn.seq)) };
        Progress::Done
    }
}

impl<B> Queue<B> {
    /// Asks for a copy of a buffer, or a box of one, as it is at this point of the program.
    ///
    /// ```
    /// let mut q = hairspring::Runtime::new()?.queue();
    /// let count = q.buffer::<u32, 1>(1)?;
    /// q.task(count.write(), |count| count[0] += 1)?;
    /// let fence = q.fence(&count)?;
    /// q.task(count.write(), |count| count[0] += 1)?;
    /// assert_eq!(*fence.wait()?, [1]);
    /// # Ok::<(), hairspring::Error>(())
    /// ```
    #[track_caller]
    pub fn fence<'a, T: Element, const D: usize>(
        &mut self,
        from: impl Into<Part<'a, T, D>>,
    ) -> Result<Fence<T>> {
        const { assert!(size_of::<T>() > 0, "elements of no size have nothing to copy") };
        let from = from.into();
        let (name, uses) = self.declare(from.read())?;
        let shared = Arc::clone(self.station.shared());
        let slot = self.station.snapshots.take::<T>(from.rect.len(), shared.window().entries());
        let slot = slot.ok_or_else(|| no_room_for_copy(from))?;
        self.station.enrol_each(name, uses)?;
        let bytes = from.rect.len() * size_of::<T>();
        if bytes <= MAX_PROMPT_BYTES && self.station.is_idle() && !shared.link.is_active() {
            // SAFETY: `declare` checked the box, no task is in flight, and the slot is still ours.
            unsafe { slot.fill(uses, shared.attempt(name, self.station.tail())) };
            return Ok(Fence { shared, entry: None, slot: Some(slot), element: PhantomData });
        }
        let work = Copying { name, slot: Arc::clone(&slot), element: PhantomData };
        // SAFETY: `declare` checked the uses, and the work borrows nothing.
        let seq = unsafe { self.station.append(name, NO_TRAILER, |_| (uses, work)) }?;
        self.station.note_cost(bytes);
        let brief = &self.station.brief;
        let brief_from = (brief.end == seq + 1).then_some(brief.start);
        self.station.publish()?;
        let entry = Some(Entry { seq, brief_from });
        Ok(Fence { shared, entry, slot: Some(slot), element: PhantomData })
    }
}

/// A copy of a buffer that is on its way. Await it, [`wait`](Self::wait) for it, or drop it.
///
/// If a task that wrote the data failed, the result is that task's error.
///
/// Polling never runs a closure. When the workers are far behind, and all that is left before the
/// fence is a few uploads and small blocks of ops, it runs those.
#[must_use = "dropping a fence is harmless, but then it did nothing"]
pub struct Fence<T> {
    shared: Arc<Shared>,
    /// `None` if the copy was made at once.
    entry: Option<Entry>,
    /// `None` once it has been awaited.
    slot: Option<Arc<Slot>>,
    element: PhantomData<fn() -> T>,
}

/// A fence's place in its window.
#[derive(Clone, Copy)]
struct Entry {
    seq: Seq,
    /// The entries from this one to the fence's own are brief.
    brief_from: Option<Seq>,
}

impl<T: Element> Fence<T> {
    /// Whether waiting would return at once.
    pub fn is_ready(&self) -> bool {
        self.unfinished().is_none()
    }

    fn unfinished(&self) -> Option<Entry> {
        let window = self.shared.window();
        self.entry.filter(|&Entry { seq, .. }| {
            // A fence that was kept while the numbers wrapped would seem to lie ahead.
            let is_in_flight = (1..=window.entries()).contains(&window.tail().since(seq));
            is_in_flight && !window.has_reached(Goal::Entry(seq))
        })
    }

    /// Blocks until the copy is made. Meanwhile the thread runs the queue's earlier tasks.
    pub fn wait(mut self) -> Result<Snapshot<T>> {
        if let Some(Entry { seq, .. }) = self.unfinished() {
            self.shared.wait(&mut Pace::default(), Goal::Entry(seq), || false)?;
        }
        self.collect()
    }

    /// For a fence that is ready.
    fn collect(&mut self) -> Result<Snapshot<T>> {
        let slot = self.slot.take().expect("a fence was polled after it had completed");
        let snapshot = Snapshot { slot, element: PhantomData };
        match &snapshot.contents().failure {
            Some(failure) => Err(self.shared.unseen.reveal(failure.clone())),
            None => Ok(snapshot),
        }
    }
}

impl<T: Element> Future for Fence<T> {
    type Output = Result<Snapshot<T>>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if let Some(Entry { seq, brief_from: Some(first) }) = self.unfinished() {
            self.shared.lend_a_hand(first, seq);
        }
        if let Some(Entry { seq, .. }) = self.unfinished() {
            ready!(self.shared.poll(Goal::Entry(seq), cx))?;
        }
        Poll::Ready(self.collect())
    }
}

impl<T: Element> fmt::Debug for Fence<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fence").field("is_ready", &self.is_ready()).finish_non_exhaustive()
    }
}

/// The elements that a [`Fence`] copied, row by row. It dereferences to a slice.
pub struct Snapshot<T> {
    slot: Arc<Slot>,
    element: PhantomData<fn() -> T>,
}

impl<T> Snapshot<T> {
    fn contents(&self) -> &Contents {
        // SAFETY: it has been filled, and the slot is not used again while we hold it.
        unsafe { &*self.slot.0.get() }
    }
}

impl<T: Element> Deref for Snapshot<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        let Contents { bytes, elements, .. } = self.contents();
        bytemuck::cast_slice(&bytes[elements.clone()])
    }
}

impl<T: Element + fmt::Debug> fmt::Debug for Snapshot<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
