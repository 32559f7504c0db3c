//! Finds and builds the peers that are not written in Rust.
//!
//! `cargo xtask install-peers` puts their libraries in the cache directory. Programs are compiled
//! there on first use, under a hash of their sources and flags, so all checkouts share them.

use crate::{
    cache,
    subject::{Code, Subject},
};
use anyhow::{Result, ensure};
use std::{
    error::Error,
    ffi::OsString,
    fmt, fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
    process::{self, Command},
};

pub const TBB: Subject = Subject::peer("tbb", Code::Cpp(&TBB_CPP));
pub const TBB_FLOW_GRAPH: Subject = Subject::peer("tbb-flow-graph", Code::Cpp(&TBB_CPP));
pub const TASKFLOW: Subject = Subject::peer("taskflow", Code::Cpp(&TASKFLOW_CPP));
pub const TASKFLOW_ASYNC: Subject = Subject::peer("taskflow-async", Code::Cpp(&TASKFLOW_CPP));
pub const EIGEN: Subject = Subject::peer("eigen", Code::Cpp(&EIGEN_CPP));
pub const LIBOMP: Subject = Subject::peer("libomp", Code::Cpp(&LIBOMP_CPP));
pub const LIBGOMP: Subject = Subject::peer("libgomp", Code::Cpp(&LIBGOMP_CPP));
pub const STARPU: Subject = Subject::peer("starpu", Code::Cpp(&STARPU_CPP));
pub const ONNX_RUNTIME: Subject = Subject::peer("onnxruntime", Code::OnnxRuntime);
pub const ONNX_RUNTIME_THREADS: Subject = Subject::peer("onnxruntime-threads", Code::OnnxRuntime);

const TBB_CPP: Cpp = Cpp("tbb.cpp", Toolchain::Conda, &["-ltbb"]);
const TASKFLOW_CPP: Cpp = Cpp("taskflow.cpp", Toolchain::Conda, &[]);
const EIGEN_CPP: Cpp = Cpp("eigen.cpp", Toolchain::Conda, &[]);
const LIBOMP_CPP: Cpp = Cpp("openmp.cpp", Toolchain::Conda, &["-fopenmp=libomp"]);
const LIBGOMP_CPP: Cpp = Cpp("openmp.cpp", Toolchain::Gcc, &["-fopenmp"]);
const STARPU_CPP: Cpp = Cpp("starpu.cpp", Toolchain::GccWith("starpu-1.3"), &[]);

const HEADERS: [&str; 2] = ["trial.hpp", "graphs.hpp"];
const FLAGS: [&str; 5] = ["-std=c++20", "-O3", "-DNDEBUG", "-pthread", "-Wall"];
const FROM_CONDA: Missing = Missing("run `cargo xtask install-peers conda`");
const FROM_PYPI: Missing = Missing("run `cargo xtask install-peers pypi`");
const FROM_DEBIAN: Missing = Missing("run `cargo xtask install-peers debian`");

/// Something that is not installed, and what to do about it.
#[derive(Clone, Copy, Debug)]
pub struct Missing(pub &'static str);

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "missing: {}", self.0)
    }
}

impl Error for Missing {}

/// A C++ program: its source in `peers/`, its compiler, and its own flags.
#[derive(Debug)]
pub struct Cpp(&'static str, Toolchain, &'static [&'static str]);

#[derive(Clone, Copy, Debug)]
enum Toolchain {
    /// conda-forge's Clang, which finds the libraries beside it.
    Conda,
    /// The system's GCC.
    Gcc,
    /// The same, with a library that `pkg-config` knows.
    GccWith(&'static str),
}

impl Toolchain {
    /// The compiler, and the flags that it needs to find its libraries.
    fn find(self) -> Result<(PathBuf, String), Missing> {
        match self {
            Self::Conda => {
                let compiler = cache::dir("conda").join("bin/clang++");
                compiler.exists().then(|| (compiler, String::new())).ok_or(FROM_CONDA)
            }
            Self::Gcc => {
                output_of("g++", &["--version"]).ok_or(FROM_DEBIAN)?;
                Ok(("g++".into(), String::new()))
            }
            Self::GccWith(library) => {
                let flags = output_of("pkg-config", &["--cflags", "--libs", library]);
                Ok((Self::Gcc.find()?.0, flags.ok_or(FROM_DEBIAN)?))
            }
        }
    }
}

impl Cpp {
    /// The path of the compiled program.
    pub fn build(&self) -> Result<PathBuf> {
        let &Self(file, toolchain, flags) = self;
        let (compiler, library_flags) = toolchain.find()?;

        let sources = HEADERS.into_iter().chain([file]).map(|name| fs::read(source(name)));
        let sources = sources.collect::<Result<Vec<_>, _>>()?;
        cached((&compiler, FLAGS, flags, &library_flags, sources), "", |program| {
            eprintln!("compiling {file}");
            let mut command = Command::new(&compiler);
            command.args(FLAGS).arg(source(file)).args(flags);
            compile(command.args(library_flags.split_whitespace()), program)
        })
    }
}

/// The path of a file in the cache that follows from `key`. `make` writes it if it is not there.
pub fn cached(
    key: impl Hash,
    extension: &str,
    make: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    let directory = cache::dir("peers");
    let path = directory.join(format!("{:016x}", hasher.finish())).with_extension(extension);
    if !path.exists() {
        fs::create_dir_all(directory)?;
        // Under another name first, so that no other run sees half a file.
        let unfinished = path.with_extension(process::id().to_string());
        make(&unfinished)?;
        fs::rename(unfinished, &path)?;
    }
    Ok(path)
}

/// Runs a compiler, and has it write to `output`.
pub fn compile(command: &mut Command, output: &Path) -> Result<()> {
    let status = command.arg("-o").arg(output).status()?;
    ensure!(status.success(), "{command:?}: {status}");
    Ok(())
}

/// The start of the command line of the ONNX Runtime peer.
pub fn onnx_runtime() -> Result<Vec<OsString>> {
    let python = cache::dir("python").join("bin/python");
    ensure!(python.exists(), FROM_PYPI);
    let script = source("onnx_runtime.py");
    Ok(vec![python.into(), script.into(), cache::dir("vad").into()])
}

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("peers").join(name)
}

/// What a program prints, if it is there and succeeds.
pub fn output_of(program: &str, arguments: &[&str]) -> Option<String> {
    let output = Command::new(program).args(arguments).output().ok()?;
    let text = String::from_utf8(output.stdout).ok();
    text.filter(|_| output.status.success())
}
