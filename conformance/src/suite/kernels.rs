//! Users' kernels.

use super::{
    Checked, Rig, Stop,
    rig::Job,
    values::{WIDE, encode, row, somewhere},
};
use crate::{
    Call, Closure,
    reference::{Code, Command, Function},
};
use bytemuck::{Pod, bytes_of};
use hairspring_core::{
    Mode, Rect,
    backend::{Binding, Body, Element, Fault, Kernel, Lapse, Parameter, Program, Stray},
};
use std::{array, iter, sync::Arc};

cases![
    any_chunk_runs_on_any_box,
    any_group_gives_the_same,
    a_launch_has_more_than_65535_groups,
    a_barrier_orders_kernels_and_copies,
    chunks_of_one_buffer_need_no_barrier,
    elements_and_arguments_are_structs,
    elements_are_f64,
    wgsl_is_confined_to_its_boxes,
    bad_code_gives_its_line,
    an_unknown_body_is_unsupported,
];

/// One kernel in every language.
pub(super) struct Source {
    pub wgsl: String,
    pub cuda: String,
    pub closure: Closure,
    pub axes: usize,
    pub group: Option<[u32; 3]>,
    pub parameters: Vec<Parameter>,
    pub args: usize,
}

/// A kernel that a backend has prepared.
pub(super) struct Prepared(Program, Arc<Function>);

impl Source {
    /// What the backend says to these bodies, in the form of this kernel.
    fn offer(&self, rig: &mut Rig<'_>, bodies: &[Body<'_>]) -> (Result<Program, Fault>, String) {
        let Self { group, ref parameters, .. } = *self;
        let args = Element::Opaque(self.args);
        let kernel = Kernel { bodies, axes: self.axes as u8, group, parameters, args };
        let mut log = String::new();
        // SAFETY: the suite's CUDA keeps to its boxes.
        let answer = unsafe { rig.backend.prepare(&kernel, &mut log) };
        rig.programs.extend(answer);
        (answer, log)
    }

    fn prepare_from(&self, rig: &mut Rig<'_>, bodies: &[Body<'_>]) -> Checked<Prepared> {
        let (answer, log) = self.offer(rig, bodies);
        let what = if log.is_empty() { "kernels" } else { log.trim_end() };
        let program = answer.map_err(|fault| Stop::optional(what, fault))?;
        let (closure, parameters) = (self.closure.clone(), self.parameters.clone());
        Ok(Prepared(program, Arc::new(Function { closure, parameters, args: self.args })))
    }

    pub fn prepare(&self, rig: &mut Rig<'_>) -> Checked<Prepared> {
        let bodies = [Body::Wgsl(&self.wgsl), Body::Cuda(&self.cuda), Body::Other(&self.closure)];
        self.prepare_from(rig, &bodies)
    }
}

impl Prepared {
    pub fn launch(&self, chunk: Rect, bindings: &[Binding], args: impl Pod) -> Job {
        let (bindings, args) = (bindings.to_vec(), bytes_of(&args).to_vec());
        let command = Command { code: Code::Kernel(Arc::clone(&self.1)), chunk, bindings, args };
        Job { command, program: Some(self.0) }
    }
}

pub(super) fn parameter(mode: Mode, axes: usize, element: Element) -> Parameter {
    Parameter { mode, axes: axes as u8, element, accumulation: None }
}

