//! The house rules that a compiler cannot check.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use cargo_metadata::{DependencyKind, Metadata, MetadataCommand};

/// What each library may depend on, besides `support/*`.
const LAYERS: &[(&str, &[&str])] = &[
    ("offlane-coi", &[]),
    ("offlane-coi-common", &["offlane-coi"]),
    ("offlane-coi-host", &["offlane-coi", "offlane-coi-common"]),
    ("offlane-coi-device", &["offlane-coi", "offlane-coi-common"]),
    ("target-main", &["offlane-coi"]),
    ("offlane-macros", &[]),
    ("offload-engine", &["offlane-coi", "target-main", "offlane-macros"]),
    ("offlane-openmp", &["offlane-coi", "offload-engine"]),
    ("offlane-myo-macros", &[]),
    ("myo-shim", &["offload-engine", "offlane-myo-macros"]),
    ("offlane-myo-common", &["myo-shim"]),
    ("offlane-myo-client", &["myo-shim", "offlane-myo-common"]),
    ("offlane-myo-service", &["myo-shim", "offlane-myo-common"]),
    ("mpi-accel", &[]),
    ("offlane-mpi-preload", &["mpi-accel"]),
    ("hsa-sys", &[]),
    ("offlane-hsa", &["hsa-sys"]),
    ("atmi", &["offlane-hsa", "offlane-code-object", "offlane-gpu-runtime"]),
    ("offlane-atmi-runtime", &["atmi"]),
    ("offlane-arch", &[]),
    ("offlane-settings", &["offlane-arch"]),
    ("offlane-code-object", &["offlane-arch"]),
    ("offlane-isa", &["offlane-arch"]),
    ("offlane-check", &["offlane-arch", "offlane-isa"]),
    ("offlane-profile", &["offlane-arch", "offlane-isa"]),
    (
        "offlane-gpu-runtime",
        &[
            "offlane-arch",
            "offlane-isa",
            "offlane-check",
            "offlane-profile",
            "hsa-sys",
            "offlane-code-object",
        ],
    ),
    ("offlane-gpu-capi", &["offlane-gpu-runtime", "hsa-sys", "offlane-code-object"]),
];

