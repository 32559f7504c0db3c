//! Where a queue meets its cluster. Alone, each of these is one test of a pointer.

use super::{Pinned, Queue, Shared, Station, footprint, is_inside_task, shared::driving, unseen};
use crate::{
    Result, Runtime,
    cluster::{Division, Member, Role},
    data::{Locking, Use, Uses},
    failure::{Failure, erase},
    name::Name,
};
use hairspring_core::{
    Mode,
    window::{self, Goal, Seq, Work},
};
use std::{alloc::Layout, thread};

impl<B> Queue<B> {
    /// Has one rank of the [cluster](crate::cluster) run the tasks, kernels and blocks of ops that
    /// are submitted through the result. All ranks submit them. It fails if there is no such rank.
    ///
    /// ```
    /// let mut q = hairspring::Runtime::new()?.queue();
    /// let total = q.buffer::<f64, 1>(1)?;
    /// q.on_rank(0)?.task(total.read(), |total| println!("{}", total[0]))?;
    /// # Ok::<(), hairspring::Error>(())
    /// ```
    pub fn on_rank(&mut self, rank: usize) -> Result<Pinned<'_, B>> {
        self.runtime.cluster().require(rank)?;
        let mut pinned = Pinned::new(self);
        pinned.station.rank = Some(rank);
        Ok(pinned)
    }
}

impl Station {
    /// A task's own queue joins nothing: no other rank need run that task, or run it just then.
    #[inline]
    pub(crate) fn join(&mut self, runtime: &Runtime) {
        self.rank = None;
        if runtime.cluster().ranks() > 1 && !is_inside_task() {
            self.member = Some(Member::join(runtime.cluster(), runtime.convener(), self.shared()));
        }
    }

    /// Who runs a closure.
    #[inline]
    pub(crate) fn division_of_task(&self) -> Division {
        self.rank.map_or(Division::Each, Division::One)
    }

    /// Who runs a block of ops. Ranks may round differently, so it is never several.
    #[inline]
    pub(crate) fn division_of_ops(&self) -> Division {
        Division::One(self.rank.unwrap_or(0))
    }

    /// For a station that is in a cluster. If `act` fails, what it has appended still starts.
    pub(crate) fn with_member<R>(
        &mut self,
        act: impl FnOnce(&mut Member, &mut Self) -> Result<R>,
    ) -> Result<R> {
        let mut member = self.member.take().expect("the caller has seen one");
        let result = act(&mut member, self);
        self.member = Some(member);
        result.inspect_err(|_| _ = self.publish())
    }

    /// Comes before enrolling an entry. That notes who has what it writes, so it is too late to be
    /// refused by `append`, which not every rank reaches.
    #[inline(always)]
    pub(super) fn vet<W: Work<Shared>>(
        &self,
        name: Name,
        trailer: impl FnOnce() -> Layout,
    ) -> Result {
        if self.member.is_none() {
            return Ok(());
        }
        footprint::<W>(name, trailer()).map(drop)
    }

    /// Comes before a task with checked uses, and says whether this rank is to submit it.
    #[inline(always)]
    pub(crate) fn enrol(
        &mut self,
        name: Name,
        division: impl FnOnce(&Self) -> Division,
        uses: impl Uses,
    ) -> Result<bool> {
        if self.member.is_none() {
            return Ok(true);
        }
        self.enrol_among(name, (division(self), Role::Task), uses)
    }

    #[cold]
    #[inline(never)]
    fn enrol_among(&mut self, name: Name, cast: (Division, Role), uses: impl Uses) -> Result<bool> {
        let uses = &erase(uses);
        let is_ours = self.with_member(|member, station| {
            member.supply(station, name, cast, uses)?;
            member.settle(cast, uses);
            Ok(cast.0.includes(member.rank))
        })?;
        self.publish().map(|()| is_ours)
    }

    /// Comes before the program itself uses some data, as it does on every rank.
    #[inline(always)]
    pub(super) fn enrol_each(&mut self, name: Name, uses: impl Uses) -> Result {
        if self.member.is_none() {
            return Ok(());
        }
        self.enrol_among(name, (Division::Each, Role::Program), uses).map(drop)
    }

    /// Gives every rank the whole of each slice that a scope has borrowed.
    pub(super) fn gather_borrowed(&mut self, first: usize) {
        for index in first..self.member.as_ref().map_or(0, |_| self.borrowed.len()) {
            let resource = self.borrowed[index].resource();
            let all = Use { resource, rect: resource.rect(), mode: Mode::Read };
            // The scope's `finish` reports a breach.
            _ = self.enrol_each(Name::or_caller(Some("end of scope")), all);
        }
    }

    /// Waits for every task, of every rank.
    #[inline]
    pub(super) fn finish(&mut self) -> Result {
        if self.member.is_none() {
            self.drain()?;
        } else {
            self.shared().seat_to_wait(Goal::Before(self.tail()))?;
            self.with_member(Member::finish)?;
        }
        self.shared().finish_scrap();
        Ok(())
    }

    /// As `finish`, for a queue that is being dropped.
    #[inline]
    pub(super) fn end(&mut self) -> Result {
        self.run_all()?;
        self.shared().vacate();
        self.shared().vigil.drain(self.shared());
        // A rank that panics has strayed, and the others may be waiting for it at another queue.
        if let Some(member) = self.member.take().filter(|_| !thread::panicking()) {
            member.end(self, unseen::log);
        }
        Ok(())
    }
}

impl Shared {
    /// Does the work of an entry that has been handed off, and finishes it.
    ///
    /// # Safety
    ///
    /// As for [`window::complete`], once `work` has returned.
    pub(crate) unsafe fn finish_elsewhere(&self, entry: Seq, work: impl FnOnce()) {
        driving(|| {
            work();
            // SAFETY: the caller's promise.
            unsafe { window::complete(self, entry) };
        });
    }

    /// Marks a box at its turn with another rank's failure, or if it `keeps` one, with the first.
    pub(crate) fn mark(&self, Use { resource, rect, .. }: Use, failure: Failure, keeps: bool) {
        self.note_marks();
        resource.marks.edit(Locking::Shared, |marks| {
            let stays = |old: &Failure| keeps && !failure.seq().is_before(old.seq());
            let earlier = marks.first_cause(&rect).filter(stays);
            marks.mark(&rect, earlier.unwrap_or(failure));
        });
    }
}
