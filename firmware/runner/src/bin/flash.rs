//! `flash IMAGE...` prints the bytes that each image takes in flash, one number to a line.

use anyhow::{Context, Result};
use object::{Object, ObjectSegment};
use std::{env, fs};

fn main() -> Result<()> {
    for image in env::args().skip(1) {
        let elf = fs::read(&image).with_context(|| format!("cannot read {image}"))?;
        let elf = object::File::parse(&*elf)?;
        let loaded = elf.segments().map(|segment| segment.file_range().1);
        println!("{}", loaded.sum::<u64>());
    }
    Ok(())
}
