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

    /// The same for a server that must not be starved by containers. Linux shares the cores out by session, and each
    /// container has its own. `unshare` stays in the janitor's group, and takes the server with it.
    pub fn favoured_command(&self, program: impl AsRef<Path>) -> Command {
        let script = r#"echo -10 > /proc/self/autogroup; exec nice -n -10 "$@""#;
        let mut command = self.command("unshare");
        command.args(["--kill-child", "setsid", "sh", "-c", script, "sh"]).arg(program.as_ref());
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
    use std::io::{BufRead, BufReader};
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

    #[test]
    fn a_favoured_server_ends_with_the_cluster_although_it_has_left_the_group() -> Result<()> {
        let host = Host::new()?;
        let mut command = host.favoured_command("sh");
        let mut child = command.args(["-c", "echo up; exec sleep 600"]).stdout(Stdio::piped()).spawn()?;
        let mut output = BufReader::new(child.stdout.take().context("no pipe")?).lines();
        assert_eq!(output.next().transpose()?.as_deref(), Some("up"));

        host.clean_up();
        let ended = std::thread::spawn(move || output.count());
        wait::until_true("the server to close its output", || Ok(ended.is_finished()))?;
        assert!(!child.wait()?.success());
        Ok(())
    }
}
