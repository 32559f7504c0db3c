//! A runtime with one simulated device, and work for it.

use hairspring::{
    Buffer, Builder, Device, Kernel, Place, Queue, Recorder, Result, Runtime, ViewMut,
    device::Costs,
};
use hairspring_conformance::{Closure, Control, Counters, Settings, Simulated};
use std::{env, process::Command, thread};

/// An H100 through CUDA.
pub const COSTS: Costs =
    Costs { launch: 3.2e3, round_trip: 15e3, copying: 40.0, bandwidth: 2e3, arithmetic: 1e4 };

/// The elements of a row.
pub const LEN: usize = 300;

/// When it goes, its device must have seen no violation.
pub struct Rig {
    pub q: Queue,
    pub control: Control,
}

impl Rig {
    pub fn new() -> Self {
        Self::with(Settings::default(), Runtime::builder().explain(true))
    }

    pub fn with(settings: Settings, builder: Builder) -> Self {
        let device = Simulated::new(settings);
        let control = device.control();
        let builder = builder.devices([Device::new(device).with_costs(COSTS)]).place(Place::Auto);
        Self { q: builder.workers(1).build().unwrap().queue(), control }
    }

    pub fn row(&self) -> Buffer<f32> {
        self.q.buffer(LEN).unwrap()
    }

    /// The device's, once the queue has finished.
    pub fn counters(&mut self) -> Counters {
        self.q.finish().unwrap();
        self.control.counters()
    }

    pub fn text(&mut self) -> String {
        self.q.explain().unwrap().to_string()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if !thread::panicking() {
            self.control.assert_clean();
        }
    }
}

/// A kernel that adds one to each element of a row, whatever it claims to cost.
pub struct Increment(pub Kernel);

pub fn on_cpu(mut row: ViewMut<'_, f32>) {
    row.as_mut_slice().iter_mut().for_each(|element| *element += 1.0);
}

impl Increment {
    /// One that is taken to need this many microseconds for a row on the CPU.
    pub fn taking(microseconds: u32) -> Self {
        let body = Closure::new(|call| {
            let index = call.index::<1>();
            call.set(0, index, call.get::<f32, 1>(0, index) + 1.0);
        });
        Self(Kernel::new().other(body).cost(microseconds * 30_000 / LEN as u32))
    }

    pub fn submit(&self, q: &mut Queue, row: &Buffer<f32>) -> Result {
        let launch = q.named("increment").kernel(row.shape(), row.write());
        launch.run_anywhere(&self.0, (), |_, row| on_cpu(row))
    }

    pub fn repeat(&self, times: usize, q: &mut Queue, row: &Buffer<f32>) -> Result {
        (0..times).try_for_each(|_| self.submit(q, row))
    }

    pub fn record(&self, r: &mut Recorder<'_, ()>, row: &Buffer<f32>) -> Result {
        let launch = r.named("increment").kernel(row.shape(), row.write());
        launch.run_anywhere(&self.0, |()| (), |_, row, ()| on_cpu(row))
    }
}

/// The same, as a kernel that only the CPU can run.
pub fn increment_on_cpu(q: &mut Queue, row: &Buffer<f32>) -> Result {
    q.named("cpu only").kernel(row.shape(), row.write()).run(|_, row| on_cpu(row))
}

#[track_caller]
pub fn assert_all(q: &mut Queue, row: &Buffer<f32>, expected: u16) {
    assert_eq!(q.read(row).unwrap(), vec![f32::from(expected); row.shape()[0]]);
}

#[track_caller]
pub fn assert_says(text: impl ToString, expected: &str) {
    let text = text.to_string();
    assert!(text.contains(expected), "`{expected}` is not in:\n{text}");
}

/// Runs the calling test again, in a process of its own for each value of `HAIRSPRING_BACKEND`, and
/// there calls `check` with the value.
pub fn in_processes(values: &[&str], check: impl FnOnce(&str) -> Result) -> Result {
    const IS_CHILD: &str = "HAIRSPRING_TEST_CHILD";
    if env::var_os(IS_CHILD).is_some() {
        return check(&env::var("HAIRSPRING_BACKEND").unwrap());
    }
    for value in values {
        let mut child = Command::new(env::current_exe().unwrap());
        child.args(["--exact", thread::current().name().unwrap()]);
        let output = child.env(IS_CHILD, "").env("HAIRSPRING_BACKEND", value).output().unwrap();
        assert_says(String::from_utf8_lossy(&output.stdout), "test result: ok. 1 passed");
    }
    Ok(())
}
