//! Reading the ends of an attempt's logs, and storing them.

use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, join, join_all, select};
use serde_json::Value;

use super::io::{Io, Report};
use super::requests;
use crate::api::appwrapper::AppWrapper;
use crate::api::kept_log::{KeptLog, PodLog};
use crate::api::meta::Key;
use crate::api::status::{Failure, Remedy};
use crate::decide::plan::Event;
use crate::model::error::{ApiError, Refusal, Result};
use crate::model::request::{Collection, Query, Verb, Write};
use crate::model::resource::{kept_logs, pods};
use crate::model::wakeups::Monitor;
use crate::util::json::{items, text};

/// The first pod's log is kept to this many bytes, and each other's to `SHORT`.
const LONGEST: usize = 64 << 10;
const SHORT: usize = 2 << 10;
const SHORT_LINES: i64 = 30;
/// The GPUs stand idle meanwhile, and any pod's node may have died unnoticed.
const PATIENCE: Duration = Duration::from_secs(5);
/// A kubelet that has just reported an exit is alive, and at worst busy.
const PATIENCE_AFTER_EXIT: Duration = Duration::from_secs(20);
const PATIENCE_FOR_OTHERS: Duration = Duration::from_secs(2);
const MOST_BYTES: usize = 8 * LONGEST;
const MOST_READS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Run {
    Current,
    Previous,
    /// The run has ended and restarts with no back-off, so it may be the previous one before the status says so.
    First,
}

/// Nothing waits for a second try, so what cannot be read or stored is only reported.
pub(super) async fn keep(io: &impl Io, appwrapper: &AppWrapper, pods: &[String]) {
    let (metadata, attempt) = (&appwrapper.metadata, appwrapper.status.attempt.number);
    let Some((first, others)) = pods.split_first() else { return };
    let others = others.iter().map(|pod| within(io, PATIENCE_FOR_OTHERS, short_end(io, appwrapper, pod)));
    let has_exited = appwrapper.status.failures.last().is_some_and(|record| record.exit_code.is_some());
    let patience = if has_exited { PATIENCE_AFTER_EXIT } else { PATIENCE };
    let mut so_far = None;
    let long = within(io, patience, long_end(io, appwrapper, first, &mut so_far));
    let (first, others) = join(long, join_all(others)).await;
    // A busy kubelet sends some thousand lines a second, and the last few matter most.
    let first = first.or_else(|error| so_far.map(Some).ok_or(error));
    let mut problem = first.as_ref().err().map(ToString::to_string);
    let kept = KeptLog { attempt, pods: [first].into_iter().chain(others).flatten().flatten().collect() };
    if !kept.pods.is_empty() {
        let (collection, key) = (Collection::Unwatched(kept_logs()), KeptLog::key(metadata, attempt));
        let stored = io.write(&Write { collection, key, verb: Verb::Create(kept.object(metadata)) }).await;
        problem = stored.err().filter(|error| !error.is(Refusal::AlreadyExists)).map(|it| it.to_string()).or(problem);
        io.world().wakeups.monitors.push(Monitor::KeptLogs);
    }
    if let Some(problem) = problem {
        let words = format!("The log of attempt {attempt} is not kept: {problem}");
        io.report(appwrapper, Report::Event(&Event::warning("LogNotKept", words)));
    }
}

async fn within<T>(io: &impl Io, patience: Duration, read: impl Future<Output = Result<T>>) -> Result<T> {
    match select(pin!(read), pin!(io.sleep(patience))).await {
        Either::Left((answer, _)) => answer,
        Either::Right(_) => Err(ApiError::Unanswered(format!("there was no answer within {} s", patience.as_secs()))),
    }
}

fn end_of(pod: &Key, container: &str, log: &str, bytes: usize) -> PodLog {
    let log = log[log.ceil_char_boundary(log.len().saturating_sub(bytes))..].to_owned();
    PodLog { pod: pod.name().into(), container: container.into(), log }
}

async fn short_end(io: &impl Io, appwrapper: &AppWrapper, name: &str) -> Result<Option<PodLog>> {
    let container = io.world().pods.of(&appwrapper.metadata.key()).get(name).and_then(|pod| {
        pod.trouble.as_ref().and_then(|trouble| trouble.container.clone()).or(pod.containers.first().cloned())
    });
    let (pod, Some(container)) = (Key::new(&appwrapper.metadata.namespace, name), container) else { return Ok(None) };
    let (lines, most_bytes) = (SHORT_LINES, LONGEST as i64);
    let query = Query::LogTail { pod: pod.clone(), container: container.clone(), previous: false, lines, most_bytes };
    Ok(Some(end_of(&pod, &container, &io.read(query, |log| Ok(log.to_owned())).await?.concat(), SHORT)))
}

