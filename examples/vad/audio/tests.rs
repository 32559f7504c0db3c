use super::*;
use std::{f64::consts::TAU, io::Cursor};

#[derive(Clone, Copy, Debug)]
struct Format {
    rate: u32,
    channels: u16,
    bits: u16,
    float: bool,
    extensible: bool,
}

const PLAIN: Format =
    Format { rate: 16_000, channels: 1, bits: 16, float: false, extensible: false };

impl Format {
    /// A WAV file whose samples are `signal(seconds, channel)`.
    fn file(self, frames: u32, signal: impl Fn(f64, u16) -> f64) -> Vec<u8> {
        let mut data = Vec::new();
        for frame in 0..frames {
            let seconds = f64::from(frame) / f64::from(self.rate);
            data.extend((0..self.channels).flat_map(|each| self.encode(signal(seconds, each))));
        }
        let body = [
            b"WAVE".into(),
            chunk(b"fmt ", &self.header()),
            chunk(b"junk", b"odd"),
            chunk(b"data", &data),
        ];
        chunk(b"RIFF", &body.concat())
    }

    fn header(self) -> Vec<u8> {
        let tag: u16 = if self.float { 3 } else { 1 };
        let frame = self.channels * self.bits / 8;
        let first = if self.extensible { 0xfffe } else { tag };
        let mut header = [first, self.channels].map(u16::to_le_bytes).concat();
        header.extend([self.rate, self.rate * u32::from(frame)].map(u32::to_le_bytes).concat());
        header.extend([frame, self.bits].map(u16::to_le_bytes).concat());
        if self.extensible {
            let speakers = (1 << self.channels) - 1;
            header.extend([22, self.bits, speakers, 0, tag].map(u16::to_le_bytes).concat());
            header.extend(b"\0\0\0\0\x10\0\x80\0\0\xaa\0\x38\x9b\x71");
        }
        header
    }

    fn encode(self, sample: f64) -> Vec<u8> {
        let integer = (sample * 2_f64.powi(i32::from(self.bits) - 1)).round() as i32;
        match (self.float, self.bits) {
            (true, 32) => (sample as f32).to_le_bytes().into(),
            (true, _) => sample.to_le_bytes().into(),
            (false, 8) => vec![(integer + 128) as u8],
            (false, bits) => integer.to_le_bytes()[..usize::from(bits / 8)].into(),
        }
    }
}

fn chunk(name: &[u8; 4], body: &[u8]) -> Vec<u8> {
    let padding = vec![0; body.len() % 2];
    [name, &(body.len() as u32).to_le_bytes(), body, &padding].concat()
}

fn tone(seconds: f64, _channel: u16) -> f64 {
    0.5 * (TAU * 100.0 * seconds).sin()
}

fn samples(file: Vec<u8>) -> Vec<f32> {
    decode(Cursor::new(file)).unwrap()
}

#[track_caller]
fn assert_refused(file: Vec<u8>, reason: &str) {
    let error = format!("{:#}", decode(Cursor::new(file)).unwrap_err());
    assert!(error.contains(reason), "{error}");
}

/// Checks that a fifth of a second of `tone` comes back, but for the ends, where a resampler rings.
fn assert_tone_survives(format: Format, tolerance: f64) {
    let samples = samples(format.file(format.rate / 5, tone));
    assert!(samples.len().abs_diff(RATE / 5) <= 1, "{format:?}");
    for (index, &sample) in samples.iter().enumerate().take(3000).skip(200) {
        let error = f64::from(sample) - tone(index as f64 / RATE as f64, 0);
        assert!(error.abs() <= tolerance, "{format:?}: {error} at {index}");
    }
}

#[test]
fn every_encoding_gives_the_same_samples() {
    for (bits, float) in [(8, false), (16, false), (24, false), (32, false), (32, true), (64, true)]
    {
        for (channels, extensible) in [(1, false), (2, false), (1, true), (2, true), (6, true)] {
            let format = Format { channels, bits, float, extensible, ..PLAIN };
            assert_tone_survives(format, 0.5_f64.powi(bits.min(22).into()));
        }
    }
}

#[test]
fn sixteen_bits_are_scaled_exactly() {
    let file = PLAIN.file(2, |seconds, _| if seconds == 0.0 { -1.0 } else { 32767.0 / 32768.0 });
    assert_eq!(samples(file), [-1.0, 32767.0 / 32768.0]);
}

#[test]
fn channels_are_averaged() {
    let stereo = Format { channels: 2, ..PLAIN };
    let file = stereo.file(3, |_, channel| f64::from(channel) / 2.0);
    assert_eq!(samples(file), [0.25; 3]);
}

#[test]
fn other_rates_keep_their_pitch_and_timing() {
    for rate in [8_000, 11_025, 22_050, 44_100, 44_105, 48_000, 192_000] {
        // A shift of one sample would be an error of 0.02.
        assert_tone_survives(Format { rate, ..PLAIN }, 0.02);
    }
}

#[test]
fn sound_above_8_khz_does_not_fold_back() {
    let format = Format { rate: 48_000, ..PLAIN };
    let samples = samples(format.file(9600, |seconds, _| tone(seconds * 110.0, 0)));
    assert!(samples[200..3000].iter().all(|sample| sample.abs() < 1e-3));
}

#[test]
fn empty_and_tiny_recordings_keep_their_length() {
    for (rate, frames, expected) in [(16_000, 0, 0), (44_100, 0, 0), (16_000, 1, 1), (8_000, 1, 2)]
    {
        assert_eq!(samples(Format { rate, ..PLAIN }.file(frames, tone)).len(), expected);
    }
}

#[test]
fn a_file_that_was_written_to_a_pipe_is_read_to_its_end() {
    let whole = PLAIN.file(2000, tone);
    for (riff, data) in [(u32::MAX, u32::MAX), (0x7fff_f030, 0x7fff_f000)] {
        let mut file = whole.clone();
        let data_at = file.len() - 4004;
        file[4..8].copy_from_slice(&riff.to_le_bytes());
        file[data_at..][..4].copy_from_slice(&data.to_le_bytes());
        assert_eq!(samples(file), samples(whole.clone()));
    }
}

#[test]
fn broken_files_are_refused_with_the_reason() {
    let good = PLAIN.file(2000, tone);
    assert_refused(Vec::new(), "not a usable WAV file");
    assert_refused(b"Four score and seven years ago".into(), "not a usable WAV file");
    assert_refused(good[..30].into(), "not a usable WAV file");
    assert_refused(good[..good.len() - 4000].into(), "after 0 of 2000 samples");
    assert_refused(good[..good.len() - 1000].into(), "after 1500 of 2000 samples");
    for rate in [0, 1, 100_000_007] {
        assert_refused(Format { rate, ..PLAIN }.file(0, tone), "sample rate");
    }
    let float = Format { bits: 32, float: true, ..PLAIN };
    assert_refused(float.file(9, |_, _| f64::NAN), "not finite");
}

#[test]
fn a_damaged_header_gives_an_error_or_finite_samples() {
    for extensible in [false, true] {
        let good = Format { extensible, ..PLAIN }.file(20, tone);
        for index in 0..good.len() - 40 {
            for byte in [0, 1, 2, 3, 0x11, 0x80, 0xff] {
                let mut file = good.clone();
                file[index] = byte;
                let samples = decode(Cursor::new(file)).unwrap_or_default();
                assert!(samples.iter().all(|sample| sample.is_finite()));
            }
        }
    }
}
