//! Buffers to and from `ndarray`'s arrays.

use crate::support::{Count, fails, runtime};
use hairspring::{ErrorKind::*, Rect, Result};
use ndarray::{Array, Array3, ArrayBase, Axis, Ix3, RawData, Slice, array, s};
use std::panic::{self, AssertUnwindSafe};

fn numbered() -> Array3<u32> {
    Array::from_iter(0..120).into_shape_with_order([4, 5, 6]).unwrap()
}

/// Slices, strides, reverses and permutes an array, in the same way for the same seed.
fn twisted<S: RawData>(mut array: ArrayBase<S, Ix3>, seed: u64) -> ArrayBase<S, Ix3> {
    let (mut rng, mut order) = (fastrand::Rng::with_seed(seed), [0, 1, 2]);
    for axis in (0..3).map(Axis) {
        let (len, step) = (array.len_of(axis) as isize, [1, 1, -1, 2, -3][rng.usize(..5)]);
        let start = rng.isize(0..3);
        if rng.bool() {
            array.slice_axis_inplace(axis, Slice::new(start, Some(rng.isize(start..=len)), step));
        }
    }
    if rng.bool() {
        rng.shuffle(&mut order);
    }
    array.permuted_axes(order)
}

#[test]
fn arrays_that_are_stored_row_by_row_are_never_copied() -> Result {
    let (mut q, given) = (runtime(1).queue(), numbered());
    let address = given.as_ptr();
    let buffer = q.buffer_from_array(given)?;
    let mut taken = q.take_array(buffer)?;
    assert_eq!((taken.as_ptr(), &taken), (address, &numbered()));

    q.scope(|scope| {
        let (first, rest) = taken.view_mut().split_at(Axis(0), 1);
        let (first, rest) = (scope.borrow_array_mut(first)?, scope.borrow_array_mut(rest)?);
        let seen = scope.call((first.read(), rest.read()), |(a, b)| [a.as_ptr(), b.as_ptr()])?;
        assert_eq!(seen, [address, address.wrapping_add(30)]);
        Ok(())
    })?;
    let seen = q.scope(|scope| {
        let all = scope.borrow_array(&taken)?;
        scope.call(all.at([1..3, 2..4, 3..5]).read(), |part| part.as_array().as_ptr())
    })?;
    assert_eq!(seen, &raw const taken[[1, 2, 3]]);

    let frozen = q.runtime().frozen_from_array(taken.slice_move(s![2.., .., ..]))?;
    assert_eq!(q.call(frozen.read(), |all| all.as_ptr())?, address.wrapping_add(60));
    Ok(())
}

#[test]
fn arrays_of_any_layout_go_in_and_come_out() -> Result {
    let mut q = runtime(1).queue();
    for seed in 0..300 {
        let given = twisted(numbered(), seed);
        let (copied, owned) =
            (q.buffer_from_array(&given)?, q.buffer_from_array(twisted(numbered(), seed))?);
        assert_eq!(q.read(&copied)?, Vec::from_iter(given.iter().copied()), "seed {seed}");
        assert_eq!(q.take_array(owned)?, given, "seed {seed}");

        let (start, large) = ([1, 0, 2], q.buffer::<u32, 3>([8; 3])?);
        let end = [0, 1, 2].map(|axis| start[axis] + given.shape()[axis]);
        let (part, gate) = (large.at(Rect { start, end }), Count::default());
        // Behind a task that has yet to finish, an upload is put aside.
        if seed % 2 == 0 {
            let wait = gate.gate();
            q.task(large.write(), move |_| wait())?;
        }
        q.upload_array(part, &given)?;
        gate.bump();
        let mut target = twisted(Array3::zeros([4, 5, 6]), seed);
        q.read_into_array(part, &mut target)?;
        assert_eq!((&target, &q.read_array(part)?), (&given, &given), "seed {seed}");
        assert_eq!(q.read_array(&large)?.sum(), given.sum(), "seed {seed}");
    }
    Ok(())
}

