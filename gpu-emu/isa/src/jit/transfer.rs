//! The x86 code that moves a row's items to and from a kernel's memory.
//!
//! No byte is touched until its address has been checked against a span of the bus. Items that lie
//! in a window are moved together. Any others are moved lane by lane, by code that is placed after
//! the hot path.

use iced_x86::Code::*;
use iced_x86::Register::{ECX, EDI, EDX, R8, R8D, R8L, R8W, RAX, RCX, RDI, RDX};
use iced_x86::{MemoryOperand, Register};

use super::abi::{self, ACTIVE, ACTIVE_MASK, INACTIVE_MASK, SCRATCH, WORKSPACE};
use super::assembler::{Assembler, Label, at, indexed, x86, xmm};
use super::graph::AccessForm;
use super::window::{SpanFields, broadcast, jump_unless_zero, load_row_mask, origin};
use super::x86::*;
use crate::addresses::MIRROR;

/// One access of a row, whose arguments are in registers.
pub(super) struct Transfer {
    pub(super) place: AccessForm,
    pub(super) is_store: bool,
    pub(super) offsets: u8,
    pub(super) upper: u8,
    /// The registers that hold the items. Taken together, the same 128-bit part of each register
    /// holds four lanes' items, in order.
    pub(super) rows: Vec<u8>,
    /// The labels of the bail-out, of the code that goes lane by lane, and of the point to which
    /// that code returns.
    pub(super) bail_out: Label,
    pub(super) by_lane: Label,
    pub(super) resume: Label,
    /// The label of the code for a store whose items lie in its window, but which has inactive
    /// lanes.
    pub(super) partly: Label,
}

impl Transfer {
    /// Loads items of up to a word. `places` has each item's index among the window's words, or its
    /// distance in bytes if items are smaller than a word.
    pub(super) fn load_narrow(&self, asm: &mut Assembler, places: u8) {
        self.enter_window(asm, 0, self.by_lane);
        let (row, places, window) = (asm.row(self.rows[0]), asm.row(places), self.item(0));
        if self.place.size == 4 {
            x86!(asm, PERMD, row, places, window);
        } else {
            let [count, mask] = SCRATCH.map(|it| asm.row(it));
            x86!(asm, PSRLD, count, places, 2);
            x86!(asm, PERMD, row, count, window);
            x86!(asm, PSLLD, count, places, 30);
            x86!(asm, PSRLD, count, count, 27);
            x86!(asm, PSRLVD, row, row, count);
            x86!(asm, PBROADCASTD, mask, asm.constant(&[(1 << (8 * self.place.size)) - 1]));
            x86!(asm, PAND, row, row, mask);
        }
        asm.bind(self.resume);
    }

    pub(super) fn load_wide(&self, asm: &mut Assembler) {
        let shared = asm.label();
        self.enter_window(asm, 0, shared);
        for (row, part, lane) in self.parts(asm) {
            load_part(asm, row, part, self.item(lane * i32::from(self.place.size)));
        }
        self.transpose(asm);
        asm.jump(Jmp_rel32_64, self.resume);
        asm.bind(shared);
        self.enter_window(asm, 1, self.by_lane);
        for (index, &row) in (0..).zip(&self.rows) {
            match self.place.size {
                8 => x86!(asm, PBROADCASTQ, asm.row(row), self.item(0)),
                _ => x86!(asm, PBROADCASTD, asm.row(row), self.item(4 * index)),
            }
        }
        asm.bind(self.resume);
    }

    pub(super) fn store(&self, asm: &mut Assembler, is_full: bool) {
        if self.enter_window(asm, 0, self.by_lane) {
            self.store_run(asm, is_full);
        }
        asm.bind(self.resume);
    }

    /// Emits the out-of-line code that goes lane by lane.
    pub(super) fn finish(&self, asm: &mut Assembler) {
        if self.is_store && self.place.windows[0].is_some() {
            asm.bind(self.partly);
            x86!(asm, Lea_r64_m, RAX, self.item(0));
            self.scatter(asm, |asm| {
                x86!(asm, Imul_r32_rm32_imm8, EDX, ECX, i32::from(self.place.size))
            });
            asm.jump(Jmp_rel32_64, self.resume);
        }
        asm.bind(self.by_lane);
        let span = origin(asm, self.place, self.upper);
        x86!(asm, Add_rm64_imm32, RAX, self.place.displacement);
        if self.is_store {
            span.check_writable(asm, self.bail_out);
            self.check_each_lane(asm, span, self.place.size);
            let distance = indexed(WORKSPACE, RCX, 4, abi::OFFSETS);
            self.scatter(asm, |asm| x86!(asm, Mov_r32_rm32, EDX, distance));
        } else {
            self.check_each_lane(asm, span, self.place.size.next_power_of_two());
            self.gather(asm);
            self.transpose(asm);
        }
        asm.jump(Jmp_rel32_64, self.resume);
    }

