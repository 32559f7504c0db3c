//! Events that take time stamps, for timed bulks.
//!
//! The driver gives only the time between two events, as an `f32`. So a device keeps one event whose
//! time it knows, and exchanges it for a later one with each bulk, before the distance costs digits.

use crate::{
    context::{Current, Event},
    driver::{Error, fetch},
};
use cudarc::driver::sys::CUevent_flags;
use std::mem;

/// Where the clock starts. Other lanes may have finished their first bulks earlier.
const START: u64 = 1 << 50;

pub(crate) fn event(current: &Current) -> Result<Event, Error> {
    Event::with_flags(current, CUevent_flags::CU_EVENT_DEFAULT as u32)
}

/// An event that has passed, and its time in nanoseconds.
#[derive(Default)]
pub(crate) struct Landmark(Option<(Event, u64)>);

impl Landmark {
    /// Gives the times of a bulk's events, which have passed. It keeps the first, and leaves another.
    pub fn read(
        &mut self,
        current: &Current,
        events: &mut [Event],
        each: &mut dyn FnMut(u64),
    ) -> Result<(), Error> {
        let Some((first, rest)) = events.split_first_mut() else { return Ok(()) };
        let time_of = |event: &Event, (known, time): &(Event, u64)| {
            // SAFETY: both events are live, and it writes only the result.
            let ms =
                fetch(|ms| unsafe { current.cuEventElapsedTime(ms, known.get(), event.get()) })?;
            Ok(time.wrapping_add_signed((f64::from(ms) * 1e6).round() as i64))
        };
        let time = self.0.as_ref().map_or(Ok(START), |known| time_of(first, known))?;
        let spare = self.0.take().map_or_else(|| event(current), |(old, _)| Ok(old))?;
        let known = self.0.insert((mem::replace(first, spare), time));
        each(time);
        rest.iter().try_for_each(|event| time_of(event, known).map(&mut *each))
    }
}
