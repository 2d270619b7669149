//! Steps, the interpreter's unit of execution. A step is a handler with its operands resolved. An
//! operation usually becomes one step, preceded by any steps that broadcast its scalar sources to
//! every lane.

#![allow(unsafe_code)]

use offlane_arch::{Conversion, Rounding};

use crate::backend::Host;
use crate::cpu::{Avx2, Cpu, Portable};
use crate::fault::FaultKind;
use crate::ir::{Access, Image, Product, Reg, Value};
use crate::lanes::LANES;
use crate::machine::Counter;
use crate::memory::{AccessSpec, Bus};
use crate::state::{Outcome, ScalarSource, Slot, Wave};

#[repr(align(64))]
pub(crate) struct Step {
    /// The handler's code. Invariant: it needs only features that this CPU has.
    function: Function,
    /// The hooks that it calls, as bits that `Marks` defines.
    pub(crate) marks: u32,
    pub(crate) src: [Slot; 3],
    pub(crate) dst: Slot,
    /// The sources of a scalar operation. A lanewise operation has its mask or its constants in the
    /// first.
    pub(crate) scalars: [ScalarSource; 2],
    /// The scalar register that takes a scalar result, or a bit for each lane.
    pub(crate) sdst: u8,
    pub(crate) saturate: bool,
    pub(crate) detail: Detail,
}

const _: () = assert!(size_of::<Step>() == 64, "a step is one line of the cache");

/// Extra operands that only some handlers need.
pub(crate) enum Detail {
    None,
    Access(AccessSpec),
    /// The index of the step that a branch leads to.
    Branch(usize),
    /// The address of the next instruction.
    Next(u64),
    Rounding(Rounding),
    /// A field of a scalar register.
    Bits {
        shift: u32,
        mask: u32,
    },
    /// Registers that M0 indexes: how many there are, and which operand of the instruction they
    /// form.
    Indexed {
        words: u8,
        operand: Option<u8>,
    },
    /// The lane that each lane reads. A number that is out of range means that it reads none.
    Shuffle(Box<[u8; LANES]>),
    Conversion(Conversion),
    Count(Counter),
    CountAccess(Box<(Counter, Access, AccessSpec)>),
    Matrix(Box<MatrixSpec>),
    Image(Box<ImageSpec>),
    Fault(Box<FaultKind>),
}

/// A stage of an access to an image. All of its operands are in registers, which the handler uses
/// in place.
pub(crate) struct ImageSpec {
    pub(crate) function: Image,
    pub(crate) dst: Value,
    pub(crate) src: [Value; 5],
}

/// A product with its operands resolved.
pub(crate) struct MatrixSpec {
    pub(crate) product: Product,
    pub(crate) src: [Slot; 5],
    /// Whether C is a constant.
    pub(crate) has_constant: bool,
    /// How many groups of 16 lanes hold elements of A, of B and of C.
    pub(crate) groups: [usize; 3],
    pub(crate) host: Host,
}

impl Step {
    /// A step that has no operands yet.
    pub(crate) fn new(handler: Handler, cpu: Option<Avx2>) -> Self {
        Self {
            function: if cpu.is_some() { handler.avx2 } else { handler.portable },
            marks: 0,
            src: [Slot::ZERO; 3],
            dst: Slot::UNUSED,
            scalars: [ScalarSource::ZERO; 2],
            sdst: Reg::DISCARDED.scalar_index(),
            saturate: false,
            detail: Detail::None,
        }
    }

    #[inline(always)]
    pub(crate) fn run(&self, wave: &mut Wave, bus: &mut Bus<'_>) -> Outcome {
        // SAFETY: the function needs only CPU features, and was chosen for the features present.
        unsafe { (self.function)(wave, self, bus) }
    }
}

/// The body of a handler that gains from vector instructions. It must be inlined to get them.
pub(crate) trait Vectorised {
    fn run(cpu: impl Cpu, wave: &mut Wave, step: &Step, bus: &mut Bus<'_>) -> Outcome;
}

type Function = unsafe fn(&mut Wave, &Step, &mut Bus<'_>) -> Outcome;

/// What a step does, for each kind of CPU.
#[derive(Clone, Copy)]
pub(crate) struct Handler {
    portable: Function,
    avx2: Function,
}

impl Handler {
    pub(crate) const fn plain(function: fn(&mut Wave, &Step, &mut Bus<'_>) -> Outcome) -> Self {
        Self { portable: function, avx2: function }
    }

    pub(crate) const fn of<V: Vectorised>() -> Self {
        fn portable<V: Vectorised>(wave: &mut Wave, step: &Step, bus: &mut Bus<'_>) -> Outcome {
            V::run(Portable, wave, step, bus)
        }
        #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
        fn avx2<V: Vectorised>(wave: &mut Wave, step: &Step, bus: &mut Bus<'_>) -> Outcome {
            V::run(Avx2::enabled(), wave, step, bus)
        }
        Self { portable: portable::<V>, avx2: avx2::<V> }
    }
}

/// A [`Handler`] that is compiled for each kind of CPU.
macro_rules! handler {
    (|$cpu:pat_param, $wave:pat_param, $step:pat_param, $bus:pat_param| $body:expr) => {{
        struct This;
        impl $crate::step::Vectorised for This {
            #[inline(always)]
            fn run(
                $cpu: impl $crate::cpu::Cpu,
                $wave: &mut $crate::state::Wave,
                $step: &$crate::step::Step,
                $bus: &mut $crate::memory::Bus<'_>,
            ) -> $crate::state::Outcome {
                $body
            }
        }
        $crate::step::Handler::of::<This>()
    }};
}
pub(crate) use handler;

/// Extracts the fields of a step's [`Detail`]. It panics on any other variant, which selection
/// never gives to that handler.
macro_rules! detail {
    ($step:expr, $pattern:pat => $fields:expr) => {{
        use $crate::step::Detail::*;
        match &$step.detail {
            $pattern => $fields,
            _ => unreachable!("a step has the detail that its handler needs"),
        }
    }};
}
pub(crate) use detail;
