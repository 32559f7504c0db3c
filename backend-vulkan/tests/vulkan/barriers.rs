//! The barriers that the driver is given. A software device computes rightly without them, and the
//! validation layer cannot see what shaders reach by address, so they are checked one by one.

use crate::{
    application::{Application, COMMANDS, Command},
    rig::{LANE, Rig, launch, parameter},
};
use Command::{Barrier, Dispatch, Transfer};
use hairspring_core::{
    Mode, Rect,
    backend::{Accumulation, Element, Lane, Op, Operator, Parameter},
};
use hairspring_vulkan::ash::vk::{AccessFlags as Access, PipelineStageFlags as Stages};

const SHADERS: Stages = Stages::COMPUTE_SHADER;
const TRANSFERS: Stages = Stages::TRANSFER;

/// A barrier that makes all the writes of some stages visible to all the accesses of others.
fn barrier(from: Stages, to: Stages) -> Command {
    let accesses = [
        (SHADERS, Access::SHADER_WRITE, Access::SHADER_READ),
        (TRANSFERS, Access::TRANSFER_WRITE, Access::TRANSFER_READ),
        (Stages::HOST, Access::HOST_WRITE, Access::HOST_READ),
    ];
    let (mut before, mut after) = (Access::empty(), Access::empty());
    for (stage, write, read) in accesses {
        before |= if from.contains(stage) { write } else { Access::empty() };
        after |= if to.contains(stage) { write | read } else { Access::empty() };
    }
    Barrier { from: (from, before), to: (to, after) }
}

/// The commands of one bulk, less the barrier that shows the host its stamp.
fn commands(rig: &Rig, lane: Lane, ops: &[(Op<'_>, bool)]) -> Vec<Command> {
    COMMANDS.take();
    rig.wait(rig.submit(lane, ops, &[]).unwrap()).unwrap();
    let mut seen = COMMANDS.take();
    assert_eq!(seen.pop(), Some(barrier(TRANSFERS, TRANSFERS | Stages::HOST)));
    seen
}

#[test]
fn barriers_stand_where_they_are_flagged_and_at_the_end() {
    let Some(Application { rig, .. }) = &Application::open() else { return };
    let [a, b, c] = [(); 3].map(|()| [rig.vector(&[0u32; 4])]);
    let [add_a, add_b] = [&a, &b].map(|data| launch(rig.add(), data, &[1, 0, 0, 0]));
    let copy = Op::Copy { from: a[0], to: c[0] };
    let (both, before) = (SHADERS | TRANSFERS, rig.vulkan.counters());
    let ops = [(add_a, true), (add_b, false), (copy, true), (add_b, false), (add_a, true)];
    let expected = [
        Dispatch,
        Dispatch,
        barrier(SHADERS, both),
        Transfer,
        Dispatch,
        barrier(both, both),
        Dispatch,
        barrier(SHADERS, both | Stages::HOST),
    ];
    assert_eq!(commands(rig, LANE, &ops), expected);
    let after = rig.vulkan.counters();
    assert_eq!((after.submits - before.submits, after.barriers - before.barriers), (1, 2));

    let expected = [Transfer, barrier(TRANSFERS, TRANSFERS | Stages::HOST)];
    assert_eq!(commands(rig, rig.copy_lane(), &[(copy, false)]), expected);
}

#[test]
fn accumulations_take_turns_with_their_scratch() {
    let Some(Application { rig, .. }) = &Application::open() else { return };
    let source = "var<storage, read_write> n: array<u32>; fn kernel(i: u32) { n_add(1); }";
    let accumulation = Some(Accumulation { operator: Operator::Sum, len: 1 });
    let total = Parameter { accumulation, ..parameter(Mode::Write, 1, Element::U32) };
    let program = rig.wgsl(source, 1, &[total], 0);
    let totals = [(); 2].map(|()| [rig.vector(&[0u32])]);
    let turn = barrier(SHADERS, SHADERS | TRANSFERS);
    for (len, expected) in [
        (100, &[Dispatch, Dispatch][..]),
        (1000, &[Dispatch, turn, Dispatch, turn, Dispatch, turn, Dispatch]),
    ] {
        let chunk = Rect::of_shape([1, 1, len]);
        let ops = totals
            .each_ref()
            .map(|it| (Op::Launch { program, chunk, bindings: it, args: &[] }, false));
        assert_eq!(commands(rig, LANE, &ops).split_last().unwrap().1, expected);
    }
    assert_eq!(totals.map(|[total]| rig.download::<u32>(&total)[0]), [1100; 2]);
}

#[test]
fn new_arguments_wait_for_the_replay_before_and_hold_up_their_own() {
    let Some(Application { rig, .. }) = &Application::open() else { return };
    let recording = rig.record(&[(launch(rig.add(), &[rig.vector(&[0u32])], &[1; 4]), false)]);
    let ops = [&[1; 4], &[2; 4]].map(|args| (Op::Replay { recording, args }, false));
    let both = SHADERS | TRANSFERS;
    let expected =
        [barrier(both, both), barrier(TRANSFERS, both), barrier(both, both | Stages::HOST)];
    assert_eq!(commands(rig, LANE, &ops), expected);
}
