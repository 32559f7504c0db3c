//! Which instructions the contract orders, and which may still be running.

use super::lock;
use crate::reference::Touch;
use hairspring_core::backend::Ticket;
use std::{
    fmt,
    sync::{Arc, Mutex},
};

/// For each lane of one device, the serial of a bulk. It stands for that bulk and those before it.
#[derive(Clone, Debug)]
pub(super) struct Clock(Vec<u64>);

impl Clock {
    pub fn new(lanes: usize) -> Self {
        Self(vec![0; lanes])
    }

    pub fn has(&self, ticket: Ticket) -> bool {
        self.0.get(usize::from(ticket.lane.0)).is_some_and(|&serial| serial >= ticket.serial)
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(own, other)| own >= other)
    }

    pub fn join(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(own, &other)| *own = other.max(*own));
    }

    /// Adds the next bulk of a lane, and gives its serial.
    pub fn tick(&mut self, lane: usize) -> u64 {
        self.0[lane] += 1;
        self.0[lane]
    }
}

/// What other devices can see of one. Its address names the device.
#[derive(Debug)]
pub(super) struct Identity {
    /// The bulks that its caller has been told have finished.
    pub told: Mutex<Clock>,
    pub has_peers: bool,
}

/// Where an instruction stands.
#[derive(Clone, Debug)]
pub(super) struct Position {
    pub device: Arc<Identity>,
    pub ticket: Ticket,
    /// The number of barriers from the start of its bulk up to it.
    pub group: usize,
    pub index: usize,
    pub name: &'static str,
}

impl Position {
    pub fn may_be_running(&self) -> bool {
        !lock(&self.device.told).has(self.ticket)
    }

    /// Whether it is ordered before `later`, whose bulk follows `past`, or is that very instruction.
    fn precedes(&self, later: &Self, past: &Clock) -> bool {
        Arc::ptr_eq(&self.device, &later.device)
            && if self.ticket == later.ticket {
                self.group < later.group || self.index == later.index
            } else {
                past.has(self.ticket)
            }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, index, ticket: Ticket { lane, serial }, .. } = self;
        write!(f, "the {name} at {index} in bulk {serial} of lane {}", lane.0)
    }
}

/// The instructions, of any device, that may still be using one piece of memory.
#[derive(Debug, Default)]
pub(super) struct Uses(Mutex<Vec<(Position, Touch)>>);

impl Uses {
    /// Adds a use, and describes its conflict with an earlier one that is not ordered before it.
    pub fn add(&self, position: &Position, past: &Clock, touch: &Touch) -> Option<String> {
        let mut uses = lock(&self.0);
        uses.retain(|(earlier, _)| earlier.may_be_running());
        let mut unordered = uses.iter().filter(|(earlier, _)| !earlier.precedes(position, past));
        let hazard = unordered.find_map(|(earlier, touched)| {
            let byte = touched.conflict(touch)?;
            let is_own = Arc::ptr_eq(&earlier.device, &position.device);
            let place = if is_own { "" } else { " on another device" };
            Some(format!(
                "{position} is not ordered after {earlier}{place}, and they conflict at byte {byte}"
            ))
        });
        uses.push((position.clone(), touch.clone()));
        hazard
    }

    /// An instruction that may still be running, of one of these devices.
    pub fn running(&self, counts: impl Fn(&Arc<Identity>) -> bool) -> Option<Position> {
        let uses = lock(&self.0);
        uses.iter().map(|(it, _)| it).find(|it| counts(&it.device) && it.may_be_running()).cloned()
    }
}
