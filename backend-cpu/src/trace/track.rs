//! A row of a trace, and the slices that it has yet to write.

use super::{FORM, Slice, Trace, now, slice::encode_text};
use crate::pool::lock;
use std::{
    io::{self, Write},
    ops::Range,
    ptr,
    sync::Mutex,
};

/// The most slices that are held back, which take about 1 MB.
const MAX_HELD: usize = 8192;
/// A slice has those before it written if they are this many nanoseconds older, so that little is
/// lost when the process is killed.
const MAX_AGE: u64 = 1_000_000_000;

/// A row of a trace. Its slices may lie within each other, but not overlap in any other way.
#[derive(Debug)]
pub struct Track {
    trace: &'static Trace,
    number: usize,
    name: String,
    held: Mutex<Vec<(Slice, Range<u64>)>>,
}

impl Track {
    pub(super) fn new(trace: &'static Trace, number: usize, name: String) -> Self {
        Self { trace, number, name, held: Mutex::default() }
    }

    pub(super) fn is_of(&self, trace: &Trace) -> bool {
        ptr::eq(self.trace, trace)
    }

    /// Adds a slice, with times as [`now`] gives them.
    pub fn add(&self, slice: Slice, time: Range<u64>) {
        let (mut held, end) = (lock(&self.held), time.end);
        held.push((slice, time));
        if held.len() >= MAX_HELD || end > held[0].1.end + MAX_AGE {
            drop(held);
            let start = now();
            self.write();
            self.trace.add(Slice::new("trace", "write the trace"), start);
        }
    }

    pub(super) fn write(&self) {
        let mut held = lock(&self.held);
        if !held.is_empty() && self.trace.document.is_open() {
            self.trace.document.append(&self.encode(&held).expect("a vector takes any bytes"));
        }
        // A trace is never freed, so only a track that has filled up keeps its memory.
        if held.len() < MAX_HELD { *held = Vec::new() } else { held.clear() }
    }

    /// The names go with each batch, so that they outlast the emptying of the file.
    fn encode(&self, slices: &[(Slice, Range<u64>)]) -> io::Result<Vec<u8>> {
        let ((pid, group), tid) = (&self.trace.group, self.number);
        let (track, mut json) = (format!(r#""pid":{pid},"tid":{tid}"#), Vec::new());
        for (lead, what, name) in [("", "process", group), (FORM.separator, "thread", &self.name)] {
            write!(json, r#"{lead}{{"ph":"M",{track},"name":"{what}_name","args":{{"name":"#)?;
            encode_text(name, &mut json)?;
            json.extend_from_slice(b"}}");
        }
        for (slice, time) in slices {
            json.extend_from_slice(FORM.separator.as_bytes());
            slice.encode(time.clone(), &track, &mut json)?;
        }
        Ok(json)
    }
}
