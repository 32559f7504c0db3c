//! Array ops: feeds the shared batcher, and dispatches what it emits.

use crate::{
    arena::Scratch,
    context::Context,
    copy::Runs,
    device::Prepared,
    encoder::Encoder,
    memory::Buffer,
    pipeline::{Pipeline, split_address},
};
use hairspring_core::backend::{Binding, Block, Fault, Op};
use hairspring_gpu::segments::{Api, Batcher, Dispatch, Sink, Target};
use std::sync::Arc;

/// Up to this size a copy is best fused with the ops around it.
const SMALL_COPY_BYTES: usize = 64 << 10;

/// A transfer pays for each run of bytes, so a shader is faster when they are shorter than this.
const SHORT_RUN_BYTES: usize = 16 << 10;

/// The pipelines that run array ops. They are built when the device opens.
pub(crate) struct Interpreter {
    pub target: Target,
    pipelines: Vec<Pipeline>,
}

impl Interpreter {
    /// It is `None` on a device that lacks what the shipped shaders need.
    pub fn new(context: &Arc<Context>) -> Result<Option<Arc<Self>>, Fault> {
        let abilities = &context.abilities;
        if !(abilities.has_i64 && abilities.has_memory_model && abilities.keeps_nan_32) {
            return Ok(None);
        }
        let has_f64 = abilities.has_f64 && abilities.keeps_nan_64;
        let target = Target { api: Api::Vulkan, threads: abilities.invocations(), has_f64 };
        let pipelines = target.entries().map(|entry| {
            // SAFETY: the device has all that the target's entries need.
            unsafe { Pipeline::new(context, entry.spirv(), Some(entry.threads())) }
        });
        Ok(Some(Arc::new(Self { target, pipelines: pipelines.collect::<Result<_, _>>()? })))
    }
}

/// The array ops of one lane or recording.
pub(crate) struct ArrayOps {
    interpreter: Arc<Interpreter>,
    batcher: Batcher,
    scratch: Scratch,
}

impl ArrayOps {
    pub fn new(interpreter: &Arc<Interpreter>) -> Self {
        let batcher = Batcher::new(&interpreter.target);
        Self { interpreter: Arc::clone(interpreter), batcher, scratch: Scratch::default() }
    }

    /// Takes an op if the interpreter is the best at it, and says whether it has.
    ///
    /// # Safety
    ///
    /// The op keeps the promises of [`submit`](hairspring_core::backend::Backend::submit).
    pub unsafe fn take(&mut self, encoder: &mut Encoder<'_>, op: &Op<'_>) -> Result<bool, Fault> {
        let (batcher, sink) = &mut self.split(encoder);
        match *op {
            Op::Copy { from, to } if suits_a_shader([&from, &to]) => batcher.copy(sink, &from, &to),
            Op::Zero(to) if suits_a_shader([&to]) => batcher.zero(sink, &to),
            // SAFETY: the caller keeps the program alive.
            Op::Launch { program, bindings, args, .. } => match unsafe { Prepared::of(program) } {
                Prepared::Ops(routine) => {
                    batcher.launch(sink, routine, bindings, args).map(|()| true)
                }
                _ => Ok(false),
            },
            _ => Ok(false),
        }
    }

    /// As [`Batcher::flush`].
    pub fn flush(&mut self, encoder: &mut Encoder<'_>) -> Result<bool, Fault> {
        let (batcher, mut sink) = self.split(encoder);
        batcher.flush(&mut sink)
    }

    fn split<'a, 'c>(
        &'a mut self,
        encoder: &'a mut Encoder<'c>,
    ) -> (&'a mut Batcher, Emitter<'a, 'c>) {
        let Self { interpreter, batcher, scratch } = self;
        (batcher, Emitter { interpreter, scratch, encoder })
    }
}

fn suits_a_shader<const N: usize>(bindings: [&Binding; N]) -> bool {
    let runs = Runs::new(bindings);
    bindings.iter().all(|binding| matches!(binding.block, Block::Device(_)))
        && (runs.bytes < SHORT_RUN_BYTES || runs.bytes * runs.count() <= SMALL_COPY_BYTES)
}

/// A batcher's sink. The batcher is given only ops that keep the promises of `submit`.
struct Emitter<'a, 'c> {
    interpreter: &'a Interpreter,
    scratch: &'a mut Scratch,
    encoder: &'a mut Encoder<'c>,
}

impl Sink for Emitter<'_, '_> {
    fn address(&self, block: Block) -> u64 {
        // SAFETY: the block is one of an op's, so it is alive.
        unsafe { Buffer::of(block) }.map_or(0, |buffer| buffer.address)
    }

    fn scratch(&mut self, bytes: usize) -> Result<u64, Fault> {
        self.scratch.reserve(self.encoder.commands, bytes)
    }

    fn dispatch(&mut self, Dispatch { entry, groups, list }: Dispatch<'_>) -> Result<(), Fault> {
        let commands = &mut *self.encoder.commands;
        // The list holds earlier instructions too, so the fault cannot be laid on the latest.
        let place = commands.uploads.put(&commands.context, list).map_err(|fault| {
            commands.context.lose(format_args!("cannot store a list of array ops: {fault}"))
        })?;
        let [low, high] = split_address(place.address);
        let constants = [low, high, list.len() as u32];
        let pipeline = &self.interpreter.pipelines[entry.index()];
        self.encoder.barrier();
        // SAFETY: only lanes that compute have a batcher, and the list names live blocks.
        unsafe { self.encoder.dispatch(pipeline, &constants, [1, 1, groups]) };
        Ok(())
    }
}
