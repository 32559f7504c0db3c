//! The mistakes that a kernel's accesses can have.

use super::mapper::{Geometry, Reach};
use crate::{
    Result,
    data::{Mistake, Permit, Use},
    name::Name,
};
use hairspring_core::Rect;
use std::iter::repeat;

/// Room for the boxes of a check, each with a number for whose it is.
pub(crate) type Boxes = Vec<(Use, usize)>;

/// Refuses foreign data, boxes out of bounds, chunks that write the same element, and accesses that
/// alias what another writes.
pub(super) fn check(
    name: Name,
    permit: &Permit,
    geometry: Geometry<'_>,
    (reaches, boxes): (&[Reach], &mut Boxes),
) -> Result {
    for (index, reach) in reaches.iter().enumerate() {
        if geometry.split.len() == 0 {
            permit.check_one(
                name,
                Use { resource: reach.resource, rect: Rect::of_shape([0; 3]), mode: reach.mode },
            )?;
        }
        reach.overall(geometry).try_for_each(|used| permit.check_one(name, used))?;
        if !(reach.cuts_anywhere() || are_in_order(reach.by_chunk(geometry)))
            && let Some((first, second)) = conflict(reach.by_chunk(geometry).zip(0..), boxes)
        {
            return Err(Mistake::overlapping_chunks(first, second).explain(name));
        }
        let is_rival = |earlier: &&Reach| {
            earlier.resource == reach.resource && (earlier.mode.writes() || reach.mode.writes())
        };
        for earlier in reaches[..index].iter().filter(is_rival) {
            let both = earlier.overall(geometry).zip(repeat(0));
            let both = both.chain(reach.overall(geometry).zip(repeat(1)));
            if let Some((earlier, later)) = conflict(both, boxes) {
                return Err(Mistake::aliasing(earlier, later).explain(name));
            }
        }
    }
    Ok(())
}

/// Whether no box meets the hull of those before it, as is so with most mappers.
fn are_in_order(uses: impl Iterator<Item = Use>) -> bool {
    let mut rects = uses.map(|used| used.rect);
    let grow = |hull: Rect, rect: Rect| (!hull.overlaps(&rect)).then(|| hull.hull(&rect));
    rects.next().is_none_or(|first| rects.try_fold(first, grow).is_some())
}

/// Two uses with different numbers that conflict, the lower first. It sorts the boxes along the
/// axis where they are most spread out, and compares only those that meet there.
fn conflict(uses: impl Iterator<Item = (Use, usize)>, boxes: &mut Boxes) -> Option<(Use, Use)> {
    boxes.clear();
    boxes.extend(uses.filter(|(used, _)| !used.rect.is_empty()));
    let rects = || boxes.iter().map(|(used, _)| used.rect);
    let hull = rects().reduce(|hull, rect| hull.hull(&rect))?.shape();
    let layers = |axis: usize| {
        rects().map(|rect| rect.shape()[axis] as f64).sum::<f64>() / hull[axis] as f64
    };
    let axis = (0..3).min_by_key(|&axis| layers(axis) as usize)?;
    boxes.sort_unstable_by_key(|&(used, number)| (used.rect.start[axis], number));
    boxes.iter().enumerate().find_map(|(place, &(one, own))| {
        let meets = |(other, _): &&(Use, _)| other.rect.start[axis] < one.rect.end[axis];
        let mut rivals = boxes[place + 1..].iter().take_while(meets);
        let &(other, its) = rivals.find(|(other, its)| *its != own && one.conflicts_with(other))?;
        Some(if own < its { (one, other) } else { (other, one) })
    })
}
