//! Which queue data belongs to, and which of it a failure has spoiled.
//!
//! A queue's [`Ledger`] has one lock for the marks of all its data. Only tasks take it, never an
//! interrupt, and only while something is marked. A task that conflicts with a failed one starts
//! after it has finished, so the window's own ordering shows it the raised `inspector`.

use super::{
    Error,
    access::sealed::{Use, Uses},
};
use core::{cell::UnsafeCell, cmp, ptr};
use hairspring_core::{
    marks::{Mark, Marks},
    window::Seq,
};
use portable_atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};
use spin::mutex::SpinMutex;

/// A task's failure, ordered as the tasks were submitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Failure {
    pub(super) seq: Seq,
    pub(super) error: Error,
}

impl Ord for Failure {
    fn cmp(&self, other: &Self) -> cmp::Ordering {
        self.seq.since(other.seq).cmp(&other.seq.since(self.seq))
    }
}

impl PartialOrd for Failure {
    fn partial_cmp(&self, other: &Self) -> Option<cmp::Ordering> {
        Some(self.cmp(other))
    }
}

/// One mark, to spare RAM: two spoiled ranges of a buffer spoil what lies between them too.
type Spoiled = heapless::Vec<Mark<Failure>, 1>;

/// What every buffer and object carries.
#[derive(Debug)]
pub struct Tag {
    /// The address of its queue's ledger, or zero. It is set once, and guards no other data.
    owner: AtomicUsize,
    spoiled: UnsafeCell<Spoiled>,
}

// SAFETY: the cell is touched only under the lock of the one ledger that owns the tag.
unsafe impl Sync for Tag {}

impl Tag {
    pub(super) const fn new() -> Self {
        Self {
            owner: AtomicUsize::new(0),
            spoiled: UnsafeCell::new(Spoiled::new()),
        }
    }
}

/// [`Uses::each`] with its types erased, for the cold paths.
pub(super) type Each<'a> = &'a dyn Fn(&mut dyn FnMut(Use));

type Inspector = unsafe fn(&Ledger, Each<'_>) -> Result<(), Failure>;

/// One queue's record of failures.
pub(super) struct Ledger {
    /// Null unless something is marked. It is a pointer and not a flag so that firmware in which no
    /// task can fail links none of the code for marks.
    inspector: AtomicPtr<Inspector>,
    /// The failures since the last report. Written under the lock.
    failures: AtomicUsize,
    books: SpinMutex<Books>,
}

struct Books {
    marked_tags: usize,
    /// The first of the unreported failures. It is not an `Option`, whose `None` would not be
    /// zeros, and would cost the whole window's size in flash.
    first: heapless::Vec<Failure, 1>,
}

impl Ledger {
    pub(super) const fn new() -> Self {
        Self {
            inspector: AtomicPtr::new(ptr::null_mut()),
            failures: AtomicUsize::new(0),
            books: SpinMutex::new(Books {
                marked_tags: 0,
                first: heapless::Vec::new(),
            }),
        }
    }

    /// Whether the data is this queue's, as it becomes if it was nobody's.
    #[inline(always)]
    pub(super) fn owns(&self, tag: &Tag) -> bool {
        tag.owner.load(Relaxed) == ptr::from_ref(self).addr() || self.claim(tag)
    }

    #[cold]
    #[inline(never)]
    fn claim(&self, tag: &Tag) -> bool {
        let ours = ptr::from_ref(self).addr();
        (tag.owner.compare_exchange(0, ours, Relaxed, Relaxed)).is_ok()
    }

    /// Lets a task run and clears the marks on its outputs, unless an input is spoiled. Then its
    /// outputs are too.
    ///
    /// # Safety
    ///
    /// This ledger owns the data.
    #[inline(always)]
    pub(super) unsafe fn admit(&self, uses: &impl Uses) -> Result<(), Failure> {
        // SAFETY: the pointer is null or to a constant, and the rest is the caller's promise.
        unsafe {
            match self.inspector.load(Relaxed).as_ref() {
                None => Ok(()),
                Some(inspect) => inspect(self, &|visit| uses.each(visit)),
            }
        }
    }

    unsafe fn inspect(&self, each: Each<'_>) -> Result<(), Failure> {
        let mut books = self.books.lock();
        let mut first = None::<Failure>;
        each(&mut |used| {
            // SAFETY: we own the tag, and hold the lock.
            let spoiled = unsafe { &*used.tag.spoiled.get() };
            if used.mode.reads()
                && let Some(cause) = spoiled.first_cause(&used.rect())
            {
                first = Some(first.map_or(cause, |first| first.min(cause)));
            }
        });
        // SAFETY: the caller's promise.
        unsafe { self.stamp(&mut books, each, first) };
        first.map_or(Ok(()), |first| {
            event!(debug, "skipping a task, after {}", first.error);
            Err(first)
        })
    }

    /// Marks the outputs of a task that has failed, and keeps the failure for a report.
    ///
    /// # Safety
    ///
    /// This ledger owns the data.
    #[cold]
    pub(super) unsafe fn fail(&self, each: Each<'_>, failure: Failure) {
        event!(warn, "a task failed: {}", failure.error);
        let mut books = self.books.lock();
        // SAFETY: the caller's promise.
        unsafe { self.stamp(&mut books, each, Some(failure)) };
        if books.first.push(failure).is_err() {
            books.first[0] = books.first[0].min(failure);
        }
        (self.failures).store(self.failures.load(Relaxed).saturating_add(1), Relaxed);
    }

    /// Marks or clears every output.
    unsafe fn stamp(&self, books: &mut Books, each: Each<'_>, cause: Option<Failure>) {
        each(&mut |used| {
            if used.mode.writes() {
                // SAFETY: the caller owns the tag, and `books` shows that it holds the lock.
                let spoiled = unsafe { &mut *used.tag.spoiled.get() };
                books.marked_tags -= spoiled.len();
                match cause {
                    Some(cause) => spoiled.mark(&used.rect(), cause),
                    None => spoiled.unmark(&used.rect()),
                }
                books.marked_tags += spoiled.len();
            }
        });
        let inspector: *const Inspector = match books.marked_tags {
            0 => ptr::null(),
            _ => const { &(Self::inspect as Inspector) },
        };
        self.inspector.store(inspector.cast_mut(), Relaxed);
    }

    /// Notes that the user has been told of a failure. With several unreported, it stays counted.
    #[cold]
    pub(super) fn reveal(&self, failure: Failure) -> Error {
        let mut books = self.books.lock();
        if self.failures.load(Relaxed) == 1
            && books
                .first
                .first()
                .is_some_and(|first| first.seq == failure.seq)
        {
            books.first.clear();
            self.failures.store(0, Relaxed);
        }
        failure.error
    }

    /// Reports the failures since the last report. No task may be running.
    #[inline]
    pub(super) fn report(&self) -> Result<(), Error> {
        match self.failures.load(Relaxed) {
            0 => Ok(()),
            count => {
                self.failures.store(0, Relaxed);
                let first = self.books.lock().first.pop();
                first.map_or(Ok(()), |first| Err(first.error.and_others(count - 1)))
            }
        }
    }
}
