//! Kubernetes Events, sent in the background: a slow or failed one must not hold up or fail a pass.

use chrono::{SubsecRound, Utc};
use serde_json::{Value, json};
use tokio::sync::{Mutex, mpsc};
use tracing::debug;

use crate::api::appwrapper::AppWrapper;
use crate::api::names;
use crate::api::status::MESSAGE_LIMIT;
use crate::client::requests::Cluster;
use crate::decide::plan::Event;
use crate::model::resource;
use crate::util::json::text;
use crate::util::text::one_line;

/// Past this many of a type waiting, new ones are dropped.
const BACKLOG: usize = 2048;

/// A namespace, and an Event as bytes, which take a tenth of the room while they wait.
type QueuedEvent = (String, Vec<u8>);

/// Warnings have a line of their own, so that a flood of submissions neither delays nor displaces word of a failure.
pub(crate) struct Events {
    warnings: mpsc::Sender<QueuedEvent>,
    others: mpsc::Sender<QueuedEvent>,
    outbox: Mutex<Outbox>,
}

struct Outbox {
    warnings: mpsc::Receiver<QueuedEvent>,
    others: mpsc::Receiver<QueuedEvent>,
}

impl Outbox {
    async fn next(&mut self) -> Option<QueuedEvent> {
        tokio::select! {
            biased;
            warning = self.warnings.recv() => warning,
            other = self.others.recv() => other,
        }
    }
}

impl Events {
    pub fn new() -> Self {
        let ((warnings, waiting_warnings), (others, waiting_others)) = (mpsc::channel(BACKLOG), mpsc::channel(BACKLOG));
        Self { warnings, others, outbox: Mutex::new(Outbox { warnings: waiting_warnings, others: waiting_others }) }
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
        let line = if event.warning { &self.warnings } else { &self.others };
        if line.try_send((namespace.to_owned(), body.to_string().into_bytes())).is_err() {
            debug!(reason = event.reason, "dropped an event");
        }
    }

    pub async fn deliver(&self, cluster: &Cluster) {
        let (events, mut outbox) = (resource::events(), self.outbox.lock().await);
        while let Some((namespace, body)) = outbox.next().await {
            let Ok(event) = serde_json::from_slice(&body) else { continue };
            if let Err(error) = cluster.create(&events, &namespace, &event).await {
                debug!(%error, "cannot record an event");
                tokio::time::sleep(error.retry_after()).await;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_warning_passes_a_flood_of_other_events() {
        let events = Events::new();
        (0..=BACKLOG).for_each(|_| events.on_node("node", &Event::normal("Routine", "")));
        events.on_node("node", &Event::warning("Trouble", ""));
        let (_, first) = events.outbox.lock().await.next().await.unwrap();
        assert_eq!(serde_json::from_slice::<Value>(&first).unwrap()["reason"], "Trouble");
    }
}
