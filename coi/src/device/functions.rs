//! The device's libraries, and the functions that the host has looked up.
//!
//! A function's index is its place in an append-only list. The host never calls into a library
//! that it has unloaded, so the entries for one are simply left unused.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::sync::Arc;

use parking_lot::RwLock;

use super::foreign::Module;
use super::{Handler, Table, TableOfLibrary};
use crate::Convention;
use crate::wire::control::Source;

/// A function, with its name in traces unless it is left out of them.
pub(super) type Named = (Handler, Option<Arc<str>>);

pub(super) type Handlers = Arc<RwLock<Vec<Named>>>;

/// The executable, or a library. The table is dropped first, because dropping it may run the
/// library's code.
struct Unit {
    table: Option<Box<dyn Table>>,
    module: Module,
    name: String,
    indexes: HashMap<(String, Convention), u32>,
}

pub(super) struct Functions {
    /// By library; the executable is `None`, and so comes first.
    units: BTreeMap<Option<u32>, Unit>,
    next_library: u32,
    registered: HashMap<String, Handler>,
    services: HashSet<String>,
    table_of_library: Option<TableOfLibrary>,
    handlers: Handlers,
}

impl Functions {
    pub(super) fn new(
        registered: HashMap<String, Handler>,
        services: HashSet<String>,
        tables: Option<(Box<dyn Table>, TableOfLibrary)>,
    ) -> Self {
        let (table, table_of_library) = tables.unzip();
        let executable = Unit {
            table,
            module: Module::executable(),
            name: "the device's executable".into(),
            indexes: HashMap::new(),
        };
        Self {
            units: [(None, executable)].into(),
            next_library: 0,
            registered,
            services,
            table_of_library,
            handlers: Handlers::default(),
        }
    }

    pub(super) fn handlers(&self) -> Handlers {
        self.handlers.clone()
    }

    /// Returns the number of the library, and what was added to its addresses.
    pub(super) fn load(
        &mut self,
        name: &str,
        source: Source,
        flags: i32,
        file: Result<File, &str>,
    ) -> Result<(u32, usize), String> {
        let module = match source {
            Source::Path(path) => Module::open(path.as_ref(), flags)?,
            Source::Descriptor => Module::open_file(file?, flags)?,
        };
        let table = match self.table_of_library {
            Some(table_of) => table_of(&module.location.0, module.location.1)?,
            None => None,
        };
        let (library, bias) = (self.next_library, module.location.1);
        self.next_library += 1;
        self.units.insert(
            Some(library),
            Unit { table, module, name: name.into(), indexes: HashMap::new() },
        );
        Ok((library, bias))
    }

    pub(super) fn unload(&mut self, library: u32) {
        self.units.remove(&Some(library));
    }

    /// Returns the function's index, and the library that has it.
    pub(super) fn find(
        &mut self,
        within: Option<u32>,
        name: String,
        convention: Convention,
    ) -> Result<(u32, Option<u32>), String> {
        let key = (name, convention);
        let (name, convention) = &key;
        // A look-up in the executable also finds the functions of global libraries. Such a function
        // must become invalid when its library is unloaded.
        let within = within.or_else(|| {
            let file = self.units.get(&None)?.module.file_of(name)?;
            *self.units.iter().find(|(_, unit)| unit.module.location.0 == file)?.0
        });
        let mut searched = Vec::new();
        for (&library, unit) in
            self.units.iter_mut().filter(|(library, _)| within.is_none() || **library == within)
        {
            if let Some(&index) = unit.indexes.get(&key) {
                return Ok((index, library));
            }
            let registered = self.registered.get(name).filter(|_| library.is_none()).cloned();
            let handler = match (convention, &unit.table) {
                (Convention::Run, _) => registered.or_else(|| unit.module.run_function(name)),
                (Convention::Words, _) => unit.module.word_function(name),
                (Convention::Typed(signature), Some(table)) => table.find(name, signature)?,
                (Convention::Typed(_), None) => None,
            };
            if let Some(handler) = handler {
                let mut handlers = self.handlers.write();
                let index = handlers.len() as u32;
                let is_traced = !self.services.contains(name);
                handlers.push((handler, is_traced.then(|| name.as_str().into())));
                unit.indexes.insert(key, index);
                return Ok((index, library));
            }
            searched.push(unit.name.as_str());
        }
        Err(match convention {
            _ if searched.is_empty() => {
                format!("cannot look for `{name}`: the library has been unloaded")
            }
            Convention::Typed(_) => format!(
                "there is no kernel `{name}` in {}; load the image that has it",
                searched.join(" or ")
            ),
            _ => format!(
                "there is no function `{name}` in {}; is it exported?",
                searched.join(" or ")
            ),
        })
    }

    /// Drops the tables. The libraries stay until the process exits: their threads may be running.
    pub(super) fn shut_down(self) {
        for Unit { table, module, .. } in self.units.into_values().rev() {
            drop(table);
            std::mem::forget(module);
        }
    }
}
