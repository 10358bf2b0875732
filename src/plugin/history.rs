//! `history`: the jobs that have ended.

use std::collections::HashSet;
use std::process::ExitCode;

use anyhow::Result;
use chrono::Utc;
use clap::Args;
use serde::Serialize;

use super::duration;
use super::output::{Output, PLAIN, Page, date, remark, row, span};
use super::session::{self, Session};
use super::targets::Scope;
use super::why::cause;
use crate::api::duration::GoDuration;
use crate::api::meta::Meta;
use crate::api::names::APPWRAPPER_LABEL;
use crate::api::record::Record;
use crate::model::error;
use crate::model::request::Selection;
use crate::model::resource::records;
use crate::util::text::label_value;

#[derive(Args)]
pub(super) struct Options {
    /// Only those of this name, with their attempts
    #[arg(value_parser = session::name)]
    name: Option<String>,
    #[command(flatten)]
    scope: Scope,
    /// Only those that ended this recently, such as 7d
    #[arg(long, value_name = "DURATION", value_parser = duration::positive)]
    since: Option<GoDuration>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Report {
    /// The latest comes last.
    items: Vec<Item>,
}

#[derive(Serialize)]
pub(super) struct Item {
    pub namespace: String,
    #[serde(flatten)]
    pub record: Record,
}

/// An empty `namespace` is all.
pub(super) async fn read(session: &Session, namespace: &str, labels: &str) -> error::Result<Vec<Item>> {
    let read = |json: &str| Ok(Item { namespace: Meta::read(json)?.namespace, record: serde_json::from_str(json)? });
    let mut items = session.cluster.list(&records(), &Selection::labelled(namespace, labels), read).await?;
    // A job that Kueue stopped for good, and that an admin brought back, has ended twice.
    let mut seen = HashSet::new();
    items.sort_by_key(|item| std::cmp::Reverse(item.record.ended_at));
    items.retain(|item| seen.insert(item.record.uid.clone()));
    items.reverse();
    Ok(items)
}

pub(super) async fn run(session: &Session, options: &Options) -> Result<ExitCode> {
    let of_name = options.name.iter().map(|name| format!("{APPWRAPPER_LABEL}={}", label_value(name)));
    let labels =
        Vec::from_iter(of_name.chain([options.scope.selector.clone()]).filter(|it| !it.trim().is_empty())).join(",");
    let mut items = read(session, options.scope.namespace(session), &labels).await?;
    items.retain(|item| options.since.is_none_or(|period| Utc::now() - item.record.ended_at <= period.0));
    if items.is_empty() && options.output.format.is_none() {
        remark("No ended jobs found.", "");
        return Ok(ExitCode::SUCCESS);
    }
    options.output.show(&Report { items }, |report, page| render(&report.items, options, page))?;
    Ok(ExitCode::SUCCESS)
}

fn render(items: &[Item], options: &Options, page: &mut Page) {
    let hours = |record: &Record, seconds: i64| format!("{:.2}", record.gpus * seconds as f64 / 3600.0);
    let header =
        row(&["NAMESPACE", "NAME", "USER", "QUEUE", "OUTCOME", "END", "RAN", "GPU-HOURS", "LOST", "LAST CAUSE"]);
    let lines = items.iter().map(|Item { namespace, record }| {
        let (spent, or_dash) =
            (record.time_spent, |text: &str| if text.is_empty() { "-".to_owned() } else { text.to_owned() });
        let with_quota = spent.starting.saturating_add(spent.running).saturating_add(spent.recovering);
        let queue = or_dash(&record.queue) + if record.cluster.is_empty() { "" } else { "@" } + &record.cluster;
        let ran = span(chrono::TimeDelta::try_seconds(spent.running).unwrap_or_default());
        let (used, lost) = (hours(record, with_quota), hours(record, spent.recovering));
        let last = record.failures.last().map_or(or_dash(&record.reason), cause);
        row(&[
            namespace,
            &record.name,
            &or_dash(&record.user),
            &queue,
            record.outcome.into(),
            &date(Some(record.ended_at)),
            &ran,
            &used,
            &lost,
            &last,
        ])
    });
    let rows =
        std::iter::once(header).chain(lines).map(|mut cells| cells.split_off((!options.scope.all_namespaces).into()));
    page.table("", &Vec::from_iter(rows));

    for Item { record, .. } in items.iter().filter(|item| options.name.is_some() && !item.record.failures.is_empty()) {
        page.heading(&format!("Attempts of the one that ended at {}", date(Some(record.ended_at))));
        for failure in &record.failures {
            page.paragraph(
                PLAIN,
                &format!("  #{:<5}{:10}  ", failure.attempt, <&str>::from(failure.cause)),
                &failure.to_string(),
            );
        }
    }
}
