//! A kernel in a window, or on a recording's tape.

use super::{
    chunked::{Chunk, Chunked},
    mapper::{Geometry, Reach},
    portable::{DeviceBody, KernelTask, MAX_ACCESSES},
    split::Split,
};
use crate::{
    Outcome,
    data::{ForWindow, Use, Uses},
    failure::{Cause, catch, survive},
    name::Name,
    plan::{Origin, Portable},
    pool::paced,
    queue::{Fate, Runner, Shared},
};
use hairspring_core::{
    Rect,
    window::{Progress, Turn, Work},
};
use hairspring_cpu::Vectors;
use rustc_hash::FxBuildHasher;
use std::{
    convert::identity,
    hash::BuildHasher,
    marker::PhantomData,
    ops::Range,
    ptr::{self, NonNull},
    sync::{Mutex, PoisonError},
    time::Duration,
};

/// A kernel's body for devices, or why it has none that they can run.
pub(crate) type DeviceSide = Result<DeviceBody, &'static str>;

/// A kernel's entry. `F` runs it on the CPU.
pub(super) struct Launched<C, F> {
    pub(super) name: Name,
    pub(super) fate: Fate,
    pub(super) device: DeviceSide,
    pub(super) run: F,
    pub(super) accesses: PhantomData<fn(C)>,
}

