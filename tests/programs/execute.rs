//! Runs a program on a queue.

use crate::portable::{self, KERNELS};
use crate::program::{Fate, GRIDS, Mapper, Place, SIDE, Step, Transcript, Work, digest};
use hairspring::{
    Buffer, Error, Fence, Part, Queue, Recorder, Rect, Result, View, ViewMut,
    kernel::{Accumulator, Sum},
    ops::Graph,
};

struct Data {
    grids: Vec<Buffer<f32, 2>>,
    total: Buffer<f64>,
}

impl Data {
    fn at(&self, Place { grid, rect }: Place) -> Part<'_, f32, 2> {
        self.grids[grid].at(rect)
    }

    fn ops<'g>(&'g self, g: &Graph<'g, '_>, [a, b, c]: [Place; 3], to: [Place; 2]) {
        let product = g.get(self.at(a)).matmul(self.at(b));
        let flipped = g.get(self.at(c)).flip(0);
        g.set(self.at(to[0]), (product / 1024.0).floor().minimum(250.0));
        g.set(self.at(to[1]), flipped);
    }
}

impl Fate {
    fn meet(self) -> Result<(), String> {
        (0..self.spins).for_each(|_| std::hint::spin_loop());
        let message = || format!("closure {}", self.id);
        match (self.fails, self.by_panic) {
            (false, _) => Ok(()),
            (true, false) => Err(message()),
            // Unlike `panic!`, this prints nothing.
            (true, true) => std::panic::resume_unwind(Box::new(message())),
        }
    }
}

/// Stands for the id of a closure, when a device has failed.
pub const DEVICE_FAULT: usize = usize::MAX;

fn id_of(error: &Error) -> usize {
    let text = error.to_string();
    if text.contains("failed: simulated") {
        return DEVICE_FAULT;
    }
    let id = text.split_once("closure ").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
    id.unwrap_or_else(|| panic!("not the failure of a closure: {error}"))
}

fn task(
    from: [View<'_, f32, 2>; 2],
    mut to: ViewMut<'_, f32, 2>,
    keeps: bool,
    fate: Fate,
) -> Result<(), String> {
    let input = from.iter().flat_map(View::rows).flatten().copied().fold(0.0, digest);
    to.rows_mut().flatten().for_each(|cell| *cell = digest(if keeps { *cell } else { 0.0 }, input));
    fate.meet()
}

/// Returns the sum of what it wrote.
fn chunk(
    chunk: Rect<2>,
    from: &View<'_, f32, 2>,
    mut to: ViewMut<'_, f32, 2>,
    mapper: Mapper,
    keeps: bool,
) -> f64 {
    let update = |index @ [y, x]: [usize; 2]| {
        let input = mapper.of([y..y + 1, x..x + 1].into()).indices().map(|index| from[index]);
        to[index] = input.fold(if keeps { to[index] } else { 0.0 }, digest);
        f64::from(to[index])
    };
    chunk.indices().map(update).sum()
}

type Views<'t> = (View<'t, f32, 2>, ViewMut<'t, f32, 2>, Accumulator<'t, f64, Sum>);

/// Evaluates `$then` with `$name` bound to one of several values, which differ in type.
macro_rules! either {
    ($name:ident = match $subject:expr; $($pattern:pat => $value:expr),+; $then:expr) => {
        match $subject {
            $($pattern => {
                let $name = $value;
                $then
            })+
        }
    };
}

