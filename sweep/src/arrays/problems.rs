//! The problems of each family.

use super::problem::{Function, Op, Problem, View, View::*};
use fastrand::Rng;

/// Small, odd, thin and large shapes, of one to four axes.
const SHAPES: &[&[usize]] = &[
    &[100],
    &[5003],
    &[1_000_003],
    &[8, 16],
    &[101, 67],
    &[20_011, 3],
    &[3, 20_011],
    &[3001, 19],
    &[300, 500],
    &[1024, 1024],
    &[13, 17, 19],
    &[211, 223, 3],
    &[5, 2003, 7],
    &[61, 64, 130],
    &[7, 9, 11, 5],
    &[2003, 3, 2, 4],
    &[6, 30, 33, 35],
];

/// The rows, depth and columns of products.
const PRODUCTS: &[[usize; 3]] = &[
    [4, 4, 4],
    [1, 128, 512],
    [1, 1100, 900],
    [1, 300_007, 1],
    [1, 30_011, 5],
    [3, 3, 10_007],
    [5, 30_011, 1],
    [512, 128, 1],
    [1100, 900, 1],
    [10_007, 3, 1],
    [10_007, 3, 3],
    [10_007, 17, 9],
    [700, 1, 700],
    [700, 600, 8],
    [3, 50_021, 3],
    [8, 50_021, 8],
    [70, 3001, 70],
    [16, 700, 600],
    [17, 19, 23],
    [64, 64, 64],
    [101, 67, 35],
    [200, 200, 200],
    [413, 411, 415],
];

/// The number of matrices, and their rows, depth and columns.
const BATCHES: &[[usize; 4]] = &[
    [5003, 2, 2, 2],
    [5003, 3, 3, 1],
    [2003, 1, 50, 1],
    [1009, 4, 4, 4],
    [301, 9, 7, 11],
    [12, 1, 64, 300],
    [12, 50, 64, 50],
];

/// The ways to see an array of `rank` axes that differ in how memory is walked.
fn views_of(rank: usize) -> Vec<View> {
    let last = rank - 1;
    let mut views = vec![Whole, Flipped(last), Stepped(last)];
    if rank > 1 {
        views.extend([Swapped(0), Sliced(last), Broadcast(0), Broadcast(last), Windows]);
    }
    if rank > 2 {
        views.extend([Swapped(last - 1), Flipped(1)]);
    }
    views
}

pub fn functions() -> Vec<Problem> {
    let shapes: [&[usize]; 2] = [&[101, 67], &[300, 500]];
    let problems = |&(function, operands): &(Function, usize)| {
        shapes.map(|shape| Problem::new(Op::Apply(function), vec![(shape, Whole); operands]))
    };
    Function::ALL.iter().flat_map(problems).collect()
}

pub fn views() -> Vec<Problem> {
    let mut problems = Vec::new();
    for &shape in SHAPES {
        for view in views_of(shape.len()) {
            problems.push(Problem::new(Op::Copy, [(shape, view)]));
            problems.push(Problem::new(Op::Add, [(shape, Whole), (shape, view)]));
        }
        problems.push(Problem { is_inset: true, ..Problem::new(Op::Add, [(shape, Whole); 2]) });
    }
    problems
}

pub fn reductions() -> Vec<Problem> {
    let mut problems = Vec::new();
    for &shape in SHAPES {
        for axis in 0..shape.len() {
            let extreme = if axis % 2 == 0 { Op::Max(axis) } else { Op::Min(axis) };
            problems
                .extend([extreme, Op::Softmax(axis)].map(|op| Problem::new(op, [(shape, Whole)])));
            let views = views_of(shape.len()).into_iter();
            let views = views.filter(|view| shape.len() < 3 || matches!(view, Whole | Swapped(0)));
            problems.extend(views.map(|view| Problem::new(Op::Sum(axis), [(shape, view)])));
        }
    }
    problems
}

pub fn joins() -> Vec<Problem> {
    let mut problems = Vec::new();
    for &shape in SHAPES {
        for axis in 0..shape.len() {
            problems.push(Problem::new(Op::Pad(axis), [(shape, Whole)]));
            problems.push(Problem::new(Op::Concat(axis), [(shape, Whole); 2]));
        }
    }
    problems
}

