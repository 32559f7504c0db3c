//! Files to write, and reading them back.

use serde_json::Value;
use std::{
    collections::HashMap,
    env, fs,
    io::{Write, stderr},
    ops::Range,
    path::{Path, PathBuf},
    process,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

/// Names that mean something in JSON or to Graphviz.
pub const AWKWARD: [&str; 8] = [
    "say \"hi\"",
    "ends in \\",
    "\\N \\G \\l",
    "two\nlines\ttabbed",
    "\0\u{1b}[0m\u{7f}\u{ffff}",
    "<b>&amp; &#65;</b> {a|b}",
    "naïve 任务 🦀",
    "\"]; x -> y; } \\\" \\\\",
];

/// A path whose file is removed when this goes.
pub struct Output(PathBuf);

impl Output {
    pub fn new() -> Self {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let number = MADE.fetch_add(1, Ordering::Relaxed);
        Self(env::temp_dir().join(format!("hairspring-observe-{}-{number}", process::id())))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn text(&self) -> String {
        fs::read_to_string(&self.0).unwrap()
    }

    /// Its slices by their starts. It must be whole, and on each track they must nest.
    pub fn slices(&self) -> Vec<Slice> {
        let json: Value = serde_json::from_str(&self.text()).unwrap();
        let events = json["traceEvents"].as_array().unwrap();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let key = |event: &Value| ["pid", "tid"].map(|it| event[it].as_u64().unwrap());
        let namings = events.iter().filter(|event| event["ph"] == "M");
        let names: HashMap<_, _> =
            namings.map(|it| ((key(it), text(&it["name"])), text(&it["args"]["name"]))).collect();
        let slice = |event: &Value| {
            let [start, length] =
                ["ts", "dur"].map(|it| (1e3 * event[it].as_f64().unwrap()).round() as u64);
            let [group, track] =
                ["process_name", "thread_name"].map(|it| names[&(key(event), it.into())].clone());
            let (category, name, args) =
                (text(&event["cat"]), text(&event["name"]), event["args"].clone());
            Slice {
                category,
                name,
                args,
                time: start..start + length,
                key: key(event),
                group,
                track,
            }
        };
        let mut slices: Vec<_> =
            events.iter().filter(|event| event["ph"] == "X").map(slice).collect();
        slices.sort_by_key(|it| (it.time.start, u64::MAX - it.time.end));
        let mut open = HashMap::<_, Vec<u64>>::new();
        for slice in &slices {
            // Reading a time as `f64` may round it.
            let ends = open.entry(slice.key).or_default();
            ends.retain(|&end| end > slice.time.start + 1);
            assert!(
                ends.iter().all(|&end| slice.time.end <= end + 1),
                "{slice:?} overlaps another"
            );
            ends.push(slice.time.end);
        }
        slices
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.0);
    }
}

#[derive(Debug)]
pub struct Slice {
    pub category: String,
    pub name: String,
    pub args: Value,
    pub time: Range<u64>,
    pub key: [u64; 2],
    pub group: String,
    pub track: String,
}

pub fn all<'a>(slices: &'a [Slice], category: &str) -> Vec<&'a Slice> {
    slices.iter().filter(|slice| slice.category == category).collect()
}

pub fn names<'a>(slices: &'a [Slice], category: &str) -> Vec<&'a str> {
    all(slices, category).into_iter().map(|slice| &*slice.name).collect()
}

/// Says that a test was skipped, where the harness does not hide it.
pub fn skip(why: impl std::fmt::Display) {
    let notice = format!("skipped {}: {why}\n", thread::current().name().unwrap_or(""));
    stderr().write_all(notice.as_bytes()).unwrap();
}
