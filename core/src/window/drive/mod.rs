//! The loop that runs a window's entries.
//!
//! The oldest unfinished entry is always ready, so one driver can run the window in order with no
//! analysis at all. That is the best schedule while tasks are tiny. A second driver, finding the
//! oldest entry taken, *watches*: if the head moves fast it leaves the first alone, and otherwise
//! it grants itself some entries to run out of order. So there is no mode and no estimate of cost.

mod endgame;
mod idle;

pub(super) mod serial;

pub use idle::Pace;

use super::{
    Host, MAX_ENTRIES, Nanos, Progress, Seq, Turn, Window, analysis::Look, crew::Roll, state::Stage,
};
use crate::{
    prefetch,
    sync::{fence_after_rmw, spin_loop},
};
use core::ops::Range;

const HAS_CACHES: bool = cfg!(not(target_os = "none"));
/// The head is published after this many entries, and whenever a driver runs out.
const HEAD_STRIDE: usize = 16;
/// A waiter, and failing that an attendant, analyses further when this close to the frontier.
const ANALYSIS_MARGINS: (usize, usize) = (32, 4);
/// With no more entries than this in flight, looking at them is cheaper than waking a thread.
const FEW: usize = 8;
/// A driver that is not the submitter fetches records and predecessors this far ahead.
const PREFETCH_ENTRIES: usize = 8;

/// What a waiter waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// This entry is done. The waiter runs none after it.
    Entry(Seq),
    /// All entries before this place are done.
    Before(Seq),
}

impl Goal {
    /// The entry that will most likely be the last to finish.
    fn last(self) -> Seq {
        match self {
            Self::Entry(seq) => seq,
            Self::Before(end) => end - 1,
        }
    }

    /// The end of the entries that must be done.
    pub(super) fn end(self) -> Seq {
        self.last() + 1
    }

    /// The last entry that a waiter may run any part of, if it may not run them all.
    pub(super) fn limit(self) -> Option<Seq> {
        match self {
            Self::Entry(seq) => Some(seq),
            Self::Before(_) => None,
        }
    }

    /// The end of the entries that a waiter may run.
    pub(super) fn horizon<H: Host>(self, window: &Window<H>) -> Seq {
        match (self.limit(), window.tail.get()) {
            (Some(seq), tail) if seq.is_before(tail) => seq + 1,
            (_, tail) => tail,
        }
    }
}

/// Why a driver is at the window.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// It has a goal, and is not counted in the crew.
    Waiter(Goal),
    /// An attendant that the crew counts as free.
    Lookout,
    /// An attendant that the crew counts as busy.
    Runner,
}

/// What a driver is doing when it asks whether it may stay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// It has just run an entry.
    Working,
    /// It has found nothing to run.
    Idle,
}

pub(super) struct Driver<'a, H: Host> {
    host: &'a H,
    window: &'a Window<H>,
    seat: usize,
    pub(super) role: Role,
    pub(super) pace: Pace,
    /// All entries before this one are done.
    pub(super) oldest: Seq,
    /// The value of `oldest` when we last shared it.
    shared_oldest: Seq,
    /// The end of the entries that we know of, when we last read it, and how far it then moved.
    end: Seq,
    end_read_at: Nanos,
    batch: usize,
    /// The entries before this one have been prefetched, or passed by.
    prefetched: Seq,
    /// Whether we have yet to analyse all that was published when we came.
    owes_analysis: bool,
    /// The entry after the last that we ran.
    resume: Seq,
    /// Those before this one had been claimed when we looked, so a quick look starts here.
    unclaimed: Seq,
    /// Whether we have finished an entry since we last fenced and read the crew.
    owes_notice: bool,
    /// The entries to take before we next look for the newest that is ready.
    until_endgame_look: usize,
    board_seen: usize,
}

impl<'a, H: Host> Driver<'a, H> {
    #[inline]
    pub(super) fn new(host: &'a H, seat: usize, role: Role, pace: Pace) -> Self {
        let window = host.window();
        let oldest = window.head.get();
        let end = match role {
            Role::Waiter(goal) => goal.horizon(window),
            Role::Lookout | Role::Runner => window.tail.get(),
        };
        Self {
            host,
            window,
            seat,
            role,
            pace,
            oldest,
            shared_oldest: oldest,
            end,
            end_read_at: 0,
            batch: 0,
            prefetched: oldest,
            owes_analysis: matches!(role, Role::Waiter(Goal::Before(_))),
            resume: oldest,
            unclaimed: oldest,
            owes_notice: false,
            until_endgame_look: 0,
            board_seen: 0,
        }
    }

    /// Runs entries until the goal is reached, spinning has gone on long enough, or `stay` says no.
    #[inline]
    pub(super) fn drive(&mut self, mut stay: impl FnMut(Activity) -> bool) {
        while !self.has_arrived() {
            let Some(seq) = self.claim().or_else(|| self.idle(&mut stay)) else {
                break;
            };
            if !self.run(seq, &mut stay) {
                break;
            }
        }
    }

