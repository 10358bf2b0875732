//! What a cluster takes from the machine: a folder, processes and loopback ports.

mod certificate;
mod janitor;
pub mod loopback;
pub mod network;
mod process;
pub mod relay;

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result};
pub use certificate::Certificate;
use janitor::Janitor;
pub use process::Process;

use crate::background::Tasks;

pub struct Host {
    pub tasks: Tasks,
    folder: PathBuf,
    logs: PathBuf,
    janitor: Janitor,
}

impl Host {
    pub fn new() -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("appwrapper-sandbox-").tempdir()?;
        // It holds the cluster's credentials.
        fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        let janitor = Janitor::start(folder.path())?;
        let folder = folder.keep();
        let logs = match env::var_os("SANDBOX_LOGS") {
            Some(kept) => std::path::absolute(kept)?.join(folder.file_name().unwrap_or_default()),
            None => folder.join("logs"),
        };
        fs::create_dir_all(&logs)?;
        Ok(Self { tasks: Tasks::default(), folder, logs, janitor })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn logs(&self) -> &Path {
        &self.logs
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap_or(&self.folder))?;
        fs::write(&path, contents).with_context(|| format!("writing {}", path.display()))?;
        Ok(path)
    }

    /// A command that cannot outlive the cluster, and sees none of the user's settings or credentials.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.process_group(self.janitor.process_group()).env_clear();
        command.env("HOME", &self.folder).env("TMPDIR", &self.folder);
        command.envs(env::var_os("PATH").map(|path| ("PATH", path)));
        // Go programs then spend less of the machine on collecting garbage.
        command.env("GOGC", "400");
        command
    }

    /// Starts a server whose output is appended to `<name>.log`.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Result<Process> {
        Process::spawn(name, command.stdin(Stdio::null()), self.logs.join(format!("{name}.log")))
    }

    /// The same for one that ends when its standard input closes.
    pub fn spawn_with_input(&self, name: &str, command: &mut Command) -> Result<Process> {
        Process::spawn(name, command.stdin(Stdio::piped()), self.logs.join(format!("{name}.log")))
    }

    /// Ends every task and process, and removes the folder.
    pub fn clean_up(&self) {
        self.tasks.cancel();
        self.janitor.clean_up();
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.clean_up();
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;
    use crate::wait;

    #[test]
    fn the_janitor_needs_nothing_but_its_pipe_to_close() -> Result<()> {
        const SIGKILL: i32 = 9;
        let host = Host::new()?;
        let frozen = host.spawn("sleep", host.command("sleep").arg("600"))?;
        frozen.signal("STOP")?;

        host.janitor.clean_up();
        let status = wait::until("the process to be killed", || Ok(frozen.exit_status()))?;
        assert_eq!(status.signal(), Some(SIGKILL));
        assert!(!host.folder.exists());
        Ok(())
    }
}
