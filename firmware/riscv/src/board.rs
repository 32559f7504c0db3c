//! What a hardware abstraction layer would supply: start-up, sleep and a critical section.

use core::{
    arch::{asm, global_asm},
    ptr,
    sync::atomic::{AtomicUsize, Ordering},
};
use hairspring::bare::Park;
use portable_atomic::AtomicU32;
use riscv::register::{mhartid, mie, mstatus};

pub const HARTS: usize = 4;

/// How often each hart has slept.
pub static SLEEPS: [AtomicU32; HARTS] = [const { AtomicU32::new(0) }; HARTS];

// Hart 0 goes on to set memory up. The others wait for its software interrupt.
global_asm!(
    ".section .init.mp_hook, \"ax\"",
    ".global _mp_hook",
    "_mp_hook:",
    "    beqz a0, 2f",
    "    csrsi mie, 8",
    "1:  wfi",
    "    csrr t0, mip",
    "    andi t0, t0, 8",
    "    beqz t0, 1b",
    "2:  seqz a0, a0",
    "    ret",
);

/// The calling hart's number.
pub fn hart() -> usize {
    mhartid::read()
}

/// Harts sleep in `wfi`, and wake each other with the CLINT's software interrupts. Those stay
/// masked, so a pending one is simply a token that ends the next `wfi`.
pub struct Clint;

impl Clint {
    /// Readies the calling hart to be woken. Hart 0 also starts the others.
    pub fn start() {
        // SAFETY: interrupts are off in `mstatus`, so no handler runs.
        unsafe { mie::set_msoft() };
        if hart() == 0 {
            (1..HARTS).for_each(|other| Self.unpark(other));
        }
    }

    fn set_pending(hart: usize, is_pending: bool) {
        let register = ptr::with_exposed_provenance_mut::<u32>(0x0200_0000 + 4 * (hart % HARTS));
        riscv::asm::fence();
        // SAFETY: it is that hart's `msip` register.
        unsafe { register.write_volatile(is_pending.into()) };
        riscv::asm::fence();
    }
}

impl Park for Clint {
    fn park(&self, hart: usize) {
        SLEEPS[hart].add(1, Ordering::Relaxed);
        riscv::asm::wfi();
        Self::set_pending(hart, false);
    }

    fn unpark(&self, hart: usize) {
        Self::set_pending(hart, true);
    }
}

/// Stands in for the RP2040's hardware spinlock. It is the one atomic instruction in a build
/// without them. Holds one more than the number of the hart that has it, or zero.
static LOCK: AtomicUsize = AtomicUsize::new(0);

// How a critical section was entered.
const NESTED: u8 = 0;
const MASKED: u8 = 1;
const UNMASKED: u8 = 2;

struct AllHarts;
critical_section::set_impl!(AllHarts);

// SAFETY: masking keeps this hart's interrupts out and the lock the other harts, with Acquire and
// Release. Only the outermost section takes and gives up either.
unsafe impl critical_section::Impl for AllHarts {
    unsafe fn acquire() -> u8 {
        let was_unmasked = mstatus::read().mie();
        riscv::interrupt::disable();
        let us = hart() + 1;
        if LOCK.load(Ordering::Relaxed) == us {
            return NESTED;
        }
        // SAFETY: it is a compare-and-swap of `LOCK` from zero, repeated until it succeeds.
        unsafe {
            asm!(
                ".option push",
                ".option arch, +a",
                "2:  lr.w.aq {seen}, ({lock})",
                "    bnez {seen}, 2b",
                "    sc.w {seen}, {us}, ({lock})",
                "    bnez {seen}, 2b",
                ".option pop",
                lock = in(reg) LOCK.as_ptr(),
                us = in(reg) us,
                seen = out(reg) _,
            );
        }
        if was_unmasked { UNMASKED } else { MASKED }
    }

    unsafe fn release(entered: u8) {
        if entered != NESTED {
            LOCK.store(0, Ordering::Release);
        }
        if entered == UNMASKED {
            // SAFETY: they were on when the section began.
            unsafe { riscv::interrupt::enable() };
        }
    }
}
