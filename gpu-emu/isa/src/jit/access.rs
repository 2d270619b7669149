//! Compiles a vector memory access to nodes of the graph.
//!
//! Compiled code handles a row only if all its lanes lie in one span that is already cached. Any
//! other row is left to the interpreter, which also reports every fault. A *layer* of private
//! memory is the same word of every lane, which the interleaved layout keeps together.

use offlane_arch::{Relation, Sel, WaveSize};

use super::abi;
use super::graph::{AccessForm, Graph, Id, Kind, Leaf, Memory, Origin, Window};
use super::x86::*;
use crate::ir::{Access, Action, Space, Value};

/// An offset into LDS may be slightly negative until the instruction's own offset is added. Adding
/// this bias makes it positive.
const LDS_BIAS: u32 = 1 << 20;

/// The kind of memory that compiled code assumes an access to use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Route {
    Global { hint: u8 },
    Buffer { hint: u8 },
    Lds,
    Private,
}

impl Route {
    /// Whether all lanes use one layer of private memory, so that the access needs no check inside
    /// the loop.
    pub(super) fn is_layer(self, access: &Access) -> bool {
        self == Self::Private && access.addr == Value::None
    }

    /// Whether an access by this route can see what another lane stores by the `other` route.
    pub(super) fn shares_memory_with(self, other: Self) -> bool {
        let is_global = |it| matches!(it, Self::Global { .. } | Self::Buffer { .. });
        is_global(self) && is_global(other) || self == Self::Lds && other == Self::Lds
    }
}

/// A call that finds a `Base`, before the loop.
pub(super) struct BaseLookup {
    /// The resource and the scalar offset.
    operands: [Value; 2],
    pub(super) is_private: bool,
    pub(super) step: u32,
    pub(super) variable: i32,
    /// The loop may run only if the base has at least this limit.
    pub(super) least_limit: u32,
}

/// What the accesses of one row loop share.
pub(super) struct Accesses {
    wave_size: WaveSize,
    pub(super) bases: Vec<BaseLookup>,
    /// The arguments of each window's `Locate`.
    located: Vec<[Id; 3]>,
    next_variable: i32,
}

/// One access, with its operands as nodes.
pub(super) struct Request<'a> {
    pub(super) access: &'a Access,
    pub(super) route: Route,
    pub(super) step: u32,
    pub(super) address: [Id; 2],
    pub(super) data: [Id; 4],
}

impl Accesses {
    pub(super) fn new(wave_size: WaveSize) -> Self {
        let next_variable = abi::VARIABLES.start;
        Self { wave_size, bases: Vec::new(), located: Vec::new(), next_variable }
    }

    /// Whether `access` has a form that can take this route.
    pub(super) fn can_take(route: Route, access: &Access) -> bool {
        let Access { action, size, space, offset, .. } = *access;
        !matches!(action, Action::Update(_))
            && !matches!(
                space,
                Space::Buffer { idxen: true, .. } | Space::Buffer { dword: 1.., .. }
            )
            && !matches!((route, action, size), (Route::Buffer { .. }, Action::Store, 12))
            && (route != Route::Private
                || access.addr != Value::None
                || offset >= 0 && offset % i32::from(size.min(4)) == 0)
    }

    /// Allocates a variable of sixteen bytes in the workspace, and returns its offset.
    pub(super) fn variable(&mut self) -> i32 {
        self.next_variable += 16;
        assert!(self.next_variable <= abi::VARIABLES.end, "a row loop is shorter than that");
        self.next_variable - 16
    }

    /// Adds the nodes of one access. For a load, returns the nodes of the loaded words.
    pub(super) fn add(&mut self, graph: &mut Graph, request: &Request<'_>) -> [Id; 4] {
        let Request { access, route, address: [low, high], data, .. } = *request;
        let Access { action, size, offset, .. } = *access;
        let mut transfer = |graph: &mut Graph, memory, origin, displacement, address| {
            let place = AccessForm { memory, origin, displacement, size, windows: [None; 2] };
            self.transfer(graph, action, place, address, data)
        };
        match (route, access.base.first()) {
            (Route::Global { hint }, Some(base)) => {
                let origin = Origin::Scalar(base.scalar_index());
                transfer(graph, Memory::Global { hint }, origin, offset, [low; 2])
            }
            (Route::Global { hint }, None) => {
                let upper = graph.first(high);
                let mismatch = graph.binary(PXOR, high, upper);
                graph.bail_out_if(mismatch);
                transfer(graph, Memory::Global { hint }, Origin::Upper, offset, [low, upper])
            }
            (Route::Lds, _) => {
                let offsets = graph.with(PADDD, low, LDS_BIAS);
                transfer(graph, Memory::Lds, Origin::Start, offset - LDS_BIAS as i32, [offsets; 2])
            }
            (Route::Buffer { hint }, _) => self.buffer(graph, request, hint),
            (Route::Private, _) if route.is_layer(access) => self.layers(graph, request),
            (Route::Private, _) => self.private(graph, request),
        }
    }

