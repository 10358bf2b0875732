//! `report`: where the GPU time went.

use std::collections::{BTreeMap, HashSet};
use std::process::ExitCode;

use anyhow::Result;
use chrono::{TimeDelta, Utc};
use clap::{Args, ValueEnum};
use serde::Serialize;

use super::output::{Output, PLAIN, Page, row, span};
use super::session::Session;
use super::targets::Scope;
use super::why::queue_of;
use super::{duration, history};
use crate::api::Time;
use crate::api::accounts::Activity;
use crate::api::appwrapper::AppWrapper;
use crate::api::duration::GoDuration;
use crate::api::names::USER_LABEL;
use crate::api::status::{Cause, Failure, Status};
use crate::model::components::devices;
use crate::model::components::kinds::Kinds;

const COSTLIEST: usize = 5;

#[derive(Args)]
pub(super) struct Options {
    #[command(flatten)]
    scope: Scope,
    /// Only this much of the past, such as 7d
    #[arg(long, value_name = "DURATION", value_parser = duration::positive)]
    since: Option<GoDuration>,
    /// Add the sums of each of these
    #[arg(long, value_name = "user|queue|namespace", hide_possible_values = true)]
    by: Option<Grouping>,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, ValueEnum)]
enum Grouping {
    User,
    Queue,
    Namespace,
}

#[derive(Default, Serialize)]
struct Report {
    total: Account,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    groups: BTreeMap<String, Account>,
    /// The costliest first.
    items: Vec<Item>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Item {
    namespace: String,
    name: String,
    user: String,
    queue: String,
    gpus: f64,
    /// Its last output, if it has been silent for far longer than ever before.
    #[serde(skip_serializing_if = "Option::is_none")]
    idle_since: Option<Time>,
    #[serde(flatten)]
    account: Account,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Account {
    gpu_seconds: BTreeMap<&'static str, f64>,
    /// Running, over all time with quota. Absent if there was none.
    productive_share: Option<f64>,
    lost_gpu_seconds_by_cause: BTreeMap<String, f64>,
    lost_gpu_seconds_by_node: BTreeMap<String, f64>,
}

/// Seconds in one state, and the failure that they are owed to.
type Span<'a> = (Activity, i64, Option<&'a Failure>);

impl Account {
    fn add(&mut self, spans: &[Span], gpus: f64) {
        for activity in Activity::ALL {
            self.gpu_seconds.entry(activity.name()).or_default();
        }
        for (activity, seconds, failure) in spans.iter().filter(|(_, seconds, _)| *seconds > 0 && gpus > 0.0) {
            let amount = *seconds as f64 * gpus;
            *self.gpu_seconds.entry(activity.name()).or_default() += amount;
            if *activity == Activity::Recovering {
                let cause = failure.map_or("Other", |failure| failure.cause.into()).to_owned();
                *self.lost_gpu_seconds_by_cause.entry(cause).or_default() += amount;
            }
            if let Some(node) = failure.and_then(Failure::suspect_node) {
                *self.lost_gpu_seconds_by_node.entry(node.to_owned()).or_default() += amount;
            }
        }
        let with_quota = self.gpu_seconds.values().sum::<f64>() - self.of(Activity::Queued);
        self.productive_share = (with_quota > 0.0).then(|| self.of(Activity::Running) / with_quota);
    }

