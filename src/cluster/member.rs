//! The submitter's part in a cluster: it surrounds each task with the transfers that it needs.
//!
//! A step's sends go into the window before its receives, and those before its task. A send needs
//! nothing of another rank's window. So the earliest unfinished step of the whole cluster can always
//! go on, and no size of window deadlocks.

use super::{
    Cluster, Demand, Folding, Holder, Report, courier,
    directory::{Directory, Doubt, Transfer, Way},
    errand::{Errand, Load},
    log::Step,
    post::Post,
    roster::Seat,
    wire::Tag,
};
use crate::{
    Error, Result,
    data::{ResourceRef, Use},
    failure::{Each, Failure},
    name::Name,
    plan::pieces,
    queue::{NO_TRAILER, Shared, Station, Task},
};
use hairspring_core::{Mode, Rect, window::Seq};
use rustc_hash::FxHasher;
use std::{
    hash::{Hash, Hasher},
    mem,
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

/// A box goes in messages of at most this size, so that packing one overlaps with sending another.
const PIECE_BYTES: usize = 1 << 20;
/// A rank tells the next of its steps when it has taken this many more.
const BATCH: u64 = 256;
/// How long a queue that is dropped after a breach waits for the news to leave.
const PARTING: Duration = Duration::from_secs(1);

/// Which ranks run a task that is not split.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Division {
    Each,
    One(usize),
}

impl Division {
    pub(crate) fn includes(self, rank: usize) -> bool {
        self == Self::Each || self == Self::One(rank)
    }
}

/// What a step that is not split runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    Task,
    Kernel,
    /// The program itself, which reads or uploads.
    Program,
}

/// One box, read by the ranks of a division.
struct Uniform {
    rect: Rect,
    division: Division,
    ranks: usize,
}

impl Demand for Uniform {
    fn boxes(&self, rank: usize, visit: &mut dyn FnMut(Rect)) {
        if self.division.includes(rank) {
            visit(self.rect);
        }
    }

    fn readers(&self, rect: Rect, ranks: &mut Vec<usize>) {
        match self.division {
            _ if !rect.overlaps(&self.rect) => {}
            Division::Each => ranks.extend(0..self.ranks),
            Division::One(rank) => ranks.push(rank),
        }
    }
}

pub(crate) struct Member {
    pub(crate) rank: usize,
    pub(crate) ranks: usize,
    directory: Directory,
    post: Arc<Post>,
    courier: Option<JoinHandle<()>>,
    /// Until the queue is dropped.
    seat: Option<Seat>,
    steps: u64,
    /// Of all the steps so far.
    digest: FxHasher,
    /// Where the latest step is in the window.
    place: Option<Seq>,
    /// For each rank and [`Way`], the messages so far.
    serials: Vec<[u64; 2]>,
    /// Those of the current step that have yet to be submitted.
    transfers: Vec<Transfer>,
    /// Whether the program has been told of a breach.
    has_told: bool,
    has_ended: bool,
}

impl Member {
    pub(crate) fn join(cluster: &Cluster, queue: &Arc<Shared>) -> Box<Self> {
        let post = Arc::new(Post::open(cluster));
        let (theirs, queue) = (Arc::clone(&post), Arc::clone(queue));
        let courier = thread::Builder::new().name("hairspring-courier".into());
        let courier = courier.spawn(move || courier::run(&theirs, &queue)).inspect_err(|error| {
            let reason = format!("rank {} cannot start a thread: {error}", cluster.rank);
            post.office().announce_breach(reason);
        });
        Box::new(Self {
            rank: cluster.rank,
            ranks: cluster.ranks,
            directory: Directory::new(cluster.rank),
            courier: courier.ok(),
            seat: Some(cluster.roster.seat()),
            post,
            steps: 0,
            digest: FxHasher::default(),
            place: None,
            serials: vec![[0; 2]; cluster.ranks],
            transfers: Vec::new(),
            has_told: false,
            has_ended: false,
        })
    }