fn product(batch: &[usize], [rows, depth, columns]: [usize; 3], views: [View; 2]) -> Problem {
    let [left, right] = [[rows, depth], [depth, columns]].map(|shape| [batch, &shape].concat());
    Problem::new(Op::Matmul, [(&left[..], views[0]), (&right[..], views[1])])
}

pub fn products() -> Vec<Problem> {
    let mut problems = Vec::new();
    for &size in PRODUCTS {
        for view in [Frozen, Swapped(0), Stepped(1)] {
            problems.extend([[view, Whole], [Whole, view]].map(|views| product(&[], size, views)));
        }
        problems.extend([[Whole; 2], [Swapped(0); 2]].map(|views| product(&[], size, views)));
    }
    for &[count, rows, depth, columns] in BATCHES {
        let views = [[Whole; 2], [Whole, Swapped(1)], [Whole, Broadcast(0)], [Broadcast(0), Whole]];
        problems.extend(views.map(|views| product(&[count], [rows, depth, columns], views)));
    }
    problems
}

/// Problems whose result is read before the next is submitted.
pub fn calls() -> Vec<Problem> {
    let shapes: [&[usize]; 5] = [&[8, 16], &[101, 67], &[3001, 19], &[300, 500], &[1024, 1024]];
    let mut problems = Vec::new();
    for shape in shapes {
        problems.push(Problem::new(Op::Add, [(shape, Whole); 2]));
        problems.push(Problem::new(Op::Copy, [(shape, Swapped(0))]));
        let ops = [Op::Apply(Function::Exp), Op::Sum(0), Op::Sum(1), Op::Softmax(1), Op::Pad(1)];
        problems.extend(ops.map(|op| Problem::new(op, [(shape, Whole)])));
    }
    problems.extend(PRODUCTS.iter().step_by(2).map(|&size| product(&[], size, [Whole; 2])));
    problems
}

pub fn random(seed: u64) -> Vec<Problem> {
    let random = &mut Rng::with_seed(seed);
    (0..200).map(|_| Problem { is_inset: random.u8(..8) == 0, ..random_problem(random) }).collect()
}

/// A shape of 2^10 to 2^`most` elements, whose axes often differ greatly.
fn random_shape(random: &mut Rng, rank: usize, most: f64) -> Vec<usize> {
    let shares = Vec::from_iter((0..rank).map(|_| 0.05 + random.f64().powi(2)));
    let bits = (10.0 + (most - 10.0) * random.f64()) / shares.iter().sum::<f64>();
    shares.iter().map(|share| (share * bits).exp2().round() as usize).collect()
}

fn random_view(random: &mut Rng, rank: usize) -> View {
    let axis = random.usize(..rank);
    match random.u8(..10) {
        0 | 1 => Swapped(axis),
        2 => Flipped(axis),
        3 => Stepped(axis),
        4 => Sliced(axis),
        5 => Broadcast(axis),
        6 if rank > 1 => Windows,
        _ => Whole,
    }
}

fn random_problem(random: &mut Rng) -> Problem {
    if random.u8(..4) == 0 {
        let rank = random.usize(2..=3);
        let lengths = random_shape(random, rank + 1, 23.0);
        let (batch, size) = lengths.split_last_chunk().expect("there are three lengths at least");
        return product(batch, *size, [(); 2].map(|()| random_view(random, rank)));
    }
    let rank = random.usize(1..=4);
    let (shape, axis) = (random_shape(random, rank, 20.0), random.usize(..rank));
    let (op, operands) = match random.u8(..9) {
        0 => (Op::Copy, 1),
        1 | 2 => (Op::Add, 2),
        3 | 4 => (Op::Sum(axis), 1),
        5 => (Op::Max(axis), 1),
        6 => (Op::Softmax(axis), 1),
        7 => (Op::Pad(axis), 1),
        _ => (Op::Concat(axis), 2),
    };
    Problem::new(op, (0..operands).map(|_| (&shape[..], random_view(random, rank))))
}
