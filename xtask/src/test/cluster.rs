//! The tests and examples on Open MPI, with all ranks on this machine.

use super::gpu;
use crate::{
    executables::{Executables, everything},
    need::{self, MPI},
    summary::Outcome,
};
use anyhow::{Result, ensure};
use std::path::Path;
use xshell::{Cmd, Shell, cmd};

/// Open MPI's names for shared memory and for TCP.
const TRANSPORTS: [&str; 2] = ["vader", "tcp"];

/// The tests that need processes of their own, and on how many ranks.
const ALONE: [(&str, u8); 7] = [
    ("over_2_gib_arrive_and_a_rank_stores_only_what_it_touches", 2),
    ("a_program_may_initialise_mpi_and_use_it_too", 3),
    ("mpi_for_a_single_thread_is_refused", 2),
    ("a_rank_that_exits_early_fails_the_others", 3),
    ("a_rank_that_returns_between_two_queues_fails_the_others", 3),
    ("a_rank_times_its_device_without_the_others", 2),
    ("a_rank_sleeps_until_the_others_make_the_queue_too", 2),
];

pub fn check(shell: &Shell) -> Result<Outcome> {
    need::given(shell, &[MPI], || {
        let targets = ["--examples", "--test=cluster", "--test=programs"];
        let built = Executables::build(shell, &[&everything(shell)[..], &targets].concat())?;
        let (cluster, programs) = (built.get("cluster")?, built.get("programs")?);
        for transport in TRANSPORTS {
            for ranks in 2..=4 {
                test(mpirun(shell, transport, ranks, cluster), ranks)?;
                let programs = mpirun(shell, transport, ranks, programs).env("RANKS_SEEDS", "6");
                test(programs.arg("ranks::"), ranks)?;
            }
        }
        for (name, ranks) in ALONE {
            test(mpirun(shell, TRANSPORTS[0], ranks, cluster).args(["--ignored", name]), ranks)?;
        }
        examples(shell, &built)
    })
}

fn mpirun<'a>(shell: &'a Shell, transport: &str, ranks: u8, program: &Path) -> Cmd<'a> {
    let ranks = ranks.to_string();
    cmd!(shell, "mpirun --timeout 120 --allow-run-as-root --oversubscribe --bind-to none -n {ranks} {program}")
        .env("OMPI_MCA_pml", "ob1")
        .env("OMPI_MCA_btl", format!("self,{transport}"))
        .env("OMPI_MCA_btl_tcp_if_include", "lo")
        .env("OMPI_MCA_oob_tcp_if_include", "lo")
        .env("OMPI_MCA_mpi_yield_when_idle", "1")
}

/// Runs tests one by one, so that the ranks make their queues in the same order.
fn test(tests: Cmd<'_>, ranks: u8) -> Result<()> {
    let tests = tests.args(["--test-threads=1", "--quiet", "--color=never"]);
    eprintln!("$ {tests}");
    let output = tests.ignore_status().output()?;
    let [results, notices] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    let passed = results.matches("test result: ").count() == usize::from(ranks);
    ensure!(
        output.status.success() && passed && !results.contains(" 0 passed"),
        "{results}{notices}"
    );
    Ok(())
}

/// `wave` prints the checksum of one process, and `cg` converges. Each says so once.
fn examples(shell: &Shell, built: &Executables) -> Result<()> {
    let (wave, cg) = (built.get("wave")?, built.get("cg")?);
    let lines = |command: Cmd<'_>, start: &str| -> Result<Vec<String>> {
        eprintln!("$ {command}");
        Ok(command
            .read()?
            .lines()
            .filter(|line| line.starts_with(start))
            .map(String::from)
            .collect())
    };
    let vulkan = gpu::absence(shell, built, "vulkan")?;
    vulkan.iter().for_each(|cause| eprint!("clusters on Vulkan are skipped: {cause}"));
    for backend in ["cpu"].into_iter().chain(vulkan.is_none().then_some("vulkan")) {
        let options = ["--backend", backend, "--size", "30"];
        let checksums =
            |wave: Cmd<'_>| lines(wave.args(options).args(["--steps", "60"]), "checksum");
        let alone = checksums(shell.cmd(wave))?;
        ensure!(alone.len() == 1, "wave prints {alone:?}");
        for (transport, ranks) in
            TRANSPORTS.into_iter().flat_map(|it| (1..=4).map(move |n| (it, n)))
        {
            let together = checksums(mpirun(shell, transport, ranks, wave))?;
            ensure!(together == alone, "{ranks} ranks print {together:?}, and one {alone:?}");
            if backend == "cpu" || ranks == 2 {
                let said = lines(mpirun(shell, transport, ranks, cg).args(options), "converged")?;
                ensure!(said.len() == 1, "cg on {ranks} ranks prints {said:?}");
            }
        }
    }
    Ok(())
}
