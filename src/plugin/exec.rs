//! `exec`: finds a rank's pod, and leaves the rest to kubectl.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;

use super::ranks::Place;
use super::session::{Name, Session, label_of};
use crate::model::pods::pod::Pod;
use crate::model::request::Selection;
use crate::model::resource::pods;

#[derive(Args)]
pub(super) struct Options {
    #[command(flatten)]
    name: Name,
    /// The rank whose pod it is
    #[arg(long, value_name = "N", default_value_t = 0)]
    rank: u32,
    /// Pass standard input on
    #[arg(short = 'i', long)]
    stdin: bool,
    /// Standard input is a terminal
    #[arg(short, long)]
    tty: bool,
    /// The command and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

pub(super) async fn run(session: &Session, Options { name, rank, stdin, tty, command }: &Options) -> Result<ExitCode> {
    let appwrapper = session.appwrapper(name).await?;
    let worker = session.follow(&appwrapper).await?;
    let session = worker.as_ref().unwrap_or(session);

    let read = |json: &str| Ok((Pod::read(json)?, Place::of(json, &serde_json::from_str(json)?)?));
    let all =
        session.cluster.list(&pods(), &Selection::labelled(&session.namespace, &label_of(&appwrapper)), read).await?;
    let live = all.into_iter().filter(|(pod, place)| pod.live && pod.started && place.has_rank(&appwrapper, *rank));
    let (pod, _) = live.max_by_key(|(pod, _)| pod.created).with_context(|| {
        format!("{} is {}, and no pod that runs has rank {rank}", name.name, appwrapper.status.phase.name())
    })?;

    let mut kubectl = session.flags.kubectl();
    kubectl.args(["exec", "--namespace", &session.namespace, &pod.name]);
    kubectl.args(pod.agent().map(|agent| format!("--container={}", agent.container)));
    let ended = kubectl.args([format!("--stdin={stdin}"), format!("--tty={tty}")]).arg("--").args(command).status();
    let code = ended.context("cannot run kubectl")?.code().and_then(|code| u8::try_from(code).ok());
    Ok(code.map_or(ExitCode::FAILURE, ExitCode::from))
}