#[test]
fn a_scope_changes_exactly_the_elements_of_a_view() -> Result {
    let mut q = runtime(1).queue();
    for seed in 0..300 {
        let (input, mut output, mut expected) = (numbered() * 1000, numbered(), numbered());
        let input = twisted(input.view(), seed);
        twisted(expected.view_mut(), seed).zip_mut_with(&input, |to, from| *to += from);
        q.scope(|scope| {
            let from = scope.borrow_array(input)?;
            let to = scope.borrow_array_mut(twisted(output.view_mut(), seed))?;
            scope.kernel(to.shape(), (from.read(), to.write())).run(|_, (from, mut to)| {
                to.as_array_mut().zip_mut_with(&from.as_array(), |to, from| *to += from);
            })
        })?;
        assert_eq!(output, expected, "seed {seed}");
    }
    Ok(())
}

#[test]
fn a_strided_view_is_written_back_while_unwinding_and_cannot_be_kept() {
    let (mut q, mut grid, mut kept) = (runtime(1).queue(), array![[0, 0], [0, 0]], None);
    let unwound = panic::catch_unwind(AssertUnwindSafe(|| {
        q.scope(|scope| -> Result {
            let column = kept.insert(scope.borrow_array_mut(grid.column_mut(1))?);
            scope.task(column.write(), |column| column.copy_from_slice(&[1, 2]))?;
            panic::resume_unwind(Box::new(()))
        })
    }));
    assert_eq!((unwound.is_err(), grid), (true, array![[0, 1], [0, 2]]));
    fails(q.read(&kept.unwrap()), WrongQueue, &["scope that has ended"]);
}

#[test]
fn an_array_of_another_shape_or_of_absurd_size_is_refused() -> Result {
    let (mut q, mut array) = (runtime(1).queue(), array![[1, 2, 3], [4, 5, 6]]);
    let buffer = q.buffer::<i32, 2>([3, 2])?;
    fails(q.upload_array(&buffer, &array), ShapeMismatch, &["shape [2, 3]", "[0..3, 0..2]"]);
    fails(q.read_into_array(&buffer, &mut array), ShapeMismatch, &["shape [2, 3]"]);
    fails(q.upload_array(buffer.at([0..2, 0..3]), &array), OutOfBounds, &[]);
    let endless = array.broadcast([isize::MAX as usize / 8, 2, 3]).unwrap();
    fails(q.buffer_from_array(endless), TooLarge, &[]);
    assert_eq!((q.read(&buffer)?, array.sum()), (vec![0; 6], 21));
    Ok(())
}

#[test]
fn elements_are_copied_and_never_cloned() -> Result {
    #[derive(Copy, Debug, PartialEq)]
    #[repr(transparent)]
    struct Touchy(u8);

    #[expect(clippy::non_canonical_clone_impl, reason = "that is the test")]
    impl Clone for Touchy {
        fn clone(&self) -> Self {
            panic!("cloned")
        }
    }
    // SAFETY: it is a byte.
    unsafe impl bytemuck::Zeroable for Touchy {}
    // SAFETY: as above.
    unsafe impl bytemuck::Pod for Touchy {}

    let mut q = runtime(0).queue();
    let mut grid = Array::from_shape_fn([2, 2], |(y, x)| Touchy((2 * y + x) as u8));
    let other = q.buffer_from_array(grid.t())?;
    q.task(other.write(), |_| ())?;
    q.upload_array(&other, &grid)?;
    q.read_into_array(&other, &mut grid.view_mut().reversed_axes())?;
    q.scope(|scope| {
        let column = scope.borrow_array_mut(grid.column_mut(0))?;
        scope.upload_array(&column, &array![Touchy(7), Touchy(8)])
    })?;
    assert_eq!(grid.map(|element| element.0), array![[7, 2], [8, 3]]);
    Ok(())
}
