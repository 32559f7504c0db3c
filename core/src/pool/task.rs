//! A closure stored by value.

use core::{
    fmt,
    marker::PhantomData,
    mem::{ManuallyDrop, MaybeUninit},
};

/// As many words as leave a queue's slot 64 bytes on a host, and 32 on a microcontroller.
type Storage = MaybeUninit<[usize; if usize::BITS == 64 { 6 } else { 5 }]>;

/// What becomes of a closure once it has been moved out of its task.
enum Fate {
    Run,
    Discard,
}

/// A closure that runs once, held in place so that queueing it needs no allocator.
///
/// Dropping a task drops its closure without running it.
#[repr(C, align(8))]
pub struct Task {
    closure: Storage,
    /// Moves the closure out of the storage before anything else, then runs or drops it.
    consume: unsafe fn(*const Storage, Fate),
    /// The closure is `Send`, but need not be `Sync`.
    marker: PhantomData<core::cell::Cell<()>>,
}

impl Task {
    /// The size in bytes of the largest closure that fits: 48, or 20 on a 32-bit target.
    /// It may be aligned to 8.
    pub const CAPACITY: usize = size_of::<Storage>();

    /// Wraps a closure. One that does not fit is a compile error:
    ///
    /// ```compile_fail,E0080
    /// let samples = [0_u8; 100];
    /// hairspring_core::pool::Task::new(move || assert_eq!(samples[0], 0));
    /// ```
    #[inline(always)]
    pub fn new<F: FnOnce() + Send + 'static>(closure: F) -> Self {
        const {
            assert!(
                Self::fits::<F>(),
                "the closure is over `Task::CAPACITY`, or aligned past 8: capture a reference"
            );
        }
        // SAFETY: the closure fits and borrows nothing.
        unsafe { Self::new_unchecked(closure) }
    }

    /// Whether a task can hold a closure of type `F`.
    #[doc(hidden)]
    pub const fn fits<F>() -> bool {
        size_of::<F>() <= Self::CAPACITY && align_of::<F>() <= align_of::<Self>()
    }

    /// Wraps a closure that may borrow.
    ///
    /// # Safety
    ///
    /// `F` [fits](Self::fits), and the task is not run or dropped after the closure's borrows end.
    #[inline(always)]
    #[doc(hidden)]
    pub unsafe fn new_unchecked<F: FnOnce() + Send>(closure: F) -> Self {
        unsafe fn consume<F: FnOnce()>(storage: *const Storage, fate: Fate) {
            // SAFETY: this function is paired with storage that holds an `F`, and is called once.
            let closure = unsafe { storage.cast::<F>().read() };
            match fate {
                Fate::Run => closure(),
                Fate::Discard => drop(closure),
            }
        }

        let mut task = MaybeUninit::<Self>::uninit();
        let place = task.as_mut_ptr();
        // SAFETY: the storage is at the start of the task, and the caller has checked that `F` fits.
        // The rest of it may stay uninitialised.
        unsafe {
            (&raw mut (*place).closure).cast::<F>().write(closure);
            (&raw mut (*place).consume).write(consume::<F>);
            task.assume_init()
        }
    }

    /// Runs the closure.
    #[inline(always)]
    pub fn run(self) {
        let task = ManuallyDrop::new(self);
        // SAFETY: the task is ours, and is not dropped.
        unsafe { Self::run_at(&raw const *task) }
    }

    /// Runs a task without copying it. The closure itself may overwrite `*task`.
    ///
    /// # Safety
    ///
    /// As for [`core::ptr::read`]: the task counts as moved out.
    #[inline(always)]
    pub(super) unsafe fn run_at(task: *const Self) {
        // SAFETY: the caller gives up the task, so this is the only call of `consume`.
        unsafe { ((*task).consume)(&raw const (*task).closure, Fate::Run) }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        // SAFETY: a task that has run is never dropped, so this is the only call of `consume`.
        unsafe { (self.consume)(&raw const self.closure, Fate::Discard) }
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task").finish_non_exhaustive()
    }
}
