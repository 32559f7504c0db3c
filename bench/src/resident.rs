//! A subject's process that stays for all of its trials.

use anyhow::{Context, Result, bail};
use std::{
    cell::RefCell,
    io::{BufRead, BufReader, Write},
    process::{Child, Command, Stdio},
};

/// It ends when its input is closed.
#[derive(Debug)]
pub struct Resident(RefCell<Child>);

impl Resident {
    /// It opens its device while the others are started.
    pub fn start(mut command: Command) -> Result<Self> {
        Ok(Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?.into()))
    }

    /// Has it run a trial, and returns what it prints.
    pub fn ask(&self, parameters: &str) -> Result<String> {
        let child = &mut *self.0.borrow_mut();
        let pipes = child.stdin.as_mut().zip(child.stdout.as_mut());
        let (input, output) = pipes.context("it has already failed")?;
        writeln!(input, "{parameters}").context("it has ended")?;
        let mut runs = String::new();
        for line in BufReader::new(output).lines() {
            match line? {
                line if line.is_empty() => return Ok(runs),
                line => runs.extend([&line, "\n"]),
            }
        }
        bail!("it ended with {}", child.wait()?)
    }
}

impl Drop for Resident {
    fn drop(&mut self) {
        // Waiting closes its input. All its trials have been judged, so how it ends changes nothing.
        let _ = self.0.get_mut().wait();
    }
}
