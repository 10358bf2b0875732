//! A server process and its log.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::background::Lock;
use crate::wait;

const LOG_LINES_IN_ERRORS: usize = 25;

/// Killed when dropped.
pub struct Process {
    name: String,
    child: Lock<Child>,
    log: PathBuf,
}

impl Process {
    pub(super) fn spawn(name: &str, command: &mut Command, log: PathBuf) -> Result<Self> {
        let output = File::options().create(true).append(true).open(&log)?;
        command.stdout(output.try_clone()?).stderr(output);
        let child = command.spawn().with_context(|| format!("starting {}", command.get_program().display()))?;
        Ok(Self { name: name.to_owned(), child: Lock::new(child), log })
    }

    pub fn pid(&self) -> u32 {
        self.child.lock().id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().ok().flatten()
    }

    /// Goes through the shell, since the standard library can only kill.
    pub fn signal(&self, name: &str) -> Result<()> {
        // Once it is reaped, its pid may be another's.
        ensure!(self.exit_status().is_none(), "{} has already exited", self.name);
        let kill = ["-c", r#"kill -s "$1" "$2""#, "sh", name, &self.pid().to_string()];
        ensure!(Command::new("sh").args(kill).status()?.success(), "could not send SIG{name} to {}", self.name);
        Ok(())
    }

    pub fn kill(&self) {
        let mut child = self.child.lock();
        let _ = child.kill();
        let _ = child.wait();
    }

    pub fn close_input_and_wait(&self) -> Result<()> {
        self.child.lock().wait()?;
        Ok(())
    }

    /// Waits for `reached`. If the process exits or time runs out first, the error quotes its log.
    pub fn wait_until(&self, state: &str, mut reached: impl FnMut() -> bool) -> Result<()> {
        let outcome = wait::until_true(&format!("{} to be {state}", self.name), || match self.exit_status() {
            Some(status) => bail!("{} ended ({status}) before it was {state}", self.name),
            None => Ok(reached()),
        });
        outcome.map_err(|error| {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            anyhow!("{error}; its log ends:\n{}", lines[lines.len().saturating_sub(LOG_LINES_IN_ERRORS)..].join("\n"))
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
