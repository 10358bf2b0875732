//! `doctor`: checks an install, and says how to mend each fault.

mod finding;
mod kueue_config;
mod operator;
mod queues;
mod rights;
mod webhooks;
mod workers;

use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use super::output::{BAD, DOUBTFUL, GOOD, Output, PLAIN, Page};
use super::session::Session;
use crate::config::installed::Installed;
use finding::{Finding, Level};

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

pub(super) async fn run(session: &Session, output: &Output) -> Result<ExitCode> {
    let (wanted, in_force) = (session.wanted_config().await, session.config_in_force().await.unwrap_or_default());
    let configuration = operator::configuration(&wanted, in_force.as_ref(), session);
    let known = in_force.or(wanted.ok());
    let is_known = known.is_some();
    let installed = known.map_or_else(|| Installed::parse(""), |known| Ok(Installed::new(known)))?;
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
    if let Some(checked) = kueue_config::check(session, settings).await.transpose() {
        findings.push(("Kueue's config", checked));
    }
    match workers::check(session).await {
        Ok(all) => findings.extend(all.into_iter().map(|finding| ("Worker", Ok(finding)))),
        Err(error) => findings.push(("Workers", Err(error))),
    }
    findings.push(("Rights", rights::per_kind(session, settings).await));
    if is_known {
        findings.push(("Slack queue", queues::slack_queue(session, settings).await));
    }
    let checks = findings.into_iter().map(|(name, checked)| Check { name, finding: Finding::of(checked) });
    let report = Report { checks: checks.collect() };
    output.show(&report, render)?;
    Ok(u8::from(report.checks.iter().any(|check| check.finding.result == Level::Failed)).into())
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
