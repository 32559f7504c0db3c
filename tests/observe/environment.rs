//! Programs that know nothing of traces or graphs, each in a process of its own.

use crate::rig::{Output, all, names};
use hairspring::{Runtime, pool::Pool};
use std::{
    env, mem,
    path::Path,
    process::{self, Command},
    thread,
};

const CHILD: &str = "HAIRSPRING_TEST_CHILD";

/// Runs the calling test again with these files, where it runs `program` and exits with nothing
/// dropped. Returns what that wrote to stderr.
fn run(trace: &Path, graph: &Path, program: impl FnOnce()) -> String {
    if env::var_os(CHILD).is_some() {
        program();
        process::exit(0);
    }
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([thread::current().name().unwrap(), "--exact", "--nocapture"]).env(CHILD, "");
    let output =
        command.env("HAIRSPRING_TRACE", trace).env("HAIRSPRING_GRAPH", graph).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn runtimes_that_are_never_dropped_leave_whole_files() {
    let (trace, graph) = (Output::new(), Output::new());
    run(trace.path(), graph.path(), || {
        for names in [["a", "b"], ["c", "d"]] {
            let mut q = Runtime::new().unwrap().queue();
            let x = q.object(());
            names.into_iter().for_each(|name| q.named(name).task(x.write(), |_| ()).unwrap());
            q.finish().unwrap();
            mem::forget((q, x));
        }
    });
    assert_eq!(names(&trace.slices(), "task"), ["a", "b", "c", "d"]);
    let graph = graph.text();
    assert!(["q0n1 -> q0n2", "q1n1 -> q1n2"].iter().all(|edge| graph.contains(edge)), "{graph}");
    assert!(graph.starts_with("digraph") && graph.ends_with("}\n}\n"));
}

#[test]
fn a_program_that_uses_only_the_pool_is_traced() {
    let trace = Output::new();
    run(trace.path(), Path::new(""), || {
        let pool = Pool::new().unwrap();
        pool.scope(|scope| (0..10).for_each(|_| scope.spawn(|| ())));
        mem::forget(pool);
    });
    assert_eq!(all(&trace.slices(), "pool").len(), 11);
}

#[cfg(unix)]
#[test]
fn the_child_of_a_fork_adds_nothing() {
    let trace = Output::new();
    run(trace.path(), Path::new(""), || {
        let mut q = Runtime::builder().workers(0).build().unwrap().queue();
        q.named("once").call((), |()| ()).unwrap();
        // SAFETY: the child only exits, and the parent waits for it.
        unsafe {
            match libc::fork() {
                0 => libc::exit(0),
                child => libc::waitpid(child, &mut 0, 0),
            }
        };
    });
    assert_eq!(names(&trace.slices(), "call"), ["once"]);
}

#[test]
fn a_graph_ends_at_its_limit_and_says_so_once() {
    let graph = Output::new();
    let said = run(Path::new(""), graph.path(), || {
        let mut q = Runtime::new().unwrap().queue();
        let count = q.object(0);
        (0..50_000).for_each(|_| q.task(count.write(), |count| *count += 1).unwrap());
        assert_eq!(q.call(count.read(), |count| *count).unwrap(), 50_000);
    });
    assert!(
        said.lines().count() == 1 && said.contains("ends early: it has reached its limit of 1 MiB"),
        "{said}"
    );
    let graph = graph.text();
    assert!((1 << 20..1025 << 10).contains(&graph.len()) && graph.ends_with("}\n}\n"));
}

#[test]
fn an_error_names_the_variable() {
    let said = run(&Output::new().path().join("trace"), Path::new(""), || {
        eprintln!("{}\n{}", Runtime::new().unwrap_err(), Pool::new().unwrap_err());
    });
    assert_eq!(said.matches("trace` (HAIRSPRING_TRACE): ").count(), 2, "{said}");
}
