//! Reductions: each chunk accumulates on its own, and the partial results are combined in order.

use super::{
    chunked::{Chunk, Chunked, Prepare, Reductions},
    mapper::{Mapping, Preparation, Reach},
};
use crate::{
    Element, ViewMut,
    access::{BufferAccess, Overwrite, Whole, Write, sealed::Intent},
    cluster::Folding,
    data::{ResourceRef, Use},
    queue::Scratch,
};
use hairspring_core::{Mode, Rect, backend};
use std::{
    alloc::Layout,
    any::TypeId,
    marker::PhantomData,
    mem::MaybeUninit,
    ops::{Add, Mul},
    ptr::NonNull,
};

/// An associative way to combine values. It need not be commutative.
pub trait Operator<T>: Copy + Send + Sync + 'static {
    /// The value that changes nothing when combined with another.
    fn identity(&self) -> T;

    /// Combines two values, of which `first` comes earlier in the kernel's range.
    fn combine(&self, first: T, second: T) -> T;
}

/// Adds. Integers wrap round, on the CPU as on devices.
#[derive(Clone, Copy, Debug)]
pub struct Sum;

/// Multiplies. Integers wrap round, on the CPU as on devices.
#[derive(Clone, Copy, Debug)]
pub struct Product;

/// Keeps the least, or a NaN.
#[derive(Clone, Copy, Debug)]
pub struct Min;

/// Keeps the greatest, or a NaN.
#[derive(Clone, Copy, Debug)]
pub struct Max;

/// Any operator, from its identity and its function: `Fold(0, |a, b| a ^ b)`.
#[derive(Clone, Copy, Debug)]
pub struct Fold<T, F: Fn(T, T) -> T>(pub T, pub F);

impl<T: Element, F: Fn(T, T) -> T + Copy + Send + Sync + 'static> Operator<T> for Fold<T, F> {
    #[inline]
    fn identity(&self) -> T {
        self.0
    }

    #[inline]
    fn combine(&self, first: T, second: T) -> T {
        self.1(first, second)
    }
}

macro_rules! operators {
    ($least:ident, $greatest:ident, $add:ident, $mul:ident: $($number:ty)*) => {$(
        operators!(Sum for $number, 0 as $number, |a, b| a.$add(b));
        operators!(Product for $number, 1 as $number, |a, b| a.$mul(b));
        operators!(Min for $number, <$number>::$greatest, |a, b| if a <= b || a.partial_cmp(&a).is_none() { a } else { b });
        operators!(Max for $number, <$number>::$least, |a, b| if a >= b || a.partial_cmp(&a).is_none() { a } else { b });
    )*};
    ($operator:ident for $number:ty, $identity:expr, |$a:ident, $b:ident| $combined:expr) => {
        impl Operator<$number> for $operator {
            #[inline]
            fn identity(&self) -> $number {
                $identity
            }

            #[inline]
            fn combine(&self, $a: $number, $b: $number) -> $number {
                $combined
            }
        }
    };
}
operators!(MIN, MAX, wrapping_add, wrapping_mul: u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);
operators!(NEG_INFINITY, INFINITY, add, mul: f32 f64);

/// The operator that devices know an `O` as.
fn built_in<O: 'static>() -> Option<backend::Operator> {
    let known = [
        (TypeId::of::<Sum>(), backend::Operator::Sum),
        (TypeId::of::<Product>(), backend::Operator::Product),
        (TypeId::of::<Min>(), backend::Operator::Min),
        (TypeId::of::<Max>(), backend::Operator::Max),
    ];
    known.into_iter().find_map(|(id, operator)| (id == TypeId::of::<O>()).then_some(operator))
}

/// One chunk's share of a reduction.
#[derive(Debug)]
pub struct Accumulator<'a, T, O> {
    partial: &'a mut [T],
    operator: O,
}

impl<T: Copy, O: Operator<T>> Accumulator<'_, T, O> {
    /// Combines a value into the first element of the result, which for a scalar is the only one.
    #[inline]
    #[track_caller]
    pub fn add(&mut self, value: T) {
        self.add_at(0, value);
    }

    /// Combines a value into one element of the result, counted from the start of its box.
    #[inline]
    #[track_caller]
    pub fn add_at(&mut self, index: usize, value: T) {
        self.partial[index] = self.operator.combine(self.partial[index], value);
    }
}

/// The region that [`BufferAccess::reduce`] declares.
#[derive(Clone, Copy, Debug)]
pub struct Reduce<O>(Rect<1>, O);

/// A mode that a reduction can have.
pub trait Writes: Intent {}

impl Writes for Write {}
impl Writes for Overwrite {}

/// A region that a reduction can have.
pub trait Target {
    fn rect(self, resource: ResourceRef) -> Rect<1>;
}

impl Target for Whole {
    fn rect(self, resource: ResourceRef) -> Rect<1> {
        Rect::of_shape(resource.shape())
    }
}

impl Target for Rect<1> {
    fn rect(self, _: ResourceRef) -> Rect<1> {
        self
    }
}

