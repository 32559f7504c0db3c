//! Tasks: closures that run once on the data that they declare.

use super::{Borrowing, Queue, Shared, Station, shared::driving};
use crate::{
    Outcome, Result, TryError,
    access::{Accesses, Data, sealed::Stored},
    data::{ForWindow, Uses},
    engine::Why,
    failure::Cause,
    name::Name,
    observe::{Slice, Span},
    plan::Origin,
};
use hairspring_core::window::{self, Footprint, Goal, Progress, Seq, Turn, Work};
use std::{
    alloc::Layout,
    marker::PhantomData,
    sync::{Arc, Mutex, PoisonError},
};

/// A closure larger than this is boxed, so that it does not crowd the window.
pub(crate) const MAX_INLINE_CLOSURE: usize = 1024;

pub(crate) const NO_TRAILER: Layout = Layout::new::<()>();

/// An entry that runs `body` on its uses, on the thread that claims it.
pub(crate) struct Task<U, F> {
    name: Name,
    body: F,
    uses: PhantomData<fn(U)>,
}

impl<U: Uses, F: FnOnce(&U, &Turn<'_, Shared>) -> Result<(), Cause> + Send> Task<U, F> {
    #[inline]
    pub(crate) fn new(name: Name, body: F) -> Self {
        Self { name, body, uses: PhantomData }
    }
}

impl<U: Uses, F: FnOnce(&U, &Turn<'_, Shared>) -> Result<(), Cause> + Send> Work<Shared>
    for Task<U, F>
{
    type Accesses = ForWindow<U>;

    #[inline]
    fn may_start(&mut self, ForWindow(uses): &ForWindow<U>, turn: &Turn<'_, Shared>) -> bool {
        turn.host.may_start(Origin { name: self.name, seq: turn.seq }, &Why::Closure, uses)
    }

    #[inline]
    fn run(self, ForWindow(uses): ForWindow<U>, turn: Turn<'_, Shared>) -> Progress {
        turn.host.perform(self.name, turn.seq, &uses, || (self.body)(&uses, &turn));
        Progress::Done
    }
}

/// An entry that hands a task to a thread that may sleep.
struct Blocking<W>(W);

impl<W: Work<Shared>> Work<Shared> for Blocking<W> {
    type Accesses = W::Accesses;

    fn may_start(&mut self, accesses: &W::Accesses, turn: &Turn<'_, Shared>) -> bool {
        self.0.may_start(accesses, turn)
    }

    fn run(self, accesses: W::Accesses, turn: Turn<'_, Shared>) -> Progress {
        let (shared, Turn { seq, seat, .. }) = (turn.host.share(), turn);
        let task: Box<dyn FnOnce(&Shared) + Send + '_> = Box::new(move |host| {
            self.0.run(accesses, Turn { host, seq, seat });
        });
        // SAFETY: only the lifetime changes. The task is consumed before its entry completes, and
        // whoever submitted it keeps what it borrows alive until then.
        let task: Box<dyn FnOnce(&Shared) + Send> = unsafe { std::mem::transmute(task) };
        let task = Arc::new(Mutex::new(Some(task)));
        let run = move || {
            let task = task.lock().unwrap_or_else(PoisonError::into_inner).take();
            if let Some(task) = task {
                driving(|| {
                    task(&shared);
                    // SAFETY: we took the one task, which has run, and `run` returns `HandedOff`.
                    unsafe { window::complete(&*shared, seq) };
                });
            }
        };
        if turn.host.spawner.spawn_blocking(run.clone()).is_err() {
            // Better to hold this thread up than to lose the task.
            run();
        }
        Progress::HandedOff
    }
}

/// An entry that only takes its place in the order.
struct Placeholder<U> {
    /// Set if its data is wanted on the host.
    sends_for: Option<Name>,
    uses: PhantomData<fn(U)>,
}

impl<U: Uses> Work<Shared> for Placeholder<U> {
    type Accesses = ForWindow<U>;

    fn run(self, ForWindow(uses): ForWindow<U>, turn: Turn<'_, Shared>) -> Progress {
        if let Some(name) = self.sends_for {
            turn.host.send_for(Origin { name, seq: turn.seq }, &uses);
        }
        Progress::Done
    }
}

/// An entry that finishes once the devices have finished all that has been planned.
struct DevicesIdle(Name);

impl Work<Shared> for DevicesIdle {
    type Accesses = ForWindow<()>;

    fn may_start(&mut self, _: &ForWindow<()>, turn: &Turn<'_, Shared>) -> bool {
        turn.host.may_pass_devices(Origin { name: self.0, seq: turn.seq })
    }

