//! An access to an image or a formatted buffer: plain loads and stores, between the stages of
//! [`Image`] that find the texels and convert them.

use offlane_arch::{
    Family, Features, Half, ImageAction, ImageFields, ImageOp, MemoryOperands, Register, Sel,
};

use super::builder::Builder;
use super::memory::lds;
use crate::ir::{
    Access, Action, FormatOf, Image, Lanewise, Locate, Operation, Space, TAP_WORDS, TEXEL_SIZES,
    Value, loaded_at,
};

/// The taps of a gather's four results. The lowest bit of a tap's index is its column, and the next
/// its row.
const GATHERED: [u8; 4] = [2, 3, 1, 0];

/// What the accesses of one instruction share.
#[derive(Clone, Copy)]
struct Texels {
    format: Value,
    /// The lanes that were active at its start.
    lanes: Value,
    /// A template for the accesses. For a buffer it has the address, and for an image the address
    /// comes from a tap.
    place: Access,
    sizes: &'static [u8],
}

impl Builder<'_> {
    pub(super) fn image(&mut self) {
        let Some((op, fields)) = self.instruction.image() else {
            return self.unsupported("a meaning");
        };
        if fields.dim.is_some_and(|it| !it.is_plain()) {
            return self.unsupported("cubes or multisampled images");
        }
        let family = self.instruction.target.family;
        let MemoryOperands { base, extra, .. } = self.instruction.memory_operands();
        let ([resource, sampler], address) =
            ([base, extra].map(|it| self.value(it)), self.image_address(fields.address()));
        let (dmask, d16) = (fields.dmask.max(1), fields.d16.then_some(Half::Low));
        if op.action == ImageAction::Size {
            let level =
                self.extract(address.part(0, 1), Sel::low(if fields.a16 { 16 } else { 32 }), false);
            let sizes = self.vector_stage(Image::Size(family), 4, &[level, resource]);
            return self.write_components(Value::None, sizes, dmask, None);
        }

        let place =
            Access { space: Space::Global, is_coherent: self.is_coherent(), ..lds(Value::None, 0) };
        let texels = self.texels(FormatOf::Image(family), resource, place, &TEXEL_SIZES[..5]);
        let locate = locate(op, fields, family);
        let count = 1 << locate.filtered_axes;
        let taps = self.vector_stage(
            Image::Locate(locate),
            TAP_WORDS * count,
            &[address, resource, sampler],
        );
        let tap = |index: u8| taps.part(TAP_WORDS * index, TAP_WORDS);
        if op.action == ImageAction::Store {
            return self.store_texel(texels, tap(0), dmask, d16);
        }
        let (loaded, sum) = (self.room_for_loads(texels), self.temporary(4));
        if op.action == ImageAction::Gather {
            let gathered = self.temporary(4);
            for (word, index) in (0..).zip(GATHERED) {
                self.load_texel(texels, tap(index), loaded, sum, [Value::None, sampler]);
                let src = sum.part(dmask.trailing_zeros() as u8, 1);
                self.push(Operation::Copy { dst: gathered.part(word, 1), src });
            }
            return self.write_components(texels.format, gathered, 0b1111, d16);
        }
        for index in 0..count {
            let earlier = if index == 0 { Value::None } else { sum };
            self.load_texel(texels, tap(index), loaded, sum, [earlier, sampler]);
        }
        self.write_components(texels.format, sum, dmask, d16);
    }

    pub(super) fn formatted(
        &mut self,
        place: Access,
        stores: bool,
        components: u8,
        d16: Option<Half>,
    ) {
        let buffer = FormatOf::Buffer(self.instruction.target.family);
        let owner = self.instruction.memory_fields().format.map_or(buffer, FormatOf::Instruction);
        let (texels, dmask) =
            (self.texels(owner, place.base, place, &TEXEL_SIZES), (1 << components) - 1);
        if stores {
            return self.store_texel(texels, Value::None, dmask, d16);
        }
        let (loaded, result) = (self.room_for_loads(texels), self.temporary(4));
        self.load_texel(texels, Value::None, loaded, result, [Value::None; 2]);
        self.write_components(texels.format, result, dmask, d16);
    }

    /// Returns the words of an address in consecutive registers, copying them to temporaries if
    /// necessary.
    fn image_address(&mut self, registers: &[u8]) -> Value {
        let words = registers.len() as u8;
        if registers.windows(2).all(|pair| pair[1].checked_sub(pair[0]) == Some(1)) {
            return Value::of(Register::Vgpr(registers[0]), words);
        }
        let address = self.temporary(words);
        for (word, &number) in (0..).zip(registers) {
            let (dst, src) = (address.part(word, 1), Value::of(Register::Vgpr(number), 1));
            self.push(Operation::Copy { dst, src });
        }
        address
    }

    fn stage(&mut self, function: Image, dst: Value, sources: &[Value]) -> Value {
        let mut src = [Value::None; 5];
        src[..sources.len()].copy_from_slice(sources);
        self.push(Operation::Image { function, dst, src });
        dst
    }

    fn vector_stage(&mut self, function: Image, words: u8, sources: &[Value]) -> Value {
        let dst = self.temporary(words);
        self.stage(function, dst, sources)
    }

    fn texels(
        &mut self,
        owner: FormatOf,
        descriptor: Value,
        place: Access,
        sizes: &'static [u8],
    ) -> Texels {
        let (format, lanes) = (self.scalar_temporary(1), self.saved(self.mask(Register::ExecLo)));
        Texels {
            format: self.stage(Image::Format(owner), format, &[descriptor]),
            lanes,
            place,
            sizes,
        }
    }

    fn room_for_loads(&mut self, texels: Texels) -> Value {
        self.temporary(texels.sizes.iter().map(|size| size.div_ceil(4)).sum())
    }

    /// Adds one access for each texel size, in which only the lanes that access that size are
    /// active. `access` completes each of them.
    fn in_each_size(&mut self, texels: Texels, tap: Value, access: impl Fn(Access) -> Access) {
        let (exec, address) = (self.mask(Register::ExecLo), tap.part(0, 2));
        let addr = if tap == Value::None { texels.place.addr } else { address };
        for &size in texels.sizes {
            self.stage(Image::Lanes(size), exec, &[texels.lanes, texels.format, address]);
            self.access(access(Access { size, addr, ..texels.place }));
        }
        self.copy_scalar(exec, texels.lanes);
    }

    fn load_texel(
        &mut self,
        texels: Texels,
        tap: Value,
        loaded: Value,
        dst: Value,
        [sum, sampler]: [Value; 2],
    ) {
        self.in_each_size(texels, tap, |place| Access {
            dst: loaded.part(loaded_at(place.size), place.size.div_ceil(4)),
            ..place
        });
        self.stage(Image::Unpack, dst, &[texels.format, loaded, tap, sum, sampler]);
    }

    /// Stores the instruction's data, which are the components that `dmask` has a bit for.
    fn store_texel(&mut self, texels: Texels, tap: Value, dmask: u8, d16: Option<Half>) {
        let (data, mut components) =
            (self.value(self.instruction.memory_operands().data), self.temporary(4));
        // Components that `dmask` leaves out are zero, or from gfx12 on copies of the first.
        let missing = (self.instruction.target.family >= Family::Gfx12).then_some(0);
        for component in 0..4 {
            let rank = (dmask & ((1 << component) - 1)).count_ones() as u8;
            let index = if dmask >> component & 1 != 0 { Some(rank) } else { missing };
            let src = match (index, d16) {
                (None, _) => Value::word_constant(0),
                (Some(index), None) => data.part(index, 1),
                (Some(index), Some(first)) => {
                    let half = Sel::half(index % 2 == 1 || first == Half::High);
                    self.extract(data.part(index / 2, 1), half, false)
                }
            };
            self.push(Operation::Copy { dst: components.part(component, 1), src });
        }
        if d16.is_some() {
            components = self.vector_stage(Image::Widen, 4, &[texels.format, components]);
        }
        let words = self.vector_stage(Image::Pack, 4, &[texels.format, components]);
        self.in_each_size(texels, tap, |place| Access {
            action: Action::Store,
            data: [words.part(0, place.size.div_ceil(4)), Value::None],
            ..place
        });
    }

    /// Writes the components that `dmask` selects to the instruction's destination.
    fn write_components(
        &mut self,
        format: Value,
        mut components: Value,
        dmask: u8,
        d16: Option<Half>,
    ) {
        let instruction = self.instruction;
        let dst = self.value(instruction.dst);
        if d16.is_some() {
            components = self.vector_stage(Image::Narrow, 4, &[format, components]);
        }
        let chosen = (0..4).filter(|index| dmask >> index & 1 != 0);
        let chosen = Vec::from_iter(chosen.map(|index| components.part(index, 1)));
        // A buffer load of one 16-bit component keeps the register's other half, like any other
        // `d16` load.
        let preserves = instruction.image().is_none() && !instruction.target.has(Features::SRAMECC);
        for (word, parts) in (0..).zip(chosen.chunks(if d16.is_some() { 2 } else { 1 })) {
            let src = match d16 {
                None => parts[0],
                Some(half) if chosen.len() == 1 => {
                    self.insert(parts[0], half.into(), if preserves { dst } else { Value::None })
                }
                Some(_) => self.compute(Lanewise::Pack, 1, parts),
            };
            self.push(Operation::Copy { dst: dst.part(word, 1), src });
        }
    }
}

fn locate(op: ImageOp, fields: ImageFields, family: Family) -> Locate {
    let ImageFields { dim, da, unorm, a16, .. } = fields;
    let filtered_axes = match (op.action, dim) {
        (ImageAction::Sample, Some(dimension)) => dimension.axes(),
        (ImageAction::Sample, None) if !da => 3,
        (ImageAction::Sample | ImageAction::Gather, _) => 2,
        _ => 0,
    };
    Locate { op, family, dim, da, unorm, a16, filtered_axes }
}
