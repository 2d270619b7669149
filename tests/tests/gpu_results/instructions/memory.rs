//! Loads, stores and atomics, through every way of naming an address.
//!
//! v0 holds each lane's offset into the wave's memory. Lanes that write never share an address, as
//! the order of such writes is not specified; the compiled programs have lanes that collide.

use super::wave::{RESULT, Wave};
use super::{Cases, Space};
use crate::number::Kind::{self, Signed, Unsigned};
use crate::number::{F32, Rounding, ones};

/// From what memory held and two operands, what it holds next.
pub(super) type Update = fn(Kind, u64, u64, u64) -> u64;

#[derive(Clone, Copy)]
enum Access {
    Load(Kind),
    /// Into the half of the register that starts at this bit.
    LoadHalf(Kind, u32),
    /// From this bit of the register on.
    Store(Kind, u32),
    Atomic {
        kind: Kind,
        update: Update,
        returns: bool,
    },
}

/// A way to reach memory.
struct Route {
    prefix: &'static str,
    space: Space,
    /// Makes the address from v0.
    setup: String,
    address: &'static str,
    /// What follows the data.
    rest: &'static str,
}

fn routes() -> Vec<Route> {
    let flat = |base: &str| {
        let low = format!("s_mov_b64 s[48:49], {base}\nv_add_co_u32 v20, s[50:51], v0, s48\n");
        format!("{low}v_mov_b32 v21, s49\nv_addc_co_u32 v21, s[50:51], 0, v21, s[50:51]\n")
    };
    // Moves only, so that SCC stays as it was.
    let descriptor = |base: &str, stride: u32, records: u32| {
        let high = format!("s_mov_b64 s[48:49], {base}\ns_pack_ll_b32_b16 s49, s49, {stride}\n");
        format!("{high}s_mov_b32 s50, {records}\ns_mov_b32 s51, 0x27000\ns_movk_i32 s52, 2800\n")
    };
    let indices = "v_lshrrev_b32 v20, 5, v0\nv_and_b32 v21, 31, v0\n";
    let routes = [
        ("global", Space::Global, flat("s[42:43]"), "v[20:21]", ", off"),
        ("global", Space::Global, "v_add_u32 v20, 24, v0\n".into(), "v20", ", s[42:43] offset:-24"),
        ("flat", Space::Global, flat("s[40:41]"), "v[20:21]", " offset:2816"),
        ("flat", Space::Lds, flat("src_shared_base"), "v[20:21]", ""),
        ("flat", Space::Scratch, flat("src_private_base"), "v[20:21]", ""),
        ("scratch", Space::Scratch, "v_add_u32 v20, 8, v0\n".into(), "v20", ", off offset:-8"),
        ("buffer", Space::Scratch, String::new(), "v0", ", s[32:35], 0 offen"),
        (
            "buffer",
            Space::Global,
            descriptor("s[40:41]", 0, 8192),
            "v0",
            ", s[48:51], s52 offen offset:16",
        ),
        (
            "buffer",
            Space::Global,
            descriptor("s[42:43]", 32, 2048) + indices,
            "v[20:21]",
            ", s[48:51], 0 idxen offen",
        ),
    ];
    routes
        .map(|(prefix, space, setup, address, rest)| Route { prefix, space, setup, address, rest })
        .into()
}

