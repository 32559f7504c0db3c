//! The program whose size is taken off the others'.

#![no_std]
#![no_main]

#[cortex_m_rt::entry]
fn main() -> ! {
    loop {
        firmware_bench::work();
        cortex_m::asm::wfe();
    }
}

firmware_bench::halt_on_panic!();
