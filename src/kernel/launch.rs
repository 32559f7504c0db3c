//! The calls that describe a kernel.

use super::{
    Accesses, Data, Kernel,
    code::Outline,
    draft::Draft,
    entry::{DeviceSide, Prepared},
    mapper::Preparation,
    portable::DeviceBody,
    split::Split,
};
use crate::{
    Outcome, Queue, Result, Scope, data::element_of, name::Name, queue::MAX_INLINE_CLOSURE,
};
use bytemuck::NoUninit;
use hairspring_core::{Rect, backend};
use std::{ops::Range, ptr::NonNull};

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

/// What a kernel can be given on a device: `()`, a number, an array, or a struct with no padding.
///
/// For a `#[repr(C)]` struct of your own, add `bytemuck` with its feature `derive`, and derive
/// [`NoUninit`]. A lone number must have the type that the kernel declares, so write `2.0_f32` for
/// an `f32`. Of anything else, only the size is checked.
#[diagnostic::on_unimplemented(
    message = "a device cannot be given `{Self}`, which is not plain data",
    note = "use an array, or a `#[repr(C)]` struct that derives `NoUninit` from `bytemuck` (feature `derive`)"
)]
pub trait Args: NoUninit {}

#[diagnostic::do_not_recommend]
impl<T: NoUninit> Args for T {}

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
    group: Option<[u32; N]>,
    is_tiled: bool,
}

/// What the closure that stands in for a missing one would fail with.
pub(crate) const NO_CPU_BODY: &str = "it has no body for the CPU";

/// What a kernel is given for devices.
#[derive(Clone, Copy)]
pub(crate) struct Bodies<'a> {
    pub(crate) kernel: &'a Kernel,
    pub(crate) args: backend::Element,
    pub(crate) has_cpu_body: bool,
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
            options: Options {
                name,
                range,
                accesses,
                granularity: [1; N],
                chunks: None,
                group: None,
                is_tiled: false,
            },
        }
    }

    /// Cuts the range only at multiples of these lengths from its start.
    #[inline]
    pub fn granularity(mut self, lengths: [usize; N]) -> Self {
        self.options.granularity = lengths;
        self
    }

    /// Cuts the range into no more than this many chunks, and never more than 1,024. The default is
    /// 16, rising to 64 for large ranges and falling to 4 for large reductions. With one, the kernel is not split.
    #[inline]
    pub fn chunks(mut self, most: usize) -> Self {
        self.options.chunks = Some(most);
        self
    }

    /// On a device, runs this many indices along each axis as one group. The default suits most.
    #[inline]
    pub fn group(mut self, lengths: [u32; N]) -> Self {
        self.options.group = Some(lengths);
        self
    }

    /// Gives several devices a tile each, cut along two axes, in place of a band along the first.
    #[inline]
    pub fn tiled(mut self) -> Self {
        self.options.is_tiled = true;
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
        self.submit(None, &[], body)
    }

    /// Submits a kernel that runs either as a closure on the CPU, as with [`run`](Self::run), or on
    /// devices, with these arguments. The two should compute the same.
    #[inline]
    pub fn run_anywhere<T: Args, R: Outcome>(
        self,
        kernel: &Kernel,
        args: T,
        body: impl Fn(Rect<N>, Data<'_, A, N>) -> R + Send + Sync + 'env,
    ) -> Result {
        let bodies = Bodies { kernel, args: element_of::<T>(), has_cpu_body: true };
        self.submit(Some(bodies), bytemuck::bytes_of(&args), body)
    }

    /// Submits a kernel that runs only on devices, with these arguments, or `()`. If the runtime has
    /// no device yet, this waits for one to be opened.
    #[inline]
    pub fn launch<T: Args>(self, kernel: &Kernel, args: T) -> Result {
        let bodies = Bodies { kernel, args: element_of::<T>(), has_cpu_body: false };
        self.submit(Some(bodies), bytemuck::bytes_of(&args), |_, _| Err(NO_CPU_BODY))
    }

    #[inline]
    fn submit<R: Outcome, F>(self, bodies: Option<Bodies<'_>>, args: &[u8], body: F) -> Result
    where
        F: Fn(Rect<N>, Data<'_, A, N>) -> R + Send + Sync + 'env,
    {
        let station = &mut **self.target.station;
        let mut table = std::mem::take(&mut station.mapped);
        let (draft, device) = self.options.prepare(&mut table, bodies);
        // SAFETY: a scope waits for its tasks before `'env` ends.
        unsafe {
            if const { size_of::<F>() > MAX_INLINE_CLOSURE } {
                draft.submit(station, device, (&table, args), Box::new(body))
            } else {
                draft.submit(station, device, (&table, args), body)
            }
        }?;
        station.mapped = table;
        Ok(())
    }
}

impl<A: Accesses<N>, const N: usize> Options<A, N> {
    /// Splits the range and maps the chunks. The result refers to `table`.
    #[inline(always)]
    pub(crate) fn prepare(
        self,
        table: &mut Vec<Rect>,
        bodies: Option<Bodies<'_>>,
    ) -> (Draft<A::Chunked>, DeviceSide) {
        let Self { name, range, accesses, granularity, chunks, group, is_tiled } = self;
        let most = chunks.unwrap_or_else(|| Split::count_for(&range.to_3d(), accesses.partials()));
        let split = Split::new(range.to_3d(), Rect::of_shape(granularity).to_3d().end, most);
        table.clear();
        let mut preparation = Preparation { split, table, scratch_bytes: 0 };
        let accesses = accesses.prepare(&mut preparation);
        let scratch_bytes = preparation.scratch_bytes;
        let (table, args) = (NonNull::from(&**table), NonNull::from(&[][..]));
        let kernel = Prepared { accesses, split, table, args, scratch_bytes };
        let device = bodies.ok_or("it has no body for devices").map(|bodies| {
            let Bodies { kernel, args, has_cpu_body } = bodies;
            let outline = Outline { axes: N as u8, group: group.map(lift), args };
            DeviceBody { kernel: kernel.clone(), outline, is_tiled, has_cpu_body }
        });
        (Draft { name, kernel, chunks }, device)
    }
}

fn lift<const N: usize>(group: [u32; N]) -> [u32; 3] {
    std::array::from_fn(|axis| (axis + N).checked_sub(3).map_or(1, |own| group[own].max(1)))
}
