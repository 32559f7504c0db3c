//! What tasks are called.

use hairspring_cpu::trace::Label;
use std::{
    fmt,
    hash::{Hash, Hasher},
    panic::Location,
    ptr::NonNull,
};

/// No string is this long.
const LOCATION: usize = usize::MAX;

/// The name that a task was given, or else where it was submitted.
///
/// It is a `&'static str`, or with a `len` of [`LOCATION`] a `&'static Location`. As an enum it
/// would travel through memory, and stall every submission for longer than the rest of it takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Name {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: it stands for a shared reference to something immutable and static.
unsafe impl Send for Name {}
// SAFETY: as for `Send`.
unsafe impl Sync for Name {}

impl Name {
    #[inline]
    #[track_caller]
    pub(crate) fn or_caller(given: Option<&'static str>) -> Self {
        match given {
            Some(name) => Self { start: NonNull::from(name).cast(), len: name.len() },
            None => Self { start: NonNull::from(Location::caller()).cast(), len: LOCATION },
        }
    }

    /// Hashes it the same way in every process.
    pub(crate) fn hash_words(self, hasher: &mut impl Hasher) {
        self.given().map_err(|place| (place.line(), place.column())).hash(hasher);
    }

    /// Equal words need not lie at one address, as `==` wants.
    pub(crate) fn reads_as(self, other: Self) -> bool {
        self.given() == other.given()
    }

    fn given(self) -> Result<&'static str, &'static Location<'static>> {
        if self.len == LOCATION {
            // SAFETY: `or_caller` took it from a static `Location`.
            return Err(unsafe { self.start.cast().as_ref() });
        }
        // SAFETY: `or_caller` took both parts from a static `str`.
        Ok(unsafe {
            str::from_utf8_unchecked(NonNull::slice_from_raw_parts(self.start, self.len).as_ref())
        })
    }
}

impl From<Name> for Label {
    fn from(name: Name) -> Self {
        name.given().map_or_else(Self::Place, Self::Text)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.given() {
            Ok(name) => write!(f, "task `{name}`"),
            Err(place) => write!(f, "task at {place}"),
        }
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
