//! Generates the x86 code of a row loop's body from its graph.

use iced_x86::Code::*;
use iced_x86::MemoryOperand;
use iced_x86::Register::{EAX, K1, R12D, R14D, RAX};
use offlane_arch::WaveSize;

use super::abi::{self, ACTIVE, ACTIVE_MASK, INACTIVE_MASK, LANE, SCRATCH, WORKSPACE};
use super::allocator::{Allocator, row_of};
use super::assembler::{Assembler, Label, at, indexed, x86, xmm};
use super::graph::{Graph, Id, Kind};
use super::transfer::Transfer;
use super::window::{broadcast, jump_unless_zero, locate};
use super::x86::*;

/// Puts the row's active lanes where the body expects them.
pub(super) fn load_active_lanes(asm: &mut Assembler) {
    if asm.is_evex {
        x86!(asm, VEX_Kmovw_kr_r32, ACTIVE_MASK, R14D);
        x86!(asm, VEX_Knotw_kr_kr, INACTIVE_MASK, ACTIVE_MASK);
    } else {
        expand_mask(asm, ACTIVE, R14D);
    }
}

/// Emits the code for one row that has at least one active lane. With `is_full`, the code assumes
/// that all lanes are active. The caller must call `finish` on each of the returned transfers.
pub(super) fn emit(
    asm: &mut Assembler,
    graph: &Graph,
    wave_size: WaveSize,
    is_full: bool,
    bail_out: Label,
) -> Vec<Transfer> {
    let (allocator, needed) = Allocator::new(graph, asm);
    let transfers = Vec::new();
    let mut body = Body { asm, graph, allocator, wave_size, is_full, bail_out, transfers };
    for id in needed {
        match graph.kind(id) {
            Kind::Leaf(_) | Kind::Loaded => {}
            kind => body.node(id, kind),
        }
    }
    body.transfers
}

struct Body<'a> {
    asm: &'a mut Assembler,
    graph: &'a Graph,
    transfers: Vec<Transfer>,
    allocator: Allocator<'a>,
    wave_size: WaveSize,
    is_full: bool,
    bail_out: Label,
}

