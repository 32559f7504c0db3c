//! The queue: where a program's tasks are submitted, in order.

mod admission;
#[cfg(feature = "ndarray")]
mod arrays;
mod devices;
mod fence;
mod link;
mod polling;
mod ranks;
mod scope;
mod scrap;
mod scratch;
mod shared;
mod station;
mod stations;
mod storage;
mod task;
mod transfer;
mod unseen;
mod vectors;
mod vigil;

mod job;

pub use devices::Pinned;
pub use fence::{Fence, Snapshot};
pub use scope::{Borrowing, Scope};

pub(crate) use admission::Fate;
pub(crate) use scratch::{Runner, Scratch};
pub(crate) use shared::{Settings, Shared, is_inside_task};
pub(crate) use station::{Station, footprint, layout_of_both, stage, stage_both};
pub(crate) use stations::Stations;
pub(crate) use storage::MAX_ENTRY_BYTES;
pub(crate) use task::{MAX_INLINE_CLOSURE, NO_TRAILER, Task};
pub(crate) use unseen::MAX_UNSEEN;

use crate::{
    Buffer, Element, Error, ErrorKind, Frozen, Object, Result, Runtime, Shape,
    data::{Home, Tenancy},
};
use hairspring_core::window::Goal;
use std::{
    fmt,
    future::poll_fn,
    marker::PhantomData,
    mem::ManuallyDrop,
    sync::{Arc, OnceLock},
};

/// A sequence of tasks. They run at the same time wherever their accesses allow, with the results
/// of running them one by one.
///
/// Submitted work starts with no further call. When the queue's window is full, or several large
/// buffers have been dropped in it, submitting runs some of the oldest tasks first; see
/// [`try_task`](Self::try_task) and [`ready`](Self::ready) to avoid that. Dropping a queue waits
/// for its tasks, and logs the errors that nobody has seen.
///
/// ```
/// let mut q = hairspring::Runtime::new()?.queue();
/// let (a, b) = (q.buffer_from(3, &[1, 2, 3])?, q.buffer::<i32, 1>(3)?);
/// q.task((a.read(), b.overwrite()), |(a, b)| b.copy_from_slice(a))?;
/// q.task(b.write(), |b| b.reverse())?;
/// assert_eq!(q.read(&b)?, [3, 2, 1]);
/// # Ok::<(), hairspring::Error>(())
/// ```
///
/// | To | Call |
/// | --- | --- |
/// | Make data | [`buffer`](Self::buffer), [`buffer_from`](Self::buffer_from), [`buffer_from_vec`](Self::buffer_from_vec), [`object`](Self::object), [`freeze`](Self::freeze) |
/// | Submit | [`task`](Self::task), [`kernel`](Self::kernel), [`ops`](Self::ops), [`upload`](Self::upload), [`blocking_task`](Self::blocking_task), [`scope`](Self::scope) |
/// | Get results | [`read`](Self::read), [`read_into`](Self::read_into), [`take_vec`](Self::take_vec), [`call`](Self::call), [`fence`](Self::fence) |
/// | Wait | [`finish`](Self::finish), [`finished`](Self::finished), [`ready`](Self::ready) |
/// | Choose where | [`pin`](Self::pin), [`on`](Self::on), [`on_rank`](Self::on_rank), [`explain`](Self::explain) |
/// | Repeat | [`record`](Self::record), [`replay`](Self::replay), [`into_real_time`](Self::into_real_time) |
///
/// The type parameter is for [`Scope`]s; leave it out.
#[repr(C)]
pub struct Queue<B = Borrowing<'static>> {
    pub(crate) station: ManuallyDrop<Box<Station>>,
    pub(crate) runtime: Runtime,
    /// Made with its first buffer or object.
    tenancy: OnceLock<Arc<Tenancy>>,
    borrowing: PhantomData<B>,
}

impl Queue {
    pub(crate) fn new(runtime: Runtime, mut station: Box<Station>) -> Self {
        station.open(runtime.owner());
        station.join(&runtime);
        Self {
            station: ManuallyDrop::new(station),
            runtime,
            tenancy: OnceLock::new(),
            borrowing: PhantomData,
        }
    }
}

impl<B> Queue<B> {
    /// The runtime that this queue belongs to.
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// A new buffer of zeros.
    pub fn buffer<T: Element, const D: usize>(&self, shape: impl Shape<D>) -> Result<Buffer<T, D>> {
        self.allocate(shape.lengths(), None)
    }

    /// A new buffer that holds a copy of `elements`, taken row by row.
    pub fn buffer_from<T: Element, const D: usize>(
        &self,
        shape: impl Shape<D>,
        elements: &[T],
    ) -> Result<Buffer<T, D>> {
        self.allocate(shape.lengths(), Some(elements))
    }