impl<'a, T: Element, M: Writes, R: Target> BufferAccess<'a, T, 1, M, R> {
    /// For a kernel: each chunk is given an [`Accumulator`], and the buffer or box gets what they
    /// all add up to. After `write()` its old contents count too; after `overwrite()` they do not.
    ///
    /// Every chunk has its own copy of the result. So with a large one the range is cut into fewer,
    /// down to four, unless you ask for [more](super::Launch::chunks).
    ///
    /// ```
    /// use hairspring::kernel::Sum;
    ///
    /// let mut q = hairspring::Runtime::new()?.queue();
    /// let (values, total) = (q.buffer_from(4, &[1, 2, 3, 4])?, q.buffer::<i32, 1>(1)?);
    /// q.kernel(4, (values.read(), total.overwrite().reduce(Sum)))
    ///     .run(|_, (values, mut total)| total.add(values.as_slice().iter().sum()))?;
    /// assert_eq!(q.read(&total)?, [10]);
    /// # Ok::<(), hairspring::Error>(())
    /// ```
    pub fn reduce<O: Operator<T>>(self, operator: O) -> BufferAccess<'a, T, 1, M, Reduce<O>> {
        const { assert!(align_of::<T>() <= Scratch::ALIGNMENT) };
        let resource = self.0.resource;
        BufferAccess::new(resource, Reduce(self.0.region.rect(resource), operator))
    }
}

/// A reduction, and where in the scratch its chunks' partial results lie.
#[derive(Clone, Copy, Debug)]
pub struct Reduction<T, O> {
    resource: ResourceRef,
    rect: Rect<1>,
    mode: Mode,
    operator: O,
    offset: usize,
    stride: usize,
    element: PhantomData<T>,
}

impl<T: Element, const N: usize, M: Writes, O: Operator<T>> Prepare<N>
    for BufferAccess<'_, T, 1, M, Reduce<O>>
{
    type Chunked = Reduction<T, O>;

    #[inline]
    fn partials(&self) -> usize {
        self.0.region.0.len()
    }

    fn prepare(self, preparation: &mut Preparation<'_>) -> Self::Chunked {
        let (resource, Reduce(rect, operator)) = (self.0.resource, self.0.region);
        let stride =
            rect.len().saturating_mul(size_of::<T>()).checked_next_multiple_of(Scratch::ALIGNMENT);
        let (offset, stride) = (preparation.scratch_bytes, stride.unwrap_or(usize::MAX));
        preparation.scratch_bytes =
            offset.saturating_add(stride.saturating_mul(preparation.split.len()));
        Reduction { resource, rect, mode: M::MODE, operator, offset, stride, element: PhantomData }
    }
}

impl<T, O> Reduction<T, O> {
    /// # Safety
    ///
    /// The scratch is as large as `prepare` asked, and the kernel has such a chunk.
    #[inline]
    unsafe fn partial<E>(&self, scratch: NonNull<u8>, chunk: usize) -> NonNull<[E]> {
        // SAFETY: the caller's promise.
        NonNull::slice_from_raw_parts(
            unsafe { scratch.add(self.offset + chunk * self.stride) }.cast(),
            self.rect.len(),
        )
    }
}

impl<T: Element, O: Operator<T>> Chunked for Reduction<T, O> {
    type Data<'t> = Accumulator<'t, T, O>;

    #[inline]
    fn each(&self, visit: &mut impl FnMut(Reach)) {
        visit(Reach {
            resource: self.resource,
            mode: self.mode,
            mapping: Mapping::Reduced(self.rect.to_3d(), built_in::<O>()),
        });
    }

    #[inline]
    unsafe fn data<'t>(&self, chunk: &Chunk<'_>) -> Self::Data<'t> {
        // SAFETY: this part of the scratch is this chunk's alone, and is filled before it is read.
        let partial = unsafe {
            let partial = self.partial::<MaybeUninit<T>>(chunk.scratch, chunk.index).as_mut();
            partial.fill(MaybeUninit::new(self.operator.identity()));
            partial.assume_init_mut()
        };
        Accumulator { partial, operator: self.operator }
    }

    unsafe fn conclude(&self, chunks: usize, scratch: NonNull<u8>) {
        // SAFETY: the box was checked, no other access overlaps it, and it is the kernel's turn.
        let mut result = unsafe { ViewMut::<T, 1>::new(&self.resource, self.rect) };
        let result = result.as_mut_slice();
        if self.mode == Mode::Overwrite {
            result.fill(self.operator.identity());
        }
        for chunk in 0..chunks {
            // SAFETY: `data` filled it, and the chunk is done with it.
            let partial = unsafe { self.partial::<T>(scratch, chunk).as_ref() };
            for (result, &partial) in result.iter_mut().zip(partial) {
                *result = self.operator.combine(*result, partial);
            }
        }
    }

    fn reductions(&mut self, visit: Reductions<'_>) {
        let result = Use { resource: self.resource, rect: self.rect.to_3d(), mode: self.mode };
        let (operator, layout) = (NonNull::from(&self.operator).cast(), Layout::new::<O>());
        visit(&mut self.mode, (result, Folding { operator, layout, fold: fold::<T, O> }));
    }
}

/// # Safety
///
/// `operator` is an `O`.
unsafe fn fold<T: Element, O: Operator<T>>(operator: NonNull<u8>, results: &mut [u8], more: &[u8]) {
    // SAFETY: the caller's promise.
    let operator = unsafe { operator.cast::<O>().as_ref() };
    let more = more.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned);
    for (result, more) in bytemuck::cast_slice_mut(results).iter_mut().zip(more) {
        *result = operator.combine(*result, more);
    }
}
