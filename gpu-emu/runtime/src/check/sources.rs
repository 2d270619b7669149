//! A cache of the debug information and the kernel arguments of code objects. Each object is read
//! once, however many findings name it.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use offlane_code_object::CodeObject;
use offlane_report::findings::{DebugInfo, ElfFile};
use parking_lot::Mutex;

use crate::loader::{Object, Source};

/// Keyed by the handle of the loaded object.
#[derive(Default)]
pub(super) struct Sources(Mutex<HashMap<u64, Entry>>);

struct Entry {
    object: Weak<Object>,
    file: ElfFile,
    /// By the kernel's name.
    arguments: Option<HashMap<String, Vec<Argument>>>,
}

/// An argument that the kernel's source declares.
#[derive(Clone)]
pub(super) struct Argument {
    pub(super) offset: u64,
    pub(super) size: u64,
    pub(super) name: Option<String>,
}

struct Bytes(Arc<Source>);

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        &self.0.bytes
    }
}

impl Sources {
    pub(super) fn ask<T>(&self, object: &Arc<Object>, work: impl FnOnce(&DebugInfo<'_>) -> T) -> T {
        self.with(object, |entry| entry.file.read(work))
    }

    pub(super) fn arguments(&self, object: &Arc<Object>, kernel: &str) -> Option<Vec<Argument>> {
        self.with(object, |entry| {
            entry.arguments.get_or_insert_with(|| all_arguments(object)).get(kernel).cloned()
        })
    }

    fn with<T>(&self, object: &Arc<Object>, work: impl FnOnce(&mut Entry) -> T) -> T {
        let mut entries = self.0.lock();
        // Drop the entries of unloaded objects before the table would have to grow.
        if entries.len() == entries.capacity() && !entries.contains_key(&object.handle) {
            entries.retain(|_, entry| entry.object.strong_count() > 0);
        }
        work(entries.entry(object.handle).or_insert_with(|| Entry {
            object: Arc::downgrade(object),
            file: ElfFile::new(Bytes(object.source.clone())),
            arguments: None,
        }))
    }
}

fn all_arguments(object: &Object) -> HashMap<String, Vec<Argument>> {
    let code = CodeObject::parse(&object.source.bytes);
    let kernels = code.iter().flat_map(|it| it.kernels()).map(|kernel| {
        let arguments = kernel.explicit_arguments().map(|it| Argument {
            offset: it.offset.into(),
            size: it.size.into(),
            name: it.name.clone(),
        });
        (kernel.name.clone(), arguments.collect())
    });
    kernels.collect()
}
