//! How firmware tells the emulator its result. Each board's crate includes this file.

use defmt_semihosting as _;

/// Ends the emulation with success.
pub fn pass() -> ! {
    defmt::info!("passed");
    semihosting::process::exit(0)
}

#[panic_handler]
fn fail(panic: &core::panic::PanicInfo<'_>) -> ! {
    defmt::error!("{}", defmt::Display2Format(panic));
    semihosting::process::exit(1)
}
