//! One variable's value, and the ways of reading it.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use crate::BadSetting;

pub(crate) struct Variable {
    pub(crate) name: String,
    pub(crate) value: OsString,
}

type Parsed<T> = Result<Option<T>, BadSetting>;

impl Variable {
    pub(crate) fn read(name: &str) -> Self {
        Self { name: name.into(), value: std::env::var_os(name).unwrap_or_default() }
    }

    /// The value without the space around it, unless it is blank.
    pub(crate) fn trimmed(&self) -> Option<OsString> {
        Some(self.value.as_bytes().trim_ascii())
            .filter(|bytes| !bytes.is_empty())
            .map(|bytes| OsString::from_vec(bytes.into()))
    }

    /// Gives the value to `parse` in lower case.
    pub(crate) fn parse<T>(
        &self,
        accepted: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Parsed<T> {
        let text = self.trimmed().map(|text| text.to_string_lossy().to_ascii_lowercase());
        text.map(|text| parse(&text).ok_or_else(|| self.refuse(accepted))).transpose()
    }

    pub(crate) fn number(&self, min: usize, max: usize) -> Parsed<usize> {
        self.parse(&format!("a whole number from {min} to {max}"), |text| {
            whole(text).filter(|it| (min..=max).contains(it))
        })
    }

    pub(crate) fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Parsed<T> {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        self.parse(&format!("one of {}", names.join(", ")), |text| {
            choices
                .iter()
                .find(|(name, _)| *name == text.replace(['-', ' '], "_"))
                .map(|(_, choice)| *choice)
        })
    }

    pub(crate) fn switch(&self) -> Parsed<bool> {
        let [on, off] = [true, false];
        self.choice(&[
            ("1", on),
            ("0", off),
            ("true", on),
            ("false", off),
            ("yes", on),
            ("no", off),
            ("on", on),
            ("off", off),
        ])
    }

    /// A number with no unit is in KiB, as it is for `OMP_STACKSIZE`.
    pub(crate) fn size(&self) -> Parsed<usize> {
        self.parse("a size such as 4096B, 64M or 1.5 GiB, up to 1 TiB", |text| {
            let (number, unit) = text.split_at(
                text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()),
            );
            let power = match unit.trim_start() {
                "b" | "byte" | "bytes" => 0,
                "" | "k" | "kb" | "kib" => 1,
                "m" | "mb" | "mib" => 2,
                "g" | "gb" | "gib" => 3,
                "t" | "tb" | "tib" => 4,
                _ => return None,
            };
            let bytes = number.parse::<f64>().ok()? * 1024_f64.powi(power);
            (bytes <= 1024_f64.powi(4)).then_some(bytes.ceil() as usize)
        })
    }

    /// Numbers below `end`, in ascending order and without repeats.
    pub(crate) fn list(&self, end: usize) -> Parsed<Vec<usize>> {
        let accepted =
            format!("a list such as 0,2-3 of numbers below OFFLOAD_EMUL_NUM, which is {end}");
        self.parse(&accepted, |text| {
            let (mut numbers, text) =
                (Vec::new(), text.split('-').map(str::trim).collect::<Vec<_>>().join("-"));
            for item in text.split([',', ';', ' ']).filter(|item| !item.is_empty()) {
                let (first, last) = item.split_once('-').unwrap_or((item, item));
                let (first, last) = (whole(first)?, whole(last)?);
                numbers.extend((first <= last && last < end).then_some(first..=last)?);
            }
            numbers.sort_unstable();
            numbers.dedup();
            Some(numbers).filter(|numbers| !numbers.is_empty())
        })
    }

    pub(crate) fn command(&self) -> Result<Vec<OsString>, BadSetting> {
        let words = shlex::bytes::split(self.value.as_bytes().trim_ascii());
        let words = words
            .ok_or_else(|| self.refuse("a command with balanced quotes, such as `valgrind -q`"))?;
        Ok(words.into_iter().map(OsString::from_vec).collect())
    }

    pub(crate) fn refuse(&self, accepted: &str) -> BadSetting {
        BadSetting {
            variable: self.name.clone(),
            value: self.value.to_string_lossy().into(),
            accepted: accepted.into(),
        }
    }
}

fn whole(text: &str) -> Option<usize> {
    let (digits, radix) = text.strip_prefix("0x").map_or((text, 10), |digits| (digits, 16));
    usize::from_str_radix(digits, radix).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variable(value: &str) -> Variable {
        Variable { name: "NAME".into(), value: value.into() }
    }

    #[test]
    fn numbers_are_read_as_people_write_them() {
        for text in ["10", " 10 ", "10\r\n", "+10", "010", "0xA", "0Xa"] {
            assert_eq!(variable(text).number(0, 128), Ok(Some(10)), "{text:?}");
        }
        assert_eq!(variable("  ").number(0, 128), Ok(None));
    }

    #[test]
    fn a_bad_number_is_named_with_the_accepted_ones() {
        for text in ["two", "-1", "129", "1.5", "0x", "99999999999999999999999"] {
            assert_eq!(
                variable(text).number(0, 128).unwrap_err().to_string(),
                format!("NAME is \"{text}\"; set it to a whole number from 0 to 128"),
            );
        }
    }

    #[test]
    fn sizes_take_any_usual_unit() {
        for text in
            ["512M", " 512 mb ", "512MiB", "0.5g", ".5 GiB", "524288", "524288k", "536870912 B"]
        {
            assert_eq!(variable(text).size(), Ok(Some(512 << 20)), "{text:?}");
        }
        for text in ["M", "-1M", "1,5G", "64Q", "2T", "1e9", "1..5M"] {
            assert!(variable(text).size().unwrap_err().to_string().contains("such as"), "{text:?}");
        }
    }

    #[test]
    fn choices_ignore_case_and_list_themselves() {
        let choices = [("on_start", 1), ("on_offload", 2)];
        assert_eq!(variable(" On-Start ").choice(&choices), Ok(Some(1)));
        assert!(
            variable("later")
                .choice(&choices)
                .unwrap_err()
                .to_string()
                .ends_with("one of on_start, on_offload")
        );
        assert_eq!(
            ["TRUE", "off"].map(|text| variable(text).switch()),
            [Ok(Some(true)), Ok(Some(false))]
        );
    }

    #[test]
    fn lists_take_ranges_and_any_separator() {
        for text in ["0,2,3", "3, 0 ,2,", "0 2-3", "0;2 - 3;3"] {
            assert_eq!(variable(text).list(4), Ok(Some(vec![0, 2, 3])), "{text:?}");
        }
        for text in ["4", "3-2", "-1", "0-99999999999", ",", "all"] {
            assert!(variable(text).list(4).is_err(), "{text:?}");
        }
    }

    #[test]
    fn commands_are_split_like_a_shell_but_never_expanded() {
        let words = variable(" gdb  -ex 'break main' $HOME;\r\n").command().unwrap();
        assert_eq!(words, ["gdb", "-ex", "break main", "$HOME;"]);
        assert!(variable("").command().unwrap().is_empty());
        assert!(variable("gdb 'x").command().unwrap_err().to_string().contains("balanced quotes"));
    }
}
