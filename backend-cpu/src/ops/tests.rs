//! Single segments against plain `f64` code, with every instruction set that this machine has.

use super::float::Float;
use crate::Cpu;
use fastrand::Rng;
use hairspring_core::{
    Rect,
    backend::{Alone, Backend, Binding, Block, Instruction, Lane, Op},
    ops::{
        AXES, Elementwise, Memory, Precision, Reduction, Routine, Segment, Shape, Step, View, Work,
    },
};
use std::{array, ptr::NonNull};

/// Runs `test::<f32>` and `test::<f64>` with each instruction set.
macro_rules! everywhere {
    ($test:ident) => {
        for cpu in Cpu::instruction_sets() {
            $test::<f32>(cpu, &mut Rng::with_seed(1));
            $test::<f64>(cpu, &mut Rng::with_seed(2));
        }
    };
}

fn precision<T>() -> Precision {
    if size_of::<T>() == 4 { Precision::Single } else { Precision::Double }
}

fn epsilon<T: Float>() -> f64 {
    0.5_f64.powi(T::FRACTION_BITS.cast_signed())
}

fn launch<T: Float>(
    cpu: Cpu,
    shape: Shape,
    work: Work,
    steps: &[Step],
    buffers: &mut [&mut Vec<T>],
) {
    let bind = |data: &mut &mut Vec<T>| Binding {
        block: Block::Host(NonNull::slice_from_raw_parts(
            NonNull::from(&mut data[..]).cast(),
            size_of_val(&data[..]),
        )),
        origin: [0; 3],
        strides: [0, 0, size_of::<T>()],
        rect: Rect::of_shape([1, 1, data.len()]),
    };
    let bindings: Vec<_> = buffers.iter_mut().map(bind).collect();
    let segments = &[Segment { stage: 0, precision: precision::<T>(), shape, work }];
    // SAFETY: every test makes its views lie within its buffers, which nothing else uses.
    unsafe {
        let program = cpu
            .prepare_ops(&Routine { segments, steps, bindings: bindings.len(), scratch: 0 })
            .unwrap();
        let op =
            Op::Launch { program, chunk: Rect::of_shape([1; 3]), bindings: &bindings, args: &[] };
        cpu.submit(Lane(0), &mut [Instruction { op, barrier: false }].into_iter(), &[], &Alone)
            .unwrap();
        cpu.release(program);
    }
}

/// Small integers, whose sums are exact in any order, with their axes in any order and direction.
fn scattered<T: Float>(
    rng: &mut Rng,
    slot: usize,
    shape: Shape,
    may_broadcast: bool,
) -> (View, Vec<T>) {
    let mut order = [3, 2, 1, 0];
    if rng.bool() {
        rng.shuffle(&mut order);
    }
    let mut view = View { memory: Memory::Binding(slot), offset: 0, strides: [0; AXES] };
    let mut len = 1;
    for axis in order {
        let stride = match rng.u8(..10) {
            0 if may_broadcast => 0,
            1 => len + 1,
            _ => len,
        };
        let reach = stride * shape[axis].saturating_sub(1);
        view.strides[axis] = stride.cast_signed();
        if rng.u8(..8) == 0 {
            (view.strides[axis], view.offset) = (-view.strides[axis], view.offset + reach);
        }
        len += reach;
    }
    (view, (0..len).map(|_| T::from(rng.i8(-4..=4))).collect())
}

fn random_shape(rng: &mut Rng) -> Shape {
    let mut shape = [rng.usize(1..3), rng.usize(1..4), rng.usize(1..40), rng.usize(1..40)];
    shape[rng.usize(..AXES)] = [1, 16, 64, 513][rng.usize(..4)];
    if rng.bool() {
        shape[rng.usize(..AXES)] = 1;
    }
    if shape.iter().product::<usize>() > 50_000 { random_shape(rng) } else { shape }
}

