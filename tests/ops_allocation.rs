//! What blocks of ops allocate, on any thread. It is one test, so that no other disturbs the count.

#[path = "../examples/lstm/model.rs"]
mod lstm;
#[path = "../examples/vad/model.rs"]
mod vad;
#[path = "ops/weights.rs"]
mod weights;

use anyhow::Result;
use hairspring::{
    Buffer, Device, Kernel, Place, Runtime,
    device::Costs,
    kernel::Sum,
    ops::{Graph, Value},
};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use std::alloc::System;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

/// The allocations in rounds `10..60`, after the first ten.
fn once_warm(mut round: impl FnMut(usize) -> hairspring::Result) -> Result<usize> {
    (0..10).try_for_each(&mut round)?;
    let region = Region::new(ALLOCATOR);
    (10..60).try_for_each(&mut round)?;
    Ok(region.change().allocations + region.change().reallocations)
}

fn bytes_in_use() -> usize {
    ALLOCATOR.stats().bytes_allocated - ALLOCATOR.stats().bytes_deallocated
}

type Block = for<'g> fn(&'g Graph<'g, '_>, &'g Buffer<f32, 2>);

/// Each has hundreds of temporaries, and leaves ones as they are.
const LONG_BLOCKS: [(&str, Block); 8] = [
    ("pads", |g, x| {
        g.set(x, (0..200).fold(g.get(x), |x, _| x.pad(1, [1, 0], 1.0).slice(1, ..1024) * x));
    }),
    ("softmaxes", |g, x| {
        let term = |n| (g.get(x) + n as f32).softmax(1) * 4.0;
        g.set(x, (1..256).fold(term(0), |sum, n| sum + term(n)));
    }),
    ("rows that are set", |g, x| {
        (0..256).for_each(|y| g.set(x.at((y, ..)), 2.0));
        g.set(x, g.get(x) * 0.5);
    }),
    ("columns that are updated", |g, x| {
        (0..128).for_each(|j| g.set(x.at((.., j)), g.get(x.at((.., j))).square()));
    }),
    ("a row that is set after each step", |g, x| {
        first_rows(g.get(x)).zip(0..).for_each(|(row, y)| g.set(x.at((y, ..)), row));
    }),
    ("those rows, read back", |g, x| {
        first_rows(g.get(x)).zip(0..).for_each(|(row, y)| g.set(x.at((y, ..)), row));
        g.set(x, g.get(x).sqrt());
    }),
    ("a matrix product of each step", |g, x| {
        let states = std::iter::successors(Some(g.get(x)), |state| Some(state.sqrt()));
        for (y, state) in states.skip(1).take(256).enumerate() {
            g.set(x.at((y, ..)), g.get(x).slice(0, 255..).slice(1, ..256).matmul(state) / 256.0);
        }
    }),
    ("a product of those rows", |g, x| {
        g.set(x, first_rows(g.get(x)).reduce(|product, row| product * row).unwrap());
    }),
];

/// Whether a runtime has to plan a small block anew after it has been given `block`.
fn evicts_other_plans(rt: &Runtime, block: Block) -> Result<bool> {
    let (mut q, mut other) = (rt.queue(), rt.queue());
    let (x, y) = (q.buffer::<f32, 2>([600, 1])?, other.buffer::<f32, 2>([600, 1])?);
    let small: Block = |g, x| g.set(x, 1.0);
    q.ops(|g| small(g, &x))?;
    let _ = q.ops(|g| block(g, &x));
    q.finish()?;
    let region = Region::new(ALLOCATOR);
    other.ops(|g| small(g, &y))?;
    Ok(region.change().allocations > 0)
}

