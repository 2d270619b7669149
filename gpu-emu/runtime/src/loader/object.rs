//! One code object: its bytes, its symbols, and its kernels and segments once it is loaded.

use std::collections::HashSet;
use std::fmt::Write;
use std::num::NonZero;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use hsa_sys::*;
use offlane_arch::{KernelAbi, Target, decode};
use offlane_code_object::{CodeObject, SymbolKind};
use offlane_isa::Code;

use crate::check::Allocator;
use crate::handles;
use crate::status::{Result, refuse};

/// HSA promises at least this for kernel arguments.
const KERNARG_ALIGNMENT: u32 = 16;

/// Our copy of an ELF file. It is parsed again when needed, which is rare.
pub(crate) struct Source {
    pub(crate) bytes: Box<[u8]>,
    /// The file that it came from or is embedded in, if that is known.
    pub(crate) file: Option<PathBuf>,
}

/// A code object that has been given an address.
pub(crate) struct Object {
    pub(crate) handle: u64,
    pub(crate) executable: u64,
    /// `None` if it was loaded for the whole program.
    pub(crate) agent: Option<hsa_agent_t>,
    pub(crate) target: Option<&'static Target>,
    pub(crate) source: Arc<Source>,
    pub(crate) image: Range<u64>,
    pub(crate) layout: Vec<Placement>,
    /// In the order of their addresses.
    pub(super) kernels: Vec<Arc<Kernel>>,
    /// The object's `malloc` and `free`, which `check` looks up when it first needs them.
    pub(crate) allocator: OnceLock<Option<Allocator>>,
}

/// Where a segment lies in memory and in the file.
pub(crate) struct Placement {
    pub(crate) range: Range<u64>,
    pub(crate) offset: u64,
    pub(super) is_writable: bool,
    pub(super) is_executable: bool,
}

/// A part of a frozen executable, as the memory table knows it.
pub(crate) struct Segment {
    pub(crate) object: Arc<Object>,
    pub(crate) is_writable: bool,
    pub(super) code: Option<(Range<u64>, Arc<Code>)>,
}

pub(crate) struct Kernel {
    /// Mangled, without `.kd`.
    pub(crate) name: String,
    pub(crate) address: u64,
    pub(crate) entry: u64,
    pub(crate) abi: KernelAbi,
    pub(crate) kernarg_size: u32,
    pub(crate) kernarg_alignment: u32,
    pub(crate) group_segment_size: u32,
    pub(crate) private_segment_size: u32,
    pub(crate) has_dynamic_stack: bool,
    /// The instructions in a turn of its waves, if they must stay in step. It is found on first need.
    pub(crate) turn_length: OnceLock<Option<NonZero<u32>>>,
    /// The id of its name among the records of launches, if that could be added.
    pub(crate) recorded_name: OnceLock<Option<u64>>,
    number: OnceLock<usize>,
}

pub(crate) struct Symbol {
    pub(crate) handle: u64,
    pub(crate) name: String,
    /// `None` if the whole program shares it.
    pub(crate) agent: Option<hsa_agent_t>,
    pub(crate) address: u64,
    pub(crate) size: u64,
    pub(crate) is_constant: bool,
    /// False for a variable that the host defined.
    pub(crate) is_definition: bool,
    pub(super) is_weak: bool,
    /// `None` for a variable.
    pub(crate) kernel: Option<Arc<Kernel>>,
}

impl Source {
    pub(crate) fn parse(&self) -> Result<CodeObject<'_>> {
        CodeObject::parse(&self.bytes)
            .map_err(|error| self.refuse(HSA_STATUS_ERROR_INVALID_CODE_OBJECT, error))
    }

    pub(super) fn refuse(
        &self,
        status: hsa_status_t,
        reason: impl std::fmt::Display,
    ) -> hsa_status_t {
        refuse(status, format_args!("cannot load {}: {reason}", self.description()))
    }

    fn description(&self) -> String {
        match &self.file {
            Some(file) => format!("a code object in {}", file.display()),
            None => format!("a code object of {} bytes", self.bytes.len()),
        }
    }
}

