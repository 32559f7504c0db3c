//! Who is attending a window, and whether anyone else is needed.
//!
//! An *attendant* is a pool task that drives the window. While it has no entry to run it is a
//! *lookout*, from the moment that it is recruited. The rule is that an entry never becomes ready
//! unseen while a worker could take it:
//!
//! - Whoever publishes or finishes an entry then fences and reads the crew. If there is no lookout
//!   and room for an attendant, it recruits one. If the alert is up, it tells the host.
//! - A lookout that stops being one, or a thread that raises the alert, changes the crew, fences,
//!   and then looks at the entries once more.
//!
//! One of the two fences comes first. If it is the first thread's, the second thread sees the
//! entry. If it is the second's, the first sees the changed crew. The fences carry the whole
//! argument, so loads here are relaxed. Models: `no_entry_is_left_unattended` and
//! `a_sleeping_waiter_is_woken`.
//!
//! # Streaming
//!
//! Those fences are half of what a tiny task costs. So with a [`Barrier`], a long run of entries in
//! order makes the window *stream*: the first thread skips its fence if the crew that it reads says
//! so. The second thread must then end the streaming and use the barrier, which fences for the
//! first. Until that is over the window counts as *unsettled*, so that a third thread, which sees no
//! streaming, does not go ahead too soon. Models: the same two, when streaming.

use crate::{
    pool::Barrier,
    sync::{AtomicUsize, Ordering, const_fn, fence, fence_after_rmw},
};

/// The most that each of the word's counts can hold.
const MAX_COUNT: usize = (1 << WIDTH) - 1;
const WIDTH: u32 = (usize::BITS - 2) / 3;

// The word: two flags, then three counts of `WIDTH` bits.
const ALERT: usize = 1;
const STREAMING: usize = 1 << 1;
const LOOKOUT: usize = 1 << 2;
/// A thread that has ended the streaming and has yet to pass the barrier.
const SETTLER: usize = LOOKOUT << WIDTH;
const ATTENDANT: usize = SETTLER << WIDTH;

pub(super) struct Crew {
    word: AtomicUsize,
    /// How far the most attendants is below `MAX_COUNT`. So a window with no limit is all zeros,
    /// and as a static takes no flash.
    barred: usize,
    pub(super) barrier: Option<Barrier>,
}

/// The crew at one moment.
#[derive(Clone, Copy)]
pub(super) struct Roll {
    word: usize,
    barred: usize,
}

impl Roll {
    #[inline]
    pub(super) fn is_alerted(self) -> bool {
        self.word & ALERT != 0
    }

    #[inline]
    pub(super) fn is_streaming(self) -> bool {
        self.word & STREAMING != 0
    }

    /// Whether some thread may have stored without a fence that anyone has made up for.
    #[inline]
    pub(super) fn is_unsettled(self) -> bool {
        self.word & (STREAMING | (MAX_COUNT * SETTLER)) != 0
    }

    #[inline]
    pub(super) fn lookouts(self) -> usize {
        (self.word / LOOKOUT) & MAX_COUNT
    }

    /// Whether there are fewer lookouts than `wanted`, and a worker to be another.
    #[inline]
    pub(super) fn is_short_of(self, wanted: usize) -> bool {
        self.lookouts() < wanted && self.word / ATTENDANT + self.barred < MAX_COUNT
    }
}

impl Crew {
    const_fn! {
        pub(super) fn new(workers: usize) -> Self {
            Self { word: AtomicUsize::new(0), barred: MAX_COUNT.saturating_sub(workers), barrier: None }
        }
    }

    /// Bare metal has no barrier, and saying so here removes the code that would use one.
    #[inline(always)]
    pub(super) fn barrier(&self) -> Option<Barrier> {
        self.barrier.filter(|_| !cfg!(target_os = "none"))
    }

    #[inline]
    fn roll_of(&self, word: usize) -> Roll {
        Roll { word, barred: self.barred }
    }

    #[inline]
    pub(super) fn roll(&self) -> Roll {
        self.roll_of(self.word.load(Ordering::Relaxed))
    }

    /// The crew, if the window streams. Whoever ends that will then see the caller's last stores.
    #[inline]
    pub(super) fn roll_if_streaming(&self) -> Option<Roll> {
        self.barrier()?.light();
        Some(self.roll()).filter(|roll| roll.is_streaming())
    }

    /// The first thread's part: the crew, read after a fence or with a right to skip it.
    #[inline]
    pub(super) fn roll_after_stores(&self) -> Roll {
        self.roll_if_streaming().unwrap_or_else(|| {
            fence(Ordering::SeqCst);
            self.roll()
        })
    }

    pub(super) fn has_room_for_several(&self) -> bool {
        self.barred + 1 < MAX_COUNT
    }

    /// Counts a new lookout if the crew is short of `wanted`. The caller must then recruit one.
    pub(super) fn enlist(&self, wanted: usize) -> bool {
        let grown =
            |word| self.roll_of(word).is_short_of(wanted).then(|| word + ATTENDANT + LOOKOUT);
        self.word.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grown).is_ok()
    }

    /// An attendant has run out of entries.
    pub(super) fn start_looking(&self) {
        self.word.fetch_add(LOOKOUT, Ordering::Relaxed);
    }

    /// A lookout has found an entry. Ends with a fence, but the window may be unsettled.
    pub(super) fn stop_looking(&self) {
        self.word.fetch_sub(LOOKOUT, Ordering::SeqCst);
        fence_after_rmw();
    }

    /// An attendant goes back to the pool. Says whether it must look at the entries once more.
    pub(super) fn leave(&self, as_lookout: bool) -> bool {
        self.word.fetch_sub(ATTENDANT + usize::from(as_lookout) * LOOKOUT, Ordering::SeqCst);
        fence_after_rmw();
        let is_short = self.roll().is_short_of(1);
        if is_short {
            self.settle();
        }
        is_short
    }

    /// The second thread's part, for the alert.
    pub(super) fn raise_alert(&self) {
        self.word.fetch_or(ALERT, Ordering::SeqCst);
        fence_after_rmw();
        self.settle();
    }

    pub(super) fn lower_alert(&self) {
        self.word.fetch_and(!ALERT, Ordering::Relaxed);
    }

    /// The caller holds the analysis lock, and no entry can be claimed out of order.
    pub(super) fn start_streaming(&self) {
        self.word.fetch_or(STREAMING, Ordering::Relaxed);
    }

    /// Ends any streaming. The caller then sees all that was stored under its cover.
    #[inline]
    pub(super) fn settle(&self) {
        let Some(barrier) = self.barrier() else {
            return;
        };
        // Acquire: pairs with the Release below, to bring what another settler's barrier showed it.
        if self.roll_of(self.word.load(Ordering::Acquire)).is_unsettled() {
            let join = |word: usize| Some((word & !STREAMING) + SETTLER);
            let _always = self.word.fetch_update(Ordering::Relaxed, Ordering::Relaxed, join);
            barrier.heavy();
            self.word.fetch_sub(SETTLER, Ordering::Release);
        }
    }
}
