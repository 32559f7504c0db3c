//! One logical device, as a [`Backend`].

use crate::{
    adapter::Card,
    clock::Landmark,
    context::Current,
    fault::{Causes, Failure},
    kernel,
    lane::Lane,
    lock,
    memory::Memory,
    ops::TARGET,
    program::Prepared,
    record::Recording,
};
use hairspring_core::{
    backend::{
        self, Backend, Block, Clock, Fault, Info, Instruction, Kernel, Program, Team, Ticket,
    },
    ops::Routine,
};
use hairspring_gpu::{Adapter, OpenError, segments::Lowered};
use std::{
    alloc::Layout,
    any::Any,
    fmt,
    ptr::NonNull,
    sync::Mutex,
    task::{Poll, Waker},
};

pub(crate) const LANES: u16 = 10;
const COPY_LANES: u16 = 2;

/// A CUDA device: eight streams for kernels and two for copies, on a card's primary context.
pub struct Cuda {
    pub(crate) card: &'static Card,
    pub(crate) lanes: Vec<Lane>,
    causes: Causes,
    landmark: Mutex<Landmark>,
}

impl Cuda {
    /// Opens the card at this place among the [`adapters`](crate::adapters).
    ///
    /// Each call gives a new logical device with its own streams. The driver, the context and the
    /// shipped kernels are made ready once per process, and a failure to do so is kept.
    pub fn open(index: usize) -> Result<Self, OpenError> {
        let card = Card::get(index)?;
        let lanes = card.context.enter().and_then(|current| {
            (0..LANES).map(|lane| Lane::new(&current, lane, lane >= LANES - COPY_LANES)).collect()
        });
        Ok(Self {
            card,
            lanes: lanes.map_err(Failure::from)?,
            causes: Causes::default(),
            landmark: Mutex::default(),
        })
    }

    /// The card that it runs on.
    pub fn adapter(&self) -> &Adapter {
        self.card.adapter
    }

    /// # Safety
    ///
    /// As for [`Backend::submit`].
    unsafe fn start(
        &self,
        lane: backend::Lane,
        bulk: &mut dyn Iterator<Item = Instruction<'_>>,
        after: &[Ticket],
        is_timed: bool,
    ) -> Result<Ticket, Fault> {
        // SAFETY: the caller vouches for the bulk.
        let serial =
            self.attempt(|| unsafe { self.lane(lane).submit(self, bulk, after, is_timed) })?;
        Ok(Ticket { lane, serial })
    }

    pub(crate) fn lane(&self, lane: backend::Lane) -> &Lane {
        &self.lanes[usize::from(lane.0)]
    }

    /// Allocates device memory. If there is too little, the lanes give up their scratch.
    pub(crate) fn allocate(&self, layout: Layout) -> Result<Memory, Failure> {
        let current = self.card.context.enter()?;
        Memory::device(&current, layout).or_else(|failure| {
            let trim = || self.lanes.iter().filter(|lane| lane.trim(&current)).count();
            match failure.fault == Fault::OutOfMemory && trim() > 0 {
                true => Memory::device(&current, layout),
                false => Err(failure),
            }
        })
    }

    /// Does some work unless the device is lost, and keeps the cause if it fails.
    #[inline]
    fn attempt<T>(&self, work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Fault> {
        self.causes.check()?;
        work().map_err(|failure| self.report(failure))
    }

    /// As [`attempt`](Self::attempt), with the context current.
    pub(crate) fn in_context<T>(
        &self,
        work: impl FnOnce(&Current) -> Result<T, Failure>,
    ) -> Result<T, Fault> {
        self.attempt(|| work(&self.card.context.enter()?))
    }

    #[cold]
    fn report(&self, failure: Failure) -> Fault {
        self.causes.keep(failure, || {
            let describe = |(index, lane): (usize, &Lane)| {
                let (first, last) = lane.timeline.in_flight().into_inner();
                match last.checked_sub(first)? {
                    0 => Some(format!("bulk {first} of lane {index}")),
                    _ => Some(format!("bulks {first} to {last} of lane {index}")),
                }
            };
            let bulks: Vec<_> = self.lanes.iter().enumerate().filter_map(describe).collect();
            if bulks.is_empty() {
                String::new()
            } else {
                format!("; in flight: {}", bulks.join(", "))
            }
        })
    }
}

// SAFETY: blocks are the driver's allocations. A stream runs its work in order, and waits on the
// events of `after`. A ticket is ready only once its event has passed or its stream has stopped,
// and a failed `submit` drains the stream. Launches copy their parameters. Kernels are trusted.
unsafe impl Backend for Cuda {
    fn info(&self) -> &Info {
        &Info { name: "cuda", lanes: LANES, host_memory: false }
    }

    fn copy_lanes(&self) -> u16 {
        COPY_LANES
    }

    fn alloc(&self, layout: Layout) -> Result<Block, Fault> {
        self.attempt(|| self.allocate(layout)).map(Memory::into_block)
    }

