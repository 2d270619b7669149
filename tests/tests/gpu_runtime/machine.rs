//! The agents that the settings describe, and the runtime's life in a process.

use offlane_hsa::{AgentKind, Executable, Grain};
use offlane_tests::{alone, assert_contains, assert_fails, eventually, isolated};

use crate::{Gpu, KERNELS, ONE, of_own_threads, open, said_by};

fn grains(agent: &offlane_hsa::Agent) -> Vec<Grain> {
    agent.pools().unwrap().iter().map(|pool| pool.grain()).collect()
}

/// Has a GPU store a number and reads it back.
fn assert_works(gpu: &Gpu) {
    let cell = gpu.zeros(1);
    gpu.run("store", ONE, &[cell.address(), 9]).unwrap();
    assert_eq!(cell.to_vec().unwrap(), [9]);
}

#[test]
fn by_default_there_is_a_cpu_and_one_gfx906() {
    let [cpu, gpu] = open().unwrap().agents().unwrap().try_into().unwrap();
    assert_eq!((cpu.kind(), cpu.isa()), (AgentKind::Cpu, None));
    assert_eq!(grains(&cpu), [Grain::Fine, Grain::Kernarg, Grain::Coarse]);
    assert_eq!(gpu.isa(), Some("amdgcn-amd-amdhsa--gfx906:sramecc+:xnack-"));
    assert_eq!((gpu.name(), gpu.has_full_profile()), ("gfx906", false));
    assert_eq!(grains(&gpu), [Grain::Coarse, Grain::Group]);
    assert_eq!(gpu.pool(Grain::Group).unwrap().size(), 64 << 10);
}

#[test]
fn settings_choose_the_gpus_their_memory_and_their_compute_units() {
    isolated("OFFLANE_GPUS=3 OFFLANE_GPU_MEMORY='1.5 GiB' OFFLANE_GPU_CUS=60", || {
        let gpus = [0, 1, 2].map(Gpu::number);
        assert_fails(open().unwrap().gpu(3), &["has 3"]);
        for gpu in &gpus {
            assert_eq!(gpu.agent.compute_units(), 60);
            assert_eq!(gpu.agent.memory().unwrap().size(), 1536 << 20);
            assert_works(gpu);
        }
    });
}

#[test]
fn visible_devices_choose_among_gpus_of_several_kinds() {
    isolated("OFFLANE_GPUS=dgpu,dsp,gfx900,igpu ROCR_VISIBLE_DEVICES=2,1", || {
        let agents = open().unwrap().agents().unwrap();
        let found = agents[1..].iter().map(|it| (it.name(), it.has_full_profile()));
        assert!(found.eq([("gfx906", true), ("gfx900", false), ("dsp", true)]));
        assert_eq!(agents[3].kind(), AgentKind::Dsp);
        assert_fails(Executable::load(&agents[2], KERNELS), &["INCOMPATIBLE_ARGUMENTS"]);
        assert_works(&Gpu::new());
    });
}

#[test]
fn a_bad_setting_stops_the_start_and_is_named() {
    let mut command = alone("", || assert_fails(open(), &["cannot start"]));
    for (name, value) in [
        ("OFFLANE_GPUS", "many"),
        ("OFFLANE_GPU_ARCH", "gfx803"),
        ("OFFLANE_GPU_MEMORY", "8"),
        ("OFFLANE_GPU_CUS", "0"),
        ("OFFLANE_GPU_THREADS", "-2"),
        ("OFFLANE_GPU_APU", "perhaps"),
        ("OFFLANE_GPU_PORTABLE", "avx"),
    ] {
        assert_contains(said_by(command.env(name, value)), &[&format!("{name} is \"{value}\"")]);
        command.env_remove(name);
    }
}

#[test]
fn it_starts_and_stops_again_and_again_and_leaves_nothing() {
    isolated("MALLOC_ARENA_MAX=1", || {
        let mappings = || std::fs::read_to_string("/proc/self/maps").unwrap().lines().count();
        assert_works(&Gpu::new());
        let before = mappings();
        (0..100).for_each(|_| assert_works(&Gpu::new()));
        eventually(|| of_own_threads("comm").is_empty());
        // The C library keeps a few stacks.
        assert!(mappings() < before + 50, "{before} mappings have become {}", mappings());
    });
}
