//! What a block reads and writes, and which of its reads each write depends on.

use super::dataflow::{Dataflow, Edge, Expr};
use crate::{
    ops::{job::BOX_BYTES, tape::Slot},
    queue::MAX_ENTRY_BYTES,
};
use hairspring_core::{Access, Mode, Rect};
use rustc_hash::{FxHashMap, FxHashSet};

/// With more boxes than this, a block might not fit in an entry. It then reads one box of each slot.
/// An eighth is left for the rest of the entry.
const MOST_BOXES: usize = MAX_ENTRY_BYTES / 8 * 7 / BOX_BYTES;
/// How many scalars take the room of one box there.
const SCALARS_TO_A_BOX: usize = BOX_BYTES / size_of::<u64>();

/// Boxes of slots, counted from their corners.
#[derive(Debug)]
pub(in crate::ops) struct Accesses {
    /// The reads, then the writes. Every slot has at least one.
    pub list: Vec<Access>,
    reads: usize,
    /// For each write, a bit for each read.
    sources: Vec<Vec<u64>>,
}

impl Accesses {
    pub(super) fn new(flow: &Dataflow) -> Self {
        let (mut list, uses) = (Vec::new(), flow.uses());
        let unnamed = unnamed_slots(flow, &uses);
        let hulls = hulls_if_many(flow, &uses, unnamed.len());
        let mut numbers = FxHashMap::default();
        let mut of_arrays = Vec::<Vec<u64>>::with_capacity(flow.arrays.len());
        let mut sources = |edges: &[Edge], of_arrays: &[Vec<u64>]| {
            let mut bits = Vec::new();
            for edge in edges {
                if edge.array < flow.slots.len() {
                    let (resource, rect) = (edge.array, hulls.get(&edge.array));
                    let rect = rect.copied().unwrap_or_else(|| edge.map.reach());
                    let read = *numbers.entry((resource, rect)).or_insert_with(|| {
                        list.push(Access { resource, rect, mode: Mode::Read });
                        list.len() - 1
                    });
                    insert(&mut bits, read / 64, 1 << (read % 64));
                }
                for (word, &more) in of_arrays[edge.array].iter().enumerate() {
                    insert(&mut bits, word, more);
                }
            }
            bits
        };
        for (array, uses) in flow.arrays.iter().zip(uses) {
            let operands = if uses > 0 { array.expr.operands() } else { &[] };
            of_arrays.push(sources(operands, &of_arrays));
        }
        let sources =
            flow.outputs.iter().map(|output| sources(&[output.value], &of_arrays)).collect();
        // These must still be checked, and kept alive for their layouts. All of a frozen buffer
        // takes less of an entry than none of it, and waits for nothing either.
        list.extend(unnamed.into_iter().map(|resource| {
            let Slot { shape, frozen, .. } = flow.slots[resource];
            let rect = Rect::of_shape(if frozen { shape } else { [0; 3] });
            Access { resource, rect, mode: Mode::Read }
        }));
        let reads = list.len();
        list.extend(flow.outputs.iter().map(|output| Access {
            resource: output.slot,
            rect: output.rect,
            mode: Mode::Overwrite,
        }));
        Self { list, reads, sources }
    }

    /// Whether what one access writes depends on what another reads.
    pub fn depends(&self, write: usize, read: usize) -> bool {
        self.sources[write - self.reads]
            .get(read / 64)
            .is_some_and(|word| word >> (read % 64) & 1 == 1)
    }
}

/// The slots that no segment names.
fn unnamed_slots(flow: &Dataflow, uses: &[usize]) -> Vec<usize> {
    let mut is_set = vec![false; flow.slots.len()];
    flow.outputs.iter().for_each(|output| is_set[output.slot] = true);
    (0..flow.slots.len()).filter(|&slot| uses[slot] == 0 && !is_set[slot]).collect()
}

/// The hull of all that is read of each slot, if there are too many boxes to tell apart.
fn hulls_if_many(flow: &Dataflow, uses: &[usize], unnamed: usize) -> FxHashMap<usize, Rect> {
    let used = flow.arrays.iter().zip(uses).filter(|(_, uses)| **uses > 0);
    let edges = used.flat_map(|(array, _)| array.expr.operands());
    let edges = edges.chain(flow.outputs.iter().map(|output| &output.value));
    let reads = edges.filter(|edge| edge.array < flow.slots.len());
    let mut hulls = FxHashMap::<usize, Rect>::default();
    let scalars = flow.arrays.iter().filter(|array| matches!(array.expr, Expr::Scalar(_))).count();
    let room = MOST_BOXES.saturating_sub(flow.outputs.len() + unnamed + scalars / SCALARS_TO_A_BOX);
    if reads.clone().count() <= room {
        return hulls;
    }
    let reads: FxHashSet<_> = reads.map(|edge| (edge.array, edge.map.reach())).collect();
    if reads.len() > room {
        for (slot, rect) in reads {
            hulls.entry(slot).and_modify(|hull| *hull = hull.hull(&rect)).or_insert(rect);
        }
    }
    hulls
}

fn insert(bits: &mut Vec<u64>, word: usize, more: u64) {
    bits.resize(bits.len().max(word + 1), 0);
    bits[word] |= more;
}
