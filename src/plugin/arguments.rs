//! The command line.

use clap::{Parser, Subcommand};

use super::connection::Connection;
use super::targets::Targets;
use super::{claims, exec, history, list, logs, nodes, output, report, rerun, status, update, validate, wait, wrap};

/// Wrap, run and explain AppWrappers
#[derive(Parser)]
#[command(name = "kubectl-appwrapper", bin_name = "kubectl appwrapper", version, after_help = EXAMPLE)]
pub(super) struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub connection: Connection,
}

const EXAMPLE: &str = "From a plain Job to its outcome:
  kubectl appwrapper wrap -f job.yaml --queue my-queue | kubectl apply -f -
  kubectl appwrapper wait my-job
  kubectl appwrapper status my-job";

#[derive(Subcommand)]
pub(super) enum Command {
    /// Print an AppWrapper around the given resources; needs no cluster
    Wrap(Box<wrap::Options>),
    /// Check AppWrapper manifests as the webhook would
    Validate(validate::Options),
    /// Show what an AppWrapper is doing, why, and what happens next
    Status(status::Options),
    /// List AppWrappers
    List(list::Options),
    /// List the jobs that have ended, deleted ones too
    History(history::Options),
    /// Show where the GPU time went
    Report(report::Options),
    /// Print the logs of all of an AppWrapper's pods
    Logs(logs::Options),
    /// Run a command in the pod of one rank
    Exec(exec::Options),
    /// Report an AppWrapper's progress until it ends
    Wait(wait::Options),
    /// Stop an AppWrapper and free its quota; no retry is charged
    Suspend(Targets),
    /// Let a suspended AppWrapper run again
    Resume(Targets),
    /// Reset an AppWrapper now; it keeps its quota and its retries
    Restart(Targets),
    /// Change what an AppWrapper runs, and restart it for free
    Update(update::Options),
    /// End an AppWrapper, and keep its record, logs and claims
    Cancel(Targets),
    /// Submit a copy of an AppWrapper that has ended
    Rerun(rerun::Options),
    /// List the volume claims that deleted AppWrappers have left
    Claims(claims::Options),
    /// Show unhealthy nodes and who runs on them, or flag or clear one
    Nodes(nodes::Options),
    /// Check the operator's install, and say how to mend it
    Doctor(output::Output),
    /// Print a shell's completion script for kubectl-appwrapper
    Completion { shell: clap_complete::Shell },
    /// Print the current OIDC token, for this program's own client
    #[command(hide = true)]
    OidcToken,
}

#[test]
fn the_page_on_commands_is_current() {
    fn describe(command: &mut clap::Command, page: &mut String) {
        let (name, help) = (command.get_bin_name().unwrap_or_default().to_owned(), command.render_help().to_string());
        // Every command has the same flags for the connection.
        let own = help.split("\nConnection:").next().filter(|_| page.contains("Connection:")).unwrap_or(&help);
        *page += &format!("\n## {name}\n\n```text\n{own}```\n");
        command.get_subcommands_mut().filter(|it| it.get_name() != "help").for_each(|it| describe(it, page));
    }
    let mut page = "# Commands\n\n<!-- Generated from src/plugin. Do not edit. -->\n".to_owned();
    let mut plugin = <Arguments as clap::CommandFactory>::command();
    plugin.build();
    describe(&mut plugin, &mut page);
    crate::util::generated::assert_current("site/src/reference/commands.md", &page);
}
