//! The plainest way for a Cortex-M to sleep. The programs and the benchmarks both include this file.

use cortex_m::asm;
use hairspring::bare::Park;

/// Sleeps with `wfe`, as Embassy's executor does. In QEMU that always returns at once, so every
/// wake-up is a spurious one.
///
/// It is for one core. With several, a `dsb` must come before the `sev`.
pub struct Wfe;

impl Park for Wfe {
    fn park(&self, _core: usize) {
        asm::wfe();
    }

    fn unpark(&self, _core: usize) {
        asm::sev();
    }
}
