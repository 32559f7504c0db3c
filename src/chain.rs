//! A list that only grows, and so is read with no lock.

use std::{iter, sync::OnceLock};

#[derive(Debug)]
pub(crate) struct Chain<T>(OnceLock<Box<(T, Self)>>);

impl<T> Default for Chain<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Chain<T> {
    pub(crate) const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// The oldest first.
    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        iter::successors(self.0.get(), |link| link.1.0.get()).map(|link| &link.0)
    }

    /// The first item that is `wanted`, or else a new one. Threads that race all make one, and all
    /// get the one that is kept.
    #[inline]
    pub(crate) fn find_or_make<E>(
        &self,
        wanted: impl Fn(&T) -> bool,
        make: impl FnOnce() -> Result<T, E>,
    ) -> Result<&T, E> {
        match self.iter().find(|item| wanted(item)) {
            Some(found) => Ok(found),
            None => Ok(self.add(make()?, &wanted)),
        }
    }

    /// Adds an item, unless one that is `wanted` has come first, and returns the one that is kept.
    #[cold]
    pub(crate) fn add(&self, item: T, wanted: &dyn Fn(&T) -> bool) -> &T {
        let (mut new, mut link) = (Some(item), self);
        loop {
            let (item, next) = &**link.0.get_or_init(|| {
                Box::new((new.take().expect("the loop ends once it is taken"), Self::default()))
            });
            if new.is_none() || wanted(item) {
                return item;
            }
            link = next;
        }
    }
}
