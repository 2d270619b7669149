//! Compiles OpenCL C or assembly to an AMDGPU code object, with the clang that is installed.
//!
//! In `build.rs`:
//!
//! ```no_run
//! # fn main() -> Result<(), offlane_compile::Error> {
//! offlane_compile::Build::new("kernels/saxpy.cl").include("kernels").define("TILE", "16").compile()?;
//! # Ok(()) }
//! ```
//!
//! The crate then has it as `include_bytes!(concat!(env!("OUT_DIR"), "/saxpy.hsaco"))`.

mod dependencies;
mod device_libraries;
mod printf;
mod toolchain;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fmt, fs};

use device_libraries::DeviceLibraries;

/// How to compile one source file: assembly if it ends in `.s` or `.S`, and otherwise OpenCL C 2.0.
#[derive(Clone, Debug)]
#[must_use]
pub struct Build {
    source: PathBuf,
    architecture: String,
    version: Option<u8>,
    optimisation: u8,
    device_libraries: bool,
    clang: Option<PathBuf>,
    flags: Vec<OsString>,
}

/// What came of [`Build::compile_to`], besides the code object.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Compiled {
    /// The source, and each file that it includes.
    pub inputs: Vec<PathBuf>,
    /// What the compiler said.
    pub warnings: String,
}

/// A tool is missing, or the compiler refused the source.
pub struct Error(String);

impl Build {
    /// Compiles `source` for gfx906, as code object version 4, at `-O2`.
    pub fn new(source: impl Into<PathBuf>) -> Self {
        Self {
            source: source.into(),
            architecture: "gfx906".into(),
            version: None,
            optimisation: 2,
            device_libraries: true,
            clang: None,
            flags: Vec::new(),
        }
    }

    /// Sets the target id, such as `gfx1100`, `gfx90a:xnack+` or `gfx12-generic`.
    pub fn architecture(self, target_id: impl Into<String>) -> Self {
        Self { architecture: target_id.into(), ..self }
    }

    /// Sets the code object version, from 2 to 6. A generic target needs 6, and gets that by default.
    pub fn version(self, version: u8) -> Self {
        Self { version: Some(version), ..self }
    }

    /// Sets the level of optimisation, from 0 to 3.
    pub fn optimisation(self, level: u8) -> Self {
        Self { optimisation: level, ..self }
    }

    /// Whether to link ROCm's device libraries, which have `get_global_id`, `sqrt` and the like.
    pub fn device_libraries(self, linked: bool) -> Self {
        Self { device_libraries: linked, ..self }
    }

    /// Uses this compiler, whatever `OFFLANE_CLANG` says and whichever others are installed.
    pub fn clang(self, program: impl Into<PathBuf>) -> Self {
        Self { clang: Some(program.into()), ..self }
    }

    /// Adds a folder to search for `#include`.
    pub fn include(self, folder: impl AsRef<Path>) -> Self {
        self.flag("-I").flag(folder.as_ref())
    }

    /// Defines a macro.
    pub fn define(self, name: &str, value: impl fmt::Display) -> Self {
        self.flag(format!("-D{name}={value}"))
    }

