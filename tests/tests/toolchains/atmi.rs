//! Tasks from freshly compiled code: every version, a bundle, and kernels that print.

#![allow(unsafe_code)]

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{Receiver, channel};

use atmi::{Backend, DependencyMode, Kernel, Launch, Local, Place, Runtime};
use offlane_tests::code_objects::{Build, compiled, opencl, source};
use offlane_tests::{alone, assert_contains, assert_fails, isolated, output_of};

const PROBES: &str = "tests/tests/atmi/probes.cl";

fn path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(relative)
}

fn emulated() -> Runtime {
    Runtime::builder().backend(Backend::Emulated).cpu_workers(1).start().unwrap()
}

#[test]
fn arguments_are_packed_for_every_version() {
    for version in 2..=6 {
        let runtime = emulated();
        let module = runtime.load(&compiled(&Build::new(path(PROBES)).version(version))).unwrap();
        let (mixed, out) = (module.kernel("mixed").unwrap(), runtime.zeros::<i64>(32).unwrap());
        let launch = Launch::grid([16, 2, 1]).group([8, 1, 1]);
        // SAFETY: the arrays have an element for each item of a group, and `out` for each of the grid.
        let call = unsafe {
            mixed.call(
                launch,
                &[&-1_i8, &Local(32), &20.0, &300_i16, &Local(64), &[0, 0, 0, 4], &out],
            )
        };
        runtime.scope(|scope| scope.spawn(call?)).unwrap();
        let expected = Vec::from_iter((0..32).map(|item| 22_323 + 101 * (7 - item % 8)));
        assert_eq!(out.to_vec().unwrap(), expected, "version {version}");
    }
}

/// Debian 12's device libraries know none of these targets, and only its newest clang knows them all.
#[test]
fn recent_gpus_run_what_is_compiled_for_them() {
    const KERNEL: &str = r#"kernel void sines(global float *x) {
        size_t i = get_global_id(0);
        vstore2(sin(vload2(i, x)), i, x);
        if (i == 70) printf("%.4f\n", x[2 * i]);
    }"#;
    let targets = ["gfx942", "gfx950", "gfx1100", "gfx1201", "gfx11-generic"];
    isolated("OFFLANE_GPUS=dgpu:gfx942,dgpu:gfx950,dgpu:gfx1100,dgpu:gfx1201,dgpu:gfx1151", || {
        let (runtime, printed) = overheard(DependencyMode::Callback);
        for (gpu, target) in targets.into_iter().enumerate() {
            let module = runtime
                .load_on(&opencl(KERNEL, |it| it.architecture(target)), Place::gpu(gpu))
                .unwrap();
            let angles = Vec::from_iter((0..200_u8).map(f32::from));
            let values = runtime.memory(Place::cpu(0)).unwrap().upload(&angles).unwrap();
            let launch = Launch::linear(100).on(Place::gpu(gpu));
            // SAFETY: each item has two values.
            let call = unsafe { module.kernel("sines").unwrap().call(launch, &[&values]) };
            runtime.scope(|scope| scope.spawn(call?)).unwrap();
            let mut pairs = angles.iter().zip(values.to_vec().unwrap());
            assert!(pairs.all(|(angle, sine)| (angle.sin() - sine).abs() < 1e-6), "{target}");
            assert_eq!(printed.try_recv().unwrap(), "0.9802\n", "{target}");
        }
    });
}

