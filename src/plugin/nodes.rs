//! `nodes`: the nodes that are flagged, out of use or repeat offenders, and what that costs.

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use anyhow::Result;
use chrono::Utc;
use clap::Args;
use serde::Serialize;

use super::node_verbs::{self, Verb};
use super::output::{DOUBTFUL, Output, PLAIN, Page, amounts, row, span};
use super::session::{Session, is_forbidden, unknown_fleet};
use crate::api::Time;
use crate::api::names::{APPWRAPPER_LABEL, USER_LABEL};
use crate::api::quantity::{Quantity, Resources};
use crate::config::settings::Settings;
use crate::decide::kueue::slack;
use crate::model::kueue::catalog::Kind;
use crate::model::nodes::flag::Flag;
use crate::model::nodes::fleet::Fleet;
use crate::model::nodes::node::Node;
use crate::model::nodes::offenders::Witnesses;

#[derive(Args)]
pub(super) struct Options {
    #[command(subcommand)]
    verb: Option<Verb>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    /// Absent if nodes may not be read.
    total: Option<usize>,
    nodes: BTreeMap<String, Unwell>,
    migrations_held: Vec<String>,
    slack_queue: Option<SlackQueue>,
    unreadable: Vec<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Unwell {
    reasons: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    flag: Option<Box<Flag>>,
    unavailable: Resources,
    app_wrappers: BTreeSet<String>,
    /// By AppWrapper.
    owners: BTreeMap<String, Owner>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Owner {
    user: String,
    /// When its time limit is up.
    ends_at: Option<Time>,
}

#[derive(Serialize)]
struct SlackQueue {
    name: String,
    problem: Option<&'static str>,
    quotas: Vec<Quota>,
}

#[derive(Serialize)]
struct Quota {
    flavor: String,
    resource: String,
    nominal: Quantity,
    /// Absent if nodes may not be read.
    unavailable: Option<Quantity>,
    lends: Quantity,
}

pub(super) async fn run(session: &Session, Options { verb, output }: &Options) -> Result<ExitCode> {
    if let Some(verb) = verb {
        return node_verbs::run(session, verb).await;
    }
    let settings = session.settings().await;
    let fleet = session.optional("nodes", session.fleet(&settings).await);
    let total = fleet.as_ref().map(|fleet| fleet.nodes().len());
    let fleet = fleet.unwrap_or_else(|| unknown_fleet(&settings));
    let (namespace, appwrappers) = match session.appwrappers("", "").await {
        Err(error) if is_forbidden(&error) => {
            session.optional::<()>("AppWrappers of other namespaces", Err(error));
            (session.namespace.as_str(), session.appwrappers(&session.namespace, "").await?)
        }
        everywhere => ("", everywhere?),
    };

    let mut nodes = BTreeMap::new();
    for node in fleet.nodes() {
        let unwell = Unwell {
            reasons: reasons(node),
            flag: node.flag.clone(),
            unavailable: fleet.unavailable(node),
            ..Unwell::default()
        };
        if !unwell.reasons.is_empty() || !unwell.unavailable.is_empty() {
            nodes.insert(node.name.clone(), unwell);
        }
    }
    let mut witnesses = Witnesses::default();
    for appwrapper in &appwrappers {
        witnesses.update(&appwrapper.metadata.key(), appwrapper.local_failures());
    }
    for offender in witnesses.offenders(&fleet, Utc::now()) {
        let reason = format!("repeat offender: {} AppWrappers failed here first within a day", offender.witnesses);
        nodes.entry(offender.node).or_default().reasons.push(reason);
    }
    let by_key = BTreeMap::from_iter(appwrappers.iter().map(|it| (it.metadata.key(), it)));
    for pod in session.optional("pods", session.pods(namespace, APPWRAPPER_LABEL).await).into_iter().flatten() {
        if let Some(node) = pod.node.filter(|_| pod.live).and_then(|node| nodes.get_mut(&node)) {
            node.app_wrappers.insert(pod.appwrapper.to_string());
            node.owners.extend(by_key.get(&pod.appwrapper).map(|it| {
                let user = it.metadata.label(USER_LABEL).unwrap_or("-").to_owned();
                (pod.appwrapper.to_string(), Owner { user, ends_at: it.status.ends_at() })
            }));
        }
    }
    let report = Report {
        migrations_held: fleet
            .held_resources()
            .iter()
            .map(|held| held.as_deref().unwrap_or("whole nodes").to_owned())
            .collect(),
        slack_queue: slack_queue(session, &settings, &fleet, total.is_some()).await,
        unreadable: session.gaps(),
        total,
        nodes,
    };
    output.show(&report, render)?;
    Ok(ExitCode::SUCCESS)
}

fn reasons(node: &Node) -> Vec<String> {
    let states = [
        (node.cordoned, "cordoned"),
        (node.unreachable, "unreachable"),
        (node.not_ready && !node.unreachable, "not ready"),
    ];
    let signals = node.signals.iter().map(|signal| {
        format!("{}{} ({})", if signal.by_hand { "flagged " } else { "" }, signal.source, <&str>::from(signal.effect))
    });
    let held = node.held_until.map(|until| format!("avoided until {until}, after a signal that has cleared"));
    signals
        .chain(states.into_iter().filter(|(holds, _)| *holds).map(|(_, state)| state.to_owned()))
        .chain(held)
        .collect()
}

async fn slack_queue(session: &Session, settings: &Settings, fleet: &Fleet, knows_nodes: bool) -> Option<SlackQueue> {
    let name = Some(&settings.slack_queue_name).filter(|name| !name.is_empty())?;
    let catalog = session.optional("the slack queue", session.catalog().await)?;
    let lines = slack::lines(catalog.get(Kind::ClusterQueue, name), &catalog, fleet);
    let quotas = lines.iter().flatten().map(|line| Quota {
        flavor: line.flavor.clone(),
        resource: line.resource.clone(),
        nominal: line.nominal,
        unavailable: knows_nodes.then_some(line.unavailable),
        lends: line.stored.unwrap_or(line.nominal),
    });
    Some(SlackQueue { name: name.clone(), quotas: quotas.collect(), problem: lines.err() })
}

fn render(report: &Report, page: &mut Page) {
    page.heading(&match (report.nodes.len(), report.total) {
        (0, Some(total)) => format!("No node needs attention, of {total}"),
        (unwell, Some(total)) => format!("Nodes that need attention: {unwell} of {total}"),
        (unwell, None) => format!("Repeat offenders in the records that you may read: {unwell}"),
    });
    for held in &report.migrations_held {
        page.paragraph(
            DOUBTFUL,
            "Held: ",
            &format!("so many nodes are flagged for {held} that no job is moved. Check the health checker."),
        );
    }
    for (name, node) in &report.nodes {
        page.heading(name);
        node.reasons.iter().for_each(|reason| page.paragraph(PLAIN, "  Reason:      ", reason));
        if !node.unavailable.is_empty() {
            page.paragraph(PLAIN, "  Out of use:  ", &amounts(&node.unavailable));
        }
        for name in &node.app_wrappers {
            let owner = node.owners.get(name).map(|Owner { user, ends_at }| {
                let left = ends_at.map_or("no time limit".into(), |end| format!("{} left", span(end - Utc::now())));
                format!(" ({user}, {left})")
            });
            page.paragraph(PLAIN, "  Runs:        ", &format!("{name}{}", owner.unwrap_or_default()));
        }
    }
    if let Some(SlackQueue { name, problem, quotas }) = &report.slack_queue {
        page.heading(&format!("Slack queue {name}"));
        let lines = quotas.iter().map(|Quota { flavor, resource, nominal, unavailable, lends }| {
            let unavailable = unavailable.map_or("?".into(), |amount| amount.to_string());
            row(&[flavor, resource, &nominal.to_string(), &unavailable, &lends.to_string()])
        });
        let header = row(&["FLAVOR", "RESOURCE", "QUOTA", "OUT OF USE", "LENDS"]);
        match problem {
            Some(problem) => page.paragraph(PLAIN, "  ", &format!("It {problem}.")),
            None => page.table("  ", &std::iter::once(header).chain(lines).collect::<Vec<_>>()),
        }
    }
    page.gaps(&report.unreadable);
}
