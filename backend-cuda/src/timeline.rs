//! A stream, and which of its bulks have finished.
//!
//! Bulks are numbered from one. The holder of the lane's lock ends each by recording the event
//! `serial % EVENTS`, and any thread may ask about a bulk or wait for it. Before an event is
//! recorded again, its last bulk is known to have finished, so `finished` answers for it from then
//! on. A thread that read `finished` just before that asks about a later bulk: it may wait too
//! long, but never too little.

use crate::{
    context::{Current, Event, Owned},
    driver::{Error, Functions},
};
use cudarc::driver::sys::{
    CUevent, CUevent_flags, CUresult, CUstream, CUstream_flags, CUstream_st,
};
use std::{
    ops::RangeInclusive,
    sync::atomic::{AtomicU64, Ordering},
};

/// The most bulks in flight on a lane. The next one waits for the oldest.
const EVENTS: u64 = 256;

pub(crate) struct Timeline {
    stream: Owned<CUstream_st>,
    events: Box<[Event]>,
    /// Written under the lane's lock. Others read it only to describe a fault.
    submitted: AtomicU64,
    /// Raised by whoever has seen a bulk finish.
    finished: AtomicU64,
}

impl Timeline {
    pub fn new(current: &Current) -> Result<Self, Error> {
        // A blocking stream would wait for the application's default stream, and hold it up.
        let flags = CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the two functions are a pair.
        let stream = unsafe {
            Owned::new(current, |it| current.cuStreamCreate(it, flags), Functions::cuStreamDestroy)
        }?;
        let events = (0..EVENTS).map(|_| event(current)).collect::<Result<_, _>>()?;
        Ok(Self { stream, events, submitted: AtomicU64::new(0), finished: AtomicU64::new(0) })
    }

    #[inline]
    pub fn stream(&self) -> CUstream {
        self.stream.get()
    }

    fn event(&self, serial: u64) -> CUevent {
        self.events[(serial % EVENTS) as usize].get()
    }

    /// The serial of the bulk that is being queued. The caller holds the lane's lock.
    pub fn next_serial(&self) -> u64 {
        self.submitted.load(Ordering::Relaxed) + 1
    }

    /// Ends a bulk, and gives its serial. The caller holds the lane's lock.
    pub fn end_bulk(&self, current: &Current) -> Result<u64, Error> {
        let serial = self.next_serial();
        let oldest = serial.saturating_sub(EVENTS);
        self.wait(current, oldest)?;
        self.note_finished(oldest);
        // SAFETY: the event and the stream are live.
        unsafe { current.cuEventRecord(self.event(serial), self.stream()) }?;
        self.submitted.store(serial, Ordering::Relaxed);
        Ok(serial)
    }

    /// Whether a bulk is known to have finished.
    #[inline]
    pub fn is_finished(&self, serial: u64) -> bool {
        // Acquire: pairs with `note_finished`, whose caller has seen what the bulk wrote.
        serial <= self.finished.load(Ordering::Acquire)
    }

    pub fn note_finished(&self, serial: u64) {
        // Release: pairs with `is_finished`.
        self.finished.fetch_max(serial, Ordering::Release);
    }

    /// Asks the driver whether a bulk has finished.
    pub fn ask(&self, current: &Current, serial: u64) -> Result<bool, Error> {
        // SAFETY: the event is live.
        match unsafe { current.cuEventQuery(self.event(serial)) } {
            Err(error) if error.is(CUresult::CUDA_ERROR_NOT_READY) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    /// Sleeps until a bulk has finished.
    pub fn wait(&self, current: &Current, serial: u64) -> Result<(), Error> {
        if self.is_finished(serial) {
            return Ok(());
        }
        // SAFETY: the event is live.
        unsafe { current.cuEventSynchronize(self.event(serial)) }
    }

    /// Waits for everything on the stream, also for a bulk that has not been ended.
    pub fn drain(&self, current: &Current) -> Result<(), Error> {
        // SAFETY: the stream is live.
        unsafe { current.cuStreamSynchronize(self.stream()) }
    }

    /// Makes what is queued on `stream` from now on wait for a bulk.
    ///
    /// # Safety
    ///
    /// `stream` is live.
    pub unsafe fn hold(
        &self,
        current: &Current,
        stream: CUstream,
        serial: u64,
    ) -> Result<(), Error> {
        if self.is_finished(serial) {
            return Ok(());
        }
        // SAFETY: the event is live, and the caller vouches for the stream.
        unsafe { current.cuStreamWaitEvent(stream, self.event(serial), 0) }
    }

    /// The bulks that are not known to have finished.
    pub fn in_flight(&self) -> RangeInclusive<u64> {
        self.finished.load(Ordering::Relaxed) + 1..=self.submitted.load(Ordering::Relaxed)
    }
}

/// An event that takes no time stamps, and that a thread sleeps on.
pub(crate) fn event(current: &Current) -> Result<Event, Error> {
    let flags = CUevent_flags::CU_EVENT_DISABLE_TIMING as u32
        | CUevent_flags::CU_EVENT_BLOCKING_SYNC as u32;
    Event::with_flags(current, flags)
}
