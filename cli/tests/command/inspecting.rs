//! `offlane inspect`, against llvm-readelf and llvm-objdump.

use std::io::Write;
use std::process::Command;

use offlane_tests::code_objects::{ROCRAND, assembly, objdump, opencl, sample};
use offlane_tests::{assert_contains, output_of};
use serde_json::{Map, Value, json};
use tempfile::NamedTempFile;

use crate::{OFFLANE, assert_ends, offlane};

/// Our name for each key, with LLVM's in MessagePack and in YAML.
const KERNEL_KEYS: [[&str; 3]; 15] = [
    ["name", ".name", "Name"],
    ["symbol", ".symbol", ""],
    ["kernarg_size", ".kernarg_segment_size", "KernargSegmentSize"],
    ["kernarg_alignment", ".kernarg_segment_align", "KernargSegmentAlign"],
    ["group_segment_size", ".group_segment_fixed_size", "GroupSegmentFixedSize"],
    ["private_segment_size", ".private_segment_fixed_size", "PrivateSegmentFixedSize"],
    ["uses_dynamic_stack", ".uses_dynamic_stack", "IsDynamicCallStack"],
    ["wavefront_size", ".wavefront_size", "WavefrontSize"],
    ["sgpr_count", ".sgpr_count", "NumSGPRs"],
    ["vgpr_count", ".vgpr_count", "NumVGPRs"],
    ["agpr_count", ".agpr_count", ""],
    ["sgpr_spill_count", ".sgpr_spill_count", "NumSpilledSGPRs"],
    ["vgpr_spill_count", ".vgpr_spill_count", "NumSpilledVGPRs"],
    ["max_workgroup_size", ".max_flat_workgroup_size", "MaxFlatWorkGroupSize"],
    ["required_workgroup_size", ".reqd_workgroup_size", "ReqdWorkGroupSize"],
];
const ARGUMENT_KEYS: [[&str; 3]; 6] = [
    ["offset", ".offset", ""],
    ["size", ".size", "Size"],
    ["kind", ".value_kind", ""],
    ["name", ".name", "Name"],
    ["type_name", ".type_name", "TypeName"],
    ["pointee_alignment", ".pointee_align", "PointeeAlign"],
];

fn file(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file
}

