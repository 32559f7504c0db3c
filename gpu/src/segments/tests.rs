//! The batcher's decisions. What the kernels compute is for each backend's conformance suite.

use super::{format::*, *};
use hairspring_core::{
    Rect,
    backend::{Binding, Block, Fault},
    ops::{Elementwise, Memory, Precision, Reduction, Routine, Segment, Shape, Step, View, Work},
};

const CUDA: Target = Target { api: Api::Cuda, threads: 1024, has_f64: true };
const LEAST: Target = Target { api: Api::Vulkan, threads: 128, has_f64: false };

/// What a header says.
#[derive(Debug, PartialEq)]
struct Seen {
    groups: std::ops::Range<u32>,
    waits: bool,
    is_early: bool,
    counts: [u32; 2],
}

#[derive(Default)]
struct Log {
    dispatches: Vec<Vec<Seen>>,
    scratch: Vec<usize>,
    products: Vec<Product>,
    has_library: bool,
    is_full: bool,
}

impl Sink for Log {
    fn address(&self, block: Block) -> u64 {
        let Block::Device(number) = block else { unreachable!("tests name device blocks") };
        (number + 1) << 40
    }

    fn scratch(&mut self, bytes: usize) -> Result<u64, Fault> {
        self.scratch.push(bytes);
        if self.is_full { Err(Fault::OutOfMemory) } else { Ok(1 << 60) }
    }

    fn dispatch(&mut self, Dispatch { groups, list, .. }: Dispatch<'_>) -> Result<(), Fault> {
        assert!((1..=65_535).contains(&groups));
        assert!(list.len() <= LIST_BYTES && list.len().is_multiple_of(16));
        let words: &[u32] = bytemuck::cast_slice(list);
        let next =
            |&start: &usize| (words[start + 2] != END).then(|| 4 * words[start + 2] as usize);
        let seen = |start: usize| Seen {
            groups: words[start]..words[start] + words[start + 1],
            waits: words[start + 3] & WAITS != 0,
            is_early: words[start + 3] & IS_EARLY != 0,
            counts: [words[start + 14], words[start + 15]],
        };
        let passes: Vec<_> = std::iter::successors(Some(0), next).map(seen).collect();
        assert_eq!(passes.iter().map(|pass| pass.groups.end).max(), Some(groups));
        self.dispatches.push(passes);
        Ok(())
    }

    fn takes(&self, _: &Product) -> bool {
        self.has_library
    }

    fn multiply(&mut self, product: &Product) -> Result<(), Fault> {
        self.products.push(*product);
        Ok(())
    }
}

struct Rig {
    target: Target,
    batcher: Batcher,
    log: Log,
}

impl Rig {
    fn new(target: Target) -> Self {
        Self { target, batcher: Batcher::new(&target), log: Log::default() }
    }

    /// Launches segments, in which binding `n` is block `n`.
    fn try_run(&mut self, parts: &[Part]) -> Result<(), Fault> {
        let (mut steps, mut segments) = (Vec::new(), Vec::new());
        for (mut segment, own) in parts.iter().cloned() {
            if let Work::Map { steps: range } | Work::Reduce { steps: range, .. } =
                &mut segment.work
            {
                *range = steps.len()..steps.len() + own.len();
            }
            segment.stage = segments.len() as u64;
            steps.extend(own);
            segments.push(segment);
        }
        let scratch = if parts.len() > 1 { 1 << 16 } else { 0 };
        let routine = Routine { segments: &segments, steps: &steps, bindings: 512, scratch };
        let lowered = Lowered::new(&routine, &self.target)?;
        let bindings: Vec<_> = (0..512).map(|number| bytes(number, 0..4)).collect();
        self.batcher.launch(&mut self.log, &lowered, &bindings, &[0; 8])
    }

    fn run(&mut self, part: Part) -> &mut Self {
        self.try_run(&[part]).unwrap();
        self
    }

