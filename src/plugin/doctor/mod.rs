//! `doctor`: checks an install, and says how to mend each fault.

mod operator;
mod queues;
mod rights;
mod webhooks;

use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use super::output::{BAD, DOUBTFUL, GOOD, Output, PLAIN, Page};
use super::session::{Session, is_forbidden};
use crate::config::installed::Installed;

const REINSTALL: &str = "kubectl apply --server-side -k config/default (or your overlay, or helm upgrade)";

#[derive(Serialize)]
struct Report {
    checks: Vec<Check>,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    #[serde(flatten)]
    finding: Finding,
}

#[derive(Serialize)]
struct Finding {
    result: Level,
    found: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    mend: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    Warning,
    Failed,
    /// The user may not look.
    Unknown,
}

impl Finding {
    fn ok(found: impl Into<String>) -> Self {
        Self { result: Level::Ok, found: found.into(), mend: None }
    }

    fn warning(found: impl Into<String>, mend: impl Into<String>) -> Self {
        Self { result: Level::Warning, found: found.into(), mend: Some(mend.into()) }
    }

    fn failed(found: impl Into<String>, mend: impl Into<String>) -> Self {
        Self { result: Level::Failed, ..Self::warning(found, mend) }
    }

    fn of(checked: Result<Self>) -> Self {
        checked.unwrap_or_else(|error| match is_forbidden(&error) {
            true => {
                Self { result: Level::Unknown, ..Self::ok("you may not read what this needs; an admin can check it") }
            }
            false => Self { result: Level::Failed, ..Self::ok(super::describe(&error)) },
        })
    }
}

pub(super) async fn run(session: &Session, output: &Output) -> Result<ExitCode> {
    let installed = session.installed().await;
    let configuration = operator::configuration(&installed, session);
    let is_known = installed.is_ok();
    let installed = installed.or_else(|_| Installed::parse(""))?;
    let settings = &installed.settings;
    let mut findings = vec![
        ("CRD", operator::crd(session).await),
        ("Configuration", Ok(configuration)),
        ("Operator", operator::leader(session).await),
    ];
    if let Some(names) = &installed.webhooks {
        findings.push(("Webhooks", webhooks::registered(session, names).await));
        findings.push(("Certificate", webhooks::certificate(session, names).await));
        findings.push(("Admission", webhooks::answer(session).await));
    }
    findings.push(("Kueue", queues::mode(session, settings).await));
    findings.push(("Rights", rights::per_kind(session, settings).await));
    if is_known {
        findings.push(("Slack queue", queues::slack_queue(session, settings).await));
    }
    let checks = findings.into_iter().map(|(name, checked)| Check { name, finding: Finding::of(checked) });
    let report = Report { checks: checks.collect() };
    output.show(&report, render)?;
    Ok(u8::from(report.checks.iter().any(|check| check.finding.result == Level::Failed)).into())
}

/// The command that shows the operator's log.
fn log_command(session: &Session) -> String {
    format!("kubectl -n {} logs -l control-plane=controller-manager", session.operator_namespace)
}

fn render(report: &Report, page: &mut Page) {
    for Check { name, finding } in &report.checks {
        let (style, word) = match finding.result {
            Level::Ok => (GOOD, "ok"),
            Level::Warning => (DOUBTFUL, "warn"),
            Level::Failed => (BAD, "FAIL"),
            Level::Unknown => (PLAIN, "?"),
        };
        page.paragraph(style, &format!("{word:5} {name:14} "), &finding.found);
        finding.mend.iter().for_each(|mend| page.paragraph(PLAIN, &format!("{:>21}", "To mend: "), mend));
    }
}