/// Each with its names for LDS and elsewhere.
fn transfers() -> [(&'static str, &'static str, Access); 22] {
    use Access::{Load, LoadHalf, Store};
    [
        ("read_u8", "load_ubyte", Load(Unsigned(8))),
        ("read_i8", "load_sbyte", Load(Signed(8))),
        ("read_u16", "load_ushort", Load(Unsigned(16))),
        ("read_i16", "load_sshort", Load(Signed(16))),
        ("read_b32", "load_dword", Load(Unsigned(32))),
        ("read_b64", "load_dwordx2", Load(Unsigned(64))),
        ("read_b96", "load_dwordx3", Load(Unsigned(96))),
        ("read_b128", "load_dwordx4", Load(Unsigned(128))),
        ("read_u8_d16", "load_ubyte_d16", LoadHalf(Unsigned(8), 0)),
        ("read_u8_d16_hi", "load_ubyte_d16_hi", LoadHalf(Unsigned(8), 16)),
        ("read_i8_d16", "load_sbyte_d16", LoadHalf(Signed(8), 0)),
        ("read_i8_d16_hi", "load_sbyte_d16_hi", LoadHalf(Signed(8), 16)),
        ("read_u16_d16", "load_short_d16", LoadHalf(Unsigned(16), 0)),
        ("read_u16_d16_hi", "load_short_d16_hi", LoadHalf(Unsigned(16), 16)),
        ("write_b8", "store_byte", Store(Unsigned(8), 0)),
        ("write_b8_d16_hi", "store_byte_d16_hi", Store(Unsigned(8), 16)),
        ("write_b16", "store_short", Store(Unsigned(16), 0)),
        ("write_b16_d16_hi", "store_short_d16_hi", Store(Unsigned(16), 16)),
        ("write_b32", "store_dword", Store(Unsigned(32), 0)),
        ("write_b64", "store_dwordx2", Store(Unsigned(64), 0)),
        ("write_b96", "store_dwordx3", Store(Unsigned(96), 0)),
        ("write_b128", "store_dwordx4", Store(Unsigned(128), 0)),
    ]
}

/// Whether `a` is less than `b`.
fn less(kind: Kind, a: u64, b: u64) -> bool {
    match kind {
        Kind::Float(_) => kind.decode(a) < kind.decode(b),
        _ => kind.wrap(a.into()) < kind.wrap(b.into()),
    }
}

const MIN: Update = |kind, old, data, _| if less(kind, data, old) { data } else { old };
const MAX: Update = |kind, old, data, _| if less(kind, old, data) { data } else { old };

/// Its name for LDS, its name elsewhere, the first letter of its type, and what it does.
type Atomic = (&'static str, &'static str, char, Update);

/// For 32 bits only.
pub(super) const FLOAT_ADD: Atomic = ("add", "", 'f', |kind, old, data, _| {
    kind.encode(kind.decode(old) + kind.decode(data), Rounding::Nearest)
});

pub(super) const ATOMICS: [Atomic; 19] = [
    ("add", "add", 'u', |_, old, data, _| old.wrapping_add(data)),
    ("sub", "sub", 'u', |_, old, data, _| old.wrapping_sub(data)),
    ("rsub", "", 'u', |_, old, data, _| data.wrapping_sub(old)),
    ("inc", "inc", 'u', |_, old, data, _| if old >= data { 0 } else { old + 1 }),
    ("dec", "dec", 'u', |_, old, data, _| if old == 0 || old > data { data } else { old - 1 }),
    ("min", "umin", 'u', MIN),
    ("max", "umax", 'u', MAX),
    ("min", "smin", 'i', MIN),
    ("max", "smax", 'i', MAX),
    ("min", "", 'f', MIN),
    ("max", "", 'f', MAX),
    ("and", "and", 'b', |_, old, data, _| old & data),
    ("or", "or", 'b', |_, old, data, _| old | data),
    ("xor", "xor", 'b', |_, old, data, _| old ^ data),
    ("mskor", "", 'b', |_, old, mask, data| old & !mask | data),
    ("wrxchg", "swap", 'b', |_, _, data, _| data),
    ("", "cmpswap", 'b', |_, old, data, expected| if old == expected { data } else { old }),
    ("cmpst", "", 'b', |_, old, expected, data| if old == expected { data } else { old }),
    ("cmpst", "", 'f', |_, old, expected, data| if old == expected { data } else { old }),
];

/// `count` vector registers from `first` on.
pub(super) fn registers(first: usize, count: u32) -> String {
    format!("v[{first}:{}]", first + count as usize - 1)
}

pub(super) fn read(wave: &Wave, address: usize, bits: u32) -> u128 {
    let mut bytes = [0; 16];
    bytes[..bits as usize / 8].copy_from_slice(&wave.memory[address..][..bits as usize / 8]);
    u128::from_le_bytes(bytes)
}