    fn of(&self, activity: Activity) -> f64 {
        self.gpu_seconds.get(activity.name()).copied().unwrap_or_default()
    }
}

pub(super) async fn run(session: &Session, options: &Options) -> Result<ExitCode> {
    let namespace = options.scope.namespace(session);
    let (listed, now) = (session.appwrappers(namespace, &options.scope.selector).await?, Utc::now());
    let start = options.since.and_then(|period| now.checked_sub_signed(period.0));
    let mut report = Report::default();
    report.total.add(&[], 0.0);
    let mut add = |mut item: Item, status: &Status, created: Option<Time>, ended: Option<Time>| {
        let spans = match start.zip(created).filter(|(start, created)| created < start) {
            Some((start, created)) => since(status, created, start, ended),
            None => whole_life(status),
        };
        if spans.iter().any(|(_, seconds, _)| *seconds > 0) {
            let group = options.by.map(|by| match by {
                Grouping::User => item.user.clone(),
                Grouping::Queue => item.queue.clone(),
                Grouping::Namespace => item.namespace.clone(),
            });
            let group = group.map(|name| report.groups.entry(name).or_default());
            group
                .into_iter()
                .chain([&mut item.account, &mut report.total])
                .for_each(|account| account.add(&spans, item.gpus));
            report.items.push(item);
        }
    };

    // The status holds the pod sets, so the configured kinds are not needed.
    let kinds = Kinds::new(&[]);
    for appwrapper @ AppWrapper { metadata, status, .. } in &listed {
        let item = Item {
            namespace: metadata.namespace.clone(),
            name: metadata.name.clone(),
            user: metadata.label(USER_LABEL).unwrap_or_default().into(),
            queue: queue_of(appwrapper).unwrap_or_default().into(),
            gpus: devices::gpus(appwrapper, &kinds).as_f64(),
            idle_since: status.attempt.silent_since,
            account: Account::default(),
        };
        add(item, &appwrapper.accounts(status, now), metadata.creation_timestamp, status.time_spent.until);
    }
    let present = HashSet::<_>::from_iter(listed.iter().map(|it| &it.metadata.uid));
    let past = session.optional(
        "the history, so deleted jobs are left out",
        history::read(session, namespace, &options.scope.selector).await,
    );
    for history::Item { namespace, record } in past.into_iter().flatten().filter(|it| !present.contains(&it.record.uid))
    {
        let (status, created, ended) = (record.status(), record.submitted_at, record.time_spent.until);
        let item = Item {
            namespace,
            name: record.name,
            user: record.user,
            queue: record.queue,
            gpus: record.gpus,
            ..Item::default()
        };
        add(item, &status, Some(created), ended);
    }
    session.gaps().iter().for_each(|gap| super::output::remark("Could not read ", gap));
    let lost = |item: &Item| item.account.of(Activity::Recovering);
    report.items.sort_by(|one, other| lost(other).total_cmp(&lost(one)));
    options.output.show(&report, render)?;
    Ok(ExitCode::SUCCESS)
}

fn whole_life(status: &Status) -> Vec<Span<'_>> {
    let explained = status.failures.iter().map(|failure| (Activity::Recovering, failure.lost_seconds, Some(failure)));
    let sum = explained.clone().map(|(_, seconds, _)| seconds).fold(0, i64::saturating_add);
    let rest = status.time_spent.by_activity().map(|(activity, seconds)| {
        (activity, if activity == Activity::Recovering { seconds.saturating_sub(sum) } else { seconds }, None)
    });
    explained.chain(rest).collect()
}

/// The sums have no dates, so this replays the records. `ended` counts only for an AppWrapper that has ended.
fn since(status: &Status, created: Time, start: Time, ended: Option<Time>) -> Vec<Span<'_>> {
    let (mut changes, mut last) = (Vec::new(), None);
    // What came before the oldest dated record is unknown, unless that is the first attempt's.
    if status.failures.first().is_none_or(|oldest| oldest.attempt <= 1 && oldest.started_at.is_some()) {
        changes.push((Some(created), Activity::Queued, None));
    }
    let getting_ready = |last: Option<&Failure>| if last.is_some() { Activity::Recovering } else { Activity::Starting };
    for failure in status.failures.iter().filter(|failure| failure.started_at.is_some()) {
        changes.extend([(failure.started_at, getting_ready(last), last), (failure.ready_at, Activity::Running, None)]);
        last = Some(failure);
        let is_preemption = failure.cause == Cause::Preemption;
        changes.push((
            Some(failure.time),
            if is_preemption { Activity::Queued } else { Activity::Recovering },
            last.filter(|_| !is_preemption),
        ));
    }
    if last.is_none_or(|last| last.attempt < status.attempt.number) {
        let started = status.attempt.started_at.filter(|_| status.attempt.removed_at.is_none());
        changes.extend([(started, getting_ready(last), last), (status.attempt.ready_at, Activity::Running, None)]);
    }
    let changes =
        Vec::from_iter(changes.into_iter().filter_map(|(time, activity, cause)| Some((time?, activity, cause))));
    let end = if status.activity().is_some() { status.time_spent.until } else { ended };
    let ends = changes.iter().skip(1).map(|(time, ..)| *time).chain(end);
    let mut spans = Vec::from_iter(
        changes.iter().zip(ends).map(|(&(from, activity, cause), until)| (from, until, activity, cause)),
    );
    // A suspension in the middle of a reset leaves no record. It shows as time that the failure did not cost.
    for failure in &status.failures {
        let is_its = |span: &(_, _, _, Option<&Failure>)| span.3.is_some_and(|cause| cause.attempt == failure.attempt);
        let length: i64 = spans.iter().filter(|span| is_its(span)).map(|span| (span.1 - span.0).num_seconds()).sum();
        if let Some(index) = spans.iter().position(is_its).filter(|_| length > failure.lost_seconds) {
            let (from, until, ..) = spans[index];
            spans[index].1 = from.max(until - TimeDelta::seconds(length - failure.lost_seconds.max(0)));
            spans.push((spans[index].1, until, Activity::Queued, None));
        }
    }
    let within =
        |(from, until, activity, cause): (Time, Time, _, _)| (activity, (until - start.max(from)).num_seconds(), cause);
    spans.into_iter().map(within).collect()
}

