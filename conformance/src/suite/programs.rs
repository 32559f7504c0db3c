//! Random bulks of array ops, for the cases of any group.

use super::{
    Checked, Rig, Stop, arrays::reals, draft::Draft, generate::Generator, rig::Job, values::row,
};
use hairspring_core::ops::{AXES, Elementwise as Op, Precision, Reduction};

/// Random launches on shared arrays, with a copy now and then.
pub(super) fn mixture(
    rig: &mut Rig<'_>,
    generator: &mut Generator,
    count: usize,
) -> Checked<Vec<Job>> {
    let job =
        |_| if rig.rng.u8(..4) == 0 { Ok(generator.transfer()) } else { generator.launch(rig) };
    (0..count).map(job).collect()
}

/// Random launches of single precision that match the reference exactly.
pub(super) fn routines(rig: &mut Rig<'_>, size: usize, count: usize) -> Checked<Vec<Job>> {
    let mut generator = Generator::new(rig, Precision::Single, size, true)?;
    (0..count).map(|_| generator.launch(rig)).collect()
}

/// Routines of one op each, all on the result of the one before, as a loop of small blocks gives.
/// Most are one-to-one; the rest look at other indices. Every device rounds them alike.
pub(super) fn chain(
    rig: &mut Rig<'_>,
    precision: Precision,
    len: usize,
    count: usize,
) -> Checked<Vec<Job>> {
    let blocks = (0..4).map(|_| reals(rig, precision, len + 1)).collect::<Checked<Vec<_>>>()?;
    let (total, shape) = (reals(rig, precision, 1)?, [1, 1, 1, len]);
    let whole = |block| row(block, precision.bytes(), 0, len);
    let (mut jobs, mut last, mut has_total) = (Vec::new(), 0, false);
    while jobs.len() < count {
        let mut draft = Draft::new(precision);
        let mut from = draft.dense(blocks[last], shape);
        let [elsewhere, third] = [0; 2].map(|_| (last + rig.rng.usize(1..4)) % 4);
        let mut next = if rig.rng.bool() { last } else { elsewhere };
        match rig.rng.u8(..24) {
            0 => (from.offset, next) = (1, elsewhere),
            1 => (from.offset, from.strides[3], next) = (len - 1, -1, elsewhere),
            2 => {
                jobs.push(Job::copy(whole(blocks[last]), whole(blocks[elsewhere])));
                last = elsewhere;
                continue;
            }
            3 => {
                draft.load(from, 0);
                let to = draft.dense(total, [1; AXES]);
                draft.reduce(shape, Reduction::Max, 3, to);
                jobs.push(draft.finish(rig)?);
                has_total = true;
                continue;
            }
            _ => {}
        }
        draft.load(from, 0);
        let mut op = [Op::Add, Op::Sub, Op::Mul, Op::Mul, Op::Neg][rig.rng.usize(..5)];
        if std::mem::take(&mut has_total) {
            let from = draft.dense(total, [1; AXES]);
            draft.load(from, 1);
            op = Op::Sub;
        } else if op == Op::Mul {
            draft.scalar(rig.rng.f64() * 0.6 + 0.5, 1);
        } else if op != Op::Neg {
            let from = draft.dense(blocks[third], shape);
            draft.load(from, 1);
        }
        draft.apply(op, &[0, 1], 0);
        let to = draft.dense(blocks[next], shape);
        draft.map(shape, &[(0, to)]);
        jobs.push(draft.finish(rig)?);
        last = next;
    }
    Ok(jobs)
}

/// A short [`chain`] of single precision, or nothing if the backend has no array ops.
pub(super) fn chain_if_supported(rig: &mut Rig<'_>) -> Checked<Vec<Job>> {
    match chain(rig, Precision::Single, 256, 20) {
        Err(Stop::Skipped(_)) => Ok(Vec::new()),
        chain => chain,
    }
}
