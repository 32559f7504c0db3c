//! The last entries before a wait for everything ends.
//!
//! If every driver took the oldest ready entry, the last chain of entries would start last, and end
//! alone while the other cores idle. So now and then the waiter takes the newest instead.

use super::{Driver, FEW, Goal, Role};
use crate::window::{Host, Seq};

/// The most entries that are left when it begins.
const ENTRIES: usize = 192;
/// A look covers all that are left, so the next comes after this fraction of them.
const LOOKS: usize = 16;

impl<H: Host> Driver<'_, H> {
    /// Claims the newest ready entry, if it is time for that.
    #[inline]
    pub(super) fn claim_newest(&mut self) -> Option<Seq> {
        let window = self.window;
        if self.role != Role::Waiter(Goal::Before(self.end))
            || self.end.since(self.resume) > ENTRIES
        {
            return None;
        }
        self.until_endgame_look = self.until_endgame_look.saturating_sub(1);
        if self.until_endgame_look > 0
            || window.lookahead() == 0
            || window.analysed.get().is_before(self.end)
        {
            return None;
        }
        let left = self.end.since(window.oldest_from(self.oldest)).min(ENTRIES);
        let mut newest_first = (1..=left.saturating_sub(FEW)).map(|back| self.end - back);
        let found = newest_first.find(|&seq| window.is_ready(seq) && window.states().claim(seq));
        // With none far from the oldest, the graph is narrow, and has no chain to bring forward.
        self.until_endgame_look = if found.is_some() { left / LOOKS } else { usize::MAX };
        found
    }
}
