//! What the standard library does not offer: noticing `fork`, affinity, and a process-wide fence.

use std::{
    io,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

pub(super) use scheduling::{Affinity, barrier};

/// How many times this process and its ancestors have been the child of a `fork`.
static FORKS: AtomicUsize = AtomicUsize::new(0);

/// The process that something was made in.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Process(usize);

impl Process {
    pub(crate) fn current() -> Self {
        #[cfg(all(unix, not(miri)))]
        {
            extern "C" fn count_fork() {
                FORKS.fetch_add(1, Relaxed);
            }
            static WATCH: std::sync::Once = std::sync::Once::new();
            WATCH.call_once(|| {
                // SAFETY: the handler only updates an atomic, which is safe in a forked child.
                unsafe { libc::pthread_atfork(None, None, Some(count_fork)) };
            });
        }
        Self(FORKS.load(Relaxed))
    }

    /// Whether the caller is in a forked copy of it, where its other threads do not exist.
    #[inline(always)]
    pub(crate) fn is_forked(self) -> bool {
        FORKS.load(Relaxed) != self.0
    }

    /// An error if it [is forked](Self::is_forked).
    pub(super) fn check(self) -> io::Result<()> {
        if self.is_forked() {
            return Err(io::Error::other("the pool stayed in the parent of a fork"));
        }
        Ok(())
    }
}

#[cfg(all(target_os = "linux", not(miri)))]
mod scheduling {
    use hairspring_core::pool::Barrier;
    use rustix::thread::{
        CpuSet, MembarrierCommand, membarrier, sched_getaffinity, sched_setaffinity,
    };
    use std::io;

    /// `membarrier`, unless the kernel or a sandbox refuses it.
    pub(crate) fn barrier() -> Option<Barrier> {
        fn fence_all_threads() {
            if let Err(error) = membarrier(MembarrierCommand::PrivateExpedited) {
                log::error!("membarrier was allowed when the pool was built, but now: {error}");
                std::process::abort();
            }
        }
        membarrier(MembarrierCommand::RegisterPrivateExpedited).ok()?;
        // SAFETY: this is what `membarrier` guarantees, and the function returns only on success.
        Some(unsafe { Barrier::new(fence_all_threads) })
    }

    /// The cores that a thread may run on.
    #[derive(Clone, Copy, Debug)]
    pub(crate) struct Affinity(CpuSet);

    impl Affinity {
        pub(crate) fn current() -> io::Result<Self> {
            Ok(Self(sched_getaffinity(None)?))
        }

        /// One core of this set, if it has it.
        pub(crate) fn only(&self, core: usize) -> Option<Self> {
            (core < CpuSet::MAX_CPU && self.0.is_set(core)).then(|| {
                let mut set = CpuSet::new();
                set.set(core);
                Self(set)
            })
        }

        /// Confines the calling thread to this set.
        pub(crate) fn apply(&self) {
            if let Err(error) = sched_setaffinity(None, &self.0) {
                log::warn!("cannot set a thread's affinity: {error}");
            }
        }
    }
}

#[cfg(not(all(target_os = "linux", not(miri))))]
mod scheduling {
    use hairspring_core::pool::Barrier;
    use std::io;

    pub(crate) fn barrier() -> Option<Barrier> {
        None
    }

    /// The cores that a thread may run on, which only Linux is asked for.
    #[derive(Clone, Copy, Debug)]
    pub(crate) enum Affinity {}

    impl Affinity {
        pub(crate) fn current() -> io::Result<Self> {
            let message = "workers can be pinned only on Linux";
            Err(io::Error::new(io::ErrorKind::Unsupported, message))
        }

        pub(crate) fn only(&self, _core: usize) -> Option<Self> {
            match *self {}
        }

        pub(crate) fn apply(&self) {
            match *self {}
        }
    }
}
