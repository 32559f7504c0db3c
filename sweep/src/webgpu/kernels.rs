//! The user's own kernels: on ranges of any shape, with a sum, on many buffers, and on a new queue.

use super::{
    Gpu, kernel, numbers, queued, results,
    shader::{Array, Fold, Shader},
};
use crate::{
    harness::{Case, Side, Sweep},
    report::Row,
};
use anyhow::Result;
use hairspring::{Kernel, Queue, kernel::Sum};

/// The elements of a buffer that is one of many, or is made for one kernel.
const SMALL: usize = 100;

pub fn sweep(sweep: &mut Sweep, gpu: &Gpu) -> Result<()> {
    ranges(sweep, gpu, &[[100], [5003], [1_000_003]])?;
    ranges(sweep, gpu, &[[8, 16], [101, 67], [20_011, 3], [3, 20_011], [3001, 19], [1000, 1001]])?;
    ranges(sweep, gpu, &[[13, 17, 19], [211, 223, 3], [5, 2003, 7], [5003, 3, 5], [61, 65, 130]])?;
    for count in [10, 100, 1000] {
        let name = format_args!("a kernel on each of {count} buffers");
        sweep.case("wgpu making", name, |case| many_buffers(case, gpu, count))?;
    }
    sweep.case("wgpu making", "a queue and a buffer for one kernel", |case| new_queue(case, gpu))
}

fn ranges<const D: usize>(sweep: &mut Sweep, gpu: &Gpu, shapes: &[[usize; D]]) -> Result<()> {
    shapes.iter().try_for_each(|&shape| {
        sweep.case("wgpu kernels", format_args!("add, {shape:?}"), |case| add(case, gpu, shape))?;
        sweep.case("wgpu kernels", format_args!("sum, {shape:?}"), |case| sum(case, gpu, shape))
    })
}

/// A kernel that reads `x` and writes `z`, which has the type `output` in CUDA.
fn kernel_of(axes: usize, output: &str, [wgsl, cuda]: [&str; 2]) -> Kernel {
    let index = ["u32", "vec2<u32>", "vec3<u32>"][axes - 1];
    kernel(
        &format!(
            "var<storage, read> x: array<f32>;
            var<storage, read_write> z: array<f32>;
            fn kernel(i: {index}) {{ {wgsl} }}"
        ),
        &format!(
            "__device__ void kernel(Index<{axes}> i, View<const float, {axes}> x, {output} z) {{
                {cuda}
            }}"
        ),
    )
}

/// `z += x`, as a kernel and as a shader.
fn adding(shape: &[usize]) -> (Kernel, Shader) {
    let (axes, len) = (shape.len(), shape.iter().product());
    let bodies = ["z_set(i, z_get(i) + x_get(i));", "z[i] += x[i];"];
    let kernel = kernel_of(axes, &format!("View<float, {axes}>"), bodies);
    (kernel, Shader::map(1, &[len], "z[row] += x[row];"))
}

/// The shader on `given`, into `len` zeros.
fn theirs<'a>(gpu: &'a Gpu, shader: &Shader, given: &[f32], len: usize) -> Side<'a> {
    let (program, z) = (gpu.compile(shader), gpu.buffer(&vec![0.0; len]));
    let buffers = gpu.bind(&program, [&z, &gpu.buffer(given)]);
    gpu.side("wgpu", z, usize::MAX, move |pass| program.dispatch(pass, &buffers))
}

fn add<const D: usize>(case: Case<'_>, gpu: &Gpu, shape: [usize; D]) -> Result<Row> {
    let (q, given, (kernel, shader)) =
        (case.runtime.queue(), numbers(shape.iter().product()), adding(&shape));
    let (x, z) = (q.buffer_from(shape, &given)?, q.buffer::<f32, _>(shape)?);
    let ours = queued(q, z, |q, z| q.kernel(shape, (x.read(), z.write())).launch(&kernel, ()));
    case.compare(ours, [theirs(gpu, &shader, &given, given.len())])
}

fn sum<const D: usize>(case: Case<'_>, gpu: &Gpu, shape: [usize; D]) -> Result<Row> {
    let (q, given) = (case.runtime.queue(), numbers(shape.iter().product()));
    let kernel = kernel_of(D, "Accumulator<float>", ["z_add(x_get(i));", "z.add(x[i]);"]);
    let (x, z) = (q.buffer_from(shape, &given)?, q.buffer::<f32, _>(1)?);
    let ours = queued(q, z, |q, z| {
        q.kernel(shape, (x.read(), z.overwrite().reduce(Sum))).launch(&kernel, ())
    });
    let shader = Shader::by_groups(1, &[1], given.len()).fold("total", Fold::SUM, "x[k]");
    case.compare(ours, [theirs(gpu, &shader.store(&Array::dense("z", &[1]), "total"), &given, 1)])
}

/// Each buffer is added to the next, so the last one's result depends on all.
fn many_buffers(case: Case<'_>, gpu: &Gpu, count: usize) -> Result<Row> {
    let (q, given, (kernel, shader)) = (case.runtime.queue(), numbers(SMALL), adding(&[SMALL]));
    let buffers = (0..count).map(|_| q.buffer_from(SMALL, &given));
    let (buffers, last) = (buffers.collect::<Result<Vec<_>, _>>()?, q.buffer_from(SMALL, &given)?);
    let ours = queued(q, last, |q, last| {
        let mut pairs = buffers.iter().zip(buffers[1..].iter().chain([last]));
        pairs.try_for_each(|(x, z)| q.kernel(SMALL, (x.read(), z.write())).launch(&kernel, ()))
    });
    let program = gpu.compile(&shader);
    let all = Vec::from_iter((0..=count).map(|_| gpu.buffer(&given)));
    let pairs = Vec::from_iter(all.windows(2).map(|pair| gpu.bind(&program, pair.iter().rev())));
    let theirs = gpu.side("wgpu", all[count].clone(), usize::MAX, |pass| {
        pairs.iter().for_each(|pair| program.dispatch(pass, pair));
    });
    case.compare(ours, [theirs])
}

/// One request of a server. With wgpu all of them share the one queue.
fn new_queue(case: Case<'_>, gpu: &Gpu) -> Result<Row> {
    let (given, (kernel, shader)) = (numbers(SMALL), adding(&[SMALL]));
    let serve = |mut q: Queue| {
        let (x, z) = (q.buffer_from(SMALL, &given)?, q.buffer::<f32, _>(SMALL)?);
        q.kernel(SMALL, (x.read(), z.write())).launch(&kernel, ())?;
        Ok(results(&q.read(&z)?))
    };
    let program = gpu.compile(&shader);
    let theirs = || {
        let z = gpu.buffer(&[0.0; SMALL]);
        let buffers = gpu.bind(&program, [&z, &gpu.buffer(&given)]);
        gpu.read(gpu.encode(|pass| program.dispatch(pass, &buffers)), &z)
    };
    case.compare(requests("hairspring", || serve(case.runtime.queue())), [requests("wgpu", theirs)])
}

fn requests<'a>(name: &'static str, serve: impl Fn() -> Result<Vec<f64>> + 'a) -> Side<'a> {
    let run = move |last: &mut _, count| (0..count).try_for_each(|_| serve().map(|it| *last = it));
    Side::new(name, Vec::new(), run, |last| Ok(last.clone()))
}
