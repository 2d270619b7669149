//! One code object as JSON. Fields may be added to this, but never changed.

#![allow(non_camel_case_types, reason = "`object!` names the type of each field after its key")]

use std::fmt::Display;
use std::io::{self, Write};

use offlane_arch::Target;
use offlane_code_object::{Argument, Function, Kernel, Map, SymbolKind};
use offlane_report::demangle;
use serde::{Serialize, Serializer};

use super::Entry;
use super::listing::{self, DisassemblyLine};

/// A JSON object that is written as it is walked, with no tree in between.
macro_rules! object {
    ($($key:ident: $value:expr),* $(,)?) => {{
        #[derive(Serialize)]
        struct Object<$($key),*> { $($key: $key),* }
        Object { $($key: $value),* }
    }};
}

/// A JSON array of what the function's iterator gives.
struct Array<F>(F);

impl<F: Fn() -> I, I: IntoIterator<Item: Serialize>> Serialize for Array<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

/// A JSON string of what the value displays as.
struct Text<T>(T);

impl<T: Display> Serialize for Text<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

pub(super) fn write(out: impl Write, entry: &Entry<'_>) -> io::Result<()> {
    let Entry { found, object, instruction_set } = *entry;
    let target = object.target();
    let undefined = || object.symbols().iter().filter(|it| it.kind == SymbolKind::Undefined);
    let json = object! {
        target: target.to_string(),
        version: object.version(),
        processor: target.processor(),
        features: object! { sramecc: target.sramecc(), xnack: target.xnack() },
        container: entry.container().map(|(word, _)| word),
        offset: found.offset(),
        size: found.bytes().len(),
        kernels: Array(|| object.kernels().iter().map(kernel)),
        variables: Array(|| object.variables().map(|it| object! {
            name: it.name,
            address: it.address,
            size: it.size,
            writable: it.writable,
            exported: it.exported,
        })),
        undefined: Array(|| undefined().map(|symbol| symbol.name)),
        printf: Array(|| object.printf_formats().iter().map(|it| object! {
            id: it.id,
            argument_sizes: &it.argument_sizes,
            format: &it.format,
        })),
        other: object.other_metadata(),
        functions: instruction_set.map(|target| {
            Array(move || object.functions().into_iter().map(move |it| function(it, target)))
        }),
    };
    Ok(serde_json::to_writer(out, &json)?)
}

fn kernel(kernel: &Kernel) -> impl Serialize {
    let descriptor = &kernel.descriptor;
    object! {
        name: &kernel.name,
        demangled: demangle(&kernel.name),
        symbol: &kernel.symbol,
        kernarg_size: kernel.kernarg_size,
        kernarg_alignment: kernel.kernarg_alignment,
        group_segment_size: kernel.group_segment_size,
        private_segment_size: kernel.private_segment_size,
        uses_dynamic_stack: kernel.uses_dynamic_stack,
        wavefront_size: kernel.wavefront_size,
        sgpr_count: kernel.sgpr_count,
        vgpr_count: kernel.vgpr_count,
        agpr_count: kernel.agpr_count,
        sgpr_spill_count: kernel.sgpr_spill_count,
        vgpr_spill_count: kernel.vgpr_spill_count,
        max_workgroup_size: kernel.max_workgroup_size,
        required_workgroup_size: kernel.required_workgroup_size,
        descriptor: object! {
            address: descriptor.address,
            entry: descriptor.entry(),
            rsrc1: descriptor.rsrc1(),
            rsrc2: descriptor.rsrc2(),
            properties: descriptor.properties(),
        },
        args: Array(|| kernel.arguments.iter().map(ArgumentJson::from)),
        other: &kernel.other,
    }
}

fn function(function: Function<'_>, target: &'static Target) -> impl Serialize {
    object! {
        name: function.name,
        address: function.address,
        instructions: Array(move || listing::lines(function, target).map(line)),
    }
}

fn line(line: DisassemblyLine<'_>) -> impl Serialize {
    object! {
        address: line.address,
        words: Text(line.words()),
        branch_target: line.branch_target(),
        error: line.decoded.as_ref().err().map(ToString::to_string),
        text: line.decoded.ok().map(Text),
    }
}

/// Arguments are most of the output, so what one lacks is left out.
#[derive(Serialize)]
struct ArgumentJson<'a> {
    offset: u32,
    size: u32,
    kind: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    type_name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pointee_alignment: Option<u32>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    other: &'a Map,
}

impl<'a> From<&'a Argument> for ArgumentJson<'a> {
    fn from(argument: &'a Argument) -> Self {
        Self {
            offset: argument.offset,
            size: argument.size,
            kind: argument.kind.name(),
            name: argument.name.as_deref(),
            type_name: argument.type_name.as_deref(),
            pointee_alignment: argument.pointee_alignment,
            other: &argument.other,
        }
    }
}
