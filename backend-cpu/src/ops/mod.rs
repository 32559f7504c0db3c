//! Runs array ops on vector instructions.
