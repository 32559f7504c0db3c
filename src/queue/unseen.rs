//! The failures that nobody has been told of.

use crate::{Error, Result, failure::Failure};
use std::sync::{
    Mutex, MutexGuard, PoisonError,
    atomic::{AtomicBool, Ordering},
};

/// Past this many, the latest failures are only counted, so that memory stays bounded.
pub(crate) const MAX_UNSEEN: usize = 256;

#[derive(Default)]
pub(crate) struct Unseen {
    /// Relaxed: it is read only after waiting for the tasks that could have set it.
    any: AtomicBool,
    list: Mutex<List>,
}

#[derive(Default)]
struct List {
    /// In program order.
    kept: Vec<Failure>,
    only_counted: usize,
}

impl Unseen {
    fn list(&self) -> MutexGuard<'_, List> {
        self.list.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[cold]
    pub(crate) fn add(&self, failure: Failure) {
        let mut list = self.list();
        if list.kept.iter().any(|kept| failure.repeats(kept)) {
            return;
        }
        self.any.store(true, Ordering::Relaxed);
        let place = list.kept.partition_point(|kept| *kept < failure);
        list.kept.insert(place, failure);
        if list.kept.len() > MAX_UNSEEN {
            let _latest = list.kept.pop();
            list.only_counted += 1;
            drop(list);
        }
    }

    /// The error for a failure that someone is about to see.
    #[cold]
    pub(super) fn reveal(&self, failure: Failure) -> Error {
        self.list().kept.retain(|kept| !failure.stands_for(kept));
        Error::of_failure(failure)
    }

    /// Those that were kept, and the number of the others.
    pub(crate) fn remove_all(&self) -> (Vec<Failure>, usize) {
        let List { kept, only_counted } = std::mem::take(&mut *self.list());
        (kept, only_counted)
    }

    /// Counts failures that are not known one by one.
    pub(crate) fn add_count(&self, count: usize) {
        self.any.fetch_or(count > 0, Ordering::Relaxed);
        self.list().only_counted += count;
    }

    /// Reports them all. Every task submitted has finished.
    #[inline]
    pub(super) fn take(&self) -> Result {
        if self.any.load(Ordering::Relaxed) { self.take_all() } else { Ok(()) }
    }

    #[cold]
    fn take_all(&self) -> Result {
        self.any.store(false, Ordering::Relaxed);
        let (kept, only_counted) = self.remove_all();
        let mut errors = kept.into_iter().map(Error::of_failure);
        match (errors.next(), errors.len() + only_counted) {
            (Some(first), others) => Err(first.and_others(errors.collect(), others)),
            (None, 0) => Ok(()),
            (None, count) => Err(Error::new(
                crate::ErrorKind::Failed,
                format_args!("{count} more tasks failed than a queue can keep"),
            )),
        }
    }
}

/// Tells of errors that no caller can be given: through `log`, or if nothing listens, on stderr.
pub(super) fn log(error: &Error) {
    for error in [error].into_iter().chain(error.others()) {
        if log::log_enabled!(log::Level::Error) {
            log::error!("a queue was dropped with an unseen error: {error}");
        } else {
            eprintln!("hairspring: a queue was dropped with an unseen error: {error}");
        }
    }
}
