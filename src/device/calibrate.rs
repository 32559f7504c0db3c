//! What work costs on a device, found by timing it through the public API.

use super::{Device, Place};
use crate::{Queue, Result, Runtime};
use std::time::Instant;

/// What automatic placement expects of a device. Times are in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Costs {
    /// The time for one of a long row of small dependent launches.
    pub launch: f32,
    /// The extra time when the host waits for a result, and then starts the device again.
    pub round_trip: f32,
    /// The bytes in a nanosecond that are copied to or from the host.
    pub copying: f32,
    /// The bytes in a nanosecond that kernels read and write.
    pub bandwidth: f32,
    /// The multiply-adds in a nanosecond.
    pub arithmetic: f32,
}

impl Costs {
    /// What is assumed of a device that has not been opened: a good discrete GPU.
    pub(crate) const HOPED: Self =
        Self { launch: 3e3, round_trip: 12e3, copying: 10.0, bandwidth: 1e3, arithmetic: 5e3 };

    /// For a device that could not even be timed.
    const PROHIBITIVE: Self = Self { launch: 1e12, round_trip: 1e12, ..Self::HOPED };
}

impl Device {
    /// States its costs, so that they are not measured. Only the first statement counts.
    #[must_use]
    pub fn with_costs(self, costs: Costs) -> Self {
        self.0.costs.get_or_init(|| costs);
        self
    }

    /// Its costs, once they have been stated, or automatic placement has had them measured.
    #[inline]
    pub fn costs(&self) -> Option<&Costs> {
        self.0.costs.get()
    }

    pub(super) fn calibrate(&self) {
        let costs = self.measure().unwrap_or_else(|error| {
            log::warn!("staying on the CPU, since {self} could not be timed: {error}");
            Costs::PROHIBITIVE
        });
        self.0.costs.get_or_init(|| costs);
    }

    fn measure(&self) -> Result<Costs> {
        const FLOATS: usize = 1 << 22;
        const SIDE: usize = 512;
        let builder = Runtime::builder().devices([self.clone()]).place(Place::Devices);
        let q = &mut builder.workers(0).strict(true).build()?.queue();
        let (small, large) = (q.buffer::<f32, 1>(128)?, q.buffer::<f32, 1>(FLOATS)?);
        let (wide, square) = (q.buffer::<f32, 2>([128, 512])?, q.buffer::<f32, 2>([SIDE; 2])?);

        let round_trip = time(q, 8, |q| {
            q.ops(|g| g.set(&small, g.get(&small) + 1.0))?;
            q.call(small.write(), |_| ())
        })?;
        let two_launches = time(q, 64, |q| {
            q.ops(|g| g.set(&small, g.get(&small).matmul(&wide).slice(0, 0..128).tanh()))
        })?;
        let map = time(q, 8, |q| q.ops(|g| g.set(&large, g.get(&large).flip(0))))?;
        let there_and_back = time(q, 1, |q| {
            let part = large.at(0..FLOATS / 16);
            q.ops(|g| g.set(part, g.get(part) + 1.0))?;
            q.call(part.write(), |_| ())
        })?;
        let product = time(q, 8, |q| q.ops(|g| g.set(&square, g.get(&square).matmul(&square))))?;

        // A flip in place goes through a temporary.
        let (bytes, launch) = (4.0 * FLOATS as f32, two_launches / 2.0);
        let beyond = |time: f32, fixed: f32| (time - fixed).max(time / 2.0);
        Ok(Costs {
            launch,
            round_trip,
            copying: bytes / 8.0 / beyond(there_and_back, round_trip),
            bandwidth: 4.0 * bytes / beyond(map, two_launches),
            arithmetic: SIDE.pow(3) as f32 / beyond(product, two_launches),
        })
    }
}

/// The nanoseconds for each of a row of `count` steps, in the best of three rows.
fn time(q: &mut Queue, count: u16, step: impl Fn(&mut Queue) -> Result) -> Result<f32> {
    (0..3).try_fold(f32::INFINITY, |best, _| {
        let start = Instant::now();
        (0..count).try_for_each(|_| step(q))?;
        q.finish()?;
        Ok(best.min(1e9 * start.elapsed().as_secs_f32() / f32::from(count)))
    })
}
