//! Building what runs on a device: the generic executable, images of kernels, and code objects.
//!
//! Only the paths go to standard output, the executable first, so that a script can pass them on.

use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use cargo_metadata::{Message, MetadataCommand, Package};

use crate::kernels;
use crate::shell::{announce, cargo, root};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Image crates, each a package of this workspace or the path of any crate, and `.cl` or
    /// `.s` files of GPU kernels [default: the example]
    inputs: Vec<String>,
    /// Build for this target triple instead of the host
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,
    /// Build with optimisations
    #[arg(long, short)]
    release: bool,
    #[command(flatten)]
    kernels: kernels::Options,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let (sources, images): (Vec<_>, Vec<_>) =
        options.inputs.iter().partition(|name| kernels::is_source(name));
    if options.inputs.is_empty() {
        build_images(options, &[&"offlane-example-filters".into()])?;
    } else if !images.is_empty() {
        build_images(options, &images)?;
    }
    kernels::compile(&sources, &options.kernels)
}

fn build_images(options: &Options, names: &[&String]) -> Result<()> {
    let images = names.iter().map(|name| find_image(name)).collect::<Result<Vec<_>>>()?;
    // With the engine selected too, the dependencies get the features that images need of them.
    let device = ["--package", "offload-engine", "--bin", "offlane-device"];
    println!("{}", build(options, &find("target-main")?, &device)?.display());
    for image in &images {
        println!("{}", build(options, image, &["--lib"])?.display());
    }
    Ok(())
}

fn packages(manifest: &Path) -> Result<Vec<Package>> {
    Ok(MetadataCommand::new().manifest_path(manifest).no_deps().exec()?.packages)
}

fn find(name: &str) -> Result<Package> {
    let manifest =
        if name.ends_with("Cargo.toml") { name.into() } else { Path::new(name).join("Cargo.toml") };
    let mut found =
        packages(&root().join("Cargo.toml"))?.into_iter().find(|package| *package.name == name);
    if let (None, Ok(manifest)) = (&found, manifest.canonicalize()) {
        found = packages(&manifest)?.into_iter().find(|package| package.manifest_path == manifest);
    }
    found.with_context(|| {
        format!("`{name}` is neither a package of this workspace nor the path of a crate")
    })
}

fn find_image(name: &str) -> Result<Package> {
    let package = find(name)?;
    ensure!(
        package.targets.iter().any(|target| target.is_cdylib()),
        "`{name}` is not an image; add `crate-type = [\"cdylib\"]` under `[lib]` in {}",
        package.manifest_path,
    );
    Ok(package)
}

/// Builds one target of `package`, and returns its executable or shared library.
fn build(options: &Options, package: &Package, selection: &[&str]) -> Result<PathBuf> {
    let mut command = cargo([
        "build",
        "--message-format=json-render-diagnostics",
        "--manifest-path",
        package.manifest_path.as_str(),
    ]);
    command
        .args(["--package", package.name.as_str()])
        .args(selection)
        .args(options.release.then_some("--release"));
    command.args(options.target.iter().flat_map(|triple| ["--target", triple]));
    let line = announce(&command);
    let mut child =
        command.stdout(Stdio::piped()).spawn().with_context(|| format!("cannot start `{line}`"))?;
    let mut product = None;
    for message in
        Message::parse_stream(BufReader::new(child.stdout.take().context("cargo has no output")?))
    {
        if let Message::CompilerArtifact(artifact) = message?
            && artifact.package_id == package.id
        {
            let library =
                artifact.filenames.into_iter().find(|file| file.extension() == Some("so"));
            product = artifact.executable.or(library).or(product);
        }
    }
    ensure!(child.wait()?.success(), "`{line}` failed");
    product
        .map(Into::into)
        .with_context(|| format!("`{line}` made no executable or shared library"))
}
