//! Random programs over a few small grids, as data.
//!
//! Every value is a small whole number, so sums are exact in any order and one answer is right.

use fastrand::Rng;
use hairspring::Rect;
use std::ops::Range;

pub const GRIDS: usize = 4;
pub const SIDE: usize = 12;
pub const WHOLE: Rect<2> = Rect::of_shape([SIDE; 2]);

/// Folds a value into a running digest, in a way that depends on the order.
pub fn digest(digest: f32, value: f32) -> f32 {
    (3.0 * digest + value + 1.0) % 251.0
}

/// A box of one grid.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub grid: usize,
    pub rect: Rect<2>,
}

/// How a closure of the program ends, and how long it takes.
#[derive(Clone, Copy, Debug)]
pub struct Fate {
    pub id: usize,
    pub fails: bool,
    pub by_panic: bool,
    pub spins: u32,
}

#[derive(Clone, Copy, Debug)]
pub enum Mapper {
    OneToOne,
    Neighborhood([usize; 2]),
    Slice(usize),
    All,
    Fixed(Rect<2>),
    Transposed,
}

impl Mapper {
    /// What the indices in `chunk` read.
    pub fn of(self, chunk: Rect<2>) -> Rect<2> {
        let [rows, columns] = [chunk.range(0), chunk.range(1)];
        let widen = |range: Range<usize>, by: usize| {
            range.start.saturating_sub(by)..SIDE.min(range.end + by)
        };
        match self {
            Self::OneToOne => chunk,
            Self::Neighborhood([y, x]) => [widen(rows, y), widen(columns, x)].into(),
            Self::Slice(0) => [0..SIDE, columns].into(),
            Self::Slice(_) => [rows, 0..SIDE].into(),
            Self::All => WHOLE,
            Self::Fixed(rect) => rect,
            Self::Transposed => [columns, rows].into(),
        }
    }
}

/// What can be submitted or recorded.
#[derive(Clone, Copy, Debug)]
pub enum Work {
    /// Digests two boxes into each element of a third.
    Task { from: [Place; 2], to: Place, keeps: bool, blocking: bool, fate: Fate },
    /// Digests what the mapper gives each index into that index, and adds the results to the total.
    Kernel {
        from: usize,
        mapper: Mapper,
        to: Place,
        keeps: bool,
        chunks: usize,
        totals: bool,
        /// Whether it has a body for devices, and then whether they get tiles. It does not fail.
        portable: Option<bool>,
        fate: Fate,
    },
    /// Sets `to[0]` to a capped product of `from[0]` and `from[1]`, and `to[1]` to `from[2]` turned
    /// upside down. The boxes are squares of one size, and may overlap.
    Ops { from: [Place; 3], to: [Place; 2] },
}

#[derive(Clone, Debug)]
pub enum Step {
    Work(Work),
    Replay {
        body: Vec<Work>,
        times: usize,
    },
    Upload(Place, f32),
    Read(Place),
    Fence(Place),
    /// Reads the total, and sets it to zero.
    TakeTotal,
    /// Drops a grid while its tasks may be in flight, and makes a new one.
    Replace(usize),
    /// Moves what follows to the CPU, a device or all of them, as far as there are any.
    Pin(u8),
}

