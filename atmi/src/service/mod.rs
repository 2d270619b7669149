//! What the host does for running kernels: printing, and calling the program's functions.
//!
//! A queue runs one kernel at a time, so the buffers for these services belong to the queue. They
//! are created at first use.

mod format;
mod host_call;
mod printf;

use std::collections::HashMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

pub(crate) use host_call::HostCalls;
use offlane_thread::stdio;
pub(crate) use printf::PrintfBuffer;

use crate::Cause;

type Printer = dyn Fn(&[u8]) + Send + Sync;
type HostFunction = dyn Fn([u64; 7]) -> [u64; 2] + Send + Sync;

/// The program's handlers.
#[derive(Clone, Default)]
pub(crate) struct Services {
    pub(crate) printer: Option<Arc<Printer>>,
    pub(crate) functions: HashMap<u64, Arc<HostFunction>>,
}

impl Services {
    fn print(&self, text: &[u8]) {
        match &self.printer {
            // The panic has been shown, and the kernel is not to blame.
            Some(printer) => {
                let _ = catch_unwind(AssertUnwindSafe(|| printer(text))).map_err(Cause::panicked);
            }
            None => {
                stdio::flush_stdout();
                let _ = stdio::write_unlocked(std::io::stdout(), text);
            }
        }
    }
}

impl fmt::Debug for Services {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Services")
            .field("functions", &self.functions.keys())
            .finish_non_exhaustive()
    }
}
