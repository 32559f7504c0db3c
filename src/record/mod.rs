//! Recordings: a loop body that is checked once and run many times.

mod arena;
mod real_time;
mod recorder;
mod replay;

pub use real_time::RealTime;
pub use recorder::Recorder;

use crate::{
    Error, ErrorKind, Result,
    data::{Handle, Owner, Permit, Use, Uses},
    engine::Why,
    name::Name,
    ops::Plan,
    plan::Portable,
    queue::{Fate, Shared, Station},
};
use arena::{Arena, Body};
use replay::Run;
use std::{alloc::Layout, fmt, ptr::NonNull, sync::Arc};

/// What a recording can be given each time that it runs.
pub trait Arguments: Copy + Send + Sync + 'static {}

impl<A: Copy + Send + Sync + 'static> Arguments for A {}

/// Tasks, kernels and blocks of ops that [`record`](crate::Queue::record) has stored, to be
/// [replayed](crate::Queue::replay) with arguments of type `A`. It keeps its data alive.
pub struct Recording<A: Arguments = ()> {
    tape: Arc<Tape<A>>,
    queue: Owner,
    home: Arc<Shared>,
}

struct Tape<A> {
    /// What devices have recorded of these goes before the steps' programs, which it names.
    runs: Vec<Run>,
    steps: Vec<Step<A>>,
    /// It is dropped after the steps, which refer to it.
    arena: Arena,
    /// The work of the largest step that devices can run.
    most_operations: f32,
    /// The most arguments for devices that one entry of a replay holds, on any rank.
    most_args: Layout,
    /// The first kernel that only devices can run.
    needs_device: Option<Name>,
    /// The first that none can, and why.
    needs_cpu: Option<(Name, &'static str)>,
    /// Each resource once, with its most demanding use and that use's step.
    resources: Vec<(Handle, Use, Name)>,
}

struct Step<A> {
    body: Body<A>,
    name: Name,
    footing: Footing,
    /// A task outside a cluster has none. So its step is small, and a long tape stays in the cache.
    extras: Option<Box<Extras<A>>>,
}

struct Extras<A> {
    scratch_bytes: usize,
    device: Option<ForDevices<A>>,
    /// Why it runs on the CPU, when it is not offered to devices.
    why: Why,
    /// In a cluster, it has to be appended by way of this.
    escort: Option<Escort>,
}

/// Submits a step's transfers, and between them calls the closure if this rank has a part to run.
type Escort =
    Box<dyn Fn(&mut Station, &mut dyn FnMut(&mut Station) -> Result) -> Result + Send + Sync>;

/// Lends out a step as the planner sees it.
type Lender = Box<dyn Fn(&mut dyn FnMut(&dyn Portable)) + Send + Sync>;

/// Appends a kernel's arguments for one replay.
type ArgsWriter<A> = Box<dyn Fn(A, &mut Vec<u8>) + Send + Sync>;

/// What a step that devices can run has for them.
struct ForDevices<A> {
    lend: Lender,
    write_args: ArgsWriter<A>,
    /// The bytes that it writes.
    args: usize,
}

impl<A> Step<A> {
    #[inline]
    fn scratch_bytes(&self) -> usize {
        self.extras.as_ref().map_or(0, |extras| extras.scratch_bytes)
    }

    #[inline]
    fn device(&self) -> Option<&ForDevices<A>> {
        self.extras.as_ref()?.device.as_ref()
    }

    #[inline]
    fn why(&self) -> &Why {
        self.extras.as_ref().map_or(&Why::Closure, |extras| &extras.why)
    }

    #[inline]
    fn escorted(
        &self,
        station: &mut Station,
        mut append: impl FnMut(&mut Station) -> Result,
    ) -> Result {
        match self.extras.as_ref().and_then(|extras| extras.escort.as_ref()) {
            None => append(station),
            Some(escort) => escort(station, &mut append),
        }
    }

