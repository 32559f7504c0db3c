//! The command line, and which workloads and subjects it asks for.

use crate::{
    subject::{Role, Subject},
    workload::Workload,
    workloads,
};
use anyhow::Result;
use clap::Parser;
use std::num::{NonZeroU64, NonZeroUsize};

/// Times Hairspring beside its peers.
#[derive(Debug, Parser)]
pub struct Options {
    /// What to time, as WORKLOAD or WORKLOAD/CASE, where the start of a case's name is enough; `gpu` is all that run on one [default: all]
    workloads: Vec<String>,
    /// Print a line of JSON per figure, in place of the tables
    #[arg(long)]
    pub json: bool,
    /// Time Hairspring alone
    #[arg(long, conflicts_with = "subjects")]
    no_peers: bool,
    /// Time only these, such as hairspring,tbb
    #[arg(long, value_delimiter = ',', value_name = "NAME,...")]
    pub subjects: Vec<String>,
    /// Trials of each subject
    #[arg(long, default_value = "7")]
    pub trials: NonZeroUsize,
    /// The length of a trial, in milliseconds [default: 50, or 15 on a GPU]
    #[arg(long)]
    pub millis: Option<NonZeroU64>,
    /// Print each trial's figures and round trip on standard error
    #[arg(long, short)]
    pub verbose: bool,
    /// Be one trial
    #[arg(long, hide = true, num_args = 2.., value_name = "SUBJECT WORKLOAD NAME=VALUE")]
    pub trial: Vec<String>,
}

impl Options {
    pub fn wants(&self, subject: &Subject) -> bool {
        match self.subjects.as_slice() {
            [] => !self.no_peers || subject.role == Role::Ours,
            names => names.iter().any(|name| name == subject.name),
        }
    }

    /// The workloads asked for, each with the start of the names of its cases to time.
    pub fn selection(&self) -> Result<Vec<(&'static Workload, &str)>> {
        if self.workloads.is_empty() {
            return Ok(workloads::all().map(|each| (each, "")).collect());
        }
        let mut selection = Vec::new();
        for name in &self.workloads {
            let (name, case) = name.split_once('/').unwrap_or((name, ""));
            let on_gpu = workloads::all().filter(|each| each.is_on_gpu && name == "gpu");
            let before = selection.len();
            selection.extend(on_gpu.map(|each| (each, case)));
            if selection.len() == before {
                selection.push((workloads::named(name)?, case));
            }
        }
        Ok(selection)
    }
}
