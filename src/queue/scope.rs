//! Tasks that borrow from the caller.

use super::{Queue, Station, shared::driving};
use crate::{
    Buffer, Element, Error, ErrorKind, Frozen, Result, Shape,
    data::{Handle, Keeper, Locking, Owner},
    failure::Failure,
};
use hairspring_core::window::Goal;
use std::{marker::PhantomData, ptr::NonNull};

/// Says that a queue's tasks may borrow what lives for `'env`.
#[derive(Debug)]
pub struct Borrowing<'env>(PhantomData<fn(&'env ()) -> &'env ()>);

/// A queue inside [`Queue::scope`]. Its tasks may borrow whatever outlives the scope.
pub type Scope<'env> = Queue<Borrowing<'env>>;

impl Queue {
    /// Runs `body` with a queue whose tasks may borrow, and then [finishes](Self::finish) them,
    /// also if `body` fails or panics. It fails too if a slice that it hands back is marked by a
    /// failure, even one that has been seen.
    ///
    /// ```
    /// let mut q = hairspring::Runtime::new()?.queue();
    /// let (mut samples, gain) = ([1.0_f32; 1000], 0.5);
    /// q.scope(|scope| {
    ///     let samples = scope.borrow_mut(1000, &mut samples)?;
    ///     scope.kernel(1000, samples.write()).run(|_, mut samples| {
    ///         samples.as_mut_slice().iter_mut().for_each(|sample| *sample *= gain);
    ///     })
    /// })?;
    /// assert_eq!(samples, [0.5; 1000]);
    /// # Ok::<(), hairspring::Error>(())
    /// ```
    ///
    /// What a task borrows must outlive the scope:
    ///
    /// ```compile_fail,E0373
    /// # let mut q = hairspring::Runtime::new().unwrap().queue();
    /// q.scope(|scope| {
    ///     let local = 1;
    ///     scope.task((), |()| assert_eq!(local, 1))
    /// });
    /// ```
    ///
    /// And outside a scope, a task borrows nothing:
    ///
    /// ```compile_fail,E0373
    /// # let mut q = hairspring::Runtime::new().unwrap().queue();
    /// let local = 1;
    /// q.task((), |()| assert_eq!(local, 1));
    /// ```
    pub fn scope<'env, R>(
        &mut self,
        body: impl FnOnce(&mut Scope<'env>) -> Result<R>,
    ) -> Result<R> {
        // If this thread could not wait at the end, nothing may be borrowed.
        self.station.shared().seat_to_wait(Goal::Entry(self.station.tail()))?;
        // SAFETY: `Queue` is `repr(C)`, and the two types differ only in a marker.
        let scope = unsafe { NonNull::from(&mut *self).cast::<Scope<'env>>().as_mut() };
        let mut spoiled_by = None;
        let Station { scopes, borrowed, .. } = &mut **scope.station;
        scopes.push(borrowed.len());
        let ending = Ending { scope, spoiled_by: &mut spoiled_by };
        let result = body(ending.scope);
        drop(ending);
        // The ranks meet even if `body` has failed on some. There the tasks' failures stay unseen.
        let finished = self.station.finish();
        let value = result?;
        finished.and_then(|()| self.station.shared().unseen.take())?;
        spoiled_by.map_or(Ok(value), |failure| Err(Error::of_failure(failure)))
    }
}

impl<'env> Scope<'env> {
    /// A buffer whose elements are the caller's slice. It cannot be used once the scope has ended.
    pub fn borrow_mut<T: Element, const D: usize>(
        &mut self,
        shape: impl Shape<D>,
        elements: &'env mut [T],
    ) -> Result<Buffer<T, D>> {
        // SAFETY: we hold the only borrow for `'env`.
        unsafe {
            self.lend(
                shape.lengths(),
                (elements.into(), Keeper::default()),
                self.station.permit.queue,
            )
        }
    }

    /// As [`borrow_mut`](Self::borrow_mut), for a slice that this queue's tasks only read.
    pub fn borrow<T: Element, const D: usize>(
        &mut self,
        shape: impl Shape<D>,
        elements: &'env [T],
    ) -> Result<Frozen<T, D>> {
        // SAFETY: the slice is shared for `'env`, and this owner only reads.
        unsafe {
            self.lend(
                shape.lengths(),
                (elements.into(), Keeper::default()),
                self.station.permit.queue.reading(),
            )
        }
        .map(Frozen)
    }

    /// # Safety
    ///
    /// For `'env`, or while their keeper lasts, `owner` has the right to `elements`.
    pub(super) unsafe fn lend<T: Element, const D: usize>(
        &mut self,
        shape: [usize; D],
        elements: (NonNull<[T]>, Keeper),
        owner: Owner,
    ) -> Result<Buffer<T, D>> {
        // SAFETY: `Ending` disowns the buffer before `'env` ends. Outside a scope, that is `'static`.
        let buffer = unsafe { Buffer::borrow(shape, elements, owner, self.home()) }?;
        if !self.station.scopes.is_empty() {
            self.station.borrowed.push(buffer.handle().clone());
        }
        Ok(buffer)
    }
}

/// Waits for a scope's tasks and takes its borrows back, also while unwinding.
struct Ending<'a, 'env> {
    scope: &'a mut Scope<'env>,
    /// Is given the first failure whose mark is on a slice as that goes back.
    spoiled_by: &'a mut Option<Failure>,
}

impl Drop for Ending<'_, '_> {
    fn drop(&mut self) {
        let station = &mut self.scope.station;
        // A scope that borrows only what is `'static` may have been swapped for a plain queue.
        let first = station.scopes.pop().unwrap_or(station.borrowed.len());
        station.gather_borrowed(first);
        let drained =
            station.drain().map(|()| driving(|| station.recall_these(&station.borrowed[first..])));
        match drained {
            Ok(()) => {
                let slices = station.borrowed[first..].iter().map(Handle::resource);
                *self.spoiled_by =
                    slices.filter_map(|it| it.marks.first_cause(Locking::Shared, &it.rect())).min();
            }
            // In the child of a fork the tasks will never run.
            Err(error) if error.kind() == ErrorKind::Forked => {}
            // Two scopes have swapped queues, and returning would free what a task still borrows.
            Err(_) => std::process::abort(),
        }
        station.borrowed.drain(first..).for_each(|handle| handle.resource().give_back());
    }
}
