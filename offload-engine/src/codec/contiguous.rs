//! Encoding vectors, boxed slices and strings as their raw bytes, in one copy, where serde would
//! visit each element.

use std::any::type_name;
use std::borrow::Cow;

use bytemuck::Pod;
use offlane_channel::PAGE;
use rustix::mm::{Advice, madvise};

use super::{Argument, Codec, within_limit};
use crate::owner::Owner;

/// A block of this size is likely to be new pages.
const LARGE_BYTES: usize = 1 << 20;

/// One of this size is a mapping of its own in glibc, so the advice reaches no other block.
const HUGE_BYTES: usize = 32 << 20;

#[derive(Debug, Default)]
pub struct Contiguous;

impl<T: Pod> Argument for Vec<T> {
    type Codec = Contiguous;
}

#[diagnostic::do_not_recommend]
impl<T: Pod> Codec<Vec<T>> for Contiguous {
    fn encode(value: &Vec<T>) -> Result<Cow<'_, [u8]>, String> {
        encoded(value)
    }

    fn decode(bytes: &[u8], _: Option<&Owner>) -> Result<Vec<T>, String> {
        copied(bytes)
    }
}

impl<T: Pod> Argument for Box<[T]> {
    type Codec = Contiguous;
}

#[diagnostic::do_not_recommend]
impl<T: Pod> Codec<Box<[T]>> for Contiguous {
    fn encode(value: &Box<[T]>) -> Result<Cow<'_, [u8]>, String> {
        encoded(value)
    }

    fn decode(bytes: &[u8], _: Option<&Owner>) -> Result<Box<[T]>, String> {
        copied(bytes).map(Vec::into_boxed_slice)
    }
}

impl Argument for String {
    type Codec = Contiguous;
}

#[diagnostic::do_not_recommend]
impl Codec<String> for Contiguous {
    fn encode(value: &String) -> Result<Cow<'_, [u8]>, String> {
        within_limit(value.as_bytes().into())
    }

    fn decode(bytes: &[u8], _: Option<&Owner>) -> Result<String, String> {
        String::from_utf8(copied(bytes)?).map_err(|error| error.to_string())
    }
}

/// Elements that have no bytes, such as `()`, are encoded as their count.
fn encoded<T: Pod>(elements: &[T]) -> Result<Cow<'_, [u8]>, String> {
    match size_of::<T>() {
        0 => Ok(elements.len().to_ne_bytes().to_vec().into()),
        _ => within_limit(bytemuck::cast_slice::<T, u8>(elements).into()),
    }
}

pub(super) fn copied<T: Pod>(bytes: &[u8]) -> Result<Vec<T>, String> {
    let damaged = || format!("its bytes are not a whole number of `{}`", type_name::<T>());
    if size_of::<T>() == 0 {
        let count = bytes.try_into().map(usize::from_ne_bytes).map_err(|_| damaged())?;
        return Ok(bytemuck::zeroed_vec(count));
    }
    if !bytes.len().is_multiple_of(size_of::<T>()) {
        return Err(damaged());
    }
    let mut elements = bytemuck::try_zeroed_vec(bytes.len() / size_of::<T>())
        .map_err(|()| "there is no memory for it")?;
    let target = bytemuck::cast_slice_mut::<T, u8>(&mut elements);
    if target.len() >= LARGE_BYTES {
        populate(target);
    }
    target.copy_from_slice(bytes);
    Ok(elements)
}

/// Backs `bytes` with pages in one step, which is cheaper than a fault for each.
#[allow(unsafe_code)]
fn populate(bytes: &mut [u8]) {
    let skew = bytes.as_ptr().align_offset(PAGE);
    let pages = &mut bytes[skew..];
    let huge = (pages.len() >= HUGE_BYTES).then_some(Advice::LinuxHugepage);
    for advice in huge.into_iter().chain([Advice::LinuxPopulateWrite]) {
        // SAFETY: no byte changes. If the kernel refuses, the faults do the same work.
        let _ = unsafe { madvise(pages.as_mut_ptr().cast(), pages.len(), advice) };
    }
}
