//! What only a real GPU can show. Each test says that it was skipped if there is none.

mod support;

use cudarc::driver::sys;
use hairspring_conformance::Suite;
use hairspring_core::{
    Mode, Rect,
    backend::{Backend, Binding, Body, Element, Fault, Kernel, Op, Operator, Parameter, Program},
};
use hairspring_cuda::StreamKernel;
use hairspring_cuda_stand_in::skip;
use std::{alloc::Layout, ptr};
use support::{COPY_LANE, Device, WRITTEN, dense, launch, parameter, ptx, total};

fn random(len: usize) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| rng.f32() - 0.5).collect()
}

/// A kernel with no arguments, or a notice if there is no NVRTC.
fn compile(
    device: &Device,
    code: &str,
    (axes, group): (u8, Option<[u32; 3]>),
    parameters: &[Parameter],
) -> Option<Program> {
    match device.prepare(&Kernel {
        bodies: &[Body::Cuda(code)],
        axes,
        group,
        parameters,
        args: Element::Opaque(0),
    }) {
        Err((Fault::Unsupported, log)) if log.contains("needs NVRTC") => {
            skip(&log);
            None
        }
        outcome => Some(outcome.unwrap()),
    }
}

#[test]
fn the_card_passes_the_suite() {
    let Some(device) = Device::real() else { return };
    Suite::new().run(&device.0).assert_passed();
}

#[test]
fn a_stencil_is_the_same_for_any_tiling_split_and_origin() {
    let Some(device) = Device::real() else { return };
    let cases = [
        (1, None, [1, 1, 3_000_001]),
        (2, None, [1, 1501, 1499]),
        (2, None, [1, 140_000, 129]),
        (2, Some([1, 1, 7]), [1, 70_000, 9]),
        (3, None, [37, 243, 251]),
        (3, Some([2, 3, 5]), [7, 8, 9]),
    ];
    for (axes, group, shape) in cases {
        let code = format!(
            "__device__ void kernel(Index<{axes}> at,
                    View<const float, {axes}> in, View<float, {axes}> out) {{
                Index<{axes}> before = at;
                before[0] -= 1;
                out[at] = in[at] * 0.3f + (in.contains(before) ? in[before] : at[{axes} - 1]);
            }}"
        );
        let parameters = [Mode::Read, Mode::Overwrite].map(|it| parameter(it, axes, Element::F32));
        let Some(program) = compile(&device, &code, (axes, group), &parameters) else { return };
        let (first, input) = (3 - usize::from(axes), random(shape.iter().product()));
        let origin = [0, 1, 2].map(|axis| if axis < first { 0 } else { 1000 + axis });
        let rect = Rect { start: origin, end: [0, 1, 2].map(|axis| origin[axis] + shape[axis]) };
        let bindings = [device.upload(shape, &input), device.upload(shape, &[])]
            .map(|binding| Binding { origin, rect, ..binding });
        let step = bindings[0].strides[first] / 4;
        let expected = rect.indices().enumerate().map(|(place, index)| {
            let before = place.checked_sub(step).map_or(index[2] as f32, |before| input[before]);
            input[place] * 0.3 + before
        });
        let (mut head, mut tail) = (rect, rect);
        (head.end[first], tail.start[first]) = (origin[first] + 3, origin[first] + 3);
        let part = |chunk| Op::Launch { program, chunk, bindings: &bindings, args: &[] };
        device.run(&[Op::Zero(bindings[1]), part(tail), part(head)]).unwrap();
        assert!(expected.eq(device.download(bindings[1])), "{shape:?}");
        bindings.into_iter().for_each(|binding| device.free(binding));
    }
}

#[test]
fn accumulations_are_right_and_repeat_bit_for_bit() {
    let Some(device) = Device::real() else { return };
    let code = "__device__ void kernel(Index<2> at, View<const float, 2> in,
            Accumulator<float> sum, Accumulator<float> most, Accumulator<unsigned> counts) {
        sum.add(in[at]);
        most.add(in[at]);
        most.add_at(1, at[0] + at[1] == 0 ? 0.0f / in.start(0) : 1);
        counts.add_at(at[1] % 20, 1);
    }";
    let parameters = [
        parameter(Mode::Read, 2, Element::F32),
        total(Element::F32, Operator::Sum, 1),
        Parameter { mode: Mode::Overwrite, ..total(Element::F32, Operator::Max, 2) },
        total(Element::U32, Operator::Sum, 16),
    ];
    let Some(program) = compile(&device, code, (2, None), &parameters) else { return };
    for [height, width] in [[1, 1], [3, 5], [1, 5000], [5000, 3], [1999, 1001]] {
        let values = random(height * width);
        let input = device.upload([1, height, width], &values);
        let [first, second] = [(); 2].map(|()| {
            let totals = device.upload([1, 1, 19], &[[7.0; 3].as_slice(), &[0.0; 16]].concat());
            let part = |range| Binding { rect: Rect::<1>::from(range).to_3d(), ..totals };
            let bindings = [input, part(0..1), part(1..3), part(3..19)];
            device.run(&[launch(program, &bindings, &[])]).unwrap();
            device.download(totals)
        });
        let bits = bytemuck::cast_slice::<_, u32>;
        assert_eq!(bits(&first), bits(&second));
        let sum = values.iter().map(|&value| f64::from(value)).sum::<f64>() + 7.0;
        assert!((f64::from(first[0]) - sum).abs() < 1e-3, "{} for {sum}", first[0]);
        assert_eq!(Some(first[1]), values.iter().copied().reduce(f32::max));
        assert!(first[2].is_nan());
        let count = |bin| (height * (0..width).filter(|x| x % 20 == bin).count()) as u32;
        assert_eq!(bits(&first[3..]), (0..16).map(count).collect::<Vec<_>>());
    }
}

