//! Questions to the planned graph, with no device present.

use crate::rig::{Stencil, add};
use hairspring::{
    Kernel, Place, Queue, Rect, Result, Runtime,
    device::{Graph, Kind, Memory, Node},
    kernel::Sum,
};

const SIDE: usize = 258;

/// With no workers, tasks are planned in order.
fn dry(devices: u8) -> Queue {
    Runtime::builder().workers(0).dry_run(devices).build().unwrap().queue()
}

/// The nodes of one kind, with their places.
fn all(graph: &Graph, kind: fn(Kind) -> bool) -> Vec<(usize, &Node)> {
    graph.nodes().iter().enumerate().filter(|(_, node)| kind(node.kind)).collect()
}

fn copies(graph: &Graph) -> Vec<(usize, &Node)> {
    all(graph, |kind| matches!(kind, Kind::Copy { .. }))
}

fn kinds(graph: &Graph) -> Vec<Kind> {
    graph.nodes().iter().map(|node| node.kind).collect()
}

/// The graph of some steps of a stencil that has warmed up.
fn stencil(devices: u8, is_tiled: bool, steps: usize) -> Result<Graph> {
    let q = &mut dry(devices);
    let mut stencil = Stencil::new(q, SIDE)?;
    (0..2).try_for_each(|_| stencil.step(q, is_tiled))?;
    q.graph()?;
    (0..steps).try_for_each(|_| stencil.step(q, is_tiled))?;
    q.graph()
}

#[test]
fn a_warm_stencil_copies_only_halos_and_allocates_nothing() -> Result {
    let inside = SIDE - 2;
    for (devices, is_tiled, halo) in
        [(1, false, 0), (2, false, 2 * inside), (4, false, 6 * inside), (4, true, 4 * inside + 4)]
    {
        let graph = stencil(devices, is_tiled, 10)?;
        let bytes: usize = copies(&graph).iter().map(|(_, copy)| copy.bytes).sum();
        assert_eq!(bytes, 10 * halo * 4, "{devices} devices");
        let is_expected =
            |kind| matches!(kind, Kind::Kernel | Kind::Copy { from: Memory::Device(_) });
        assert!(kinds(&graph).into_iter().all(is_expected));
    }
    Ok(())
}

#[test]
fn halo_copies_overlap_with_the_inside_of_each_share() -> Result {
    let graph = stencil(4, false, 3)?;
    let kernels = all(&graph, |kind| kind == Kind::Kernel);
    let (insides, edges): (Vec<_>, Vec<_>) =
        kernels.iter().partition(|(_, it)| it.rect.shape()[1] > 1);
    assert_eq!((insides.len(), edges.len()), (12, 18));
    // The copies for the last step wait for edges of the step before, and not for its insides.
    for (copy, _) in &copies(&graph)[12..] {
        assert!(edges[6..12].iter().any(|&&(edge, _)| graph.waits_for(*copy, edge)));
        assert!(!insides[4..].iter().any(|&&(inside, _)| graph.waits_for(*copy, inside)));
        assert!(edges[12..].iter().any(|&&(edge, _)| graph.waits_for(edge, *copy)));
    }
    Ok(())
}

#[test]
fn a_device_holds_only_what_it_touches() -> Result {
    let q = &mut dry(4);
    let mut stencil = Stencil::new(q, SIDE)?;
    (0..4).try_for_each(|_| stencil.step(q, false))?;
    let graph = q.graph()?;
    let most = all(&graph, |kind| kind == Kind::Allocate).iter().map(|(_, it)| it.bytes).max();
    assert_eq!(most, Some((64 + 2) * SIDE * 4));

    let (row, add) = (q.buffer::<f32, 1>(1 << 20)?, add());
    for part in [0..100, (1 << 20) - 100..1 << 20] {
        q.on(Place::Device(0))?.kernel(part, row.write()).launch(&add, 1.0_f32)?;
    }
    let graph = q.graph()?;
    assert!(
        all(&graph, |kind| kind == Kind::Allocate).iter().map(|(_, it)| it.bytes).eq([400, 400])
    );
    Ok(())
}

