//! An LSTM at batch 1, written op by op, with as many inputs as hidden units.

use hairspring::{Buffer, Frozen, Queue, Result, Runtime};

/// Random weights and inputs, as plain numbers.
pub struct Problem {
    hidden: usize,
    /// `[hidden, 4 * hidden]` each, with the gates in the order input, forget, new, output.
    w_x: Vec<f32>,
    w_h: Vec<f32>,
    /// `[steps, hidden]`.
    inputs: Vec<f32>,
}

impl Problem {
    /// The same numbers on every call.
    pub fn new(hidden: usize, steps: usize) -> Self {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut uniform =
            |count, bound: f32| (0..count).map(|_| bound * (2.0 * rng.f32() - 1.0)).collect();
        let bound = (hidden as f32).sqrt().recip();
        Self {
            hidden,
            w_x: uniform(4 * hidden * hidden, bound),
            w_h: uniform(4 * hidden * hidden, bound),
            inputs: uniform(steps * hidden, 1.0),
        }
    }

    /// The last hidden state, by plain `f64` code.
    pub fn expected(&self) -> Vec<f64> {
        let hidden = self.hidden;
        let sigmoid = |z: f64| 1.0 / (1.0 + (-z).exp());
        let (mut h, mut c) = (vec![0.0; hidden], vec![0.0; hidden]);
        for x in self.inputs.chunks(hidden) {
            let mut z = vec![0.0; 4 * hidden];
            let rows = self.w_x.chunks(4 * hidden).chain(self.w_h.chunks(4 * hidden));
            for (value, row) in x.iter().map(|&x| f64::from(x)).chain(h.iter().copied()).zip(rows) {
                z.iter_mut().zip(row).for_each(|(z, &weight)| *z += value * f64::from(weight));
            }
            for unit in 0..hidden {
                let [i, f, n, o] = [0, 1, 2, 3].map(|gate| z[gate * hidden + unit]);
                c[unit] = sigmoid(f) * c[unit] + sigmoid(i) * n.tanh();
                h[unit] = sigmoid(o) * c[unit].tanh();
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
    w_x: Frozen<f32, 2>,
    w_h: Frozen<f32, 2>,
    inputs: Frozen<f32, 2>,
    h: Buffer<f32>,
    c: Buffer<f32>,
}

impl Lstm {
    pub fn new(rt: &Runtime, q: &mut Queue, problem: &Problem) -> Result<Self> {
        let hidden = problem.hidden;
        Ok(Self {
            w_x: rt.frozen([hidden, 4 * hidden], &problem.w_x)?,
            w_h: rt.frozen([hidden, 4 * hidden], &problem.w_h)?,
            inputs: rt.frozen([problem.inputs.len() / hidden, hidden], &problem.inputs)?,
            h: q.buffer(hidden)?,
            c: q.buffer(hidden)?,
        })
    }

    /// Runs every step from a state of zeros, and reads the last hidden state.
    pub fn run(&self, q: &mut Queue, state: &mut [f32]) -> Result<()> {
        let Self { w_x, w_h, inputs, h, c } = self;
        let [steps, hidden] = inputs.shape();
        q.ops(|g| {
            g.set(h, 0.0);
            g.set(c, 0.0);
        })?;
        for step in 0..steps {
            q.ops(|g| {
                let x = g.get(inputs.at([step..step + 1, 0..hidden]));
                let z = x.matmul(w_x) + g.get(h).matmul(w_h);
                let [i, f, n, o] = z.split(1);
                let cell = f.sigmoid() * c + i.sigmoid() * n.tanh();
                g.set(h, o.sigmoid() * cell.tanh());
                g.set(c, cell);
            })?;
        }
        q.read_into(h, state)
    }
}