#[test]
fn maps_follow_any_strides() {
    fn test<T: Float>(cpu: Cpu, rng: &mut Rng) {
        for _ in 0..150 {
            let shape = random_shape(rng);
            let [(x, mut xs), (y, mut ys), (to, mut out)] =
                array::from_fn(|slot| scattered::<T>(rng, slot, shape, slot < 2));
            let mut expected = out.clone();
            for index in Rect::of_shape(shape).indices() {
                expected[to.place(index)] = xs[x.place(index)] - ys[y.place(index)];
            }
            let steps = [
                Step::Load { from: x, to: 0 },
                Step::Load { from: y, to: 1 },
                Step::Apply { op: Elementwise::Sub, operands: [0, 1, 0], to: 0 },
                Step::Store { from: 0, to },
            ];
            launch(
                cpu,
                shape,
                Work::Map { steps: 0..4 },
                &steps,
                &mut [&mut xs, &mut ys, &mut out],
            );
            assert!(out == expected, "{cpu:?} {shape:?} {steps:?}");
        }
    }
    everywhere!(test);
}

#[test]
fn reductions_follow_any_strides_and_keep_nan() {
    fn test<T: Float>(cpu: Cpu, rng: &mut Rng) {
        for case in 0..200 {
            let shape =
                if case % 40 == 0 { [1, 2, 33_000, 1 + case % 3] } else { random_shape(rng) };
            let axis = if case % 40 == 0 { 2 } else { rng.usize(..AXES) };
            let (reduction, combine) = [
                (Reduction::Sum, (|x, y| x + y) as fn(f64, f64) -> f64),
                (Reduction::Min, f64::min),
                (Reduction::Max, f64::max),
            ][case % 3];
            let totals = array::from_fn(|other| if other == axis { 1 } else { shape[other] });
            let ((from, mut xs), (mut to, mut out)) =
                (scattered::<T>(rng, 0, shape, true), scattered::<T>(rng, 1, totals, false));
            to.strides[axis] = 0;
            for special in [-9.0, 9.0, f64::NAN] {
                let place = rng.usize(..xs.len());
                xs[place] = T::nearest(special);
            }
            let steps = [
                Step::Load { from, to: 0 },
                Step::Apply { op: Elementwise::Floor, operands: [0; 3], to: 0 },
            ];
            launch(
                cpu,
                shape,
                Work::Reduce { steps: 0..1 + case % 2, reduction, axis, to },
                &steps,
                &mut [&mut xs, &mut out],
            );
            for mut index in Rect::of_shape(totals).indices() {
                let total: f64 = out[to.place(index)].into();
                let elements = (0..shape[axis]).map(|at| {
                    index[axis] = at;
                    xs[from.place(index)].into()
                });
                let expected = elements
                    .reduce(|x: f64, y| if (x + y).is_nan() { f64::NAN } else { combine(x, y) })
                    .unwrap();
                assert!(
                    total == expected || (total.is_nan() && expected.is_nan()),
                    "{cpu:?} {reduction:?} of {shape:?} along {axis}: {total}, not {expected}"
                );
            }
        }
    }
    everywhere!(test);
}