    fn is_waiter(&self) -> bool {
        matches!(self.role, Role::Waiter(_))
    }

    #[inline]
    pub(super) fn has_arrived(&mut self) -> bool {
        let Role::Waiter(goal) = self.role else {
            return false;
        };
        self.window.states().is_done(goal.last())
            && match goal {
                Goal::Entry(_) => true,
                Goal::Before(end) => {
                    self.oldest = self.window.oldest_from(self.oldest);
                    !self.oldest.is_before(end)
                }
            }
    }

    #[inline]
    fn claim(&mut self) -> Option<Seq> {
        let states = self.window.states();
        let seq = self.oldest;
        let is_next = seq == self.resume && seq.is_before(self.end);
        if is_next && states.stage(seq) == Stage::Waiting && states.claim(seq) {
            return Some(seq);
        }
        self.claim_elsewhere(0)
    }

    /// Claims any ready entry that is within `reach` of the oldest, or as far as recent ones were.
    #[inline(never)]
    fn claim_elsewhere(&mut self, reach: usize) -> Option<Seq> {
        let (window, states) = (self.window, self.window.states());
        let (out_of_order, is_thorough) = (self.pace.is_out_of_order(), reach == MAX_ENTRIES);
        // The submitter has the records in its cache, and if it always does the analysis, the tables.
        if out_of_order && core::mem::take(&mut self.owes_analysis) {
            window.analyse_all(self.end);
        }
        if HAS_CACHES
            && out_of_order
            && let Some(seq) = self.claim_newest()
        {
            return Some(seq);
        }
        // The entry after our last is likely to use the same data, and trying it first keeps us off
        // the cache lines of the thread at the head.
        if out_of_order && self.oldest.is_before(self.resume) && self.resume.is_before(self.end) {
            let mut analysed = window.analysed.get();
            let margin = if self.is_waiter() { ANALYSIS_MARGINS.0 } else { ANALYSIS_MARGINS.1 };
            if analysed.since(self.resume) < margin && analysed.is_before(self.end) {
                analysed = window.analyse(self.end).unwrap_or(analysed);
            }
            if self.resume.is_before(analysed)
                && window.is_ready(self.resume)
                && states.claim(self.resume)
            {
                return Some(self.resume);
            }
        }
        loop {
            self.oldest = window.oldest_from(self.oldest);
            if self.has_arrived() {
                return None;
            }
            let reach = if out_of_order { reach.max(self.pace.reach()) } else { 1 };
            let end = self.oldest + reach.min(self.end.since(self.oldest));
            // One that was turned away may be waiting again, and is found by the next look at all.
            let from = if is_thorough { self.oldest } else { self.unclaimed.or_later(self.oldest) };
            let is_waiting = |&seq: &Seq| states.stage(seq) == Stage::Waiting;
            self.unclaimed = from.up_to(end).find(is_waiting).unwrap_or(from.or_later(end));
            let Look::Ready(seq) = window.look_from(self.oldest, self.unclaimed, end) else {
                return None;
            };
            if states.claim(seq) {
                self.pace.found_at(seq.since(self.oldest));
                return Some(seq);
            }
            if cfg!(loom) {
                spin_loop();
            }
        }
    }

    /// Runs an entry that we have just claimed, and while the window streams, those that follow it.
    /// Returns the last answer of `stay`.
    #[inline]
    fn run(&mut self, mut seq: Seq, stay: &mut impl FnMut(Activity) -> bool) -> bool {
        let (host, window, states) = (self.host, self.window, self.window.states());
        // The claim doubles as the fence after the last entry that we finished: see `crew`.
        fence_after_rmw();
        let was_lookout = self.role == Role::Lookout;
        self.stop_looking();
        self.give_notice(window.crew.roll());
        if was_lookout {
            self.find_stand_in();
        }
        let stop = match self.role {
            Role::Waiter(Goal::Before(end)) if end.is_before(self.end) => end,
            _ => self.end,
        };
        loop {
            if HAS_CACHES && (self.role == Role::Runner || self.pace.is_out_of_order()) {
                self.prefetch(seq);
            }
            let (turn, next) = (Turn { host, seq, seat: self.seat }, seq + 1);
            // SAFETY: it is ours, and was the oldest entry or had its predecessors done.
            let progress = unsafe { window.record(seq).run(turn) };
            let may_stay = stay(Activity::Working);
            self.resume = next;
            self.pace.spend();
            if progress == Progress::HandedOff {
                return may_stay;
            }
            if self.pace.is_out_of_order() && host.has_collided() {
                self.pace = Pace::default();
            }
            if HAS_CACHES && self.pace.is_out_of_order() {
                // Whichever we take next, its inputs can be on their way while we ask for it.
                self.prefetch_data(next..next + 2, false);
            }
            let in_order = seq == self.oldest;
            let goes_on = in_order && may_stay && next.is_before(stop) && self.inherit(next);
            states.finish(seq);
            self.owes_notice = true;
            if in_order {
                self.oldest = next;
            }
            if self.oldest.since(self.shared_oldest) >= HEAD_STRIDE {
                self.share_oldest();
                if self.pace.is_steady() && !goes_on {
                    window.try_to_stream(self.oldest);
                }
            }
            if !goes_on {
                return may_stay;
            }
            self.give_notice(window.crew.roll_after_stores());
            seq = next;
        }
    }

