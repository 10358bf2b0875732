//! `kubectl appwrapper`. Each command gathers one value with the operator's own code, then renders it.

mod arguments;
mod claims;
mod complete;
mod connection;
mod doctor;
mod dry_runs;
mod duration;
mod exec;
#[cfg(test)]
mod fuzz;
mod history;
mod input;
mod list;
mod logs;
mod node_verbs;
mod nodes;
mod output;
mod past_logs;
mod queues;
mod ranks;
mod report;
mod requests;
mod rerun;
mod session;
mod status;
mod suspend;
mod targets;
mod update;
mod validate;
mod wait;
mod why;
mod wrap;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use arguments::{Arguments, Command};
use session::Session;

/// What a shell reports for SIGPIPE. A cut-off `wait` or `validate` must not look like a success.
const CLOSED_PIPE: u8 = 141;

/// Runs `kubectl-appwrapper` with the arguments of this process.
pub fn plugin_main() -> ExitCode {
    start().unwrap_or_else(|error| {
        if error.is::<output::ClosedPipe>() {
            return CLOSED_PIPE.into();
        }
        output::remark("error: ", &output::describe(&error));
        ExitCode::FAILURE
    })
}

fn start() -> Result<ExitCode> {
    #[cfg(unix)]
    connection::drop_empty_proxy_exemptions()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    match complete::words() {
        Some(words) => runtime.block_on(complete::suggest(&words)),
        None => runtime.block_on(run(Arguments::parse())),
    }
}

async fn run(Arguments { command, connection }: Arguments) -> Result<ExitCode> {
    let session = || Session::open(&connection);
    match command {
        Command::Wrap(options) => wrap::run(&options, connection.namespace.as_deref()),
        Command::Validate(options) => {
            let session = if options.cluster { Some(session().await?) } else { None };
            validate::run(&options, connection.namespace.as_deref(), session.as_ref()).await
        }
        Command::Status(options) => status::run(&session().await?, &options).await,
        Command::List(options) => list::run(&session().await?, &options).await,
        Command::Report(options) => report::run(&session().await?, &options).await,
        Command::Logs(options) => logs::run(&session().await?, &options).await,
        Command::Wait(options) => wait::run(&session().await?, &options).await,
        Command::Suspend(targets) => suspend::run(&session().await?, &targets, true).await,
        Command::Resume(targets) => suspend::run(&session().await?, &targets, false).await,
        Command::Restart(targets) => requests::restart(&session().await?, &targets).await,
        Command::Cancel(targets) => requests::cancel(&session().await?, &targets).await,
        Command::Update(options) => update::run(&session().await?, &options).await,
        Command::Exec(options) => exec::run(&session().await?, &options).await,
        Command::History(options) => history::run(&session().await?, &options).await,
        Command::Rerun(options) => rerun::run(&session().await?, &options).await,
        Command::Claims(options) => claims::run(&session().await?, &options).await,
        Command::Nodes(options) => nodes::run(&session().await?, &options).await,
        Command::Doctor(output) => doctor::run(&session().await?, &output).await,
        Command::Completion { shell } => complete::script(shell),
        Command::OidcToken => connection.print_oidc_token().await,
    }
}
