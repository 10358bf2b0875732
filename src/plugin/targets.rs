//! The AppWrappers that a command acts on: one by name, or all with some labels.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Args;

use super::output::{ClosedPipe, describe, remark, say};
use super::session::{self, Name, Session};
use crate::api::appwrapper::AppWrapper;

/// For commands that only read, where all is the default.
#[derive(Args)]
pub(super) struct Scope {
    /// Look in every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Only those with these labels
    #[arg(short = 'l', long, value_name = "LABELS", default_value = "", hide_default_value = true)]
    pub selector: String,
}

impl Scope {
    /// Empty for all.
    pub fn namespace<'a>(&self, session: &'a Session) -> &'a str {
        if self.all_namespaces { "" } else { &session.namespace }
    }
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub(super) struct Targets {
    /// The AppWrapper's name
    #[arg(value_parser = session::name)]
    pub name: Option<String>,
    /// All with these labels, in place of a name
    #[arg(short = 'l', long, value_name = "LABELS", value_parser = labels)]
    pub selector: Option<String>,
}

/// An unset shell variable must not select everything.
fn labels(text: &str) -> Result<String, &'static str> {
    (!text.trim().is_empty()).then(|| text.to_owned()).ok_or("expected labels, such as sweep=a")
}

pub(super) enum Outcome {
    /// Completes a sentence that starts with the name.
    Done(&'static str),
    /// The command makes no sense in its state. Among several, it is passed over.
    Unfit(String),
}

impl Targets {
    /// At least one.
    pub async fn read(&self, session: &Session) -> Result<Vec<AppWrapper>> {
        if let Some(name) = self.name.clone() {
            return Ok(vec![session.appwrapper(&Name { name }).await?]);
        }
        let (namespace, labels) = (&session.namespace, self.selector.as_deref().unwrap_or_default());
        let listed = session.appwrappers(namespace, labels).await?;
        ensure!(!listed.is_empty(), "no AppWrapper in namespace {namespace} has the labels {labels}");
        Ok(listed)
    }

    /// An error with one does not keep `act` from the others.
    pub async fn each(&self, session: &Session, act: impl AsyncFn(&AppWrapper) -> Result<Outcome>) -> Result<ExitCode> {
        let mut code = ExitCode::SUCCESS;
        for appwrapper in self.read(session).await? {
            let name = &appwrapper.metadata.name;
            let place =
                session.cluster_of(&appwrapper).await.map(|it| format!(", on cluster {it},")).unwrap_or_default();
            let said = act(&appwrapper).await.and_then(|outcome| match outcome {
                Outcome::Done(words) => say(&format!("{name}{place} {words}")),
                Outcome::Unfit(words) if self.name.is_some() => anyhow::bail!("{name} {words}"),
                Outcome::Unfit(words) => say(&format!("{name} is passed over, as it {words}")),
            });
            match said {
                Err(error) if error.is::<ClosedPipe>() => return Err(error),
                Err(error) => {
                    remark("error: ", &describe(&error));
                    code = ExitCode::FAILURE;
                }
                Ok(()) => {}
            }
        }
        Ok(code)
    }
}

pub(super) fn has_ended(appwrapper: &AppWrapper) -> Outcome {
    let (name, phase) = (&appwrapper.metadata.name, appwrapper.status.phase.name());
    Outcome::Unfit(format!("has {phase}; `kubectl appwrapper rerun {name}` runs it again"))
}
