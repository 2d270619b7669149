//! The kernels that every module has, through which the engine manages it.

use linkme::distributed_slice;

use crate::raw::{state, variables};
use crate::{KERNELS, Kernel, pinning};

/// The signature of every service: each takes the call's data, and may reply.
pub const SIGNATURE: &str = "service";

/// Releases the value with the [`Key`](state::Key) in the data, or with no data, all of them.
pub const RELEASE: &str = "offlane::drop_handle";

/// Replies with the variables that the module defines: a list of [`Listed`](variables::Listed).
pub const LIST_VARIABLES: &str = "offlane::list_variables";

/// Pins the calling thread and its rayon pool to a list of CPUs.
pub const PIN: &str = "offlane::pin";

macro_rules! services {
    ($($name:ident => $entry:expr,)*) => {$(
        const _: () = {
            #[allow(unsafe_code, reason = "the link section, whose type `linkme` checks")]
            #[distributed_slice(KERNELS)]
            static SERVICE: Kernel = Kernel::new(|| $name, || SIGNATURE.into(), $entry);
        };
    )*};
}

services! {
    RELEASE => |call| {
        call.data().try_into().map(state::Key::from_ne_bytes).map_or_else(|_| state::release_all(), state::release);
        Ok(())
    },
    LIST_VARIABLES => |call| {
        call.reply(&postcard::to_stdvec(&variables::list(true)).map_err(|error| error.to_string())?);
        Ok(())
    },
    PIN => |call| pinning::pin(postcard::from_bytes(call.data()).map_err(|error| error.to_string())?),
}
