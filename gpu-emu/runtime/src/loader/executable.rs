//! An executable: code objects that are linked to each other and to the host's variables.
//!
//! Kernels cannot access an executable until it is frozen, so until then only the loader uses its
//! pages.

use std::collections::HashMap;
use std::sync::Arc;

use hsa_sys::*;
use offlane_arch::Target;
use offlane_code_object::{CodeObject, LoadError};
use offlane_isa::{Backend, Code};
use parking_lot::Mutex;

use super::object::Placement;
use super::{Loader, Object, Segment, Source, Symbol};
use crate::handles;
use crate::memory::{GRANULE, Memory, Pages, Role};
use crate::status::{Result, ensure, refuse};
use crate::topology::Agent;

pub(crate) struct Executable {
    pub(crate) handle: u64,
    pub(crate) profile: hsa_profile_t,
    pub(crate) rounding: hsa_default_float_rounding_mode_t,
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    is_frozen: bool,
    objects: Vec<Arc<Object>>,
    unpublished: Vec<Unpublished>,
    /// In the order of loading.
    symbols: Vec<Arc<Symbol>>,
    by_name: Names,
}

/// The symbols by name. Those with the same name belong to different agents.
#[derive(Default)]
struct Names(HashMap<String, Vec<Arc<Symbol>>>);

struct Unpublished {
    object: Arc<Object>,
    pages: Pages,
    /// Whether it uses a symbol from elsewhere, and so must be relocated again.
    has_imports: bool,
}

impl Names {
    /// The symbol that `agent` sees under `name`: the agent's own, or one that the whole program
    /// shares.
    fn find(&self, name: &str, agent: Option<hsa_agent_t>) -> Option<&Arc<Symbol>> {
        self.0.get(name)?.iter().find(|it| it.agent == agent || it.agent.is_none())
    }
}

impl Executable {
    pub(crate) fn new(profile: hsa_profile_t, rounding: hsa_default_float_rounding_mode_t) -> Self {
        Self { handle: handles::fresh(), profile, rounding, contents: Mutex::default() }
    }

    pub(crate) fn is_frozen(&self) -> bool {
        self.contents.lock().is_frozen
    }

    pub(crate) fn objects(&self) -> Vec<Arc<Object>> {
        self.contents.lock().objects.clone()
    }

    pub(crate) fn symbols(&self) -> Vec<Arc<Symbol>> {
        self.contents.lock().symbols.clone()
    }

    pub(crate) fn symbol(&self, name: &str, agent: Option<hsa_agent_t>) -> Result<Arc<Symbol>> {
        let contents = self.contents.lock();
        contents.by_name.find(name, agent).cloned().ok_or(HSA_STATUS_ERROR_INVALID_SYMBOL_NAME)
    }

    pub(crate) fn define(&self, loader: &Loader, symbol: Symbol) -> Result {
        let mut contents = self.contents.lock();
        ensure(!contents.is_frozen, HSA_STATUS_ERROR_FROZEN_EXECUTABLE)?;
        contents.add_symbols(loader, vec![Arc::new(symbol)])
    }

    /// Without an agent, the code object is the whole program's, and may have only variables.
    pub(crate) fn load(
        &self,
        loader: &Loader,
        memory: &Memory,
        source: Arc<Source>,
        agent: Option<&Agent>,
    ) -> Result<u64> {
        let mut contents = self.contents.lock();
        ensure(!contents.is_frozen, HSA_STATUS_ERROR_FROZEN_EXECUTABLE)?;
        let code = source.parse()?;
        check_target(&source, &code, agent)?;
        let mut pages = memory.pages(code.image_size())?;
        let mut has_imports = false;
        // Imported symbols may be defined at any time before the executable is frozen.
        relocate(&source, &code, &mut pages, |_| {
            has_imports = true;
            Some(0)
        })?;
        let (base, agent_handle) = (pages.range().start, agent.map(|it| it.handle));
        let symbols = Symbol::all_of(&code, base, agent_handle);
        let mut kernels: Vec<_> = symbols.iter().filter_map(|it| it.kernel.clone()).collect();
        kernels.sort_by_key(|kernel| kernel.address);
        contents.add_symbols(loader, symbols)?;
        let layout = code.segments().iter().filter(|it| it.size > 0).map(|it| Placement {
            range: base + it.address..base + it.address + it.size,
            offset: it.offset,
            is_writable: it.writable,
            is_executable: it.executable,
        });
        let object = Arc::new(Object {
            handle: handles::fresh(),
            executable: self.handle,
            agent: agent_handle,
            // Generic code runs as it was compiled to, which is without any one model's ECC.
            target: agent.and_then(|it| Target::named(code.target().processor()).or(it.target)),
            image: base..base + code.image_size(),
            layout: layout.collect(),
            source: source.clone(),
            kernels,
            allocator: Default::default(),
        });
        loader.objects.insert(object.handle, object.clone());
        contents.objects.push(object.clone());
        contents.unpublished.push(Unpublished { object: object.clone(), pages, has_imports });
        Ok(object.handle)
    }