#[test]
fn the_bits_of_a_sum_depend_neither_on_strides_nor_on_fusion() {
    fn test<T: Float>(cpu: Cpu, rng: &mut Rng) {
        // Around the lengths at which strands and chunks change, with few totals and with many.
        let special = [[8195, 1], [1025, 3], [2051, 17], [300, 600], [15, 70], [16, 16], [513, 5]];
        for case in 0..70 {
            let (shape, axis) = match special.get(case / 4) {
                Some(&[len, totals]) if case % 2 == 0 => ([1, 1, len, totals], 2),
                Some(&[len, totals]) => ([1, 1, totals, len], 3),
                None => (random_shape(rng), rng.usize(..AXES)),
            };
            let totals = array::from_fn(|other| if other == axis { 1 } else { shape[other] });
            let mut to = View::dense(Memory::Binding(1), totals);
            to.strides[axis] = 0;
            let values = Vec::from_iter(Rect::of_shape(shape).indices().map(|_| rng.f64()));
            let sums = [1, 2, 1, 2].map(|steps| {
                let (from, mut xs) = scattered::<T>(rng, 0, shape, false);
                for (index, &value) in Rect::of_shape(shape).indices().zip(&values) {
                    xs[from.place(index)] = T::nearest(value);
                }
                let mut out = vec![T::default(); totals.iter().product()];
                let work = Work::Reduce { steps: 0..steps, reduction: Reduction::Sum, axis, to };
                let abs = Step::Apply { op: Elementwise::Abs, operands: [0; 3], to: 0 };
                launch(
                    cpu,
                    shape,
                    work,
                    &[Step::Load { from, to: 0 }, abs],
                    &mut [&mut xs, &mut out],
                );
                out
            });
            assert!(sums.iter().all(|it| *it == sums[0]), "{cpu:?} {shape:?} along {axis}");
        }
    }
    everywhere!(test);
}

#[test]
fn copies_follow_any_strides() {
    fn test<T: Float>(cpu: Cpu, rng: &mut Rng) {
        for case in 0..200 {
            let short = array::from_fn(|_| rng.usize(1..10));
            let shape = if case % 2 == 0 { short } else { random_shape(rng) };
            let [(from, mut xs), (to, mut out)] =
                array::from_fn(|slot| scattered::<T>(rng, slot, shape, slot == 0));
            let mut expected = out.clone();
            for index in Rect::of_shape(shape).indices() {
                expected[to.place(index)] = xs[from.place(index)];
            }
            let steps = [Step::Load { from, to: 0 }, Step::Store { from: 0, to }];
            launch(cpu, shape, Work::Map { steps: 0..2 }, &steps, &mut [&mut xs, &mut out]);
            assert!(out == expected, "{cpu:?} {shape:?} {steps:?}");
        }
    }
    everywhere!(test);
}

#[test]
fn products_are_right_and_their_bits_do_not_depend_on_strides() {
    fn test<T: Float>(cpu: Cpu, rng: &mut Rng) {
        let special = [
            [1, 1, 1],
            [37, 1100, 1],
            [5, 70, 4],
            [1, 300, 257],
            [3, 260, 512],
            [129, 520, 65],
            [7, 300, 257],
            [2, 203, 5],
            [9, 203, 21],
            [2, 300, 11],
            [1, 16_384, 1],
            [3, 17_011, 6],
            [700, 3, 3],
            [2, 5, 2],
            [3, 3, 1],
        ];
        for case in 0..60 {
            let [rows, depth, columns] = special
                .get(case)
                .copied()
                .unwrap_or_else(|| [rng.usize(1..40), rng.usize(1..80), rng.usize(1..140)]);
            let batch = if rows * depth < 12 { 301 } else { 1 + usize::from(case % 7 == 4) };
            let shapes =
                [[1, batch, rows, depth], [1, batch, depth, columns], [1, batch, rows, columns]];
            let value = |[_, b, i, j]: [usize; AXES]| {
                T::nearest(((b * 31 + i * 17 + j * 7) % 23) as f64 / 11.0 - 1.0)
            };
            let [first, second] = [(); 2].map(|()| {
                let [(left, mut xs), (right, mut ys), (to, mut out)] =
                    array::from_fn(|slot| scattered::<T>(rng, slot, shapes[slot], false));
                Rect::of_shape(shapes[0])
                    .indices()
                    .for_each(|index| xs[left.place(index)] = value(index));
                Rect::of_shape(shapes[1])
                    .indices()
                    .for_each(|index| ys[right.place(index)] = value(index));
                launch(
                    cpu,
                    shapes[2],
                    Work::Product { depth, left, right, panel: None, to },
                    &[],
                    &mut [&mut xs, &mut ys, &mut out],
                );
                Rect::of_shape(shapes[2])
                    .indices()
                    .map(|index| out[to.place(index)].into())
                    .collect::<Vec<f64>>()
            });
            assert!(first == second, "{cpu:?} {shapes:?}");
            for ([_, b, i, j], sum) in
                Rect::of_shape(shapes[2]).indices().zip(first).step_by(1 + depth / 64)
            {
                let expected: f64 = (0..depth)
                    .map(|k| value([0, b, i, k]).into() * value([0, b, k, j]).into())
                    .sum();
                assert!(
                    (sum - expected).abs() <= 4.0 * epsilon::<T>() * depth as f64,
                    "{cpu:?} {shapes:?}: {sum}, not {expected}"
                );
            }
        }
    }
    everywhere!(test);
}

