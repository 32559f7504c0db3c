//! Sends and receives as entries of the window.
//!
//! A send reads a box on the host, and a receive overwrites one. So the window puts them in order
//! with the tasks, and the planner moves the box from or to the devices. A box travels with its
//! marks, and so a task that has failed or been skipped sends its error.

use super::{
    Report,
    post::{Office, Post},
    wire::{Tag, put, take, take_bytes},
};
use crate::{
    Result,
    data::{ForWindow, Locking, Use, Uses},
    device::Kind,
    engine::Why,
    failure::Failure,
    name::Name,
    observe::{Slice, Span, traced},
    plan::Origin,
    queue::{NO_TRAILER, Shared, Station},
};
use hairspring_core::{
    Mode, Rect,
    window::{Host, Nanos, Progress, Seq, Turn, Work},
};
use std::{alloc::Layout, ptr::NonNull, sync::Arc};

/// How long a driver polls for its entry before it leaves that to the courier. Ranks that keep in
/// step seldom wait longer, and would lose a tenth of this to the handing over and back.
const PATIENCE: Nanos = 1_000_000;
/// After this long it offers its core between polls, since what it waits for may need that.
const SELFISH: Nanos = 20_000;

/// A reduction's operator, with its type erased.
#[derive(Clone, Copy, Debug)]
pub struct Folding {
    /// It is `Copy`, `Send` and `'static`.
    pub(crate) operator: NonNull<u8>,
    pub(crate) layout: Layout,
    /// Combines into each element of a row the one at the same place in some unaligned bytes.
    pub(crate) fold: unsafe fn(operator: NonNull<u8>, &mut [u8], &[u8]),
}

// SAFETY: see the field.
unsafe impl Send for Folding {}

/// What a message brings to a box.
#[derive(Clone, Copy)]
pub(super) enum Load {
    /// Elements and marks, in place of its own.
    Copy,
    /// Elements and marks, to be combined with its own.
    Fold(Folding),
    /// Only marks, to be added to its own.
    Marks,
}

