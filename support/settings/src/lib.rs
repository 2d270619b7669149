//! The environment variables that Offlane reads, parsed in one place.
//!
//! Space around a value is ignored, and a blank value is the same as none. A bad value is an error
//! that names the variable, the value and what would be accepted; it never becomes the default.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

/// The most engines that `OFFLOAD_EMUL_NUM` may ask for.
pub const MAX_ENGINES: usize = 128;

/// An environment variable holds a value that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{variable} is {value:?}; set it to {accepted}")]
pub struct BadSetting {
    variable: &'static str,
    value: String,
    accepted: String,
}

/// `OFFLOAD_EMUL_NUM`: how many engines there are. One by default.
pub fn engine_count() -> Result<usize, BadSetting> {
    Variable::read("OFFLOAD_EMUL_NUM").number(MAX_ENGINES).map(|count| count.unwrap_or(1))
}

/// `OFFLOAD_EMUL_RUN`: the command that device processes run under, split as a shell would.
pub fn device_wrapper() -> Result<Vec<OsString>, BadSetting> {
    Variable::read("OFFLOAD_EMUL_RUN").command()
}

struct Variable {
    name: &'static str,
    value: OsString,
}

impl Variable {
    fn read(name: &'static str) -> Self {
        Self { name, value: std::env::var_os(name).unwrap_or_default() }
    }

    fn number(&self, max: usize) -> Result<Option<usize>, BadSetting> {
        let text = self.value.to_string_lossy().trim().to_ascii_lowercase();
        let (digits, radix) = text.strip_prefix("0x").map_or((&*text, 10), |digits| (digits, 16));
        match usize::from_str_radix(digits, radix) {
            _ if text.is_empty() => Ok(None),
            Ok(number) if number <= max => Ok(Some(number)),
            _ => Err(self.refuse(format!("a whole number from 0 to {max}"))),
        }
    }

    fn command(&self) -> Result<Vec<OsString>, BadSetting> {
        let words = shlex::bytes::split(self.value.as_bytes().trim_ascii()).ok_or_else(|| {
            self.refuse("a command with balanced quotes, such as `valgrind -q`".into())
        })?;
        Ok(words.into_iter().map(OsString::from_vec).collect())
    }

    fn refuse(&self, accepted: String) -> BadSetting {
        BadSetting { variable: self.name, value: self.value.to_string_lossy().into(), accepted }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variable(value: &str) -> Variable {
        Variable { name: "NAME", value: value.into() }
    }

    #[test]
    fn numbers_are_read_as_people_write_them() {
        for text in ["10", " 10 ", "10\r\n", "+10", "010", "0xA", "0Xa"] {
            assert_eq!(variable(text).number(128), Ok(Some(10)), "{text:?}");
        }
        assert_eq!(variable("  ").number(128), Ok(None));
    }

    #[test]
    fn a_bad_number_is_named_with_the_accepted_ones() {
        for text in ["two", "-1", "129", "1.5", "0x", "99999999999999999999999"] {
            assert_eq!(
                variable(text).number(128).unwrap_err().to_string(),
                format!("NAME is \"{text}\"; set it to a whole number from 0 to 128"),
            );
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
