//! `logs`: every container of every pod, across attempts.

use std::collections::HashSet;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use futures::stream::FuturesUnordered;
use futures::{AsyncBufReadExt, StreamExt};
use k8s_openapi::jiff::Timestamp;
use kube::api::{Api, LogParams};
use serde_json::Value;

use super::output::{BOLD, ClosedPipe, Page, remark};
use super::past_logs;
use super::ranks::Place;
use super::session::{Name, Session, label_of};
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::Key;
use crate::api::status::Phase;
use crate::client::cache::Cache;
use crate::client::watch::Subject;
use crate::model::request::Selection;
use crate::model::resource::{appwrappers, pods};
use crate::util::json::{items, text};
use crate::util::text::counted;

/// For the watches and all else.
const OTHER_FILES: usize = 32;
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);

#[derive(Args)]
pub(super) struct Options {
    #[command(flatten)]
    name: Name,
    /// Go on, across resets, until it ends
    #[arg(short, long)]
    follow: bool,
    /// Only containers of this name
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,
    /// Only the pod that has this rank
    #[arg(long, value_name = "N", conflicts_with_all = ["previous", "attempt"])]
    rank: Option<u32>,
    /// Start each log this far from its end
    #[arg(long, value_name = "LINES")]
    tail: Option<u32>,
    /// Show each line's time
    #[arg(long)]
    timestamps: bool,
    /// The kept log of the last failed attempt
    #[arg(short, long, conflicts_with_all = ["follow", "container", "timestamps", "attempt"])]
    previous: bool,
    /// The kept log of this attempt
    #[arg(long, value_name = "N", conflicts_with_all = ["follow", "container", "timestamps"])]
    attempt: Option<i64>,
}

/// One run of one container.
#[derive(Clone, PartialEq)]
struct Source {
    place: Place,
    pod: String,
    container: String,
    prefix: String,
    /// The pod's UID, the container's name and its restart count.
    run: String,
    running: bool,
}

/// The containers of a pod that have a log.
fn sources(json: &str) -> serde_json::Result<Vec<Source>> {
    let pod: Value = serde_json::from_str(json)?;
    let place = Place::of(json, &pod)?;
    let (name, status) = (text(&pod["metadata"]["name"]), &pod["status"]);
    let all: Vec<&Value> =
        items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"])).collect();
    let has_run =
        |status: &&&Value| status["state"]["waiting"].is_null() || status["lastState"]["terminated"].is_object();
    let source = |status: &&Value| {
        let container = text(&status["name"]);
        Source {
            place,
            pod: name.to_owned(),
            container: container.to_owned(),
            prefix: if all.len() > 1 { format!("[{name}/{container}] ") } else { format!("[{name}] ") },
            run: format!("{} {container} {}", pod["metadata"]["uid"], status["restartCount"]),
            running: status["state"]["running"].is_object(),
        }
    };
    Ok(all.iter().filter(has_run).map(source).collect())
}

struct Reader<'a> {
    session: &'a Session,
    options: &'a Options,
    appwrapper: AppWrapper,
}

pub(super) async fn run(session: &Session, options: &Options) -> Result<ExitCode> {
    let appwrapper = session.appwrapper(&options.name).await?;
    if let Some(worker) = session.follow(&appwrapper).await? {
        return Box::pin(run(&worker, options)).await;
    }
    let reader = Reader { session, options, appwrapper };
    if options.previous || options.attempt.is_some() {
        return past_logs::show(session, &reader.appwrapper, options.attempt, options.tail)
            .await
            .map(|()| ExitCode::SUCCESS);
    }
    let present = reader.list().await?;
    if options.follow && !has_ended(&reader.appwrapper) {
        return reader.follow().await;
    }
    let (name, phase) = (&options.name.name, reader.appwrapper.status.phase.name());
    if let (Some(container), true) = (&options.container, present.is_empty()) {
        bail!("{name} is {phase}, and no container named {container} has started");
    }
    if let (Some(rank), true) = (options.rank, present.is_empty()) {
        bail!("{name} is {phase}, and no pod with rank {rank} has started");
    }
    let has_failed = past_logs::last_failure(&reader.appwrapper).is_some();
    let hint = if has_failed { ", and `logs --previous` shows the failed attempt's, if it was kept" } else { "" };
    ensure!(
        !present.is_empty(),
        "{name} is {phase} and has no pod with a log.\n`kubectl appwrapper status {name}` says why{hint}."
    );
    let mut complete = true;
    for source in &present {
        complete &= survive(reader.copy(source, false, &mut None).await)?;
    }
    Ok(u8::from(!complete).into())
}

