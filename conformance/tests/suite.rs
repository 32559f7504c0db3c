//! The simulated device passes the suite, and the suite keeps the contract.

use hairspring_conformance::{Settings, Simulated, Suite};

/// Runs the cases that match, and gives the names of those that were skipped.
fn skipped(settings: Settings, pattern: &str) -> Vec<String> {
    let device = Simulated::new(settings);
    let control = device.control();
    let report = Suite::new().seed(settings.seed).only(pattern).run(&device);
    drop(device);
    control.assert_clean();
    report.assert_passed();
    report.skipped().into_iter().map(String::from).collect()
}

#[test]
fn a_discrete_device_passes_all_but_the_cases_of_other_languages() {
    let expected = ["kernels::wgsl_is_confined_to_its_boxes", "kernels::bad_code_gives_its_line"];
    assert_eq!(skipped(Settings::default(), ""), expected);
}

#[test]
fn a_unified_device_of_one_lane_passes_what_it_supports() {
    let settings = Settings {
        seed: 1,
        compute_lanes: 1,
        copy_lanes: 0,
        unified: true,
        pinning: false,
        f64: false,
        ..Settings::default()
    };
    assert_eq!(skipped(settings, "memory::"), ["memory::pinned_memory_is_copied_in_place"]);
    assert!(skipped(settings, "lanes::").is_empty());
    assert_eq!(skipped(settings, "f64").len(), 13);
}
