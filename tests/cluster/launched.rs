//! What needs processes of its own. `cargo xtask test cluster` starts each under `mpirun`.

use hairspring::{Device, ErrorKind, Place, Result, Runtime, cluster::Cluster, kernel::Sum};
use hairspring_conformance::{Settings, Simulated};
use mpi::{
    Threading,
    topology::{Color, SimpleCommunicator},
    traits::{Communicator, CommunicatorCollectives, Destination, Source},
};
use std::{sync::mpsc, thread, time::Duration};

/// The bytes of memory that the process has touched.
fn resident() -> usize {
    let pages = std::fs::read_to_string("/proc/self/statm").unwrap();
    pages.split(' ').nth(1).unwrap().parse::<usize>().unwrap() * 4096
}

#[test]
#[ignore = "run by `cargo xtask test cluster`"]
fn over_2_gib_arrive_and_a_rank_stores_only_what_it_touches() -> Result {
    const BYTES: usize = (2 << 30) + 5;
    let stamps = || (0..BYTES).step_by(99_999_989).chain([BYTES - 1]).zip(1..);
    let mut q = Runtime::new()?.queue();
    let huge = q.buffer::<u8, 1>(BYTES)?;
    q.on_rank(1)?
        .task(huge.write(), move |huge| stamps().for_each(|(at, stamp)| huge[at] = stamp))?;
    q.on_rank(0)?
        .task(huge.read(), move |huge| assert!(stamps().all(|(at, stamp)| huge[at] == stamp)))?;
    q.finish()?;
    assert_eq!(resident() > BYTES / 4, q.runtime().cluster().rank() == 0);
    Ok(())
}

#[test]
#[ignore = "run by `cargo xtask test cluster`"]
fn a_program_may_initialise_mpi_and_use_it_too() -> Result {
    let (universe, _) = mpi::initialize_with_threading(Threading::Multiple).unwrap();
    let world = universe.world();
    let pair = world.split_by_color(Color::with_value(world.rank() / 2)).unwrap();
    let of_pair = Runtime::builder().cluster(Cluster::over(&pair)?);
    for (runtime, ranks) in [(Runtime::new()?, world.size()), (of_pair.build()?, pair.size())] {
        let (mut q, next) = (runtime.queue(), (world.rank() + 1) % world.size());
        let count = q.buffer::<i32, 1>(1)?;
        q.kernel(ranks as usize, count.overwrite().reduce(Sum)).run(|_, mut count| count.add(1))?;
        world.process_at_rank(next).send(&next);
        assert_eq!(world.any_process().receive::<i32>().0, world.rank());
        assert_eq!((q.read(&count)?[0], runtime.cluster().ranks() as i32), (ranks, ranks));
    }
    Ok(())
}

#[test]
#[ignore = "run by `cargo xtask test cluster`"]
fn mpi_for_a_single_thread_is_refused() {
    let _universe = mpi::initialize().unwrap();
    assert!(Runtime::new().unwrap_err().to_string().contains("MPI_THREAD_MULTIPLE"));
}

#[test]
#[ignore = "run by `cargo xtask test cluster`"]
fn a_rank_that_exits_early_fails_the_others() -> Result {
    let runtime = Runtime::new()?;
    if runtime.cluster().rank() > 0 {
        assert_eq!(runtime.queue().finish().unwrap_err().kind(), ErrorKind::Diverged);
    }
    Ok(())
}

#[test]
#[ignore = "run by `cargo xtask test cluster`"]
fn a_rank_that_returns_between_two_queues_fails_the_others() -> Result {
    let runtime = Runtime::new()?;
    let _first = runtime.queue();
    if runtime.cluster().rank() > 0 {
        assert_eq!(runtime.queue().finish().unwrap_err().kind(), ErrorKind::Diverged);
    }
    Ok(())
}

#[test]
#[ignore = "run by `cargo xtask test cluster`"]
fn a_rank_times_its_device_without_the_others() -> Result {
    if Runtime::new()?.cluster().rank() > 0 {
        return Ok(());
    }
    let device = Device::new(Simulated::new(Settings::default()));
    let builder = Runtime::builder().devices([device.clone()]).place(Place::Auto);
    let mut q = builder.cluster(Cluster::alone()).build()?.queue();
    let square = q.buffer::<f32, 2>([512; 2])?;
    while device.costs().is_none() {
        q.ops(|g| g.set(&square, g.get(&square).matmul(&square)))?;
        q.finish()?;
    }
    assert!(device.costs().is_some_and(|costs| costs.launch < 1e10), "it could not be timed");
    Ok(())
}

#[test]
#[ignore = "run by `cargo xtask test cluster`"]
fn a_rank_sleeps_until_the_others_make_the_queue_too() -> Result {
    let naps = || {
        let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
        let count = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
        count.unwrap().trim().parse::<usize>().unwrap()
    };
    let (runtime, before) = (Runtime::new()?, naps());
    let is_late = runtime.cluster().rank() == 0;
    if is_late {
        thread::sleep(Duration::from_secs(1));
    }
    let _q = runtime.queue();
    assert!(is_late || naps() > before + 30, "it has spun");
    Ok(())
}

#[test]
fn a_message_that_one_rank_has_yet_to_receive_holds_up_none_to_another() -> Result {
    // More than may be on their way at once.
    const MEBIBYTES: usize = 40;
    let runtime = Runtime::builder().workers(1).build()?;
    let (mut q, rank) = (runtime.queue(), runtime.cluster().rank());
    if runtime.cluster().ranks() < 3 {
        return Ok(());
    }
    let (world, (tell, told)) = (SimpleCommunicator::world(), mpsc::channel());
    // A queue with no work receives nothing.
    if rank == 2 {
        world.barrier();
    }
    let (stuck, flowing) = (q.buffer::<u8, 1>(1 << 20)?, q.buffer::<u8, 1>(1 << 20)?);
    q.on_rank(0)?.task(stuck.overwrite(), |_| ())?;
    q.on_rank(2)?.task(stuck.read(), |_| ())?;
    for _ in 0..MEBIBYTES {
        q.on_rank(0)?.task(flowing.overwrite(), |_| ())?;
        q.on_rank(1)?.task(flowing.read(), |_| ())?;
    }
    q.on_rank(1)?.task(flowing.write(), move |_| _ = tell.send(()))?;
    let has_flowed = rank != 1 || told.recv_timeout(Duration::from_secs(30)).is_ok();
    if rank != 2 {
        world.barrier();
    }
    q.finish()?;
    assert!(has_flowed, "rank 1 has had to wait for rank 2");
    Ok(())
}
