//! What the GPU peers need installed. Their sources are part of this program, which can therefore
//! be copied to a GPU's host alone.

use crate::peers::{Missing, cached, compile, output_of};
use anyhow::{Context, Result};
use std::{ffi::OsString, fs, path::PathBuf, process::Command};

pub fn nvcc() -> Result<()> {
    let missing = Missing("put the CUDA toolkit's nvcc on the path");
    output_of("nvcc", &["--version"]).map(drop).ok_or(missing.into())
}

/// The peers' CUDA kernels, compiled for this compute capability.
pub fn cubin((major, minor): (i32, i32)) -> Result<Vec<u8>> {
    let source = unpack(include_str!("../../peers/kernels.cu"), "cu")?;
    let architecture = format!("-arch=sm_{major}{minor}");
    let path = cached((&source, &architecture), "cubin", |path| {
        compile(Command::new("nvcc").args(["-cubin", &architecture]).arg(&source), path)
    })?;
    Ok(fs::read(path)?)
}

/// The start of the command line of the PyTorch peers.
pub fn pytorch() -> Result<Vec<OsString>> {
    let probe = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('torch'))";
    output_of("python3", &["-c", probe]).context(Missing("run `python3 -m pip install torch`"))?;
    Ok(vec!["python3".into(), unpack(include_str!("../../peers/torch_lstm.py"), "py")?.into()])
}

fn unpack(source: &str, extension: &str) -> Result<PathBuf> {
    cached(source, extension, |path| Ok(fs::write(path, source)?))
}