    fn run(self, _: ForWindow<()>, _: Turn<'_, Shared>) -> Progress {
        Progress::Done
    }
}

impl Station {
    /// Submits an entry that waits for the devices.
    pub(super) fn pass_devices(&mut self) -> Result<Seq> {
        let name = Name::or_caller(None);
        // SAFETY: it uses and borrows nothing.
        let seq = unsafe { self.append(name, NO_TRAILER, |_| ((), DevicesIdle(name))) }?;
        self.shared().counts.own_entries.add(1);
        self.publish().map(|()| seq)
    }

    /// Adds an entry that only takes a place in the order.
    ///
    /// # Safety
    ///
    /// The uses have been checked.
    #[inline]
    pub(crate) unsafe fn hold_place(
        &mut self,
        name: Name,
        uses: impl Uses,
        is_for_host: bool,
    ) -> Result {
        let entry = Placeholder { sends_for: is_for_host.then_some(name), uses: PhantomData };
        // SAFETY: the caller's promise, and there is nothing else.
        unsafe { self.append(name, NO_TRAILER, |_| (uses, entry)) }?;
        self.shared().counts.own_entries.add(1);
        Ok(())
    }

    /// Waits until the tasks that conflict with some checked uses have run, or have been planned for
    /// devices. With `is_for_host`, it also waits for the data.
    #[inline]
    pub(super) fn wait_for_turn<U: Uses>(
        &mut self,
        name: Name,
        uses: U,
        is_for_host: bool,
    ) -> Result<Origin> {
        self.vet::<Placeholder<U>>(name, || NO_TRAILER)?;
        self.enrol_each(name, uses)?;
        let origin = Origin { name, seq: self.tail() };
        if !self.is_idle() {
            self.shared().seat_to_wait(Goal::Entry(origin.seq))?;
            // SAFETY: the uses are checked.
            unsafe { self.hold_place(name, uses, is_for_host) }?;
            self.publish()?;
            self.wait(Goal::Entry(origin.seq))?;
        }
        if is_for_host {
            self.shared().bring_home(origin, &uses)?;
        }
        Ok(origin)
    }
}

