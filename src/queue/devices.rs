//! The calls of a queue that concern devices.

use super::{Fate, Queue, Station};
use crate::{
    Buffer, Element, Error, ErrorKind, Part, Result, Shape,
    data::{Handle, Resource, ResourceRef, Use},
    device::{Explanation, Export, Graph, Place},
    engine::{Gauge, LEAST_OPERATIONS, Rest},
    failure::Failure,
    kernel::unportable,
    name::Name,
    plan::{Need, Origin},
};
use hairspring_core::{Mode, backend::Block};
use std::ops::{Deref, DerefMut};

/// A queue that is pinned to a place for a while, from [`Queue::on`], or to a rank, from
/// [`Queue::on_rank`].
#[derive(Debug)]
#[must_use = "the queue is pinned only until this is dropped"]
pub struct Pinned<'q, B> {
    queue: &'q mut Queue<B>,
    before: (Place, Option<usize>),
}

impl<'q, B> Pinned<'q, B> {
    pub(super) fn new(queue: &'q mut Queue<B>) -> Self {
        Self { before: (queue.station.place, queue.station.rank), queue }
    }
}

impl<B> Deref for Pinned<'_, B> {
    type Target = Queue<B>;

    fn deref(&self) -> &Queue<B> {
        self.queue
    }
}

impl<B> DerefMut for Pinned<'_, B> {
    fn deref_mut(&mut self) -> &mut Queue<B> {
        self.queue
    }
}

impl<B> Drop for Pinned<'_, B> {
    fn drop(&mut self) {
        // Another runtime's queue may have been put in its place, and lack that device or rank.
        let (place, rank) = self.before;
        _ = self.queue.pin(place);
        self.queue.station.rank = rank.filter(|&rank| rank < self.queue.runtime.cluster().ranks());
    }
}

impl<B> Queue<B> {
    /// Says where its kernels and blocks of ops run from now on. It fails if there is no such device.
    pub fn pin(&mut self, place: Place) -> Result {
        self.station.shared().link.fleet.require(place)?;
        self.station.place = place;
        Ok(())
    }

    /// As [`pin`](Self::pin), for what is submitted through the result.
    ///
    /// ```
    /// use hairspring::{Place, Runtime};
    ///
    /// let mut q = Runtime::new()?.queue();
    /// let x = q.buffer::<f32, 1>(4)?;
    /// q.on(Place::Cpu)?.ops(|g| g.set(&x, 1.0))?;
    /// # Ok::<(), hairspring::Error>(())
    /// ```
    pub fn on(&mut self, place: Place) -> Result<Pinned<'_, B>> {
        let mut pinned = Pinned::new(self);
        pinned.pin(place)?;
        Ok(pinned)
    }

    /// Waits for the tasks, and says where each kind ran and why, what was fused, what fell back,
    /// and what was copied. It fails unless the runtime was built to [explain](crate::Builder::explain).
    pub fn explain(&mut self) -> Result<Explanation> {
        self.station.drain()?;
        let explanation = self.station.shared().wait_for_devices(|engine| Ok(engine.explanation()));
        explanation.ok_or_else(|| {
            Error::fixed(ErrorKind::Unsupported, "the runtime was not built to explain")
        })
    }

    /// Waits for the tasks, and returns those since the last call, with all that was planned for them.
    /// It fails unless the runtime was built to [keep them](crate::Builder::keep_graph).
    pub fn graph(&mut self) -> Result<Graph> {
        self.station.drain()?;
        let graph =
            self.station.shared().wait_for_devices(|engine| Ok(engine.planner.take_graph()));
        graph.ok_or_else(|| {
            Error::fixed(ErrorKind::Unsupported, "the runtime was not built to keep graphs")
        })
    }

    /// A buffer whose elements are in the application's own memory on a device, row by row.
    ///
    /// Tasks on that device use the block in place. What tasks write elsewhere reaches it with the
    /// next task there, or with [`export`](Self::export). When the buffer has gone and its tasks
    /// have finished, the block is given to the backend's `free`.
    ///
    /// # Safety
    ///
    /// The block was made by the backend of the runtime's device with this index, is large enough,
    /// and is aligned for `T` and to 16 bytes. Until it is freed, the application orders its own use
    /// of the memory against the queue's.
    pub unsafe fn adopt<T: Element, const D: usize>(
        &mut self,
        device: u8,
        shape: impl Shape<D>,
        block: Block,
    ) -> Result<Buffer<T, D>> {
        const { assert!(size_of::<T>() > 0, "elements of no size lie nowhere") };
        let shared = self.station.shared();
        shared.check_process()?;
        let device = shared.link.fleet.require(Place::Device(device))?.start;
        let (buffer, mut engine) = (self.buffer(shape)?, shared.engine());
        // SAFETY: the caller's promise.
        unsafe { engine.adopt(device, &buffer.resource(), block) };
        engine.leave();
        Ok(buffer)
    }

    /// Says where a device has a buffer, or a box of one, for the application to read it there.
    ///
    /// It returns once the kernels that write it have been handed to the device, not when they have
    /// run. So if one leaves its box, only a later wait can say so. The answer holds until the
    /// buffer is next given to a task, or dropped. Reads, fences and other exports do not end it.
    #[track_caller]
    pub fn export<'a, T: Element, const D: usize>(
        &mut self,
        from: impl Into<Part<'a, T, D>>,
        device: u8,
    ) -> Result<Export> {
        const { assert!(size_of::<T>() > 0, "elements of no size lie nowhere") };
        let from = from.into();
        let (name, uses) = self.declare(from.read())?;
        self.station.shared().check_process()?;
        self.station.shared().link.fleet.require(Place::Device(device))?;
        let origin = self.station.wait_for_turn(name, uses, false)?;
        let used = Use { resource: from.resource, rect: from.rect.to_3d(), mode: Mode::Read };
        let (shared, mut tries) = (self.station.shared(), 0);
        let exported = shared.wait_for_devices(|engine| {
            engine.planner.refresh(used.resource);
            let exported = engine.export(origin, device, used, &mut tries);
            engine.report();
            let exported = shared.attempt(name, origin.seq).run(&uses, || Ok(exported));
            match exported.map_err(|setback| setback.into_failure()) {
                Ok(Ok(exported)) => exported.map(Ok),
                Ok(Err(refusal)) if engine.may_pass(&refusal) && engine.may_drop() => {
                    Err(Need::MET)
                }
                Ok(Err(refusal)) => Ok(Err(Failure::new(origin.seq, name, refusal.into()))),
                Err(failure) => Ok(Err(failure)),
            }
        });
        exported.map_err(|failure| shared.unseen.reveal(failure))
    }
}

