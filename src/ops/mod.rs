//! Array ops: written once, fused, and run on any backend.
