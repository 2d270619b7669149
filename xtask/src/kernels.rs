//! The part of `build-target` that compiles OpenCL C and assembly to code objects.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use offlane_compile::Build;

use crate::shell::target;

#[derive(clap::Args)]
#[group(id = "kernels")]
#[command(next_help_heading = "For .cl and .s files")]
pub(crate) struct Options {
    /// The GPU to compile for; repeat it for several
    #[arg(long, value_name = "TARGET_ID", default_value = "gfx906")]
    arch: Vec<String>,
    /// The code object version, from 2 to 6 [default: 4, or 6 for a generic target]
    #[arg(long, value_name = "N")]
    code_object_version: Option<u8>,
    /// The level of optimisation, from 0 to 3
    #[arg(short = 'O', value_name = "LEVEL", default_value_t = 2)]
    optimisation: u8,
    /// A folder to search for includes
    #[arg(short = 'I', value_name = "FOLDER")]
    includes: Vec<PathBuf>,
    /// A macro to define
    #[arg(short = 'D', value_name = "NAME[=VALUE]")]
    definitions: Vec<String>,
}

pub(crate) fn is_source(name: &str) -> bool {
    [".cl", ".s", ".S"].iter().any(|extension| name.ends_with(extension))
}

/// Compiles each source to `target/amdgcn/ARCH/NAME.hsaco`, and prints those paths.
pub(crate) fn compile(sources: &[&String], options: &Options) -> Result<()> {
    let name_of = |source| Path::new(Path::new(source).file_name().unwrap_or_default());
    let mut names = HashSet::new();
    for name in sources.iter().map(|source| name_of(source).with_extension("hsaco")) {
        ensure!(names.insert(name.clone()), "two sources would both become {}", name.display());
    }
    for source in sources {
        let mut build =
            options.code_object_version.into_iter().fold(Build::new(source), Build::version);
        build =
            options.includes.iter().fold(build.optimisation(options.optimisation), Build::include);
        build = options.definitions.iter().fold(build, |build, it| build.flag("-D").flag(it));
        for architecture in &options.arch {
            let folder = target().join("amdgcn").join(architecture.replace([':', '/'], "_"));
            fs::create_dir_all(&folder)?;
            let output = folder.join(name_of(source).with_extension("hsaco"));
            let compiled = build.clone().architecture(architecture).compile_to(&output)?;
            compiled.warnings.lines().for_each(|line| eprintln!("{line}"));
            println!("{}", output.display());
        }
    }
    Ok(())
}
