//! Array ops.

use super::{
    Checked, Rig, Stop,
    arrays::{array, integers, reals},
    draft::Draft,
    generate::{Generator, REDUCTIONS, view},
    programs::{chain, mixture},
    rig::{Job, instructions},
    values::{PRECISIONS, WIDE, decode, is_same},
};
use crate::reference::with;
use hairspring_core::ops::{
    AXES, Elementwise as Op, Precision, REGISTERS, Reduction, Register, Shape, View,
};

/// Lists cases that run once for each precision.
macro_rules! for_both_precisions {
    ($($name:ident),* $(,)?) => {
        pub(super) const CASES: &[super::Case] = &[$(
            (concat!(stringify!($name), "::f32"), |rig| $name(rig, PRECISIONS[0])),
            (concat!(stringify!($name), "::f64"), |rig| $name(rig, PRECISIONS[1])),
        )*];
    };
}

for_both_precisions![
    every_elementwise_op_takes_special_values,
    ops_are_not_contracted,
    segments_have_any_length,
    reductions_run_along_each_axis,
    reductions_take_nan_and_nothing,
    totals_are_spread_back_into_columns,
    products_have_any_size_and_layout,
    sums_do_not_depend_on_strides,
    random_routines_match_the_reference,
    chains_of_one_op_match_the_reference,
    a_bulk_gives_the_bits_of_its_launches_one_by_one,
];

/// A random view of a new array of integers.
fn scattered(rig: &mut Rig<'_>, draft: &mut Draft, shape: Shape, reads: bool) -> Checked<View> {
    let len = 2 * shape.iter().product::<usize>() + 5;
    let memory = draft.memory(integers(rig, draft.precision, len)?);
    Ok(view(&mut rig.rng, memory, len, shape, reads))
}

fn every_elementwise_op_takes_special_values(rig: &mut Rig<'_>, precision: Precision) -> Checked {
    /// The error allowed to an op that is not one rounding, in machine epsilons.
    const TOLERANCE: f64 = 8.0;
    let (epsilon, least) = match precision {
        Precision::Single => (f32::EPSILON.into(), f32::MIN_POSITIVE.into()),
        Precision::Double => (f64::EPSILON, f64::MIN_POSITIVE),
    };
    // No subnormals, which devices may take for zero.
    let mut values = vec![0.0, 1e-30, 1e-6, 0.01, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 20.0, 87.0, 100.0];
    values.extend([1000.0, 8_388_609.0, 20_000_000.75, 4e15 + 1.5, 1e30, f64::INFINITY]);
    values.extend((0..8).map(|_| rig.rng.f64() * 8.0));
    values.extend(values.clone().iter().map(|it| -it).chain([f64::NAN]));
    let (len, source) = (values.len(), array(rig, precision, &values)?);
    let values: Vec<f64> = decode(precision, rig.model(source)).collect();
    let mut wrong = Vec::new();
    for &op in Op::ALL {
        let shape = [1, 1, if op.arity() > 1 { len } else { 1 }, len];
        let target = array(rig, precision, &vec![7.0; shape[2] * len])?;
        let mut draft = Draft::new(precision);
        let x = draft.dense(source, [1, 1, 1, len]);
        let y = View { strides: [0, 0, 1, 0], ..x };
        let z = View { offset: len - 1, strides: [0, 0, -1, 0], ..x };
        (0..).zip(&[x, y, z][..op.arity()]).for_each(|(to, &from)| draft.load(from, to));
        draft.apply(op, &[0, 1, 2], 3);
        let to = draft.dense(target, shape);
        draft.map(shape, &[(3, to)]);
        draft.run(rig)?;
        let tolerance = if op.cost() == 1 { 0.0 } else { TOLERANCE * epsilon };
        let is_close = |got: f64, wanted: f64| {
            is_same(got, wanted)
                || (wanted.is_finite() && (got - wanted).abs() <= tolerance * wanted.abs() + least)
        };
        let got = rig.read(target)?;
        let mut results =
            decode(precision, &got).zip(decode(precision, rig.model(target))).enumerate();
        if let Some((at, (got, wanted))) = results.find(|&(_, (x, y))| !is_close(x, y)) {
            let operands = &[values[at % len], values[at / len], values[len - 1 - at / len]];
            let operands = &operands[..op.arity()];
            wrong.push(format!("{} of {operands:?} is {got:?}, not {wanted:?}", op.name()));
        }
    }
    ensure!(wrong.is_empty(), "{}", wrong.join("; "));
    Ok(())
}

