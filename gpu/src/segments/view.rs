//! Views as the kernels see them: four axes that number the rows, and one along each row.

use super::format::VIEW_WORDS;
use hairspring_core::{
    backend::Fault,
    ops::{Memory, Precision, View},
};
use std::array;

/// The axis along a row.
pub const INNER: usize = 4;

pub type Shape = [u32; INNER + 1];

/// For each axis, the one that it was.
pub type Order = [usize; INNER + 1];

pub const UNSORTED: Order = [0, 1, 2, 3, 4];

/// In elements. An axis of length one has a stride of zero, so that equal views compare equal.
pub type Strides = [i32; INNER + 1];

/// Kernels index with 32 bits, so no count of elements, nor distance between two, is greater.
const MOST_ELEMENTS: usize = i32::MAX as usize;

/// A shape whose elements a kernel can count. An empty one counts as its other axes do.
pub fn checked(shape: [usize; INNER + 1]) -> Result<Shape, Fault> {
    let elements = shape.into_iter().fold(1, |count, len| len.max(1).saturating_mul(count));
    if elements > MOST_ELEMENTS { Err(Fault::Unsupported) } else { Ok(shape.map(|len| len as u32)) }
}

/// The strides of a row-major array.
pub fn dense(shape: Shape) -> Strides {
    let after = |axis: usize| shape[axis + 1..].iter().product::<u32>().cast_signed();
    array::from_fn(|axis| if shape[axis] > 1 { after(axis) } else { 0 })
}

/// A view that waits for a launch to say where its memory is.
#[derive(Clone, Copy, Debug)]
pub struct Relative {
    pub memory: Memory,
    /// With addresses that count from the start of `memory`.
    pub view: Placed,
}

impl Relative {
    /// `view`, with these strides over `shape`.
    pub fn new(
        view: &View,
        precision: Precision,
        shape: Shape,
        strides: [isize; INNER + 1],
    ) -> Result<Self, Fault> {
        let address = (view.offset * precision.bytes()) as u64;
        Ok(Self { memory: view.memory, view: Placed::new(address, precision, shape, strides)? })
    }
}

/// A view of device memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct Placed {
    /// Of the element at index zero.
    pub address: u64,
    pub strides: Strides,
    pub span: Span,
}

impl Placed {
    pub fn new(
        address: u64,
        precision: Precision,
        shape: Shape,
        strides: [isize; INNER + 1],
    ) -> Result<Self, Fault> {
        let (mut before, mut after) = (0_usize, 0_usize);
        for (len, stride) in shape.into_iter().zip(strides) {
            let side = if stride < 0 { &mut before } else { &mut after };
            let reach = stride.unsigned_abs().saturating_mul(len.saturating_sub(1) as usize);
            *side = side.saturating_add(reach);
        }
        if before.saturating_add(after) >= MOST_ELEMENTS {
            return Err(Fault::Unsupported);
        }
        let bytes = |elements: usize| elements as u64 * precision.bytes() as u64;
        let strides = array::from_fn(|axis| if shape[axis] > 1 { strides[axis] as i32 } else { 0 });
        let (start, end) = (address - bytes(before), address + bytes(after + 1));
        let comb = Comb::of(shape, strides, precision).unwrap_or_default();
        Ok(Self { address, strides, span: Span { start, end, comb } })
    }

    #[inline]
    pub fn moved(&self, bytes: u64) -> Self {
        let span = Span { start: self.span.start + bytes, end: self.span.end + bytes, ..self.span };
        Self { address: self.address + bytes, strides: self.strides, span }
    }

    /// Whether both have the same element at each index.
    #[inline]
    pub fn is(&self, other: &Self) -> bool {
        self.address == other.address && self.strides == other.strides
    }

    /// Whether each of its rows holds all of the same row of another view. The rows of both are
    /// numbered alike, and have one length unless either has a single index.
    pub fn holds_rows_of(&self, other: &Self) -> bool {
        self.address == other.address
            && self.strides[..INNER] == other.strides[..INNER]
            && [0, self.strides[INNER]].contains(&other.strides[INNER])
    }

    /// Its place in a list.
    #[inline]
    pub fn words(&self, register: u8) -> [u32; VIEW_WORDS] {
        let [a, b, c, d, inner] = self.strides.map(i32::cast_unsigned);
        [self.address as u32, (self.address >> 32) as u32, inner, register.into(), a, b, c, d]
    }
}

/// The addresses from a view's first byte to just past its last.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    start: u64,
    end: u64,
    comb: Comb,
}

impl Span {
    #[inline]
    pub fn overlaps(&self, other: &Self) -> bool {
        self.start < other.end && other.start < self.end
    }

    /// Whether they may share a byte. Two sets of columns of one array overlap, but need not meet.
    #[inline]
    pub fn meets(&self, other: &Self) -> bool {
        let is_solid = self.comb.pitch == 0 && other.comb.pitch == 0;
        self.overlaps(other) && (is_solid || !self.interleaves(other))
    }

    #[cold]
    fn interleaves(&self, other: &Self) -> bool {
        let pitch = self.comb.pitch.max(other.comb.pitch);
        let tooth = |&Self { start, end, comb }| match comb.pitch == pitch {
            true => comb.tooth.into(),
            false => end - start,
        };
        let (first, second) = if self.start < other.start { (self, other) } else { (other, self) };
        let shift = (second.start - first.start) % u64::from(pitch);
        tooth(first) <= shift && shift + tooth(second) <= pitch.into()
    }
}

/// Of every `pitch` bytes of a span, only the first `tooth` are the view's. Zeros promise nothing.
#[derive(Clone, Copy, Debug, Default)]
struct Comb {
    pitch: u32,
    tooth: u32,
}

impl Comb {
    /// The one that leaves out a view's innermost gaps, if they are evenly spaced.
    fn of(shape: Shape, strides: Strides, precision: Precision) -> Option<Self> {
        let mut axes: [_; INNER + 1] = array::from_fn(|n| (strides[n].unsigned_abs(), shape[n]));
        axes.sort_unstable();
        let mut tooth = 1;
        for (axis, &(pitch, len)) in axes.iter().enumerate() {
            if pitch > tooth {
                let is_even = axes[axis..].iter().all(|(stride, _)| stride.is_multiple_of(pitch));
                let bytes = |elements: u32| elements.checked_mul(precision.bytes() as u32);
                return is_even.then_some(Self { pitch: bytes(pitch)?, tooth: bytes(tooth)? });
            }
            tooth += pitch * len.saturating_sub(1);
        }
        None
    }
}

/// What a pass does with a view. It reads before it writes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Access<V = Placed> {
    pub view: V,
    pub reads: bool,
    pub writes: bool,
}

impl Access {
    /// Whether the order of the two may matter.
    #[inline]
    pub fn clashes(&self, other: &Self) -> bool {
        (self.writes || other.writes) && self.view.span.meets(&other.view.span)
    }

    /// Whether two accesses to the same bands can clash only within a row. No two rows of a view that
    /// is written share an element.
    pub fn keeps_to_rows(&self, other: &Self) -> bool {
        let holds =
            |outer: &Self, inner: &Self| outer.writes && outer.view.holds_rows_of(&inner.view);
        !self.clashes(other) || holds(self, other) || holds(other, self)
    }
}

impl<V> Access<V> {
    pub fn read(view: V) -> Self {
        Self { view, reads: true, writes: false }
    }

    pub fn write(view: V) -> Self {
        Self { view, reads: false, writes: true }
    }
}
