//! `appwrapper-agent`: the first process of a supervised container. It observes and obeys, and decides nothing.

mod api_server;
mod ends;
mod keeper;
mod link;
mod output;
mod processes;
mod ranks;
mod stacks;
mod stand_in;
mod state;
mod supervisor;
mod witnesses;

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Result, bail, ensure};

use crate::api::names::AGENT;
pub use stand_in::StandIn;

/// Runs `appwrapper-agent` with the arguments of this process.
pub fn agent_main() -> ExitCode {
    let arguments = Vec::from_iter(std::env::args_os().skip(1));
    run(&arguments).unwrap_or_else(|error| {
        eprintln!("{AGENT}: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(arguments: &[OsString]) -> Result<ExitCode> {
    match arguments {
        [verb, folder] if verb == "install" => install(Path::new(folder))?,
        [verb] if verb == "check" => {}
        [verb, command @ ..] if verb == "run" && !command.is_empty() => return Ok(supervisor::run(command)),
        [verb] if verb == "keep" => keeper::keep()?,
        _ => bail!("the operator puts this program into pods; it is not run by hand"),
    }
    Ok(ExitCode::SUCCESS)
}

/// The copy is tried here, so that a volume which forbids running it fails the init container and not the work.
fn install(folder: &Path) -> Result<()> {
    let (draft, copy) = (folder.join("draft"), folder.join("agent"));
    if !copy.exists() {
        let _ = fs::remove_file(&draft);
        fs::copy(std::env::current_exe()?, &draft)?;
        fs::set_permissions(&draft, PermissionsExt::from_mode(0o555))?;
        fs::rename(&draft, &copy)?;
    }
    ensure!(Command::new(copy).arg("check").status()?.success(), "its copy does not run");
    Ok(())
}
