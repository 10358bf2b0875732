//! `kubectl appwrapper`. Each command gathers one value with the operator's own code, then renders it.

mod arguments;
mod complete;
mod doctor;
#[cfg(test)]
mod fuzz;
mod input;
mod list;
mod logs;
mod nodes;
mod output;
mod session;
mod status;
mod suspend;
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
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime.map_err(Into::into).and_then(|runtime| match complete::words() {
        Some(words) => runtime.block_on(complete::suggest(&words)),
        None => runtime.block_on(run(Arguments::parse())),
    });
    outcome.unwrap_or_else(|error| {
        if error.is::<output::ClosedPipe>() {
            return CLOSED_PIPE.into();
        }
        output::remark("error: ", &output::describe(&error));
        ExitCode::FAILURE
    })
}

async fn run(Arguments { command, connection }: Arguments) -> Result<ExitCode> {
    let session = || Session::open(&connection);
    match command {
        Command::Wrap(options) => wrap::run(&options, connection.namespace.as_deref()),
        Command::Validate(options) => validate::run(&options, connection.namespace.as_deref()),
        Command::Status(options) => status::run(&session().await?, &options).await,
        Command::List(options) => list::run(&session().await?, &options).await,
        Command::Logs(options) => logs::run(&session().await?, &options).await,
        Command::Wait(options) => wait::run(&session().await?, &options).await,
        Command::Suspend(name) => suspend::run(&session().await?, &name, true).await,
        Command::Resume(name) => suspend::run(&session().await?, &name, false).await,
        Command::Nodes(output) => nodes::run(&session().await?, &output).await,
        Command::Doctor(output) => doctor::run(&session().await?, &output).await,
        Command::Completion { shell } => complete::script(shell),
    }
}
