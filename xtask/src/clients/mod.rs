//! Running today's ROCm, its libraries and its frameworks on the emulated GPU. Each of those is a
//! *client*.
//!
//! Each client's tests run under `offlane run` and under `offlane check`. A client passes if its
//! tests pass, if they launch kernels, and if `check` finds nothing but the client's known bugs.

mod list;
mod root;
mod sample;
mod trial;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;

use self::list::CLIENTS;
use self::root::Root;
use self::trial::{Tally, Trial};
use crate::{dist, shell};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The clients to run [default: all]
    #[arg(value_name = "NAME", value_parser = PossibleValuesParser::new(CLIENTS.iter().map(|it| it.name)))]
    names: Vec<String>,
    /// The GPU to emulate [default: one that each client has code for]
    #[arg(long)]
    arch: Option<String>,
    /// The Debian root, which is made if it is missing [default: target/clients/root]
    #[arg(long, value_name = "FOLDER")]
    root: Option<PathBuf>,
    /// A folder with the `bin` and `lib` of the Offlane to try [default: a fresh target/dist]
    #[arg(long, value_name = "FOLDER")]
    dist: Option<PathBuf>,
    /// How many of a library's own tests to run, spread evenly over its list
    #[arg(long, value_name = "COUNT", default_value = "200")]
    sample: std::num::NonZero<usize>,
    /// When to end a command
    #[arg(long, value_name = "SECONDS", default_value_t = 1800)]
    timeout: u32,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let dist = options.dist.clone().map_or_else(|| dist::lay_out(false), Ok)?;
    let offlane = dist.join("bin/offlane");
    let offlane = offlane.canonicalize().with_context(|| format!("cannot find {offlane:?}"))?;
    let folder = shell::target().join("clients");
    std::fs::create_dir_all(&folder)?;
    let path = options.root.clone().unwrap_or(folder.join("root"));
    let root = Root::open(&path, &[shell::root(), &folder, &dist.canonicalize()?])?;

    let is_chosen = |name| options.names.is_empty() || options.names.iter().any(|it| it == name);
    let (mut rows, mut failed) = (Vec::new(), Vec::new());
    for client in CLIENTS.iter().filter(|it| is_chosen(it.name)) {
        let (name, folder) = (client.name, folder.join(client.name));
        if let Some(arch) = options.arch.as_deref().filter(|it| !client.has_code_for(it)) {
            rows.push(format!("{name:<16}not run, since it has no code for {arch}"));
            // Only a client that was asked for by name must run.
            failed.extend((!options.names.is_empty()).then_some(name));
            continue;
        }
        let trial = Trial { client, options, root: &root, offlane: &offlane, folder };
        // A run takes an hour, so one failure should not hide the next.
        let tallies = trial.run().inspect_err(|error| rows.push(format!("{name:<16}{error:#}")));
        if !tallies.as_ref().is_ok_and(|all| all.iter().all(Tally::has_passed)) {
            failed.push(name);
        }
        rows.extend(tallies.into_iter().flatten().map(|tally| format!("{name:<16}{tally}")));
    }
    println!("{:<16}{}\n{}", "client", Tally::HEADINGS, rows.join("\n"));
    ensure!(failed.is_empty(), "{} failed; the logs are in {folder:?}", failed.join(", "));
    Ok(())
}
