//! The simulated device reports each breach, and fails as it is told to.

use hairspring_conformance::{Closure, Control, Settings, Simulated};
use hairspring_core::{
    Mode, Rect,
    backend::{
        Alone, Backend, Binding, Block, Body, Element, Fault, Instruction, Kernel, Lane, Lapse, Op,
        Parameter, Program, Stray, Ticket,
    },
};
use std::{alloc::Layout, collections::BTreeSet, ops::Range, ptr::NonNull, task::Poll, thread};

/// A device behind safe calls: it survives whatever breach these tests commit.
struct Probe {
    device: Simulated,
    control: Control,
}

impl Probe {
    fn new(settings: Settings) -> Self {
        let device = Simulated::new(settings);
        Self { control: device.control(), device }
    }

    fn blocks<const N: usize>(&self) -> [Block; N] {
        [(); N].map(|()| self.device.alloc(Layout::new::<[u32; 16]>()).unwrap())
    }

    /// Submits ops, each with whether it has a barrier.
    fn submit(&self, lane: u16, ops: &[(Op<'_>, bool)], after: &[Ticket]) -> Result<Ticket, Fault> {
        let bulk = &mut ops.iter().map(|&(op, barrier)| Instruction { op, barrier });
        // SAFETY: the device runs nothing that is outside its blocks, and keeps those alive.
        unsafe { self.device.submit(Lane(lane), bulk, after, &Alone) }
    }

    fn start(&self, lane: u16, op: Op<'_>, after: &[Ticket]) -> Ticket {
        self.submit(lane, &[(op, false)], after).unwrap()
    }

    fn wait(&self, ticket: Ticket) -> Result<(), Fault> {
        loop {
            match self.device.query(ticket) {
                Poll::Ready(result) => return result,
                Poll::Pending => thread::yield_now(),
            }
        }
    }

    fn free(&self, block: Block) {
        // SAFETY: as in `submit`.
        unsafe { self.device.free(block) };
    }

    /// A kernel that writes one buffer of `u32`.
    fn kernel(&self, closure: Closure) -> Program {
        let parameter =
            Parameter { mode: Mode::Write, axes: 1, element: Element::U32, accumulation: None };
        let (bodies, parameters) = (&[Body::Other(&closure)], &[parameter]);
        let kernel = Kernel { bodies, axes: 1, group: None, parameters, args: Element::Opaque(0) };
        // SAFETY: no body is trusted.
        unsafe { self.device.prepare(&kernel, &mut String::new()) }.unwrap()
    }

    #[track_caller]
    fn has_found(&self, words: &[&str]) {
        let found = self.control.violations();
        let all_match = found.iter().zip(words).all(|(found, word)| found.contains(word));
        assert!(found.len() == words.len() && all_match, "{found:#?}");
    }
}

fn probe() -> Probe {
    Probe::new(Settings::default())
}

/// Some of a block's 16 words.
fn words(block: Block, range: Range<usize>) -> Binding {
    let rect = Rect { start: [range.start], end: [range.end] }.to_3d();
    Binding { block, origin: [0; 3], strides: [64, 64, 4], rect }
}

fn zero(block: Block) -> Op<'static> {
    Op::Zero(words(block, 0..16))
}

fn copy(from: Block, to: Block) -> Op<'static> {
    Op::Copy { from: words(from, 0..16), to: words(to, 0..16) }
}

fn launch(program: Program, bindings: &[Binding]) -> Op<'_> {
    Op::Launch { program, chunk: bindings[0].rect, bindings, args: &[] }
}

#[test]
fn a_missing_barrier_is_a_hazard_only_where_bytes_conflict() {
    let it = probe();
    let [a, b, c] = it.blocks();
    let halves = [0..8, 8..16].map(|range| (Op::Zero(words(a, range)), false));
    it.submit(0, &[halves[0], halves[1], (copy(a, b), true), (copy(a, c), false)], &[]).unwrap();
    it.has_found(&[]);
    it.submit(0, &[(copy(a, b), false), halves[1]], &[]).unwrap();
    it.has_found(&["conflict at byte 32"]);
}

