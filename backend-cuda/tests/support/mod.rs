//! The backend's unsafe interface, for tests that keep its rules.

#![allow(dead_code, reason = "each test program uses a part")]

use hairspring_core::{
    Mode, Rect,
    backend::{
        Accumulation, Alone, Backend, Binding, Block, Body, Element, Fault, Instruction, Kernel,
        Lane, Op, Operator, Parameter, Program, Ticket,
    },
    ops::{Memory, Precision, Routine, Segment, View, Work},
};
use hairspring_cuda::{Cuda, adapters};
use hairspring_cuda_stand_in::skip;
use std::{alloc::Layout, task::Poll};

pub const COPY_LANE: u16 = 8;

pub const WRITTEN: Parameter = parameter(Mode::Write, 1, Element::F32);

pub const fn parameter(mode: Mode, axes: u8, element: Element) -> Parameter {
    Parameter { mode, axes, element, accumulation: None }
}

pub const fn total(element: Element, operator: Operator, len: usize) -> Parameter {
    let accumulation = Some(Accumulation { operator, len });
    Parameter { accumulation, ..parameter(Mode::Write, 1, element) }
}

/// Sets `data[i]` to `data[i] / 2 + gain`. With `waits` it may be started early.
pub fn ptx(waits: bool) -> String {
    let (target, name, wait) = match waits {
        true => ("sm_90", "kernel_waits", "griddepcontrol.wait;"),
        false => ("sm_70", "kernel", ""),
    };
    format!(
        ".version 8.0\n.target {target}\n.address_size 64
        .visible .entry {name}(
            .param .align 8 .b8 chunk[32], .param .align 8 .b8 data[48], .param .f32 gain)
        {{
            .reg .pred %outside;
            .reg .u32 %index, %block, %size, %bound;
            .reg .u64 %address;
            .reg .f32 %value, %gain;
            {wait}
            mov.u32 %block, %ctaid.x;
            mov.u32 %size, %ntid.x;
            mov.u32 %index, %tid.x;
            mad.lo.u32 %index, %block, %size, %index;
            ld.param.u32 %bound, [chunk + 8];
            add.u32 %index, %index, %bound;
            ld.param.u32 %bound, [chunk + 20];
            setp.ge.u32 %outside, %index, %bound;
            @%outside ret;
            ld.param.u64 %address, [data];
            mad.wide.u32 %address, %index, 4, %address;
            ld.param.f32 %gain, [gain];
            ld.global.f32 %value, [%address];
            fma.rn.f32 %value, %value, 0.5, %gain;
            st.global.f32 [%address], %value;
            ret;
        }}"
    )
}

/// All of a block, as a dense array of elements of this many bytes.
pub fn dense(block: Block, shape: [usize; 3], element: usize) -> Binding {
    let strides = Binding::dense_strides(shape, element);
    Binding { block, origin: [0; 3], strides, rect: Rect::of_shape(shape) }
}

/// A launch over the box of its first binding.
pub fn launch<'a>(program: Program, bindings: &'a [Binding], args: &'a [u8]) -> Op<'a> {
    Op::Launch { program, chunk: bindings[0].rect, bindings, args }
}

fn bulk<'a>(ops: &[Op<'a>]) -> impl Iterator<Item = Instruction<'a>> {
    ops.iter().map(|&op| Instruction { op, barrier: true })
}

pub struct Device(pub Cuda);

impl Device {
    pub fn open() -> Self {
        Self(Cuda::open(0).unwrap())
    }

    /// A real device, or a notice that the test is skipped.
    pub fn real() -> Option<Self> {
        if let Err(cause) = adapters() {
            skip(&cause.to_string());
            return None;
        }
        Some(Self::open())
    }

    /// An array of `f32` in device memory.
    pub fn array(&self, shape: [usize; 3]) -> Result<Binding, Fault> {
        let layout = Layout::array::<f32>(shape.iter().product()).unwrap();
        Ok(dense(self.0.alloc(layout)?, shape, 4))
    }