/// Mixes each element with its index, the argument, and the next along every axis of another buffer.
fn stamp(axes: usize, group: Option<[u32; 3]>) -> Source {
    fn body<const D: usize>(call: &Call<'_>) {
        let index = call.index::<D>();
        let place = index.iter().fold(0_u32, |it, &i| it.wrapping_mul(31).wrapping_add(i as u32));
        let next = call.get::<u32, D>(0, index.map(|it| it + 1)).wrapping_mul(call.args());
        call.set(1, index, call.get::<u32, D>(1, index).wrapping_add(next) ^ place);
    }
    let (index, place, next) = [
        ("u32", "index", "index[0] + 1"),
        ("vec2<u32>", "index[0] * 31u + index[1]", "index[0] + 1, index[1] + 1"),
        (
            "vec3<u32>",
            "(index[0] * 31u + index[1]) * 31u + index[2]",
            "index[0] + 1, index[1] + 1, index[2] + 1",
        ),
    ][axes - 1];
    let cuda_place = if axes == 1 { "index[0]" } else { place };
    Source {
        wgsl: format!(
            "var<storage, read> input: array<u32>;
            var<storage, read_write> output: array<u32>;
            var<uniform> gain: u32;
            fn kernel(index: {index}) {{
                let next = input_get(index + {index}(1u)) * gain;
                output_set(index, (output_get(index) + next) ^ ({place}));
            }}"
        ),
        cuda: format!(
            "__device__ void kernel(Index<{axes}> index, View<const unsigned, {axes}> input,
                                    View<unsigned, {axes}> output, unsigned gain) {{
                output[index] = (output[index] + input({next}) * gain) ^ (unsigned)({cuda_place});
            }}"
        ),
        closure: Closure::new([body::<1>, body::<2>, body::<3>][axes - 1]),
        axes,
        group,
        parameters: [Mode::Read, Mode::Write].map(|it| parameter(it, axes, Element::U32)).into(),
        args: 4,
    }
}

/// Runs [`stamp`] on a chunk of each shape, somewhere in buffers that are held only around it.
fn check_stamp(rig: &mut Rig<'_>, source: &Source, shapes: &[[usize; 3]]) -> Checked {
    let (kernel, axes) = (source.prepare(rig)?, source.axes);
    for &shape in shapes {
        let rig = &mut rig.fork();
        let chunk = somewhere(&mut rig.rng, axes, shape);
        let next = |index: [usize; 3]| array::from_fn(|i| index[i] + usize::from(i + axes >= 3));
        let input = Rect { start: next(chunk.start), end: next(chunk.end) };
        let bindings = [rig.hold(input, axes, 4)?, rig.hold(chunk, axes, 4)?];
        let launch = kernel.launch(chunk, &bindings, rig.rng.u32(..));
        rig.run(&[launch])?;
        let part = format!("{chunk:?} in groups of {:?} on {bindings:?}", source.group);
        rig.verify().map_err(|it| it.within(part))?;
    }
    Ok(())
}

const SHAPES: [&[[usize; 3]]; 3] = [
    &[[1, 1, 1], [1, 1, 31], [1, 1, 64], [1, 1, 257], [1, 1, 1000], [1, 1, WIDE + 1]],
    &[[1, 1, 1], [1, 1, 70], [1, 70, 1], [1, 16, 16], [1, 17, 33], [1, 300, 211]],
    &[[1, 1, 1], [9, 1, 1], [1, 9, 2], [8, 8, 8], [5, 17, 33], [41, 3, 130]],
];

fn any_chunk_runs_on_any_box(rig: &mut Rig<'_>) -> Checked {
    (1..=3).try_for_each(|axes| check_stamp(rig, &stamp(axes, None), SHAPES[axes - 1]))
}

fn any_group_gives_the_same(rig: &mut Rig<'_>) -> Checked {
    let mut groups = [(1, [1, 1, 48]), (2, [1, 16, 4]), (3, [3, 2, 5])].into_iter();
    groups.try_for_each(|(axes, it)| check_stamp(rig, &stamp(axes, Some(it)), SHAPES[axes - 1]))
}

fn a_launch_has_more_than_65535_groups(rig: &mut Rig<'_>) -> Checked {
    const MANY: usize = 66_000;
    check_stamp(rig, &stamp(3, Some([1; 3])), &[[1, 1, MANY], [1, MANY, 1], [MANY, 1, 1]])
}

/// Mixes each of a row's elements with its mirror image in another, so that groups depend on others.
pub(super) fn mirror() -> Source {
    Source {
        wgsl: "var<storage, read> input: array<u32>;
            var<storage, read_write> output: array<u32>;
            var<uniform> given: vec2<u32>;
            fn kernel(index: u32) {
                output_set(index, input_get(given.x - index) * 3u + input_get(index) * 2u + given.y);
            }"
        .into(),
        cuda: "struct Given { unsigned last, bias; };
            __device__ void kernel(Index<1> index, View<const unsigned, 1> input,
                                   View<unsigned, 1> output, Given given) {
                output[index] = input(given.last - index[0]) * 3u + input[index] * 2u + given.bias;
            }"
        .into(),
        closure: Closure::new(|call| {
            let ([i], [last, bias]) = (call.index(), call.args::<[u32; 2]>());
            let term = |at: usize, weight| call.get::<u32, 1>(0, [at]).wrapping_mul(weight);
            call.set(1, [i], term(last as usize - i, 3).wrapping_add(term(i, 2)).wrapping_add(bias));
        }),
        axes: 1,
        group: None,
        parameters: [Mode::Read, Mode::Overwrite].map(|it| parameter(it, 1, Element::U32)).into(),
        args: 8,
    }
}

