//! The format strings of OpenCL's `printf`, which the compiler moves into the metadata.

/// One call of `printf`. The kernel writes its id to the printf buffer, and then its arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PrintfFormat {
    /// What the kernel calls it.
    pub id: u32,
    /// The bytes of each argument in the buffer.
    pub argument_sizes: Vec<u32>,
    /// The format string, as the source had it.
    pub format: String,
}

/// What the compiler writes in place of these characters.
const ESCAPES: [(&str, &str); 7] = [
    ("\\a", "\x07"),
    ("\\b", "\x08"),
    ("\\f", "\x0c"),
    ("\\n", "\n"),
    ("\\r", "\r"),
    ("\\v", "\x0b"),
    ("\\72", ":"),
];

impl PrintfFormat {
    /// Reads `ID:COUNT:SIZE:...:FORMAT`.
    pub(crate) fn parse(mut text: &str) -> Option<Self> {
        let mut number = || {
            let (number, rest) = text.split_once(':')?;
            text = rest;
            number.parse::<u32>().ok()
        };
        let (id, count) = (number()?, number()?);
        let argument_sizes = (0..count).map(|_| number()).collect::<Option<_>>()?;
        let format =
            ESCAPES.iter().fold(text.to_owned(), |text, (from, to)| text.replace(from, to));
        Some(Self { id, argument_sizes, format })
    }
}

#[test]
fn a_format_gets_its_colons_and_line_ends_back() {
    let parsed = PrintfFormat::parse("7:2:4:8:a\\72 %d:%f\\n").unwrap();
    assert_eq!(
        (parsed.id, &*parsed.argument_sizes, &*parsed.format),
        (7, &[4, 8][..], "a: %d:%f\n")
    );
    assert_eq!(PrintfFormat::parse("1:4000000000:4:%d"), None);
}
