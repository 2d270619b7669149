//! Signals by name.

use std::fmt;

/// A signal. It displays as its name, such as `SIGSEGV`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signal(i32);

macro_rules! names {
    ($($name:ident)*) => { &[$((libc::$name, stringify!($name))),*] };
}

const NAMES: &[(i32, &str)] = names! {
    SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV SIGUSR2
    SIGPIPE SIGALRM SIGTERM SIGSTKFLT SIGCHLD SIGCONT SIGSTOP SIGTSTP SIGTTIN SIGTTOU SIGURG SIGXCPU
    SIGXFSZ SIGVTALRM SIGPROF SIGWINCH SIGIO SIGPWR SIGSYS
};

impl Signal {
    /// The signal with this number.
    pub const fn new(number: i32) -> Self {
        Self(number)
    }

    /// The number, as in `kill -l`.
    pub const fn number(self) -> i32 {
        self.0
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match NAMES.iter().find(|(number, _)| *number == self.0) {
            Some((_, name)) => f.write_str(name),
            None => write!(f, "signal {}", self.0),
        }
    }
}

#[test]
fn names_agree_with_the_shell() {
    for number in (1..32).filter(|number| ![libc::SIGSTKFLT, libc::SIGIO].contains(number)) {
        let mut shell = std::process::Command::new("sh");
        let name = shell.args(["-c", &format!("kill -l {number}")]).output().unwrap().stdout;
        assert_eq!(
            Signal(number).to_string(),
            format!("SIG{}", String::from_utf8_lossy(&name).trim())
        );
    }
    assert_eq!(Signal(40).to_string(), "signal 40");
}