/// Gives `$work` to a queue or a recorder, whose closures differ by `$argument`.
macro_rules! submit {
    ($target:expr, $data:expr, $work:expr $(, $argument:pat)?) => {
        match $work {
            Work::Task { from, to, keeps, fate, .. } => {
                let from = from.map(|place| $data.at(place).read());
                either!(to = match keeps; true => $data.at(to).write(), false => $data.at(to).overwrite();
                    $target.task((from, to), move |(from, to) $(, $argument)?| task(from, to, keeps, fate)))
            }
            Work::Kernel { from, mapper, to, keeps, chunks, totals, portable, fate } => {
                let (range, from, to) = (to.rect, &$data.grids[from], &$data.grids[to.grid]);
                let total = $data.total.at(0..usize::from(totals)).write().reduce(Sum);
                let args = portable::args(mapper, keeps);
                $(let args = move |$argument| args;)?
                if let (Some(is_tiled), false, true, Mapper::Neighborhood(margin)) = (portable, totals, keeps, mapper) {
                    let launch = $target.kernel(range, (from.read().neighborhood(margin), to.write()));
                    return if is_tiled { launch.tiled() } else { launch }.chunks(chunks).run_anywhere(
                        &KERNELS[0], args, move |rect, (from, to) $(, $argument)?| _ = chunk(rect, &from, to, mapper, keeps));
                }
                either!(to = match keeps; true => to.write(), false => to.overwrite();
                    either!(from = match mapper;
                        Mapper::OneToOne => from.read(),
                        Mapper::Neighborhood(margin) => from.read().neighborhood(margin),
                        Mapper::Slice(axis) => from.read().slice(axis),
                        Mapper::All => from.read().all(),
                        Mapper::Fixed(rect) => from.at(rect).read(),
                        Mapper::Transposed => from.read().map(move |chunk| mapper.of(chunk));
                        {
                            let launch = $target.kernel(range, (from, to, total)).chunks(chunks);
                            let body = move |rect, (from, to, mut total): Views<'_> $(, $argument)?| {
                                let sum = chunk(rect, &from, to, mapper, keeps);
                                totals.then(|| total.add(sum));
                                fate.meet()
                            };
                            match portable {
                                Some(true) => launch.tiled().run_anywhere(&KERNELS[1], args, body),
                                Some(false) => launch.run_anywhere(&KERNELS[1], args, body),
                                None => launch.run(body),
                            }
                        }))
            }
            Work::Ops { from, to } => $target.ops(|g| $data.ops(g, from, to)),
        }
    };
}

fn submit(q: &mut Queue, data: &Data, work: Work) -> Result {
    submit!(q, data, work)
}

fn record(r: &mut Recorder<'_, ()>, data: &Data, work: Work) -> Result {
    submit!(r, data, work, ())
}

pub fn execute(q: &mut Queue, program: &[Step]) -> Result<Transcript> {
    let grids = (0..GRIDS).map(|_| q.buffer([SIDE; 2])).collect::<Result<_>>()?;
    let mut data = Data { grids, total: q.buffer(1)? };
    let (mut reads, mut fences) = (Vec::new(), Vec::new());
    for step in program {
        match *step {
            Step::Work(Work::Task { from, to, keeps: true, blocking: true, fate }) => {
                let accesses = (from.map(|place| data.at(place).read()), data.at(to).write());
                q.blocking_task(accesses, move |(from, to)| task(from, to, true, fate))?;
            }
            Step::Work(work) => submit(q, &data, work)?,
            Step::Replay { ref body, times } => {
                let recording =
                    q.record(|r| body.iter().try_for_each(|&work| record(r, &data, work)))?;
                (0..times).try_for_each(|_| q.replay(&recording, ()))?;
            }
            Step::Upload(place, value) => {
                q.upload(data.at(place), &vec![value; place.rect.len()])?
            }
            Step::Read(place) => reads.push(q.read(data.at(place))),
            Step::Fence(place) => fences.push(q.fence(data.at(place))?),
            Step::TakeTotal => {
                reads.push(q.call(data.total.read(), |total| vec![total[0] as f32]));
                q.upload(&data.total, &[0.0])?;
            }
            Step::Pin(choice) => q.pin(match (choice, q.runtime().devices().len() as u8) {
                (0, _) | (_, 0) => hairspring::Place::Cpu,
                (1..5, count) => hairspring::Place::Device(choice % count),
                _ => hairspring::Place::Devices,
            })?,
            Step::Replace(grid) => data.grids[grid] = q.buffer([SIDE; 2])?,
        }
    }
    let told = |result: Result<Vec<f32>>| result.map_err(|error| id_of(&error));
    let fences = fences
        .into_iter()
        .map(Fence::wait)
        .map(|result| told(result.map(|values| values.to_vec())))
        .collect();
    let unseen = q
        .finish()
        .err()
        .map(|first| [&first].into_iter().chain(first.others()).map(id_of).collect());
    Ok(Transcript {
        reads: reads.into_iter().map(told).collect(),
        fences,
        unseen: unseen.unwrap_or_default(),
    })
}
