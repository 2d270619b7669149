//! The words of the findings. Each names the variable, the access, the directives and a clause that mends it.
//!
//! Plain `run` uses them too, to explain a crash.

mod contents;
mod crash;
pub(super) mod expression;
mod extent;
mod order;
mod subject;

use offlane_report::Frame;
use offlane_report::findings::{Finding, Kind, Receipt, Recorder, current_test};

pub(super) use self::contents::{dangling, lost_write, stale, unwritten};
pub(super) use self::crash::Inventory;
pub(super) use self::extent::{
    Object, Removed, misdirected, on_host, overrun, oversized, refused, shared_overrun,
};
pub(super) use self::order::{race_of_directives, race_with_host, stale_on_host};
pub(super) use self::subject::NamedBlock;
use self::subject::Subject;
use super::protocol::{RawAccess, length};
use super::stack;
use crate::block::Purpose;
use crate::observer::Kernel;
use crate::source::Site;

/// The directive and the symbol of a kernel.
#[derive(Clone, Debug, Default)]
pub(super) struct KernelInfo {
    pub(super) site: Site,
    pub(super) symbol: String,
}

/// An access to memory, with its stack symbolised.
#[derive(Clone, Debug, Default)]
pub(super) struct Access {
    /// The first byte that the finding is about.
    pub(super) address: u64,
    pub(super) size: Option<u64>,
    pub(super) writes: Option<bool>,
    pub(super) stack: Vec<Frame>,
    /// `None` for the host's code, or a routine that it has called.
    pub(super) kernel_info: Option<KernelInfo>,
}

impl Access {
    pub(super) fn in_kernel(
        kernel_info: Option<&KernelInfo>,
        access: &RawAccess,
        mut stack: Vec<Frame>,
    ) -> Self {
        // A kernel that ends with a call into the C library jumps there, and leaves no frame.
        if stack.iter().all(|frame| frame.line.is_none()) {
            stack.extend(kernel_info.into_iter().flat_map(|it| frames(it.site, &[])));
        }
        Self {
            address: access.address,
            size: access.bytes.as_ref().map(length),
            writes: access.bytes.as_ref().map(|_| access.writes),
            stack,
            kernel_info: Some(kernel_info.cloned().unwrap_or_default()),
        }
    }

    /// A write of which only the result was seen.
    pub(super) fn unseen_write(kernel_info: Option<&KernelInfo>, address: u64) -> Self {
        let stack = kernel_info.map(|it| frames(it.site, &[])).unwrap_or_default();
        Self { address, size: None, writes: Some(true), stack, kernel_info: kernel_info.cloned() }
    }

    /// The directive at `site`, or else a routine at `calls`.
    pub(super) fn of_host(site: Site, calls: &[u64]) -> Self {
        let stack = Some(frames(site, &[])).filter(|it| !it.is_empty());
        Self { stack: stack.unwrap_or_else(|| stack::in_host(calls)), ..Self::default() }
    }

