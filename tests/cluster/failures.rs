//! Errors follow the data from rank to rank.

use crate::{rig::assert_agreed, running::on_queues};
use hairspring::{
    Error, ErrorKind, Queue, Result, Runtime,
    cluster::{Cluster, Network, Transport},
    kernel::Sum,
};

#[test]
fn a_failure_on_one_rank_fails_its_dependants_on_all() {
    on_queues(|q, cluster| {
        let (input, output, apart) = (q.buffer::<u32, 1>(1)?, q.buffer(64)?, q.buffer(64)?);
        q.on_rank(1)?.named("load").task(input.overwrite(), |_| Err("no such file"))?;
        q.kernel(64, (input.read().all(), output.overwrite()))
            .run(|_, (input, mut output)| output.as_mut_slice().fill(input[0]))?;
        q.kernel(64, apart.overwrite()).run(|_, mut apart| apart.as_mut_slice().fill(5))?;

        let error = q.read(output.at(0..1)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Failed);
        assert_eq!(error.to_string(), "on rank 1, task `load` failed: no such file", "{cluster:?}");
        assert_eq!(q.read(&apart)?, [5; 64]);
        q.kernel(64, output.overwrite()).run(|_, mut output| output.as_mut_slice().fill(1))?;
        assert_eq!(q.read(&output)?, [1; 64]);
        q.finish()
    });
}

#[test]
fn a_share_that_panics_spoils_the_reduction_and_only_its_own_part() {
    on_queues(|q, _| {
        let (cells, total) = (q.buffer::<u32, 1>(64)?, q.buffer::<u32, 1>(1)?);
        q.named("count").kernel(64, (cells.overwrite(), total.overwrite().reduce(Sum))).run(
            |chunk, (mut cells, mut total)| {
                if chunk.end == [64] {
                    // Unlike `panic!`, this prints nothing.
                    std::panic::resume_unwind(Box::new("overflow"));
                }
                cells.as_mut_slice().fill(1);
                total.add(1);
            },
        )?;
        let error = q.read(&total).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Panicked);
        assert!(error.to_string().ends_with("task `count` panicked: overflow"), "{error}");
        assert_eq!(q.read(cells.at(0..8))?, [1; 8]);
        assert!(q.read(&cells).is_err());
        q.finish()
    });
}

#[test]
fn finish_tells_every_rank_of_each_unseen_failure_once_and_in_order() {
    on_queues(|q, cluster| {
        q.on_rank(cluster.ranks() - 1)?.named("first").task((), |()| Err("on one"))?;
        q.named("second").task((), |()| Err("on each"))?;
        q.on_rank(0)?.named("third").task((), |()| Err("on another"))?;
        let error = q.finish().unwrap_err();
        let all = [&error].into_iter().chain(error.others());
        let names: Vec<_> =
            all.map(|it| it.to_string().split('`').nth(1).unwrap().to_owned()).collect();
        assert_eq!(names, ["first", "second", "third"]);
        assert_agreed(cluster, names);
        q.finish()
    });
}

#[test]
fn a_transport_that_panics_is_an_error_and_unwinds_into_no_queue() -> Result {
    struct Broken;

    impl Network for Broken {
        fn connect(&self) -> Result<Box<dyn Transport>, String> {
            Ok(Box::new(Self))
        }
    }

    impl Transport for Broken {
        fn send(&mut self, _: usize, _: Vec<u8>) {
            std::panic::resume_unwind(Box::new("unplugged"));
        }

        fn take_sent(&mut self) -> Option<Vec<u8>> {
            None
        }

        fn receive(&mut self, _: &mut Vec<u8>) -> Option<usize> {
            None
        }
    }

    let mut q = Runtime::builder().workers(1).cluster(Cluster::new(0, 2, Broken)?).build()?.queue();
    let cell = q.buffer::<u32, 1>(1)?;
    q.on_rank(1)?.task(cell.write(), |_| ())?;
    let fence = q.fence(&cell)?;
    let error = (0..1000).try_for_each(|_| q.task((), |()| ())).unwrap_err();
    assert_eq!(error.to_string(), "the transport of rank 0 has panicked");
    assert_eq!(fence.wait().unwrap_err().kind(), ErrorKind::Diverged);
    Ok(())
}

