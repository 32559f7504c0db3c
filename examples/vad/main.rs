//! Finds the speech in a recording with Silero VAD, a pretrained network.
//!
//! ```text
//! cargo xtask fetch-vad
//! cargo run --release --example vad -- FILE.wav
//! ```
//!
//! The network is in `model.rs`. This file feeds it a chunk at a time, as a live stream would.

mod audio;
#[path = "../common/backend.rs"]
mod backend;
#[path = "../common/cache.rs"]
mod cache;
#[path = "../common/exit.rs"]
mod exit;
mod model;
mod segments;

use anyhow::{Context, Result};
use clap::Parser;
use hairspring::Runtime;
use model::{Stream, Weights};
use std::{
    fs,
    io::{self, BufWriter, Write},
    path::PathBuf,
    process::ExitCode,
};

/// The model's samples a second.
const RATE: usize = 16_000;
/// The samples that it takes for each probability.
const CHUNK: usize = 512;

/// Prints the start and the end of each stretch of speech in a recording, in seconds.
#[derive(Debug, Parser)]
#[command(name = "vad")]
struct Options {
    /// The recording
    #[arg(value_name = "FILE.wav")]
    recording: PathBuf,
    /// Silero VAD's weights [default: where `cargo xtask fetch-vad` puts them]
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,
    /// Print instead the probability of speech in each 32 ms, one a line
    #[arg(long)]
    probabilities: bool,
    /// Where to run the model
    #[arg(long, value_enum, default_value_t)]
    backend: backend::Backend,
}

fn main() -> ExitCode {
    exit::code(run(Options::parse()))
}

fn run(options: Options) -> Result<()> {
    options.backend.check()?;
    let runtime = Runtime::new()?;
    let weights = load_weights(&runtime, options.weights)?;
    let samples = audio::read(&options.recording)
        .with_context(|| format!("cannot read {}", options.recording.display()))?;

    let probabilities = detect(&runtime, &weights, &samples)?;

    let mut out = BufWriter::new(io::stdout().lock());
    if options.probabilities {
        for probability in probabilities {
            writeln!(out, "{probability:.8}")?;
        }
    } else {
        let seconds = |chunk: usize| (chunk * CHUNK).min(samples.len()) as f64 / RATE as f64;
        let segments = segments::find(&probabilities);
        if segments.is_empty() {
            eprintln!("no speech in {:.3} s", seconds(probabilities.len()));
        }
        for segment in segments {
            let (start, end) = (seconds(segment.start), seconds(segment.end));
            writeln!(out, "speech from {start:.3} to {end:.3} s")?;
        }
    }
    Ok(out.flush()?)
}

fn load_weights(runtime: &Runtime, file: Option<PathBuf>) -> Result<Weights> {
    let file = file.unwrap_or_else(|| cache::dir("vad").join("silero_vad_16k.safetensors"));
    let load = || Weights::load(runtime, &fs::read(&file)?);
    load().with_context(|| {
        let file = file.display();
        format!("cannot use {file} as Silero VAD's weights (`cargo xtask fetch-vad` gets them)")
    })
}

/// The probability of speech in each chunk. The last is padded with zeros.
fn detect(runtime: &Runtime, weights: &Weights, samples: &[f32]) -> Result<Vec<f32>> {
    let mut q = runtime.queue();
    let stream = Stream::new(&mut q)?;
    let mut probabilities = vec![0.0; samples.len().div_ceil(CHUNK)];
    for (samples, probability) in samples.chunks(CHUNK).zip(probabilities.chunks_mut(1)) {
        let mut chunk = [0.0; CHUNK];
        chunk[..samples.len()].copy_from_slice(samples);
        stream.submit(&mut q, weights, &chunk)?;
        q.read_into(&stream.probability, probability)?;
    }
    Ok(probabilities)
}
