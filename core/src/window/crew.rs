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

use crate::sync::{AtomicUsize, Ordering, const_fn, fence_after_rmw};

/// The most attendants that the word can count.
const MAX_ATTENDANTS: usize = (1 << 15) - 1;

// The word: bit 0 is the alert, bits 1 to 15 count lookouts, and the rest count attendants.
const ALERT: usize = 1;
const LOOKOUT: usize = 1 << 1;
const ATTENDANT: usize = 1 << 16;

pub(super) struct Crew {
    word: AtomicUsize,
    max_attendants: usize,
}

/// The crew at one moment.
#[derive(Clone, Copy)]
pub(super) struct Roll {
    word: usize,
    max_attendants: usize,
}

impl Roll {
    #[inline]
    pub(super) fn is_alerted(self) -> bool {
        self.word & ALERT != 0
    }

    #[inline]
    pub(super) fn lookouts(self) -> usize {
        self.word % ATTENDANT / LOOKOUT
    }

    /// Whether there are fewer lookouts than `wanted`, and a worker to be another.
    #[inline]
    pub(super) fn is_short_of(self, wanted: usize) -> bool {
        self.lookouts() < wanted && self.word / ATTENDANT < self.max_attendants
    }
}

impl Crew {
    const_fn! {
        pub(super) fn new(workers: usize) -> Self {
            let max_attendants = if workers < MAX_ATTENDANTS { workers } else { MAX_ATTENDANTS };
            Self { word: AtomicUsize::new(0), max_attendants }
        }
    }

    #[inline]
    fn roll_of(&self, word: usize) -> Roll {
        Roll {
            word,
            max_attendants: self.max_attendants,
        }
    }

    #[inline]
    pub(super) fn roll(&self) -> Roll {
        self.roll_of(self.word.load(Ordering::Relaxed))
    }

    /// Counts a new lookout if the crew is short of `wanted`. The caller must then recruit one.
    pub(super) fn enlist(&self, wanted: usize) -> bool {
        let grown = |word| {
            self.roll_of(word)
                .is_short_of(wanted)
                .then(|| word + ATTENDANT + LOOKOUT)
        };
        self.word
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, grown)
            .is_ok()
    }

    /// An attendant has run out of entries.
    pub(super) fn start_looking(&self) {
        self.word.fetch_add(LOOKOUT, Ordering::Relaxed);
    }

    /// A lookout has found an entry. Ends with a fence.
    pub(super) fn stop_looking(&self) {
        self.word.fetch_sub(LOOKOUT, Ordering::SeqCst);
        fence_after_rmw();
    }

    /// An attendant goes back to the pool. Ends with a fence.
    pub(super) fn leave(&self, as_lookout: bool) {
        self.word.fetch_sub(
            ATTENDANT + usize::from(as_lookout) * LOOKOUT,
            Ordering::SeqCst,
        );
        fence_after_rmw();
    }

    /// Ends with a fence.
    pub(super) fn raise_alert(&self) {
        self.word.fetch_or(ALERT, Ordering::SeqCst);
        fence_after_rmw();
    }

    pub(super) fn lower_alert(&self) {
        self.word.fetch_and(!ALERT, Ordering::Relaxed);
    }
}
