//! Completion. For `kubectl appwrapper <TAB>`, kubectl runs a program of a fixed name, which is a link to this one.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches};

use super::arguments::Arguments;
use super::connection::Connection;
use super::output;
use super::session::Session;
use crate::api::meta::Meta;
use crate::model::request::Selection;
use crate::model::resource::appwrappers;

const HELPER: &str = "kubectl_complete-appwrapper";
/// The last line of an answer tells the shell whether to offer file names.
const FILES: &str = ":0";
const NO_FILES: &str = ":4";

pub(super) fn script(shell: clap_complete::Shell) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "kubectl-appwrapper", &mut script);
    output::print(&String::from_utf8_lossy(&script))?;
    Ok(ExitCode::SUCCESS)
}

/// The words typed so far, if this process is kubectl's completion helper.
pub(super) fn words() -> Option<Vec<String>> {
    let mut arguments = std::env::args_os();
    let is_helper = Path::new(&arguments.next()?).file_stem()? == HELPER;
    is_helper.then(|| arguments.map(|word| word.to_string_lossy().into_owned()).collect())
}

pub(super) async fn suggest(words: &[String]) -> Result<ExitCode> {
    let (typed, before) = words.split_last().map_or(("", words), |(typed, before)| (typed, before));
    let mut root = Arguments::command();
    root.build();
    let command = before.iter().find_map(|word| root.find_subcommand(word)).unwrap_or(&root);
    let candidates: Vec<String> = if typed.starts_with('-') {
        command.get_arguments().filter_map(|flag| Some(format!("--{}", flag.get_long()?))).collect()
    } else if command.has_subcommands() {
        command.get_subcommands().filter(|it| !it.is_hide_set()).map(|command| command.get_name().to_owned()).collect()
    } else if command.get_positionals().any(|argument| argument.get_id() == "name") {
        names(before).await.unwrap_or_default()
    } else {
        Vec::new()
    };
    let wants_file = before.last().is_some_and(|flag| flag.starts_with('-')) && candidates.is_empty();
    let lines: String =
        candidates.iter().filter(|word| word.starts_with(typed)).map(|word| word.clone() + "\n").collect();
    output::print(&format!("{lines}{}\n", if wants_file { FILES } else { NO_FILES }))?;
    Ok(ExitCode::SUCCESS)
}

async fn names(before: &[String]) -> Result<Vec<String>> {
    let line = std::iter::once(HELPER).chain(before.iter().map(String::as_str)).chain(["any-name"]);
    let session =
        Session::open(&Connection::from_arg_matches(&Arguments::command().try_get_matches_from(line)?)?).await?;
    let all = Selection::labelled(&session.namespace, "");
    Ok(session.cluster.list(&appwrappers(), &all, |json| Ok(Meta::read(json)?.name)).await?)
}
