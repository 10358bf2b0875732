//! The life of one simulated pod, as a function of time and faults.

use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use super::container::{Cause, Container, KILLED, Role, Time, timestamp};
use crate::json::{items, text};
use crate::object::Object;

const TERMINATED: i32 = 143;

/// The kubelet's own decision to end a pod.
pub struct Eviction {
    pub cause: Cause,
    pub is_disruption: bool,
}

pub struct Pod {
    pub namespace: String,
    pub name: String,
    pub node: String,
    pub containers: Vec<Container>,
    pub is_deleted: bool,
    pub refuses_to_die: bool,
    pub logs_are_readable: bool,
    /// The main containers that a deletion has stopped, and that no event has told of yet.
    pub stopped: Vec<String>,
    address: Ipv4Addr,
    started: Time,
    ended: Option<Time>,
    eviction: Option<Eviction>,
    /// Why the kubelet would not admit it.
    refusal: Option<Cause>,
    /// Whether it is ready, and since when.
    readiness: (bool, Time),
}

/// Pods have loopback addresses, so that a test can call the operator from one.
static NEXT_ADDRESS: AtomicU32 = AtomicU32::new(Ipv4Addr::new(127, 1, 0, 1).to_bits());

impl Pod {
    pub fn new(pod: &Value, now: Time) -> Self {
        let spec = &pod["spec"];
        let container = |container, role| Container::new(container, role, text(&spec["restartPolicy"]));
        let init_role = |init: &Value| if init["restartPolicy"] == "Always" { Role::Sidecar } else { Role::Init };
        let inits = items(&spec["initContainers"]).iter().map(|init| container(init, init_role(init)));
        Self {
            namespace: pod.namespace().to_owned(),
            name: pod.name().to_owned(),
            node: pod.node().to_owned(),
            containers: inits
                .chain(items(&spec["containers"]).iter().map(|main| container(main, Role::Main)))
                .collect(),
            is_deleted: false,
            refuses_to_die: false,
            logs_are_readable: true,
            stopped: Vec::new(),
            address: Ipv4Addr::from(NEXT_ADDRESS.fetch_add(1, Ordering::Relaxed)),
            started: now,
            ended: None,
            eviction: None,
            refusal: None,
            readiness: (false, now),
        }
    }

    /// The container of that name, or the first main one if the name is empty.
    pub fn container(&mut self, name: &str) -> Option<&mut Container> {
        self.containers.iter_mut().find(|found| found.name == name || (name.is_empty() && found.role == Role::Main))
    }

    pub fn has_ended(&self) -> bool {
        self.ended.is_some()
    }

    pub fn deadline(&self) -> Option<Time> {
        self.containers.iter().filter_map(Container::deadline).min()
    }

    pub fn evict(&mut self, now: Time, eviction: Eviction) {
        self.eviction = Some(eviction);
        self.end(now, KILLED);
    }

    /// Stops it with SIGTERM, as a node that shuts down gracefully does.
    pub fn shut_down(&mut self, now: Time) {
        let message = "Pod was terminated in response to imminent node shutdown.".into();
        self.eviction = Some(Eviction { cause: Cause { reason: "Terminated".into(), message }, is_disruption: true });
        self.end(now, TERMINATED);
    }

    /// Has no effect once it has been admitted.
    pub fn refuse(&mut self, now: Time, cause: &Cause) {
        if !self.has_ended() && !self.containers.iter().any(Container::has_started) {
            (self.refusal, self.ended) = (Some(cause.clone()), Some(now));
        }
    }

    /// Lets all that is due happen. While it is `held`, no container starts.
    pub fn advance(&mut self, now: Time, held: Option<&Cause>) {
        if !self.has_ended() {
            let is_killed = self.is_deleted && !self.refuses_to_die;
            self.stopped =
                self.main_containers().filter(|it| is_killed && it.is_running()).map(|it| it.name.clone()).collect();
            if is_killed || self.run_containers(now, held) {
                self.end(now, TERMINATED);
            }
        }
        let is_ready = self.containers.iter().all(|container| container.role == Role::Init || container.is_running());
        if is_ready != self.readiness.0 {
            self.readiness = (is_ready, now);
        }
    }

    /// A strategic merge patch for the pod's status.
    pub fn status(&self) -> Value {
        if let Some(Cause { reason, message }) = &self.refusal {
            let message = format!("Pod was rejected: {message}");
            return json!({"phase": "Failed", "reason": reason, "message": message, "startTime": timestamp(self.started)});
        }
        let statuses = |main: bool| -> Vec<_> {
            self.containers.iter().filter(|found| (found.role == Role::Main) == main).map(Container::status).collect()
        };
        let condition = |kind: &str, (holds, since): (bool, Time)| {
            let status = if holds { "True" } else { "False" };
            json!({"type": kind, "status": status, "lastTransitionTime": timestamp(since)})
        };
        let mut conditions = vec![condition("Ready", self.readiness), condition("ContainersReady", self.readiness)];
        let mut status = json!({
            "phase": self.phase(),
            "startTime": timestamp(self.started),
            "podIP": self.address,
            "initContainerStatuses": statuses(false),
            "containerStatuses": statuses(true),
        });
        if let (Some(Eviction { cause, is_disruption }), Some(ended)) = (&self.eviction, self.ended) {
            // A pod that exits 0 loses these along with the phase Failed.
            if self.phase() == "Failed" {
                status["reason"] = cause.reason.as_str().into();
                status["message"] = cause.message.as_str().into();
            }
            if *is_disruption {
                let mut target = condition("DisruptionTarget", (true, ended));
                target["reason"] = "TerminationByKubelet".into();
                target["message"] = cause.message.as_str().into();
                conditions.push(target);
            }
        }
        status["conditions"] = conditions.into();
        status
    }

