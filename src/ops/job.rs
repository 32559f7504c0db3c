//! One submission of a plan: what it uses, and how an entry keeps that in few bytes.

use super::{compile::Accesses, recent::HeldPlan, tape::Slot, trace::Trace};
use crate::{
    Result,
    data::{Permit, ResourceRef, Use, Uses},
    name::Name,
};
use hairspring_core::{Mode, Rect};
use std::{alloc::Layout, array, ptr::NonNull, slice};

/// The uses of a submission, in the order of its plan's accesses. They may overlap each other: the
/// plan has allowed for that.
pub(crate) trait UseList: Uses {
    fn get(&self, position: usize) -> Use;
}

impl UseList for &[Use] {
    #[inline]
    fn get(&self, position: usize) -> Use {
        self[position]
    }
}

/// A use in two words. Most are of whole buffers, and the rest have their boxes in a list apart.
#[derive(Clone, Copy, Debug)]
struct Brief<R> {
    resource: R,
    /// Whether it overwrites its box, or else reads it.
    writes: bool,
    /// The number of its box, or [`WHOLE`].
    part: u32,
}

const WHOLE: u32 = u32::MAX;

/// What a use of part of a buffer takes of an entry.
pub(super) const BOX_BYTES: usize = size_of::<Brief<ResourceRef>>() + size_of::<Rect>();

impl<R> Brief<R> {
    #[inline(always)]
    fn mode(&self) -> Mode {
        if self.writes { Mode::Overwrite } else { Mode::Read }
    }
}

/// A plan's accesses as an entry keeps them, with slots in place of buffers.
#[derive(Debug)]
pub(super) struct Pattern {
    uses: Box<[Brief<usize>]>,
    /// The position of the access that has each box.
    parts: Box<[usize]>,
}

impl Pattern {
    pub fn new(accesses: &Accesses, slots: &[Slot]) -> Self {
        let mut parts = Vec::new();
        let uses = accesses.list.iter().enumerate().map(|(position, access)| {
            let mut part = WHOLE;
            if !slots[access.resource].is_whole(&access.rect) {
                part = parts.len() as u32;
                parts.push(position);
            }
            Brief { resource: access.resource, writes: access.mode.writes(), part }
        });
        Self { uses: uses.collect(), parts: parts.into() }
    }

    /// What it takes of an entry.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.uses.len() * size_of::<Brief<ResourceRef>>() + self.parts.len() * size_of::<Rect>()
    }
}

/// A plan, and the trace that it is to run on.
pub(crate) struct Job<'a> {
    pub(crate) name: Name,
    pub(crate) plan: HeldPlan,
    buffers: &'a [ResourceRef],
    origins: &'a [[usize; 3]],
    scalars: &'a [u64],
}

impl<'a> Job<'a> {
    /// # Safety
    ///
    /// The plan was made for the trace's words, and has [made its layouts](super::Plan::make_layouts). The
    /// trace's boxes are in bounds, and a handle to each of its buffers outlives the job.
    #[inline]
    pub(super) unsafe fn new(name: Name, plan: HeldPlan, trace: &'a Trace) -> Self {
        let Trace { buffers, origins, scalars, .. } = trace;
        Self { name, plan, buffers, origins, scalars }
    }

    /// Refuses foreign data, and a `set` of what may only be read.
    #[inline]
    pub(crate) fn check(&self, permit: &Permit) -> Result {
        let is_allowed =
            |used: &Brief<usize>| permit.allows(self.buffers[used.resource], used.mode());
        match self.plan.pattern.uses.iter().position(|used| !is_allowed(used)) {
            Some(refused) => self.refuse(refused, permit),
            None => Ok(()),
        }
    }

    #[cold]
    fn refuse(&self, position: usize, permit: &Permit) -> Result {
        self.all().skip(position).try_for_each(|used| permit.check_one(self.name, used))
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = Use> {
        (0..self.plan.pattern.uses.len()).map(|position| self.get(position))
    }

    #[inline(always)]
    fn get(&self, position: usize) -> Use {
        let access = &self.plan.accesses.list[position];
        let (slot, Rect { start, end }) = (access.resource, &access.rect);
        let corner = self.origins.get(slot).map_or([0; 3], |origin| self.plan.corner(slot, origin));
        let shifted = |index: &[usize; 3]| array::from_fn(|axis| corner[axis] + index[axis]);
        let rect = Rect { start: shifted(start), end: shifted(end) };
        Use { resource: self.buffers[slot], rect, mode: access.mode }
    }

    pub(crate) fn args(&self) -> &'a [u8] {
        bytemuck::cast_slice(self.scalars)
    }

