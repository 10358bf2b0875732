//! Measures both operators at once, each in a process of its own, as a process can have only one cluster of real nodes.

use std::env;
use std::process::{Child, Command, Stdio};

use anyhow::{Result, ensure};

use crate::report::{Figure, Report};

/// Tells a process what to measure, as in `goodput:peer`.
const TASK: &str = "BENCH_TASK";

/// The load, and whether it is the peer's turn, if this process was started by [`compare`].
pub fn task() -> Option<(String, bool)> {
    let task = env::var(TASK).ok()?;
    task.split_once(':').map(|(load, side)| (load.to_owned(), side == "peer"))
}

pub fn hand_back(figures: &[Figure]) -> Result<()> {
    Ok(serde_json::to_writer(std::io::stdout(), figures)?)
}

pub fn compare(load: &str, heading: &str, has_peer: bool, report: &mut Report) -> Result<()> {
    let start = |side: &str| {
        let mut command = Command::new(env::current_exe()?);
        command.args(env::args_os().skip(1)).env(TASK, format!("{load}:{side}")).stdout(Stdio::piped()).spawn()
    };
    let figures = |child: Child| -> Result<Vec<Figure>> {
        let output = child.wait_with_output()?;
        ensure!(output.status.success(), "a measurement ended with {}", output.status);
        Ok(serde_json::from_slice(&output.stdout)?)
    };
    let (ours, peer) = (start("ours")?, has_peer.then(|| start("peer")).transpose()?);
    let (ours, peer) = (figures(ours), peer.map(figures).transpose());
    report.section(heading, &ours?, &peer?.unwrap_or_default());
    Ok(())
}
