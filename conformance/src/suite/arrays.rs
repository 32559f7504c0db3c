//! New blocks of numbers.

use super::{
    Checked, Rig,
    generate::SMALL,
    values::{element, encode},
};
use hairspring_core::{backend::Block, ops::Precision};

pub(super) fn array(rig: &mut Rig<'_>, precision: Precision, values: &[f64]) -> Checked<Block> {
    rig.device(encode(element(precision), values.iter().copied()))
}

/// An array of small integers, whose sums are exact.
pub(super) fn integers(rig: &mut Rig<'_>, precision: Precision, len: usize) -> Checked<Block> {
    let values: Vec<f64> = (0..len).map(|_| ((rig.rng.f64() - 0.5) * SMALL).round()).collect();
    array(rig, precision, &values)
}

pub(super) fn reals(rig: &mut Rig<'_>, precision: Precision, len: usize) -> Checked<Block> {
    let values: Vec<f64> = (0..len).map(|_| rig.rng.f64() * 2.0 - 1.0).collect();
    array(rig, precision, &values)
}
