//! A kernel in a cluster: each rank's share is an ordinary kernel over a smaller range.

use super::{
    chunked::Chunked,
    entry::Prepared,
    mapper::{Geometry, Mapping, Reach},
    split::Split,
};
use crate::{
    Result,
    cluster::{Demand, Division, Holder, Member, Role},
    data::Use,
    failure::erase,
    name::Name,
    queue::Station,
};
use hairspring_core::{Mode, Rect};
use std::{array, ops::Range};

/// How the ranks share a kernel.
#[derive(Clone, Copy, Debug, Hash)]
enum Shares {
    /// Each that runs it runs all of it.
    Whole(Division),
    /// Each has the chunk of `grid` with its number, and cuts that into at most `chunks`.
    Even { grid: Split, chunks: Option<usize> },
    /// This many have a run of the kernel's own chunks, the only ones that its boxes are known for.
    Runs(usize),
}

impl Shares {
    fn new<C: Chunked>(
        kernel: &Prepared<C>,
        chunks: Option<usize>,
        station: &mut Station,
        ranks: usize,
    ) -> Self {
        let (split, reaches) = (&kernel.split, kernel.reaches(&mut station.reaches));
        let any = |test: fn(&Reach) -> bool| reaches.iter().any(test);
        if let Some(rank) = station.rank {
            Self::Whole(Division::One(rank))
        } else if any(|reach| reach.mode.writes() && reach.resource.axes() == 0) {
            Self::Whole(Division::Each)
        } else if split.len() <= 1 {
            Self::Whole(Division::One(0))
        } else if any(|reach| matches!(reach.mapping, Mapping::Listed(_)) || !reach.cuts_anywhere())
        {
            Self::Runs(ranks.min(split.slabs()))
        } else {
            let grid = split.recut(split.range, chunks.map_or(ranks, |most| most.min(ranks)));
            Self::Even { grid, chunks: chunks.map(|most| most / grid.len()) }
        }
    }

    /// The ranks that share it, which are the first.
    fn count(&self) -> usize {
        match *self {
            Self::Whole(_) => 1,
            Self::Even { grid, .. } => grid.len(),
            Self::Runs(count) => count,
        }
    }

    /// A rank's chunks, and the number of the first in the kernel's table.
    fn of(&self, whole: &Split, rank: usize) -> (Split, usize) {
        match *self {
            Self::Whole(Division::Each) => (*whole, 0),
            Self::Whole(Division::One(one)) if one == rank => (*whole, 0),
            Self::Even { grid, chunks } if rank < grid.len() => {
                let share = grid.chunk(rank);
                // There is scratch for no more chunks than the whole has.
                let most = chunks.unwrap_or_else(|| Split::usual_count(&share)).min(whole.len());
                (whole.recut(share, most), 0)
            }
            Self::Runs(count) if rank < count => {
                whole.run(rank * whole.slabs() / count..(rank + 1) * whole.slabs() / count)
            }
            _ => (whole.recut(Rect::of_shape([0; 3]), 1), 0),
        }
    }
}

/// One access of a kernel that is split over ranks.
struct Reaching<'a> {
    shares: &'a Shares,
    whole: Geometry<'a>,
    reach: &'a Reach,
}

impl Reaching<'_> {
    /// The ranks that touch any of a box, and perhaps others.
    fn ranks_near(&self, rect: Rect, grid: &Split, ranks: &mut Vec<usize>) {
        let widened = |range: &dyn Fn(usize) -> Range<usize>| Rect::from(array::from_fn(range));
        ranks.extend(grid.meeting(match self.reach.mapping {
            Mapping::OneToOne => rect,
            Mapping::Neighborhood(margin) => widened(&|axis| {
                rect.start[axis].saturating_sub(margin[axis])
                    ..rect.end[axis].saturating_add(margin[axis])
            }),
            Mapping::Slice(whole) => {
                widened(&|axis| if axis == whole { 0..usize::MAX } else { rect.range(axis) })
            }
            Mapping::Fixed(fixed) if !fixed.overlaps(&rect) => return,
            _ => grid.range,
        }));
    }
}