fn inspected(bytes: &[u8], flags: &[&str]) -> Vec<Value> {
    let output = output_of(offlane(&["inspect", "--json"]).args(flags).arg(file(bytes).path()));
    items(&serde_json::from_str::<Value>(&output).unwrap()["code_objects"]).to_vec()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Every key of `theirs` has the same value in `ours`, and we have no unknown key that they lack.
#[track_caller]
fn assert_same(ours: &Value, theirs: &Map<String, Value>, names: &[[&str; 3]]) {
    let mut other = Map::new();
    for (key, value) in theirs {
        match names.iter().find(|row| row[1..].contains(&&**key)) {
            Some([name, ..]) => assert_eq!(&ours[name], value, "{key} in {ours}"),
            None => drop(other.insert(key.clone(), value.clone())),
        }
    }
    assert_eq!(ours["other"].as_object().cloned().unwrap_or_default(), other);
}

/// Returns the rest of the metadata.
fn assert_agrees_with_readelf(ours: &Value, bytes: &[u8]) -> Value {
    let notes = output_of(Command::new("llvm-readelf-19").arg("--notes").arg(file(bytes).path()));
    let yaml = notes.split_once("---\n").unwrap().1.split_once("\n...").unwrap().0;
    let mut theirs: Map<_, _> = serde_yaml::from_str(&yaml.replace("!str ", "")).unwrap();
    let kernels = theirs.remove("amdhsa.kernels").or(theirs.remove("Kernels")).unwrap();
    assert_eq!(items(&ours["kernels"]).len(), items(&kernels).len());
    for (ours, theirs) in items(&ours["kernels"]).iter().zip(items(&kernels)) {
        let mut theirs = theirs.as_object().unwrap().clone();
        for group in ["Attrs", "CodeProps"].map(|key| theirs.remove(key)).into_iter().flatten() {
            theirs.extend(group.as_object().unwrap().clone());
        }
        theirs.remove("SymbolName");
        let arguments = theirs.remove(".args").or(theirs.remove("Args")).unwrap_or_default();
        assert_same(ours, &theirs, &KERNEL_KEYS);
        assert_eq!(items(&ours["args"]).len(), items(&arguments).len());
        for (ours, theirs) in items(&ours["args"]).iter().zip(items(&arguments)) {
            let mut theirs = theirs.as_object().unwrap().clone();
            theirs.retain(|key, _| key != "Align" && key != "ValueKind");
            assert_same(ours, &theirs, &ARGUMENT_KEYS);
        }
    }
    assert_same(ours, &theirs, &[]);
    theirs.into()
}

#[test]
fn every_version_agrees_with_llvm_readelf() {
    let layouts = [2, 3, 4, 5, 6].map(|version| {
        let [object] = &inspected(sample(version), &[])[..] else { panic!("not one object") };
        assert_eq!((&object["target"], &object["version"]), (&json!("gfx906"), &json!(version)));
        assert_agrees_with_readelf(object, sample(version));
        let arguments = items(&object["kernels"][0]["args"]).iter();
        arguments.map(|it| json!([it["offset"], it["size"], it["kind"]])).collect::<Vec<_>>()
    });
    // Version 2 has no offsets and spells its kinds otherwise, so version 3 is its oracle for those.
    assert_eq!((&layouts[0], layouts[0].len()), (&layouts[1], 14));
}

#[test]
fn all_of_rocrand_agrees_with_llvm_readelf() {
    let library = std::fs::read(ROCRAND).unwrap();
    let objects = inspected(&library, &[]);
    let labels = memchr::memmem::find_iter(&library, b"hipv4-amdgcn-amd-amdhsa--gfx").count();
    assert_eq!((objects.len(), labels), (7, 7));
    for object in objects {
        let [offset, size] = ["offset", "size"].map(|key| object[key].as_u64().unwrap() as usize);
        let rest = assert_agrees_with_readelf(&object, &library[offset..][..size]);
        let target = format!("amdgcn-amd-amdhsa--{}", object["target"].as_str().unwrap());
        assert_eq!((&rest["amdhsa.target"], items(&object["kernels"]).len()), (&json!(target), 80));
    }
}

#[test]
fn the_table_shows_kernels_arguments_and_variables() {
    let table = output_of(offlane(&["inspect"]).arg(file(sample(5)).path()));
    let words = table.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_contains(
        words,
        &[
            "gfx906: code object version 5, 2 kernels",
            "kernel mixed symbol mixed.kd",
            "group 20, private 0",
            "exactly 64 x 1 x 1",
            "24 4 dynamic_shared_pointer double* doubles (aligned to 8",
            "64 4 hidden_block_count_x",
            "4 read-write exported counter",
        ],
    );
}

#[test]
fn every_version_is_disassembled_as_llvm_objdump_does() {
    for version in [2, 4, 6] {
        let ours = &inspected(sample(version), &["--disassemble"])[0];
        let theirs: Vec<_> =
            objdump(sample(version)).map(|it| json!([it.address, it.text])).collect();
        assert_eq!(items(&ours["functions"]).len(), items(&ours["kernels"]).len());
        for (function, kernel) in items(&ours["functions"]).iter().zip(items(&ours["kernels"])) {
            let lines = items(&function["instructions"]);
            assert_eq!(lines[0]["address"], kernel["descriptor"]["entry"]);
            assert_eq!(lines[lines.len() - 1]["text"], "s_endpgm");
            let lines: Vec<_> = lines.iter().map(|it| json!([it["address"], it["text"]])).collect();
            assert!(theirs.windows(lines.len()).any(|it| it == lines), "{lines:?}");
        }
    }
}

#[test]
fn a_listing_shows_branches_and_goes_on_after_what_is_no_instruction() {
    let source = ".type f, @function\nf: v_mov_b32 v0, 0x1234\n.long -1\ns_branch f\n.byte 1, 2";
    let bytes = assembly(source, |it| it);
    let start = objdump(&bytes).next().unwrap().address;
    let table = output_of(offlane(&["inspect", "--disassemble"]).arg(file(&bytes).path()));
    let expected = format!(
        "code of f {start:#x} 7e0002ff 00001234 v_mov_b32_e32 v0, 0x1234 \
         {:#x} ffffffff error: the bytes ff ff ff ff are no instruction of gfx906 \
         {:#x} bf82fffc s_branch 65532 // to {start:#x} \
         {:#x} 0201 error: the bytes 01 02 are an instruction that is cut short",
        start + 8,
        start + 12,
        start + 16,
    );
    assert_contains(table.split_whitespace().collect::<Vec<_>>().join(" "), &[&expected]);
    let lines = &inspected(&bytes, &["--disassemble"])[0]["functions"][0]["instructions"];
    assert_eq!((&lines[1]["text"], &lines[2]["branch_target"]), (&Value::Null, &json!(start)));
    assert_contains(&lines[1]["error"], &["no instruction"]);

    let other = file(&assembly("s_endpgm", |it| it.architecture("gfx1010")));
    let said = ["for gfx1010, use llvm-objdump"];
    assert_ends(offlane(&["inspect", "--disassemble"]).arg(other.path()), 0, &said);
}

#[test]
fn a_name_stays_text() {
    let bytes = opencl("__kernel void AAAAAA(void) {}", |it| it);
    let mut evil = bytes.clone();
    memchr::memmem::find_iter(&bytes, "AAAAAA")
        .for_each(|at| evil[at..][..6].copy_from_slice(b"\x1b[2J\"\n"));
    assert_eq!(inspected(&evil, &[])[0]["kernels"][0]["name"], "\x1b[2J\"\n");
    assert_contains(
        output_of(offlane(&["inspect"]).arg(file(&evil).path())),
        &[r#"kernel \u{1b}[2J"\n"#],
    );
}

#[test]
fn it_reads_from_a_pipe_writes_to_head_and_goes_on_past_other_processors() {
    let line = r#"set -o pipefail; cat "$1" | "$0" inspect - | head -n 3000"#;
    let output = Command::new("bash").args(["-c", line, OFFLANE, ROCRAND]).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{said}");
    assert_contains(
        String::from_utf8_lossy(&output.stdout),
        &["gfx803: ", "kernel void rocrand_host::"],
    );
}

#[test]
fn spirv_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let source = "struct dim3 { unsigned x, y, z; };
        extern \"C\" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
        __attribute__((global)) void set(int *cell) { *cell = 1; }";
    std::fs::write(folder.path().join("set.hip"), source).unwrap();
    let line = "-nogpulib -nogpuinc -O1 -c set.hip --offload-arch=amdgcnspirv -use-spirv-backend";
    for flag in ["", "--offload-compress"] {
        let line = format!("{} {line} {flag}", offlane_tests::clang_22());
        output_of(Command::new("sh").args(["-c", &line]).current_dir(&folder));
        assert_ends(offlane(&["inspect", "set.o"]).current_dir(&folder), 0, &["holds SPIR-V"]);
    }
}

#[test]
fn bad_input_gets_a_reason_and_the_rest_is_still_shown() {
    for (path, code, said) in [
        ("/absent", 125, "cannot read /absent: No such file"),
        ("/", 125, "Is a directory"),
        ("/dev/null", 125, "it is empty"),
        ("/dev/zero", 125, "this is not a code object"),
        (OFFLANE, 0, "holds no AMDGPU code"),
    ] {
        assert_ends(&mut offlane(&["inspect", path]), code, &[said]);
    }
    assert!(inspected(&std::fs::read("/bin/sh").unwrap(), &[]).is_empty());

    let mut library = std::fs::read(ROCRAND).unwrap();
    let note = memchr::memmem::find(&library, b"amdhsa.kernels").unwrap();
    library[note + 14..][..100].fill(0x91);
    let output = offlane(&["inspect", "--json"]).arg(file(&library).path()).output().unwrap();
    let rest: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), items(&rest["code_objects"]).len()), (Some(125), 6));
    let offset = format!("at offset {:#x}", note + 14 + 31);
    assert_contains(
        String::from_utf8_lossy(&output.stderr),
        &[&offset, "nested more than 32 deep"],
    );
}
