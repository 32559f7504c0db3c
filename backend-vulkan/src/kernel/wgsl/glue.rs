//! The WGSL that is appended to a user's: accessors, accumulations and the [entry point](entry).
//!
//! It follows the user's text, so that lines keep their numbers. Its own names start with `hs_`, and
//! it calls as few built-in functions as it can, since users may reuse those names.

use super::{
    Frame, Group, Refusal, Stub, View, entry, mistake,
    scan::{Declaration, Declarations},
};
use crate::kernel::frame::{self, Partials};
use hairspring_core::backend::{Element, Kernel, Operator, Parameter};
use naga::Span;
use std::fmt::Display;

pub struct Glue<'a> {
    source: &'a str,
    /// The user's text, and then the glue.
    pub text: String,
    pub stubs: Vec<Stub>,
    sections: Vec<Section>,
}

/// A part of the glue, and what the user has done wrong if naga finds fault with it.
struct Section {
    start: usize,
    cause: usize,
    advice: String,
}

impl<'a> Glue<'a> {
    pub fn new(
        source: &'a str,
        declarations: &Declarations<'_>,
        kernel: &Kernel<'_>,
        frame: &Frame,
        group: Group,
        is_software: bool,
    ) -> Self {
        let text = format!("{source}\n");
        let mut glue = Self { source, text, stubs: Vec::new(), sections: Vec::new() };
        glue.section(source.trim_end().len(), "the source ends too early");
        glue.line("alias hs_End = u32;");
        glue.stub(Stub::Start, "() {}");
        glue.stub(Stub::CutShort, "() {}");
        glue.stub(Stub::End, "() {}");
        for at in frame::START..=frame::PARTIALS {
            glue.word(at);
        }
        for (index, buffer) in declarations.buffers.iter().enumerate() {
            let (parameter, view) = (&kernel.parameters[index], frame.views[index]);
            glue.section(buffer.offset, format!("`{}` cannot be a buffer", buffer.name));
            match frame.partials.iter().find(|it| it.view.parameter == index) {
                Some(partials) => glue.accumulator(buffer.name, parameter, view, partials, group),
                None => glue.accessors(buffer, parameter, view),
            }
        }
        if let Some(Declaration { name, ty, offset }) = declarations.args {
            glue.section(offset, format!("`{name}` cannot be the arguments"));
            glue.line(format!("struct hs_Args {{ value: {ty} }}"));
            // naga then refuses a type that has no layout in memory.
            glue.line("var<storage> hs_shareable: hs_Args;");
            glue.stub(Stub::Args, "() -> hs_Args { return hs_Args(); }");
        }
        let index = index_type(kernel.axes.into());
        glue.section(
            declarations.kernel,
            format!("for the axes of its range, it must be `fn kernel(index: {index})`"),
        );
        glue.line(entry::point(declarations, kernel.axes.into(), frame, group, is_software));
        glue
    }

    /// Whether a span may lie in the user's text.
    pub fn is_users(&self, span: Span) -> bool {
        span.to_range().is_none_or(|range| range.start < self.source.len())
    }

    /// An error at the first span in the user's text, or else at what led to the first in the glue.
    pub fn blame(&self, spans: impl IntoIterator<Item = Span>, message: impl Display) -> Refusal {
        let starts: Vec<_> =
            spans.into_iter().filter_map(|it| Some(it.to_range()?.start)).collect();
        if let Some(&start) = starts.iter().find(|&&start| start < self.source.len()) {
            return mistake(self.source, start, message);
        }
        let start = starts.first().copied().unwrap_or(0);
        let section = self.sections.iter().rfind(|section| section.start <= start);
        let Section { cause, advice, .. } = section.unwrap_or(&self.sections[0]);
        mistake(self.source, *cause, format!("{advice}: {message}"))
    }

    fn section(&mut self, cause: usize, advice: impl Into<String>) {
        self.sections.push(Section { start: self.text.len(), cause, advice: advice.into() });
    }

    fn line(&mut self, line: impl AsRef<str>) {
        self.text.extend([line.as_ref(), "\n"]);
    }

