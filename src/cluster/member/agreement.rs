//! Where all ranks meet: `finish`, and the end of a queue.

use super::Member;
use crate::{
    Error, Result,
    cluster::{
        Report,
        directory::Way,
        log::Step,
        wire::{Tag, Tally},
    },
    failure::Failure,
    name::Name,
    queue::{MAX_UNSEEN, Station},
};
use rustc_hash::FxHashMap;
use std::{
    hash::Hash,
    mem,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

/// How long a queue that is dropped after a breach waits for the news to leave.
const PARTING: Duration = Duration::from_secs(1);

impl Member {
    /// Waits for every rank's tasks. Then all ranks have the same unseen failures.
    pub(crate) fn finish(&mut self, station: &mut Station) -> Result {
        self.arrive(station, Step::Finish)?;
        let unseen = &station.shared().unseen;
        let (own, only_counted) = unseen.remove_all();
        let reports = own.iter().map(|failure| self.post.office().export(failure));
        let ours = Tally { reports: reports.collect(), only_counted };
        let all = self.agree(ours.clone());
        let keys = Vec::from_iter(ours.reports.iter().map(Report::key));
        let restore = |report: &Report| -> Failure {
            let key = report.key();
            let index = keys.iter().position(|own| *own == key);
            let import = || self.post.office().import(Arc::new(report.clone()));
            index.map_or_else(import, |index| own[index].clone())
        };
        let known = all.as_ref().unwrap_or(&ours);
        known.reports.iter().for_each(|report| unseen.add(restore(report)));
        unseen.add_count(known.only_counted);
        all.map(drop)
    }

    /// As `finish`, for the end of the queue, but leaves the waiting for other ranks to a thread.
    /// That calls `log` with a breach, if it is news.
    pub(crate) fn end(mut self: Box<Self>, station: &mut Station, log: fn(&Error)) {
        let had_told = self.has_told;
        let arrived = self.arrive(station, Step::End);
        self.dismiss_courier();
        let seat = self.seat.take();
        let part = move || {
            let ended = arrived.and_then(|()| self.agree(Tally::default()));
            self.collect_credit();
            self.has_ended = true;
            ended.err().filter(|_| !had_told).iter().for_each(log);
        };
        // With no thread the member is dropped, and so tells the others that it has been abandoned.
        let thread = thread::Builder::new().name("hairspring-parting".into()).spawn(part);
        seat.zip(thread.ok()).into_iter().for_each(|(seat, thread)| seat.leave_to(thread));
    }

    /// Waits for the last grants, so that no message is left on its way here.
    fn collect_credit(&self) {
        for (peer, spending) in self.spending.iter().enumerate().filter(|_| !self.post.is_dry) {
            drop(self.post.wait(|office| office.credits[peer].granted >= spending.units()));
        }
    }

    fn dismiss_courier(&mut self) {
        self.post.office().is_dismissed = true;
        self.post.bell.notify_one();
        // The last entry of a queue that could not wait may be the courier's.
        let courier = self.courier.take().filter(|it| it.thread().id() != thread::current().id());
        courier.into_iter().for_each(|courier| _ = courier.join());
    }

    fn arrive(&mut self, station: &mut Station, step: Step) -> Result {
        mem::discriminant(&step).hash(&mut self.digest);
        let taken = self.take_step(station, step, Name::or_caller(None));
        station.publish().and(station.drain()).and(taken)
    }

    /// All ranks' failures, by way of rank 0, once each has checked all its steps.
    fn agree(&mut self, mut tally: Tally) -> Result<Tally> {
        if self.post.is_dry {
            return Ok(tally);
        }
        let checked = self.post.wait(|office| office.log.checked >= self.steps).check_breach();
        checked.inspect_err(|_| self.has_told = true)?;
        if self.rank > 0 {
            self.tell(0, &tally);
            return self.listen(0);
        }
        // A task that has failed alike on several ranks has failed once, as the first to tell has it.
        let mut tellers = FxHashMap::from_iter(tally.reports.iter().map(|it| (it.key(), 0)));
        for rank in 1..self.ranks {
            let Tally { mut reports, only_counted } = self.listen(rank)?;
            reports.retain(|it| *tellers.entry(it.key()).or_insert(rank) == rank);
            tally.reports.extend(reports);
            // These may be the same tasks on each rank, so a sum could be too large.
            tally.only_counted = tally.only_counted.max(only_counted);
        }
        tally.reports.sort_by_key(|report| report.step);
        tally.only_counted += tally.reports.len().saturating_sub(MAX_UNSEEN);
        tally.reports.truncate(MAX_UNSEEN);
        (1..self.ranks).for_each(|rank| self.tell(rank, &tally));
        Ok(tally)
    }

    fn tell(&mut self, to: usize, tally: &Tally) {
        let tag = self.next_tag(Way::Out, to);
        let mut office = self.post.office();
        let mut message = office.draft(tag);
        tally.put(&mut message);
        office.send(to, message);
        self.post.leave(office);
    }

    fn listen(&mut self, from: usize) -> Result<Tally> {
        let tag = self.next_tag(Way::In, from);
        let mut office = self.post.wait(|office| office.has_mail(from, tag));
        let Some(message) = office.take_mail(from, tag) else {
            self.has_told = true;
            return office.check_breach().map(|()| Tally::default());
        };
        let tally = Tally::of(&message[Tag::BYTES..]);
        office.recycle(message);
        Ok(tally)
    }
}

/// Its window is idle by now, but its last messages may have yet to leave.
impl Drop for Member {
    fn drop(&mut self) {
        let (began, mut office) = (Instant::now(), self.post.office());
        if !self.has_ended && office.breach.is_none() {
            office.announce_breach(format!("rank {} has abandoned its queue", self.rank));
        }
        while office.backlog > 0 && (office.breach.is_none() || began.elapsed() < PARTING) {
            office.poll();
            thread::yield_now();
        }
        let transport = office.transport.take().filter(|_| office.breach.is_none());
        transport.into_iter().for_each(|transport| transport.close());
        drop(office);
        self.dismiss_courier();
    }
}
