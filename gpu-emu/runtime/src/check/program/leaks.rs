//! The blocks that the program has not freed when it exits.
//!
//! Many programs never free their few buffers, and libraries keep caches. So a leak is reported
//! only if one call stack in the user's own code has left several blocks, which suggests that the
//! leak grows.

use std::sync::Arc;

use foldhash::HashMap;
use offlane_report::findings::{Finding, Kind, LoadedFile, is_users_file, nearby, tidy_path};
use offlane_report::{Frame, Size, tell};

use super::Program;
use super::blocks::Source;
use super::sites::Site;

const SEVERAL: u64 = 3;

/// The blocks from one site that have not been freed.
struct Unfreed {
    site: Arc<Site>,
    blocks: u64,
    bytes: u64,
}

pub(super) fn report(program: &Program) {
    let mut by_site = HashMap::default();
    for block in program.blocks.lock().all().filter(|it| !it.is_kept) {
        if !matches!(block.source, Source::Variable | Source::Registered | Source::Mapped) {
            let new = || Unfreed { site: block.allocated.clone(), blocks: 0, bytes: 0 };
            let unfreed = by_site.entry(Arc::as_ptr(&block.allocated)).or_insert_with(new);
            (unfreed.blocks, unfreed.bytes) =
                (unfreed.blocks + 1, unfreed.bytes + block.bytes.end - block.bytes.start);
        }
    }
    let mut all = Vec::from_iter(by_site.into_values());
    if all.iter().filter(|it| it.is_executables()).map(|it| it.blocks).sum::<u64>() >= SEVERAL {
        all = merge_by_source(all);
    }
    all.sort_by_key(|it| (u64::MAX - it.bytes, it.site.calls.clone()));
    let is_leak =
        |it: &Unfreed| it.blocks >= SEVERAL && program.recorder.wants(Kind::Leak) && it.is_users();
    let (leaks, rest): (Vec<_>, Vec<_>) = all.into_iter().partition(is_leak);
    for leak in leaks {
        program.recorder.report(leak.finding());
    }
    if !rest.is_empty() && offlane_settings::lists_mappings() {
        let rows = String::from_iter(rest.iter().map(|it| format!("\n  {}", it.row())));
        tell(format_args!("memory that was not freed at the exit:{rows}"));
    }
}

/// Merges the sites that have the same source positions, which happens when a compiler unrolls a
/// loop.
fn merge_by_source(all: Vec<Unfreed>) -> Vec<Unfreed> {
    let (mut by_source, mut merged) = (HashMap::<_, usize>::default(), Vec::<Unfreed>::new());
    for unfreed in all {
        let place = |it: Frame| (it.line.zip(it.column).ok_or(it.address), it.file);
        let source = unfreed
            .is_executables()
            .then(|| Vec::from_iter(unfreed.site.frames().into_iter().map(place)));
        match source
            .map(|it| *by_source.entry(it).or_insert(merged.len()))
            .and_then(|it| merged.get_mut(it))
        {
            Some(same) => {
                (same.blocks, same.bytes) =
                    (same.blocks + unfreed.blocks, same.bytes + unfreed.bytes)
            }
            None => merged.push(unfreed),
        }
    }
    merged
}

fn has_users_line(frame: &Frame) -> bool {
    frame.file.as_ref().is_some_and(|it| is_users_file(&tidy_path(it)))
}

impl Unfreed {
    fn is_executables(&self) -> bool {
        LoadedFile::holding(self.site.calls[0]) == LoadedFile::holding(entry_point())
    }

    /// Whether the caller is the executable, or a library that has the user's source lines.
    fn is_users(&self) -> bool {
        let frames = self.site.frames();
        let mut own = frames.iter().take_while(|it| it.module == frames[0].module);
        self.is_executables() || own.any(has_users_line)
    }

    fn amount(&self) -> String {
        match self.blocks {
            1 => format!("1 block of {}", Size(self.bytes)),
            blocks => format!("{blocks} blocks of {} in all", Size(self.bytes)),
        }
    }

    fn finding(&self) -> Finding {
        let mut finding = Finding::new(Kind::Leak, "memory that is allocated here is never freed");
        finding.stack = self.site.frames();
        finding.label = format!("`{}` has left {}", self.site.function, self.amount());
        finding.help = Some("free each block once the work that uses it has completed".into());
        finding
    }

    fn row(&self) -> String {
        let frames = self.site.frames();
        let place = match frames.iter().find(|it| has_users_line(it)).or(frames.first()) {
            Some(Frame { file: Some(file), line: Some(line), .. }) => {
                format!("at {}:{line}", nearby(file))
            }
            frame => format!("in {}", frame.cloned().unwrap_or_default()),
        };
        format!("{}, from `{}` {place}", self.amount(), self.site.function)
    }
}

/// An address in the executable.
#[expect(unsafe_code)]
fn entry_point() -> u64 {
    // SAFETY: `getauxval` has no preconditions.
    unsafe { libc::getauxval(libc::AT_ENTRY) }
}
