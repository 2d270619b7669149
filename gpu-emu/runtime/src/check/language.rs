//! Detects the language that a kernel was written in, so that a finding's advice can use that
//! language's terms.

use std::path::Path;

use offlane_code_object::CodeObject;
use offlane_report::Frame;

use super::context::SourceContext;

/// What GCC has in the name of each kernel.
const GCCS_KERNEL: &str = "._omp_fn.";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Language {
    /// HIP, or any language that is not recognised.
    Hip,
    OpenCl,
    Triton,
    OpenMp {
        is_fortran: bool,
    },
    OpenAcc {
        is_fortran: bool,
    },
}

impl SourceContext<'_> {
    /// The language of the kernel, given the `stack` of one of its waves.
    pub(super) fn language(&self, stack: &[Frame]) -> Language {
        let name = &self.dispatch.kernel.name;
        let has_extension = |extensions: &[&str]| {
            let mut all = stack.iter().filter_map(|it| Path::new(it.file.as_ref()?).extension());
            all.next_back()
                .is_some_and(|it| extensions.iter().any(|one| it.eq_ignore_ascii_case(one)))
        };
        let is_fortran = has_extension(&["f", "for", "f77", "f90", "f95", "f03", "f08", "f18"])
            || ["MAIN__", "_MOD_", "__QQmain"].iter().any(|it| name.contains(it));
        if name.starts_with("__omp_offloading_") {
            Language::OpenMp { is_fortran }
        } else if name.contains(GCCS_KERNEL) {
            match self.links_gccs_openmp() {
                true => Language::OpenMp { is_fortran },
                false => Language::OpenAcc { is_fortran },
            }
        } else if has_extension(&["py"]) {
            Language::Triton
        } else if has_extension(&["cl"]) {
            Language::OpenCl
        } else {
            Language::Hip
        }
    }

    /// The bytes of each thread's stack, if the kernel is GCC's.
    pub(super) fn gccs_stack_size(&self) -> Option<u64> {
        /// From GCC 13 on, libgomp allocates the stacks, and passes their size in the upper half of
        /// the argument word at this offset.
        const SIZES: u64 = 48;
        let launch = &self.dispatch.launch;
        let size = match launch.private_segment_size {
            _ if !self.dispatch.kernel.name.contains(GCCS_KERNEL) => return None,
            0 => self.memory.find(launch.kernarg)?.word(launch.kernarg + SIZES)? >> 32,
            size => u64::from(size) * u64::from(launch.abi.wave_size.lanes()),
        };
        (size > 0).then_some(size)
    }

    /// GCC names OpenMP's and OpenACC's kernels alike, but only OpenMP's link the function that
    /// starts a team.
    fn links_gccs_openmp(&self) -> bool {
        self.object_at(self.dispatch.launch.entry).is_some_and(|object| {
            let code = CodeObject::parse(&object.source.bytes);
            code.is_ok_and(|it| it.symbols().iter().any(|it| it.name == "gomp_gcn_enter_kernel"))
        })
    }
}

impl Language {
    /// The advice for a race. `is_local` says that the race is within one work-group.
    pub(super) fn help_with_race(self, is_local: bool) -> String {
        let help = match (self, is_local) {
            (Self::Hip, true) => {
                "put a barrier such as __syncthreads() between the two, or use atomics"
            }
            (Self::OpenCl, true) => "put a barrier() between the two, or use atomics",
            (Self::Hip | Self::OpenCl, false) => {
                "use atomics, with a fence for other data, or split the kernel in two"
            }
            (Self::Triton, true) => {
                "put tl.debug_barrier() between the two, or use an atomic such as tl.atomic_add"
            }
            (Self::Triton, false) => {
                "give each program its own elements, use an atomic such as tl.atomic_add, or split the \
                 kernel in two"
            }
            (Self::OpenMp { .. } | Self::OpenAcc { .. }, _) => {
                return format!(
                    "{}; if an iteration needs what another one writes, write to a second array, or do \
                     not run that loop in parallel",
                    self.help_with_lost_update()
                );
            }
        };
        help.into()
    }

    pub(super) fn help_with_lost_update(self) -> String {
        let (is_fortran, api) = match self {
            Self::Hip => {
                return "use an atomic such as atomicAdd, or let one lane store the total".into();
            }
            Self::OpenCl => {
                return "use an atomic such as atomic_add, or let one work-item store the total"
                    .into();
            }
            Self::Triton => return "use an atomic such as tl.atomic_add, or tl.sum first".into(),
            Self::OpenMp { is_fortran } => (is_fortran, "omp"),
            Self::OpenAcc { is_fortran } => (is_fortran, "acc"),
        };
        let sentinel = if is_fortran { "!$" } else { "#pragma " };
        format!(
            "name a temporary in a `private` clause and a total in a `reduction` clause, or update it \
             under `{sentinel}{api} atomic`"
        )
    }
}
