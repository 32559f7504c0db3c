//! Tasks that borrow.

use crate::support::{Count, OnDrop, fails, runtime};
use hairspring::{ErrorKind::*, Result};
use std::{
    panic::{self, AssertUnwindSafe},
    thread,
    time::Duration,
};

#[test]
fn tasks_kernels_and_ops_work_on_the_callers_slices() -> Result {
    let mut q = runtime(2).queue();
    let (input, mut output, mut note) = ([1.0_f32, 2.0, 3.0, 4.0], [0.0_f32; 4], String::new());
    q.scope(|scope| {
        let (input, output) =
            (scope.borrow([2, 2], &input)?, scope.borrow_mut([2, 2], &mut output)?);
        scope.ops(|g| g.set(&output, g.get(&input).matmul(&input)))?;
        scope.kernel([2, 2], output.write()).run(|chunk, mut output| output[chunk.start] += 0.5)?;
        scope.blocking_task(output.read(), |output| note = output[0].to_string())
    })?;
    assert_eq!((output, note.as_str()), ([7.5, 10.5, 15.5, 22.5], "7.5"));
    Ok(())
}

#[test]
fn a_scope_waits_for_its_tasks_and_their_destructors_while_unwinding() {
    let (mut q, dropped, mut value) = (runtime(1).queue(), Count::default(), 0);
    let unwound = panic::catch_unwind(AssertUnwindSafe(|| {
        q.scope(|scope| -> Result {
            let (held, value) = (OnDrop(dropped.clone()), &mut value);
            scope.blocking_task((), move |()| {
                thread::sleep(Duration::from_millis(20));
                *value = held.0.get() + 1;
            })?;
            panic::resume_unwind(Box::new(()))
        })
    }));
    assert_eq!((unwound.is_err(), value, dropped.get()), (true, 1, 1));
}

#[test]
fn a_scope_reports_a_failure_that_spoiled_the_callers_slice() {
    let (mut q, mut data) = (runtime(1).queue(), [0_u8; 2]);
    let result = q.scope(|scope| {
        let data = scope.borrow_mut(2, &mut data)?;
        scope.task(data.write(), |_| Err("half done"))
    });
    fails(result, Failed, &["half done"]);
}

#[test]
fn a_borrow_cannot_be_written_shared_frozen_recorded_or_kept() -> Result {
    let (mut q, mut data) = (runtime(1).queue(), [0_u8; 2]);
    let (kept, fence) = q.scope(|scope| {
        let (shared, exclusive) = (scope.borrow(2, &[1_u8, 2])?, scope.borrow_mut(2, &mut data)?);
        fails(scope.upload(shared.at(0..1), &[3]), Frozen, &[]);
        fails(scope.runtime().queue().read(&shared), WrongQueue, &[]);
        fails(scope.freeze(exclusive.clone()), Unsupported, &["borrowed"]);
        fails(scope.borrow(3, &[1_u8]), ShapeMismatch, &[]);
        Ok((exclusive.clone(), scope.fence(&exclusive)?))
    })?;
    data.fill(9);
    assert_eq!((&*fence.wait()?, data), (&[0, 0][..], [9, 9]));
    fails(q.read(&kept), WrongQueue, &["scope that has ended"]);

    let forever = q.borrow(1, &[1_u8])?;
    fails(q.record(|r| r.task(forever.read(), |_, ()| ())), Unsupported, &["borrowed"]);
    Ok(())
}

#[test]
fn a_slice_that_follows_from_an_earlier_failure_fails_its_scope() -> Result {
    let (mut q, mut output) = (runtime(1).queue(), [0.0_f32; 4]);
    let input = q.buffer::<f32, 1>(4)?;
    q.named("load").task(input.write(), |_| Err("no such file"))?;
    fails(q.finish(), Failed, &["load"]);
    let mut frame = |is_mended| {
        q.scope(|scope| {
            let output = scope.borrow_mut(4, &mut output)?;
            scope.ops(|g| g.set(output.at(1..), g.get(input.at(1..)) + 1.0))?;
            if is_mended { scope.upload(&output, &[7.0; 4]) } else { Ok(()) }
        })
    };
    fails(frame(false), Failed, &["task `load` failed: no such file"]);
    frame(true)?;
    assert_eq!(output, [7.0; 4]);
    q.finish()
}

#[test]
fn a_scope_takes_back_only_what_it_has_borrowed() -> Result {
    let mut q = runtime(1).queue();
    let forever = q.borrow(1, &[1_u8])?;
    let outer = q.scope(|scope| {
        let outer = scope.borrow(1, &[2_u8])?;
        let inner = scope.scope(|scope| scope.borrow(1, &[3_u8]))?;
        fails(scope.read(&inner), WrongQueue, &["scope that has ended"]);
        assert_eq!(scope.read(&outer)?, [2]);
        Ok(outer)
    })?;
    fails(q.read(&outer), WrongQueue, &["scope that has ended"]);
    assert_eq!(q.read(&forever)?, [1]);
    Ok(())
}

#[test]
fn a_borrow_stays_with_its_queue_when_a_scope_is_swapped_for_another() -> Result {
    let (mut q, mut other) = (runtime(1).queue(), runtime(1).queue());
    let borrowed = q.scope(|scope| {
        let borrowed = scope.borrow(1, &[1_u8])?;
        scope.scope(|inner| {
            std::mem::swap(inner, &mut other);
            Ok(borrowed)
        })
    })?;
    assert_eq!(other.read(&borrowed)?, [1]);
    Ok(())
}
