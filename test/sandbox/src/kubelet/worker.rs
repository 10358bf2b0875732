//! Keeps the API server's pods in step with the simulated ones, with a task for each.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use serde_json::{Value, json};
use tokio::sync::{Notify, Semaphore};

use super::container::{Cause, Time, timestamp};
use super::pod::Pod;
use super::volumes::Volumes;
use crate::api::watch::{self, Change};
use crate::api::{JSON, Transport};
use crate::background::{Lock, Tasks};
use crate::json::text;
use crate::object::Object;

const WRITES_IN_FLIGHT: usize = 16;
const RETRY_PAUSE: Duration = Duration::from_millis(250);
const MOUNT_RETRY: Duration = Duration::from_millis(500);
const STRATEGIC_MERGE_PATCH: &str = "application/strategic-merge-patch+json";

#[derive(Clone)]
pub enum NodeFault {
    /// Nothing more is heard of its pods.
    Down,
    /// Every pod exits with this code as soon as it has started.
    FailsPods(i32),
    /// No new pod is admitted.
    RefusesPods(Cause),
}

#[derive(Default)]
pub struct State {
    /// By UID, each with the way to wake its task.
    pub pods: HashMap<String, (Pod, Arc<Notify>)>,
    pub held_namespaces: HashMap<String, Cause>,
    pub node_faults: HashMap<String, NodeFault>,
}

impl State {
    pub fn wake_all(&self) {
        self.pods.values().for_each(|(_, wake)| wake.notify_one());
    }
}

/// What a pod's task has to do now.
struct Step {
    events: Vec<Value>,
    status: Option<Value>,
    remove: bool,
    next: Option<Time>,
}

#[derive(Clone)]
pub struct Workers {
    pub state: Arc<Lock<State>>,
    transport: Transport,
    tasks: Tasks,
    writes: Arc<Semaphore>,
}

impl Workers {
    pub fn start(transport: &Transport, tasks: &Tasks) -> Self {
        let writes = Arc::new(Semaphore::new(WRITES_IN_FLIGHT));
        let workers = Self { state: Arc::default(), transport: transport.clone(), tasks: tasks.clone(), writes };
        let observer = workers.clone();
        let bound_pods = "/api/v1/pods?fieldSelector=spec.nodeName!%3D".to_owned();
        tasks.spawn(watch::follow(transport.clone(), bound_pods, move |change| observer.observe(change)));
        workers
    }

    fn observe(&self, change: Change) {
        match change {
            Change::Stored(pod) => self.track(&pod),
            Change::Deleted(pod) => self.forget(pod.uid()),
            Change::Listed { objects, .. } => {
                let known: Vec<_> = self.state.lock().pods.keys().cloned().collect();
                let gone = known.iter().filter(|uid| objects.iter().all(|pod| pod.uid() != *uid));
                gone.for_each(|uid| self.forget(uid));
                objects.iter().for_each(|pod| self.track(pod));
            }
        }
    }

    fn track(&self, pod: &Value) {
        let mut state = self.state.lock();
        let (simulated, wake) = state.pods.entry(pod.uid().to_owned()).or_insert_with(|| {
            let wake = Arc::new(Notify::new());
            let path = format!("/api/v1/namespaces/{}/pods/{}", pod.namespace(), pod.name());
            self.tasks.spawn(self.clone().run(pod.uid().to_owned(), path, Volumes::of(pod), wake.clone()));
            (Pod::new(pod, Utc::now()), wake)
        });
        simulated.is_deleted = pod.is_being_deleted();
        wake.notify_one();
    }

    fn forget(&self, uid: &str) {
        if let Some((_, wake)) = self.state.lock().pods.remove(uid) {
            wake.notify_one();
        }
    }

    async fn run(self, uid: String, path: String, mut volumes: Volumes, wake: Arc<Notify>) {
        let mut reported = None;
        let mut removed = false;
        while let Some(step) = self.step(&uid, volumes.mount(&self.transport).await) {
            for event in &step.events {
                let namespace = &event["involvedObject"]["namespace"];
                self.write("POST", &format!("/api/v1/namespaces/{}/events", text(namespace)), JSON, event.clone())
                    .await;
            }
            if step.status.is_some() && step.status != reported {
                let patch = json!({"metadata": {"uid": uid}, "status": step.status});
                if self.write("PATCH", &format!("{path}/status"), STRATEGIC_MERGE_PATCH, patch).await {
                    reported = step.status;
                }
            } else if step.remove && !removed {
                let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
                removed = self.write("DELETE", &path, JSON, options).await;
            } else if let Some(next) = step.next {
                let _ = tokio::time::timeout((next - Utc::now()).to_std().unwrap_or_default(), wake.notified()).await;
            } else {
                wake.notified().await;
            }
        }
    }

    /// Absent once the pod is gone.
    fn step(&self, uid: &str, is_mounted: bool) -> Option<Step> {
        let now = Utc::now();
        let State { pods, held_namespaces, node_faults } = &mut *self.state.lock();
        let (pod, _) = pods.get_mut(uid)?;
        let creating = Cause { reason: "ContainerCreating".into(), message: String::new() };
        let held = held_namespaces.get(&pod.namespace).or((!is_mounted).then_some(&creating));
        match node_faults.get(&pod.node) {
            Some(NodeFault::Down) => return Some(Step { events: Vec::new(), status: None, remove: false, next: None }),
            Some(NodeFault::FailsPods(code)) => {
                pod.advance(now, held);
                pod.container("")?.exit(now, *code, "");
            }
            Some(NodeFault::RefusesPods(cause)) => pod.refuse(now, cause),
            None => {}
        }
        pod.advance(now, held);
        let next = if is_mounted || pod.has_ended() { pod.deadline() } else { Some(now + MOUNT_RETRY) };
        let event = |container: String| {
            let about = json!({"kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": uid, "fieldPath": format!("spec.containers{{{container}}}")});
            let message = format!("Stopping container {container}");
            json!({"metadata": {"generateName": "killing-"}, "involvedObject": about, "type": "Normal", "reason": "Killing", "message": message, "lastTimestamp": timestamp(now)})
        };
        let events = std::mem::take(&mut pod.stopped).into_iter().map(event).collect();
        Some(Step { events, status: Some(pod.status()), remove: pod.is_deleted && pod.has_ended(), next })
    }

    /// Returns false, after a pause, if the write is worth another try.
    async fn write(&self, method: &str, path: &str, content_type: &str, body: Value) -> bool {
        let _turn = self.writes.acquire().await;
        let answer = self.transport.json(method, path, content_type, Some(&body)).await;
        // The pod is gone, or somebody else has ended it.
        let is_settled = answer.map_or_else(|error| matches!(error.code, 404 | 422), |_| true);
        if !is_settled {
            tokio::time::sleep(RETRY_PAUSE).await;
        }
        is_settled
    }
}
