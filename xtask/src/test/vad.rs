//! Compares the `vad` example with reference probabilities.

use crate::cache;
use crate::summary::Outcome;
use anyhow::{Context, Result, ensure};
use std::path::{self, Path};
use xshell::{Shell, cmd};

const WEIGHTS: &str = "silero_vad_16k.safetensors";
const TOLERANCE: f64 = 1e-5;
/// Synthetic speech makes the network magnify rounding: on the long and the quiet recording,
/// ONNX Runtime is itself up to 2e-5 away from the same network in `f64`.
const SYNTHETIC_TOLERANCE: f64 = 2e-4;

/// Only the default directory may be absent.
pub fn against_references(shell: &Shell, directory: Option<&Path>) -> Result<Outcome> {
    let default = Path::new("../shared/vad");
    let directory = match directory {
        Some(directory) => path::absolute(directory)?,
        None if shell.path_exists(default) => default.to_owned(),
        None => {
            return Ok(Outcome::Skipped {
                lacks: format!("reference files in {}", default.display()),
                remedy: "cargo xtask test vad --vad-references DIR".to_owned(),
            });
        }
    };
    compare_all(shell, &directory, &directory.join(WEIGHTS), TOLERANCE)
}

pub fn against_onnx_runtime(shell: &Shell) -> Result<Outcome> {
    let (python, model) = (cache::dir("python").join("bin/python"), cache::dir("vad"));
    let espeak = cmd!(shell, "espeak-ng --version").quiet().output();
    let needs = [
        (
            model.join(WEIGHTS).exists(),
            "Silero VAD",
            "cargo xtask fetch-vad",
        ),
        (
            python.exists(),
            "ONNX Runtime",
            "cargo xtask install-peers pypi",
        ),
        (
            espeak.is_ok(),
            "espeak-ng",
            "sudo apt-get install espeak-ng",
        ),
    ];
    if let Some((_, lacks, remedy)) = needs.into_iter().find(|(present, ..)| !present) {
        let lacks = lacks.to_owned();
        let remedy = remedy.to_owned();
        return Ok(Outcome::Skipped { lacks, remedy });
    }
    let scratch = shell.create_temp_dir()?;
    let directory = scratch.path();
    cmd!(
        shell,
        "{python} xtask/vad_references.py {model}/silero_vad.onnx {directory}"
    )
    .run()?;
    compare_all(shell, directory, &model.join(WEIGHTS), SYNTHETIC_TOLERANCE)
}

/// Runs the example on each `X.wav` in `directory`, and expects `X.probs.txt`.
fn compare_all(shell: &Shell, directory: &Path, weights: &Path, tolerance: f64) -> Result<Outcome> {
    let mut recordings = shell.read_dir(directory)?;
    recordings.retain(|file| file.extension().is_some_and(|extension| extension == "wav"));
    ensure!(
        !recordings.is_empty(),
        "{} has no recordings",
        directory.display()
    );

    cmd!(shell, "cargo build --release --example vad").run()?;
    for recording in recordings {
        let name = recording.file_name().unwrap_or_default().display();
        let expected = shell.read_file(recording.with_extension("probs.txt"))?;
        let example = cmd!(shell, "cargo run --quiet --release --example vad --");
        let actual = example
            .arg(&recording)
            .arg("--weights")
            .arg(weights)
            .arg("--probabilities");
        let error =
            compare(&actual.read()?, &expected, tolerance).with_context(|| name.to_string())?;
        eprintln!(
            "{name}: {} chunks, within {error:.1e}",
            expected.lines().count()
        );
    }
    Ok(Outcome::Passed)
}

/// The largest difference between two lists of numbers, if it is within the tolerance.
fn compare(actual: &str, expected: &str, tolerance: f64) -> Result<f64> {
    let [count, expected_count] = [actual, expected].map(|text| text.lines().count());
    ensure!(
        count == expected_count,
        "{count} probabilities, not {expected_count}"
    );
    let mut largest = 0.0;
    for (chunk, (actual, expected)) in actual.lines().zip(expected.lines()).enumerate() {
        let error = (actual.parse::<f64>()? - expected.trim().parse::<f64>()?).abs();
        ensure!(
            error <= tolerance,
            "chunk {chunk} gives {actual}, not {expected}"
        );
        largest = error.max(largest);
    }
    Ok(largest)
}

#[cfg(test)]
mod tests {
    use super::compare;

    #[test]
    fn only_as_many_numbers_that_are_all_close_agree() {
        let expected = "0.25\n0.5\n";
        assert!(compare("0.25\n0.500009", expected, 1e-5).is_ok());
        for wrong in [
            "0.25\n0.500011",
            "0.25\nNaN",
            "0.25",
            "0.25\n0.5\n0.5",
            "0.25\nspeech",
        ] {
            assert!(compare(wrong, expected, 1e-5).is_err(), "{wrong}");
        }
    }
}
