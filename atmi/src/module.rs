//! Code that is loaded on the GPUs. It stays loaded as long as its runtime.

#![allow(unsafe_code)]

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use offlane_code_object::{ArgumentKind, CodeObject, Found, PrintfFormat, SelectError, TargetId};
use offlane_hsa::raw::ExecutableExt;
use offlane_hsa::{Agent, AgentKind, Executable, Variable};

use crate::enqueue::mailbox_arguments;
use crate::kernel::GpuCode;
use crate::{Error, Kernel, Place, Result};

/// A module on one GPU.
#[derive(Debug)]
struct Image {
    executable: Executable,
    kernels: HashMap<String, Arc<GpuCode>>,
    hidden: HashMap<String, Variable>,
    /// The variables that no other module may define.
    variables: HashSet<String>,
}

/// A code object on each GPU that it was loaded for and suits.
#[derive(Clone, Debug)]
pub struct Module {
    /// By GPU.
    images: Arc<[Option<Image>]>,
}

/// What a runtime has loaded.
pub(crate) struct Modules {
    pub(crate) gpus: Vec<Agent>,
    pub(crate) is_emulated: bool,
    pub(crate) identity: Arc<()>,
    pub(crate) loaded: Vec<Module>,
}

impl Modules {
    /// Loads for one GPU, or for all that the code suits. `source` names it in errors.
    pub(crate) fn load(
        &mut self,
        source: &str,
        bytes: &[u8],
        only: Option<usize>,
    ) -> Result<Module> {
        let refuse = |reason: String| Error::Module(format!("cannot load {source}: {reason}"));
        let (mut images, mut objection) = (Vec::new(), None);
        for (gpu, agent) in self.gpus.iter().enumerate() {
            let chosen =
                only.is_none_or(|only| only == gpu).then(|| choose(bytes, agent, self.is_emulated));
            let object =
                chosen.and_then(|it| it.map_err(|reason| objection.get_or_insert(reason)).ok());
            images
                .push(object.map(|object| self.load_on(gpu, &object)).transpose().map_err(refuse)?);
        }
        if images.iter().all(Option::is_none) {
            return Err(refuse(objection.unwrap_or_else(|| "the runtime has no GPU".into())));
        }
        let module = Module { images: images.into() };
        self.loaded.push(module.clone());
        Ok(module)
    }

    fn load_on(&self, gpu: usize, found: &Found<'_>) -> Result<Image, String> {
        let object = found.parse().map_err(|error| error.to_string())?;
        // Modules that include one header each have its hidden tables.
        let strong =
            object.variables().filter(|it| !it.weak && (it.exported || it.hidden && it.writable));
        let variables: HashSet<_> = strong.map(|variable| variable.name.to_owned()).collect();
        let earlier = self.loaded.iter().filter_map(|module| module.images[gpu].as_ref());
        if let Some(name) = earlier.flat_map(|it| it.variables.intersection(&variables)).min() {
            let place = Place::gpu(gpu);
            return Err(format!(
                "an earlier module already defines the variable `{name}` on {place}"
            ));
        }
        let agent = &self.gpus[gpu];
        let executable = Executable::load(agent, object.bytes()).map_err(|it| it.to_string())?;
        let printf_formats: Arc<[PrintfFormat]> = object.printf_formats().into();
        let (mut kernels, mailbox_argument) = (HashMap::new(), mailbox_arguments(&object));
        for metadata in object.kernels() {
            // Kernels that are not exported cannot be asked for.
            let Ok(loaded) = executable.kernel(&metadata.name) else { continue };
            let code = GpuCode {
                metadata: metadata.clone(),
                printf_formats: printf_formats.clone(),
                types: Default::default(),
                loaded,
                agent: agent.clone(),
                block_size: metadata.block_size(),
                takes_printf_buffer: metadata.takes(&ArgumentKind::HiddenPrintfBuffer),
                takes_host_call_buffer: metadata.takes(&ArgumentKind::HiddenHostcallBuffer),
                mailbox_argument: mailbox_argument(metadata),
                runtime: self.identity.clone(),
            };
            kernels.insert(metadata.name.clone(), Arc::new(code));
        }
        let hidden = hidden_variables(&object, &executable, &kernels);
        Ok(Image { executable, kernels, hidden, variables })
    }
}

