//! What is logged, and that a warm loop is silent.

use crate::devices::{Rig, add};
use hairspring::{Api, Device, Place, Result, Runtime, device::Costs};
use hairspring_conformance::{Settings, Simulated};
use log::Level;
use std::cell::RefCell;

thread_local! {
    static HEARD: RefCell<Vec<(Level, String)>> = const { RefCell::new(Vec::new()) };
}

struct Listener;

impl log::Log for Listener {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target().starts_with("hairspring")
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata()) {
            HEARD.with_borrow_mut(|heard| heard.push((record.level(), record.args().to_string())));
        }
    }

    fn flush(&self) {}
}

/// A rig whose work is all done on this thread, and so heard here.
fn rig(settings: Settings) -> Rig {
    listen();
    Rig::with(1, settings, Runtime::builder().workers(0))
}

fn listen() {
    // Another test may have come first.
    _ = log::set_logger(&Listener);
    log::set_max_level(log::LevelFilter::Debug);
}

#[track_caller]
fn assert_heard_only(level: Level, words: &[&str]) {
    let heard = HEARD.take();
    assert!(
        matches!(&*heard, [(it, text)] if *it == level && words.iter().all(|word| text.contains(word))),
        "{heard:?}"
    );
}

#[test]
fn only_the_first_fallback_is_logged() -> Result {
    let Rig { q, .. } = &mut rig(Settings::default());
    let x = q.buffer::<f32, 1>(4)?;
    for _ in 0..100 {
        q.kernel(4, x.write()).launch(&add(), 1.0_f32)?;
        q.named("closure").kernel(4, x.write()).run(|_, _| ())?;
    }
    q.finish()?;
    assert_heard_only(Level::Warn, &["task `closure` falls back to the CPU"]);
    Ok(())
}

#[test]
fn a_shortage_of_memory_and_a_lost_device_are_logged() -> Result {
    let Rig { q, controls } = &mut rig(Settings::default());
    let x = q.buffer::<f32, 1>(4)?;
    controls[0].fail_alloc(0);
    q.named("hungry").kernel(4, x.write()).launch(&add(), 1.0_f32)?;
    q.finish()?;
    assert_heard_only(Level::Info, &["making room for task `hungry`", "out of memory"]);

    controls[0].lose_after(0);
    q.named("last").kernel(4, x.write()).launch(&add(), 1.0_f32)?;
    assert!(q.finish().is_err());
    assert_heard_only(Level::Error, &["lost device 0", "in flight: task `last`"]);
    Ok(())
}

#[test]
fn a_change_of_placement_is_logged() -> Result {
    listen();
    let costs =
        Costs { launch: 1.0, round_trip: 1.0, copying: 1e3, bandwidth: 1e6, arithmetic: 1e6 };
    let device = Device::new(Simulated::new(Settings::default())).with_costs(costs);
    let mut q = Runtime::builder().devices([device]).place(Place::Auto).workers(0).build()?.queue();
    let x = q.buffer::<f32, 2>([64, 64])?;
    while q.runtime().counters().launches == 0 {
        q.ops(|g| g.set(&x, g.get(&x).matmul(&x)))?;
        q.finish()?;
    }
    assert_heard_only(Level::Info, &["moves a queue to the device"]);
    Ok(())
}

#[test]
fn an_api_with_no_gpu_says_why() {
    for (api, is_built) in
        [(Api::Cuda, cfg!(feature = "cuda")), (Api::Vulkan, cfg!(feature = "vulkan"))]
    {
        match (api.first_gpu(), api.adapters()) {
            (Ok(index), adapters) => assert!(!adapters.unwrap()[index].is_software),
            (Err(why), Ok([_, ..])) => assert!(why.to_string().contains("in software"), "{why}"),
            (Err(why), _) => {
                assert_eq!(why.to_string().contains("lacks the feature"), !is_built, "{why}")
            }
        }
    }
}
