//! What can go wrong. Every error is a plain value, and none needs `core::fmt` to be made.

use core::{fmt, panic::Location};
use hairspring_core::backend::Fault;

/// Where a call was made, which is also the name of the task that it submitted.
pub(super) type Site = &'static Location<'static>;

/// The result of most calls in this module.
pub type Result<T = (), E = Error> = core::result::Result<T, E>;

/// A mistake in a call, which has then submitted nothing, or the failure of a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    site: Site,
    others: usize,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A task returned this message.
    Failed(&'static str),
    /// A backend could not do a copy.
    Backend(Fault),
    /// A range does not lie within its buffer.
    OutOfBounds,
    /// The two sides of a copy differ in length.
    ShapeMismatch,
    /// A task writes an element that another of its own accesses also reaches.
    Aliasing,
    /// A buffer, object or recording belongs to another queue: the first that used it.
    WrongQueue,
    /// The pool has no room. Try again later, or raise its `TASKS`.
    PoolFull,
    /// The window has no room. Try again later, or raise its `ENTRIES` or `BYTES`.
    WindowFull,
    /// Triggers come faster than they are run. Raise the recording's `PENDING` to ride out bursts.
    Overrun,
    /// A step does not fit. Raise the `BYTES` of its recording, or of its window.
    TooLarge,
    /// The recording is still blank.
    NotRecorded,
    /// The recording is not blank.
    AlreadyRecorded,
}

impl ErrorKind {
    const fn message(self) -> &'static str {
        match self {
            Self::Failed(message) => message,
            Self::Backend(fault) => fault.message(),
            Self::OutOfBounds => "a range is outside its buffer",
            Self::ShapeMismatch => "the sides of the copy differ in length",
            Self::Aliasing => "two accesses overlap, and one writes",
            Self::WrongQueue => "the data belongs to another queue",
            Self::PoolFull => "the pool is full",
            Self::WindowFull => "the window is full",
            Self::Overrun => "too many triggers are pending",
            Self::TooLarge => "the step does not fit in the recording or the window",
            Self::NotRecorded => "nothing has been recorded",
            Self::AlreadyRecorded => "the recording is not blank",
        }
    }

    #[inline(always)]
    pub(super) const fn at(self, site: Site) -> Error {
        Error { kind: self, site, others: 0 }
    }
}

impl Error {
    /// What went wrong.
    pub const fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The call that made the mistake, or submitted the task that failed.
    pub const fn location(&self) -> &'static Location<'static> {
        self.site
    }

    /// How many later failures [`Queue::finish`](super::Queue::finish) found with this one.
    pub const fn others(&self) -> usize {
        self.others
    }

    pub(super) const fn and_others(self, others: usize) -> Self {
        Self { others, ..self }
    }
}

/// A task, or a trigger's arguments, handed back by a call that may not wait.
pub struct Refused<T> {
    /// Why it was not taken.
    pub kind: ErrorKind,
    /// What was offered.
    pub value: T,
}

impl<T> From<Refused<T>> for Error {
    #[track_caller]
    fn from(refused: Refused<T>) -> Self {
        refused.kind.at(Location::caller())
    }
}

/// What a task may return: `()`, or a `Result<(), &'static str>`.
pub trait Outcome {
    #[doc(hidden)]
    fn into_result(self) -> Result<(), &'static str>;
}

impl Outcome for () {
    #[inline(always)]
    fn into_result(self) -> Result<(), &'static str> {
        Ok(())
    }
}

impl Outcome for Result<(), &'static str> {
    #[inline(always)]
    fn into_result(self) -> Self {
        self
    }
}

/// Gives an error one text, through `core::fmt` and through `defmt`.
macro_rules! describe {
    ($type:ident $(<$t:ident>)?, |$this:ident, $f:ident| $text:expr) => {
        impl$(<$t>)? core::error::Error for $type$(<$t>)? {}

        impl$(<$t>)? fmt::Display for $type$(<$t>)? {
            fn fmt(&self, $f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let $this = self;
                $text
            }
        }

        #[cfg(feature = "defmt")]
        impl$(<$t>)? defmt::Format for $type$(<$t>)? {
            fn format(&self, $f: defmt::Formatter<'_>) {
                use defmt::write;
                let $this = self;
                $text
            }
        }
    };
}

describe!(ErrorKind, |kind, f| write!(f, "{}", kind.message()));
describe!(Refused<T>, |refused, f| write!(f, "{}", refused.kind));
describe!(Error, |error, f| {
    let (file, line, kind) = (error.site.file(), error.site.line(), error.kind);
    match error.others {
        0 => write!(f, "{}:{}: {}", file, line, kind),
        others => write!(f, "{}:{}: {} (and {} more failed)", file, line, kind, others),
    }
});

impl<T> fmt::Debug for Refused<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind.fmt(f)
    }
}
