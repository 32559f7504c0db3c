//! The programs' kernel, for devices.

use crate::program::{Mapper, SIDE, WHOLE, digest};
use hairspring::{Kernel, Rect};
use hairspring_conformance::Closure;
use std::sync::LazyLock;

/// Whether the axes are swapped, their margins, the start and the end of what may be read, and
/// whether the old value counts.
pub type Args = [u32; 8];

pub fn args(mapper: Mapper, keeps: bool) -> Args {
    let (margin, Rect { start, end }) = match mapper {
        Mapper::OneToOne | Mapper::Transposed => ([0; 2], WHOLE),
        Mapper::Neighborhood(margin) => (margin, WHOLE),
        Mapper::Slice(axis) => ([0, 1].map(|it| if it == axis { SIDE } else { 0 }), WHOLE),
        Mapper::All => ([SIDE; 2], WHOLE),
        Mapper::Fixed(rect) => ([SIDE; 2], rect),
    };
    let swaps = matches!(mapper, Mapper::Transposed).into();
    [swaps, margin[0], margin[1], start[0], start[1], end[0], end[1], keeps.into()]
        .map(|it| it as u32)
}

/// Without and with a total.
pub static KERNELS: LazyLock<[Kernel; 2]> = LazyLock::new(|| [false, true].map(kernel));

fn kernel(totals: bool) -> Kernel {
    let only_with_total = |text| if totals { text } else { "" };
    let wgsl = format!(
        "struct Args {{ swaps: u32, my: u32, mx: u32, y0: u32, x0: u32, y1: u32, x1: u32, keeps: u32 }}
         var<storage, read> input: array<f32>;
         var<storage, read_write> output: array<f32>;
         {}
         var<uniform> a: Args;
         fn kernel(index: vec2<u32>) {{
             let at = select(index, index.yx, a.swaps == 1u);
             var value = select(0u, u32(output_get(index)), a.keeps == 1u);
             for (var y = max(at.x, a.y0 + a.my) - a.my; y < min(at.x + a.my + 1u, a.y1); y++) {{
                 for (var x = max(at.y, a.x0 + a.mx) - a.mx; x < min(at.y + a.mx + 1u, a.x1); x++) {{
                     value = (3u * value + u32(input_get(vec2(y, x))) + 1u) % 251u;
                 }}
             }}
             output_set(index, f32(value));
             {}
         }}",
        only_with_total("var<storage, read_write> total: array<f64>;"),
        only_with_total("total_add(f64(value));"),
    );
    let cuda = format!(
        "struct Args {{ unsigned swaps, my, mx, y0, x0, y1, x1, keeps; }};
         __device__ void kernel(Index<2> index, View<const float, 2> input, View<float, 2> output, {} Args a) {{
             unsigned cy = a.swaps ? index[1] : index[0], cx = a.swaps ? index[0] : index[1];
             unsigned value = a.keeps ? unsigned(output[index]) : 0;
             for (unsigned y = max(cy, a.y0 + a.my) - a.my; y < min(cy + a.my + 1, a.y1); y++)
                 for (unsigned x = max(cx, a.x0 + a.mx) - a.mx; x < min(cx + a.mx + 1, a.x1); x++)
                     value = (3 * value + unsigned(input(y, x)) + 1) % 251;
             output[index] = float(value);
             {}
         }}",
        only_with_total("Accumulator<double> total,"),
        only_with_total("total.add(double(value));"),
    );
    let simulated = Closure::new(move |call| {
        let [swaps, my, mx, y0, x0, y1, x1, keeps] = call.args::<Args>().map(|it| it as usize);
        let index @ [y, x] = call.index();
        let [y, x] = if swaps == 1 { [x, y] } else { [y, x] };
        let near = Mapper::Neighborhood([my, mx]).of([y..y + 1, x..x + 1].into());
        let input = near.intersection(&[y0..y1, x0..x1].into()).indices().map(|at| call.get(0, at));
        let value = input.fold(if keeps == 1 { call.get(1, index) } else { 0.0 }, digest);
        call.set(1, index, value);
        if totals {
            call.add(2, f64::from(value));
        }
    });
    // SAFETY: it reads what the mapper gives each index, and writes that index.
    unsafe { Kernel::new().cuda(cuda) }.wgsl(wgsl).other(simulated)
}
