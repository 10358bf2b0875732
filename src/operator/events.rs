//! Kubernetes Events, sent in the background: a slow or failed one must not hold up or fail a pass.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Mutex;

use chrono::{SubsecRound, TimeDelta, Utc};
use prometheus::IntCounter;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tracing::debug;

use super::fair_line::FairLine;
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::{Key, Meta};
use crate::api::status::MESSAGE_LIMIT;
use crate::api::{Time, names};
use crate::client::requests::Cluster;
use crate::decide::plan::Event;
use crate::model::patch::Patch;
use crate::model::resource;
use crate::util::json::text;
use crate::util::lock;
use crate::util::text::one_line;

/// Of each type, shared evenly among the namespaces that have some waiting. Past its share, new ones are dropped.
const BACKLOG: usize = 2048;

/// As bytes, which take a tenth of the room while they wait.
struct QueuedEvent {
    namespace: String,
    body: Vec<u8>,
}

/// An event that comes again within this time raises the count of the first.
const SERIES: TimeDelta = TimeDelta::minutes(10);

/// By the hash of what an event says and of whom: the name of its object, its count and its last time.
#[derive(Default)]
struct Series(HashMap<u64, (String, u64, Time)>);

impl Series {
    /// Returns the name and the count of the earlier event that this one repeats.
    fn join(&mut self, event: &Value, now: Time) -> Option<(String, u64)> {
        if self.0.len() >= BACKLOG {
            self.0.clear();
        }
        let key = BuildHasherDefault::<DefaultHasher>::default()
            .hash_one(["involvedObject", "reason", "message"].map(|it| &event[it]));
        let earlier =
            self.0.remove(&key).filter(|(.., last)| now - *last < SERIES).map(|(name, count, _)| (name, count + 1));
        let (name, count) = earlier.clone().unwrap_or_else(|| (text(&event["metadata"]["name"]).into(), 1));
        self.0.insert(key, (name, count, now));
        earlier
    }
}

pub(super) struct Events {
    /// Warnings first, so that a flood of submissions neither delays nor displaces word of a failure.
    lines: Mutex<[FairLine<QueuedEvent>; 2]>,
    queued: Notify,
    dropped: IntCounter,
}

impl Events {
    pub fn new(dropped: IntCounter) -> Self {
        Self { lines: Mutex::default(), queued: Notify::new(), dropped }
    }

    fn next(&self) -> Option<QueuedEvent> {
        lock(&self.lines).iter_mut().find_map(|line| line.pop(|_| true))
    }

    pub fn on_appwrapper(&self, appwrapper: &AppWrapper, event: &Event) {
        let metadata = &appwrapper.metadata;
        let about = json!({"apiVersion": names::API_VERSION, "kind": names::KIND, "namespace": metadata.namespace, "name": metadata.name, "uid": metadata.uid});
        self.send(&metadata.namespace, about, event);
    }

    /// With the name as its UID, as the kubelet's are, so that `kubectl describe node` finds it.
    pub fn on_node(&self, node: &str, event: &Event) {
        self.send("default", json!({"apiVersion": "v1", "kind": "Node", "name": node, "uid": node}), event);
    }

    pub fn on_config_map(&self, metadata: &Meta, event: &Event) {
        let about = json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": metadata.namespace, "name": metadata.name, "uid": metadata.uid});
        self.send(&metadata.namespace, about, event);
    }

    fn send(&self, namespace: &str, about: Value, event: &Event) {
        let now = Utc::now();
        let prefix: String = text(&about["name"]).chars().take(200).collect();
        let body = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": format!("{}.{:x}", prefix.trim_end_matches(['.', '-']), now.timestamp_nanos_opt().unwrap_or_default())},
            "involvedObject": about,
            "type": if event.warning { "Warning" } else { "Normal" },
            "reason": event.reason,
            "message": one_line(&event.message, MESSAGE_LIMIT),
            "source": {"component": names::FIELD_MANAGER},
            "reportingComponent": names::CONTROLLER,
            "firstTimestamp": now.trunc_subsecs(0),
            "lastTimestamp": now.trunc_subsecs(0),
            "count": 1,
        });
        let line = &mut lock(&self.lines)[usize::from(!event.warning)];
        if line.waiting_in(namespace) * line.namespaces() >= BACKLOG {
            self.dropped.inc();
            return debug!(reason = event.reason, "dropped an event");
        }
        line.push(namespace, QueuedEvent { namespace: namespace.to_owned(), body: body.to_string().into_bytes() });
        self.queued.notify_one();
    }

    pub async fn deliver(&self, cluster: &Cluster) {
        let mut series = Series::default();
        loop {
            let Some(QueuedEvent { namespace, body }) = self.next() else {
                self.queued.notified().await;
                continue;
            };
            let Ok(event) = serde_json::from_slice::<Value>(&body) else { continue };
            if let Some((name, count)) = series.join(&event, Utc::now()) {
                let repeat = Patch::Merge(json!({"count": count, "lastTimestamp": event["lastTimestamp"]}));
                if cluster.patch(&resource::events(), &Key::new(&namespace, &name), &repeat).await.is_ok() {
                    continue;
                }
            }
            if let Err(error) = cluster.create(&resource::events(), &namespace, &event).await {
                self.dropped.inc();
                debug!(%error, "cannot record an event");
                tokio::time::sleep(error.retry_after()).await;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warning_and_another_namespace_pass_a_flood() {
        let events = Events::new(IntCounter::new("dropped", "dropped").unwrap());
        (0..=BACKLOG).for_each(|_| events.send("noisy", json!({}), &Event::normal("Routine", "")));
        events.send("quiet", json!({}), &Event::normal("Neighbour", ""));
        events.send("noisy", json!({}), &Event::warning("Trouble", ""));
        let reasons =
            [(); 3].map(|()| serde_json::from_slice::<Value>(&events.next().unwrap().body).unwrap()["reason"].take());
        assert_eq!(reasons, ["Trouble", "Routine", "Neighbour"]);
        assert_eq!(events.dropped.get(), 1);
    }

    #[test]
    fn a_repeat_joins_the_first_event_until_its_series_has_paused() {
        let (mut series, start) = (Series::default(), Time::default());
        let cases = [
            ("a", "no", 0, None),
            ("b", "no", 9, Some(2)),
            ("c", "other", 9, None),
            ("d", "no", 18, Some(3)),
            ("e", "no", 28, None),
        ];
        for (name, message, minute, count) in cases {
            let joined = series
                .join(&json!({"metadata": {"name": name}, "message": message}), start + TimeDelta::minutes(minute));
            assert_eq!(joined, count.map(|count| ("a".to_owned(), count)), "{name}");
        }
    }
}