fn workspace() -> Metadata {
    MetadataCommand::new().no_deps().exec().unwrap()
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let kept = paths.filter(|path| !path.ends_with("target") && !path.ends_with(".git"));
    let files = kept.flat_map(|path| if path.is_dir() { rust_files(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

#[test]
fn dependencies_point_down_the_layers() {
    let workspace = workspace();
    let support = workspace.workspace_root.join("support");
    // What is never published is a leaf, and may use what it needs.
    for package in workspace.packages.iter().filter(|package| package.publish.is_none()) {
        let name = package.name.as_str();
        let allowed = match LAYERS.iter().find(|(layer, _)| *layer == name) {
            Some((_, allowed)) => *allowed,
            None if package.manifest_path.starts_with(&support) => &[],
            None => panic!("{name} has no place among the layers"),
        };
        for dependency in
            package.dependencies.iter().filter(|it| it.kind != DependencyKind::Development)
        {
            let below = dependency.path.as_ref().is_none_or(|path| path.starts_with(&support));
            assert!(
                below || allowed.contains(&dependency.name.as_str()),
                "{name} may not use {}",
                dependency.name
            );
        }
    }
}

fn has_tests(source: &str) -> bool {
    source.lines().any(|line| line.trim_start().starts_with("#[test]"))
}

#[test]
fn no_test_hides_in_a_target_whose_tests_are_never_built() {
    let sources = ["\n#[test]\nfn a() {}", "mod a {\n        #[test]", "//! No `#[test]` here."];
    assert_eq!(sources.map(has_tests), [true, true, false]);
    for target in workspace().packages.iter().flat_map(|package| &package.targets) {
        let root = target.src_path.as_std_path();
        let owns_folder = root.ends_with("src/lib.rs") || root.ends_with("src/main.rs");
        let files =
            if owns_folder { rust_files(root.parent().unwrap()) } else { vec![root.into()] };
        for path in files.iter().filter(|_| !target.test) {
            let text = std::fs::read_to_string(path).unwrap();
            assert!(
                !has_tests(&text),
                "{} has tests, so remove its `test = false`",
                path.display()
            );
        }
    }
}

#[test]
fn our_crates_depend_on_exact_versions_of_each_other() {
    for package in workspace().packages.iter().filter(|package| package.publish.is_none()) {
        let ours = package.dependencies.iter().filter(|it| it.path.is_some());
        for dependency in ours.filter(|it| it.kind != DependencyKind::Development) {
            let (name, exact) = (&package.name, format!("={}", package.version));
            assert_eq!(dependency.req.to_string(), exact, "{name} uses {}", dependency.name);
        }
    }
}

#[test]
fn files_state_their_purpose_stay_short_and_export_c_symbols_only_from_c_libraries() {
    let root = workspace().workspace_root;
    let files = rust_files(root.as_std_path());
    assert!(files.iter().any(|path| path.ends_with("coi/src/lib.rs")));
    let export = ["unsafe(no_", "mangle)"].concat();
    for path in files {
        let is_c_library =
            path.strip_prefix(&root).unwrap().iter().any(|part| {
                ["audit", "capi", "openmp", "preload"].iter().any(|name| part == *name)
            });
        let (text, path) = (std::fs::read_to_string(&path).unwrap(), path.display());
        assert!(text.starts_with("//!"), "{path} does not open with its purpose");
        assert!(text.lines().count() < 800, "{path} needs splitting");
        assert!(
            is_c_library || !text.contains(&export),
            "{path} exports a symbol, which would leak into its users"
        );
    }
}

/// The path of each name that `tree` imports into the module at `path`.
fn imported(tree: &syn::UseTree, mut path: Vec<String>) -> Vec<Vec<String>> {
    let (name, rest) = match tree {
        syn::UseTree::Group(group) => {
            return group.items.iter().flat_map(|it| imported(it, path.clone())).collect();
        }
        syn::UseTree::Glob(_) => return vec![path],
        syn::UseTree::Name(it) => (&it.ident, None),
        syn::UseTree::Rename(it) => (&it.ident, None),
        syn::UseTree::Path(it) => (&it.ident, Some(&it.tree)),
    };
    match name.to_string().as_str() {
        "crate" => path.clear(),
        "super" => _ = path.pop(),
        "self" => {}
        name => path.push(name.into()),
    }
    rest.map_or_else(|| vec![path.clone()], |rest| imported(rest, path.clone()))
}

/// The modules under `source` that lie in a circle of imports, or lead to one. A folder counts as one
/// module for those outside it, and its own file as the module `mod` for those within.
fn circular_modules(source: &Path) -> Vec<String> {
    let module = |file: &Path| -> Vec<String> {
        let file = file.strip_prefix(source).unwrap().with_extension("");
        let parts = file.iter().map(|part| part.to_str().unwrap().to_owned());
        parts.filter(|part| part != "mod" && part != "lib").collect()
    };
    let modules = BTreeMap::from_iter(rust_files(source).into_iter().map(|it| (module(&it), it)));
    let mut imports = BTreeMap::<_, BTreeSet<_>>::new();
    for (from, file) in &modules {
        let items = syn::parse_file(&std::fs::read_to_string(file).unwrap()).unwrap().items;
        let uses =
            items.iter().filter_map(|it| if let syn::Item::Use(it) = it { Some(it) } else { None });
        for mut to in uses.flat_map(|it| imported(&it.tree, from.clone())) {
            while !modules.contains_key(&to) {
                to.pop();
            }
            let common = from.iter().zip(&to).take_while(|(ours, theirs)| ours == theirs).count();
            let sibling = |path: &[String]| [path, &["mod".into()]].concat()[..=common].join("::");
            if to != *from {
                imports.entry(sibling(from)).or_default().insert(sibling(&to));
            }
        }
    }
    let is_free =
        |all: &BTreeMap<_, _>, to: &BTreeSet<_>| to.iter().all(|it| !all.contains_key(it));
    while let Some((free, _)) = imports.iter().find(|(_, to)| is_free(&imports, to)) {
        imports.remove(&free.clone());
    }
    imports.into_keys().collect()
}

#[test]
fn the_top_modules_of_the_openmp_library_import_in_no_circle() {
    let source = workspace().workspace_root.join("offload-engine/openmp/src");
    let circular = circular_modules(source.as_std_path());
    assert_eq!(Vec::from_iter(circular.iter().filter(|it| !it.contains("::"))), [""; 0]);
}

#[test]
fn the_modules_of_the_emulator_import_in_no_circle() {
    let emulator = workspace().workspace_root.join("gpu-emu");
    for folder in ["arch/src", "isa/src"] {
        assert_eq!(circular_modules(emulator.join(folder).as_std_path()), [""; 0], "in {folder}");
    }
    let circle = tempfile::tempdir().unwrap();
    for (file, text) in
        [("lib.rs", ""), ("a.rs", "use crate::b::B;"), ("b.rs", "use super::{a::A};")]
    {
        std::fs::write(circle.path().join(file), text).unwrap();
    }
    assert_eq!(circular_modules(circle.path()), ["a", "b"]);
}
