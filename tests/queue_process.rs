//! What a queue costs its whole process. It is one test, so that no other disturbs the counts.

use hairspring::{Queue, RealTime, Result, Runtime, kernel::Sum};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use std::{
    alloc::System,
    pin::Pin,
    task::{Context, Poll, Waker},
};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

fn allocations_in(code: impl FnOnce() -> Result) -> Result<usize> {
    let region = Region::new(ALLOCATOR);
    code()?;
    Ok(region.change().allocations + region.change().reallocations)
}

/// Runs `round` to warm up, and then expects it to allocate nothing in as many again.
fn stays_flat(
    q: &mut Queue,
    name: &str,
    rounds: usize,
    mut round: impl FnMut(&mut Queue, usize) -> Result,
) -> Result {
    let mut run = || (0..rounds).try_for_each(|index| round(q, index)).and_then(|()| q.finish());
    run()?;
    assert_eq!(allocations_in(run)?, 0, "{name}");
    Ok(())
}

fn warm_loops_allocate_nothing(rt: &Runtime) -> Result {
    let q = &mut rt.queue();
    let cells = (0..8).map(|_| q.buffer::<u64, 1>(1)).collect::<Result<Vec<_>>>()?;
    let (grid, total) = (q.buffer::<u64, 2>([32, 32])?, &cells[0]);
    // The worker allocates as it starts.
    rt.pool().submit(|| ()).wait();
    std::thread::sleep(std::time::Duration::from_millis(50));

    stays_flat(q, "chain", 5_000_000, |q, _| q.task(total.write(), |total| total[0] += 1))?;
    assert_eq!(q.read(total)?, [10_000_000]);
    stays_flat(q, "stencil", 50_000, |q, index| {
        let (from, x) = (index / 4 % 2 * 4, index % 4);
        let inputs = [3, 0, 1].map(|step| cells[from + (x + step) % 4].read());
        q.task((inputs, cells[4 - from + x].overwrite()), |([a, b, c], out)| {
            out[0] = a[0] ^ b[0] ^ c[0]
        })
    })?;
    stays_flat(q, "kernels and transfers", 2000, |q, _| {
        q.upload(grid.at([0..1, 0..4]), &[1; 4])?;
        let columns = grid.read().map(|chunk: hairspring::Rect<1>| [0..32, chunk.range(0)]);
        q.kernel(32, (columns, total.overwrite().reduce(Sum)))
            .run(|_, (view, mut total)| total.add(view.rows().flatten().sum()))?;
        let mut fence = q.fence(total)?;
        let sum = match Pin::new(&mut fence).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(sum) => sum,
            Poll::Pending => fence.wait(),
        };
        assert_eq!(*sum?, [4]);
        q.read_into(total, &mut [0])
    })?;
    let recording = q.record(|r| r.task(total.write(), |total, step| total[0] += step))?;
    stays_flat(q, "replays", 5000, |q, index| q.replay(&recording, index as u64))?;
    stays_flat(q, "new queues", 100, |_, _| rt.queue().task((), |()| ()))
}

fn in_use() -> usize {
    ALLOCATOR.stats().bytes_allocated - ALLOCATOR.stats().bytes_deallocated
}

fn dropped_buffers_are_kept_only_while_a_loop_makes_more() -> Result {
    const MIB: usize = 1 << 20;
    let rt = Runtime::builder().workers(0).build()?;
    let ends: [fn(&mut Queue) -> Result; 3] = [
        |q| q.finish().and_then(|()| q.finish()),
        |q| (0..3000).try_for_each(|_| q.task((), |()| ())),
        |q| std::mem::replace(q, q.runtime().queue()).task((), |()| ()),
    ];
    for end in ends {
        let mut q = rt.queue();
        let (last, before) = (q.buffer::<u8, 1>(1)?, in_use());
        let step = |q: &mut Queue| q.task((q.buffer::<u8, 1>(MIB)?.read(), last.write()), |_| ());
        step(&mut q).and_then(|()| q.read(&last))?;
        assert!(in_use() < before + MIB, "one is no loop");
        for _ in 0..100 {
            step(&mut q)?;
            assert!(in_use() < before + 5 * MIB);
        }
        end(&mut q)?;
        assert!(in_use() < before + MIB);
    }
    Ok(())
}

fn a_stuck_queue_keeps_no_other_queues_weights(rt: &Runtime) -> Result {
    let (mut stuck, (release, released)) = (rt.queue(), std::sync::mpsc::channel::<()>());
    stuck.blocking_task((), move |()| _ = released.recv())?;
    let request = || rt.queue().task(rt.frozen(1 << 16, &[0_u8; 1 << 16])?.read(), |_| ());
    request()?;
    let before = in_use();
    (0..100).try_for_each(|_| request())?;
    assert!(in_use() < before + (1 << 18));
    drop(release);
    Ok(())
}

