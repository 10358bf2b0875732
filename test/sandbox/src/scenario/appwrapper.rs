//! Following one AppWrapper.

use serde_json::{Value, json};

use super::{Scenario, must};
use crate::manifests::Edit;
use crate::names::{APPWRAPPER_LABEL, POD_FINALIZER};
use crate::object::Object;

const KIND: &str = "AppWrapper";

/// A handle by name: every method reads the API server afresh.
pub struct AppWrapper<'a> {
    scenario: &'a Scenario,
    name: String,
}

impl<'a> AppWrapper<'a> {
    pub(super) fn new(scenario: &'a Scenario, name: &str) -> Self {
        Self { scenario, name: name.to_owned() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    #[track_caller]
    pub fn get(&self) -> Value {
        self.scenario.get(KIND, &self.name)
    }

    /// A merge patch, or a JSON patch if `patch` is a list.
    #[track_caller]
    pub fn patch(&self, patch: Value) -> Value {
        self.scenario.patch(KIND, &self.name, patch)
    }

    /// Why a patch is refused. Panics if it is accepted.
    #[track_caller]
    pub fn refusal(&self, patch: Value) -> String {
        match self.scenario.try_patch(KIND, &self.name, patch.clone()) {
            Ok(_) => panic!("{patch} was accepted"),
            Err(error) if (400..500).contains(&error.code) => error.message,
            Err(error) => panic!("an error, and no refusal: {error}"),
        }
    }

    #[track_caller]
    pub fn set_suspend(&self, suspend: bool) {
        self.patch(json!({"spec": {"suspend": suspend}}));
    }

    /// Changes one of its own annotations, as [`Edit::setting`] does.
    #[track_caller]
    pub fn set(&self, setting: &str, value: &str) {
        self.patch(json!({}).setting(setting, value));
    }

    #[track_caller]
    pub fn delete(&self) {
        self.scenario.delete(KIND, &self.name);
    }

    /// All pods with its label, in any phase.
    #[track_caller]
    pub fn pods(&self) -> Vec<Value> {
        let selector = format!("{APPWRAPPER_LABEL}%3D{}", self.name);
        must(self.scenario.cluster.api().list("Pod", self.scenario.namespace(), &selector))
    }

    /// Its pods that run and are not being deleted, by name.
    #[track_caller]
    pub fn running_pods(&self) -> Vec<Value> {
        self.pods().into_iter().filter(|pod| pod.phase() == "Running" && !pod.is_being_deleted()).collect()
    }

    #[track_caller]
    pub fn workloads(&self) -> Vec<Value> {
        self.scenario.list("Workload").into_iter().filter(|found| found.controller()["name"] == self.name()).collect()
    }

    /// Its events, each with `type`, `reason` and `message`.
    #[track_caller]
    pub fn events(&self) -> Vec<Value> {
        let is_ours =
            |event: &Value| event["involvedObject"]["kind"] == KIND && event["involvedObject"]["name"] == self.name();
        self.scenario.list("v1/Event").into_iter().filter(is_ours).collect()
    }

    /// Every version that has been stored, in order.
    #[track_caller]
    pub fn history(&self) -> Vec<Value> {
        self.scenario.history(KIND).into_iter().filter(|version| version.name() == self.name).collect()
    }

    /// The phases that it has been through, in order.
    #[track_caller]
    pub fn phases(&self) -> Vec<String> {
        let mut phases: Vec<_> = self.history().iter().map(|version| version.phase().to_owned()).collect();
        phases.retain(|phase| !phase.is_empty());
        phases.dedup();
        phases
    }

    /// Waits for a condition on it, and returns it as it was then. `what` completes "waiting for AppWrapper x".
    #[track_caller]
    pub fn wait(&self, what: &str, condition: impl Fn(&Value) -> bool) -> Value {
        self.scenario.wait_for_object(KIND, &self.name, what, condition)
    }

    /// Fails without waiting further if it ends in another way.
    #[track_caller]
    pub fn wait_phase(&self, phase: &str) -> Value {
        let found = self.wait(&format!("to be {phase}"), |found| found.phase() == phase || has_ended(found));
        assert_eq!(found.phase(), phase, "AppWrapper {} ended in another phase", self.name);
        found
    }

    /// Waits until `PodsReady` is true.
    #[track_caller]
    pub fn wait_ready(&self) -> Value {
        self.wait("to be ready", |found| found.is("PodsReady"))
    }

    /// Waits until it has failed, been torn down and given up its quota.
    #[track_caller]
    pub fn wait_failed(&self) -> Value {
        self.wait_phase("Failed");
        self.wait("to release its quota", |found| !found.is("QuotaReserved") && !found.is("ResourcesDeployed"))
    }

    /// Waits until exactly so many pods run and the AppWrapper knows that it is ready.
    #[track_caller]
    pub fn wait_running_pods(&self, count: usize) -> Vec<Value> {
        self.wait_new_pods(&[], count)
    }

    #[track_caller]
    pub fn wait_running_pod(&self) -> Value {
        self.wait_running_pods(1).remove(0)
    }

    /// Like [`Self::wait_running_pods`], and each has the operator's finalizer. Until then the reply to that write can
    /// tell the operator what a delayed watch is meant to hide.
    #[track_caller]
    pub fn wait_held_pods(&self, count: usize) -> Vec<Value> {
        let is_held = |pod: &Value| pod.has_finalizer(POD_FINALIZER);
        let held = |pod: &Value| self.scenario.wait_for_object("Pod", pod.name(), "to be held", is_held);
        self.wait_running_pods(count).iter().map(held).collect()
    }

    #[track_caller]
    pub fn wait_held_pod(&self) -> Value {
        self.wait_held_pods(1).remove(0)
    }

    /// Like [`Self::wait_running_pods`], but the pods in `old` do not count.
    #[track_caller]
    pub fn wait_new_pods(&self, old: &[Value], count: usize) -> Vec<Value> {
        let pods =
            self.scenario.wait_for(&format!("{} to be ready with {count} new running pod(s)", self.name), || {
                let mut pods = self.running_pods();
                pods.retain(|pod| old.iter().all(|old| old.uid() != pod.uid()));
                let found = self.get();
                if has_ended(&found) {
                    return Some(Err(format!("AppWrapper {} has {} instead of running", self.name, found.phase())));
                }
                (pods.len() == count && found.is("PodsReady")).then_some(Ok(pods))
            });
        must(pods)
    }

    /// Waits for the one pod that runs in place of `old`.
    #[track_caller]
    pub fn wait_replacement(&self, old: &Value) -> Value {
        self.wait_new_pods(std::slice::from_ref(old), 1).remove(0)
    }

    /// Waits until its only Workload meets a condition, and returns that.
    #[track_caller]
    pub fn wait_workload(&self, what: &str, condition: impl Fn(&Value) -> bool) -> Value {
        self.scenario.wait_for(&format!("the Workload of {} {what}", self.name), || {
            <[Value; 1]>::try_from(self.workloads()).ok().map(|[workload]| workload).filter(&condition)
        })
    }

    #[track_caller]
    pub fn wait_event(&self, reason: &str) -> Value {
        let what = format!("an event {reason} on {}", self.name);
        self.scenario.wait_for(&what, || self.events().into_iter().find(|event| event["reason"] == reason))
    }

    #[track_caller]
    pub fn wait_gone(&self) {
        self.scenario.wait_gone(KIND, &self.name);
    }

    /// Checks that it stays in a phase for so many seconds.
    #[track_caller]
    pub fn stays_in(&self, phase: &str, seconds: u64) {
        self.scenario.stays(seconds, &format!("{} is {phase}", self.name), || self.get().phase() == phase);
    }
}

/// Whether its phase is final, so that waiting for another is pointless.
fn has_ended(appwrapper: &Value) -> bool {
    matches!(appwrapper.phase(), "Succeeded" | "Failed") && !appwrapper.is_being_deleted()
}
