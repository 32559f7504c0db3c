//! The CPU keeps the contract of a backend.
#![cfg(feature = "std")]

use hairspring_conformance::Suite;
use hairspring_cpu::Cpu;

#[test]
fn the_cpu_passes_the_suite() {
    let report = Suite::new().run(&Cpu::new());
    report.assert_passed();
    let is_its_job = |name: &&str| name.starts_with("ops::") || name.starts_with("lanes::");
    assert_eq!(report.skipped().into_iter().find(is_its_job), None);
}