/// `so_far` holds a shorter end while a longer one is read.
async fn long_end(
    io: &impl Io,
    appwrapper: &AppWrapper,
    name: &str,
    so_far: &mut Option<PodLog>,
) -> Result<Option<PodLog>> {
    let key = Key::new(&appwrapper.metadata.namespace, name);
    let blame = appwrapper.status.failures.last().filter(|record| record.pod.as_deref() == Some(name));
    let pod = requests::look_up(io, pods(), &key).await?;
    let Some((container, run)) = run_that_failed(&pod, blame.unwrap_or(&Failure::default())) else { return Ok(None) };
    read_end(io, &key, container, run == Run::Previous, so_far).await?;
    let log = so_far.take();
    if run == Run::First {
        // The kubelet refuses this if there is no previous run.
        let _ = read_end(io, &key, container, true, so_far).await;
    }
    Ok(so_far.take().or(log))
}

/// The kubelet counts bytes only from the start of what it sends, so this searches for a number of lines that fits.
async fn read_end(io: &impl Io, pod: &Key, container: &str, previous: bool, end: &mut Option<PodLog>) -> Result<()> {
    let (mut too_few, mut too_many, mut lines) = (1, LONGEST, 1024);
    for _ in 0..MOST_READS {
        let query = Query::LogTail {
            pod: pod.clone(),
            container: container.into(),
            previous,
            lines: lines as i64,
            most_bytes: MOST_BYTES as i64,
        };
        let log = io.read(query, |log| Ok(log.to_owned())).await?.concat();
        if log.len() >= MOST_BYTES && lines > 1 {
            too_many = lines;
        } else {
            *end = Some(end_of(pod, container, &log, LONGEST));
            if log.len() >= LONGEST || log.lines().count() < lines {
                break;
            }
            too_few = lines;
        }
        lines = (too_few * too_many).isqrt();
    }
    Ok(())
}

/// The container, and which of its runs. None if it has no log.
fn run_that_failed<'a>(pod: &'a Value, failure: &Failure) -> Option<(&'a str, Run)> {
    let wanted = failure.container.as_deref().unwrap_or(text(&pod["spec"]["containers"][0]["name"]));
    let mut statuses = ["containerStatuses", "initContainerStatuses"].iter().flat_map(|it| items(&pod["status"][it]));
    let status = statuses.find(|status| status["name"] == wanted)?;
    let (state, has_ended_before) = (&status["state"], status["lastState"]["terminated"].is_object());
    let run = match failure.exit_code {
        _ if failure.remedy.is_some_and(Remedy::keeps_pods) => Run::Current,
        Some(_) if state["running"].is_object() && has_ended_before => Run::Previous,
        Some(_) if !has_ended_before && pod["spec"]["restartPolicy"] != "Never" => Run::First,
        _ => Run::Current,
    };
    (has_ended_before || state["waiting"].is_null()).then_some((text(&status["name"]), run))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_end_is_cut_between_two_characters() {
        assert_eq!(end_of(&Key::new("", "a"), "main", "ééé!", 4).log, "é!");
    }

    #[test]
    fn the_log_is_that_of_the_run_that_failed() {
        let cases = [
            ("terminated", false, Some(1), Some(Run::First)),
            ("running", true, Some(1), Some(Run::Previous)),
            ("running", true, None, Some(Run::Current)),
            ("waiting", true, Some(1), Some(Run::Current)),
            ("waiting", false, None, None),
        ];
        for (state, has_ended_before, exit_code, run) in cases {
            let last = json!({"terminated": has_ended_before.then_some(json!({}))});
            let status = json!({"name": "main", "state": {state: {}}, "lastState": last});
            let pod = json!({"spec": {"containers": [{"name": "main"}]}, "status": {"containerStatuses": [status]}});
            let found = run_that_failed(&pod, &Failure { exit_code, ..Failure::default() });
            assert_eq!(found, run.map(|run| ("main", run)), "{status}");
        }
    }
}
