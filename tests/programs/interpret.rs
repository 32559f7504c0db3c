//! What a program must do: its steps one by one, element by element.

use crate::program::{Fate, GRIDS, Place, SIDE, Step, Transcript, Work, digest};
use hairspring::Rect;

/// A failure's place among all failures, and its closure's id.
type Failure = (usize, usize);
type Cell = Result<f32, Failure>;

struct Machine {
    grids: [[[Cell; SIDE]; SIDE]; GRIDS],
    total: Result<f64, Failure>,
    /// Each failure, and whether a read or a fence has reported it.
    failures: Vec<(Failure, bool)>,
    transcript: Transcript,
}

pub fn interpret(program: &[Step]) -> Transcript {
    let mut machine = Machine {
        grids: [[[Ok(0.0); SIDE]; SIDE]; GRIDS],
        total: Ok(0.0),
        failures: Vec::new(),
        transcript: Transcript::default(),
    };
    program.iter().for_each(|step| machine.step(step));
    let unseen =
        machine.failures.iter().filter(|(_, seen)| !seen).map(|((_, id), _)| *id).collect();
    Transcript { unseen, ..machine.transcript }
}

impl Machine {
    fn cells(&self, Place { grid, rect }: Place) -> impl Iterator<Item = Cell> {
        rect.indices().map(move |[y, x]| self.grids[grid][y][x])
    }

    fn first_failure(&self, places: &[Place]) -> Option<Failure> {
        places.iter().flat_map(|&place| self.cells(place)).filter_map(Result::err).min()
    }

    fn values(&self, place: Place) -> Result<Vec<f32>, Failure> {
        self.first_failure(&[place]).map_or_else(|| self.cells(place).collect(), Err)
    }

    fn set(&mut self, Place { grid, rect }: Place, values: Result<Vec<f32>, Failure>) {
        for (index, [y, x]) in rect.indices().enumerate() {
            self.grids[grid][y][x] =
                values.as_ref().map(|values| values[index]).map_err(|&failure| failure);
        }
    }

    /// The failure that a closure inherits or causes, if any.
    fn attempt(&mut self, inherited: Option<Failure>, fate: Fate) -> Result<(), Failure> {
        if inherited.is_none() && fate.fails {
            let failure = (self.failures.len(), fate.id);
            self.failures.push((failure, false));
            return Err(failure);
        }
        inherited.map_or(Ok(()), Err)
    }

    fn see(&mut self, values: Result<Vec<f32>, Failure>) -> Result<Vec<f32>, usize> {
        values.map_err(|(place, id)| {
            self.failures[place].1 = true;
            id
        })
    }

    fn step(&mut self, step: &Step) {
        match *step {
            Step::Work(work) => self.work(work),
            Step::Replay { ref body, times } => {
                body.repeat(times).into_iter().for_each(|work| self.work(work))
            }
            Step::Upload(place, value) => self.set(place, Ok(vec![value; place.rect.len()])),
            Step::Read(place) => {
                let seen = self.see(self.values(place));
                self.transcript.reads.push(seen);
            }
            Step::Fence(place) => {
                let seen = self.see(self.values(place));
                self.transcript.fences.push(seen);
            }
            Step::TakeTotal => {
                let total = std::mem::replace(&mut self.total, Ok(0.0));
                let seen = self.see(total.map(|total| vec![total as f32]));
                self.transcript.reads.push(seen);
            }
            Step::Replace(grid) => self.grids[grid] = [[Ok(0.0); SIDE]; SIDE],
            Step::Pin(_) => {}
        }
    }

    /// The old value of each element of `to`, or zeros if it is overwritten.
    fn kept(&self, to: Place, keeps: bool) -> impl Iterator<Item = f32> {
        self.cells(to).map(move |old| if keeps { old.unwrap() } else { 0.0 })
    }

    fn work(&mut self, work: Work) {
        match work {
            Work::Task { from, to, keeps, fate, .. } => {
                let inherited =
                    self.first_failure(&[from[0], from[1], to][..2 + usize::from(keeps)]);
                let values = self.attempt(inherited, fate).map(|()| {
                    let input = from
                        .iter()
                        .flat_map(|&place| self.cells(place))
                        .flatten()
                        .fold(0.0, digest);
                    self.kept(to, keeps).map(|old| digest(old, input)).collect()
                });
                self.set(to, values);
            }
            // With no chunks it touches nothing but the total, which it leaves as it is.
            Work::Kernel { to, .. } if to.rect.is_empty() => {}
            Work::Kernel { from, mapper, to, keeps, totals, fate, .. } => {
                let source = |rect| Place { grid: from, rect: mapper.of(rect) };
                let inherited =
                    self.first_failure(&[source(to.rect), to][..1 + usize::from(keeps)]);
                let inherited =
                    inherited.into_iter().chain(self.total.err().filter(|_| totals)).min();
                let values = self.attempt(inherited, fate).map(|()| {
                    let input = |[y, x]: [usize; 2]| {
                        self.cells(source(Rect::from([y..y + 1, x..x + 1]))).flatten()
                    };
                    let olds = to.rect.indices().zip(self.kept(to, keeps));
                    olds.map(|(index, old)| input(index).fold(old, digest)).collect::<Vec<_>>()
                });
                if totals {
                    let sum =
                        values.clone().map(|values| values.into_iter().map(f64::from).sum::<f64>());
                    self.total = sum.and_then(|sum| Ok(self.total? + sum));
                }
                self.set(to, values);
            }
            Work::Ops { from: [a, b, c], to } => {
                let side = a.rect.shape()[0];
                let product = self.first_failure(&[a, b]).map_or(Ok(()), Err).and_then(|()| {
                    let (a, b) = (self.values(a)?, self.values(b)?);
                    let element = |[y, x]: [usize; 2]| {
                        (0..side).map(|k| a[y * side + k] * b[k * side + x]).sum::<f32>()
                    };
                    Ok(Rect::of_shape([side; 2])
                        .indices()
                        .map(|index| (element(index) / 1024.0).floor().min(250.0))
                        .collect())
                });
                let flipped = self.values(c).map(|c| c.rchunks(side).flatten().copied().collect());
                self.set(to[0], product);
                self.set(to[1], flipped);
            }
        }
    }
}