#[test]
fn a_kernel_prints_while_the_program_keeps_its_output_locked() {
    let output = isolated("exec timeout 100", || {
        let runtime = emulated();
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("greet.cl");
        std::fs::write(&file, r#"kernel void greet(void) { printf("hello %d\n", 42); }"#).unwrap();
        let greet = runtime.load(&compiled(&Build::new(file))).unwrap().kernel("greet").unwrap();
        let (_output, _errors) = (std::io::stdout().lock(), std::io::stderr().lock());
        // SAFETY: the kernel touches no memory of ours.
        let call = unsafe { greet.call(Launch::linear(1), &[]) }.unwrap();
        let wait = || runtime.scope(|scope| scope.spawn(call)).unwrap();
        std::thread::scope(|scope| scope.spawn(wait).join().unwrap());
    });
    assert_contains(output, &["hello 42"]);
}

#[test]
fn a_bundle_gives_the_object_that_suits_the_gpu() {
    let folder = tempfile::tempdir().unwrap();
    let foreign = folder.path().join("gfx90a.hsaco");
    Build::new(path("atmi/kernels/saxpy.cl")).architecture("gfx90a").compile_to(&foreign).unwrap();
    let mut bundler = Command::new("clang-offload-bundler-19");
    bundler.args(["--type=o", "--targets=host-x86_64-unknown-linux-gnu,hipv4-amdgcn-amd-amdhsa--gfx90a,hipv4-amdgcn-amd-amdhsa--gfx906"]);
    for input in [Path::new("/dev/null"), &foreign, &path(PROBES).with_extension("hsaco")] {
        bundler.arg("--input").arg(input);
    }
    let bundle = folder.path().join("bundle");
    output_of(bundler.arg("--output").arg(&bundle));
    let runtime = emulated();
    assert_fails(
        runtime.load_file(foreign, None),
        &["gfx90a.hsaco", "gfx90a", "gfx906", "OFFLANE_GPU_ARCH"],
    );
    let module = runtime.load_file(bundle, None).unwrap();
    assert!(module.kernel("store").is_ok() && module.kernel("saxpy").is_err());
}

/// A runtime, and each piece of text that its kernels print.
fn overheard(mode: DependencyMode) -> (Runtime, Receiver<String>) {
    let (sender, printed) = channel();
    let builder = Runtime::builder().backend(Backend::Emulated).dependency_mode(mode);
    let builder =
        builder.on_print(move |text| sender.send(String::from_utf8_lossy(text).into()).unwrap());
    (builder.start().unwrap(), printed)
}

#[test]
fn opencl_prints_what_c_would_in_the_order_of_the_tasks_and_up_to_a_fault() {
    const CALL: &str = r#"printf("%+05d|%-6s|%#x|%hhd|%lu|%c|%8.3f|%e|%g|%a|%.2s|%%: \"\\d\n",
                                 n, "ab", n, (char)-n, ~0UL, 'x', n / 8.0f, 1e100, 0.5f, 1.5, "abcd");"#;
    let folder = tempfile::tempdir().unwrap();
    let host = format!("#include <stdio.h>\nint main() {{ for (int n = 0; n < 40; n++) {CALL} }}");
    std::fs::write(folder.path().join("host.c"), host).unwrap();
    let expected =
        output_of(Command::new("sh").args(["-c", "cc host.c && ./a.out"]).current_dir(&folder));
    let kernels = format!(
        r#"kernel void say(int n) {{ {CALL} }}
           kernel void vectors(volatile global int *wild) {{
               printf("%v3hld %v2hhx %.1v4hlf\n", (int3)(1, -2, 3), (uchar2)(254, 5), (float4)(0.5f));
               *wild = 1;
           }}"#
    );
    for (version, mode) in [(4, DependencyMode::Callback), (5, DependencyMode::BarrierPacket)] {
        let (runtime, printed) = overheard(mode);
        let module = runtime.load(&opencl(&kernels, |build| build.version(version))).unwrap();
        // SAFETY: the only access is one that the emulator refuses.
        let call =
            |name, argument| unsafe { module.kernel(name)?.call(Launch::linear(1), &[argument]) };
        let (steps, numbers) = (runtime.ordered_group(), Vec::from_iter(0..40));
        numbers.iter().for_each(|n| _ = steps.spawn(call("say", n).unwrap()).unwrap());
        steps.wait().unwrap();
        assert_eq!(printed.try_iter().collect::<String>(), expected);
        assert_fails(
            runtime.wait(steps.spawn(call("vectors", &0_u64).unwrap()).unwrap()),
            &["faulted"],
        );
        assert_eq!(printed.try_recv().unwrap(), "1,-2,3 fe,5 0.5,0.5,0.5,0.5\n");
    }
}