    /// Flushes, and says for each pass of each dispatch whether it waits.
    fn barriers(&mut self) -> Vec<Vec<bool>> {
        self.batcher.flush(&mut self.log).unwrap();
        self.log
            .dispatches
            .iter()
            .map(|passes| passes.iter().map(|pass| pass.waits).collect())
            .collect()
    }
}

type Part = (Segment, Vec<Step>);

fn bytes(block: u64, range: std::ops::Range<usize>) -> Binding {
    let rect = Rect::from([0..1, 0..1, range]);
    Binding { block: Block::Device(block), origin: [0; 3], strides: [1 << 20, 1 << 20, 1], rect }
}

fn row(len: usize) -> Shape {
    [1, 1, 1, len]
}

fn view(binding: usize, strides: [isize; 2]) -> View {
    View { memory: Memory::Binding(binding), offset: 0, strides: [0, 0, strides[0], strides[1]] }
}

fn line(binding: usize) -> View {
    view(binding, [0, 1])
}

fn part(shape: Shape, work: Work, steps: Vec<Step>) -> Part {
    (Segment { stage: 0, precision: Precision::Single, shape, work }, steps)
}

/// Stores a scalar plus some views.
fn add(shape: Shape, terms: &[View], to: View) -> Part {
    let mut steps = vec![Step::Scalar { index: 0, to: 0 }];
    for &from in terms {
        steps.push(Step::Load { from, to: 1 });
        steps.push(Step::Apply { op: Elementwise::Add, operands: [0, 1, 0], to: 0 });
    }
    steps.push(Step::Store { from: 0, to });
    part(shape, Work::Map { steps: 0..0 }, steps)
}

fn sum(len: usize, from: View, to: usize) -> Part {
    let work =
        Work::Reduce { steps: 0..0, reduction: Reduction::Sum, axis: 3, to: view(to, [0, 0]) };
    part(row(len), work, vec![Step::Load { from, to: 0 }])
}

fn product([rows, depth, columns]: [usize; 3], factors: [usize; 2], to: Memory) -> Part {
    let (left, right) =
        (view(factors[0], [depth as isize, 1]), view(factors[1], [columns as isize, 1]));
    let shape = [1, 1, rows, columns];
    part(
        shape,
        Work::Product { depth, left, right, panel: None, to: View::dense(to, shape) },
        Vec::new(),
    )
}

#[test]
fn a_chain_of_maps_is_one_pass_that_loads_and_stores_each_view_once() {
    for (target, len) in [(CUDA, 1), (CUDA, 1 << 30), (LEAST, 4099), (LEAST, 1 << 30)] {
        let mut rig = Rig::new(target);
        for step in 0..100 {
            rig.run(add(row(len), &[line(step % 2)], line(1 - step % 2)));
        }
        assert_eq!(rig.barriers(), [[false]]);
        assert_eq!(rig.log.dispatches[0][0].counts, [1 | 2 << 16, 100]);
    }
}

#[test]
fn maps_of_one_length_fuse_whatever_their_shapes() {
    for (rows, columns) in [(1000, 500), (100_000, 3)] {
        let dense = |binding| view(binding, [columns as isize, 1]);
        let mut rig = Rig::new(CUDA);
        rig.run(add(row(rows * columns), &[line(0)], line(1)));
        rig.run(add([1, 1, rows, columns], &[dense(1), line(2)], dense(3)));
        rig.run(add(row(rows * columns), &[line(3)], line(0)));
        assert_eq!(rig.barriers(), [[false]]);
    }
}

