//! The body of a row loop, as a list of nodes in which each node uses only earlier ones.
//!
//! A node's value is a word for each lane of the row. A *mask* is a value in which each word is all
//! ones or zero. Identical nodes without side effects are merged.

use std::ops::Range;

use foldhash::HashMap;
use offlane_arch::Relation;

use super::assembler::WIDEST;
use super::x86::*;
use crate::ir::Reg;

/// A node's place in its graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Id(pub(super) u16);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Node {
    pub(super) kind: Kind,
    pub(super) arguments: [Option<Id>; 6],
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    /// A value that can be loaded again at any time, and so is never spilled.
    Leaf(Leaf),
    /// The mask in the scalar register with this index.
    Mask(u8),
    /// `RowStart` is the number of the row's first lane within the wave. `FirstActive` is the
    /// number of the first active lane within the row.
    RowStart,
    FirstActive,
    /// The word that the second argument has in the first active lane, whose number is the first
    /// argument.
    First,
    Copy,
    /// One instruction, with any immediate operand.
    Plain(Opcode, Option<u8>),
    /// `Widen` is like `Plain`, but its source is half a row. For `Narrow`, the result is half a
    /// row.
    Widen(Opcode),
    Narrow(Opcode, Option<u8>),
    /// Like `Plain`, but the result is a mask.
    Compare(Opcode, Option<u8>),
    Fma {
        is_double: bool,
    },
    /// The second argument where the first is set, and else the third.
    Select,
    /// Leaves this row and the later ones to the interpreter, unless the argument is zero in all
    /// active lanes.
    Guard,
    /// Finds the host address of the window with this index. The first argument is zero in each
    /// lane whose address fits the window's pattern. The others are the window's first offset, and
    /// the upper word of the address.
    Locate(u16),
    /// A load. Its arguments are the offsets, the upper word of the address, and for items of up to
    /// a word their distances into the window. The `Loaded` nodes that follow it are its results.
    Load(AccessForm),
    Loaded,
    /// A store. Its arguments are the offsets, the upper word of the address, and the data.
    Store(AccessForm),
    /// Loads the row's part of a layer of private memory. The fields are the variable that holds
    /// the base, and the layer's distance from the base's origin.
    LoadLayer(i32, i32),
    StoreLayer(i32, i32),
    SetRegister(Reg),
    /// Adds the row's bits to those in this variable.
    SetMask(i32),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Leaf {
    Constant(u32),
    /// An index into the graph's patterns.
    Pattern(u16),
    /// A vector or scalar register, as it was before the loop.
    Register(Reg),
    /// A word of the workspace.
    Variable(i32),
}

/// The parts of an access that are the same for all its lanes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct AccessForm {
    pub(super) memory: Memory,
    pub(super) origin: Origin,
    pub(super) displacement: i32,
    pub(super) size: u8,
    /// The variables of the access's windows. The first is for lanes that access consecutive items,
    /// and the second for lanes that all load the same wide item.
    pub(super) windows: [Option<i32>; 2],
}

/// A range of bytes that is checked against a span once, on behalf of all the accesses that differ
/// only in their displacement.
pub(super) struct Window {
    pub(super) place: AccessForm,
    pub(super) is_written: bool,
    /// The range, relative to the first offset.
    pub(super) bytes: Range<i32>,
    /// The variable that receives the host address for the first offset, or zero if the check
    /// fails.
    pub(super) variable: i32,
}

/// The span that an access must lie in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Memory {
    /// The span that the access's step used last time.
    Global {
        hint: u8,
    },
    Lds,
    Private,
}

/// What the lanes' offsets count from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Origin {
    /// The upper word of the address, which is an argument of the node.
    Upper,
    /// The pair of scalar registers with this index.
    Scalar(u8),
    /// The base in this variable.
    Variable(i32),
    /// The start of its memory.
    Start,
}

impl AccessForm {
    /// How many rows its items fill.
    pub(super) fn rows(self) -> u8 {
        self.size.div_ceil(4).next_power_of_two()
    }
}

impl Kind {
    /// Whether it must run even if nothing uses it.
    pub(super) fn has_effects(self) -> bool {
        use Kind::*;
        matches!(
            self,
            Guard | Locate(_) | Load(_) | Store(_) | StoreLayer(..) | SetRegister(_) | SetMask(_)
        )
    }
}

/// A row of pairs, as two rows of 64-bit values. The first of the two has lanes 0 and 1 of every
/// four lanes.
pub(super) type Joined = [Id; 2];

