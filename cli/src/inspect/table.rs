//! One code object, for a person to read.

use std::fmt::{self, Display};
use std::io::{Result, Write};

use offlane_arch::Target;
use offlane_code_object::{Argument, Function, Kernel, Map, SymbolKind, Value};
use offlane_report::{Size, demangle};

use super::printable::Printable;
use super::{Entry, listing};

/// The room for an argument's kind, and the gap after it.
const KIND_COLUMN: &str = "                           ";

pub(super) fn write(out: &mut impl Write, entry: &Entry<'_>) -> Result<()> {
    let Entry { found, object, instruction_set } = *entry;
    let (target, version, size) = (object.target(), object.version(), found.bytes().len() as u64);
    let count = object.kernels().len();
    let plural = if count == 1 { "" } else { "s" };
    write!(out, "{target}: code object version {version}, {count} kernel{plural}, {}", Size(size))?;
    match entry.container() {
        Some((_, container)) => writeln!(out, ", in {container} at {:#x}", found.offset())?,
        None if found.offset() > 0 => writeln!(out, ", at {:#x}", found.offset())?,
        None => writeln!(out)?,
    }
    other(out, "  metadata  ", object.other_metadata())?;
    for format in object.printf_formats() {
        writeln!(out, "  printf {:<3} {:?}", format.id, format.format)?;
    }
    for symbol in object.symbols().iter().filter(|it| it.kind == SymbolKind::Undefined) {
        writeln!(out, "  undefined  {}", readable(symbol.name))?;
    }
    object.kernels().iter().try_for_each(|it| kernel(out, it))?;
    if object.variables().next().is_some() {
        writeln!(out, "\n  variables\n     address        size  access      scope     name")?;
    }
    for it in object.variables() {
        let access = if it.writable { "read-write" } else { "read-only" };
        let scope = if it.exported { "exported" } else { "local" };
        let (address, size, name) = (it.address, it.size, readable(it.name));
        writeln!(out, "  {address:>#10x}  {size:>10}  {access:<10}  {scope:<8}  {name}")?;
    }
    let Some(target) = instruction_set else { return Ok(()) };
    object.functions().into_iter().try_for_each(|function| code(out, function, target))
}

fn code(out: &mut impl Write, function: Function<'_>, target: &'static Target) -> Result<()> {
    writeln!(out, "\n  code of {}", readable(function.name))?;
    listing::lines(function, target).try_for_each(|line| {
        write!(out, "  {:>#10x}  {:<17}  ", line.address, line.words())?;
        match (&line.decoded, line.branch_target()) {
            (Ok(instruction), None) => writeln!(out, "{instruction}"),
            (Ok(instruction), Some(address)) => writeln!(out, "{instruction}  // to {address:#x}"),
            (Err(error), _) => writeln!(out, "error: {error}"),
        }
    })
}

fn readable(name: &str) -> Printable<String> {
    Printable(demangle(name).unwrap_or_else(|| name.into()))
}

fn kernel(out: &mut impl Write, kernel: &Kernel) -> Result<()> {
    writeln!(out, "\n  kernel {}", readable(&kernel.name))?;
    writeln!(out, "    symbol      {}", Printable(&kernel.symbol))?;
    let descriptor = &kernel.descriptor;
    writeln!(
        out,
        "    descriptor  at {:#x}, entry {:#x}, rsrc1 {:#x}, rsrc2 {:#x}, properties {:#x}",
        descriptor.address,
        descriptor.entry(),
        descriptor.rsrc1(),
        descriptor.rsrc2(),
        descriptor.properties(),
    )?;
    writeln!(
        out,
        "    segments    kernarg {} (aligned to {}), group {}, private {}{}",
        kernel.kernarg_size,
        kernel.kernarg_alignment,
        kernel.group_segment_size,
        kernel.private_segment_size,
        if kernel.uses_dynamic_stack { " and a dynamic stack" } else { "" },
    )?;
    write!(out, "    registers   {} scalar, {} vector", kernel.sgpr_count, kernel.vgpr_count)?;
    for (count, what) in [
        (kernel.agpr_count, "accumulator"),
        (kernel.sgpr_spill_count, "scalar spills"),
        (kernel.vgpr_spill_count, "vector spills"),
    ] {
        if count > 0 {
            write!(out, ", {count} {what}")?;
        }
    }
    write!(out, "\n    work-group  ")?;
    match (kernel.required_workgroup_size, kernel.max_workgroup_size) {
        (Some([x, y, z]), _) => write!(out, "exactly {x} x {y} x {z}, ")?,
        (None, Some(most)) => write!(out, "up to {most}, ")?,
        (None, None) => {}
    }
    writeln!(out, "in waves of {}", kernel.wavefront_size)?;
    other(out, "    metadata   ", &kernel.other)?;
    if !kernel.arguments.is_empty() {
        writeln!(out, "    offset  size  kind                       argument")?;
    }
    kernel.arguments.iter().try_for_each(|it| argument(out, it))
}

fn argument(out: &mut impl Write, argument: &Argument) -> Result<()> {
    let Argument { offset, size, kind, name, type_name, pointee_alignment, other, .. } = argument;
    write!(out, "{offset:>10}  {size:>4}  {}", Printable(kind))?;
    let mut gap = &KIND_COLUMN[kind.name().len().min(KIND_COLUMN.len() - 2)..];
    for word in [type_name, name].into_iter().flatten() {
        write!(out, "{}{}", std::mem::replace(&mut gap, " "), Printable(word))?;
    }
    match (pointee_alignment, other.is_empty()) {
        (None, true) => writeln!(out),
        (None, false) => writeln!(out, "{gap}({})", pairs(other)),
        (Some(bytes), true) => writeln!(out, "{gap}(aligned to {bytes})"),
        (Some(bytes), false) => writeln!(out, "{gap}(aligned to {bytes}, {})", pairs(other)),
    }
}

/// The keys that have no line of their own.
fn other(out: &mut impl Write, label: &str, map: &Map) -> Result<()> {
    if map.is_empty() { Ok(()) } else { writeln!(out, "{label} {}", pairs(map)) }
}

fn pairs(map: &Map) -> impl Display {
    Printable(fmt::from_fn(move |out| {
        let mut separator = "";
        map.iter().try_for_each(|(key, value)| {
            out.write_str(std::mem::replace(&mut separator, ", "))?;
            out.write_str(key.trim_start_matches('.'))?;
            if *value == Value::Bool(true) { Ok(()) } else { write!(out, ": {value}") }
        })
    }))
}
