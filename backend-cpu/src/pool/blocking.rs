//! Threads for tasks that sleep more than they compute.

use super::{builder::Threads, lock, shared::Shared};
use crate::trace::{Slice, traced};
use hairspring_core::pool::Task;
use std::{
    collections::VecDeque,
    io, mem,
    sync::{Arc, Condvar, Mutex, PoisonError},
    thread::{self, JoinHandle},
    time::Duration,
};

/// The most threads at once. Further tasks wait their turn.
const MAX_THREADS: usize = 512;

/// How long a thread waits for another task before it exits.
const KEEP_ALIVE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Blocking {
    state: Mutex<State>,
    changed: Condvar,
    threads: Threads,
}

#[derive(Debug, Default)]
struct State {
    tasks: VecDeque<Task>,
    handles: Vec<JoinHandle<()>>,
    /// The threads that will look at `tasks` again.
    live: usize,
    /// Those of them that are not running a task.
    idle: usize,
    /// Whether idle threads should exit at once.
    closing: bool,
    closed: bool,
}

impl Blocking {
    pub(super) fn new(threads: Threads) -> Self {
        Self { state: Mutex::default(), changed: Condvar::new(), threads }
    }

    pub(super) fn spawn(shared: &Arc<Shared>, task: Task) -> io::Result<()> {
        shared.process.check()?;
        let this = &shared.blocking;
        let mut state = lock(&this.state);
        if state.closed {
            return Err(io::Error::other("the pool has been dropped"));
        }
        if state.idle <= state.tasks.len() && state.live < MAX_THREADS {
            let shared = Arc::clone(shared);
            let handle = this.threads.start("blocking", None, move || Self::serve(&shared))?;
            state.handles.retain(|handle| !handle.is_finished());
            state.handles.push(handle);
            state.live += 1;
            state.idle += 1;
        }
        shared.life.begin();
        state.tasks.push_back(task);
        this.changed.notify_one();
        Ok(())
    }

    fn serve(shared: &Shared) {
        let this = &shared.blocking;
        let mut state = lock(&this.state);
        loop {
            let unneeded = |state: &mut State| state.tasks.is_empty() && !state.closing;
            (state, _) = (this.changed.wait_timeout_while(state, KEEP_ALIVE, unneeded))
                .unwrap_or_else(PoisonError::into_inner);
            state.idle -= 1;
            let Some(task) = state.tasks.pop_front() else {
                state.live -= 1;
                return;
            };
            drop(state);
            traced(shared.host().trace, || Slice::new("pool", "blocking task"), || task.run());
            shared.rest();
            state = lock(&this.state);
            state.idle += 1;
        }
    }

    /// Whether the caller is one of these threads.
    pub(super) fn is_current(&self) -> bool {
        let current = thread::current().id();
        (lock(&self.state).handles.iter()).any(|handle| handle.thread().id() == current)
    }

    /// Waits for every task and thread, also for those that they start, then refuses any more.
    pub(super) fn close(&self) {
        loop {
            let mut state = lock(&self.state);
            let handles = mem::take(&mut state.handles);
            state.closing = true;
            state.closed = handles.is_empty();
            drop(state);
            if handles.is_empty() {
                return;
            }
            self.changed.notify_all();
            handles.into_iter().for_each(Threads::join);
        }
    }
}
