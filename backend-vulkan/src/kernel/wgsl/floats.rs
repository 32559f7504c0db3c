//! Amends naga's SPIR-V where drivers would otherwise get floating point wrong.

use crate::abilities::Abilities;
use rspirv::{
    dr::{Builder, Instruction, Operand},
    spirv::{Capability, ExecutionMode, GlslStd450Op, Op, Word},
};
use std::mem;

/// Beyond this, `tanh` is one to the last bit of an `f32`.
const TANH_SATURATES: f32 = 10.0;

/// Forbids the driver to assume that NaN and infinities never occur, if it can be forbidden.
pub fn keep_special_values(builder: &mut Builder, abilities: &Abilities) {
    if abilities.keeps_nan_32 {
        builder.extension("SPV_KHR_float_controls");
        builder.capability(Capability::SignedZeroInfNanPreserve);
        let entry = builder.module_ref().entry_points[0].operands[1].unwrap_id_ref();
        let has_f64 = abilities.has_f64 && abilities.keeps_nan_64;
        for bits in [32].into_iter().chain(has_f64.then_some(64)) {
            builder.execution_mode(entry, ExecutionMode::SignedZeroInfNanPreserve, [bits]);
        }
    }
}

/// Drivers find `tanh` by dividing exponentials, which overflow to NaN. Each `tanh(x)` becomes
/// `select(tanh(x), sign(x), abs(x) > 10)`.
pub fn saturate_tanh(builder: &mut Builder) {
    let mut functions = mem::take(&mut builder.module_mut().functions);
    for block in functions.iter_mut().flat_map(|function| &mut function.blocks) {
        for instruction in mem::take(&mut block.instructions) {
            match saturated(builder, &instruction) {
                Some(instructions) => block.instructions.extend(instructions),
                None => block.instructions.push(instruction),
            }
        }
    }
    builder.module_mut().functions = functions;
}

fn saturated(builder: &mut Builder, original: &Instruction) -> Option<[Instruction; 5]> {
    let named = |function| Operand::LiteralExtInstInteger(function as u32);
    let [set, function, x] = &original.operands[..] else { return None };
    if *function != named(GlslStd450Op::Tanh) {
        return None;
    }
    let (ty, (truth, limit)) = (original.result_type, limit(builder, original.result_type?));
    let [tanh, sign, abs, is_large] = [(); 4].map(|()| builder.id());
    let call = |id, function| {
        Instruction::new(Op::ExtInst, ty, Some(id), vec![set.clone(), named(function), x.clone()])
    };
    let ids = |ids: &[Word]| ids.iter().copied().map(Operand::IdRef).collect();
    Some([
        call(tanh, GlslStd450Op::Tanh),
        call(sign, GlslStd450Op::FSign),
        call(abs, GlslStd450Op::FAbs),
        Instruction::new(Op::FOrdGreaterThan, Some(truth), Some(is_large), ids(&[abs, limit])),
        Instruction::new(Op::Select, ty, original.result_id, ids(&[is_large, sign, tanh])),
    ])
}

/// For `f32` or a vector of them: the type of a comparison, and the limit as a constant.
fn limit(builder: &mut Builder, ty: Word) -> (Word, Word) {
    let (truth, float) = (builder.type_bool(), builder.type_float(32, None));
    let limit = builder.constant_bit32(float, TANH_SATURATES.to_bits());
    match (2..=4).find(|&len| builder.type_vector(float, len) == ty) {
        Some(len) => (
            builder.type_vector(truth, len),
            builder.constant_composite(ty, (0..len).map(|_| limit)),
        ),
        None => (truth, limit),
    }
}
