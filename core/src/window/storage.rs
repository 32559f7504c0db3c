//! Where a window keeps its rings.

use bytemuck::Zeroable;
use core::marker::PhantomData;

/// The four kinds of array that make up a window, which its owner supplies.
pub trait Storage {
    /// One element for each entry that can be in flight: a power of two, from 2 to 32,768.
    type PerEntry<T>: AsRef<[T]>;
    /// One element for each byte of the entries' records.
    type PerByte<T>: AsRef<[T]>;
    /// One element for each access that analysis can hold at once: a power of two. With none,
    /// entries run strictly in order.
    type PerAccess<T>: AsRef<[T]> + AsMut<[T]>;
    /// One element for each thread that can share the parts of one entry.
    type PerSeat<T>: AsRef<[T]>;

    /// Whether it is certain to have no accesses and no seats, so that their code can be left out.
    const IS_SERIAL: bool = false;
}

/// Storage whose sizes are chosen at run time. Each method returns an array of zeroed elements.
#[expect(missing_docs, reason = "each method makes the array of the same name")]
pub trait Allocate: Storage {
    fn per_entry<T: Zeroable>(&self) -> Self::PerEntry<T>;
    fn per_byte<T: Zeroable>(&self) -> Self::PerByte<T>;
    fn per_access<T: Zeroable>(&self) -> Self::PerAccess<T>;
    fn per_seat<T: Zeroable>(&self) -> Self::PerSeat<T>;
}

/// Storage inside the window itself, for a `static`. The sizes are those of [`Storage`], in order.
#[derive(Debug)]
pub struct Fixed<
    const ENTRIES: usize,
    const BYTES: usize,
    const ACCESSES: usize,
    const SEATS: usize,
>(PhantomData<()>);

impl<const ENTRIES: usize, const BYTES: usize, const ACCESSES: usize, const SEATS: usize> Storage
    for Fixed<ENTRIES, BYTES, ACCESSES, SEATS>
{
    type PerEntry<T> = [T; ENTRIES];
    type PerByte<T> = [T; BYTES];
    type PerAccess<T> = [T; ACCESSES];
    type PerSeat<T> = [T; SEATS];

    const IS_SERIAL: bool = ACCESSES == 0 && SEATS == 0;
}

/// The most entries that a window can hold. Distances between entries must fit in 16 bits.
pub const MAX_ENTRIES: usize = 1 << 15;

/// Panics unless the sizes are as [`Storage`] describes them.
pub(super) const fn check_sizes(entries: usize, bytes: usize, accesses: usize) {
    assert!(
        entries.is_power_of_two() && 2 <= entries && entries <= MAX_ENTRIES,
        "a window's entries must be a power of two from 2 to 32768"
    );
    assert!(bytes <= u32::MAX as usize, "a window's records must take less than 4 GiB");
    assert!(
        accesses == 0 || accesses.is_power_of_two(),
        "a window's accesses must be zero or a power of two"
    );
}
