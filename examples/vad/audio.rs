//! Reads a WAV file as the model wants it: one channel at 16 kHz, with full scale at 1.

#[cfg(test)]
mod tests;

use crate::RATE;
use anyhow::{Context, Result, ensure};
use rubato::{Fft, FixedSync, Resampler, audioadapter_buffers::direct::InterleavedSlice};
use std::{fs::File, io::ErrorKind, ops::RangeInclusive, path::Path};
use symphonia::{
    core::{
        errors::Error,
        formats::FormatReader,
        io::{MediaSource, MediaSourceStream},
    },
    default::{formats::WavReader, get_codecs},
};

/// Rates outside this range come from broken headers, and could take any amount of memory.
const RATES: RangeInclusive<u32> = 1_000..=768_000;
/// A program that writes to a pipe cannot know the length, and claims at least this many bytes.
const UNKNOWN_LENGTH: f64 = 0x7fff_0000 as f64;

/// The samples of the recording at `path`.
pub fn read(path: &Path) -> Result<Vec<f32>> {
    decode(File::open(path)?)
}

fn decode(source: impl MediaSource) -> Result<Vec<f32>> {
    let stream = MediaSourceStream::new(Box::new(source), Default::default());
    let mut wav =
        WavReader::try_new(stream, Default::default()).context("not a usable WAV file")?;
    let track = wav.tracks()[0].clone();
    let format = track.codec_params.as_ref().and_then(|codec| codec.audio());
    let format = format.context("it holds no audio")?;
    let rate = format.sample_rate.unwrap_or(0);
    ensure!(RATES.contains(&rate), "its sample rate is {rate} Hz, outside {RATES:?}");
    let mut decoder = get_codecs().make_audio_decoder(format, &Default::default())?;

    let (mut mono, mut interleaved, mut bytes) = (Vec::new(), Vec::<f32>::new(), 0);
    loop {
        let packet = match wav.next_packet() {
            Ok(Some(packet)) => packet,
            Ok(None) => break,
            Err(Error::IoError(error)) if error.kind() == ErrorKind::UnexpectedEof => break,
            Err(error) => return Err(error.into()),
        };
        bytes += packet.data.len();
        let audio = decoder.decode(&packet)?;
        audio.copy_to_vec_interleaved(&mut interleaved);
        let frames = interleaved.chunks_exact(audio.spec().channels().count());
        mono.extend(frames.map(|frame| frame.iter().sum::<f32>() / frame.len() as f32));
    }

    let (found, claimed) = (mono.len() as u64, track.num_frames.unwrap_or(0));
    let claimed_bytes = claimed as f64 * bytes as f64 / found as f64;
    ensure!(
        found >= claimed || (found > 0 && claimed_bytes >= UNKNOWN_LENGTH),
        "it is cut short, after {found} of {claimed} samples"
    );
    ensure!(
        mono.iter().all(|sample| sample.is_finite()),
        "it has samples that are not finite numbers"
    );
    resample(mono, rate as usize)
}

fn resample(samples: Vec<f32>, rate: usize) -> Result<Vec<f32>> {
    if rate == RATE {
        return Ok(samples);
    }
    let mut resampler = Fft::new(rate, RATE, 1024, 1, FixedSync::Both)?;
    let input = InterleavedSlice::new(&samples, 1, samples.len())?;
    Ok(resampler.process_all(&input, samples.len(), None)?.take_data())
}