#[test]
fn dependent_kernels_see_each_other_in_bulks_and_replays() {
    let Some(device) = Device::real() else { return };
    // Each step reads what other blocks wrote in the step before.
    let code = "__device__ void kernel(Index<1> at,
            View<const float, 1> in, View<float, 1> out, float k) {
        out[at] = in[in.end(0) - 1 - at[0]] + k;
    }";
    let parameters = &[parameter(Mode::Read, 1, Element::F32), WRITTEN];
    let kernel = Kernel {
        bodies: &[Body::Cuda(code)],
        axes: 1,
        group: None,
        parameters,
        args: Element::Opaque(4),
    };
    let program = match device.prepare(&kernel) {
        Err((Fault::Unsupported, log)) => return skip(&log),
        outcome => outcome.unwrap(),
    };
    for len in [100, 300_000] {
        let start: Vec<_> = (0..len).map(|index| index as f32).collect();
        let [a, b] = [(); 2].map(|()| device.upload([1, 1, len], &start));
        let (turns, gains) = ([[a, b], [b, a]], (0..256).map(|it| it as f32).collect::<Vec<_>>());
        let args = bytemuck::cast_slice::<_, u8>(&gains);
        let ops: Vec<_> =
            (0..256).map(|it| launch(program, &turns[it % 2], &args[4 * it..][..4])).collect();
        let recording = device.record(&ops[..10]).unwrap();
        // None is waited for, so graphs are changed while their earlier runs are in flight.
        let mut sum = 0.0;
        for range in [0..256, 2..64, 100..102, 50..96, 0..256] {
            let args = &args[4 * range.start..][..40];
            sum += gains[range.clone()].iter().chain(&gains[range.start..][..10]).sum::<f32>();
            device.submit(0, &ops[range], &[]).unwrap();
            device.submit(0, &[Op::Replay { recording, args }], &[]).unwrap();
        }
        assert!(start.iter().map(|value| value + sum).eq(device.download(a)));
    }
}

#[test]
fn ptx_runs_and_its_mistakes_are_explained() {
    let Some(device) = Device::real() else { return };
    for waits in [false, true] {
        let kernel = match device.kernel(Body::Ptx(&ptx(waits))) {
            Err((_, log)) if waits && log.contains("version") => return skip(&log),
            outcome => outcome.unwrap(),
        };
        let whole = device.upload([1, 1, 1000], &[64.0; 1000]);
        let part = [Binding { rect: [0..1, 0..1, 3..700].into(), ..whole }];
        device.run(&[launch(kernel, &part, &1.0_f32.to_ne_bytes()); 6]).unwrap();
        let expected =
            (0..1000).map(|index| if (3..700).contains(&index) { 2.96875 } else { 64.0 });
        assert!(expected.eq(device.download(whole)));
    }
    let (fault, log) = device.kernel(Body::Ptx(&ptx(false).replace("fma", "fmq"))).unwrap_err();
    assert!(fault == Fault::Invalid && log.contains("line 25") && log.contains("fmq"), "{log}");
    // A driver before CUDA 12.4 cannot tell.
    if let Err((fault, log)) = device.kernel(Body::Ptx(&ptx(false).replace("[48]", "[8]"))) {
        assert!(fault == Fault::Invalid && log.contains("declares 44 bytes"), "{log}");
    }
}

