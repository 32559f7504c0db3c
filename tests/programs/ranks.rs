//! The same programs on several ranks, with and without devices.

#[path = "../cluster/rig.rs"]
mod rig;

use crate::{
    builder,
    devices::simulated,
    execute::execute,
    interpret::interpret,
    program::{Generator, Step, Work},
};
use hairspring::cluster::Cluster;
use hairspring_conformance::Control;

fn without_failures(mut program: Vec<Step>) -> Vec<Step> {
    let works = program.iter_mut().flat_map(|step| match step {
        Step::Work(work) => std::slice::from_mut(work),
        Step::Replay { body, .. } => body,
        _ => &mut [],
    });
    for work in works {
        if let Work::Task { fate, .. } | Work::Kernel { fate, .. } = work {
            fate.fails = false;
        }
    }
    program
}

/// A failure marks only the shares that depend on it, so ranks may see values where one process
/// would see an error. Those are the values that there would be with no failure. All ranks see the same.
fn check(seed: u64, cluster: &Cluster) {
    // Nothing but the program has to be the same on each rank.
    let mut rng = fastrand::Rng::with_seed(seed << 8 | cluster.rank() as u64);
    let (devices, controls) =
        if seed.is_multiple_of(3) { simulated(&mut rng) } else { Default::default() };
    let mut builder = builder(&mut rng, 2).devices(devices).cluster(cluster.clone());
    if seed.is_multiple_of(2) {
        builder = builder.window(2);
    }
    let program = Generator::new(seed).program();
    let seen = execute(&mut builder.build().unwrap().queue(), &program).unwrap();
    let (right, unspoiled) = (interpret(&program), interpret(&without_failures(program)));
    if right == unspoiled {
        assert_eq!(seen, right, "seed {seed} on {cluster:?}");
    }
    let [all_seen, right, unspoiled] =
        [&seen, &right, &unspoiled].map(|it| it.reads.iter().chain(&it.fences));
    for ((seen, right), unspoiled) in all_seen.zip(right).zip(unspoiled) {
        let is_right = seen == unspoiled || (seen.is_err() && right.is_err());
        assert!(is_right, "seed {seed} on {cluster:?}: {seen:?}, not {right:?}");
    }
    rig::assert_agreed(cluster, format!("{seen:?}"));
    controls.iter().for_each(Control::assert_clean);
}

#[test]
fn random_programs_run_on_several_ranks() {
    let seeds = std::env::var("RANKS_SEEDS").map_or(12, |count| count.parse().unwrap());
    rig::on_ranks(|cluster| {
        (0..seeds).for_each(|seed| check(100 * cluster.ranks() as u64 + seed, cluster))
    });
}
