//! A primary context, and the driver's objects that live in it.

use crate::driver::{Driver, Error, Functions, fetch};
use cudarc::driver::sys::{CUctx_st, CUdevice, CUevent_st};
use std::{marker::PhantomData, ops::Deref};

/// The name of one of the driver's objects.
pub(crate) struct Handle<T>(pub *mut T);

// SAFETY: the driver's objects belong to no thread, and a handle is never dereferenced.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for Handle<T> {}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T> PartialEq for Handle<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

/// A device's primary context. It is never released or reset, since the application may share it.
#[derive(Clone, Copy)]
pub(crate) struct Context {
    pub driver: &'static Driver,
    pub handle: Handle<CUctx_st>,
}

impl Context {
    pub fn primary(driver: &'static Driver, device: CUdevice) -> Result<Self, Error> {
        // SAFETY: it writes only the result.
        let handle = fetch(|context| unsafe { driver.cuDevicePrimaryCtxRetain(context, device) })?;
        Ok(Self { driver, handle: Handle(handle) })
    }

    /// Makes it the thread's current context for a while.
    #[inline]
    pub fn enter(self) -> Result<Current, Error> {
        // SAFETY: the context is retained.
        unsafe { self.driver.cuCtxPushCurrent(self.handle.0) }?;
        Ok(Current { context: self, thread: PhantomData })
    }

    /// Gives something back to the driver, or asks it for something that can be done without.
    ///
    /// That fails only once the device is lost or the process is ending, and both free everything.
    pub fn discard(self, discard: impl FnOnce(&Current) -> Result<(), Error>) {
        if let Err(error) = self.enter().and_then(|current| discard(&current)) {
            log::debug!("{} failed with {error}", error.call);
        }
    }
}

/// Proof that a context is current on this thread. Dropping it brings back the one before.
pub(crate) struct Current {
    pub context: Context,
    thread: PhantomData<*const ()>,
}

impl Deref for Current {
    type Target = Driver;

    fn deref(&self) -> &Driver {
        self.context.driver
    }
}

impl Drop for Current {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: `enter` pushed it on this thread. It can fail only as the process ends.
        let _ = fetch(|popped| unsafe { self.cuCtxPopCurrent(popped) });
    }
}

type Destroy<T> = unsafe fn(&Functions, *mut T) -> Result<(), Error>;

/// One of the driver's objects, which is destroyed when this is dropped.
pub(crate) struct Owned<T> {
    context: Context,
    handle: Handle<T>,
    destroy: Destroy<T>,
}

impl<T> Owned<T> {
    /// # Safety
    ///
    /// `destroy` may be called on what `create` gives.
    pub unsafe fn new(
        current: &Current,
        create: impl FnOnce(*mut *mut T) -> Result<(), Error>,
        destroy: Destroy<T>,
    ) -> Result<Self, Error> {
        Ok(Self { context: current.context, handle: Handle(fetch(create)?), destroy })
    }

    #[inline]
    pub fn get(&self) -> *mut T {
        self.handle.0
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the caller of `new` vouched for it, and this is the only owner.
        self.context.discard(|current| unsafe { (self.destroy)(current, self.handle.0) });
    }
}

pub(crate) type Event = Owned<CUevent_st>;

impl Event {
    pub fn with_flags(current: &Current, flags: u32) -> Result<Self, Error> {
        // SAFETY: the two functions are a pair.
        unsafe {
            Self::new(current, |it| current.cuEventCreate(it, flags), Functions::cuEventDestroy)
        }
    }
}
