//! The instrument that tracks a kernel's own `malloc` and `free`, so that the checker can check
//! accesses against the blocks.
//!
//! Both are functions of ROCm's device library that are never inlined. By the calling convention,
//! their argument and their result are in the first two vector registers.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use offlane_arch::{Instruction, Register};
use offlane_check::{Checker, Location};
use offlane_isa::ir::Operation;
use offlane_isa::{Context, Hooks, Instrument, Observer, Position, Selector, Site, each_lane};

use crate::loader::Object;

const MALLOC: &str = "__ockl_dm_alloc";
const FREE: &str = "__ockl_dm_dealloc";

const ENTERS: u32 = 1;
const RETURNS: u32 = 2;

/// The addresses of the code of `malloc` and `free`. The range is empty if the program does not use
/// the function.
#[derive(Clone)]
pub(crate) struct Allocator {
    malloc: Range<u64>,
    free: Range<u64>,
}

pub(super) struct Heap {
    pub(super) allocator: Allocator,
    pub(super) checker: Arc<Checker>,
}

struct Group {
    heap: Heap,
    /// For each wave that is in `malloc`, its lanes with the sizes that they have asked for.
    requests: HashMap<u32, Vec<(usize, u64)>>,
}

impl Allocator {
    pub(super) fn of(object: &Object) -> Option<&Self> {
        let find = || {
            // Most code objects have neither, and parsing them again would take longer.
            memchr::memmem::find(
                &object.source.bytes,
                MALLOC.trim_end_matches("alloc").as_bytes(),
            )?;
            let code = object.source.parse().ok()?;
            let [malloc, free] = [MALLOC, FREE].map(|name| {
                let function = code.functions().into_iter().find(|it| it.name == name);
                let start = function.as_ref().map_or(0, |it| object.image.start + it.address);
                start..start + function.map_or(0, |it| it.code.len() as u64)
            });
            Some(Self { malloc, free })
        };
        object.allocator.get_or_init(find).as_ref()
    }

    /// Whether `location` is inside the allocator. The allocator keeps its own data between the
    /// blocks, so its accesses there are not overruns.
    pub(super) fn holds(&self, location: &Location) -> bool {
        let mut calls = location.callers.iter().chain([&location.pc]);
        calls.any(|pc| self.malloc.contains(pc) || self.free.contains(pc))
    }
}

fn select(site: &Site<'_>) -> Hooks {
    match site.operations().any(|it| matches!(it, Operation::Jump { .. })) {
        true => Hooks::INSTRUCTION.tagged(RETURNS),
        false if site.block == 0 && site.starts_block() => Hooks::INSTRUCTION.tagged(ENTERS),
        false => Hooks::NONE,
    }
}

impl Instrument for Heap {
    fn selector(&self) -> Selector {
        select
    }

    fn observe(&self, _: &Position) -> Box<dyn Observer> {
        let heap = Self { allocator: self.allocator.clone(), checker: self.checker.clone() };
        Box::new(Group { heap, requests: HashMap::default() })
    }
}

impl Observer for Group {
    fn instruction(&mut self, wave: &mut Context<'_>, _: &Instruction) {
        let (Heap { allocator, checker }, pc) = (&self.heap, wave.pc());
        let [low, high] = [0, 1].map(|number| wave.register(Register::Vgpr(number)));
        let value = |lane: usize| u64::from(high[lane]) << 32 | u64::from(low[lane]);
        match wave.tag() {
            ENTERS if pc == allocator.malloc.start => {
                let sizes = each_lane(wave.exec()).map(|lane| (lane, value(lane)));
                self.requests.insert(wave.number(), sizes.collect());
            }
            ENTERS if pc == allocator.free.start => {
                each_lane(wave.exec()).for_each(|lane| checker.free_block(value(lane)));
            }
            RETURNS if allocator.malloc.contains(&pc) => {
                let requests = self.requests.remove(&wave.number()).into_iter().flatten();
                let blocks =
                    requests.map(|(lane, size)| value(lane)..value(lane).saturating_add(size));
                blocks.filter(|it| !it.is_empty()).for_each(|block| checker.add_block(block));
            }
            _ => {}
        }
    }
}