fn a_barrier_orders_kernels_and_copies(rig: &mut Rig<'_>) -> Checked {
    let kernel = mirror().prepare(rig)?;
    for (len, count) in [(200, 256), (WIDE, 20)] {
        let rows = [(); 3].map(|()| rig.noisy(4 * len).map(|block| row(block, 4, 0, len)));
        let rows: Vec<Binding> = rows.into_iter().collect::<Checked<_>>()?;
        let job = |step: usize| {
            let (from, to) = (rows[step % 3], rows[(step + 1) % 3]);
            let launch = kernel.launch(to.rect, &[from, to], [len as u32 - 1, step as u32]);
            if rig.rng.u8(..4) == 0 { Job::copy(from, to) } else { launch }
        };
        let jobs: Vec<Job> = (0..count).map(job).collect();
        rig.run(&jobs)?;
        let mut after = Vec::new();
        for jobs in jobs[..12].chunks(2) {
            let lane = rig.compute_lane();
            after = vec![rig.submit(lane, jobs, &after)?];
        }
        rig.verify()?;
    }
    Ok(())
}

fn chunks_of_one_buffer_need_no_barrier(rig: &mut Rig<'_>) -> Checked {
    let kernel = mirror().prepare(rig)?;
    let (input, output) = (row(rig.noisy(4000)?, 4, 0, 1000), rig.noisy(4000)?);
    let launch = |ends: &[usize]| {
        let part = row(output, 4, ends[0], ends[1] - ends[0]);
        kernel.launch(part.rect, &[input, part], [999, ends[0] as u32])
    };
    rig.run(&[0, 1, 2, 65, 333, 999, 1000].windows(2).map(launch).collect::<Vec<_>>())?;
    rig.verify()
}

fn elements_and_arguments_are_structs(rig: &mut Rig<'_>) -> Checked {
    // More than fits in the least push constants that a device may have.
    type Given = [[i32; 4]; 10];
    let source = Source {
        wgsl: "struct Triple { a: i32, b: i32, c: i32 }
            struct Given { rows: array<vec4<i32>, 10> }
            var<storage, read> columns: array<i32>;
            var<storage, read_write> cells: array<Triple>;
            var<uniform> given: Given;
            fn kernel(index: vec2<u32>) {
                let old = cells_get(index);
                cells_set(index, Triple(old.c, columns_get(index[1]), given.rows[index[0] % 10u].w));
            }"
        .into(),
        cuda: "struct Triple { int a, b, c; };
            struct Given { int rows[10][4]; };
            __device__ void kernel(Index<2> index, View<const int, 1> columns,
                                   View<Triple, 2> cells, Given given) {
                Triple old = cells[index];
                cells[index] = Triple{old.c, columns(index[1]), given.rows[index[0] % 10][3]};
            }"
        .into(),
        closure: Closure::new(|call| {
            let ([y, x], given) = (call.index(), call.args::<Given>());
            let [.., c]: [i32; 3] = call.get(1, [y, x]);
            call.set(1, [y, x], [c, call.get(0, [x]), given[y % 10][3]]);
        }),
        axes: 2,
        group: None,
        parameters: vec![
            parameter(Mode::Read, 1, Element::I32),
            parameter(Mode::Write, 2, Element::Opaque(12)),
        ],
        args: size_of::<Given>(),
    };
    let kernel = source.prepare(rig)?;
    let mut launch = |_| {
        let chunk = somewhere(&mut rig.rng, 2, [1, 23, 37]);
        let columns = Rect { start: [chunk.start[2]], end: [chunk.end[2]] }.to_3d();
        let bindings = [rig.hold(columns, 1, 4)?, rig.hold(chunk, 2, 12)?];
        let given: Given = array::from_fn(|_| array::from_fn(|_| rig.rng.i32(..)));
        Ok(kernel.launch(chunk, &bindings, given))
    };
    let jobs: Vec<Job> = (0..4).map(&mut launch).collect::<Checked<_>>()?;
    rig.run(&jobs)?;
    rig.verify()
}