    /// Adds an argument for clang, such as `-g`. It comes after our own, and so overrides them.
    pub fn flag(mut self, flag: impl Into<OsString>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// For a build script: compiles `NAME.cl` to `$OUT_DIR/NAME.hsaco`, and returns that path.
    pub fn compile(&self) -> Result<PathBuf, Error> {
        let mut name = self.source.file_stem().unwrap_or_default().to_owned();
        name.push(".hsaco");
        self.compile_as(name)
    }

    /// For a build script: compiles to `$OUT_DIR/name`, and returns that path.
    ///
    /// Cargo is told the warnings, and to run the script again when an input or a setting changes.
    /// If its profile has debug information, so does the code object, unless the flags have `-g0`.
    pub fn compile_as(&self, name: impl AsRef<Path>) -> Result<PathBuf, Error> {
        let outside =
            || Error("OUT_DIR is not set; outside a build script, use `compile_to`".into());
        let output = offlane_settings::build_script_folder().ok_or_else(outside)?.join(name);
        let mut build = self.clone();
        if std::env::var_os("DEBUG").is_some_and(|debug| debug != "false") {
            build.flags.insert(0, "-g".into());
        }
        let Compiled { inputs, warnings } = build.compile_to(&output)?;
        for variable in offlane_settings::COMPILER_VARIABLES {
            println!("cargo::rerun-if-env-changed={variable}");
        }
        inputs.iter().for_each(|input| println!("cargo::rerun-if-changed={}", input.display()));
        warnings.lines().for_each(|line| println!("cargo::warning={line}"));
        Ok(output)
    }

    /// Compiles to the file `output`.
    pub fn compile_to(&self, output: impl AsRef<Path>) -> Result<Compiled, Error> {
        let (source, output) = (self.source.display(), output.as_ref());
        fs::File::open(&self.source)
            .map_err(|why| Error(format!("cannot read {source}: {why}")))?;
        if self.optimisation > 3 {
            return Err(Error(format!("there is no -O{}; choose 0 to 3", self.optimisation)));
        }
        if let (true, version @ 2..6) = (self.is_generic(), self.chosen_version()) {
            let target = &self.architecture;
            return Err(Error(format!("{target} needs code object version 6, not {version}")));
        }
        let mut compiled = self.with_any_clang(output)?;
        if self.device_libraries
            && !is_assembly(&self.source)
            && printf::is_mentioned(&compiled.inputs)
            && !printf::recompile(self, output)?
        {
            // A failed attempt may have removed the output.
            compiled = self.with_any_clang(output)?;
            compiled.warnings = format!("{}\n{}", printf::WARNING, compiled.warnings);
        }
        Ok(compiled)
    }

    fn is_generic(&self) -> bool {
        self.architecture.contains("-generic")
    }

    fn chosen_version(&self) -> u8 {
        self.version.unwrap_or(if self.is_generic() { 6 } else { 4 })
    }

    fn with_any_clang(&self, output: &Path) -> Result<Compiled, Error> {
        let rules = output.with_added_extension("d");
        let mut refusal = None;
        for clang in toolchain::compilers(self.clang.as_deref(), self.chosen_version())? {
            let options = ["-MMD", "-MT", "object", "-MF"].map(OsStr::new);
            let options = [&options[..], &[rules.as_ref()]].concat();
            let (succeeded, said) = self.run(&clang, &self.source, &options, output)?;
            let inputs = fs::read_to_string(&rules).map(|rules| dependencies::parse(&rules));
            let _ = fs::remove_file(&rules);
            if succeeded {
                let inputs = inputs.unwrap_or_else(|_| vec![self.source.clone()]);
                return Ok(Compiled { inputs, warnings: said });
            }
            let (clang, source) = (clang.display(), self.source.display());
            let advice = toolchain::advice(&said);
            let error = Error(format!("{clang} cannot compile {source}:\n{said}{advice}"));
            if !toolchain::is_unfit(&said) {
                return Err(error);
            }
            refusal.get_or_insert(error);
        }
        Err(refusal.unwrap_or_else(|| toolchain::no_compiler(self.chosen_version())))
    }

    /// Whether the compiler succeeded, and what it said.
    fn run(
        &self,
        clang: &Path,
        input: &Path,
        options: &[&OsStr],
        output: &Path,
    ) -> Result<(bool, String), Error> {
        let is_linked = self.device_libraries && !is_assembly(input);
        let libraries = is_linked.then(|| DeviceLibraries::find(self)).transpose()?;
        let mut command = Command::new(clang);
        command.args(["--target=amdgcn-amd-amdhsa", &format!("-mcpu={}", self.architecture)]);
        command.arg(format!("-mcode-object-version={}", self.chosen_version()));
        if is_assembly(input) {
            command.arg("-Wno-unused-command-line-argument");
        } else {
            if input == self.source {
                // The last keeps the names of arguments, for errors about them.
                command.args(["-x", "cl", "-cl-std=CL2.0", "-cl-kernel-arg-info"]);
                command.args(is_linked.then(|| device_libraries::overloads_flag(clang)).flatten());
            }
            command.arg(format!("-O{}", self.optimisation));
            match &libraries {
                Some(libraries) => command.args(&libraries.flags),
                None => command.arg("-nogpulib"),
            };
        }
        // Clang would take a name that starts with a dash for an option.
        let is_dashed = input.as_os_str().as_encoded_bytes().starts_with(b"-");
        command.args(&self.flags).arg(Path::new(if is_dashed { "." } else { "" }).join(input));
        let ended = command.args(options).arg("-o").arg(output).stdin(Stdio::null()).output();
        let ended = ended.map_err(|why| toolchain::cannot_start(clang, &why))?;
        Ok((ended.status.success(), String::from_utf8_lossy(&ended.stderr).trim_end().into()))
    }
}

fn is_assembly(source: &Path) -> bool {
    source.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("s"))
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// As `Display`, since this is what a build script shows when `main` returns it.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
