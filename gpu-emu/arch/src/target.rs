//! The GPU models. One [`Target`] has all that the emulator, its runtime and the `offlane` command
//! know of a model.

mod radeon;

use std::fmt;

use radeon::*;

/// The models that share a table of opcodes and their encodings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Family {
    /// Vega, which is the fifth generation of GCN.
    Gfx9,
    /// RDNA 2.
    Gfx10,
    /// RDNA 3 and 3.5.
    Gfx11,
    /// RDNA 4.
    Gfx12,
}

impl Family {
    /// Whether it is a generation of RDNA, as in the Radeons.
    #[inline]
    pub const fn is_rdna(self) -> bool {
        matches!(self, Self::Gfx10 | Self::Gfx11 | Self::Gfx12)
    }
}

bitflags::bitflags! {
    /// What some models of a family have and others lack.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct Features: u64 {
        /// `v_mad_mix_f32` and its relatives.
        const MAD_MIX = 1 << 0;
        /// `v_fma_mix_f32` and its relatives.
        const FMA_MIX = 1 << 1;
        /// `v_fmac_f32` and `v_xnor_b32`, which came with the instructions for deep learning.
        const DL = 1 << 2;
        /// The dot products of VOP3P.
        const DOT = 1 << 3;
        /// Its memory has ECC, so a d16 load clears the other half of its register.
        const SRAMECC = 1 << 4;
        /// A kernel may ask for waves of 32 lanes.
        const WAVE32 = 1 << 5;
        /// CDNA 1 or later: matrix cores, accumulation registers and float atomics.
        const CDNA = 1 << 6;
        /// CDNA 2 or later: packed floats, aligned tuples, memory accesses with accumulation
        /// registers, and no GDS.
        const CDNA2 = 1 << 7;
        /// CDNA 3 or later: scopes in place of `glc` and `slc`, sparse matrices, and no
        /// `v_mad_f32`.
        const CDNA3 = 1 << 8;
        /// CDNA 4: scaled and narrower formats, and transposing loads.
        const CDNA4 = 1 << 9;
        /// Matrices of [`Xf32`](crate::NumberFormat::Xf32).
        const XF32 = 1 << 10;
        /// Conversions and matrices of 8-bit floats.
        const FP8 = 1 << 11;
        /// The 8-bit floats are in the FNUZ formats, which have no negative zero.
        const FP8_FNUZ = 1 << 12;
        /// A work-item's three ids share v0, with ten bits each.
        const PACKED_IDS = 1 << 13;
        /// The hardware sets FLAT_SCRATCH, and no scalar register says where private memory is.
        const ARCHITECTED_SCRATCH = 1 << 14;
        /// Its scalar unit computes with floats.
        const SCALAR_FLOATS = 1 << 48;
        /// A work-group's ids come in the trap handler's registers.
        const TTMP_IDS = 1 << 49;
        /// With DPP, the second source of VOP3 may be a scalar.
        const SCALAR_DPP = 1 << 50;
    }
}

/// The number of lanes in a wave. Each kernel's descriptor says which it needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum WaveSize {
    Wave32 = 32,
    #[default]
    Wave64 = 64,
}

impl WaveSize {
    /// 32 or 64.
    #[inline]
    pub const fn lanes(self) -> u32 {
        self as u32
    }

    /// A bit for each lane.
    #[inline]
    pub const fn all_lanes(self) -> u64 {
        u64::MAX >> (64 - self.lanes())
    }

    /// The number of scalar registers that a mask with a bit for each lane takes.
    #[inline]
    pub const fn mask_words(self) -> u8 {
        self as u8 / 32
    }
}

/// The sizes that a model's hardware fixes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Limits {
    /// The most work-items in a work-group.
    pub group_items: u32,
    /// The most bytes of LDS for a work-group.
    pub lds_size: u32,
    /// LDS is allotted in units of this many bytes.
    pub lds_granule: u32,
    /// The most bytes of private memory for a work-item.
    pub private_size: u32,
    /// A wave's private memory is allotted in units of this many bytes.
    pub scratch_granule: u32,
    /// The numbered scalar registers that instructions can name.
    pub sgprs: u8,
    /// The vector registers that instructions can name, including the accumulation registers.
    pub vgprs: u16,
    /// The SIMDs of a compute unit.
    pub simds_per_cu: u32,
    /// The most waves that are resident on a compute unit.
    pub waves_per_cu: u32,
}

/// A GPU model, or a generic target that stands for several.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    /// Its processor name, such as `gfx906`.
    pub name: &'static str,
    /// Its target id, which is the name with the settings of its features, as an emulated GPU
    /// reports it.
    pub id: &'static str,
    /// The family whose opcodes it has.
    pub family: Family,
    /// Which of its family's optional parts it has.
    pub features: Features,
    /// Its sizes.
    pub limits: Limits,
    /// The PCI device id of a card that has it. A generic target has none.
    pub chip_id: Option<u16>,
    /// The driver's number for its family of chips.
    pub asic_family: u32,
    /// The size in bytes of its data cache at each level. Libraries choose their block sizes from
    /// these.
    pub caches: [u32; 4],
}

