//! The one door to atomics and cells, so that loom checks the code that ships.

#[cfg(loom)]
pub(crate) use loom::{
    cell::UnsafeCell,
    hint::spin_loop,
    sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering, fence},
};
#[cfg(not(loom))]
pub(crate) use {
    core::hint::spin_loop,
    portable_atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering, fence},
};

/// A value with a cache line to itself, on targets that have caches.
#[cfg(not(target_os = "none"))]
pub(crate) type Padded<T> = crossbeam_utils::CachePadded<T>;

/// A value with a cache line to itself, on targets that have caches.
#[cfg(target_os = "none")]
#[derive(Debug, Default)]
pub(crate) struct Padded<T>(T);

#[cfg(target_os = "none")]
impl<T> Padded<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(value)
    }
}

#[cfg(target_os = "none")]
impl<T> core::ops::Deref for Padded<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

#[cfg(target_os = "none")]
impl<T> core::ops::DerefMut for Padded<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

/// [`core::cell::UnsafeCell`] behind loom's interface, which shows loom where each access ends.
#[cfg(not(loom))]
#[derive(Debug, Default)]
#[repr(transparent)]
pub(crate) struct UnsafeCell<T>(core::cell::UnsafeCell<T>);

#[cfg(not(loom))]
impl<T> UnsafeCell<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(core::cell::UnsafeCell::new(value))
    }

    #[inline(always)]
    pub(crate) fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        read(self.0.get())
    }

    #[inline(always)]
    pub(crate) fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        write(self.0.get())
    }
}

/// A `SeqCst` fence, for use directly after a successful read-modify-write.
///
/// On x86 the locked instruction has been that fence already, and a second would double the cost.
#[inline(always)]
pub(crate) fn fence_after_rmw() {
    if cfg!(all(any(target_arch = "x86", target_arch = "x86_64"), not(any(loom, miri)))) {
        portable_atomic::compiler_fence(Ordering::SeqCst);
    } else {
        fence(Ordering::SeqCst);
    }
}

/// Declares a function that is `const`, except under loom, whose atomics are made at run time.
macro_rules! const_fn {
    ($(#[$meta:meta])* $vis:vis fn $($rest:tt)*) => {
        #[cfg(not(loom))]
        $(#[$meta])* $vis const fn $($rest)*
        #[cfg(loom)]
        $(#[$meta])* $vis fn $($rest)*
    };
}
pub(crate) use const_fn;

/// An array with `$value` evaluated for each element, inside a [`const_fn`].
macro_rules! array_of {
    ($value:expr; $len:expr) => {{
        #[cfg(not(loom))]
        let array = [const { $value }; $len];
        #[cfg(loom)]
        let array = core::array::from_fn::<_, { $len }, _>(|_| $value);
        array
    }};
}
pub(crate) use array_of;