#[test]
fn a_hazard_between_indices_costs_a_barrier_if_small_and_a_launch_if_large() {
    let (shifted, flipped) =
        (View { offset: 1, ..line(1) }, View { offset: 99, ..view(1, [0, -1]) });
    // Reading what was written, writing what was read, and writing what was written.
    let pairs = [
        ((line(0), line(1)), (shifted, line(2))),
        ((line(0), line(1)), (view(1, [0, 0]), line(2))),
        ((shifted, line(0)), (line(2), line(1))),
        ((line(0), line(1)), (line(2), shifted)),
    ];
    let barriers = |len, (first, second): ((View, View), (View, View))| {
        Rig::new(CUDA)
            .run(add(row(len), &[first.0], first.1))
            .run(add(row(len), &[second.0], second.1))
            .barriers()
    };
    for pair in pairs {
        assert_eq!(barriers(4096, pair), [[false, true]]);
        assert_eq!(barriers(100_000, pair), [[false], [false]]);
    }
    assert_eq!(barriers(100, ((line(0), line(1)), (flipped, line(2)))), [[false, true]]);
}

#[test]
fn independent_passes_share_a_dispatch_but_no_group() {
    let mut rig = Rig::new(CUDA);
    rig.run(add(row(1 << 20), &[line(0)], line(1))).run(sum(100, line(0), 2));
    rig.run(product([1, 512, 2048], [0, 3], Memory::Binding(4)));
    assert_eq!(rig.barriers(), [[false; 3]]);
    assert!(
        rig.log.dispatches[0].windows(2).all(|pair| pair[0].groups.end == pair[1].groups.start)
    );
}

#[test]
fn a_map_does_not_fuse_past_a_hazard_with_another_job() {
    let mut rig = Rig::new(CUDA);
    rig.run(sum(100, line(0), 1)).run(add(row(100), &[line(2)], line(3)));
    rig.run(add(row(100), &[line(3), view(1, [0, 0])], line(3)));
    assert_eq!(rig.barriers(), [[false, false, true]]);
    assert!(rig.log.dispatches[0].iter().all(|pass| pass.groups == (0..1)));
}

#[test]
fn sums_that_are_broadcast_back_stay_in_one_group() {
    let mut rig = Rig::new(CUDA);
    for _ in 0..4 {
        rig.run(sum(4096, line(0), 1)).run(add(row(4096), &[line(0), view(1, [0, 0])], line(0)));
        (0..14).for_each(|_| _ = rig.run(add(row(4096), &[line(0)], line(0))));
    }
    assert_eq!(rig.barriers(), [[false, true, true, true, true]]);
}

#[test]
fn a_recurrent_step_is_two_launches_and_asks_for_scratch_once() {
    for hidden in [128, 512] {
        let halves = [0, 1 << 15].map(Memory::Scratch);
        let [from_x, from_h] =
            [0, 1].map(|n| product([1, hidden, 4 * hidden], [n, 2 + n], halves[n]));
        let cell = add(row(hidden), &halves.map(|half| View::dense(half, row(hidden))), line(1));
        let mut rig = Rig::new(CUDA);
        (0..50).for_each(|_| rig.try_run(&[from_x.clone(), from_h.clone(), cell.clone()]).unwrap());
        assert!(rig.barriers().len() <= 100);
        assert_eq!(rig.log.scratch.len(), 1);
    }
}

#[test]
fn a_factor_is_read_early_only_if_the_dispatch_before_is_known_to_leave_it_alone() {
    for (written, is_flushed, is_early) in [(0, false, true), (1, false, false), (0, true, false)] {
        let mut rig = Rig::new(CUDA);
        rig.run(add(row(1 << 20), &[], line(written)));
        if is_flushed {
            rig.barriers();
        }
        rig.run(product([1, 512, 2048], [0, 1], Memory::Binding(2))).barriers();
        assert_eq!(rig.log.dispatches[1][0].is_early, is_early);
    }
}

#[test]
fn a_round_trip_is_one_pass_that_loads_once() {
    let mut rig = Rig::new(CUDA);
    assert_eq!(rig.batcher.copy(&mut rig.log, &bytes(9, 0..1024), &bytes(0, 0..1024)), Ok(true));
    rig.run(add(row(256), &[line(0)], line(1)));
    assert_eq!(rig.batcher.copy(&mut rig.log, &bytes(1, 0..1024), &bytes(8, 0..1024)), Ok(true));
    assert_eq!(rig.barriers(), [[false]]);
    assert_eq!(rig.log.dispatches[0][0].counts[0], 1 | 3 << 16);
}

