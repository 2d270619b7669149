//! The ends of a device: a crash, which is explained even under plain `run`, a refusal, and the exit.

use std::collections::BTreeMap;
use std::fmt::Write;

use coi::raw::{CrashExt, ProcessExt};
use coi::{Crash, Exit};
use offlane_report::findings::{Kind, Recorder};
use offlane_report::{Size, tell};

use super::explain::{self, Deed, Known, Region, Removed, Scene};
use super::host::memory;
use super::wire::{Access, Event, LAST_WORDS, length};
use super::{Checker, stack};
use crate::block::Purpose;
use crate::data::Environment;
use crate::device::Kernel;
use crate::error::Error;
use crate::item::Item;
use crate::source::Site;
use crate::target::Target;

/// `--report` lists no more clause items than this.
const MAX_LISTED: usize = 40;

/// `kernel` is the one that this thread was waiting for.
pub(crate) fn explain_crash(
    target: &Target,
    data: &mut Environment,
    kernel: Option<&Kernel<'_>>,
    crash: &Crash,
) {
    let access = data.checker.as_mut().and_then(|checker| checker.hear_last_words(target));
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
    data.checker.iter_mut().for_each(|checker| checker.launches.abandon());
    // The first frame is then where there is no code, and the second is the call.
    let is_jump = frames.first().is_some_and(|frame| Some(frame.address) == address);
    frames.drain(..usize::from(is_jump));
    let region = kernel.map(Region::of);
    let unseen = Access { address: address.unwrap_or(0), ..Access::default() };
    let deed =
        Deed::in_kernel(region.as_ref(), access.as_ref().unwrap_or(&unseen), stack::trim(frames));

    let scene = scene(target, data, kernel.map_or(&[], |it| it.items));
    let pointer = access.as_ref().and_then(|it| it.pointer);
    let explained = address.and_then(|_| scene.explain(&deed, pointer, is_jump));
    explain::report(explained.unwrap_or_else(|| {
        let is_access = [libc::SIGSEGV, libc::SIGBUS].contains(&signal.number());
        // Its first line, without the kernel's symbol.
        let report = crash.to_string();
        let cause = report
            .split(" in kernel `")
            .next()
            .and_then(|it| it.lines().next())
            .unwrap_or_default();
        deed.crashed(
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
    if let Some(checker) = &mut data.checker {
        checker.finish(target);
    }
}

pub(super) fn scene<'a>(target: &'a Target, data: &Environment, items: &'a [Item]) -> Scene<'a> {
    if let Some(checker) = &data.checker {
        return checker.scene(target, items);
    }
    let remove =
        |&(block, site): &(_, _)| Removed { known: Known::new(block), site, calls: Vec::new() };
    let live =
        data.blocks().filter(|it| it.purpose != Purpose::Associated).copied().map(Known::new);
    Scene {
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
    fn hear_last_words(&mut self, target: &Target) -> Option<Access> {
        let mut bytes = vec![0; length(&LAST_WORDS) as usize];
        memory::read(target.heap.memory().address() + LAST_WORDS.start, &mut bytes);
        let mut fatal = None;
        for event in postcard::from_bytes::<Vec<Event>>(&bytes).ok()? {
            match event {
                Event::Fatal(access) => fatal = Some(access),
                event => self.hear(target, event, None),
            }
        }
        fatal
    }

    fn finish(&mut self, target: &Target) {
        // A device that has died has nothing to add.
        let _ = self.launches.is_unsettled().then(|| self.send(target, None));
        // What a kernel that is still running has written is not lost yet.
        let starts: Vec<_> =
            self.blocks.iter().filter(|it| it.users == 0).map(|it| it.bytes().start).collect();
        for start in starts {
            if let Some(tracked) = self.blocks.remove(start) {
                self.judge_last(&tracked, None);
            }
        }
    }
}