#[test]
fn a_task_that_runs_on_each_rank_and_fails_on_one_fails_on_all() {
    on_queues(|q, cluster| {
        let (input, copy, log) = (q.buffer::<u32, 1>(8)?, q.buffer::<u32, 1>(64)?, q.object(0));
        let outcome = if cluster.rank() == 1 { Err("no such file") } else { Ok(()) };
        let load = |q: &mut Queue| {
            q.named("load").task((input.at(0..4).overwrite(), log.write()), move |_| outcome)
        };
        let assert_failed = |error: Error| {
            assert!(error.to_string().ends_with("task `load` failed: no such file"), "{error}");
        };
        load(q)?;
        assert_eq!(q.read(input.at(4..8))?, [0; 4]);
        assert_failed(q.fence(input.at(0..1))?.wait().unwrap_err());
        assert_failed(q.read(&input).unwrap_err());
        assert_failed(q.call(log.read(), |_| ()).unwrap_err());

        q.task((input.read(), copy.overwrite()), |_| ())?;
        assert_failed(q.read(&copy).unwrap_err());
        q.finish()?;

        let cells = q.buffer::<u32, 1>(1)?;
        q.named("load").task(cells.overwrite(), move |_| outcome)?;
        q.on_rank(0)?.task(cells.read(), |_| Err("it has run"))?;
        let error = q.finish().unwrap_err();
        assert!(error.others().is_empty(), "{error}");
        assert_failed(error);

        q.named("load").task(cells.overwrite(), move |_| outcome)?;
        q.kernel(64, (cells.read().all(), copy.overwrite())).run(|_, _| ())?;
        assert_failed(q.read(copy.at(0..1)).unwrap_err());
        q.upload(&cells, &[7])?;
        assert_eq!(q.read(&cells)?, [7]);
        q.finish()
    });
}

#[test]
fn a_kernel_that_runs_whole_on_each_rank_hides_no_failure() {
    on_queues(|q, cluster| {
        let (input, copy, log) = (q.buffer::<u32, 1>(1)?, q.buffer::<u32, 1>(1)?, q.object(0));
        let outcome = if cluster.rank() == 1 { Err("no such file") } else { Ok(()) };
        q.task(input.overwrite(), move |_| outcome)?;
        q.kernel(1, (input.read(), log.write(), copy.overwrite())).run(|_, _| ())?;
        q.on_rank(0)?.task(copy.read(), |_| Err("it has run"))?;
        let error = q.finish().unwrap_err();
        assert!(
            error.to_string().ends_with("no such file") && error.others().is_empty(),
            "{error}"
        );
        Ok(())
    });
}

#[test]
fn failures_past_those_that_are_kept_are_counted_on_every_rank() {
    on_queues(|q, _| {
        (0..400).try_for_each(|_| q.on_rank(1)?.task((), |()| Err("no")))?;
        let error = q.finish().unwrap_err().to_string();
        assert!(error.contains("399 more"), "{error}");
        q.finish()
    });
}

#[test]
fn a_failure_that_failed_scopes_leave_unseen_is_reported_once() {
    on_queues(|q, _| {
        q.on_rank(1)?.task((), |()| Err("no"))?;
        for _ in 0..3 {
            q.scope(|_| Err::<(), _>(std::io::Error::other("no room").into())).unwrap_err();
        }
        assert!(q.finish().unwrap_err().to_string().ends_with("failed: no"));
        q.finish()
    });
}

#[test]
fn a_slice_that_is_marked_on_one_rank_fails_its_scope_on_all() {
    on_queues(|q, _| {
        let (input, mut output) = (q.buffer::<u8, 1>(12)?, [0_u8; 12]);
        q.on_rank(1)?.task(input.at(11..).write(), |_| Err("no"))?;
        q.finish().unwrap_err();
        let outcome = q.scope(|scope| {
            let output = scope.borrow_mut(12, &mut output)?;
            scope.kernel(12, (input.read(), output.write())).run(|_, _| ())
        });
        assert!(outcome.unwrap_err().to_string().ends_with("failed: no"));
        q.finish()
    });
}

#[test]
fn finish_gives_each_rank_that_has_failed_its_own_error() {
    on_queues(|q, cluster| {
        for first in 0..2 {
            let fails = cluster.rank() >= first;
            q.task((), move |()| if fails { Err(std::io::Error::other("no")) } else { Ok(()) })?;
            let error = q.finish().unwrap_err();
            assert_eq!(error.downcast_ref::<std::io::Error>().is_some(), fails);
            assert!(error.others().is_empty(), "{error}");
        }
        Ok(())
    });
}

#[test]
fn finish_sends_no_more_failures_than_a_queue_keeps_and_counts_the_rest() {
    on_queues(|q, cluster| {
        // One rank's fit in a message that the rig allows, and those of two do not.
        for rank in (0..cluster.ranks()).cycle().take(256 * cluster.ranks()) {
            q.on_rank(rank)?.task((), |()| Err("no".repeat(3000)))?;
        }
        let error = q.finish().unwrap_err();
        assert_eq!(error.others().len(), 255);
        assert!(error.to_string().contains(&format!("{} more", 256 * cluster.ranks() - 1)));
        q.finish()
    });
}
