//! What a driver does when it has no entry to run: watch, help with a shared loop, or give up.

use super::{Driver, HEAD_STRIDE, Role};
use crate::window::{
    Activity, Host, MAX_ENTRIES, Nanos, Seq, board::Helper, pass_on_alert, pause::Pause,
};

/// A head that moves a whole stride in this time is fast: its tasks cost less than sharing them.
const WATCH: Nanos = 2_000;
/// Each look costs the running thread cache misses, so an attendant that has seen a fast head looks
/// this rarely. It also gives a waiter, which does not slow down, the first chance to take over.
const LONG_WATCH: Nanos = 4 * WATCH;
/// The first and the largest grant of entries to run out of order before watching again.
const GRANTS: (u16, u16) = (256, 1024);
/// The fewest entries that a look covers.
const MIN_REACH: usize = 12;
/// Ending the streaming takes microseconds, so it starts only after this many strides in order.
const STEADY_STRIDES: u8 = 32;
/// The least time between two reads of the tail, each of which costs the submitter a cache miss.
/// While others finish all that it has shown before the next read, the gap grows to a [`LONG_WATCH`].
const TAIL_GAP: Nanos = 1_000;
/// The first and the longest time between looks for an entry that has become ready.
const LOOK_GAPS: (Nanos, Nanos) = (16, 2_000);

/// What a driver has learnt about the size of a window's tasks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    /// Entries left to run before watching again.
    credit: u16,
    /// The last grant, or zero if the head was last seen moving fast.
    grant: u16,
    /// Strides of the head since we last tried to stream, or went out of order.
    strides: u8,
    /// How far behind the oldest entry we have lately found one that was ready.
    distance: u16,
}

impl Pace {
    #[inline]
    pub(super) fn is_out_of_order(self) -> bool {
        self.credit > 0
    }

    #[inline]
    pub(super) fn spend(&mut self) {
        self.credit = self.credit.saturating_sub(1);
    }

    /// How many entries a quick look covers. Most that are far back cannot start yet, and looking at
    /// them all takes longer than waiting for one that is near.
    pub(super) fn reach(self) -> usize {
        MIN_REACH + 2 * usize::from(self.distance)
    }

    pub(super) fn found_at(&mut self, distance: usize) {
        self.distance = (distance as u16).max(self.distance - self.distance.div_ceil(8));
    }

    /// Counts a stride of the head, and says whether it is time to try streaming.
    #[inline]
    pub(super) fn is_steady(&mut self) -> bool {
        self.strides = (self.strides + u8::from(self.credit == 0)) % STEADY_STRIDES;
        self.credit == 0 && self.strides == 0
    }

    fn renew(&mut self) {
        self.grant = (2 * self.grant).clamp(GRANTS.0, GRANTS.1);
        (self.credit, self.strides) = (self.grant, 0);
    }
}

fn is_fast(entries: usize, time: Nanos) -> bool {
    entries >= HEAD_STRIDE && entries as Nanos * WATCH >= time * HEAD_STRIDE as Nanos
}

/// What a spell of spinning showed. Only when all is quiet is it worth looking for an entry.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Outlook {
    Quiet,
    Fast,
    SharedLoop,
    NearGoal,
}

impl<'a, H: Host> Driver<'a, H> {
    /// Waits a bounded time for an entry and claims it, helping with shared loops meanwhile.
    #[inline(never)]
    pub(super) fn idle(&mut self, stay: &mut dyn FnMut(Activity) -> bool) -> Option<Seq> {
        if self.has_arrived() {
            return None;
        }
        self.report();
        let mut pause = Pause::begin(self.host);
        let (began, mut look_gap) = (pause.now, LOOK_GAPS.0);
        let mut tail_gap = TAIL_GAP;
        // Tiny tasks cost less to run than to move between cores. If we have just run a batch of
        // them, we stand back, and the submitter will run them itself as its window fills.
        let batch = core::mem::take(&mut self.batch);
        let was_tiny = batch >= 4 * HEAD_STRIDE
            && self.is_dry()
            && is_fast(batch, pause.now - self.end_read_at);
        let mut outlook = if was_tiny { Outlook::Fast } else { Outlook::Quiet };
        loop {
            let (oldest, looked_at) = (self.oldest, pause.now);
            let may_stay = stay(Activity::Idle);
            outlook = match outlook {
                Outlook::Fast if may_stay => self.watch(&mut pause, true),
                _ if self.is_dry() => {
                    let left = (self.end_read_at + tail_gap).saturating_sub(pause.now);
                    self.spin(&mut pause, if may_stay { left } else { 0 })
                }
                _ if !self.pace.is_out_of_order() => self.watch(&mut pause, false),
                Outlook::SharedLoop => {
                    look_gap = LOOK_GAPS.1;
                    self.spin(&mut pause, look_gap)
                }
                _ => {
                    look_gap = (2 * look_gap).min(LOOK_GAPS.1);
                    self.spin(&mut pause, look_gap)
                }
            };
            if outlook == Outlook::Quiet {
                let (known, was_dry) = (self.end, self.is_dry());
                if self.read_tail(pause.now, if may_stay { tail_gap } else { TAIL_GAP }) {
                    // A host that holds us back has its own idea of when we are needed.
                    let is_needless = was_dry && self.end != known && self.host.hesitation() == 0;
                    tail_gap = if is_needless { LONG_WATCH.min(2 * tail_gap) } else { TAIL_GAP };
                }
                outlook = self.hesitate(&mut pause, known);
            }
            if outlook == Outlook::Quiet {
                // The longer we have waited, the longer a look may take, and the last misses nothing.
                let is_thorough = look_gap == LOOK_GAPS.1 || !may_stay || pause.is_spent();
                let reach = if is_thorough { MAX_ENTRIES } else { look_gap as usize / 2 };
                if let Some(seq) = self.claim_elsewhere(reach) {
                    return Some(seq);
                }
                // One who comes late finds its own seat emptied, and no news there of the others.
                if is_thorough && self.window.board.has_parts_for(self.helper()) {
                    outlook = self.join_loop(&mut pause);
                } else if self.pace.is_out_of_order()
                    && is_fast(self.oldest.since(oldest), pause.now - looked_at)
                {
                    (outlook, self.pace) = (Outlook::Fast, Pace::default());
                }
            }
            // One lookout stays while others make progress, or they would only recruit it again.
            if self.oldest != oldest && self.window.crew.roll().lookouts() <= 1 {
                pause.renew();
            }
            if self.has_arrived() || !may_stay || pause.is_spent() {
                return None;
            }
            // Not at once: while we keep up with a submitter, this would cost it a miss each time.
            let has_waited = outlook != Outlook::Quiet || pause.now - began > TAIL_GAP;
            if self.role == Role::Runner && has_waited {
                self.role = Role::Lookout;
                self.window.crew.start_looking();
            }
            pause.offer_core();
        }
    }

