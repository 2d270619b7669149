//! The files that clang says it has read, from the rule that it writes for `make`.

use std::path::PathBuf;

pub(crate) fn parse(rule: &str) -> Vec<PathBuf> {
    let list = rule.split_once(':').map_or("", |(_, list)| list);
    // No path has a NUL, so one can stand for an escaped space.
    let list =
        list.replace("\\\n", " ").replace("\\ ", "\0").replace("\\#", "#").replace("$$", "$");
    list.split_ascii_whitespace().map(|path| path.replace('\0', " ").into()).collect()
}

#[test]
fn escaped_names_come_back_whole() {
    let paths = parse("object: my\\ kernels/a.cl \\\n  b\\#$$.h c:d.h\n");
    assert_eq!(paths, ["my kernels/a.cl", "b#$.h", "c:d.h"].map(PathBuf::from));
}