/// The entry for a user's closure.
#[inline]
fn entry<S: Stored, R: Outcome>(
    name: Name,
    task: impl FnOnce(S::Data<'_>) -> R + Send,
) -> impl Work<Shared, Accesses = ForWindow<S>> {
    Task::new(name, |uses: &S, _| {
        // SAFETY: the uses were checked when submitted, and `Task` calls this at their turn.
        task(unsafe { uses.data() }).into_result()
    })
}

impl<'env> Queue<Borrowing<'env>> {
    /// Submits a closure, to run once the earlier tasks that conflict with its
    /// [accesses](crate::access) have finished.
    ///
    /// If it [returns an error](Outcome) or panics, what it writes is marked: tasks that depend on
    /// that are skipped, and whoever waits for it gets the error. All other tasks run.
    ///
    /// The data cannot leave the task:
    ///
    /// ```compile_fail,E0521
    /// # let mut q = hairspring::Runtime::new().unwrap().queue();
    /// let buffer = q.buffer::<f32, 1>(4).unwrap();
    /// let (sender, receiver) = std::sync::mpsc::channel::<&[f32]>();
    /// q.task(buffer.read(), move |data| sender.send(data).unwrap());
    /// ```
    ///
    /// A handle gives no way to it:
    ///
    /// ```compile_fail,E0608
    /// # let mut q = hairspring::Runtime::new().unwrap().queue();
    /// let buffer = q.buffer::<f32, 1>(4).unwrap();
    /// let first = buffer[0];
    /// ```
    ///
    /// And a task cannot submit to its own queue:
    ///
    /// ```compile_fail,E0499
    /// # let mut q = hairspring::Runtime::new().unwrap().queue();
    /// q.task((), |()| q.task((), |()| ()));
    /// ```
    #[inline]
    #[track_caller]
    pub fn task<A: Accesses, R: Outcome>(
        &mut self,
        accesses: A,
        task: impl FnOnce(Data<'_, A>) -> R + Send + 'env,
    ) -> Result {
        let (name, uses) = self.declare(accesses)?;
        self.submit_closure(name, uses, task)
    }

    /// As [`task`](Self::task), but hands the closure back if the window is full, of tasks or of
    /// dropped buffers.
    #[inline]
    #[track_caller]
    pub fn try_task<A, R, F>(&mut self, accesses: A, task: F) -> Result<(), TryError<F>>
    where
        A: Accesses,
        R: Outcome,
        F: FnOnce(Data<'_, A>) -> R + Send + 'env,
    {
        let (name, uses) = self.declare(accesses).map_err(TryError::Invalid)?;
        // The entry with no closure, and at most this much for the closure and its padding.
        let closure = if size_of::<F>() > MAX_INLINE_CLOSURE {
            size_of::<usize>()
        } else {
            size_of::<F>() + 4 * align_of::<F>()
        };
        let bytes =
            Footprint::<Placeholder<A::Stored>>::new().bytes() + size_of::<usize>() + closure;
        if self.station.book(bytes.min(super::MAX_ENTRY_BYTES)).is_err() {
            return Err(TryError::Full(task));
        }
        self.submit_closure(name, uses, task).map_err(TryError::Invalid)
    }

    /// As [`task`](Self::task), for one that mostly sleeps, such as one that writes a file. The next
    /// free worker hands it to a thread of its own, of which a pool has up to 512. So it takes no core
    /// from the other tasks. Unlike them, it allocates.
    #[track_caller]
    pub fn blocking_task<A: Accesses, R: Outcome>(
        &mut self,
        accesses: A,
        task: impl FnOnce(Data<'_, A>) -> R + Send + 'env,
    ) -> Result {
        let (name, uses) = self.declare(accesses)?;
        self.submit(name, uses, Blocking(entry::<A::Stored, R>(name, Box::new(task))))
    }

    #[inline]
    fn submit_closure<S: Stored, R: Outcome, F>(&mut self, name: Name, uses: S, task: F) -> Result
    where
        F: FnOnce(S::Data<'_>) -> R + Send + 'env,
    {
        if const { size_of::<F>() > MAX_INLINE_CLOSURE } {
            self.submit(name, uses, entry::<S, R>(name, Box::new(task)))
        } else {
            self.submit(name, uses, entry::<S, R>(name, task))
        }
    }

    /// For uses from `declare`, and work that borrows nothing shorter than `'env`.
    #[inline]
    fn submit<S: Stored, W: Work<Shared, Accesses = ForWindow<S>>>(
        &mut self,
        name: Name,
        uses: S,
        work: W,
    ) -> Result {
        self.station.vet::<W>(name, || NO_TRAILER)?;
        if !self.station.enrol(name, Station::division_of_task, uses)? {
            return Ok(());
        }
        // SAFETY: `declare` checked the uses, and a scope waits for its tasks before `'env` ends.
        unsafe { self.station.append(name, NO_TRAILER, |_| (uses, work)) }?;
        self.station.publish()
    }
}

impl<B> Queue<B> {
    #[inline(always)]
    #[track_caller]
    pub(crate) fn declare<A: Accesses>(&mut self, accesses: A) -> Result<(Name, A::Stored)> {
        let (name, uses) = (self.station.take_name(), accesses.store());
        let Station { permit, conflicts, .. } = &mut **self.station;
        permit.check_in(&uses, conflicts).map_err(|mistake| mistake.explain(name))?;
        Ok((name, uses))
    }

    /// Waits for the tasks that conflict with `accesses`, then calls the closure here and now, and
    /// returns what it does. If it would depend on a task that failed, this returns that error.
    /// A panic in the closure is an error too, and marks what it writes, as in a task.
    ///
    /// ```
    /// let mut q = hairspring::Runtime::new()?.queue();
    /// let log = q.object(String::new());
    /// q.task(log.write(), |log| log.push_str("done"))?;
    /// assert_eq!(q.call(log.write(), std::mem::take)?, "done");
    /// # Ok::<(), hairspring::Error>(())
    /// ```
    #[inline]
    #[track_caller]
    pub fn call<A: Accesses, R>(
        &mut self,
        accesses: A,
        call: impl FnOnce(Data<'_, A>) -> R,
    ) -> Result<R> {
        let (name, uses) = self.declare(accesses)?;
        let station = &mut **self.station;
        let Origin { seq, .. } = station.wait_for_turn(name, uses, true)?;
        // SAFETY: the earlier tasks that conflict are done, and `&mut self` keeps later ones out.
        let body = || Ok(call(unsafe { uses.data() }));
        let shared = station.shared();
        let span = Span::begin(shared.trace);
        let result = shared.attempt(name, seq).run(&uses, body);
        span.end(move || Slice::new("call", name));
        result.map_err(|setback| shared.unseen.reveal(setback.into_failure()))
    }
}