#[test]
fn boxes_that_are_not_whole_words_are_left_to_the_backend() {
    let Rig { mut batcher, mut log, .. } = Rig::new(CUDA);
    assert_eq!(batcher.zero(&mut log, &bytes(0, 0..7)), Ok(false));
    assert_eq!(batcher.copy(&mut log, &bytes(0, 1..9), &bytes(1, 0..8)), Ok(false));
    assert_eq!(batcher.flush(&mut log), Ok(false));
    assert_eq!(batcher.zero(&mut log, &bytes(0, 4..12)), Ok(true));
    assert_eq!([batcher.flush(&mut log), batcher.flush(&mut log)], [Ok(true), Ok(false)]);
}

#[test]
fn lists_and_groups_keep_to_their_limits() {
    let mut rig = Rig::new(LEAST);
    let terms: Vec<_> = (1..500).map(line).collect();
    rig.run(add(row(1000), &terms, line(0)));
    (0..500).for_each(|n| _ = rig.run(add(row((1 << 28) + n), &[], line(n))));
    (0..2000).for_each(|_| _ = rig.run(add(row(10), &[line(0)], line(0))));
    assert!((20..100).contains(&rig.barriers().len()));
}

#[test]
fn only_large_products_are_offered_and_they_keep_their_place() {
    let mut rig = Rig::new(CUDA);
    rig.log.has_library = true;
    rig.run(product([8, 64, 64], [0, 1], Memory::Binding(2)));
    rig.run(product([256, 4096, 128], [2, 1], Memory::Binding(3)));
    assert_eq!((rig.log.dispatches.len(), rig.barriers().len()), (1, 1));
    let [Product { rows, depth, columns, left, right, to, .. }] = rig.log.products[..] else {
        panic!("one product is large");
    };
    assert_eq!([rows, depth, columns], [256, 4096, 128]);
    assert_eq!([left.strides, right.strides, to.strides], [[0, 4096, 1], [0, 128, 1], [0, 128, 1]]);
}

#[test]
fn a_lack_of_scratch_fails_only_the_launch_that_needs_it() {
    let mut rig = Rig::new(CUDA);
    rig.log.is_full = true;
    rig.run(add(row(10), &[], line(0)));
    assert_eq!(rig.try_run(&[sum(1 << 20, line(0), 1)]), Err(Fault::OutOfMemory));
    assert_eq!(rig.log.dispatches.len(), 1);
    rig.log.is_full = false;
    assert_eq!(rig.run(sum(1 << 20, line(0), 1)).barriers(), [[false]; 3]);
}

#[test]
fn what_a_kernel_cannot_do_is_unsupported() {
    let mut double = add(row(10), &[], line(0));
    double.0.precision = Precision::Double;
    let far = add(row(3), &[view(1, [0, 1 << 30])], line(0));
    for part in [double, far, add(row(1 << 31), &[], line(0))] {
        assert_eq!(Rig::new(LEAST).try_run(&[part]), Err(Fault::Unsupported));
    }
}

#[test]
fn every_entry_is_shipped_and_within_its_target() {
    for target in [CUDA, LEAST, Target { threads: 768, has_f64: true, ..LEAST }] {
        for (index, entry) in target.entries().enumerate() {
            assert_eq!((entry.index(), entry.spirv()[0]), (index, 0x0723_0203));
            assert!(entry.threads() <= target.threads);
            let declaration = format!(".entry {}(", entry.name().to_str().unwrap());
            assert!(
                [false, true]
                    .iter()
                    .all(|&waits| ptx(waits).to_str().unwrap().contains(&declaration))
            );
        }
    }
}
