//! The soak: every layer at once, for a long time, under kills, stops and low limits.
//!
//! Each layer has a process of its own for the whole run, so that a leak or a hang has an owner.
//! This executable is the supervisor, those processes, their devices, and the peer of their streams.

mod chaos;
mod counts;
mod layers;
mod limits;
mod round;
mod sabotage;
mod supervisor;
mod watch;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;

use crate::layers::Name;
use crate::sabotage::Sabotage;

/// Runs every layer under kills, stops and low limits, and checks results, hangs and leaks.
#[derive(Parser)]
#[command(bin_name = "cargo xtask soak")]
struct Options {
    /// How long to run, such as 90s, 30m or 2h
    #[arg(long = "for", value_name = "TIME", default_value = "30m", value_parser = duration)]
    time: Duration,
    /// The seed of every random choice [default: a new one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Run only these layers
    #[arg(long, value_name = "LAYER", value_delimiter = ',')]
    only: Vec<Name>,
    /// How long a round may overrun before that is a hang
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = duration)]
    patience: Duration,
    /// Take the C libraries from this installation, and do not build them
    #[arg(long, value_name = "FOLDER")]
    prefix: Option<PathBuf>,
    /// Make a mistake on purpose, to see the soak fail
    #[arg(long, value_name = "MISTAKE")]
    sabotage: Option<Sabotage>,
    /// Be the process of this layer.
    #[arg(long, hide = true)]
    layer: Option<Name>,
    /// Be the other end of streams.
    #[arg(long, hide = true)]
    echo: bool,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let in_unit = |(unit, seconds): (&str, f64)| {
        Duration::try_from_secs_f64(text.strip_suffix(unit)?.parse::<f64>().ok()? * seconds).ok()
    };
    let time = [("s", 1.0), ("m", 60.0), ("h", 3600.0)].into_iter().find_map(in_unit);
    time.ok_or("write a number and a unit, such as 90s, 30m or 2h")
}

fn run() -> Result<()> {
    if let Some(server) = coi::device::Server::connect() {
        return layers::coi::serve(server);
    }
    let options = Options::parse();
    match options.layer {
        Some(layer) => layer.follow(&options),
        None if options.echo => layers::mpi::echo(),
        None => supervisor::run(&options),
    }
}

fn fail(error: &anyhow::Error) -> ! {
    eprintln!("soak: {error:#}");
    std::process::exit(1)
}

fn main() {
    run().unwrap_or_else(|error| fail(&error));
}
