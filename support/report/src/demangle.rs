//! The names of GPU kernels, as their authors wrote them.
//!
//! The demangler takes only ASCII, and recurses as deeply as templates nest. So other letters pass
//! through it as codes of the same length, and a deep name gets a thread with a stack to match.

use std::fmt::{self, Write};

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

/// A short mangled name can stand for a vast one, which is cut at this multiple of its length.
const MAX_GROWTH: usize = 256;

const WIDEST_IN_TABLE: usize = 72;

/// The recursion that any thread has room for.
const SHALLOW: u32 = 96;

/// Compilers nest templates 1,024 deep by default, and each level takes a few of these.
const DEEP: u32 = 8192;
const DEEP_STACK_BYTES: usize = 128 << 20;

/// The C++ name behind `name`, if there is one.
pub fn demangle(name: &str) -> Option<String> {
    if !name.starts_with("_Z") {
        return None;
    }
    let (ascii, codes) = encode(name)?;
    let mut text = demangle_within(&ascii, SHALLOW);
    if text == Err(Failure::TooDeep) {
        let retry = || text = demangle_within(&ascii, DEEP);
        offlane_thread::aside(c"offlane-names", DEEP_STACK_BYTES, retry).ok()?;
    }
    Some(codes.iter().fold(text.ok()?, |text, (code, letters)| text.replace(code, letters)))
}

/// How a table shows the kernel that has this symbol.
pub fn table_name(symbol: &str) -> String {
    crate::printable(&abbreviate(demangle(symbol).as_deref().unwrap_or(symbol), WIDEST_IN_TABLE))
}

/// `name` in at most `width` letters. The arguments of templates go first, the innermost before the others.
pub fn abbreviate(name: &str, width: usize) -> String {
    let within = |deepest: usize| {
        let (mut text, mut depth) = (String::new(), 0_usize);
        for letter in name.chars() {
            depth = depth.saturating_sub((letter == '>').into());
            text.extend((depth <= deepest).then_some(letter));
            text += if letter == '<' && depth == deepest { "..." } else { "" };
            depth += usize::from(letter == '<');
        }
        text
    };
    let fitting =
        [usize::MAX, 3, 2, 1, 0].into_iter().map(within).find(|it| it.chars().count() <= width);
    fitting.unwrap_or_else(|| {
        String::from_iter(within(0).chars().take(width.saturating_sub(3))) + "..."
    })
}

#[derive(PartialEq)]
enum Failure {
    Invalid,
    TooDeep,
}

fn demangle_within(name: &str, depth: u32) -> Result<String, Failure> {
    struct Bounded(String, usize);

    impl Write for Bounded {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0.push_str(text);
            if self.0.len() > self.1 { Err(fmt::Error) } else { Ok(()) }
        }
    }

    let parsed = Symbol::new_with_options(name, &ParseOptions::default().recursion_limit(depth));
    let symbol = parsed.map_err(|error| match error {
        cpp_demangle::error::Error::TooMuchRecursion => Failure::TooDeep,
        _ => Failure::Invalid,
    })?;
    let mut text = Bounded(String::new(), MAX_GROWTH * name.len());
    match symbol.structured_demangle(&mut text, &DemangleOptions::new().recursion_limit(depth)) {
        Ok(()) => Ok(text.0),
        Err(_) if text.0.len() > text.1 => Ok(text.0 + "..."),
        Err(_) => Err(Failure::TooDeep),
    }
}

/// Replaces each run of letters outside ASCII with a code that `name` does not hold: `$`, a letter or
/// a digit, and padding. Returns the codes with their letters.
fn encode(name: &str) -> Option<(String, Vec<(String, &str)>)> {
    let marks = ('A'..='Z').chain('a'..='z').chain('0'..='9').map(|mark| format!("${mark}"));
    let mut marks = marks.filter(|mark| !name.contains(mark));
    let mut runs = Vec::from_iter(name.split(|it: char| it.is_ascii()).filter(|it| !it.is_empty()));
    // The longest go first, since one may hold another.
    runs.sort_unstable_by_key(|run| (std::cmp::Reverse(run.len()), *run));
    runs.dedup();
    let coded = |run: &str| Some(marks.next()? + &"_".repeat(run.len() - 2));
    let codes: Vec<_> = runs.iter().copied().map(coded).collect::<Option<_>>()?;
    let codes = Vec::from_iter(codes.into_iter().zip(runs));
    Some((
        codes.iter().fold(name.into(), |name: String, (code, run)| name.replace(run, code)),
        codes,
    ))
}

#[test]
fn deep_vast_and_foreign_names_are_demangled() {
    let foreign = demangle("_ZN6行列7größeI3$_0EEvNS_4$AöE");
    assert_eq!(foreign.as_deref(), Some("void 行列::größe<$_0>(行列::$Aö)"));

    let nested = |depth| format!("_Z1fI{}i{}Evv", "1BI".repeat(depth), "E".repeat(depth));
    for depth in [30, 1024] {
        let expected = format!("voidf<{}int{}>()", "B<".repeat(depth), ">".repeat(depth));
        assert_eq!(demangle(&nested(depth)).unwrap().replace(' ', ""), expected);
    }
    let qualified = format!("_Z1fI{}i{}Evv", "N1n1BI".repeat(300), "EE".repeat(300));
    assert_eq!(demangle(&qualified).unwrap().matches("n::B<").count(), 300);
    assert_eq!(demangle(&nested(100_000)), None);
    assert_eq!(demangle(&format!("_Z1f{}i", "P".repeat(100_000))), None);

    let doubling =
        String::from_iter(('0'..='9').chain('A'..='Z').map(|it| format!("S_IS{it}_S{it}_E")));
    let vast = demangle(&format!("_Z4wide1PIiiE{doubling}")).unwrap();
    assert!(
        vast.starts_with("wide(P<int, int>, P<P<") && vast.ends_with("...") && vast.len() < 1 << 17
    );
}

#[test]
fn a_long_name_loses_its_innermost_arguments_first() {
    let name = "void größe<Box<Pair<int, long> >, 7>(float*)";
    assert_eq!(
        [44, 43, 31, 23, 12].map(|width| abbreviate(name, width)),
        [
            name,
            "void größe<Box<Pair<...> >, 7>(float*)",
            "void größe<Box<...>, 7>(float*)",
            "void größe<...>(float*)",
            "void größ..."
        ]
    );
}
