//! `list`: a line for each AppWrapper.

use std::collections::{BTreeSet, HashMap};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use chrono::Utc;
use clap::{Args, ValueEnum};
use serde::Serialize;

use super::output::{Format, Output, Page, date, print, remark, row, span};
use super::queues::{Queues, Workloads};
use super::session::Session;
use super::targets::Scope;
use super::validate::Demand;
use super::why::{cause, queue_of, shown_phase, stop_of};
use crate::api::Time;
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::Key;
use crate::api::names::{APPWRAPPER_LABEL, USER_LABEL};
use crate::api::quantity::Quantity;
use crate::client::watch::Subject;
use crate::model::components::devices;
use crate::model::components::kinds::Kinds;
use crate::model::pods::pod::{Pod, State};
use crate::model::resource::{appwrappers, pods};

/// Pods that start together make one new line, not one each.
const WATCH_BATCH: Duration = Duration::from_millis(250);

#[derive(Args)]
pub(super) struct Options {
    #[command(flatten)]
    scope: Scope,
    /// Go on, with a line for each change
    #[arg(short, long)]
    watch: bool,
    /// Print more columns, or json or yaml
    #[arg(short, long, value_name = "wide|json|yaml", hide_possible_values = true)]
    output: Option<Form>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Form {
    Wide,
    Json,
    Yaml,
}

impl Options {
    fn format(&self) -> Option<Format> {
        match self.output? {
            Form::Wide => None,
            Form::Json => Some(Format::Json),
            Form::Yaml => Some(Format::Yaml),
        }
    }
}

#[derive(Serialize)]
struct Report {
    items: Vec<Item>,
    unreadable: Vec<String>,
}

#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct Item {
    namespace: String,
    name: String,
    queue: Option<String>,
    phase: &'static str,
    /// Running or succeeded. Absent if pods may not be read.
    ready_pods: Option<i64>,
    pods: i64,
    gpus: Quantity,
    retries: i64,
    last_cause: Option<String>,
    /// Why Kueue has stopped it for good.
    #[serde(skip_serializing_if = "Option::is_none")]
    stopped: Option<String>,
    user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cluster: Option<String>,
    submitted_at: Option<Time>,
    started_at: Option<Time>,
    finished_at: Option<Time>,
    /// When its time limit is up.
    ends_at: Option<Time>,
    /// Its last output, if it has been silent for far longer than ever before.
    idle_since: Option<Time>,
    nodes: BTreeSet<String>,
}

/// By AppWrapper, how many of its pods are ready, and the nodes of those that are live.
type Ready = HashMap<Key, (i64, BTreeSet<String>)>;

pub(super) async fn run(session: &Session, options: &Options) -> Result<ExitCode> {
    let namespace = options.scope.namespace(session);
    let listed = session.appwrappers(namespace, &options.scope.selector).await?;
    let ready =
        session.optional("pods", session.pods(namespace, APPWRAPPER_LABEL).await).map(|pods| count_ready(&pods));
    // The status holds the pod sets, so the configured kinds are not needed.
    let kinds = Kinds::new(&[]);
    let queues = Queues::watch(session, namespace, None).await;
    let workloads = queues.now();
    let items = listed.iter().map(|appwrapper| item(appwrapper, ready.as_ref(), &workloads, &kinds)).collect();
    let report = Report { items, unreadable: session.gaps() };
    if options.format().is_none() {
        // Not on standard output, where scripts count lines.
        report.unreadable.iter().for_each(|gap| remark("Could not read ", gap));
        if report.items.is_empty() && !options.watch {
            remark(
                "No AppWrappers found",
                &if namespace.is_empty() { ".".into() } else { format!(" in namespace {namespace}.") },
            );
            return Ok(ExitCode::SUCCESS);
        }
    }
    if options.watch {
        return watch(session, options, namespace, report, &queues, ready.is_some()).await;
    }
    Output { format: options.format() }.show(&report, |report, page| page.table("", &table(&report.items, options)))?;
    Ok(ExitCode::SUCCESS)
}

async fn watch(
    session: &Session,
    options: &Options,
    namespace: &str,
    first: Report,
    queues: &Queues,
    with_pods: bool,
) -> Result<ExitCode> {
    let subject =
        |resource, labels| Subject { namespace: namespace.to_owned(), ..Subject::all(resource).labelled(labels) };
    let watched = session.watch(subject(appwrappers(), &options.scope.selector), AppWrapper::read);
    let pods = with_pods.then(|| session.watch(subject(pods(), APPWRAPPER_LABEL), Pod::read));
    let (kinds, mut shown, mut widths) = (Kinds::new(&[]), HashMap::<Key, Item>::new(), Vec::new());
    let (mut items, mut skip_header) = (first.items, 0);
    loop {
        let now: HashMap<Key, Item> =
            items.into_iter().map(|item| (Key::new(&item.namespace, &item.name), item)).collect();
        let gone = shown.iter().filter(|(key, _)| !now.contains_key(key)).map(|(_, item)| Item {
            phase: "Deleted",
            stopped: None,
            ..item.clone()
        });
        let changed = now.iter().filter(|(key, item)| shown.get(key) != Some(item)).map(|(_, item)| item.clone());
        let mut news: Vec<Item> = changed.chain(gone).collect();
        news.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
        match options.format() {
            Some(Format::Yaml) => {
                news.iter().try_for_each(|item| print("---\n").and_then(|()| Format::Yaml.print(item)))?
            }
            Some(format) => news.iter().try_for_each(|item| format.print(item))?,
            // The header waits for a first line, which sets the widths.
            None if news.is_empty() => {}
            None => {
                let mut page = Page::new();
                page.aligned("", &table(&news, options)[std::mem::replace(&mut skip_header, 1)..], &mut widths);
                page.print()?;
            }
        }
        shown = now;

        watched.synced().await;
        session.next_change().await;
        tokio::time::sleep(WATCH_BATCH).await;
        let ready = match &pods {
            Some(pods) if pods.settled().await => Some(count_ready(pods.all().iter().map(AsRef::as_ref))),
            _ => None,
        };
        let workloads = queues.now();
        items = watched.all().iter().map(|appwrapper| item(appwrapper, ready.as_ref(), &workloads, &kinds)).collect();
    }
}

