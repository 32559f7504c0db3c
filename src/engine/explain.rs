//! Telling the user where tasks ran, and why.

use super::Engine;
use crate::{
    device::{Costs, Refusal},
    name::Name,
    plan::{Portable, Tally},
};
use std::{fmt, ops::Range};

/// The most rows that are kept. Tasks of further kinds are only counted.
const MAX_ROWS: usize = 256;

/// Why a task ran where it did.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Why {
    Closure,
    /// The program itself reads or writes the data.
    Read,
    Pinned,
    NoDevice,
    TooSmall,
    CpuIsFaster,
    DeviceIsUnready,
    DeviceIsFaster,
    NoCpuBody,
    /// No device could run it, for a reason that was known when it was submitted.
    Unportable(&'static str),
    Refused(Refusal),
}

impl fmt::Display for Why {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Closure => "it is a closure",
            Self::Read => "the program uses the data",
            Self::Pinned => "it is pinned",
            Self::NoDevice => "there is no device",
            Self::TooSmall => "it takes less time than a launch",
            Self::CpuIsFaster => "with its copies, the device would not have saved enough",
            Self::DeviceIsUnready => "the device was still being opened and timed",
            Self::DeviceIsFaster => "that is faster, even with its copies",
            Self::NoCpuBody => "it has no body for the CPU",
            Self::Unportable(reason) => return write!(f, "it fell back, since {reason}"),
            Self::Refused(refusal) => return write!(f, "it fell back: {}", refusal.reason),
        })
    }
}

/// Where a queue's tasks have run and why, from [`Queue::explain`](crate::Queue::explain).
/// Displayed, it has a paragraph for each kind of task.
#[derive(Clone, Debug, Default)]
pub struct Explanation {
    rows: Vec<Row>,
    /// The tasks that found no room among the rows.
    others: u64,
    on_devices: u64,
    fallbacks: u64,
    copied: Tally,
    /// The devices' names and costs.
    devices: Vec<(String, Option<Costs>)>,
    /// Why there are no devices.
    lack: Option<String>,
}

#[derive(Clone, Debug)]
struct Row {
    task: Name,
    /// Empty for the CPU.
    devices: Range<usize>,
    why: Why,
    description: String,
    runs: u64,
    copied: Tally,
}

impl Explanation {
    /// The number of kernels and blocks of ops that ran on devices.
    pub fn on_devices(&self) -> u64 {
        self.on_devices
    }

    /// The number that were meant for a device, but that it could not run.
    pub fn fallbacks(&self) -> u64 {
        self.fallbacks
    }

    /// The bytes that were copied from one memory to another.
    pub fn bytes_copied(&self) -> u64 {
        self.copied.bytes
    }
}

impl Engine {
    /// Counts a task, with the copies that have been planned since the last.
    #[inline]
    pub(super) fn note(
        &mut self,
        task: Name,
        devices: Range<usize>,
        why: &Why,
        portable: Option<&dyn Portable>,
    ) {
        let Some(explanation) = &mut self.explanation else {
            return;
        };
        let copied = std::mem::take(&mut self.planner.tally);
        explanation.copied += copied;
        explanation.on_devices += u64::from(!devices.is_empty());
        explanation.fallbacks += u64::from(matches!(why, Why::Unportable(_) | Why::Refused(_)));
        let rows = &mut explanation.rows;
        let found = rows
            .iter()
            .position(|row| row.task == task && row.devices == devices && row.why == *why);
        let row = match found {
            Some(found) => &mut rows[found],
            None if rows.len() == MAX_ROWS => return explanation.others += 1,
            None => {
                let describe = |it: &dyn Portable| {
                    fmt::from_fn(|f| it.describe(devices.is_empty(), f)).to_string()
                };
                let description = portable.map(describe).unwrap_or_default();
                rows.push_mut(Row {
                    task,
                    devices,
                    why: why.clone(),
                    description,
                    runs: 0,
                    copied: Tally::default(),
                })
            }
        };
        row.runs += 1;
        row.copied += copied;
    }

    /// `None` unless the runtime was asked to explain.
    pub(crate) fn explanation(&self) -> Option<Explanation> {
        let devices = self.fleet.devices().iter();
        Some(Explanation {
            devices: devices.map(|device| (device.to_string(), device.costs().copied())).collect(),
            lack: self.fleet.lack(),
            ..self.explanation.clone()?
        })
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (name, costs)) in self.devices.iter().enumerate() {
            write!(f, "device {index} is {name}")?;
            if let Some(Costs { launch, round_trip, copying, .. }) = costs {
                let (launch, round_trip) = (launch / 1e3, round_trip / 1e3);
                write!(f, ": a launch takes {launch:.1} us, a round trip {round_trip:.1} us")?;
                write!(f, ", and copies go at {copying:.1} GB/s")?;
            }
            writeln!(f)?;
        }
        self.lack.iter().try_for_each(|lack| writeln!(f, "{lack}"))?;
        let costs = self.devices.first().and_then(|(_, costs)| *costs);
        for Row { task, devices, why, description, runs, copied } in &self.rows {
            write!(f, "{task}: {runs} on ")?;
            match (devices.start, devices.len()) {
                (_, 0) => f.write_str("the CPU")?,
                (first, 1) => write!(f, "device {first}")?,
                (first, count) => write!(f, "devices {first} to {}", first + count - 1)?,
            }
            writeln!(f, ", as {why}")?;
            if !description.is_empty() {
                writeln!(f, "    {description}")?;
            }
            if copied.copies > 0 {
                write!(f, "    {} copies, of {} bytes in all", copied.copies, copied.bytes)?;
                if let Some(Costs { round_trip, copying, .. }) = costs {
                    let waits = if devices.is_empty() { copied.copies.min(*runs) } else { 0 };
                    let time = waits as f32 * round_trip + copied.bytes as f32 / copying;
                    write!(f, ", cost about {:.0} us", time / 1e3)?;
                }
                writeln!(f)?;
            }
        }
        if self.others > 0 {
            writeln!(f, "{} more tasks are not listed", self.others)?;
        }
        let Self { on_devices, fallbacks, .. } = self;
        write!(f, "{on_devices} tasks ran on devices, {fallbacks} fell back, ")?;
        write!(f, "and {} bytes were copied", self.copied.bytes)
    }
}
