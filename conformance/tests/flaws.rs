//! The suite fails a backend that breaks the contract.

use hairspring_conformance::{Settings, Simulated, Suite};
use hairspring_core::{
    backend::{Backend, Block, Clock, Fault, Info, Instruction, Lane, Op, Program, Team, Ticket},
    ops::Routine,
};
use std::{
    alloc::Layout,
    ptr::NonNull,
    task::{Poll, Waker},
};

/// A device that changes each instruction before it runs it, and whose clock counts microseconds.
struct Flawed(Simulated, fn(&mut Instruction<'_>));

// SAFETY: it breaks the contract on purpose, but its device runs one instruction at a time, none
// outside its blocks, and the suite reads memory only when nothing is running.
unsafe impl Backend for Flawed {
    fn info(&self) -> &Info {
        self.0.info()
    }

    fn alloc(&self, layout: Layout) -> Result<Block, Fault> {
        self.0.alloc(layout)
    }

    fn mapped(&self, block: Block) -> Option<NonNull<[u8]>> {
        self.0.mapped(block)
    }

    unsafe fn prepare_ops(&self, routine: &Routine<'_>) -> Result<Program, Fault> {
        // SAFETY: the caller's promise.
        unsafe { self.0.prepare_ops(routine) }
    }

    unsafe fn submit(
        &self,
        lane: Lane,
        bulk: &mut dyn Iterator<Item = Instruction<'_>>,
        after: &[Ticket],
        team: &dyn Team,
    ) -> Result<Ticket, Fault> {
        let mut bulk: Vec<_> = bulk.collect();
        bulk.iter_mut().for_each(self.1);
        // SAFETY: as for the implementation.
        unsafe { self.0.submit(lane, &mut bulk.into_iter(), after, team) }
    }

    fn poll(&self, ticket: Ticket, waker: &Waker) -> Poll<Result<(), Fault>> {
        self.0.poll(ticket, waker)
    }

    fn clock(&self) -> Option<&dyn Clock> {
        Some(self)
    }

    unsafe fn free(&self, block: Block) {
        // SAFETY: the caller's promise.
        unsafe { self.0.free(block) }
    }

    unsafe fn release(&self, program: Program) {
        // SAFETY: the caller's promise.
        unsafe { self.0.release(program) }
    }
}

// SAFETY: its device runs the bulks as they are.
unsafe impl Clock for Flawed {
    unsafe fn submit_timed(
        &self,
        lane: Lane,
        bulk: &mut dyn Iterator<Item = Instruction<'_>>,
        after: &[Ticket],
    ) -> Result<Ticket, Fault> {
        // SAFETY: the caller's promise.
        unsafe { self.0.submit_timed(lane, bulk, after) }
    }

    unsafe fn take_times(&self, ticket: Ticket, each: &mut dyn FnMut(u64)) {
        // SAFETY: the caller's promise.
        unsafe { self.0.take_times(ticket, &mut |time| each(time / 1000)) }
    }
}

fn device() -> Simulated {
    Simulated::new(Settings { unified: true, copy_lanes: 0, ..Settings::default() })
}

#[track_caller]
fn fails(case: &str, flaw: fn(&mut Instruction<'_>)) {
    let failures = |flaw| Suite::new().only(case).run(&Flawed(device(), flaw)).failed().len();
    assert_eq!([failures(|_| ()), failures(flaw)], [0, 1], "{case}");
}

#[test]
fn ignoring_barriers_fails() {
    for case in [
        "a_barrier_orders_copies",
        "routines_match_the_reference::f32",
        "one_op_match_the_reference::f32",
    ] {
        fails(case, |instruction| instruction.barrier = false);
    }
}

#[test]
fn a_clock_in_other_units_fails() {
    let report = Suite::new().only("clock::").run(&Flawed(device(), |_| ()));
    assert_eq!(report.failed(), ["clock::the_clock_keeps_pace_with_the_hosts"]);
}

#[test]
fn clearing_more_than_the_box_fails() {
    fails("a_zero_fill", |instruction| {
        if let Op::Zero(to) = &mut instruction.op {
            to.rect.start[2] = to.origin[2];
        }
    });
}
