//! COI's C interface against the original emulator. One C program runs on each set of libraries.

use std::fs;
use std::io::{BufRead, BufReader, Lines, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};
use offlane_tests::{build_folder, liboffloadmic, made_once, output_of, prefix};

use crate::measure::{interleave, warm_up};
use crate::table::Table;
use crate::table::Target::SpeedAtLeast;

const MIB: usize = 1 << 20;

/// Builds the emulator's two libraries with optimisations, and returns their folder.
fn emulator() -> PathBuf {
    let source = liboffloadmic().join("runtime/emulator");
    let build = |folder: &Path, side: &str| {
        let compiler = || {
            let mut compiler = Command::new("c++");
            compiler.current_dir(&source).args(["-O2", "-w", "-fPIC", "-pthread"]);
            compiler
        };
        let flags = ["-I../../include/coi", "-S", "-o-", &format!("coi_{side}.cpp")];
        let assembly = output_of(compiler().args(flags));
        // Today's assembler refuses to give a version to a function that the file does not define.
        let is_sound = |line: &&str| {
            let function =
                line.trim().strip_prefix(".symver ").and_then(|rest| rest.split_once(','));
            function.is_none_or(|(name, _)| assembly.contains(&format!("\n{name}:")))
        };
        let (file, soname) = (folder.join(format!("{side}.s")), format!("libcoi_{side}.so.0"));
        fs::write(&file, assembly.split_inclusive('\n').filter(is_sound).collect::<String>())
            .expect("a writable folder");
        let flags = format!("-Wl,--version-script=coi_version_linker_script.map,-soname,{soname}");
        output_of(
            compiler()
                .arg(file)
                .args(["-shared", &flags, "-lrt", "-ldl", "-o"])
                .arg(folder.join(soname)),
        );
    };
    made_once("emulator", |folder| ["host", "device"].iter().for_each(|side| build(folder, side)))
}

/// Builds `c/host.c` and `c/sink.c` with no path to any libraries, and returns their folder.
fn programs() -> PathBuf {
    let folder = build_folder("coi-bench");
    for (name, library) in [("host", "-lcoi_host"), ("sink", "-lcoi_device")] {
        let mut compiler = Command::new("cc");
        compiler.current_dir(prefix()).arg(format!("{}/c/{name}.c", env!("CARGO_MANIFEST_DIR")));
        compiler.args([
            "-O2",
            "-Wall",
            "-Wextra",
            "-Werror",
            "-rdynamic",
            "-Iinclude",
            "-Llib",
            library,
        ]);
        output_of(compiler.arg("-o").arg(folder.join(name)));
    }
    folder
}

/// A running `c/host.c`.
struct Host(Child, Lines<BufReader<ChildStdout>>);

impl Host {
    fn start(programs: &Path, libraries: &Path, work: &str, bytes: usize) -> Result<Self> {
        let mut command = Command::new(programs.join("host"));
        command
            .arg(programs.join("sink"))
            .args([work, &bytes.to_string()])
            .env("LD_LIBRARY_PATH", libraries);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let answers = BufReader::new(child.stdout.take().context("no pipe")?).lines();
        Ok(Self(child, answers))
    }

    /// The mean time of `count` operations.
    fn mean(&mut self, count: usize) -> Result<f64> {
        let requests = format!("{} {count}\n", warm_up(count));
        self.0.stdin.as_mut().context("no pipe")?.write_all(requests.as_bytes())?;
        Ok(self.1.nth(1).context("the C program has ended")??.parse::<f64>()? / count as f64)
    }

    fn finish(mut self) -> Result<()> {
        ensure!(self.0.wait()?.success(), "the C program's work did not all reach its sink");
        Ok(())
    }
}

pub(crate) fn against_the_emulator(table: &mut Table) -> Result<()> {
    let (programs, libraries) = (programs(), [prefix().join("lib"), emulator()]);
    for (title, work, bytes, [our_count, their_count], speed) in [
        ("synchronous `COIPipelineRunFunction`", "sync", 8, [20_000, 20], 1000.0),
        ("queued `COIPipelineRunFunction`, each waited for", "queued", 8, [2000, 2000], 100.0),
        ("`COIBufferWrite`, 1 MiB", "write", MIB, [20, 20], 10.0),
        ("`COIBufferWrite`, 64 MiB", "write", 64 * MIB, [1, 1], 5.0),
    ] {
        let [ours, theirs] =
            libraries.each_ref().map(|folder| Host::start(&programs, folder, work, bytes));
        let (mut ours, mut theirs) = (ours?, theirs?);
        let [our_times, their_times] =
            interleave([&mut || ours.mean(our_count), &mut || theirs.mean(their_count)])?;
        ours.finish().and(theirs.finish())?;
        table.compare(title, &our_times, "original emulator", &their_times, SpeedAtLeast(speed));
    }
    Ok(())
}