pub(super) fn write(wave: &mut Wave, address: usize, bits: u32, value: u128) {
    let size = bits as usize / 8;
    wave.memory[address..][..size].copy_from_slice(&value.to_le_bytes()[..size]);
}

impl Access {
    fn kind(self) -> Kind {
        let (Self::Load(kind)
        | Self::LoadHalf(kind, _)
        | Self::Store(kind, _)
        | Self::Atomic { kind, .. }) = self;
        kind
    }

    fn apply(self, wave: &mut Wave, has_ecc: bool, lane: usize, address: usize, result: usize) {
        let bits = self.kind().bits();
        let (old, words) = (read(wave, address, bits), bits.div_ceil(32) as usize);
        let data = (0..4).map(|at| u128::from(wave.v[2 + at][lane]) << (32 * at)).sum::<u128>();
        let loaded = match self {
            Self::Load(kind @ Signed(_)) => kind.wrap(old as i128) as u128,
            Self::Load(_) => old,
            Self::LoadHalf(kind, first) => {
                let half = (kind.wrap(old as i128) as u32 & 0xffff) << first;
                let kept = wave.v[result][lane] & !(0xffff << first);
                (if has_ecc { half } else { half | kept }).into()
            }
            Self::Store(_, first) => return write(wave, address, bits, data >> first),
            Self::Atomic { kind, update, returns } => {
                let [first, second] = [data, data >> bits].map(|it| it as u64 & ones(bits));
                write(wave, address, bits, update(kind, old as u64, first, second).into());
                if !returns {
                    return;
                }
                old
            }
        };
        (0..words).for_each(|at| wave.v[result + at][lane] = (loaded >> (32 * at)) as u32);
    }
}

impl Cases {
    /// Adds `text`, with addresses in order, in reverse, at random, all alike, and out of line.
    fn access(&mut self, text: String, space: Space, access: Access, result: usize) {
        let (kind, random) = (access.kind(), &mut self.random);
        let (bits, is_load) =
            (kind.bits(), matches!(access, Access::Load(_) | Access::LoadHalf(..)));
        let (size, alignment) = (bits as usize / 8, (bits as usize / 8).next_power_of_two());
        let slot = |lane: usize| if space == Space::Scratch { 32 * lane } else { 0 };
        let waves = (0..10).map(|layout| {
            let (mut wave, mut order) = (Wave::noise(random), Vec::from_iter(0..64));
            random.shuffle(&mut order);
            for (lane, other) in order.into_iter().enumerate() {
                let within = alignment * random.usize(..32 / alignment);
                let offset = match (space, layout % 5) {
                    (Space::Scratch, 0 | 1) => 16,
                    (Space::Scratch, _) => within,
                    (Space::Global, 0) => lane * size,
                    (_, 0) => lane * alignment,
                    (_, 1) => (63 - lane) * alignment,
                    (_, 2) if is_load => 48,
                    (Space::Global, 3) if text.contains("global_") && !text.contains("atomic") => {
                        32 * other + random.usize(..=32 - size)
                    }
                    _ => 32 * other + within,
                };
                wave.v[0][lane] = offset as u32;
                if let Access::Atomic { .. } = access {
                    // Few values, so that they are often equal. LDS's odd floats are unspecified.
                    let few = [(); 3].map(|()| match kind {
                        Kind::Float(_) => kind.encode(random.f64() - 0.5, Rounding::Nearest),
                        _ if random.u8(..4) == 0 => 0,
                        _ => kind.sample(random),
                    });
                    let [old, first, second] = [(); 3].map(|()| few[random.usize(..3)]);
                    write(&mut wave, slot(lane) + offset, bits, old.into());
                    wave.set_vector(2, lane, bits, first);
                    wave.set_vector(2 + size / 4, lane, bits, second);
                }
            }
            wave
        });
        let (waves, has_ecc) = (waves.collect(), self.architecture != "gfx900");
        self.add_with(text, space, waves, move |wave, _| {
            for lane in wave.lanes() {
                let slot = if space == Space::Scratch { 32 * lane } else { 0 };
                access.apply(wave, has_ecc, lane, slot + wave.v[0][lane] as usize, result);
            }
        });
    }

