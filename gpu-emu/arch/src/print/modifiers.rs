//! The modifiers of vector instructions as text.

use std::fmt::{self, Display, Formatter};

use crate::instruction::{Dpp, DppCtrl, DstUnused, Omod, Sel};

impl Display for Omod {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Mul2 => "mul:2",
            Self::Mul4 => "mul:4",
            Self::Div2 => "div:2",
        })
    }
}

impl Display for Sel {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self.width {
            8 => write!(out, "BYTE_{}", self.shift / 8),
            16 => write!(out, "WORD_{}", self.shift / 16),
            _ => out.write_str("DWORD"),
        }
    }
}

impl Display for DstUnused {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Pad => "UNUSED_PAD",
            Self::Sext => "UNUSED_SEXT",
            Self::Preserve => "UNUSED_PRESERVE",
        })
    }
}

impl Display for Dpp {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let fi = if self.fi { " fi:1" } else { "" };
        match self.ctrl {
            DppCtrl::QuadPerm(lanes) => {
                let [a, b, c, d] = [0, 2, 4, 6].map(|shift| lanes >> shift & 3);
                write!(out, "quad_perm:[{a},{b},{c},{d}]")
            }
            DppCtrl::RowShl(count) => write!(out, "row_shl:{count}"),
            DppCtrl::RowShr(count) => write!(out, "row_shr:{count}"),
            DppCtrl::RowRor(count) => write!(out, "row_ror:{count}"),
            DppCtrl::WaveShl => out.write_str("wave_shl:1"),
            DppCtrl::WaveRol => out.write_str("wave_rol:1"),
            DppCtrl::WaveShr => out.write_str("wave_shr:1"),
            DppCtrl::WaveRor => out.write_str("wave_ror:1"),
            DppCtrl::RowMirror => out.write_str("row_mirror"),
            DppCtrl::RowHalfMirror => out.write_str("row_half_mirror"),
            DppCtrl::RowBcast15 => out.write_str("row_bcast:15"),
            DppCtrl::RowNewBcast(lane) => write!(out, "row_newbcast:{lane}"),
            DppCtrl::RowBcast31 => out.write_str("row_bcast:31"),
            DppCtrl::RowShare(lane) => write!(out, "row_share:{lane}"),
            DppCtrl::RowXmask(mask) => write!(out, "row_xmask:{mask}"),
            DppCtrl::Dpp8(lanes) => {
                let lanes =
                    Vec::from_iter((0..8).map(|lane| (lanes >> (3 * lane) & 7).to_string()));
                return write!(out, "dpp8:[{}]{fi}", lanes.join(","));
            }
        }?;
        write!(out, " row_mask:{:#x} bank_mask:{:#x}", self.row_mask, self.bank_mask)?;
        write!(out, "{}{fi}", if self.bound_ctrl { " bound_ctrl:1" } else { "" })
    }
}