impl Body<'_> {
    fn node(&mut self, id: Id, kind: Kind) {
        let arguments = self.allocator.begin(self.asm, id);
        if kind.has_effects() {
            return self.effect(id, kind, &arguments);
        }
        let reusable = match (kind, &arguments[..]) {
            (Kind::Fma { .. }, &[a, _, c]) => &[c, a][..],
            (Kind::Select, &[mask, ..]) if self.asm.is_evex => &[mask],
            (_, all) => all,
        };
        let number = self.allocator.result(self.asm, id, reusable);
        let (asm, rows) = (&mut *self.asm, arguments.iter());
        let (dst, rows) = (asm.row(number), Vec::from_iter(rows.map(|&it| asm.row(it))));
        match (kind, &rows[..]) {
            (Kind::Mask(register), _) => {
                match self.wave_size {
                    WaveSize::Wave32 => x86!(asm, Mov_r32_rm32, EAX, abi::scalar(register)),
                    WaveSize::Wave64 => x86!(asm, Mov_r64_rm64, RAX, abi::scalar(register)),
                }
                x86!(asm, VEX_Shrx_r64_rm64_r64, RAX, RAX, LANE);
                expand_mask(asm, number, EAX);
            }
            (Kind::RowStart, _) => broadcast(asm, number, R12D),
            (Kind::FirstActive, _) if self.is_full => {}
            (Kind::First, _) if self.is_full => x86!(asm, PBROADCASTD, dst, xmm(arguments[1])),
            (Kind::First, &[lane, a]) => x86!(asm, PERMD, dst, lane, a),
            (Kind::FirstActive, _) => {
                x86!(asm, Tzcnt_r32_rm32, EAX, R14D);
                broadcast(asm, number, EAX);
            }
            (Kind::Copy, &[a]) => x86!(asm, LOAD, dst, a),
            (Kind::Compare(opcode, predicate), &[a, b]) if asm.is_evex => {
                match predicate {
                    Some(predicate) => x86!(asm, opcode, K1, a, b, i32::from(predicate)),
                    None => x86!(asm, opcode, K1, a, b),
                }
                let is_wide = opcode == CMPPD;
                x86!(
                    asm,
                    if is_wide { EVEX_Vpmovm2q_zmm_kr } else { EVEX_Vpmovm2d_zmm_kr },
                    dst,
                    K1
                );
            }
            (Kind::Plain(opcode, immediate) | Kind::Compare(opcode, immediate), sources) => {
                match (sources, immediate.map(i32::from)) {
                    (&[a], None) => x86!(asm, opcode, dst, a),
                    (&[a], Some(immediate)) => x86!(asm, opcode, dst, a, immediate),
                    (_, None) => x86!(asm, opcode, dst, rows[0], rows[1]),
                    (_, Some(immediate)) => x86!(asm, opcode, dst, rows[0], rows[1], immediate),
                }
            }
            (Kind::Widen(opcode), _) => x86!(asm, opcode, dst, asm.half_row(arguments[0])),
            (Kind::Narrow(opcode, None), &[a]) => x86!(asm, opcode, asm.half_row(number), a),
            (Kind::Narrow(opcode, Some(direction)), &[a]) => {
                x86!(asm, opcode, asm.half_row(number), a, i32::from(direction))
            }
            // Both x86 forms choose a NaN from `a`, then `b`, and then the addend, so they give the
            // same bits.
            (Kind::Fma { is_double }, &[a, b, c]) if dst == a && dst != c => {
                x86!(asm, if is_double { FMADD132PD } else { FMADD132PS }, dst, c, b)
            }
            (Kind::Fma { is_double }, &[a, b, c]) => {
                if dst != c {
                    x86!(asm, LOAD, dst, c);
                }
                x86!(asm, if is_double { FMADD231PD } else { FMADD231PS }, dst, a, b);
            }
            (Kind::Select, &[mask, set, clear]) if asm.is_evex => {
                const CHOOSE: i32 = 0xca;
                if dst != mask {
                    x86!(asm, LOAD, dst, mask);
                }
                x86!(asm, EVEX_Vpternlogd_zmm_k1z_zmm_zmmm512b32_imm8, dst, set, clear, CHOOSE);
            }
            (Kind::Select, &[mask, set, clear]) => {
                x86!(asm, VEX_Vblendvps_ymm_ymm_ymmm256_ymm, dst, clear, set, mask)
            }
            (Kind::LoadLayer(base, distance), _) => {
                let layer = layer(asm, base, distance);
                x86!(asm, LOAD, dst, layer);
            }
            _ => unreachable!("a node has the arguments of its kind"),
        }
    }

    fn effect(&mut self, id: Id, kind: Kind, arguments: &[u8]) {
        let (asm, bail_out) = (&mut *self.asm, self.bail_out);
        match (kind, arguments) {
            (Kind::Guard, &[value]) => jump_unless_zero(asm, value, bail_out),
            (Kind::Locate(index), &[a, b, c]) => {
                locate(asm, &self.graph.windows[usize::from(index)], [a, b, c])
            }
            (Kind::Load(place) | Kind::Store(place), &[offsets, upper, ref others @ ..]) => {
                let is_store = matches!(kind, Kind::Store(_));
                let results = (1..=place.rows()).map(|index| Id(id.0 + u16::from(index)));
                let rows = match is_store {
                    true => others.into(),
                    false => results.map(|it| self.allocator.result(asm, it, &[])).collect(),
                };
                let [by_lane, resume, partly] = [(); 3].map(|()| asm.label());
                let transfer = Transfer {
                    place,
                    is_store,
                    offsets,
                    upper,
                    rows,
                    bail_out,
                    by_lane,
                    resume,
                    partly,
                };
                match *others {
                    _ if is_store => transfer.store(asm, self.is_full),
                    [places] => transfer.load_narrow(asm, places),
                    _ => transfer.load_wide(asm),
                }
                self.transfers.push(transfer);
            }
            (Kind::StoreLayer(base, distance), &[value]) => {
                let layer = layer(asm, base, distance);
                store_active(asm, layer, value, self.is_full);
            }
            (Kind::SetRegister(reg), &[value]) => {
                let row = row_of(asm, reg);
                store_active(asm, row, value, self.is_full);
            }
            (Kind::SetMask(variable), &[mask]) => {
                if asm.is_evex {
                    x86!(asm, EVEX_Vpmovd2m_kr_zmm, K1, asm.row(mask));
                    x86!(asm, VEX_Kmovw_r32_kr, EAX, K1);
                } else {
                    x86!(asm, VEX_Vmovmskps_r32_ymm, EAX, asm.row(mask));
                }
                x86!(asm, And_r32_rm32, EAX, R14D);
                x86!(asm, VEX_Shlx_r64_rm64_r64, RAX, RAX, LANE);
                x86!(asm, Or_rm64_r64, at(WORKSPACE, variable), RAX);
            }
            _ => unreachable!("a node has the arguments of its kind"),
        }
    }
}

/// The address of the current row of a layer of private memory. It overwrites RAX.
fn layer(asm: &mut Assembler, base: i32, distance: i32) -> MemoryOperand {
    x86!(asm, Mov_r64_rm64, RAX, at(WORKSPACE, base + abi::ORIGIN));
    indexed(RAX, LANE, 4, distance)
}

/// Stores the active lanes of a row, to memory that only this wave uses. It blends and writes the
/// whole row, so that the CPU can forward the store to a later load.
fn store_active(asm: &mut Assembler, place: MemoryOperand, value: u8, is_full: bool) {
    let (row, value) = (asm.row(SCRATCH[0]), asm.row(value));
    if is_full {
        return x86!(asm, STORE, place, value);
    } else if asm.is_evex {
        x86!(asm, EVEX_Vblendmps_zmm_k1z_zmm_zmmm512b32, row, value, place; INACTIVE_MASK);
    } else {
        x86!(asm, LOAD, row, place);
        x86!(asm, VEX_Vblendvps_ymm_ymm_ymmm256_ymm, row, row, value, asm.row(ACTIVE));
    }
    x86!(asm, STORE, place, row);
}

/// Sets each lane of a row to all ones if its bit in `bits` is set, and to zero otherwise.
fn expand_mask(asm: &mut Assembler, number: u8, bits: iced_x86::Register) {
    let row = asm.row(number);
    if asm.is_evex {
        x86!(asm, VEX_Kmovw_kr_r32, K1, bits);
        return x86!(asm, EVEX_Vpmovm2d_zmm_kr, row, K1);
    }
    let own_bits = asm.constant(&[1, 2, 4, 8, 16, 32, 64, 128]);
    broadcast(asm, number, bits);
    x86!(asm, PAND, row, row, own_bits);
    x86!(asm, PCMPEQD, row, row, own_bits);
}
