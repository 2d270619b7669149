//! Running a C function for one item of a grid, and the queries that the function can make
//! meanwhile.

use std::cell::Cell;

use atmi::Item;
use atmi::raw::ItemExt;
use smallvec::SmallVec;

use crate::group::DEFAULT_GROUP;
use crate::session::Session;
use crate::status::NO_TASK;
use crate::x86_64::{Function, call};

#[derive(Clone, Copy)]
struct Position {
    id: [usize; 3],
    size: [usize; 3],
    task: u64,
    group: u64,
}

thread_local! {
    static CURRENT: Cell<Position> =
        const { Cell::new(Position { id: [0; 3], size: [1; 3], task: NO_TASK, group: DEFAULT_GROUP }) };
}

/// # Safety
/// The function must take a pointer to each of the item's arguments.
pub(crate) unsafe fn run(function: Function, item: &Item<'_>) {
    // Each item has a copy, as on a GPU, since the function may change its arguments.
    let (mut copy, mut starts) = (SmallVec::<[u128; 16]>::new(), SmallVec::<[usize; 16]>::new());
    for bytes in item.arguments() {
        starts.push(copy.len());
        copy.extend(bytes.chunks(size_of::<u128>()).map(|chunk| {
            let mut padded = [0; size_of::<u128>()];
            padded[..chunk.len()].copy_from_slice(chunk);
            u128::from_ne_bytes(padded)
        }));
    }
    let first = copy.as_mut_ptr();
    // A task that waits may run others meanwhile.
    let (task, group) = (item.task.to_raw(), item.group_id());
    let outer = CURRENT.replace(Position { id: item.id, size: item.size, task, group });
    // SAFETY: the caller's promise.
    unsafe { call(function, starts.iter().map(|&start| first.wrapping_add(start).cast())) };
    CURRENT.set(outer);
}

#[unsafe(no_mangle)]
extern "C" fn get_atmi_task_handle() -> u64 {
    CURRENT.get().task
}

#[unsafe(no_mangle)]
extern "C" fn get_atmi_taskgroup_handle() -> u64 {
    let id = CURRENT.get().group;
    // The program has no handle for the other groups that there are.
    if Session::current().is_ok_and(|it| it.groups.get(id).is_ok()) { id } else { DEFAULT_GROUP }
}

#[unsafe(no_mangle)]
extern "C" fn get_global_id(dimension: u32) -> usize {
    CURRENT.get().id.get(dimension as usize).copied().unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn get_global_size(dimension: u32) -> usize {
    CURRENT.get().size.get(dimension as usize).copied().unwrap_or(1)
}

#[unsafe(no_mangle)]
extern "C" fn get_local_id(_dimension: u32) -> usize {
    0
}

#[unsafe(no_mangle)]
extern "C" fn get_local_size(_dimension: u32) -> usize {
    1
}

#[unsafe(no_mangle)]
extern "C" fn get_group_id(dimension: u32) -> usize {
    get_global_id(dimension)
}

#[unsafe(no_mangle)]
extern "C" fn get_num_groups(dimension: u32) -> usize {
    get_global_size(dimension)
}
