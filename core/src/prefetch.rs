//! Hints that fetch a cache line ahead of its use. Any address is harmless.

/// The size of a cache line, as far as hints go.
pub const LINE: usize = 64;

macro_rules! hint {
    ($address:expr, x86_64: $x86:literal, aarch64: $arm:literal) => {
        #[cfg(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(miri)))]
        // SAFETY: a prefetch never faults, and changes nothing that a program can observe.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            core::arch::asm!($x86, in(reg) $address, options(nostack, preserves_flags, readonly));
            #[cfg(target_arch = "aarch64")]
            core::arch::asm!($arm, in(reg) $address, options(nostack, preserves_flags, readonly));
        }
        let _ = $address;
    };
}

/// Fetches the line at `address`, to be read.
#[inline(always)]
pub fn to_read<T>(address: *const T) {
    hint!(address, x86_64: "prefetcht0 [{}]", aarch64: "prfm pldl1keep, [{}]");
}

/// Fetches the line at `address`, to be written.
///
/// `core::arch` lowers this hint to a read unless the whole build enables `prfchw`, hence assembly.
#[inline(always)]
pub fn to_write<T>(address: *const T) {
    hint!(address, x86_64: "prefetchw [{}]", aarch64: "prfm pstl1keep, [{}]");
}