pub(super) struct Graph {
    pub(super) nodes: Vec<Node>,
    pub(super) patterns: Vec<[u32; WIDEST]>,
    pub(super) windows: Vec<Window>,
    known: HashMap<Node, Id>,
    pub(super) is_evex: bool,
    /// Values that are nonzero in the lanes that need the interpreter. The next guard tests them.
    pub(super) bail_out_conditions: Vec<Id>,
}

/// The selectors of `SHUFPS` that take the even words and the odd ones.
const EVEN: u8 = 0x88;
const ODD: u8 = 0xdd;

impl Graph {
    pub(super) fn new(is_evex: bool) -> Self {
        let (nodes, patterns, windows, known, bail_out_conditions) = Default::default();
        Self { nodes, patterns, windows, known, is_evex, bail_out_conditions }
    }

    /// Adds a node even if there is an equal one.
    pub(super) fn push(&mut self, kind: Kind, arguments: &[Id]) -> Id {
        self.nodes.push(node(kind, arguments));
        Id(self.nodes.len() as u16 - 1)
    }

    pub(super) fn pure(&mut self, kind: Kind, arguments: &[Id]) -> Id {
        let node = node(kind, arguments);
        *self.known.entry(node).or_insert_with(|| {
            self.nodes.push(node);
            Id(self.nodes.len() as u16 - 1)
        })
    }

    pub(super) fn leaf(&mut self, leaf: Leaf) -> Id {
        self.pure(Kind::Leaf(leaf), &[])
    }

    pub(super) fn constant(&mut self, word: u32) -> Id {
        self.leaf(Leaf::Constant(word))
    }

    /// A constant that differs by lane. `word` is called with each lane's number within the row.
    pub(super) fn pattern(&mut self, word: impl Fn(u32) -> u32) -> Id {
        let words = std::array::from_fn(|lane| word(lane as u32));
        let index = self.patterns.iter().position(|it| *it == words).unwrap_or_else(|| {
            self.patterns.push(words);
            self.patterns.len() - 1
        });
        self.leaf(Leaf::Pattern(index as u16))
    }

    /// A row of one 64-bit value.
    pub(super) fn wide_constant(&mut self, bits: u64) -> Id {
        self.pattern(|lane| (bits >> (lane % 2 * 32)) as u32)
    }

    pub(super) fn kind(&self, id: Id) -> Kind {
        self.nodes[usize::from(id.0)].kind
    }

    pub(super) fn as_constant(&self, id: Id) -> Option<u32> {
        if let Kind::Leaf(Leaf::Constant(word)) = self.kind(id) { Some(word) } else { None }
    }

    /// Makes the next guard bail out if `value` is nonzero in an active lane.
    pub(super) fn bail_out_if(&mut self, value: Id) {
        if self.as_constant(value) != Some(0) {
            self.bail_out_conditions.push(value);
        }
    }

    /// Adds a guard that tests all the bail-out conditions that have been added since the last
    /// guard.
    pub(super) fn guard(&mut self) {
        let mut bail_out_conditions = std::mem::take(&mut self.bail_out_conditions);
        bail_out_conditions.sort_by_key(|it| it.0);
        bail_out_conditions.dedup();
        if let Some(any) = bail_out_conditions.into_iter().reduce(|a, b| self.binary(POR, a, b)) {
            self.push(Kind::Guard, &[any]);
        }
    }

    pub(super) fn can_bail_out(&self) -> bool {
        self.nodes.iter().any(|it| matches!(it.kind, Kind::Guard | Kind::Load(_) | Kind::Store(_)))
    }

    pub(super) fn unary(&mut self, opcode: Opcode, a: Id) -> Id {
        self.pure(Kind::Plain(opcode, None), &[a])
    }

    pub(super) fn immediate(&mut self, opcode: Opcode, a: Id, immediate: u8) -> Id {
        if immediate == 0 && matches!(opcode, PSLLD | PSRLD | PSRAD) {
            return a;
        }
        self.pure(Kind::Plain(opcode, Some(immediate)), &[a])
    }

    pub(super) fn binary(&mut self, opcode: Opcode, a: Id, b: Id) -> Id {
        match (opcode, self.as_constant(a), self.as_constant(b)) {
            (PAND, Some(a), Some(b)) => self.constant(a & b),
            (PXOR, Some(a), Some(b)) => self.constant(a ^ b),
            (PADDD | PADDQ | PSUBD | POR | PXOR, _, Some(0))
            | (PAND, _, Some(u32::MAX))
            | (PAND, Some(0), _) => a,
            (PADDD | POR | PXOR | PANDN, Some(0), _)
            | (PAND, Some(u32::MAX), _)
            | (PAND, _, Some(0)) => b,
            _ => self.pure(Kind::Plain(opcode, None), &[a, b]),
        }
    }