#[test]
fn deep_products_lose_little_to_rounding_and_keep_infinities() {
    fn test<T: Float>(cpu: Cpu, rng: &mut Rng) {
        // Positive terms of 20 bits: their sums are exact in `f64`, and only grow.
        let mut draw = |len| -> Vec<T> {
            let numbers = (0..len).map(|_| T::nearest(f64::from(rng.u32(1..1 << 20))));
            numbers.collect()
        };
        for rows in [1, 2, 9] {
            let (depth, columns) = (4001, 70);
            let shapes = [[rows, depth], [depth, columns], [rows, columns]];
            let [mut xs, mut ys, mut out] = shapes.map(|[rows, columns]| draw(rows * columns));
            let [left, right, to] = array::from_fn(|slot| {
                View::dense(Memory::Binding(slot), [1, 1, shapes[slot][0], shapes[slot][1]])
            });
            ys[100 * columns] = T::nearest(f64::INFINITY);
            let work = Work::Product { depth, left, right, panel: None, to };
            launch(cpu, [1, 1, rows, columns], work, &[], &mut [&mut xs, &mut ys, &mut out]);
            for [i, j] in Rect::of_shape([rows, columns]).indices() {
                let term = |k: usize| xs[i * depth + k].into() * ys[k * columns + j].into();
                let (sum, exact): (f64, f64) =
                    (out[i * columns + j].into(), (0..depth).map(term).sum());
                assert!(
                    sum == exact || (sum / exact - 1.0).abs() <= epsilon::<T>(),
                    "{cpu:?}, {rows} rows: {sum}, not {exact}"
                );
            }
        }
    }
    everywhere!(test);
}

/// Edge cases, then numbers of every magnitude, then many of the magnitudes that are usual.
fn arguments<T: Float>(rng: &mut Rng) -> Vec<T> {
    let edges = [
        0.0,
        1.0,
        0.5,
        2.5,
        88.7,
        88.8,
        103.9,
        709.7,
        709.8,
        745.0,
        1e-42,
        1e-310,
        3e38,
        f64::MAX,
        f64::INFINITY,
        f64::NAN,
    ];
    let mut all: Vec<_> = edges.into_iter().flat_map(|x| [x, -x]).collect();
    all.extend((0..4000).map(|_| {
        if size_of::<T>() == 4 {
            f32::from_bits(rng.u32(..)).into()
        } else {
            f64::from_bits(rng.u64(..))
        }
    }));
    all.extend((0..20_001).map(|_| (rng.f64() - 0.5) * 2.0_f64.powi(rng.i32(-4..12))));
    all.extend((0..1000).map(|_| f64::from(rng.i32(-5000..5000)) * std::f64::consts::FRAC_PI_2));
    all.into_iter().map(T::nearest).collect()
}