fn ops_are_not_contracted(rig: &mut Rig<'_>, precision: Precision) -> Checked {
    let (shape, mut draft) = ([1, 1, 1, 1001], Draft::new(precision));
    for register in 0..3 {
        let from = draft.dense(reals(rig, precision, shape[3])?, shape);
        draft.load(from, register);
    }
    draft.apply(Op::Mul, &[0, 1], 0);
    draft.apply(Op::Add, &[0, 2], 0);
    draft.apply(Op::Sub, &[0, 2], 0);
    let to = draft.dense(reals(rig, precision, shape[3])?, shape);
    draft.map(shape, &[(0, to)]);
    draft.check(rig)
}

/// Hundreds of steps and views, with every register in use throughout.
fn segments_have_any_length(rig: &mut Rig<'_>, precision: Precision) -> Checked {
    let (shape, registers) = ([1, 1, 5, 7], 0..REGISTERS as Register);
    for reduction in [None, Some(Reduction::Max)] {
        let (rig, mut draft) = (&mut rig.fork(), Draft::new(precision));
        for (step, to) in registers.clone().cycle().take(600).enumerate() {
            let [x, y, z] = [(); 3].map(|()| rig.rng.u8(registers.clone()));
            match rig.rng.u8(..if step < REGISTERS { 1 } else { 12 }) {
                0 => {
                    let from = scattered(rig, &mut draft, shape, true)?;
                    draft.load(from, to);
                }
                1 => draft.scalar(rig.rng.f64(), to),
                2 => draft.apply(Op::Select, &[x, y, z], to),
                _ => draft.apply(Op::Sub, &[x, y], to),
            }
        }
        if let Some(reduction) = reduction {
            let to = scattered(rig, &mut draft, with(shape, 3, 1), false)?;
            draft.reduce(shape, reduction, 3, to);
        } else {
            let store = |from| Ok((from, scattered(rig, &mut draft, shape, false)?));
            let stores = registers.clone().map(store).collect::<Checked<Vec<_>>>()?;
            draft.map(shape, &stores);
        }
        draft.check(rig)?;
    }
    Ok(())
}

fn reductions_run_along_each_axis(rig: &mut Rig<'_>, precision: Precision) -> Checked {
    let shapes = [[1, 1, 1, 1], [2, 3, 5, 7], [1, 1, 129, 257], [1, 1, 4099, 3], [33, 2, 1, 300]];
    for shape in shapes.into_iter().chain([[1, 1, 1, WIDE + 5]]) {
        for axis in (0..AXES).filter(|&axis| shape[axis] > 1 || axis == AXES - 1) {
            let (rig, mut draft) = (&mut rig.fork(), Draft::new(precision));
            let from = scattered(rig, &mut draft, shape, true)?;
            for reduction in REDUCTIONS {
                let to = scattered(rig, &mut draft, with(shape, axis, 1), false)?;
                draft.load(from, 5);
                draft.reduce(shape, reduction, axis, to);
            }
            let part = format!("axis {axis} of {shape:?} in {from:?}");
            draft.check(rig).map_err(|it| it.within(part))?;
        }
    }
    Ok(())
}

