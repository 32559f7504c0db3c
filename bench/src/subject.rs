//! What is timed, and how the harness runs a trial of it.

use crate::{
    machine::Machine,
    median,
    peers::{self, Cpp},
    resident::Resident,
    trial::{Trial, parse_pair},
    workload::Workload,
};
use anyhow::{Result, ensure};
use hairspring::device::Api;
use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    process::{Command, Stdio},
};

/// One implementation of a workload.
#[derive(Debug)]
pub struct Subject {
    pub name: &'static str,
    pub role: Role,
    pub code: Code,
    /// Set for a peer that is compared only on this API.
    pub api: Option<Api>,
    /// Fails with [`peers::Missing`] if it cannot run here.
    pub needs: fn() -> Result<()>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Ours,
    /// A candidate for best peer.
    Peer,
    /// Shown for scale, but it does a different job, so it is never the best peer.
    Reference,
}

/// A subject in Rust. It sets up, and then calls [`Trial::repeat`].
pub type Run = fn(&Trial) -> Result<()>;

#[derive(Clone, Copy, Debug)]
pub enum Code {
    /// A function of this program.
    Rust(Run),
    /// A program in `peers/`.
    Cpp(&'static Cpp),
    /// `peers/onnx_runtime.py`, which takes the way to use ONNX Runtime from the subject's name.
    OnnxRuntime,
    /// `peers/torch_lstm.py`, likewise.
    #[cfg(feature = "gpu")]
    PyTorch,
}

impl Subject {
    pub const fn ours(run: Run) -> Self {
        Self::new("hairspring", Role::Ours, Code::Rust(run))
    }

    pub const fn peer(name: &'static str, code: Code) -> Self {
        Self::new(name, Role::Peer, code)
    }

    pub const fn reference(name: &'static str, code: Code) -> Self {
        Self::new(name, Role::Reference, code)
    }

    const fn new(name: &'static str, role: Role, code: Code) -> Self {
        Self { name, role, code, api: None, needs: || Ok(()) }
    }
}

/// What a trial measured, by name.
pub type Readings = BTreeMap<String, f64>;

/// A subject of one workload, ready to run.
#[derive(Debug)]
pub struct Program {
    pub subject: &'static Subject,
    command_line: Vec<OsString>,
    resident: Option<Resident>,
}

impl Program {
    /// Builds the subject if need be. The error is [`peers::Missing`] if it is not installed.
    pub fn prepare(
        workload: &Workload,
        subject: &'static Subject,
        machine: &Machine,
        millis: u64,
    ) -> Result<Self> {
        (workload.needs)()?;
        (subject.needs)()?;
        let mut command_line = match subject.code {
            Code::Rust(_) => vec![env::current_exe()?.into(), "--trial".into()],
            Code::Cpp(peer) => vec![peer.build()?.into()],
            Code::OnnxRuntime => peers::onnx_runtime()?,
            #[cfg(feature = "gpu")]
            Code::PyTorch => crate::gpu::tools::pytorch()?,
        };
        command_line.extend([
            subject.name.into(),
            workload.name.into(),
            format!("threads={}", machine.threads).into(),
            format!("millis={millis}").into(),
        ]);
        let api = Api::ALL.iter().position(|&api| Some(api) == machine.api);
        command_line.extend(api.map(|number| format!("api={number}").into()));
        let mut program = Self { subject, command_line, resident: None };
        program.resident = api.map(|_| Resident::start(program.command())).transpose()?;
        Ok(program)
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.command_line[0]);
        command.args(&self.command_line[1..]).stderr(Stdio::inherit());
        command
    }

    /// Runs one trial, and returns the medians of its runs after the warm-up.
    pub fn trial(&self, parameters: &[(&str, u64)]) -> Result<Readings> {
        let parameters: Vec<_> =
            parameters.iter().map(|(name, value)| format!("{name}={value}")).collect();
        if let Some(resident) = &self.resident {
            return warm_medians(&resident.ask(&parameters.join(" "))?);
        }
        let mut command = self.command();
        let output = command.args(parameters).output()?;
        ensure!(output.status.success(), "{command:?}: {}", output.status);
        warm_medians(str::from_utf8(&output.stdout)?)
    }
}

fn warm_medians(output: &str) -> Result<Readings> {
    let runs: Vec<_> = output.lines().collect();
    ensure!(runs.len() >= 2, "a trial must report at least two runs");
    let mut series = BTreeMap::<_, Vec<_>>::new();
    for run in &runs[runs.len().div_ceil(3)..] {
        for reading in run.split_whitespace() {
            let (name, value) = parse_pair(reading)?;
            series.entry(name).or_default().push(value);
        }
    }
    let medians = series.into_iter().map(|(name, values)| (name, median(values)));
    Ok(medians.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reading_is_the_median_after_the_warm_up() {
        let readings = warm_medians("a=90 b=0\na=3 b=1\na=1 b=2\n").unwrap();
        assert_eq!((readings["a"], readings["b"]), (2.0, 1.5));
    }

    #[test]
    fn output_that_breaks_the_protocol_is_an_error() {
        assert!(warm_medians("seconds=1\n").is_err());
        assert!(warm_medians("seconds=1\nseconds=soon\n").is_err());
    }
}
