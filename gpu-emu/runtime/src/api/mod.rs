//! The table of HSA's functions. Each module fills in its own entries.
//!
//! These modules only check arguments and answer queries. The runtime's logic is outside this
//! folder.

#![allow(clippy::too_many_arguments, reason = "the signatures are HSA's")]

mod agents;
mod boundary;
mod code_objects;
mod copies;
mod executables;
mod images;
mod ipc;
mod isas;
mod loader;
mod memory;
mod pointers;
mod pools;
mod queues;
mod signals;
mod svm;
mod system;
mod virtual_memory;

use hsa_sys::{Api, Missing};

macro_rules! enter {
    ($($name:ident: $function:expr,)*) => {
        pub(super) const fn enter(api: &mut hsa_sys::Api) {
            $(api.$name = super::boundary::entry($function);)*
        }
    };
}
use enter;

pub(crate) static TABLE: Api = {
    let mut api = Api::empty::<Unsupported>();
    agents::enter(&mut api);
    code_objects::enter(&mut api);
    copies::enter(&mut api);
    executables::enter(&mut api);
    images::enter(&mut api);
    ipc::enter(&mut api);
    isas::enter(&mut api);
    memory::enter(&mut api);
    pointers::enter(&mut api);
    pools::enter(&mut api);
    queues::enter(&mut api);
    signals::enter(&mut api);
    svm::enter(&mut api);
    system::enter(&mut api);
    virtual_memory::enter(&mut api);
    api
};

struct Unsupported;

impl Missing for Unsupported {
    fn called(function: &'static str) {
        crate::tell_unsupported(function);
    }
}
