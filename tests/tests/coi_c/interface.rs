//! The headers and the libraries' symbols agree.

use std::collections::BTreeSet;

use offlane_tests::{c_compiler, exported_symbols, output_of, prefix};

use crate::files;

/// The functions that the headers in `folders` declare.
fn declared(folders: [&str; 2]) -> BTreeSet<String> {
    let headers = folders.iter().flat_map(|folder| files(prefix().join("include").join(folder)));
    let text: String = headers.map(|header| std::fs::read_to_string(header).unwrap()).collect();
    let starts = text.lines().filter(|line| line.starts_with(char::is_alphabetic));
    let names = starts.filter_map(|line| line.split_once('(')?.0.rsplit([' ', '*']).next());
    names.filter(|name| name.starts_with("COI") && !name.contains('_')).map(Into::into).collect()
}

#[test]
fn each_library_exports_what_its_headers_declare_and_nothing_else() {
    let versioned = |name: String| match name.starts_with("COIProcessLoadLibraryFrom") {
        true => vec![format!("{name}@COI_1.0"), format!("{name}@@COI_2.0")],
        false => vec![format!("{name}@@COI_1.0")],
    };
    for (library, folder) in [("libcoi_host.so.0", "source"), ("libcoi_device.so.0", "sink")] {
        assert_eq!(
            exported_symbols(library),
            declared([folder, "common"]).into_iter().flat_map(versioned).collect()
        );
    }
}

#[test]
fn each_header_stands_alone_in_old_c_under_both_paths() {
    for header in ["common", "source", "sink"]
        .iter()
        .flat_map(|folder| files(prefix().join("include").join(folder)))
    {
        let name = header.strip_prefix(prefix().join("include")).unwrap().display();
        let mut compiler = c_compiler("/dev/null".as_ref());
        compiler.args(["-std=c99", "-pedantic", "-fsyntax-only", "coi/base.c"]);
        output_of(compiler.args([
            "-include",
            &format!("intel-coi/{name}"),
            "-include",
            &name.to_string(),
        ]));
    }
}
