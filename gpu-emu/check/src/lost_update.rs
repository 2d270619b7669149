//! Finds lanes of one store that each update the same item, so that all updates but one are lost.
//!
//! Lanes *collide* when they store different values to one address. That is correct if any of the
//! values will do, but is a mistake if they were computed from what the address held. So once lanes
//! have collided, the stored registers are traced back through the function to the loads that fed
//! them.

use foldhash::{HashMap, HashSet};
use offlane_isa::ir::{Access, Action, Function, Operation, Reg};

/// The search gives up after this many operations.
const LONGEST_SEARCH: usize = 1 << 14;

/// A load from which a store's value is computed.
#[derive(Clone, Copy)]
struct Input {
    pc: u64,
    /// Whether the code alone shows that the load has the same address as the store.
    has_same_address: bool,
}

/// The inputs of each store whose lanes have collided, by the store's `pc`.
#[derive(Default)]
pub(crate) struct StoreInputs(HashMap<u64, Vec<Input>>);

impl StoreInputs {
    /// Returns the `pc` of a load that read the address to which the store at `pc` writes, and that
    /// fed the stored value. `reader` is the low half of the `pc` of a load that the shadow memory
    /// has seen reading that address.
    pub(crate) fn find(
        &mut self,
        function: &Function,
        pc: u64,
        reader: Option<u32>,
    ) -> Option<u64> {
        let inputs = self.0.entry(pc).or_insert_with(|| inputs(function, pc).unwrap_or_default());
        let mut inputs = inputs.iter();
        inputs.find(|it| it.has_same_address || reader == Some(it.pc as u32)).map(|it| it.pc)
    }
}

/// A register whose value is being traced back, from just before this statement of this block.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Wanted {
    reg: Reg,
    block: usize,
    statement: usize,
    /// Whether the registers of the store's address stay unchanged from here to the store.
    keeps_address: bool,
}

fn inputs(function: &Function, pc: u64) -> Option<Vec<Input>> {
    let block = function.block_at(pc)?;
    let statements = function.blocks[block].statements.iter().enumerate();
    let mut stores = statements.filter_map(|(statement, it)| match &it.operation {
        Operation::Access(store) if it.address == pc && store.action == Action::Store => {
            Some((statement, store))
        }
        _ => None,
    });
    let (_, store) = stores.clone().next()?;
    let mut open = Vec::new();
    for (statement, store) in &mut stores {
        let wanted = |reg| Wanted { reg, block, statement, keeps_address: true };
        open.extend(store.data[0].regs().map(wanted));
    }
    let mut predecessors = vec![Vec::new(); function.blocks.len()];
    for block in 0..function.blocks.len() {
        function.successors(block).for_each(|next| predecessors[next].push(block));
    }
    let place = |it: &Access| (it.space, it.addr, it.base, it.soffset, it.offset);
    let address = Vec::from_iter(
        [store.addr, store.base, store.soffset].into_iter().flat_map(|it| it.regs()),
    );
    let (mut inputs, mut seen, mut searched) = (Vec::new(), HashSet::default(), 0);
    'open: while let Some(mut wanted) = open.pop().filter(|_| searched < LONGEST_SEARCH) {
        if !seen.insert(wanted) {
            continue;
        }
        let earlier = &function.blocks[wanted.block].statements[..wanted.statement];
        searched += 1;
        for (statement, it) in earlier.iter().enumerate().rev() {
            searched += 1;
            let results = it.operation.results();
            let mut written = results.iter().flat_map(|it| it.regs());
            wanted.keeps_address &= !written.clone().any(|reg| address.contains(&reg));
            if !written.any(|reg| reg == wanted.reg) {
                continue;
            }
            match &it.operation {
                Operation::Access(load) if load.action == Action::Load => {
                    let has_same_address = wanted.keeps_address && place(load) == place(store);
                    inputs.push(Input { pc: it.address, has_same_address });
                }
                Operation::Access(_) => {}
                other => {
                    let sources = other.sources().into_iter().flat_map(|it| it.regs());
                    open.extend(sources.map(|reg| Wanted { reg, statement, ..wanted }));
                }
            }
            continue 'open;
        }
        open.extend(predecessors[wanted.block].iter().map(|&block| Wanted {
            block,
            statement: function.blocks[block].statements.len(),
            ..wanted
        }));
    }
    Some(inputs)
}
