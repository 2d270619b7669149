//! The variables that describe the emulated GPUs.

use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use offlane_arch::{GFX900, GFX906, Target};

use crate::Setting;
use crate::variable::Variable;

/// The most accelerators that `OFFLANE_GPUS` may ask for.
const MAX_ACCELERATORS: usize = 64;

/// The architecture that a program gets if it has code for it.
const DEFAULT: &str = GFX906.name;

/// Names the architecture of the GPUs, and is what `--arch` sets.
pub const GPU_ARCH: &str = "OFFLANE_GPU_ARCH";

/// The seed with which the GPU's work is shuffled. `--seed` sets it.
pub const SEED: &str = "OFFLANE_SEED";

/// What takes the default's place in this process.
static PREFERRED: OnceLock<&str> = OnceLock::new();

/// What follows a processor's name in the architecture of a GPU that has unified memory.
const XNACK_ON: &str = ":xnack+";
const XNACK_OFF: &str = ":xnack-";

/// The identity of the first GPU. Those of the others count up from it.
const FIRST_UUID: u64 = 0x0ff1_a7e0_0000_0000;

/// What an emulated accelerator is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AcceleratorKind {
    /// A GPU with memory of its own.
    Discrete,
    /// A GPU that shares the host's memory.
    Integrated,
    /// A signal processor, which has memory but runs no kernels.
    Dsp,
}

/// One emulated accelerator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Accelerator {
    /// What it is.
    pub kind: AcceleratorKind,
    /// A GPU's instruction set, such as `gfx906`.
    pub architecture: &'static str,
    /// Whether it retries an access after a page fault, which lets kernels reach all the host's memory.
    pub xnack: bool,
    /// Stays the same when others are hidden.
    pub uuid: u64,
}

impl Accelerator {
    /// A GPU's processor with its features, as compilers write it.
    pub fn target_id(&self) -> Option<String> {
        let target = Target::named(self.architecture).filter(|_| self.kind != AcceleratorKind::Dsp);
        target.map(|it| if self.xnack { it.id.replace(XNACK_OFF, XNACK_ON) } else { it.id.into() })
    }
}

/// `OFFLANE_GPUS` and `OFFLANE_GPU_ARCH`: the accelerators, less the GPUs that
/// `ROCR_VISIBLE_DEVICES` hides, and in its order.
pub fn accelerators() -> Setting<Vec<Accelerator>> {
    let default = gpu_architecture()?.or(PREFERRED.get().copied());
    accelerators_of(default.unwrap_or(DEFAULT))
}

/// The architectures that can be emulated, in the order in which a process tries them: the two that
/// need no recent compiler, and then the others from the newest down.
pub fn gpu_architectures() -> impl Iterator<Item = &'static str> {
    const FIRST: [&str; 2] = [DEFAULT, GFX900.name];
    FIRST
        .into_iter()
        .chain(Target::models().rev().map(|it| it.name).filter(|it| !FIRST.contains(it)))
}

/// `architecture` with unified memory, such as `gfx906:xnack+`, if its model can have that.
pub fn with_xnack(architecture: &str) -> Option<&'static str> {
    static ALL: LazyLock<Vec<String>> = LazyLock::new(|| {
        let models = Target::models().filter(|it| it.id.contains(XNACK_OFF));
        models.map(|it| format!("{it}{XNACK_ON}")).collect()
    });
    ALL.iter().map(String::as_str).find(|it| it.strip_suffix(XNACK_ON) == Some(architecture))
}

/// See [`GPU_ARCH`].
pub fn gpu_architecture() -> Setting<Option<&'static str>> {
    Variable::read(GPU_ARCH).parse(&choices(), parse_gpu_architecture)
}

/// The architecture that `text` names, if it would do as a value of [`GPU_ARCH`].
pub fn parse_gpu_architecture(text: &str) -> Option<&'static str> {
    architecture(text.trim().trim_matches(QUOTES).to_ascii_lowercase().as_str())
}

/// Makes `architecture` the default of this process. Only the first call counts.
pub fn prefer_gpu_architecture(architecture: &'static str) {
    PREFERRED.get_or_init(|| architecture);
}

/// As [`accelerators`], if [`GPU_ARCH`] were `architecture`.
pub fn accelerators_of(architecture: &'static str) -> Setting<Vec<Accelerator>> {
    let mut all = listed(&Variable::read("OFFLANE_GPUS"), architecture)?;
    // The variable is AMD's, whose runtime ignores any other value.
    if let Ok(value @ ("0" | "1")) = std::env::var("HSA_XNACK").as_deref() {
        for it in all.iter_mut().filter(|it| it.kind != AcceleratorKind::Dsp) {
            it.xnack = value == "1" && with_xnack(it.architecture).is_some();
        }
    }
    Ok(match std::env::var_os("ROCR_VISIBLE_DEVICES") {
        Some(list) => visible(&all, &list.to_string_lossy()),
        None => all,
    })
}