#[test]
fn a_region_that_grows_step_by_step_is_seldom_moved() -> Result {
    for is_whole in [false, true] {
        let q = &mut dry(1);
        let rows = q.buffer::<f32, 2>([4000, 64])?;
        for row in 0..4000 {
            let part = rows.at([if is_whole { 0 } else { row }..row + 1, 0..64]);
            q.ops(|g| g.set(part, 1.0))?;
        }
        let graph = q.graph()?;
        let (allocations, frees) =
            (all(&graph, |it| it == Kind::Allocate), all(&graph, |it| it == Kind::Free));
        assert!(
            allocations.len() <= 22 && frees.len() == allocations.len() - 1,
            "{}",
            allocations.len()
        );
        let moved: usize = copies(&graph).iter().map(|(_, copy)| copy.bytes).sum();
        assert!(moved <= 3 * 4 * rows.len());
    }
    Ok(())
}

#[test]
fn only_missing_boxes_move() -> Result {
    let q = &mut dry(1);
    let (x, y) = (q.buffer::<f32, 2>([8, 100])?, q.buffer::<f32, 2>([8, 100])?);
    let moved = |q: &mut Queue| -> Result<Vec<_>> {
        Ok(copies(&q.graph()?).iter().map(|(_, it)| (it.memory, Rect::from_3d(&it.rect))).collect())
    };
    let double = |q: &mut Queue| q.ops(|g| g.set(&y, g.get(&x) * 2.0));
    double(q)?;
    assert_eq!(moved(q)?, [(Memory::Device(0), [0..8, 0..100].into())]);
    q.read(&x)?;
    double(q)?;
    assert_eq!(moved(q)?, []);
    q.upload(x.at([2..4, 10..12]), &[1.0; 4])?;
    double(q)?;
    assert_eq!(moved(q)?, [(Memory::Device(0), [2..4, 10..12].into())]);
    q.read(y.at([0..8, 0..50]))?;
    q.read(&y)?;
    assert_eq!(
        moved(q)?,
        [(Memory::Host, [0..8, 0..50].into()), (Memory::Host, [0..8, 50..100].into())]
    );
    Ok(())
}

#[test]
fn each_kind_of_instruction_waits_for_what_it_needs_and_no_more() -> Result {
    let q = &mut dry(1);
    let (a, b) = (q.buffer::<f32, 1>(4)?, q.buffer::<f32, 1>(4)?);
    q.named("first").ops(|g| g.set(&a, 1.0))?;
    q.named("second").ops(|g| g.set(&b, 2.0))?;
    q.named("closure").task(a.write(), |_| ())?;
    q.finish()?;
    q.read(&b)?;
    drop(b);
    let (graph, from) = (q.graph()?, Memory::Device(0));
    let (allocate, kernel, copy) = (Kind::Allocate, Kind::Kernel, Kind::Copy { from });
    let expected = [
        allocate,
        kernel,
        allocate,
        kernel,
        copy,
        Kind::HostTask,
        copy,
        Kind::Fence,
        Kind::Destroy,
    ];
    assert_eq!(kinds(&graph), expected);
    assert_eq!(graph.nodes()[5].task, "task `closure`");
    assert!(graph.waits_for(5, 1) && graph.waits_for(7, 3));
    assert!(!graph.waits_for(3, 1) && !graph.waits_for(5, 3) && !graph.waits_for(7, 1));
    Ok(())
}

#[test]
fn a_reduction_stays_on_one_device_and_is_combined_across_several() -> Result {
    for devices in [1, 3] {
        let q = &mut dry(devices);
        let (values, total) = (q.buffer::<f32, 1>(3000)?, q.buffer::<f32, 1>(1)?);
        q.kernel(3000, (values.read(), total.overwrite().reduce(Sum)))
            .launch(&Kernel::new(), ())?;
        let graph = q.graph()?;
        let (kernels, reduces) =
            (all(&graph, |it| it == Kind::Kernel), all(&graph, |it| it == Kind::Reduce));
        assert_eq!((kernels.len(), reduces.len()), (devices.into(), usize::from(devices > 1)));
        assert!(
            reduces
                .iter()
                .all(|(sum, _)| kernels.iter().all(|(part, _)| graph.waits_for(*sum, *part)))
        );
    }
    Ok(())
}

