//! The same programs on several ranks, with and without devices.

#[path = "../cluster/rig.rs"]
mod rig;

use crate::{
    builder, devices::simulated, execute::execute, interpret::interpret, program::Generator,
};
use hairspring::cluster::Cluster;
use hairspring_conformance::Control;

/// A failure marks only the shares that depend on it, so ranks may see values where one process
/// would see an error. They all see the same.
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
    let right = interpret(&program);
    let has_failures =
        !right.unseen.is_empty() || right.reads.iter().chain(&right.fences).any(Result::is_err);
    if !has_failures {
        assert_eq!(seen, right, "seed {seed} on {cluster:?}");
    }
    let results = seen.reads.iter().zip(&right.reads).chain(seen.fences.iter().zip(&right.fences));
    for (seen, right) in results {
        assert!(
            seen == right || right.is_err(),
            "seed {seed} on {cluster:?}: {seen:?}, not {right:?}"
        );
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
