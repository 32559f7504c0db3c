//! The loop that runs a window's entries.
//!
//! The oldest unfinished entry is always ready, so one driver can run the window in order with no
//! analysis at all. That is the best schedule while tasks are tiny. A second driver, finding the
//! oldest entry taken, *watches*: if the head moves fast it leaves the first alone, and otherwise
//! it grants itself some entries to run out of order. So there is no mode and no estimate of cost.

use super::{Host, Nanos, Progress, Seq, Turn, Window, analysis::Look, pause::Pause, state::Stage};
use crate::sync::{Ordering, fence, fence_after_rmw};

/// The head is published after this many entries, and whenever a driver runs out.
const HEAD_STRIDE: usize = 16;
/// A head that moves a whole stride in this time is fast: its tasks cost less than sharing them.
const WATCH: Nanos = 2_000;
/// The first and the largest grant of entries to run out of order before watching again.
const GRANTS: (u16, u16) = (64, 1024);
/// The least time between two reads of the tail, each of which costs the submitter a cache miss.
const TAIL_GAP: Nanos = 1_000;
/// The first and the longest time between looks for an entry that has become ready.
const LOOK_GAPS: (Nanos, Nanos) = (16, 2_000);
/// A driver analyses further when it comes this close to the frontier.
const ANALYSIS_MARGIN: usize = 16;
/// With no more entries than this in flight, looking at them is cheaper than waking a thread.
const FEW: usize = 8;