fn render(Report { total, groups, items }: &Report, page: &mut Page) {
    let hours = |seconds: f64| format!("{:.2}", seconds / 3600.0);
    let percent = |share: Option<f64>| share.map_or("-".into(), |share| format!("{:.1}%", share * 100.0));
    let states = Activity::ALL.map(|activity| row(&[activity.name(), &hours(total.of(activity))]));
    page.heading("GPU-hours");
    page.table("  ", &states);
    page.line(PLAIN, "  productive: ", &format!("{} of the time with quota", percent(total.productive_share)));

    if !groups.is_empty() {
        let header = ["".into()]
            .into_iter()
            .chain(Activity::ALL.map(|it| it.name().to_uppercase()))
            .chain(["PRODUCTIVE".into()]);
        let lines = groups.iter().map(|(name, account)| {
            let name = if name.is_empty() { "-" } else { name };
            let states = Activity::ALL.map(|activity| hours(account.of(activity)));
            Vec::from_iter([name.to_owned()].into_iter().chain(states).chain([percent(account.productive_share)]))
        });
        page.heading("GPU-hours of each");
        page.table("  ", &Vec::from_iter([Vec::from_iter(header)].into_iter().chain(lines)));
    }
    let idle = Vec::from_iter(items.iter().filter(|item| item.gpus > 0.0).filter_map(|item| {
        let silence = format!("silent for {}", span(Utc::now() - item.idle_since?));
        Some(row(&[&format!("{}/{}", item.namespace, item.name), &item.user, &format!("{} GPUs", item.gpus), &silence]))
    }));
    if !idle.is_empty() {
        page.heading("Jobs that hold GPUs and make no progress");
        page.table("  ", &idle);
    }

    let mut losses = |title, lost: &BTreeMap<String, f64>| {
        let mut lost = Vec::from_iter(lost);
        lost.sort_by(|one, other| other.1.total_cmp(one.1));
        if !lost.is_empty() {
            page.heading(title);
            page.table(
                "  ",
                &Vec::from_iter(lost.iter().take(COSTLIEST).map(|(name, lost)| row(&[name, &hours(**lost)]))),
            );
        }
    };
    losses("GPU-hours lost, by cause", &total.lost_gpu_seconds_by_cause);
    losses("Nodes that cost most", &total.lost_gpu_seconds_by_node);
    let costly = items.iter().take(COSTLIEST).filter(|item| item.account.of(Activity::Recovering) > 0.0);
    let rows = Vec::from_iter(costly.map(|Item { namespace, name, account, .. }| {
        let share = format!("{} productive", percent(account.productive_share));
        row(&[&format!("{namespace}/{name}"), &hours(account.of(Activity::Recovering)), &share])
    }));
    if !rows.is_empty() {
        page.heading("Jobs that lost most");
        page.table("  ", &rows);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::pods::fixtures::at;

    #[test]
    fn a_period_gets_its_share_of_each_state_and_loss() {
        let status: Status = serde_json::from_value(json!({
            "phase": "Running", "attempt": {"number": 2, "startedAt": at(520), "wasReady": true, "readyAt": at(530)},
            "failures": [{"attempt": 1, "startedAt": at(100), "readyAt": at(110), "time": at(500), "node": "a", "lostSeconds": 30}],
            "timeSpent": {"queued": 100, "starting": 10, "running": 860, "recovering": 30, "until": at(1000)},
        }))
        .unwrap();
        let mut requeued = status.clone();
        requeued.failures[0].lost_seconds = 15;
        let cases = [
            (since(&requeued, at(0), at(400), None), [30.0, 0.0, 1140.0, 30.0]),
            (whole_life(&status), [200.0, 20.0, 1720.0, 60.0]),
            (since(&status, at(0), at(0), None), [200.0, 20.0, 1720.0, 60.0]),
            (since(&status, at(0), at(400), None), [0.0, 0.0, 1140.0, 60.0]),
            (since(&status, at(0), at(525), None), [0.0, 0.0, 940.0, 10.0]),
        ];
        for (spans, expected) in cases {
            let mut account = Account::default();
            account.add(&spans, 2.0);
            assert_eq!(Activity::ALL.map(|activity| account.of(activity)), expected);
            let losses = [&account.lost_gpu_seconds_by_cause["Workload"], &account.lost_gpu_seconds_by_node["a"]];
            assert_eq!(losses, [&expected[3]; 2]);
        }
    }
}
