//! Submitting a kernel, and running its chunks.

use super::{
    Accesses, Data,
    check::check,
    chunked::{Chunk, Chunked},
    mapper::{Geometry, Preparation, Reach},
    split::Split,
};
use crate::{
    Outcome, Queue, Result, Scope,
    data::{Use, Uses},
    failure::{Cause, catch},
    name::Name,
    queue::{Runner, Station, Task, stage},
};
use hairspring_core::Rect;
use std::{
    alloc::Layout,
    ops::Range,
    ptr::NonNull,
    sync::{Mutex, PoisonError},
};

/// The indices that a kernel runs over: a length or a shape, a range, an array of ranges, or a box.
pub trait Space<const N: usize> {
    /// The indices, as a box.
    fn rect(self) -> Rect<N>;
}

macro_rules! spaces {
    ($([$($generics:tt)*] $space:ty, $axes:tt, $rect:expr;)*) => {$(
        impl<$($generics)*> Space<$axes> for $space {
            #[inline]
            fn rect(self) -> Rect<$axes> {
                $rect(self)
            }
        }
    )*};
}
spaces! {
    [] usize, 1, |len| Rect::of_shape([len]);
    [] Range<usize>, 1, Rect::from;
    [const N: usize] [usize; N], N, Rect::of_shape;
    [const N: usize] [Range<usize>; N], N, Rect::from;
    [const N: usize] Rect<N>, N, Rect::from;
}

/// A kernel that has its range and accesses, and waits for its options and its closure.
#[derive(Debug)]
#[must_use = "nothing is submitted until `run`"]
pub struct Launch<'q, Q, A, const N: usize> {
    pub(crate) target: &'q mut Q,
    pub(crate) options: Options<A, N>,
}

#[derive(Debug)]
pub(crate) struct Options<A, const N: usize> {
    name: Name,
    range: Rect<N>,
    accesses: A,
    granularity: [usize; N],
    chunks: Option<usize>,
}

impl<B> Queue<B> {
    /// Begins a [kernel](crate::kernel) over a range of one to three dimensions.
    ///
    /// ```
    /// let mut q = hairspring::Runtime::new()?.queue();
    /// let (signal, slope) = (q.buffer_from(5, &[0, 1, 4, 9, 16])?, q.buffer::<i32, 1>(5)?);
    /// q.kernel(1..4, (signal.read().neighborhood([1]), slope.write()))
    ///     .run(|chunk, (signal, mut slope)| {
    ///         for i in chunk.range(0) {
    ///             slope[i] = (signal[i + 1] - signal[i - 1]) / 2;
    ///         }
    ///     })?;
    /// assert_eq!(q.read(&slope)?, [0, 2, 4, 6, 0]);
    /// # Ok::<(), hairspring::Error>(())
    /// ```
    #[inline]
    #[track_caller]
    pub fn kernel<const N: usize, A: Accesses<N>>(
        &mut self,
        range: impl Space<N>,
        accesses: A,
    ) -> Launch<'_, Self, A, N> {
        let name = self.station.take_name();
        Launch::new(self, name, range.rect(), accesses)
    }
}

impl<'q, Q, A, const N: usize> Launch<'q, Q, A, N> {
    #[inline]
    pub(crate) fn new(target: &'q mut Q, name: Name, range: Rect<N>, accesses: A) -> Self {
        const { assert!(1 <= N && N <= 3, "a kernel has one to three axes") };
        Self {
            target,
            options: Options { name, range, accesses, granularity: [1; N], chunks: None },
        }
    }

    /// Cuts the range only at multiples of these lengths from its start.
    #[inline]
    pub fn granularity(mut self, lengths: [usize; N]) -> Self {
        self.options.granularity = lengths;
        self
    }

    /// Cuts the range into no more than this many chunks, and never more than 1,024. The default is
    /// 16, rising to 64 for large ranges. With one, the kernel is not split.
    #[inline]
    pub fn chunks(mut self, most: usize) -> Self {
        self.options.chunks = Some(most);
        self
    }
}

