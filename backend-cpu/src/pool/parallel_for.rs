//! Loops, cut in halves by `join`.

use super::{Spawner, shared::Shared};
use std::ops::Range;

/// How many pieces a loop is cut into for each thread. A piece that is stolen shows that a thread
/// ran out of work, so it is cut into at least as many again.
const PIECES: usize = 4;

impl Spawner {
    /// Calls `body` for each index, in parallel, and returns when all calls have.
    ///
    /// # Panics
    ///
    /// If `body` panics, the rest of that piece is skipped, the others run, and then this panics.
    /// The same holds for the other loops.
    #[inline]
    pub fn parallel_for(&self, indices: Range<usize>, body: impl Fn(usize) + Sync) {
        self.parallel_for_ranges(indices, 1, |piece| piece.for_each(&body));
    }

    /// Cuts `indices` into pieces of at least `min_len`, and calls `body` for each, in parallel.
    ///
    /// No piece is empty, and a range shorter than `min_len` is one piece. Where the cuts fall
    /// depends on timing.
    #[inline]
    pub fn parallel_for_ranges(
        &self,
        indices: Range<usize>,
        min_len: usize,
        body: impl Fn(Range<usize>) + Sync,
    ) {
        Loop::run(&self.shared, indices, min_len, body);
    }

    /// Calls `body` with each item and its index, in parallel.
    #[inline]
    pub fn parallel_for_each<T: Send>(&self, items: &mut [T], body: impl Fn(usize, &mut T) + Sync) {
        self.parallel_for_slices(items, 1, |start, piece| {
            (start..).zip(piece).for_each(|(index, item)| body(index, item));
        });
    }

    /// Cuts `items` as [`parallel_for_ranges`](Self::parallel_for_ranges) does, and calls `body`
    /// with the index where each piece starts, and the piece.
    ///
    /// A piece cannot be kept:
    ///
    /// ```compile_fail,E0521
    /// # let pool = hairspring_cpu::pool::Pool::new().unwrap();
    /// let kept = std::sync::Mutex::new(Vec::new());
    /// pool.parallel_for_slices(&mut [0; 8], 1, |_, piece| kept.lock().unwrap().push(piece));
    /// ```
    #[inline]
    pub fn parallel_for_slices<T: Send>(
        &self,
        items: &mut [T],
        min_len: usize,
        body: impl Fn(usize, &mut [T]) + Sync,
    ) {
        Loop::run(&self.shared, (0, items), min_len, |(start, piece)| body(start, piece));
    }
}

/// A part of a loop.
trait Piece: Send + Sized {
    fn len(&self) -> usize;
    fn split_at(self, len: usize) -> (Self, Self);
}

impl Piece for Range<usize> {
    fn len(&self) -> usize {
        ExactSizeIterator::len(self)
    }

    fn split_at(self, len: usize) -> (Self, Self) {
        (self.start..self.start + len, self.start + len..self.end)
    }
}

impl<T: Send> Piece for (usize, &mut [T]) {
    fn len(&self) -> usize {
        self.1.len()
    }

    fn split_at(self, len: usize) -> (Self, Self) {
        let (start, items) = self;
        let (left, right) = items.split_at_mut(len);
        ((start, left), (start + len, right))
    }
}

struct Loop<'a, F> {
    shared: &'a Shared,
    min_len: usize,
    body: F,
}

impl<'a, F: Sync> Loop<'a, F> {
    #[inline]
    fn run<P: Piece>(shared: &'a Shared, whole: P, min_len: usize, body: F)
    where
        F: Fn(P),
    {
        let min_len = min_len.max(1);
        let pieces = match shared.workers {
            0 => 1,
            workers => PIECES * (workers + 1),
        };
        if whole.len() > 0 {
            Self { shared, min_len, body }.divide(whole, pieces);
        }
    }

    fn divide<P: Piece>(&self, piece: P, pieces: usize)
    where
        F: Fn(P),
    {
        let half = piece.len() / 2;
        if pieces < 2 || half < self.min_len {
            return (self.body)(piece);
        }
        let (left, right) = piece.split_at(half);
        let pieces = pieces.div_ceil(2);
        self.shared.join(
            move || self.divide(left, pieces),
            move |stolen| self.divide(right, if stolen { pieces.max(PIECES) } else { pieces }),
        );
    }
}
