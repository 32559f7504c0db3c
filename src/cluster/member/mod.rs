//! The submitter's part in a cluster: it surrounds each task with the transfers that it needs.
//!
//! A step's sends go into the window before its receives, and those before its task. A send needs
//! nothing of another rank's window but the receives of earlier steps. So the earliest unfinished
//! step of the whole cluster can always go on, and no size of window deadlocks. Marks are compared
//! before a step's data moves, by way of rank 0, which receives all of them and then answers.

mod agreement;

use super::{
    Cluster, Demand, Folding, Holder, courier,
    credit::Spending,
    directory::{Directory, Doubt, Transfer, Way},
    errand::{Errand, Load},
    log::Step,
    post::Post,
    roster::Seat,
    wire::Tag,
};
use crate::{
    Result,
    data::{ResourceRef, Use},
    failure::Each,
    name::Name,
    plan::pieces,
    queue::{Shared, Station},
};
use hairspring_core::{Mode, Rect, window::Seq};
use rustc_hash::FxHasher;
use std::{
    hash::{Hash, Hasher},
    mem,
    sync::Arc,
    thread::{self, JoinHandle},
};

/// A box goes in messages of at most this size, so that packing one overlaps with sending another.
const PIECE_BYTES: usize = 1 << 20;
/// A rank tells the next of its steps when it has taken this many more.
const BATCH: u64 = 256;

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
    /// A closure, a kernel or a block of ops.
    Task,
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
    /// For each rank, what has been sent to it.
    spending: Vec<Spending>,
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
            spending: vec![Spending::default(); cluster.ranks],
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
                (Division::Each, Role::Program) => (Holder::Everyone, Some(Doubt::Slight)),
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
            // SAFETY: it uses nothing.
            unsafe { station.hold_place(name, (), false) }?;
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
            (Way::Out, _) => {
                let bytes = load.bytes(Use { resource, rect, mode: Mode::Read });
                let credit = self.spending[peer].add(self.steps, bytes);
                (Errand::Send { to: peer, tag, credit, load }, Mode::Read)
            }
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
}