    /// An array of `f32` in staging.
    pub fn staged(&self, shape: [usize; 3], values: &[f32]) -> Result<Binding, Fault> {
        let block = self.0.alloc_staging(4 * shape.iter().product::<usize>())?;
        // SAFETY: nothing else has the block yet.
        let bytes = unsafe { self.0.mapped(block).unwrap().as_mut() };
        bytes[..4 * values.len()].copy_from_slice(bytemuck::cast_slice(values));
        Ok(dense(block, shape, 4))
    }

    /// What a block of staging holds.
    pub fn values(&self, staged: &Binding) -> Vec<f32> {
        // SAFETY: tests read a block only once its writers have finished.
        bytemuck::cast_slice(unsafe { self.0.mapped(staged.block).unwrap().as_ref() }).to_vec()
    }

    /// An array in device memory that holds these values.
    pub fn upload(&self, shape: [usize; 3], values: &[f32]) -> Binding {
        let (from, to) = (self.staged(shape, values).unwrap(), self.array(shape).unwrap());
        self.run(&[Op::Copy { from, to }]).unwrap();
        self.free(from);
        to
    }

    /// The values in a box, once the first lane has finished.
    pub fn download(&self, from: Binding) -> Vec<f32> {
        let to = self.staged(from.rect.shape(), &[]).unwrap();
        self.run(&[Op::Copy { from, to }]).unwrap();
        let values = self.values(&to);
        self.free(to);
        values
    }

    pub fn free(&self, binding: Binding) {
        // SAFETY: tests free a block once, when nothing uses it.
        unsafe { self.0.free(binding.block) }
    }

    pub fn release(&self, program: Program) {
        // SAFETY: as for blocks.
        unsafe { self.0.release(program) }
    }

    /// A kernel, or its fault and log.
    pub fn prepare(&self, kernel: &Kernel<'_>) -> Result<Program, (Fault, String)> {
        let mut log = String::new();
        // SAFETY: the tests' kernels keep to their boxes.
        unsafe { self.0.prepare(kernel, &mut log) }.map_err(|fault| (fault, log))
    }

    /// A kernel of one axis, that writes one array and takes an `f32`.
    pub fn kernel(&self, body: Body<'_>) -> Result<Program, (Fault, String)> {
        self.prepare(&Kernel {
            bodies: &[body],
            axes: 1,
            group: None,
            parameters: &[WRITTEN],
            args: Element::F32,
        })
    }

    /// The product of its first two bindings, which have these strides, in its third.
    pub fn product(&self, [rows, depth, columns]: [usize; 3], strides: [[isize; 2]; 3]) -> Program {
        let [left, right, to] = [0, 1, 2].map(|binding| {
            let [row, column] = strides[binding];
            View { memory: Memory::Binding(binding), offset: 0, strides: [0, 0, row, column] }
        });
        let work = Work::Product { depth, left, right, panel: None, to };
        let shape = [1, 1, rows, columns];
        let segments = &[Segment { stage: 0, precision: Precision::Single, shape, work }];
        // SAFETY: tests launch it with arrays that hold these views.
        unsafe { self.0.prepare_ops(&Routine { segments, steps: &[], bindings: 3, scratch: 0 }) }
            .unwrap()
    }

    pub fn record(&self, ops: &[Op<'_>]) -> Result<Program, Fault> {
        // SAFETY: as for `submit`.
        unsafe { self.0.record(Lane(0), &mut bulk(ops)) }
    }

    pub fn submit(&self, lane: u16, ops: &[Op<'_>], after: &[Ticket]) -> Result<Ticket, Fault> {
        // SAFETY: tests keep their blocks and programs alive, and order their bulks.
        unsafe { self.0.submit(Lane(lane), &mut bulk(ops), after, &Alone) }
    }

    pub fn wait(&self, ticket: Ticket) -> Result<(), Fault> {
        loop {
            if let Poll::Ready(outcome) = self.0.query(ticket) {
                return outcome;
            }
        }
    }

    /// Runs a bulk on the first lane.
    pub fn run(&self, ops: &[Op<'_>]) -> Result<(), Fault> {
        self.wait(self.submit(0, ops, &[])?)
    }

    pub fn explain(&self) -> String {
        let mut log = String::new();
        self.0.explain(&mut log).unwrap();
        log
    }
}
