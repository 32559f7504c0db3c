//! How a workload describes itself: its subjects, cases, figures and targets.

use crate::{
    machine::Machine,
    subject::{Program, Readings, Subject},
};
use anyhow::Result;

/// A job that every subject does in its own way.
pub struct Workload {
    pub name: &'static str,
    pub subjects: &'static [Subject],
    pub cases: fn(&Machine) -> Vec<Case>,
    /// Fails with [`Missing`](crate::peers::Missing) if its data is not installed.
    pub needs: fn() -> Result<()>,
    /// Whether it runs once on each API that has a device, with [resident](crate::trial) subjects.
    pub is_on_gpu: bool,
}

impl Workload {
    pub const fn new(
        name: &'static str,
        subjects: &'static [Subject],
        cases: fn(&Machine) -> Vec<Case>,
    ) -> Self {
        Self { name, subjects, cases, needs: || Ok(()), is_on_gpu: false }
    }
}

type Sampler = dyn Fn(&Program) -> Result<Readings>;

/// A workload at one size.
pub struct Case {
    /// Empty if the workload has only this case.
    pub name: String,
    pub figures: Vec<Figure>,
    sample: Box<Sampler>,
}

impl Case {
    /// A case whose readings come from one trial with these parameters.
    pub fn new(parameters: &[(&'static str, u64)]) -> Self {
        let parameters = parameters.to_vec();
        Self::sampled_by(move |program| program.trial(&parameters))
    }

    /// A case that chooses its own trials.
    pub fn sampled_by(sample: impl Fn(&Program) -> Result<Readings> + 'static) -> Self {
        Self { name: String::new(), figures: Vec::new(), sample: Box::new(sample) }
    }

    pub fn named(self, name: String) -> Self {
        Self { name, ..self }
    }

    pub fn figure(mut self, figure: Figure) -> Self {
        self.figures.push(figure);
        self
    }

    /// One value for each figure.
    pub fn measure(&self, program: &Program) -> Result<Vec<f64>> {
        let readings = (self.sample)(program)?;
        let values = self.figures.iter().map(|figure| (figure.value)(&readings));
        Ok(values.collect())
    }
}

/// A number to report, and what it should be.
pub struct Figure {
    pub unit: &'static str,
    pub higher_is_better: bool,
    pub must: Option<Target>,
    pub aim: Option<Target>,
    value: Box<dyn Fn(&Readings) -> f64>,
}

impl Figure {
    /// A figure that is better when lower.
    pub fn new(unit: &'static str, value: impl Fn(&Readings) -> f64 + 'static) -> Self {
        Self { unit, higher_is_better: false, must: None, aim: None, value: Box::new(value) }
    }

    /// Nanoseconds for each of the `count` things that a run does.
    pub fn ns_per(unit: &'static str, count: u64) -> Self {
        Self::new(unit, move |run| run["seconds"] * 1e9 / count as f64)
    }

    /// Microseconds for each of the `count` things that a run does.
    pub fn us_per(unit: &'static str, count: u64) -> Self {
        Self::new(unit, move |run| run["seconds"] * 1e6 / count as f64)
    }

    pub fn higher_is_better(mut self) -> Self {
        self.higher_is_better = true;
        self
    }

    pub fn must(mut self, target: impl Into<Option<Target>>) -> Self {
        self.must = target.into();
        self
    }

    pub fn aim(mut self, target: impl Into<Option<Target>>) -> Self {
        self.aim = target.into();
        self
    }
}

/// What our figure should be.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// This many times as good as the best peer.
    Best(f64),
    /// This many times as good as the best of the subjects whose names start so.
    Versus(&'static str, f64),
    /// This value, or better.
    Value(f64),
}
