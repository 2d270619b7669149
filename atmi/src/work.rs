//! What a task does: a closure on a worker, or a kernel on a GPU.

use smallbox::space::S4;
use smallbox::{SmallBox, smallbox};

use crate::call::GpuCall;
use crate::scheduler::Scheduler;
use crate::{BoxError, Call, Error, Result};

/// What a CPU task may return: nothing, or a `Result` with any error.
pub trait Outcome: sealed::IntoResult {}

impl<T: sealed::IntoResult> Outcome for T {}

impl sealed::IntoResult for () {
    #[inline]
    fn into_result(self) -> Result<(), BoxError> {
        Ok(())
    }
}

impl<E: Into<BoxError>> sealed::IntoResult for Result<(), E> {
    #[inline]
    fn into_result(self) -> Result<(), BoxError> {
        self.map_err(Into::into)
    }
}

/// For a closure that only panics.
impl sealed::IntoResult for <fn() -> ! as sealed::Function>::Output {
    fn into_result(self) -> Result<(), BoxError> {
        self
    }
}

/// What a task can do: run a closure that returns an [`Outcome`], or make a [`Call`].
pub trait Work<'a>: sealed::IntoJob<'a> {}

impl<'a, T: sealed::IntoJob<'a>> Work<'a> for T {}

pub(crate) mod sealed {
    pub trait IntoResult {
        fn into_result(self) -> Result<(), crate::BoxError>;
    }

    /// Names the type `!`.
    pub trait Function {
        type Output;
    }

    impl<T> Function for fn() -> T {
        type Output = T;
    }

    pub struct Opaque<'a>(pub(crate) super::Job<'a>);

    pub trait IntoJob<'a> {
        fn into_job(self) -> Opaque<'a>;
    }
}

pub(crate) trait Body: Send {
    /// It is called once.
    fn run(&mut self) -> Result<(), BoxError>;

    fn name(&self) -> &str;
}

pub(crate) enum Job<'a> {
    /// A closure of up to four words needs no allocation.
    Cpu(SmallBox<dyn Body + 'a, S4>),
    Gpu(Box<GpuCall>),
}

impl<'a> Job<'a> {
    #[inline]
    pub(crate) fn cpu(body: impl Body + 'a) -> Self {
        Self::Cpu(smallbox!(body))
    }

    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Cpu(body) => body.name(),
            Self::Gpu(call) => call.name(),
        }
    }

    /// Refuses what `scheduler` cannot run.
    #[inline]
    pub(crate) fn check(&self, scheduler: &Scheduler) -> Result<()> {
        match self {
            Self::Gpu(call) if !call.belongs_to(&scheduler.gpus) => Err(Error::Invalid(format!(
                "kernel `{}` was loaded into another runtime; load it into this one",
                call.name()
            ))),
            _ => Ok(()),
        }
    }
}

struct Closure<F>(Option<F>);

impl<F: FnOnce() -> R + Send, R: Outcome> Body for Closure<F> {
    #[inline]
    fn run(&mut self) -> Result<(), BoxError> {
        self.0.take().map_or(Ok(()), |closure| closure().into_result())
    }

    fn name(&self) -> &str {
        std::any::type_name::<F>()
    }
}

impl<'a, F: FnOnce() -> R + Send + 'a, R: Outcome> sealed::IntoJob<'a> for F {
    #[inline]
    fn into_job(self) -> sealed::Opaque<'a> {
        sealed::Opaque(Job::cpu(Closure(Some(self))))
    }
}

impl<'a> sealed::IntoJob<'a> for Call {
    #[inline]
    fn into_job(self) -> sealed::Opaque<'a> {
        sealed::Opaque(self.job())
    }
}
