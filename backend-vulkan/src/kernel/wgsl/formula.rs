//! Writes the instructions that take the place of one whose result is a float, or a vector of them.

use rspirv::{
    dr::{Builder, Instruction, Operand},
    spirv::{GlslStd450Op, Op, Word},
};

/// Each value is an id. It has the type of the result, or else a `bool` for each of its lanes.
pub struct Formula<'a> {
    builder: &'a mut Builder,
    ty: Word,
    /// The type of a lane, and how many there are in a vector.
    float: Word,
    lanes: Option<u32>,
    pub is_double: bool,
    code: Vec<Instruction>,
}

impl<'a> Formula<'a> {
    pub fn of_type(builder: &'a mut Builder, ty: Word) -> Option<Self> {
        let operands = |ty| {
            let mut types = builder.module_ref().types_global_values.iter();
            types.find(|it| it.result_id == Some(ty)).map(|it| &it.operands[..])
        };
        let (float, lanes) = match *operands(ty)? {
            [Operand::IdRef(float), Operand::LiteralBit32(lanes)] => (float, Some(lanes)),
            _ => (ty, None),
        };
        let is_double = operands(float)? == [Operand::LiteralBit32(64)];
        Some(Self { builder, ty, float, lanes, is_double, code: Vec::new() })
    }

    pub fn constant(&mut self, value: f32) -> Word {
        let lane = if self.is_double {
            self.builder.constant_bit64(self.float, f64::from(value).to_bits())
        } else {
            self.builder.constant_bit32(self.float, value.to_bits())
        };
        let splat = |lanes| self.builder.constant_composite(self.ty, (0..lanes).map(|_| lane));
        self.lanes.map_or(lane, splat)
    }

    pub fn call(&mut self, function: GlslStd450Op, x: Word) -> Word {
        // naga imports that one set of functions.
        let set = self.builder.module_ref().ext_inst_imports[0].result_id.map(Operand::IdRef);
        let call = [Operand::LiteralExtInstInteger(function as u32), Operand::IdRef(x)];
        self.push(Op::ExtInst, self.ty, set.into_iter().chain(call))
    }

    /// An operation that gives a number.
    pub fn apply<const N: usize>(&mut self, op: Op, operands: [Word; N]) -> Word {
        self.push(op, self.ty, operands.map(Operand::IdRef))
    }

    /// An operation that gives a truth.
    pub fn test<const N: usize>(&mut self, op: Op, operands: [Word; N]) -> Word {
        let truth = self.builder.type_bool();
        let ty = self.lanes.map_or(truth, |lanes| self.builder.type_vector(truth, lanes));
        self.push(op, ty, operands.map(Operand::IdRef))
    }

    /// The instructions. The last of them gives `value` the id `result`.
    pub fn finish(mut self, value: Word, result: Option<Word>) -> Vec<Instruction> {
        let copy = vec![Operand::IdRef(value)];
        self.code.push(Instruction::new(Op::CopyObject, Some(self.ty), result, copy));
        self.code
    }

    fn push(&mut self, op: Op, ty: Word, operands: impl IntoIterator<Item = Operand>) -> Word {
        let id = self.builder.id();
        self.code.push(Instruction::new(op, Some(ty), Some(id), Vec::from_iter(operands)));
        id
    }
}
