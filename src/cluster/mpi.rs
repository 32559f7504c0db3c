//! The network that MPI gives.
//!
//! Each queue has a communicator of its own and uses one tag, so its messages meet nobody else's.
//! Unless the application has initialised MPI, a thread is started to do so, and to finalise it as
//! the process exits: the two must be done by the same thread, and only once.

use super::{
    Cluster, Network, Transport,
    courier::pause,
    roster::{Roster, Seat},
};
use crate::{Error, ErrorKind, Result, queue::is_inside_task};
use mpi::{
    Threading,
    collective::SystemOperation,
    environment,
    request::{self, Request, StaticScope},
    topology::SimpleCommunicator,
    traits::{Communicator, CommunicatorCollectives, Destination, Equivalence, Source},
};
use std::{
    collections::VecDeque,
    env,
    io::{self, Write},
    mem::{self, ManuallyDrop},
    process, ptr,
    sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock, PoisonError, mpsc},
    thread::{self, JoinHandle},
    time::Instant,
};

/// Open MPI, MPICH and Slurm each set one of these in the processes that they start.
const LAUNCHED: [&str; 4] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PMI_PORT", "PMIX_RANK"];

/// The world, if it was for us to initialise MPI.
static WORLD: OnceLock<Option<Result<Cluster>>> = OnceLock::new();
static KEEPER: Mutex<Option<Keeper>> = Mutex::new(None);
/// One for all communicators, since their ranks overlap.
static ROSTER: LazyLock<Arc<Roster>> = LazyLock::new(Arc::default);

/// The thread that has initialised MPI.
struct Keeper {
    /// The child of a fork has no such thread.
    process: u32,
    /// While this is held, dropping a queue never waits for another rank to do so.
    seat: Seat,
    /// Sending it the seat tells it to finalise.
    dismiss: mpsc::Sender<Seat>,
    thread: JoinHandle<()>,
}

pub(super) fn found() -> Result<Cluster> {
    if LAUNCHED.iter().all(|name| env::var_os(name).is_none()) || is_inside_task() {
        return Ok(Cluster::alone());
    }
    let own = WORLD.get_or_init(|| (!environment::is_initialized()).then(initialise));
    own.clone().unwrap_or_else(|| Cluster::over(&SimpleCommunicator::world()))
}

impl Cluster {
    /// The ranks of a communicator, in a program that has initialised MPI itself, with
    /// `Threading::Multiple`. All of them call this. Drop the runtime before MPI is finalised.
    pub fn over(communicator: &impl Communicator) -> Result<Self> {
        Group::of(communicator)?.cluster()
    }
}

fn unsupported(reason: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unsupported, format_args!("cannot use MPI: {reason}"))
}

fn initialise() -> Result<Cluster> {
    let ((answer, answered), (dismiss, dismissed)) = (mpsc::channel(), mpsc::channel());
    let keep = move || {
        let universe = mpi::initialize_with_threading(Threading::Multiple);
        let world = Group::of(&SimpleCommunicator::world());
        _ = answer.send(world.clone().and_then(Group::cluster));
        let seat = dismissed.recv();
        // Ranks that go on to make queues learn that this one has gone, and do not wait for it.
        while world.as_ref().is_ok_and(|world| Group::count(&world.lock(), false) > 0) {}
        drop(seat);
        drop(universe);
    };
    let thread = thread::Builder::new().name("hairspring-mpi".into()).spawn(keep);
    let thread = thread.map_err(unsupported)?;
    let keeper = Keeper { process: process::id(), seat: ROSTER.seat(), dismiss, thread };
    *KEEPER.lock().unwrap_or_else(PoisonError::into_inner) = Some(keeper);
    let world = answered.recv().map_err(unsupported)?;
    // SAFETY: the function does not unwind. It is registered after MPI's own, and so runs first.
    unsafe { libc::atexit(finalise) };
    world
}

/// Finalising waits for the other ranks. With a queue still alive they may be waiting for this
/// one, so it is left undone, and the launcher ends them.
extern "C" fn finalise() {
    let keeper = KEEPER.try_lock().ok().and_then(|mut keeper| keeper.take());
    let Some(keeper) = keeper else { return };
    let is_ours = keeper.process == process::id();
    if is_ours && keeper.seat.is_last() {
        _ = keeper.dismiss.send(keeper.seat);
        _ = keeper.thread.join();
        return;
    }
    mem::forget(keeper);
    // MPICH's launcher may say nothing, and report success.
    if is_ours
        && let Some(Some(Ok(world))) = WORLD.get()
        && world.ranks() > 1
    {
        let notice =
            format!("hairspring: {world:?} exits with a queue alive, which ends the other ranks\n");
        _ = io::stderr().write_all(notice.as_bytes());
    }
}

/// A communicator that is ours alone.
struct Duplicate(ManuallyDrop<SimpleCommunicator>);

// SAFETY: MPI has been found to take calls from any thread.
unsafe impl Send for Duplicate {}

impl Drop for Duplicate {
    fn drop(&mut self) {
        if !environment::is_finalized() {
            // SAFETY: nothing uses the field after this.
            unsafe { ManuallyDrop::drop(&mut self.0) };
        }
    }
}

