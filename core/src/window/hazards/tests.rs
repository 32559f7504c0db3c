//! The survey against a comparison of every pair of accesses.

use super::*;
use crate::window::predecessors::Predecessors;
use std::{cell::RefCell, collections::VecDeque, vec, vec::Vec};

const WHOLE: Rect = Rect::of_shape([2, 8, 12]);
/// No more entries than this are unfinished, so a set of them fits a `u128`.
const MOST_ENTRIES: usize = 127;

struct Unfinished {
    accesses: Vec<Access>,
    /// A bit for the distance of each entry that it follows, directly or not.
    ancestors: u128,
}

/// What a program's accesses are like. Chances are out of 256.
struct Habits {
    resources: usize,
    wholes: u8,
    tiles: u8,
    writes: u8,
    tile: [usize; 3],
    /// Where the tiling starts on the last axis.
    offset: usize,
}

fn random_access(rng: &mut fastrand::Rng, habits: &Habits) -> Access {
    let (is_whole, is_tile) = (rng.u8(..) <= habits.wholes, rng.u8(..) <= habits.tiles);
    let range = |axis: usize| {
        let (most, tile) = (WHOLE.end[axis], habits.tile[axis]);
        let offset = if axis == 2 { habits.offset } else { 0 };
        let len = if is_tile { tile } else { rng.usize(..=most) };
        let start = match is_tile {
            true if axis == 0 && habits.offset < 2 => 0,
            true => offset + tile * rng.usize(..(most - offset) / tile),
            false => rng.usize(..=most - len),
        };
        start..start + len
    };
    let rect = if is_whole { WHOLE } else { Rect::from([0, 1, 2].map(range)) };
    let mode = if rng.u8(..) < habits.writes { Mode::Write } else { Mode::Read };
    Access { resource: rng.usize(..habits.resources), rect, mode }
}

fn check_random_program(seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let len = 1 << rng.u32(2..9);
    let habits = Habits {
        resources: 1 << rng.u32(..6),
        wholes: rng.choice([0, 0, 20, 128, 250, 255]).unwrap(),
        tiles: rng.choice([128, 250, 255]).unwrap(),
        writes: 255 >> rng.u32(1..6),
        tile: [1, rng.usize(1..5), rng.usize(1..5)],
        offset: rng.usize(..3),
    };
    let mut nodes = vec![bytemuck::zeroed(); len];
    let (mut cells, mut buckets) = (vec![[0; 2]; len], vec![bytemuck::zeroed(); len]);
    let (mut live, mut seq) = (Live::NONE, Seq(0));
    // The newest is at the front.
    let mut unfinished = VecDeque::<Unfinished>::new();
    for _ in 0..30 {
        unfinished.truncate(unfinished.len() - rng.usize(..=unfinished.len()) / rng.usize(1..4));
        let oldest = seq - unfinished.len();
        let mut survey = Survey::new(&mut nodes, &mut cells, &mut buckets, &mut live, oldest);
        for _ in 0..rng.usize(..=MOST_ENTRIES - unfinished.len()) {
            let accesses: Vec<_> = (0..rng.usize(..=survey.room().min(3)))
                .map(|_| random_access(&mut rng, &habits))
                .collect();
            survey.begin(seq);
            for &access in &accesses {
                let is_told = access.rect == WHOLE && rng.u8(..) > 0;
                if is_told { survey.add_whole(access) } else { survey.add(access) }
            }
            let (predecessors, distances) = (Predecessors::new(), RefCell::new(Vec::new()));
            predecessors.set(survey.found());
            predecessors.all(seq, |earlier| {
                distances.borrow_mut().push(seq.since(earlier));
                true
            });
            let distances = distances.into_inner();
            let (mut ancestors, mut conflicts) = (0, 0_u128);
            for (distance, earlier) in (1..).zip(&unfinished) {
                if distances.contains(&distance) {
                    ancestors |= (earlier.ancestors | 1) << distance;
                }
                let conflict = |a: &Access| earlier.accesses.iter().any(|b| a.conflicts_with(b));
                conflicts |= u128::from(accesses.iter().any(conflict)) << distance;
            }
            assert_eq!(conflicts & !ancestors, 0, "seed {seed}: {seq:?} misses a conflict");
            // Only far predecessors are ever joined.
            let is_needless =
                |&&at: &&usize| at < 32 && at <= unfinished.len() && conflicts >> at & 1 == 0;
            assert_eq!(distances.iter().find(is_needless), None, "seed {seed}: {seq:?}");
            unfinished.push_front(Unfinished { accesses, ancestors });
            seq = seq + 1;
        }
    }
}

#[test]
fn an_entry_follows_all_that_it_conflicts_with_and_waits_for_no_other() {
    (0..if cfg!(miri) { 1 } else { 600 }).for_each(check_random_program);
}

#[test]
fn readers_from_before_the_numbers_wrapped_hide_no_live_one() {
    let entry = |seq| Entry { seq: Seq(seq), depth: 10, found: Found::default() };
    let mut tally = bytemuck::zeroed::<Bucket>().tally;
    // The third has come round again.
    for seq in [100, 120, 105] {
        assert!(tally.try_add(false, &mut entry(seq)));
    }
    assert!(!tally.is_spent(&entry(107)));
}
