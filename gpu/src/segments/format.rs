//! The format of a list, and the kernels that read it. `cargo xtask kernels` includes this file.
//!
//! A list is a run of passes, in words of four bytes. A pass works on *rows*, numbered by four
//! axes, each with `len` indices. A row is cut into `parts` of `chunk` indices, which `2^lane_bits`
//! threads share. A *tile* is one part of as many rows as fill a group.
//!
//! | Words | What they hold |
//! | --- | --- |
//! | 0 to 3 | Its first group; the number of its groups; the next pass's place in quads of words, or [`END`]; flags |
//! | 4 to 7 | The number of tiles; `parts`; `chunk`; `len` |
//! | 8 to 11 | The number of rows; the lengths of their last three axes |
//! | 12, 13 | Its kind; `lane_bits` |
//! | 14, 15 | Of steps: its loads, plus its stores times 2^16; its instructions. Of a product: its rows; its columns |
//! | 8 for each view | The address, in two words; the stride along a row; a register; the strides between rows |
//! | The rest | Instructions, up to a multiple of four words |
//!
//! Steps have their loads first, then their stores, of which a reduction's last is for its totals.
//! A product has its left factor, its right factor and its result.
//! Where totals are stored, the stride along a row is that between parts.
//!
//! An instruction is a word of five fields (from the lowest: the op, three operands and a target),
//! and then its immediate. An op is a place in the table of elementwise ops, or [`MOVE`].

macro_rules! shared_with_kernels {
    ($($(#[$doc:meta])* $name:ident: $type:ty = $value:expr;)*) => {
        $($(#[$doc])* pub const $name: $type = $value;)*

        /// The name and value of each constant.
        #[allow(dead_code, reason = "only the generator reads it")]
        pub const CONSTANTS: &[(&str, usize)] = &[$((stringify!($name), $name as usize)),*];
    };
}

shared_with_kernels! {
    LIST_WORDS: usize = 1024;
    HEADER_WORDS: usize = 16;
    VIEW_WORDS: usize = 8;

    /// No pass.
    END: u32 = u32::MAX;

    /// Flag: the group's earlier passes must finish first.
    WAITS: u32 = 1;
    /// Flag: neighbouring threads take neighbouring rows, rather than neighbouring lanes.
    IS_ACROSS: u32 = 2;
    /// Flag: a product's right factor may be read while the dispatch before is still running.
    IS_EARLY: u32 = 4;

    MAP: u32 = 0;
    SUM: u32 = 1;
    MIN: u32 = 2;
    MAX: u32 = 3;
    /// A product in which a row of the pass is one element.
    PRODUCT: u32 = 4;
    /// A product in which it is a strip of one column, or in the tiled kernel a square.
    BLOCK_PRODUCT: u32 = 5;

    OPERAND_BITS: u32 = 6;
    OPERAND_MASK: u8 = 63;
    /// The op whose result is its operand.
    MOVE: u8 = 63;
    /// As a first operand, the last instruction's result. As a target, no register.
    LAST: u8 = 62;
    IMMEDIATE: u8 = 63;
    /// One for each view, and then those of a segment.
    REGISTERS: usize = 40;

    /// The largest group.
    MOST_THREADS: u32 = 512;
    /// The terms that a thread sums in a small pass.
    SHORT_RUN: u32 = 4;
    /// The terms of a product that a thread loads before it adds any.
    TERMS_AT_ONCE: u32 = 16;
    /// The rows of a product for which a thread reads the right factor once.
    STRIP: u32 = 4;
    /// The group of the tiled product.
    TILED_THREADS: u32 = 128;
    /// The side of the piece of a product that such a group computes.
    SQUARE: u32 = 64;

    /// The push constants of a compiled list. Every Vulkan device has room for so many.
    PUSHED_WORDS: usize = 32;
}

/// On CUDA a long parameter costs the host more, so each kernel has an entry for short lists.
pub const SHORT_LIST_WORDS: usize = 256;

/// One compilation of a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kernel {
    /// The stem of its files and entries.
    pub name: &'static str,
    /// Whether it is the tiled product, rather than the interpreter.
    pub is_tiled: bool,
    /// The words in an element.
    pub real_words: usize,
    /// The indices that a thread interprets at once.
    pub width: u32,
}

/// An op that costs more has a loop over a thread's values, to keep the kernels small.
pub const CHEAP_COST: usize = 4;

/// For the least delay.
pub const NARROW: Kernel = Kernel { name: "narrow", is_tiled: false, real_words: 1, width: 1 };
/// For the most elements a second.
pub const WIDE: Kernel = Kernel { name: "wide", width: 8, ..NARROW };
pub const TILED: Kernel = Kernel { name: "tiled", is_tiled: true, ..NARROW };
pub const NARROW_F64: Kernel = Kernel { name: "narrow_f64", real_words: 2, ..NARROW };
pub const TILED_F64: Kernel = Kernel { name: "tiled_f64", real_words: 2, ..TILED };

pub const KERNELS: [Kernel; 5] = [NARROW, WIDE, TILED, NARROW_F64, TILED_F64];