#[test]
fn a_large_product_has_full_precision_and_the_same_bits_for_any_strides() {
    let Some(device) = Device::real() else { return };
    let size @ [rows, depth, columns] = [515, 514, 513];
    let (left, right) = (random(rows * depth), random(depth * columns));
    let transpose = |values: &[f32], width: usize| -> Vec<_> {
        (0..width).flat_map(|x| values.iter().copied().skip(x).step_by(width)).collect()
    };
    // With `shift`, each array starts at an address that is not aligned.
    let multiply = |factors: [&[f32]; 2], strides: [[usize; 2]; 3], shift: usize| {
        let bindings = [factors[0], factors[1], &vec![0.0; rows * columns]].map(|values| {
            let len = shift + values.len();
            let whole = device.upload([1, 1, len], &[&vec![0.0; shift], values].concat());
            Binding { rect: [0..1, 0..1, shift..len].into(), ..whole }
        });
        let program = device.product(size, strides.map(|it| it.map(usize::cast_signed)));
        let recording = device.record(&[launch(program, &bindings, &[])]).unwrap();
        let ops = [launch(program, &bindings, &[]), Op::Replay { recording, args: &[] }];
        device.run(&ops[shift..][..1]).unwrap();
        device.download(bindings[2])
    };
    let rows_first = [[depth, 1], [columns, 1], [columns, 1]];
    let plain = multiply([&left, &right], rows_first, 0);
    for place in (0..plain.len()).step_by(997) {
        let term =
            |k| f64::from(left[place / columns * depth + k] * right[k * columns + place % columns]);
        assert!((f64::from(plain[place]) - (0..depth).map(term).sum::<f64>()).abs() < 2e-5);
    }
    assert!(plain == multiply([&left, &right], rows_first, 1));
    let factors = [transpose(&left, depth), transpose(&right, columns)];
    let turned = multiply([&factors[0], &factors[1]], [[1, rows], [1, depth], [1, rows]], 0);
    assert!(plain == transpose(&turned, rows));
}

#[test]
fn the_application_shares_its_memory_its_stream_and_its_libraries() {
    const LEN: usize = 1 << 24;
    let Some(device) = Device::real() else { return };
    let fill = |pointer, value: f32, len, stream| {
        // SAFETY: each caller has this many elements.
        unsafe { sys::cuMemsetD32Async(pointer, value.to_bits(), len, stream) }.result()
    };
    // SAFETY: it fills the start of its box, on the stream that it is lent.
    let call = unsafe {
        StreamKernel::new(move |call| Ok(fill(call.pointer(0), 4.0, 2, call.stream().cast())?))
    };
    let programs =
        [Body::Other(&call), Body::Ptx(&ptx(false))].map(|it| device.kernel(it).unwrap());
    let (mut context, mut stream, mut pointer) = (ptr::null_mut(), ptr::null_mut(), 0);
    let mut ends = [0.0_f32; 4];
    // SAFETY: the memory and the stream outlive the work, which the calls below order.
    unsafe {
        sys::cuCtxGetCurrent(&mut context).result().unwrap();
        assert!(context.is_null());
        sys::cuDevicePrimaryCtxRetain(&mut context, 0).result().unwrap();
        sys::cuCtxSetCurrent(context).result().unwrap();
        sys::cuStreamCreate(&mut stream, 1).result().unwrap();
        sys::cuMemAlloc_v2(&mut pointer, 4 * LEN).result().unwrap();
        (0..=20).for_each(|value| fill(pointer, value as f32, LEN, stream).unwrap());

        device.0.wait_for_stream(stream.cast()).unwrap();
        let lent = [dense(device.0.block(pointer), [1, 1, LEN], 4)];
        let ops = programs.map(|program| launch(program, &lent, &[0; 4]));
        let ticket = device.submit(3, &ops, &[]).unwrap();
        device.0.make_stream_wait(stream.cast(), ticket).unwrap();

        assert_eq!(device.0.pointer(&lent[0]), pointer);
        for (to, from) in ends.chunks_mut(2).zip([4 * LEN as u64 - 8, 0]) {
            sys::cuMemcpyDtoHAsync_v2(to.as_mut_ptr().cast(), pointer + from, 8, stream)
                .result()
                .unwrap();
        }
        sys::cuStreamSynchronize(stream).result().unwrap();
    }
    assert_eq!(ends, [10.0, 10.0, 2.0, 2.0]);
}

#[test]
fn one_card_opened_twice_copies_directly() {
    let Some(first) = Device::real() else { return };
    let (second, values) = (Device::open(), random(6 * 70 * 300));
    assert!(second.0.reaches(&first.0));
    let rect = Rect::from([1..5, 3..60, 7..290]);
    let from = Binding { rect, ..first.upload([6, 70, 300], &values) };
    let to = second.array(rect.shape()).unwrap();
    second.wait(second.submit(COPY_LANE, &[Op::Copy { from, to }], &[]).unwrap()).unwrap();
    assert!(rect.indices().map(|index| values[from.offset(index) / 4]).eq(second.download(to)));
}

#[test]
fn running_out_of_memory_leaves_the_device_working() {
    let Some(device) = Device::real() else { return };
    for bytes in [device.0.adapter().memory as usize + 1, 1 << 62] {
        assert_eq!(device.0.alloc(Layout::array::<u8>(bytes).unwrap()), Err(Fault::OutOfMemory));
    }
    assert_eq!(device.download(device.upload([1, 1, 2], &[1.0, 2.0])), [1.0, 2.0]);
}
