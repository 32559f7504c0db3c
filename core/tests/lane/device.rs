//! A backend as unlike the CPU as the trait allows. Its memory has no addresses, it runs on a thread
//! of its own, and between two barriers it runs instructions backwards.

use hairspring_core::backend::{
    self, Backend, Binding, Block, Fault, Info, Instruction, Kernel, Lane, Op, Program, Team,
    Ticket,
};
use std::{
    alloc::Layout,
    collections::HashMap,
    fmt,
    sync::{Arc, Mutex, mpsc},
    task::{Poll, Waker},
    thread,
};

/// The one kind of body that it knows: each byte of the second binding from itself, the same byte
/// of the first, and an argument.
pub type Body = fn(u8, u8, u8) -> u8;

/// An instruction with nothing borrowed.
struct Command {
    body: Body,
    from: Binding,
    to: Binding,
    argument: u8,
    barrier: bool,
}

#[derive(Default)]
struct State {
    blocks: HashMap<u64, Vec<u8>>,
    programs: HashMap<u64, Body>,
    handles: u64,
    submitted: u64,
    finished: u64,
    /// The first bulk that did not run.
    lost_at: Option<u64>,
    wakers: Vec<Waker>,
}

pub struct Device {
    state: Arc<Mutex<State>>,
    lane: mpsc::Sender<Vec<Command>>,
    capacity: usize,
}

impl Device {
    pub fn new(capacity: usize) -> Self {
        let (lane, bulks) = mpsc::channel::<Vec<Command>>();
        let state = Arc::new(Mutex::new(State::default()));
        let shared = Arc::clone(&state);
        thread::spawn(move || {
            for bulk in bulks {
                let mut state = shared.lock().unwrap();
                if state.lost_at.is_none() {
                    let groups = bulk.chunk_by(|_, next| !next.barrier);
                    groups
                        .flat_map(|group| group.iter().rev())
                        .for_each(|command| state.execute(command));
                }
                state.finished += 1;
                state.wakers.drain(..).for_each(Waker::wake);
            }
        });
        Self { state, lane, capacity }
    }

    pub fn unplug(&self) {
        let mut state = self.state.lock().unwrap();
        state.lost_at = Some(state.finished + 1);
    }
}

impl State {
    fn byte(&mut self, binding: &Binding, index: [usize; 3]) -> &mut u8 {
        let offset = binding.offset(index);
        match binding.block {
            Block::Device(handle) => &mut self.blocks.get_mut(&handle).unwrap()[offset],
            // SAFETY: whoever submitted the bulk keeps the box alive and free of other work.
            Block::Host(bytes) => unsafe { bytes.cast::<u8>().add(offset).as_mut() },
        }
    }

    fn execute(&mut self, Command { body, from, to, argument, .. }: &Command) {
        for (source, target) in from.rect.indices().zip(to.rect.indices()) {
            let input = *self.byte(from, source);
            let output = self.byte(to, target);
            *output = body(*output, input, *argument);
        }
    }

    fn handle(&mut self) -> u64 {
        self.handles += 1;
        self.handles
    }
}

// SAFETY: blocks are zeroed vectors, commands are copies that stay within their boxes, and one
// thread runs the bulks in order, under the lock that `poll` takes.
unsafe impl Backend for Device {
    fn info(&self) -> &Info {
        &Info { name: "test device", lanes: 1, host_memory: false }
    }

    fn alloc(&self, layout: Layout) -> Result<Block, Fault> {
        let mut state = self.state.lock().unwrap();
        if state.blocks.values().map(Vec::len).sum::<usize>() + layout.size() > self.capacity {
            return Err(Fault::OutOfMemory);
        }
        let handle = state.handle();
        state.blocks.insert(handle, vec![0; layout.size()]);
        Ok(Block::Device(handle))
    }

    unsafe fn free(&self, block: Block) {
        self.state.lock().unwrap().blocks.retain(|&handle, _| Block::Device(handle) != block);
    }

    unsafe fn prepare(
        &self,
        kernel: &Kernel<'_>,
        _: &mut dyn fmt::Write,
    ) -> Result<Program, Fault> {
        let [backend::Body::Other(body)] = kernel.bodies else {
            return Err(Fault::Unsupported);
        };
        let body = *body.downcast_ref().ok_or(Fault::Unsupported)?;
        let mut state = self.state.lock().unwrap();
        let handle = state.handle();
        state.programs.insert(handle, body);
        Ok(Program(handle))
    }

    unsafe fn release(&self, program: Program) {
        self.state.lock().unwrap().programs.remove(&program.0);
    }

    unsafe fn submit(
        &self,
        lane: Lane,
        bulk: &mut dyn Iterator<Item = Instruction<'_>>,
        _after: &[Ticket],
        _: &dyn Team,
    ) -> Result<Ticket, Fault> {
        let mut state = self.state.lock().unwrap();
        let commands = bulk.map(|Instruction { op, barrier }| match op {
            Op::Copy { from, to } => {
                Ok(Command { body: |_, input, _| input, from, to, argument: 0, barrier })
            }
            Op::Launch { program, bindings: &[from, to], args: &[argument], .. } => {
                Ok(Command { body: state.programs[&program.0], from, to, argument, barrier })
            }
            _ => Err(Fault::Unsupported),
        });
        self.lane.send(commands.collect::<Result<_, _>>()?).map_err(|_| Fault::Lost)?;
        state.submitted += 1;
        Ok(Ticket { lane, serial: state.submitted })
    }

    fn poll(&self, ticket: Ticket, waker: &Waker) -> Poll<Result<(), Fault>> {
        let mut state = self.state.lock().unwrap();
        if state.finished < ticket.serial {
            state.wakers.push(waker.clone());
            return Poll::Pending;
        }
        Poll::Ready(if state.lost_at.is_some_and(|lost| lost <= ticket.serial) {
            Err(Fault::Lost)
        } else {
            Ok(())
        })
    }
}
