//! GCC's liboffloadmic, built from its own sources and headers, running on our COI.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::process::Command;
use std::{fs, thread};

use offlane_tests::{
    build_folder, c_compiler, liboffloadmic, made_once, output_of, prefix, process_state,
};

const BOTH_SIDES: &str = "dv_util.cpp -xc liboffload_error.c -xc liboffload_msg.c -xnone offload_common.cpp \
    offload_table.cpp offload_trace.cpp offload_util.cpp";
const HOST: &str = "cean_util.cpp coi/coi_client.cpp compiler_if_host.cpp offload_engine.cpp \
    offload_env.cpp offload_host.cpp offload_omp_host.cpp offload_orsl.cpp offload_timer_host.cpp \
    -xc orsl-lite/lib/orsl-lite.c -xnone -ldl -lgomp";
const TARGET: &str = "coi/coi_server.cpp compiler_if_target.cpp offload_omp_target.cpp \
    offload_target.cpp offload_timer_target.cpp -lcoi_device -lgomp";

/// Compiles as GCC's own makefiles do, in the folder `runtime`, with `headers` as COI's.
fn compiler(is_host: bool, headers: &Path) -> Command {
    let mut compiler = Command::new("c++");
    compiler
        .current_dir(liboffloadmic().join("runtime"))
        .args([
            "-w",
            "-fPIC",
            "-pthread",
            "-DLINUX",
            "-DCOI_LIBRARY_VERSION=2",
            "-DOFFLOAD_DEBUG=1",
        ])
        .args([
            "-DSEP_SUPPORT",
            "-DTIMING_SUPPORT",
            &format!("-DHOST_LIBRARY={}", u8::from(is_host)),
        ])
        .args(["-I.", "-I../../include", "-I../../libgomp", "-I"])
        .arg(headers)
        .arg("-L")
        .arg(prefix().join("lib"));
    compiler
}

/// Builds the runtime for both sides, the plugin, and the main image that the plugin embeds.
fn build_client(folder: &Path) {
    let build = |is_host, output: &str, words: &str| {
        let mut compiler = compiler(is_host, "../include/coi".as_ref());
        compiler.arg("-I").arg(folder).arg("-L").arg(folder).arg("-o").arg(folder.join(output));
        output_of(compiler.args(words.split_whitespace()));
    };
    thread::scope(|scope| {
        scope.spawn(|| {
            build(true, "liboffloadmic_host.so", &format!("-shared {BOTH_SIDES} {HOST}"))
        });
        build(false, "liboffloadmic_target.so", &format!("-shared {BOTH_SIDES} {TARGET}"));
        let main = "-no-pie -rdynamic ofldbegin.cpp ../plugin/offload_target_main.cpp ofldend.cpp";
        build(false, "main", &format!("{main} -loffloadmic_target -lcoi_device -lgomp"));
    });
    let image = fs::read(folder.join("main")).unwrap();
    let (size, bytes) = (image.len(), format!("{image:?}").replace('[', "{").replace(']', "}"));
    let layout = format!("struct {{ long size; char name[5]; unsigned char bytes[{size}]; }}");
    let header =
        format!("static const {layout} main_target_image = {{{size}, \"main\", {bytes}}};");
    fs::write(folder.join("main_target_image.h"), header).unwrap();
    build(true, "libplugin.so", "-shared ../plugin/libgomp-plugin-intelmic.cpp -loffloadmic_host");
}

