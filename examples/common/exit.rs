//! How a program ends.

use std::process::ExitCode;

/// The exit code for `result`. An error is printed with its causes, on one line.
pub fn code(result: anyhow::Result<()>) -> ExitCode {
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
