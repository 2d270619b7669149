//! From metadata notes to kernels. Known keys are taken out of the tree, and the rest is kept.

mod schema;
mod value;

use std::collections::{HashMap, HashSet};

pub use value::{Map, Value};

use self::schema::{Fields, Spelling};
use crate::error::Result;
use crate::notes::Note;
use crate::{Kernel, PrintfFormat, Symbol, SymbolKind, descriptor};

/// All the notes of a code object, merged. GCC writes one for each kernel, and a linker keeps those
/// of all its inputs.
#[derive(Default)]
pub(crate) struct Metadata {
    pub(crate) kernels: Vec<Kernel>,
    pub(crate) printf_formats: Vec<PrintfFormat>,
    pub(crate) other: Map,
}

impl Metadata {
    pub(crate) fn parse(notes: &[Note<'_>], symbols: &[Symbol<'_>], version: u8) -> Result<Self> {
        let descriptors = || symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Kernel);
        let by_name: HashMap<_, _> = descriptors().rev().map(|it| (it.name, it)).collect();
        let (mut described, mut keys) = (HashSet::new(), HashSet::new());
        let (mut merged, mut reader) = (Self::default(), value::Reader::default());
        for note in notes {
            let (tree, note, spelling) = match *note {
                Note::Yaml(note) => (reader.yaml(note)?, note, Spelling::Yaml),
                Note::MessagePack(note) => {
                    (reader.message_pack(note)?, note, Spelling::MessagePack)
                }
                Note::Isa(_) => continue,
            };
            let mut root = Fields::new(tree, spelling, note, "the metadata")?;
            for entry in root.list(["Kernels", "amdhsa.kernels"])? {
                let mut fields = Fields::new(entry, spelling, note, "a kernel")?;
                let (name, symbol) = fields.names()?;
                let symbol = by_name.get(&*symbol).ok_or_else(|| {
                    note.damaged(format_args!("kernel {name:?} has no descriptor {symbol:?}"))
                })?;
                // If a weak kernel is defined several times, the linker keeps its first definition
                // but all of its notes.
                if described.insert(symbol.name) {
                    let bare = Kernel { name, ..descriptor::kernel(symbol, version)? };
                    merged.kernels.push(fields.kernel(bare)?);
                }
            }
            for entry in root.list(["Printf", "amdhsa.printf"])? {
                let text = match &entry {
                    Value::Bytes(bytes) => String::from_utf8_lossy(bytes).into_owned(),
                    other => other.to_string(),
                };
                let bad = || note.damaged(format_args!("{text:.80?} is not a printf format"));
                merged.printf_formats.push(PrintfFormat::parse(&text).ok_or_else(bad)?);
            }
            let rest = root.rest().0.into_iter();
            merged.other.0.extend(rest.filter(|(key, _)| keys.insert(key.clone())));
        }
        for symbol in descriptors().filter(|symbol| described.insert(symbol.name)) {
            merged.kernels.push(descriptor::kernel(symbol, version)?);
        }
        Ok(merged)
    }
}
