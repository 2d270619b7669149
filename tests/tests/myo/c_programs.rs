//! MYO's C libraries, used by the real C programs in `c/myo`.

use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use offlane_tests::{
    assert_contains, build_folder, c_compiler, exported_symbols, output_of, prefix,
};

const HOST: &str =
    "run_case.c myo/host.c myo/memory.c myo/calls.c -rdynamic -lmyo-client -lcoi_host -ldl";
const SINK: &str = "myo/sink.c -rdynamic -lmyo-service -lcoi_device";

/// The cases in which nothing is done wrong on purpose, as far as debug mode is concerned.
const CORRECT: [&str; 6] = ["list", "ownership", "tables", "start_up", "offload", "no_device"];

fn build(name: &str, arguments: &str) -> PathBuf {
    let program = build_folder("myo-c").join(name);
    output_of(c_compiler(&program).args(arguments.split(' ')));
    program
}

/// The host and the sink.
fn programs() -> &'static [PathBuf; 2] {
    static PROGRAMS: OnceLock<[PathBuf; 2]> = OnceLock::new();
    PROGRAMS.get_or_init(|| [build("host", HOST), build("sink", SINK)])
}

fn command(host: &Path, sink: &Path, case: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", "ulimit -c 0; exec \"$@\"", "sh"]).arg(host).arg(case);
    command.env("SINK", sink).env("OFFLOAD_EMUL_NUM", "3");
    command
}

fn case(name: &str) -> Command {
    command(&programs()[0], &programs()[1], name)
}

/// Runs a case that must pass, and returns what the libraries had to say.
#[track_caller]
fn complaints(name: &str) -> String {
    let output = case(name).output().unwrap();
    let text = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{}: {text}", output.status);
    text
}

#[test]
fn a_list_from_before_initialisation_is_rebuilt_by_an_early_and_a_late_device() {
    assert_eq!(complaints("list"), "");
}

#[test]
fn a_sink_that_uses_only_myo_need_not_link_coi() {
    let sink = build("lean-sink", "myo/sink.c -DONLY_MYO -lmyo-service");
    output_of(&mut command(&programs()[0], &sink, "list"));
}

#[test]
fn a_sink_becomes_a_device_when_it_loads_a_library_with_the_service() {
    let sink = build("plain-sink", "coi/sink.c -rdynamic -lcoi_device");
    let library = build("libwork.so", "myo/sink.c -shared -fPIC -lmyo-service");
    let mut command = command(&programs()[0], &sink, "library");
    output_of(command.env("LIBRARY", library).env("LIBRARIES", prefix().join("lib")));
}

#[test]
fn each_mistake_is_refused_and_explained() {
    let expected = [
        "alignment of 24",
        "no room for",
        "double free",
        "not a block",
        "free it there",
        "was it destroyed?",
        "has not locked",
    ];
    assert_contains(complaints("mistakes"), &expected);
}

#[test]
fn ownership_passes_between_the_sides() {
    assert_contains(complaints("ownership"), &["not owned by this process"]);
}

#[test]
fn mutexes_semaphores_and_barriers_join_threads_and_calls() {
    assert_eq!(complaints("waiting").lines().count(), 1);
}

#[test]
fn a_death_fails_every_wait_and_a_new_device_carries_on() {
    assert_contains(
        complaints("death"),
        &["semaphore", "barrier", "mutex", "is poisoned", "SIGKILL"],
    );
}

#[test]
fn tables_reach_early_and_late_devices_and_thunks_work_on_both_sides() {
    let expected = ["call myoiLibInit", "no remote function `no_such_function`", "no thunk at"];
    assert_contains(complaints("tables"), &expected);
}

#[test]
fn start_up_follows_its_parameters_and_numbers_wrap() {
    assert_contains(complaints("start_up"), &["-3 is not a device number"]);
}

#[test]
fn the_compilers_entry_points_work_with_devices_and_without() {
    assert_contains(complaints("offload"), &["-3 is not a device number", "no shared function at"]);
    assert_contains(
        complaints("no_device"),
        &["no device for number -1", "no device for number 4"],
    );
}

#[test]
fn debug_mode_passes_correct_programs_and_reports_an_access_on_either_side() {
    for name in CORRECT {
        output_of(case(name).env("OFFLANE_MYO_DEBUG", "1"));
    }
    let output = case("debug_mode").env("OFFLANE_MYO_DEBUG", "1").output().unwrap();
    assert_eq!(
        (output.status.signal(), &output.stdout[..]),
        (Some(libc::SIGSEGV), &b"released\n"[..])
    );
    let expected = ["in arena 3 outside acquire", "sink.c", "in arena 1 outside acquire"];
    assert_contains(String::from_utf8_lossy(&output.stderr), &expected);
}

/// Each sanitizer forbids most of the address space, and a different part.
#[cfg(feature = "toolchains")]
#[test]
fn hosts_and_sinks_under_asan_and_tsan_agree_on_an_address_and_raise_no_alarm() {
    let [address, thread] = ["address", "thread"].map(|kind| {
        [("host", HOST), ("sink", SINK)]
            .map(|(name, it)| build(&format!("{name}-{kind}"), &format!("{it} -fsanitize={kind}")))
    });
    let plain = programs();
    let options = concat!("suppressions=", env!("CARGO_MANIFEST_DIR"), "/c/myo/tsan.supp");
    for (host, sink) in
        [(&address, plain), (&thread, plain), (&address, &thread), (&thread, &address)]
    {
        for name in ["list", "waiting", "offload", "no_device"] {
            output_of(command(&host[0], &sink[1], name).env("TSAN_OPTIONS", options));
        }
    }
}

fn exported(library: &str) -> BTreeSet<String> {
    exported_symbols(library).iter().map(|name| name.replace("@@MYO_1.0", "")).collect()
}

#[test]
fn each_library_exports_its_part_of_the_header_and_the_client_can_be_opened() {
    let header = std::fs::read_to_string(prefix().join("include/myo.h")).unwrap();
    let declared = |library: &str| -> BTreeSet<String> {
        let parts =
            header.split("/* ---- ").filter(|it| it.starts_with("Both") || it.starts_with(library));
        let lines = parts.flat_map(str::lines).filter(|it| {
            ["MyoError ", "Myoi", "void ", "int "].iter().any(|start| it.starts_with(start))
        });
        lines
            .filter_map(|line| line.split_once('(')?.0.rsplit([' ', '*']).next())
            .map(Into::into)
            .collect()
    };
    for library in ["libmyo-client", "libmyo-service"] {
        assert_eq!(exported(&format!("{library}.so")), declared(library));
    }
    let opener = build(
        "opener",
        "myo/opener.c -include myoimpl.h -include myo/myotypes.h -D_GNU_SOURCE= -ldl",
    );
    assert_eq!(output_of(Command::new(opener).args(declared("libmyo-client"))), "allocated\n");
}

#[test]
#[cfg(feature = "toolchains")]
fn valgrind_finds_nothing() {
    let [host, sink] = programs();
    offlane_tests::assert_clean_under_valgrind(
        Command::new(host).arg("offload").env("SINK", sink).env("OFFLOAD_EMUL_NUM", "3"),
    );
}