    /// Emits code that puts a window's address in RDI, or jumps to `otherwise` if the window's
    /// check failed. Returns whether the access has this window at all.
    fn enter_window(&self, asm: &mut Assembler, index: usize, otherwise: Label) -> bool {
        let Some(variable) = self.place.windows[index] else {
            asm.jump(Jmp_rel32_64, otherwise);
            return false;
        };
        x86!(asm, Mov_r64_rm64, RDI, at(WORKSPACE, variable));
        x86!(asm, Test_rm64_r64, RDI, RDI);
        asm.jump(Je_rel32_64, otherwise);
        true
    }

    fn item(&self, distance: i32) -> MemoryOperand {
        at(RDI, self.place.displacement + distance)
    }

    /// Lists each 128-bit part of the rows: its register, its index in that register, and the first
    /// lane that it holds.
    fn parts(&self, asm: &Assembler) -> impl Iterator<Item = (u8, i32, i32)> + use<'_> {
        let (parts, lanes_each) = (asm.lanes() / 4, 4 / self.rows.len() as i32);
        (0..).zip(&self.rows).flat_map(move |(index, &row)| {
            (0..parts).map(move |part| (row, part, 4 * part + index * lanes_each))
        })
    }

    /// Turns four rows of items into a row for each of their words.
    fn transpose(&self, asm: &mut Assembler) {
        let (&[a, b, c, d], [e, f]) = (&self.rows[..], SCRATCH) else { return };
        let pairs =
            [(e, UNPCKLPS, a, b), (f, UNPCKHPS, a, b), (a, UNPCKLPS, c, d), (b, UNPCKHPS, c, d)];
        let words =
            [(c, UNPCKLPD, f, b), (d, UNPCKHPD, f, b), (b, UNPCKHPD, e, a), (a, UNPCKLPD, e, a)];
        for (dst, opcode, first, second) in pairs.into_iter().chain(words) {
            x86!(asm, opcode, asm.row(dst), asm.row(first), asm.row(second));
        }
    }

    /// Bails out unless each active lane's item lies in the span. Afterwards the workspace has each
    /// lane's distance from RAX. An inactive lane gets a distance that also lies in the span, so
    /// loading it is safe.
    fn check_each_lane(
        &self,
        asm: &mut Assembler,
        SpanFields([start, end, _]): SpanFields,
        size: u8,
    ) {
        x86!(asm, Mov_r64_rm64, RDX, start);
        x86!(asm, Mov_r64_rm64, RCX, end);
        x86!(asm, Sub_r64_rm64, RCX, RDX);
        x86!(asm, Sub_rm64_imm8, RCX, i32::from(size));
        asm.jump(Jb_rel32_64, self.bail_out);
        // The offsets from RDX to RCX lie in the span. Clamp that range to what fits in 32 bits.
        x86!(asm, Sub_r64_rm64, RDX, RAX);
        x86!(asm, Add_r64_rm64, RCX, RDX);
        for (bound, register, replace) in
            [(0, RDX, Cmovl_r64_rm64), (u32::MAX, RCX, Cmovg_r64_rm64)]
        {
            x86!(asm, Mov_r32_imm32, EDI, bound);
            x86!(asm, Cmp_r64_rm64, register, RDI);
            x86!(asm, replace, register, RDI);
        }
        x86!(asm, Sub_r64_rm64, RCX, RDX);
        asm.jump(Jl_rel32_64, self.bail_out);
        x86!(asm, Add_r64_rm64, RAX, RDX);
        x86!(asm, Btr_rm64_imm8, RAX, MIRROR.ilog2());

        broadcast(asm, SCRATCH[0], EDX);
        broadcast(asm, SCRATCH[1], ECX);
        let [distances, most] = SCRATCH.map(|it| asm.row(it));
        x86!(asm, PSUBD, distances, asm.row(self.offsets), distances);
        match asm.is_evex {
            true => x86!(asm, PXOR, distances, distances, distances; INACTIVE_MASK),
            false => x86!(asm, PAND, distances, distances, asm.row(ACTIVE)),
        }
        x86!(asm, STORE, at(WORKSPACE, abi::OFFSETS), distances);
        x86!(asm, PMAXUD, distances, distances, most);
        x86!(asm, PXOR, distances, distances, most);
        jump_unless_zero(asm, SCRATCH[0], self.bail_out);
    }

    fn gather(&self, asm: &mut Assembler) {
        let (size, item, items) = (self.place.size, indexed(RAX, RCX, 1, 0), xmm(SCRATCH[0]));
        for (row, part, first) in self.parts(asm) {
            if size < 4 {
                x86!(asm, VEX_Vpxor_xmm_xmm_xmmm128, items, items, items);
            }
            for index in 0..4 / self.rows.len() as i32 {
                x86!(asm, Mov_r32_rm32, ECX, at(WORKSPACE, abi::OFFSETS + 4 * (first + index)));
                match (size, index) {
                    (1, _) => {
                        x86!(asm, VEX_Vpinsrb_xmm_xmm_r32m8_imm8, items, items, item, 4 * index)
                    }
                    (2, _) => {
                        x86!(asm, VEX_Vpinsrw_xmm_xmm_r32m16_imm8, items, items, item, 2 * index)
                    }
                    (4, 0) => x86!(asm, VEX_Vmovd_xmm_rm32, items, item),
                    (4, _) => {
                        x86!(asm, VEX_Vinsertps_xmm_xmm_xmmm32_imm8, items, items, item, index << 4)
                    }
                    (8, 0) => x86!(asm, VEX_Vmovq_xmm_xmmm64, items, item),
                    (8, _) => x86!(asm, VEX_Vmovhps_xmm_xmm_m64, items, items, item),
                    _ => load_part(asm, row, part, item),
                }
            }
            match (size, part) {
                (9.., _) => {}
                (_, 0) => x86!(asm, LOAD, asm.row(row), asm.row(SCRATCH[0])),
                _ => x86!(asm, INSERT128, asm.row(row), asm.row(row), items, part),
            }
        }
    }

    /// Stores consecutive items. The code goes lane by lane if a whole store would overwrite the
    /// items of inactive lanes.
    fn store_run(&self, asm: &mut Assembler, is_full: bool) {
        let size = i32::from(self.place.size);
        if let (true, &[row]) = (asm.is_evex, &self.rows[..]) {
            let codes = [EVEX_Vpmovdb_xmmm128_k1z_zmm, EVEX_Vpmovdw_ymmm256_k1z_zmm, STORE.evex];
            return x86!(asm, codes[size.ilog2() as usize], self.item(0), asm.row(row); ACTIVE_MASK);
        }
        if !is_full {
            load_row_mask(asm, ECX);
            x86!(asm, Cmp_rm32_imm32, ECX, (1 << asm.lanes()) - 1);
            asm.jump(Jne_rel32_64, self.partly);
        }
        if size >= 4 {
            return self.store_items(asm, RDI, self.place.displacement);
        }
        // Each half of the row packs its four items, and the two are put side by side.
        let [packed, upper] = SCRATCH;
        let bytes = if size == 1 { [0x0c08_0400; 2] } else { [0x0504_0100, 0x0d0c_0908] };
        x86!(asm, PSHUFB, asm.row(packed), asm.row(self.rows[0]), asm.constant(&bytes.repeat(4)));
        x86!(asm, EXTRACT128, xmm(upper), asm.row(packed), 1);
        for (index, half) in (0..).zip(SCRATCH) {
            let code = if size == 1 { VEX_Vmovd_rm32_xmm } else { VEX_Vmovq_xmmm64_xmm };
            x86!(asm, code, self.item(4 * size * index), xmm(half));
        }
    }

    /// Stores all the row's items side by side, with at least a word for each.
    fn store_items(&self, asm: &mut Assembler, base: Register, offset: i32) {
        if let [row] = self.rows[..] {
            return x86!(asm, STORE, at(base, offset), asm.row(row));
        }
        for (row, part, lane) in self.parts(asm) {
            let place = at(base, offset + 4 * self.rows.len() as i32 * lane);
            x86!(asm, EXTRACT128, place, asm.row(row), part);
        }
    }

    /// Stores the active lanes one by one. `locate` emits code that takes a lane's number in ECX,
    /// and puts the lane's distance from RAX in EDX. If several lanes have the same address, the
    /// highest lane's value stays.
    fn scatter(&self, asm: &mut Assembler, locate: impl Fn(&mut Assembler)) {
        self.store_items(asm, WORKSPACE, abi::ITEMS);
        let (size, stride, again) = (self.place.size, 4 * self.rows.len() as u32, asm.label());
        load_row_mask(asm, EDI);
        asm.bind(again);
        x86!(asm, Tzcnt_r32_rm32, ECX, EDI);
        locate(asm);
        if stride > 8 {
            x86!(asm, Add_r32_rm32, ECX, ECX);
        }
        for done in (0..size).step_by(8) {
            let (load, loaded) =
                if size - done >= 8 { (Mov_r64_rm64, R8) } else { (Mov_r32_rm32, R8D) };
            let (store, stored) = match size - done {
                1 => (Mov_rm8_r8, R8L),
                2 => (Mov_rm16_r16, R8W),
                4 => (Mov_rm32_r32, R8D),
                _ => (Mov_rm64_r64, R8),
            };
            x86!(
                asm,
                load,
                loaded,
                indexed(WORKSPACE, RCX, stride.min(8), abi::ITEMS + i32::from(done))
            );
            x86!(asm, store, indexed(RAX, RDX, 1, done.into()), stored);
        }
        x86!(asm, VEX_Blsr_r32_rm32, EDI, EDI);
        asm.jump(Jne_rel32_64, again);
    }
}

fn load_part(asm: &mut Assembler, row: u8, part: i32, source: MemoryOperand) {
    let row = asm.row(row);
    match part {
        0 => x86!(asm, BROADCAST128, row, source),
        _ => x86!(asm, INSERT128, row, row, source, part),
    }
}
