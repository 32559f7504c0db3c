//! The analysis lock. A search for an entry only tries it. Freeing room or a resource waits for it,
//! for as long as one batch takes.

#[cfg(not(loom))]
pub(super) type TryLock<T> = spin::mutex::SpinMutex<T>;

#[cfg(loom)]
pub(super) struct TryLock<T>(loom::sync::Mutex<T>);

#[cfg(loom)]
impl<T> TryLock<T> {
    pub(super) fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub(super) fn try_lock(&self) -> Option<loom::sync::MutexGuard<'_, T>> {
        self.0.try_lock().ok().or_else(|| {
            loom::thread::yield_now();
            None
        })
    }
}
