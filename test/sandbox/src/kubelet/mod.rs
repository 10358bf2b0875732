//! The simulated kubelet of every node. It runs no command, and acts out what the command says.
//!
//! | In a container's script | Effect |
//! |---|---|
//! | `sleep 1.5` | Runs that long, and succeeds if the script ends there |
//! | `exit 3` | Ends with that code |
//! | `echo text` | A line in the log |
//! | `echo text > /dev/termination-log` | The termination message |
//! | `printf '\rstep 1'` | Nothing: a line with no end does not reach the log |
//! | `trap 'exit 0' TERM` | Ends with that code when it is told to stop |
//! | `for i in $(seq 9); do ...; done` | So many rounds |
//! | `sleep infinity`; another loop; no `sleep` or `exit` | Runs until told otherwise. As an init container, only the first does |
//!
//! Init containers, sidecars and restart policies behave as on a real node. A malformed image name gives
//! `InvalidImageName`. A deleted pod is reported Failed, with exit code 143, before it goes. A pod whose Secret or
//! ConfigMap volume is missing waits in `ContainerCreating`, and only a `FailedMount` event says why.

pub(crate) mod boot;
mod container;
mod log;
mod log_server;
mod nodes;
mod pod;
mod script;
mod volumes;
mod worker;

use std::sync::Arc;

use anyhow::Result;
use chrono::Utc;
use container::{Cause, Container, Time};
pub use nodes::node;
use pod::{Eviction, Pod};
use serde_json::Value;
use worker::{State, Workers};

use crate::api::Api;
use crate::background::Lock;
use crate::cluster::control_plane::ControlPlane;
use crate::object::Object;

/// A method that takes a pod panics unless that pod has been reported on and still exists.
pub struct Kubelet {
    api: Api,
    state: Arc<Lock<State>>,
    log_port: u16,
}

impl Kubelet {
    pub(crate) fn start(plane: &ControlPlane) -> Result<Self> {
        let state = Workers::start(&plane.api.transport, &plane.host.tasks).state;
        Ok(Self { api: plane.api.clone(), log_port: log_server::start(plane, state.clone())?, state })
    }

    /// Ends the pod's first main container now.
    #[track_caller]
    pub fn exit(&self, pod: &Value, code: i32) {
        self.exit_container(pod, "", code, "");
    }

    /// Ends a container now, with a termination message. An empty name means the first main container.
    #[track_caller]
    pub fn exit_container(&self, pod: &Value, container: &str, code: i32, message: &str) {
        self.change_container(pod, container, |container, now| container.exit(now, code, message));
    }

    /// Ends the pod's first main container with a reason of the runtime's, such as `OOMKilled` or `StartError`.
    #[track_caller]
    pub fn exit_because(&self, pod: &Value, code: i32, reason: &str, message: &str) {
        self.change_container(pod, "", |container, now| container.exit_because(now, code, reason, message));
    }

    /// Loses track of the pod's first main container: `ContainerStatusUnknown`, with exit code 137 and no times.
    #[track_caller]
    pub fn lose_container(&self, pod: &Value) {
        self.change_container(pod, "", Container::lose);
    }

    /// Evicts the pod for the node's own trouble, with `DisruptionTarget`. Unless it traps SIGTERM, it exits 137.
    #[track_caller]
    pub fn disrupt(&self, pod: &Value, message: &str) {
        let cause = Cause { reason: "Evicted".into(), message: message.into() };
        self.change(pod, |pod, now| pod.evict(now, Eviction { cause, is_disruption: true }));
    }

    /// Fails the whole pod with this `status.reason` and message, and no `DisruptionTarget`.
    #[track_caller]
    pub fn reject(&self, pod: &Value, reason: &str, message: &str) {
        let cause = Cause { reason: reason.into(), message: message.into() };
        self.change(pod, |pod, now| pod.evict(now, Eviction { cause, is_disruption: false }));
    }

    /// Keeps the pod running when it is deleted, until [`Self::let_die`] or a forced deletion.
    #[track_caller]
    pub fn refuse_to_die(&self, pod: &Value) {
        self.change(pod, |pod, _| pod.refuses_to_die = true);
    }

    #[track_caller]
    pub fn let_die(&self, pod: &Value) {
        self.change(pod, |pod, _| pod.refuses_to_die = false);
    }

    /// Keeps new pods in a namespace Pending, for a reason such as `ImagePullBackOff`.
    pub fn hold_pending(&self, namespace: &str, reason: &str, message: &str) {
        let cause = Cause { reason: reason.into(), message: message.into() };
        self.state.lock().held_namespaces.insert(namespace.to_owned(), cause);
    }

    pub fn release_pending(&self, namespace: &str) {
        let mut state = self.state.lock();
        state.held_namespaces.remove(namespace);
        state.wake_all();
    }

    /// Writes a line to the log of the pod's first main container.
    #[track_caller]
    pub fn log(&self, pod: &Value, line: &str) {
        self.change_container(pod, "", |container, now| container.log.write(now, line));
    }

    /// Makes the pod log several lines a second, until [`Self::go_quiet`].
    #[track_caller]
    pub fn keep_logging(&self, pod: &Value) {
        self.change_container(pod, "", |container, now| container.log.set_chatter(now, true));
    }

    #[track_caller]
    pub fn go_quiet(&self, pod: &Value) {
        self.change_container(pod, "", |container, now| container.log.set_chatter(now, false));
    }

    /// Leaves the log of the pod's first main container empty until its next line.
    #[track_caller]
    pub fn rotate_log(&self, pod: &Value) {
        self.change_container(pod, "", |container, now| container.log.rotate(now));
    }

    /// Makes requests for the pod's logs fail with status 500.
    #[track_caller]
    pub fn make_logs_unreadable(&self, pod: &Value) {
        self.change(pod, |pod, _| pod.logs_are_readable = false);
    }

    #[track_caller]
    fn change_container(&self, pod: &Value, name: &str, change: impl FnOnce(&mut Container, Time)) {
        self.change(pod, |pod, now| change(pod.container(name).expect("the pod has that container"), now));
    }

    #[track_caller]
    fn change(&self, pod: &Value, change: impl FnOnce(&mut Pod, Time)) {
        let mut state = self.state.lock();
        let Some((simulated, wake)) = state.pods.get_mut(pod.uid()) else { panic!("no node has pod {}", pod.name()) };
        change(simulated, Utc::now());
        wake.notify_one();
    }
}