impl Demand for Reaching<'_> {
    fn bounds(&self) -> Rect {
        let rects = self.reach.overall(self.whole).map(|used| used.rect);
        rects.reduce(|hull, rect| hull.hull(&rect)).unwrap_or(Rect::of_shape([0; 3]))
    }

    fn boxes(&self, rank: usize, visit: &mut dyn FnMut(Rect)) {
        match (self.shares, self.reach.mapping) {
            // The other ranks start afresh.
            (_, Mapping::Reduced(rect, _)) => {
                (rank == 0).then_some(rect).into_iter().for_each(visit)
            }
            _ if rank >= self.shares.count() => {}
            (Shares::Even { grid, .. }, _) => visit(self.reach.of(grid.chunk(rank), 0, &[]).rect),
            _ => {
                let (split, first) = self.shares.of(self.whole.split, rank);
                let share = Geometry {
                    split: &split,
                    table: self.whole.table.get(first..).unwrap_or_default(),
                };
                self.reach.overall(share).for_each(|used| visit(used.rect));
            }
        }
    }

    fn readers(&self, rect: Rect, ranks: &mut Vec<usize>) {
        match (self.shares, self.reach.mapping) {
            (_, Mapping::Reduced(..)) => ranks.push(0),
            (Shares::Even { grid, .. }, _) => self.ranks_near(rect, grid, ranks),
            _ => ranks.extend(0..self.shares.count()),
        }
    }
}

impl Reaching<'_> {
    /// Tells the directory who has what the kernel writes through it.
    fn note_writes(&self, member: &mut Member) {
        let Reach { resource, mode, mapping } = *self.reach;
        let mut write = |rect, holder| member.write(Use { resource, rect, mode }, holder);
        match (*self.shares, mapping) {
            _ if !mode.writes() => {}
            (Shares::Even { grid, .. }, Mapping::OneToOne) => {
                write(grid.range, Holder::Spread(grid))
            }
            (_, Mapping::Reduced(rect, _)) => write(rect, Holder::Rank(0)),
            _ => (0..self.shares.count())
                .for_each(|rank| self.boxes(rank, &mut |rect| write(rect, Holder::Rank(rank)))),
        }
    }
}

/// A whole kernel, and how the ranks share it.
#[derive(Clone, Copy)]
pub(crate) struct Spread<C> {
    whole: Prepared<C>,
    shares: Shares,
    rank: usize,
}

impl<C: Chunked> Spread<C> {
    /// For a kernel that has been checked, if the station is in a cluster.
    pub(super) fn of(
        station: &mut Station,
        whole: &Prepared<C>,
        chunks: Option<usize>,
    ) -> Option<Self> {
        let Member { rank, ranks, .. } = **station.member.as_ref()?;
        Some(Self { whole: *whole, shares: Shares::new(whole, chunks, station, ranks), rank })
    }

    /// This rank's share, which may be empty.
    #[inline(never)]
    pub(crate) fn share(&self) -> Prepared<C> {
        let (split, first) = self.shares.of(&self.whole.split, self.rank);
        let mut share = Prepared { split, ..self.whole }.skipping(first);
        let counts_old = match self.shares {
            Shares::Whole(division) => division.includes(self.rank),
            _ => self.rank == 0,
        };
        if !counts_old {
            share.accesses.reductions(&mut |mode, _| *mode = Mode::Overwrite);
        }
        share
    }

    fn each(&self, mut visit: impl FnMut(Reaching<'_>)) {
        let (shares, whole) = (&self.shares, self.whole.geometry());
        self.whole.accesses.for_each(|reach| visit(Reaching { shares, whole, reach: &reach }));
    }

    /// Submits what comes before the share.
    #[inline(never)]
    pub(crate) fn lead_in(&self, station: &mut Station, name: Name) -> Result {
        station.with_member(|member, station| {
            let uses = &erase(self.whole);
            if let Shares::Whole(division) = self.shares {
                return member.supply(station, name, (division, Role::Task), uses);
            }
            member.declare((self.shares, self.whole.split), uses);
            self.each(|access| member.declare(access.reach.mapping, &|_| ()));
            member.begin(station, name, Role::Task)?;
            member.share_failures(station, name, uses)?;
            self.each(|access| {
                if access.reach.mode.reads() {
                    member.fetch(access.reach.resource, &access);
                }
            });
            member.exchange(station, name)
        })
    }

    /// Submits what comes after it.
    #[inline(never)]
    pub(crate) fn follow_up(&self, station: &mut Station, name: Name) -> Result {
        station.with_member(|member, station| {
            if let Shares::Whole(division) = self.shares {
                member.settle((division, Role::Task), &erase(self.whole));
                return Ok(());
            }
            self.each(|access| access.note_writes(member));
            let (mut accesses, mut outcome) = (self.whole.accesses, Ok(()));
            accesses.reductions(&mut |_, reduction| {
                if outcome.is_ok() {
                    outcome = member.reduce(station, name, self.shares.count(), reduction);
                }
            });
            outcome
        })
    }
}