/// `OFFLANE_GPU_MEMORY`: the memory of each accelerator, in bytes.
pub fn gpu_memory() -> Setting<Option<usize>> {
    let variable = Variable::read("OFFLANE_GPU_MEMORY");
    match variable.size()? {
        // Most likely a number without its unit.
        Some(..0x10_0000) => Err(variable.refuse("at least 1 MiB, with a unit, such as 8G")),
        size => Ok(size),
    }
}

/// `OFFLANE_GPU_CUS`: the compute units that each GPU reports.
pub fn gpu_compute_units() -> Setting<usize> {
    Ok(Variable::read("OFFLANE_GPU_CUS").number(1, 256)?.unwrap_or(8))
}

/// `OFFLANE_GPU_THREADS`: the threads that run work-groups, for all GPUs together.
pub fn gpu_threads() -> Setting<Option<usize>> {
    let variable = Variable::read("OFFLANE_GPU_THREADS");
    match variable.choice(&[("auto", ()), ("all", ())]) {
        Ok(_) => Ok(None),
        Err(_) => variable.number(1, 1024),
    }
}

/// See [`SEED`].
pub fn seed() -> Setting<Option<u64>> {
    Ok(Variable::read(SEED).number(0, usize::MAX)?.map(|seed| seed as u64))
}

/// `OFFLANE_GPU_APU`: whether the kernels of every GPU may reach ordinary host memory.
pub fn gpus_reach_host_memory() -> Setting<bool> {
    Ok(Variable::read("OFFLANE_GPU_APU").switch()?.unwrap_or(false))
}

/// `OFFLANE_GPU_PORTABLE`: whether kernels run without AVX2 and FMA, even where the host has them.
pub fn gpus_are_portable() -> Setting<bool> {
    Ok(Variable::read("OFFLANE_GPU_PORTABLE").switch()?.unwrap_or(false))
}

/// `OFFLANE_GPU_SIMD`: whether kernels run without AVX-512, even where the host has it.
pub fn gpus_avoid_avx512() -> Setting<bool> {
    let choices = [("avx512", false), ("avx2", true)];
    Ok(Variable::read("OFFLANE_GPU_SIMD").choice(&choices)?.unwrap_or(false))
}

/// `OFFLANE_GPU_JIT`: whether all of a kernel's code is compiled for the host, or none. Without a value, the hot code is.
pub fn gpus_compile() -> Setting<Option<bool>> {
    let choices = [("hot", None), ("always", Some(true)), ("never", Some(false))];
    Ok(Variable::read("OFFLANE_GPU_JIT").choice(&choices)?.flatten())
}

/// `OFFLANE_CHECK_PATIENCE`: how long kernels may wait in vain before `offlane check` ends them.
pub fn check_patience() -> Setting<Duration> {
    let seconds = Variable::read("OFFLANE_CHECK_PATIENCE").parse(
        "a number of seconds, such as 0.5 or 60",
        |text| {
            Duration::try_from_secs_f64(text.trim_end_matches('s').trim_end().parse().ok()?).ok()
        },
    )?;
    Ok(seconds.unwrap_or(Duration::from_secs(5)))
}

/// Quotes are ignored around a value, since container files and CI settings often leave them in.
const QUOTES: [char; 2] = ['"', '\''];

/// Also takes a target id, as compilers do, unless it asks for a feature that we lack.
fn architecture(text: &str) -> Option<&'static str> {
    let mut parts = text.trim_start_matches("amdgcn-amd-amdhsa--").split(':');
    let name = parts.next()?;
    let known =
        Target::models().find(|it| it.name == name || it.name.strip_prefix("gfx") == Some(name))?;
    let (id, architecture) = match text.contains(XNACK_ON) {
        true => (known.id.replace(XNACK_OFF, XNACK_ON), with_xnack(known.name)?),
        false => (known.id.into(), known.name),
    };
    parts.all(|setting| id.split(':').skip(1).any(|it| it == setting)).then_some(architecture)
}

/// The architectures, for a message.
fn choices() -> String {
    format!("one of {}", Vec::from_iter(Target::models().map(|it| it.name)).join(", "))
}

