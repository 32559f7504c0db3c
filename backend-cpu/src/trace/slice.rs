//! One thing that has happened, and its form in the file.

use std::{
    fmt,
    io::{self, Write},
    ops::Range,
    panic::Location,
};

/// A name that costs nothing to keep.
#[derive(Clone, Copy, Debug)]
pub enum Label {
    /// Any text.
    Text(&'static str),
    /// A place in the program.
    Place(&'static Location<'static>),
    /// The name of a closure's type. It is shown as the function that the closure is in.
    Closure(&'static str),
}

impl From<&'static str> for Label {
    fn from(text: &'static str) -> Self {
        Self::Text(text)
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Place(place) => place.fmt(f),
            Self::Closure(name) => f.write_str(name.trim_end_matches("::{{closure}}")),
        }
    }
}

/// Writes any text as a string.
pub(super) fn encode_text(text: impl fmt::Display, json: &mut Vec<u8>) -> io::Result<()> {
    serde_json::to_writer(&mut *json, &format_args!("{text}"))?;
    // Perfetto 52 takes a quote after any backslash as escaped, and then refuses the whole file.
    if json.ends_with(br#"\""#) {
        json.splice(json.len() - 2.., *br#"u005c""#);
    }
    Ok(())
}

/// What a viewer shows of a stretch of time on a track. Its category and keys are plain words.
#[derive(Clone, Copy, Debug)]
pub struct Slice {
    category: &'static str,
    name: Label,
    task: Option<Label>,
    numbers: [Option<(&'static str, usize)>; 2],
}

impl Slice {
    /// One with no details.
    pub fn new(category: &'static str, name: impl Into<Label>) -> Self {
        Self { category, name: name.into(), task: None, numbers: [None; 2] }
    }

    /// Says which task it is for.
    #[must_use]
    pub fn of(self, task: impl Into<Label>) -> Self {
        Self { task: Some(task.into()), ..self }
    }

    /// Adds a number. The last two are kept.
    #[must_use]
    pub fn with(self, key: &'static str, number: usize) -> Self {
        Self { numbers: [self.numbers[1], Some((key, number))], ..self }
    }

    /// Writes it as a complete event. `track` has the members that say where it goes.
    pub(super) fn encode(
        &self,
        time: Range<u64>,
        track: &str,
        json: &mut Vec<u8>,
    ) -> io::Result<()> {
        let micros =
            |nanos: u64| fmt::from_fn(move |f| write!(f, "{}.{:03}", nanos / 1000, nanos % 1000));
        let (start, length) = (micros(time.start), micros(time.end - time.start));
        write!(
            json,
            r#"{{"ph":"X",{track},"ts":{start},"dur":{length},"cat":"{}","name":"#,
            self.category
        )?;
        encode_text(self.name, json)?;
        let mut lead = r#","args":{"#;
        for (key, number) in self.numbers.iter().flatten() {
            write!(json, r#"{lead}"{key}":{number}"#)?;
            lead = ",";
        }
        if let Some(task) = self.task {
            write!(json, r#"{lead}"task":"#)?;
            encode_text(task, json)?;
            lead = ",";
        }
        json.write_all(if lead == "," { b"}}" } else { b"}" })
    }
}
