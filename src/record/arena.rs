//! Where a tape keeps its steps' closures and uses: side by side, in a few allocations.

use super::OnTape;
use crate::{
    data::{Use, Uses},
    failure::Cause,
    queue::Runner,
};
use bumpalo::{Bump, collections::Vec};
use std::ptr::NonNull;

/// Runs a step. It may be called only at the step's turn, with the scratch that the step asks for.
pub(super) trait Call<A>:
    Fn(A, &Runner<'_>) -> Result<(), Cause> + Send + Sync + 'static
{
}

impl<A, F: Fn(A, &Runner<'_>) -> Result<(), Cause> + Send + Sync + 'static> Call<A> for F {}

#[derive(Default)]
pub(super) struct Arena(Bump);

// SAFETY: a shared reference to it can do nothing.
unsafe impl Sync for Arena {}

impl Arena {
    /// # Safety
    ///
    /// The result is dropped before the arena is.
    #[inline]
    pub(super) unsafe fn body<A>(&mut self, call: impl Call<A>) -> Body<A> {
        Body(OnTape(NonNull::from(self.0.alloc(call) as &mut dyn Call<A>)))
    }

    #[inline]
    pub(super) fn list(&mut self, uses: &impl Uses) -> OnTape<[Use]> {
        let mut count = 0;
        uses.for_each(|_| count += 1);
        let mut list = Vec::with_capacity_in(count, &self.0);
        uses.for_each(|used| list.push(used));
        OnTape::of(list.into_bump_slice())
    }
}

/// Owns a closure, but not its memory.
pub(super) struct Body<A>(OnTape<dyn Call<A>>);

impl<A> Body<A> {
    #[inline]
    pub(super) fn call(&self, arguments: A, runner: &Runner<'_>) -> Result<(), Cause> {
        self.0.get()(arguments, runner)
    }
}

impl<A> Drop for Body<A> {
    fn drop(&mut self) {
        // SAFETY: the closure is ours, the pointer came from `&mut`, and the arena is still there.
        unsafe { self.0.0.drop_in_place() };
    }
}
