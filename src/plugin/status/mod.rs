//! `status`: one AppWrapper on one screen.

mod facts;
mod forecast;
mod last_words;
mod queue;
mod tree;

use std::process::ExitCode;

use anyhow::Result;
use chrono::Utc;
use clap::Args;
use clap::builder::styling::Style;
use serde::Serialize;

use super::output::{BAD, DOUBTFUL, GOOD, Output, PLAIN, Page, amounts, date, span};
use super::session::{Name, Session};
use super::validate::Demand;
use super::why::{queue_of, sentences, shown_phase, stop_of, why};
use crate::api::Time;
use crate::api::condition::Truth;
use crate::api::quantity::Resources;
use crate::api::status::{Cause, Failure, NODE_LEAVING, Phase, Remedy, SUPERVISED};
use crate::util::text::counted;
use facts::Facts;

#[derive(Args)]
pub(super) struct Options {
    #[command(flatten)]
    name: Name,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    name: String,
    namespace: String,
    phase: Phase,
    attempt: i64,
    why: String,
    next: Option<forecast::Next>,
    queue: Option<String>,
    cluster_queue: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    place_in_queue: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    preempted_by: Option<queue::Preemptor>,
    /// Why Kueue has stopped it for good.
    #[serde(skip_serializing_if = "Option::is_none")]
    stopped: Option<String>,
    /// Why its pods have no agents, where its owner or an admin could change that.
    #[serde(skip_serializing_if = "Option::is_none")]
    unsupervised: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cluster: Option<String>,
    /// When its time limit is up.
    #[serde(skip_serializing_if = "Option::is_none")]
    ends_at: Option<Time>,
    /// What an admin or an autoscaler has in store for one of its nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    node_leaving: Option<String>,
    pods: i64,
    requests: Resources,
    retries: Budget,
    disruptions: Budget,
    components: Vec<tree::Branch>,
    failures: Vec<Failure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_words: Option<last_words::LastWords>,
    unreadable: Vec<String>,
    time: Time,
}

#[derive(Serialize)]
struct Budget {
    left: i64,
    limit: i64,
}

pub(super) async fn run(session: &Session, options: &Options) -> Result<ExitCode> {
    let facts = Facts::read(session, &options.name).await?;
    let (appwrapper, status) = (&facts.appwrapper, &facts.appwrapper.status);
    let budget = |used: i64, limit: i64| Budget { left: (limit - used).max(0), limit };
    let admission = facts.queueing.workload().and_then(|workload| workload.status.admission.as_ref());
    let demand = Demand::of(appwrapper, &facts.kinds);
    let (mut place_in_queue, mut preempted_by) = (None, None);
    if let Some(workload) = facts.queueing.workload()
        && let Ok(Some(kueue)) = session.discovery.kueue().await
    {
        place_in_queue = queue::place(session, kueue, workload).await;
        if status.failures.last().is_none_or(|last| last.cause == Cause::Preemption) || !status.is_active() {
            preempted_by = queue::preemptor(session, kueue, workload).await;
        }
    }
    let report = Report {
        place_in_queue,
        preempted_by,
        stopped: stop_of(appwrapper, &facts.queueing).map(str::to_owned),
        name: appwrapper.metadata.name.clone(),
        namespace: appwrapper.metadata.namespace.clone(),
        phase: status.phase,
        attempt: status.attempt.number,
        why: why(appwrapper, &facts.queueing),
        next: forecast::next(&facts),
        queue: queue_of(appwrapper).map(str::to_owned),
        cluster_queue: admission.map(|admission| admission.cluster_queue.clone()),
        unsupervised: (status.conditions.get(SUPERVISED))
            .filter(|it| it.status == Truth::False && status.is_active())
            .map(|it| it.message.clone()),
        cluster: facts.queueing.cluster().map(str::to_owned),
        ends_at: status.ends_at(),
        node_leaving: status.conditions.holding(NODE_LEAVING).map(|it| it.message.clone()),
        pods: demand.pods,
        requests: demand.total,
        retries: budget(facts.policy.used(Cause::Workload, status, Utc::now()), facts.policy.retry_limit),
        disruptions: budget(facts.policy.used(Cause::Disruption, status, Utc::now()), facts.policy.disruption_limit),
        components: tree::gather(&facts),
        failures: status.failures.clone(),
        last_words: last_words::read(session, appwrapper).await,
        unreadable: session.gaps(),
        time: facts.now,
    };
    options.output.show(&report, render)?;
    Ok(ExitCode::SUCCESS)
}

pub(super) fn style_of(phase: Phase) -> Style {
    match phase {
        Phase::Running | Phase::Succeeded => GOOD,
        Phase::Failed => BAD,
        _ => DOUBTFUL,
    }
}

fn render(report: &Report, page: &mut Page) {
    let Report { name, namespace, phase, retries, disruptions, time, .. } = report;
    let attempt = if report.attempt > 1 { format!(", attempt {}", report.attempt) } else { String::new() };
    page.paragraph(
        style_of(*phase),
        &format!("{:9} ", shown_phase(phase.name(), report.stopped.is_some())),
        &format!("{name} in namespace {namespace}{attempt}"),
    );
    page.field("Why:", &report.why);
    if let Some(forecast::Next { at, what }) = &report.next {
        let when = at.map(|at| if at > *time { format!("In {} ", span(at - *time)) } else { "Now ".into() });
        page.field("Next:", &(when.unwrap_or_default() + what));
    }
    if let Some(queue) = &report.queue {
        let source = report.cluster_queue.as_ref().map(|source| format!(", admitted by ClusterQueue {source}"));
        let place = report.place_in_queue.map(|place| format!(", number {place} in line"));
        page.field("Queue:", &format!("{queue}{}", source.or(place).unwrap_or_default()));
    }
    if let Some(preemptor) = &report.preempted_by {
        page.field("Gave way:", &format!("to {}", preemptor.words()));
    }
    page.field("Asks for:", &format!("{}, {}", counted(report.pods, "pod"), amounts(&report.requests)));
    report
        .ends_at
        .inspect(|end| page.field("Time:", &format!("{} left, until {}", span(*end - *time), date(Some(*end)))));
    report.node_leaving.iter().for_each(|words| page.field("Notice:", &sentences(&[words])));
    report.unsupervised.iter().for_each(|why| page.field("No agent:", why));
    let (of_retries, of_disruptions) = (retries.limit, disruptions.limit);
    page.field(
        "Budget:",
        &format!(
            "{} of {of_retries} retries and {} of {of_disruptions} disruptions left",
            retries.left, disruptions.left
        ),
    );
    if !report.components.is_empty() {
        page.heading("Components");
        tree::render(&report.components, page);
    }
    if !report.failures.is_empty() {
        page.heading("Attempts that ended");
    }
    for failure in &report.failures {
        let lead = format!(
            "  #{:<2}{:>6} ago  {:10}  ",
            failure.attempt,
            span(*time - failure.time),
            <&str>::from(failure.cause)
        );
        let rung = match failure.remedy {
            Some(Remedy::RestartInPlace) => "Restarted in place",
            Some(Remedy::ReplacePod) => "The pods on good nodes were kept, and restarted in place",
            _ => "",
        };
        page.paragraph(PLAIN, &lead, &sentences(&[&failure.to_string(), rung]));
    }
    report.last_words.iter().for_each(|words| last_words::render(words, page));
    page.gaps(&report.unreadable);
}
