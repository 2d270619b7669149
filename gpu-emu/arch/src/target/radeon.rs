//! The Radeons: RDNA 2, 3 and 4.

use super::{Family, Features, Limits, Target};

const RDNA2_LIMITS: Limits = Limits {
    group_items: 1024,
    lds_size: 64 << 10,
    lds_granule: 512,
    private_size: 131_056,
    scratch_granule: 1024,
    sgprs: 106,
    vgprs: 256,
    simds_per_cu: 2,
    waves_per_cu: 32,
};

pub(super) const GFX10_3_GENERIC: &Target = &Target {
    name: "gfx10-3-generic",
    id: "gfx10-3-generic",
    family: Family::Gfx10,
    features: Features::WAVE32,
    limits: RDNA2_LIMITS,
    chip_id: None,
    asic_family: 143,
    caches: [16 << 10, 4 << 20, 128 << 20, 0],
};

pub(super) const GFX11_GENERIC: &Target = &Target {
    name: "gfx11-generic",
    id: "gfx11-generic",
    family: Family::Gfx11,
    features: Features::WAVE32.union(Features::PACKED_IDS).union(Features::ARCHITECTED_SCRATCH),
    limits: Limits { scratch_granule: 256, ..RDNA2_LIMITS },
    chip_id: None,
    asic_family: 145,
    caches: [32 << 10, 6 << 20, 96 << 20, 0],
};

const RDNA3_5: &Target = &Target {
    features: GFX11_GENERIC.features.union(Features::SCALAR_FLOATS).union(Features::SCALAR_DPP),
    ..*GFX11_GENERIC
};

pub(super) const GFX12_GENERIC: &Target = &Target {
    name: "gfx12-generic",
    id: "gfx12-generic",
    family: Family::Gfx12,
    features: RDNA3_5.features.union(Features::TTMP_IDS).union(Features::FP8),
    asic_family: 152,
    caches: [32 << 10, 8 << 20, 64 << 20, 0],
    ..*GFX11_GENERIC
};

/// A model that is `like` another target. `caches` has the size of its L2 cache in KiB, and that of
/// its L3 cache in MiB.
const fn model(
    name: &'static str,
    like: &Target,
    chip_id: u16,
    asic_family: u32,
    caches: [u32; 2],
) -> Target {
    let caches = [like.caches[0], caches[0] << 10, caches[1] << 20, 0];
    Target { name, id: name, chip_id: Some(chip_id), asic_family, caches, ..*like }
}

/// Navi 21, as in the Radeon RX 6800 XT.
pub(super) const GFX1030: &Target = &model("gfx1030", GFX10_3_GENERIC, 0x73bf, 143, [4096, 128]);
/// Navi 22, as in the Radeon RX 6700 XT.
pub(super) const GFX1031: &Target = &model("gfx1031", GFX10_3_GENERIC, 0x73df, 143, [3072, 96]);
/// Navi 23, as in the Radeon RX 6600.
pub(super) const GFX1032: &Target = &model("gfx1032", GFX10_3_GENERIC, 0x73ff, 143, [2048, 32]);
/// Van Gogh, as in the Steam Deck.
pub(super) const GFX1033: &Target = &model("gfx1033", GFX10_3_GENERIC, 0x163f, 144, [1024, 0]);
/// Navi 24, as in the Radeon RX 6500 XT.
pub(super) const GFX1034: &Target = &model("gfx1034", GFX10_3_GENERIC, 0x743f, 143, [1024, 16]);
/// Rembrandt, as in the Radeon 680M.
pub(super) const GFX1035: &Target = &model("gfx1035", GFX10_3_GENERIC, 0x1681, 146, [2048, 0]);
/// Raphael, as in the Ryzen 7000 processors.
pub(super) const GFX1036: &Target = &model("gfx1036", GFX10_3_GENERIC, 0x164e, 149, [256, 0]);
/// Navi 31, as in the Radeon RX 7900 XTX.
pub(super) const GFX1100: &Target = &model("gfx1100", GFX11_GENERIC, 0x744c, 145, [6144, 96]);
/// Navi 32, as in the Radeon RX 7800 XT.
pub(super) const GFX1101: &Target = &model("gfx1101", GFX11_GENERIC, 0x747e, 145, [4096, 64]);
/// Navi 33, as in the Radeon RX 7600.
pub(super) const GFX1102: &Target = &model("gfx1102", GFX11_GENERIC, 0x7480, 145, [2048, 32]);
/// Phoenix, as in the Radeon 780M.
pub(super) const GFX1103: &Target = &model("gfx1103", GFX11_GENERIC, 0x15bf, 148, [2048, 0]);
/// Strix Point, as in the Radeon 890M.
pub(super) const GFX1150: &Target = &model("gfx1150", RDNA3_5, 0x150e, 150, [2048, 0]);
/// Strix Halo, as in the Radeon 8060S.
pub(super) const GFX1151: &Target = &model("gfx1151", RDNA3_5, 0x1586, 150, [2048, 32]);
/// Navi 44, as in the Radeon RX 9060 XT.
pub(super) const GFX1200: &Target = &model("gfx1200", GFX12_GENERIC, 0x7590, 152, [4096, 32]);
/// Navi 48, as in the Radeon RX 9070 XT.
pub(super) const GFX1201: &Target = &model("gfx1201", GFX12_GENERIC, 0x7550, 152, [8192, 64]);
