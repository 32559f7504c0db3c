//! What a runtime tells of itself: its trace, its graph and its counters. `docs/observing.md` is the manual.

mod counters;
mod task;

pub use counters::Counters;

pub(crate) use {
    counters::Counts,
    hairspring_cpu::trace::{Slice, Span, Trace, Track, now, traced},
    task::{Traced, begin_task, end_task},
};

use crate::{
    Error, ErrorKind, Result, cluster::Cluster, name::Name, plan::graph::Drawing, pool::Pool,
};
use hairspring_cpu::trace::Document;
use std::{
    fmt::Display,
    path::PathBuf,
    sync::{Mutex, MutexGuard, Once, PoisonError},
};

/// The files that a runtime's builder has been given.
#[derive(Debug, Default)]
pub(crate) struct Paths {
    pub(crate) trace: Option<PathBuf>,
    pub(crate) graph: Option<PathBuf>,
}

/// The same, or those that the environment names, open.
#[derive(Default)]
pub(crate) struct Files {
    trace: Option<&'static Document>,
    graph: Option<&'static Document>,
}

impl Paths {
    /// A runtime that is given a pool with a trace, and no path, adds to that trace.
    pub(crate) fn open(&self, pool: Option<&Pool>) -> Result<Files> {
        let unwritable = |error| Error::new(ErrorKind::Unsupported, error);
        let trace = match (&self.trace, pool.and_then(|pool| Trace::file_of(pool))) {
            (None, pools @ Some(_)) => pools,
            (path, _) => Trace::open(path.as_deref()).map_err(unwritable)?,
        };
        Ok(Files { trace, graph: Drawing::open(self.graph.as_deref()).map_err(unwritable)? })
    }
}

/// What a runtime's queues report to.
#[derive(Debug)]
pub(crate) struct Observer {
    pub(crate) trace: Option<&'static Trace>,
    pub(crate) drawing: Option<Drawing>,
    /// Those of the windows that have gone.
    past: Mutex<Counters>,
    first_fallback: Once,
}

impl Observer {
    pub(crate) fn new(Files { trace, graph }: Files, cluster: &Cluster) -> Self {
        let rank = (cluster.ranks() > 1).then(|| cluster.rank());
        Self {
            trace: trace.map(|file| Trace::within(file, rank)),
            drawing: graph.map(|file| Drawing::new(file, rank)),
            past: Mutex::default(),
            first_fallback: Once::new(),
        }
    }

    pub(crate) fn past(&self) -> MutexGuard<'_, Counters> {
        self.past.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds it to its window's counts, and logs it if it is the runtime's first.
    #[inline]
    pub(crate) fn note_fallback(&self, counts: &Counts, task: Name, reason: &dyn Display) {
        counts.fallbacks.add_shared(1);
        self.first_fallback.call_once_force(|_| {
            log::warn!("{task} falls back to the CPU, and any others are only counted: {reason}");
        });
    }
}
