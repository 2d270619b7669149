//! The clients: what each needs, and which tests show that it works.

pub(super) struct Client {
    pub(super) name: &'static str,
    /// Debian's packages, and then PyPI's.
    pub(super) packages: &'static str,
    pub(super) wheels: &'static str,
    /// A script for the shell, which runs under `offlane run`. `$S` is the root of the workspace.
    pub(super) build: &'static str,
    /// Assignments to variables, for its tests.
    pub(super) variables: &'static str,
    pub(super) tests: Tests,
    /// For findings that follow from the client's source. docs/gpu-clients.md explains each.
    pub(super) suppressions: &'static str,
}

pub(super) enum Tests {
    /// The programs that a pattern names under `/usr/libexec/rocm`, and a filter for their tests.
    GoogleTest { programs: &'static str, filter: &'static str },
    /// A file of the workspace.
    Pytest(&'static str),
    /// Commands that check their own results.
    Programs(&'static [&'static str]),
}

use Tests::*;

const fn client(name: &'static str, packages: &'static str, tests: Tests) -> Client {
    Client { name, packages, wheels: "", build: "", variables: "", tests, suppressions: "" }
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
        suppressions: "barrier: rocblas_*",
        ..client(
            "rocblas",
            "librocblas5-tests",
            GoogleTest {
                programs: "librocblas5-tests/rocblas-test",
                filter: "*quick*-*known_bug*",
            },
        )
    },
    Client {
        suppressions: "race: potf2_*\nrace: getf2_panel_kernel\nrace: stein_kernel\n\
            race: syevj_small_kernel\nbarrier: rocsolver::*",
        ..client(
            "rocsolver",
            "librocsolver0-tests",
            GoogleTest {
                programs: "librocsolver0-tests/rocsolver-test",
                filter: "checkin_lapack/*",
            },
        )
    },
    client(
        "rocfft",
        "librocfft0-tests",
        GoogleTest {
            programs: "librocfft0-tests/rocfft-test",
            filter: "*_1D/accuracy_test.*_len_?_*:*_1D/accuracy_test.*_len_??_*:*_1D/accuracy_test.*_len_???_*-*DISABLED*",
        },
    ),
    Client {
        suppressions: "race: test_rocrand_kernel_scrambled_sobol*",
        ..client(
            "rocrand",
            "librocrand1-tests",
            GoogleTest { programs: "librocrand1-tests/test_rocrand_kernel_*", filter: "*" },
        )
    },
    Client {
        build: r#"hipcc -O2 -g -std=c++17 "$S/cli/tests/clients/rocprim.hip""#,
        ..client(
            "rocprim",
            "hipcc librocprim-dev",
            Programs(&["./a.out reduce", "./a.out scan", "./a.out sort"]),
        )
    },
    python(
        "triton",
        "numpy pytest triton==3.9.*",
        "gcc libamdhip64-dev",
        "python/tests/test_kernels.py",
    ),
    python(
        "triton-torch",
        "pytest triton==3.9.*",
        "gcc libamdhip64-dev python3-torch",
        "tests/clients/test_torch.py",
    ),
    Client {
        // CuPy links ROCm's tracer, which Debian lacks, and never calls it here.
        build: "echo 'void roctracer_start() {} void roctracer_stop() {}' |
            cc -x c - -shared -o libroctracer64.so.4",
        suppressions: "race: getrf_row_permutate\nbarrier: rocsparse::*\nbarrier: rocsolver::*",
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
