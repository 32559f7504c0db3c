//! Blocks, copies and zero-fills.

use super::{
    Checked, Rig,
    rig::Job,
    values::{WIDE, row, somewhere},
};
use hairspring_core::backend::{Binding, Block, Fault, Lane};
use std::{alloc::Layout, array};

cases![
    blocks_have_their_layout_and_overlap_no_other,
    a_block_too_large_is_refused,
    a_copy_moves_its_box_and_nothing_else,
    a_copy_moves_many_short_rows,
    a_copy_within_a_block_moves_its_box,
    a_zero_fill_clears_its_box_and_nothing_else,
    boxes_go_through_staging_at_any_offset,
    a_bulk_sees_staging_as_the_host_last_left_it,
    large_copies_arrive_whole,
    pinned_memory_is_copied_in_place,
];

const ELEMENTS: [usize; 10] = [1, 2, 3, 4, 4, 5, 8, 12, 16, 33];

/// A box of a random shape and element, in a block of its own.
fn random_box(rig: &mut Rig<'_>) -> Checked<Binding> {
    let (axes, element) = (rig.rng.usize(1..=3), ELEMENTS[rig.rng.usize(..ELEMENTS.len())]);
    let longest = [2, 6, [300, 40, 12][axes - 1]][rig.rng.usize(..3)];
    let shape = array::from_fn(|axis| if axis + axes < 3 { 1 } else { rig.rng.usize(1..=longest) });
    let rect = somewhere(&mut rig.rng, axes, shape);
    rig.hold(rect, axes, element)
}

/// Another box of the same shape and element, with other margins.
fn twin(rig: &mut Rig<'_>, of: &Binding) -> Checked<Binding> {
    let rect = somewhere(&mut rig.rng, 3, of.rect.shape());
    rig.hold(rect, 3, of.strides[2])
}

/// The elements of a box, packed in `block` from its element `offset` on.
fn packed(of: &Binding, block: Block, offset: usize) -> Binding {
    let ([planes, rows, columns], element) = (of.rect.shape(), of.strides[2]);
    let mut binding = row(block, element, offset, columns);
    binding.rect.end[..2].copy_from_slice(&[planes, rows]);
    binding.strides = Binding::dense_strides(of.rect.shape(), element);
    binding
}

fn blocks_have_their_layout_and_overlap_no_other(rig: &mut Rig<'_>) -> Checked {
    let info = *rig.backend.info();
    ensure!(rig.backend.copy_lanes() < info.lanes, "no lane computes");
    for (size, align) in [(1, 1), (3, 1), (4, 4), (100, 64), (257, 256), (4097, 8), (1 << 20, 64)] {
        for _ in 0..3 {
            let block = rig.backend.alloc(Layout::from_size_align(size, align).expect("valid"))?;
            let is_as_asked = match block {
                Block::Host(bytes) => {
                    // SAFETY: the block is new, and ours.
                    let is_zero = unsafe { bytes.as_ref() }.iter().all(|&byte| byte == 0);
                    info.host_memory && is_zero && bytes.len() == size
                }
                Block::Device(_) => !info.host_memory,
            };
            let is_aligned =
                rig.backend.mapped(block).is_none_or(|it| it.addr().get() % align == 0);
            let noise = rig.noise(size);
            rig.adopt(block, noise)?;
            ensure!(is_as_asked, "{block:?} is not of the kind, size or contents promised");
            ensure!(is_aligned, "{block:?} is not aligned to {align}");
        }
    }
    rig.verify()
}

fn a_block_too_large_is_refused(rig: &mut Rig<'_>) -> Checked {
    let layout = Layout::from_size_align(isize::MAX as usize - 63, 64).expect("valid");
    let answer = rig.backend.alloc(layout);
    ensure!(answer == Err(Fault::OutOfMemory), "the answer is {answer:?}");
    rig.noisy(64)?;
    rig.verify()
}

fn a_copy_moves_its_box_and_nothing_else(rig: &mut Rig<'_>) -> Checked {
    for _ in 0..60 {
        let rig = &mut rig.fork();
        let from = random_box(rig)?;
        let (to, lane) = (twin(rig, &from)?, rig.any_lane());
        rig.submit(lane, &[Job::copy(from, to)], &[])?;
        rig.verify().map_err(|it| it.within(format!("{from:?} to {to:?} on {lane:?}")))?;
    }
    Ok(())
}