/// Each stream is a connection. The limit on open files is raised as far as it may be.
fn most_streams() -> usize {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        // macOS reports no limit, and refuses more than this.
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: current.max(maximum.or(Some(10_240))), maximum });
        if let Some(files) = getrlimit(Resource::Nofile).current {
            return usize::try_from(files).unwrap_or(usize::MAX).saturating_sub(OTHER_FILES).max(1);
        }
    }
    usize::MAX
}

fn has_ended(appwrapper: &AppWrapper) -> bool {
    matches!(appwrapper.status.phase, Phase::Succeeded | Phase::Failed)
}

fn has_code(error: &anyhow::Error, code: u16) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == code)
}

/// One log that cannot be read does not stop the others. Returns whether it was read.
fn survive(copied: Result<()>) -> Result<bool> {
    match copied {
        Err(error) if error.is::<ClosedPipe>() => Err(error),
        copied => Ok(copied.inspect_err(|error| remark("warning: ", &crate::plugin::output::describe(error))).is_ok()),
    }
}

impl Reader<'_> {
    fn wants(&self, source: &Source) -> bool {
        self.options.container.as_ref().is_none_or(|wanted| *wanted == source.container)
            && self.options.rank.is_none_or(|rank| source.place.has_rank(&self.appwrapper, rank))
    }

    async fn list(&self) -> Result<Vec<Source>> {
        let (Session { cluster, namespace, .. }, label) = (self.session, label_of(&self.appwrapper));
        let listed = cluster.list(&pods(), &Selection::labelled(namespace, &label), sources).await?;
        Ok(self.wanted(listed.into_iter().flatten()))
    }

    /// In the order of their ranks.
    fn wanted(&self, all: impl Iterator<Item = Source>) -> Vec<Source> {
        let mut wanted = Vec::from_iter(all.filter(|source| self.wants(source)));
        wanted.sort_by_key(|source| source.place);
        wanted
    }

    async fn follow(&self) -> Result<ExitCode> {
        let (session, metadata) = (self.session, &self.appwrapper.metadata);
        let own = Subject {
            namespace: session.namespace.clone(),
            ..Subject::all(pods()).labelled(&label_of(&self.appwrapper))
        };
        let pods = session.watch(own, sources);
        let watched = session.watch(Subject::all(appwrappers()).only(&metadata.key()), AppWrapper::read);
        ensure!(
            pods.settled().await && watched.settled().await,
            "following takes the rights list and watch on pods and appwrappers"
        );
        let (mut begun, mut streams, mut complete) = (HashSet::new(), FuturesUnordered::new(), true);
        let (mut attempt, mut told_left_out, most_streams) = (self.appwrapper.status.attempt.number, 0, most_streams());
        loop {
            let latest = watched.get(&metadata.key()).filter(|latest| latest.metadata.uid == metadata.uid);
            let number = latest.as_ref().map_or(attempt, |latest| latest.status.attempt.number);
            if std::mem::replace(&mut attempt, number) != number && number > 1 {
                remark("--- ", &format!("attempt {number}"));
            }
            let ended = latest.is_none_or(|latest| has_ended(&latest));
            // The watch on pods may be behind the one that told of the end.
            let mut new = match ended {
                true => self.list().await?,
                false => self.wanted(pods.all().into_iter().flat_map(|sources| sources.to_vec())),
            };
            new.retain(|source| !begun.contains(&source.run));
            let waiting = new.split_off(new.len().min(most_streams - streams.len()));
            let left_out = HashSet::<_>::from_iter(waiting.iter().filter(|it| it.running).map(|it| &it.pod)).len();
            // Logs that have ended make room in a moment, so the count is told only once it has settled.
            if new.is_empty() && std::mem::replace(&mut told_left_out, left_out) < left_out {
                let words = format!(
                    "{} left out, for the limit on open files; raise `ulimit -n`",
                    counted(left_out as i64, "pod")
                );
                remark("warning: ", &words);
            }
            begun.extend(new.iter().map(|source| source.run.clone()));
            streams.extend(new.into_iter().map(|source| self.copy_to_the_end(source, &pods)));
            if ended && streams.is_empty() {
                return Ok(u8::from(!complete).into());
            }
            tokio::select! {
                Some(copied) = streams.next() => complete &= survive(copied)?,
                () = session.next_change(), if !ended => {}
                () = tokio::time::sleep(RECONNECT_PAUSE), if !waiting.is_empty() && !ended => {}
            }
            // Each look at an ended job's pods is a request, so its streams are seen to their ends first.
            while ended && let Some(copied) = streams.next().await {
                complete &= survive(copied)?;
            }
        }
    }

    /// A stream also ends when the kubelet or the API server drops it, which a job of days will see.
    async fn copy_to_the_end(&self, source: Source, pods: &Cache<Vec<Source>>) -> Result<()> {
        let key = Key::new(&self.session.namespace, &source.pod);
        let state = || pods.get(&key)?.iter().find(|now| now.run == source.run).map(|now| now.running);
        let mut last = None;
        loop {
            let copied = self.copy(&source, true, &mut last).await;
            let is_final = |error: &anyhow::Error| error.is::<ClosedPipe>() || has_code(error, 403);
            if copied.as_ref().is_err_and(is_final) || (copied.is_ok() && state() != Some(true)) {
                return copied;
            }
            tokio::time::sleep(RECONNECT_PAUSE).await;
            match state() {
                Some(true) => {}
                Some(false) => {
                    let rest = self.copy(&source, false, &mut last).await;
                    return rest.or_else(|error| if has_code(&error, 404) { Ok(()) } else { Err(error) });
                }
                // The pod has gone, and its log with it.
                None => return Ok(()),
            }
        }
    }

    /// Prints the lines after `last`, and keeps that at the time of the last one.
    async fn copy(&self, source: &Source, follow: bool, last: &mut Option<Timestamp>) -> Result<()> {
        let since = *last;
        let wanted = LogParams {
            container: Some(source.container.clone()),
            tail_lines: self.options.tail.filter(|_| since.is_none()).map(i64::from),
            // The request rounds it to a second.
            since_time: since.and_then(|since| Timestamp::from_second(since.as_second()).ok()),
            timestamps: true,
            follow,
            ..LogParams::default()
        };
        let pods =
            Api::<k8s_openapi::api::core::v1::Pod>::namespaced(self.session.client.clone(), &self.session.namespace);
        let stream =
            pods.log_stream(&source.pod, &wanted).await.with_context(|| format!("no log of {}", source.pod))?;
        let (mut stream, mut bytes) = (std::pin::pin!(stream), Vec::new());
        while stream.read_until(b'\n', &mut bytes).await? > 0 {
            let line = String::from_utf8_lossy(&bytes);
            let line = line.trim_end_matches(['\r', '\n']);
            let stamped = line.split_once(' ').and_then(|(time, words)| Some((time.parse::<Timestamp>().ok()?, words)));
            if stamped.is_none_or(|(time, _)| Some(time) > since) {
                let mut page = Page::new();
                page.line(
                    BOLD,
                    &source.prefix,
                    stamped.filter(|_| !self.options.timestamps).map_or(line, |(_, words)| words),
                );
                page.print()?;
                *last = stamped.map(|(time, _)| time).or(*last);
            }
            bytes.clear();
        }
        Ok(())
    }
}
