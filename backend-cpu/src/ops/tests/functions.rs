//! The accuracy of the elementwise functions.

use super::*;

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
