//! Gathers instructions into dispatches.

use super::{
    Lowered, Matrix, Product, Sink, Target,
    body::{self, Body},
    code::{Instruction, SLOTS},
    form::Form,
    format::{self, IMMEDIATE, LIST_WORDS, VIEW_WORDS},
    list::{List, Origin},
    lower::Offer,
    tiling::{Rule, Tiling},
    view::{self, Access, INNER, Placed, Relative},
};
use hairspring_core::{
    backend::{Binding, Fault},
    ops::{Memory, Precision},
};

/// The first scratch, which spares small routines any growth.
const LEAST_SCRATCH: usize = 256 << 10;
/// Up to this size, scratch holds two launches, so that one need not wait for the other's.
const MODEST_SCRATCH: usize = 64 << 20;

/// Gathers the array ops and copies of one lane, or of one recording, into dispatches.
///
/// What it is given takes effect in order: it finds hazards from addresses, and needs no `barrier`
/// flags. It holds work back, so [`flush`](Self::flush) it before any instruction that it is not
/// given, and at the end of each bulk. It allocates only when it is made.
///
/// After a fault it holds nothing, and can be used again. If [`Sink::scratch`] failed, all earlier
/// instructions have been emitted, and none of the one that needed it.
#[derive(Debug)]
pub struct Batcher {
    target: Target,
    list: List,
    /// Of the list's last pass, if `is_open`.
    body: Body,
    is_open: bool,
    /// Of the pass that is being added.
    views: Vec<Access>,
    scratch: Scratch,
    is_used: bool,
}

/// A ring. Launches that meet in it have a hazard like any other.
#[derive(Debug, Default)]
struct Scratch {
    address: u64,
    bytes: usize,
    used: usize,
}

impl Batcher {
    /// A batcher with no scratch yet.
    pub fn new(target: &Target) -> Self {
        Self {
            target: *target,
            list: List::new(target),
            body: Body::new(),
            is_open: false,
            views: Vec::with_capacity(2 * SLOTS),
            scratch: Scratch::default(),
            is_used: false,
        }
    }

    /// Adds a launch of a routine that was lowered for the same target.
    pub fn launch(
        &mut self,
        sink: &mut impl Sink,
        routine: &Lowered,
        bindings: &[Binding],
        args: &[u8],
    ) -> Result<(), Fault> {
        self.is_used = true;
        let scratch =
            if routine.scratch > 0 { self.take_scratch(sink, routine.scratch)? } else { 0 };
        let place = |sink: &_, Relative { memory, view }: &Relative| {
            view.moved(match *memory {
                Memory::Binding(number) => start(sink, &bindings[number]),
                Memory::Scratch(offset) => scratch + offset as u64,
            })
        };
        for pass in &routine.passes {
            if let Some(&Offer { size: [batch, rows, depth, columns], ref matrices, is_first }) =
                pass.offer.as_deref()
            {
                let [left, right, to] = matrices
                    .map(|(view, strides)| Matrix { address: place(sink, &view).address, strides });
                let precision = pass.form.precision;
                let product = Product { precision, batch, rows, depth, columns, left, right, to };
                if sink.takes(&product) {
                    if is_first {
                        self.emit(sink)?;
                        sink.multiply(&product)?;
                    }
                    continue;
                }
            }
            let views = pass.views.iter().map(|&Access { ref view, reads, writes }| Access {
                view: place(sink, view),
                reads,
                writes,
            });
            // The next op of a chain seldom brings a new view, and then it brings no new hazard.
            if self.continues(&pass.form, &pass.instructions) && self.body.knows(views.clone()) {
                self.body.append(&pass.instructions, args, pass.form.precision);
                continue;
            }
            self.views.clear();
            self.views.extend(views);
            let origin = Some(std::ptr::from_ref(pass).addr());
            self.add(sink, &pass.form, origin, &pass.instructions, args)?;
        }
        Ok(())
    }

    /// Adds a copy between blocks that kernels can address, and says whether it could.
    ///
    /// It can if both boxes are made of aligned words of four bytes, and span under 8 GiB.
    pub fn copy(
        &mut self,
        sink: &mut impl Sink,
        from: &Binding,
        to: &Binding,
    ) -> Result<bool, Fault> {
        self.move_words(sink, [to, from], Instruction::moving(1, 0, None))
    }