/// Clang hides the globals of OpenCL C from HSA, so they are found by their distance from a kernel.
fn hidden_variables(
    object: &CodeObject<'_>,
    executable: &Executable,
    kernels: &HashMap<String, Arc<GpuCode>>,
) -> HashMap<String, Variable> {
    let Some(GpuCode { loaded, metadata, .. }) = kernels.values().next().map(|it| &**it) else {
        return HashMap::new();
    };
    let base = loaded.object().wrapping_sub(metadata.descriptor.address);
    let is_loaded = |address: u64, size: u64| {
        object.segments().iter().any(|segment| {
            let offset = address.checked_sub(segment.address);
            offset.and_then(|it| it.checked_add(size)).is_some_and(|end| end <= segment.size)
        })
    };
    let hidden = object.variables().filter(|it| it.hidden && is_loaded(it.address, it.size));
    let locate = |it: &offlane_code_object::Symbol<'_>| {
        let (address, size) = (base.wrapping_add(it.address), it.size as usize);
        // SAFETY: it lies in a segment, and an image is loaded in one piece.
        (it.name.to_owned(), unsafe { executable.variable_at(it.name, address, size) })
    };
    hidden.map(locate).collect()
}

/// The code object in `bytes` that suits the GPU best.
fn choose<'a>(bytes: &'a [u8], agent: &Agent, is_emulated: bool) -> Result<Found<'a>, String> {
    let target =
        agent.isa().unwrap_or(agent.name()).parse::<TargetId>().map_err(|it| it.to_string())?;
    offlane_code_object::select(bytes, &target).map_err(|error| match &error {
        SelectError::Mismatch(it) if is_emulated && !it.code.is_empty() => {
            format!("{error}, or name the GPU to emulate in OFFLANE_GPU_ARCH")
        }
        _ => error.to_string(),
    })
}

/// Finds a kernel on each GPU, in the last of `modules` that has it there.
pub(crate) fn find_kernel(modules: &[Module], name: &str) -> Result<Kernel> {
    let gpus = modules.first().map_or(0, |module| module.images.len());
    let on = |gpu: usize| {
        modules.iter().rev().find_map(|it| it.images[gpu].as_ref()?.kernels.get(name)).cloned()
    };
    Kernel::from_code(name, (0..gpus).map(on).collect()).ok_or_else(|| {
        const SHOWN: usize = 10;
        let images = modules.iter().flat_map(|module| module.images.iter().flatten());
        let mut names: Vec<_> =
            images.flat_map(|it| it.kernels.keys()).map(String::as_str).collect();
        // A C++ name is mangled around the one that was asked for.
        names.sort_unstable_by_key(|it| (!it.contains(name), *it));
        names.dedup();
        let more = if names.len() > SHOWN { " and more" } else { "" };
        let known = &names[..names.len().min(SHOWN)];
        Error::NotFound(format!("no kernel `{name}` is loaded; there are {known:?}{more}"))
    })
}

/// Finds a variable in the first of `modules` that has it at `place`.
pub(crate) fn find_variable(modules: &[Module], name: &str, place: Place) -> Result<Variable> {
    let modules = modules.iter().filter(|_| place.kind() == AgentKind::Gpu);
    let mut images = modules.filter_map(|module| module.images.get(place.index())?.as_ref());
    let variable = images
        .find_map(|it| it.executable.variable(name).ok().or_else(|| it.hidden.get(name).cloned()));
    variable.ok_or_else(|| Error::NotFound(format!("no variable `{name}` is loaded on {place}")))
}

impl Module {
    /// The kernel with that mangled name. Its one implementation has the id zero.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        find_kernel(std::slice::from_ref(self), name)
    }

    /// One GPU's copy of the variable with that mangled name.
    pub fn variable(&self, name: &str, place: Place) -> Result<Variable> {
        find_variable(std::slice::from_ref(self), name, place)
    }
}