#[test]
fn lanes_are_ordered_by_tickets_or_by_what_the_caller_was_told() {
    let it = probe();
    let [a, b] = it.blocks();
    let first = it.start(0, zero(a), &[]);
    let between = it.start(1, zero(b), &[first]);
    let last = it.start(2, zero(a), &[between]);
    it.wait(it.start(1, zero(b), &[last])).unwrap();
    it.start(3, zero(a), &[]);
    it.has_found(&[]);
    it.start(0, copy(a, b), &[]);
    it.has_found(&["is not ordered after the zero-fill"]);
}

#[test]
fn a_peer_reads_only_what_is_known_to_be_finished() {
    let [it, peer] = [(); 2].map(|()| Probe::new(Settings { peers: true, ..Settings::default() }));
    let ([own], [theirs]) = (it.blocks(), peer.blocks());
    assert!(it.device.reaches(&peer.device) && !it.device.reaches(&probe().device));
    peer.wait(peer.start(0, zero(theirs), &[])).unwrap();
    it.start(4, copy(theirs, own), &[]);
    it.has_found(&[]);
    assert_eq!(it.control.counters().peer_bytes, 64);
    peer.start(0, zero(theirs), &[]);
    peer.has_found(&["on another device"]);
    assert_eq!(it.submit(4, &[(copy(own, theirs), false)], &[]), Err(Fault::Invalid));
    it.has_found(&["belongs to another device"]);
}

#[test]
fn malformed_instructions_are_refused() {
    let host = Block::Host(NonNull::from(&mut [0_u8; 64][..]));
    let refuses = |lane, op: &dyn Fn([Block; 2]) -> Op<'static>, word| {
        let it = probe();
        let [live, freed] = it.blocks();
        it.free(freed);
        assert_eq!(it.submit(lane, &[(op([live, freed]), false)], &[]), Err(Fault::Invalid));
        it.has_found(&[word]);
    };
    refuses(0, &|[a, _]| Op::Zero(words(a, 9..17)), "outside its block");
    refuses(0, &|[a, _]| Op::Zero(Binding { origin: [0, 0, 1], ..words(a, 0..4) }), "outside");
    refuses(0, &|[a, _]| Op::Zero(words(a, 3..3)), "empty box");
    refuses(0, &|[_, freed]| zero(freed), "after it was freed");
    refuses(0, &|[a, _]| copy(host, a), "Block::Host");
    refuses(0, &|[a, _]| copy(a, a), "overlaps itself");
    refuses(4, &|[a, _]| zero(a), "only copies");
}

#[test]
fn what_is_freed_in_use_or_never_is_reported() {
    let it = probe();
    let [a, _leaked] = it.blocks();
    let program = it.kernel(Closure::new(|_| {}));
    it.start(0, launch(program, &[words(a, 0..16)]), &[]);
    it.free(a);
    // SAFETY: the launch keeps its closure alive.
    unsafe { it.device.release(program) };
    it.has_found(&["is freed while the kernel", "is released while the kernel"]);
    drop(it.device);
    assert_eq!(it.control.violations()[2], "1 blocks and 0 programs are leaked");
}