fn reductions_take_nan_and_nothing(rig: &mut Rig<'_>, precision: Precision) -> Checked {
    const LEN: usize = 3000;
    let mut values = vec![1.0; 6 * LEN];
    let specials = [f64::NAN, f64::NAN, f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
    for (row, (column, value)) in [0, LEN / 2, LEN - 1, 7, 70].into_iter().zip(specials).enumerate()
    {
        values[row * LEN + column] = value;
    }
    let (source, mut draft) = (array(rig, precision, &values)?, Draft::new(precision));
    for reduction in REDUCTIONS {
        for shape in [[1, 1, 6, LEN], [1, 1, 6, 0]] {
            if shape[3] > 0 {
                let from = draft.dense(source, shape);
                draft.load(from, 0);
            }
            let to = scattered(rig, &mut draft, [1, 1, 6, 1], false)?;
            draft.reduce(shape, reduction, 3, to);
        }
    }
    draft.check(rig)
}

/// Two rounds of a reduction, a map of its totals and a map that spreads them back, as in a layer
/// norm. The results go to the two halves of each row of one array.
fn totals_are_spread_back_into_columns(rig: &mut Rig<'_>, precision: Precision) -> Checked {
    for (shape, axis) in [([1, 1, 131, 70], 3), ([1, 3, 401, 7], 3), ([1, 5, 9, 203], 2)] {
        let (rig, mut draft) = (&mut rig.fork(), Draft::new(precision));
        let (len, columns) = (shape.iter().product(), shape[3]);
        let mut from = draft.dense(integers(rig, precision, len)?, shape);
        let halves = draft.dense(integers(rig, precision, 2 * len)?, with(shape, 3, 2 * columns));
        for (reduction, offset) in [(Reduction::Max, 0), (Reduction::Sum, columns)] {
            let totals = View::dense(draft.temporary(len / shape[axis]), with(shape, axis, 1));
            draft.load(from, 0);
            draft.reduce(shape, reduction, axis, totals);
            draft.next_stage(1);
            draft.load(totals, 0);
            draft.apply(Op::Neg, &[0], 0);
            draft.map(with(shape, axis, 1), &[(0, totals)]);
            draft.next_stage(1);
            draft.load(from, 0);
            draft.load(totals, 1);
            draft.apply(Op::Sub, &[0, 1], 0);
            from = View { offset, ..halves };
            draft.map(shape, &[(0, from)]);
            draft.next_stage(1);
        }
        draft.check(rig).map_err(|it| it.within(format!("{shape:?}")))?;
    }
    Ok(())
}

fn products_have_any_size_and_layout(rig: &mut Rig<'_>, precision: Precision) -> Checked {
    let sizes = [
        ([1, 1, 1, 1], 1),
        ([1, 1, 3, 7], 5),
        ([1, 1, 1, 512], 128),
        ([1, 1, 1, 67], 513),
        ([1, 1, 1, 1], 5000),
        ([1, 1, 300, 1], 200),
        ([1, 1, 200, 300], 1),
        ([1, 1, 4, 129], 387),
        ([2, 3, 17, 9], 33),
        ([1, 1, 64, 64], 64),
        ([1, 1, 5, 301], 499),
        ([1, 1, 3, 2], 20_000),
        ([2, 1, 130, 67], 491),
    ];
    for (shape, depth) in sizes.into_iter().flat_map(|it| [it; 2]) {
        let (rig, mut draft) = (&mut rig.fork(), Draft::new(precision));
        let left = scattered(rig, &mut draft, with(shape, 3, depth), true)?;
        let right = scattered(rig, &mut draft, with(shape, 2, depth), true)?;
        let views = [left, right, scattered(rig, &mut draft, shape, false)?];
        draft.product(shape, depth, views);
        let part = format!("{shape:?} of depth {depth} in {views:?}");
        draft.check(rig).map_err(|it| it.within(part))?;
    }
    Ok(())
}

fn sums_do_not_depend_on_strides(rig: &mut Rig<'_>, precision: Precision) -> Checked {
    for (rows, depth, columns) in [(1, 128, 96), (3, 700, 5), (40, 70, 50)] {
        let rig = &mut rig.fork();
        let shapes = [[1, 1, rows, depth], [1, 1, depth, columns]];
        let factors =
            [reals(rig, precision, rows * depth)?, reals(rig, precision, depth * columns)?];
        let results = [[1, 1, rows, columns], [1, 1, 1, columns], [1, 1, depth, 1]];
        let mut first = None;
        for is_transposed in [[false; 2], [true, false], [false, true]] {
            let mut draft = Draft::new(precision);
            let [left, right] = [0, 1].map(|it| {
                let (shape, from) = (shapes[it], draft.dense(factors[it], shapes[it]));
                let mut to = View::dense(draft.temporary(shape[2] * shape[3]), shape);
                if is_transposed[it] {
                    to.strides = [0, 0, 1, shape[2].cast_signed()];
                }
                draft.load(from, 0);
                draft.map(shape, &[(0, to)]);
                to
            });
            draft.next_stage(1);
            let target = array(rig, precision, &vec![0.0; (rows + 1) * columns + depth])?;
            let [product, sums @ ..] = [(0, 0), (1, rows), (2, rows + 1)].map(|(it, row)| View {
                offset: row * columns,
                ..draft.dense(target, results[it])
            });
            draft.product(results[0], depth, [left, right, product]);
            for (axis, to) in (2..).zip(sums) {
                draft.load(right, 0);
                draft.reduce(shapes[1], Reduction::Sum, axis, to);
            }
            draft.run(rig)?;
            let bits = rig.read(target)?;
            let is_same = *first.get_or_insert_with(|| bits.clone()) == bits;
            ensure!(is_same, "{shapes:?} give other bits when transposed as {is_transposed:?}");
        }
    }
    Ok(())
}

/// Runs jobs as one bulk. If that is wrong, the failure shows the shortest start of them that is.
fn check(rig: &mut Rig<'_>, precision: Precision, jobs: &[Job]) -> Checked {
    let before = rig.read_all()?;
    let mut attempt = |count: usize| {
        rig.write_all(&before)?;
        rig.run(&jobs[..count])?;
        rig.verify_numbers(precision)
    };
    attempt(jobs.len()).map_err(|whole| {
        let shortest = (1..=jobs.len()).find_map(|count| Some((count, attempt(count).err()?)));
        let Some((count, stop)) = shortest else { return whole.within("only now and then") };
        stop.within(format!("after {count} instructions, the last being {:?}", jobs[count - 1]))
    })
}

fn random_routines_match_the_reference(rig: &mut Rig<'_>, precision: Precision) -> Checked {
    for (size, count, programs) in
        [(3, 20, 2), (40, 30, 4), (256, 30, 3), (3000, 16, 2), (WIDE, 4, 1)]
    {
        for _ in 0..programs {
            let rig = &mut rig.fork();
            let mut generator = Generator::new(rig, precision, size, true)?;
            let jobs = mixture(rig, &mut generator, count)?;
            check(rig, precision, &jobs)?;
        }
    }
    Ok(())
}

fn chains_of_one_op_match_the_reference(rig: &mut Rig<'_>, precision: Precision) -> Checked {
    for (len, count) in [(1, 60), (256, 256), (1000, 256), (4097, 100), (WIDE, 40)] {
        let rig = &mut rig.fork();
        let jobs = chain(rig, precision, len, count)?;
        check(rig, precision, &jobs).map_err(|it| it.within(format!("{len} elements")))?;
    }
    Ok(())
}

fn a_bulk_gives_the_bits_of_its_launches_one_by_one(
    rig: &mut Rig<'_>,
    precision: Precision,
) -> Checked {
    for (size, count) in [(7, 30), (64, 40), (256, 40), (1500, 30), (20_000, 10)] {
        let rig = &mut rig.fork();
        let mut generator = Generator::new(rig, precision, size, false)?;
        let jobs = mixture(rig, &mut generator, count)?;
        let before = rig.read_all()?;
        let mut in_bulks_of = |bulk: usize| {
            rig.write_all(&before)?;
            let lane = rig.compute_lane();
            for jobs in jobs.chunks(bulk) {
                rig.start(lane, &instructions(jobs), &[])?;
            }
            rig.read_all()
        };
        if in_bulks_of(count)? != in_bulks_of(1)? {
            return Err(Stop::Failed(format!("{count} instructions of {size} indices differ")));
        }
    }
    Ok(())
}