    /// Takes the entry after the oldest, whose work we have done, with no compare-and-swap.
    ///
    /// Nobody can claim it in order before we finish the oldest. Nobody can claim it out of order
    /// before analysing it, which ends the streaming. If we still see the streaming after naming the
    /// entry, that analysis sees the name, and makes the entry wait for the one before it.
    /// Model: `an_inherited_entry_is_never_claimed_too`.
    #[inline]
    fn inherit(&self, next: Seq) -> bool {
        let window = self.window;
        let may_inherit = window.crew.barrier().is_some() && window.crew.roll().is_streaming() && {
            window.inherited.set(next);
            window.crew.roll_if_streaming().is_some()
        };
        if may_inherit {
            window.states().inherit(next);
        }
        may_inherit
    }

    /// Asks for what other cores wrote about the entries after `claimed`. Our claim keeps them
    /// from being reclaimed.
    fn prefetch(&mut self, claimed: Seq) {
        if self.pace.is_out_of_order() {
            self.prefetch_data(claimed..claimed + 1, true);
        }
        let (window, far) = (self.window, claimed + PREFETCH_ENTRIES);
        if !far.is_before(self.end) {
            return;
        }
        let is_continued = self.prefetched.since(claimed).wrapping_sub(1) < PREFETCH_ENTRIES;
        let near = if is_continued { self.prefetched } else { claimed + 1 };
        let bytes = window.offset(near)..window.offset(far);
        for offset in bytes.step_by(prefetch::LINE).take(4 * PREFETCH_ENTRIES) {
            prefetch::to_read(window.records().as_ptr().wrapping_add(offset));
        }
        prefetch::to_read((far + 16).slot(window.offsets.as_ref()));
        if self.pace.is_out_of_order() && window.lookahead() > 0 {
            near.up_to(far).for_each(|seq| prefetch::to_read(window.predecessors(seq)));
        }
        self.prefetched = far;
    }

    /// Asks for the outputs, or else the inputs, of entries from one that we hold on.
    fn prefetch_data(&self, entries: Range<Seq>, writes: bool) {
        for seq in entries.start.up_to(entries.end).filter(|seq| seq.is_before(self.end)) {
            // SAFETY: it is published, and our claim on it or an earlier entry keeps it in place.
            unsafe { self.window.record(seq).prefetch(writes) };
        }
    }

    #[inline]
    fn stop_looking(&mut self) {
        if self.role == Role::Lookout {
            self.role = Role::Runner;
            self.window.crew.stop_looking();
        }
    }

    /// For a lookout that has taken an entry. The poster of a loop may have counted on it.
    #[inline(never)]
    fn find_stand_in(&self) {
        let roll = self.window.crew.roll();
        let wanted = roll.lookouts() + 1;
        if roll.is_short_of(wanted) && self.window.board.has_parts_for(self.helper()) {
            super::recruit(self.host, wanted);
        }
    }

    fn share_oldest(&mut self) {
        if self.oldest != self.shared_oldest {
            self.window.head.set(self.oldest);
            self.shared_oldest = self.oldest;
        }
    }

    /// After a fence, and before we stop looking: tells whoever needs to know what has changed.
    #[inline]
    fn give_notice(&mut self, roll: Roll) {
        if core::mem::take(&mut self.owes_notice) && roll.is_alerted() {
            self.host.alerted();
        }
        if roll.is_short_of(1) {
            self.recruit_if_needed(roll);
        }
    }

    #[cold]
    fn recruit_if_needed(&self, roll: Roll) {
        let (oldest, tail) = (self.window.oldest_from(self.oldest), self.window.tail.get());
        let is_cheap = tail.since(oldest) <= FEW && !roll.is_unsettled();
        if !is_cheap || self.window.look(oldest, tail) != Look::Nothing {
            super::recruit(self.host, 1);
        }
    }

    /// Makes our progress known, before we wait or go.
    #[inline]
    pub(super) fn report(&mut self) {
        self.share_oldest();
        if self.owes_notice {
            self.give_notice(self.window.crew.roll_after_stores());
        }
    }
}
