//! One launch of a kernel, described once and run on the emulated GPU, on PoCL or on Oclgrind.

mod emulated;
mod images;
mod opencl;

use anyhow::Result;
use bytemuck::Pod;
pub use emulated::Gpu;
pub use images::Image;
pub use offlane_hsa::Grid;
pub use offlane_hsa::sys::hsa_ext_sampler_descriptor_t as Sampler;
pub use opencl::OpenCl;

/// The bytes that a kernel is given.
#[derive(Clone)]
pub enum Argument {
    /// A buffer that it only reads.
    Input(Vec<u8>),
    /// A buffer that starts with these bytes, and is read back.
    Output(Vec<u8>),
    /// A plain value.
    Value(Vec<u8>),
    /// An image.
    Image(Image),
    /// A sampler.
    Sampler(Sampler),
}

impl Argument {
    /// A buffer that the kernel only reads.
    pub fn input<T: Pod>(values: &[T]) -> Self {
        Self::Input(bytemuck::cast_slice(values).into())
    }

    /// A buffer that starts with `values`, and is read back.
    pub fn output<T: Pod>(values: &[T]) -> Self {
        Self::Output(bytemuck::cast_slice(values).into())
    }

    /// A plain value.
    pub fn value<T: Pod>(value: T) -> Self {
        Self::Value(bytemuck::bytes_of(&value).into())
    }
}

/// A launch.
#[derive(Clone)]
pub struct Job {
    /// The name of the kernel.
    pub kernel: String,
    /// Its work-items.
    pub grid: Grid,
    /// Its arguments, in order.
    pub arguments: Vec<Argument>,
}

impl Job {
    /// A launch over `grid`.
    pub fn new(kernel: &str, grid: Grid, arguments: Vec<Argument>) -> Self {
        Self { kernel: kernel.into(), grid, arguments }
    }

    /// A launch in one dimension.
    pub fn linear(kernel: &str, items: usize, group: u16, arguments: Vec<Argument>) -> Self {
        Self::new(kernel, Grid::linear(items as u32, group), arguments)
    }
}

/// Kernels that a device has compiled or loaded.
pub trait Program {
    /// Puts the arguments of `job` on the device.
    fn prepare<'a>(&'a self, job: &'a Job) -> Result<Box<dyn Prepared + 'a>>;

    /// Runs `job` once, and returns its outputs.
    fn run(&self, job: &Job) -> Result<Vec<Vec<u8>>> {
        let mut prepared = self.prepare(job)?;
        prepared.run()?;
        prepared.outputs()
    }
}

/// A job whose arguments are on the device.
pub trait Prepared {
    /// Gives the outputs their first contents.
    fn reset(&mut self) -> Result<()>;

    /// Launches the kernel, and waits for its end.
    fn launch(&mut self) -> Result<()>;

    /// Does both.
    fn run(&mut self) -> Result<()> {
        self.reset()?;
        self.launch()
    }

    /// The contents of each image that is read back, and then of each [`Argument::Output`].
    fn outputs(&self) -> Result<Vec<Vec<u8>>>;
}
