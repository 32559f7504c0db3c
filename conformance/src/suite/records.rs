//! Recordings and their replays.

use super::{
    Checked, Rig, Stop, kernels, programs,
    rig::{Job, instructions},
    values::{WIDE, row},
};
use crate::reference::Code;
use hairspring_core::{
    backend::{Instruction, Lane, Op, Program},
    ops::Precision,
};

cases![
    recording_runs_nothing,
    each_replay_has_its_own_arguments,
    replays_and_copies_share_a_bulk,
    array_ops_keep_their_scalars,
    kernels_and_array_ops_share_a_recording,
];

struct Recording {
    lane: Lane,
    program: Program,
    jobs: Vec<Job>,
}

impl Recording {
    fn new(rig: &mut Rig<'_>, jobs: Vec<Job>) -> Checked<Self> {
        let lane = rig.compute_lane();
        // SAFETY: the rig keeps all that the jobs name, and their barriers are in place.
        let program = unsafe { rig.backend.record(lane, &mut instructions(&jobs).into_iter()) };
        let program = program.map_err(|fault| Stop::optional("recordings", fault))?;
        rig.programs.push(program);
        Ok(Self { lane, program, jobs })
    }

    /// Chooses the arguments of a replay, and runs it on the model.
    fn expect(&mut self, rig: &mut Rig<'_>) -> Vec<u8> {
        let mut all = Vec::new();
        for Job { command, .. } in &mut self.jobs {
            if let Code::Kernel(_) = command.code {
                // The first word of `mirror`'s arguments is an index, and the second is free.
                rig.rng.fill(&mut command.args[4..]);
                all.extend(&command.args);
            }
        }
        rig.expect(&self.jobs);
        all
    }

    fn instruction<'a>(&self, args: &'a [u8]) -> Instruction<'a> {
        Instruction { op: Op::Replay { recording: self.program, args }, barrier: true }
    }

    /// Replays it in bulks of its own, without waiting between them.
    fn replay(&mut self, rig: &mut Rig<'_>, times: usize) -> Checked {
        for _ in 0..times {
            let args = self.expect(rig);
            rig.start(self.lane, &[self.instruction(&args)], &[])?;
        }
        Ok(())
    }
}

/// Dependent kernels that go round three rows, and end in the first.
fn ring(rig: &mut Rig<'_>, len: usize, rounds: usize) -> Checked<Vec<Job>> {
    let kernel = kernels::mirror().prepare(rig)?;
    let blocks = [rig.noisy(4 * len)?, rig.noisy(4 * len)?, rig.noisy(4 * len)?];
    let launch = |step: usize| {
        let bindings = [step, step + 1].map(|it| row(blocks[it % 3], 4, 0, len));
        kernel.launch(bindings[1].rect, &bindings, [len as u32 - 1, 0])
    };
    Ok((0..3 * rounds).map(launch).collect())
}

fn recording_runs_nothing(rig: &mut Rig<'_>) -> Checked {
    let jobs = ring(rig, 100, 1)?;
    Recording::new(rig, jobs)?;
    rig.verify()
}

fn each_replay_has_its_own_arguments(rig: &mut Rig<'_>) -> Checked {
    for (len, rounds, times) in [(100, 1, 70), (300, 30, 3), (WIDE, 1, 3)] {
        let jobs = ring(rig, len, rounds)?;
        Recording::new(rig, jobs)?.replay(rig, times)?;
        rig.verify().map_err(|it| it.within(format!("{times} replays on {len} elements")))?;
    }
    Ok(())
}

fn replays_and_copies_share_a_bulk(rig: &mut Rig<'_>) -> Checked {
    let jobs = ring(rig, WIDE, 1)?;
    let (first, noise) = (jobs[0].command.bindings[0], rig.noise(4 * WIDE));
    let host = row(rig.host(noise)?, 4, 0, WIDE);
    let mut recording = Recording::new(rig, jobs)?;
    let [up, down] = [[Job::copy(host, first)], [Job::copy(first, host)]];
    rig.expect(&up);
    let args = [recording.expect(rig), recording.expect(rig)];
    rig.expect(&down);
    let [up, down] = [&up, &down].map(|[job]| Instruction { op: job.op(), barrier: true });
    let bulk = [up, recording.instruction(&args[0]), recording.instruction(&args[1]), down];
    rig.start(recording.lane, &bulk, &[])?;
    rig.verify()
}

fn array_ops_keep_their_scalars(rig: &mut Rig<'_>) -> Checked {
    for (len, count) in [(256, 40), (WIDE, 6)] {
        let rig = &mut rig.fork();
        let mut jobs = programs::chain(rig, Precision::Single, len, count)?;
        jobs.retain(|job| job.program.is_some());
        jobs.extend(programs::routines(rig, len, count / 4)?);
        let mut recording = Recording::new(rig, jobs)?;
        recording.replay(rig, 2)?;
        // Other launches on its lane must not disturb what it has stored.
        let others = programs::routines(rig, 300, 10)?;
        rig.submit(recording.lane, &others, &[])?;
        recording.replay(rig, 1)?;
        rig.verify_numbers(Precision::Single).map_err(|it| it.within(format!("{len} elements")))?;
    }
    Ok(())
}

fn kernels_and_array_ops_share_a_recording(rig: &mut Rig<'_>) -> Checked {
    let pairs = ring(rig, 500, 2)?.into_iter().zip(programs::routines(rig, 500, 6)?);
    Recording::new(rig, pairs.flat_map(<[Job; 2]>::from).collect())?.replay(rig, 4)?;
    rig.verify_numbers(Precision::Single)
}