#[test]
fn a_kernel_that_strays_is_reported_and_one_that_panics_ends_the_device() {
    let it = probe();
    let bindings = it.blocks::<1>().map(|block| words(block, 0..4));
    let strays = it.kernel(Closure::new(|call| call.set(0, [call.index::<1>()[0] + 1], 0_u32)));
    let ticket = it.start(0, launch(strays, &bindings), &[]);
    it.wait(ticket).unwrap();
    let stray = Stray { instruction: 0, lapse: Lapse::Outside { parameter: 0, writes: true } };
    assert_eq!([(); 2].map(|()| it.device.take_stray(ticket)), [Some(stray), None]);
    let narrow = it.kernel(Closure::new(|call| call.set(0, call.index::<1>(), 0_u8)));
    it.wait(it.start(0, launch(narrow, &bindings), &[])).unwrap();
    it.has_found(&["writes parameter 0 as a type of another size"]);
    let panics = it.kernel(Closure::new(|_| panic!("as the test wants")));
    assert_eq!(it.wait(it.start(0, launch(panics, &bindings), &[])), Err(Fault::Invalid));
    assert_eq!(it.device.alloc(Layout::new::<u8>()), Err(Fault::Lost));
}

#[test]
fn unordered_instructions_run_in_an_order_that_follows_from_the_seed() {
    let order = |seed| {
        let it = Probe::new(Settings { seed, ..Settings::default() });
        let (sender, order) = std::sync::mpsc::channel();
        let tell = it.kernel(Closure::new(move |call| sender.send(call.index::<1>()).unwrap()));
        let [block] = it.blocks();
        let bindings = [0, 1, 2].map(|word| [words(block, word..word + 1)]);
        it.control.hold();
        let pair = [0, 1].map(|number| (launch(tell, &bindings[number]), false));
        it.submit(0, &pair, &[]).unwrap();
        let last = it.start(1, launch(tell, &bindings[2]), &[]);
        assert!(it.device.query(last).is_pending() && order.try_recv().is_err());
        it.control.release();
        [(); 3].map(|()| order.recv().unwrap())
    };
    assert_eq!(order(7), order(7));
    assert_eq!((0..60).map(order).collect::<BTreeSet<_>>().len(), 6);
}

#[test]
fn memory_is_garbage_and_runs_out() {
    let it = Probe::new(Settings { memory: 200, unified: true, ..Settings::default() });
    let alloc = || it.device.alloc(Layout::new::<[u32; 16]>());
    it.control.fail_alloc(1);
    let answers = [(); 5].map(|()| alloc());
    assert_eq!(answers.map(|it| it.is_ok()), [true, false, true, true, false]);
    let first = answers[0].unwrap();
    // SAFETY: the block is alive, and unused.
    assert_ne!(unsafe { it.device.mapped(first).unwrap().as_ref() }, [0; 64]);
    it.free(first);
    let counters = it.control.counters();
    assert_eq!((counters.allocs, counters.live_bytes, counters.peak_bytes), (3, 128, 192));
}

#[test]
fn a_failed_instruction_ends_its_bulk_but_not_its_lane() {
    let it = probe();
    let [a, b, c] = it.blocks();
    it.control.fail_instruction(1, Fault::OutOfMemory);
    assert_eq!(it.submit(0, &[a, b, c].map(|it| (zero(it), false)), &[]), Err(Fault::OutOfMemory));
    assert_eq!(it.control.counters().zero_fills, 1);
    it.free(a);
    assert_eq!(it.wait(it.start(0, zero(b), &[])), Ok(()));
    it.has_found(&[]);
}

#[test]
fn a_lost_device_fails_only_what_had_not_finished() {
    for is_immediate in [false, true] {
        let it = probe();
        let [a] = it.blocks();
        let finished = it.start(0, zero(a), &[]);
        it.wait(finished).unwrap();
        it.control.hold();
        let unfinished = it.submit(0, &[(zero(a), true); 2], &[]).unwrap();
        if is_immediate {
            it.control.lose();
        } else {
            it.control.lose_after(1);
            it.control.release();
        }
        assert_eq!(
            [unfinished, finished].map(|ticket| it.wait(ticket)),
            [Err(Fault::Lost), Ok(())]
        );
        assert_eq!(it.submit(1, &[(zero(a), false)], &[]), Err(Fault::Lost));
        it.free(a);
        it.has_found(&[]);
    }
}
