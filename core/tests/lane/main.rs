//! Feeds a device's in-order lane with bulks from a window, through the backend trait alone.

#![cfg(not(loom))]

mod device;

use device::{Body, Device};
use hairspring_core::{
    Access, Mode, Rect,
    backend::{
        self, Alone, Backend, Binding, Block, Fault, Instruction, Lane, Op, Program, Ticket,
    },
    window::{Bulk, Fixed, Footprint, Host, Nanos, Progress, Seq, Submitter, Turn, Window, Work},
};
use std::{alloc::Layout, collections::VecDeque, future::poll_fn, task::Poll};

const SIDE: usize = 8;
const BLEND: Body = |old, input, argument| old.wrapping_mul(3) ^ input.wrapping_add(argument);

/// A window that only its feeder drives.
struct Fed(Window<Self>);

// SAFETY: the window is our field.
unsafe impl Host for Fed {
    type Storage = Fixed<16, 8192, 32, 0>;

    fn window(&self) -> &Window<Self> {
        &self.0
    }

    fn recruit(&self) {
        unreachable!("it has no workers");
    }

    fn alerted(&self) {}

    fn sleep_unless(&self, _: &dyn Fn() -> bool) {}

    fn spin_time(&self) -> Nanos {
        0
    }

    fn now(&self) -> Nanos {
        0
    }

    fn yield_now(&self) {}
}

/// A copy from the first binding to the second, or a launch with one argument.
#[derive(Clone, Copy)]
struct Step([Binding; 2], Option<(Program, [u8; 1])>);

impl Step {
    fn op(&self) -> Op<'_> {
        match self {
            &Self([from, to], None) => Op::Copy { from, to },
            Self(bindings, Some((program, args))) => {
                Op::Launch { program: *program, chunk: bindings[1].rect, bindings, args }
            }
        }
    }
}

impl Work<Fed> for Step {
    type Accesses = [Access; 2];

    fn run(self, _: [Access; 2], _: Turn<'_, Fed>) -> Progress {
        unreachable!("bulks take every entry");
    }
}

struct Feeder<'a> {
    host: &'a Fed,
    backend: &'a dyn Backend,
    submitter: Submitter,
    fed: Seq,
    in_flight: VecDeque<(Bulk<'a, Fed>, Ticket)>,
    /// For each instruction that was submitted, whether it had a barrier.
    barriers: Vec<bool>,
}

impl<'a> Feeder<'a> {
    fn new(host: &'a Fed, backend: &'a dyn Backend) -> Self {
        Self {
            host,
            backend,
            submitter: Submitter::new(),
            fed: Seq::FIRST,
            in_flight: VecDeque::new(),
            barriers: Vec::new(),
        }
    }

    fn append(&mut self, step: Step) -> Result<(), Fault> {
        let access = |binding: Binding, mode| {
            let resource = match binding.block {
                Block::Host(bytes) => bytes.addr().get(),
                Block::Device(handle) => handle as usize,
            };
            Access { resource, rect: binding.rect, mode }
        };
        let footprint = Footprint::new();
        while !self.submitter.has_room(self.host, footprint.bytes()) {
            self.feed()?;
            self.finish_oldest()?;
        }
        let accesses = [access(step.0[0], Mode::Read), access(step.0[1], Mode::Write)];
        // SAFETY: we are the one submitter, there is room, and a step borrows nothing.
        unsafe { self.submitter.append(self.host, footprint, |_| (accesses, step)) };
        self.submitter.publish(self.host);
        Ok(())
    }

    /// Gives the lane all that is published, without waiting for what it already has.
    fn feed(&mut self) -> Result<(), Fault> {
        let bulk = Bulk::take(self.host, Seq::FIRST..self.fed);
        self.fed = bulk.entries().end;
        // SAFETY: every entry is a `Step`, whose blocks outlive the feeder's work and which the
        // window has ordered.
        let ticket = unsafe {
            let steps = bulk.iter::<Step>().inspect(|&(_, barrier)| self.barriers.push(barrier));
            let instructions =
                &mut steps.map(|(step, barrier)| Instruction { op: step.op(), barrier });
            self.backend.submit(Lane(0), instructions, &[], &Alone)
        }?;
        self.in_flight.push_back((bulk, ticket));
        Ok(())
    }

    fn finish_oldest(&mut self) -> Result<(), Fault> {
        let Some((bulk, ticket)) = self.in_flight.pop_front() else {
            return Ok(());
        };
        let result =
            pollster::block_on(poll_fn(|cx| -> Poll<_> { self.backend.poll(ticket, cx.waker()) }));
        // SAFETY: its ticket is ready, and the earlier ones were.
        unsafe { bulk.finish() };
        result
    }