    /// Begins the step for a task that is not split, and submits its transfers.
    pub(crate) fn supply(
        &mut self,
        station: &mut Station,
        name: Name,
        (division, role): (Division, Role),
        uses: Each<'_>,
    ) -> Result {
        self.declare((division, role), uses);
        self.begin(station, name)?;
        match (division, role) {
            (_, Role::Program) => self.dispel(station, name, Doubt::Slight, uses)?,
            (Division::One(_), _) => self.share_failures(station, name, uses)?,
            // What it writes is in doubt in its turn, so a chain of them needs no messages.
            (Division::Each, _) => {}
        }
        uses(&mut |Use { resource, rect, mode }| {
            if mode.reads() {
                self.fetch(resource, &Uniform { rect, division, ranks: self.ranks });
            }
        });
        self.exchange(station, name)
    }

    /// Notes who has what such a task writes.
    pub(crate) fn settle(&mut self, (division, role): (Division, Role), uses: Each<'_>) {
        uses(&mut |used| {
            let is_object = used.resource.axes() == 0;
            let (holder, doubt) = match (division, role) {
                (Division::Each, Role::Task) => (Holder::Everyone, Some(Doubt::Grave)),
                (Division::Each, _) => (Holder::Everyone, Some(Doubt::Slight)),
                (Division::One(rank), _) => {
                    (Holder::Rank(rank), is_object.then_some(Doubt::Slight))
                }
            };
            self.note_write(used, holder, doubt);
        });
    }

    /// For a step that not every rank runs whole: has it fail if a task that it depends on has run
    /// on each rank, and failed on any.
    pub(crate) fn share_failures(
        &mut self,
        station: &mut Station,
        name: Name,
        uses: Each<'_>,
    ) -> Result {
        self.dispel(station, name, Doubt::Grave, uses)
    }

    /// Gives all ranks the same marks on what a step reads, where there is at least this much doubt.
    fn dispel(
        &mut self,
        station: &mut Station,
        name: Name,
        least: Doubt,
        uses: Each<'_>,
    ) -> Result {
        let mut outcome = Ok(());
        uses(&mut |Use { resource, rect, mode }| {
            while outcome.is_ok()
                && mode.reads()
                && !self.post.is_dry
                && let Some(rect) = self.directory.take_doubt(resource, rect, least)
            {
                outcome = self.pool_marks(station, name, resource, rect);
            }
        });
        outcome
    }

    /// Rank 0 gathers the marks on a box, and hands them all out.
    fn pool_marks(
        &mut self,
        station: &mut Station,
        name: Name,
        resource: ResourceRef,
        rect: Rect,
    ) -> Result {
        let (ways, peers) = match self.rank {
            0 => ([Way::In, Way::Out], 1..self.ranks),
            _ => ([Way::Out, Way::In], 0..1),
        };
        for way in ways {
            for peer in peers.clone() {
                self.carry(station, name, Transfer { way, peer, resource, rect }, Load::Marks)?;
            }
        }
        self.postpone(station);
        Ok(())
    }

    /// Says what the next step does, in terms that are the same on every rank.
    pub(crate) fn declare(&mut self, division: impl Hash, uses: Each<'_>) {
        division.hash(&mut self.digest);
        uses(&mut |Use { resource, rect, mode }| {
            let number = if resource.is_frozen() { 0 } else { self.directory.number(resource) };
            (number, resource.rect().end, resource.size(), rect, mode).hash(&mut self.digest);
        });
    }

    /// Begins the step for a task.
    pub(crate) fn begin(&mut self, station: &mut Station, name: Name) -> Result {
        name.hash_words(&mut self.digest);
        self.take_step(station, Step::Task(name), name)
    }

