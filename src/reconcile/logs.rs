//! Looking for signs of life in pods' logs.

use super::io::Io;
use crate::api::Time;
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::Key;
use crate::model::components::protection::is_auxiliary;
use crate::model::pods::group::PodGroup;
use crate::model::pods::log_search::{EmptyLogs, LogSearch};
use crate::model::pods::pod::{Pod, State};
use crate::model::request::Query;

/// A running pod.
#[derive(PartialEq)]
pub(super) struct Source {
    pod: String,
    containers: Vec<String>,
    placed: Time,
}

/// What only helps the work says nothing of its progress, and an agent says more of its container than the log does.
/// `read_live` stands in for the cached pods.
pub(super) fn sources(io: &impl Io, appwrapper: &AppWrapper, read_live: Option<&PodGroup>) -> Vec<Source> {
    let (key, now, world) = (appwrapper.metadata.key(), io.now(), io.world());
    let has_pattern = world.policy(&appwrapper.metadata).progress_pattern.is_some();
    let source = |pod: &Pod| {
        let agent = pod.agent().filter(|_| world.agents.of(&key).get(&pod.uid).is_some_and(|it| it.is_alive(now)));
        let is_unwatched = |name: &&String| agent.is_none_or(|agent| !has_pattern && agent.container != **name);
        let containers = pod.containers.iter().filter(is_unwatched).cloned().collect();
        Source { pod: pod.name.clone(), containers, placed: pod.placed }
    };
    let helps = |pod: &Pod| pod.component.is_some_and(|index| is_auxiliary(appwrapper, index));
    let pods = read_live.unwrap_or(world.pods.of(&key));
    pods.iter().filter(|pod| pod.state == State::Running && !helps(pod)).map(source).collect()
}

/// The time of some sign of life after `since`, if there is one. Stops at the first.
pub(super) async fn activity(
    io: &impl Io,
    key: &Key,
    sources: &[Source],
    since: Time,
    empty_logs: &mut EmptyLogs,
) -> Option<Time> {
    let youngest = sources.iter().map(|source| source.placed).max().unwrap_or_else(|| io.now());
    if youngest > since {
        return Some(youngest);
    }
    let mut search = LogSearch::new(since, std::mem::take(empty_logs));
    'pods: for Source { pod, containers, .. } in sources {
        for container in containers {
            let query = Query::LastLogTime { pod: Key::new(key.namespace(), pod), container: container.clone() };
            let line = io.read(query, |line| Ok(line.to_owned())).await.ok().map(|lines| lines.concat());
            if search.finds_life(pod, container, line.as_deref(), io.now()) {
                break 'pods;
            }
        }
    }
    *empty_logs = search.empty;
    search.activity
}
