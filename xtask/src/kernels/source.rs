//! Puts the kernels' source together, with code for each row of the table of elementwise ops.

use super::format::{
    CHEAP_COST, CONSTANTS, KERNELS, Kernel, LIST_WORDS, MOST_THREADS, SHORT_LIST_WORDS,
    TILED_THREADS,
};
use anyhow::Result;
use hairspring_core::{
    elementwise_table,
    ops::{Elementwise, Real, formula},
};
use std::ops::{Add, Div, Mul, Neg, Sub};
use xshell::Shell;

/// The first rows of the table are so common and so cheap that they are chosen with no branch.
const COMMON: usize = 3;

/// A compute shader for one kernel.
pub fn glsl(shell: &Shell, kernel: Kernel) -> Result<String> {
    let preludes = ["prelude.glsl", "entry.glsl", "math.glsl"];
    let preludes = &preludes[..if kernel.is_tiled { 2 } else { 3 }];
    Ok(glsl_header(kernel) + &body(shell, kernel, preludes)?)
}

/// The functions that compiled lists call, in the precision of a kernel.
pub fn library(shell: &Shell, kernel: Kernel) -> Result<String> {
    let files = start(shell, kernel, &["prelude.glsl", "math.glsl", "library.glsl"])?;
    Ok(glsl_header(kernel) + &files + &ops())
}

fn glsl_header(kernel: Kernel) -> String {
    format!("#version 460\n{}#define REAL_BITS {}\n", constants(), 32 * kernel.real_words)
}

/// All the kernels, each in a namespace of its own.
pub fn cuda(shell: &Shell) -> Result<String> {
    let mut text = constants();
    for kernel @ Kernel { name, is_tiled, .. } in KERNELS {
        text += &format!("namespace {name} {{\n{}", body(shell, kernel, &["prelude.cu"])?);
        let threads = if is_tiled { TILED_THREADS } else { MOST_THREADS };
        text += &format!("ENTRY({name}_short, {threads}, {})\n", 4 * SHORT_LIST_WORDS);
        if !is_tiled {
            text += &format!("ENTRY({name}_long, {threads}, {})\n", 4 * LIST_WORDS);
        }
        text += "}\n#undef REAL_WORDS\n#undef WIDTH\n";
    }
    Ok(text)
}

fn constants() -> String {
    CONSTANTS.iter().map(|(name, value)| format!("#define {name} {value}u\n")).collect()
}

fn body(shell: &Shell, kernel: Kernel, preludes: &[&str]) -> Result<String> {
    let text = start(shell, kernel, preludes)? + &file(shell, "pass.h")?;
    Ok(match kernel.is_tiled {
        true => text + &file(shell, "tiled.h")?,
        false => text + &ops() + &file(shell, "interpreter.h")?,
    })
}

/// The macros that tell kernels apart, and some files.
fn start(shell: &Shell, kernel: Kernel, preludes: &[&str]) -> Result<String> {
    let Kernel { real_words, width, .. } = kernel;
    let text = format!("#define REAL_WORDS {real_words}\n#define WIDTH {width}\n");
    preludes.iter().try_fold(text, |text, name| Ok(text + &file(shell, name)?))
}

fn file(shell: &Shell, name: &str) -> Result<String> {
    Ok(format!("#line 1\n{}", shell.read_file(format!("gpu/kernels/{name}"))?))
}

/// A function `op_NAME` for each op, and the macros that choose among them.
fn ops() -> String {
    let [mut functions, mut common, mut others] = [const { String::new() }; 3];
    for (op, (parameters, Code(formula))) in Elementwise::ALL.iter().zip(formulas()) {
        let (number, name) = (*op as usize, op.name());
        let parameters = parameters.join(", const real ");
        functions += &format!("FUNCTION EXACT real op_{name}(const real {parameters}) ");
        functions += &format!("{{ return {formula}; }}\n");

        let result = format!("op_{name}({})", ["x[v]", "y[v]", "z[v]"][..op.arity()].join(", "));
        if number < COMMON {
            common += &format!(" COMMON({number}u, {result})");
        } else {
            let fetch = if op.arity() == 3 { "FETCH(z, third)" } else { "" };
            let form = if op.cost() <= CHEAP_COST { "CHEAP" } else { "COSTLY" };
            others += &format!(" case {number}u: {fetch} {form}({result}) break;");
        }
    }
    let macros = format!("#define COMMON_OPS{common}\n#define OTHER_OPS{others}\n");
    format!("{functions}{macros}#define COMMON_OP_COUNT {COMMON}u\n")
}

macro_rules! define_formulas {
    ($($kind:ident {
        $($(#[$doc:meta])* $op:ident $name:ident($($arg:ident),+) costs $cost:tt => $body:expr;)*
    })*) => {
        /// The parameters and formula of each op, in the order of the table.
        fn formulas() -> Vec<(&'static [&'static str], Code)> {
            vec![$($((&[$(stringify!($arg)),+], formula::$name($(Code(stringify!($arg))),+)),)*)*]
        }
    };
}
elementwise_table!(define_formulas);

/// An expression. Its text is leaked, since a [`Real`] is `Copy`.
#[derive(Clone, Copy)]
struct Code(&'static str);

macro_rules! code {
    ($($format:tt)*) => { Code(format!($($format)*).leak()) };
}

macro_rules! infix {
    ($($method:ident $sign:tt),*) => {$(
        fn $method(self, other: Self) -> Self {
            code!("({} {} {})", self.0, stringify!($sign), other.0)
        }
    )*};
}

macro_rules! operators {
    ($($trait:ident $method:ident $sign:tt),*) => {$(
        impl $trait for Code {
            type Output = Self;
            infix!($method $sign);
        }
    )*};
}
operators!(Add add +, Sub sub -, Mul mul *);

impl Div for Code {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        code!("real_div({}, {})", self.0, other.0)
    }
}

impl Neg for Code {
    type Output = Self;

    fn neg(self) -> Self {
        code!("(-{})", self.0)
    }
}

macro_rules! calls {
    ($($method:ident),*) => {$(
        fn $method(self) -> Self {
            code!("real_{}({})", stringify!($method), self.0)
        }
    )*};
}

impl Real for Code {
    type Mask = Self;

    fn constant(self, value: f64) -> Self {
        code!("LITERAL({value:?}, {value:?}LF)")
    }

    fn select(mask: Self, yes: Self, no: Self) -> Self {
        code!("({} ? {} : {})", mask.0, yes.0, no.0)
    }

    fn powf(self, power: Self) -> Self {
        code!("real_powf({}, {})", self.0, power.0)
    }

    infix!(lt <, le <=, eq ==);
    calls!(abs, sqrt, floor, round_ties_even, exp, exp_m1, ln, ln_1p, sin, cos, tanh, erf);
}
