//! Turns a routine into passes.

use super::{
    Target,
    code::{self, Code, Instruction},
    form::Form,
    format::{self, LAST, SQUARE, STRIP, TILED_THREADS},
    leader::Leader,
    tiling::{Cut, Rule, Tiling, lies_across},
    view::{self, Access, INNER, Order, Placed, Relative, Shape, UNSORTED},
};
use hairspring_core::{
    backend::Fault,
    ops::{Memory, Precision, REGISTERS, Reduction, Routine, Segment, Step, View, Work},
};
use std::array;

/// A product with no more rows than this, or no more columns, is bound by memory.
const THIN: u32 = 8;
/// A product with no more elements than this would leave nearly all of a square idle.
const FEW_ELEMENTS: u32 = SQUARE * SQUARE / 16;
/// A product with no more terms than this is bound by delays, which the interpreter keeps short.
const FEW_TERMS: u64 = 1 << 22;
/// A product with more terms than this repays the time that a library takes to launch it.
const MANY_TERMS: u64 = 1 << 25;
/// A factor with more elements than this is worth reading only once for each strip.
const LARGE_FACTOR: u64 = 1 << 17;
const SCRATCH_ALIGNMENT: usize = 64;

/// A routine in the form that a [`Batcher`](super::Batcher) takes. It owns nothing on the device.
#[derive(Debug)]
pub struct Lowered {
    pub(super) passes: Vec<Pass>,
    /// The routine's own, and then room for partial sums and spills.
    pub(super) scratch: usize,
}

#[derive(Debug)]
pub(super) struct Pass {
    pub form: Form,
    pub views: Vec<Access<Relative>>,
    pub instructions: Vec<Instruction>,
    pub offer: Option<Box<Offer>>,
}

/// A product that a library may compute, in place of all the passes that name it.
#[derive(Debug)]
pub(super) struct Offer {
    /// The batch, rows, depth and columns.
    pub size: [usize; 4],
    /// The factors and the result, each with the strides of a [`Matrix`](super::Matrix).
    pub matrices: [(Relative, [isize; 3]); 3],
    pub is_first: bool,
}

impl Lowered {
    /// Lowers a routine, or answers [`Fault::Unsupported`] if it has `f64` where the target has
    /// none, an array or view that spans 2^31 elements, or more work than the target's
    /// [ration of turns](Target::rations_turns) allows.
    pub fn new(routine: &Routine<'_>, target: &Target) -> Result<Self, Fault> {
        let own = routine.scratch.next_multiple_of(SCRATCH_ALIGNMENT);
        let mut lowered = Self { passes: Vec::new(), scratch: own };
        let mut leader = None;
        for stage in routine.stages() {
            let (mut scratch, mut rounds) = (own, Vec::new());
            for &Segment { precision, shape: [a, b, c, d], ref work, .. } in stage {
                if precision == Precision::Double && !target.has_f64 {
                    return Err(Fault::Unsupported);
                }
                let scratch = &mut scratch;
                let mut lowering = Lowering { target, precision, passes: Vec::new(), scratch };
                let shape = view::checked([1, a, b, c, d])?;
                match *work {
                    Work::Map { ref steps } => {
                        let code = lowering.last_piece(shape, &routine.steps[steps.clone()])?;
                        match leader.as_ref().filter(|it: &&Leader| it.leads(shape, &code)) {
                            Some(leader) => lowering.following_map(leader, shape, code)?,
                            None => lowering.map(shape, code)?,
                        }
                    }
                    Work::Reduce { ref steps, reduction, axis, to } => {
                        let code = lowering.last_piece(shape, &routine.steps[steps.clone()])?;
                        leader = lowering.reduction(shape, code, reduction, axis + 1, to)?;
                    }
                    Work::Product { depth, left, right, panel: None, to } => {
                        lowering.product(shape, depth, [left, right, to])?;
                    }
                    Work::Product { .. } => return Err(Fault::Unsupported),
                }
                rounds.extend(lowering.passes.into_iter().enumerate());
            }
            // The segments' first passes can share a dispatch if they share a kernel, and so on.
            rounds.sort_by_key(|(round, Pass { form, .. })| {
                (*round, !form.is_tiled, form.precision.bytes())
            });
            lowered.passes.extend(rounds.into_iter().map(|(_, pass)| pass));
            lowered.scratch = lowered.scratch.max(scratch);
        }
        let is_affordable = |pass: &Pass| pass.form.affords(pass.instructions.len());
        lowered.passes.iter().all(is_affordable).then_some(lowered).ok_or(Fault::Unsupported)
    }
}

/// Lowers one segment.
struct Lowering<'a> {
    target: &'a Target,
    precision: Precision,
    passes: Vec<Pass>,
    /// The bytes of scratch that this stage has used.
    scratch: &'a mut usize,
}

