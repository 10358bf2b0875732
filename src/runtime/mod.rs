//! The process around the controller: flags, configuration, logs, leadership, certificates and servers.

mod agents;
mod certificates;
mod client;
mod config_map;
mod election;
mod flags;
mod http;
mod logging;
mod reload;
mod replica;
mod uninstall;

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::{error, info};

use flags::{Command, Flags};

/// The work is waiting on the network, and each thread costs an allocator arena.
const WORKER_THREADS: usize = 2;

/// Runs `appwrapper-operator` with the arguments of this process.
pub fn operator_main() -> ExitCode {
    let flags = Flags::parse();
    logging::init(&flags.logging);
    match run(&flags) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(flags: &Flags) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(WORKER_THREADS).enable_all().build()?;
    runtime.block_on(async {
        let stop = cancel_on_signal()?;
        let client = client::connect(flags).await?;
        match &flags.command {
            None => replica::run(flags, client, stop).await,
            Some(Command::Uninstall { deployment }) => stop
                .run_until_cancelled(uninstall::run(client, &flags.config, deployment))
                .await
                .context("interrupted; run the uninstall again to finish it")?,
        }
    })
}

fn cancel_on_signal() -> Result<CancellationToken> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let stop = CancellationToken::new();
    let trigger = stop.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        info!("shutting down");
        trigger.cancel();
    });
    Ok(stop)
}
