//! The models of the examples.

use crate::{
    lstm::{self, Lstm, Problem},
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
        Lstm::new(&rt, &mut q, &problem)?.run(&mut q, &mut state)?;
        assert!(lstm::error(&state, &problem.expected()) < 1e-6, "{hidden} units");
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
    let chunk = std::array::from_fn(|index| (index as f32).sin());
    let mut hear = |stream: &Stream| {
        stream.submit(&mut q, &weights, &chunk)?;
        q.read(&stream.probability)
    };
    let heard = [hear(&first)?, hear(&first)?, hear(&second)?, hear(&second)?];
    assert_eq!(heard[..2], heard[2..]);
    assert_ne!(heard[0], heard[1]);
    Ok(())
}
