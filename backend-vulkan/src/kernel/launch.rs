//! Turns a launch into dispatches.

use super::{
    BINDING_LIMIT, Compiled,
    frame::{self, View},
};
use crate::{
    arena::Scratch, context::Context, encoder::Encoder, memory::Place, pipeline::split_address,
    record::Arguments,
};
use arrayvec::ArrayVec;
use hairspring_core::{
    Rect,
    backend::{Binding, Fault},
};
use std::array;

/// The most groups that accumulate. Each visits many tiles of a chunk that is larger. It is the same
/// on every device, since the order of combining follows from it.
const ACCUMULATING_GROUPS: u32 = 1024;

/// The indices that run together.
#[derive(Clone, Copy)]
pub enum Group {
    /// A tile of this shape.
    Fixed([u32; 3]),
    /// Two to this power of them, in a tile that is fitted to each chunk, so that few are idle
    /// however narrow that is.
    Fitted(u32),
}

impl Group {
    pub fn invocations(self) -> u32 {
        match self {
            Self::Fixed(shape) => shape.into_iter().fold(1, u32::saturating_mul),
            Self::Fitted(bits) => 1 << bits,
        }
    }

    fn tile(self, chunk: [u32; 3]) -> [u32; 3] {
        /// Rows of 64 read whole cache lines; a few of them share their neighbours.
        const ROW_BITS: u32 = 6;
        match self {
            Self::Fixed(shape) => shape,
            Self::Fitted(bits) => {
                let [planes, rows, columns] = chunk.map(|len| len.next_power_of_two().ilog2());
                let spare = bits - columns.min(ROW_BITS);
                let rows = rows.min(spare);
                let planes = planes.min(spare - rows);
                [1 << planes, 1 << rows, 1 << (bits - rows - planes)]
            }
        }
    }
}

/// A chunk, and the tile that each group takes of it.
#[derive(Clone, Copy)]
struct Tiling {
    start: [u32; 3],
    shape: [u32; 3],
    tile: [u32; 3],
}

impl Compiled {
    /// Encodes a launch. One that is being recorded keeps its arguments in `recorded`.
    ///
    /// # Safety
    ///
    /// The lane computes, and the launch keeps the promises of
    /// [`submit`](hairspring_core::backend::Backend::submit).
    pub unsafe fn launch(
        &self,
        encoder: &mut Encoder<'_>,
        scratch: &mut Scratch,
        recorded: Option<&mut Arguments>,
        chunk: Rect,
        bindings: &[Binding],
        args: &[u8],
    ) -> Result<(), Fault> {
        let frame = &self.frame;
        if bindings.len() != frame.views.len() || args.len() != frame.args {
            let cause = "a launch's bindings or arguments are not its kernel's";
            return Err(encoder.context().fail(Fault::Invalid, cause));
        }
        let mut words = [0; frame::MAX_WORDS];
        for (&view, binding) in frame.views.iter().zip(bindings) {
            // SAFETY: the block is alive.
            unsafe { describe(&mut words, view, binding, encoder.context()) }?;
        }
        self.reserve_partials(&mut words, encoder, scratch)?;
        let tail = self.store_tail(&words, args, encoder, recorded)?;
        words[frame::TAIL..][..2].copy_from_slice(&split_address(tail));

        let mut pushed = frame.pushed;
        if let Some(start) = frame.pushed_args {
            bytemuck::cast_slice_mut(&mut words[start..])[..args.len()].copy_from_slice(args);
            pushed = start + args.len().div_ceil(4);
        }
        let constants = &mut words[..pushed];
        let [start, shape] = [chunk.start, chunk.shape()].map(|it| it.map(|index| index as u32));
        let tiling = Tiling { start, shape, tile: self.group.tile(shape) };
        constants[frame::GROUP] = tiling.tile.iter().rfold(0, |all, len| all << 8 | len.ilog2());
        // SAFETY: the caller's promise, and the constants are this pipeline's frame.
        unsafe {
            if frame.partials.is_empty() {
                self.visit(encoder, constants, tiling);
            } else {
                self.accumulate(encoder, constants, tiling);
            }
        }
        Ok(())
    }

    fn reserve_partials(
        &self,
        words: &mut [u32],
        encoder: &mut Encoder<'_>,
        scratch: &mut Scratch,
    ) -> Result<(), Fault> {
        let partials = self.frame.partials.iter();
        let lens = partials.map(|it| (it.view, it.accumulation.len * ACCUMULATING_GROUPS as usize));
        let bytes = lens.clone().map(|(view, len)| len * view.bytes).sum();
        let mut address = scratch.reserve(encoder.commands, bytes)?;
        for (view, len) in lens {
            words[view.address..][..2].copy_from_slice(&split_address(address));
            words[view.shape().start] = len as u32;
            address += (len * view.bytes) as u64;
        }
        Ok(())
    }

