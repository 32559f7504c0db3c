//! Hairspring's CUDA backend.
