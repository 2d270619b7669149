//! Each C library exports just what its `symbols.txt` lists. A line that has been released stays for good.

use offlane_tests::exported_symbols;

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
        let exported = exported_symbols(library);
        let list = format!("{}/../{folder}/symbols.txt", env!("CARGO_MANIFEST_DIR"));
        let listed = std::fs::read_to_string(&list).unwrap();
        let listed = listed.lines().map(String::from).collect();
        let odd = Vec::from_iter(exported.symmetric_difference(&listed));
        assert!(odd.is_empty(), "{library} and {list} differ in {odd:?}");
    }
}