impl Lowering<'_> {
    fn temporary(&mut self, shape: Shape) -> Memory {
        let start = *self.scratch;
        let bytes = shape.iter().fold(self.precision.bytes(), |bytes, &len| bytes * len as usize);
        *self.scratch += bytes.next_multiple_of(SCRATCH_ALIGNMENT);
        Memory::Scratch(start)
    }

    /// A temporary with an element for each index of a segment.
    fn spill(&mut self, shape: Shape) -> View {
        View::dense(self.temporary(shape), array::from_fn(|axis| shape[axis + 1] as usize))
    }

    /// The code for some steps. If they are too many, it makes maps of all but the last few.
    fn last_piece(&mut self, shape: Shape, steps: &[Step]) -> Result<Code, Fault> {
        if let Some(code) = Code::new(steps) {
            return Ok(code);
        }
        let mut spills = [None; REGISTERS];
        let mut pieces = code::pieces(steps, |register| {
            *spills[usize::from(register)].get_or_insert_with(|| self.spill(shape))
        });
        let last = pieces.pop().unwrap_or_default();
        pieces.into_iter().try_for_each(|piece| self.map(shape, piece))?;
        Ok(last)
    }

    /// A view of a segment, with its axes in this order. Axis zero is the one that it lacks.
    fn view(&self, view: &View, shape: Shape, order: Order) -> Result<Relative, Fault> {
        let strides = order.map(|axis| axis.checked_sub(1).map_or(0, |axis| view.strides[axis]));
        Relative::new(view, self.precision, shape, strides)
    }

    fn views(
        &self,
        code: &Code,
        shape: Shape,
        order: Order,
    ) -> Result<Vec<Access<Relative>>, Fault> {
        let each = |&Access { ref view, reads, writes }| {
            Ok(Access { view: self.view(view, shape, order)?, reads, writes })
        };
        code.views.iter().map(each).collect()
    }

    fn push(
        &mut self,
        kind: u32,
        tiling: Tiling,
        views: Vec<Access<Relative>>,
        instructions: Vec<Instruction>,
    ) {
        let form = Form::of_steps(self.precision, kind, tiling, self.target);
        self.passes.push(Pass { form, views, instructions, offer: None });
    }

    fn map(&mut self, shape: Shape, code: Code) -> Result<(), Fault> {
        let mut views = self.views(&code, shape, UNSORTED)?;
        let Some(store) = views.iter().position(|access| access.writes) else { return Ok(()) };
        views.rotate_left(store);
        let tiling = retile(&mut views, |strides| Tiling::of_map(shape, strides));
        views.rotate_right(store);
        self.push(format::MAP, tiling, views, code.instructions);
        Ok(())
    }

    /// Adds a map, in the bands of a reduction if it can be.
    fn following_map(&mut self, leader: &Leader, shape: Shape, code: Code) -> Result<(), Fault> {
        let rows = leader.order.map(|axis| shape[axis]);
        let mut views = self.views(&code, rows, leader.order)?;
        let Some(tiling) = retile(&mut views, |strides| leader.tile(rows, strides)) else {
            return self.map(shape, code);
        };
        let mut form = Form::of_steps(self.precision, format::MAP, tiling, self.target);
        if !form.affords(code.instructions.len()) {
            return self.map(shape, code);
        }
        // However small it is, its place is with the reduction's groups.
        form.shared = None;
        self.passes.push(Pass { form, views, instructions: code.instructions, offer: None });
        Ok(())
    }

    fn reduction(
        &mut self,
        shape: Shape,
        code: Code,
        reduction: Reduction,
        axis: usize,
        totals: View,
    ) -> Result<Option<Leader>, Fault> {
        let mut order = UNSORTED;
        order[axis..].rotate_left(1);
        let rows = order.map(|axis| shape[axis]);
        let code = self.affordable_terms(shape, rows, code)?;
        let (views, to) = (self.views(&code, rows, order)?, self.view(&totals, rows, order)?);
        let kind = match reduction {
            Reduction::Sum => format::SUM,
            Reduction::Min => format::MIN,
            Reduction::Max => format::MAX,
        };
        self.reduce_rows(kind, rows, views, code.instructions, to)?;
        let last = self.passes.last().expect("a reduction has a pass");
        Ok(Leader::new(rows, order, &last.form, totals, self.target))
    }

    /// The code for a reduction's terms. If its threads cannot afford that, a map computes them first.
    fn affordable_terms(&mut self, shape: Shape, rows: Shape, code: Code) -> Result<Code, Fault> {
        let cut = Cut::of_sums(rows[..INNER].iter().product(), rows[INNER], self.target);
        let tiling = Tiling { shape: rows, is_across: false, rule: Rule::Sum(cut) };
        let form = Form::of_steps(self.precision, format::SUM, tiling, self.target);
        if form.affords(code.instructions.len()) {
            return Ok(code);
        }
        let terms = self.spill(shape);
        self.map(shape, code.storing(terms).ok_or(Fault::Unsupported)?)?;
        self.last_piece(shape, &[Step::Load { from: terms, to: 0 }])
    }

    fn reduce_rows(
        &mut self,
        kind: u32,
        shape: Shape,
        mut views: Vec<Access<Relative>>,
        instructions: Vec<Instruction>,
        to: Relative,
    ) -> Result<(), Fault> {
        let cut = Cut::of_sums(shape[..INNER].iter().product(), shape[INNER], self.target);
        self.in_parts(kind, shape, cut, to, |this, to| {
            let terms = views.len();
            views.push(Access::write(to));
            let tiling = retile(&mut views, |strides| Tiling::of_rows(shape, strides, terms, cut));
            this.push(kind, tiling, views, instructions);
        })
    }

    /// Calls `push` with where each part's totals go, and adds any pass that must combine them.
    fn in_parts(
        &mut self,
        kind: u32,
        mut shape: Shape,
        cut: Cut,
        to: Relative,
        push: impl FnOnce(&mut Self, Relative),
    ) -> Result<(), Fault> {
        if cut.parts == 1 {
            push(self, to);
            return Ok(());
        }
        shape[INNER] = cut.parts;
        let [a, b, c, d, parts] = shape;
        let [parts, a, b, c, d] = view::dense([parts, a, b, c, d]).map(|stride| stride as isize);
        let view = Placed::new(0, self.precision, shape, [a, b, c, d, parts])?;
        let totals = Relative { memory: self.temporary(shape), view };
        push(self, totals);
        let instructions = vec![Instruction::moving(0, LAST, None)];
        self.reduce_rows(kind, shape, vec![Access::read(totals)], instructions, to)
    }

    fn product(&mut self, shape: Shape, depth: usize, matrices: [View; 3]) -> Result<(), Fault> {
        let [_, a, b, mut rows, mut columns] = shape;
        let [.., depth] = view::checked([1, 1, 1, 1, depth])?;
        let mut shape = [a, b, rows, columns, depth];
        let orders = [[1, 2, 3, 0, 4], [1, 2, 0, 4, 3], [1, 2, 3, 4, 0]];
        let [left, right, to] = array::from_fn(|n| self.view(&matrices[n], shape, orders[n]));
        let (mut left, mut right, mut to) = (left?, right?, to?);
        let size = [a * b, rows, depth, columns].map(|len| len as usize);
        let offered = offer(shape, [left, right, to]);

        let terms = size.iter().map(|&len| len as u64).product::<u64>();
        let is_broad = rows.min(columns) > THIN;
        let is_tiled = is_broad && rows * columns > FEW_ELEMENTS && terms > FEW_TERMS;
        if !is_tiled && rows > columns {
            // The transpose has the same sums, and the long side is the one to spread.
            (rows, columns, left, right) = (columns, rows, right, left);
            shape.swap(2, 3);
            [&mut left, &mut right, &mut to].into_iter().for_each(|it| it.view.strides.swap(2, 3));
        }
        let has_strips = rows > 1 && terms / u64::from(rows) > LARGE_FACTOR;
        let block = if is_tiled { [SQUARE; 2] } else { [if has_strips { STRIP } else { 1 }, 1] };
        let blocks = [a, b, rows.div_ceil(block[0]), columns.div_ceil(block[1]), depth];
        let count = blocks[..INNER].iter().product();
        let cut = if is_tiled {
            Cut::of_squares(count, depth, TILED_THREADS)
        } else {
            Cut::of_sums(count, depth, self.target)
        };
        let is_across = lies_across(&right.view.strides);
        let tiling = Tiling { shape: blocks, is_across, rule: Rule::Sum(cut) };

        self.in_parts(format::SUM, shape, cut, to, |this, to| {
            let kind = if block[0] == 1 { format::PRODUCT } else { format::BLOCK_PRODUCT };
            let form = Form::of_product(
                this.precision,
                kind,
                is_tiled,
                tiling,
                [rows, columns],
                this.target,
            );
            let views = vec![Access::read(left), Access::read(right), Access::write(to)];
            this.passes.push(Pass { form, views, instructions: Vec::new(), offer: None });
        })?;
        if is_broad && terms > MANY_TERMS {
            for (number, pass) in self.passes.iter_mut().enumerate() {
                pass.offer = offered
                    .map(|matrices| Box::new(Offer { size, matrices, is_first: number == 0 }));
            }
        }
        Ok(())
    }
}

/// The factors and result of a product as a library takes them, if its two leading axes are as one.
fn offer(shape: Shape, views: [Relative; 3]) -> Option<[(Relative, [isize; 3]); 3]> {
    let strides = views.map(|it| it.view.strides.map(|stride| stride as isize));
    let is_one = |strides: &[isize; 5]| strides[0] == strides[1] * shape[1] as isize;
    let batch = usize::from(shape[1] > 1);
    let axes = [[batch, 2, INNER], [batch, INNER, 3], [batch, 2, 3]];
    (shape[0] == 1 || shape[1] == 1 || strides.iter().all(is_one))
        .then(|| array::from_fn(|n| (views[n], axes[n].map(|axis| strides[n][axis]))))
}

/// Lets `tile` rewrite the strides of some views.
fn retile<T>(views: &mut [Access<Relative>], tile: impl FnOnce(&mut [view::Strides]) -> T) -> T {
    let mut strides: Vec<_> = views.iter().map(|access| access.view.view.strides).collect();
    let tiling = tile(&mut strides);
    views.iter_mut().zip(strides).for_each(|(access, strides)| access.view.view.strides = strides);
    tiling
}
