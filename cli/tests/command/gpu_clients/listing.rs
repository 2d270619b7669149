//! Which GPUs the tools of ROCm and LLVM see, and which a program gets.

use offlane_arch::Target;
use offlane_tests::{assert_contains, llvm_22, output_of};

use crate::clients::{Client, offlane};

/// What the shell's `line` prints where there is one GPU of each model. It must leave no file behind.
fn printed_with_every_model(line: &str) -> String {
    let gpus = Vec::from_iter(Target::models().map(|it| it.name)).join(",") + ",dsp";
    let temporary = tempfile::tempdir().unwrap();
    let mut command = offlane();
    command.args(["run", "--gpu", "sh", "-ec", line]);
    let printed = output_of(command.env("OFFLANE_GPUS", gpus).env("TMPDIR", temporary.path()));
    assert_eq!(offlane_tests::entries(temporary.path()), 0);
    printed
}

#[test]
fn llvms_tools_list_the_gpus() {
    let names = String::from_iter(Target::models().map(|it| format!("{it}\n")));
    for tool in ["amdgpu-arch-19".into(), llvm_22("amdgpu-arch"), llvm_22("offload-arch")] {
        assert_eq!(printed_with_every_model(&tool), names, "{tool}");
    }
}

#[test]
fn rocminfo_describes_the_gpus() {
    let printed = printed_with_every_model("rocminfo");
    for model in Target::models() {
        assert_contains(&printed, &[&format!("Offlane emulated {model}"), model.id, "Done"]);
    }
}

#[test]
fn no_other_program_sees_our_drivers_files() {
    let line = "cat /sys/module/amdgpu/initstate 2>&1 || true";
    let outside = output_of(std::process::Command::new("sh").args(["-c", line]));
    assert_eq!(printed_with_every_model(line), outside);
}

#[test]
fn generic_hip_code_gets_a_gpu_on_which_hip_7_finds_it() {
    let client = Client::built(
        r#"echo '__attribute__((global)) void nothing() {}' >nothing.hip
        clang-19 nothing.hip -nogpuinc -nogpulib --offload-device-only -o code.hsaco \
            --offload-arch=gfx9-generic -mcode-object-version=6
        cc "$S/gpu_name.c" -lhsa-runtime64"#,
    );
    assert_eq!(client.launch(&[], &["./a.out"]).printed, "gfx900\n");
    assert_eq!(client.launch(&[], &["--arch=gfx906", "./a.out"]).printed, "gfx906\n");
}
