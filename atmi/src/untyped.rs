//! Launches as ATMI's C programs and device code describe them: arguments are plain bytes, and the
//! grid's shape is checked less strictly.

#![allow(unsafe_code)]

use offlane_code_object::ArgumentKind;
use offlane_hsa::AgentKind;
use smallvec::SmallVec;

use crate::call::BufferSource;
use crate::raw::LaunchExt;
use crate::{Argument, Bytes, Call, Error, Kernel, Launch, Local, Result};

enum Value<'a> {
    Bytes(Bytes<'a>),
    Local(Local),
}

impl Kernel {
    /// See [`KernelExt::call_with_bytes`](crate::raw::KernelExt::call_with_bytes).
    pub(crate) unsafe fn call_with_bytes(&self, launch: Launch, values: &[&[u8]]) -> Result<Call> {
        let code = match launch.place.filter(|place| place.kind() == AgentKind::Gpu) {
            Some(place) => Some(self.gpu_code(launch.implementation, place)?),
            None => self.any_gpu_code(),
        };
        let mut declared = code.iter().flat_map(|code| code.metadata.explicit_arguments());
        let classify = |&bytes| match declared.next().map(|argument| &argument.kind) {
            Some(ArgumentKind::DynamicSharedPointer) => Value::Local(Local(saturated(bytes))),
            _ => Value::Bytes(Bytes(bytes)),
        };
        let values: SmallVec<[Value<'_>; 8]> = values.iter().map(classify).collect();
        let arguments = values.iter().map(|value| match value {
            Value::Bytes(bytes) => bytes as &dyn Argument,
            Value::Local(local) => local,
        });
        // SAFETY: the caller's promise.
        unsafe { self.call(launch, &arguments.collect::<SmallVec<[_; 8]>>()) }
    }
}

fn saturated(little_endian: &[u8]) -> u32 {
    let digits = little_endian.iter().rev();
    digits.fold(0, |value: u32, &digit| value.saturating_mul(256).saturating_add(digit.into()))
}

impl LaunchExt for Launch {
    fn loose(grid: [u64; 3], group: [u64; 3]) -> Result<Self> {
        let dimensions = 1 + grid.iter().rposition(|&side| side > 1).unwrap_or(0);
        let narrow = |what: &str, sides: [u64; 3]| {
            let too_large =
                |_| Error::Invalid(format!("a {what} of {sides:?} needs more than 32 bits"));
            let mut narrow = [1; 3];
            for (to, &side) in narrow.iter_mut().zip(&sides[..dimensions]) {
                *to = side.try_into().map_err(too_large)?;
            }
            Ok::<_, Error>(narrow)
        };
        let mut launch = Self::grid(narrow("grid", grid)?).group(narrow("work-group", group)?);
        launch.is_loose = true;
        Ok(launch)
    }

    #[inline]
    fn host_call_buffer(self, source: BufferSource) -> Self {
        Self::host_call_buffer(self, source)
    }
}
