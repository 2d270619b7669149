//! The ways in which a device ends: a crash, which is explained even under plain `run`, a directive that is refused,
//! and the program's exit.

use std::collections::BTreeMap;
use std::fmt::Write;

use coi::raw::{CrashExt, ProcessExt};
use coi::{Crash, Exit};
use offlane_report::findings::{Kind, Recorder};
use offlane_report::{Size, tell};

use super::checker::Checker;
use super::explain::{self, Access, Inventory, KernelInfo, NamedBlock, Removed};
use super::host::memory;
use super::protocol::{CRASH_LOG, Event, RawAccess, length};
use super::stack;
use crate::block::Purpose;
use crate::data::Environment;
use crate::error::Error;
use crate::item::Item;
use crate::observer::Kernel;
use crate::source::Site;
use crate::target::Target;

/// `--report` lists no more clause items than this.
const MAX_LISTED: usize = 40;

/// Reports why the device has crashed. `kernel` is the one that this thread was waiting for.
pub(crate) fn explain_crash(
    target: &Target,
    data: &mut Environment,
    kernel: Option<&Kernel<'_>>,
    crash: &Crash,
) {
    let access = Checker::of_mut(data).and_then(|checker| checker.read_crash_log(target));
    let address = crash.address().map(|it| it.get());
    // Several threads may have faulted at once.
    let access = access.filter(|it| address.is_none_or(|address| address == it.address));
    let mut frames = match &access {
        Some(access) => target.process.symbolise(&access.stack),
        None => crash.frames().to_vec(),
    };
    let (Exit::Signal(signal), false) = (crash.exit(), frames.is_empty()) else {
        return crash.print_once();
    };
    Checker::of_mut(data).into_iter().for_each(|checker| checker.launches.discard_current());
    // The first frame is then where there is no code, and the second is the call.
    let is_jump = frames.first().is_some_and(|frame| Some(frame.address) == address);
    frames.drain(..usize::from(is_jump));
    let kernel_info = kernel.map(KernelInfo::of);
    let pointer = access.as_ref().and_then(|it| it.pointer);
    let unseen = RawAccess { address: address.unwrap_or(0), ..RawAccess::default() };
    let access = Access::in_kernel(
        kernel_info.as_ref(),
        access.as_ref().unwrap_or(&unseen),
        stack::trim(frames),
    );

    let inventory = inventory(target, data, kernel.map_or(&[], |it| it.items));
    let explained = address.and_then(|_| inventory.explain(&access, pointer, is_jump));
    explain::report(explained.unwrap_or_else(|| {
        let is_access = [libc::SIGSEGV, libc::SIGBUS].contains(&signal.number());
        // Its first line, without the kernel's symbol.
        let report = crash.to_string();
        let cause = report
            .split(" in kernel `")
            .next()
            .and_then(|it| it.lines().next())
            .unwrap_or_default();
        access.crashed(
            if is_access { Kind::InvalidAccess } else { Kind::Crash },
            format!("the {cause}"),
        )
    }));
}

/// Under `offlane check`, makes a finding of an `error` that is the program's own. Says whether it did.
pub(crate) fn record_refusal(site: Site, error: &Error) -> bool {
    let (Some(item), Ok(Some(_))) = (error.mistaken_item(), Recorder::current()) else {
        return false;
    };
    let finding = explain::refused(site, &stack::callers(), item, &error.to_string());
    explain::report(finding).is_some_and(|it| !it.is_suppressed)
}

pub(crate) fn at_exit(target: &Target, data: &mut Environment) {
    if offlane_settings::lists_mappings() {
        list_mappings(target, data);
    }
    if let Some(checker) = Checker::of_mut(data) {
        checker.finish(target);
    }
}

pub(super) fn inventory<'a>(
    target: &'a Target,
    data: &Environment,
    items: &'a [Item],
) -> Inventory<'a> {
    if let Some(checker) = Checker::of(data) {
        return checker.inventory(target, items);
    }
    let remove = |&(block, site): &(_, _)| Removed {
        named: NamedBlock::new(block),
        site,
        calls: Vec::new(),
    };
    let live =
        data.blocks().filter(|it| it.purpose != Purpose::Associated).copied().map(NamedBlock::new);
    Inventory {
        target,
        items,
        live: live.collect(),
        removed: data.retired.iter().map(remove).collect(),
    }
}

fn list_mappings(target: &Target, data: &Environment) {
    // The blocks of one clause item make one line, with their count and their bytes.
    let mut items = foldhash::HashMap::<_, (u64, u64)>::default();
    for block in
        data.blocks().filter(|it| matches!(it.purpose, Purpose::Mapped | Purpose::Allocated))
    {
        let (count, bytes) =
            items.entry((block.purpose == Purpose::Mapped, block.name, block.site)).or_default();
        (*count, *bytes) = (*count + 1, *bytes + block.size as u64);
    }
    let mut lines = BTreeMap::new();
    for ((is_mapped, name, site), (count, bytes)) in items {
        let what = match (is_mapped, name.read()) {
            (true, Some(_)) => format!("{name}, mapped{site}"),
            (true, None) if site.read().is_some() => format!("members of a struct, mapped{site}"),
            (true, None) => "mapped; compile with -g for names and lines".into(),
            (false, _) => "from omp_target_alloc".into(),
        };
        let blocks = if count > 1 { format!(" in {count} blocks") } else { String::new() };
        lines.insert((std::cmp::Reverse(bytes), what), blocks);
    }
    let mut text = format!("left on device {} at exit:", target.number);
    for ((bytes, what), blocks) in lines.iter().take(MAX_LISTED) {
        let _ = write!(text, "\n  {}{blocks}: {what}", Size(bytes.0));
    }
    if lines.len() > MAX_LISTED {
        let _ = write!(text, "\n  and {} smaller ones", lines.len() - MAX_LISTED);
    }
    if !lines.is_empty() {
        tell(text);
    }
}

impl Checker {
    /// Reports what a dead device had not yet told, and returns the access that it died of.
    fn read_crash_log(&mut self, target: &Target) -> Option<RawAccess> {
        let mut bytes = vec![0; length(&CRASH_LOG) as usize];
        memory::read(target.heap.memory().address() + CRASH_LOG.start, &mut bytes);
        let mut fatal = None;
        for event in postcard::from_bytes::<Vec<Event>>(&bytes).ok()? {
            match event {
                Event::Fatal(access) => fatal = Some(access),
                event => self.handle_event(target, event, None),
            }
        }
        fatal
    }

    fn finish(&mut self, target: &Target) {
        // A device that has died has nothing to add.
        let _ = self.launches.may_have_events().then(|| self.send(target, None));
        // What a kernel that is still running has written is not lost yet.
        let starts: Vec<_> =
            self.blocks.iter().filter(|it| it.users == 0).map(|it| it.bytes().start).collect();
        for start in starts {
            if let Some(tracked) = self.blocks.remove(start) {
                self.check_at_end(&tracked, None);
            }
        }
    }
}
