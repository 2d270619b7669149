//! Building and starting the soak, which is a binary of the `tests` crate and reads its own options.

use anyhow::Result;

use crate::shell::{cargo, run};
use crate::tools;

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub(crate) struct Options {
    #[arg(allow_hyphen_values = true)]
    options: Vec<String>,
}

pub(crate) fn start(Options { options }: &Options) -> Result<()> {
    tools::install(&[])?;
    let soak = ["run", "--release", "--package", "offlane-tests", "--bin", "soak", "--"];
    run(cargo(soak).args(options))
}
