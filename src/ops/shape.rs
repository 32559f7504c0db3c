//! The shape of each value of a block, or what is wrong with it.

use super::tape::{Id, Node, Tape, Viewing};
use crate::ErrorKind;
use hairspring_core::{
    Rect,
    ops::{AXES, Precision, Shape},
};
use std::{fmt, ops::Deref};

/// The lengths of up to four axes. It derefs to a slice of them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Dims {
    /// With ones in front.
    pub(super) shape: Shape,
    rank: usize,
}

impl Dims {
    #[inline]
    pub(super) fn new(lengths: &[usize]) -> Self {
        let mut shape = [1; AXES];
        shape[AXES - lengths.len()..].copy_from_slice(lengths);
        Self { shape, rank: lengths.len() }
    }

    /// Where the user's `axis` is in `shape`.
    pub(super) fn position(&self, axis: usize) -> usize {
        AXES - self.rank + axis
    }

    fn length(&self, axis: usize) -> Result<usize, String> {
        let missing = || format!("an array of shape {self:?} has no axis {axis}");
        self.get(axis).copied().ok_or_else(missing)
    }

    fn with(mut self, axis: usize, length: usize) -> Self {
        self.shape[self.position(axis)] = length;
        self
    }

    fn elements(&self) -> usize {
        self.iter().fold(1, |count, &length| count.saturating_mul(length))
    }

    /// The shape that both stretch to.
    fn broadcast(&self, other: &Self) -> Option<Self> {
        let mut both = Self { shape: self.shape, rank: self.rank.max(other.rank) };
        for (length, &other) in both.shape.iter_mut().zip(&other.shape) {
            match (*length, other) {
                (1, _) => *length = other,
                (length, other) if other == 1 || other == length => {}
                _ => return None,
            }
        }
        Some(both)
    }

    fn stretches_to(&self, target: &Self) -> bool {
        self.broadcast(target).is_some_and(|both| both.shape == target.shape)
    }

    /// Whether the two are the same but for axes of length one.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let long = |&&length: &&usize| length != 1;
        self.iter().filter(long).eq(other.iter().filter(long))
    }

    /// Its shape as the right factor of a product, where a vector is a column.
    pub(super) fn as_right_factor(&self) -> Shape {
        match **self {
            [length] => [1, 1, length, 1],
            _ => self.shape,
        }
    }
}

impl Deref for Dims {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        &self.shape[AXES - self.rank..]
    }
}

