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

/// What only helps the work says nothing of its progress.
pub(super) fn sources(appwrapper: &AppWrapper, pods: &PodGroup) -> Vec<Source> {
    let source = |pod: &Pod| Source { pod: pod.name.clone(), containers: pod.containers.clone(), placed: pod.placed };
    let helps = |pod: &Pod| pod.component.is_some_and(|index| is_auxiliary(appwrapper, index));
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