    /// Declares a stub, and returns its name.
    fn stub(&mut self, stub: Stub, rest: &str) -> String {
        self.line(format!("fn {}{rest}", stub.name()));
        self.stubs.push(stub);
        stub.name()
    }

    fn word(&mut self, at: usize) -> String {
        self.stub(Stub::Word(at), "() -> u32 { return 0u; }")
    }

    /// Declares the stubs that reach a view, and returns the names of the one that loads, the one
    /// that stores, and the structure that they wrap an element in.
    fn memory(&mut self, view: View, ty: &str, writes: bool) -> [String; 3] {
        let (cell, index) = (format!("hs_Cell_{}", view.address), index_type(view.axes));
        self.line(format!("struct {cell} {{ value: {ty} }}"));
        self.stub(Stub::Load(view), &format!("(hs_i: {index}) -> {cell} {{ return {cell}(); }}"));
        if writes {
            self.stub(Stub::Store(view), &format!("(hs_i: {index}, hs_cell: {cell}) {{}}"));
        }
        [Stub::Load(view).name(), Stub::Store(view).name(), cell]
    }

    fn accessors(&mut self, buffer: &Declaration<'_>, parameter: &Parameter, view: View) {
        let (Declaration { name, ty, .. }, index) = (buffer, index_type(view.axes));
        let [load, store, cell] = self.memory(view, ty, parameter.mode.writes());
        self.line(format!("fn {name}_get(hs_i: {index}) -> {ty} {{ return {load}(hs_i).value; }}"));
        if parameter.mode.writes() {
            let body = format!("{store}(hs_i, {cell}(hs_value));");
            self.line(format!("fn {name}_set(hs_i: {index}, hs_value: {ty}) {{ {body} }}"));
        }
    }

    /// Each invocation accumulates privately. `hs_finish` then combines a group's values pairwise,
    /// and leaves them in the box if the group is alone, and else among the partial results.
    /// A value for an element past the box is stored there, which only sets off the alarm.
    fn accumulator(
        &mut self,
        name: &str,
        parameter: &Parameter,
        view: View,
        partials: &Partials,
        group: Group,
    ) {
        let (n, len) = (view.parameter, partials.accumulation.len);
        let (ty, operator) = (number_type(parameter.element), partials.accumulation.operator);
        let [load, store, cell] = self.memory(view, ty, true);
        let [load_partial, store_partial, partial] = self.memory(partials.view, ty, true);
        let start = self.word(view.start().start);
        let identity = identity(operator, parameter.element);
        let combine = match operator {
            Operator::Sum => "return hs_a + hs_b;",
            Operator::Product => "return hs_a * hs_b;",
            Operator::Min => "if hs_a < hs_b || !(hs_a == hs_a) { return hs_a; } return hs_b;",
            Operator::Max => "if hs_a > hs_b || !(hs_a == hs_a) { return hs_a; } return hs_b;",
        };
        let total = if parameter.mode.reads() {
            format!("hs_combine_{n}({load}({start}() + hs_e).value, hs_value)")
        } else {
            "hs_value".into()
        };
        let invocations = group.invocations();
        let half = invocations.next_power_of_two() / 2;
        self.line(format!(
            "var<private> hs_own_{n}: array<{ty}, {len}>;
            var<workgroup> hs_shared_{n}: array<{ty}, {invocations}>;
            fn hs_combine_{n}(hs_a: {ty}, hs_b: {ty}) -> {ty} {{ {combine} }}
            fn hs_add_{n}(hs_e: u32, hs_value: {ty}) {{
                hs_own_{n}[hs_e] = hs_combine_{n}(hs_own_{n}[hs_e], hs_value);
            }}
            fn {name}_add(hs_value: {ty}) {{ {name}_add_at(0u, hs_value); }}
            fn {name}_add_at(hs_i: u32, hs_value: {ty}) {{
                if hs_i < {len}u {{ hs_add_{n}(hs_i, hs_value); }}
                else {{ {store}({start}() + hs_i, {cell}(hs_value)); }}
            }}
            fn hs_begin_{n}(hs_lane: u32, hs_partials: u32) {{
                let hs_infinity = 0x7f800000u;
                for (var hs_e = 0u; hs_e < {len}u; hs_e++) {{
                    hs_own_{n}[hs_e] = {identity};
                    for (var hs_p = hs_lane; hs_p < hs_partials; hs_p += {invocations}u) {{
                        hs_add_{n}(hs_e, {load_partial}(hs_p * {len}u + hs_e).value);
                    }}
                }}
            }}
            fn hs_finish_{n}(hs_lane: u32, hs_group: u32, hs_groups: u32) {{
                for (var hs_e = 0u; hs_e < {len}u; hs_e++) {{
                    var hs_value = hs_own_{n}[hs_e];
                    for (var hs_half = {half}u; hs_half > 0u; hs_half >>= 1u) {{
                        if hs_lane >= hs_half && hs_lane < 2u * hs_half {{
                            hs_shared_{n}[hs_lane] = hs_value;
                        }}
                        workgroupBarrier();
                        if hs_lane < hs_half && hs_lane + hs_half < {invocations}u {{
                            hs_value = hs_combine_{n}(hs_value, hs_shared_{n}[hs_lane + hs_half]);
                        }}
                    }}
                    workgroupBarrier();
                    if hs_lane == 0u && hs_groups == 1u {{
                        {store}({start}() + hs_e, {cell}({total}));
                    }} else if hs_lane == 0u {{
                        {store_partial}(hs_group * {len}u + hs_e, {partial}(hs_value));
                    }}
                }}
            }}"
        ));
    }
}

