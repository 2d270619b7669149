//! How much memory this process could get: the machine's, cut down by its control groups.

use std::io;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Supply {
    pub(crate) total: u64,
    pub(crate) free: u64,
}

/// Where a version of the control group interface keeps its figures.
struct Hierarchy {
    controller: &'static str,
    mount: &'static str,
    limit: &'static str,
    usage: &'static str,
    reclaimable: [&'static str; 2],
}

const HIERARCHIES: [Hierarchy; 2] = [
    Hierarchy {
        controller: "",
        mount: "sys/fs/cgroup",
        limit: "memory.max",
        usage: "memory.current",
        reclaimable: ["active_file", "inactive_file"],
    },
    Hierarchy {
        controller: "memory",
        mount: "sys/fs/cgroup/memory",
        limit: "memory.limit_in_bytes",
        usage: "memory.usage_in_bytes",
        reclaimable: ["total_active_file", "total_inactive_file"],
    },
];

impl Supply {
    pub(crate) fn read() -> io::Result<Self> {
        Self::read_under(Path::new("/"))
    }

    fn read_under(root: &Path) -> io::Result<Self> {
        let meminfo = read_text(root.join("proc/meminfo"))?;
        let bytes =
            |key| field(&meminfo, key).map(|kib| kib << 10).ok_or(io::ErrorKind::InvalidData);
        let mut supply = Self { total: bytes("MemTotal:")?, free: bytes("MemAvailable:")? };
        for line in read_text(root.join("proc/self/cgroup")).unwrap_or_default().lines() {
            let [_, controller, path] = line.splitn(3, ':').collect::<Vec<_>>()[..] else {
                continue;
            };
            let Some(hierarchy) = HIERARCHIES.iter().find(|it| it.controller == controller) else {
                continue;
            };
            for group in Path::new(path.trim_start_matches('/')).ancestors() {
                if let Some(allowed) = hierarchy.supply(&root.join(hierarchy.mount).join(group)) {
                    supply = Self {
                        total: supply.total.min(allowed.total),
                        free: supply.free.min(allowed.free),
                    };
                }
            }
        }
        Ok(supply)
    }
}

impl Hierarchy {
    fn supply(&self, group: &Path) -> Option<Supply> {
        let number = |name| read_text(group.join(name)).ok()?.trim().parse::<u64>().ok();
        let (total, usage) = (number(self.limit)?, number(self.usage)?);
        let statistics = read_text(group.join("memory.stat")).unwrap_or_default();
        let cache = self.reclaimable.iter().filter_map(|key| field(&statistics, key)).sum();
        Some(Supply { total, free: total.saturating_sub(usage.saturating_sub(cache)) })
    }
}

/// The text of a file in `/proc` or `/sys`, where names need not be UTF-8.
pub(crate) fn read_text(path: impl AsRef<Path>) -> io::Result<String> {
    std::fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into())
}

/// The number after `key` at the start of a line, as `/proc` and `/sys` write them.
pub(crate) fn field(text: &str, key: &str) -> Option<u64> {
    let mut lines = text.lines().map(str::split_whitespace);
    lines.find_map(|mut words| if words.next()? == key { words.next()?.parse().ok() } else { None })
}

#[test]
fn the_tightest_ancestor_group_counts_and_its_cache_is_free() {
    let root = tempfile::tempdir().unwrap();
    for (path, text) in [
        ("proc/meminfo", "MemTotal:  1000 kB\nMemFree: 1 kB\nMemAvailable:  800 kB\n"),
        ("proc/self/cgroup", "0::/outer/inner\n"),
        ("sys/fs/cgroup/outer/inner/memory.max", "max\n"),
        ("sys/fs/cgroup/outer/memory.max", "5000\n"),
        ("sys/fs/cgroup/outer/memory.current", "3000\n"),
        ("sys/fs/cgroup/outer/memory.stat", "anon 2500\ninactive_file 400\nactive_file 100\n"),
    ] {
        let path = root.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    assert_eq!(Supply::read_under(root.path()).unwrap(), Supply { total: 5000, free: 2500 });
}