#[test]
fn launch_options_decide_the_pieces() -> Result {
    let q = &mut dry(4);
    let grid = q.buffer::<f32, 2>([100, 60])?;
    let kernel = Kernel::new();
    let shapes = |q: &mut Queue| -> Result<Vec<_>> {
        let graph = q.graph()?;
        Ok(all(&graph, |it| it == Kind::Kernel)
            .iter()
            .map(|(_, it)| Rect::from_3d(&it.rect).shape())
            .collect())
    };
    q.kernel([100, 60], grid.write()).launch(&kernel, ())?;
    assert_eq!(shapes(q)?, [[25, 60]; 4]);
    q.kernel([100, 60], grid.write()).tiled().launch(&kernel, ())?;
    assert_eq!(shapes(q)?, [[50, 30]; 4]);
    q.kernel([100, 60], grid.write()).granularity([32, 1]).launch(&kernel, ())?;
    assert_eq!(shapes(q)?, [[32, 60], [32, 60], [32, 60], [4, 60]]);
    q.kernel([100, 60], grid.write()).chunks(1).launch(&kernel, ())?;
    assert_eq!(shapes(q)?, [[100, 60]]);
    // Tiles of whole rows would write the same elements.
    q.kernel([100, 60], grid.write().slice(1)).tiled().launch(&kernel, ())?;
    assert_eq!(shapes(q)?, [[25, 60]; 4]);
    Ok(())
}

#[test]
fn a_queue_that_stays_on_the_cpu_plans_nothing_but_its_tasks() -> Result {
    let q = &mut dry(2);
    q.pin(Place::Cpu)?;
    let x = q.buffer::<f32, 1>(1 << 20)?;
    q.ops(|g| g.set(&x, 1.0))?;
    assert_eq!(q.read(x.at(0..1))?, [1.0]);
    assert_eq!(kinds(&q.graph()?), [Kind::HostTask, Kind::Fence]);
    Ok(())
}

#[test]
fn a_block_that_writes_part_of_what_it_reads_waits_for_an_earlier_reader() -> Result {
    let q = &mut dry(1);
    let (x, y) = (q.buffer::<f32, 1>(8)?, q.buffer::<f32, 1>(8)?);
    let (z, part) = (q.buffer::<f32, 1>(8)?, q.buffer::<f32, 1>(4)?);
    q.ops(|g| g.set(&y, g.get(&x) + 1.0))?;
    q.ops(|g| {
        g.set(&z, g.get(&x) + 1.0);
        g.set(x.at(0..4), g.get(&part) + 1.0)
    })?;
    let graph = q.graph()?;
    let blocks = all(&graph, |kind| kind == Kind::Kernel);
    assert!(blocks[1].1.after.contains(&blocks[0].0), "{blocks:?}");
    Ok(())
}

#[test]
fn a_dry_run_for_no_devices_runs_on_the_cpu() -> Result {
    let mut q = dry(0);
    let row = q.buffer::<f32, 1>(4)?;
    q.ops(|g| g.set(&row, g.get(&row) + 1.0))?;
    assert_eq!(q.read(&row)?, [1.0; 4]);
    assert!(copies(&q.graph()?).is_empty());
    Ok(())
}

#[test]
fn each_of_many_tiles_waits_for_its_own_writer() -> Result {
    let (q, add) = (&mut dry(1), add());
    let x = q.buffer::<f32, 1>(200)?;
    q.kernel(200, x.write()).launch(&add, 1.0_f32)?;
    q.graph()?;
    (0..200).chain([0]).try_for_each(|i| q.kernel(i..i + 1, x.write()).launch(&add, 1.0_f32))?;
    let graph = q.graph()?;
    let kernels = all(&graph, |kind| kind == Kind::Kernel);
    let awaited = (0..200).filter(|&tile| graph.waits_for(kernels[200].0, kernels[tile].0));
    assert!(awaited.eq([0]));
    Ok(())
}

#[test]
fn a_sum_of_short_rows_has_them_copied_in_one_piece() -> Result {
    let q = &mut dry(1);
    let (points, sums) = (q.buffer_from([5000, 3], &[1.0; 15_000])?, q.buffer::<f32, 1>(5000)?);
    q.ops(|g| g.set(&sums, g.get(&points).sum(1)))?;
    assert_eq!(copies(&q.graph()?).len(), 1);
    Ok(())
}
