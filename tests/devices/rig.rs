//! Simulated devices, and kernels for them.

use hairspring::{Buffer, Builder, Device, Kernel, Place, Queue, Result, Runtime};
use hairspring_conformance::{Closure, Control, Counters, Settings, Simulated};
use std::time::{Duration, Instant};

/// A queue that is pinned to simulated devices. When it goes, they must have seen no violation.
pub struct Rig {
    pub q: Queue,
    pub controls: Vec<Control>,
}

impl Rig {
    pub fn new(count: usize, settings: Settings) -> Self {
        Self::with(count, settings, Runtime::builder().workers(1))
    }

    pub fn with(count: usize, settings: Settings, builder: Builder) -> Self {
        let devices: Vec<_> = (0..count).map(|_| Simulated::new(settings)).collect();
        let controls = devices.iter().map(Simulated::control).collect();
        let builder = builder.devices(devices.into_iter().map(Device::new)).place(Place::Devices);
        Self { q: builder.build().unwrap().queue(), controls }
    }

    pub fn one() -> Self {
        Self::new(1, Settings::default())
    }

    /// Those of the first device, once the queue has finished.
    pub fn counters(&mut self) -> Counters {
        self.q.finish().unwrap();
        self.controls[0].counters()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.controls.iter().for_each(Control::assert_clean);
        }
    }
}

/// Adds its argument to each element of a row.
pub fn add() -> Kernel {
    Kernel::new().other(Closure::new(|call| {
        let index = call.index::<1>();
        call.set(0, index, call.get::<f32, 1>(0, index) + call.args::<f32>());
    }))
}

/// Two grids, and a kernel that adds each cell's neighbours in one to that cell of the other.
pub struct Stencil {
    pub grids: [Buffer<u32, 2>; 2],
    kernel: Kernel,
}

fn neighbours([y, x]: [usize; 2]) -> [[usize; 2]; 4] {
    [[y - 1, x], [y + 1, x], [y, x - 1], [y, x + 1]]
}

impl Stencil {
    pub fn new(q: &mut Queue, side: usize) -> Result<Self> {
        let start: Vec<_> = (0..(side * side) as u32).collect();
        let kernel = Kernel::new().other(Closure::new(|call| {
            let cell = call.index();
            let around = neighbours(cell).map(|at| call.get(0, at));
            call.set(1, cell, around.into_iter().fold(call.get(1, cell), u32::wrapping_add));
        }));
        Ok(Self { grids: [q.buffer_from([side; 2], &start)?, q.buffer([side; 2])?], kernel })
    }

    pub fn step(&mut self, q: &mut Queue, is_tiled: bool) -> Result {
        let ([from, to], inside) = (&self.grids, 1..self.grids[0].shape()[0] - 1);
        let launch =
            q.kernel([inside.clone(), inside], (from.read().neighborhood([1, 1]), to.write()));
        if is_tiled { launch.tiled() } else { launch }.run_anywhere(
            &self.kernel,
            (),
            |chunk, (from, mut to)| {
                for cell in chunk.indices() {
                    to[cell] = neighbours(cell)
                        .map(|at| from[at])
                        .into_iter()
                        .fold(to[cell], u32::wrapping_add);
                }
            },
        )?;
        self.grids.reverse();
        Ok(())
    }
}

pub fn eventually(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(1));
    }
}
