//! Picking names out of the items of clauses, and out of lines of C and C++.
//!
//! This is no parser. It names a pointer where neither the compiler's records nor ours do, and gives up on
//! anything that is not plain.

use offlane_report::Frame;
use offlane_report::findings::source_line;

/// `item` up to its first array section.
pub(in crate::check) fn without_sections(item: &str) -> &str {
    let (mut depth, mut opened) = (0, 0);
    for (at, letter) in item.char_indices() {
        match letter {
            '[' if depth == 0 => (depth, opened) = (1, at),
            '[' => depth += 1,
            ']' => depth -= 1,
            ':' if depth == 1 && !item[at + 1..].starts_with(':') && !item[..at].ends_with(':') => {
                return &item[..opened];
            }
            _ => {}
        }
    }
    item
}

/// The variable that `item` starts with, and the members that it goes through.
pub(in crate::check) fn path(item: &str) -> Option<Vec<&str>> {
    let parts = without_sections(item).split("->").flat_map(|it| it.split('.'));
    let names = parts
        .map(|part| part.split('[').next().filter(|it| !it.is_empty() && it.chars().all(is_word)));
    names.collect()
}

/// The struct that `item` is a member of, as a clause would name all of it.
pub(super) fn owner(item: &str) -> Option<String> {
    let (rest, member) = without_sections(item).rsplit_once(['.', '>'])?;
    member.chars().all(is_word).then(|| match rest.strip_suffix('-') {
        Some(pointer) => format!("{pointer}[0:1]"),
        None => rest.into(),
    })
}

/// The pointer through which the code at `frame` reaches memory.
pub(super) fn dereferenced_at(frame: &Frame) -> Option<String> {
    let text = source_line(frame.file.as_deref()?, frame.line? as usize)?;
    dereferenced(&text, frame.column? as usize - 1).map(String::from)
}

/// The variable that the result of the call at `frame` is stored in.
pub(super) fn assigned_at(frame: &Frame) -> Option<String> {
    let text = source_line(frame.file.as_deref()?, frame.line? as usize)?;
    assigned(&text, frame.column? as usize - 1).map(String::from)
}

/// A load's column is that of its operand or member, and a store's that of its operator.
fn dereferenced(text: &str, column: usize) -> Option<&str> {
    let (before, after) = text.split_at_checked(column)?;
    let start = match after.chars().next()? {
        '*' if !after.starts_with("*=") => {
            let name = after.trim_start_matches(['*', '(', ' ']);
            return name.split(|it| !is_word(it)).next().filter(|it| !it.is_empty());
        }
        letter if is_word(letter) => operand_start(before),
        _ => operand_start(before.trim_end()),
    };
    let operand = &text[start..start + operand_length(&text[start..])];
    let (mut depth, mut last) = (0, None);
    for (at, letter) in operand.char_indices() {
        last = if depth == 0 && "[-".contains(letter) { Some(at) } else { last };
        depth += i32::from(letter == '[') - i32::from(letter == ']');
    }
    let whole = text[..start].trim_end().ends_with('*').then_some(operand.len());
    Some(&operand[..last.or(whole)?]).filter(|it| it.starts_with(is_word))
}

fn assigned(text: &str, column: usize) -> Option<&str> {
    let (target, between) = text.get(..column)?.rsplit_once('=')?;
    let target = target.trim_end();
    // Only a cast may stand between.
    Some(&target[operand_start(target)..])
        .filter(|it| !it.is_empty() && !between.contains([';', ',']))
}

/// Where the chain of names, members and subscripts starts that `text` ends with.
fn operand_start(text: &str) -> usize {
    let mut depth = 0;
    let outside = text.char_indices().rev().find(|&(at, letter)| {
        depth += i32::from(letter == ']');
        let is_inside = depth > 0 || is_joint(text, at, letter);
        depth -= i32::from(letter == '[');
        !is_inside
    });
    outside.map_or(0, |(at, letter)| at + letter.len_utf8())
}

/// The length of the chain of names, members and subscripts that `text` starts with.
fn operand_length(text: &str) -> usize {
    let mut depth = 0;
    let outside = text.char_indices().find(|&(at, letter)| {
        depth += i32::from(letter == '[');
        let is_inside = depth > 0 || is_joint(text, at, letter);
        depth -= i32::from(letter == ']');
        !is_inside
    });
    outside.map_or(text.len(), |(at, _)| at)
}

fn is_joint(text: &str, at: usize, letter: char) -> bool {
    let is_arrow = text[at..].starts_with("->") || letter == '>' && text[..at].ends_with('-');
    is_word(letter) || letter == '.' || is_arrow
}

fn is_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_lose_their_sections_and_split_into_members() {
        for (item, variable, names) in [
            ("a[0:n - 1]", "a", Some(vec!["a"])),
            ("s.rows[i]->cell[:ns::n][0:2]", "s.rows[i]->cell", Some(vec!["s", "rows", "cell"])),
            ("grid[ns::first]", "grid[ns::first]", Some(vec!["grid"])),
            ("*p", "*p", None),
        ] {
            assert_eq!((without_sections(item), path(item)), (variable, names));
        }
    }

    #[test]
    fn a_member_has_an_owner() {
        let owners = ["s.a[0:4]", "p->in->b", "a[i > 0]"].map(owner);
        assert_eq!(owners, [Some("s".into()), Some("p->in[0:1]".into()), None]);
    }

    /// `^` marks the column.
    fn find(finder: fn(&str, usize) -> Option<&str>, marked: &str) -> Option<String> {
        finder(&marked.replace('^', ""), marked.find('^').unwrap()).map(String::from)
    }

    #[test]
    fn a_pointer_is_named_from_a_column_or_not_at_all() {
        for (line, expected) in [
            ("got = ^*answer;", Some("answer")),
            ("sum += ^a[b[i]] * 2;", Some("a")),
            ("for (;;) row.cell[i - 1] ^= 2;", Some("row.cell")),
            ("x = é->next->^value;", Some("é->next")),
            ("    *out ^*= 2;", Some("out")),
            ("^memcpy(a, b, 4);", None),
            ("f(x)[3] ^= 1;", None),
        ] {
            assert_eq!(find(dereferenced, line).as_deref(), expected, "{line}");
        }
        for (line, expected) in [
            ("int n = 0, *answer = ^omp_target_alloc(4, 0);", Some("answer")),
            ("s->p[2] = (int *)^omp_target_alloc(4, 0);", Some("s->p[2]")),
            ("n = 4; return ^omp_target_alloc(n, 0);", None),
        ] {
            assert_eq!(find(assigned, line).as_deref(), expected, "{line}");
        }
    }
}
