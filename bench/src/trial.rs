//! A trial, as its subject sees it.
//!
//! The protocol is the same in every language. The process is given the workload's name and then
//! parameters as `name=integer`, among them `threads` and `millis`. It sets up, then runs for that
//! long and at least twice. Only then does it print, a line for each run, its readings as
//! `name=number`, among them `seconds`. After a wrong result it exits with an error.
//!
//! A subject on a GPU is *resident*, as a device takes long to open. It reads the further parameters
//! of each trial as a line of its input, and ends each trial's readings with an empty line.

use anyhow::{Context, Result, ensure};
use std::{
    collections::BTreeMap,
    fmt::Write,
    str::FromStr,
    time::{Duration, Instant},
};

/// What a subject is asked to do.
#[derive(Debug)]
pub struct Trial(BTreeMap<String, u64>);

impl Trial {
    pub fn parse(parameters: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let pairs = parameters.into_iter().map(|text| parse_pair(text.as_ref()));
        pairs.collect::<Result<_>>().map(Self)
    }

    /// The parameter `name`, which the workload's cases must set.
    pub fn get(&self, name: &str) -> u64 {
        self.0[name]
    }

    /// The same, as a size.
    pub fn size(&self, name: &str) -> usize {
        self.get(name) as usize
    }

    /// The number of threads to use, counting the submitter.
    pub fn threads(&self) -> usize {
        self.size("threads")
    }

    /// Fails unless `result` is the parameter `expect`.
    pub fn check(&self, result: u64) -> Result<()> {
        let expect = self.get("expect");
        ensure!(result == expect, "the result is {result}, not {expect}");
        Ok(())
    }

    /// For a resident subject: calls `run` for each trial that it is asked for.
    #[cfg(feature = "gpu")]
    pub fn serve(&self, mut run: impl FnMut(&Self) -> Result<()>) -> Result<()> {
        for line in std::io::stdin().lines() {
            let mut trial = Self::parse(line?.split_whitespace())?;
            trial.0.extend(self.0.clone());
            run(&trial)?;
            println!();
        }
        Ok(())
    }

    /// Repeats `run`, which returns how long its timed part took.
    pub fn repeat(&self, mut run: impl FnMut() -> Result<Duration>) -> Result<()> {
        self.repeat_with_readings(|| Ok([("seconds", run()?.as_secs_f64())]))
    }

    /// Repeats `run`, which returns its readings by name.
    pub fn repeat_with_readings<const N: usize>(
        &self,
        mut run: impl FnMut() -> Result<[(&'static str, f64); N]>,
    ) -> Result<()> {
        let end = Instant::now() + Duration::from_millis(self.get("millis"));
        let mut runs = Vec::new();
        while runs.len() < 2 || Instant::now() < end {
            runs.push(run()?);
        }
        let mut text = String::new();
        for readings in runs {
            for (name, value) in readings {
                write!(text, "{name}={value} ")?;
            }
            text.push('\n');
        }
        print!("{text}");
        Ok(())
    }
}

/// Reads `name=value`.
pub fn parse_pair<T: FromStr>(text: &str) -> Result<(String, T)> {
    text.split_once('=')
        .and_then(|(name, value)| Some((name.to_owned(), value.parse().ok()?)))
        .with_context(|| format!("expected `name=number`, found `{text}`"))
}
