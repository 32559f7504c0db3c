//! How many bytes of dropped buffers may wait for their tasks before the submitter helps with those.
//!
//! At first that is a part of each thread's cache. But if helping leaves the submitter idle, there may
//! be more to run further on. So idle time earns more, though less than it would have paid for in fresh
//! pages. If even the newest entry has finished, an old one is holding up all the buffers, and more is
//! lent at once.

use hairspring_core::window::Nanos;

const LEAST_FOR_A_THREAD: u64 = 256 << 10;
pub(super) const MOST: u64 = 1 << 30;

/// What a byte costs in idle time. Fresh pages cost about a tenth of that.
const NANOS_PER_BYTE: Nanos = 8;

/// A submitter that helps for more than this many times as long as it idles loses what it has earned.
const BUSY_PER_IDLE: Nanos = 16;

#[derive(Clone, Copy)]
pub(super) struct Allowance {
    least: u64,
    earned: u64,
    lent: u64,
}

impl Allowance {
    pub(super) fn new(threads: usize) -> Self {
        Self { least: LEAST_FOR_A_THREAD * threads as u64, earned: 0, lent: 0 }
    }

    pub(super) fn bytes(self) -> u64 {
        MOST.min(self.least + self.earned + self.lent)
    }

    /// What it lacks of twice these bytes.
    fn short_of(self, bytes: u64) -> u64 {
        (2 * bytes).saturating_sub(self.bytes())
    }

    /// The idle time that would earn room for twice these bytes.
    pub(super) fn price(self, bytes: u64) -> Nanos {
        self.short_of(bytes) * NANOS_PER_BYTE
    }

    pub(super) fn earn(&mut self, idle: Nanos, busy: Nanos) {
        let time = (self.earned * NANOS_PER_BYTE + idle).saturating_sub(busy / BUSY_PER_IDLE);
        (self.earned, self.lent) = (MOST.min(time / NANOS_PER_BYTE), self.lent / 2);
    }

    /// Makes room for twice these bytes, for a while.
    pub(super) fn lend(&mut self, bytes: u64) {
        self.lent += self.short_of(bytes);
    }

    /// Takes back all that is lent, and what has been earned beyond `most`.
    pub(super) fn cut_to(&mut self, most: u64) {
        (self.earned, self.lent) = (self.earned.min(most), 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    #[test]
    fn idling_earns_room_and_helping_loses_it() {
        let mut allowance = Allowance::new(4);
        let price = allowance.price(3 * MIB);
        allowance.earn(price, 0);
        assert_eq!(allowance.bytes(), 6 * MIB);
        allowance.earn(0, BUSY_PER_IDLE * price);
        assert_eq!(allowance.bytes(), MIB);
    }

    #[test]
    fn what_is_lent_soon_goes_back() {
        let mut allowance = Allowance::new(4);
        allowance.lend(MOST);
        assert_eq!(allowance.bytes(), MOST);
        (0..12).for_each(|_| allowance.earn(0, 0));
        assert!(allowance.bytes() < 2 * MIB);
    }
}
