//! The text of an explanation.

use crate::rig::{Increment, Rig, assert_says, increment_on_cpu};
use hairspring::{ErrorKind, Place, Result, Runtime};

#[test]
fn it_says_where_each_kind_of_task_ran_and_why() -> Result {
    let mut rig = Rig::new();
    let (row, increment) = (rig.row(), Increment::taking(100));
    let q = &mut rig.q;
    q.named("fill").task(row.overwrite(), |row| row.fill(1.0))?;
    q.named("scale").ops(|g| g.set(&row, (g.get(&row) * 2.0).tanh()))?;
    for _ in 0..5 {
        increment.submit(q, &row)?;
        increment_on_cpu(q, &row)?;
    }
    increment.submit(&mut *q.on(Place::Device(0))?, &row)?;
    q.named("result").read(&row)?;
    assert_eq!(rig.text(), include_str!("explanation.txt").trim_end());
    Ok(())
}

#[test]
fn it_says_what_was_fused_and_rearranged() -> Result {
    let mut rig = Rig::new();
    let weights = rig.q.runtime().frozen([64, 64], &[0.5_f32; 64 * 64])?;
    let x = rig.q.buffer::<f32, 1>(64)?;
    rig.q.ops(|g| g.set(&x, (g.get(&x).matmul(&weights) + 1.0).tanh()))?;
    let expected =
        "3 ops fused into 2 segments in 2 stages; 16.4 kB of weights rearranged for the CPU";
    assert_says(rig.text(), expected);
    Ok(())
}

#[test]
fn each_queue_has_its_own() -> Result {
    let rt = Runtime::builder().explain(true).build()?;
    for name in ["first", "second"] {
        let mut q = rt.queue();
        q.named(name).task((), |()| ())?;
        let text = q.explain()?.to_string();
        assert_eq!(text.matches("task").count(), 1, "{text}");
        assert_says(text, &format!("task `{name}`: 1 run on the CPU, because it is a closure"));
    }
    Ok(())
}

#[test]
fn it_has_a_bounded_length() -> Result {
    let mut rig = Rig::new();
    for number in 0..300 {
        rig.q.named(number.to_string().leak()).task((), |()| ())?;
    }
    assert_says(rig.text(), "not listed: 44 runs");
    Ok(())
}

#[test]
fn it_has_to_be_asked_for_in_advance() -> Result {
    assert_eq!(Runtime::new()?.queue().explain().unwrap_err().kind(), ErrorKind::Unsupported);
    Ok(())
}

#[test]
fn equal_names_share_a_row_wherever_they_are_stored() -> Result {
    let mut rig = Rig::new();
    for name in "step step".split(' ') {
        rig.q.named(name).task((), |()| ())?;
    }
    assert_says(rig.text(), "task `step`: 2 runs on the CPU");
    Ok(())
}
