//! Suppressions: the findings that a user has seen and accepts, one `KIND: PATTERN` on each line.
//!
//! A line that cannot be understood is an error, since it would otherwise suppress nothing, or too much.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::user_code::outlined_from;
use super::{Finding, Fingerprint, Kind};
use crate::demangle;

/// One line of a suppression file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Suppression {
    /// `None` for every kind.
    kind: Option<Kind>,
    pattern: String,
    /// The file and line that it is from.
    pub origin: String,
}

impl Suppression {
    /// Reads the file at `path`. The error names the line, and what would be accepted.
    pub fn read_all(path: &Path) -> Result<Vec<Self>, String> {
        let text = std::fs::read(path)
            .map_err(|error| format!("cannot read the suppressions in {path:?}: {error}"))?;
        Self::parse_all(&text, path)
    }

    /// The same for the `text` that has been read from `path`.
    pub fn parse_all(text: &[u8], path: &Path) -> Result<Vec<Self>, String> {
        if text.contains(&0) {
            return Err(format!("{path:?} is not plain text; save it as UTF-8"));
        }
        Self::parse(&String::from_utf8_lossy(text), &path.to_string_lossy())
    }

    fn parse(text: &str, file: &str) -> Result<Vec<Self>, String> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let lines = text.split(['\n', '\r']).map(without_comment).zip(1..);
        let rule = |(line, number): (&str, usize)| {
            let origin = format!("{file}:{number}");
            let (kind, pattern) = rule(line).map_err(|advice| {
                format!("{origin}: {:?} is no suppression; {advice}", line.trim())
            })?;
            Ok(Self { kind, pattern, origin })
        };
        lines.filter(|(line, _)| !line.trim_matches(is_filler).is_empty()).map(rule).collect()
    }

    /// The digits of the one [`Fingerprint`] that it hides, if it is written as `KIND: @DIGITS`.
    pub fn fingerprint(&self) -> Option<&str> {
        self.pattern.strip_prefix('@')
    }

    /// The words that a text must have whole if the pattern is to match it.
    fn whole_words(&self) -> impl Iterator<Item = &str> {
        let parts = self.pattern.split(|it| !is_word(it) && it != '*');
        parts.filter(|it| !it.is_empty() && !it.contains('*'))
    }
}

/// Finds the suppressions that may match a finding, so that a long file costs it no more than a short.
#[derive(Debug, Default)]
pub(super) struct Index {
    /// Each is listed under the rarest of its whole words, or without any under the empty word.
    by_word: HashMap<String, Vec<usize>>,
}

impl Index {
    pub(super) fn new(all: &[Suppression]) -> Self {
        let (mut uses, mut index) = (HashMap::<_, usize>::new(), Self::default());
        all.iter()
            .flat_map(Suppression::whole_words)
            .for_each(|it| *uses.entry(it).or_default() += 1);
        for (position, suppression) in all.iter().enumerate() {
            let rarest = suppression.whole_words().min_by_key(|it| uses[it]).unwrap_or_default();
            index.by_word.entry(rarest.into()).or_default().push(position);
        }
        index
    }

    /// The first of `all` whose pattern is in the name of the kernel, the variable, or any function
    /// or `FILE:LINE`, or is the `fingerprint`.
    pub(super) fn first_match(
        &self,
        all: &[Suppression],
        finding: &Finding,
        fingerprint: Fingerprint,
    ) -> Option<usize> {
        let digits = fingerprint.to_string();
        let frames = || finding.stacks().flatten();
        let functions = frames().filter_map(|it| it.function.as_deref());
        let functions = functions.flat_map(|it| outlined_from(it).into_iter().chain([it.into()]));
        let lines = frames().filter_map(|it| Some(format!("{}:{}", it.file.as_ref()?, it.line?)));
        let names = finding.kernel.iter().chain(&finding.variable).cloned();
        let texts = Vec::from_iter(names.chain(functions).chain(lines));
        let words =
            texts.iter().flat_map(|text| text.split(|it| !is_word(it))).chain(["", &digits]);
        let words: HashSet<_> = words.collect();
        let candidates = words.into_iter().filter_map(|word| self.by_word.get(word)).flatten();
        let matches = |suppression @ Suppression { kind, pattern, .. }: &Suppression| {
            kind.is_none_or(|kind| kind == finding.kind)
                && match suppression.fingerprint() {
                    Some(fingerprint) => fingerprint == digits,
                    None => pattern == "*" || texts.iter().any(|text| has(text, pattern)),
                }
        };
        candidates.copied().filter(|&position| matches(&all[position])).min()
    }
}

fn is_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

fn is_filler(letter: char) -> bool {
    letter.is_whitespace() || letter == '\u{1a}'
}

/// C++ has `#` in the names of lambdas, but never after a space.
fn without_comment(line: &str) -> &str {
    let mut marks = line.match_indices('#').map(|(at, _)| &line[..at]);
    marks.find(|before| before.chars().last().is_none_or(char::is_whitespace)).unwrap_or(line)
}