impl fmt::Debug for Dims {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

/// What is wrong with a node.
#[derive(Debug)]
pub(super) struct Mistake {
    pub node: Id,
    pub kind: ErrorKind,
    pub problem: String,
}

/// Extends `known` to the shapes of all the tape's nodes. A `set` has the shape of its box.
pub(super) fn infer(tape: &Tape, known: &mut Vec<Dims>) -> Result<(), Mistake> {
    for node in known.len()..tape.nodes.len() {
        let mistake = |kind| move |problem| Mistake { node, kind, problem };
        let dims =
            of_node(tape, tape.nodes[node], known).map_err(mistake(ErrorKind::ShapeMismatch))?;
        known.push(addressable(dims).map_err(mistake(ErrorKind::TooLarge))?);
    }
    Ok(())
}

/// With this check passed, no length, stride or size in bytes overflows later.
fn addressable(dims: Dims) -> Result<Dims, String> {
    let bytes = dims
        .iter()
        .try_fold(Precision::Double.bytes(), |bytes, &length| bytes.checked_mul(length.max(1)));
    let fits = bytes.is_some_and(|bytes| isize::try_from(bytes).is_ok());
    require(fits, dims, || format!("the size of an array of shape {dims:?} overflows"))
}

fn require(holds: bool, dims: Dims, problem: impl FnOnce() -> String) -> Result<Dims, String> {
    if holds { Ok(dims) } else { Err(problem()) }
}

fn of_node(tape: &Tape, node: Node, known: &[Dims]) -> Result<Dims, String> {
    let of_box =
        |slot: usize, rect: Rect| Dims::new(&rect.shape()[3 - tape.slots[slot].buffer.rank..]);
    match node {
        Node::Get { slot, rect } => Ok(of_box(slot, rect)),
        Node::Scalar(_) => Ok(Dims::new(&[])),
        Node::Apply(op, operands) => operands.iter().try_fold(Dims::new(&[]), |all, &operand| {
            let (name, next) = (op.name(), known[operand]);
            all.broadcast(&next).ok_or_else(|| {
                format!("`{name}` cannot broadcast shapes {all:?} and {next:?} together")
            })
        }),
        Node::View(of, viewing) => of_view(known[of], viewing),
        Node::Pad { of, axis, before, after, .. } => {
            let length = known[of].length(axis)?;
            Ok(known[of].with(axis, length.saturating_add(before).saturating_add(after)))
        }
        Node::Concat { axis, parts } => {
            let [first, second] = parts.map(|part| known[part]);
            let (length, more) = (first.length(axis)?, second.length(axis)?);
            require(first.with(axis, more) == second, first.with(axis, length + more), || {
                format!(
                    "`concat` along axis {axis} needs the other axes of {first:?} and {second:?} to match"
                )
            })
        }
        Node::Matmul(factors) => {
            let [left, right] = factors.map(|factor| known[factor]);
            of_product(left, right)
                .ok_or_else(|| format!("`matmul` cannot multiply shapes {left:?} and {right:?}"))
        }
        Node::Reduce { of, axis, .. } => known[of].length(axis).map(|_| known[of].with(axis, 1)),
        Node::Set { slot, value, rect } => {
            let (value, target) = (known[value], of_box(slot, rect));
            require(value.is_like(&target) || value.stretches_to(&target), target, || {
                format!("`set` cannot put a value of shape {value:?} where the shape is {target:?}")
            })
        }
    }
}

fn of_view(dims: Dims, viewing: Viewing) -> Result<Dims, String> {
    match viewing {
        Viewing::Slice { axis, start, end } => {
            let length = dims.length(axis)?;
            let end = end.unwrap_or(length);
            require(
                start <= end && end <= length,
                dims.with(axis, end.saturating_sub(start)),
                || format!("the slice {start}..{end} is not within axis {axis} of shape {dims:?}"),
            )
        }
        Viewing::Part { axis, parts, .. } => {
            let length = dims.length(axis)?;
            require(length.is_multiple_of(parts), dims.with(axis, length / parts), || {
                format!("axis {axis} of shape {dims:?} does not split into {parts} equal parts")
            })
        }
        Viewing::StepBy { step: 0, .. } | Viewing::Windows { step: 0, .. } => {
            Err("a step cannot be zero".into())
        }
        Viewing::StepBy { axis, step } => {
            dims.length(axis).map(|length| dims.with(axis, length.div_ceil(step)))
        }
        Viewing::Flip { axis } => dims.length(axis).map(|_| dims),
        Viewing::SwapAxes([a, b]) => {
            let (first, second) = (dims.length(a)?, dims.length(b)?);
            Ok(dims.with(a, second).with(b, first))
        }
        Viewing::Transpose => match dims.rank {
            0 | 1 => Err(format!("`transpose` needs two axes, and the shape is {dims:?}")),
            rank => of_view(dims, Viewing::SwapAxes([rank - 2, rank - 1])),
        },
        Viewing::Windows { axis, size, step } => {
            let length = dims.length(axis)?;
            require(dims.rank < AXES, dims, || {
                format!("`windows` would give shape {dims:?} a fifth axis")
            })?;
            require(size <= length, dims, || {
                format!("a window of {size} does not fit in axis {axis} of shape {dims:?}")
            })?;
            let mut windows = Dims { shape: dims.shape, rank: dims.rank + 1 };
            windows.shape.copy_within(1..=dims.position(axis), 0);
            Ok(windows.with(axis, (length - size) / step + 1).with(axis + 1, size))
        }
        Viewing::Reshape(target) => require(dims.elements() == target.elements(), target, || {
            format!("`reshape` cannot turn shape {dims:?} into {target:?}")
        }),
        Viewing::Flatten { axis } => dims
            .length(axis)
            .map(|_| Dims::new(&dims[..=axis]).with(axis, dims[axis..].iter().product())),
        Viewing::Broadcast(target) => require(dims.stretches_to(&target), target, || {
            format!("`broadcast` cannot stretch shape {dims:?} to {target:?}")
        }),
    }
}

/// The shape of a product with both matrix axes in place, even those that came from vectors.
pub(super) fn full_product(left: Dims, right: Dims) -> Option<Shape> {
    let ([a, b, rows, depth], [c, d, other_depth, columns]) = (left.shape, right.as_right_factor());
    let [_, _, a, b] = Dims::new(&[a, b]).broadcast(&Dims::new(&[c, d]))?.shape;
    (left.rank > 0 && right.rank > 0 && depth == other_depth).then_some([a, b, rows, columns])
}

fn of_product(left: Dims, right: Dims) -> Option<Dims> {
    let mut full = full_product(left, right)?;
    let (first, mut end) = (AXES - left.rank.max(right.rank).max(2), AXES);
    if right.rank == 1 {
        end -= 1;
    }
    if left.rank == 1 {
        full[2] = full[3];
        end -= 1;
    }
    Some(Dims::new(&full[first..end]))
}
