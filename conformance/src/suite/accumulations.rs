//! Reductions in users' kernels.

use super::{
    Checked, Rig,
    kernels::{Source, parameter},
    values::{WIDE, decode, encode, is_same, row},
};
use crate::{Call, Closure};
use bytemuck::Pod;
use hairspring_core::{
    Mode, Rect,
    backend::{Accumulation, Binding, Element, Operator, Parameter},
    ops::Precision,
};

cases![
    of_f32,
    of_f64,
    of_i32,
    of_i64,
    of_u32,
    of_u64,
    over_more_than_65535_groups,
    a_nan_is_the_least_and_the_greatest,
    a_sum_repeats_bit_for_bit,
];

/// A kernel that gives one row of its input to each of two accumulations. The first has one
/// element, and the second has several.
#[derive(Clone, Copy, Debug)]
struct Form {
    element: Element,
    totals: [(Operator, Mode); 2],
    group: Option<[u32; 3]>,
}

/// The elements of the two accumulations.
const BOXES: [std::ops::Range<usize>; 2] = [2..3, 3..19];

impl Form {
    fn source(&self) -> Source {
        fn body<T: Pod>(call: &Call<'_>) {
            let [i] = call.index();
            call.add(1, call.get::<T, 2>(0, [0, i]));
            call.add_at(2, i % 15, call.get::<T, 2>(0, [1, i]));
        }
        let (wgsl, cuda) = match self.element {
            Element::F32 => ("f32", "float"),
            Element::F64 => ("f64", "double"),
            Element::I32 => ("i32", "int"),
            Element::I64 => ("i64", "long long"),
            Element::U32 => ("u32", "unsigned"),
            Element::U64 => ("u64", "unsigned long long"),
            Element::Opaque(_) => unreachable!("it is not numeric"),
        };
        let total = |number: usize| {
            let ((operator, mode), len) = (self.totals[number], BOXES[number].len());
            let accumulation = Some(Accumulation { operator, len });
            Parameter { accumulation, ..parameter(mode, 1, self.element) }
        };
        Source {
            wgsl: format!(
                "var<storage, read> input: array<{wgsl}>;
                var<storage, read_write> total: array<{wgsl}>;
                var<storage, read_write> bins: array<{wgsl}>;
                fn kernel(index: u32) {{
                    total_add(input_get(vec2(0u, index)));
                    bins_add_at(index % 15u, input_get(vec2(1u, index)));
                }}"
            ),
            cuda: format!(
                "__device__ void kernel(Index<1> index, View<const {cuda}, 2> input,
                                        Accumulator<{cuda}> total, Accumulator<{cuda}> bins) {{
                    total.add(input(0, index[0]));
                    bins.add_at(index[0] % 15, input(1, index[0]));
                }}"
            ),
            closure: Closure::new(if self.element.bytes() == 4 {
                body::<u32>
            } else {
                body::<u64>
            }),
            axes: 1,
            group: self.group,
            parameters: vec![parameter(Mode::Read, 2, self.element), total(0), total(1)],
            args: 0,
        }
    }

    /// A launch's chunk and bindings, for `len` indices whose values `value` gives.
    fn bind(
        &self,
        rig: &mut Rig<'_>,
        len: usize,
        mut value: impl FnMut(&mut fastrand::Rng, Operator) -> f64,
    ) -> Checked<(Rect, [Binding; 3])> {
        let (start, bytes) = (rig.rng.usize(..100), self.element.bytes());
        let operators = self.totals.iter().flat_map(|&(it, _)| std::iter::repeat_n(it, len));
        let values = encode(self.element, operators.map(|it| value(&mut rig.rng, it)));
        let input = Binding {
            block: rig.device(values)?,
            origin: [0, 0, start],
            strides: [2 * len * bytes, len * bytes, bytes],
            rect: Rect { start: [0, 0, start], end: [1, 2, start + len] },
        };
        let mut total = |number: usize| -> Checked<Binding> {
            let old = encode(self.element, (0..20).map(|it| f64::from(it * 3 - 7)));
            Ok(row(rig.device(old)?, bytes, BOXES[number].start, BOXES[number].len()))
        };
        Ok((Rect { start: [start], end: [start + len] }.to_3d(), [input, total(0)?, total(1)?]))
    }

    /// Launches it twice on each length, with values whose totals are the same in any order.
    fn check(&self, rig: &mut Rig<'_>, lens: &[usize]) -> Checked {
        let kernel = self.source().prepare(rig)?;
        let is_float = matches!(self.element, Element::F32 | Element::F64);
        for &len in lens {
            let rig = &mut rig.fork();
            let value = |rng: &mut fastrand::Rng, operator| match (operator, is_float) {
                (Operator::Product, true) if rng.usize(..len) < 8 => 2.0,
                (Operator::Product, true) => [1.0, -1.0][rng.usize(..2)],
                (Operator::Sum, true) => f64::from(rng.i8(-50..60)),
                // Odd, or a long product would be zero.
                _ => (rng.i64(..) >> (64 - 8 * self.element.bytes()).max(12) | 1) as f64,
            };
            let (chunk, bindings) = self.bind(rig, len, value)?;
            let launch = kernel.launch(chunk, &bindings, ());
            rig.run(&[launch.clone(), launch])?;
            let verdict = match self.element {
                Element::F32 => rig.verify_numbers(Precision::Single),
                Element::F64 => rig.verify_numbers(Precision::Double),
                _ => rig.verify(),
            };
            verdict.map_err(|it| it.within(format!("{self:?} on {chunk:?}")))?;
        }
        Ok(())
    }
}

