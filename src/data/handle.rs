//! The ownership of a resource.

use super::{Owner, Resource, ResourceRef};
use crate::{Runtime, queue::Shared};
use std::{mem::ManuallyDrop, sync::Arc};

/// Keeps a resource, and the runtime, alive. When it goes, the resource waits for its tasks.
pub struct Handle {
    resource: ManuallyDrop<Arc<Resource>>,
    /// The queue that it was made for, if any.
    home: Option<(Owner, Arc<Shared>)>,
    runtime: Runtime,
}

impl Handle {
    pub(super) fn new(
        mut resource: Resource,
        runtime: &Runtime,
        home: Option<&Arc<Shared>>,
    ) -> Arc<Self> {
        Arc::new_cyclic(|handle| {
            resource.handle = handle.clone();
            Self {
                resource: ManuallyDrop::new(resource.shared()),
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
        unsafe { ResourceRef::new(&self.resource) }
    }

    /// Only the first name counts.
    pub(super) fn set_name(&self, name: String) {
        self.resource.name.get_or_init(|| name.into());
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: nothing uses the field after this.
        let remains = unsafe { ManuallyDrop::take(&mut self.resource) };
        match &self.home {
            Some((queue, window)) if !remains.is_frozen() => window.bury_for(*queue, remains),
            _ => self.runtime.bury_in(remains.readers(), remains),
        }
    }
}
