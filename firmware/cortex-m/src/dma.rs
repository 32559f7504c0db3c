//! A backend from outside the library, with no allocator: a memory-to-memory DMA engine.
//!
//! QEMU's boards have no such engine, so [`Dma::tick`] plays the hardware from the timer's
//! interrupt. The driver is as it would be for a real one: it queues descriptors and is told of
//! their end by an interrupt.

use core::{
    alloc::Layout,
    cell::RefCell,
    ptr::NonNull,
    task::{Poll, Waker},
};
use critical_section::Mutex;
use hairspring::bare::backend::{
    Backend, Binding, Block, Fault, Info, Instruction, Lane, Op, Program, Team, Ticket,
};
use heapless::Deque;

/// The bytes moved in one tick.
const BURST: usize = 16;

/// An engine with one channel, for the copies of one window.
pub struct Dma(Mutex<RefCell<Channel>>);

struct Channel {
    descriptors: Deque<Descriptor, 4>,
    /// Counts the descriptors that are done.
    finished: u64,
    is_lost: bool,
    waker: Option<Waker>,
}

struct Descriptor {
    from: NonNull<u8>,
    to: NonNull<u8>,
    bytes: usize,
}

// SAFETY: whoever submitted it keeps both ranges for us, in whatever context we use them.
unsafe impl Send for Descriptor {}

impl Dma {
    /// An idle engine.
    #[expect(clippy::new_without_default, reason = "it is only ever a static")]
    pub const fn new() -> Self {
        Self(Mutex::new(RefCell::new(Channel {
            descriptors: Deque::new(),
            finished: 0,
            is_lost: false,
            waker: None,
        })))
    }

    /// Moves one burst.
    pub fn tick(&self) {
        self.interrupt(|channel| {
            let current = channel.descriptors.front_mut()?;
            let burst = current.bytes.min(BURST);
            current.bytes -= burst;
            // SAFETY: the ranges are ours until their ticket is ready.
            unsafe {
                (current.from.add(current.bytes)).copy_to(current.to.add(current.bytes), burst)
            };
            (current.bytes == 0).then(|| {
                channel.descriptors.pop_front();
                channel.finished += 1;
            })
        });
    }

    /// Stops for good, as after a bus error.
    pub fn break_down(&self) {
        self.interrupt(|channel| {
            channel.descriptors.clear();
            channel.is_lost = true;
            Some(())
        });
    }

    /// Whether a copy is under way.
    pub fn is_busy(&self) -> bool {
        self.with(|channel| !channel.descriptors.is_empty())
    }

    /// Calls the waker if `event` says that something has ended.
    fn interrupt(&self, event: impl FnOnce(&mut Channel) -> Option<()>) {
        if let Some(waker) = self.with(|channel| event(channel).and_then(|()| channel.waker.take()))
        {
            waker.wake();
        }
    }

    fn with<R>(&self, code: impl FnOnce(&mut Channel) -> R) -> R {
        critical_section::with(|token| code(&mut self.0.borrow_ref_mut(token)))
    }
}

/// The bytes of a box, if they are one row in the host's memory.
fn row(binding: &Binding) -> Result<(NonNull<u8>, usize), Fault> {
    match (binding.block, binding.rect.shape()) {
        (Block::Host(block), [1, 1, len]) => {
            let first =
                block.cast::<u8>().as_ptr().wrapping_add(binding.offset(binding.rect.start));
            Ok((NonNull::new(first).ok_or(Fault::Unsupported)?, len * binding.strides[2]))
        }
        _ => Err(Fault::Unsupported),
    }
}

// SAFETY: it allocates nothing (1), and a descriptor covers just its two boxes (2). Descriptors run
// one at a time, in order, on the only lane (3, 4). A ticket is ready only when its descriptors have
// left the queue, and a refused bulk takes its own out again (5). They hold only addresses (6).
unsafe impl Backend for Dma {
    fn info(&self) -> &Info {
        &Info { name: "dma", lanes: 1, host_memory: true }
    }

    fn alloc(&self, _layout: Layout) -> Result<Block, Fault> {
        Err(Fault::Unsupported)
    }

    unsafe fn free(&self, _block: Block) {}

    unsafe fn release(&self, _program: Program) {}

    unsafe fn submit(
        &self,
        lane: Lane,
        bulk: &mut dyn Iterator<Item = Instruction<'_>>,
        _after: &[Ticket],
        _team: &dyn Team,
    ) -> Result<Ticket, Fault> {
        self.with(|channel| {
            if channel.is_lost {
                return Err(Fault::Lost);
            }
            let before = channel.descriptors.len();
            let queued = bulk.map(|instruction| instruction.op).try_for_each(|op| {
                let Op::Copy { from, to } = op else {
                    return Err(Fault::Unsupported);
                };
                let ((from, bytes), (to, _)) = (row(&from)?, row(&to)?);
                let descriptor = Descriptor { from, to, bytes };
                (channel.descriptors.push_back(descriptor)).map_err(|_| Fault::OutOfMemory)
            });
            queued.inspect_err(|_| channel.descriptors.truncate(before))?;
            let serial = channel.finished + channel.descriptors.len() as u64;
            Ok(Ticket { lane, serial })
        })
    }

    fn poll(&self, ticket: Ticket, waker: &Waker) -> Poll<Result<(), Fault>> {
        self.with(|channel| {
            if ticket.serial <= channel.finished {
                Poll::Ready(Ok(()))
            } else if channel.is_lost {
                Poll::Ready(Err(Fault::Lost))
            } else {
                channel.waker = Some(waker.clone());
                Poll::Pending
            }
        })
    }
}
