//! C's `printf`, with OpenCL's vectors, for arguments that a kernel has written to memory.
//!
//! The format is parsed here, and the C library is given one rebuilt conversion at a time. One that
//! is malformed, or lacks its argument, is printed as it stands.

#![allow(unsafe_code)]

use std::ffi::{CString, c_int};

/// The widest field and the highest precision.
const LONGEST: c_int = 4096;

/// Hands out the arguments in turn.
pub(super) trait Source<'a> {
    /// The bytes of a number or a vector.
    fn value(&mut self) -> Option<&'a [u8]>;

    /// The bytes of a string, which may go on behind its NUL.
    fn text(&mut self) -> Option<&'a [u8]>;
}

struct Conversion {
    flags: String,
    width: c_int,
    /// Negative if there is none.
    precision: c_int,
    elements: usize,
    /// The size that the length modifier gives an integer.
    bits: u32,
    letter: u8,
}

/// Appends the text of one call to `output`.
pub(super) fn format<'a>(mut format: &[u8], source: &mut impl Source<'a>, output: &mut Vec<u8>) {
    while let Some(percent) = format.iter().position(|&byte| byte == b'%') {
        output.extend(&format[..percent]);
        let mut rest = &format[percent + 1..];
        if Conversion::parse(&mut rest, source).and_then(|it| it.print(source, output)).is_none() {
            output.extend(&format[percent..format.len() - rest.len()]);
        }
        format = rest;
    }
    output.extend(format);
}

pub(super) fn before_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

fn take_all<'a>(text: &mut &'a [u8], of: &[u8]) -> &'a [u8] {
    let count = text.iter().take_while(|byte| of.contains(byte)).count();
    text.split_off(..count).unwrap_or_default()
}

fn take(text: &mut &[u8], byte: u8) -> bool {
    text.strip_prefix(&[byte]).map(|rest| *text = rest).is_some()
}

/// Digits, or a star that stands for an argument.
fn take_number<'a>(text: &mut &[u8], source: &mut impl Source<'a>) -> Option<c_int> {
    if take(text, b'*') {
        return Some((word(source.value()?) as c_int).clamp(-LONGEST, LONGEST));
    }
    let append = |number, &digit: &u8| LONGEST.min(10 * number + c_int::from(digit - b'0'));
    Some(take_all(text, b"0123456789").iter().fold(0, append))
}

fn word(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
}

fn half(bits: u16) -> f64 {
    let fraction = f64::from(bits & 0x3ff);
    let magnitude = match i32::from(bits >> 10 & 0x1f) {
        0 => fraction * 2_f64.powi(-24),
        0x1f if fraction == 0.0 => f64::INFINITY,
        0x1f => f64::NAN,
        exponent => (1024.0 + fraction) * 2_f64.powi(exponent - 25),
    };
    if bits >> 15 == 0 { magnitude } else { -magnitude }
}