impl Load {
    /// The size of the elements in the message.
    pub(super) fn bytes(self, Use { resource, rect, .. }: Use) -> usize {
        if matches!(self, Self::Marks) { 0 } else { resource.bytes_in(&rect) }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Errand {
    /// Waits until it has been granted this many units of credit.
    Send {
        to: usize,
        tag: Tag,
        credit: u64,
        load: Load,
    },
    Receive {
        from: usize,
        tag: Tag,
        load: Load,
    },
    /// Waits until this many steps have been checked, and so keeps a rank from running far ahead.
    Check {
        steps: u64,
    },
}

/// Its box, if it has one.
type Cargo = Option<Use>;

impl Uses for Cargo {
    fn each(&self, visit: &mut impl FnMut(Use)) {
        self.iter().copied().for_each(visit);
    }
}

impl Errand {
    /// # Safety
    ///
    /// As for [`Station::append`]. The post outlives the entry, and any operator this call.
    pub(super) unsafe fn append(
        mut self,
        station: &mut Station,
        post: &Post,
        name: Name,
        cargo: Cargo,
    ) -> Result<Seq> {
        let layout = match self {
            Self::Receive { load: Load::Fold(folding), .. } => folding.layout,
            _ => NO_TRAILER,
        };
        let make = |trailer: NonNull<u8>| {
            if let Self::Receive { load: Load::Fold(Folding { operator, .. }), .. } = &mut self {
                // SAFETY: the trailer has the layout of the operator, which is `Copy`.
                unsafe { trailer.copy_from_nonoverlapping(*operator, layout.size()) };
                *operator = trailer;
            }
            (cargo, Entry { name, errand: self, post: post.into() })
        };
        // SAFETY: the caller's promise.
        unsafe { station.append(name, layout, make) }
    }

    fn is_ready(&self, office: &Office) -> bool {
        office.breach.is_some()
            || match *self {
                Self::Send { to, credit, .. } => {
                    office.has_room() && office.credits[to].granted >= credit
                }
                Self::Receive { from, tag, .. } => office.has_mail(from, tag),
                Self::Check { steps } => office.log.checked >= steps,
            }
    }
}

struct Entry {
    name: Name,
    errand: Errand,
    post: NonNull<Post>,
}

// SAFETY: the post is `Sync`.
unsafe impl Send for Entry {}

impl Work<Shared> for Entry {
    type Accesses = ForWindow<Cargo>;

    fn may_start(&mut self, ForWindow(cargo): &Self::Accesses, turn: &Turn<'_, Shared>) -> bool {
        let origin = Origin { name: self.name, seq: turn.seq };
        let kind = match self.errand {
            Errand::Send { load: Load::Marks, .. } | Errand::Receive { load: Load::Marks, .. } => {
                // No element changes, so the devices keep their copies and their exports.
                let cargo = cargo.map(|used| Use { mode: Mode::Read, ..used });
                return turn.host.may_start(origin, &Why::Read, &cargo);
            }
            Errand::Send { to, .. } => Some(Kind::Send { to }),
            Errand::Receive { from, .. } => Some(Kind::Receive { from }),
            Errand::Check { .. } => None,
        };
        turn.host.may_transfer(origin, kind, cargo)
    }

    fn run(self, ForWindow(cargo): Self::Accesses, turn: Turn<'_, Shared>) -> Progress {
        // SAFETY: the promise made to `append`.
        let (post, host) = (unsafe { self.post.as_ref() }, turn.host);
        if post.is_dry {
            return Progress::Done;
        }
        let origin = Origin { name: self.name, seq: turn.seq };
        let parked = Parked { origin, errand: self.errand, cargo };
        let (mut office, mut began) = (post.office(), None);
        let span = Span::begin(host.trace.filter(|_| !parked.is_ready(&office)));
        let end_wait = || span.end(|| Slice::new("wait", "wait for a rank").of(origin.name));
        while !parked.is_ready(&office) {
            if office.poll() {
                continue;
            }
            let now = host.now();
            let waited = now - *began.get_or_insert(now);
            // With an entry parked, some rank is far behind, and other work should go first.
            if waited > PATIENCE || !office.parked.is_empty() {
                office.parked.push(parked);
                // Under the lock: after that the entry may finish, and the post go with its queue.
                post.bell.notify_one();
                end_wait();
                return Progress::HandedOff;
            }
            drop(office);
            if waited > SELFISH {
                host.yield_now();
            }
            office = post.office();
        }
        post.leave(office);
        end_wait();
        parked.perform(post, host);
        Progress::Done
    }
}

/// An entry whose turn it is.
pub(super) struct Parked {
    origin: Origin,
    errand: Errand,
    cargo: Cargo,
}

impl Parked {
    pub(super) fn is_ready(&self, office: &Office) -> bool {
        self.errand.is_ready(office)
    }

    /// For one that has been handed off, and is ready.
    pub(super) fn finish(self, post: &Post, queue: &Shared) {
        // SAFETY: an entry is parked as it is handed off, and this consumes it.
        unsafe { queue.finish_elsewhere(self.origin.seq, || self.perform(post, queue)) };
    }

    fn perform(&self, post: &Post, queue: &Shared) {
        let slice = |name, (way, rank), bytes| {
            move || {
                Slice::new("rank", name).of(self.origin.name).with(way, rank).with("bytes", bytes)
            }
        };
        match (self.errand, self.cargo) {
            (Errand::Send { to, tag, load, .. }, Some(used)) => {
                let send = || send(post, queue, (to, tag), used, load);
                traced(queue.trace, slice("send", ("to", to), load.bytes(used)), send);
            }
            (Errand::Receive { from, tag, load }, Some(used)) => {
                let mut office = post.office();
                let message = office.take_mail(from, tag);
                office.grant(from, load.bytes(used));
                post.leave(office);
                let receive = || self.receive(post, queue, message, used, load);
                traced(queue.trace, slice("receive", ("from", from), load.bytes(used)), receive);
            }
            _ => {}
        }
    }

    /// There is no message only after a breach.
    fn receive(
        &self,
        post: &Post,
        queue: &Shared,
        message: Option<Vec<u8>>,
        used: Use,
        load: Load,
    ) {
        let is_copy = matches!(load, Load::Copy);
        let mark = |rect, failure| queue.mark(Use { rect, ..used }, failure, !is_copy);
        let Some(message) = message else {
            let office = post.office();
            let failure = office.breach.clone().map(|breach| office.import(breach));
            drop(office);
            return failure.into_iter().for_each(|failure| mark(used.rect, failure));
        };
        let mut marks = &message[Tag::BYTES..];
        let mut elements = take_bytes(&mut marks, load.bytes(used));
        if is_copy || (matches!(load, Load::Fold(_)) && marks.is_empty()) {
            queue.settle(self.origin.name, self.origin.seq, &used, || {
                for mut row in rows(used) {
                    // SAFETY: it is this entry's turn to write the box.
                    let (row, new) =
                        unsafe { (row.as_mut(), take_bytes(&mut elements, row.len())) };
                    match load {
                        // SAFETY: the operator is in the entry's trailer, and is for these elements.
                        Load::Fold(Folding { operator, fold, .. }) => unsafe {
                            fold(operator, row, new)
                        },
                        _ => row.copy_from_slice(new),
                    }
                }
                Ok(())
            });
        }
        while !marks.is_empty() {
            let ([start, end], report) = (take(&mut marks), Report::take(&mut marks));
            let failure = post.office().import(Arc::new(report));
            mark(Rect { start, end }, failure);
        }
        post.office().recycle(message);
    }
}

fn send(post: &Post, queue: &Shared, (to, tag): (usize, Tag), used: Use, load: Load) {
    let mut message = post.office().draft(tag);
    if let bytes @ 1.. = load.bytes(used) {
        message.reserve(bytes);
        // SAFETY: it is this entry's turn to read the box.
        rows(used).for_each(|row| message.extend_from_slice(unsafe { row.as_ref() }));
    }
    let marks = &used.resource.marks;
    let marks: Vec<(Rect, Failure)> = match marks.any() {
        true => marks.edit(Locking::Shared, |marks| marks.within(used.rect)),
        false => Vec::new(),
    };
    let mut office = post.office();
    for (rect, failure) in &marks {
        put(&mut message, [rect.start, rect.end]);
        office.export(failure).put(&mut message);
    }
    if office.breach.is_none() {
        office.send(to, message);
        queue.counts.bytes_sent.add(load.bytes(used) as u64);
    }
    post.leave(office);
}

/// The bytes of each row of a box that is in bounds.
fn rows(Use { resource, rect, .. }: Use) -> impl Iterator<Item = NonNull<[u8]>> {
    let (binding, base) = (resource.binding(rect), resource.elements::<u8>().cast::<u8>());
    let (len, mut starts) = (rect.shape()[2] * binding.strides[2], rect);
    starts.end[2] = starts.start[2] + len.min(1);
    starts.indices().map(move |start| {
        // SAFETY: the row lies in the buffer.
        NonNull::slice_from_raw_parts(unsafe { base.add(binding.offset(start)) }, len)
    })
}
