//! The places that a lane has its device write the time to.

/// A lane's queries or events: those that bulks hold, and those that are spare.
#[derive(Debug)]
pub struct Stamps<T> {
    spare: Vec<T>,
    held: Vec<T>,
    /// For each that is held, the serial of its bulk. They never go down.
    serials: Vec<u64>,
}

impl<T> Default for Stamps<T> {
    fn default() -> Self {
        Self { spare: Vec::new(), held: Vec::new(), serials: Vec::new() }
    }
}

impl<T> Stamps<T> {
    /// One more for the lane's latest bulk. If none is spare, `make` gives as many as it can.
    pub fn next<I>(&mut self, serial: u64, make: impl FnOnce() -> I) -> Option<&T>
    where
        I: IntoIterator<Item = T>,
    {
        if self.spare.is_empty() {
            self.spare.extend(make());
        }
        let stamp = self.spare.pop()?;
        self.serials.push(serial);
        Some(self.held.push_mut(stamp))
    }

    /// Lends out those of a bulk that has stopped, in order, and then makes them spare.
    pub fn take<R>(&mut self, serial: u64, read: impl FnOnce(&mut [T]) -> R) -> R {
        let start = self.serials.partition_point(|&other| other < serial);
        let own = start..self.serials.partition_point(|&other| other <= serial);
        let result = read(&mut self.held[own.clone()]);
        self.serials.drain(own.clone());
        self.spare.extend(self.held.drain(own));
        result
    }
}
