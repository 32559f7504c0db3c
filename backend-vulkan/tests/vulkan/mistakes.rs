//! What a kernel's author is told.

use crate::rig::{ADD, Rig, parameter};
use hairspring_core::{
    Mode,
    backend::{Accumulation, Body, Element, Fault, Kernel, Operator, Parameter},
};

const SOUND: &str = "var<storage, read> a: array<f32>;
var<storage, read_write> b: array<f32>;
var<uniform> gain: f32;

fn kernel(i: u32) {
    let x = a_get(i);
    b_set(i, x * gain);
}";

#[test]
fn each_mistake_is_reported_with_its_line() {
    let Some(rig) = Rig::open() else { return };
    let parameters = &[Mode::Read, Mode::Write].map(|mode| parameter(mode, 1, Element::F32));
    let prepare = |source: &str| {
        rig.prepare(&Kernel {
            bodies: &[Body::Wgsl(source)],
            axes: 1,
            group: None,
            parameters,
            args: Element::F32,
        })
    };
    prepare(SOUND).unwrap();
    for (right, wrong, line, cause) in [
        ("x * gain", "x * ", 7, "expected expression"),
        ("x * gain", "y", 7, "`y`"),
        ("x * gain", "i", 7, "`u32`"),
        ("gain);\n}", "gain);", 7, "ends too early"),
        ("gain);\n}", "gain);\n} /*", 8, ""),
        ("a_get(i)", "a_get(vec2(i))", 6, "type"),
        ("a_get(i)", "a[i]", 6, "call `a_get`"),
        ("a_get(i)", "f32(arrayLength(&b))", 6, "call `b_get`"),
        ("b_set(i, x * gain)", "let p = &b; (*p)[i] = x", 7, "`b_set`"),
        (
            "b_set",
            "a_set",
            7,
            "no `a_set`: `a` is given access 0, counting from 0, which only reads",
        ),
        ("b_set(i, ", "b_add(", 7, "access 1, counting from 0, which has no `.reduce(..)`"),
        ("b_set(i, x * gain)", "gain = x", 5, "read-only"),
        ("b_set(i, x * gain)", "if x > 0 { workgroupBarrier(); }", 7, "no barriers"),
        ("a_get(i)", "hs_load_12(i).value", 6, "reserved"),
        ("x * gain", "array(x, gain)[u64(i)]", 7, "an index"),
        ("b_set(i, x * gain)", "var v = vec2(x); v[i64(i)] = x", 7, "an index"),
        ("x * gain", "f32(countLeadingZeros(u64(i)))", 7, "32 bits"),
        ("x * gain", "f32(countTrailingZeros(u64(i)))", 7, "32 bits"),
        ("x * gain", "f32(countOneBits(vec2(i64(i))).x)", 7, "32 bits"),
        ("x * gain", "f32(firstLeadingBit(i64(i)))", 7, "32 bits"),
        ("x * gain", "f32(firstTrailingBit(u64(i)))", 7, "32 bits"),
        ("x * gain", "f32(reverseBits(u64(i)))", 7, "32 bits"),
        ("x * gain", "f32(extractBits(u64(i), 1, 2))", 7, "32 bits"),
        ("x * gain", "f32(insertBits(u64(i), 1, 1, 2))", 7, "32 bits"),
        ("x * gain", "f32(frexp(f64(x)).exp)", 7, "32 bits"),
        ("read> a", "read_write> a", 1, "declare it `read`"),
        ("read_write> b", "read> b", 2, "declare it `read_write`"),
        ("b: array<f32>", "b: array<f32, 4>", 2, "array<TYPE>"),
        ("b: array<f32>", "b: f32", 2, "array<TYPE>"),
        ("var<storage, read_write>", "@group(0) @binding(1) var<storage, read_write>", 2, "@group"),
        ("\n\n", "\nvar<storage> c: array<f32>;\n", 4, "3 buffers, but was launched with 2"),
        ("\n\n", "\nvar<workgroup> c: f32;\n", 4, "private variables"),
        ("\n\n", "\nvar<immediate> c: f32;\n", 4, "private variables"),
        ("\n\n", "\noverride c = 1.0;\n", 4, "`const`"),
        ("\n\n", "\n@compute @workgroup_size(1) fn main() {}\n", 4, "made for you"),
        ("\n\n", "\nfn a_get(i: u32) -> f32 { return 0; }\n", 4, "redefinition"),
        ("var<uniform> gain: f32;", "const gain = 1.0;", 5, "0 uniforms, but"),
        ("fn kernel", "fn main", 1, "no `fn kernel`"),
        ("kernel(i: u32) {", "kernel(j: vec2<u32>) { let i = j.x;", 5, "`fn kernel(index: u32)`"),
        (
            "read> a: array<f32>",
            "read> a: array<i32>",
            1,
            "are `f32`, but it is declared with `i32`",
        ),
        (
            "gain: f32",
            "g: i32; const gain = 1.0",
            3,
            "is a Rust `f32`, but `g` is declared as `i32`",
        ),
        ("gain: f32", "g: vec2<f32>; const gain = 1.0", 3, "8 bytes in WGSL, but the arguments"),
    ] {
        let source = SOUND.replace(right, wrong);
        let (fault, log) = prepare(&source).expect_err(&source);
        assert_eq!(fault, Fault::Invalid, "{log}");
        assert!(
            log.starts_with(&format!("line {line}: ")) && log.contains(cause),
            "{wrong}: {log}"
        );
    }
}

