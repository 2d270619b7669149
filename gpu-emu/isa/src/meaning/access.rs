//! The handlers of memory accesses, one for each action and size. `memory` carries them out.

use crate::ir::Action;
use crate::memory::{Load, Store, Update, scalar, transfer};
use crate::step::{Handler, detail, handler};

macro_rules! by_size {
    ($size:expr, $transfer:ty, $write:literal, $($pattern:pat => $item:ty),*) => {
        match $size {
            $($pattern => handler!(|cpu, wave, step, bus| {
                transfer::<$transfer, $item, $write>(cpu, wave, detail!(step, Access(spec) => spec), bus)
            }),)*
        }
    };
}

pub(crate) fn vector(action: Action, size: u8) -> Handler {
    match action {
        Action::Load => {
            by_size!(size, Load, false, 1 => u8, 2 => u16, 4 => [u32; 1], 8 => [u32; 2], 12 => [u32; 3], _ => [u32; 4])
        }
        Action::Store => {
            by_size!(size, Store, true, 1 => u8, 2 => u16, 4 => [u32; 1], 8 => [u32; 2], 12 => [u32; 3], _ => [u32; 4])
        }
        Action::Update(_) => by_size!(size, Update, true, 4 => [u32; 1], _ => [u32; 2]),
    }
}

macro_rules! plain {
    ($function:expr) => {
        Handler::plain(|wave, step, bus| $function(wave, detail!(step, Access(spec) => spec), bus))
    };
}

/// With `returns`, an update's old value replaces its data.
pub(crate) fn scalar(action: Action, size: u8, returns: bool) -> Handler {
    match (action, size, returns) {
        (Action::Load, 1, _) => plain!(scalar::load::<1>),
        (Action::Load, 2, _) => plain!(scalar::load::<2>),
        (Action::Load, 12, _) => plain!(scalar::load::<12>),
        (Action::Load, 4, _) => plain!(scalar::load::<4>),
        (Action::Load, 8, _) => plain!(scalar::load::<8>),
        (Action::Load, 16, _) => plain!(scalar::load::<16>),
        (Action::Load, 32, _) => plain!(scalar::load::<32>),
        (Action::Load, ..) => plain!(scalar::load::<64>),
        (Action::Store, ..) => plain!(scalar::store),
        (Action::Update(_), 4, false) => plain!(scalar::update::<[u32; 1], false>),
        (Action::Update(_), 4, true) => plain!(scalar::update::<[u32; 1], true>),
        (Action::Update(_), _, false) => plain!(scalar::update::<[u32; 2], false>),
        (Action::Update(_), _, true) => plain!(scalar::update::<[u32; 2], true>),
    }
}