impl<C: Chunked, F: FnOnce(&Prepared<C>, Runner<'_>) -> Result<(), Cause> + Send> Work<Shared>
    for Launched<C, F>
{
    type Accesses = ForWindow<Prepared<C>>;

    #[inline]
    fn may_start(&mut self, ForWindow(kernel): &Self::Accesses, turn: &Turn<'_, Shared>) -> bool {
        let (host, origin) = (turn.host, Origin { name: self.name, seq: turn.seq });
        host.is_plain(self.fate)
            || match &self.device {
                Ok(body) => kernel.as_portable(body, |task| {
                    host.admit(origin, &mut self.fate, (task, kernel.args()), kernel)
                }),
                Err(obstacle) => host.may_fall_back(origin, self.fate, obstacle, kernel),
            }
    }

    #[inline(always)]
    fn run(self, ForWindow(kernel): Self::Accesses, turn: Turn<'_, Shared>) -> Progress {
        let (name, fate, run, kernel) = (self.name, self.fate, self.run, &kernel);
        if fate == Fate::Gone {
            turn.host.enter(turn.seq);
            survive("the destructor of a kernel", || drop(run));
        } else {
            let device = &self.device;
            turn.host.perform(name, turn.seq, kernel, move || {
                let run = || Runner::at(&turn, kernel.scratch_bytes, |runner| run(kernel, runner));
                fate.run(run, |time| kernel.note_time(device, time))
            });
        }
        if let Ok(DeviceBody { kernel, .. }) = self.device {
            survive("a backend's release of a kernel", || drop(kernel));
        }
        Progress::Done
    }
}

/// A kernel's chunks and accesses, with no closure.
#[derive(Clone, Copy)]
pub(crate) struct Prepared<C> {
    pub(super) accesses: C,
    pub(super) split: Split,
    /// Whoever keeps the kernel keeps these two alive.
    pub(super) table: NonNull<[Rect]>,
    /// The arguments of its body for devices.
    pub(super) args: NonNull<[u8]>,
    pub(crate) scratch_bytes: usize,
}

// SAFETY: the table and the arguments are only read.
unsafe impl<C: Chunked> Send for Prepared<C> {}
// SAFETY: as for `Send`.
unsafe impl<C: Chunked> Sync for Prepared<C> {}

/// The scratch memory of a running kernel. Its chunks use disjoint parts of it.
#[derive(Clone, Copy)]
struct SharedScratch(NonNull<u8>);

// SAFETY: see the type.
unsafe impl Sync for SharedScratch {}

/// Shares no cache line with the rest of the stack.
#[repr(align(64))]
struct OwnLines<T>(T);

impl<C: Chunked> Prepared<C> {
    #[inline]
    fn table(&self) -> &[Rect] {
        // SAFETY: see the field.
        unsafe { self.table.as_ref() }
    }

    #[inline]
    fn args(&self) -> &[u8] {
        // SAFETY: see the field.
        unsafe { self.args.as_ref() }
    }

    #[inline]
    pub(super) fn geometry(&self) -> Geometry<'_> {
        Geometry { split: &self.split, table: self.table() }
    }

    /// Lists its accesses in `room`.
    #[inline]
    pub(super) fn reaches<'r>(&self, room: &'r mut Vec<Reach>) -> &'r [Reach] {
        room.clear();
        self.accesses.for_each(|reach| room.push(reach));
        room
    }

    /// For a run of the chunks that its table lists, from the one with this number.
    #[inline]
    pub(super) fn skipping(self, chunks: usize) -> Self {
        Self { table: self.table().get(chunks..).unwrap_or_default().into(), ..self }
    }

    /// Lends it out as the planner sees it. It has met no obstacle.
    #[inline]
    pub(crate) fn as_portable<R>(
        &self,
        body: &DeviceBody,
        use_it: impl FnOnce(&dyn Portable) -> R,
    ) -> R {
        let mut reaches = heapless::Vec::<Reach, MAX_ACCESSES>::new();
        self.accesses.for_each(|reach| reaches.extend([reach]));
        use_it(&KernelTask { body, geometry: self.geometry(), reaches: &reaches })
    }

    #[inline]
    pub(crate) fn range(&self) -> Rect {
        self.split.range
    }

    fn note_time(&self, device: &DeviceSide, time: Duration) {
        device.iter().for_each(|body| self.as_portable(body, |task| task.note_time(time)));
    }

    /// # Safety
    ///
    /// It is the kernel's turn, and the runner has `scratch_bytes` of scratch.
    #[inline]
    pub(crate) unsafe fn run<const N: usize, R: Outcome>(
        &self,
        runner: Runner<'_>,
        body: impl Fn(Rect<N>, C::Data<'_>) -> R + Sync,
    ) -> Result<(), Cause> {
        let (accesses, ruler, table) = (self.accesses, self.split.ruler(), self.table());
        let scratch = SharedScratch(runner.scratch);
        let body = &body;
        // It takes the chunks that it begins out of the range, up to the first that fails.
        let until_failure = identity(
            #[inline(always)]
            move |chunks: &mut Range<usize>| {
                let SharedScratch(scratch) = { scratch };
                for index in chunks {
                    let rect = ruler.chunk::<N>(index);
                    // SAFETY: the caller's promise, and a team gives out each index once.
                    let data = unsafe { accesses.data(&Chunk { rect, index, table, scratch }) };
                    (*body)(Rect::from_3d(&rect), data).into_result()?;
                }
                Ok(())
            },
        );
        let vectors = Vectors::detect();
        let each = move |mut chunks: Range<usize>| {
            let mut first = None;
            while let Err(cause) = catch(|| vectors.call(&until_failure, &mut chunks)) {
                first.get_or_insert((chunks.start, cause));
            }
            first
        };
        let count = self.split.len();
        let first_failure = if count < 2 || runner.team.threads() < 2 {
            each(0..count)
        } else {
            let first_failure = Mutex::new(None);
            let failure = &first_failure;
            let each =
                move |chunks| each(chunks).into_iter().for_each(|it| keep_first(failure, it));
            let share = |first: usize| {
                // The loop's body holds its own copy, so that other cores can fetch all of it at once.
                let copy = OwnLines((each, first));
                runner.team.for_each(count - first, &move |part| {
                    let OwnLines((each, first)) = &copy;
                    each(first + part..first + part + 1);
                });
            };
            share_if_worthwhile(&self.split, &each, &share);
            first_failure.into_inner().unwrap_or_else(PoisonError::into_inner)
        };
        if let Some((_, cause)) = first_failure {
            return Err(cause);
        }
        // SAFETY: every chunk has had its data, and is done.
        unsafe { self.accesses.conclude(self.split.len(), runner.scratch) };
        Ok(())
    }
}

/// Keeps the failure of the earliest chunk.
#[cold]
fn keep_first(first: &Mutex<Option<(usize, Cause)>>, failure: (usize, Cause)) {
    let mut first = first.lock().unwrap_or_else(PoisonError::into_inner);
    if first.as_ref().is_none_or(|first| failure.0 < first.0) {
        *first = Some(failure);
    }
}

/// Runs a kernel's chunks, unless it has been quicker `alone`, by calling `share` with the first.
fn share_if_worthwhile(split: &Split, alone: &dyn Fn(Range<usize>), share: &dyn Fn(usize)) {
    // The address of a trait object names its code too.
    let code = FxBuildHasher.hash_one(ptr::from_ref(alone)) as usize;
    paced(code, split.range.len(), |trial| {
        let Some(trial) = trial else { return share(0) };
        alone(0..1);
        if trial.is_quick() { alone(1..split.len()) } else { share(1) }
    });
}

impl<C: Chunked> Uses for Prepared<C> {
    #[inline(always)]
    fn each(&self, visit: &mut impl FnMut(Use)) {
        let geometry = self.geometry();
        self.accesses.for_each(
            #[inline(always)]
            |reach| {
                for used in reach.overall(geometry) {
                    visit(used);
                }
            },
        );
    }
}
