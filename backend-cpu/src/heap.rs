//! Aligned blocks that remember how to free themselves.
//!
//! The system allocator hands out untouched zero pages only at its natural alignment; at a larger
//! one it writes every byte. So a block is cut out of a larger, unaligned allocation, whose start
//! and size are kept just in front of it.

use hairspring_core::backend::Fault;
use std::{alloc::Layout, ptr::NonNull};

/// A smaller block has no untouched pages, and asking for zeros would miss the allocator's caches.
const PAGE: usize = 4096;

/// Allocates a block of zeros.
pub(crate) fn alloc_zeroed(layout: Layout) -> Result<NonNull<[u8]>, Fault> {
    if layout.size() >= PAGE {
        return cut(layout, std::alloc::alloc_zeroed);
    }
    // SAFETY: the block is ours.
    alloc(layout).inspect(|block| unsafe { block.cast::<u8>().write_bytes(0, block.len()) })
}

/// Allocates a block that is not initialised.
pub(crate) fn alloc(layout: Layout) -> Result<NonNull<[u8]>, Fault> {
    cut(layout, std::alloc::alloc)
}

#[inline]
fn cut(layout: Layout, allocate: unsafe fn(Layout) -> *mut u8) -> Result<NonNull<[u8]>, Fault> {
    let header = size_of::<NonNull<[u8]>>();
    let size = layout.size().checked_add(layout.align() + header);
    let outer = size.and_then(|size| Layout::array::<u8>(size).ok());
    let outer = outer.ok_or(Fault::OutOfMemory)?;
    // SAFETY: the header makes the size nonzero.
    let whole = NonNull::new(unsafe { allocate(outer) }).ok_or(Fault::OutOfMemory)?;
    let aligned = (whole.addr().get() + header).next_multiple_of(layout.align());
    // SAFETY: `aligned` lies at least a header, and less than a header and an alignment, into the
    // allocation, so the header fits in front of it and the block behind it.
    unsafe {
        let start = whole.add(aligned - whole.addr().get());
        let whole = NonNull::slice_from_raw_parts(whole, outer.size());
        start.cast::<NonNull<[u8]>>().sub(1).write_unaligned(whole);
        Ok(NonNull::slice_from_raw_parts(start, layout.size()))
    }
}

/// Frees a block.
///
/// # Safety
///
/// `block` came from [`alloc`] or [`alloc_zeroed`], and is not used again.
pub(crate) unsafe fn free(block: NonNull<[u8]>) {
    // SAFETY: the header in front of the block describes the allocation around it.
    unsafe {
        let whole = block.cast::<NonNull<[u8]>>().sub(1).read_unaligned();
        let outer = Layout::from_size_align_unchecked(whole.len(), 1);
        std::alloc::dealloc(whole.as_ptr().cast(), outer);
    }
}