#[derive(Clone)]
struct Group(Arc<Mutex<Duplicate>>);

impl Group {
    fn of(communicator: &impl Communicator) -> Result<Self> {
        if !environment::is_initialized() || environment::is_finalized() {
            return Err(unsupported("it is not initialised, or has been finalised"));
        }
        if environment::threading_support() != Threading::Multiple {
            return Err(unsupported("it has to be initialised with `MPI_THREAD_MULTIPLE`"));
        }
        Ok(Self(Arc::new(Mutex::new(Duplicate(ManuallyDrop::new(communicator.duplicate()))))))
    }

    fn lock(&self) -> MutexGuard<'_, Duplicate> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn cluster(self) -> Result<Cluster> {
        let group = self.lock();
        let (rank, ranks) = (group.0.rank() as usize, group.0.size() as usize);
        drop(group);
        Ok(Cluster { roster: Arc::clone(&ROSTER), ..Cluster::new(rank, ranks, self)? })
    }

    /// The number of ranks that are making a queue. The others are exiting.
    fn count(group: &Duplicate, is_connecting: bool) -> i32 {
        let mut count = 0;
        let (own, sum, began) = (i32::from(is_connecting), SystemOperation::sum(), Instant::now());
        request::scope(|scope| {
            let mut request = group.0.immediate_all_reduce_into(scope, &own, &mut count, sum);
            // MPI's own wait would spin, and another rank may have hours of work left.
            while let Err(unfinished) = request.test() {
                request = unfinished;
                pause(began.elapsed());
            }
        });
        count
    }
}

impl Network for Group {
    fn connect(&self) -> Result<Box<dyn Transport>, String> {
        let group = self.lock();
        if environment::is_finalized() {
            return Err("MPI has been finalised".into());
        }
        if Self::count(&group, true) < group.0.size() {
            return Err("another rank has exited without making this queue".into());
        }
        let communicator = ManuallyDrop::new(Duplicate(ManuallyDrop::new(group.0.duplicate())));
        let sending = (0..group.0.size()).map(|_| VecDeque::new()).collect();
        Ok(Box::new(Channel { communicator, sending, busy: VecDeque::new(), receiving: None }))
    }
}

/// A message that MPI is reading or writing. Both are leaked unless it finishes.
struct Flight(ManuallyDrop<(Request<'static, [u8]>, Vec<u8>)>);

// SAFETY: as for `Duplicate`.
unsafe impl Send for Flight {}

impl Flight {
    fn start(
        mut message: Vec<u8>,
        start: impl FnOnce(&'static mut [u8]) -> Request<'static, [u8]>,
    ) -> Self {
        // SAFETY: the bytes stay where they are, untouched, until the request has finished.
        let bytes =
            unsafe { &mut *ptr::slice_from_raw_parts_mut(message.as_mut_ptr(), message.len()) };
        Self(ManuallyDrop::new((start(bytes), message)))
    }

    fn land(self) -> Result<Vec<u8>, Self> {
        let (request, message) = ManuallyDrop::into_inner(self.0);
        match request.test() {
            Ok(_) => Ok(message),
            Err(request) => Err(Self(ManuallyDrop::new((request, message)))),
        }
    }
}

struct Channel {
    /// It is freed only by `close`. Otherwise messages may yet come, and would reach its successor.
    communicator: ManuallyDrop<Duplicate>,
    /// By rank, so that one which receives nothing holds up no other.
    sending: Vec<VecDeque<Flight>>,
    /// The ranks that have any of those. They take turns to have their oldest tested.
    busy: VecDeque<usize>,
    /// One at a time, which keeps their order.
    receiving: Option<(usize, Flight)>,
}

impl Transport for Channel {
    fn send(&mut self, to: usize, message: Vec<u8>) {
        let flights = &mut self.sending[to];
        self.busy.extend(flights.is_empty().then_some(to));
        let to = self.communicator.0.process_at_rank(to as i32);
        flights.push_back(Flight::start(message, |bytes| to.immediate_send(StaticScope, &*bytes)));
    }

    fn take_sent(&mut self) -> Option<Vec<u8>> {
        (0..self.busy.len()).find_map(|_| {
            let to = self.busy.pop_front()?;
            let flights = &mut self.sending[to];
            let sent = flights.pop_front()?.land().map_err(|flight| flights.push_front(flight));
            self.busy.extend((!flights.is_empty()).then_some(to));
            sent.ok()
        })
    }

    fn receive(&mut self, message: &mut Vec<u8>) -> Option<usize> {
        let (from, flight) = self.receiving.take().or_else(|| {
            let (matched, status) = self.communicator.0.any_process().immediate_matched_probe()?;
            message.resize(status.count(u8::equivalent_datatype()) as usize, 0);
            let start = |bytes| matched.immediate_matched_receive_into(StaticScope, bytes);
            Some((status.source_rank() as usize, Flight::start(mem::take(message), start)))
        })?;
        *message = flight.land().map_err(|flight| self.receiving = Some((from, flight))).ok()?;
        Some(from)
    }

    fn close(self: Box<Self>) {
        drop(ManuallyDrop::into_inner(self.communicator));
    }
}
