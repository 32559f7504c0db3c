//! The threads, and the queues that share them.

use crate::{
    Buffer, Counters, Element, Error, ErrorKind, Frozen, Queue, Result, Shape,
    cluster::{Cluster, Convener},
    data::{Home, Owner, Readers, Resource},
    device::{Choices, Device, Fleet, Place},
    observe::{Files, Observer, Paths, Trace},
    ops::Plans,
    pool::Pool,
    queue::{Settings, Station, Stations},
};
use hairspring_core::window::MAX_ENTRIES;
use std::{
    fmt,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

/// A pool of threads that runs the tasks of any number of [`Queue`]s.
///
/// A clone is another handle to the same runtime. Its threads are joined when the last handle,
/// queue, buffer or object is dropped.
#[derive(Clone)]
pub struct Runtime(Arc<Inner>);

struct Inner {
    owner: Owner,
    settings: Settings,
    stations: Mutex<Stations>,
    plans: Plans,
    fleet: Arc<Fleet>,
    cluster: Cluster,
    convener: Convener,
    pool: Pool,
}

impl Runtime {
    /// A runtime that uses every core that the process may, counting the thread that submits.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// Starts choosing settings.
    pub fn builder() -> Builder {
        Builder {
            workers: None,
            pool: None,
            settings: Settings { window: 1024, one_by_one: false },
            choices: Choices::default(),
            cluster: None,
            paths: Paths::default(),
        }
    }

    /// A new queue. It is cheap enough to make one for each request.
    ///
    /// In a [cluster](crate::cluster), every rank makes the same queues in the same order, on the
    /// thread that built the runtime. On another, the queue's calls fail. A queue that a task makes on
    /// its own thread is that rank's alone.
    pub fn queue(&self) -> Queue {
        let spare = self.stations().and_then(|mut stations| stations.take_spare());
        let station = spare.unwrap_or_else(|| {
            let fleet = Arc::clone(&self.0.fleet);
            let mut station = Station::new(self.0.pool.spawner(), self.0.settings, fleet);
            if let Some(mut stations) = self.stations() {
                station.permit.reader = stations.add(station.shared());
            }
            station
        });
        Queue::new(self.clone(), station)
    }

    /// A copy of `elements` that every queue can read.
    pub fn frozen<T: Element, const D: usize>(
        &self,
        shape: impl Shape<D>,
        elements: &[T],
    ) -> Result<Frozen<T, D>> {
        Buffer::allocate(shape.lengths(), Some(elements), self.0.owner, Home::Runtime(self.clone()))
            .map(Frozen)
    }

    /// The pool that runs the tasks, for work that declares no data.
    pub fn pool(&self) -> &Pool {
        &self.0.pool
    }

    /// The devices that it was given, or the one that it has found by now.
    pub fn devices(&self) -> &[Device] {
        self.0.fleet.devices()
    }

    /// The processes that run the program, and which of them this is.
    pub fn cluster(&self) -> &Cluster {
        &self.0.cluster
    }

    /// What it has done since it was built. Counting is always on. While tasks run, the counts may
    /// be a little behind.
    ///
    /// ```
    /// let rt = hairspring::Runtime::new()?;
    /// let before = rt.counters();
    /// rt.queue().task((), |()| ())?;
    /// assert_eq!((rt.counters() - before).tasks, 1);
    /// # Ok::<(), hairspring::Error>(())
    /// ```
    pub fn counters(&self) -> Counters {
        let pool = self.0.pool.counters();
        let pool = Counters { steals: pool.steals, sleeps: pool.sleeps, ..Counters::default() };
        let Some(stations) = self.stations() else { return pool };
        let windows = stations.windows(Readers::ALL);
        drop(stations);
        let past = *self.0.fleet.observer.past();
        windows.iter().fold(pool + past, |sum, window| sum + window.counters())
    }

    pub(crate) fn plans(&self) -> &Plans {
        &self.0.plans
    }

    pub(crate) fn convener(&self) -> &Convener {
        &self.0.convener
    }

    pub(crate) fn owner(&self) -> Owner {
        self.0.owner
    }

    /// `None` in the child of a fork, where a thread that no longer exists may hold the lock.
    fn stations(&self) -> Option<MutexGuard<'_, Stations>> {
        (!self.0.pool.is_forked())
            .then(|| self.0.stations.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Keeps the idle window of a queue that has gone.
    pub(crate) fn recycle(&self, station: Box<Station>) {
        drop(self.stations().and_then(|mut stations| stations.keep(station)));
    }

    /// Drops `remains` once each window in the set `readers` has finished what it has been given.
    pub(crate) fn bury_in(&self, readers: Readers, remains: Arc<Resource>) {
        if readers == Readers::NONE {
            return;
        }
        let Some(queues) = self.stations().map(|stations| stations.windows(readers)) else {
            return std::mem::forget(remains);
        };
        queues.iter().for_each(|queue| queue.scrap_frozen(Arc::clone(&remains)));
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        // In the child of a fork, a thread that no longer exists may be inside.
        if !self.pool.is_forked() {
            self.fleet.gate.shut();
        }
        self.fleet.observer.trace.inspect(|trace| trace.write());
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime")
            .field("pool", &self.0.pool)
            .field("settings", &self.0.settings)
            .finish()
    }
}

/// The settings of a [`Runtime`].
#[derive(Debug)]
#[must_use = "it does nothing until `build`"]
pub struct Builder {
    workers: Option<usize>,
    pool: Option<Pool>,
    settings: Settings,
    choices: Choices,
    cluster: Option<Cluster>,
    paths: Paths,
}

impl Builder {
    /// The number of threads to start. A thread that waits for a queue works too, so the default
    /// is one fewer than the cores that the process may use, and at least one.
    ///
    /// With none, tasks run only while some thread blocks for them or polls the [pool](Runtime::pool).
    /// Awaiting them is not enough.
    pub fn workers(self, workers: usize) -> Self {
        Self { workers: Some(workers), pool: None, ..self }
    }

    /// Runs on a pool of your own, in place of starting [`workers`](Self::workers). Its
    /// [builder](crate::pool::Builder) sets thread names, stack size, pinning and spin time.
    ///
    /// Its workers may be the ones to close the runtime's devices. Drop it before the process exits.
    pub fn pool(self, pool: Pool) -> Self {
        Self { pool: Some(pool), ..self }
    }

    /// The most tasks that each queue holds in flight, and so how far ahead it looks for one that
    /// can run: a power of two from 2 to 32,768. The default is 1,024.
    pub fn window(mut self, tasks: usize) -> Self {
        self.settings.window = tasks;
        self
    }

    /// For debugging: each task runs to its end inside the call that submits it, so a backtrace
    /// shows that call. Results and errors are the same as ever.
    pub fn one_by_one(mut self, one_by_one: bool) -> Self {
        self.settings.one_by_one = one_by_one;
        self
    }

    /// The devices to use, in place of looking for a GPU. [`Place`] numbers them in this order.
    pub fn devices(mut self, devices: impl IntoIterator<Item = Device>) -> Self {
        self.choices.devices = devices.into_iter().collect();
        self
    }

    /// Where the kernels and blocks of ops of new queues run. Unless this is called, that is up to
    /// `HAIRSPRING_BACKEND`, which may be `auto`, `cpu`, `cuda` or `vulkan`, and by default is `auto`.
    pub fn place(mut self, place: Place) -> Self {
        self.choices.place = Some(place);
        self
    }

    /// Makes it an error when a device cannot run what is meant for it, in place of using the CPU.
    pub fn strict(mut self, is_strict: bool) -> Self {
        self.choices.is_strict = is_strict;
        self
    }

    /// Has queues keep what they need for [`Queue::explain`]. That costs tens of nanoseconds a task.
    pub fn explain(mut self, explains: bool) -> Self {
        self.choices.explains = explains;
        self
    }

    /// Has queues keep every task and every instruction that they plan, for [`Queue::graph`].
    pub fn keep_graph(mut self, keeps_graph: bool) -> Self {
        self.choices.keeps_graph = keeps_graph;
        self
    }

    /// Writes a trace of what runs where and when to this file, for Perfetto. Unless this is called,
    /// the environment variable `HAIRSPRING_TRACE` may name one.
    ///
    /// The file is complete once the runtime has gone, or the process has exited. All runtimes and
    /// ranks that are given the same file share it.
    pub fn trace_to(mut self, file: impl Into<PathBuf>) -> Self {
        self.paths.trace = Some(file.into());
        self
    }

    /// Writes the graph of each queue's tasks, copies and transfers to this file, for Graphviz.
    /// Unless this is called, the environment variable `HAIRSPRING_GRAPH` may name one.
    pub fn graph_to(mut self, file: impl Into<PathBuf>) -> Self {
        self.paths.graph = Some(file.into());
        self
    }

    /// Plans for this many [dry](Device::dry) devices, and keeps the graph. Nothing runs on them.
    pub fn dry_run(self, devices: u8) -> Self {
        let place = if devices == 0 { Place::Cpu } else { Place::Devices };
        self.devices((0..devices).map(|_| Device::dry())).place(place).keep_graph(true)
    }

    /// The ranks to run with, in place of those that `mpirun` has started.
    pub fn cluster(self, cluster: Cluster) -> Self {
        Self { cluster: Some(cluster), ..self }
    }

    /// Starts the threads, and opens any device that the runtime is pinned to. It fails if a trace or
    /// a graph is asked for, and cannot be written.
    pub fn build(self) -> Result<Runtime> {
        // Before the ranks meet, so that none empties a file that another has begun to fill.
        let files = self.paths.open(self.pool.as_ref())?;
        self.build_with(files)
    }

    /// As `build`, with these files in place of any that it or the environment names.
    pub(crate) fn build_with(self, files: Files) -> Result<Runtime> {
        let Self { workers, pool, settings, choices, cluster, .. } = self;
        let window = settings.window;
        if !(window.is_power_of_two() && (2..=MAX_ENTRIES).contains(&window)) {
            let message = format_args!(
                "a window of {window} tasks: it must be a power of two from 2 to {MAX_ENTRIES}"
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let cluster = cluster.map_or_else(Cluster::found, Ok)?;
        let fleet = Arc::new(Fleet::new(choices, Observer::new(files, &cluster))?);
        let start = || {
            let builder = Trace::attach(fleet.observer.trace, Pool::builder());
            workers.into_iter().fold(builder, crate::pool::Builder::workers).build()
        };
        let pool = pool.map_or_else(start, Ok).map_err(|error| {
            Error::new(
                ErrorKind::Unsupported,
                format_args!("cannot start the runtime's threads: {error}"),
            )
        })?;
        Ok(Runtime(Arc::new(Inner {
            owner: Owner::new_runtime(),
            settings,
            stations: Mutex::default(),
            plans: Plans::default(),
            fleet,
            convener: cluster.convener(),
            cluster,
            pool,
        })))
    }
}
