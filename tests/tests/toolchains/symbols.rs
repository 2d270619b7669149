//! Each C library exports just what its `symbols.txt` lists. A line that has been released stays for good.

use std::collections::BTreeSet;
use std::process::Command;

use offlane_tests::{output_of, prefix};

/// Each library, with its crate's folder.
const LIBRARIES: [(&str, &str); 8] = [
    ("libcoi_host.so", "coi/capi/host"),
    ("libcoi_device.so", "coi/capi/device"),
    ("libmyo-client.so", "myo-shim/capi/client"),
    ("libmyo-service.so", "myo-shim/capi/service"),
    ("libatmi_runtime.so", "atmi/capi"),
    ("gpu/libhsa-runtime64.so", "gpu-emu/capi"),
    ("mpi/libofflane-mpi.so", "mpi-accel/preload"),
    ("openmp/libofflane-openmp.so", "offload-engine/openmp"),
];

#[test]
fn each_library_exports_its_committed_list() {
    for (library, folder) in LIBRARIES {
        let mut nm = Command::new("nm");
        nm.args(["--dynamic", "--defined-only", "--just-symbols"]);
        let exported = output_of(nm.arg(prefix().join("lib").join(library)));
        let list = format!("{}/../{folder}/symbols.txt", env!("CARGO_MANIFEST_DIR"));
        let listed = std::fs::read_to_string(&list).unwrap();
        let [exported, listed] = [&exported, &listed]
            .map(|it| BTreeSet::from_iter(it.lines().filter(|it| !it.contains("OFFLANE_PRIVATE"))));
        let odd = Vec::from_iter(exported.symmetric_difference(&listed));
        assert!(odd.is_empty(), "{library} and {list} differ in {odd:?}");
    }
}
