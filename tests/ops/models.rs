//! The models of the examples.

use crate::{
    lstm::{self, Design, Lstm, Problem},
    vad::{Stream, Weights},
    weights::{self, Tensor},
};
use hairspring::{Result, Runtime};
use safetensors::Dtype;

#[test]
fn the_lstm_agrees_with_plain_code() -> Result {
    let rt = Runtime::new()?;
    let mut q = rt.queue();
    for hidden in [1, 7, 50, 128] {
        let (problem, mut state) = (Problem::new(hidden, 20), vec![0.0; hidden]);
        let (model, mut replayed) = (Lstm::new(&rt, &mut q, &problem)?, state.clone());
        model.run(&mut q, &mut state)?;
        assert!(lstm::error(&state, &problem.expected()) < 1e-6, "{hidden} units");
        model.record(&mut q)?(&mut q, &mut replayed)?;
        assert_eq!(replayed, state);
    }
    Ok(())
}

#[test]
fn wrong_vad_weights_get_an_error_that_names_the_tensor() -> Result {
    let rt = Runtime::new()?;
    let refusal = |bytes: &[u8]| {
        format!("{:#}", Weights::load(&rt, bytes).err().expect("the weights are wrong"))
    };
    let spoil = |change: fn(&mut Tensor)| {
        let mut tensors = weights::made_up();
        change(tensors.iter_mut().find(|tensor| tensor.name == "conv2.bias").unwrap());
        refusal(&weights::file(&tensors))
    };
    assert!(refusal(b"RIFF....WAVE").contains("not in the safetensors format"));
    assert!(spoil(|tensor| tensor.name = "other").contains("no tensor `conv2.bias`"));
    assert_eq!(spoil(|tensor| tensor.dtype = Dtype::I32), "tensor `conv2.bias` holds I32, not F32");
    assert_eq!(
        spoil(|tensor| tensor.shape = vec![8, 8]),
        "tensor `conv2.bias` has shape [8, 8], not [64]"
    );
    assert!(spoil(|tensor| tensor.values[3] = f32::NAN).contains("not finite"));
    Ok(())
}

#[test]
fn vad_streams_remember_their_own_past_and_no_other() -> anyhow::Result<()> {
    let rt = Runtime::new()?;
    let weights = Weights::load(&rt, &weights::file(&weights::made_up()))?;
    let mut q = rt.queue();
    let [first, second] = [Stream::new(&mut q)?, Stream::new(&mut q)?];
    let chunk: [f32; 512] = std::array::from_fn(|index| (index as f32).sin());
    let mut hear = |stream: &Stream| {
        stream.submit(&mut q, &weights, &chunk)?;
        q.read(&stream.probability)
    };
    let heard = [hear(&first)?, hear(&first)?, hear(&second)?, hear(&second)?];
    assert_eq!(heard[..2], heard[2..]);
    assert_ne!(heard[0], heard[1]);
    Ok(())
}

#[test]
fn a_vad_stream_in_a_batch_answers_as_it_would_alone() -> anyhow::Result<()> {
    let rt = Runtime::new()?;
    let weights = Weights::load(&rt, &weights::file(&weights::made_up()))?;
    let mut q = rt.queue();
    let chunks: Vec<_> = (0..3 * 512).map(|index| (index as f32).powf(1.2).sin()).collect();
    let mut hear_twice = |chunks: &[f32]| {
        let streams = Stream::several(&mut q, chunks.len() / 512)?;
        (0..2).try_for_each(|_| streams.submit(&mut q, &weights, chunks))?;
        q.read(&streams.probability)
    };
    let together = hear_twice(&chunks)?;
    for (chunk, together) in chunks.chunks(512).zip(&together) {
        assert!((hear_twice(chunk)?[0] - together).abs() < 1e-6);
    }
    assert!((together[0] - together[1]).abs() > 1e-5);
    Ok(())
}

#[test]
fn each_lstm_sequence_of_a_batch_has_a_dropout_of_its_own() -> Result {
    let rt = Runtime::new()?;
    let mut q = rt.queue();
    let problem = Problem::of(Design { hidden: 50, steps: 5, batch: 100, has_dropout: true });
    let mut states = vec![0.0; 100 * 50];
    Lstm::new(&rt, &mut q, &problem)?.run(&mut q, &mut states)?;
    for (sequence, state) in states.chunks(50).enumerate() {
        assert!(lstm::error(state, &problem.expected_of(sequence)) < 1e-6, "sequence {sequence}");
    }
    let dropped = states.iter().filter(|&&value| value == 0.0).count();
    assert!((500..750).contains(&dropped), "{dropped} of 5,000 were dropped");
    Ok(())
}
