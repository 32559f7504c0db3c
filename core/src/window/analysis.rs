//! Works out which entries may run out of order. Nothing here runs until a driver asks.

use super::{
    Host, Seq, Storage, Window,
    hazards::{Bucket, Links, Live, Node, Survey},
    predecessors::Predecessors,
    state::Stage,
};

use crate::prefetch;

/// Entries analysed for one taking of the lock. With 32, drivers mostly wait for the lock.
const BATCH: usize = 128;

/// What the analysis lock guards. While a thread holds it, no record is reclaimed.
pub(super) struct Analysis<S: Storage> {
    pub(super) nodes: S::PerAccess<Node>,
    pub(super) cells: S::PerAccess<Links>,
    pub(super) buckets: S::PerAccess<Bucket>,
    pub(super) live: Live,
}

impl<S: Storage> Analysis<S> {
    fn survey(&mut self, oldest: Seq) -> Survey<'_> {
        let Self { nodes, cells, buckets, live } = self;
        Survey::new(nodes.as_mut(), cells.as_mut(), buckets.as_mut(), live, oldest)
    }
}

/// The result of a search for an entry to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Look {
    /// This one was waiting, and its predecessors were done.
    Ready(Seq),
    /// None can start until another finishes or is published.
    Nothing,
    /// It is too early to say: there is more to analyse, or another thread is analysing.
    Again,
}

impl<H: Host> Window<H> {
    /// The most entries, counted from the oldest, that can be analysed at once.
    #[inline]
    pub(super) fn lookahead(&self) -> usize {
        self.predecessors.as_ref().len().min(self.entries())
    }

    /// Valid for an unfinished entry before the `analysed` frontier.
    #[inline]
    pub(super) fn predecessors(&self, seq: Seq) -> &Predecessors {
        seq.slot(&self.predecessors.as_ref()[..self.lookahead()])
    }

    /// Whether an entry before the `analysed` frontier can start.
    #[inline]
    pub(super) fn is_ready(&self, seq: Seq) -> bool {
        let states = self.states();
        states.stage(seq) == Stage::Waiting
            && self.predecessors(seq).all(seq, |earlier| states.is_done(earlier))
    }

    /// Looks for the first ready entry before `end`, analysing one batch if it has to.
    /// All entries before `oldest` are done, and all before `end` are published.
    pub(super) fn look(&self, oldest: Seq, end: Seq) -> Look {
        self.look_from(oldest, oldest, end)
    }

    /// As [`look`](Self::look), but of the entries before `first` it looks only at the oldest.
    pub(super) fn look_from(&self, oldest: Seq, first: Seq, end: Seq) -> Look {
        let oldest = self.states().first_unfinished(oldest);
        if oldest.is_before(end) && self.states().stage(oldest) != Stage::Running {
            return Look::Ready(oldest);
        }
        if H::Storage::IS_SERIAL || self.lookahead() == 0 {
            return Look::Nothing;
        }
        let ready_between = |start: Seq, frontier: Seq| {
            let stop = if frontier.is_before(end) { frontier } else { end };
            start.up_to(stop).find(|&seq| self.is_ready(seq)).map(Look::Ready)
        };
        let analysed = self.analysed.get().or_later(oldest + 1);
        ready_between(first.or_later(oldest + 1), analysed).unwrap_or_else(|| {
            if !analysed.is_before(end) {
                return Look::Nothing;
            }
            let Some(further) = self.analyse(self.tail()) else {
                return Look::Again;
            };
            let has_more = analysed.is_before(further) && further.is_before(end);
            ready_between(analysed, further).unwrap_or(if has_more {
                Look::Again
            } else {
                Look::Nothing
            })
        })
    }

    /// Analyses a batch of the published entries before `end`, and returns the new frontier, or
    /// `None` if another thread has the lock.
    ///
    /// It stops at an entry whose accesses do not fit. That entry runs when it is the oldest, or
    /// when earlier ones have made room.
    #[inline(never)]
    pub(super) fn analyse(&self, end: Seq) -> Option<Seq> {
        let mut analysis = self.analysis.try_lock()?;
        self.crew.settle();
        let (oldest, inherited) = (self.oldest(), self.inherited.get());
        let mut survey = analysis.survey(oldest);
        let mut next = self.analysed.get().or_later(oldest);
        let count = end.since(next).min(BATCH).min((oldest + self.lookahead()).since(next));
        for _ in 0..count {
            let (seq, record) = (next, self.record(next));
            // Drivers read the slots a lap ago, and every store here would queue behind the miss.
            prefetch::to_write(self.predecessors(seq + 8));
            survey.begin(seq);
            // SAFETY: the entry is published. `release` left the frontier at or past every reclaimed
            // entry, and cannot run again while we hold the lock.
            if !unsafe { record.declare(&mut survey) } {
                break;
            }
            if seq == inherited {
                survey.found().add(1);
            }
            self.predecessors(seq).set(survey.found());
            next = seq + 1;
        }
        self.analysed.set(next);
        Some(next)
    }

    /// Analyses as far towards `end` as there is room, unless another thread is, and returns the frontier.
    pub(super) fn analyse_all(&self, end: Seq) -> Seq {
        let mut frontier = self.analysed.get();
        while self.lookahead() > 0 && frontier.is_before(end) {
            match self.analyse(end) {
                Some(further) if further != frontier => frontier = further,
                _ => break,
            }
        }
        frontier
    }

    /// Starts streaming, if no entry after `oldest` has been analysed. Analysing one will end it.
    #[cold]
    pub(super) fn try_to_stream(&self, oldest: Seq) {
        if self.crew.barrier().is_some()
            && let Some(_analysis) = self.analysis.try_lock()
            && !oldest.is_before(self.analysed.get())
        {
            self.crew.start_streaming();
        }
    }

    /// Keeps analysis from ever reading the entries before `oldest`, which are done, so that their
    /// room can be used again. Waits for a batch that is under way.
    pub(super) fn release(&self, host: &H, oldest: Seq) {
        if self.lookahead() == 0 {
            return;
        }
        loop {
            if let Some(mut analysis) = self.analysis.try_lock() {
                let Analysis { nodes, live, .. } = &mut *analysis;
                live.retire(nodes.as_ref(), oldest);
                return self.analysed.set(self.analysed.get().or_later(oldest));
            }
            host.yield_now();
        }
    }
}