    fn finish(&mut self) -> Result<(), Fault> {
        self.feed()?;
        (0..self.in_flight.len()).try_for_each(|_| self.finish_oldest())
    }
}

fn binding(block: Block, rect: impl Into<Rect<2>>) -> Binding {
    Binding { block, origin: [0; 3], strides: [SIDE * SIDE, SIDE, 1], rect: rect.into().to_3d() }
}

fn whole(block: Block) -> Binding {
    binding(block, [0..SIDE, 0..SIDE])
}

fn prepare(device: &Device, body: backend::Body<'_>) -> Result<Program, Fault> {
    let args = backend::Element::Opaque(1);
    let kernel = backend::Kernel { bodies: &[body], axes: 2, group: None, parameters: &[], args };
    // SAFETY: the device trusts no body.
    unsafe { device.prepare(&kernel, &mut String::new()) }
}

fn two_blocks(device: &Device) -> [Block; 2] {
    [(); 2].map(|()| device.alloc(Layout::new::<[u8; SIDE * SIDE]>()).unwrap())
}

#[test]
fn random_programs_give_the_results_of_running_in_order() -> Result<(), Fault> {
    let mut rng = fastrand::Rng::with_seed(7);
    for _ in 0..if cfg!(miri) { 1 } else { 50 } {
        let (device, host) = (Device::new(1 << 10), Fed(Window::new(0)));
        let (blocks, program) =
            (two_blocks(&device), prepare(&device, backend::Body::Other(&BLEND))?);
        let mut data: [u8; SIDE * SIDE] = std::array::from_fn(|_| rng.u8(..));
        let mut expected = [data, [0; SIDE * SIDE]];
        let on_host = whole(Block::Host(data.as_mut_slice().into()));
        let mut feeder = Feeder::new(&host, &device);
        feeder.append(Step([on_host, whole(blocks[0])], None))?;
        for _ in 0..100 {
            let (source, argument, shape) =
                (rng.usize(..2), rng.u8(..), [rng.usize(1..5), rng.usize(1..5)]);
            let [from, to] = [source, 1 - source].map(|block| {
                binding(
                    blocks[block],
                    shape
                        .map(|len| (rng.usize(..=SIDE - len), len))
                        .map(|(start, len)| start..start + len),
                )
            });
            for (i, j) in from.rect.indices().zip(to.rect.indices()) {
                let (input, output) =
                    (expected[source][from.offset(i)], &mut expected[1 - source][to.offset(j)]);
                *output = BLEND(*output, input, argument);
            }
            feeder.append(Step([from, to], Some((program, [argument]))))?;
            if rng.u8(..6) == 0 {
                feeder.feed()?;
            }
        }
        feeder.append(Step([whole(blocks[1]), on_host], None))?;
        feeder.finish()?;
        assert_eq!(data, expected[1]);
    }
    Ok(())
}

#[test]
fn a_bulk_has_barriers_only_where_there_are_hazards() -> Result<(), Fault> {
    let (device, host) = (Device::new(1 << 10), Fed(Window::new(0)));
    let [a, b] = two_blocks(&device);
    let mut feeder = Feeder::new(&host, &device);
    for (from, to, row) in [(a, b, 0), (a, b, 1), (b, a, 0), (b, a, 1), (a, b, 2), (a, b, 0)] {
        feeder
            .append(Step([from, to].map(|block| binding(block, [row..row + 1, 0..SIDE])), None))?;
    }
    feeder.finish()?;
    assert_eq!(feeder.barriers, [false, false, true, false, false, true]);
    Ok(())
}

#[test]
fn faults_come_back_through_the_trait() {
    let (device, host) = (Device::new(2 * SIDE * SIDE), Fed(Window::new(0)));
    let [a, b] = two_blocks(&device);
    assert_eq!(prepare(&device, backend::Body::Wgsl("")), Err(Fault::Unsupported));
    assert_eq!(device.alloc(Layout::new::<u8>()), Err(Fault::OutOfMemory));

    device.unplug();
    let mut feeder = Feeder::new(&host, &device);
    feeder.append(Step([whole(a), whole(b)], None)).unwrap();
    assert_eq!(feeder.finish(), Err(Fault::Lost));

    // SAFETY: the one bulk that used it has finished.
    unsafe { device.free(a) };
    assert!(device.alloc(Layout::new::<u8>()).is_ok());
}
