//! Finding two uses that conflict, among too many to compare in pairs.

use super::Use;

/// Uses, each with a number for whose it is. It is kept from one search to the next for its room.
#[derive(Default)]
pub(crate) struct Conflicts(Vec<(Use, usize)>);

impl Conflicts {
    /// Two of the uses that `fill` gives, with different numbers, that conflict. The lower is first.
    ///
    /// It sorts the boxes along the axis where they are most spread out, and compares only those
    /// that meet there.
    pub(crate) fn find(&mut self, fill: impl FnOnce(&mut Vec<(Use, usize)>)) -> Option<(Use, Use)> {
        let all = &mut self.0;
        all.clear();
        fill(all);
        all.retain(|(used, _)| !used.rect.is_empty());
        let rects = || all.iter().map(|(used, _)| used.rect);
        let hull = rects().reduce(|hull, rect| hull.hull(&rect))?.shape();
        let length = |axis: usize| rects().map(|rect| rect.shape()[axis] as u128).sum::<u128>();
        let axis = (0..3).min_by_key(|&axis| length(axis) / hull[axis] as u128)?;
        all.sort_unstable_by_key(|&(used, own)| (used.resource.id(), used.rect.start[axis], own));
        all.iter().enumerate().find_map(|(place, &(one, own))| {
            let meets = |(other, _): &&(Use, _)| {
                other.resource == one.resource && other.rect.start[axis] < one.rect.end[axis]
            };
            let mut rivals = all[place + 1..].iter().take_while(meets);
            let &(other, its) =
                rivals.find(|(other, its)| *its != own && one.conflicts_with(other))?;
            Some(if own < its { (one, other) } else { (other, one) })
        })
    }
}
