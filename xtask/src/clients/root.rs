//! A Debian root file system with today's ROCm, which needs a newer C library than Debian 12 has.
//!
//! Each command has its own private mounts in the root, so the root can be deleted like any folder.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::shell::{command, run};
use crate::tools;

/// The root's Python, which also sees Debian's packages.
pub(super) const PYTHON: &str = "/opt/clients/bin/python";

/// This file is written last, so a root that has it is complete.
const PREFERENCES: &str = "etc/apt/preferences.d/rocm";

/// ROCm alone comes from experimental, whose C library we do not want.
const PIN: &str = "Package: /roc|hip|hsa|comgr|miopen|rccl/\n\
                   Pin: release a=experimental\n\
                   Pin-Priority: 990\n";

/// The host's certificates, in case its package index needs one that Debian does not know.
const CERTIFICATES: &str = "/etc/ssl/certs/ca-certificates.crt";

/// Its arguments are the root, the folders to share, `--`, and the words for `env`.
const ENTER: &str = r#"root=$1; shift
    while [ "$1" != -- ]; do mkdir -p "$root$1"; mount --rbind "$1" "$root$1"; shift; done; shift
    exec chroot "$root" env "$@""#;

pub(super) struct Root {
    path: PathBuf,
    /// The host's folders that have the same paths inside.
    shared: Vec<PathBuf>,
}

impl Root {
    /// Makes the root, unless `path` has one.
    pub(super) fn open(path: &Path, shared: &[&Path]) -> Result<Self> {
        ensure!(tools::is_root()?, "only root can make and enter {path:?}; use sudo");
        if !path.join(PREFERENCES).exists() {
            make(path).with_context(|| format!("cannot make a root in {path:?}"))?;
        }
        fs::create_dir_all(path.join("opt/clients"))?;
        fs::copy(CERTIFICATES, path.join("opt/clients/host.crt"))
            .with_context(|| format!("cannot copy {CERTIFICATES}"))?;
        let system = ["/proc", "/dev", "/sys"].map(Path::new);
        let shared = system.iter().chain(shared).map(PathBuf::from).collect();
        Ok(Self { path: path.canonicalize()?, shared })
    }

    /// Where the host finds a `file` of the root's.
    pub(super) fn file(&self, file: &str) -> PathBuf {
        self.path.join(file.trim_start_matches('/'))
    }

    /// `words` may begin with assignments to variables.
    pub(super) fn command(
        &self,
        folder: impl AsRef<Path>,
        words: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Command {
        let mut enter = command("unshare", ["--mount", "sh", "-ec", ENTER, "sh"]);
        enter.arg(&self.path).args(&self.shared).args(["--", "-C"]).arg(folder.as_ref());
        enter.env("PATH", "/usr/sbin:/usr/bin").env("LC_ALL", "C.UTF-8");
        // These name the host's files. The last two would override the certificates that pip is given.
        for name in ["LD_LIBRARY_PATH", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"] {
            enter.env_remove(name);
        }
        enter.args(words);
        enter
    }

    fn run<'a>(&self, words: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let words = Vec::from_iter(words);
        let line = words.join(" ");
        eprintln!("$ chroot {} env {line}", self.path.display());
        let status = self.command("/", words).status().context("cannot start unshare")?;
        ensure!(status.success(), "`{line}` failed with {status}");
        Ok(())
    }

    /// Installs Debian's `packages`, and `wheels` from PyPI. What is there already keeps its version.
    pub(super) fn install(&self, packages: &str, wheels: &str) -> Result<()> {
        let python = if wheels.is_empty() { "" } else { "python3-dev python3-venv" };
        let packages = || packages.split_whitespace().chain(python.split_whitespace());
        if !tools::works(self.command("/", ["dpkg", "--status"].into_iter().chain(packages()))) {
            let apt = "DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends";
            self.run(["apt-get", "-qq", "update"])?;
            self.run(apt.split(' ').chain(packages()))?;
            self.run(["apt-get", "clean"])?;
        }
        if wheels.is_empty() {
            return Ok(());
        }
        if !self.path.join("opt/clients/bin/pip").exists() {
            let venv = ["python3", "-m", "venv", "--system-site-packages", "/opt/clients"];
            self.run(venv)?;
        }
        let pip = "-m pip install --quiet --no-cache-dir --no-compile --cert /opt/clients/host.crt";
        let words = [PYTHON].into_iter().chain(pip.split(' ')).chain(wheels.split_whitespace());
        self.run(words)
    }
}

fn make(path: &Path) -> Result<()> {
    let is_empty = path.read_dir().map_or(true, |mut entries| entries.next().is_none());
    ensure!(is_empty, "it holds something else, or an unfinished root; remove it, or name another");
    tools::install_packages(&[], &[("/usr/sbin/debootstrap", "debootstrap")])?;
    let words = ["--mount", "/usr/sbin/debootstrap", "--variant=minbase", "sid"];
    run(command("unshare", words).arg(std::path::absolute(path)?))?;
    let list = path.join("etc/apt/sources.list");
    let sid = fs::read_to_string(&list)?;
    fs::write(list, format!("{sid}{}", sid.replace(" sid ", " experimental ")))?;
    // A mirror's index of sid expires within a week. Its signature is still checked.
    fs::write(path.join("etc/apt/apt.conf.d/50dates"), "Acquire::Check-Valid-Until \"false\";\n")?;
    Ok(fs::write(path.join(PREFERENCES), PIN)?)
}