fn listed(variable: &Variable, default: &'static str) -> Setting<Vec<Accelerator>> {
    let accepted = format!(
        "a number up to {MAX_ACCELERATORS}, or a list of dgpu, igpu and dsp, in which a GPU may \
         have {}, such as dgpu,igpu:gfx900,dsp",
        choices()
    );
    let discrete = (AcceleratorKind::Discrete, default);
    let entries = match variable.number(0, MAX_ACCELERATORS) {
        Ok(count) => vec![discrete; count.unwrap_or(1)],
        Err(_) => variable
            .parse(&accepted, |text| {
                let items = text.trim_matches(QUOTES).split([',', ';', ' ', '\t']);
                let entries = items.filter(|it| !it.is_empty()).map(|it| entry(it, default));
                let entries: Vec<_> = entries.collect::<Option<_>>()?;
                (1..=MAX_ACCELERATORS).contains(&entries.len()).then_some(entries)
            })?
            .unwrap_or_default(),
    };
    let accelerator = |((kind, architecture), uuid): ((_, &'static str), _)| {
        let xnack = architecture.ends_with(XNACK_ON) && kind != AcceleratorKind::Dsp;
        Accelerator { kind, architecture: architecture.trim_end_matches(XNACK_ON), xnack, uuid }
    };
    Ok(entries.into_iter().zip(FIRST_UUID..).map(accelerator).collect())
}

fn entry(item: &str, default: &'static str) -> Option<(AcceleratorKind, &'static str)> {
    let (word, rest) = item.split_once(':').unwrap_or((item, default));
    match word {
        "dgpu" | "gpu" | "discrete" => Some((AcceleratorKind::Discrete, architecture(rest)?)),
        "igpu" | "apu" | "integrated" => Some((AcceleratorKind::Integrated, architecture(rest)?)),
        "dsp" if word == item => Some((AcceleratorKind::Dsp, default)),
        // A bare number here is more likely meant as an index than as an architecture.
        _ if word.contains("gfx") => Some((AcceleratorKind::Discrete, architecture(item)?)),
        _ => None,
    }
}

/// The variable is AMD's, and so are its rules: the list ends at the first item that names no
/// further GPU, so a blank one and `-1` hide them all.
fn visible(all: &[Accelerator], list: &str) -> Vec<Accelerator> {
    let (gpus, others): (Vec<Accelerator>, Vec<_>) =
        all.iter().partition(|it| it.kind != AcceleratorKind::Dsp);
    let mut shown = Vec::new();
    for item in list.trim().trim_matches(QUOTES).to_ascii_lowercase().split(',').map(str::trim) {
        let gpu = match item.strip_prefix("gpu-") {
            Some(digits) => {
                let mut named =
                    gpus.iter().filter(|it| format!("{:016x}", it.uuid).starts_with(digits));
                named.next().filter(|_| named.next().is_none())
            }
            None => item.parse().ok().and_then(|index: usize| gpus.get(index)),
        };
        match gpu {
            Some(gpu) if !shown.contains(gpu) => shown.push(*gpu),
            _ => break,
        }
    }
    [shown, others].concat()
}

#[cfg(test)]
mod tests {
    use super::AcceleratorKind::*;
    use super::*;

    fn list(value: &str) -> Setting<Vec<Accelerator>> {
        listed(&Variable { name: "NAME".into(), value: value.into() }, "gfx906")
    }

    #[test]
    fn accelerators_are_counted_or_listed() {
        assert_eq!(["", " 3\r\n", "0"].map(|text| list(text).unwrap().len()), [1, 3, 0]);
        for text in [
            "dgpu,igpu:gfx900,dsp",
            "'GFX906:sramecc+:xnack-; APU:900; DSP;'",
            "discrete  integrated:gfx900:xnack- , dsp",
        ] {
            let found: Vec<_> =
                list(text).unwrap().iter().map(|it| (it.kind, it.architecture)).collect();
            assert_eq!(found, [(Discrete, "gfx906"), (Integrated, "gfx900"), (Dsp, "gfx906")]);
        }
        for text in ["65", "-1", "0,1", "900", "gfx803", "gfx906:xnack", "dsp:gfx900", ",", "two"] {
            assert!(list(text).unwrap_err().to_string().contains("such as dgpu"), "{text:?}");
        }
    }

    #[test]
    fn a_gpu_has_xnack_only_if_it_is_named_so() {
        let all = list("gfx906:xnack+:sramecc+,igpu:gfx900:xnack+,dgpu").unwrap();
        let ids = Vec::from_iter(all.iter().filter_map(Accelerator::target_id));
        assert_eq!(ids, ["gfx906:sramecc+:xnack+", "gfx900:xnack+", "gfx906:sramecc+:xnack-"]);
        assert_eq!(parse_gpu_architecture("gfx906:xnack+:xnack-"), None);
    }

    #[test]
    fn visible_devices_are_reordered_and_end_at_the_first_stranger() {
        let all = list("dgpu,dsp,dgpu,igpu").unwrap();
        for (text, expected) in [
            ("2, 0", &[3, 0, 1][..]),
            ("\"1\"", &[2, 1]),
            ("GPU-0FF1A7E000000003,1,", &[3, 2, 1]),
            ("0,7,1", &[0, 1]),
            ("1,1,0", &[2, 1]),
            ("GPU-0ff1", &[1]),
            ("-1", &[1]),
            ("", &[1]),
        ] {
            let shown: Vec<_> = visible(&all, text).iter().map(|it| it.uuid - FIRST_UUID).collect();
            assert_eq!(shown, expected, "{text:?}");
        }
    }
}
