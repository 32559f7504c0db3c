//! The glue's entry point, which calls the kernel for each of an invocation's indices.
//!
//! `hs_i0` to `hs_i2` count from the start of the chunk.

use super::{Frame, Group, Stub, glue::index_type, scan::Declarations};
use crate::kernel::frame;
use std::ops::Range;

pub const NAME: &str = "hs_main";

pub fn point(
    found: &Declarations<'_>,
    axes: usize,
    frame: &Frame,
    group: Group,
    is_software: bool,
) -> String {
    let (invocations, partials) = (group.invocations(), word(frame::PARTIALS));
    let (ty, axes) = (index_type(axes), 3 - axes..3);
    let index = axes.clone().map(|axis| format!("{} + hs_i{axis}", word(frame::START + axis)));
    // An invocation may take several indices, and each starts with fresh private variables.
    let privates = found.privates.iter().enumerate();
    let (keep, restore): (String, String) = privates
        .map(|(n, name)| (format!("let hs_fresh{n} = {name};"), format!("{name} = hs_fresh{n};")))
        .unzip();
    let call = format!("{restore} kernel({ty}({}));", index.collect::<Vec<_>>().join(", "));
    let accumulates = !frame.partials.is_empty();
    let mut body = match group {
        Group::Fixed(shape) => tiles(axes, |axis| in_fixed_tile(shape, axis), accumulates, call),
        Group::Fitted(_) => tiles(axes, in_fitted_tile, accumulates, call),
        Group::Walking { width, .. } => walk(axes, invocations, width, &call),
    };
    if accumulates {
        let each = |step: &str, arguments: &str| -> String {
            let parameters = frame.partials.iter().map(|it| it.view.parameter);
            parameters.map(|n| format!("hs_{step}_{n}(hs_lane, {arguments});")).collect()
        };
        let own = "(hs_group.z * hs_groups.y + hs_group.y) * hs_groups.x + hs_group.x";
        let finish = each("finish", &format!("{own}, hs_groups.z * hs_groups.y * hs_groups.x"));
        body = format!("{} if {partials} == 0u {{ {body} }} {finish}", each("begin", &partials));
    }
    if is_software && (found.has_loops || accumulates) {
        body += &canary();
    }
    let args =
        found.args.as_ref().map(|it| format!("{} = {}().value;", it.name, Stub::Args.name()));
    format!(
        "@compute @workgroup_size({invocations})
        fn {NAME}(
            @builtin(local_invocation_index) hs_lane: u32,
            @builtin(workgroup_id) hs_group: vec3<u32>,
            @builtin(num_workgroups) hs_groups: vec3<u32>,
        ) {{ {}(); {} {keep} {body} {}(); }}",
        Stub::Start.name(),
        args.unwrap_or_default(),
        Stub::End.name(),
    )
}

/// A loop of two turns, though no compiler can tell. Once an invocation has used up its allowance of
/// turns, lavapipe ends each loop after one.
fn canary() -> String {
    format!(
        "var hs_left = 2u + (hs_groups.x >> 31u);
        loop {{ continuing {{ hs_left--; break if hs_left == 0u; }} }}
        if hs_left != 0u {{ {}(); }}",
        Stub::CutShort.name()
    )
}

/// `place` gives expressions for a tile's length along an axis, and for an invocation's place along
/// it. A kernel with accumulations has fewer groups than tiles, and `loops` over them.
fn tiles(
    axes: Range<usize>,
    place: impl Fn(usize) -> [String; 2],
    loops: bool,
    call: String,
) -> String {
    axes.rfold(call, |body, axis| {
        let [len, within] = place(axis);
        let (i, id, shape) = (format!("hs_i{axis}"), 2 - axis, word(frame::SHAPE + axis));
        let first = format!("{i} = hs_group[{id}] * {len} + {within}");
        if loops {
            format!("for (var {first}; {i} < {shape}; {i} += hs_groups[{id}] * {len}) {{ {body} }}")
        } else {
            format!("let {first}; if {i} < {shape} {{ {body} }}")
        }
    })
}

fn in_fixed_tile(shape: [u32; 3], axis: usize) -> [String; 2] {
    let (len, faster) = (shape[axis], shape[axis + 1..].iter().product::<u32>());
    [format!("{len}u"), format!("hs_lane / {faster}u % {len}u")]
}

fn in_fitted_tile(axis: usize) -> [String; 2] {
    let bits = |axis| format!("(({} >> {}u) & 255u)", word(frame::GROUP), 8 * axis);
    let faster: String = (axis + 1..3).map(|it| format!(" + {}", bits(it))).collect();
    let len = format!("(1u << {})", bits(axis));
    let within = format!("((hs_lane >> (0u{faster})) & ({len} - 1u))");
    [len, within]
}

/// It divides only to find its first index and its step. Each step is a sum with carries.
fn walk(axes: Range<usize>, invocations: u32, width: u32, call: &str) -> String {
    let (turns, first) = (word(frame::GROUP), axes.start);
    let [mut start, mut step] = [const { String::new() }; 2];
    for axis in axes.skip(1).rev() {
        let (len, before) = (word(frame::SHAPE + axis), axis - 1);
        start += &format!(
            "var hs_i{before} = hs_i{axis} / {len};
            var hs_step{before} = hs_step{axis} / {len};
            hs_i{axis} -= hs_i{before} * {len};
            hs_step{axis} -= hs_step{before} * {len};"
        );
        step += &format!(
            "hs_i{axis} += hs_step{axis};
            if hs_i{axis} >= {len} {{ hs_i{axis} -= {len}; hs_i{before}++; }}"
        );
    }
    let [planes, rows, columns] = [0, 1, 2].map(|axis| word(frame::SHAPE + axis));
    format!(
        "let hs_within = hs_lane % {width}u;
        var hs_n = (hs_group.x * {invocations}u + hs_lane - hs_within) * {turns} + hs_within;
        let hs_stop = hs_n + {turns} * {width}u;
        let hs_indices = {planes} * {rows} * {columns};
        var hs_i2 = hs_n;
        var hs_step2 = {width}u;
        {start}
        loop {{
            if hs_n < hs_indices {{ {call} }}
            continuing {{
                {step}
                hs_i{first} += hs_step{first};
                hs_n += {width}u;
                break if hs_n >= hs_stop;
            }}
        }}"
    )
}

/// An expression for a word of the header.
fn word(at: usize) -> String {
    format!("{}()", Stub::Word(at).name())
}
