//! `offlane inspect`. Code objects are read and written one at a time, so the memory that is needed
//! depends only on the largest.

mod file;
mod json;
mod listing;
mod printable;
mod progress;
mod table;

use std::collections::BTreeSet;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use offlane_arch::Target;
use offlane_code_object::{CodeObject, Container, Found, scan};
use offlane_report::tell;

pub(crate) use self::file::Contents;
use self::printable::Printable;
use self::progress::Progress;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Print JSON instead of tables
    #[arg(long)]
    json: bool,
    /// Also list the instructions of each kernel and function, for the GPUs that can be emulated
    #[arg(long, short)]
    disassemble: bool,
    /// A code object, offload bundle, program, library or object file, or - for standard input
    file: PathBuf,
}

/// One code object, with all that is shown of it.
struct Entry<'a> {
    found: &'a Found<'a>,
    object: &'a CodeObject<'a>,
    /// What its code is listed as, if that is wanted and possible.
    instruction_set: Option<&'static Target>,
}

pub(crate) fn run(options: &Options) -> Result<ExitCode> {
    let path = options.file.display();
    let contents = Contents::open(&options.file).with_context(|| format!("cannot read {path}"))?;
    let is_sound = report(&contents, options).context("cannot write to standard output")?;
    Ok(if is_sound { ExitCode::SUCCESS } else { crate::OWN_FAILURE.into() })
}

/// Shows what can be read of `contents`, and returns whether all of it could be read.
fn report(contents: &Contents, options: &Options) -> io::Result<bool> {
    let path = options.file.display();
    let mut report = Report {
        options,
        out: BufWriter::with_capacity(1 << 16, io::stdout().lock()),
        progress: Progress::new(contents.len() as u64),
        shown: 0,
        unlisted: BTreeSet::new(),
    };
    let (mut objects, mut failed) = (scan(contents), false);
    for found in &mut objects {
        let shown = found.and_then(|found| Ok(report.show(&found, &found.parse()?)));
        match shown {
            Ok(written) => written?,
            Err(error) => {
                report.tell(format_args!("{path}: {}", Printable(error)))?;
                failed = true;
            }
        }
        contents.release();
    }
    report.finish(failed)?;
    if !report.unlisted.is_empty() {
        let unlisted = Vec::from_iter(std::mem::take(&mut report.unlisted)).join(", ");
        report.tell(format_args!(
            "only {} are disassembled; for {unlisted}, use llvm-objdump",
            listing::processors()
        ))?;
    }
    if objects.saw_spirv() {
        report.tell(format_args!(
            "{path} holds SPIR-V, which is not yet machine code; a runtime compiles it for its GPU"
        ))?;
    }
    if objects.saw_intermediate_code() {
        report.tell(format_args!(
            "{path} holds GPU code that is not yet machine code; link it first"
        ))?;
    } else if report.shown == 0 && !failed && !objects.saw_spirv() {
        report.tell(format_args!("{path} holds no AMDGPU code"))?;
    }
    Ok(!failed)
}

struct Report<'a, W> {
    options: &'a Options,
    out: W,
    progress: Progress,
    shown: usize,
    /// The processors whose code was asked for, but cannot be decoded.
    unlisted: BTreeSet<String>,
}

impl<W: Write> Report<'_, W> {
    fn show(&mut self, found: &Found<'_>, object: &CodeObject<'_>) -> io::Result<()> {
        self.progress.reach(found.offset(), self.shown);
        let is_wanted = self.options.disassemble;
        let instruction_set = listing::instruction_set(object.target()).filter(|_| is_wanted);
        if is_wanted && instruction_set.is_none() {
            self.unlisted.insert(object.target().processor().into());
        }
        let entry = Entry { found, object, instruction_set };
        let is_first = self.shown == 0;
        self.shown += 1;
        if self.options.json {
            self.out.write_all(if is_first { b"{\"code_objects\":[\n" } else { b",\n" })?;
            json::write(&mut self.out, &entry)
        } else {
            self.out.write_all(if is_first { b"" } else { b"\n" })?;
            table::write(&mut self.out, &entry)
        }
    }

    /// Ends the output. The JSON is complete, or absent if nothing at all could be read.
    fn finish(&mut self, failed: bool) -> io::Result<()> {
        match self.shown {
            0 if self.options.json && !failed => self.out.write_all(b"{\"code_objects\":[]}\n")?,
            1.. if self.options.json => self.out.write_all(b"\n]}\n")?,
            _ => {}
        }
        self.out.flush()
    }

    fn tell(&mut self, message: impl std::fmt::Display) -> io::Result<()> {
        self.out.flush()?;
        self.progress.clear();
        tell(message);
        Ok(())
    }
}

impl Entry<'_> {
    /// The kind of container that the code object is in, as a word for JSON and a phrase for the
    /// table.
    fn container(&self) -> Option<(&'static str, &'static str)> {
        match self.found.container() {
            Container::Bundle => Some(("bundle", "a bundle")),
            Container::CompressedBundle => Some(("compressed_bundle", "a compressed bundle")),
            Container::OffloadImage => Some(("offload_image", "an OpenMP image")),
            Container::Data => Some(("data", "the program's data")),
            _ => None,
        }
    }
}
