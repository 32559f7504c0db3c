//! The batcher's decisions. What the kernels compute is for each backend's conformance suite.

mod batching;
mod dealing;

use super::{format::*, *};
use hairspring_core::{
    Rect,
    backend::{Binding, Block, Fault},
    ops::{Elementwise, Memory, Precision, Reduction, Routine, Segment, Shape, Step, View, Work},
};
use std::ops::Range;

const CUDA: Target = Target { api: Api::Cuda, threads: 1024, has_f64: true, rations_turns: false };
const LEAST: Target =
    Target { api: Api::Vulkan(Cores::Many), threads: 128, has_f64: false, ..CUDA };

/// What a header says.
#[derive(Debug, PartialEq)]
struct Seen {
    groups: Range<u32>,
    waits: bool,
    is_early: bool,
    counts: [u32; 2],
    entry: Entry,
    /// The list, from the header on.
    words: Vec<u32>,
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

    fn dispatch(&mut self, Dispatch { entry, groups, list }: Dispatch<'_>) -> Result<(), Fault> {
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
            entry,
            words: words[start..].to_vec(),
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

fn bytes(block: u64, range: Range<usize>) -> Binding {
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
    sums(row(len), 3, from, view(to, [0, 0]))
}

fn sums(shape: Shape, axis: usize, from: View, to: View) -> Part {
    let work = Work::Reduce { steps: 0..0, reduction: Reduction::Sum, axis, to };
    part(shape, work, vec![Step::Load { from, to: 0 }])
}

/// Where the totals along an axis go.
fn totals(mut shape: Shape, axis: usize, binding: usize) -> View {
    shape[axis] = 1;
    View::dense(Memory::Binding(binding), shape)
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
