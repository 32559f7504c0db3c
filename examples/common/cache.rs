//! Where downloads are kept. The examples, `xtask` and the benchmarks all include this file.

use std::{env, path::PathBuf};

/// The directory `name` under `$HAIRSPRING_CACHE`, or else under `~/.cache/hairspring`.
pub fn dir(name: &str) -> PathBuf {
    let default = || env::home_dir().unwrap_or_default().join(".cache/hairspring");
    let root = env::var_os("HAIRSPRING_CACHE").map_or_else(default, PathBuf::from);
    root.join(name)
}