#[test]
fn regions_run_in_other_processes_through_the_unchanged_runtime() {
    let (client, gcc) = (made_once("offloadmic", build_client), liboffloadmic().join(".."));
    let search = std::env::join_paths([&client, &prefix().join("lib")]).unwrap();
    output_of(c_compiler(&client.join("region.so")).args([
        "-shared",
        "-fPIC",
        "offloadmic/region.c",
    ]));
    let mut driver = c_compiler(&client.join("driver"));
    driver.arg("-isystem").arg(gcc.join("include")).arg("-isystem").arg(gcc.join("libgomp"));
    driver.arg("-L").arg(&client).env("LD_LIBRARY_PATH", &search);
    output_of(driver.args(["-rdynamic", "offloadmic/driver.c", "-lplugin"]));

    // These have liboffloadmic call the functions that it can do without.
    let optional = [
        ("OFFLOAD_DMA_CHANNEL_COUNT", "2"),
        ("MIC_4K_BUFFER_RESERVE_SIZE", "8M"),
        ("OFFLOAD_ACTIVE_WAIT", "1"),
    ];
    for settings in [&[][..], &optional] {
        let mut driver = Command::new(client.join("driver"));
        driver
            .arg(client.join("region.so"))
            .env("LD_LIBRARY_PATH", &search)
            .env("OFFLOAD_EMUL_NUM", "2");
        let output = output_of(driver.envs(settings.iter().copied()));
        let pids: HashSet<u32> = output.lines().map(|pid| pid.parse().unwrap()).collect();
        assert_eq!(pids.len(), 3, "the host and two devices should differ:\n{output}");
        assert!(pids.into_iter().all(|pid| process_state(pid).is_none()));
    }
}

#[test]
fn the_runtime_also_compiles_with_our_headers() {
    for (is_host, source) in
        [(true, "offload_engine.cpp"), (true, "offload_host.cpp"), (false, "coi/coi_server.cpp")]
    {
        output_of(compiler(is_host, &prefix().join("include")).args(["-fsyntax-only", source]));
    }
}

/// Prints every constant, layout and function type that our headers have, with either set of headers.
#[test]
fn our_headers_agree_with_the_original_ones() {
    let (ours, folder) = (prefix().join("include/intel-coi"), build_folder("headers"));
    let (mut program, mut names) = (
        String::from("#include <cstddef>\n#include <iostream>\n#include <typeinfo>\n"),
        BTreeSet::new(),
    );
    for header in ours.read_dir().unwrap().flat_map(|part| part.unwrap().path().read_dir().unwrap())
    {
        let header = header.unwrap().path();
        program += &format!("#include <{}>\n", header.strip_prefix(&ours).unwrap().display());
        for line in fs::read_to_string(header).unwrap().lines() {
            names.extend(match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["#define", name, _, ..]
                    if name.starts_with("COI_") && name != "COI_EVENT_INITIALIZER" =>
                {
                    Some(format!("(long){name}"))
                }
                [name, "=", ..] => Some(format!("(long){name}")),
                ["COIRESULT" | "uint32_t" | "uint64_t" | "void", name, ..]
                    if name.starts_with("COI") =>
                {
                    name.split_once('(').map(|(name, _)| format!("typeid({name}).name()"))
                }
                _ => None,
            });
        }
    }
    let fields = [
        ("COIEVENT", "opaque"),
        ("dim_desc", "size lindex lower upper stride"),
        ("arr_desc", "base rank dim"),
        (
            "COI_ENGINE_INFO",
            "DriverVersion ISA NumCores MiscFlags NumThreads CoreMaxFrequency Load PhysicalMemory \
            PhysicalMemoryFree SwapMemory SwapMemoryFree VendorId DeviceId SubSystemId BoardStepping BoardSKU",
        ),
    ];
    for (name, fields) in fields {
        names.insert(format!("sizeof({name})"));
        names.extend(fields.split(' ').map(|field| format!("offsetof({name}, {field})")));
    }
    assert!(names.len() > 200, "{names:?}");
    let prints: String = names
        .iter()
        .map(|name| format!("std::cout << \"{name} \" << {name} << '\\n';\n"))
        .collect();
    fs::write(folder.join("print.cpp"), format!("{program}int main() {{\n{prints}}}\n")).unwrap();

    let [ours, theirs] = [ours, liboffloadmic().join("include/coi")].map(|headers| {
        output_of(
            compiler(true, &headers)
                .arg(folder.join("print.cpp"))
                .arg("-o")
                .arg(folder.join("print")),
        );
        output_of(&mut Command::new(folder.join("print")))
    });
    ours.lines().zip(theirs.lines()).for_each(|(ours, theirs)| assert_eq!(ours, theirs));
}
