//! What a trace shows of the CPU and of ranks.

use crate::{
    ranks::on_ranks,
    rig::{AWKWARD, Output, all, names},
};
use hairspring::{Builder, ErrorKind, Result, Runtime, pool::Pool};
use std::{
    collections::HashSet,
    sync::{Barrier, mpsc},
    thread,
};

fn traced(output: &Output) -> Builder {
    Runtime::builder().workers(1).trace_to(output.path())
}

#[test]
fn tasks_have_their_names_or_their_lines_and_keep_their_order() -> Result {
    let output = Output::new();
    let mut q = traced(&output).build()?.queue();
    let x = q.buffer::<f32, 1>(4)?;
    for name in AWKWARD {
        q.named(name).task(x.write(), |_| ())?;
    }
    let ((), line) = (q.ops(|g| g.set(&x, 1.0))?, line!());
    let recording = q.record(|r| r.named("step").task(x.write(), |_, ()| ()))?;
    (0..2).try_for_each(|_| q.replay(&recording, ()))?;
    q.named("save").blocking_task(x.write(), |_| ())?;
    q.named("look").call(x.read(), |_| ())?;
    drop((recording, x, q));

    let slices = output.slices();
    let (tasks, shown) = (all(&slices, "task"), names(&slices, "task"));
    assert_eq!(shown[..8], AWKWARD);
    assert!(output.text().contains(r#""ends in \u005c""#), "Perfetto would refuse it");
    assert!(shown[8].starts_with(&format!("{}:{line}:", file!())), "{}", shown[8]);
    assert_eq!(shown[9..], ["step", "step", "save"]);
    assert!(tasks.is_sorted_by(|a, b| a.time.end <= b.time.start + 1));
    assert_eq!(tasks[11].track, "hairspring-blocking");
    let look = all(&slices, "call")[0];
    assert_eq!((&*look.name, Some(&*look.track)), ("look", thread::current().name()));
    Ok(())
}

#[test]
fn chunks_are_shown_on_the_threads_that_ran_them() -> Result {
    static BOTH: Barrier = Barrier::new(2);
    let output = Output::new();
    let mut q = traced(&output).build()?.queue();
    let (x, large) = (q.buffer::<u8, 1>(2)?, q.buffer::<f32, 1>(1 << 21)?);
    q.named("pair").kernel(2, x.write()).chunks(2).run(|_, _| _ = BOTH.wait())?;
    q.finish()?;
    q.named("block").on(hairspring::Place::Cpu)?.ops(|g| g.set(&large, g.get(&large).tanh()))?;
    drop((x, large, q));

    let slices = output.slices();
    let (pair, block): (Vec<_>, Vec<_>) =
        all(&slices, "chunk").into_iter().partition(|it| it.name == "pair");
    let tracks: HashSet<_> = pair.iter().map(|chunk| &*chunk.track).collect();
    assert_eq!(tracks, HashSet::from(["hairspring-0", thread::current().name().unwrap()]));
    assert!(
        block.len() > 1
            && block.iter().all(|it| it.name == "block" && it.args["of"] == block.len())
    );
    Ok(())
}

#[test]
fn a_pool_by_itself_shows_its_tasks_by_their_functions() {
    let output = Output::new();
    let pool = Pool::builder().workers(1).trace_to(output.path()).build().unwrap();
    let (both, (sender, receiver)) = (Barrier::new(2), mpsc::channel());
    pool.spawn(move || sender.send(()).unwrap());
    receiver.recv().unwrap();
    pool.scope(|scope| scope.spawn(|| ()));
    pool.join(|| both.wait(), || both.wait());
    drop(pool);

    let here = "observe::traces::a_pool_by_itself_shows_its_tasks_by_their_functions";
    let outermost = "join, scope or loop";
    assert_eq!(names(&output.slices(), "pool"), [here, outermost, here, outermost, "stolen half"]);
}

#[test]
fn runtimes_share_a_file_and_one_that_is_not_traced_stays_out() -> Result {
    let output = Output::new();
    std::fs::write(output.path(), "x".repeat(100_000)).unwrap();
    let pool = Pool::builder().workers(1).trace_to(output.path()).build().unwrap();
    let builders =
        [traced(&output), Runtime::builder(), Runtime::builder().pool(pool), traced(&output)];
    for (builder, name) in builders.into_iter().zip(["first", "other", "pooled", "last"]) {
        builder.build()?.queue().named(name).task((), |()| ())?;
    }
    assert_eq!(names(&output.slices(), "task"), ["first", "pooled", "last"]);
    Ok(())
}

#[test]
fn a_long_run_is_written_as_it_goes_and_the_file_is_always_whole() -> Result {
    const TASKS: usize = 30_000;
    let output = Output::new();
    let mut q = traced(&output).workers(0).build()?.queue();
    (0..TASKS).try_for_each(|_| q.task((), |()| ()))?;
    q.finish()?;
    assert!(all(&output.slices(), "task").len() >= TASKS - 8192);
    drop(q);
    let slices = output.slices();
    assert_eq!(all(&slices, "task").len(), TASKS);
    assert!(names(&slices, "trace").contains(&"write the trace"));
    Ok(())
}

#[test]
fn a_real_time_run_is_left_alone() -> Result {
    let (trace, graph) = (Output::new(), Output::new());
    let mut q = traced(&trace).graph_to(graph.path()).build()?.queue();
    let x = q.buffer::<f32, 1>(4)?;
    let recording = q.record(|r| r.named("audio").ops(|g| g.set(&x, 1.0)))?;
    let mut audio = q.into_real_time(recording)?;
    audio.run(())?;
    assert_eq!(audio.call(x.read(), |x| x[0])?, 1.0);
    drop((audio, x));
    assert!(!trace.text().contains("audio") && !graph.text().contains("audio"));
    Ok(())
}

#[test]
fn a_file_that_cannot_be_written_is_refused_by_name() {
    let (output, lost) = (Output::new(), Output::new().path().join("trace.json"));
    for (builder, words) in [
        (
            Runtime::builder().trace_to(&lost),
            format!("cannot write the trace to `{}`: ", lost.display()),
        ),
        (Runtime::builder().graph_to("."), "cannot write the graph to `.`: ".into()),
        (traced(&output).graph_to(output.path()), "it holds the trace".into()),
    ] {
        let error = builder.build().unwrap_err();
        assert!(
            error.kind() == ErrorKind::Unsupported && error.to_string().contains(&words),
            "{error}"
        );
    }
    if cfg!(unix) {
        let error = Runtime::builder().trace_to("/dev/null").build().unwrap_err();
        assert!(error.to_string().ends_with("it is not a regular file"), "{error}");
    }
    let error = Pool::builder().trace_to(&lost).build().unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::NotFound);
}

#[test]
fn each_rank_has_its_tracks_in_one_file_with_its_sends_and_receives() {
    let outputs = [(); 5].map(|()| Output::new());
    on_ranks(|cluster| {
        let rt = traced(&outputs[cluster.ranks()]).cluster(cluster.clone()).build().unwrap();
        let mut q = rt.queue();
        let x = q.buffer::<u8, 1>(100).unwrap();
        q.on_rank(1).unwrap().named("make").task(x.overwrite(), |_| ()).unwrap();
        q.on_rank(0).unwrap().named("use").task(x.read(), |_| ()).unwrap();
        q.finish().unwrap();
        assert_eq!(rt.counters().bytes_sent, if cluster.rank() == 1 { 100 } else { 0 });
    });
    for output in &outputs[2..] {
        let slices = output.slices();
        let shown = slices.iter().filter(|it| it.category == "task" || it.args["bytes"] == 100);
        let shown: Vec<_> = shown.map(|it| (&*it.group, &*it.name)).collect();
        assert_eq!(
            shown,
            [("rank 1", "make"), ("rank 1", "send"), ("rank 0", "receive"), ("rank 0", "use")]
        );
    }
}
