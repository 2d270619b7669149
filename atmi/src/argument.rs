//! The arguments of a call. They are copied when it is made, each to a multiple of sixteen bytes.

use std::any::{Any, type_name};
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use offlane_code_object::Explicit;
use offlane_hsa::Agent;
use smallvec::SmallVec;

use crate::Buffer;

/// What a kernel can be given: plain data, a [`Buffer`], [`Bytes`] or [`Local`].
pub trait Argument: sealed::Encode {}

impl<T: sealed::Encode> Argument for T {}

/// A value whose size is known only at run time, or whose type is not to be checked.
#[derive(Clone, Copy, Debug)]
pub struct Bytes<'a>(pub &'a [u8]);

/// For a `__local` pointer, how many bytes it points to in each work-group.
#[derive(Clone, Copy, Debug)]
pub struct Local(pub u32);

mod sealed {
    pub struct Sink<'a>(pub(super) &'a mut super::Arguments);

    pub trait Encode {
        fn encode(&self, to: Sink<'_>);
    }
}

use sealed::{Encode, Sink};

impl<T: Pod> Encode for T {
    fn encode(&self, to: Sink<'_>) {
        to.0.push(bytemuck::bytes_of(self), Kind::Value(type_name::<T>()));
    }
}

impl Encode for Bytes<'_> {
    fn encode(&self, to: Sink<'_>) {
        to.0.push(self.0, Kind::Value("u8"));
    }
}

impl Encode for Local {
    fn encode(&self, to: Sink<'_>) {
        to.0.push(&self.0.to_ne_bytes(), Kind::Local(self.0));
    }
}

impl<T: Pod + Send + Sync> Encode for Buffer<T> {
    fn encode(&self, to: Sink<'_>) {
        let owner = Some(self.owner()).filter(|it| it.kind() != offlane_hsa::AgentKind::Cpu);
        let kind = Kind::Buffer {
            storage: self.erase(),
            owner: owner.cloned(),
            element: type_name::<T>(),
        };
        to.0.push(&self.address().to_ne_bytes(), kind);
    }
}

#[derive(Clone)]
pub(crate) enum Kind {
    /// With the name of its type.
    Value(&'static str),
    Local(u32),
    Buffer {
        storage: Arc<dyn Any + Send + Sync>,
        /// `None` if every device can use it.
        owner: Option<Agent>,
        element: &'static str,
    },
}

#[derive(Clone, Default)]
pub(crate) struct Arguments {
    store: SmallVec<[u128; 4]>,
    items: SmallVec<[(Range<usize>, Kind); 4]>,
}

impl Arguments {
    pub(crate) fn new(arguments: &[&dyn Argument]) -> Self {
        let mut this = Self::default();
        arguments.iter().for_each(|argument| argument.encode(Sink(&mut this)));
        this
    }

    fn push(&mut self, bytes: &[u8], kind: Kind) {
        let start = size_of_val(&*self.store);
        self.store.resize(self.store.len() + bytes.len().div_ceil(size_of::<u128>()), 0);
        bytemuck::cast_slice_mut(&mut self.store)[start..][..bytes.len()].copy_from_slice(bytes);
        self.items.push((start..start + bytes.len(), kind));
    }

    pub(crate) fn get(&self, index: usize) -> Option<(&[u8], &Kind)> {
        let (range, kind) = self.items.get(index)?;
        Some((&bytemuck::cast_slice(&self.store)[range.clone()], kind))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&[u8], &Kind)> {
        (0..).map_while(|index| self.get(index))
    }

    pub(crate) fn explicit(&self) -> impl Iterator<Item = Explicit<'_>> {
        self.iter().map(|(bytes, kind)| match kind {
            Kind::Local(size) => Explicit::Local(*size),
            _ => Explicit::Bytes(bytes),
        })
    }
}
