//! Where one buffer's elements are, and which instructions in flight use them.

use super::{
    graph::Memory,
    history::History,
    region::{Region, covers},
    seat::Seat,
};
use crate::{
    chain::Chain,
    data::Resource,
    device::{Device, Lease},
    engine::Shadow,
};
use hairspring_core::{
    Rect,
    backend::{Binding, Block},
    window::Seq,
};
use std::{
    cell::UnsafeCell,
    ops::{Index, IndexMut},
    sync::{Mutex, OnceLock},
};

/// The part of a resource that concerns devices. It is empty until one is given the resource.
#[derive(Default)]
pub(crate) struct Abroad {
    residence: OnceLock<Box<UnsafeCell<Residence>>>,
    /// Copies of frozen elements, which all queues share.
    pub(super) replicas: Chain<(Device, Allocation)>,
    /// Held while one is made.
    pub(crate) replicating: Mutex<()>,
    pub(crate) shadow: Shadow,
}

// SAFETY: the cell is reached only through a `Key`.
unsafe impl Sync for Abroad {}

impl Abroad {
    /// Whether some of its newest elements may be elsewhere than on the host.
    #[inline]
    pub(crate) fn is_tracked(&self) -> bool {
        self.residence.get().is_some()
    }

    /// A device's copy of a frozen box.
    #[inline]
    pub(super) fn replica(&self, device: &Device, rect: &Rect) -> Option<&Allocation> {
        self.replicas_on(device).find(|replica| covers(&replica.rect, rect))
    }

    #[inline]
    pub(super) fn replicas_on<'a>(
        &'a self,
        device: &Device,
    ) -> impl Iterator<Item = &'a Allocation> {
        self.replicas.iter().filter(move |(holder, _)| holder == device).map(|(_, replica)| replica)
    }
}

/// The right to the residences of one queue's resources.
pub(super) struct Key(());

impl Key {
    /// # Safety
    ///
    /// No resource is ever opened with two keys.
    pub(super) unsafe fn new() -> Self {
        Self(())
    }

    #[inline]
    fn residence<'a>(&'a mut self, resource: &'a Resource) -> &'a mut Residence {
        let cell = resource.abroad.residence.get_or_init(|| Residence::on_host(resource.rect()));
        // SAFETY: only this key opens it, and is borrowed meanwhile.
        unsafe { &mut *cell.get() }
    }

    #[inline]
    pub(super) fn open<'a>(&'a mut self, resource: &'a Resource) -> &'a mut Residence {
        let residence = self.residence(resource);
        residence.seat = None;
        residence
    }

    #[inline]
    pub(super) fn history<'a>(
        &'a mut self,
        resource: &'a Resource,
        memory: Memory,
    ) -> &'a mut History {
        &mut self.residence(resource)[memory].history
    }

    #[inline]
    pub(super) fn seat<'a>(&'a self, resource: &'a Resource, device: usize) -> Option<&'a Seat> {
        // SAFETY: it changes only while this key is borrowed mutably.
        let residence = unsafe { &*resource.abroad.residence.get()?.get() };
        residence.seat.as_ref().filter(|seat| seat.device == device)
    }
}

pub(super) struct Residence {
    pub(super) seat: Option<Seat>,
    /// The host's, and then each device's, as far as any has been used.
    pub(super) holdings: Vec<Holding>,
    pub(super) last_written: Rect,
    /// Changes whenever a block is given up.
    pub(super) generation: u64,
    /// Whether it lies in a block of the application's.
    pub(super) is_adopted: bool,
    /// The place among the tasks of its latest export, until that has ended.
    pub(super) exported_at: Option<Seq>,
    /// The blocks that it has left, and that exports still name.
    pub(super) withheld: Vec<Lease>,
    /// The number of lost devices that it has been told of.
    pub(super) losses_seen: usize,
}

impl Residence {
    #[cold]
    fn on_host(all: Rect) -> Box<UnsafeCell<Self>> {
        let mut host = Holding::default();
        host.valid.add(all);
        Box::new(UnsafeCell::new(Self {
            seat: None,
            holdings: vec![host],
            last_written: all,
            generation: 0,
            is_adopted: false,
            exported_at: None,
            withheld: Vec::new(),
            losses_seen: 0,
        }))
    }

