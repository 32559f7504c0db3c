//! What an entry is given while it runs.

use super::{
    Host, Seq,
    board::MAX_PARTS,
    pause::{Pause, YIELD_GAP},
};
use crate::{
    backend::Team,
    sync::{Ordering, fence},
};

/// An entry's turn to run. As a [`Team`], it shares a loop with the window's idle threads.
#[derive(Debug)]
pub struct Turn<'a, H> {
    /// The window's host.
    pub host: &'a H,
    /// The entry's place in program order.
    pub seq: Seq,
    /// The running thread's seat, as given to [`attend`](super::attend) or [`help`](super::help).
    pub seat: usize,
}

impl<H> Clone for Turn<'_, H> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<H> Copy for Turn<'_, H> {}

impl<H: Host> Team for Turn<'_, H> {
    fn threads(&self) -> usize {
        self.host.window().board.seats().max(1)
    }

    fn for_each(&self, parts: usize, body: &(dyn Fn(usize) + Sync)) {
        let (host, window) = (self.host, self.host.window());
        let mut next = 0;
        while next < parts {
            let batch = next..parts.min(next.saturating_add(MAX_PARTS));
            let helpers = batch.len().min(self.threads()) - 1;
            let invite = || {
                // Pairs with the fence of a lookout that leaves or a waiter that sleeps: see `crew`.
                fence(Ordering::SeqCst);
                super::pass_on_alert(host);
                super::recruit(host, helpers);
            };
            let wait = |done: &dyn Fn() -> bool| wait_until(host, done);
            let poster = (self.seq, self.seat);
            if helpers > 0 && window.board.try_share(poster, batch.clone(), body, invite, wait) {
                next = batch.end;
            } else {
                // Another entry's loop has the board. Ask again after this part.
                body(next);
                next += 1;
            }
        }
    }
}

fn wait_until<H: Host>(host: &H, done: &dyn Fn() -> bool) {
    if done() {
        return;
    }
    let mut pause = Pause::begin(host);
    while !pause.is_spent() {
        if pause.spin(YIELD_GAP, done) {
            return;
        }
        pause.offer_core();
    }
    while !done() {
        host.sleep_unless(done);
    }
}
