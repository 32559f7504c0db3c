//! The array ops as plain data: the table of elementwise ops, and segments.
