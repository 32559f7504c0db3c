//! Simulates a wave on a membrane with a neighborhood kernel, and checks its energy with a reduction.

#[path = "../common/exit.rs"]
mod exit;
mod model;
#[path = "../common/placement.rs"]
mod placement;

use anyhow::{Context, Result, ensure};
use clap::{Parser, builder::RangedU64ValueParser};
use model::Wave;
use std::{
    fs::File,
    hash::Hasher,
    io::BufWriter,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Instant,
};

/// Simulates a wave on a square membrane.
#[derive(Parser)]
struct Options {
    /// Cells along each side
    #[arg(long, default_value_t = 512, value_parser = RangedU64ValueParser::<usize>::new().range(3..))]
    size: usize,
    /// Steps to simulate
    #[arg(long, default_value_t = 500)]
    steps: u32,
    /// Where to write a picture of the final heights
    #[arg(long, value_name = "FILE.png")]
    out: Option<PathBuf>,
    /// Split the membrane over this many devices. With too few cards, some are opened again
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=64))]
    devices: Option<usize>,
    #[command(flatten)]
    placement: placement::Placement,
}

fn main() -> ExitCode {
    exit::code(run(Options::parse()))
}

fn run(options: Options) -> Result<()> {
    let Options { size, steps, out, devices, placement } = options;
    let mut q = placement.runtime(devices)?.queue();
    let mut wave = Wave::new(&mut q, size)?;
    let before = wave.energy(&mut q)?;

    let start = Instant::now();
    (0..steps).try_for_each(|_| wave.step(&mut q))?;
    q.finish()?;
    let time = start.elapsed() / steps.max(1);

    let (after, heights) = (wave.energy(&mut q)?, q.read(&wave.current)?);
    // Under `mpirun` every rank now has the results, and one is enough to tell of them.
    if q.runtime().cluster().rank() > 0 {
        return Ok(());
    }
    println!("{steps} steps of {size} x {size} cells, {time:.2?} a step");
    println!("energy {before:.6} at the start, {after:.6} at the end");
    ensure!((after - before).abs() <= 1e-2 * before, "the energy was not conserved");

    if let Some(path) = out {
        draw(&heights, size, &path).with_context(|| format!("cannot write {}", path.display()))?;
    }
    let mut checksum = fnv::FnvHasher::default();
    heights.iter().for_each(|height| checksum.write(&height.to_le_bytes()));
    println!("checksum {:016x}", checksum.finish());
    placement.report(&mut q)
}

/// Writes the heights as shades of grey, with zero in the middle.
fn draw(heights: &[f32], size: usize, path: &Path) -> Result<()> {
    let peak = heights.iter().fold(f32::MIN_POSITIVE, |peak, height| height.abs().max(peak));
    let shades: Vec<_> =
        heights.iter().map(|height| (127.5 + 127.5 * height / peak) as u8).collect();
    let side = size.try_into()?;
    let mut picture =
        png::Encoder::new(BufWriter::new(File::create(path)?), side, side).write_header()?;
    picture.write_image_data(&shades)?;
    Ok(picture.finish()?)
}