    /// Returns whether the pod has nothing more to run.
    fn run_containers(&mut self, now: Time, held: Option<&Cause>) -> bool {
        for container in &mut self.containers {
            container.advance(now, held);
            match container.role {
                Role::Init if container.outcome() != Some(0) => return container.outcome().is_some(),
                Role::Sidecar if !container.has_started() => return false,
                _ => {}
            }
        }
        self.main_containers().all(|container| container.outcome().is_some())
    }

    fn end(&mut self, now: Time, code: i32) {
        self.containers.iter_mut().for_each(|container| container.stop(now, code));
        if self.containers.iter().all(|container| container.role != Role::Init || container.outcome() == Some(0)) {
            self.containers.iter_mut().for_each(Container::give_up_on_start);
        }
        self.ended = Some(now);
    }

    fn main_containers(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().filter(|container| container.role == Role::Main)
    }

    fn phase(&self) -> &'static str {
        match self.ended {
            Some(_) if self.main_containers().all(|container| container.outcome() == Some(0)) => "Succeeded",
            Some(_) => "Failed",
            None if self.main_containers().all(Container::has_started) => "Running",
            None => "Pending",
        }
    }
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;

    use super::*;
    use crate::manifests::{Edit, container, pod, runs, runs_forever};

    /// The status after each second of the pod's life up to `seconds`.
    fn status_after(seconds: i64, spec: Value) -> Value {
        let mut simulated = Pod::new(&pod("p", spec), Time::UNIX_EPOCH);
        (0..=seconds).for_each(|second| simulated.advance(Time::UNIX_EPOCH + TimeDelta::seconds(second), None));
        simulated.status()
    }

    #[test]
    fn init_containers_run_first_and_their_failure_fails_the_pod() {
        let spec = runs_forever().with("/initContainers/-", container("init", "sleep 2; exit 42"));
        assert_eq!(status_after(1, spec.clone())["phase"], "Pending");
        let status = status_after(2, spec);
        assert_eq!(status["phase"], "Failed");
        assert_eq!(status["initContainerStatuses"][0]["state"]["terminated"]["exitCode"], 42);
        assert_eq!(status["containerStatuses"][0]["state"]["waiting"]["reason"], "PodInitializing");
    }

    #[test]
    fn a_sidecar_is_stopped_without_failing_the_pod() {
        let sidecar = container("sidecar", "sleep infinity").with("/restartPolicy", "Always");
        let status = status_after(1, runs("sleep 1").with("/initContainers/-", sidecar));
        assert_eq!(status["phase"], "Succeeded");
        assert_eq!(status["initContainerStatuses"][0]["state"]["terminated"]["exitCode"], TERMINATED);
    }

    #[test]
    fn a_restarted_container_backs_off_while_its_pod_stays_running() {
        let spec = runs("sleep 1; exit 3").with("/restartPolicy", "OnFailure");
        let status = status_after(2, spec.clone());
        assert_eq!(status["phase"], "Running");
        assert_eq!(status["containerStatuses"][0]["state"]["waiting"]["reason"], "CrashLoopBackOff");
        assert_eq!(status["containerStatuses"][0]["lastState"]["terminated"]["exitCode"], 3);
        assert_eq!(status_after(12, spec)["containerStatuses"][0]["restartCount"], 2);
    }

    #[test]
    fn a_clean_exit_leaves_a_pod_succeeded_at_a_shutdown_and_at_an_eviction() {
        let ended = |end: fn(&mut Pod)| {
            let mut simulated = Pod::new(&pod("p", runs("trap 'exit 0' TERM; sleep 9999 & wait")), Time::UNIX_EPOCH);
            simulated.advance(Time::UNIX_EPOCH, None);
            end(&mut simulated);
            let status = simulated.status();
            let code = &status["containerStatuses"][0]["state"]["terminated"]["exitCode"];
            json!([status["phase"], code, status["conditions"][2]["reason"]])
        };
        assert_eq!(ended(|pod| pod.shut_down(Time::UNIX_EPOCH)), json!(["Succeeded", 0, "TerminationByKubelet"]));
        let evict = |pod: &mut Pod| {
            let cause = Cause { reason: "Evicted".into(), message: String::new() };
            pod.evict(Time::UNIX_EPOCH, Eviction { cause, is_disruption: true });
        };
        assert_eq!(ended(evict), json!(["Succeeded", 0, "TerminationByKubelet"]));
    }

    #[test]
    fn only_a_malformed_image_keeps_the_pod_pending() {
        let phase = |image: &str| status_after(0, runs_forever().with("/containers/0/image", image))["phase"].clone();
        assert_eq!(phase("registry.example:5000/team/train:V1"), "Running");
        for malformed in ["Train:v1", "train::v1", "train v1", "train:"] {
            assert_eq!(phase(malformed), "Pending", "{malformed}");
        }
    }

    #[test]
    fn the_log_stands_in_for_a_termination_message_only_on_request() {
        let message = |spec| status_after(0, spec)["containerStatuses"][0]["state"]["terminated"]["message"].clone();
        let spec = runs("echo no space left; exit 1");
        assert_eq!(message(spec.clone()), "");
        let spec = spec.with("/containers/0/terminationMessagePolicy", "FallbackToLogsOnError");
        assert_eq!(message(spec), "no space left\n");
    }
}