/// A callback that has never run, and what it does, which includes failing and making mistakes.
fn real_time_callback(rt: &Runtime) -> Result<impl FnMut() -> bool + use<>> {
    let mut q = rt.queue();
    let (block, energy) = (q.buffer::<f32, 1>(64)?, q.buffer::<f32, 1>(1)?);
    let recording = q.record(|r| {
        r.task(
            block.write(),
            |_, gain: f32| {
                if gain < 0.0 { Err("negative gain") } else { Ok(()) }
            },
        )?;
        r.ops(|g| g.set(&block, g.get(&block).abs()))?;
        r.kernel(64, (block.read(), energy.overwrite().reduce(Sum))).run(
            |_, (block, mut energy), gain| energy.add(gain * block.as_slice().iter().sum::<f32>()),
        )
    })?;
    let mut audio: RealTime<f32> = q.into_real_time(recording)?;
    Ok(move || {
        [-1.0, 2.0, -1.0, 3.0].into_iter().all(|gain| {
            let mut sum = [0.0];
            let result = audio.upload(&block, &[-1.0; 64]).and_then(|()| audio.run(gain));
            let is_right = result
                .and(audio.read_into(&energy, &mut sum))
                .map_or(gain < 0.0, |()| sum == [64.0 * gain]);
            is_right
                && audio.upload(&block, &[]).is_err()
                && audio.upload(block.at(64..65), &[0.0]).is_err()
        })
    })
}

#[cfg(target_os = "linux")]
mod linux {
    use super::*;
    use hairspring::ErrorKind;
    use std::{
        io::{Write, stderr},
        panic::{AssertUnwindSafe, catch_unwind},
        thread::sleep,
        time::Duration,
    };

    /// The status with which `child` exits. It is killed if it hangs.
    fn in_child(child: impl FnOnce() -> i32) -> i32 {
        // SAFETY: the child never returns, and `status` is a valid place to write.
        unsafe {
            let id = libc::fork();
            if id == 0 {
                libc::alarm(30);
                // A panic would otherwise end the child's only thread, with a status of zero.
                libc::syscall(libc::SYS_exit, catch_unwind(AssertUnwindSafe(child)).unwrap_or(101));
            }
            let mut status = -1;
            assert_eq!(libc::waitpid(id, &raw mut status, 0), id);
            assert!(
                libc::WIFEXITED(status),
                "the child was killed by signal {}",
                libc::WTERMSIG(status)
            );
            libc::WEXITSTATUS(status)
        }
    }

    pub fn real_time_makes_no_system_call(rt: &Runtime) -> Result {
        const NO_SECCOMP: i32 = 2;
        const SKIPPED: &[u8] =
            b"skipped: only strict seccomp shows that real time makes no system call\n";
        let mut callback = real_time_callback(rt)?;
        // SAFETY: no preconditions. From then on the kernel kills it for any call but to exit, read or write.
        let confine =
            || unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_STRICT) } == 0;
        match in_child(|| if confine() { i32::from(!callback()) } else { NO_SECCOMP }) {
            // Not `eprintln!`, which the harness hides when a test passes.
            NO_SECCOMP => stderr().write_all(SKIPPED).unwrap(),
            status => assert_eq!(status, 0),
        }
        Ok(())
    }

    pub fn a_forked_child_gets_an_error(rt: &Runtime) -> Result {
        let mut q = rt.queue();
        let buffer = q.buffer::<u8, 1>(1)?;
        q.task(buffer.write(), |_| sleep(Duration::from_millis(50)))?;
        let status = in_child(|| {
            let mut fresh = rt.queue();
            let filled = (0..2000).try_for_each(|_| fresh.task((), |()| ()));
            let errors = [q.read(&buffer).err(), q.finish().err(), filled.err()];
            drop((std::mem::replace(&mut q, fresh), buffer));
            i32::from(
                errors.map(|error| error.map(|error| error.kind())) != [Some(ErrorKind::Forked); 3],
            )
        });
        assert_eq!(status, 0);
        q.finish()
    }

    fn cpu_time() -> Duration {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is a valid place to write.
        let status = unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &raw mut time) };
        assert_eq!(status, 0);
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }

    pub fn waiting_and_idling_use_no_cpu() -> Result {
        const NAP: Duration = Duration::from_millis(300);
        let mut q = Runtime::builder().workers(4).build()?.queue();
        let buffer = q.buffer::<u8, 1>(1)?;
        let before = cpu_time();
        // One task sleeps with others behind it, then one chunk does, and then there is nothing.
        q.task(buffer.write(), |_| sleep(NAP))?;
        (0..20).try_for_each(|_| q.task(buffer.read(), |_| ()))?;
        q.finish()?;
        q.kernel(4, ()).run(|chunk, ()| sleep(if chunk.start == [3] { NAP } else { NAP / 30 }))?;
        q.finish()?;
        sleep(NAP);
        let used = cpu_time() - before;
        assert!(used < NAP / 2, "a thread kept spinning: {used:?}");
        Ok(())
    }
}

#[test]
fn memory_stays_flat_and_idle_is_free_and_real_time_is_clean() -> Result {
    let rt = Runtime::builder().workers(1).build()?;
    warm_loops_allocate_nothing(&rt)?;
    let mut callback = real_time_callback(&rt)?;
    let run = || {
        assert!(callback());
        Ok(())
    };
    assert_eq!(allocations_in(run)?, 0, "real time");
    a_stuck_queue_keeps_no_other_queues_weights(&rt)?;
    dropped_buffers_are_kept_only_while_a_loop_makes_more()?;
    #[cfg(target_os = "linux")]
    {
        linux::real_time_makes_no_system_call(&rt)?;
        linux::a_forked_child_gets_an_error(&rt)?;
        linux::waiting_and_idling_use_no_cpu()?;
    }
    Ok(())
}