#[test]
fn functions_are_within_a_few_units_in_the_last_place() {
    fn test<T: Float>(cpu: Cpu, rng: &mut Rng) {
        use Elementwise::*;
        let functions = [
            (Exp, f64::exp as fn(f64) -> f64, 1.5),
            (ExpM1, f64::exp_m1, 2.5),
            (Ln, f64::ln, 1.5),
            (Ln1p, f64::ln_1p, 2.0),
            (Sin, f64::sin, 2.5),
            (Cos, f64::cos, 2.5),
            (Tanh, f64::tanh, 3.0),
            (Erf, libm::erf, 2.5),
            (Sigmoid, |x| 1.0 / (1.0 + (-x).exp()), 3.0),
            (Floor, f64::floor, 0.0),
            (Ceil, f64::ceil, 0.0),
            (RoundTiesEven, f64::round_ties_even, 0.0),
        ];
        let mut xs = arguments::<T>(rng);
        let shape = [1, 1, 1, xs.len()];
        let [from, to] = [0, 1].map(|slot| View::dense(Memory::Binding(slot), shape));
        for (op, exact, units) in functions {
            let steps = [
                Step::Load { from, to: 0 },
                Step::Apply { op, operands: [0; 3], to: 0 },
                Step::Store { from: 0, to },
            ];
            let mut ys = xs.clone();
            launch(cpu, shape, Work::Map { steps: 0..3 }, &steps, &mut [&mut xs, &mut ys]);
            for (&x, y) in xs.iter().zip(ys) {
                let (y, exact): (f64, _) = (y.into(), exact(x.into()));
                let rounded: f64 = T::nearest(exact).into();
                let same = y.to_bits() == rounded.to_bits() || (y.is_nan() && exact.is_nan());
                let close = exact != 0.0
                    && rounded.is_finite()
                    && (y - exact).abs()
                        <= units * epsilon::<T>() * exact.abs().max(T::LEAST_NORMAL);
                let flushed = op == Sigmoid && y == 0.0 && exact < T::LEAST_NORMAL;
                assert!(
                    same || close || flushed,
                    "{cpu:?}: {}({x:e}) is {y:e}, not {exact:e}",
                    op.name()
                );
            }
        }
    }
    everywhere!(test);
}

#[test]
fn powers_are_within_a_unit_in_the_last_place_and_keep_the_special_cases() {
    fn test<T: Float>(cpu: Cpu, rng: &mut Rng) {
        let edges = [0.0, 0.5, 1.0, 2.0, 3.0, 1e-42, 16_777_215.0, 3e38, f64::INFINITY, f64::NAN];
        let edges = || edges.into_iter().flat_map(|x| [x, -x]);
        let mut pairs = Vec::from_iter(edges().flat_map(|x| edges().map(move |y| (x, y))));
        pairs.extend((0..5000).map(|_| (rng.f64() * 4.0, (rng.f64() - 0.5) * 200.0)));
        pairs.extend((0..1000).map(|_| (-rng.f64() * 4.0, f64::from(rng.i8(..)))));
        let (mut xs, mut ys): (Vec<_>, Vec<_>) =
            pairs.into_iter().map(|(x, y)| (T::nearest(x), T::nearest(y))).unzip();
        let (shape, mut powers) = ([1, 1, 1, xs.len()], xs.clone());
        let [x, y, to] = [0, 1, 2].map(|slot| View::dense(Memory::Binding(slot), shape));
        let steps = [
            Step::Load { from: x, to: 0 },
            Step::Load { from: y, to: 1 },
            Step::Apply { op: Elementwise::Powf, operands: [0, 1, 0], to: 0 },
            Step::Store { from: 0, to },
        ];
        launch(cpu, shape, Work::Map { steps: 0..4 }, &steps, &mut [&mut xs, &mut ys, &mut powers]);
        for ((x, y), power) in xs.into_iter().zip(ys).zip(powers) {
            let [x, y, power]: [f64; 3] = [x, y, power].map(Into::into);
            let exact: f64 = T::nearest(x.powf(y)).into();
            let same = power.to_bits() == exact.to_bits() || (power.is_nan() && exact.is_nan());
            let close = exact.is_normal() && (power / exact - 1.0).abs() <= epsilon::<T>();
            assert!(same || close, "{cpu:?}: {x:e} to the {y:e} is {power:e}, not {exact:e}");
        }
    }
    everywhere!(test);
}
