//! `nivis man`, for those who package the program.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::CommandFactory;
use nivis::internal::error;

use crate::failure::Outcome;

#[derive(clap::Args)]
pub struct Args {
    /// Where to put nivis.1 and a page for each command
    folder: PathBuf,
}

pub fn run(Args { folder }: Args) -> Outcome {
    fs::create_dir_all(&folder)
        .and_then(|()| clap_mangen::generate_to(crate::Cli::command(), &folder))
        .map_err(|cause| error!(InvalidInput, "cannot write to {}: {cause}", folder.display()))?;
    Ok(ExitCode::SUCCESS)
}
