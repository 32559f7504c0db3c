//! The submitter's half of a queue, which outlives it to serve the next.

use super::{MAX_ENTRY_BYTES, Settings, Shared, fence::Snapshots};
use crate::{
    Error, ErrorKind, Result,
    cluster::Member,
    data::{Conflicts, ForWindow, Handle, Owner, Permit, Readers, Uses},
    device::{Fleet, Place},
    engine::Rest,
    kernel::Reach,
    name::Name,
    ops::RecentPlans,
    pool::Spawner,
};
use hairspring_core::{
    Rect,
    window::{Footprint, Goal, Host, Pace, Seq, Submitter, Work},
};
use std::{alloc::Layout, ops::Range, ptr::NonNull, sync::Arc};

/// An entry of up to this many operations takes some tens of microseconds at most.
const BRIEF_OPERATIONS: usize = 1 << 20;

/// The most brief entries before a fence that polling it may run.
const MAX_BRIEF_RUN: usize = 4;

pub(crate) struct Station {
    submitter: Submitter,
    shared: Arc<Shared>,
    pub(crate) permit: Permit,
    /// Its part in a cluster of more than one rank.
    pub(crate) member: Option<Box<Member>>,
    /// The one rank that is to run its tasks.
    pub(crate) rank: Option<usize>,
    /// The name given for the next task.
    next_name: Option<&'static str>,
    /// Where its kernels and blocks of ops run.
    pub(super) place: Place,
    pub(super) rest: Rest,
    one_by_one: bool,
    pace: Pace,
    /// The place of the last entry that was promised room.
    booked: Option<Seq>,
    /// The latest run of entries that are all known to be brief.
    pub(super) brief: Range<Seq>,
    /// The boxes that a kernel's mappers return, until they are copied into its entry.
    pub(crate) mapped: Vec<Rect>,
    pub(crate) plans: RecentPlans,
    /// The arguments of a recording's kernels, until they are copied into their entries.
    pub(crate) args: Vec<u8>,
    /// Room to list a kernel's accesses in.
    pub(crate) reaches: Vec<Reach>,
    pub(crate) conflicts: Conflicts,
    pub(super) snapshots: Snapshots,
    /// The buffers whose memory goes back to the caller when the scope ends.
    pub(super) borrowed: Vec<Handle>,
    /// How many of those there were as each open scope began. Scopes can swap stations, so this has
    /// to go with the station.
    pub(super) scopes: Vec<usize>,
}

impl Station {
    pub(crate) fn new(spawner: Spawner, settings: Settings, fleet: Arc<Fleet>) -> Box<Self> {
        Box::new(Self {
            submitter: Submitter::new(),
            shared: Shared::new(spawner, settings, fleet),
            permit: Permit { queue: Owner::NOBODY, runtime: Owner::NOBODY, reader: Readers::ALL },
            member: None,
            rank: None,
            next_name: None,
            place: Place::Auto,
            rest: Rest::default(),
            one_by_one: settings.one_by_one,
            pace: Pace::default(),
            booked: None,
            brief: Seq::FIRST..Seq::FIRST,
            mapped: Vec::new(),
            plans: RecentPlans::default(),
            args: Vec::new(),
            reaches: Vec::new(),
            conflicts: Conflicts::default(),
            snapshots: Snapshots::default(),
            borrowed: Vec::new(),
            scopes: Vec::new(),
        })
    }

    /// Readies it for a new queue of a runtime.
    pub(super) fn open(&mut self, runtime: Owner) {
        (self.permit.queue, self.permit.runtime) = (Owner::new_queue(), runtime);
        (self.next_name, self.place) = (None, self.shared.link.fleet.place);
        self.scopes.clear();
        self.booked = None;
        self.shared.let_to(self.permit.queue);
        if self.shared.link.fleet.watches_all() {
            // From now on every task goes by the engine, which keeps the explanation and the graph.
            self.shared.engine().pause();
        }
    }

    #[inline]
    pub(crate) fn shared(&self) -> &Arc<Shared> {
        &self.shared
    }

    #[inline]
    pub(crate) fn tail(&self) -> Seq {
        self.submitter.tail()
    }

    #[inline]
    pub(crate) fn name_next(&mut self, name: &'static str) {
        self.next_name = Some(name);
    }

    /// The name of the task that the caller is submitting.
    #[inline]
    #[track_caller]
    pub(crate) fn take_name(&mut self) -> Name {
        Name::or_caller(self.next_name.take())
    }

    #[inline]
    pub(super) fn is_idle(&self) -> bool {
        self.shared.window().has_reached(Goal::Before(self.tail()))
    }

    #[inline]
    pub(crate) fn wait(&mut self, goal: Goal) -> Result {
        self.shared.wait(&mut self.pace, goal, || false)
    }

    /// Makes sure that the next entry, of up to this many bytes, needs no wait. Or says what to wait for.
    #[inline]
    pub(super) fn book(&mut self, bytes: usize) -> Result<(), Goal> {
        self.room(bytes)?;
        self.shared.scrap_goal().map_or(Ok(()), Err)?;
        self.booked = Some(self.tail());
        Ok(())
    }

    /// Whether an entry of this many bytes fits now, or else what to wait for.
    #[inline]
    fn room(&mut self, bytes: usize) -> Result<(), Goal> {
        if self.submitter.fits(bytes) || self.reclaim(bytes) {
            Ok(())
        } else {
            Err(Goal::Before(self.submitter.relief()))
        }
    }

