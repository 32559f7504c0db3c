//! A record of what ran when, in the JSON trace event format that Perfetto opens.
//!
//! This is the pool's and the runtime's machinery. Programs only name a file: with
//! `HAIRSPRING_TRACE`, or with [`Builder::trace_to`].
//!
//! Each thread adds [`Slice`]s to a [`Track`] of its own, and writes them out itself when there are
//! many, so memory is bounded and no thread is started. What is left is written when a pool goes,
//! and when the process exits. Locks are taken in this order: the list of traces, a trace's list of
//! tracks, a track, its [`Document`]. The child of a `fork` records nothing.

mod counter;
mod document;
mod slice;
mod track;
mod writers;

pub use {
    counter::Counter,
    document::{Document, Form},
    slice::{Label, Slice},
    track::Track,
};

use crate::pool::{Builder, Spawner, lock};
use std::{
    cell::RefCell,
    env, io,
    path::Path,
    process, ptr,
    sync::{Arc, LazyLock, Mutex},
    thread,
    time::{Instant, SystemTime},
};

static FORM: Form = Form {
    what: "trace",
    variable: "HAIRSPRING_TRACE",
    opening: "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n",
    separator: ",\n",
    closing: "\n]}\n",
    most_mebibytes: 1024,
};

static TRACES: Mutex<Vec<&'static Trace>> = Mutex::new(Vec::new());

/// The time in nanoseconds. Processes agree on it as well as their machines' clocks do.
#[cold]
#[inline(never)]
pub fn now() -> u64 {
    /// Readers parse times as `f64`, which has room for this many nanoseconds: about 50 days.
    const PERIOD: u128 = 1 << 52;
    static START: LazyLock<(Instant, u64)> = LazyLock::new(|| {
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        (Instant::now(), (since_1970.as_nanos() % PERIOD) as u64)
    });
    START.1 + START.0.elapsed().as_nanos() as u64
}

/// Calls `run`, and if there is a trace, shows that on the calling thread's track.
#[inline(always)]
pub fn traced<R>(
    trace: Option<&'static Trace>,
    slice: impl FnOnce() -> Slice,
    run: impl FnOnce() -> R,
) -> R {
    let span = Span::begin(trace);
    let result = run();
    span.end(slice);
    result
}

/// As [`traced`], for a hot path, where a closure might not be inlined.
#[derive(Debug)]
#[must_use]
pub struct Span(Option<(&'static Trace, u64)>);

impl Span {
    /// Reads the clock, if there is a trace.
    #[inline(always)]
    pub fn begin(trace: Option<&'static Trace>) -> Self {
        Self(trace.map(|trace| (trace, now())))
    }

    /// Shows the time since then on the calling thread's track.
    #[inline(always)]
    pub fn end(self, slice: impl FnOnce() -> Slice) {
        #[cold]
        #[inline(never)]
        fn add(trace: &'static Trace, start: u64, slice: impl FnOnce() -> Slice) {
            trace.add(slice(), start);
        }
        if let Some((trace, start)) = self.0 {
            add(trace, start, slice);
        }
    }
}

/// The tracks that one process, or one rank, has in a file.
#[derive(Debug)]
pub struct Trace {
    document: &'static Document,
    rank: Option<usize>,
    /// The number and the name of the group that a viewer shows its tracks in.
    group: (usize, String),
    tracks: Mutex<Tracks>,
}

#[derive(Debug, Default)]
struct Tracks {
    made: usize,
    live: Vec<Arc<Track>>,
}

impl Trace {
    /// The file for traces at `path`, or else the one that `HAIRSPRING_TRACE` names, if any.
    ///
    /// # Errors
    ///
    /// As for [`Document::open`].
    pub fn open(path: Option<&Path>) -> io::Result<Option<&'static Document>> {
        Document::open(&FORM, path)
    }

    /// The one that all pools and runtimes of this rank share in a file from [`open`](Self::open).
    pub fn within(document: &'static Document, rank: Option<usize>) -> &'static Self {
        let mut traces = lock(&TRACES);
        let is_it = |trace: &&&Self| ptr::eq(trace.document, document) && trace.rank == rank;
        if let Some(known) = traces.iter().find(is_it) {
            return known;
        }
        // Processes on different machines may have the same number, and zero stands for the kernel.
        let group = match rank {
            Some(rank) => (rank + 1, format!("rank {rank}")),
            None => (process::id() as usize, program()),
        };
        traces.push_mut(Box::leak(Box::new(Self {
            document,
            rank,
            group,
            tracks: Mutex::default(),
        })))
    }

    /// The file that a pool is traced to.
    pub fn file_of(pool: &Spawner) -> Option<&'static Document> {
        pool.trace().map(|trace| trace.document)
    }

    /// Has a pool use this trace or none, whatever the environment says.
    pub fn attach(trace: Option<&'static Self>, builder: Builder) -> Builder {
        builder.traced(trace)
    }

    /// A new track, for something that is not a thread.
    pub fn track(&'static self, name: String) -> Arc<Track> {
        let mut tracks = lock(&self.tracks);
        for ended in tracks.live.extract_if(.., |track| Arc::strong_count(track) == 1) {
            ended.write();
        }
        tracks.made += 1;
        let track = Arc::new(Track::new(self, tracks.made, name));
        Arc::clone(tracks.live.push_mut(track))
    }

    /// Shows something that the calling thread has done from `start` until now.
    pub fn add(&'static self, slice: Slice, start: u64) {
        thread_local! {
            static OWN: RefCell<Vec<Arc<Track>>> = const { RefCell::new(Vec::new()) };
        }
        let end = now();
        if !self.document.is_open() {
            return;
        }
        let new = || {
            let thread = thread::current();
            self.track(thread.name().map_or_else(|| format!("{:?}", thread.id()), String::from))
        };
        let own = OWN.try_with(|own| {
            let known = own.borrow().iter().find(|track| track.is_of(self)).cloned();
            known.unwrap_or_else(|| {
                let track = new();
                Arc::clone(own.borrow_mut().push_mut(track))
            })
        });
        // The destructor of another thread-local may have dropped a queue.
        own.unwrap_or_else(|_| new()).add(slice, start..end);
    }

    /// Writes all that its tracks hold.
    pub fn write(&self) {
        if self.document.is_open() {
            lock(&self.tracks).live.iter().for_each(|track| track.write());
        }
    }

    fn write_all() {
        lock(&TRACES).iter().for_each(|trace| trace.write());
    }
}

fn program() -> String {
    let path = env::args_os().next().unwrap_or_default();
    Path::new(&path).file_name().unwrap_or_default().to_string_lossy().into()
}