/// Every operator in both modes, with one element and with several.
fn of(rig: &mut Rig<'_>, element: Element) -> Checked {
    let operators = [Operator::Sum, Operator::Min, Operator::Product, Operator::Max];
    let mut modes = [Mode::Write, Mode::Overwrite];
    if element.bytes() == 8 {
        modes.reverse();
    }
    (0..4).try_for_each(|first| {
        let totals = [(operators[first], modes[0]), (operators[(first + 1) % 4], modes[1])];
        Form { element, totals, group: None }.check(rig, &[1, 257, 20_001])
    })
}

fn of_f32(rig: &mut Rig<'_>) -> Checked {
    of(rig, Element::F32)
}

fn of_f64(rig: &mut Rig<'_>) -> Checked {
    of(rig, Element::F64)
}

fn of_i32(rig: &mut Rig<'_>) -> Checked {
    of(rig, Element::I32)
}

fn of_i64(rig: &mut Rig<'_>) -> Checked {
    of(rig, Element::I64)
}

fn of_u32(rig: &mut Rig<'_>) -> Checked {
    of(rig, Element::U32)
}

fn of_u64(rig: &mut Rig<'_>) -> Checked {
    of(rig, Element::U64)
}

fn over_more_than_65535_groups(rig: &mut Rig<'_>) -> Checked {
    let totals = [(Operator::Sum, Mode::Overwrite), (Operator::Sum, Mode::Write)];
    Form { element: Element::U32, totals, group: Some([1; 3]) }.check(rig, &[66_000])
}

fn a_nan_is_the_least_and_the_greatest(rig: &mut Rig<'_>) -> Checked {
    let totals = [(Operator::Min, Mode::Overwrite), (Operator::Max, Mode::Write)];
    let form = Form { element: Element::F32, totals, group: None };
    let kernel = form.source().prepare(rig)?;
    let value = |rng: &mut fastrand::Rng, _| if rng.u16(..500) == 0 { f64::NAN } else { rng.f64() };
    let (chunk, bindings) = form.bind(rig, 5000, value)?;
    rig.run(&[kernel.launch(chunk, &bindings, ())])?;
    rig.verify_numbers(Precision::Single)
}

fn a_sum_repeats_bit_for_bit(rig: &mut Rig<'_>) -> Checked {
    let form =
        Form { element: Element::F32, totals: [(Operator::Sum, Mode::Overwrite); 2], group: None };
    let kernel = form.source().prepare(rig)?;
    let (chunk, bindings) = form.bind(rig, WIDE, |rng, _| rng.f64())?;
    let mut first = None;
    for _ in 0..4 {
        rig.run(&[kernel.launch(chunk, &bindings, ())])?;
        let totals = [rig.read(bindings[1].block)?, rig.read(bindings[2].block)?].concat();
        ensure!(*first.get_or_insert_with(|| totals.clone()) == totals, "the sums vary");
        let wanted = [1, 2].map(|it| rig.model(bindings[it].block).clone()).concat();
        for (got, wanted) in
            decode(Precision::Single, &totals).zip(decode(Precision::Single, &wanted))
        {
            let is_close = is_same(got, wanted) || (got / wanted - 1.0).abs() < 1e-4;
            ensure!(is_close, "a sum is {got}, not {wanted}");
        }
    }
    Ok(())
}