const VEGA_LIMITS: Limits = Limits {
    group_items: 1024,
    lds_size: 64 << 10,
    lds_granule: 512,
    private_size: 131_056,
    scratch_granule: 1024,
    sgprs: 102,
    vgprs: 256,
    simds_per_cu: 4,
    waves_per_cu: 40,
};

const GFX9_GENERIC: &Target = &Target {
    name: "gfx9-generic",
    id: "gfx9-generic",
    family: Family::Gfx9,
    features: Features::empty(),
    limits: VEGA_LIMITS,
    chip_id: None,
    asic_family: 141,
    caches: [16 << 10, 4 << 20, 0, 0],
};

/// Vega 10, as in the Instinct MI25.
pub const GFX900: &Target = &Target {
    name: "gfx900",
    id: "gfx900:xnack-",
    features: Features::MAD_MIX,
    chip_id: Some(0x6860),
    ..*GFX9_GENERIC
};

/// Vega 20, as in the Instinct MI50.
pub const GFX906: &Target = &Target {
    name: "gfx906",
    id: "gfx906:sramecc+:xnack-",
    features: Features::FMA_MIX.union(Features::DL).union(Features::DOT).union(Features::SRAMECC),
    chip_id: Some(0x66a1),
    ..*GFX9_GENERIC
};

/// The Instinct MI100.
const GFX908: &Target = &Target {
    name: "gfx908",
    id: "gfx908:sramecc+:xnack-",
    features: GFX906.features.union(Features::CDNA),
    limits: Limits { vgprs: 512, ..VEGA_LIMITS },
    chip_id: Some(0x738c),
    caches: [16 << 10, 8 << 20, 0, 0],
    ..*GFX906
};

/// The Instinct MI210.
const GFX90A: &Target = &Target {
    name: "gfx90a",
    id: "gfx90a:sramecc+:xnack-",
    features: GFX908.features.union(Features::CDNA2).union(Features::PACKED_IDS),
    limits: Limits { waves_per_cu: 32, ..GFX908.limits },
    chip_id: Some(0x740f),
    ..*GFX908
};

const GFX9_4_GENERIC: &Target = &Target {
    name: "gfx9-4-generic",
    id: "gfx9-4-generic",
    features: GFX90A.features.union(Features::CDNA3).union(Features::ARCHITECTED_SCRATCH),
    chip_id: None,
    caches: [32 << 10, 4 << 20, 256 << 20, 0],
    ..*GFX90A
};

/// The Instinct MI300X.
const GFX942: &Target = &Target {
    name: "gfx942",
    id: "gfx942:sramecc+:xnack-",
    features: GFX9_4_GENERIC
        .features
        .union(Features::XF32)
        .union(Features::FP8)
        .union(Features::FP8_FNUZ),
    chip_id: Some(0x74a1),
    ..*GFX9_4_GENERIC
};

/// The Instinct MI350X.
const GFX950: &Target = &Target {
    name: "gfx950",
    id: "gfx950:sramecc+:xnack-",
    features: GFX9_4_GENERIC.features.union(Features::CDNA4).union(Features::FP8),
    limits: Limits { lds_size: 160 << 10, lds_granule: 1280, ..GFX90A.limits },
    chip_id: Some(0x75a0),
    ..*GFX9_4_GENERIC
};

impl Target {
    /// Every target whose code can be decoded. Models come oldest first.
    pub const ALL: &[&Self] = &[
        GFX900,
        GFX906,
        GFX908,
        GFX90A,
        GFX942,
        GFX950,
        GFX9_GENERIC,
        GFX9_4_GENERIC,
        GFX1030,
        GFX1031,
        GFX1032,
        GFX1033,
        GFX1034,
        GFX1035,
        GFX1036,
        GFX10_3_GENERIC,
        GFX1100,
        GFX1101,
        GFX1102,
        GFX1103,
        GFX1150,
        GFX1151,
        GFX11_GENERIC,
        GFX1200,
        GFX1201,
        GFX12_GENERIC,
    ];

    /// The target with a processor name such as `gfx906`.
    pub fn named(name: &str) -> Option<&'static Self> {
        Self::ALL.iter().copied().find(|target| target.name == name)
    }

    /// The targets that can be emulated, which are all but the generic ones.
    pub fn models() -> impl DoubleEndedIterator<Item = &'static Self> + Clone {
        Self::ALL.iter().copied().filter(|target| target.chip_id.is_some())
    }

    /// Whether it has all of `features`.
    #[inline]
    pub const fn has(&self, features: Features) -> bool {
        self.features.contains(features)
    }

    /// Whether it has the instructions for images.
    pub const fn has_images(&self) -> bool {
        !self.has(Features::CDNA3)
    }

    /// The size of wave that compilers choose for it, and that it reports.
    #[inline]
    pub const fn wave_size(&self) -> WaveSize {
        if self.has(Features::WAVE32) { WaveSize::Wave32 } else { WaveSize::Wave64 }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.name)
    }
}
