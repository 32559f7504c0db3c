//! What shares a pass, a group and a dispatch.

use super::*;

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
fn on_few_cores_each_turn_of_a_loop_has_a_list_of_its_own() {
    let few = Target { api: Api::Vulkan(Cores::Few { width: 8 }), ..LEAST };
    let (segment, steps) = sum(100, line(0), 1);
    let work =
        Work::Reduce { steps: 0..1, reduction: Reduction::Sum, axis: 3, to: view(1, [0, 0]) };
    let segments = &[Segment { work, ..segment }];
    let routine = Routine { segments, steps: &steps, bindings: 2, scratch: 0 };
    for (target, dispatches) in [(LEAST, 1), (few, 3)] {
        let (mut rig, lowered) = (Rig::new(target), Lowered::new(&routine, &target).unwrap());
        for _ in 0..3 {
            rig.batcher
                .launch(&mut rig.log, &lowered, &[bytes(0, 0..4), bytes(1, 0..4)], &[])
                .unwrap();
        }
        assert_eq!(rig.barriers().len(), dispatches);
    }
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
fn a_ration_of_turns_cuts_a_long_chain_of_large_maps_and_refuses_the_largest() {
    let rationed = Target { rations_turns: true, ..CUDA };
    let launches = |target| {
        let mut rig = Rig::new(target);
        (0..100).for_each(|_| _ = rig.run(add(row(1 << 27), &[line(0)], line(0))));
        rig.barriers().len()
    };
    assert_eq!([CUDA, rationed].map(launches), [1, 4]);
    let largest = [add(row(1 << 30), &[line(0); 10], line(0))];
    let outcomes = [CUDA, rationed].map(|target| Rig::new(target).try_run(&largest));
    assert_eq!(outcomes, [Ok(()), Err(Fault::Unsupported)]);
    let deep = product([4096, 16_384, 4096], [0, 1], Memory::Binding(2));
    assert_eq!(Rig::new(rationed).try_run(&[deep]), Ok(()));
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

#[test]
fn a_map_that_first_writes_a_view_of_its_chain_waits_for_other_readers() {
    let mut rig = Rig::new(CUDA);
    rig.run(add(row(99_999), &[line(0)], line(1))).run(add(row(100_000), &[line(0)], line(2)));
    rig.run(add(row(100_000), &[line(2)], line(0)));
    assert_eq!(rig.barriers(), [&[false; 2][..], &[false]]);
}

#[test]
fn the_columns_of_one_array_are_written_in_one_dispatch() {
    let columns = |range: Range<usize>| {
        add([1, 1, 100_000, range.len()], &[], View { offset: range.start, ..view(0, [22, 1]) })
    };
    let mut rig = Rig::new(CUDA);
    rig.run(columns(0..1)).run(columns(1..20)).run(columns(20..22)).run(columns(19..20));
    assert_eq!(rig.barriers(), [&[false; 3][..], &[false]]);
}

#[test]
fn views_that_share_an_element_always_meet() {
    let random = &mut fastrand::Rng::with_seed(0);
    let mut view = || {
        let shape = [1, 1, random.u32(1..4), random.u32(1..5), random.u32(1..4)];
        let steps = [0, 1, 1, 2, 6, 12, 12, 24, 25];
        let strides = shape.map(|_| random.choice(steps).unwrap() * [1, -1][random.usize(..2)]);
        let (start, mut elements) = (random.isize(200..230), Vec::new());
        for index in Rect::of_shape([2, 3, 4].map(|axis| shape[axis] as usize)).indices() {
            let steps = (0..3).map(|axis| index[axis] as isize * strides[axis + 2]);
            elements.push(start + steps.sum::<isize>());
        }
        let placed = view::Placed::new(8 * start as u64, Precision::Double, shape, strides);
        (placed.unwrap().span, elements)
    };
    let mut interleaved = 0;
    for _ in 0..50_000 {
        let [(first, these), (second, those)] = [view(), view()];
        let is_shared = these.iter().any(|element| those.contains(element));
        assert!(first.meets(&second) || !is_shared, "{these:?} and {those:?}");
        interleaved += usize::from(first.overlaps(&second) && !first.meets(&second));
    }
    assert!(interleaved > 1000, "{interleaved}");
}

/// As in a softmax: the sums of the rows of `x`, a map of those, its sums, and a map of those.
fn spread_twice(shape: Shape, axis: usize, x: View) -> Vec<Vec<bool>> {
    let totals = [1, 2].map(|binding| totals(shape, axis, binding));
    let [y, z] = [3, 4].map(|binding| View::dense(Memory::Binding(binding), shape));
    let mut rig = Rig::new(CUDA);
    let parts = [(x, totals[0], y), (y, totals[1], z)].map(|(from, totals, to)| {
        [sums(shape, axis, from, totals), add(shape, &[from, totals], to)]
    });
    rig.try_run(parts.as_flattened()).unwrap();
    let barriers = rig.barriers();
    for passes in &rig.log.dispatches {
        assert!(passes.iter().all(|pass| pass.groups == passes[0].groups && pass.groups.len() > 1));
    }
    barriers
}

#[test]
fn totals_are_spread_back_along_their_rows_in_the_same_dispatch() {
    let sizes = [([300, 500], 3), ([3001, 19], 3), ([1 << 16, 1024], 3), ([100, 20_011], 2)];
    for ([rows, columns], axis) in sizes {
        let shape = [1, 1, rows, columns];
        let x = View::dense(Memory::Binding(0), shape);
        assert_eq!(spread_twice(shape, axis, x), [[false, true, true, true]], "{shape:?}");
    }
}

#[test]
fn a_map_of_totals_alone_stays_in_their_dispatch_while_they_are_few() {
    for (rows, dispatches) in [(3001, 1), (1 << 20, 3)] {
        let (shape, x) = ([1, 1, rows, 100], view(0, [100, 1]));
        let [sum, mean] = [1, 2].map(|binding| totals(shape, 3, binding));
        let (scale, spread) = (add([1, 1, rows, 1], &[sum], mean), add(shape, &[x, mean], x));
        let mut rig = Rig::new(CUDA);
        rig.try_run(&[sums(shape, 3, x, sum), scale, spread]).unwrap();
        assert_eq!(rig.barriers().len(), dispatches);
    }
}

#[test]
fn a_map_keeps_its_own_groups_if_a_reduction_has_few_for_long_rows() {
    let shape = [1, 1, 64, 1024];
    assert_eq!(spread_twice(shape, 3, view(0, [1024, 1])), [[false]; 4]);
}

#[test]
fn a_hazard_that_leads_out_of_a_row_ends_the_dispatch() {
    let (shape, x) = ([1, 1, 3001, 100], view(0, [100, 1]));
    let (totals, next_row) = (totals(shape, 3, 1), View { offset: 100, ..x });
    let windows = view(0, [100, 2]);
    let cases = [
        (x, totals, x, 1),
        (x, View { offset: 1, ..totals }, x, 2),
        (next_row, totals, x, 2),
        (windows, totals, x, 2),
    ];
    for (summed, other, to, dispatches) in cases {
        let mut rig = Rig::new(CUDA);
        rig.try_run(&[sums(shape, 3, summed, totals), add(shape, &[totals, other], to)]).unwrap();
        assert_eq!(rig.barriers().len(), dispatches);
    }
}
