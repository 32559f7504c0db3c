//! An LSTM written op by op, with as many inputs as hidden units.

use hairspring::{Buffer, Frozen, Queue, Result, Runtime, ops::Graph};

/// The fewest elements of a dropout that are worth another thread.
const DROPOUT_GRAIN: usize = 4096;

/// The sizes of a problem.
#[derive(Clone, Copy)]
pub struct Design {
    pub hidden: usize,
    pub steps: usize,
    /// The number of sequences.
    pub batch: usize,
    /// Whether each step ends with a dropout, which only the CPU can run.
    pub has_dropout: bool,
}

/// Random weights and inputs, as plain numbers.
pub struct Problem {
    design: Design,
    /// `[hidden, 4 * hidden]` each, with the gates in the order input, forget, new, output.
    w_x: Vec<f32>,
    w_h: Vec<f32>,
    /// `[steps, batch, hidden]`.
    inputs: Vec<f32>,
}

/// What the dropout multiplies an element of the hidden state by. One in eight is dropped.
fn dropout(step: usize, [sequence, unit]: [usize; 2]) -> f32 {
    let seed = (step as u64) << 32 | (sequence as u64) << 16 | unit as u64;
    if fastrand::Rng::with_seed(seed).u8(..8) == 0 { 0.0 } else { 8.0 / 7.0 }
}

impl Problem {
    /// One sequence, and no dropout.
    #[allow(dead_code, reason = "only the tests and benchmarks that include this file use it")]
    pub fn new(hidden: usize, steps: usize) -> Self {
        Self::of(Design { hidden, steps, batch: 1, has_dropout: false })
    }

    /// The same numbers on every call.
    pub fn of(design: Design) -> Self {
        let Design { hidden, steps, batch, .. } = design;
        let mut rng = fastrand::Rng::with_seed(1);
        let mut uniform =
            |count, bound: f32| (0..count).map(|_| bound * (2.0 * rng.f32() - 1.0)).collect();
        let bound = (hidden as f32).sqrt().recip();
        Self {
            design,
            w_x: uniform(4 * hidden * hidden, bound),
            w_h: uniform(4 * hidden * hidden, bound),
            inputs: uniform(steps * batch * hidden, 1.0),
        }
    }

    /// The last hidden state of the first sequence, by plain `f64` code.
    pub fn expected(&self) -> Vec<f64> {
        self.expected_of(0)
    }

    /// The same for any sequence.
    pub fn expected_of(&self, sequence: usize) -> Vec<f64> {
        let Design { hidden, batch, has_dropout, .. } = self.design;
        let sigmoid = |z: f64| 1.0 / (1.0 + (-z).exp());
        let (mut h, mut c) = (vec![0.0; hidden], vec![0.0; hidden]);
        for (step, x) in self.inputs.chunks(hidden).skip(sequence).step_by(batch).enumerate() {
            let mut z = vec![0.0; 4 * hidden];
            let rows = self.w_x.chunks(4 * hidden).chain(self.w_h.chunks(4 * hidden));
            for (value, row) in x.iter().map(|&x| f64::from(x)).chain(h.iter().copied()).zip(rows) {
                z.iter_mut().zip(row).for_each(|(z, &weight)| *z += value * f64::from(weight));
            }
            for unit in 0..hidden {
                let [i, f, n, o] = [0, 1, 2, 3].map(|gate| z[gate * hidden + unit]);
                c[unit] = sigmoid(f) * c[unit] + sigmoid(i) * n.tanh();
                h[unit] = sigmoid(o) * c[unit].tanh();
                if has_dropout {
                    h[unit] *= f64::from(dropout(step, [sequence, unit]));
                }
            }
        }
        h
    }
}

/// The largest difference between a hidden state and the expected one, or NaN if there is one.
pub fn error(state: &[f32], expected: &[f64]) -> f64 {
    let differences =
        state.iter().zip(expected).map(|(&ours, exact)| (f64::from(ours) - exact).abs());
    differences.max_by(f64::total_cmp).unwrap_or(0.0)
}

/// A problem in the runtime's hands.
pub struct Lstm {
    design: Design,
    w_x: Frozen<f32, 2>,
    w_h: Frozen<f32, 2>,
    inputs: Frozen<f32, 2>,
    h: Buffer<f32, 2>,
    c: Buffer<f32, 2>,
}

impl Lstm {
    pub fn new(rt: &Runtime, q: &mut Queue, problem: &Problem) -> Result<Self> {
        let design @ Design { hidden, steps, batch, .. } = problem.design;
        Ok(Self {
            design,
            w_x: rt.frozen([hidden, 4 * hidden], &problem.w_x)?,
            w_h: rt.frozen([hidden, 4 * hidden], &problem.w_h)?,
            inputs: rt.frozen([steps * batch, hidden], &problem.inputs)?,
            h: q.buffer([batch, hidden])?,
            c: q.buffer([batch, hidden])?,
        })
    }

    fn step<'g, 'env>(&'env self, g: &'g Graph<'g, 'env>, step: usize) {
        let Self { design: Design { hidden, batch, .. }, w_x, w_h, inputs, h, c } = self;
        let x = g.get(inputs.at([step * batch..(step + 1) * batch, 0..*hidden]));
        let z = x.matmul(w_x) + g.get(h).matmul(w_h);
        let [i, f, n, o] = z.split(1);
        let cell = f.sigmoid() * c + i.sigmoid() * n.tanh();
        g.set(h, o.sigmoid() * cell.tanh());
        g.set(c, cell);
    }

    fn clear<'g, 'env>(&'env self, g: &'g Graph<'g, 'env>) {
        g.set(&self.h, 0.0);
        g.set(&self.c, 0.0);
    }

    /// Runs every step from a state of zeros, and reads the last hidden state of each sequence.
    pub fn run(&self, q: &mut Queue, state: &mut [f32]) -> Result<()> {
        q.ops(|g| self.clear(g))?;
        for step in 0..self.design.steps {
            q.ops(|g| self.step(g, step))?;
            if self.design.has_dropout {
                self.drop_out(q, step)?;
            }
        }
        q.read_into(&self.h, state)
    }

    /// Records the steps of a design with no dropout. The result does what [`run`](Self::run) does.
    pub fn record(
        &self,
        q: &mut Queue,
    ) -> Result<impl Fn(&mut Queue, &mut [f32]) -> Result + use<'_>> {
        let recording = q.record(|r| {
            r.ops(|g| self.clear(g))?;
            (0..self.design.steps).try_for_each(|step| r.ops(|g| self.step(g, step)))
        })?;
        Ok(move |q: &mut Queue, state: &mut [f32]| {
            q.replay(&recording, ())?;
            q.read_into(&self.h, state)
        })
    }

    fn drop_out(&self, q: &mut Queue, step: usize) -> Result<()> {
        let shape @ [_, hidden] = self.h.shape();
        let kernel = q.named("dropout").kernel(shape, self.h.write());
        kernel.granularity([DROPOUT_GRAIN.div_ceil(hidden), hidden]).run(move |chunk, mut h| {
            for sequence in chunk.range(0) {
                for (unit, value) in h.row_mut(sequence).iter_mut().enumerate() {
                    *value *= dropout(step, [sequence, unit]);
                }
            }
        })
    }
}