fn elements_are_f64(rig: &mut Rig<'_>) -> Checked {
    let source = Source {
        wgsl: "var<storage, read_write> values: array<f64>;
            var<uniform> gain: f64;
            fn kernel(index: u32) { values_set(index, values_get(index) * gain); }"
            .into(),
        cuda: "__device__ void kernel(Index<1> index, View<double, 1> values, double gain) {
                values[index] *= gain;
            }"
        .into(),
        closure: Closure::new(|call| {
            call.set::<f64, 1>(
                0,
                call.index(),
                call.get::<f64, 1>(0, call.index()) * call.args::<f64>(),
            );
        }),
        axes: 1,
        group: None,
        parameters: vec![parameter(Mode::Write, 1, Element::F64)],
        args: 8,
    };
    let kernel = source.prepare(rig)?;
    let values = encode(Element::F64, (0..100).map(|_| rig.rng.f64()));
    let values = row(rig.device(values)?, 8, 3, 90);
    rig.run(&[kernel.launch(values.rect, &[values], std::f64::consts::PI)])?;
    rig.verify()
}

fn wgsl_is_confined_to_its_boxes(rig: &mut Rig<'_>) -> Checked {
    let source = stamp(2, None);
    let kernel = source.prepare_from(rig, &[Body::Wgsl(&source.wgsl)])?;
    let chunk = Rect { start: [0, 5, 5], end: [1, 25, 45] };
    let around = Rect { start: [0, 4, 4], end: [1, 27, 47] };
    let mut bindings = [rig.hold(around, 2, 4)?, rig.hold(around, 2, 4)?];
    bindings[0].rect = Rect { start: [0, 10, 12], end: [1, 17, 30] };
    bindings[1].rect = Rect { start: [0, 7, 8], end: [1, 22, 39] };
    // The second launch is within both boxes. The last writes within its box, but reads outside.
    let chunks = [chunk, [0..1, 10..15, 12..28].into(), [0..1, 7..22, 8..39].into()];
    let (lane, jobs) = (rig.compute_lane(), chunks.map(|it| kernel.launch(it, &bindings, 7_u32)));
    let tickets = [rig.submit(lane, &jobs, &[])?, rig.submit(lane, &jobs[1..2], &[])?];
    rig.finish()?;
    let strays = |ticket| Vec::from_iter(iter::from_fn(|| rig.backend.take_stray(ticket)).take(4));
    let (later, earlier) = (strays(tickets[1]), strays(tickets[0]));
    let last = Stray { instruction: 2, lapse: Lapse::Outside { parameter: 0, writes: false } };
    let is_right = matches!(earlier[..], [Stray { instruction: 0, .. }, second] if second == last);
    ensure!(is_right && later.is_empty(), "the strays are {earlier:?}, and then {later:?}");
    rig.verify()
}

fn bad_code_gives_its_line(rig: &mut Rig<'_>) -> Checked {
    const LINE: usize = 137;
    let source = mirror();
    let spoil = |code: &str| {
        let (body, _) = code.rsplit_once('}').expect("a function ends it");
        format!("{body}{}missing();\n}}", "\n".repeat(LINE - 1 - body.matches('\n').count()))
    };
    let (wgsl, cuda) = (spoil(&source.wgsl), spoil(&source.cuda));
    let (answer, log) = source.offer(rig, &[Body::Wgsl(&wgsl), Body::Cuda(&cuda)]);
    match answer {
        Err(fault @ Fault::Unsupported) => return Err(Stop::optional("WGSL and CUDA C++", fault)),
        answer => ensure!(answer == Err(Fault::Invalid), "the answer is {answer:?}"),
    }
    ensure!(log.contains(&LINE.to_string()), "line {LINE} is not in {log:?}");
    source.prepare(rig).map(drop)
}

fn an_unknown_body_is_unsupported(rig: &mut Rig<'_>) -> Checked {
    struct Unknown;
    let (answer, _) = mirror().offer(rig, &[Body::Other(&Unknown)]);
    ensure!(answer == Err(Fault::Unsupported), "the answer is {answer:?}");
    Ok(())
}
