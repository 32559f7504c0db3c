//! Kernels, their chunks and their views.

use crate::support::{Count, fails, runtime};
use hairspring::{
    ErrorKind::Panicked,
    Rect, Result,
    kernel::{Fold, Max, Min, Product, Sum},
};
use std::sync::Mutex;

#[test]
fn chunks_run_at_the_same_time() -> Result {
    let (mut q, arrived) = (runtime(3).queue(), Count::default());
    q.kernel(4, ()).run(move |_, ()| {
        arrived.bump();
        arrived.reaches(4);
    })?;
    q.finish()
}

#[test]
fn an_empty_range_has_no_chunks_and_a_short_one_no_empty_ones() -> Result {
    let mut q = runtime(7).queue();
    let (empty, chunks) = (q.buffer::<f32, 2>([0, 5])?, q.object(Mutex::new(Vec::new())));
    q.kernel([0, 5], (empty.write(), chunks.read())).run(|_, _| Err("a chunk of nothing"))?;
    q.kernel(3, chunks.read()).run(|chunk, chunks| chunks.lock().unwrap().push(chunk.len()))?;
    q.task(empty.write(), |elements| assert!(elements.is_empty()))?;
    assert!(q.read(&empty)?.is_empty());
    assert_eq!(q.call(chunks.write(), std::mem::take)?.into_inner().unwrap(), [1; 3]);
    q.finish()
}

#[test]
fn a_mapper_is_asked_once_for_each_chunk_and_held_to_its_answer() -> Result {
    let mut q = runtime(2).queue();
    let (buffer, mut calls) = (q.buffer::<usize, 1>(8)?, 0);
    let fickle = buffer.write().map(|_: Rect<1>| {
        calls += 1;
        8 - calls..9 - calls
    });
    q.kernel(8, fickle).run(|chunk, mut view| view.as_mut_slice()[0] = chunk.start[0])?;
    assert_eq!((q.read(&buffer)?, calls), (vec![7, 6, 5, 4, 3, 2, 1, 0], 8));
    Ok(())
}

#[test]
fn a_view_gives_rows_and_a_slice_only_of_a_contiguous_box() -> Result {
    let mut q = runtime(0).queue();
    let cube = q.buffer_from([2, 3, 4], &Vec::from_iter(0..24))?;
    for (rect, is_contiguous) in [
        ([0..2, 0..3, 0..4], true),
        ([1..2, 1..3, 0..4], true),
        ([1..2, 2..3, 1..3], true),
        ([0..2, 1..2, 0..4], false),
        ([0..1, 0..2, 0..3], false),
    ] {
        let rect = Rect::from(rect);
        let expected: Vec<_> = rect.indices().map(|[z, y, x]| 12 * z + 4 * y + x).collect();
        q.call(cube.at(rect).write(), |mut view| {
            assert_eq!(view.rows().flatten().copied().collect::<Vec<_>>(), expected);
            assert_eq!(
                view.contiguous_mut().map(|all| all.to_vec()),
                is_contiguous.then_some(expected)
            );
        })?;
    }
    Ok(())
}

#[test]
fn an_index_outside_the_declared_box_fails_the_task() -> Result {
    let mut q = runtime(0).queue();
    let grid = q.buffer::<u8, 2>([4, 4])?;
    let middle = grid.at([1..3, 1..3]);
    for index in [[0, 1], [1, 0], [3, 2], [2, 3], [usize::MAX, 1]] {
        fails(q.call(middle.read(), |view| view[index]), Panicked, &["[1..3, 1..3]"]);
    }
    fails(q.call(middle.read(), |view| view.span([1, 2], 2).len()), Panicked, &["2 elements"]);
    fails(q.call(middle.read(), |view| view.span([1, 2], usize::MAX).len()), Panicked, &[]);
    Ok(())
}

#[test]
#[cfg(target_pointer_width = "64")]
fn indices_past_two_to_the_thirty_second_are_right() -> Result {
    const FAR: usize = (1 << 32) + 5;
    let mut q = runtime(1).queue();
    // Its pages are never touched, but for these few.
    let buffer = q.buffer::<u8, 1>(FAR + 3)?;
    q.kernel(FAR..FAR + 3, buffer.write())
        .run(|chunk, mut view| view[chunk.start[0]] = (chunk.start[0] - FAR) as u8 + 1)?;
    assert_eq!(
        (q.read(buffer.at(FAR - 1..FAR + 3))?, q.read(buffer.at(5..8))?),
        (vec![0, 1, 2, 3], vec![0; 3])
    );
    Ok(())
}

#[test]
fn a_sum_has_the_same_bits_on_any_number_of_threads() -> Result {
    let sum = |workers| {
        let mut q = runtime(workers).queue();
        let total = q.buffer::<f32, 1>(1)?;
        q.kernel([301, 997], total.overwrite().reduce(Sum)).run(|chunk, mut total| {
            chunk.indices().for_each(|[y, x]| total.add(((y * x) as f32).sin()))
        })?;
        Ok(q.read(&total)?[0].to_bits())
    };
    let sums = (0..8).map(sum).collect::<Result<Vec<_>>>()?;
    assert!(sums.iter().all(|&sum| sum == sums[0]), "{sums:?}");
    Ok(())
}