impl<'env, A: Accesses<N>, const N: usize> Launch<'_, Scope<'env>, A, N> {
    /// Submits the kernel. The closure is called once for each chunk, with its indices and its data.
    ///
    /// If chunks fail, the kernel fails with the error of the first in the range.
    #[inline]
    pub fn run<R: Outcome>(
        self,
        body: impl Fn(Rect<N>, Data<'_, A, N>) -> R + Send + Sync + 'env,
    ) -> Result {
        let station = &mut **self.target.station;
        let mut table = std::mem::take(&mut station.mapped);
        let submitted = self.options.prepare(station, &mut table).and_then(|(name, prepared)| {
            let task = Task::new(name, move |kernel: &Prepared<A::Chunked>, turn| {
                // SAFETY: it is the kernel's turn, and the runner has the scratch that it asks for.
                Runner::at(turn, kernel.scratch_bytes, |runner| unsafe {
                    kernel.run(runner, &body)
                })
            });
            let make = |trailer| {
                // SAFETY: the trailer has the table's layout.
                let table = unsafe { stage(&table, trailer) };
                (Prepared { table, ..prepared }, task)
            };
            // SAFETY: `prepare` checked the uses, and a scope waits for its tasks before `'env` ends.
            unsafe { station.append(name, Layout::for_value(&*table), make) }
        });
        station.mapped = table;
        submitted.and_then(|_| station.publish())
    }
}

impl<A: Accesses<N>, const N: usize> Options<A, N> {
    /// Splits the range, maps the chunks and checks the boxes. The result refers to `table`.
    #[inline]
    pub(crate) fn prepare(
        self,
        station: &mut Station,
        table: &mut Vec<Rect>,
    ) -> Result<(Name, Prepared<A::Chunked>)> {
        let granularity = Rect::of_shape(self.granularity).to_3d().end;
        let split = Split::new(self.range.to_3d(), granularity, self.chunks);
        table.clear();
        let mut preparation = Preparation { split, table, scratch_bytes: 0 };
        let accesses = self.accesses.prepare(&mut preparation);
        let scratch_bytes = preparation.scratch_bytes;

        station.reaches.clear();
        accesses.each(&mut |reach| station.reaches.push(reach));
        check(self.name, &station.permit, Geometry { split: &split, table }, &station.reaches)?;
        Ok((self.name, Prepared { accesses, split, table: NonNull::from(&**table), scratch_bytes }))
    }
}

/// A kernel that has passed its checks, with no closure.
#[derive(Clone, Copy)]
pub(crate) struct Prepared<C> {
    accesses: C,
    split: Split,
    /// Whoever keeps the kernel keeps this alive.
    table: NonNull<[Rect]>,
    pub(crate) scratch_bytes: usize,
}

// SAFETY: the table is only read.
unsafe impl<C: Chunked> Send for Prepared<C> {}
// SAFETY: as for `Send`.
unsafe impl<C: Chunked> Sync for Prepared<C> {}

/// The scratch memory of a running kernel. Its chunks use disjoint parts of it.
struct SharedScratch(NonNull<u8>);

// SAFETY: see the type.
unsafe impl Sync for SharedScratch {}

impl<C: Chunked> Prepared<C> {
    #[inline]
    fn table(&self) -> &[Rect] {
        // SAFETY: see the field.
        unsafe { self.table.as_ref() }
    }

    /// # Safety
    ///
    /// It is the kernel's turn, and the runner has `scratch_bytes` of scratch.
    #[inline]
    pub(crate) unsafe fn run<const N: usize, R: Outcome>(
        &self,
        runner: Runner<'_>,
        body: &(impl Fn(Rect<N>, C::Data<'_>) -> R + Sync),
    ) -> Result<(), Cause> {
        let scratch = &SharedScratch(runner.scratch);
        let first_failure = Mutex::new(None::<(usize, Cause)>);
        runner.team.for_each(self.split.len(), &|index| {
            let chunk = Chunk {
                rect: self.split.chunk(index),
                index,
                table: self.table(),
                scratch: { scratch }.0,
            };
            let run = || {
                // SAFETY: the caller's promise, and a team gives out each index once.
                let data = unsafe { self.accesses.data(&chunk) };
                body(Rect::from_3d(&chunk.rect), data).into_result()
            };
            if let Err(cause) = catch(run) {
                let mut first = first_failure.lock().unwrap_or_else(PoisonError::into_inner);
                if first.as_ref().is_none_or(|first| index < first.0) {
                    *first = Some((index, cause));
                }
            }
        });
        if let Some((_, cause)) = first_failure.into_inner().unwrap_or_else(PoisonError::into_inner)
        {
            return Err(cause);
        }
        // SAFETY: every chunk has had its data, and is done.
        unsafe { self.accesses.conclude(self.split.len(), runner.scratch) };
        Ok(())
    }
}

impl<C: Chunked> Uses for Prepared<C> {
    #[inline]
    fn each(&self, visit: &mut impl FnMut(Use)) {
        let geometry = Geometry { split: &self.split, table: self.table() };
        self.accesses.each(&mut |reach: Reach| reach.overall(geometry).for_each(&mut *visit));
    }
}
