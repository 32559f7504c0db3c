//! How a large pass is spread over a device, and what its tiles fetch.

use super::*;
use std::collections::HashSet;

/// The passes of one segment.
fn passes(part: Part) -> Vec<Seen> {
    let mut rig = Rig::new(CUDA);
    rig.run(part).barriers();
    rig.log.dispatches.into_iter().flatten().collect()
}

/// For one view of a pass, the elements in the sectors that its first tile touches, over those
/// that the tile wants.
fn overfetch(Seen { words, entry, .. }: &Seen, view: usize) -> f64 {
    let view = &words[HEADER_WORDS + view * VIEW_WORDS..];
    let step = |index: u32, word: usize| i64::from(index) * i64::from(view[word].cast_signed());
    let mut elements = HashSet::new();
    for mut row in 0..words[8].min(entry.threads() >> words[13]) {
        let mut start = 0;
        for axis in [3, 2, 1] {
            start += step(row % words[8 + axis], 4 + axis);
            row /= words[8 + axis];
        }
        start += step(row, 4);
        elements.extend((0..words[6].min(words[7])).map(|index| start + step(index, 2)));
    }
    let sectors: HashSet<_> = elements.iter().map(|element| element >> 3).collect();
    8.0 * sectors.len() as f64 / elements.len() as f64
}

/// An array whose axes lie in memory in this order, the slowest first.
fn permuted(shape: Shape, order: [usize; 4]) -> View {
    let mut view = View::dense(Memory::Binding(0), order.map(|axis| shape[axis]));
    let strides = view.strides;
    order.into_iter().zip(strides).for_each(|(axis, stride)| view.strides[axis] = stride);
    view
}

#[test]
fn a_transposed_copy_uses_most_of_each_sector_on_both_sides() {
    for (shape, order) in [
        ([1, 1, 1000, 1001], [0, 1, 3, 2]),
        ([1, 1, 100_000, 3], [0, 1, 3, 2]),
        ([1, 1, 3, 100_000], [0, 1, 3, 2]),
        ([1037, 28, 1954, 2], [3, 2, 1, 0]),
        ([1, 122, 2698, 13], [0, 3, 2, 1]),
        ([5, 117, 2, 5734], [3, 1, 0, 2]),
    ] {
        let to = View::dense(Memory::Binding(1), shape);
        let pass = &passes(add(shape, &[permuted(shape, order)], to))[0];
        let both = [0, 1].map(|view| overfetch(pass, view));
        assert!(both.iter().all(|&ratio| ratio <= 2.0), "{shape:?}: {both:?}");
    }
}

#[test]
fn a_reduction_uses_most_of_each_sector_whichever_axis_is_closest() {
    let shape = [1, 200, 136, 72];
    for order in [[0, 1, 2, 3], [0, 3, 2, 1], [0, 1, 3, 2], [0, 2, 3, 1]] {
        for axis in 1..4 {
            let part = sums(shape, axis, permuted(shape, order), totals(shape, axis, 1));
            assert_eq!(overfetch(&passes(part)[0], 0), 1.0, "axis {axis} in {order:?}");
        }
    }
}

#[test]
fn a_huge_reduction_has_many_groups_however_many_its_totals() {
    for rows in [1, 3, 100, 1024, 1299, 4097, 8000, 1 << 20] {
        let shape = [1, 1, rows, (1 << 28) / rows];
        let part = sums(shape, 3, permuted(shape, [0, 1, 2, 3]), totals(shape, 3, 1));
        let groups = passes(part)[0].groups.len();
        assert!(groups >= 512, "{rows} rows have {groups}");
    }
}

#[test]
fn a_deep_product_has_many_groups_and_is_tiled_only_if_that_fills_some_of_a_square() {
    for (side, is_tiled) in [(1, false), (9, false), (16, false), (17, true), (200, true)] {
        let pass = &passes(product([side, 1 << 22, side], [0, 1], Memory::Binding(2)))[0];
        assert_eq!(pass.entry.kernel.is_tiled, is_tiled, "{side}");
        assert!(pass.groups.len() >= 500, "{side} has {:?}", pass.groups);
    }
}

#[test]
fn any_reduction_and_map_of_its_totals_have_a_tile_for_each_group_and_each_index() {
    let random = &mut fastrand::Rng::with_seed(0);
    for _ in 0..3000 {
        let mut shape = [1; 4];
        (0..3).for_each(|_| shape[random.usize(..4)] *= (8.0 * random.f64()).exp2() as usize);
        let (axis, mut order) = (random.usize(..4), [0, 1, 2, 3]);
        random.shuffle(&mut order);
        let (x, totals) = (permuted(shape, order), totals(shape, axis, 1));
        let mut parts = [sums(shape, axis, x, totals), add(shape, &[x, totals], x)];
        let mut rig = Rig::new(if random.bool() { CUDA } else { LEAST });
        if rig.target.has_f64 && random.bool() {
            parts.iter_mut().for_each(|part| part.0.precision = Precision::Double);
        }
        rig.try_run(&parts).unwrap();
        rig.barriers();
        let Seen { words, groups, entry, .. } = rig.log.dispatches.pop().unwrap().pop().unwrap();
        let [tiles, parts, chunk, len, rows] = [4, 5, 6, 7, 8].map(|word| words[word]);
        assert_eq!((rows * len) as usize, shape.iter().product());
        assert!(parts * chunk >= len && groups.len() <= tiles as usize);
        assert!(tiles / parts * (entry.threads() >> words[13]) >= rows);
    }
}
