//! Looking for signs of life in pods' logs.

use super::io::Io;
use crate::api::Time;
use crate::api::meta::Key;
use crate::model::pods::log_search::{EmptyLogs, LogSearch};
use crate::model::pods::pod::State;
use crate::model::request::Query;

/// The time of some sign of life after `since`, if there is one. Stops at the first.
pub(super) async fn activity(io: &impl Io, key: &Key, since: Time, empty_logs: &mut EmptyLogs) -> Option<Time> {
    let running: Vec<(Key, Vec<String>, Time)> = {
        let world = io.world();
        let running = world.pods.of(key).iter().filter(|pod| pod.state == State::Running);
        running.map(|pod| (Key::new(key.namespace(), &pod.name), pod.containers.clone(), pod.placed)).collect()
    };
    let youngest = running.iter().map(|(_, _, placed)| *placed).max().unwrap_or_else(|| io.now());
    if youngest > since {
        return Some(youngest);
    }
    let mut search = LogSearch::new(since, std::mem::take(empty_logs));
    'pods: for (pod, containers, _) in running {
        for container in containers {
            let query = Query::LastLogTime { pod: pod.clone(), container: container.clone() };
            let line = io.read(query, |line| Ok(line.to_owned())).await.ok().map(|lines| lines.concat());
            if search.finds_life(pod.name(), &container, line.as_deref(), io.now()) {
                break 'pods;
            }
        }
    }
    *empty_logs = search.empty;
    search.activity
}
