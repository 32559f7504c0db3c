//! Buffers that take a `Vec` over, and give it back.

use crate::support::{Count, fails, runtime};
use hairspring::{Device, Error, ErrorKind::*, Place, Result, Runtime};
use hairspring_conformance::{Settings, Simulated};
use std::{thread, time::Duration};

#[test]
fn a_vector_goes_in_and_comes_back_at_its_address_with_its_capacity() -> Result {
    let mut q = runtime(2).queue();
    let mut given = Vec::with_capacity(100);
    given.extend([1_u8, 2, 3, 4, 5, 6]);
    let address = given.as_ptr();
    let grid = q.buffer_from_vec([2, 3], given)?;
    assert_eq!(q.call(grid.read(), |grid| grid.as_ptr())?, address);
    q.kernel([2, 3], grid.write()).run(|chunk, mut grid| grid[chunk.start] *= 2)?;
    let taken = q.take_vec(grid)?;
    assert_eq!((taken.as_ptr(), taken.capacity()), (address, 100));
    assert_eq!(taken, [2, 4, 6, 8, 10, 12]);

    let frozen = q.runtime().frozen_from_vec(6, taken)?;
    assert_eq!(q.runtime().queue().call(frozen.read(), |frozen| frozen.as_ptr())?, address);
    Ok(())
}

#[test]
fn taking_a_vector_waits_for_its_readers() -> Result {
    let (mut q, finished) = (runtime(1).queue(), Count::default());
    let (buffer, bump) = (q.buffer_from_vec(2, vec![1, 2])?, finished.bumper());
    q.blocking_task(buffer.at(1..2).read(), move |_| {
        thread::sleep(Duration::from_millis(20));
        bump();
    })?;
    assert_eq!((q.take_vec(buffer)?, finished.get()), (vec![1, 2], 1));
    Ok(())
}

#[test]
fn elements_that_others_can_still_reach_are_copied() -> Result {
    let mut q = runtime(1).queue();
    let buffer = q.buffer_from_vec(2, vec![1, 2])?;
    q.take_vec(buffer.clone())?.fill(0);
    assert_eq!(q.read(&buffer)?, [1, 2]);

    let recording = q.record(|r| r.task(buffer.read(), |all, ()| assert_eq!(all, [1, 2])))?;
    q.take_vec(buffer)?.fill(0);
    q.replay(&recording, ())?;

    let (buffer, own) = (q.buffer_from_vec(1, vec![3])?, q.buffer_from(1, &[4])?);
    let address = q.call(buffer.read(), |all| all.as_ptr())?;
    drop(q.freeze(buffer.clone())?);
    let copy = q.take_vec(buffer)?;
    assert_ne!(copy.as_ptr(), address);
    assert_eq!((copy, q.take_vec(own)?), (vec![3], vec![4]));
    q.finish()
}

#[test]
fn what_is_refused_comes_back_as_it_was() -> Result {
    let mut q = runtime(1).queue();
    let given = vec![1, 2, 3];
    let address = given.as_ptr();
    let refused = q.buffer_from_vec([2, 2], given).unwrap_err();
    fails::<()>(Err(refused.error), ShapeMismatch, &["[2, 2] holds 4", "3 were given"]);
    let refused = q.runtime().frozen_from_vec([usize::MAX, 2], refused.value).unwrap_err();
    assert_eq!(refused.error.kind(), TooLarge);

    let buffer = q.buffer_from_vec(3, refused.value)?;
    let refused = q.runtime().queue().take_vec(buffer).unwrap_err();
    assert_eq!(refused.error.kind(), WrongQueue);
    let buffer = refused.value;
    q.task(buffer.at(0..1).write(), |_| Err("spoiled"))?;
    fails(q.take_vec(buffer.clone()).map_err(Error::from), Failed, &["spoiled"]);
    q.upload(buffer.at(0..1), &[7])?;
    let taken = q.take_vec(buffer)?;
    assert_eq!((taken.as_ptr(), taken), (address, vec![7, 2, 3]));
    q.finish()
}

#[test]
fn vectors_of_no_bytes_go_in_and_come_back() -> Result {
    let mut q = runtime(1).queue();
    let empty = q.buffer_from_vec([3, 0], Vec::<u64>::with_capacity(5))?;
    let units = q.buffer_from_vec([2, 2], vec![(); 4])?;
    assert_eq!((q.take_vec(empty)?.capacity(), q.take_vec(units)?.len()), (5, 4));
    Ok(())
}

#[test]
fn a_vector_comes_back_from_a_device() -> Result {
    let device = Simulated::new(Settings::default());
    let control = device.control();
    let builder = Runtime::builder().devices([Device::new(device)]).place(Place::Devices);
    let mut q = builder.build()?.queue();
    let (x, y) = (vec![1.0_f32; 1000], vec![0.0_f32; 1000]);
    let addresses = [x.as_ptr(), y.as_ptr()];
    let (x, y) = (q.buffer_from_vec(1000, x)?, q.buffer_from_vec(1000, y)?);
    q.ops(|g| g.set(&y, g.get(&x) + 1.0))?;
    let mut x = q.take_vec(x)?;
    x.fill(9.0);
    let y = q.take_vec(y)?;
    assert_eq!(([x.as_ptr(), y.as_ptr()], y), (addresses, vec![2.0; 1000]));
    q.finish()?;
    control.assert_clean();
    Ok(())
}