#[test]
fn text_goes_to_standard_output_and_a_full_buffer_is_reported() {
    let output = alone("", || {
        let runtime = emulated();
        let code = opencl(
            r#"kernel void flood(long16 x) { printf("%ld %v16ld\n", get_global_id(0), x); }"#,
            |it| it,
        );
        // SAFETY: the kernel only prints.
        let call = unsafe {
            runtime
                .load(&code)
                .unwrap()
                .kernel("flood")
                .unwrap()
                .call(Launch::linear(7552), &[&[7_i64; 16]])
        };
        runtime.scope(|scope| scope.spawn(call?)).unwrap();
    })
    .output()
    .unwrap();
    assert_contains(String::from_utf8(output.stderr).unwrap(), &["kernel `flood` has filled"]);
    let text = String::from_utf8(output.stdout).unwrap();
    assert_eq!(
        text.lines().filter(|line| line.ends_with(",7,7")).count(),
        (1 << 20) / (4 + 8 + 128)
    );
}

/// The kernel of `talk.hip`.
fn talk(runtime: &Runtime) -> Kernel {
    let bundle = tempfile::NamedTempFile::new().unwrap();
    let flags = "-O2 -c -nogpuinc --offload-arch=gfx906 --offload-device-only \
                 --rocm-device-lib-path=/usr/lib/x86_64-linux-gnu/amdgcn/bitcode -o";
    output_of(
        Command::new("clang-19").args(flags.split(' ')).arg(bundle.path()).arg(source("talk.hip")),
    );
    runtime.load_file(bundle.path(), None).unwrap().kernel("talk").unwrap()
}

#[test]
fn hip_prints_through_calls_to_the_host() {
    let (runtime, printed) = overheard(DependencyMode::Callback);
    let talk = talk(&runtime);
    let (name, lengths) = (runtime.upload(b"item\0").unwrap(), runtime.zeros::<u32>(130).unwrap());
    // SAFETY: the name ends with a NUL, and there is a length for each item.
    let call = unsafe { talk.call(Launch::linear(130).group([130, 1, 1]), &[&name, &lengths]) };
    runtime.scope(|scope| scope.spawn(call?)).unwrap();
    let mut expected = Vec::from_iter((0..130).map(|own: u8| {
        let (quarter, letter) = (f64::from(own) / 4.0, char::from(b'a' + own % 26));
        format!("item {own} has a format that is longer than one packet: {quarter:6.2}|{letter}  |0x10000000000\n")
    }));
    assert!(expected.iter().map(|line| line.len() as u32).eq(lengths.to_vec().unwrap()));
    let mut printed = Vec::from_iter(printed.try_iter());
    printed.sort();
    expected.sort();
    assert_eq!(printed, expected);
}

#[test]
fn a_message_from_hip_is_whole_or_reported_as_too_long() {
    let mut alone = alone("", || {
        let (runtime, printed) = overheard(DependencyMode::Callback);
        let (talk, lengths) = (talk(&runtime), runtime.zeros::<u32>(1).unwrap());
        for (letters, is_whole) in [((1 << 20) - 200, true), (1 << 20, false)] {
            let name = runtime.upload(&[vec![b'n'; letters], vec![0]].concat()).unwrap();
            // SAFETY: the name ends with a NUL, and there is a length for the one item.
            let call = unsafe { talk.call(Launch::linear(1), &[&name, &lengths]) };
            runtime.scope(|scope| scope.spawn(call?)).unwrap();
            assert_eq!(printed.recv().unwrap().ends_with("|0x10000000000\n"), is_whole);
        }
    });
    let output = alone.output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{said}");
    assert_eq!(said.matches("limit of 1 MiB for a message").count(), 1, "{said}");
}
