//! A bulk kept as a command buffer, to be run again and again.
//!
//! Commands cannot change, so its kernels read their arguments from memory. A replay that brings
//! new ones first overwrites that memory with a command of its own, which runs in order with the
//! replays that are still in flight. That read delays each kernel, and most arguments never change,
//! so a second buffer has those that it was recorded with as push constants.

use crate::{
    Counters,
    arena::Uploads,
    bulk::Translator,
    commands::Commands,
    context::Context,
    encoder::Encoder,
    lock,
    memory::{ALIGNMENT, Place},
    ops::Interpreter,
};
use ash::vk;
use hairspring_core::backend::{Fault, Instruction};
use std::{
    ops::Range,
    sync::{Arc, Mutex},
};

pub(crate) struct Recording {
    with_any_arguments: Script,
    /// If it has arguments, those that it was recorded with, and the commands for just those.
    as_recorded: Option<(Vec<u8>, Script)>,
    /// Only a submitter to the recording's lane locks it.
    arguments: Mutex<Arguments>,
    /// It holds the scratch that the commands use.
    _translator: Translator,
}

/// Commands that have ended, and how much they hold.
struct Script(Commands, Counters);

/// The memory from which a recording's kernels read their arguments.
#[derive(Default)]
pub(crate) struct Arguments {
    uploads: Uploads,
    mirrors: Vec<Mirror>,
    bytes: usize,
}

/// The host's copy of a contiguous part of that memory, as the latest replay leaves it.
struct Mirror {
    place: Place,
    bytes: Vec<u8>,
    /// Where each kernel's arguments are.
    slots: Vec<Range<usize>>,
}

impl Arguments {
    /// Stores the next kernel's `tail`, whose first `args` bytes a replay may change.
    pub fn put(
        &mut self,
        context: &Arc<Context>,
        tail: &[u8],
        args: usize,
    ) -> Result<Place, Fault> {
        let place = self.uploads.put(context, tail)?;
        let continues = |last: &Mirror| {
            last.place.buffer == place.buffer
                && last.place.offset + last.bytes.len() as u64 == place.offset
        };
        let fresh = || Mirror { place, bytes: Vec::new(), slots: Vec::new() };
        let mut mirror = self.mirrors.pop_if(|last| continues(last)).unwrap_or_else(fresh);
        let start = mirror.bytes.len();
        mirror.slots.push(start..start + args);
        mirror.bytes.extend_from_slice(tail);
        mirror.bytes.resize(mirror.bytes.len().next_multiple_of(ALIGNMENT), 0);
        self.mirrors.push(mirror);
        self.bytes += args;
        Ok(place)
    }
}

impl Mirror {
    fn arguments(&self) -> impl Iterator<Item = u8> {
        self.slots.iter().flat_map(|slot| &self.bytes[slot.clone()]).copied()
    }

    /// Takes its share from the front of `args`, and says whether that changed anything.
    fn absorb(&mut self, args: &mut &[u8]) -> bool {
        let mut has_changed = false;
        for slot in &self.slots {
            let (old, new);
            (old, (new, *args)) = (&mut self.bytes[slot.clone()], args.split_at(slot.len()));
            has_changed |= old != new;
            old.copy_from_slice(new);
        }
        has_changed
    }
}

impl Recording {
    /// # Safety
    ///
    /// As for [`Backend::record`](hairspring_core::backend::Backend::record).
    pub unsafe fn new(
        context: &Arc<Context>,
        interpreter: Option<&Arc<Interpreter>>,
        bulk: &mut dyn Iterator<Item = Instruction<'_>>,
    ) -> Result<Self, Fault> {
        context.ensure_alive()?;
        let (mut translator, mut arguments) = (Translator::new(interpreter), Arguments::default());
        let mut write = |bulk: &mut dyn Iterator<Item = _>, arguments: Option<&mut _>| {
            let usage = vk::CommandBufferUsageFlags::SIMULTANEOUS_USE;
            let mut commands = Commands::new(context, context.queues[0].family, usage)?;
            // SAFETY: they are new.
            unsafe { commands.begin() }?;
            let mut encoder = Encoder::new(&mut commands, true);
            // SAFETY: the caller's promise.
            unsafe { translator.translate(&mut encoder, bulk, arguments) }?;
            let counters = context.check("vkEndCommandBuffer", encoder.end())?;
            Ok(Script(commands, counters))
        };
        let bulk: Vec<_> = bulk.collect();
        let with_any_arguments = write(&mut bulk.iter().copied(), Some(&mut arguments))?;
        let recorded: Vec<_> = arguments.mirrors.iter().flat_map(Mirror::arguments).collect();
        let as_recorded = match recorded.is_empty() {
            true => None,
            false => Some((recorded, write(&mut bulk.into_iter(), None)?)),
        };
        let arguments = Mutex::new(arguments);
        Ok(Self { with_any_arguments, as_recorded, arguments, _translator: translator })
    }

    /// # Safety
    ///
    /// The recording and all that it names last until the encoder's commands have run.
    pub unsafe fn replay(&self, encoder: &mut Encoder<'_>, mut args: &[u8]) -> Result<(), Fault> {
        let mut arguments = lock(&self.arguments);
        if args.len() != arguments.bytes {
            let (given, wanted) = (args.len(), arguments.bytes);
            let cause = format_args!("{given} bytes of arguments for a recording with {wanted}");
            return Err(encoder.context().fail(Fault::Invalid, cause));
        }
        if let Some((recorded, Script(commands, counters))) = &self.as_recorded
            && recorded == args
        {
            // SAFETY: the caller's promise. The commands were made for this.
            return unsafe { encoder.execute(commands, *counters) };
        }
        let mut has_changed = false;
        for mirror in &mut arguments.mirrors {
            if mirror.absorb(&mut args) {
                if !has_changed {
                    // An earlier replay in this bulk may be reading the old ones.
                    encoder.barrier();
                }
                has_changed = true;
                // SAFETY: the mirror is whole words of the recording's own memory.
                unsafe { encoder.update(mirror.place, &mirror.bytes) };
            }
        }
        if has_changed {
            encoder.barrier();
        }
        let Script(commands, counters) = &self.with_any_arguments;
        // SAFETY: as above.
        unsafe { encoder.execute(commands, *counters) }
    }
}