    pub(crate) fn freeze(&self, memory: &Memory, backend: Backend) -> Result {
        let contents = &mut *self.contents.lock();
        ensure(!contents.is_frozen, HSA_STATUS_ERROR_FROZEN_EXECUTABLE)?;
        for Unpublished { object, pages, .. } in
            contents.unpublished.iter_mut().filter(|it| it.has_imports)
        {
            let resolve =
                |name: &str| contents.by_name.find(name, object.agent).map(|it| it.address);
            relocate(&object.source, &object.source.parse()?, pages, resolve)?;
        }
        contents
            .unpublished
            .drain(..)
            .for_each(|it| publish(memory, &it.object, it.pages, backend));
        contents.is_frozen = true;
        Ok(())
    }

    /// Unloads the code. A kernel that is still running faults at its next access to it.
    pub(crate) fn unload(&self, loader: &Loader, memory: &Memory) {
        let frozen = Contents { is_frozen: true, ..Contents::default() };
        let contents = std::mem::replace(&mut *self.contents.lock(), frozen);
        contents.symbols.iter().for_each(|symbol| _ = loader.symbols.remove(symbol.handle));
        for object in contents.objects {
            let _ = loader.objects.remove(object.handle);
            for segment in &object.layout {
                memory.withdraw(segment.range.start, |role| matches!(role, Role::Segment(_)));
            }
        }
    }
}

impl Contents {
    /// Adds all or none. Where either of two definitions is weak, the first is kept.
    fn add_symbols(&mut self, loader: &Loader, mut symbols: Vec<Arc<Symbol>>) -> Result {
        let earlier = |symbol: &Symbol| self.by_name.find(&symbol.name, symbol.agent);
        let clashes = |it: &&Arc<Symbol>| !it.is_weak && earlier(it).is_some_and(|it| !it.is_weak);
        if let Some(Symbol { name, .. }) = symbols.iter().find(clashes).map(|it| &**it) {
            let reason = format_args!("`{name}` is defined twice in one executable");
            return Err(refuse(HSA_STATUS_ERROR_VARIABLE_ALREADY_DEFINED, reason));
        }
        symbols.retain(|symbol| earlier(symbol).is_none());
        for symbol in symbols {
            loader.symbols.insert(symbol.handle, symbol.clone());
            self.by_name.0.entry(symbol.name.clone()).or_default().push(symbol.clone());
            self.symbols.push(symbol);
        }
        Ok(())
    }
}

fn check_target(source: &Source, code: &CodeObject<'_>, agent: Option<&Agent>) -> Result {
    let Some(agent) = agent else {
        let refusal =
            || source.refuse(HSA_STATUS_ERROR_INVALID_CODE_OBJECT, "its kernels need an agent");
        return code.kernels().is_empty().then_some(()).ok_or_else(refusal);
    };
    let ours = agent.target_id.as_ref().ok_or(HSA_STATUS_ERROR_INVALID_AGENT)?;
    (code.target().check(ours))
        .map_err(|mismatch| source.refuse(HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS, mismatch))
}

fn relocate(
    source: &Source,
    code: &CodeObject<'_>,
    pages: &mut Pages,
    resolve: impl FnMut(&str) -> Option<u64>,
) -> Result {
    let base = pages.range().start;
    code.load(pages.bytes_mut(), base, resolve).map_err(|error| match error {
        LoadError::Undefined { .. } => source.refuse(HSA_STATUS_ERROR_VARIABLE_UNDEFINED, error),
        _ => source.refuse(HSA_STATUS_ERROR_INVALID_CODE_OBJECT, error),
    })
}

fn publish(memory: &Memory, object: &Arc<Object>, mut pages: Pages, backend: Backend) {
    let (base, image) = (object.image.start, pages.bytes_mut());
    let segments =
        object.layout.iter().map(|Placement { range, is_writable, is_executable, .. }| {
            let code = object.target.filter(|_| *is_executable).map(|target| {
                let bytes = &image[(range.start - base) as usize..(range.end - base) as usize];
                let code = Code::new(range.start, bytes.to_vec(), target);
                (range.clone(), Arc::new(code.with_backend(backend)))
            });
            Arc::new(Segment { object: object.clone(), is_writable: *is_writable, code })
        });
    let (segments, pages): (Vec<_>, _) = (segments.collect(), Arc::new(pages));
    for (index, (segment, Placement { range, .. })) in
        segments.into_iter().zip(&object.layout).enumerate()
    {
        let next = object.layout.get(index + 1).map_or(u64::MAX, |it| it.range.start);
        let padded = range.start..range.end.next_multiple_of(GRANULE).min(next);
        memory.publish(&pages, padded, range.end - range.start, Role::Segment(segment));
    }
}