    fn take_step(&mut self, station: &mut Station, step: Step, name: Name) -> Result {
        station.shared().check_process()?;
        if self.post.is_dry {
            return Ok(());
        }
        if self.place == Some(station.tail()) {
            // Each step needs a place of its own, for failures to be put in order by.
            let nothing = Task::new(name, |(), _| Ok(()));
            // SAFETY: it uses and borrows nothing.
            unsafe { station.append(name, NO_TRAILER, |_| ((), nothing)) }?;
        }
        if self.steps > BATCH && self.steps.is_multiple_of(BATCH) {
            self.submit(station, name, Errand::Check { steps: self.steps - BATCH }, None)?;
        }
        let mut office = self.post.office();
        if office.breach.is_some() {
            self.has_told = true;
            return office.check_breach();
        }
        (self.steps, self.place) = (self.steps + 1, Some(station.tail()));
        office.log.push(step, self.digest.finish(), station.tail());
        if self.steps.is_multiple_of(BATCH) || !matches!(step, Step::Task(_)) {
            office.tell_steps();
        }
        self.post.leave(office);
        Ok(())
    }

    /// Plans the transfers for one access of the current step.
    pub(crate) fn fetch(&mut self, resource: ResourceRef, demand: &dyn Demand) {
        if !resource.is_frozen() {
            self.directory.fetch(resource, demand, &mut self.transfers);
        }
    }

    /// Submits the transfers that have been planned. The step's task comes next.
    pub(crate) fn exchange(&mut self, station: &mut Station, name: Name) -> Result {
        if self.transfers.is_empty() {
            return Ok(());
        }
        let mut transfers = mem::take(&mut self.transfers);
        for way in [Way::Out, Way::In] {
            let mut going = transfers.iter().filter(|transfer| transfer.way == way);
            going.try_for_each(|&transfer| self.transfer(station, name, transfer, Load::Copy))?;
        }
        transfers.clear();
        self.transfers = transfers;
        self.postpone(station);
        Ok(())
    }

    /// Moves the current step's place to behind its transfers.
    fn postpone(&mut self, station: &Station) {
        self.place = Some(station.tail());
        self.post.office().log.postpone(station.tail());
    }

    /// Notes who has a box after a kernel that is split, if that writes it.
    pub(crate) fn write(&mut self, used: Use, holder: Holder) {
        self.note_write(used, holder, None);
    }

    fn note_write(&mut self, used: Use, holder: Holder, doubt: Option<Doubt>) {
        if used.mode.writes() {
            self.directory.write(used.resource, used.rect, holder);
            self.directory.doubt(used.resource, used.rect, doubt);
        }
    }

    /// Has rank 0 combine into its box those of the next ranks, of `ranks` in all, in order.
    pub(crate) fn reduce(
        &mut self,
        station: &mut Station,
        name: Name,
        ranks: usize,
        (Use { resource, rect, .. }, folding): (Use, Folding),
    ) -> Result {
        let (way, mut peers) = match self.rank {
            0 => (Way::In, 1..ranks),
            rank => (Way::Out, 0..usize::from(rank < ranks)),
        };
        peers.try_for_each(|peer| {
            self.transfer(
                station,
                name,
                Transfer { way, peer, resource, rect },
                Load::Fold(folding),
            )
        })
    }

    fn transfer(
        &mut self,
        station: &mut Station,
        name: Name,
        whole: Transfer,
        load: Load,
    ) -> Result {
        let (rect, bytes) = (whole.rect, whole.resource.bytes_in(&whole.rect));
        let mut submit = |rect| self.carry(station, name, Transfer { rect, ..whole }, load);
        match bytes {
            _ if rect.is_empty() => Ok(()),
            ..=PIECE_BYTES => submit(rect),
            _ => pieces(rect, PIECE_BYTES / (bytes / rect.len())).try_for_each(submit),
        }
    }

    /// Submits the entry for one message.
    fn carry(
        &mut self,
        station: &mut Station,
        name: Name,
        Transfer { way, peer, resource, rect }: Transfer,
        load: Load,
    ) -> Result {
        let tag = self.next_tag(way, peer);
        let (errand, mode) = match (way, load) {
            (Way::Out, _) => (Errand::Send { to: peer, tag, load }, Mode::Read),
            (Way::In, Load::Copy) => (Errand::Receive { from: peer, tag, load }, Mode::Overwrite),
            (Way::In, _) => (Errand::Receive { from: peer, tag, load }, Mode::Write),
        };
        self.submit(station, name, errand, Some(Use { resource, rect, mode })).map(drop)
    }