    /// Like `binary`, with a constant as the second source.
    pub(super) fn with(&mut self, opcode: Opcode, a: Id, word: u32) -> Id {
        let b = self.constant(word);
        self.binary(opcode, a, b)
    }

    pub(super) fn not(&mut self, a: Id) -> Id {
        self.with(PXOR, a, u32::MAX)
    }

    pub(super) fn select(&mut self, mask: Id, set: Id, clear: Id) -> Id {
        self.pure(Kind::Select, &[mask, set, clear])
    }

    /// The mask of a relation between integers.
    pub(super) fn compare(&mut self, relation: Relation, is_signed: bool, a: Id, b: Id) -> Id {
        let opposite = match relation {
            _ if self.is_evex => {
                use Relation::*;
                let predicates = [Eq, Lt, Le, False, Neq, Ge, Gt];
                let predicate = predicates.iter().position(|&it| it == relation).map(|it| it as u8);
                let code = if is_signed { PCMPD } else { PCMPUD };
                return self.pure(Kind::Compare(code.into(), predicate), &[a, b]);
            }
            Relation::Eq => return self.pure(Kind::Compare(PCMPEQD, None), &[a, b]),
            Relation::Lt => return self.compare(Relation::Gt, is_signed, b, a),
            Relation::Gt if is_signed => return self.pure(Kind::Compare(PCMPGTD, None), &[a, b]),
            Relation::Gt => {
                let [a, b] = [a, b].map(|it| self.with(PXOR, it, 1 << 31));
                return self.compare(Relation::Gt, true, a, b);
            }
            Relation::Le => Relation::Gt,
            Relation::Ge => Relation::Lt,
            _ => Relation::Eq,
        };
        let mask = self.compare(opposite, is_signed, a, b);
        self.not(mask)
    }

    /// Like `compare`, for an unsigned comparison with a constant.
    pub(super) fn compare_with(&mut self, relation: Relation, a: Id, word: u32) -> Id {
        let b = self.constant(word);
        self.compare(relation, false, a, b)
    }

    /// Broadcasts the word of the first active lane to all lanes.
    pub(super) fn first(&mut self, a: Id) -> Id {
        let lane = self.pure(Kind::FirstActive, &[]);
        self.pure(Kind::First, &[lane, a])
    }

    /// Each lane's number within the wave.
    pub(super) fn lane_numbers(&mut self) -> Id {
        let (start, numbers) = (self.pure(Kind::RowStart, &[]), self.pattern(|lane| lane));
        self.binary(PADDD, start, numbers)
    }

    pub(super) fn join(&mut self, [low, high]: [Id; 2]) -> Joined {
        if let (Some(low), Some(high)) = (self.as_constant(low), self.as_constant(high)) {
            let bits = u64::from(high) << 32 | u64::from(low);
            return [if low == high { self.constant(low) } else { self.wide_constant(bits) }; 2];
        }
        let kinds = [EVEN, ODD].map(|it| Kind::Plain(SHUFPS, Some(it)));
        (self.common_arguments([low, high], kinds))
            .unwrap_or_else(|| [UNPCKLPS, UNPCKHPS].map(|it| self.binary(it, low, high)))
    }

    /// The lower words and the upper ones.
    pub(super) fn split(&mut self, joined: Joined) -> [Id; 2] {
        let kinds = [UNPCKLPS, UNPCKHPS].map(|it| Kind::Plain(it, None));
        (self.common_arguments(joined, kinds)).unwrap_or_else(|| {
            [EVEN, ODD].map(|it| self.pure(Kind::Plain(SHUFPS, Some(it)), &joined))
        })
    }

    /// If the two nodes have these kinds and the same two arguments, returns those arguments.
    fn common_arguments(&self, ids: [Id; 2], kinds: [Kind; 2]) -> Option<[Id; 2]> {
        let [a, b] = ids.map(|id| self.nodes[usize::from(id.0)]);
        let is_match = [a.kind, b.kind] == kinds && a.arguments == b.arguments;
        is_match.then_some([a.arguments[0]?, a.arguments[1]?])
    }
}

fn node(kind: Kind, arguments: &[Id]) -> Node {
    Node { kind, arguments: std::array::from_fn(|index| arguments.get(index).copied()) }
}
