//! Made-up weights with the names and shapes of Silero VAD's.

use safetensors::{Dtype, tensor::TensorView};

pub struct Tensor {
    pub name: &'static str,
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub values: Vec<f32>,
}

pub fn made_up() -> Vec<Tensor> {
    let shapes: [(_, &[usize]); 15] = [
        ("stft_conv.weight", &[258, 1, 256]),
        ("conv1.weight", &[128, 129, 3]),
        ("conv1.bias", &[128]),
        ("conv2.weight", &[64, 128, 3]),
        ("conv2.bias", &[64]),
        ("conv3.weight", &[64, 64, 3]),
        ("conv3.bias", &[64]),
        ("conv4.weight", &[128, 64, 3]),
        ("conv4.bias", &[128]),
        ("lstm_cell.weight_ih", &[512, 128]),
        ("lstm_cell.bias_ih", &[512]),
        ("lstm_cell.weight_hh", &[512, 128]),
        ("lstm_cell.bias_hh", &[512]),
        ("final_conv.weight", &[1, 128, 1]),
        ("final_conv.bias", &[1]),
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    let tensor = |(name, shape): (_, &[usize])| {
        let values = (0..shape.iter().product()).map(|_| 0.2 * (rng.f32() - 0.5)).collect();
        Tensor { name, dtype: Dtype::F32, shape: shape.to_vec(), values }
    };
    shapes.map(tensor).into()
}

/// The contents of a safetensors file.
pub fn file(tensors: &[Tensor]) -> Vec<u8> {
    let views = tensors.iter().map(|Tensor { name, dtype, shape, values }| {
        (name, TensorView::new(*dtype, shape.clone(), bytemuck::cast_slice(values)).unwrap())
    });
    safetensors::serialize(views, None).unwrap()
}
