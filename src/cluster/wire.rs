//! What messages hold. All ranks run one executable, so they agree on the layout of plain data.

use crate::ErrorKind;
use bytemuck::Pod;
use std::{fmt, io::Write, iter};

/// What a message starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Tag {
    /// Counts the messages from one rank to another, in program order, from one.
    pub(super) serial: u64,
    /// That of the program so far, so that a rank takes nothing from one that has strayed.
    pub(super) digest: u64,
}

impl Tag {
    pub(super) const BYTES: usize = size_of::<[u64; 2]>();
    /// Some of the sender's [log](super::log).
    pub(super) const LOG: Self = Self { serial: 0, digest: 0 };
    /// Why the ranks cannot go on.
    pub(super) const BREACH: Self = Self { serial: 0, digest: 1 };
    /// How much the sender has used of what it was sent, in units of [credit](super::credit).
    pub(super) const CREDIT: Self = Self { serial: 0, digest: 2 };

    pub(super) fn put(self, message: &mut Vec<u8>) {
        put(message, [self.serial, self.digest]);
    }

    pub(super) fn take(bytes: &mut &[u8]) -> Self {
        let [serial, digest] = take(bytes);
        Self { serial, digest }
    }
}

pub(super) fn put(message: &mut Vec<u8>, value: impl Pod) {
    message.extend_from_slice(bytemuck::bytes_of(&value));
}

pub(super) fn put_text(message: &mut Vec<u8>, text: impl fmt::Display) {
    let start = message.len();
    put(message, 0_usize);
    _ = write!(message, "{text}");
    let (len, text) = message[start..].split_at_mut(size_of::<usize>());
    len.copy_from_slice(&text.len().to_ne_bytes());
}

pub(super) fn take_bytes<'a>(bytes: &mut &'a [u8], len: usize) -> &'a [u8] {
    bytes.split_off(..len).expect("its sender has put them there")
}

pub(super) fn take<T: Pod>(bytes: &mut &[u8]) -> T {
    bytemuck::pod_read_unaligned(take_bytes(bytes, size_of::<T>()))
}

pub(super) fn take_text<'a>(bytes: &mut &'a [u8]) -> &'a str {
    let len = take(bytes);
    str::from_utf8(take_bytes(bytes, len)).expect("it was text when it was sent")
}

/// A failure, as other ranks are told of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    /// The task's place in the program.
    pub(super) step: u64,
    pub(crate) rank: usize,
    pub(crate) kind: ErrorKind,
    pub(super) text: String,
}

/// Those that a failure can have.
const KINDS: [ErrorKind; 6] = [
    ErrorKind::Failed,
    ErrorKind::Panicked,
    ErrorKind::OutOfMemory,
    ErrorKind::Unsupported,
    ErrorKind::DeviceLost,
    ErrorKind::Diverged,
];

impl Report {
    /// The same for a task that has failed alike on several ranks.
    pub(super) fn key(&self) -> (u64, String) {
        (self.step, self.text.clone())
    }

    pub(super) fn put(&self, message: &mut Vec<u8>) {
        put(message, self.step);
        put(message, [self.rank, KINDS.iter().position(|&kind| kind == self.kind).unwrap_or(0)]);
        put_text(message, &self.text);
    }

    pub(super) fn take(bytes: &mut &[u8]) -> Self {
        let (step, [rank, kind]) = (take(bytes), take::<[usize; 2]>(bytes));
        Self { step, rank, kind: KINDS[kind], text: take_text(bytes).into() }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            ErrorKind::Diverged => f.write_str(&self.text),
            _ => write!(f, "on rank {}, {}", self.rank, self.text),
        }
    }
}

/// The failures that nobody has seen.
#[derive(Clone, Default)]
pub(super) struct Tally {
    /// In program order.
    pub(super) reports: Vec<Report>,
    /// Those past what a queue keeps.
    pub(super) only_counted: usize,
}

impl Tally {
    pub(super) fn put(&self, message: &mut Vec<u8>) {
        put(message, self.only_counted);
        self.reports.iter().for_each(|report| report.put(message));
    }

    pub(super) fn of(mut bytes: &[u8]) -> Self {
        let only_counted = take(&mut bytes);
        let reports = iter::from_fn(|| (!bytes.is_empty()).then(|| Report::take(&mut bytes)));
        Self { reports: reports.collect(), only_counted }
    }
}
