//! `myoArena*`, and the forms of them that mean the default arena.

use std::ffi::{c_int, c_void};

use myo_shim::{Arena, Error, Ownership, raw};

use crate::argument::{Out, required};
use crate::{Result, Status, guard, heap};

/// `MYO_DEFAULT_ARENA`.
pub(crate) const DEFAULT: u32 = 1;

const STRONG_CONSISTENCY: c_int = 0x3;
const NO_CONSISTENCY: c_int = 0x400;

#[inline]
pub(crate) fn find(id: u32) -> Result<Arena> {
    Ok(raw::arena(heap()?, id)?)
}

#[unsafe(no_mangle)]
extern "C" fn myoArenaCreate(ownership: c_int, properties: c_int, out: Out<'_, u32>) -> Status {
    guard(|| {
        let (heap, out) = (heap()?, required(out, "the place for an arena")?);
        let arena = heap.arena(match ownership {
            1 => Ownership::Mine,
            2 => Ownership::Ours,
            _ => {
                Err(Error::Invalid(format!("{ownership} is not MYO_ARENA_MINE or MYO_ARENA_OURS")))?
            }
        })?;
        // These two kinds are used without acquire and release.
        if properties & STRONG_CONSISTENCY == STRONG_CONSISTENCY || properties & NO_CONSISTENCY != 0
        {
            raw::exempt(arena);
        }
        out.write(arena.id());
        Ok(raw::acquire(heap, arena)?)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn myoArenaDestroy(arena: u32) -> Status {
    // SAFETY: the caller has finished with its memory, and its id is refused from now on.
    guard(|| Ok(unsafe { find(arena)?.destroy() }?))
}

#[unsafe(no_mangle)]
extern "C" fn myoArenaGetHandle(pointer: *const c_void, out: Out<'_, u32>) -> Status {
    guard(|| {
        let arena = heap()?.arena_of(pointer).ok_or(Error::Foreign(pointer.addr()))?;
        required(out, "the place for an arena").map(|out| _ = out.write(arena.id()))
    })
}

macro_rules! operations {
    ($($named:ident, $default:ident: |$arena:ident| $body:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $named(id: u32) -> Status {
            guard(|| find(id).and_then(|$arena| Ok($body?)))
        }

        #[unsafe(no_mangle)]
        extern "C" fn $default() -> Status {
            $named(DEFAULT)
        }
    )*};
}

operations! {
    myoArenaAcquire, myoAcquire: |arena| raw::acquire(heap()?, arena);
    myoArenaRelease, myoRelease: |arena| raw::release(arena);
    myoArenaAcquireOwnership, myoAcquireOwnership: |arena| {
        arena.acquire_ownership()?;
        raw::acquire(heap()?, arena)
    };
    myoArenaReleaseOwnership, myoReleaseOwnership: |arena| {
        raw::release(arena).and_then(|()| arena.release_ownership())
    };
}
