//! `cargo xtask bundle`

use crate::{executables::Executables, test::vad};
use anyhow::{Result, ensure};
use std::{
    fs,
    path::{self, Path, PathBuf},
};
use xshell::{Shell, cmd};

const PACKAGES: [&str; 5] =
    ["hairspring", "hairspring-bench", "hairspring-cuda", "hairspring-sweep", "hairspring-vulkan"];
/// The programs that `run` knows, by their kind of target.
const PROGRAMS: [(&str, &[&str]); 3] = [
    ("test", &["gpu", "poison", "vulkan", "observe", "placement", "programs"]),
    ("example", &["cg", "devices", "lstm", "vad", "wave"]),
    ("bin", &["hairspring-bench", "hairspring-sweep"]),
];
const MOST_BYTES: u64 = 50_000_000;

/// Packs the GPU tests, examples and benchmarks for a GPU's host that has no Rust
///
/// There, `DIR/run` executes them, and `DIR/run --help` lists its parts.
#[derive(Debug, clap::Args)]
pub struct Bundle {
    /// Where to put `run` and its archive
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// Silero VAD's weights, and recordings X.wav with their X.probs.txt [default: ../shared/vad, if it is there]
    #[arg(long, value_name = "DIR")]
    vad_references: Option<PathBuf>,
}

impl Bundle {
    pub fn run(self, shell: &Shell) -> Result<()> {
        let directory = shell.create_dir(path::absolute(self.directory)?)?;
        let references = vad::references(shell, self.vad_references.as_deref())?;
        let (built, contents) = (build(shell)?, shell.create_temp_dir()?);
        let contents = contents.path();

        for name in PROGRAMS.iter().flat_map(|(_, names)| *names) {
            let program = built.get(name)?;
            cmd!(shell, "strip {program} -o {contents}/{name}").quiet().run()?;
        }
        match references {
            Some(references) => copy_files(shell, &references, &contents.join("vad-references"))?,
            None => {
                eprintln!("there are no reference recordings, so `run` will skip the vad example")
            }
        }

        let archive = directory.join("programs.tar.gz");
        cmd!(shell, "tar --create --gzip --file {archive} --directory {contents} .")
            .quiet()
            .run()?;
        shell.copy_file("xtask/src/bundle/run", &directory)?;
        let bytes = fs::metadata(archive)?.len();
        ensure!(bytes < MOST_BYTES, "the archive has {bytes} bytes, and may have {MOST_BYTES}");
        println!("{} has {:.1} MB", directory.display(), bytes as f64 / 1e6);
        Ok(())
    }
}

/// All in one call, so that their dependencies are compiled once.
fn build(shell: &Shell) -> Result<Executables> {
    let packages = PACKAGES.map(|name| format!("--package={name}"));
    let targets = PROGRAMS
        .iter()
        .flat_map(|(kind, names)| names.iter().map(move |name| format!("--{kind}={name}")));
    let selection: Vec<String> = packages.into_iter().chain(targets).collect();
    let options = ["--release", "--features=hairspring-bench/gpu,hairspring-sweep/wgpu"];
    Executables::build(
        shell,
        &selection.iter().map(String::as_str).chain(options).collect::<Vec<_>>(),
    )
}

fn copy_files(shell: &Shell, from: &Path, to: &Path) -> Result<()> {
    let to = shell.create_dir(to)?;
    let mut files = shell.read_dir(from)?.into_iter().filter(|path| path.is_file());
    Ok(files.try_for_each(|file| shell.copy_file(file, &to))?)
}
