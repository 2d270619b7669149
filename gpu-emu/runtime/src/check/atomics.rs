//! Recognises atomic loads and stores from their source, because their machine code is the same as
//! that of plain ones.

use offlane_check::AccessKind;
use offlane_report::Frame;
use offlane_report::findings::{is_users_file, source_line};

/// How many lines may lie between an `atomicExch` and the code before it.
const NEAR: usize = 3;

/// Whether the source shows that an `access` was meant to be atomic. `frame` is the access's
/// innermost frame.
pub(super) fn is_atomic(access: AccessKind, frame: &Frame) -> bool {
    let (Some(file), Some(line)) = (&frame.file, frame.line) else { return false };
    let is_librarys = !is_users_file(file) && frame.function.as_deref().is_some_and(names_atomic);
    let text = |number: usize| source_line(file, number).unwrap_or_default();
    is_librarys || is_atomic_in(access, text, line as usize, frame.column.unwrap_or(1) as usize)
}

fn is_atomic_in(
    access: AccessKind,
    text: impl Fn(usize) -> String,
    line: usize,
    column: usize,
) -> bool {
    let own = text(line);
    let rest = own.get(column.saturating_sub(1)..).unwrap_or_default();
    let end = rest.find(|it: char| !it.is_alphanumeric() && it != '_').unwrap_or(rest.len());
    let is_call = names_atomic(&rest[..end]) && rest[end..].starts_with('(');
    let follows = |clause: &str| {
        [text(line.saturating_sub(1)), own.clone()].iter().any(|it| {
            let words = Vec::from_iter(it.split_whitespace()).join(" ").to_lowercase();
            words.starts_with(['#', '!']) && words.contains(clause)
        })
    };
    match access {
        AccessKind::Store => {
            // Older clangs compile an exchange whose result is unused to a store, and give it the
            // source position of the code before it. A plain store has the position of its
            // assignment operator.
            let is_exchange = !starts_with_assignment(rest)
                && (line..=line + NEAR).any(|it| text(it).contains("atomicExch"));
            is_call || is_exchange || follows("atomic write")
        }
        AccessKind::Load | AccessKind::Poll => is_call || follows("atomic read"),
        _ => true,
    }
}

fn starts_with_assignment(text: &str) -> bool {
    let operators = ["=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>=", "++", "--"];
    operators.iter().any(|it| text.starts_with(it)) && !text.starts_with("==")
}

fn names_atomic(name: &str) -> bool {
    let name = name.split(['(', '<']).next().unwrap_or_default();
    name.to_lowercase().contains("atomic")
}

#[test]
fn an_access_is_atomic_by_its_call_or_its_directive_and_not_by_its_neighbours() {
    use AccessKind::{Load, Store};
    // `@` stands before the access's column.
    for (access, source, expected) in [
        (Store, "@__hip_atomic_store(p, 1, order, scope);", true),
        (Load, "x = @__atomic_load_n(p, order);", true),
        (Load, "atomicAdd(total, @in[i]);", false),
        (Load, "x = @atomic_counts[i];", false),
        (Store, "if (@v[i] & 1) {\n  atomicExch(witness, i);\n}", true),
        (Store, "if (i @% 2 == 1) atomicExch(witness, i);", true),
        (Store, "*witness @= i;\natomicExch(flag, 1);", false),
        (Store, "#pragma omp  atomic write\nx @= in[i];", true),
        (Load, "#pragma omp atomic write\nx = @in[i];", false),
        (Load, "  !$ACC ATOMIC READ\n  v = @x", true),
    ] {
        let lines = Vec::from_iter(source.lines());
        let mut numbered = lines.iter().zip(1..);
        let (line, at) = numbered.find_map(|(it, line)| Some((line, it.find('@')?))).unwrap();
        let text = |it: usize| lines.get(it.wrapping_sub(1)).unwrap_or(&"").replace('@', "");
        assert_eq!(is_atomic_in(access, text, line, at + 1), expected, "{source}");
    }
}
