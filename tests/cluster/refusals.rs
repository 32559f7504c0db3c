//! What one rank refuses, all refuse, and it changes nothing.

use crate::{rig::on_ranks, running::on_queues};
use hairspring::{Buffer, Device, ErrorKind, Kernel, Place, Queue, Result, Runtime};
use hairspring_conformance::{Settings, Simulated};
use std::array;

const LEN: usize = 1500;

/// Submits something to a buffer of which each rank has a band.
fn assert_too_large(submit: impl Fn(&mut Queue, &Buffer<f32, 1>) -> Result + Sync) {
    on_queues(|q, _| {
        let x = q.buffer(LEN)?;
        q.kernel(LEN, x.overwrite()).run(|_, mut x| x.as_mut_slice().fill(7.0))?;
        let refused = submit(q, &x);
        let seen = q.read(&x)?;
        q.finish()?;
        assert!(seen == [7.0; LEN], "the buffer has changed");
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::TooLarge);
        Ok(())
    });
}

#[test]
fn a_block_of_ops_that_is_too_large_is_refused_on_every_rank() {
    assert_too_large(|q, x| q.ops(|g| (0..600).for_each(|i| g.set(x.at(i..i + 1), 1.0))));
}

/// More accesses than an entry has room for.
fn each_element(x: &Buffer<f32, 1>) -> impl hairspring::access::Accesses {
    array::from_fn::<_, LEN, _>(|i| x.at(i..i + 1).overwrite())
}

#[test]
fn a_task_that_is_too_large_is_refused_on_every_rank() {
    assert_too_large(|q, x| q.task(each_element(x), |_| ()));
    assert_too_large(|q, x| q.on_rank(1)?.task(each_element(x), |_| ()));
    assert_too_large(|q, x| q.on_rank(1)?.blocking_task(each_element(x), |_| ()));
}

#[test]
fn a_call_that_is_too_large_is_refused_even_on_a_rank_that_is_idle() {
    assert_too_large(|q, x| {
        q.finish()?;
        q.call(each_element(x), |_| ())
    });
}

#[test]
fn a_replay_that_needs_a_device_is_refused_even_on_a_rank_with_no_share() {
    on_queues(|q, _| {
        let x = q.buffer::<f32, 1>(1)?;
        let steps = q.record(|r| r.kernel(1, x.write()).launch(&Kernel::new(), |()| ()))?;
        let refused = q.on(Place::Cpu)?.replay(&steps, ());
        q.finish()?;
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Unsupported);
        Ok(())
    });
}

#[test]
fn a_replay_that_needs_the_cpu_is_refused_even_on_a_rank_with_no_share() {
    on_ranks(|cluster| {
        let device = Device::new(Simulated::new(Settings::default()));
        let builder = Runtime::builder().devices([device]).place(Place::Devices).strict(true);
        let mut q = builder.workers(1).cluster(cluster.clone()).build().unwrap().queue();
        let steps = q.record(|r| r.kernel(1, ()).run(|_, (), ()| ())).unwrap();
        let refused = q.replay(&steps, ());
        q.finish().unwrap();
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Unsupported);
    });
}

#[test]
fn a_replay_with_too_many_arguments_is_refused_even_on_a_rank_with_no_share() {
    assert_too_large(|q, x| {
        let (kernel, args) = (Kernel::new(), |()| [[0_u64; 32]; 128]);
        let steps =
            q.record(|r| r.kernel(1, x.write()).run_anywhere(&kernel, args, |_, _, ()| ()))?;
        q.replay(&steps, ())
    });
}