    /// Whether the application knows where it lies, so that it may not move for others' sake.
    pub(super) fn is_lent(&self) -> bool {
        self.is_adopted || self.exported_at.is_some()
    }

    pub(super) fn memories(&self) -> impl Iterator<Item = Memory> + Clone + use<> {
        (0..self.holdings.len()).map(Memory::with_index)
    }

    /// Notes that a box is about to change, in one memory.
    #[inline]
    pub(super) fn write(&mut self, memory: Memory, rect: Rect) {
        if rect.is_empty() {
            return;
        }
        self.last_written = rect;
        for (index, holding) in self.holdings.iter_mut().enumerate() {
            if index == memory.index() {
                holding.valid.add(rect);
            } else {
                holding.valid.remove(&rect);
            }
        }
    }
}

impl Index<Memory> for Residence {
    type Output = Holding;

    #[inline]
    fn index(&self, memory: Memory) -> &Holding {
        &self.holdings[memory.index()]
    }
}

impl IndexMut<Memory> for Residence {
    #[inline]
    fn index_mut(&mut self, memory: Memory) -> &mut Holding {
        &mut self.holdings[memory.index()]
    }
}

/// What one memory has of a buffer.
#[derive(Default)]
pub(super) struct Holding {
    /// The elements that are the newest, once all that has been planned has run.
    pub(super) valid: Region,
    pub(super) history: History,
    /// Disjoint. The host has none, but the buffer's own bytes.
    pub(super) allocations: Vec<Allocation>,
    pub(super) pin: Pin,
    /// The copies that it has been sent since it was last [filled](super::Planner::fill_blocks).
    pub(super) copies: usize,
}

impl Holding {
    #[inline]
    pub(super) fn covering(&self, rect: &Rect) -> Option<&Allocation> {
        self.allocations.iter().find(|allocation| covers(&allocation.rect, rect))
    }
}

/// Whether a device copies straight from the buffer's bytes on the host.
pub(super) enum Pin {
    /// Not yet, and this many bytes have been staged.
    Unneeded(usize),
    Held(Lease),
    Refused,
}

impl Default for Pin {
    fn default() -> Self {
        Self::Unneeded(0)
    }
}

/// A block that holds a box, row by row.
#[derive(Debug)]
pub(crate) struct Allocation {
    pub(super) rect: Rect,
    pub(super) lease: Lease,
    strides: [usize; 3],
    /// Whether nothing is left in it of the block's last user.
    pub(super) is_clean: bool,
    /// Whether it has taken the place of a smaller one.
    pub(super) has_grown: bool,
    /// Whether an export that has not ended names it.
    pub(super) is_exported: bool,
}

impl Allocation {
    pub(super) fn new(rect: Rect, resource: &Resource, lease: Lease, is_clean: bool) -> Self {
        let strides = Binding::dense_strides(rect.shape(), resource.element().bytes());
        Self { rect, is_clean, lease, strides, has_grown: false, is_exported: false }
    }

    #[inline]
    pub(super) fn end(&self, rect: Rect) -> End {
        End { binding: self.binding(rect), mapped: self.lease.mapped }
    }

    #[inline]
    pub(super) fn binding(&self, rect: Rect) -> Binding {
        Binding { block: self.lease.block, origin: self.rect.start, strides: self.strides, rect }
    }
}

/// One end of a copy.
#[derive(Clone, Copy)]
pub(super) struct End {
    pub(super) binding: Binding,
    /// Its block as the host sees it, if it does.
    mapped: Option<Block>,
}

impl End {
    #[inline]
    pub(super) fn of_host(resource: &Resource, rect: Rect) -> Self {
        let binding = resource.binding(rect);
        Self { binding, mapped: Some(binding.block) }
    }

    #[inline]
    pub(super) fn at(self, rect: Rect) -> Self {
        Self { binding: Binding { rect, ..self.binding }, ..self }
    }

    #[inline]
    pub(super) fn mapped(&self) -> Option<Binding> {
        self.mapped.map(|block| Binding { block, ..self.binding })
    }
}
