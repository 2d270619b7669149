//! From the addresses of another process to functions and source lines.

use std::collections::HashMap;
use std::path::PathBuf;

use crate::debug_info::DebugInfo;
use crate::{AddressSpace, Frame};

/// The frames at `addresses`, innermost first, with inlined functions spelled out.
///
/// Each address must lie inside an instruction: subtract one from a return address.
pub fn symbolise(space: &AddressSpace, addresses: &[u64]) -> Vec<Frame> {
    // The addresses in each file, by their place in the list and their offset in the file.
    let mut files = HashMap::<PathBuf, Vec<(usize, u64)>>::new();
    let mut frames = Vec::new();
    for (index, &address) in addresses.iter().enumerate() {
        let mapping = space.find(address);
        let module = mapping.map(|it| it.module_name());
        frames.push(vec![Frame { address, module, ..Frame::default() }]);
        if let Some(mapping) = mapping
            && let Some(path) = space.source(mapping)
            && let Some(offset) =
                (address - mapping.addresses.start).checked_add(mapping.file_offset)
        {
            files.entry(path).or_default().push((index, offset));
        }
    }
    for (path, offsets) in files {
        DebugInfo::of_file(&path, |info| {
            for (index, offset) in offsets {
                let Some(in_file) = info.address_of_offset(offset) else { continue };
                let Frame { address, module, .. } = frames[index].remove(0);
                let placed = |frame| Frame { address, module: module.clone(), ..frame };
                frames[index] = info.locate(in_file).into_iter().map(placed).collect();
            }
        });
    }
    frames.concat()
}

#[test]
fn finds_a_function_of_this_process() {
    let space = AddressSpace::of_this_process();
    let frames = symbolise(&space, &[symbolise as *const () as u64, 8]);
    let [.., found, unknown] = &frames[..] else { panic!("{frames:?}") };
    assert_eq!(found.function.as_deref(), Some("offlane_report::symbolise::symbolise"));
    assert!(found.file.as_ref().unwrap().ends_with("symbolise.rs") && found.line.is_some());
    assert_eq!(unknown, &Frame { address: 8, ..Frame::default() });
}

#[test]
fn an_inlined_function_is_found_wherever_the_compiler_has_put_the_debug_information() {
    let folder = tempfile::tempdir().unwrap();
    let source = "volatile int count;\n\
                  static inline __attribute__((always_inline)) void inner(void) { count = 1; }\n\
                  void outer(void) { inner(); }\n";
    std::fs::write(folder.path().join("a.c"), source).unwrap();
    for option in ["-g", "-gz", "-gsplit-dwarf"] {
        let mut compile = std::process::Command::new("cc");
        compile.args(["-g", option, "-O1", "-shared", "-fPIC", "a.c", "-o", "a.so"]);
        assert!(compile.current_dir(&folder).status().unwrap().success());
        let is_found = DebugInfo::of_file(&folder.path().join("a.so"), |info| {
            let functions = info.symbols(object::SymbolKind::Text);
            let (outer, _) = functions.iter().find(|(_, name)| *name == "outer").unwrap();
            outer.clone().any(|address| {
                let frames = info.locate(address).into_iter().map(|it| (it.function, it.line));
                frames.eq([(Some("inner".into()), Some(2)), (Some("outer".into()), Some(3))])
            })
        });
        assert!(is_found, "with {option}");
    }
}
