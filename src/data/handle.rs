//! The ownership of a resource.
//!
//! Handles are counted inside their resource, which spares an allocation. Together they hold one
//! count on its `Arc`, and the last to go passes that on to be buried.

use super::{Contents, Owner, Resource, ResourceRef};
use crate::{Runtime, queue::Shared};
use std::{
    cell::UnsafeCell,
    process,
    sync::{
        Arc,
        atomic::{
            AtomicUsize,
            Ordering::{AcqRel, Acquire, Relaxed},
        },
    },
};

/// What a resource keeps alive for as long as it has handles.
pub(crate) enum Home {
    Runtime(Runtime),
    Queue {
        tenancy: Arc<Tenancy>,
        /// In a cluster, how many resources the queue had made before.
        serial: u32,
    },
}

/// A queue's window and runtime under one count, which other queues' threads never touch.
pub(crate) struct Tenancy {
    queue: Owner,
    window: Arc<Shared>,
    runtime: Runtime,
}

impl Tenancy {
    pub(crate) fn new(window: &Arc<Shared>, runtime: &Runtime) -> Arc<Self> {
        Arc::new(Self {
            queue: window.tenant(),
            window: Arc::clone(window),
            runtime: runtime.clone(),
        })
    }

    fn bury(&self, remains: Arc<Resource>) {
        if remains.is_frozen() {
            self.runtime.bury_in(remains.readers.get(), remains);
        } else if remains.axes() == 0 || remains.is_borrowed() {
            self.window.bury_for(self.queue, remains);
        } else {
            self.window.scrap(self.queue, remains);
        }
    }
}

/// The part of a resource that its handles share.
pub(super) struct Tenure {
    handles: AtomicUsize,
    /// Taken by the last handle, and touched by nothing else.
    home: UnsafeCell<Option<Home>>,
}

impl Tenure {
    #[inline]
    pub(super) fn new(home: Option<Home>) -> Self {
        Self { handles: AtomicUsize::new(home.is_some().into()), home: UnsafeCell::new(home) }
    }
}

/// Keeps a resource, and the runtime, alive. When the last goes, the resource waits for its tasks.
pub struct Handle(ResourceRef);

impl Handle {
    /// A new resource of `T`s, which fill `shape`. An object has no axes.
    #[inline]
    pub(super) fn new<T: 'static>(
        contents: Contents,
        shape: &[usize],
        owner: Owner,
        home: Home,
    ) -> Self {
        let resource = Resource::new::<T>(contents, shape, owner, Some(home));
        // SAFETY: the handles keep this count, and this crate keeps the result only beside one of
        // them or in a submitted task.
        let handle = Self(unsafe { ResourceRef::new(&resource) });
        std::mem::forget(resource);
        handle
    }

    /// Another handle to a resource.
    ///
    /// # Safety
    ///
    /// One is held for as long as this call takes.
    #[inline]
    pub(crate) unsafe fn of(resource: ResourceRef) -> Self {
        // Relaxed: the caller's handle keeps the count above zero.
        let before = resource.tenure.handles.fetch_add(1, Relaxed);
        if before.cast_signed() < 0 {
            // So many have been forgotten that the count could wrap.
            process::abort();
        }
        Self(resource)
    }

    #[inline]
    pub(crate) fn resource(&self) -> ResourceRef {
        self.0
    }

    #[inline]
    pub(super) fn is_last(&self) -> bool {
        // Acquire: pairs with the other handles' `drop`, to see all that was done through them.
        self.0.tenure.handles.load(Acquire) == 1
    }

    /// Only the first name counts.
    pub(super) fn set_name(&self, name: String) {
        self.0.name.get_or_init(|| name.into());
    }
}

impl Clone for Handle {
    #[inline]
    fn clone(&self) -> Self {
        // SAFETY: this is a handle.
        unsafe { Self::of(self.0) }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // AcqRel: pairs with itself and with `is_last`. Nobody can copy the only handle meanwhile.
        if !(self.is_last() || self.0.tenure.handles.fetch_sub(1, AcqRel) == 1) {
            return;
        }
        // SAFETY: this is the last handle, so the home and the handles' count are ours.
        let (home, remains) = unsafe { ((*self.0.tenure.home.get()).take(), self.0.into_count()) };
        match &home.expect("only the last handle takes it") {
            Home::Runtime(runtime) => runtime.bury_in(remains.readers.get(), remains),
            Home::Queue { tenancy, .. } => tenancy.bury(remains),
        }
    }
}
