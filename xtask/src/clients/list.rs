//! The clients, which are the ROCm libraries and frameworks that are run on the emulated GPU: what
//! each needs, and which tests show that it works.

pub(super) struct Client {
    pub(super) name: &'static str,
    /// Debian's packages, and then PyPI's.
    pub(super) packages: &'static str,
    pub(super) wheels: &'static str,
    /// The GPUs that it has code for, with the default first. Without any, Offlane chooses.
    pub(super) gpus: &'static str,
    /// A script for the shell, which runs under `offlane run`. `$S` is the root of the workspace.
    pub(super) build: &'static str,
    /// Assignments to variables, for its tests.
    pub(super) variables: &'static str,
    pub(super) tests: Tests,
    /// For findings that follow from the client's source. docs/gpu/programs.md explains each.
    pub(super) suppressions: &'static [&'static str],
}

pub(super) enum Tests {
    /// The programs that some patterns name under `/usr/libexec/rocm`, a filter for their tests, and
    /// further options.
    GoogleTest { programs: &'static str, filter: &'static str, options: &'static str },
    /// A GoogleTest program that reads its tests from the records of a data file. The records of
    /// one category, except those with an `unwanted` text, are sampled into a file of the same name
    /// in the working folder.
    Records {
        program: &'static str,
        data: &'static str,
        category: &'static str,
        unwanted: &'static [&'static str],
    },
    /// ggml's program that compares each operator of a backend with the host's.
    Operators(&'static str),
    /// A file of the workspace.
    Pytest(&'static str),
    /// Commands that check their own results.
    Programs(&'static [&'static str]),
}

use Tests::*;

impl Client {
    pub(super) fn has_code_for(&self, target_id: &str) -> bool {
        let model = target_id.split(':').next();
        self.gpus.is_empty() || self.gpus.split_whitespace().any(|it| Some(it) == model)
    }
}

/// The emulated GPUs that Debian builds most of ROCm for.
const DEBIAN: &str =
    "gfx906 gfx900 gfx908 gfx90a gfx942 gfx1030 gfx1100 gfx1101 gfx1102 gfx1151 gfx1200 gfx1201";

/// Triton compiles for neither gfx900 nor RDNA 2.
const TRITON: &str = "gfx906 gfx908 gfx90a gfx942 gfx950 gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 \
    gfx1200 gfx1201";

const TENSILE: &str = "
    out-of-bounds: Cijk_*_GB_*_BL0_*
    race: Cijk_*_MI16x16x4x1_*";

const ROCBLAS: &str = "
    barrier: rocblas_gbmvn_kernel
    barrier: rocblas_gbmvt_kernel
    barrier: rocblas_trsm_block_*_substitution
    race: rocblas_check_numerics_*";

const ROCSOLVER: &str = "
    barrier: *unit_*ward_substitution_kernel
    barrier: getf2_*small_kernel
    barrier: getrf_row_permutate
    barrier: stedc_solve_kernel
    barrier: stedcx_mergePrepare_kernel
    barrier: syevj_diag_kernel
    barrier: syevj_*_rotate_org
    barrier: trti2_kernel_small
    out-of-bounds: bdsqr_lower2upper
    race: bdsqr_finalize
    race: bdsqr_lower2upper
    race: getf2_panel_kernel
    race: getrf_row_permutate
    race: lasyf_kernel_*
    race: potf2_*
    race: stedc_solve_kernel
    race: stedcx_mergePrepare_kernel
    race: stedcx_mergeVectors_kernel
    race: stein_kernel
    race: syevj_small_kernel
    race: sytf2_kernel_*
    uninitialised: larf_*_kernel_small";

const ROCSPARSE: &str = "
    barrier: csr2dense_kernel
    barrier: csrcolor_assign_uncolored_kernel
    barrier: csrmm*_row_split_shared_*
    barrier: dense2csc_kernel
    barrier: dense2csr_kernel
    barrier: prune_dense2csr_device
    barrier: warp_sort_stable
    race: csrcolor_kernel_jpl
    uninitialised: csrsv_device
    uninitialised: wrapped_scan_config<*::default_config, unsigned int>";

const fn client(name: &'static str, packages: &'static str, tests: Tests) -> Client {
    Client {
        name,
        packages,
        wheels: "",
        gpus: "",
        build: "",
        variables: "",
        tests,
        suppressions: &[],
    }
}

const fn python(
    name: &'static str,
    wheels: &'static str,
    packages: &'static str,
    file: &'static str,
) -> Client {
    Client { wheels, ..client(name, packages, Pytest(file)) }
}

pub(super) const CLIENTS: &[Client] = &[
    Client {
        gpus: DEBIAN,
        suppressions: &[ROCBLAS],
        ..client(
            "rocblas",
            "librocblas5-tests",
            Records {
                program: "librocblas5-tests/rocblas-test --data rocblas_gtest.data",
                data: "/usr/share/librocblas5-tests/data/rocblas_gtest.data",
                category: "quick",
                unwanted: &["bad_arg"],
            },
        )
    },
    Client {
        gpus: DEBIAN,
        suppressions: &[ROCSOLVER, TENSILE],
        ..client(
            "rocsolver",
            "librocsolver0-tests",
            GoogleTest {
                programs: "librocsolver0-tests/rocsolver-test",
                // Debian lacks the data of the sparse solvers.
                filter: "checkin_lapack/*-*CSRRF*",
                options: "",
            },
        )
    },
    Client {
        // Compiling its kernels takes most of the time, so `check` gets those of `run`.
        variables: "ROCFFT_RTC_CACHE_PATH=kernels.db",
        suppressions: &["out-of-bounds: fft_rtc_*_sbrr*\nbarrier: bluestein_single_*"],
        ..client(
            "rocfft",
            "librocfft0-tests",
            GoogleTest {
                programs: "librocfft0-tests/rocfft-test",
                filter: "*_1D/accuracy_test.*_len_?_*:*_1D/accuracy_test.*_len_??_*:*_1D/accuracy_test.*_len_???_*-*DISABLED*",
                options: "--seed 1",
            },
        )
    },
    Client {
        gpus: DEBIAN,
        variables: "ROCSPARSE_CLIENTS_TEST_DATA_DIR=./",
        suppressions: &[ROCSPARSE],
        ..client(
            "rocsparse",
            "librocsparse1-tests",
            Records {
                program: "librocsparse1-tests/rocsparse-test",
                data: "/usr/share/librocsparse1-tests/data/rocsparse_test.data",
                category: "quick",
                // Debian lacks the files of matrices.
                unwanted: &["bad_arg", "_file"],
            },
        )
    },
    Client {
        gpus: DEBIAN,
        suppressions: &["race: test_rocrand_kernel_scrambled_sobol*"],
        ..client(
            "rocrand",
            "librocrand1-tests",
            GoogleTest {
                programs: "librocrand1-tests/test_rocrand_kernel_*",
                filter: "-*DISABLED*",
                options: "",
            },
        )
    },
    Client {
        gpus: DEBIAN,
        ..client(
            "rocprim",
            "librocprim-tests",
            GoogleTest {
                programs: "librocprim-tests/test_warp_reduce librocprim-tests/test_warp_sort \
                    librocprim-tests/test_warp_exchange librocprim-tests/test_block_shuffle",
                filter: "*",
                options: "",
            },
        )
    },
    Client {
        build: r#"hipcc -O2 -g -std=c++17 "$S/cli/tests/clients/rocprim.hip""#,
        ..client(
            "rocprim-device",
            "hipcc librocprim-dev",
            Programs(&["./a.out reduce", "./a.out scan", "./a.out sort"]),
        )
    },
    Client {
        // It has code for gfx950 too, but rocBLAS, which is its reference, has none.
        gpus: "gfx942 gfx908 gfx90a gfx1100 gfx1101 gfx1102 gfx1151 gfx1200 gfx1201",
        ..client(
            "rocwmma",
            "librocwmma-tests-validate",
            GoogleTest {
                // Its other tests of GEMM take gigabytes to unpack their code.
                programs: "librocwmma-tests/gemm_*_SB_NC-validate",
                filter: "*Emulation*Smoke*",
                options: "",
            },
        )
    },
    Client {
        gpus: "gfx90a gfx908 gfx1100 gfx1101 gfx1102 gfx1151 gfx1200 gfx1201",
        ..client(
            "hipblaslt",
            "libhipblaslt1-tests",
            Records {
                program: "libhipblaslt1-tests/hipblaslt-test --data hipblaslt_gtest.data --gtest_filter=*smoke*",
                data: "/usr/libexec/rocm/libhipblaslt1-tests/hipblaslt_gtest.data",
                category: "smoke",
                // These are for GPUs that Debian does not build it for.
                unwanted: &["bad_arg", "\x00942\0", "\x00950\0"],
            },
        )
    },
    Client {
        gpus: "gfx906 gfx900 gfx908 gfx90a gfx1030 gfx1100",
        ..client(
            "llama",
            "llama.cpp-tests libggml0-backend-hip",
            Operators("/usr/libexec/x86_64-linux-gnu/llama.cpp-tests/test-backend-ops"),
        )
    },
    Client {
        gpus: TRITON,
        ..python(
            "triton",
            "numpy pytest triton==3.9.*",
            "gcc libamdhip64-dev",
            "python/tests/test_kernels.py",
        )
    },
    Client {
        gpus: TRITON,
        ..python(
            "triton-torch",
            "pytest triton==3.9.*",
            "gcc libamdhip64-dev python3-torch",
            "tests/clients/test_torch.py",
        )
    },
    Client {
        // These are the GPUs that both it and Debian's libraries have code for.
        gpus: "gfx942 gfx908 gfx90a gfx1030 gfx1100 gfx1101 gfx1200 gfx1201",
        // CuPy links ROCm's tracer, which Debian lacks, and never calls it here.
        build: "echo 'void roctracer_start() {} void roctracer_stop() {}' |
            cc -x c - -shared -o libroctracer64.so.4",
        suppressions: &[ROCSOLVER, ROCSPARSE],
        variables: "ROCM_HOME=/usr LD_LIBRARY_PATH=.",
        ..python(
            "cupy",
            "cupy-rocm-7-0 pytest",
            "hipcc libhipblas3 libhipfft0 libhiprand1 libhipsparse4 librocsolver0 \
                librocthrust-dev libroctx64-4",
            "tests/clients/test_cupy.py",
        )
    },
    python(
        "pyopencl",
        "pytest",
        "clinfo rocm-opencl-icd python3-pyopencl",
        "tests/clients/test_pyopencl.py",
    ),
    Client {
        variables: "HIP_PATH=/usr/lib/x86_64-linux-gnu/libamdhip64.so \
            COMGR_PATH=/usr/lib/x86_64-linux-gnu/libamd_comgr.so \
            COMGR_3_PATH=/usr/lib/x86_64-linux-gnu/libamd_comgr.so",
        ..python(
            "tinygrad",
            "numpy pytest tinygrad",
            "hipcc rocm-opencl-icd",
            "tests/clients/test_tinygrad.py",
        )
    },
    python("openmm", "openmm openmm-hip-7 pytest", "hipcc", "tests/clients/test_openmm.py"),
    Client {
        gpus: "gfx906 gfx900",
        build: r#"gcc() { gcc-16 -O2 -no-pie -foffload=amdgcn-amdhsa -foffload-options=-lm "$@" -lm \
                -foffload-options=amdgcn-amdhsa=-march=gfx9-generic; }
            gcc -fopenmp "$S/cli/tests/clients/openmp.c" -o openmp
            gcc -fopenacc "$S/cli/tests/clients/openacc.c" -o openacc"#,
        ..client("gcc", "gcc-16-offload-amdgcn", Programs(&["./openmp", "./openacc"]))
    },
    Client {
        build: r#"hipcc -O2 -g "$S/tests/clients/ranks.hip" $(pkg-config --cflags --libs ompi-c)"#,
        variables: "OFFLANE_GPUS=2",
        ..client(
            "mpi",
            "hipcc libopenmpi-dev pkgconf",
            Programs(&["mpiexec.openmpi --allow-run-as-root --oversubscribe -n 2 ./a.out"]),
        )
    },
];
