//! Combining what several devices have accumulated.

use crate::kernel::{self, Max, Min};
use hairspring_core::backend::{Binding, Block, Element, Operator};
use std::{
    num::Wrapping,
    ops::{Add, Mul},
    ptr::NonNull,
};

/// Combines rows of partial results, each as long as the result, into it.
///
/// # Safety
///
/// Both are boxes of buffers of `element` on the host, with one axis. Nothing writes the first or
/// touches the second meanwhile.
pub(super) unsafe fn reduce(
    element: Element,
    operator: Operator,
    partials: &Binding,
    result: &Binding,
    keeps_old: bool,
) {
    macro_rules! by_element {
        ($($variant:ident $number:ty => $arithmetic:expr, $plain:expr;)*) => {
            match element {
                $(Element::$variant => {
                    let combine = |a: $number, b: $number| match operator {
                        Operator::Sum => $plain(Add::add($arithmetic(a), $arithmetic(b))),
                        Operator::Product => $plain(Mul::mul($arithmetic(a), $arithmetic(b))),
                        Operator::Min => kernel::Operator::combine(&Min, a, b),
                        Operator::Max => kernel::Operator::combine(&Max, a, b),
                    };
                    // SAFETY: the caller's promise.
                    let (partials, result) = unsafe { (slice(partials).as_ref(), slice(result).as_mut()) };
                    fold(partials, result, keeps_old, combine);
                })*
                Element::Opaque(_) => unreachable!("devices accumulate only numbers"),
            }
        };
    }
    use std::convert::identity;
    by_element! {
        F32 f32 => identity, identity;
        F64 f64 => identity, identity;
        I32 i32 => Wrapping, unwrap;
        I64 i64 => Wrapping, unwrap;
        U32 u32 => Wrapping, unwrap;
        U64 u64 => Wrapping, unwrap;
    }
}

fn unwrap<T>(Wrapping(number): Wrapping<T>) -> T {
    number
}

fn fold<T: Copy>(partials: &[T], result: &mut [T], keeps_old: bool, combine: impl Fn(T, T) -> T) {
    for (index, row) in partials.chunks_exact(result.len()).enumerate() {
        for (total, &partial) in result.iter_mut().zip(row) {
            *total = if index > 0 || keeps_old { combine(*total, partial) } else { partial };
        }
    }
}

/// # Safety
///
/// The box lies within a block of the host's.
unsafe fn slice<T>(binding: &Binding) -> NonNull<[T]> {
    let Block::Host(bytes) = binding.block else {
        unreachable!("partial results are combined on the host");
    };
    // SAFETY: the caller's promise.
    let start = unsafe { bytes.cast::<u8>().add(binding.offset(binding.rect.start)) };
    NonNull::slice_from_raw_parts(start.cast(), binding.rect.len())
}