fn rule(line: &str) -> Result<(Option<Kind>, String), String> {
    let (kind, pattern) = line.split_once(':').unwrap_or((line, ""));
    let kind = (kind.trim() != "*").then(|| kind.parse()).transpose();
    let kind = kind.map_err(|kinds| format!("write KIND: PATTERN, with the kind or *; {kinds}"))?;
    let pattern = pattern.trim().trim_matches(['"', '\'', '`', '“', '”']).trim_start_matches("./");
    // A place may be copied from a report, with its column.
    let is_number = |it: &str| it.parse::<u32>().is_ok();
    let pattern = match pattern.rsplitn(3, ':').collect::<Vec<_>>()[..] {
        [column, line, file] if is_number(column) && is_number(line) => format!("{file}:{line}"),
        _ if pattern.starts_with('@') => pattern.to_lowercase(),
        // A symbol may be copied from a trace, but findings have only demangled names.
        _ => demangle(pattern).unwrap_or_else(|| pattern.replace('\\', "/")),
    };
    match pattern.is_empty() {
        true => Err("after a colon, name a kernel, function, variable or file, or *".into()),
        false => Ok((kind, pattern)),
    }
}

/// Whether `pattern`, in which `*` is anything, is in `text` and starts and ends with whole words.
pub(super) fn has(text: &str, pattern: &str) -> bool {
    let is_word = |it: Option<char>| it.is_some_and(is_word);
    let is_boundary =
        |at: usize| !is_word(text[..at].chars().next_back()) || !is_word(text[at..].chars().next());
    let (last, mut from) = (pattern.matches('*').count(), 0);
    pattern.split('*').enumerate().filter(|(_, part)| !part.is_empty()).all(|(index, part)| {
        let first = text[from..].find(part).map_or(text.len(), |at| from + at);
        let mut starts = text[first..].char_indices().map(|(at, _)| first + at);
        let start = starts.find(|&at| {
            text[at..].starts_with(part)
                && (index > 0 || is_boundary(at))
                && (index < last || is_boundary(at + part.len()))
        });
        start.inspect(|start| from = start + part.len()).is_some()
    })
}

#[cfg(test)]
mod tests {
    use super::super::finding::tests::race;
    use super::*;

    fn hides(text: &str) -> Result<bool, String> {
        let mut finding = race(&[("/work/src/grid.hip", 120)], &[("/work/lib/halo.h", 7)]);
        finding.kernel = Some("void solver::relax<float>(float*, main::{lambda()#1})".into());
        let all = Suppression::parse(text, "f")?;
        Ok(Index::new(&all).first_match(&all, &finding, Fingerprint::of(&finding)).is_some())
    }

    #[test]
    fn a_pattern_is_whole_words_of_any_name_or_place() {
        for pattern in [
            "relax",
            "solver::rel*",
            "*lax<*>",
            "grid.hip",
            "./src/grid.hip:120:9",
            "lib\\*.h",
            "function_7",
            "{lambda()#1}",
            "*",
        ] {
            assert_eq!(hides(&format!("race:{pattern}")), Ok(true), "{pattern}");
        }
        for text in ["race:rel", "race:grid.hip:12", "race:id.hip", "barrier:relax", "#race:*", ""]
        {
            assert_eq!(hides(text), Ok(false), "{text}");
        }
    }

    #[test]
    fn an_outlined_function_is_known_by_its_own_name_and_by_the_users() {
        let mut finding = race(&[("/w/a.c", 9)], &[]);
        finding.stack[0].function = Some("__omp_offloading_fe_5a_relax_l7_omp_outlined".into());
        for (pattern, expected) in [("relax", Some(0)), ("*_relax_l7_*", Some(0)), ("l7", None)] {
            let all = Suppression::parse(&format!("race: {pattern}"), "f").unwrap();
            let found = Index::new(&all).first_match(&all, &finding, Fingerprint::of(&finding));
            assert_eq!(found, expected, "{pattern}");
        }
    }

    #[test]
    fn a_mangled_symbol_names_its_kernel() {
        let mut finding = race(&[], &[]);
        finding.kernel = Some("größe(int*)".into());
        for (symbol, expected) in [("_Z7größePi", Some(0)), ("_Z7größePf", None)] {
            let all = Suppression::parse(&format!("race: {symbol}"), "f").unwrap();
            let found = Index::new(&all).first_match(&all, &finding, Fingerprint::of(&finding));
            assert_eq!(found, expected, "{symbol}");
        }
    }

    #[test]
    fn a_finding_is_compared_with_few_lines_of_a_long_file_and_the_first_match_wins() {
        let lines = String::from_iter((0..3000).map(|it| format!("race: src/a.hip:{it}\n")));
        let all = Suppression::parse(&(lines + "race: fun*"), "f").unwrap();
        let index = Index::new(&all);
        assert!(index.by_word.values().all(|candidates| candidates.len() == 1));
        for (line, expected) in [(7, 7), (5000, 3000)] {
            let finding = race(&[("/w/src/a.hip", line)], &[("/w/src/a.hip", line + 1)]);
            assert_eq!(
                index.first_match(&all, &finding, Fingerprint::of(&finding)),
                Some(expected)
            );
        }
    }

    #[test]
    fn files_are_read_as_people_write_them_or_refused_by_line() {
        for text in [
            "\u{feff}# known\r\n\r\n  RACE : \"relax\"  # benign\r\n",
            "Uninitialized: a\rUse_After_Free:b\r*:\u{a0}relax\t",
        ] {
            assert_eq!(hides(text), Ok(true), "{text:?}");
        }
        for (text, advice) in
            [("\r\nraces: a", "with the kind"), ("\nrelax", "with the kind"), ("\nrace:", "name a")]
        {
            let error = hides(text).unwrap_err();
            assert!(error.starts_with("f:2: ") && error.contains(advice), "{error}");
        }
    }
}
