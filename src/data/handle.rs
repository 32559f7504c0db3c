//! The ownership of a resource.

use super::{Owner, Resource, ResourceRef};
use crate::{Runtime, queue::Shared};
use std::{ptr::NonNull, sync::Arc};

/// Keeps a resource, and the runtime, alive. When it goes, the resource waits for its tasks.
pub struct Handle {
    resource: Allocation,
    /// The queue that it was made for, if any.
    home: Option<(Owner, Arc<Shared>)>,
    runtime: Runtime,
}

/// A boxed resource. A `Box` would claim to be the only way to it, while tasks hold others.
struct Allocation(NonNull<Resource>);

// SAFETY: it owns a `Resource`, which is `Send + Sync`.
unsafe impl Send for Allocation {}
// SAFETY: as for `Send`.
unsafe impl Sync for Allocation {}

/// Frees a resource that has no handle.
pub(crate) struct Remains(Allocation);

impl Remains {
    /// For a resource of the runtime's own, which it keeps while any instruction names it.
    pub(super) fn new(resource: Resource) -> Self {
        Self(Allocation(NonNull::from(Box::leak(Box::new(resource)))))
    }

    pub(crate) fn resource(&self) -> ResourceRef {
        // SAFETY: see `new`.
        unsafe { ResourceRef::new(self.0.0) }
    }
}

impl Drop for Remains {
    fn drop(&mut self) {
        // SAFETY: `new` or `Handle::new` leaked this box, and a handle makes `Remains` only as it goes.
        drop(unsafe { Box::from_raw(self.0.0.as_ptr()) });
    }
}

impl Handle {
    pub(super) fn new(
        mut resource: Resource,
        runtime: &Runtime,
        home: Option<&Arc<Shared>>,
    ) -> Arc<Self> {
        Arc::new_cyclic(|handle| {
            resource.handle = handle.clone();
            let resource = Allocation(NonNull::from(Box::leak(Box::new(resource))));
            Self {
                resource,
                home: home.map(|window| (window.tenant(), Arc::clone(window))),
                runtime: runtime.clone(),
            }
        })
    }

    /// Another count on the handle of a resource that the caller holds one for.
    pub(crate) fn of(resource: ResourceRef) -> Arc<Self> {
        resource.handle.upgrade().expect("the caller holds a handle")
    }

    #[inline]
    pub(crate) fn resource(&self) -> ResourceRef {
        // SAFETY: this crate keeps the result only beside a handle or in a submitted task.
        unsafe { ResourceRef::new(self.resource.0) }
    }

    /// Only the first name counts.
    pub(super) fn set_name(&self, name: String) {
        self.resource().name.get_or_init(|| name.into());
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let (owner, readers) = (self.resource().owner(), self.resource().readers());
        let remains = Remains(Allocation(self.resource.0));
        match &self.home {
            Some((queue, window)) if !owner.is_runtime() => window.bury_for(*queue, remains),
            _ => self.runtime.bury_in(readers, remains),
        }
    }
}