    /// Takes back the room of finished entries, at least once in each lap of the window, and says
    /// whether that is enough.
    #[inline(never)]
    fn reclaim(&mut self, bytes: usize) -> bool {
        let Self { submitter, shared, .. } = self;
        shared.counts.note_tail(submitter.tail());
        // In the child of a fork, a thread that no longer exists may hold the lock that this takes.
        let has_room = !shared.spawner.is_forked() && submitter.has_room(&**shared, bytes);
        if has_room {
            shared.tidy_scrap();
        }
        has_room
    }

    /// Helps with the oldest tasks until an entry fits.
    #[inline(never)]
    fn make_room(&mut self, bytes: usize) -> Result {
        if self.shared.scrap.is_crowded() && self.booked != Some(self.tail()) {
            // One call may take many entries, and whoever has asked for room lately would rather not help.
            let is_recent = |booked| self.tail().since(booked) < self.shared.window().entries();
            if !self.booked.is_some_and(is_recent) || self.shared.scrap_goal().is_some() {
                self.submitter.publish(&*self.shared);
                self.shared.thin_scrap(&mut self.pace);
            }
        }
        while let Err(goal) = self.room(bytes) {
            let Self { submitter, shared, pace, .. } = self;
            submitter.publish(&**shared);
            shared.wait(pace, goal, || submitter.has_room(&**shared, bytes))?;
        }
        Ok(())
    }

    /// Adds an entry, waiting for room if need be. It does not start until [`publish`](Self::publish).
    /// `make` is given the address of a `trailer` that lasts as long as the entry.
    ///
    /// # Safety
    ///
    /// The uses have been checked, with their handles held. Whatever the work borrows lasts until
    /// it has finished, and whatever the uses borrow is [buried](Shared::bury) when it goes.
    #[inline(always)]
    pub(crate) unsafe fn append<U: Uses, W: Work<Shared, Accesses = ForWindow<U>>>(
        &mut self,
        name: Name,
        trailer: Layout,
        make: impl FnOnce(NonNull<u8>) -> (U, W),
    ) -> Result<Seq> {
        let footprint = footprint(name, trailer)?;
        if !self.submitter.fits(footprint.bytes()) || self.shared.scrap.is_crowded() {
            self.make_room(footprint.bytes())?;
        }
        let make = |trailer| {
            let (uses, work) = make(trailer);
            (ForWindow(uses), work)
        };
        // SAFETY: the submitter and the window were made together, there is room, a handle buries
        // its resource, and the rest is the caller's promise.
        Ok(unsafe { self.submitter.append(&*self.shared, footprint, make) })
    }

    /// Says that the entry just appended runs no code of the user's, and about this many operations.
    pub(super) fn note_cost(&mut self, operations: usize) {
        if operations <= BRIEF_OPERATIONS {
            let newest = self.tail() - 1;
            let start = if self.brief.end == newest { self.brief.start } else { newest };
            self.brief = start.or_later(newest - MAX_BRIEF_RUN)..self.tail();
        }
    }

    /// Lets the appended entries start.
    #[inline]
    pub(crate) fn publish(&mut self) -> Result {
        self.submitter.publish(&*self.shared);
        if self.one_by_one {
            std::hint::cold_path();
            return self.run_all();
        }
        Ok(())
    }

    /// Waits for every task, on devices too.
    #[inline(never)]
    pub(super) fn run_all(&mut self) -> Result {
        self.wait(Goal::Before(self.tail())).map(|()| self.shared.drain_devices())
    }

    /// Waits for every task and every destructor.
    pub(crate) fn drain(&mut self) -> Result {
        self.run_all()?;
        self.shared.vigil.drain(&self.shared);
        Ok(())
    }
}

/// That of an entry which is not too large.
#[inline(always)]
pub(crate) fn footprint<W: Work<Shared>>(name: Name, trailer: Layout) -> Result<Footprint<W>> {
    let footprint = Footprint::with_trailer(trailer);
    footprint.filter(|it| it.bytes() <= MAX_ENTRY_BYTES).ok_or_else(|| too_large(name))
}

#[cold]
fn too_large(name: Name) -> Error {
    let message = format_args!(
        "{name} declares too much: its accesses and arguments must fit in {MAX_ENTRY_BYTES} bytes. \
         A box that a block sets takes 64, one that `map` gives a chunk 48, and a scalar 8"
    );
    Error::new(ErrorKind::TooLarge, message)
}

/// Copies a slice into a trailer.
///
/// # Safety
///
/// The trailer has the slice's layout.
#[inline]
pub(crate) unsafe fn stage<T: Copy>(items: &[T], trailer: NonNull<u8>) -> NonNull<[T]> {
    // Most are empty, and are spared the call.
    if !items.is_empty() {
        // SAFETY: the caller's promise.
        unsafe {
            trailer.cast::<T>().copy_from_nonoverlapping(NonNull::from(items).cast(), items.len())
        };
    }
    NonNull::slice_from_raw_parts(trailer.cast(), items.len())
}

/// The layout of a trailer with some items, and bytes after them.
#[inline]
pub(crate) fn layout_of_both<T>(items: &[T], bytes: &[u8]) -> Layout {
    let both = Layout::for_value(items).extend(Layout::for_value(bytes));
    both.expect("both slices are in memory already").0
}

/// # Safety
///
/// The trailer has the [`layout_of_both`].
#[inline]
pub(crate) unsafe fn stage_both<T: Copy>(
    items: &[T],
    bytes: &[u8],
    trailer: NonNull<u8>,
) -> (NonNull<[T]>, NonNull<[u8]>) {
    // SAFETY: the caller's promise.
    unsafe { (stage(items, trailer), stage(bytes, trailer.add(size_of_val(items)))) }
}
