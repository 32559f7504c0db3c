//! The parameters of a user's kernel: a [`Header`], a [`View`] for each buffer, then the arguments.
//!
//! `prelude.cuh` and the manual describe the same bytes.

use super::unsupported;
use crate::{
    context::Current, fault::Failure, launch::PARAMETER_BYTES, memory::Memory, module::Function,
};
use bytemuck::{Pod, Zeroable};
use hairspring_core::{
    Rect,
    backend::{Binding, Fault, Kernel},
};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    chunk: Bounds,
    lane: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct View {
    /// Where the buffer's element zero would be, if the block held it.
    address: u64,
    /// In elements, along the first two axes.
    strides: [u64; 2],
    bounds: Bounds,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Bounds {
    start: [u32; 3],
    end: [u32; 3],
}

impl From<Rect> for Bounds {
    #[inline]
    fn from(Rect { start, end }: Rect) -> Self {
        Self { start: start.map(|index| index as u32), end: end.map(|index| index as u32) }
    }
}

/// The parameters of the launches of one instruction.
pub(super) struct Parameters {
    lane: u16,
    bytes: heapless::Vec<u8, PARAMETER_BYTES>,
}

impl Parameters {
    /// # Safety
    ///
    /// The blocks are live.
    #[inline]
    pub unsafe fn new(lane: u16, bindings: &[Binding], args: &[u8]) -> Self {
        let mut bytes = heapless::Vec::new();
        let mut push = |more: &[u8]| bytes.extend_from_slice(more).expect("the size was checked");
        push(&[0; size_of::<Header>()]);
        for &Binding { block, origin, strides, rect } in bindings {
            // SAFETY: the caller vouches for the block.
            let start = unsafe { Memory::of(block) }.address;
            let back = |at: u64, axis: usize| {
                at.wrapping_sub((origin[axis] as u64).wrapping_mul(strides[axis] as u64))
            };
            let strides = [0, 1].map(|axis| (strides[axis] / strides[2].max(1)) as u64);
            let view = View { address: (0..3).fold(start, back), strides, bounds: rect.into() };
            push(bytemuck::bytes_of(&view));
        }
        push(args);
        Self { lane, bytes }
    }

    /// Those of the launch that covers this part of the chunk.
    #[inline]
    pub fn of(&mut self, part: Rect) -> &[u8] {
        let header = Header { chunk: part.into(), lane: self.lane.into() };
        self.bytes[..size_of::<Header>()].copy_from_slice(bytemuck::bytes_of(&header));
        &self.bytes
    }
}

fn size(kernel: &Kernel<'_>) -> usize {
    (size_of::<Header>() + kernel.parameters.len() * size_of::<View>())
        .saturating_add(kernel.args.bytes())
}

/// Refuses a kernel whose parameters would not fit.
pub(super) fn check_size(kernel: &Kernel<'_>) -> Result<(), Failure> {
    match size(kernel) {
        ..=PARAMETER_BYTES => Ok(()),
        size => Err(unsupported(format_args!(
            "its buffers and arguments take {size} bytes, and CUDA allows {PARAMETER_BYTES}"
        ))),
    }
}

/// Refuses an entry that declares another number of bytes, if the driver can tell.
pub(super) fn check_entry(
    current: &Current,
    kernel: &Kernel<'_>,
    function: Function,
) -> Result<(), Failure> {
    let Some(reflection) = &current.reflection else { return Ok(()) };
    let end = |index| {
        let (mut offset, mut size) = (0, 0);
        // SAFETY: the function is loaded. It fails past the last parameter.
        unsafe { reflection.cuFuncGetParamInfo(function.0, index, &mut offset, &mut size) }.ok()?;
        Some(offset + size)
    };
    let (declared, given) = ((0..).map_while(end).last().unwrap_or(0), size(kernel));
    if declared == given {
        return Ok(());
    }
    let (header, view) = (size_of::<Header>(), size_of::<View>());
    let (buffers, args) = (kernel.parameters.len(), kernel.args.bytes());
    let cause = format_args!(
        "the entry declares {declared} bytes of parameters, but is given {given}: \
         {header} for the chunk, {view} for each of {buffers} buffers, and {args} of arguments"
    );
    Err(Failure::new(Fault::Invalid, cause))
}