#[test]
fn reductions_combine_in_order_into_scalars_and_arrays() -> Result {
    let mut q = runtime(3).queue();
    let (extremes, product, counts) =
        (q.buffer::<f32, 1>(3)?, q.buffer_from(1, &[2_u64])?, q.buffer::<u32, 1>(3)?);
    // Digits and their scale: joining them is associative, but not commutative.
    let digits = q.buffer::<[u64; 2], 1>(1)?;
    let join =
        Fold([0, 1], |[a, a_scale]: [u64; 2], [b, b_scale]| [a * b_scale + b, a_scale * b_scale]);
    let at = |index: usize| extremes.at(index..index + 1).overwrite();
    let floats = (at(0).reduce(Min), at(1).reduce(Max), at(2).reduce(Max));
    let accesses = (
        floats,
        product.write().reduce(Product),
        counts.overwrite().reduce(Sum),
        digits.overwrite().reduce(join),
    );
    q.kernel(1..10, accesses).run(
        |chunk, ((mut least, mut greatest, mut poisoned), mut product, mut counts, mut digits)| {
            for i in chunk.range(0) {
                least.add(i as f32);
                greatest.add(i as f32);
                poisoned.add(if i == 4 { f32::NAN } else { 1.0 });
                product.add(i as u64);
                counts.add_at(i / 4, 1);
                digits.add([i as u64, 10]);
            }
        },
    )?;
    let extremes = q.read(&extremes)?;
    assert!(extremes[..2] == [1.0, 9.0] && extremes[2].is_nan());
    assert_eq!((q.read(&product)?, q.read(&counts)?), (vec![2 * 362_880], vec![3, 4, 2]));
    assert_eq!(q.read(&digits)?[0][0], 123_456_789);

    q.kernel(0, product.overwrite().reduce(Product)).run(|_, _| ())?;
    assert_eq!(q.read(&product)?, [1]);
    Ok(())
}

#[test]
fn a_large_reduction_has_few_chunks_unless_it_asks() -> Result {
    let mut q = runtime(1).queue();
    let counts = q.buffer::<u8, 1>(1 << 18)?;
    q.kernel(99, counts.overwrite().reduce(Sum)).run(|_, mut counts| counts.add_at(0, 1))?;
    q.kernel(99, counts.write().reduce(Sum)).chunks(9).run(|_, mut counts| counts.add_at(1, 1))?;
    assert_eq!(q.read(counts.at(..2))?, [4, 9]);
    Ok(())
}

#[test]
fn a_tiny_kernel_that_repeats_runs_each_chunk_once_whatever_its_pace() -> Result {
    let mut q = runtime(2).queue();
    let counts = q.buffer::<u32, 2>([3, 5])?;
    for round in 1..=3000 {
        q.kernel([3, 5], counts.write()).run(move |chunk, mut counts| {
            if round % 500 == 0 {
                std::thread::sleep(std::time::Duration::from_micros(20));
            }
            chunk.indices().for_each(|index| counts[index] += 1);
        })?;
    }
    assert_eq!(q.read(&counts)?, [3000; 15]);
    Ok(())
}

#[test]
fn wider_vectors_give_the_bits_of_plain_arithmetic() -> Result {
    let mut rng = fastrand::Rng::with_seed(5);
    let given = Vec::from_iter((0..4099).map(|_| 200.0 * rng.f32() - 100.0));
    let step = |x: f32| (x * x - 1.1 * x).mul_add(0.3, x.floor()).max(x.round()) / 7.0;
    let mut q = runtime(1).queue();
    let x = q.buffer_from(given.len(), &given)?;
    q.kernel(given.len(), x.write())
        .run(move |_, mut x| x.iter_mut().for_each(|x| *x = step(*x)))?;
    let one_by_one = given.iter().map(|&x| step(std::hint::black_box(x)).to_bits());
    assert!(q.read(&x)?.iter().map(|x| x.to_bits()).eq(one_by_one));
    Ok(())
}

#[test]
fn an_integer_sum_wraps_round_as_it_does_on_devices() -> Result {
    let mut q = runtime(1).queue();
    let total = q.buffer::<u32, 1>(1)?;
    q.kernel(3, total.overwrite().reduce(Sum)).chunks(3).run(|_, mut total| total.add(u32::MAX))?;
    assert_eq!(q.read(&total)?, [u32::MAX - 2]);
    Ok(())
}

#[test]
fn a_closure_may_be_larger_than_an_entry() -> Result {
    let mut q = runtime(1).queue();
    let (x, table) = (q.buffer::<u32, 1>(4)?, [7_u32; 10_000]);
    q.kernel(4, x.write()).run(move |chunk, mut x| x[chunk.start] = table[chunk.start[0]])?;
    assert_eq!(q.read(&x)?, [7; 4]);
    Ok(())
}