    /// Does nothing unless devices can run it.
    fn as_portable(&self, visit: &mut dyn FnMut(&dyn Portable)) {
        self.device().into_iter().for_each(|device| (device.lend)(visit));
    }

    /// Its arguments for a device: a block's own scalars, or else the first of a replay's `args`.
    fn take_args<'a: 'r, 'r>(&'r self, args: &mut &'a [u8]) -> &'r [u8] {
        let own = args.split_off(..self.device().map_or(0, |device| device.args));
        self.footing.block.as_ref().map_or(own.unwrap_or_default(), |block| &block.scalars)
    }
}

impl<A> Tape<A> {
    /// Notes that an entry of a replay may hold this many bytes of arguments for devices.
    fn allow_for_args(&mut self, bytes: usize) {
        let most = bytes.max(self.most_args.size());
        self.most_args = Layout::array::<u8>(most).expect("they are the size of a type");
    }

    /// That of its steps for devices in a queue as that is now. It fails if any could run nowhere.
    #[inline]
    fn fate(&self, station: &mut Station) -> Result<Fate> {
        match self.needs_device {
            Some(name) => station.fate_with_no_cpu_body(name),
            None => Ok(station.fate(self.most_operations, None)),
        }
    }

    /// The same for its kernels that only the CPU can run.
    #[inline]
    fn cpu_fate(&self, station: &Station) -> Result<Fate> {
        let fate = |(name, obstacle)| station.fate_with_no_device_body(name, obstacle);
        self.needs_cpu.map_or(Ok(Fate::Cpu), fate)
    }
}

/// What a step uses.
struct Footing {
    uses: OnTape<[Use]>,
    block: Option<Box<Block>>,
}

/// A block of ops, whose plan knows what depends on what.
struct Block {
    plan: Arc<Plan>,
    scalars: Box<[u8]>,
}

impl Footing {
    #[inline]
    fn uses(&self) -> &[Use] {
        self.uses.get()
    }
}

/// A part of a tape, named by another part or by an entry. A dropped recording's tape is buried, so
/// it outlasts them.
struct OnTape<T: ?Sized>(NonNull<T>);

impl<T: ?Sized> OnTape<T> {
    #[inline]
    fn of(part: &T) -> Self {
        Self(NonNull::from(part))
    }

    #[inline]
    fn get(&self) -> &T {
        // SAFETY: see the type.
        unsafe { self.0.as_ref() }
    }
}

impl<T: ?Sized> Clone for OnTape<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: ?Sized> Copy for OnTape<T> {}

// SAFETY: it is a shared reference.
unsafe impl<T: ?Sized + Sync> Send for OnTape<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: ?Sized + Sync> Sync for OnTape<T> {}

impl Uses for OnTape<Footing> {
    #[inline]
    fn each(&self, visit: &mut impl FnMut(Use)) {
        self.get().uses().iter().copied().for_each(visit);
    }

    fn runs_despite_marks(&self) -> bool {
        self.get().block.is_some()
    }

    fn depends(&self, output: usize, input: usize) -> bool {
        self.get().block.as_ref().is_none_or(|block| block.plan.depends(output, input))
    }
}

impl<A: Arguments> Recording<A> {
    /// Refuses another queue's recording, or one that writes a buffer that has since been frozen.
    #[inline]
    fn check(&self, permit: &Permit) -> Result {
        if self.queue != permit.queue {
            return Err(Error::new(
                ErrorKind::WrongQueue,
                "the recording belongs to another queue",
            ));
        }
        self.tape.resources.iter().try_for_each(|&(_, used, name)| permit.check_one(name, used))
    }
}

impl<A: Arguments> Drop for Recording<A> {
    fn drop(&mut self) {
        self.home.bury_for(self.queue, Arc::clone(&self.tape));
    }
}

impl<A: Arguments> fmt::Debug for Recording<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.tape.steps.iter().map(|step| step.name)).finish()
    }
}
