//! Temporary memory for launches.
//!
//! A little is taken from the launching thread's stack. More comes from a shelf of blocks of one
//! size, a power of two, which all programs that need about that much share. A shelf starts with
//! one block, grows to the number of launches that run at once, and goes with its last program.

use super::tile::on_stack;
use crate::heap;
use crossbeam_queue::ArrayQueue;
use hairspring_core::backend::Fault;
use std::{
    alloc::Layout,
    ptr::NonNull,
    sync::{Arc, Mutex, PoisonError, Weak},
};

const STACK_BYTES: usize = 32 << 10;
/// The most blocks that a shelf keeps.
const SHELF_BLOCKS: usize = 256;

/// The shelf for each power of two.
static SHELVES: Mutex<[Weak<Shelf>; usize::BITS as usize]> =
    Mutex::new([const { Weak::new() }; usize::BITS as usize]);

/// A claim to temporary memory of some size.
pub(super) struct Scratch {
    bytes: usize,
    shelf: Option<Arc<Shelf>>,
}

impl Scratch {
    pub fn reserve(bytes: usize) -> Result<Self, Fault> {
        if bytes <= STACK_BYTES {
            return Ok(Self { bytes, shelf: None });
        }
        let size = bytes.checked_next_power_of_two().ok_or(Fault::OutOfMemory)?;
        let mut shelves = SHELVES.lock().unwrap_or_else(PoisonError::into_inner);
        let known = &mut shelves[size.ilog2() as usize];
        if let Some(shelf) = known.upgrade() {
            return Ok(Self { bytes, shelf: Some(shelf) });
        }
        let layout = Layout::from_size_align(size, 64).map_err(|_| Fault::OutOfMemory)?;
        let shelf = Arc::new(Shelf { layout, blocks: ArrayQueue::new(SHELF_BLOCKS) });
        shelf.lend(|_| ())?;
        *known = Arc::downgrade(&shelf);
        Ok(Self { bytes, shelf: Some(shelf) })
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Lends the memory, which is aligned to 64, to `user`.
    #[inline]
    pub fn lend<R>(&self, user: impl FnOnce(*mut u8) -> R) -> Result<R, Fault> {
        match &self.shelf {
            Some(shelf) => shelf.lend(user),
            None => Ok(on_stack::<STACK_BYTES, R>(self.bytes, user)),
        }
    }
}

struct Shelf {
    layout: Layout,
    blocks: ArrayQueue<Owned>,
}

impl Shelf {
    fn lend<R>(&self, user: impl FnOnce(*mut u8) -> R) -> Result<R, Fault> {
        let block = match self.blocks.pop() {
            Some(block) => block,
            None => Owned(heap::alloc_zeroed(self.layout)?),
        };
        let result = user(block.0.as_ptr().cast());
        drop(self.blocks.push(block));
        Ok(result)
    }
}

struct Owned(NonNull<[u8]>);

// SAFETY: it is the only pointer to its block.
unsafe impl Send for Owned {}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the block came from `alloc_zeroed`, and no launch has it.
        unsafe { heap::free(self.0) };
    }
}