    /// As [`copy`](Self::copy), for filling a box with zeros.
    pub fn zero(&mut self, sink: &mut impl Sink, to: &Binding) -> Result<bool, Fault> {
        self.move_words(sink, [to], Instruction::moving(IMMEDIATE, 0, None))
    }

    /// Emits all that it holds, and says whether it has been given anything since the last flush.
    ///
    /// If so, the backend's next instruction must wait as if its `barrier` were set: the flag that
    /// ordered it may have been on an instruction that was fused.
    pub fn flush(&mut self, sink: &mut impl Sink) -> Result<bool, Fault> {
        let is_used = std::mem::take(&mut self.is_used);
        self.emit(sink).map(|()| is_used)
    }

    /// The address of a launch's scratch.
    fn take_scratch(&mut self, sink: &mut impl Sink, bytes: usize) -> Result<u64, Fault> {
        let wanted = bytes.max(MODEST_SCRATCH.min(bytes.saturating_mul(2)));
        if wanted > self.scratch.bytes {
            self.emit(sink)?;
            let grown = self.scratch.bytes + self.scratch.bytes.min(MODEST_SCRATCH);
            let bytes = wanted.max(grown).max(LEAST_SCRATCH);
            self.scratch = Scratch { address: sink.scratch(bytes)?, bytes, used: 0 };
        }
        let Scratch { address, bytes: room, used } = self.scratch;
        let start = if used + bytes > room { 0 } else { used };
        self.scratch.used = start + bytes;
        Ok(address + start as u64)
    }

    /// Adds a map that writes the first box, if all are made of words.
    fn move_words<const N: usize>(
        &mut self,
        sink: &mut impl Sink,
        boxes: [&Binding; N],
        instruction: Instruction,
    ) -> Result<bool, Fault> {
        let Some((tiling, views)) = as_words(sink, boxes) else { return Ok(false) };
        self.is_used = true;
        self.views.clear();
        self.views.push(Access::write(views[0]));
        self.views.extend(views[1..].iter().copied().map(Access::read));
        let form = Form::of_steps(Precision::Single, format::MAP, tiling, &self.target);
        self.add(sink, &form, None, &[instruction], &[]).map(|()| true)
    }

    /// Adds a pass over `self.views`.
    #[inline(never)]
    fn add(
        &mut self,
        sink: &mut impl Sink,
        form: &Form,
        origin: Origin,
        code: &[Instruction],
        args: &[u8],
    ) -> Result<(), Fault> {
        let is_product = form.kind >= format::PRODUCT;
        let words = if is_product {
            self.views.len() * VIEW_WORDS
        } else {
            Body::words_for(self.views.len(), code.len(), form.precision)
        };
        if is_product || !self.fuses(form, code, words) {
            self.close();
            if !(self.affords(form, code) && self.list.start(form, origin, &self.views, words)) {
                self.cut(sink).inspect_err(|_| self.list.forget())?;
                let is_started = self.list.start(form, origin, &self.views, words);
                assert!(is_started, "any pass fits in an empty list");
            }
        }
        if is_product {
            self.list.words.extend(self.views.iter().flat_map(|access| access.view.words(0)));
            self.list.finish(&self.views, form.size);
        } else {
            let totals = self.views.pop_if(|_| form.kind != format::MAP);
            self.body.take(&self.views);
            self.body.append(code, args, form.precision);
            self.is_open = true;
            if let Some(totals) = totals {
                self.body.end_with(totals);
                self.close();
            }
        }
        Ok(())
    }

    /// Whether the list could take some more code, if its last pass were of this form.
    #[inline]
    fn affords(&self, form: &Form, code: &[Instruction]) -> bool {
        form.affords(self.list.instructions + self.body.instructions() + code.len())
    }

    /// The open pass, if it has the precision of another, and room for that one's code and words.
    #[inline]
    fn open(&self, form: &Form, code: &[Instruction], words: usize) -> Option<&Form> {
        let has_room = self.list.words.len() + self.body.words() + words <= LIST_WORDS;
        let takes = |open: &&Form| {
            open.precision == form.precision && self.affords(open, code) && self.affords(form, code)
        };
        self.list.last().filter(|_| self.is_open && has_room).filter(takes)
    }

    /// Whether a map has the open one's indices, and there is room for its code.
    #[inline]
    fn continues(&self, form: &Form, code: &[Instruction]) -> bool {
        let open = self.open(form, code, Body::words_for(0, code.len(), form.precision));
        form.kind == format::MAP && open.is_some_and(|open| open.tiling.shape == form.tiling.shape)
    }