    fn actor(&self) -> &'static str {
        if self.kernel_info.is_some() { "a kernel" } else { "a copy" }
    }

    fn verb(&self) -> &'static str {
        self.writes.map_or("reaches", |writes| if writes { "writes" } else { "reads" })
    }

    /// The pointer that its line of source goes through.
    fn pointer(&self) -> Subject {
        Subject::spelled(self.stack.first().and_then(expression::dereferenced_at))
    }

    /// The start of a finding about it.
    fn finding(&self, kind: Kind, subject: &Subject, message: String) -> Finding {
        let mut finding = Finding::new(kind, message);
        (finding.variable, finding.is_per_variable) = (subject.variable(), true);
        finding.kernel =
            self.kernel_info.as_ref().map(KernelInfo::name).filter(|it| !it.is_empty());
        finding.stack.clone_from(&self.stack);
        finding.label = match self.size {
            Some(size) => format!("{} {}", self.verb(), bytes(size)),
            None => String::new(),
        };
        finding
    }

    /// Adds where `named` comes from, and the kernel's directive if that is another.
    fn note_directives(
        &self,
        finding: &mut Finding,
        named: Option<&NamedBlock>,
        subject: &Subject,
    ) {
        let site = self.kernel_info.as_ref().map(|it| it.site);
        if let Some(named @ NamedBlock { block, calls, .. }) = named {
            let (item, size) = (subject.item(), bytes(block.size as u64));
            let what = match (subject.is_known(), subject.is_member) {
                (true, true) => format!("`{item}`"),
                (true, false) => format!("`{item}`, of {size},"),
                (false, _) => format!("the block of {size}"),
            };
            match block.purpose {
                Purpose::Allocated => {
                    finding.note_at(
                        format!("{what} is from `omp_target_alloc`"),
                        stack::in_host(calls),
                    );
                }
                Purpose::Variable => finding.note(format!("{what} is a `declare target` variable")),
                Purpose::Private => {
                    note_site(finding, block.site, format!("{what} is firstprivate"))
                }
                Purpose::Mapped | Purpose::Associated => {
                    let how = if block.kind.contains(crate::item::MapType::IMPLICIT) {
                        "implicitly".into()
                    } else if subject.is_member {
                        "by a clause that lists members".into()
                    } else {
                        format!("with `{}`", named.map_type())
                    };
                    note_site(finding, block.site, format!("{what} is mapped {how}"));
                }
            }
        }
        if let Some(site) = site.filter(|&it| named.is_none_or(|named| named.block.site != it))
            && site.read().is_some()
        {
            note_site(finding, site, "the kernel is this directive's");
        }
    }
}

impl KernelInfo {
    pub(super) fn of(kernel: &Kernel<'_>) -> Self {
        Self { site: kernel.site, symbol: kernel.symbol.into() }
    }

    /// Clang's name for a kernel has its function and its line, even without `-g`.
    pub(super) fn name(&self) -> String {
        let parts = || {
            let rest = self.symbol.strip_prefix("__omp_offloading_")?.splitn(3, '_').nth(2)?;
            let (function, line) = rest.rsplit_once("_l")?;
            let function = offlane_report::demangle(function).unwrap_or_else(|| function.into());
            Some(format!("{function}, line {}", line.split('_').next()?))
        };
        parts().unwrap_or_else(|| self.symbol.clone())
    }
}

/// Under `offlane check`, logs `finding`. Otherwise only shows it.
pub(super) fn report(mut finding: Finding) -> Option<Receipt> {
    // If there is a stack, the report itself asks for `-g` when that has no lines.
    if finding.stack.is_empty() && finding.notes.iter().all(|it| it.stack.is_empty()) {
        finding.note("compile with -g to see the variable and the source lines");
    }
    let recorder = Recorder::current().ok().flatten();
    if recorder.is_none() {
        let _ =
            std::io::Write::write_all(&mut std::io::stderr(), format!("{finding}\n\n").as_bytes());
    }
    let receipt = recorder?.report(finding);
    recorder?.blame(receipt, current_test().as_deref());
    Some(receipt)
}

/// Adds a fact about a directive, at its line if that is known.
fn note_site(finding: &mut Finding, site: Site, message: impl Into<String>) {
    let stack = frames(site, &finding.stack);
    finding.note_at(message, stack);
}

/// The compiler gives a directive's file as it was named to it. A frame in `named` may have its full path.
fn frames(site: Site, named: &[Frame]) -> Vec<Frame> {
    let Some(position) = site.read() else { return Vec::new() };
    let relative = position.file.trim_start_matches("../").trim_start_matches("./");
    let mut files = named.iter().filter_map(|it| it.file.clone());
    let mut frame = Frame::default();
    frame.file =
        files.find(|it| std::path::Path::new(it).ends_with(relative)).or(Some(position.file));
    (frame.function, frame.line) = (Some(position.function), Some(position.line));
    vec![frame]
}

fn bytes(count: u64) -> String {
    format!("{count} byte{}", if count == 1 { "" } else { "s" })
}
