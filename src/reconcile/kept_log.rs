//! Keeping the end of a log before a tear-down takes it away.

use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, select};
use serde_json::Value;

use super::io::{Io, Report};
use super::requests;
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::Key;
use crate::api::names::OWNER_UID;
use crate::api::status::{Failure, Phase};
use crate::decide::plan::Event;
use crate::model::error::{ApiError, Result};
use crate::model::pods::kept_log::{self, KeptLog, LONGEST};
use crate::model::request::{Collection, Query, Verb, Write};
use crate::model::resource::{config_maps, pods};
use crate::util::json::{items, text};

/// The GPUs stand idle meanwhile.
const PATIENCE: Duration = Duration::from_secs(10);
const MOST_BYTES: usize = 8 * LONGEST;
const MOST_READS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Run {
    Current,
    Previous,
    /// The run has ended and restarts with no back-off, so it may be the previous one before the status says so.
    First,
}

/// Tries once for each attempt that has failed. `tried` is the last of those.
pub(super) async fn keep(io: &impl Io, appwrapper: &AppWrapper, tried: &mut Option<i64>) {
    let status = &appwrapper.status;
    if !(matches!(status.phase, Phase::Resetting | Phase::Failed) && status.is_deployed() && appwrapper.is_ours()) {
        *tried = None;
        return;
    }
    let Some(failure) = status.failures.last().filter(|it| tried.replace(it.attempt) != Some(it.attempt)) else {
        return;
    };
    let problem = match select(pin!(copy(io, appwrapper, failure)), pin!(io.sleep(PATIENCE))).await {
        Either::Left((Ok(()), _)) => return,
        Either::Left((Err(error), _)) => error.to_string(),
        Either::Right(_) => format!("there was no answer within {PATIENCE:?}"),
    };
    let words = format!("The log of attempt {} is not kept: {problem}", failure.attempt);
    io.report(appwrapper, Report::Event(&Event::warning("LogNotKept", words)));
}

async fn copy(io: &impl Io, appwrapper: &AppWrapper, failure: &Failure) -> Result<()> {
    let (metadata, collection) = (&appwrapper.metadata, Collection::Unwatched(config_maps()));
    let name = {
        let world = io.world();
        let first = world.pods.of(&metadata.key()).iter().next().map(|pod| pod.name.clone());
        let is_out_of_reach = failure.node.as_ref().is_some_and(|node| world.fleet.is_dead(node));
        failure.pod.clone().or(first).filter(|_| !is_out_of_reach)
    };
    let Some(pod_key) = name.map(|name| Key::new(&metadata.namespace, &name)) else { return Ok(()) };
    let pod = requests::look_up(io, pods(), &pod_key).await?;
    let is_ours = pod["metadata"]["annotations"][OWNER_UID] == metadata.uid;
    let Some((container, run)) = run_that_failed(&pod, failure).filter(|_| is_ours) else { return Ok(()) };

    let key = kept_log::key(metadata, failure.attempt);
    let occupant = requests::look_up(io, config_maps(), &key).await?;
    let earlier = KeptLog::read(&occupant, metadata);
    if earlier.as_ref().is_some_and(|kept| kept.attempt == failure.attempt) {
        return Ok(());
    }
    if earlier.is_none() && !occupant.is_null() {
        return Err(ApiError::Unanswered(format!("the ConfigMap {} is somebody else's", key.name())));
    }
    let mut log = read_end(io, &pod_key, container, run == Run::Previous).await?;
    if run == Run::First {
        log = read_end(io, &pod_key, container, true).await.unwrap_or(log);
    }
    if earlier.is_some() {
        io.write(&Write::delete(collection.clone(), key.clone(), text(&occupant["metadata"]["uid"]), false)).await?;
    }
    let kept = KeptLog { attempt: failure.attempt, pod: pod_key.name().into(), container: container.into(), log };
    io.write(&Write { collection, key, verb: Verb::Create(kept.config_map(metadata)) }).await.map(drop)
}

/// The kubelet counts bytes only from the start of what it sends, so this searches for a number of lines that fits.
async fn read_end(io: &impl Io, pod: &Key, container: &str, previous: bool) -> Result<String> {
    let (mut too_few, mut too_many, mut lines, mut end) = (1, LONGEST, 1024, String::new());
    for _ in 0..MOST_READS {
        let (pod, container) = (pod.clone(), container.to_owned());
        let query = Query::LogTail { pod, container, previous, lines: lines as i64, most_bytes: MOST_BYTES as i64 };
        let log = io.read(query, |log| Ok(log.to_owned())).await?.concat();
        if log.len() >= MOST_BYTES && lines > 1 {
            too_many = lines;
        } else if log.len() >= LONGEST || log.lines().count() < lines {
            return Ok(log);
        } else {
            (too_few, end) = (lines, log);
        }
        lines = (too_few * too_many).isqrt();
    }
    Ok(end)
}

/// The container, and which of its runs. None if it has no log.
fn run_that_failed<'a>(pod: &'a Value, failure: &Failure) -> Option<(&'a str, Run)> {
    let wanted = failure.container.as_deref().unwrap_or(text(&pod["spec"]["containers"][0]["name"]));
    let mut statuses = ["containerStatuses", "initContainerStatuses"].iter().flat_map(|it| items(&pod["status"][it]));
    let status = statuses.find(|status| status["name"] == wanted)?;
    let (state, has_ended_before) = (&status["state"], status["lastState"]["terminated"].is_object());
    let run = match failure.exit_code {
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
