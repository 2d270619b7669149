//! `hsa-sys` against Debian's HSA: its headers, and its runtime on a machine with no GPU.
//!
//! The Rust declarations are turned into C++ assertions, so none can be left out.

use std::collections::HashMap;
use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use offlane_hsa::Runtime;
use offlane_tests::{assert_contains, assert_fails};
use quote::ToTokens;
use syn::{GenericArgument, Item, PathArguments, ReturnType, Type};

/// `Shape` forgets what `hsa-sys` does not tell apart: an enumeration from its integer, and the
/// layout of a shared image from `void`.
const PRELUDE: &str = r"
#include <cstddef>
#include <type_traits>
#include <hsa/hsa_ext_amd.h>
#include <hsa/hsa_ven_amd_loader.h>
#include <hsa/amd_hsa_signal.h>
using u8 = uint8_t; using u16 = uint16_t; using u32 = uint32_t; using u64 = uint64_t;
using i32 = int32_t; using i64 = int64_t; using usize = size_t;
using c_char = char; using c_int = int; using c_void = void;
template <class T> using Id = T;
template <class T> struct Of { using type = std::conditional_t<std::is_enum_v<T>, u32, T>; };
template <class T> using Shape = typename Of<std::remove_volatile_t<T>>::type;
template <class T> struct Of<T*> { using type = Shape<T>*; };
template <class T> struct Of<const T> { using type = const Shape<T>; };
template <class R, class... A> struct Of<R(A...)> { using type = Shape<R>(Shape<A>...); };
#define OPAQUE(T) template <> struct Of<T> { using type = void; };
OPAQUE(hsa_amd_image_descriptor_t)
#define SAME(c, ...) static_assert(std::is_same_v<Shape<decltype(c)>, __VA_ARGS__>, #c);
";

/// Guards what only newer headers declare. `CPATH` can name the `hsa*.h` of ROCm 7.2, beside Debian's
/// `amd_hsa_*.h`, since the reserved fields of a queue have changed.
const IF_ROCM_7: &str = "#if HSA_AMD_INTERFACE_VERSION_MINOR >= 15";

/// The C spelling of a field.
fn c_field<'a>(structure: &str, field: &'a str) -> &'a str {
    match field {
        "kind" if structure != "amd_signal_t" => "type",
        "amd_format" => "AmdFormat",
        "agent_base_address" => "agentBaseAddress",
        "host_base_address" => "hostBaseAddress",
        "size_in_bytes" => "sizeInBytes",
        "user_data" => "userData",
        "agent_owner" => "agentOwner",
        "hdp_mem_flush_cntl" => "HDP_MEM_FLUSH_CNTL",
        "hdp_reg_flush_cntl" => "HDP_REG_FLUSH_CNTL",
        _ => field,
    }
}

#[derive(Default)]
struct Translator {
    aliases: HashMap<String, Type>,
}

impl Translator {
    fn c_type(&self, rust: &Type) -> String {
        match rust {
            Type::Ptr(it) => {
                let is_const = it.to_token_stream().to_string().starts_with("* const");
                format!("{} {}*", self.c_type(&it.elem), if is_const { "const" } else { "" })
            }
            Type::Array(it) => {
                format!("Id<{}[{}]>", self.c_type(&it.elem), it.len.to_token_stream())
            }
            Type::FnPtr(it) => {
                let inputs: Vec<_> = it.inputs.iter().map(|input| self.c_type(&input.ty)).collect();
                let output = match &it.output {
                    ReturnType::Default => "void".into(),
                    ReturnType::Type(_, output) => self.c_type(output),
                };
                format!("Id<{output}({})>*", inputs.join(", "))
            }
            Type::Path(it) => match &it.path.segments[0].arguments {
                // An `Option` of a function.
                PathArguments::AngleBracketed(it) => match &it.args[0] {
                    GenericArgument::Type(function) => self.c_type(function),
                    _ => unreachable!(),
                },
                _ => {
                    let name = it.to_token_stream().to_string();
                    self.aliases.get(&name).map_or(name, |meaning| self.c_type(meaning))
                }
            },
            _ => panic!("no C for {}", rust.to_token_stream()),
        }
    }

