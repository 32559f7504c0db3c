//! Loops that have results: one for each index, or one in all.

use super::{
    Spawner,
    divide::{Items, halves},
};
use crate::Vectors;
use std::{
    mem::{self, ManuallyDrop, MaybeUninit},
    ops::Range,
    ptr, slice,
};

/// A reduction has up to this many runs, for nothing is known of what an index costs.
const RUNS: usize = 64;

/// It has more where they would be longer than this, or than twice this if the length is uneven.
const LONG_RUN: usize = 4096;

/// A shorter run gains less from wide vectors than it costs to call them.
const WIDE_RUN: usize = 64;

impl Spawner {
    /// Calls `map` for each index, in parallel, and returns the results in order.
    ///
    /// ```
    /// let pool = hairspring_cpu::pool::Pool::new()?;
    /// assert_eq!(pool.parallel_map(1..4, |i| "x".repeat(i)), ["x", "xx", "xxx"]);
    /// # Ok::<(), std::io::Error>(())
    /// ```
    #[inline]
    pub fn parallel_map<T: Send>(
        &self,
        indices: Range<usize>,
        map: impl Fn(usize) -> T + Sync,
    ) -> Vec<T> {
        let len = indices.len();
        let mut results = Vec::<T>::with_capacity(len);
        let room = Room { first: indices.start, items: Items(results.as_mut_ptr()) };
        // SAFETY: the pieces are disjoint, and lie within the range that there is room for.
        let fill = |piece| unsafe { room.fill(piece, &map) };
        mem::forget(self.shared.divide(indices, 1, fill, Made::and));
        // SAFETY: nothing has panicked, so every piece has filled its items, and none has been dropped.
        unsafe { results.set_len(len) };
        results
    }

    /// Calls `map` for each index, in parallel, and combines the results. With no indices, it
    /// returns `empty`.
    ///
    /// `combine` is given its values in the order of their indices, so it need not be commutative.
    /// How they are grouped depends on the length of the range alone: a sum of floats has the same
    /// bits on any number of threads.
    ///
    /// ```
    /// let (pool, samples) = (hairspring_cpu::pool::Pool::new()?, [3.0_f32, -4.0]);
    /// let energy = pool.parallel_reduce(0..2, 0.0, |i| samples[i] * samples[i], |a, b| a + b);
    /// assert_eq!(energy, 25.0);
    /// # Ok::<(), std::io::Error>(())
    /// ```
    #[inline]
    pub fn parallel_reduce<T: Send>(
        &self,
        indices: Range<usize>,
        empty: T,
        map: impl Fn(usize) -> T + Sync,
        combine: impl Fn(T, T) -> T + Sync,
    ) -> T {
        let min_len = indices.len().div_ceil(RUNS).clamp(1, LONG_RUN);
        let body = |piece| reduce(piece, min_len, &map, &combine);
        self.shared.divide(indices, min_len, body, &combine).unwrap_or(empty)
    }
}

/// Goes on halving a piece where the threads have left off, so that it does not matter where that was.
fn reduce<T>(
    piece: Range<usize>,
    min_len: usize,
    map: &impl Fn(usize) -> T,
    combine: &impl Fn(T, T) -> T,
) -> T {
    let part = |part| reduce(part, min_len, map, combine);
    let fold = |run: Range<usize>| (run.start + 1..run.end).map(map).fold(map(run.start), combine);
    match halves(&piece, min_len) {
        Some((left, right)) => combine(part(left), part(right)),
        None if min_len < WIDE_RUN => fold(piece),
        None => Vectors::detect().call(&fold, piece),
    }
}

/// The place for the results of the indices from `first` on.
struct Room<T> {
    first: usize,
    items: Items<T>,
}

impl<T> Room<T> {
    /// # Safety
    ///
    /// There is room for these indices, which outlasts the result and which nothing else uses.
    #[inline]
    unsafe fn fill(&self, piece: Range<usize>, map: &impl Fn(usize) -> T) -> Made<T> {
        let own = self.items.part(piece.start - self.first..piece.end - self.first);
        let mut made = Made { start: own.cast(), len: 0 };
        // SAFETY: the caller's promise.
        let room = unsafe { slice::from_raw_parts_mut(own.cast(), own.len()) };
        write_each(room, piece, map, &mut made.len);
        made
    }
}

/// Only as arguments of a function of their own are these known not to alias what `map` reads.
#[inline(never)]
fn write_each<T>(
    room: &mut [MaybeUninit<T>],
    indices: Range<usize>,
    map: &impl Fn(usize) -> T,
    count: &mut usize,
) {
    let mut write = |(done, (place, index)): (usize, (&mut MaybeUninit<T>, usize))| {
        // A count that a panic could need would keep the loop from being vectorised.
        if mem::needs_drop::<T>() {
            *count = done;
        }
        place.write(map(index));
    };
    // After a first call, the compiler knows that what `map` borrows can be loaded once for all.
    let mut places = room.iter_mut().zip(indices).enumerate();
    places.next().into_iter().for_each(&mut write);
    places.for_each(write);
    *count = room.len();
}

/// Results that lie side by side in a [`Room`]. If the loop panics, this drops them.
struct Made<T> {
    start: *mut T,
    len: usize,
}

// SAFETY: it owns the results.
unsafe impl<T: Send> Send for Made<T> {}

impl<T> Made<T> {
    /// Takes on those that come right after.
    #[inline]
    fn and(mut self, next: Self) -> Self {
        self.len += ManuallyDrop::new(next).len;
        self
    }
}

impl<T> Drop for Made<T> {
    fn drop(&mut self) {
        // SAFETY: they have been written, and are ours.
        unsafe { ptr::slice_from_raw_parts_mut(self.start, self.len).drop_in_place() };
    }
}
