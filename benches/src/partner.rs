//! A partner: a second process of this program, which runs a contestant or the far end of a rival.
//! It sleeps between batches, so it disturbs no other measurement.

use std::io::{Read, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, Result};

/// Makes this program run as a partner. The words after the flag name its role.
pub(crate) const FLAG: &str = "--partner";

/// It ends when this is dropped, or when the benchmark dies and its input closes.
pub(crate) struct Partner {
    child: Child,
    input: Option<ChildStdin>,
    output: ChildStdout,
}

impl Partner {
    pub(crate) fn command(role: &[&str]) -> Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(FLAG).args(role);
        Ok(command)
    }

    pub(crate) fn start(role: &[&str]) -> Result<Self> {
        Self::spawn(&mut Self::command(role)?)
    }

    pub(crate) fn spawn(command: &mut Command) -> Result<Self> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        Ok(Self {
            input: child.stdin.take(),
            output: child.stdout.take().context("no pipe")?,
            child,
        })
    }

    /// Its output and its input, for a role with a protocol of its own.
    pub(crate) fn pipes(&mut self) -> Result<(&mut ChildStdout, &mut ChildStdin)> {
        Ok((&mut self.output, self.input.as_mut().context("no pipe")?))
    }

    /// The most memory that it has had.
    pub(crate) fn peak_mebibytes(&self) -> Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let peak = status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1);
        Ok(peak.context("the kernel keeps no peak")?.parse::<f64>()? / 1024.0)
    }

    /// Sends `number`, and waits until it has been echoed.
    pub(crate) fn tell(&mut self, number: usize) -> Result<()> {
        self.input.as_mut().context("no pipe")?.write_all(&number.to_ne_bytes())?;
        Ok(self.output.read_exact(&mut [0; 8])?)
    }
}

impl Drop for Partner {
    fn drop(&mut self) {
        self.input = None;
        let _ = self.child.wait();
    }
}

/// The partner's side: echoes each number, and then does `work` with it.
pub(crate) fn serve_batches(mut work: impl FnMut(usize) -> Result<()>) -> Result<()> {
    let (input, output, mut number) = (std::io::stdin(), std::io::stdout(), [0; 8]);
    while rustix::io::read(&input, &mut number)? == number.len() {
        rustix::io::write(&output, &number)?;
        work(usize::from_ne_bytes(number))?;
    }
    Ok(())
}
