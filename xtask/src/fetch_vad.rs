//! `cargo xtask fetch-vad`

use crate::cache;
use anyhow::{Context, Result};
use xshell::{Shell, cmd};

/// The makers' wheel. Other releases ship other weights under the same name, so pip checks the hash.
const REQUIREMENT: &str = "silero-vad==6.3 --hash=sha256:4ac390372ab796e13051684f3f61bb87e2ee49ed947626285f4d55a19e6a3b90";
const WHEEL: &str = "silero_vad-6.3-py3-none-any.whl";
/// The weights, their licence, and the model that the benchmarks give to ONNX Runtime.
const FILES: [&str; 3] = [
    "silero_vad-6.3.dist-info/licenses/LICENSE",
    "silero_vad/data/silero_vad.onnx",
    "silero_vad/data/silero_vad_16k.safetensors",
];

/// Downloads Silero VAD to where the `vad` example and the benchmarks look for it
#[derive(Debug, clap::Args)]
pub struct FetchVad;

impl FetchVad {
    pub fn run(self, shell: &Shell) -> Result<()> {
        let destination = shell.create_dir(std::path::absolute(cache::dir("vad"))?)?;
        let scratch = shell.create_temp_dir()?;
        let _inside = shell.push_dir(scratch.path());
        shell.write_file("requirements.txt", REQUIREMENT)?;
        cmd!(shell, "python3 -m pip download --quiet --no-deps --require-hashes --requirement requirements.txt")
            .run()
            .context("could not download the silero-vad wheel, which takes Python with pip")?;
        cmd!(shell, "python3 -m zipfile --extract {WHEEL} .").run()?;
        for file in FILES {
            shell.copy_file(file, &destination)?;
        }
        println!("Silero VAD is in {}", destination.display());
        Ok(())
    }
}