/// If naga's message is about an accessor that a buffer's access does not give it, the reason.
pub fn absence(
    message: &str,
    declarations: &Declarations<'_>,
    kernel: &Kernel<'_>,
) -> Option<String> {
    let (_, function) = message.strip_suffix('`')?.split_once("identifier: `")?;
    let mut buffers = declarations.buffers.iter().zip(kernel.parameters).enumerate();
    buffers.find_map(|(index, (Declaration { name, .. }, parameter))| {
        let reason = match (function.strip_prefix(name)?, parameter.accumulation) {
            ("_get" | "_set", Some(_)) => "is a reduction",
            ("_add" | "_add_at", None) => "has no `.reduce(..)`",
            ("_set", None) => "only reads",
            _ => return None,
        };
        Some(format!(
            "there is no `{function}`: `{name}` is given access {index}, counting from 0, which {reason}"
        ))
    })
}

pub fn index_type(axes: usize) -> &'static str {
    ["u32", "vec2<u32>", "vec3<u32>"][axes - 1]
}

/// The name of a type of element that is not opaque.
pub fn number_type(element: Element) -> &'static str {
    match element {
        Element::F32 => "f32",
        Element::F64 => "f64",
        Element::I32 => "i32",
        Element::I64 => "i64",
        Element::U32 => "u32",
        Element::U64 => "u64",
        Element::Opaque(_) => unreachable!("only the user's source names such a type"),
    }
}

/// The value that an operator ignores. WGSL has no constant for infinity, so that is made from the
/// bits in `hs_infinity`.
fn identity(operator: Operator, element: Element) -> String {
    let value = match (operator, element) {
        (Operator::Sum, _) | (Operator::Max, Element::U32 | Element::U64) => "0",
        (Operator::Product, _) => "1",
        (Operator::Min, Element::I32) => "0x7fffffff",
        (Operator::Max, Element::I32) => "-0x7fffffff - 1",
        (Operator::Min, Element::U32) => "0xffffffff",
        (Operator::Min, Element::I64) => "0x7fffffffffffffff",
        (Operator::Max, Element::I64) => "-0x7fffffffffffffff - 1",
        (Operator::Min, Element::U64) => "0xfffffffffffffffflu",
        (Operator::Min, _) => "bitcast<f32>(hs_infinity)",
        (Operator::Max, _) => "-bitcast<f32>(hs_infinity)",
    };
    format!("{}({value})", number_type(element))
}
