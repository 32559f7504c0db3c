//! A file that grows item by item, and is whole after each.
//!
//! A writer takes its turn, and puts its items and a new closing in the place of the old closing. So
//! threads and processes can share one, and it can be read while they run. A process empties it only
//! if no other is among its writers. Ranks join before they first meet, and so before any has a queue.

use super::{
    Trace,
    writers::{self, Membership, Turn},
};
use crate::pool::{Process, lock};
use std::{
    env,
    fmt::Display,
    io::{self, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    ptr,
    sync::{
        Mutex, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

static DOCUMENTS: Mutex<Vec<&'static Document>> = Mutex::new(Vec::new());

/// A kind of document.
#[derive(Debug)]
pub struct Form {
    /// What messages call it.
    pub what: &'static str,
    /// The environment variable that names its file.
    pub variable: &'static str,
    /// What comes before the items.
    pub opening: &'static str,
    /// What comes between two.
    pub separator: &'static str,
    /// What comes after them.
    pub closing: &'static str,
    /// The size past which no more is added.
    pub most_mebibytes: u64,
}

/// A file that the threads of any number of processes add to.
#[derive(Debug)]
pub struct Document {
    form: &'static Form,
    path: PathBuf,
    process: Process,
    membership: Membership,
    /// Relaxed: it is cleared under `writing`, and a writer reads it again there.
    is_open: AtomicBool,
    writing: Mutex<()>,
}

impl Document {
    /// The one at `path`, or else the one that the form's variable names, if any. The first call of
    /// a process for a file empties it, unless a process that still runs has opened it too.
    ///
    /// # Errors
    ///
    /// If the file cannot be written, or is in use for another form.
    pub fn open(form: &'static Form, path: Option<&Path>) -> io::Result<Option<&'static Self>> {
        let named = env::var_os(form.variable).filter(|value| !value.is_empty());
        let (path, source) = match (path, &named) {
            (Some(path), _) => (path, String::new()),
            (None, Some(value)) => (Path::new(value), format!(" ({})", form.variable)),
            (None, None) => return Ok(None),
        };
        Self::find_or_create(form, path).map(Some).map_err(|error| {
            let (what, path) = (form.what, path.display());
            io::Error::new(
                error.kind(),
                format!("cannot write the {what} to `{path}`{source}: {error}"),
            )
        })
    }

    fn find_or_create(form: &'static Form, path: &Path) -> io::Result<&'static Self> {
        if !writers::open(path)?.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let (path, mut documents) = (path.canonicalize()?, lock(&DOCUMENTS));
        match documents.iter().find(|known| known.path == path) {
            Some(known) if ptr::eq(known.form, form) => return Ok(known),
            Some(known) => {
                return Err(io::Error::other(format!("it holds the {}", known.form.what)));
            }
            None => {}
        }
        let turn = Turn::take(&path)?;
        let membership = Membership::new(&path, &turn)?;
        if membership.is_first {
            turn.set_len(0)?;
            (&*turn).write_all([form.opening, form.closing].concat().as_bytes())?;
        }
        finish_at_exit();
        let (process, is_open) = (Process::current(), AtomicBool::new(true));
        let document = Self { form, path, process, membership, is_open, writing: Mutex::default() };
        Ok(documents.push_mut(Box::leak(Box::new(document))))
    }

    /// Whether another process was writing it when this one began to.
    pub fn is_joined(&self) -> bool {
        !self.membership.is_first
    }

    /// Whether it still takes items.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.is_open.load(Relaxed) && !self.process.is_forked()
    }

    /// Adds some items. If it cannot, it says why, and takes no more.
    pub fn append(&self, items: &[u8]) {
        let writing = self.is_open().then(|| lock(&self.writing));
        if self.is_open()
            && let Err(error) = self.extend(items)
        {
            self.is_open.store(false, Relaxed);
            drop(writing);
            warn(format_args!(
                "the {} in `{}` ends early: {error}",
                self.form.what,
                self.path.display()
            ));
        }
    }

    fn extend(&self, items: &[u8]) -> io::Result<()> {
        let Form { opening, separator, closing, most_mebibytes, .. } = *self.form;
        let turn = Turn::take(&self.path)?;
        let mut file = &*turn;
        let (len, empty) = (file.metadata()?.len(), (opening.len() + closing.len()) as u64);
        if len >= most_mebibytes << 20 {
            return Err(io::Error::other(format!(
                "it has reached its limit of {most_mebibytes} MiB"
            )));
        }
        let (end, lead) =
            if len > empty { (len - closing.len() as u64, separator) } else { (0, opening) };
        let mut finish_with = |parts: &[&[u8]]| {
            file.seek(SeekFrom::Start(end))?;
            let bytes = parts.concat();
            file.write_all(&bytes)?;
            Ok(end + bytes.len() as u64)
        };
        finish_with(&[lead.as_bytes(), items, closing.as_bytes()]).map(drop).inspect_err(
            |_: &io::Error| {
                // The disk may be full, but has had room for this much.
                let lead = if end == 0 { opening } else { "" };
                _ = finish_with(&[lead.as_bytes(), closing.as_bytes()])
                    .and_then(|len| turn.set_len(len));
            },
        )
    }
}

/// Whoever has asked for a document would not know what it lacks, so this is heard with no logger too.
fn warn(message: impl Display) {
    if log::log_enabled!(log::Level::Warn) {
        log::warn!("{message}");
    } else {
        // `eprintln!` would panic at a closed pipe, in the middle of the runtime's own work.
        _ = writeln!(io::stderr(), "hairspring: {message}");
    }
}

fn finish_at_exit() {
    static PROCESS: OnceLock<Process> = OnceLock::new();
    /// Other threads go on until the process ends, and must not be cut off in the middle of a write.
    extern "C" fn finish() {
        if PROCESS.get().is_some_and(|process| !process.is_forked()) {
            Trace::write_all();
            let documents = lock(&DOCUMENTS).clone();
            for document in documents {
                let _writing = lock(&document.writing);
                document.is_open.store(false, Relaxed);
                document.membership.end(&document.path);
            }
        }
    }
    PROCESS.get_or_init(|| {
        // SAFETY: the function stays loaded, and cannot unwind.
        unsafe { libc::atexit(finish) };
        Process::current()
    });
}
