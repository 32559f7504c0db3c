//! What a block means, and how its plan is reused.

use hairspring::{Buffer, Queue, Result, Runtime, ops::Float};
use std::sync::mpsc;

fn queue() -> Result<Queue> {
    Ok(Runtime::new()?.queue())
}

fn counting(len: u16) -> Vec<f32> {
    (0..len).map(f32::from).collect()
}

#[test]
fn two_buffers_can_be_swapped() -> Result {
    let mut q = queue()?;
    let (a, b) = (q.buffer_from(100, &counting(100))?, q.buffer::<f32, 1>(100)?);
    q.ops(|g| {
        let (old_a, old_b) = (g.get(&a), g.get(&b));
        g.set(&a, old_b);
        g.set(&b, old_a);
    })?;
    assert_eq!((q.read(&a)?, q.read(&b)?), (vec![0.0; 100], counting(100)));
    Ok(())
}

#[test]
fn an_output_may_overlap_its_own_input() -> Result {
    let mut q = queue()?;
    let mut expected = counting(3000);
    let x = q.buffer_from(3000, &expected)?;
    q.ops(|g| g.set(x.at(1..3000), x.at(0..2999)))?;
    q.ops(|g| g.set(&x, g.get(&x).flip(0)))?;
    expected.copy_within(..2999, 1);
    expected.reverse();
    assert_eq!(q.read(&x)?, expected);

    let square = q.buffer_from([2, 2], &[1.0, 2.0, 3.0, 4.0])?;
    q.ops(|g| g.set(&square, g.get(&square).matmul(&square)))?;
    q.ops(|g| g.set(&square, g.get(&square).transpose()))?;
    assert_eq!(q.read(&square)?, [7.0_f64, 15.0, 10.0, 22.0]);
    Ok(())
}

