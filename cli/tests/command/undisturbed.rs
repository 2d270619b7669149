//! The audit library is in every process of a run, and those that offload nothing must not notice.

use std::process::{Command, Output};

use offlane_tests::{assert_contains, output_of};

use crate::clients::{Client, offlane};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/c");

fn programs() -> Client {
    Client::built_from(
        SOURCES,
        r#"echo 'int main(void) { return 0; }' > empty.c
        cc -g empty.c -o plain; cc -static empty.c -o static
        for kind in address thread leak; do cc -fsanitize=$kind empty.c -o $kind; done
        cc -m32 -nostdlib -pie "$S/i386.s" -o i386
        cc -shared -fPIC -DLIBRARY "$S/thread_locals.c" -o liblarge.so
        cc "$S/thread_locals.c" -L. -llarge -Wl,-rpath,'$ORIGIN' -o thread_locals
        cc "$S/starter.c" -o starter; cc -fno-plt "$S/starter.c" -o starter_without_plt"#,
    )
}

#[test]
fn programs_and_their_tools_do_under_the_command_what_they_do_without() {
    let programs = programs();
    for line in [
        "./static; ./i386",
        // LeakSanitizer needs ptrace, which a container may forbid, and ThreadSanitizer a known layout.
        "export LSAN_OPTIONS=detect_leaks=0; ./address; ./leak; setarch -R ./thread",
        "./thread_locals 'a b'; GLIBC_TUNABLES=glibc.malloc.check=0 ./thread_locals ''",
        "/lib64/ld-linux-x86-64.so.2 ./thread_locals directly",
        "/lib/x86_64-linux-gnu/libc.so.6",
        "valgrind -q --leak-check=full --show-leak-kinds=all --error-exitcode=9 ./plain",
        "gdb -q -nx -batch -ex 'break main' -ex run -ex 'info line' ./plain",
        r#"/usr/bin/python3 -c 'import ctypes, os; print(ctypes.CDLL("libm.so.6").ilogb, os.system("exit 3"))' | sed 's/0x.*>//'"#,
    ] {
        let outcome = |command: &mut Command| {
            let output = command.args(["sh", "-ec", line]).current_dir(&programs.0).output();
            let Output { status, stdout, stderr } = output.unwrap();
            let stderr = String::from_utf8(stderr).unwrap();
            let said = stderr.split("offlane: nothing was offloaded").next().unwrap().to_owned();
            (status.code(), String::from_utf8(stdout).unwrap(), said)
        };
        let bare = outcome(&mut Command::new("env"));
        assert_eq!(bare.0, Some(0), "{line}: {bare:?}");
        assert_eq!(outcome(offlane().arg("run")), bare, "{line}");
    }
}

#[test]
fn a_child_that_is_given_no_environment_gets_ours_back_and_nothing_else() {
    let (programs, line) = (programs(), r#"echo "$0 $KEPT $OFFLANE_GPU_ARCH ${LD_AUDIT##*/}$OWN""#);
    let ways = "execve many execvpe fexecve execle posix_spawn posix_spawnp execv execvp execl execlp sh sh";
    let expected = ways.split(' ').map(|way| format!("{way} yes gfx900 libofflane-audit.so\n"));
    for starter in ["./starter", "./starter_without_plt"] {
        let run = programs.launch(&[("OWN", "lost")], &["--arch=gfx900", starter, line]);
        assert_eq!(run.printed, String::from_iter(expected.clone()), "{}", run.said);
        assert_contains(run.said, &["execl: No such file"]);
    }
}

#[test]
fn a_shell_that_has_read_env_starts_children_as_they_are() {
    let exports = output_of(offlane().arg("env"));
    assert_eq!(output_of(Command::new("sh").args(["-c", &(exports + "env -i env")])), "");
}
