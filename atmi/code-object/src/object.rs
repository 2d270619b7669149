//! One code object. All of it is checked when it is parsed, so nothing that it returns can fail.

use std::fmt;

use goblin::elf::header::{EI_ABIVERSION, EI_OSABI, Header, machine_to_str};

use crate::elf::{self, Frame};
use crate::error::{ErrorKind, Result};
use crate::input::Input;
use crate::load::Image;
use crate::metadata::Metadata;
use crate::notes::{self, Note};
use crate::{Kernel, Map, PrintfFormat, Relocation, Segment, Symbol, SymbolKind, TargetId, symbol};

const OSABI_HSA: u8 = 64;

/// An ELF file of AMDGPU machine code, with the metadata of its kernels.
pub struct CodeObject<'a> {
    bytes: &'a [u8],
    version: u8,
    target: TargetId,
    metadata: Metadata,
    symbols: Vec<Symbol<'a>>,
    image: Image<'a>,
    relocations: Vec<Relocation>,
}

impl<'a> CodeObject<'a> {
    /// Reads the code object at the start of `bytes`, which need no alignment.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        Self::read(Input::new(bytes))
    }

    pub(crate) fn read(input: Input<'a>) -> Result<Self> {
        let version = version(input, &elf::header(input)?)?;
        let frame = Frame::parse(input)?;
        let notes = notes::parse(&frame)?;
        let image = Image::parse(&frame)?;
        let (symbols, dynamic_symbols) = symbol::parse(&frame, &image)?;
        Ok(Self {
            bytes: frame.file.bytes,
            version,
            target: target(&frame, version, &notes)?,
            metadata: Metadata::parse(&notes, &symbols, version)?,
            relocations: image.relocations(dynamic_symbols)?,
            symbols,
            image,
        })
    }

    /// The whole ELF file, without what followed it.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The code object version, from 2 to 6.
    pub fn version(&self) -> u8 {
        self.version
    }

    /// What it was compiled for.
    pub fn target(&self) -> &TargetId {
        &self.target
    }

    /// Its kernels, in the order of the metadata.
    pub fn kernels(&self) -> &[Kernel] {
        &self.metadata.kernels
    }

    /// The kernel with this mangled name, with or without `.kd`.
    pub fn kernel(&self, name: &str) -> Option<&Kernel> {
        self.kernels().iter().find(|kernel| kernel.name == name || kernel.symbol == name)
    }

    /// The variables that it defines, exported or not.
    pub fn variables(&self) -> impl Iterator<Item = &Symbol<'a>> {
        self.symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Variable)
    }

    /// All its symbols, the dynamic ones first.
    pub fn symbols(&self) -> &[Symbol<'a>] {
        &self.symbols
    }

    /// What is loaded, in the order of addresses. An object that is not linked has nothing.
    pub fn segments(&self) -> &[Segment<'a>] {
        &self.image.segments
    }

    /// Its dynamic relocations, which [`load`](Self::load) applies.
    pub fn relocations(&self) -> &[Relocation] {
        &self.relocations
    }

    /// The formats of its OpenCL `printf` calls.
    pub fn printf_formats(&self) -> &[PrintfFormat] {
        &self.metadata.printf_formats
    }

    /// The rest of its metadata, as it was written. Of a key in several notes, the first is kept.
    pub fn other_metadata(&self) -> &Map {
        &self.metadata.other
    }
}

impl fmt::Debug for CodeObject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("CodeObject").field("version", &self.version))
            .field("target", &self.target)
            .field("kernels", &self.kernels().len())
            .finish_non_exhaustive()
    }
}

pub(crate) fn version(input: Input<'_>, header: &Header) -> Result<u8> {
    if header.e_machine != elf::EM_AMDGPU {
        let machine = machine_to_str(header.e_machine);
        let message = format_args!("this ELF file is for {machine}, not for an AMD GPU");
        return Err(input.error(ErrorKind::Foreign, message));
    }
    let refuse = |field: usize, message: fmt::Arguments<'_>| {
        Err(input.after(field as u64).error(ErrorKind::Unsupported, message))
    };
    match (header.e_ident[EI_OSABI], header.e_ident[EI_ABIVERSION]) {
        (OSABI_HSA, abi @ 0..=4) => Ok(abi + 2),
        (OSABI_HSA, abi) => refuse(
            EI_ABIVERSION,
            format_args!(
                "code object version {} is newer than 6; compile with -mcode-object-version=5",
                u32::from(abi) + 2
            ),
        ),
        (system, _) => refuse(
            EI_OSABI,
            format_args!(
                "this code is for {}, not for HSA; compile with --target=amdgcn-amd-amdhsa",
                match system {
                    65 => "PAL",
                    66 => "Mesa",
                    _ => "another system",
                }
            ),
        ),
    }
}

pub(crate) fn target(frame: &Frame<'_>, version: u8, notes: &[Note<'_>]) -> Result<TargetId> {
    let flags = frame.header.e_flags;
    // The first compilers for version 2 left the flags empty.
    let isa =
        || notes.iter().find_map(|it| if let Note::Isa(isa) = it { Some(*isa) } else { None });
    TargetId::from_flags(flags, version).or_else(|| isa().map(TargetId::from_isa)).ok_or_else(
        || frame.file.after(elf::FLAGS_OFFSET).damaged("the header names no processor; set -mcpu"),
    )
}
