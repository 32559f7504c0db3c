//! `emulate IMAGE QEMU [OPTION...]` runs firmware, prints its log, and fails if the firmware does.

use anyhow::{Context, Result, bail, ensure};
use defmt_decoder::{DecodeError, Table};
use std::{
    env, fs,
    io::Read,
    process::{Command, Stdio},
    thread,
    time::Duration,
};
use wait_timeout::ChildExt;

/// A lost wake-up shows as a hang.
const PATIENCE: Duration = Duration::from_secs(120);

const HEADLESS: &str = "-display none -monitor none -serial none -nic none \
                        -semihosting-config enable=on,target=native";

fn main() -> Result<()> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [image, qemu, options @ ..] = arguments.as_slice() else {
        bail!("usage: emulate IMAGE QEMU [OPTION...]");
    };
    let elf = fs::read(image).with_context(|| format!("cannot read {image}"))?;
    let table = Table::parse(&elf)?.context("the image has no defmt table")?;
    let mut emulator = Command::new(qemu)
        .args(options)
        .args(HEADLESS.split_whitespace())
        .args(["-kernel", image])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .with_context(|| format!("cannot start {qemu}"))?;
    let output = emulator.stdout.take().context("QEMU has no output")?;
    let log = thread::spawn(move || print_log(&table, output));
    let Some(status) = emulator.wait_timeout(PATIENCE)? else {
        emulator.kill()?;
        bail!("the firmware was still running after {PATIENCE:?}");
    };
    log.join().ok().context("the decoder panicked")??;
    ensure!(status.success(), "the firmware failed ({status})");
    Ok(())
}

fn print_log(table: &Table, mut output: impl Read) -> Result<()> {
    let (mut decoder, mut bytes) = (table.new_stream_decoder(), [0; 4096]);
    loop {
        match decoder.decode() {
            Ok(frame) => println!("{}", frame.display(false)),
            Err(DecodeError::UnexpectedEof) => match output.read(&mut bytes)? {
                0 => return Ok(()),
                count => decoder.received(&bytes[..count]),
            },
            Err(error) => bail!(error),
        }
    }
}
