//! The ways to name a box, and to go through its elements.

use crate::support::{fails, runtime};
use hairspring::{ErrorKind::*, Rect, Result};
use std::ops::Range;

#[test]
fn a_box_is_any_range_or_index_along_each_axis() -> Result {
    let mut q = runtime(1).queue();
    let numbers = [0, 1, 2, 3, 4, 5];
    let (row, grid) = (q.buffer_from(6, &numbers)?, q.buffer_from([2, 3], &numbers)?);
    assert_eq!([q.read(row.at(4..))?, q.read(row.at(..2))?], [[4, 5], [0, 1]]);
    assert_eq!([q.read(row.at(1..=2))?, q.read(row.at(..=1))?], [[1, 2], [0, 1]]);
    assert_eq!([q.read(grid.at((.., 2)))?, q.read(grid.at((1, 1..)))?], [[2, 5], [4, 5]]);
    assert_eq!([q.read(row.at(3))?, q.read(grid.at([1, 0]))?], [[3], [3]]);
    for outside in [row.at(6), row.at(7..), row.at(usize::MAX), row.at(..=usize::MAX)] {
        fails(q.read(outside), OutOfBounds, &[]);
    }
    Ok(())
}

#[test]
fn every_way_through_a_box_meets_its_elements_in_order() -> Result {
    let (mut q, mut rng) = (runtime(1).queue(), fastrand::Rng::with_seed(5));
    for _ in 0..2000 {
        let shape = [3, 3, 7].map(|most| rng.usize(1..=most));
        let mut range = |len: usize| -> Range<usize> {
            let start = rng.usize(..=len);
            if rng.bool() { 0..len } else { start..rng.usize(start..=len) }
        };
        let rect = Rect::from(shape.map(&mut range));
        let all = q.buffer_from_vec(shape, Vec::from_iter(Rect::of_shape(shape)))?;
        let expected = Vec::from_iter(rect);
        assert_eq!((expected.len(), &q.read(all.at(rect))?), (rect.len(), &expected));
        q.call(all.at(rect).write(), |mut view| {
            assert!(view.iter().eq(&expected) && view.rows().flatten().eq(&expected));
            assert!(rect.into_iter().all(|index| view[index] == index));
            view.copy_from_slice(&Vec::from_iter(expected.iter().map(|[z, y, x]| [*x, *y, *z])));
            view.iter_mut().for_each(|index| index.reverse());
        })?;
        assert!(q.read(&all)?.into_iter().eq(Rect::of_shape(shape)));
    }
    Ok(())
}

#[test]
fn mapped_boxes_are_refused_exactly_when_they_meet() -> Result {
    let (mut q, mut rng) = (runtime(1).queue(), fastrand::Rng::with_seed(6));
    let grid = q.buffer::<u8, 2>([12, 12])?;
    for _ in 0..2000 {
        let mut random = || {
            let start = [(); 2].map(|()| rng.usize(..10));
            Rect { start, end: start.map(|start| start + rng.usize(..4)) }
        };
        let (reads, writes) = ([(); 4].map(|()| random()), [(); 4].map(|()| random()));
        let meets = |rect: &Rect<2>, all: &[Rect<2>]| all.iter().any(|other| other.overlaps(rect));
        let expected = if (0..4).any(|index| meets(&writes[index], &writes[..index])) {
            Some(OverlappingChunks)
        } else {
            reads.iter().any(|read| meets(read, &writes)).then_some(Aliasing)
        };
        let of = |all: [Rect<2>; 4]| move |chunk: Rect<1>| all[chunk.start[0]];
        let accesses = (grid.read().map(of(reads)), grid.write().map(of(writes)));
        let found = q.kernel(4, accesses).run(|_, _| ()).err().map(|error| error.kind());
        assert_eq!(found, expected, "{reads:?} and {writes:?}");
    }
    q.finish()
}

#[test]
fn a_task_with_many_accesses_is_checked_as_one_with_few() -> Result {
    let mut q = runtime(1).queue();
    let both = [q.buffer::<u8, 1>(50)?, q.buffer(50)?];
    let but_last = |last: usize| {
        let place = |index: usize| if index < 99 { index / 2 } else { last };
        std::array::from_fn::<_, 100, _>(|index| both[index % 2].at(place(index)).write())
    };
    q.task(but_last(49), |_| ())?;
    fails(q.task(but_last(7), |_| ()), Aliasing, &["[7..8]"]);
    fails(q.task(but_last(50), |_| ()), OutOfBounds, &["[50..51]"]);
    q.finish()
}

#[test]
fn an_index_outside_the_box_is_named_with_it() -> Result {
    let mut q = runtime(1).queue();
    let grid = q.buffer::<u8, 2>([4, 6])?;
    q.task(grid.at([1..3, 2..5]).read(), |view| _ = view[[2, 5]])?;
    fails(q.finish(), Panicked, &["index [2, 5]", "[1..3, 2..5]", "neighborhood"]);
    q.task(grid.at([1..3, 2..5]).read(), |view| _ = view.row(0))?;
    fails(q.finish(), Panicked, &["3 elements from [0, 2]"]);
    Ok(())
}
