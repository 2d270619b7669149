//! A name for a finding that stays the same when its lines move, or its project is built elsewhere.
//!
//! Users keep fingerprints in baselines, so what goes into one must never change.

use std::collections::HashMap;
use std::fmt;
use std::hash::Hasher;
use std::path::Path;

use fnv::FnvHasher;
use serde::{Deserialize, Serialize};

use super::render::with_source;
use super::{Finding, Kind};
use crate::Frame;
use crate::file_cache::FileCache;

/// Stands for a kind of finding at the text of some lines. It displays as 16 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Fingerprint(u64);

impl Fingerprint {
    pub(super) fn of(finding: &Finding) -> Self {
        let side = |stack: &[Frame]| {
            // Only the later side of a race has its callers, and which that is is chance.
            let own = stack.iter().take_while(|it| it.address == stack[0].address).count();
            let stack = if finding.kind == Kind::Race { &stack[..own] } else { stack };
            let parts = finding.essence(stack).into_iter().map(|part| match part {
                (Some(file), line @ 1..) => describe(file, line as usize),
                (name, _) => name.unwrap_or_default().into(),
            });
            Vec::from_iter(parts).join("\n")
        };
        let mut parts = Vec::from_iter(finding.sides().map(side));
        parts.sort_unstable();
        parts.push(finding.kind.to_string());
        parts.extend(finding.variable.clone().filter(|_| finding.is_per_variable));
        let mut hasher = FnvHasher::default();
        hasher.write(parts.join("\0").as_bytes());
        Self(hasher.finish())
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// The file's name, and what tells the line from its others. If the file cannot be read, the number must do.
fn describe(file: &str, line: usize) -> String {
    static DESCRIBED: FileCache<Vec<String>> = FileCache::new();
    let (path, open) = (Path::new(file), || with_source(file, |it| Some(describe_all(it))));
    let described =
        DESCRIBED.with(path, || open().unwrap_or_default(), |all| all.get(line - 1).cloned());
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    format!("{name} {}", described.unwrap_or_else(|| line.to_string()))
}

/// For each line, its function, its text, and how many equal lines that function has before it.
fn describe_all(lines: &[Vec<u8>]) -> Vec<String> {
    let (mut function, mut seen) = (String::new(), HashMap::new());
    let describe = |line: &Vec<u8>| {
        // As for `diff -p`, a function begins with a line that is not indented.
        let is_heading = line.first().is_some_and(|&it| it.is_ascii_alphabetic() || it == b'_');
        if let Some(end) = line.iter().position(|&it| it == b'(').filter(|_| is_heading) {
            function = squeezed(&line[..end]);
        }
        // Overloads count as one function, so that their equal lines stay apart.
        let key = format!("{function} {}", squeezed(line));
        let equals = *seen.entry(key.clone()).and_modify(|count| *count += 1).or_insert(0_usize);
        format!("{key} {equals}")
    };
    lines.iter().map(describe).collect()
}

/// Without white space, which formatters and checkouts on Windows change.
fn squeezed(text: &[u8]) -> String {
    String::from_utf8_lossy(text).split_whitespace().collect()
}

#[cfg(test)]
mod tests {
    use super::super::finding::tests::race;
    use super::*;

    /// That of a race between two lines of `source`, in a folder of its own.
    fn of(source: &str, [here, there]: [u32; 2]) -> String {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("grid.hip");
        std::fs::write(&path, source).unwrap();
        let path = path.to_str().unwrap();
        Fingerprint::of(&race(&[(path, here)], &[(path, there)])).to_string()
    }

    #[test]
    fn it_survives_moving_and_formatting_but_tells_equal_lines_apart() {
        let first = of("void f(int *a) {\n  a[i] = 1;\n  g(a[j]);\n}\n", [2, 3]);
        let moved = "void e() {\r\n\ta[i] = 1;\r\n}\r\n\r\nvoid f(int *a, int n)\r\n{\r\n\ta[i]=1;\r\n\
                     \t// why\r\n\tg(a[j]);\r\n\ta[i] = 1;\r\n}\r\n";
        assert_eq!(of(moved, [9, 7]), first);
        for other in [[2, 9], [10, 9], [7, 7], [7, 99]] {
            assert_ne!(of(moved, other), first, "{other:?}");
        }
        // Baselines hold these.
        assert_eq!(first, "d0fdf237546af0d9");
    }
}