/// A small part of each of many large temporaries.
fn first_rows(ones: Value<'_>) -> impl Iterator<Item = Value<'_>> {
    let steps = std::iter::successors(Some(ones), |state| Some(state.softmax(1) * 1024.0));
    steps.skip(1).take(256).map(|state| state.slice(0, ..1))
}

#[test]
fn warm_loops_allocate_nothing_and_layouts_go_with_their_buffers() -> Result<()> {
    // With no device given, a slow machine would start to look for a GPU halfway, and that allocates.
    let costs =
        Costs { launch: 1e9, round_trip: 1e9, copying: 1.0, bandwidth: 1.0, arithmetic: 1.0 };
    let runtime = || Runtime::builder().devices([Device::dry().with_costs(costs)]).build();
    let rt = runtime()?;
    let mut q = rt.queue();

    let (problem, mut state) = (lstm::Problem::new(128, 30), [0.0; 128]);
    let model = lstm::Lstm::new(&rt, &mut q, &problem)?;
    assert_eq!(once_warm(|_| model.run(&mut q, &mut state))?, 0, "lstm");
    assert!(lstm::error(&state, &problem.expected()) < 1e-6);

    let weights = vad::Weights::load(&rt, &weights::file(&weights::made_up()))?;
    let (stream, mut probability) = (vad::Stream::new(&mut q)?, [0.0]);
    let hear = |round| {
        stream.submit(&mut q, &weights, &[round as f32 / 100.0; 512])?;
        q.read_into(&stream.probability, &mut probability)
    };
    assert_eq!(once_warm(hear)?, 0, "vad");
    assert!(0.0 < probability[0] && probability[0] < 1.0);

    for count in [1, 4] {
        let builder = Runtime::builder().devices((0..count).map(|_| Device::dry()));
        let q = &mut builder.place(Place::Devices).workers(0).build()?.queue();
        let (model, stencil) = (lstm::Lstm::new(&q.runtime().clone(), q, &problem)?, Kernel::new());
        let (grids, total) =
            ([q.buffer::<f32, 2>([64; 2])?, q.buffer([64; 2])?], q.buffer::<f32, 1>(1)?);
        let replay = model.record(q)?;
        let step = |round: usize| {
            let (from, to) = (&grids[round % 2], &grids[1 - round % 2]);
            q.kernel([64; 2], (from.read().neighborhood([1, 1]), to.write()))
                .launch(&stencil, ())?;
            q.kernel([64; 2], (to.read(), total.overwrite().reduce(Sum))).launch(&stencil, ())?;
            q.upload(to.at([5..6, 0..64]), &[1.0; 64])?;
            q.read_into(&total, &mut [0.0])?;
            model.run(q, &mut state)?;
            replay(q, &mut state)
        };
        assert_eq!(once_warm(step)?, 0, "{count} devices");
    }

    // Planning allocates, so these also show that one plan serves every round.
    let rows = q.buffer::<f32, 2>([61, 50_000])?;
    let advance = |round| {
        let row = |index: usize| rows.at([index..index + 1, 0..50_000]);
        q.ops(|g| g.set(row(round + 1), (g.get(row(round)) + round as f32).softmax(1)))?;
        q.finish()
    };
    assert_eq!(once_warm(advance)?, 0, "changing scalars, moving boxes and a large temporary");

    let mut queues = (0..60)
        .map(|_| rt.queue())
        .map(|q| Ok((q.buffer::<f32, 1>(9)?, q)))
        .collect::<Result<Vec<_>>>()?;
    let first_block = |round: usize| {
        let (x, q) = &mut queues[round];
        q.ops(|g| g.set(&*x, g.get(&*x).exp()))?;
        q.finish()
    };
    assert_eq!(once_warm(first_block)?, 0, "a new queue's first block");

    let (x, before) = (q.buffer::<f32, 1>(1000)?, bytes_in_use());
    let megabytes = || bytes_in_use().abs_diff(before) / 1_000_000;
    let frozen = rt.frozen([1000, 1000], &vec![0.0; 1_000_000])?;
    for _ in 0..3 {
        q.ops(|g| g.set(&x, g.get(&x).matmul(g.get(&frozen).transpose())))?;
    }
    assert_eq!(megabytes(), 8, "the buffer and one layout");
    drop(frozen);
    q.finish()?;
    assert_eq!(megabytes(), 0);

    for (name, block) in LONG_BLOCKS {
        let (mut q, before) = (runtime()?.queue(), bytes_in_use());
        let x = q.buffer_from([256, 1024], &vec![1.0; 1 << 18])?;
        q.ops(|g| block(g, &x))?;
        assert!(q.read(&x)?.iter().all(|&x| x == 1.0), "{name}");
        let mebibytes = (bytes_in_use() - before) >> 20;
        assert!(mebibytes < 80, "{name} take {mebibytes} MiB");
    }

    let too_large: Block = |g, x| {
        let long = (0..1 << 16).fold(g.get(1.0), |it, _| it.reshape([1]));
        (0..600).for_each(|y| g.set(x.at((y, ..)), long));
    };
    assert!(!evicts_other_plans(&runtime()?, too_large)?, "a block that is refused");
    let many_pieces: Block = |g, x| {
        for y in 0..300 {
            g.set(x.at((y, ..)), g.get(x.at((..y, ..))).sum(0));
        }
    };
    assert!(evicts_other_plans(&runtime()?, many_pieces)?, "few ops, but a large plan");

    for (at_once, mebibytes) in [(3, 30), (2, 65)] {
        let mut q = rt.queue();
        let (small, large) = (q.buffer::<u8, 1>(4)?, q.buffer::<u8, 1>(mebibytes << 20)?);
        let mut held = Vec::with_capacity(at_once);
        let fences = |_| {
            (0..at_once).try_for_each(|_| q.fence(&small).map(|fence| held.push(fence)))?;
            q.finish()?;
            held.clear();
            drop(q.fence(&large)?);
            q.finish()
        };
        assert_eq!(once_warm(fences)?, 0, "{at_once} small fences, and one of {mebibytes} MiB");
    }

    let (large, before) = (q.buffer::<u8, 1>(4 << 20)?, bytes_in_use());
    drop((0..40).map(|_| q.fence(&large)).collect::<Result<Vec<_>, _>>()?);
    q.finish()?;
    assert!(bytes_in_use() < before + (64 << 20), "a queue keeps only so much for later fences");

    let (other, before) = (runtime()?, bytes_in_use());
    let mut q = other.queue();
    let x = q.buffer::<f32, 1>(1)?;
    for _ in 0..5 {
        q.ops(|g| g.set(&x, g.get(&x).broadcast([1 << 20]).softmax(0).sum(0)))?;
    }
    drop((q, x, other));
    assert!(bytes_in_use() <= before, "plans and their temporaries go with their runtime");
    Ok(())
}
