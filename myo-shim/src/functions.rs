//! The function table, and thunks: names for functions that mean the same in every process.
//!
//! A remote function is a kernel of one parameter. Each module has its own table from names to the
//! builders of calls, and a thunk is the name's entry in the heap's directory.

use std::any::Any;
use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;
use std::sync::LazyLock;

use foldhash::HashMap;
use offload_engine::Call;
use offload_engine::raw::{describe_state, linkme};
use parking_lot::RwLock;

use crate::directory::{Entry, Kind};
use crate::{Error, Heap, Result};

/// What `#[kernel]` turns a remote function into.
pub type Builder<A, R> = fn(A) -> Call<'static, R>;

type AnyBuilder = &'static (dyn Any + Send + Sync);

/// A name with its [`Builder`].
pub type Listed = (&'static str, AnyBuilder);

/// This module's `#[remote]` functions.
#[allow(unsafe_code, reason = "the link section, whose type `linkme` checks")]
#[linkme::distributed_slice]
#[linkme(crate = linkme)]
pub static FUNCTIONS: [Listed];

/// [`FUNCTIONS`] by name, with `None` for a name that two have. Calling them takes no lock.
static LINKED: LazyLock<HashMap<&str, Option<AnyBuilder>>> = LazyLock::new(|| {
    let mut table = HashMap::default();
    for &(name, builder) in FUNCTIONS {
        table.entry(name).and_modify(|it| *it = None).or_insert(Some(builder));
    }
    table
});

static REGISTERED: LazyLock<RwLock<HashMap<String, AnyBuilder>>> = LazyLock::new(RwLock::default);

thread_local! {
    /// The thunks that this thread has called, by the address of their entries.
    static RESOLVED: RefCell<HashMap<usize, AnyBuilder>> = RefCell::default();
}

fn duplicate(name: &str) -> Error {
    Error::Duplicate(format!("remote function `{name}`"))
}

#[inline]
fn find(name: &str) -> Result<AnyBuilder> {
    let unknown = || Error::Unknown(format!("remote function `{name}`"));
    match LINKED.get(name) {
        Some(builder) => builder.ok_or_else(|| duplicate(name)),
        None => REGISTERED.read().get(name).copied().ok_or_else(unknown),
    }
}

#[inline]
pub(crate) fn builder<A: 'static, R: 'static>(name: &str) -> Result<Builder<A, R>> {
    find(name)?.downcast_ref().copied().ok_or_else(|| {
        let (argument, result) = (describe_state::<A>(), describe_state::<R>());
        Error::Invalid(format!(
            "the remote function `{name}` is not a `fn({argument}) -> {result}`; use its own types"
        ))
    })
}

impl Heap {
    /// Adds a kernel to this module's function table at run time, as [`remote`](crate::remote) does
    /// at link time. It can then be called on every device that has the kernel.
    pub fn register_function<A: 'static, R: 'static>(
        self,
        name: &str,
        kernel: fn(A) -> Call<'static, R>,
    ) -> Result<Thunk<A, R>> {
        let mut table = REGISTERED.write();
        if LINKED.contains_key(name) || table.contains_key(name) {
            return Err(duplicate(name));
        }
        table.insert(name.into(), Box::leak(Box::new(kernel)));
        drop(table);
        self.thunk(name)
    }

    /// The thunk of the remote function `name`.
    pub fn thunk<A: 'static, R: 'static>(self, name: &str) -> Result<Thunk<A, R>> {
        builder::<A, R>(name)?;
        let (entry, _) = self.0.header.directory.intern(Kind::Function, name.as_bytes(), [0; 2])?;
        Ok(Thunk { entry, signature: PhantomData })
    }
}

/// A pointer to a remote function that is valid in every process, and so can be kept in shared data.
pub struct Thunk<A, R> {
    entry: Entry,
    signature: PhantomData<fn(A) -> R>,
}

impl<A: 'static, R: 'static> Thunk<A, R> {
    /// A call of the function, for a [`Remote`](crate::Remote) or a device to run.
    #[inline]
    pub fn bind(self, argument: A) -> Result<Call<'static, R>> {
        let known = RESOLVED.try_with(|it| it.borrow().get(&self.entry.address()).copied());
        let known = known.ok().flatten().and_then(|it| it.downcast_ref::<Builder<A, R>>()).copied();
        Ok(known.map_or_else(|| self.resolve(), Ok)?(argument))
    }

    /// Runs the function in this process, whether that is the host or a device.
    pub fn call_here(self, argument: A) -> Result<R> {
        Ok(self.bind(argument)?.run_on_host()?)
    }

    #[cold]
    fn resolve(self) -> Result<Builder<A, R>> {
        let name = self.entry.name(Heap::get()?);
        let found = find(&name)?;
        let _ = RESOLVED.try_with(|it| it.borrow_mut().insert(self.entry.address(), found));
        builder(&name)
    }
}

impl<A, R> Clone for Thunk<A, R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<A, R> Copy for Thunk<A, R> {}

impl<A, R> fmt::Debug for Thunk<A, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = Heap::mapped().map(|heap| self.entry.name(heap));
        f.debug_tuple("Thunk").field(&name.unwrap_or_default()).finish()
    }
}