    fn base(&mut self, request: &Request<'_>, least_limit: u32) -> i32 {
        let operands = [request.access.base, request.access.soffset];
        let is_private = request.route == Route::Private;
        let mut bases = self.bases.iter_mut();
        if let Some(base) = bases.find(|it| (it.operands, it.is_private) == (operands, is_private))
        {
            base.least_limit = base.least_limit.max(least_limit);
            return base.variable;
        }
        let (step, variable) = (request.step, self.variable());
        self.bases.push(BaseLookup { operands, is_private, step, variable, least_limit });
        variable
    }

    fn buffer(&mut self, graph: &mut Graph, request: &Request<'_>, hint: u8) -> [Id; 4] {
        let (Access { action, size, offset, .. }, base) = (*request.access, self.base(request, 0));
        let limit = graph.leaf(Leaf::Variable(base + abi::LIMIT));
        let offsets = graph.with(PADDD, request.address[0], offset as u32);
        let is_inside = graph.compare(Relation::Lt, false, offsets, limit);
        let room = graph.binary(PSUBD, limit, offsets);
        let room = graph.binary(PAND, room, is_inside);
        // A load may have lanes that are wholly out of range. Those read the first item, and get
        // zero.
        let is_short = match action {
            Action::Load => {
                let beyond_one = graph.with(PSUBD, room, 1);
                graph.compare_with(Relation::Lt, beyond_one, u32::from(size) - 1)
            }
            _ => graph.compare_with(Relation::Lt, room, size.into()),
        };
        graph.bail_out_if(is_short);
        // The interpreter stores one word at a time, which gives another result if two lanes' items
        // partly overlap.
        if action == Action::Store && size > 4 {
            let misalignment = graph.with(PAND, request.address[0], u32::from(size) - 1);
            graph.bail_out_if(misalignment);
        }
        let (memory, origin) = (Memory::Global { hint }, Origin::Variable(base));
        let place = AccessForm { memory, origin, displacement: 0, size, windows: [None; 2] };
        let offsets = graph.binary(PAND, offsets, is_inside);
        let words = self.transfer(graph, action, place, [offsets; 2], request.data);
        words.map(|word| graph.binary(PAND, word, is_inside))
    }

    fn layers(&mut self, graph: &mut Graph, request: &Request<'_>) -> [Id; 4] {
        let (Access { action, size, offset, .. }, mut words) = (*request.access, request.data);
        let base = self.base(request, offset as u32 + u32::from(size));
        let sel = Sel { shift: offset as u8 % 4 * 8, width: 8 * size.min(4) };
        for (index, word) in (0..).zip(&mut words[..size.div_ceil(4).into()]) {
            let distance = (offset / 4 + index) * 4 * self.wave_size.lanes() as i32;
            let old = graph.push(Kind::LoadLayer(base, distance), &[]);
            if action == Action::Load {
                *word = graph.extract(old, sel, false);
            } else {
                let new = graph.insert(*word, sel, old);
                graph.push(Kind::StoreLayer(base, distance), &[new]);
            }
        }
        words
    }