fn count_ready<'a>(pods: impl IntoIterator<Item = &'a Pod>) -> Ready {
    let mut ready = Ready::new();
    for pod in pods {
        let (count, nodes) = ready.entry(pod.appwrapper.clone()).or_default();
        *count += i64::from(matches!(pod.state, State::Running | State::Succeeded));
        nodes.extend(pod.node.clone().filter(|_| pod.live));
    }
    ready
}

fn item(appwrapper: &AppWrapper, ready: Option<&Ready>, workloads: &Workloads, kinds: &Kinds) -> Item {
    let (metadata, status, demand) = (&appwrapper.metadata, &appwrapper.status, Demand::of(appwrapper, kinds));
    let queueing = workloads.of(appwrapper);
    let own = ready
        .filter(|_| !appwrapper.is_dispatched())
        .map(|ready| ready.get(&metadata.key()).cloned().unwrap_or_default());
    Item {
        user: metadata.label(USER_LABEL).map(str::to_owned),
        cluster: queueing.cluster().map(str::to_owned),
        submitted_at: metadata.creation_timestamp,
        started_at: status.first_start(),
        finished_at: status.finished_at,
        ends_at: status.ends_at(),
        idle_since: status.attempt.silent_since,
        namespace: metadata.namespace.clone(),
        name: metadata.name.clone(),
        queue: queue_of(appwrapper).map(str::to_owned),
        phase: status.phase.name(),
        // A Job can finish more pods than it runs at once.
        ready_pods: own.as_ref().map(|(ready, _)| demand.pods.min(*ready)),
        nodes: own.unwrap_or_default().1,
        pods: demand.pods,
        gpus: devices::gpus(appwrapper, kinds),
        retries: status.resetting_count,
        last_cause: status.failures.last().map(cause),
        stopped: stop_of(appwrapper, &queueing).map(str::to_owned),
    }
}

fn table(items: &[Item], options: &Options) -> Vec<Vec<String>> {
    let (now, is_wide) = (Utc::now(), options.output == Some(Form::Wide));
    let header = ["NAMESPACE", "NAME", "QUEUE", "PHASE", "READY", "GPUS", "RETRIES", "USER", "AGE", "LEFT"];
    let header = (row(&header), row(&["START", "END", "NODES"]), "LAST CAUSE".to_owned());
    let lines = items.iter().map(|item| {
        let ready = format!("{}/{}", item.ready_pods.map_or("?".into(), |ready| ready.to_string()), item.pods);
        let idle = item.idle_since.map(|since| format!("idle for {}", span(now - since)));
        let cause = idle.or(item.stopped.clone()).or(item.last_cause.clone()).unwrap_or("-".into());
        let queue = item.queue.as_deref().unwrap_or("-");
        let queue = item.cluster.as_ref().map_or(queue.into(), |cluster| format!("{queue}@{cluster}"));
        // As wide as the longest phase, so that a watch's columns stay in place.
        let phase = shown_phase(item.phase, item.stopped.is_some());
        let phase = format!("{:1$}", phase, if options.watch { "Terminating".len() } else { 0 });
        let [age, left] = [item.submitted_at.map(|at| now - at), item.ends_at.map(|at| at - now)]
            .map(|it| it.map_or("-".into(), span));
        let (gpus, retries, user) =
            (item.gpus.to_string(), item.retries.to_string(), item.user.as_deref().unwrap_or("-"));
        let nodes = Some(Vec::from_iter(item.nodes.iter().cloned()).join(",")).filter(|it| !it.is_empty());
        let wide = vec![date(item.started_at), date(item.finished_at.or(item.ends_at)), nodes.unwrap_or("-".into())];
        (row(&[&item.namespace, &item.name, &queue, &phase, &ready, &gpus, &retries, user, &age, &left]), wide, cause)
    });
    let cells = |(usual, wide, cause): (Vec<String>, Vec<String>, String)| {
        let usual = usual.into_iter().skip((!options.scope.all_namespaces).into());
        usual.chain(wide.into_iter().filter(|_| is_wide)).chain([cause]).collect()
    };
    std::iter::once(header).chain(lines).map(cells).collect()
}
