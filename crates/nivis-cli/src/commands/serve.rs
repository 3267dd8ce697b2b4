//! `nivis serve`.

use std::process::ExitCode;

use crate::failure::Outcome;
use crate::global::Global;
use crate::server::{self, Options};

#[derive(clap::Args)]
#[command(
    after_help = "Every key of [server] is also a variable: NIVIS_HTTP, NIVIS_MAX_COUNT, …\n\
                        NIVIS_TOKEN and NIVIS_ADMIN_TOKEN hold the tokens. SIGHUP reloads the configuration."
)]
pub struct Args {
    /// Where to serve HTTP and gRPC [default: 127.0.0.1:8080]
    #[arg(long, value_name = "ADDR")]
    http: Option<String>,
    /// Where to serve the Redis protocol [default: nowhere]
    #[arg(long, value_name = "ADDR")]
    resp: Option<String>,
}

pub fn run(args: Args, global: &Global) -> Outcome {
    let config = global.config()?;
    let options = Options::read(&config, args.http.as_deref(), args.resp.as_deref())?;
    server::serve(config, options, global.rereader())?;
    Ok(ExitCode::SUCCESS)
}