    fn next_tag(&mut self, way: Way, peer: usize) -> Tag {
        let serial = &mut self.serials[peer][way as usize];
        *serial += 1;
        Tag { serial: *serial, digest: self.digest.finish() }
    }

    fn submit(
        &self,
        station: &mut Station,
        name: Name,
        errand: Errand,
        cargo: Option<Use>,
    ) -> Result<Seq> {
        // SAFETY: a box is part of one that a task has been allowed, whose handle is held. It is
        // written here only if a task has written it and it is not frozen since. A station keeps its
        // member until the window is idle, and a folding is lent for the call that brought it.
        unsafe { errand.append(station, &self.post, name, cargo) }
    }

    /// Waits for every rank's tasks. Then all ranks have the same unseen failures.
    pub(crate) fn finish(&mut self, station: &mut Station) -> Result {
        self.arrive(station, Step::Finish)?;
        let own = station.shared().unseen.remove_all();
        let reports = own.iter().map(|failure| self.post.office().export(failure));
        let reports: Vec<_> = reports.collect();
        let all = self.agree(reports.clone());
        let restore = |report: &Report| -> Failure {
            let index = reports.iter().position(|own| own == report);
            let import = || self.post.office().import(Arc::new(report.clone()));
            index.map_or_else(import, |index| own[index].clone())
        };
        let failures = all.as_ref().unwrap_or(&reports).iter().map(restore);
        failures.for_each(|failure| station.shared().unseen.add(failure));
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
            let ended = arrived.and_then(|()| self.agree(Vec::new()));
            self.has_ended = true;
            ended.err().filter(|_| !had_told).iter().for_each(log);
        };
        // With no thread the member is dropped, and so tells the others that it has been abandoned.
        let thread = thread::Builder::new().name("hairspring-parting".into()).spawn(part);
        seat.zip(thread.ok()).into_iter().for_each(|(seat, thread)| seat.leave_to(thread));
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

    /// All ranks' reports in program order, by way of rank 0, once each has checked all its steps.
    fn agree(&mut self, mut reports: Vec<Report>) -> Result<Vec<Report>> {
        if self.post.is_dry {
            return Ok(reports);
        }
        let checked = self.post.wait(|office| office.log.checked >= self.steps).check_breach();
        checked.inspect_err(|_| self.has_told = true)?;
        if self.rank > 0 {
            self.tell(0, &reports);
            return self.listen(0);
        }
        for rank in 1..self.ranks {
            reports.extend(self.listen(rank)?);
        }
        reports.sort_by_key(|report| report.step);
        // A task that has failed alike on several ranks has failed once.
        reports.dedup_by(|later, first| {
            (later.step, &later.text) == (first.step, &first.text) && later.rank != first.rank
        });
        (1..self.ranks).for_each(|rank| self.tell(rank, &reports));
        Ok(reports)
    }

    fn tell(&mut self, to: usize, reports: &[Report]) {
        let tag = self.next_tag(Way::Out, to);
        let mut office = self.post.office();
        let mut message = office.draft(tag);
        reports.iter().for_each(|report| report.put(&mut message));
        office.send(to, message);
        self.post.leave(office);
    }

    fn listen(&mut self, from: usize) -> Result<Vec<Report>> {
        let tag = self.next_tag(Way::In, from);
        let mut office = self.post.wait(|office| office.has_mail(from, tag));
        let Some(message) = office.take_mail(from, tag) else {
            self.has_told = true;
            return office.check_breach().map(|()| Vec::new());
        };
        let (mut reports, mut rest) = (Vec::new(), &message[Tag::BYTES..]);
        while !rest.is_empty() {
            reports.push(Report::take(&mut rest));
        }
        office.recycle(message);
        Ok(reports)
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