    /// Returns the tail's address, or zero if the launch needs none.
    fn store_tail(
        &self,
        words: &[u32],
        args: &[u8],
        encoder: &mut Encoder<'_>,
        recorded: Option<&mut Arguments>,
    ) -> Result<u64, Fault> {
        let frame = &self.frame;
        let spilled = &words[frame.pushed..frame.words];
        let pushes_args = args.is_empty() || frame.pushed_args.is_some() && recorded.is_none();
        if spilled.is_empty() && pushes_args {
            return Ok(0);
        }
        let mut tail = ArrayVec::<u8, { frame::MAX_TAIL_BYTES }>::new();
        tail.extend(args.iter().copied().chain([0; 3]).take(frame.spilled_at()));
        tail.extend(spilled.iter().flat_map(|word| word.to_ne_bytes()));
        let commands = &mut *encoder.commands;
        let place = match recorded {
            Some(arguments) => arguments.put(&commands.context, &tail, args.len()),
            None => commands.uploads.put(&commands.context, &tail),
        };
        Ok(place?.address)
    }

    /// Gives each tile a group, in as many dispatches as the device's limits demand.
    ///
    /// # Safety
    ///
    /// As for [`Encoder::dispatch`], but for the chunk, which this fills in.
    unsafe fn visit(&self, encoder: &mut Encoder<'_>, constants: &mut [u32], tiling: Tiling) {
        let Tiling { start, shape, tile } = tiling;
        let limits = encoder.context().abilities.limits.max_compute_work_group_count;
        let reach: [u32; 3] = array::from_fn(|axis| limits[2 - axis].saturating_mul(tile[axis]));
        let pieces = array::from_fn(|axis| shape[axis].div_ceil(reach[axis]) as usize);
        for piece in Rect::<3>::of_shape(pieces).indices() {
            let groups = array::from_fn(|axis| {
                let skipped = piece[axis] as u32 * reach[axis];
                let len = reach[axis].min(shape[axis] - skipped);
                constants[frame::START + axis] = start[axis] + skipped;
                constants[frame::SHAPE + axis] = len;
                len.div_ceil(tile[axis])
            });
            // SAFETY: the caller's promise.
            unsafe { encoder.dispatch(&self.pipeline, constants, groups) };
        }
    }

    /// Runs the kernel and then, if it took several groups, combines what each has accumulated.
    ///
    /// # Safety
    ///
    /// As for [`visit`](Self::visit).
    unsafe fn accumulate(&self, encoder: &mut Encoder<'_>, constants: &mut [u32], tiling: Tiling) {
        let Tiling { start, shape, tile } = tiling;
        constants[frame::START..][..3].copy_from_slice(&start);
        constants[frame::SHAPE..][..3].copy_from_slice(&shape);
        let (mut groups, mut count) = ([1; 3], 1);
        for axis in (0..3).rev() {
            groups[axis] = shape[axis].div_ceil(tile[axis]).clamp(1, ACCUMULATING_GROUPS / count);
            count *= groups[axis];
        }
        if count > 1 {
            encoder.claim_scratch();
            // SAFETY: the caller's promise.
            unsafe { encoder.dispatch(&self.pipeline, constants, groups) };
            encoder.barrier();
            encoder.claim_scratch();
            constants[frame::PARTIALS] = count;
        }
        // SAFETY: the caller's promise.
        unsafe { encoder.dispatch(&self.pipeline, constants, [1; 3]) };
    }
}

/// Fills in a view. That of an empty box stays zero, and admits no index.
///
/// # Safety
///
/// The binding's block is alive.
unsafe fn describe(
    words: &mut [u32],
    view: View,
    binding: &Binding,
    context: &Context,
) -> Result<(), Fault> {
    let Binding { rect, strides, .. } = binding;
    if rect.is_empty() {
        return Ok(());
    }
    if strides[2] != view.bytes {
        return Err(context.fail(Fault::Invalid, "a binding's elements are not its parameter's"));
    }
    let shape = rect.shape();
    let span = (0..3).map(|axis| (shape[axis] - 1) * strides[axis]).sum::<usize>() + view.bytes;
    if span > BINDING_LIMIT {
        let cause = format_args!("a box spans {span} bytes: the most is {BINDING_LIMIT}");
        return Err(context.fail(Fault::Unsupported, cause));
    }
    // SAFETY: the caller's promise.
    let address = unsafe { Place::of(context, binding) }?.address;
    words[view.address..][..2].copy_from_slice(&split_address(address));
    // A stride too large for a word belongs to an axis of length one, and is multiplied by zero.
    let fields = [(view.start(), &rect.start), (view.shape(), &shape), (view.strides(), strides)];
    for (at, values) in fields {
        for (word, &value) in words[at].iter_mut().zip(&values[3 - view.axes..]) {
            *word = value as u32;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fitted_group_takes_the_shape_of_a_narrow_chunk() {
        let tile = |chunk| Group::Fitted(8).tile(chunk);
        assert_eq!(tile([1, 4096, 4096]), [1, 4, 64]);
        assert_eq!(tile([1, 1, 4096]), [1, 1, 256]);
        assert_eq!(tile([1, 4096, 1]), [1, 256, 1]);
        assert_eq!(tile([4096, 2, 3]), [32, 2, 4]);
        assert_eq!(tile([1, 1, 1]), [1, 1, 256]);
    }
}
