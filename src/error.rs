//! What can go wrong, and how it is told.

use crate::failure::{Cause, Failure};
use std::{borrow::Cow, fmt, io, sync::Arc};

/// The result of most calls in this crate.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// A mistake in a call, or the failure of a task.
///
/// A call that reports a mistake has submitted nothing, and leaves the queue as it was.
#[derive(Clone)]
pub struct Error {
    repr: Repr,
    /// The failures after this one. All are counted, but only so many are kept.
    others: Box<[Error]>,
    other_count: usize,
}

#[derive(Clone)]
enum Repr {
    Mistake { kind: ErrorKind, message: Cow<'static, str> },
    Failure(Failure),
    Io(Arc<io::Error>),
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A task returned an error.
    Failed,
    /// A task panicked.
    Panicked,
    /// A box does not lie within its buffer.
    OutOfBounds,
    /// Shapes or lengths that must agree do not.
    ShapeMismatch,
    /// Two chunks of a kernel write the same element.
    OverlappingChunks,
    /// A task writes an element that another of its own accesses also reaches.
    Aliasing,
    /// The data belongs to another queue or runtime, or to a scope that has ended.
    WrongQueue,
    /// The buffer is frozen, and cannot be written.
    Frozen,
    /// A size overflows, or is past a stated limit.
    TooLarge,
    /// The memory could not be allocated.
    OutOfMemory,
    /// A task waited for work that cannot finish until the task does.
    Deadlock,
    /// The process has forked, and this child has none of the runtime's threads.
    Forked,
    /// The device that was asked for is absent, or cannot be opened.
    NoDevice,
    /// A device was lost, with the work and the data that were on it.
    DeviceLost,
    /// The ranks of a cluster have submitted different tasks, or one of them has gone.
    Diverged,
    /// The runtime or its backend cannot do what was asked.
    Unsupported,
    /// The program's own [`io::Error`], which `?` has converted.
    Io,
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self::of(Repr::Mistake { kind, message: message.to_string().into() })
    }

    /// An error that allocates nothing.
    #[cold]
    pub(crate) fn fixed(kind: ErrorKind, message: &'static str) -> Self {
        Self::of(Repr::Mistake { kind, message: message.into() })
    }

    fn of(repr: Repr) -> Self {
        Self { repr, others: Box::default(), other_count: 0 }
    }

    #[cold]
    pub(crate) fn of_failure(failure: Failure) -> Self {
        Self::of(Repr::Failure(failure))
    }

    /// Adds `count` more failures, of which `kept` are the first.
    pub(crate) fn and_others(self, kept: Vec<Self>, count: usize) -> Self {
        Self { others: kept.into(), other_count: count, ..self }
    }

    /// What kind of error this is.
    pub fn kind(&self) -> ErrorKind {
        match &self.repr {
            Repr::Mistake { kind, .. } => *kind,
            Repr::Failure(failure) => failure.cause.kind(),
            Repr::Io(_) => ErrorKind::Io,
        }
    }

    /// The error that the task returned, or that this one was made from, if it was an `E`.
    pub fn downcast_ref<E: std::error::Error + 'static>(&self) -> Option<&E> {
        match &self.repr {
            Repr::Failure(Failure { cause: Cause::Error(error), .. }) => error.0.downcast_ref(),
            Repr::Io(error) => (&**error as &dyn std::any::Any).downcast_ref(),
            _ => None,
        }
    }

    /// The later failures that [`Queue::finish`](crate::Queue::finish) found with this one, in
    /// program order. A queue keeps 256 unseen failures, and only counts the rest.
    pub fn others(&self) -> &[Self] {
        &self.others
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.repr {
            Repr::Mistake { message, .. } => f.write_str(message)?,
            Repr::Failure(failure) => failure.fmt(f)?,
            Repr::Io(error) => error.fmt(f)?,
        }
        match self.other_count {
            0 => Ok(()),
            count => write!(f, " (and {count} more failed)"),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::of(Repr::Io(Arc::new(error)))
    }
}

/// An error, with the value that the call was given and could not use. `?` turns it into an [`Error`].
pub struct Refused<T> {
    /// What was wrong.
    pub error: Error,
    /// The value, as it was given.
    pub value: T,
}

impl<T> From<Refused<T>> for Error {
    fn from(refused: Refused<T>) -> Self {
        refused.error
    }
}

impl<T> fmt::Display for Refused<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.error, f)
    }
}

impl<T> fmt::Debug for Refused<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.error, f)
    }
}

impl<T> std::error::Error for Refused<T> {}

/// Why [`Queue::try_task`](crate::Queue::try_task) submitted nothing.
pub enum TryError<F> {
    /// The window is full. Here is the task.
    Full(F),
    /// The task has a mistake.
    Invalid(Error),
}

impl<F> fmt::Display for TryError<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Full(_) => f.write_str("the queue's window is full"),
            Self::Invalid(error) => error.fmt(f),
        }
    }
}

impl<F> fmt::Debug for TryError<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<F> std::error::Error for TryError<F> {}