impl Symbol {
    /// The kernels and the exported variables of `code`, for an image at `base`.
    pub(crate) fn all_of(
        code: &CodeObject<'_>,
        base: u64,
        agent: Option<hsa_agent_t>,
    ) -> Vec<Arc<Self>> {
        let weak: HashSet<_> =
            code.symbols().iter().filter(|it| it.weak).map(|it| it.name).collect();
        let new = |name: &str, address: u64, size, is_constant, kernel| {
            let (handle, address) = (handles::fresh(), base.wrapping_add(address));
            let (is_weak, name) = (weak.contains(name), name.into());
            let is_definition = true;
            Arc::new(Self {
                handle,
                name,
                agent,
                address,
                size,
                is_constant,
                is_definition,
                is_weak,
                kernel,
            })
        };
        let kernels = code.kernels().iter().map(|it| {
            new(&it.symbol, it.descriptor.address, 64, true, Some(Arc::new(Kernel::new(it, base))))
        });
        // A symbol may be in both of the file's tables.
        let mut seen = HashSet::new();
        let variables =
            code.symbols().iter().filter(|it| it.kind == SymbolKind::Variable && it.exported);
        // The host would copy to wherever a damaged one points.
        let variables = variables.filter(|it| {
            it.address.saturating_add(it.size) <= code.image_size() && seen.insert(it.name)
        });
        kernels
            .chain(variables.map(|it| new(it.name, it.address, it.size, !it.writable, None)))
            .collect()
    }

    /// A variable that the host has defined, and whose memory the host owns.
    pub(crate) fn external(
        name: String,
        agent: Option<hsa_agent_t>,
        address: u64,
        is_constant: bool,
    ) -> Self {
        let (handle, is_definition, is_weak) = (handles::fresh(), false, false);
        Self {
            handle,
            name,
            agent,
            address,
            size: 0,
            is_constant,
            is_definition,
            is_weak,
            kernel: None,
        }
    }
}

impl Kernel {
    fn new(kernel: &offlane_code_object::Kernel, base: u64) -> Self {
        Self {
            name: kernel.name.clone(),
            address: base.wrapping_add(kernel.descriptor.address),
            entry: base.wrapping_add(kernel.descriptor.entry()),
            abi: kernel.descriptor.abi(),
            kernarg_size: kernel.kernarg_size,
            kernarg_alignment: kernel.kernarg_alignment.max(KERNARG_ALIGNMENT),
            group_segment_size: kernel.group_segment_size,
            private_segment_size: kernel.private_segment_size,
            has_dynamic_stack: kernel.uses_dynamic_stack,
            turn_length: OnceLock::new(),
            recorded_name: OnceLock::new(),
            number: OnceLock::new(),
        }
    }

    /// Its number in the trace. Only kernels that run get one, so numbers stay small.
    pub(crate) fn number(&self) -> usize {
        static NUMBERED: AtomicUsize = AtomicUsize::new(0);
        *self.number.get_or_init(|| NUMBERED.fetch_add(1, Relaxed))
    }

    /// Whether this is a blit kernel, with which HIP and OpenCL carry out the host's copies and
    /// fills.
    pub(crate) fn is_blit(&self) -> bool {
        self.name.starts_with("__amd_rocclr_")
    }

    pub(crate) fn readable_name(&self) -> String {
        readable(&self.name)
    }
}

fn readable(symbol: &str) -> String {
    offlane_report::demangle(symbol).unwrap_or_else(|| symbol.into())
}

impl Object {
    pub(crate) fn kernel_at(&self, address: u64) -> Option<&Arc<Kernel>> {
        Some(&self.kernels[self.kernels.binary_search_by_key(&address, |it| it.address).ok()?])
    }

    /// The file from the byte that is loaded at `address` on.
    pub(crate) fn bytes_from(&self, address: u64) -> Option<&[u8]> {
        let segment = self.layout.iter().find(|it| it.range.contains(&address))?;
        self.source.bytes.get((segment.offset + (address - segment.range.start)) as usize..)
    }

    /// Names the instruction at `pc` as `llvm-objdump` would, and says where it is in the file.
    pub(crate) fn place(&self, pc: u64) -> String {
        let (address, mut text) = (pc - self.image.start, String::new());
        let functions = CodeObject::parse(&self.source.bytes).map(|it| it.functions());
        for function in functions.into_iter().flatten() {
            let offset = address.wrapping_sub(function.address);
            let Some(code) = function.code.get(offset as usize..).filter(|it| !it.is_empty())
            else {
                continue;
            };
            let _ = write!(text, "{}+{offset:#x}, ", readable(function.name));
            if let Some(instruction) = self.target.and_then(|it| decode(code, it).ok()) {
                let _ = write!(text, "`{instruction}`,\n  which is ");
            }
        }
        let _ = write!(text, "address {address:#x}");
        if let Some(segment) = self.layout.iter().find(|it| it.range.contains(&pc)) {
            let _ =
                write!(text, " (file offset {:#x})", segment.offset + (pc - segment.range.start));
        }
        text + " of " + &self.source.description()
    }
}

impl Segment {
    pub(crate) fn has_code(&self) -> bool {
        self.code.is_some()
    }

    pub(crate) fn code_at(&self, address: u64) -> Option<Arc<Code>> {
        self.code
            .as_ref()
            .filter(|(range, _)| range.contains(&address))
            .map(|(_, code)| code.clone())
    }
}