    /// Lets the host hold us back from the entries that have come since we knew of those before `known`.
    fn hesitate(&mut self, pause: &mut Pause<'a, H>, known: Seq) -> Outlook {
        let is_few = (1..=2 * HEAD_STRIDE).contains(&self.end.since(known));
        let outlook = match self.host.hesitation() {
            time if time > 0 && is_few => self.spin(pause, time),
            _ => Outlook::Quiet,
        };
        if outlook == Outlook::Quiet && self.host.is_engrossed() {
            (self.oldest, self.pace) =
                (self.oldest.or_later(self.window.head.get()), Pace::default());
            // With no time to spin, staying out would be leaving.
            return if pause.is_spent() { outlook } else { Outlook::Fast };
        }
        outlook
    }

    pub(super) fn helper(&self) -> Helper {
        let last = match self.role {
            Role::Waiter(goal) => goal.limit(),
            Role::Lookout | Role::Runner => None,
        };
        Helper { seat: self.seat, last }
    }

    fn is_dry(&self) -> bool {
        !self.oldest.is_before(self.end)
    }

    /// Sees whether the head moves fast. If it does not, we may go out of order.
    ///
    /// Once tasks are known to be tiny, a tail that moves fast is as good: the submitter is between
    /// two spells of running them.
    fn watch(&mut self, pause: &mut Pause<'a, H>, was_fast: bool) -> Outlook {
        let window = self.window;
        let stands_back = was_fast && !self.is_waiter();
        let sample =
            || (window.head.get(), if stands_back { window.tail.get() } else { Seq::FIRST });
        let (before, time) = (sample(), if stands_back { LONG_WATCH } else { WATCH });
        let outlook = self.spin(pause, time);
        if outlook != Outlook::Quiet {
            return outlook;
        }
        let after = sample();
        self.oldest = self.oldest.or_later(after.0);
        if is_fast(after.0.since(before.0).max(after.1.since(before.1) / 2), time) {
            self.pace = Pace::default();
            return Outlook::Fast;
        }
        // A head that has stopped at the tail is not slow.
        if !stands_back || after.0.is_before(before.1) {
            self.pace.renew();
        }
        Outlook::Quiet
    }

    /// Spins for `time`, or until there is a loop to help with or the goal may have been reached.
    fn spin(&mut self, pause: &mut Pause<'a, H>, time: Nanos) -> Outlook {
        let (board, states) = (&self.window.board, self.window.states());
        let awaited = match self.role {
            Role::Waiter(goal) => Some(goal.last()).filter(|&seq| !states.is_done(seq)),
            Role::Lookout | Role::Runner => None,
        };
        let has_finished = || awaited.is_some_and(|seq| states.is_done(seq));
        let (helper, seen) = (self.helper(), &mut self.board_seen);
        if !pause.spin(time, || board.has_news(helper, seen) || has_finished()) {
            Outlook::Quiet
        } else if has_finished() {
            Outlook::NearGoal
        } else {
            self.join_loop(pause)
        }
    }

    fn join_loop(&mut self, pause: &mut Pause<'a, H>) -> Outlook {
        // A part may take long, and another worker should not count on us meanwhile.
        if self.window.crew.has_room_for_several() {
            self.stop_looking();
            self.give_notice(self.window.crew.roll_after_stores());
        }
        self.window.board.help(self.helper(), || pass_on_alert(self.host));
        *pause = Pause::begin(self.host);
        Outlook::SharedLoop
    }

    /// Reads the tail unless we have within `gap`, and says whether it did.
    fn read_tail(&mut self, now: Nanos, gap: Nanos) -> bool {
        let is_due = now >= self.end_read_at + gap || self.host.spin_time() == 0;
        let reads = is_due && !self.is_waiter();
        if reads {
            (self.end, self.end_read_at) = (self.window.tail.get(), now);
            self.batch = self.end.since(self.oldest);
        }
        reads
    }
}
