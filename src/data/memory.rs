//! Where a resource's bytes came from, and so how they go.

use std::{
    any::Any,
    ptr::NonNull,
    sync::{Mutex, PoisonError},
};

pub(crate) enum Memory {
    /// From the host backend.
    Allocated,
    /// Inside a `Vec` that the program has handed over.
    Vector(Keeper),
    /// The caller's own, or a copy that stands in for them until they are given back.
    Borrowed(Keeper),
    /// An object's box.
    Value(NonNull<dyn Any + Send>),
}

impl Memory {
    /// Takes out what its keeper holds.
    pub(super) fn take(&self) -> Option<Box<dyn Any + Send>> {
        let (Self::Vector(keeper) | Self::Borrowed(keeper)) = self else { return None };
        keeper.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

/// Holds whatever owns some elements, until it is taken out.
#[derive(Default)]
pub(crate) struct Keeper(Mutex<Option<Box<dyn Any + Send>>>);

impl Keeper {
    pub(crate) fn of(owner: impl Any + Send) -> Self {
        Self(Mutex::new(Some(Box::new(owner))))
    }
}