impl Conversion {
    /// Reads what follows a percent sign.
    fn parse<'a>(text: &mut &[u8], source: &mut impl Source<'a>) -> Option<Self> {
        let flags = String::from_utf8_lossy(take_all(text, b"-+ #0")).into();
        let width = take_number(text, source)?;
        let precision = if take(text, b'.') { take_number(text, source)? } else { -1 };
        let elements = if take(text, b'v') { take_number(text, source)?.max(1) } else { 1 };
        let bits = match take_all(text, b"hljztL") {
            b"hh" => 8,
            b"h" => 16,
            b"" | b"hl" => 32,
            _ => 64,
        };
        let letter = *text.split_off_first()?;
        Some(Self { flags, width, precision, elements: elements as usize, bits, letter })
    }

    fn print<'a>(&self, source: &mut impl Source<'a>, output: &mut Vec<u8>) -> Option<()> {
        match self.letter {
            b'%' => output.push(b'%'),
            b's' => {
                let text = before_nul(source.text()?);
                let length =
                    usize::try_from(self.precision).map_or(text.len(), |it| it.min(text.len()));
                self.pad(&text[..length], output);
            }
            b'c' => self.pad(source.value()?.get(..1)?, output),
            b'p' => self.pad(format!("{:#x}", word(source.value()?)).as_bytes(), output),
            letter if b"diouxXaAeEfFgG".contains(&letter) => {
                let bytes = source.value()?;
                // A vector of three has the room of four.
                let size = bytes.len() / self.elements.next_power_of_two();
                let elements = [1, 2, 4, 8].contains(&size).then(|| bytes.chunks(size))?;
                for (index, element) in elements.take(self.elements).enumerate() {
                    output.extend((index > 0).then_some(b','));
                    self.print_number(word(element), 8 * size as u32, output)?;
                }
            }
            _ => return None,
        }
        Some(())
    }

    fn pad(&self, text: &[u8], output: &mut Vec<u8>) {
        let padding = (self.width.unsigned_abs() as usize).saturating_sub(text.len());
        let before = if self.width < 0 || self.flags.contains('-') { 0 } else { padding };
        let spaces = |count| std::iter::repeat_n(b' ', count);
        output.extend(spaces(before).chain(text.iter().copied()).chain(spaces(padding - before)));
    }

    fn print_number(&self, value: u64, bits: u32, output: &mut Vec<u8>) -> Option<()> {
        let &Self { ref flags, width, precision, letter, .. } = self;
        let unused = u64::BITS - bits.min(self.bits);
        let integer = match letter {
            b'd' | b'i' => Some((value << unused).cast_signed() >> unused),
            b'o' | b'u' | b'x' | b'X' => Some((value << unused >> unused).cast_signed()),
            _ => None,
        };
        let real = match bits {
            16 => half(value as u16),
            32 => f32::from_bits(value as u32).into(),
            _ => f64::from_bits(value),
        };
        let length = if integer.is_some() { "ll" } else { "" };
        let format = CString::new(format!("%{flags}*.*{length}{}", char::from(letter))).ok()?;
        let mut text = [0_u8; 2 * LONGEST as usize];
        let (to, room, format) = (text.as_mut_ptr().cast(), text.len(), format.as_ptr());
        // SAFETY: the format has one conversion, which takes two `int`s and the type that it is given.
        let written = unsafe {
            match integer {
                Some(integer) => libc::snprintf(to, room, format, width, precision, integer),
                None => libc::snprintf(to, room, format, width, precision, real),
            }
        };
        output.extend(text.get(..usize::try_from(written).ok()?)?);
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl<'a> Source<'a> for &[&'a [u8]] {
        fn value(&mut self) -> Option<&'a [u8]> {
            self.split_off_first().copied()
        }

        fn text(&mut self) -> Option<&'a [u8]> {
            self.value()
        }
    }

    fn printed(text: &str, mut arguments: &[&[u8]]) -> String {
        let mut output = Vec::new();
        format(text.as_bytes(), &mut arguments, &mut output);
        String::from_utf8(output).unwrap()
    }

    #[test]
    fn a_number_has_the_size_of_its_modifier_or_of_its_bytes() {
        let ones: &[u8] = &[0xff; 8];
        assert_eq!(
            printed("%hhu %hx %u %d %lu", &[ones; 5]),
            "255 ffff 4294967295 -1 18446744073709551615"
        );
        assert_eq!(printed("%ld %lx", &[&ones[..4]; 2]), "-1 ffffffff");
        assert_eq!(printed("%.1v2hf", &[&[0, 0x3c, 0, 0xc1]]), "1.0,-2.5");
        assert_eq!(
            printed("%*s|%.*s|", &[&(-3_i32).to_le_bytes(), b"a\0z", &[1], b"bc"]),
            "a  |b|"
        );
    }

    #[test]
    fn what_makes_no_sense_stays_text() {
        assert_eq!(printed("%n %v3d %d %5s 100%", &[&[1, 2, 3], &[]]), "%n %v3d %d %5s 100%");
        assert_eq!(printed("%99999999999999999999d", &[&[7]]).len(), LONGEST as usize);
        assert_eq!(printed("%.9999f", &[&f64::MAX.to_le_bytes()]).len(), 310 + LONGEST as usize);
    }
}