    fn through(&mut self, route: &Route, name: &str, access: Access, result: usize) {
        let Route { prefix, space, setup, address, rest } = route;
        let words = access.kind().bits().div_ceil(32);
        let data = registers(2, if name.contains("cmpswap") { 2 * words } else { words });
        let (target, is_buffer) = (registers(result, words), *prefix == "buffer");
        let operands = match access {
            Access::Load(_) | Access::LoadHalf(..) => format!("{target}, {address}{rest}"),
            Access::Atomic { returns: true, .. } if is_buffer => {
                format!("{data}, {address}{rest} glc")
            }
            Access::Atomic { returns: true, .. } => {
                format!("{target}, {address}, {data}{rest} glc")
            }
            _ if is_buffer => format!("{data}, {address}{rest}"),
            _ => format!("{address}, {data}{rest}"),
        };
        self.access(format!("{setup}{prefix}_{name} {operands}"), *space, access, result);
    }

    fn in_lds(&mut self, name: &str, access: Access, result: usize) {
        let words = access.kind().bits().div_ceil(32);
        let (target, mut data) = (registers(result, words), registers(2, words));
        if ["mskor", "cmpst", "wrap"].iter().any(|it| name.starts_with(it)) {
            data += &format!(", {}", registers(2 + words as usize, words));
        }
        let operands = match access {
            Access::Load(_) | Access::LoadHalf(..) => format!("{target}, v0"),
            Access::Atomic { returns: true, .. } => format!("{target}, v0, {data}"),
            _ => format!("v0, {data}"),
        };
        self.access(format!("ds_{name} {operands}"), Space::Lds, access, result);
    }
}

/// The loads into half of a register, which without ECC keep the other half.
pub(super) fn halves(cases: &mut Cases) {
    for (lds_name, name, access) in
        transfers().into_iter().filter(|it| matches!(it.2, Access::LoadHalf(..)))
    {
        routes().iter().for_each(|route| cases.through(route, name, access, RESULT));
        cases.in_lds(lds_name, access, RESULT);
    }
}

pub(super) fn cases(cases: &mut Cases) {
    let routes = routes();
    for (lds_name, name, access) in transfers() {
        // A load may overwrite its own address.
        for result in [RESULT, 0].into_iter().filter(|&it| it > 0 || name.starts_with("load")) {
            routes.iter().for_each(|route| cases.through(route, name, access, result));
            cases.in_lds(lds_name, access, result);
        }
    }
    for (bits, returns) in [(32, false), (32, true), (64, false), (64, true)] {
        let (wide, rtn) = (if bits == 64 { "_x2" } else { "" }, if returns { "_rtn" } else { "" });
        for (lds_name, name, letter, update) in ATOMICS {
            let kind = Kind::named(&format!("{letter}{bits}")).unwrap();
            let access = Access::Atomic { kind, update, returns };
            for route in routes.iter().filter(|it| it.space != Space::Scratch && !name.is_empty()) {
                let result = if route.prefix == "buffer" { 2 } else { RESULT };
                cases.through(route, &format!("atomic_{name}{wide}"), access, result);
            }
            if !lds_name.is_empty() && (returns || lds_name != "wrxchg") {
                cases.in_lds(&format!("{lds_name}{rtn}_{letter}{bits}"), access, RESULT);
            }
        }
    }
    let (.., add) = FLOAT_ADD;
    let wrap: Update =
        |_, old, first, second| if old >= first { old - first } else { old + second };
    for (name, kind, update) in
        [("add_f32", F32, add), ("add_rtn_f32", F32, add), ("wrap_rtn_b32", Unsigned(32), wrap)]
    {
        cases.in_lds(name, Access::Atomic { kind, update, returns: name.contains("rtn") }, RESULT);
    }
}
