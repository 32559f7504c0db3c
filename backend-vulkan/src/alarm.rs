//! How the host learns that a kernel has [strayed](Stray).
//!
//! Each launch is given the address of a word of host memory, its alarm. An invocation that has
//! tried to leave a box, or whose loops have been cut short, sets that as it ends. The lane reads it
//! once the bulk has finished, so a kernel that does neither costs no command and no store.
//!
//! A recording's commands cannot change, so all its launches and replays share one alarm.

use crate::{context::Context, lock, word::HostWord};
use hairspring_core::backend::{Fault, Lapse, Stray};
use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, atomic::Ordering::Relaxed},
};

/// How many alarms a lane makes at a time.
const PAGE_WORDS: usize = 1024;

/// What an alarm is set to for loops that have been cut short. Zero is silence.
pub(crate) const CUT_SHORT: usize = 1;

/// What it is set to for an index outside a box.
pub(crate) fn outside(parameter: usize, writes: bool) -> usize {
    2 * (parameter + 1) + usize::from(writes)
}

fn lapse_of(code: usize) -> Option<Lapse> {
    match code {
        0 => None,
        CUT_SHORT => Some(Lapse::CutShort),
        _ => Some(Lapse::Outside { parameter: code / 2 - 1, writes: code % 2 == 1 }),
    }
}

/// Relaxed will do for it: the lane's timeline orders the device's writes before the host's reads,
/// and a submit orders the host's writes before the device's.
pub(crate) type Alarm = HostWord;

/// An instruction on a lane.
#[derive(Clone, Copy)]
pub(crate) struct Position {
    pub serial: u64,
    /// Its place in that bulk.
    pub instruction: usize,
}

/// A lane's alarms. They have a lock of their own, so that a waiter need not wait for a bulk to be
/// encoded.
#[derive(Default)]
pub(crate) struct Alarms(Mutex<State>);

#[derive(Default)]
struct State {
    /// Oldest first. Each is here before its bulk is submitted.
    armed: VecDeque<Armed>,
    spare: Vec<Alarm>,
    /// Those that have yet to be taken, with the serials of their bulks.
    strays: VecDeque<(u64, Stray)>,
    /// Whether a recording's alarm has been left set, because a later replay may have set it too.
    is_ringing: bool,
}

struct Armed {
    position: Position,
    alarm: Alarm,
    is_shared: bool,
}

impl Alarms {
    /// The address of an alarm for a launch.
    pub fn arm(&self, context: &Arc<Context>, position: Position) -> Result<u64, Fault> {
        let State { armed, spare, .. } = &mut *lock(&self.0);
        if spare.is_empty() {
            spare.extend(Alarm::page(context, PAGE_WORDS)?);
            armed.reserve(PAGE_WORDS);
        }
        let alarm = spare.pop().expect("there is a new page, if nothing else");
        Ok(armed.push_back_mut(Armed { position, alarm, is_shared: false }).alarm.place().address)
    }

    /// Has a replay answer for its recording's alarm.
    pub fn share(&self, alarm: &Alarm, position: Position) {
        lock(&self.0).armed.push_back(Armed { position, alarm: alarm.clone(), is_shared: true });
    }

    /// Reads the alarms of the bulks up to one that has finished. It says whether all that were
    /// set could be cleared, which takes the end of each replay that shares one.
    pub fn clear(&self, finished: u64) -> bool {
        let mut state = lock(&self.0);
        state.read(finished);
        !state.is_ringing
    }

    /// The first stray of a bulk that has finished.
    pub fn take(&self, serial: u64) -> Option<Stray> {
        let mut state = lock(&self.0);
        state.read(serial);
        let first = state.strays.iter().position(|&(bulk, _)| bulk == serial)?;
        state.strays.remove(first).map(|(_, stray)| stray)
    }
}

impl State {
    fn read(&mut self, finished: u64) {
        while let Some(Armed { position: Position { serial, instruction }, alarm, is_shared }) =
            self.armed.pop_front_if(|it| it.position.serial <= finished)
        {
            if let Some(lapse) = lapse_of(alarm.on_host().load(Relaxed) as usize) {
                self.strays.push_back((serial, Stray { instruction, lapse }));
                if self
                    .armed
                    .iter()
                    .any(|later| later.alarm.place().address == alarm.place().address)
                {
                    self.is_ringing = true;
                } else {
                    alarm.on_host().store(0, Relaxed);
                }
            }
            if !is_shared {
                self.spare.push(alarm);
            }
        }
        self.is_ringing &= !self.armed.is_empty();
    }
}
