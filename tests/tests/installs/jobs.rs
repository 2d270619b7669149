//! One piece of work for each of the command's users, as the manual has it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use offlane_tests::{assert_contains, output_of};
use tempfile::TempDir;

use crate::ROOT;

const SOURCES: [&str; 6] = [
    "atmi/capi/examples/.",
    "myo-shim/capi/examples/.",
    "cli/examples/openmp",
    "cli/tests/clients/openmp.c",
    "tests/c/mpi/exchange.c",
    "docs",
];

/// An ordinary user, whose home has nothing but programs to build.
pub(crate) struct User(TempDir);

impl User {
    pub(crate) fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        fs::set_permissions(&home, fs::Permissions::from_mode(0o777)).unwrap();
        output_of(Command::new("cp").arg("-R").args(SOURCES).arg(home.path()).current_dir(ROOT));
        output_of(Command::new("chmod").args(["-R", "a+rX"]).arg(home.path()));
        Self(home)
    }

    pub(crate) fn home(&self) -> &Path {
        self.0.path()
    }

    /// What `script` prints, with the folder `bin` in the home on the path.
    pub(crate) fn runs(&self, bin: &str, script: &str) -> String {
        let mut shell = Command::new("env");
        if rustix::process::geteuid().is_root() {
            shell.args(["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]);
        }
        shell.args(["sh", "-ec", script]).current_dir(self.home()).env_clear();
        let path = format!("{}:/usr/bin:/bin", self.home().join(bin).display());
        output_of(shell.env("HOME", self.home()).env("TMPDIR", self.home()).env("PATH", path))
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.home().join(name)).unwrap()
    }

    fn blocks(&self, page: &str, language: &str) -> Vec<String> {
        let page = self.read(&format!("docs/coi-myo-atmi/{page}"));
        let fence = format!("```{language}\n");
        page.split(&fence).skip(1).map(|rest| rest.split_once("```").unwrap().0.into()).collect()
    }

    pub(crate) fn does_every_job(&self, bin: &str) {
        let follow = |page| self.runs(bin, &self.blocks(page, "sh")[0]);
        for (name, source) in ["sink.c", "host.c"].iter().zip(self.blocks("coi-c.md", "c")) {
            fs::write(self.home().join(name), source).unwrap();
        }
        assert_eq!(follow("coi-c.md"), "HELLO, DEVICE\n");
        let trace = self.read("trace.json");
        assert_contains(trace, &[r#""cat":"kernel","name":"shout""#, r#""cat":"copy""#]);

        assert_eq!(follow("myo.md"), "42\n");

        assert_eq!(follow("atmi-c.md"), "78498 primes up to 1000000\n");
        assert_eq!(self.read("trace.json").matches(r#""task","name":"cross_out""#).count(), 168);

        let openmp = "cmake -S openmp -B build -DCMAKE_C_COMPILER=clang-19; cmake --build build
            offlane check -- ctest --test-dir build 2>&1 || echo status $?";
        let said = ["heat (Failed)", "heat.c:10", "map(tofrom: cells[0:100])", "status 66"];
        assert_contains(self.runs(bin, openmp), &said);

        // `check` fails if nothing is launched.
        let gpu = "clang-19 -O2 -fopenmp --offload-arch=gfx906 openmp.c -lm \
            --rocm-device-lib-path=/usr/lib/x86_64-linux-gnu/amdgcn/bitcode; offlane check ./a.out";
        self.runs(bin, gpu);

        let mpi = "mpicc.openmpi exchange.c; mpiexec.openmpi -n 2 --oversubscribe --mca pml ob1 \
            --mca btl tcp,self --mca btl_tcp_if_include lo --mca oob_tcp_if_include lo \
            offlane mpi --region region --report -- ./a.out 2>&1";
        assert_contains(self.runs(bin, mpi), &["2 ranks agree", "through the region"]);
    }
}