    /// Whether a pass can join the open one. If so, the views of both are over one shape.
    #[inline]
    fn fuses(&mut self, form: &Form, code: &[Instruction], words: usize) -> bool {
        let Some(open) = self.open(form, code, words) else { return false };
        let is_alike = open.tiling.shape == form.tiling.shape;
        let (Rule::Map { flat: open_flat, .. }, Rule::Map { flat, .. }) =
            (open.tiling.rule, form.tiling.rule)
        else {
            return is_alike && self.ends_in_total(form);
        };
        if is_alike {
            return self.admits();
        }
        let (open_rows, rows) = (open.tiling.rows(), form.tiling.rows());
        if open_rows * open.tiling.shape[INNER] != rows * form.tiling.shape[INNER] {
            return false;
        }
        if rows == 1 {
            let count = self.views.len();
            self.views.extend_from_within(..);
            body::unflatten(&mut self.views[..count], open_flat);
            let is_admitted =
                self.body.admits(&self.views[..count], |access| self.list.allows(access));
            self.views.drain(if is_admitted { count..2 * count } else { 0..count });
            is_admitted
        } else if open_rows == 1 && self.list.reform(form) {
            self.body.unflatten(flat);
            self.admits()
        } else {
            false
        }
    }

    /// Whether a reduction can take over the open map. It can if one group computes its one total,
    /// since that is stored after a barrier, when the map is over.
    fn ends_in_total(&mut self, form: &Form) -> bool {
        let Some((total, views)) = self.views.split_last() else { return false };
        form.shared.is_some()
            && matches!(form.tiling.rule, Rule::Sum(cut) if cut.parts * form.tiling.rows() == 1)
            && self.list.allows(total)
            && self.body.admits(views, |access| self.list.allows(access))
            && self.list.reform(form)
    }

    #[inline]
    fn admits(&self) -> bool {
        self.body.admits(&self.views, |access| self.list.allows(access))
    }

    fn close(&mut self) {
        if std::mem::take(&mut self.is_open) {
            let counts = self.body.write(&mut self.list.words);
            self.list.finish(self.body.views(), counts);
            self.body.clear();
        }
    }

    /// Dispatches the list, which something other than the next list may follow.
    fn emit(&mut self, sink: &mut impl Sink) -> Result<(), Fault> {
        let result = self.cut(sink);
        self.list.forget();
        result
    }

    /// Dispatches the list, and starts the one that follows it.
    fn cut(&mut self, sink: &mut impl Sink) -> Result<(), Fault> {
        self.close();
        let result = self.list.dispatch().map_or(Ok(()), |dispatch| sink.dispatch(dispatch));
        self.list.clear();
        result
    }
}

/// The address of the first element of a box.
#[inline]
fn start(sink: &impl Sink, binding: &Binding) -> u64 {
    sink.address(binding.block) + binding.offset(binding.rect.start) as u64
}

/// Boxes of one shape as views of words, if they are that.
fn as_words<const N: usize>(
    sink: &impl Sink,
    boxes: [&Binding; N],
) -> Option<(Tiling, [Placed; N])> {
    let ([planes, rows, len], element) = (boxes[0].rect.shape(), boxes[0].strides[2]);
    let row_bytes = len.checked_mul(element).filter(|bytes| bytes.is_multiple_of(4))?;
    let shape = view::checked([1, 1, planes, rows, row_bytes / 4]).ok()?;
    let mut views = [Placed::default(); N];
    for (view, binding) in views.iter_mut().zip(boxes) {
        let words = |axis: usize| {
            let bytes = if shape[axis + 2] > 1 { binding.strides[axis] } else { 0 };
            bytes.is_multiple_of(4).then_some((bytes / 4).cast_signed())
        };
        let address = Some(start(sink, binding)).filter(|address| address.is_multiple_of(4))?;
        *view =
            Placed::new(address, Precision::Single, shape, [0, 0, words(0)?, words(1)?, 1]).ok()?;
    }
    let mut strides = views.map(|view| view.strides);
    let tiling = Tiling::of_map(shape, &mut strides);
    views.iter_mut().zip(strides).for_each(|(view, strides)| view.strides = strides);
    Some((tiling, views))
}