    /// That of a trailer with the uses, their boxes, and the scalars.
    #[inline]
    pub(crate) fn layout(&self) -> Layout {
        let bytes = self.plan.pattern.bytes() + size_of_val(self.scalars);
        Layout::from_size_align(bytes, align_of::<usize>()).expect("the plan holds more")
    }

    /// # Safety
    ///
    /// The trailer has the [`layout`](Self::layout), fits in an entry, and outlasts the result.
    #[inline(always)]
    pub(crate) unsafe fn stage(&self, trailer: NonNull<u8>) -> Staged {
        let Pattern { uses, parts } = &self.plan.pattern;
        let lengths =
            uses.len() as u64 | (parts.len() as u64) << 16 | (self.scalars.len() as u64) << 32;
        let staged = Staged { start: trailer.cast(), lengths };
        // SAFETY: each list is filled to its length.
        unsafe {
            let (to_uses, to_parts, to_scalars) = staged.lists();
            for (index, &Brief { resource, writes, part }) in uses.iter().enumerate() {
                to_uses.add(index).write(Brief { resource: self.buffers[resource], writes, part });
            }
            for (index, &position) in parts.iter().enumerate() {
                to_parts.add(index).write(self.get(position).rect);
            }
            for (index, scalar) in self.scalars.iter().enumerate() {
                // Volatile, or this becomes a call of `memcpy`, whose wide loads would stall.
                to_scalars.add(index).write_unaligned((&raw const *scalar).read_volatile());
            }
        }
        staged
    }
}

impl Uses for &Job<'_> {
    fn each(&self, visit: &mut impl FnMut(Use)) {
        self.all().for_each(visit);
    }
}

/// A job's uses and scalars, in its entry's trailer.
#[derive(Clone, Copy)]
pub(crate) struct Staged {
    start: NonNull<Brief<ResourceRef>>,
    /// Of the uses, the boxes and the scalars, 16 bits each. As one word it stays in a register.
    lengths: u64,
}

// SAFETY: all that it points to is `Sync`, and is only read.
unsafe impl Send for Staged {}
// SAFETY: as for `Send`.
unsafe impl Sync for Staged {}

impl Staged {
    #[inline(always)]
    fn len(&self, list: u32) -> usize {
        usize::from((self.lengths >> (16 * list)) as u16)
    }

    #[inline(always)]
    fn lists(&self) -> (NonNull<Brief<ResourceRef>>, NonNull<Rect>, NonNull<u64>) {
        // SAFETY: the three lie one after another in the trailer.
        unsafe {
            let parts = self.start.add(self.len(0)).cast::<Rect>();
            (self.start, parts, parts.add(self.len(1)).cast())
        }
    }

    #[inline(always)]
    fn uses(&self) -> &[Brief<ResourceRef>] {
        // SAFETY: `stage` wrote that many, and the trailer lasts.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len(0)) }
    }

    #[inline(always)]
    fn expand(&self, brief @ Brief { resource, part, .. }: Brief<ResourceRef>) -> Use {
        let rect = match part {
            WHOLE => resource.rect(),
            // SAFETY: `stage` wrote each box that a use has the number of.
            part => unsafe { self.lists().1.add(part as usize).read() },
        };
        Use { resource, rect, mode: brief.mode() }
    }

    #[inline]
    pub(crate) fn args(&self) -> &[u8] {
        let bytes = self.len(2) * size_of::<u64>();
        // SAFETY: `stage` wrote that many, and the trailer lasts.
        unsafe { slice::from_raw_parts(self.lists().2.as_ptr().cast(), bytes) }
    }
}

impl Uses for Staged {
    #[inline]
    fn each(&self, visit: &mut impl FnMut(Use)) {
        self.uses().iter().for_each(|&brief| visit(self.expand(brief)));
    }
}

impl UseList for Staged {
    #[inline(always)]
    fn get(&self, position: usize) -> Use {
        self.expand(self.uses()[position])
    }
}
