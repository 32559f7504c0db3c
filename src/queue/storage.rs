//! Where a host keeps a window's arrays.

use bytemuck::{Zeroable, zeroed_slice_box};
use hairspring_core::window::{Allocate, Storage};
use memmap2::MmapMut;
use std::{
    alloc::{Layout, handle_alloc_error},
    ptr::NonNull,
};

/// The largest entry, with its closure, accesses and data. A window holds at least two.
pub(crate) const MAX_ENTRY_BYTES: usize = 32 << 10;

/// The sizes of a window.
pub(crate) struct Boxed {
    pub(super) entries: usize,
    pub(super) seats: usize,
    /// Kernels for devices have large entries, and take microseconds each to launch.
    pub(super) feeds_devices: bool,
}

impl Storage for Boxed {
    type PerEntry<T> = Box<[T]>;
    type PerByte<T> = Pages<T>;
    type PerAccess<T> = Pages<T>;
    type PerSeat<T> = Box<[T]>;
}

impl Allocate for Boxed {
    fn per_entry<T: Zeroable>(&self) -> Box<[T]> {
        zeroed_slice_box(self.entries)
    }

    fn per_byte<T: Zeroable>(&self) -> Pages<T> {
        let each = if self.feeds_devices { 512 } else { 128 };
        Pages::zeroed((each * self.entries).max(2 * MAX_ENTRY_BYTES))
    }

    fn per_access<T: Zeroable>(&self) -> Pages<T> {
        Pages::zeroed((2 * self.entries).max(64))
    }

    fn per_seat<T: Zeroable>(&self) -> Box<[T]> {
        zeroed_slice_box(self.seats)
    }
}

/// An array whose pages take no memory until they are touched. Most queues touch few, and the heap
/// would clear them all. Its elements are never dropped.
pub(crate) struct Pages<T> {
    elements: NonNull<[T]>,
    _mapping: MmapMut,
}

impl<T: Zeroable> Pages<T> {
    fn zeroed(len: usize) -> Self {
        const { assert!(align_of::<T>() <= 4096) };
        let layout = Layout::array::<T>(len).expect("a window's size has been checked");
        let mut mapping =
            MmapMut::map_anon(layout.size()).unwrap_or_else(|_| handle_alloc_error(layout));
        let elements = NonNull::slice_from_raw_parts(NonNull::from(&mut *mapping).cast(), len);
        Self { elements, _mapping: mapping }
    }
}

impl<T> AsRef<[T]> for Pages<T> {
    #[inline]
    fn as_ref(&self) -> &[T] {
        // SAFETY: the mapping is ours, aligned and large enough, and began as zeros, which are `T`s.
        unsafe { self.elements.as_ref() }
    }
}

impl<T> AsMut<[T]> for Pages<T> {
    #[inline]
    fn as_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `as_ref`.
        unsafe { self.elements.as_mut() }
    }
}
