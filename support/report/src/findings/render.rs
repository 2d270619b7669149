//! A finding as a person reads it. Source is shown if its file can still be read.

use std::fmt;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::ops::Range;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Element, Group, Level, Origin, Renderer, Snippet};

use super::finding::place;
use super::user_code::outlined_from;
use super::{Finding, Severity};
use crate::file_cache::FileCache;
use crate::{Backtrace, Frame, printable};

/// A line is not looked for further into a file than this.
const MAX_SOURCE: u64 = 64 << 20;

/// The names of templates can fill pages.
const MAX_NAME: usize = 200;

const NO_LINES: &str = "compile with -g to see the source line; it can be combined with -O";

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.clone().with_users_functions().render(f)
    }
}

impl Finding {
    fn render(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = match self.kind.severity() {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        let title = level.primary_title(&self.message).id(self.kind.name());
        let mut first = Group::with_title(title);
        first = first.elements(located(&self.stack, &self.label, AnnotationKind::Primary));
        let kernel = self.kernel.iter().map(|it| match outlined_from(it) {
            Some(function) => format!("in a kernel of {}", shorten(&function)),
            None => format!("in kernel {}", shorten(it)),
        });
        let (facts, places): (Vec<_>, _) = self.notes.iter().partition(|it| it.stack.is_empty());
        first = first.elements(kernel.chain(facts.iter().map(|it| it.message.clone())).map(note));
        let places = places.into_iter().map(|it| {
            Group::with_title(Level::NOTE.primary_title(&it.message)).elements(located(
                &it.stack,
                "",
                AnnotationKind::Context,
            ))
        });
        let lacks_lines = !self.stack.is_empty() && self.place().is_none();
        let help = self.help.as_deref().into_iter().chain(lacks_lines.then_some(NO_LINES));
        let help = help.map(|it| Group::with_title(Level::HELP.secondary_title(it)));
        let groups: Vec<_> = std::iter::once(first).chain(places).chain(help).collect();
        f.write_str(&Renderer::plain().term_width(160).render(&groups))
    }
}

fn note<'a>(text: String) -> Element<'a> {
    Level::NOTE.message(Vec::from_iter(text.split('\n').map(printable)).join("\n")).into()
}

fn located<'a>(stack: &[Frame], label: &'a str, kind: AnnotationKind) -> Vec<Element<'a>> {
    let mut elements = Vec::new();
    let mut is_labelled = label.is_empty();
    if let Some(Frame { file: Some(file), line: Some(line), column, .. }) = place(stack) {
        let (path, number) = (nearby(file), *line as usize);
        elements.push(match source_line(file, number) {
            Some(text) => {
                let mark = kind.span(span(&text, *column)).label((!is_labelled).then_some(label));
                is_labelled = true;
                Snippet::source(text).line_start(number).path(path).annotation(mark).into()
            }
            None => Origin::path(path).line(number).into(),
        });
    }
    elements.extend((!is_labelled).then(|| note(label.into())));
    if stack.len() > 1 || (elements.is_empty() || place(stack).is_none()) && !stack.is_empty() {
        let brief = |frame: &Frame| Frame {
            function: frame.function.as_deref().map(|name| match frame.line {
                Some(_) => shorten(name),
                None => format!("{} at {:#x}", shorten(name), frame.address),
            }),
            file: frame.file.as_deref().map(nearby),
            ..frame.clone()
        };
        let frames: Vec<_> = stack.iter().map(brief).collect();
        elements.push(note(format!("the stack is{}", Backtrace(&frames))));
    }
    elements
}

pub(super) fn shorten(name: &str) -> String {
    match name.char_indices().nth(MAX_NAME) {
        Some((end, _)) => format!("{}...", &name[..end]),
        None => name.into(),
    }
}

/// The path of `file` from the current folder, if it is in there.
pub fn nearby(file: &str) -> String {
    let here = std::env::current_dir().ok().filter(|it| it.parent().is_some());
    let within = here.and_then(|here| Path::new(file).strip_prefix(here).ok()?.to_str());
    within.unwrap_or(file).into()
}

/// Line `number` of `file`, counted from one, if it can be read.
pub fn source_line(file: &str, number: usize) -> Option<String> {
    with_source(file, |lines| {
        Some(String::from_utf8_lossy(lines.get(number.checked_sub(1)?)?.trim_ascii_end()).into())
    })
}

/// Lends the lines of `file` to `work`, if it is there.
pub(super) fn with_source<T>(file: &str, work: impl FnOnce(&[Vec<u8>]) -> Option<T>) -> Option<T> {
    static SOURCES: FileCache<Vec<Vec<u8>>> = FileCache::new();
    // Opening anything but a regular file could block.
    let path = Some(Path::new(file)).filter(|it| it.is_file())?;
    let open = || {
        let lines = File::open(path).map(|it| BufReader::new(it.take(MAX_SOURCE)).split(b'\n'));
        lines.into_iter().flatten().map_while(Result::ok).collect()
    };
    SOURCES.with(path, open, |lines| work(lines))
}

/// The operand that starts at `column`, or without one the whole line.
fn span(text: &str, column: Option<u32>) -> Range<usize> {
    let start = column.map(|it| it.saturating_sub(1) as usize);
    let Some(start) = start.filter(|&it| it < text.len() && text.is_char_boundary(it)) else {
        return text.len() - text.trim_start().len()..text.len();
    };
    let mut depth = 0;
    let mut rest = text[start..].char_indices().skip(1).skip_while(|&(_, letter)| {
        depth += i32::from("[(".contains(letter)) - i32::from("])".contains(letter));
        depth > 0 || depth == 0 && (letter.is_alphanumeric() || "_.])".contains(letter))
    });
    start..rest.next().map_or(text.len(), |(length, _)| start + length)
}

#[cfg(test)]
mod tests {
    use super::super::finding::tests::race;
    use super::*;

    #[test]
    fn both_sides_are_shown_as_far_as_their_source_is_there() {
        let source = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&source, b"// \xe9\r\n  a[i] = f(b[g(i)]) + 1;\r\n").unwrap();
        let path = source.path().to_str().unwrap();
        let mut finding = race(&[("/usr/include/x.h", 7), (path, 2)], &[("/gone.hip", 3)]);
        (finding.stack[1].column, finding.label) = (Some(12), "read here".into());
        let expected = format!(
            "warning[race]: a race
 --> {path}:2:12
  |
2 |   a[i] = f(b[g(i)]) + 1;
  |            ^^^^^^^ read here
  |
  = note: the stack is
             0: function_7() at /usr/include/x.h:7
             1: function_2() at {path}:2
note: the other side
 --> /gone.hip:3"
        );
        assert_eq!(finding.to_string(), expected);
        for (line, column) in [(1, 5), (2, 999), (3, 1), (u32::MAX, u32::MAX)] {
            (finding.stack[1].line, finding.stack[1].column) = (Some(line), Some(column));
            assert!(finding.to_string().contains("read here"));
        }
        finding.stack = vec![Frame { function: Some("f\x1b[2J".into()), ..Frame::default() }];
        let bare = finding.to_string();
        assert!(bare.contains("f\u{fffd}[2J at 0x0") && bare.ends_with(NO_LINES), "{bare}");
    }
}
