//! Turns the probabilities of chunks into stretches of speech.

use std::ops::Range;

/// Speech starts at this probability.
const START: f32 = 0.5;
/// It goes on down to this one, so that a value that hovers near `START` does not chop it up.
const SUSTAIN: f32 = 0.35;
/// A pause of fewer chunks than this, 128 ms, is part of the speech around it.
const SHORTEST_PAUSE: usize = 4;
/// A sound of fewer chunks than this, 256 ms, is not speech.
const SHORTEST_SPEECH: usize = 8;

/// The ranges of chunks that hold speech.
pub fn find(probabilities: &[f32]) -> Vec<Range<usize>> {
    let mut segments: Vec<Range<usize>> = Vec::new();
    for (chunk, &probability) in probabilities.iter().enumerate() {
        match segments.last_mut().filter(|last| chunk - last.end < SHORTEST_PAUSE) {
            Some(open) if probability >= SUSTAIN => open.end = chunk + 1,
            None if probability >= START => segments.push(chunk..chunk + 1),
            _ => {}
        }
    }
    segments.retain(|segment| segment.len() >= SHORTEST_SPEECH);
    segments
}

#[cfg(test)]
mod tests {
    /// The segments of a drawing in which `#` is speech, `~` is unsure and `.` is silence.
    fn find(drawing: &str) -> Vec<(usize, usize)> {
        let level = |mark| match mark {
            '#' => 0.9,
            '~' => 0.4,
            _ => 0.1,
        };
        let segments = super::find(&drawing.chars().map(level).collect::<Vec<_>>());
        segments.iter().map(|each| (each.start, each.end)).collect()
    }

    #[test]
    fn only_a_long_pause_ends_speech() {
        assert_eq!(find(".####...####....########"), [(1, 12), (16, 24)]);
    }

    #[test]
    fn an_unsure_chunk_continues_speech_but_does_not_start_it() {
        assert_eq!(find("~~~##~~~~~~~....~~~~~~~~~"), [(3, 12)]);
    }

    #[test]
    fn clicks_and_empty_recordings_hold_no_speech() {
        assert_eq!(find("#######....#"), []);
        assert_eq!(find(""), []);
    }
}
