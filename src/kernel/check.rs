//! The mistakes that a kernel's accesses can have.

use super::mapper::{Geometry, Reach};
use crate::{
    Result,
    data::{Mistake, Permit, Use},
    name::Name,
};
use hairspring_core::Rect;

/// Refuses foreign data, boxes out of bounds, chunks that write the same element, and accesses that
/// alias what another writes.
pub(super) fn check(
    name: Name,
    permit: &Permit,
    geometry: Geometry<'_>,
    reaches: &[Reach],
) -> Result {
    for (index, reach) in reaches.iter().enumerate() {
        if geometry.split.len() == 0 {
            permit.check_one(
                name,
                Use { resource: reach.resource, rect: Rect::of_shape([0; 3]), mode: reach.mode },
            )?;
        }
        reach.overall(geometry).try_for_each(|used| permit.check_one(name, used))?;
        if let Some((first, second)) = overlapping_chunks(reach, geometry) {
            return Err(Mistake::overlapping_chunks(first, second).explain(name));
        }
        let rivals = reaches[..index].iter().filter(|earlier| earlier.resource == reach.resource);
        for earlier in rivals.flat_map(|earlier| earlier.overall(geometry)) {
            if let Some(later) = reach.overall(geometry).find(|later| earlier.conflicts_with(later))
            {
                return Err(Mistake::aliasing(earlier, later).explain(name));
            }
        }
    }
    Ok(())
}

fn overlapping_chunks(reach: &Reach, geometry: Geometry<'_>) -> Option<(Use, Use)> {
    if reach.cuts_anywhere() {
        return None;
    }
    // Most mappers keep the chunks' order, and then no box meets the hull of those before it.
    let mut hull: Option<Rect> = None;
    for (index, later) in reach.by_chunk(geometry).enumerate() {
        if hull.is_some_and(|hull| hull.overlaps(&later.rect))
            && let Some(earlier) =
                reach.by_chunk(geometry).take(index).find(|earlier| earlier.conflicts_with(&later))
        {
            return Some((earlier, later));
        }
        hull = Some(hull.map_or(later.rect, |hull| hull.hull(&later.rect)));
    }
    None
}