fn a_copy_moves_many_short_rows(rig: &mut Rig<'_>) -> Checked {
    for (shape, element) in [([1, 70_000, 1], 4), ([70, 90, 2], 3), ([3000, 1, 1], 8)] {
        let rig = &mut rig.fork();
        let rect = somewhere(&mut rig.rng, 3, [shape[0], shape[1], shape[2] + 1]);
        let mut from = rig.hold(rect, 3, element)?;
        from.rect.start[2] += 1;
        let to = twin(rig, &from)?;
        rig.run(&[Job::copy(from, to), Job::zero(from)])?;
        rig.verify().map_err(|it| it.within(format!("{from:?} to {to:?}")))?;
    }
    Ok(())
}

fn a_copy_within_a_block_moves_its_box(rig: &mut Rig<'_>) -> Checked {
    for element in [1, 4, 6] {
        let rect = somewhere(&mut rig.rng, 2, [1, 9, 14]);
        let whole = rig.hold(rect, 2, element)?;
        let (mut left, mut right) = (whole, whole);
        (left.rect.end[2], right.rect.start[2]) = (rect.start[2] + 7, rect.start[2] + 7);
        rig.run(&[Job::copy(left, right)])?;
    }
    rig.verify()
}

fn a_zero_fill_clears_its_box_and_nothing_else(rig: &mut Rig<'_>) -> Checked {
    for _ in 0..40 {
        let rig = &mut rig.fork();
        let to = random_box(rig)?;
        rig.run(&[Job::zero(to)])?;
        rig.verify().map_err(|it| it.within(format!("{to:?}")))?;
    }
    let large = rig.noisy((1 << 20) + 7)?;
    rig.run(&[Job::zero(row(large, 1, 3, (1 << 20) + 2))])?;
    rig.verify()
}

fn boxes_go_through_staging_at_any_offset(rig: &mut Rig<'_>) -> Checked {
    for _ in 0..40 {
        let rig = &mut rig.fork();
        let (to, lane) = (random_box(rig)?, rig.any_lane());
        let from = twin(rig, &to)?;
        let (len, offset) = (to.rect.len(), rig.rng.usize(..1000));
        let noise = rig.noise((offset + 2 * len + 1) * to.strides[2]);
        let staging = rig.staging(noise)?;
        let up = Job::copy(packed(&to, staging, offset), to);
        let down = Job::copy(from, packed(&from, staging, offset + len));
        rig.submit(lane, &[up, down], &[])?;
        rig.verify().map_err(|it| it.within(format!("{to:?} and {from:?} at {offset}")))?;
    }
    Ok(())
}

fn a_bulk_sees_staging_as_the_host_last_left_it(rig: &mut Rig<'_>) -> Checked {
    let (there, back) = (rig.staging(vec![0; 1024])?, rig.staging(vec![0; 1024])?);
    let [there, device, back] = [there, rig.noisy(1024)?, back].map(|it| row(it, 4, 0, 256));
    for round in 0..50 {
        let noise = rig.noise(1024);
        rig.write(there.block, noise.clone())?;
        rig.submit(Lane(0), &[Job::copy(there, device), Job::copy(device, back)], &[])?;
        ensure!(rig.read(back.block)? == noise, "round {round} gives stale bytes");
    }
    Ok(())
}

fn large_copies_arrive_whole(rig: &mut Rig<'_>) -> Checked {
    const BYTES: usize = 80 * WIDE + 3;
    let noise = rig.noise(BYTES);
    let blocks =
        [rig.host(noise)?, rig.noisy(BYTES)?, rig.noisy(BYTES)?, rig.host(vec![0; BYTES])?];
    let (boxes, last) = (blocks.map(|it| row(it, 1, 0, BYTES)), rig.backend.info().lanes - 1);
    let mut after = Vec::new();
    for (pair, lane) in boxes.windows(2).zip([last, 0, last.saturating_sub(1)]) {
        after = vec![rig.submit(Lane(lane), &[Job::copy(pair[0], pair[1])], &after)?];
    }
    rig.verify()
}

fn pinned_memory_is_copied_in_place(rig: &mut Rig<'_>) -> Checked {
    for pages in [1, 33] {
        let (pinned, bytes) = rig.pinned(pages)?;
        let (half, lane) = (bytes.len() / 2, rig.any_lane());
        let device = row(rig.noisy(half)?, 1, 1, half - 3);
        let [from, to] = [2, half + 1].map(|start| row(pinned, 1, start, half - 3));
        rig.submit(lane, &[Job::copy(from, device), Job::copy(device, to)], &[])?;
        rig.finish()?;
        // SAFETY: the rig keeps the pages, and nothing is running.
        ensure!(unsafe { bytes.as_ref() } == rig.model(pinned), "the pages are not as copied");
    }
    rig.verify()
}