pub struct Generator {
    rng: Rng,
    ids: usize,
    /// One closure in this many fails.
    failure_odds: u32,
    most_spins: u32,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let failure_odds = rng.choice([8, 40, u32::MAX]).unwrap();
        let most_spins = rng.choice([0, 20, 500]).unwrap();
        Self { rng, ids: 0, failure_odds, most_spins }
    }

    fn fate(&mut self) -> Fate {
        self.ids += 1;
        let rng = &mut self.rng;
        Fate {
            id: self.ids,
            fails: rng.u32(..self.failure_odds) == 0,
            by_panic: rng.bool(),
            spins: rng.u32(..=self.most_spins),
        }
    }

    fn place_of(&mut self, shape: [usize; 2]) -> Place {
        let starts = shape.map(|len| (self.rng.usize(..=SIDE - len), len));
        Place {
            grid: self.rng.usize(..GRIDS),
            rect: starts.map(|(start, len)| start..start + len).into(),
        }
    }

    fn place(&mut self) -> Place {
        let most = self.rng.choice([2, 5, SIDE]).unwrap();
        let shape =
            [(); 2].map(|()| if self.rng.u8(..30) == 0 { 0 } else { self.rng.usize(1..=most) });
        self.place_of(shape)
    }

    fn place_apart_from(&mut self, other: Place) -> Place {
        std::iter::repeat_with(|| self.place())
            .find(|place| place.grid != other.grid || !place.rect.overlaps(&other.rect))
            .unwrap()
    }

    fn task(&mut self) -> Work {
        let to = self.place();
        let from = [(); 2].map(|()| self.place_apart_from(to));
        Work::Task {
            from,
            to,
            keeps: self.rng.bool(),
            blocking: self.rng.u8(..40) == 0,
            fate: self.fate(),
        }
    }

    fn work(&mut self) -> Work {
        match self.rng.u8(..10) {
            0..6 => self.task(),
            6..9 => {
                let (to, fixed, fate) = (self.place(), self.place().rect, self.fate());
                let rng = &mut self.rng;
                let (margin, axis) = ([rng.usize(..3), rng.usize(..3)], rng.usize(..2));
                let mappers = [
                    Mapper::OneToOne,
                    Mapper::Neighborhood(margin),
                    Mapper::Slice(axis),
                    Mapper::All,
                    Mapper::Fixed(fixed),
                    Mapper::Transposed,
                ];
                let (from, mapper) =
                    ((to.grid + rng.usize(1..GRIDS)) % GRIDS, rng.choice(mappers).unwrap());
                let portable = (!fate.fails && rng.u8(..4) > 0).then(|| rng.bool());
                Work::Kernel {
                    portable,
                    from,
                    mapper,
                    to,
                    keeps: rng.bool(),
                    chunks: rng.usize(1..20),
                    totals: rng.bool(),
                    fate,
                }
            }
            _ => {
                let shape = [self.rng.usize(1..5); 2];
                let (from, first) = ([(); 3].map(|()| self.place_of(shape)), self.place_of(shape));
                let second = Place { grid: (first.grid + 1) % GRIDS, ..self.place_of(shape) };
                Work::Ops { from, to: [first, second] }
            }
        }
    }

    fn step(&mut self) -> Step {
        match self.rng.u8(..100) {
            0..72 => Step::Work(self.work()),
            72..80 => Step::Pin(self.rng.u8(..8)),
            80..87 => Step::Upload(self.place(), self.rng.u8(..250).into()),
            87..90 => Step::Read(self.place()),
            90..95 => Step::Fence(self.place()),
            95..97 => Step::TakeTotal,
            97..98 => Step::Replace(self.rng.usize(..GRIDS)),
            _ => Step::Replay {
                body: (0..self.rng.usize(..6)).map(|_| self.work()).collect(),
                times: self.rng.usize(..4),
            },
        }
    }

    /// A long run of the smallest tasks, which makes the window stream.
    fn flurry(&mut self) -> Step {
        let (to, nothing) = (self.place_of([1, 1]), self.place_of([0, 0]));
        let fate = Fate { fails: false, spins: 0, ..self.fate() };
        let task = Work::Task { from: [nothing; 2], to, keeps: true, blocking: false, fate };
        Step::Replay { body: vec![task; 4], times: self.rng.usize(100..600) }
    }

    pub fn program(mut self) -> Vec<Step> {
        let len = self.rng.usize(1..300);
        let mut steps: Vec<_> = (0..len)
            .map(|_| if self.rng.u8(..200) == 0 { self.flurry() } else { self.step() })
            .collect();
        steps.extend((0..GRIDS).flat_map(|grid| {
            (0..SIDE).map(move |y| Step::Read(Place { grid, rect: [y..y + 1, 0..SIDE].into() }))
        }));
        steps.push(Step::TakeTotal);
        steps
    }
}

/// What a program lets its caller see. A failure is told by its closure's id.
#[derive(Debug, Default, PartialEq)]
pub struct Transcript {
    pub reads: Vec<Result<Vec<f32>, usize>>,
    pub fences: Vec<Result<Vec<f32>, usize>>,
    /// The failures that only `finish` reported, in order.
    pub unseen: Vec<usize>,
}
