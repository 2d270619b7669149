//! The device's side: typed functions, and replies in several parts.

use std::path::Path;
use std::sync::Arc;

use crate::device::Invocation;

/// What runs when a function is called.
pub type Handler = Arc<dyn Fn(&mut Invocation<'_>) + Send + Sync>;

/// Functions with [typed](crate::Convention::Typed) signatures, in the executable or one library.
///
/// It is dropped when its library is unloaded or the process shuts down.
pub trait Table {
    /// The function called `name`, or `None` if there is none. An error says why it is refused.
    fn find(&self, name: &str, signature: &str) -> Result<Option<Handler>, String>;
}

/// Finds the table of a library that has just been loaded, given its path and its load bias.
pub type TableOfLibrary = fn(&Path, usize) -> Result<Option<Box<dyn Table>>, String>;

/// Unstable methods of [`Server`](crate::device::Server).
pub trait ServerExt: Sized {
    /// Like [`function`](crate::device::Server::function), for one that is not the user's, and so is never traced.
    fn service(
        self,
        name: &str,
        function: impl Fn(&mut Invocation<'_>) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self;

    /// Offers typed functions: those of the executable, and those of each library that is loaded.
    fn tables(self, executable: Box<dyn Table>, of_library: TableOfLibrary) -> Self;

    /// Has each pipeline's thread run `hook` first. Calls queue until it returns.
    fn before_calls(self, hook: fn()) -> Self;
}

/// Unstable methods of [`Invocation`](crate::device::Invocation).
pub trait InvocationExt: Sized {
    /// Sends the next `bytes` of a long reply, which [`reply`](crate::device::Invocation::reply) then ends.
    fn reply_part(&mut self, bytes: &[u8]);

    /// Runs `function`, and turns its error or its panic into the reply.
    ///
    /// A library that is written in Rust must call this itself: no other code can catch its panics.
    fn guard(&mut self, function: impl FnOnce(&mut Self) -> Result<(), String>);
}