    fn allocate<T: Element, const D: usize>(
        &self,
        shape: [usize; D],
        elements: Option<&[T]>,
    ) -> Result<Buffer<T, D>> {
        self.station
            .shared()
            .trade_scrap(shape.into_iter().fold(size_of::<T>(), usize::saturating_mul));
        Buffer::allocate(shape, elements, self.station.permit.queue, self.home())
    }

    /// What the handles to this queue's data keep alive.
    #[inline]
    fn home(&self) -> Home {
        let station = &self.station;
        let tenancy = self.tenancy.get_or_init(|| Tenancy::new(station.shared(), &self.runtime));
        let serial = station.member.as_ref().map_or(0, |member| member.next_serial());
        Home::Queue { tenancy: Arc::clone(tenancy), serial }
    }

    /// Hands a value over to this queue's tasks.
    pub fn object<T: Send + 'static>(&self, value: T) -> Object<T> {
        Object::new(value, self.station.permit.queue, self.home())
    }

    /// Waits for a buffer's writers, and then makes it read-only and open to every queue.
    ///
    /// Its other handles, and recordings that use it, can no longer write. If a writer failed,
    /// this returns the error and the buffer stays as it was.
    #[track_caller]
    pub fn freeze<T: Element, const D: usize>(
        &mut self,
        buffer: Buffer<T, D>,
    ) -> Result<Frozen<T, D>> {
        let resource = buffer.resource();
        if resource.is_borrowed() {
            return Err(Error::new(
                ErrorKind::Unsupported,
                format_args!("cannot freeze {}, which is borrowed", *resource),
            ));
        }
        self.call(buffer.read(), |_| ())?;
        resource.readers.add(self.station.permit.reader);
        self.station.recall(resource, |resource| resource.set_owner(self.runtime.owner()));
        Ok(Frozen(buffer))
    }

    /// Names the next task, kernel or block of ops. Without a name, errors give its source line.
    ///
    /// ```
    /// let mut q = hairspring::Runtime::new()?.queue();
    /// q.named("load").task((), |()| Err("no such file"))?;
    /// assert_eq!(q.finish().unwrap_err().to_string(), "task `load` failed: no such file");
    /// # Ok::<(), hairspring::Error>(())
    /// ```
    #[inline]
    pub fn named(&mut self, name: &'static str) -> &mut Self {
        self.station.name_next(name);
        self
    }

    /// Waits for every task, and returns the failures that no read or fence has reported.
    /// The queue can be used again.
    pub fn finish(&mut self) -> Result {
        self.station.finish()?;
        self.station.shared().unseen.take()
    }

    /// As [`finish`](Self::finish), but awaited.
    pub async fn finished(&mut self) -> Result {
        let goal = Goal::Before(self.station.tail());
        poll_fn(|cx| self.station.shared().poll(goal, cx)).await?;
        if self.station.shared().link.is_active() {
            let goal = Goal::Entry(self.station.pass_devices()?);
            poll_fn(|cx| self.station.shared().poll(goal, cx)).await?;
        }
        poll_fn(|cx| self.station.shared().poll_drained(cx)).await;
        self.finish()
    }

    /// Waits until the next task, kernel, fence or block of ops can be submitted without blocking.
    /// A replay of several steps may need more room than that.
    pub async fn ready(&mut self) -> Result {
        while let Err(goal) = self.station.book(MAX_ENTRY_BYTES) {
            poll_fn(|cx| self.station.shared().poll(goal, cx)).await?;
        }
        Ok(())
    }
}

impl<B> Drop for Queue<B> {
    fn drop(&mut self) {
        // SAFETY: nothing uses the field after this.
        let mut station = unsafe { ManuallyDrop::take(&mut self.station) };
        if station.end().is_ok() {
            station.shared().unseen.take().unwrap_or_else(|error| unseen::log(&error));
            station.snapshots.clear();
            station.borrowed.clear();
            station.shared().scratch.clear();
            self.runtime.recycle(station);
        } else {
            // One of its own tasks or wakers has dropped it. The rest go on, and need the threads until then.
            let shared = station.shared().clone();
            shared.bury(Abandoned { station, _runtime: self.runtime.clone() });
        }
    }
}

/// Keeps what is often written off the lines that drivers read.
#[derive(Default)]
#[repr(align(128))]
struct Apart<T>(T);

/// A queue that could not wait for its tasks.
struct Abandoned {
    station: Box<Station>,
    _runtime: Runtime,
}

impl Drop for Abandoned {
    fn drop(&mut self) {
        self.station.shared().vacate();
        self.station.shared().unseen.take().unwrap_or_else(|error| unseen::log(&error));
    }
}

impl<B> fmt::Debug for Queue<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue").field("is_idle", &self.station.is_idle()).finish_non_exhaustive()
    }
}
