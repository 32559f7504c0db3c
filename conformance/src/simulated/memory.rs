//! The blocks of all simulated devices. No handle is ever given out twice.

use super::{
    lock,
    order::{Identity, Uses},
    state::State,
};
use hairspring_core::backend::{Block, Fault};
use std::{
    alloc::{self, Layout},
    collections::BTreeMap,
    ptr::NonNull,
    sync::{Arc, Mutex},
};

const PAGE: usize = 4096;

/// The last handle given out, and the blocks that are not freed.
static BLOCKS: Mutex<(u64, BTreeMap<u64, Arc<Storage>>)> = Mutex::new((0, BTreeMap::new()));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Device,
    Staging,
    Pinned,
}

/// The memory behind a block. Queued work keeps it alive, so that a breach is only reported.
#[derive(Debug)]
pub(super) struct Storage {
    pub owner: Arc<Identity>,
    pub kind: Kind,
    pub bytes: NonNull<[u8]>,
    /// Shared by all blocks that pin the same pages.
    pub uses: Arc<Uses>,
    /// Set unless the memory is the caller's.
    layout: Option<Layout>,
}

// SAFETY: it only names its bytes; the contract orders their uses.
unsafe impl Send for Storage {}
// SAFETY: as for `Send`.
unsafe impl Sync for Storage {}

impl Storage {
    /// `layout` is not empty.
    pub fn garbage(
        owner: &Arc<Identity>,
        kind: Kind,
        layout: Layout,
        mut rng: fastrand::Rng,
    ) -> Result<Self, Fault> {
        assert!(layout.size() > 0);
        // SAFETY: the layout is not empty.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(layout) });
        let mut bytes =
            NonNull::slice_from_raw_parts(start.ok_or(Fault::OutOfMemory)?, layout.size());
        // SAFETY: the bytes are initialised, and nothing else knows them yet.
        rng.fill(unsafe { bytes.as_mut() });
        let (owner, layout) = (Arc::clone(owner), Some(layout));
        Ok(Self { owner, kind, bytes, uses: Arc::default(), layout })
    }

    pub fn pinned(owner: &Arc<Identity>, bytes: NonNull<[u8]>) -> Result<Self, String> {
        let range = |bytes: NonNull<[u8]>| (bytes.addr().get(), bytes.addr().get() + bytes.len());
        let (start, end) = range(bytes);
        if start == end || start % PAGE != 0 || end % PAGE != 0 {
            return Err(format!("{bytes:?} is pinned, but is not whole pages"));
        }
        let mut uses = Arc::default();
        for other in lock(&BLOCKS).1.values().filter(|it| it.kind == Kind::Pinned) {
            let (other_start, other_end) = range(other.bytes);
            if (other_start, other_end) == (start, end) && !Arc::ptr_eq(&other.owner, owner) {
                uses = Arc::clone(&other.uses);
            } else if other_start < end && start < other_end {
                return Err(format!("{bytes:?} is pinned while {:?} is", other.bytes));
            }
        }
        Ok(Self { owner: Arc::clone(owner), kind: Kind::Pinned, bytes, uses, layout: None })
    }

    /// The memory of a block of any device.
    pub fn find(block: Block) -> Result<Arc<Self>, String> {
        let Block::Device(handle) = block else {
            return Err("a `Block::Host` is given to a device".into());
        };
        let found = lock(&BLOCKS).1.get(&handle).cloned();
        found.ok_or_else(|| format!("block {handle} is used after it was freed"))
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        if let Some(layout) = self.layout {
            // SAFETY: `garbage` allocated it so.
            unsafe { alloc::dealloc(self.bytes.cast().as_ptr(), layout) };
        }
    }
}

impl State {
    pub fn adopt(&mut self, storage: Storage) -> Block {
        let counters = &mut self.counters;
        counters.live_blocks += 1;
        match storage.kind {
            Kind::Device => {
                counters.allocs += 1;
                counters.live_bytes += storage.bytes.len();
                counters.peak_bytes = counters.peak_bytes.max(counters.live_bytes);
            }
            Kind::Staging => counters.staging_allocs += 1,
            Kind::Pinned => counters.pins += 1,
        }
        let (last, blocks) = &mut *lock(&BLOCKS);
        *last += 1;
        blocks.insert(*last, storage.into());
        Block::Device(*last)
    }

    /// The memory of one of this device's blocks.
    pub fn own(&self, block: Block) -> Result<Arc<Storage>, String> {
        let storage = Storage::find(block)?;
        let is_own = Arc::ptr_eq(&storage.owner, &self.identity);
        is_own.then_some(storage).ok_or_else(|| format!("{block:?} belongs to another device"))
    }

    pub fn free(&mut self, block: Block) {
        let storage = match self.own(block) {
            Ok(storage) => storage,
            Err(why) => return self.violations.push(why),
        };
        let counts = |by: &_| storage.kind != Kind::Pinned || Arc::ptr_eq(by, &self.identity);
        if let Some(user) = storage.uses.running(counts) {
            self.violations.push(format!("{block:?} is freed while {user} may be running"));
        }
        self.counters.live_blocks -= 1;
        if storage.kind == Kind::Device {
            self.counters.live_bytes -= storage.bytes.len();
        }
        if let Block::Device(handle) = block {
            lock(&BLOCKS).1.remove(&handle);
        }
    }

    /// Forgets the blocks that were never freed.
    pub fn abandon_blocks(&self) {
        lock(&BLOCKS).1.retain(|_, storage| !Arc::ptr_eq(&storage.owner, &self.identity));
    }
}
