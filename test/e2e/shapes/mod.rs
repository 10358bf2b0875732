//! Workloads that are not one fixed gang: sweeps, stages, elastic jobs, services and stored data.

mod expected_pods;
mod lifetimes;
mod obstacles;
mod own_rules;
mod pod_failure;
mod sweeps;

use sandbox::prelude::*;

const ADMISSION: &str = "admissionGracePeriodDuration";
const WARMUP: &str = "warmupGracePeriodDuration";
const FAILURE: &str = "failureGracePeriodDuration";

/// No grace ends by itself, however slow the machine.
fn patient(appwrapper: Value) -> Value {
    [ADMISSION, WARMUP, FAILURE].iter().fold(appwrapper, |appwrapper, grace| appwrapper.setting(grace, "1h"))
}

/// A patient AppWrapper of its one component's name.
fn alone(component: Value) -> Value {
    let name = component.name().to_owned();
    patient(appwrapper(&name, [component]))
}

fn set_graces(aw: &AppWrapper, period: &str) {
    aw.patch([ADMISSION, WARMUP, FAILURE].iter().fold(json!({}), |patch, grace| patch.setting(grace, period)));
}

/// With no grace at all, anything that the operator holds against it would end the attempt.
#[track_caller]
fn assert_blameless(aw: &AppWrapper) {
    set_graces(aw, "0s");
    aw.stays_in("Running", 2);
    set_graces(aw, "1h");
}

#[track_caller]
fn assert_one_attempt(aw: &AppWrapper, end: &str) {
    let ended = aw.wait_phase(end);
    assert_eq!((ended["status"]["attempt"]["number"].as_u64(), ended.retries()), (Some(1), 0), "{ended}");
}

pub fn index_of(pod: &Value) -> usize {
    pod.label("batch.kubernetes.io/job-completion-index").parse().unwrap()
}

/// Waits until the pod of this index runs.
#[track_caller]
pub fn trial(s: &Scenario, aw: &AppWrapper, index: usize) -> Value {
    s.wait_for(&format!("index {index} to run"), || aw.running_pods().into_iter().find(|pod| index_of(pod) == index))
}