/// What is said of a kernel of one axis and no arguments, which must be refused.
fn refusal(rig: &Rig, source: &str, parameters: &[Parameter]) -> (Fault, String) {
    let (bodies, args) = (&[Body::Wgsl(source)], Element::Opaque(0));
    rig.prepare(&Kernel { bodies, axes: 1, group: None, parameters, args }).unwrap_err()
}

#[test]
fn a_kernel_cannot_widen_what_its_accessors_move() {
    let Some(rig) = Rig::open() else { return };
    let parameters = &[parameter(Mode::Write, 1, Element::Opaque(4))];
    for source in [
        "alias f32 = vec4<u32>; var<storage, read_write> a: array<f32>; fn kernel(i: u32) {}",
        "alias u32 = vec2<i32>; var<storage, read_write> a: array<f32>; fn kernel(i: u32) {}",
        "var<storage, read_write> a: array<atomic<u32>>; fn kernel(i: u32) {}",
        "var<storage, read_write> a: array<bool>; fn kernel(i: u32) {}",
    ] {
        assert_eq!(refusal(&rig, source, parameters).0, Fault::Invalid, "{source}");
    }
}

#[test]
fn a_kernel_cannot_reach_the_memory_that_its_group_shares() {
    let Some(rig) = Rig::open() else { return };
    let accumulation = Some(Accumulation { operator: Operator::Sum, len: 1 });
    let parameters = &[Parameter { accumulation, ..parameter(Mode::Write, 1, Element::U32) }];
    let source = "var<storage, read_write> n: array<u32>;
        fn kernel(i: u32) { n_add(hs_shared_0[i]); }";
    let (fault, log) = refusal(&rig, source, parameters);
    assert!(fault == Fault::Invalid && log.starts_with("line 2: names that"), "{log}");
}

#[test]
fn a_comment_ends_at_any_line_break() {
    let Some(rig) = Rig::open() else { return };
    for end in ['\n', '\u{b}', '\u{c}', '\r', '\u{85}', '\u{2028}', '\u{2029}'] {
        let source = format!("// Adds.{end}{}", ADD.trim_start());
        rig.wgsl(&source, 1, &[parameter(Mode::Write, 1, Element::U32)], 4);
    }
}

#[test]
fn what_is_past_a_limit_is_unsupported_and_says_which() {
    let Some(rig) = Rig::open() else { return };
    let word = parameter(Mode::Write, 1, Element::U32);
    let sound = Kernel {
        bodies: &[Body::Wgsl(ADD)],
        axes: 1,
        group: None,
        parameters: &[word],
        args: Element::Opaque(4),
    };
    let greedy = format!("{ADD} var<private> large: array<u32, 100000000>;");
    for (kernel, cause) in [
        (Kernel { bodies: &[Body::Cuda("")], ..sound }, "no body"),
        (Kernel { bodies: &[Body::Wgsl(&greedy)], ..sound }, "bytes of variables"),
        (Kernel { group: Some([1, 1, 1 << 20]), ..sound }, "a group of 1048576"),
        (Kernel { parameters: &[word; 33], ..sound }, "33 parameters"),
        (
            Kernel { parameters: &[parameter(Mode::Read, 1, Element::Opaque(3))], ..sound },
            "3 bytes",
        ),
        (Kernel { args: Element::Opaque(5000), ..sound }, "5000 bytes"),
    ] {
        let (fault, log) = rig.prepare(&kernel).unwrap_err();
        assert!(fault == Fault::Unsupported && log.contains(cause), "{fault}: {log}");
    }
}