#[test]
fn a_reshaped_result_may_go_to_a_box_or_over_its_own_input() -> Result {
    let mut q = queue()?;
    let (x, y) = (q.buffer_from(6, &counting(6))?, q.buffer([2, 8])?);
    q.ops(|g| {
        let turned = || (g.get(&x).reshape([2, 3]).transpose() + 1.0).flatten(0);
        g.set(y.at([1..2, 1..7]), turned());
        g.set(&x, turned());
    })?;
    assert_eq!(q.read(&x)?, [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
    assert_eq!(q.read(&y)?, [&[0.0; 9][..], &q.read(&x)?, &[0.0]].concat());
    Ok(())
}

#[test]
fn code_that_is_generic_over_the_element_can_use_scalars() -> Result {
    fn scale<T: Float>(q: &mut Queue, x: &Buffer<T>, factor: T) -> Result {
        q.ops(|g| g.set(x, g.get(x) * factor))
    }
    let mut q = queue()?;
    let x = q.buffer_from(2, &[1.0_f64, 2.0])?;
    scale(&mut q, &x, 3.0)?;
    assert_eq!(q.read(&x)?, [3.0, 6.0]);
    Ok(())
}

#[test]
fn a_get_sees_the_sets_before_it() -> Result {
    let mut q = queue()?;
    let (x, y) = (q.buffer_from([2, 3], &counting(6))?, q.buffer([2, 3])?);
    q.ops(|g| {
        let before = g.get(&x);
        g.set(x.at([0..2, 1..2]), 10.0);
        g.set(x.at([1..2, 0..2]), 20.0);
        g.set(&y, g.get(&x) - before);
    })?;
    assert_eq!(q.read(&x)?, [0.0, 10.0, 2.0, 20.0, 20.0, 5.0]);
    assert_eq!(q.read(&y)?, [0.0, 9.0, 0.0, 17.0, 16.0, 0.0]);
    Ok(())
}

#[test]
fn boxes_can_move_whichever_is_named_first() -> Result {
    let mut q = queue()?;
    let (x, y) = (q.buffer_from(9, &counting(9))?, q.buffer::<f32, 1>(2)?);
    let values = q.read(&x)?;
    let total: f32 = values.iter().sum();
    for (first, second) in [(0, 3), (4, 7), (3, 0), (7, 4), (5, 5), (2, 5)] {
        // The whole buffer is named not at all, before the boxes, or between them.
        for turn in 0..3 {
            q.ops(|g| {
                let all = |now| if turn == now { g.get(&x).sum(0) } else { g.get(0.0) };
                let sum = all(1) + x.at(first..first + 2) + all(2);
                assert_eq!(sum.shape().as_deref(), Some(&[2][..]));
                g.set(&y, sum * x.at(second..second + 2));
            })?;
            let all = if turn == 0 { 0.0 } else { total };
            assert_eq!(q.read(&y)?, [0, 1].map(|i| (all + values[first + i]) * values[second + i]));
        }
    }
    Ok(())
}

#[test]
fn a_plan_outlasts_its_waiting_blocks_when_the_runtime_has_dropped_it() -> Result {
    let rt = Runtime::builder().workers(1).build()?;
    let (mut q, mut other) = (rt.queue(), rt.queue());
    let (x, y) = (q.buffer::<f32, 1>(20)?, other.buffer::<f32, 1>(1)?);
    let (open, gate) = mpsc::channel::<()>();
    q.task(x.write(), move |_| _ = gate.recv())?;
    for len in (1..=20).flat_map(|len| [len; 2]) {
        q.ops(|g| g.set(x.at(0..len), g.get(x.at(0..len)) + 1.0))?;
    }
    // Too long to be kept beside any other plan.
    other.ops(|g| g.set(&y, (0..1 << 16).fold(g.get(&y), |y, _| y.flip(0))))?;
    drop(open);
    assert_eq!(q.read(&x)?, Vec::from_iter((1..=20_u8).rev().map(|left| f32::from(2 * left))));
    Ok(())
}

#[test]
fn scalars_go_on_either_side_and_precisions_share_a_block() -> Result {
    let mut q = queue()?;
    let (single, double) = (q.buffer_from(2, &[1.0_f32, 2.0])?, q.buffer_from(2, &[1.0_f64, 4.0])?);
    for scale in [2.0, 8.0] {
        q.ops(|g| {
            g.set(&single, 1.0 - g.get(&single) * scale);
            g.set(&double, f64::from(scale) / -g.get(&double));
        })?;
    }
    assert_eq!((q.read(&single)?, q.read(&double)?), (vec![9.0, 25.0], vec![4.0, 16.0]));
    Ok(())
}

#[test]
fn softmax_does_not_overflow() -> Result {
    let mut q = queue()?;
    let x = q.buffer_from(4, &[1e30, f32::NEG_INFINITY, 1e30, -1e30])?;
    q.ops(|g| g.set(&x, g.get(&x).softmax(0)))?;
    assert_eq!(q.read(&x)?, [0.5, 0.0, 0.5, 0.0]);
    Ok(())
}

#[test]
fn a_long_sum_keeps_its_accuracy() -> Result {
    let mut q = queue()?;
    let (across, down) = (q.buffer::<f32, 1>(1)?, q.buffer::<f32, 1>(3)?);
    q.ops(|g| {
        g.set(&across, g.get(0.1).broadcast([30_000_000]).sum(0));
        g.set(&down, g.get(0.1).broadcast([3_000_000, 3]).sum(0));
    })?;
    assert!((q.read(&across)?[0] / 3e6 - 1.0).abs() < 2e-6);
    assert!((q.read(&down)?[2] / 3e5 - 1.0).abs() < 2e-6);
    Ok(())
}

#[test]
fn a_block_may_be_very_long_and_keep_many_values_alive() -> Result {
    let mut q = queue()?;
    let (long, wide) = (q.buffer_from(40, &counting(40))?, q.buffer_from(40, &counting(40))?);
    q.ops(|g| {
        let one = g.get(1.0);
        g.set(&long, (0..20_000).fold(g.get(&long), |x, _| x + one));
        let terms: Vec<_> = (1..=100_u8).map(|factor| g.get(&wide) * f32::from(factor)).collect();
        g.set(&wide, terms.iter().rev().fold(g.get(0.0), |sum, &term| sum + term));
    })?;
    assert_eq!((q.read(&long)?[39], q.read(&wide)?[39]), (20_039.0, 39.0 * 5050.0));
    Ok(())
}

#[test]
fn a_block_may_use_hundreds_of_buffers() -> Result {
    let mut q = queue()?;
    let buffers = (0..200).map(|_| q.buffer(3)).collect::<Result<Vec<Buffer<f32>>>>()?;
    q.ops(|g| buffers.windows(2).for_each(|pair| g.set(&pair[1], g.get(&pair[0]) + 1.0)))?;
    assert_eq!(q.read(&buffers[199])?, [199.0; 3]);
    Ok(())
}

#[test]
fn more_blocks_than_the_cache_keeps_all_run() -> Result {
    let mut q = queue()?;
    let (x, total) = (q.buffer_from(1500, &counting(1500))?, q.buffer(1)?);
    for index in (0..1500).chain(0..1500) {
        q.ops(|g| g.set(&total, g.get(&x).slice(0, index..=index) + &total))?;
    }
    assert_eq!(q.read(&total)?, [1500.0 * 1499.0]);
    Ok(())
}

#[test]
fn one_plan_serves_different_frozen_buffers_on_several_threads() -> Result {
    let rt = Runtime::new()?;
    let weights = [rt.frozen([70, 70], &counting(4900))?, rt.frozen([70, 70], &[1.0; 4900])?];
    let run = || {
        let mut q = rt.queue();
        let (x, y) = (q.buffer_from(70, &[1.0; 70])?, q.buffer([2, 70])?);
        for (w, expected) in weights.iter().zip([[173_880.0, 340_515.0], [70.0; 2]]) {
            q.ops(|g| {
                g.set(y.at([0..1, 0..70]), g.get(&x).matmul(w));
                g.set(y.at([1..2, 0..70]), g.get(&x).matmul(g.get(w).transpose()));
            })?;
            let y = q.read(&y)?;
            assert_eq!([y[69], y[139]], expected);
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(run)).into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}

#[test]
fn a_block_can_be_recorded() -> Result {
    let mut q = queue()?;
    let (gain, x) = (q.buffer::<f32, 1>(1)?, q.buffer_from(2, &[1.0, 2.0])?);
    let step = q.record(|r| {
        r.task(gain.overwrite(), |gain, new: f32| gain[0] = new)?;
        r.ops(|g| g.set(&x, g.get(&x) * &gain + 1.0))
    })?;
    q.replay(&step, 2.0)?;
    q.replay(&step, 10.0)?;
    assert_eq!(q.read(&x)?, [31.0, 51.0]);
    Ok(())
}

#[test]
fn every_box_of_a_buffer_can_be_made_of_its_own_pieces_in_another_shape() -> Result {
    let mut q = Runtime::new()?.queue();
    let old = Vec::from_iter((0..72).map(f64::from));
    let (x, apart) = (q.buffer::<f64, 3>([3, 4, 6])?, q.buffer::<f64, 3>([3, 4, 6])?);
    for [z, y, w] in hairspring::Rect::of_shape([3; 3]).indices() {
        let rect = [
            [0..3, 1..3, 1..2][z].clone(),
            [0..4, 1..3, 2..3][y].clone(),
            [0..6, 1..5, 3..4][w].clone(),
        ];
        let shape = rect.clone().map(|range| range.len());
        let len: usize = shape.iter().product();
        for rows in (1..=len).filter(|&rows| len.is_multiple_of(rows)) {
            for to in [&apart, &x] {
                q.upload(to, &old)?;
                q.upload(&x, &old)?;
                q.ops(|g| {
                    let all = g
                        .get(x.at(rect.clone()))
                        .flip(2)
                        .flip(1)
                        .flip(0)
                        .reshape([rows, len / rows]);
                    let turned = all.slice(1, 1..).concat(1, all.slice(1, ..1) + 100.0);
                    g.set(to.at(rect.clone()), turned.reshape(shape));
                })?;
            }
            assert_eq!(q.read(&x)?, q.read(&apart)?, "{rect:?} as {rows} rows");
        }
    }
    Ok(())
}

#[test]
fn a_short_sum_has_the_same_bits_whether_or_not_it_fuses() -> Result {
    let mut q = queue()?;
    let mut terms = Vec::from_iter((0..45).map(|i| f64::from(i).exp().sin() * 1e3));
    terms[..9].fill(-0.0);
    let (x, part) = (q.buffer_from([5, 3, 3], &terms)?, q.buffer::<f64, 2>([5, 3])?);
    let [nested, apart] = [q.buffer::<f64, 1>(5)?, q.buffer(5)?];
    q.ops(|g| g.set(&nested, (g.get(&x) * 3.0).sum(2).sum(1)))?;
    q.ops(|g| g.set(&part, (g.get(&x) * 3.0).sum(2)))?;
    q.ops(|g| g.set(&apart, g.get(&part).sum(1)))?;

    let row = |row: &[f64]| row.iter().map(|term| term * 3.0).sum::<f64>();
    let expected = terms.chunks(9).map(|rows| rows.chunks(3).map(row).sum::<f64>().to_bits());
    for sums in [nested, apart] {
        assert!(q.read(&sums)?.into_iter().map(f64::to_bits).eq(expected.clone()));
    }
    Ok(())
}