impl Station {
    /// The fate of a task that devices can run, and that is about this much work.
    #[inline]
    pub(crate) fn fate(&mut self, operations: f32, gauge: Option<&Gauge>) -> Fate {
        let fleet = &self.shared().link.fleet;
        match self.place {
            // With nothing to compute, there is nothing to launch.
            _ if operations == 0.0 => Fate::Cpu,
            place if fleet.explains => Fate::Open(place),
            Place::Cpu => Fate::Cpu,
            Place::Auto if operations < LEAST_OPERATIONS => Fate::Small,
            Place::Auto if !fleet.has_prospects() => Fate::Cpu,
            Place::Auto => {
                if let Some(rest) = self.shared().link.take_rest() {
                    self.rest = rest;
                }
                let is_resting = self.rest.covers(|| gauge?.expected(operations));
                if is_resting { Fate::Cpu } else { Fate::Open(Place::Auto) }
            }
            place => Fate::Open(place),
        }
    }

    /// Whether its large tasks are going to devices.
    #[inline]
    pub(crate) fn prefers_devices(&self) -> bool {
        match self.place {
            Place::Auto => self.shared().link.prefers_device(),
            place => place != Place::Cpu,
        }
    }

    /// That of one that only devices can run.
    #[inline]
    pub(crate) fn fate_with_no_cpu_body(&mut self, name: Name) -> Result<Fate> {
        // It may draw other tasks to the device.
        self.rest = Rest::default();
        if self.place == Place::Cpu {
            let message = format_args!("{name} is pinned to the CPU, and has no body for it");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        self.shared().link.fleet.require(Place::Devices).map(|_| Fate::Open(self.place))
    }

    /// That of one that only the CPU can run. Whether it falls back is judged at its turn.
    #[inline]
    pub(crate) fn fate_with_no_device_body(&self, name: Name, obstacle: &str) -> Result<Fate> {
        match self.place {
            Place::Cpu => Ok(Fate::Cpu),
            Place::Auto => Ok(Fate::Unportable),
            _ if self.shared().link.fleet.is_strict => Err(unportable(name, obstacle)),
            place => Ok(Fate::Open(place)),
        }
    }

    /// Has the devices give up a buffer whose writers have finished, and then makes a change that no
    /// task may see half of.
    pub(super) fn recall(&self, resource: ResourceRef, change: impl FnOnce(&Resource)) {
        self.evict([resource].into_iter(), || change(&resource));
    }

    /// The same for any number of buffers, which placement bills as one trip.
    fn evict(&self, resources: impl Iterator<Item = ResourceRef> + Clone, change: impl FnOnce()) {
        let shared = self.shared();
        let could_travel =
            (shared.link.is_active() || !self.is_idle()) && shared.check_process().is_ok();
        if !(could_travel && shared.link.fleet.has_prospects()) {
            return change();
        }
        let mut engine = shared.engine();
        let whole =
            |resource: ResourceRef| Use { resource, rect: resource.rect(), mode: Mode::Write };
        engine.bill_on_host(&|visit| resources.clone().map(whole).for_each(visit));
        resources.for_each(|resource| engine.planner.evict(self.recalling(), resource));
        change();
        engine.leave();
    }

    /// For an idle queue: brings some buffers to the host, and waits for that.
    pub(super) fn recall_these(&self, handles: &[Handle]) {
        if !handles.is_empty() {
            self.evict(handles.iter().map(Handle::resource), || ());
        }
        self.shared().drain_devices();
    }

    /// The same for all of its buffers.
    pub(crate) fn recall_all(&self) {
        if self.shared().link.is_active() {
            let mut engine = self.shared().engine();
            engine.planner.evict_all(self.recalling(), false);
            engine.leave();
            self.shared().drain_devices();
        }
    }

    fn recalling(&self) -> Origin {
        Origin { name: Name::or_caller(Some("recall")), seq: self.tail() }
    }
}