/// What a driver has learnt about the size of a window's tasks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    /// Entries left to run before watching again.
    credit: u16,
    /// The last grant, or zero if the head was last seen moving fast.
    grant: u16,
}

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

    /// The end of the entries that a waiter may run.
    pub(super) fn horizon<H: Host>(self, window: &Window<H>) -> Seq {
        match self {
            Self::Entry(seq) => seq + 1,
            Self::Before(_) => window.tail.get(),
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

/// What a spell of spinning showed. Only when all is quiet is it worth looking for an entry.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Outlook {
    Quiet,
    FastHead,
    SharedLoop,
    NearGoal,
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
    /// The end of the entries that we know of, and when we last read it.
    end: Seq,
    end_read_at: Nanos,
    /// The entry after the last that we ran.
    resume: Seq,
    /// Whether we have finished an entry since we last fenced and read the crew.
    owes_notice: bool,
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
            resume: oldest,
            owes_notice: false,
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
            self.run(seq);
            if !stay(Activity::Working) {
                break;
            }
        }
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
        self.claim_elsewhere()
    }

    #[inline(never)]
    fn claim_elsewhere(&mut self) -> Option<Seq> {
        let (window, states) = (self.window, self.window.states());
        let out_of_order = self.pace.credit > 0;
        // The entry after our last is likely to use the same data, and trying it first keeps us off
        // the cache lines of the thread at the head.
        if out_of_order && self.oldest.is_before(self.resume) && self.resume.is_before(self.end) {
            let mut analysed = window.analysed.get();
            if analysed.since(self.resume) < ANALYSIS_MARGIN && analysed.is_before(self.end) {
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
            let end = if out_of_order || !self.oldest.is_before(self.end) {
                self.end
            } else {
                self.oldest + 1
            };
            let Look::Ready(seq) = window.look(self.oldest, end) else {
                return None;
            };
            if states.claim(seq) {
                return Some(seq);
            }
        }
    }

    /// Runs an entry that we have just claimed.
    #[inline]
    fn run(&mut self, seq: Seq) {
        let window = self.window;
        // The claim doubles as the fence after the last entry that we finished: see `crew`.
        fence_after_rmw();
        if self.role == Role::Lookout {
            self.role = Role::Runner;
            window.crew.stop_looking();
        }
        self.give_notice();
        window.prefetch_record(seq + 4, self.end);

        let turn = Turn {
            host: self.host,
            seq,
            seat: self.seat,
        };
        // SAFETY: we claimed it, as the oldest entry or with its predecessors done.
        if unsafe { window.record(seq).run(turn) } == Progress::Done {
            window.states().finish(seq);
            self.owes_notice = true;
            if seq == self.oldest {
                self.oldest = seq + 1;
            }
        }
        self.resume = seq + 1;
        self.pace.credit = self.pace.credit.saturating_sub(1);
        if self.oldest.since(self.shared_oldest) >= HEAD_STRIDE {
            self.share_oldest();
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
    fn give_notice(&mut self) {
        let roll = self.window.crew.roll();
        if core::mem::take(&mut self.owes_notice) && roll.is_alerted() {
            self.host.alerted();
        }
        if roll.is_short_of(1) {
            self.recruit_if_needed();
        }
    }

    #[cold]
    fn recruit_if_needed(&self) {
        let (oldest, tail) = (self.window.oldest_from(self.oldest), self.window.tail.get());
        if tail.since(oldest) > FEW || self.window.look(oldest, tail) != Look::Nothing {
            super::recruit(self.host, 1);
        }
    }

    /// Makes our progress known, before we wait or go.
    #[inline]
    pub(super) fn settle(&mut self) {
        self.share_oldest();
        if self.owes_notice {
            // Pairs with the fence of a lookout that leaves or a waiter that sleeps: see `crew`.
            fence(Ordering::SeqCst);
            self.give_notice();
        }
    }

    /// Waits a bounded time for an entry and claims it, helping with shared loops meanwhile.
    #[inline(never)]
    fn idle(&mut self, stay: &mut dyn FnMut(Activity) -> bool) -> Option<Seq> {
        if self.has_arrived() {
            return None;
        }
        self.settle();
        let mut pause = Pause::begin(self.host);
        let (began, mut look_gap) = (pause.now, LOOK_GAPS.0);
        let mut outlook = Outlook::Quiet;
        loop {
            let oldest = self.oldest;
            let may_stay = stay(Activity::Idle);
            let is_dry = !self.oldest.is_before(self.end);
            outlook = if outlook == Outlook::FastHead || (!is_dry && self.pace.credit == 0) {
                self.watch(&mut pause)
            } else if is_dry {
                let tail_gap = (self.end_read_at + TAIL_GAP).saturating_sub(pause.now);
                self.spin(&mut pause, if may_stay { tail_gap } else { 0 })
            } else {
                look_gap = if outlook == Outlook::SharedLoop {
                    LOOK_GAPS.1
                } else {
                    (2 * look_gap).min(LOOK_GAPS.1)
                };
                self.spin(&mut pause, look_gap)
            };
            if outlook == Outlook::Quiet {
                self.read_tail(pause.now);
                if let Some(seq) = self.claim_elsewhere() {
                    return Some(seq);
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
            if self.role == Role::Runner
                && (outlook != Outlook::Quiet || pause.now - began > TAIL_GAP)
            {
                self.role = Role::Lookout;
                self.window.crew.start_looking();
            }
            pause.offer_core();
        }
    }

    /// Sees whether the head moves fast. If it does not, we may go out of order.
    fn watch(&mut self, pause: &mut Pause<'a, H>) -> Outlook {
        let before = self.window.head.get();
        let outlook = self.spin(pause, WATCH);
        if outlook != Outlook::Quiet {
            return outlook;
        }
        let after = self.window.head.get();
        self.oldest = self.oldest.or_later(after);
        if after.since(before) >= HEAD_STRIDE {
            self.pace = Pace::default();
            return Outlook::FastHead;
        }
        let grant = (2 * self.pace.grant).clamp(GRANTS.0, GRANTS.1);
        self.pace = Pace {
            credit: grant,
            grant,
        };
        Outlook::Quiet
    }

    /// Spins for `time`, or until there is a loop to help with or the goal may have been reached.
    fn spin(&mut self, pause: &mut Pause<'a, H>, time: Nanos) -> Outlook {
        let (host, board, states) = (self.host, &self.window.board, self.window.states());
        let awaited = match self.role {
            Role::Waiter(goal) => Some(goal.last()).filter(|&seq| !states.is_done(seq)),
            Role::Lookout | Role::Runner => None,
        };
        let has_finished = || awaited.is_some_and(|seq| states.is_done(seq));
        let (seat, seen) = (self.seat, &mut self.board_seen);
        if !pause.spin(time, || board.has_news(seat, seen) || has_finished()) {
            Outlook::Quiet
        } else if has_finished() {
            Outlook::NearGoal
        } else {
            board.help(seat, || super::pass_on_alert(host));
            *pause = Pause::begin(host);
            Outlook::SharedLoop
        }
    }

    fn read_tail(&mut self, now: Nanos) {
        let is_due = now >= self.end_read_at + TAIL_GAP || self.host.spin_time() == 0;
        if is_due && !matches!(self.role, Role::Waiter(_)) {
            (self.end, self.end_read_at) = (self.window.tail.get(), now);
        }
    }
}