    /// An access to private memory in which each lane has its own offset. Each word of an item lies
    /// in a separate layer.
    fn private(&mut self, graph: &mut Graph, request: &Request<'_>) -> [Id; 4] {
        let (Access { action, size, offset, .. }, mut words) = (*request.access, request.data);
        let (base, log2) = (self.base(request, size.into()), self.wave_size.lanes().ilog2());
        let offsets = graph.with(PADDD, request.address[0], offset as u32);
        let limit = graph.leaf(Leaf::Variable(base + abi::LIMIT));
        let last = graph.with(PSUBD, limit, size.into());
        let is_beyond = graph.compare(Relation::Gt, false, offsets, last);
        let misalignment = graph.with(PAND, offsets, u32::from(size.min(4)) - 1);
        [is_beyond, misalignment].into_iter().for_each(|it| graph.bail_out_if(it));

        let (layer, lane) = (graph.with(PAND, offsets, !3), graph.lane_numbers());
        let parts = [
            graph.immediate(PSLLD, layer, log2 as u8),
            graph.immediate(PSLLD, lane, 2),
            graph.with(PAND, offsets, if size < 4 { 3 } else { 0 }),
        ];
        let interleaved = parts[1..].iter().fold(parts[0], |all, &it| graph.binary(POR, all, it));
        for (index, word) in (0..).zip(&mut words[..size.div_ceil(4).into()]) {
            let (memory, origin) = (Memory::Private, Origin::Variable(base));
            let (displacement, size) = ((4 * index) << log2, size.min(4));
            let place = AccessForm { memory, origin, displacement, size, windows: [None; 2] };
            *word = self.transfer(graph, action, place, [interleaved; 2], [*word; 4])[0];
        }
        words
    }

    /// Returns the variable of a window that covers `size` bytes at `place`. If an earlier window
    /// has the same arguments, it is extended and reused.
    fn window(
        &mut self,
        graph: &mut Graph,
        place: AccessForm,
        arguments: [Id; 3],
        size: u32,
        is_written: bool,
    ) -> Option<i32> {
        let bytes = place.displacement..place.displacement + size as i32;
        let mut earlier = graph.windows.iter_mut().zip(&self.located);
        let alike = earlier.find(|(window, located)| {
            **located == arguments
                && window.place.origin == place.origin
                && window.is_written == is_written
        });
        if let Some((window, _)) = alike {
            window.bytes = window.bytes.start.min(bytes.start)..window.bytes.end.max(bytes.end);
            return Some(window.variable);
        }
        let variable = self.variable();
        graph.push(Kind::Locate(self.located.len() as u16), &arguments);
        graph.windows.push(Window { place, is_written, bytes, variable });
        self.located.push(arguments);
        Some(variable)
    }

    fn transfer(
        &mut self,
        graph: &mut Graph,
        action: Action,
        mut place: AccessForm,
        [offsets, upper]: [Id; 2],
        data: [Id; 4],
    ) -> [Id; 4] {
        let (size, is_store) = (u32::from(place.size), action == Action::Store);
        let (first, lanes) = (graph.first(offsets), if graph.is_evex { 16 } else { 8 });
        let distances = graph.binary(PSUBD, offsets, first);
        // Twelve bytes are loaded as sixteen.
        let last_size = size.next_power_of_two();
        if size <= 4 && !is_store {
            // The items may lie anywhere in the row of words that begins with the first.
            let mismatch = graph.with(PAND, distances, !(4 * lanes - size));
            place.windows[0] =
                self.window(graph, place, [mismatch, first, upper], 4 * lanes, false);
        } else if size != 12 || !is_store {
            let steps = graph.pattern(|lane| lane * size);
            let starts = graph.binary(PSUBD, offsets, steps);
            let start = graph.first(starts);
            let (mismatch, bytes) =
                (graph.binary(PXOR, starts, start), (lanes - 1) * size + last_size);
            place.windows[0] = self.window(graph, place, [mismatch, start, upper], bytes, is_store);
            if !is_store {
                place.windows[1] =
                    self.window(graph, place, [distances, first, upper], last_size, false);
            }
        }
        if is_store {
            let [a, b, c, d] = data;
            let items = match place.size {
                ..=4 => vec![a],
                8 => graph.join([a, b]).into(),
                _ => {
                    let (lower, upper) = (graph.join([a, b]), graph.join([c, d]));
                    let half = |index: usize| [UNPCKLPD, UNPCKHPD][index % 2];
                    (0..4).map(|it| graph.binary(half(it), lower[it / 2], upper[it / 2])).collect()
                }
            };
            graph.guard();
            graph.push(Kind::Store(place), &[&[offsets, upper], &items[..]].concat());
            return data;
        }
        let indices = if size == 4 { graph.immediate(PSRLD, distances, 2) } else { distances };
        graph.push(Kind::Load(place), &[offsets, upper, indices][..if size <= 4 { 3 } else { 2 }]);
        let rows = Vec::from_iter((0..place.rows()).map(|_| graph.push(Kind::Loaded, &[])));
        let rows = if let [a, b] = rows[..] { graph.split([a, b]).into() } else { rows };
        std::array::from_fn(|index| rows[index % rows.len()])
    }
}
