//! The suite that every backend passes.

use crate::rig::has_device;
use hairspring_conformance::Suite;
use hairspring_vulkan::{Options, Vulkan};

fn passes(options: Options) {
    if has_device() {
        let report = Suite::new().run(&Vulkan::open_with(0, options).unwrap());
        println!("{report}");
        report.assert_passed();
    }
}

#[test]
fn a_device_passes_with_its_memory_as_it_is() {
    passes(Options::default());
}

#[test]
fn a_device_passes_with_its_memory_separate() {
    passes(Options::default().separate_memory(true));
}