    fn assertions(&self, item: &Item) -> String {
        match item {
            Item::Const(it) => {
                let (name, value) = (&it.ident, it.expr.to_token_stream());
                format!("static_assert({name} == {}({value}), \"{name}\");\n", self.c_type(&it.ty))
            }
            Item::Struct(it) => {
                let (name, mut fields, mut checks) =
                    (it.ident.to_string(), String::new(), String::new());
                for field in &it.fields {
                    let rust = field.ident.as_ref().unwrap().to_string();
                    let (c, kind) = (c_field(&name, &rust), self.c_type(&field.ty));
                    write!(fields, "{kind} {c}; ").unwrap();
                    writeln!(checks, "SAME({name}::{c}, {kind})").unwrap();
                    writeln!(
                        checks,
                        "static_assert(offsetof({name}, {c}) == offsetof(rust_{name}, {c}));"
                    )
                    .unwrap();
                }
                let is_aligned = it.to_token_stream().to_string().contains("align (64)");
                let alignment = if is_aligned { "alignas(64)" } else { "" };
                format!(
                    "struct {alignment} rust_{name} {{ {fields} }};\n{checks}\
                     static_assert(sizeof({name}) == sizeof(rust_{name}));\n\
                     static_assert(alignof({name}) == alignof(rust_{name}));\n"
                )
            }
            _ => String::new(),
        }
    }
}

macro_rules! signatures {
    ($(fn $name:ident $parameters:tt $(-> $result:ty)? $(, also [$($alias:ident,)*])?;)*) => {
        [$((
            &[stringify!($name), $($(stringify!($alias),)*)?][..],
            stringify!(fn $parameters $(-> $result)?),
        ),)*]
    };
}

/// C++ that compiles only if the headers agree with the crate.
fn assertions() -> String {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../hsa-sys/src");
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> = paths
        .filter(|path| !path.ends_with("api.rs"))
        .map(|path| (syn::parse_file(&std::fs::read_to_string(&path).unwrap()).unwrap(), path))
        .collect();
    let mut translator = Translator::default();
    for item in files.iter().flat_map(|(file, _)| &file.items) {
        if let Item::Type(alias) = item {
            translator.aliases.insert(alias.ident.to_string(), (*alias.ty).clone());
        }
    }
    let mut source = String::from(PRELUDE);
    for (file, path) in &files {
        let is_new = path.ends_with("rocm6.rs") || path.ends_with("rocm7.rs");
        let guard = if is_new { IF_ROCM_7 } else { "#if 1" };
        let checks: String = file.items.iter().map(|item| translator.assertions(item)).collect();
        writeln!(source, "{guard}\n{checks}#endif").unwrap();
    }
    let debian = ["hsa", "hsa_ext_amd", "hsa_ext_image"]
        .map(|name| std::fs::read_to_string(format!("/usr/include/hsa/{name}.h")).unwrap())
        .concat();
    for (names, signature) in offlane_hsa::sys::functions!(signatures) {
        let kind = translator.c_type(&syn::parse_str(signature).unwrap());
        for name in names {
            let may_be_new = name.starts_with("hsa_amd_") || name.ends_with("_v2");
            let is_new = may_be_new && !debian.contains(&format!("{name}("));
            let guard = if is_new { IF_ROCM_7 } else { "#if 1" };
            writeln!(source, "{guard}\nSAME(&{name}, {kind})\n#endif").unwrap();
        }
    }
    source
}

/// What the compiler has against `source`.
fn objections(source: &str) -> String {
    let file = tempfile::NamedTempFile::with_suffix(".cpp").unwrap();
    std::fs::write(&file, source).unwrap();
    let mut compiler = Command::new("c++");
    let output = compiler.args(["-std=c++17", "-w", "-fsyntax-only"]).arg(file.path()).output();
    String::from_utf8(output.unwrap().stderr).unwrap()
}

#[test]
fn every_constant_layout_and_signature_is_that_of_the_headers() {
    let source = assertions();
    assert_eq!(objections(&source), "");
    let spoilt = source
        .replace("u32(0xA002)", "u32(0xA003)")
        .replace("u32 event_id; u32 reserved1;", "u32 reserved1; u32 event_id;")
        .replace("SAME(&hsa_signal_add_relaxed, Id<void(", "SAME(&hsa_signal_add_relaxed, Id<i64(");
    assert_contains(objections(&spoilt), &["COMPUTE_UNIT_COUNT", "event_id", "add_relaxed"]);
}

#[test]
fn amds_runtime_says_that_there_is_no_gpu() {
    let opened = Runtime::system();
    if Path::new("/dev/kfd").exists() {
        assert!(!opened.unwrap().agents().unwrap().is_empty());
    } else {
        assert_fails(opened, &["no AMD GPU", "/dev/kfd", "use the emulated runtime"]);
    }
}