    fn alloc_staging(&self, bytes: usize) -> Result<Block, Fault> {
        self.in_context(|current| Memory::staging(current, bytes)).map(Memory::into_block)
    }

    unsafe fn pin(&self, bytes: NonNull<[u8]>) -> Result<Block, Fault> {
        // SAFETY: the caller keeps the bytes valid until the block is freed.
        self.in_context(|current| unsafe { Memory::pinned(current, bytes) }).map(Memory::into_block)
    }

    fn mapped(&self, block: Block) -> Option<NonNull<[u8]>> {
        Memory::mapped(block)
    }

    fn reaches(&self, other: &dyn Any) -> bool {
        other.downcast_ref::<Self>().is_some_and(|other| self.card.reach(other.card))
    }

    unsafe fn free(&self, block: Block) {
        // SAFETY: the caller vouches for the block.
        unsafe { Memory::free(block) }
    }

    unsafe fn prepare(
        &self,
        kernel: &Kernel<'_>,
        log: &mut dyn fmt::Write,
    ) -> Result<Program, Fault> {
        self.in_context(|current| {
            let prepared = kernel::prepare(self.card, current, kernel);
            // A log that is full has as much of the cause as it wants.
            prepared.inspect_err(|failure| _ = log.write_str(&failure.cause))
        })
        .map(Prepared::into_program)
    }

    unsafe fn prepare_ops(&self, routine: &Routine<'_>) -> Result<Program, Fault> {
        self.causes.check()?;
        Ok(Prepared::Ops(Lowered::new(routine, &TARGET)?).into_program())
    }

    unsafe fn record(
        &self,
        lane: backend::Lane,
        bulk: &mut dyn Iterator<Item = Instruction<'_>>,
    ) -> Result<Program, Fault> {
        // SAFETY: the caller vouches for the bulk.
        let recording = self.attempt(|| unsafe { Recording::new(self, lane.0, bulk) })?;
        Ok(Prepared::Recording(Mutex::new(recording)).into_program())
    }

    unsafe fn release(&self, program: Program) {
        // SAFETY: the caller vouches for the program.
        let prepared = unsafe { Prepared::take(program) };
        if matches!(&*prepared, Prepared::Kernel(kernel) if kernel.has_run()) {
            self.lanes.iter().for_each(Lane::forget_kernels);
        }
    }

    unsafe fn submit(
        &self,
        lane: backend::Lane,
        bulk: &mut dyn Iterator<Item = Instruction<'_>>,
        after: &[Ticket],
        _team: &dyn Team,
    ) -> Result<Ticket, Fault> {
        // SAFETY: the caller's promise.
        unsafe { self.start(lane, bulk, after, false) }
    }

    fn poll(&self, ticket: Ticket, waker: &Waker) -> Poll<Result<(), Fault>> {
        let outcome = self.query(ticket);
        if outcome.is_pending() {
            self.lane(ticket.lane).watcher.wake_after(ticket.serial, waker);
        }
        outcome
    }

    fn query(&self, ticket: Ticket) -> Poll<Result<(), Fault>> {
        let timeline = &self.lane(ticket.lane).timeline;
        if timeline.is_finished(ticket.serial) {
            return Poll::Ready(Ok(()));
        }
        let answer = self.card.context.enter().and_then(|current| {
            // Whatever the fault is, the bulk must have stopped before it is reported.
            timeline.ask(&current, ticket.serial).inspect_err(|_| _ = timeline.drain(&current))
        });
        match answer {
            Ok(false) => Poll::Pending,
            Ok(true) => {
                Poll::Ready(self.causes.check().map(|()| timeline.note_finished(ticket.serial)))
            }
            Err(error) => Poll::Ready(Err(self.report(Failure::fatal(error)))),
        }
    }

    fn clock(&self) -> Option<&dyn Clock> {
        Some(self)
    }

    fn explain(&self, log: &mut dyn fmt::Write) -> fmt::Result {
        self.causes.explain(log)
    }
}

// SAFETY: a timed bulk takes the same path as any other.
unsafe impl Clock for Cuda {
    unsafe fn submit_timed(
        &self,
        lane: backend::Lane,
        bulk: &mut dyn Iterator<Item = Instruction<'_>>,
        after: &[Ticket],
    ) -> Result<Ticket, Fault> {
        // SAFETY: the caller's promise.
        unsafe { self.start(lane, bulk, after, true) }
    }

    unsafe fn take_times(&self, ticket: Ticket, each: &mut dyn FnMut(u64)) {
        self.lane(ticket.lane).take_stamps(ticket.serial, |events| {
            self.card.context.discard(|current| lock(&self.landmark).read(current, events, each));
        });
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        // The lanes' scratch is about to be freed.
        for lane in &self.lanes {
            self.card.context.discard(|current| lane.timeline.drain(current));
        }
    }
}

impl fmt::Debug for Cuda {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cuda").field("adapter", self.adapter()).finish_non_exhaustive()
    }
}
