//! The stories that faults are staged in, and what of their outcome no fault may change.

use std::collections::{BTreeMap, BTreeSet};

use sandbox::prelude::*;

const NAME: &str = "aw";
const KINDS: [&str; 5] = ["Workload", "Job", "Deployment", "Service", "Pod"];

#[derive(Clone, Copy, Debug)]
pub enum Story {
    Success,
    Retry,
    Refund,
    Window,
    Migration,
    Preemption,
    Deletion,
    Sweep,
}

impl Story {
    pub const ALL: [Self; 8] = [
        Self::Success,
        Self::Retry,
        Self::Refund,
        Self::Window,
        Self::Migration,
        Self::Preemption,
        Self::Deletion,
        Self::Sweep,
    ];

    /// Returns once the operator has nothing left to do but send events.
    pub fn play(self, s: &Scenario) {
        match self {
            Self::Success => success(s),
            Self::Retry => retry(s),
            Self::Refund => refund(s),
            Self::Window => window(s),
            Self::Migration => migration(s),
            Self::Preemption => preemption(s),
            Self::Deletion => deletion(s),
            Self::Sweep => interrupted_sweep(s),
        }
    }

    /// The phases and the count of retries that its outcome must show.
    pub fn expected(self) -> Value {
        let (phases, retries) = match self {
            Self::Success => ("Resuming Running Succeeded", 0),
            Self::Retry => ("Resuming Running Resetting Resuming Running Succeeded", 1),
            Self::Window => ("Resuming Running Resetting Resuming Running Resetting Resuming Running Succeeded", 2),
            Self::Refund | Self::Migration | Self::Sweep => {
                ("Resuming Running Resetting Resuming Running Succeeded", 0)
            }
            Self::Preemption => ("Resuming Running Suspending Suspended Resuming Running Succeeded", 0),
            Self::Deletion => ("Resuming Running Terminating", 0),
        };
        json!({"phases": phases, "retries": retries})
    }
}

/// It does not replace its pod, which would race with an operator that has been killed.
pub fn generated_job() -> Value {
    job("", runs_forever()).fails_at_once().with("/metadata", json!({"generateName": "job-"}))
}

/// The only step that needs our webhooks, and so must wait if the operator is dead. A slow machine causes no reset.
fn submit(s: &Scenario, aw: Value) -> AppWrapper<'_> {
    let aw = aw.setting("admissionGracePeriodDuration", "1h").setting("warmupGracePeriodDuration", "1h");
    s.wait_until("the AppWrapper to be accepted", || s.try_create(aw.clone()).is_ok());
    s.appwrapper(NAME)
}

fn success(s: &Scenario) {
    s.create_queue(8);
    let aw = submit(s, appwrapper(NAME, [service("service"), job("job", runs_forever().gpus(8))]).queued());
    finish(s, &aw, &admitted_pod(&aw, &[]));
}

/// Without a queue, for the path that Kueue has no part in.
fn retry(s: &Scenario) {
    let aw = submit(s, appwrapper(NAME, [generated_job()]).impatient());
    let first = aw.wait_running_pod();
    s.kubelet().exit(&first, 1);
    finish(s, &aw, &pod_of_next_job(s, &aw, &first));
}

fn pod_of_next_job(s: &Scenario, aw: &AppWrapper, old: &Value) -> Value {
    let is_new = |pod: &Value| pod.controller()["uid"] != old.controller()["uid"];
    s.wait_for("a pod of the next attempt", || aw.running_pods().into_iter().find(is_new))
}

/// The flag comes after the verdict, and its refund ends the pause.
fn refund(s: &Scenario) {
    let aw = appwrapper(NAME, [job("job", runs_forever().gpus(8)).fails_at_once()]);
    let aw = submit(s, aw.setting("failureGracePeriodDuration", "1h").setting("nodeFlagGracePeriodDuration", "1h"));
    let first = aw.wait_running_pod();
    s.kubelet().exit(&first, 1);
    aw.wait("to be charged", |aw| aw.retries() == 1);
    s.set_gpu_health(first.node(), "EVICT");
    finish(s, &aw, &aw.wait_replacement(&first));
}

/// The pause outlasts the window, so the one retry is there again for the second crash.
fn window(s: &Scenario) {
    let aw = appwrapper(NAME, [generated_job()]).impatient().setting("retryLimit", "1");
    let aw = submit(s, aw.setting("retryWindowDuration", "1s").setting("retryPausePeriodDuration", "3s"));
    let mut pod = aw.wait_running_pod();
    for _ in 0..2 {
        s.kubelet().exit(&pod, 1);
        pod = pod_of_next_job(s, &aw, &pod);
    }
    finish(s, &aw, &pod);
}

fn migration(s: &Scenario) {
    s.create_queue(8);
    let aw = submit(s, appwrapper(NAME, [pod("pod", runs_forever().gpus(8))]).queued());
    let first = admitted_pod(&aw, &[]);
    s.set_gpu_health(first.node(), "EVICT");
    let second = admitted_pod(&aw, std::slice::from_ref(&first));
    assert_ne!(second.node(), first.node());
    finish(s, &aw, &second);
}

fn preemption(s: &Scenario) {
    s.create(resource_flavor(s.namespace(), json!({names::POOL_LABEL: s.namespace()})));
    let queue = cluster_queue(s.namespace(), &[(s.namespace(), 8)]);
    s.create_queue_from(queue.with("/spec/preemption/withinClusterQueue", "LowerPriority"));
    let aw = submit(s, appwrapper(NAME, [job("job", runs_forever().gpus(8))]).queued());
    let first = admitted_pod(&aw, &[]);

    let pod_set = json!({"name": "main", "count": 1, "template": {"spec": runs_forever().gpus(8)}});
    let urgent = json!({"queueName": names::QUEUE, "priority": 1000, "podSets": [pod_set]});
    s.create(object(names::KUEUE_API_VERSION, "Workload", "urgent", urgent));
    s.wait_for_object("Workload", "urgent", "to be admitted", |urgent| urgent.is("Admitted"));
    s.delete("Workload", "urgent");
    finish(s, &aw, &admitted_pod(&aw, &[first]));
}

fn deletion(s: &Scenario) {
    s.create_queue(8);
    let aw = submit(s, appwrapper(NAME, [deployment("server", 1, runs_forever().gpus(8)), service("server")]).queued());
    admitted_pod(&aw, &[]);
    aw.delete();
    aw.wait_gone();
    s.wait_until("the Workload to go", || aw.workloads().is_empty());
}

/// One index finishes and is collected. The other exits 0 at its node's shutdown, is collected too, and runs again.
fn interrupted_sweep(s: &Scenario) {
    let aw = submit(s, appwrapper(NAME, [sweep("trials", 1, 2, runs("trap 'exit 0' TERM; sleep infinity"))]));
    let mut gone = Vec::new();
    for is_interrupted in [false, true] {
        let pod = aw.wait_new_pods(&gone, 1).remove(0);
        s.wait_for_object("Pod", pod.name(), "to be held", |pod| pod.has_finalizer(names::POD_FINALIZER));
        match is_interrupted {
            true => s.kubelet().shut_down_pods_on(pod.node()),
            false => s.kubelet().exit(&pod, 0),
        }
        s.wait_until("it to end", || s.find("Pod", pod.name()).is_none_or(|pod| !pod.is_live()));
        let _ = s.kubectl().run(&["delete", "pod", pod.name(), "--wait=false"]);
        gone.push(pod);
    }
    finish(s, &aw, &aw.wait_new_pods(&gone, 1)[0]);
}

fn admitted_pod(aw: &AppWrapper, old: &[Value]) -> Value {
    let pod = aw.wait_new_pods(old, 1).remove(0);
    aw.wait_workload("to be ready", |workload| workload.is("PodsReady"));
    pod
}

fn finish(s: &Scenario, aw: &AppWrapper, pod: &Value) {
    s.kubelet().exit(pod, 0);
    aw.wait_phase("Succeeded");
    let is_released = |workload: &Value| workload.is("Finished") && workload["metadata"]["finalizers"].is_null();
    s.wait_until("any Workload to be released", || aw.workloads().iter().all(is_released));
}

/// The final state and the way there, without what differs between two clean runs: times, UIDs, names and wording.
pub fn outcome(s: &Scenario) -> Value {
    let aw = s.appwrapper(NAME);
    let last = aw.history().pop().expect("the story has been played");
    // Kueue may admit it before it has any phase.
    let phases: Vec<_> = aw.phases().into_iter().skip_while(|phase| phase == "Suspended").collect();
    let status = &last["status"];
    let failures: Vec<_> =
        items(&status["failures"]).iter().map(|it| json!([it["attempt"], it["cause"], it["exitCode"]])).collect();
    json!({
        "story": {"phases": phases.join(" "), "retries": last.retries()},
        "exists": s.find("AppWrapper", NAME).is_some(),
        "suspend": last["spec"]["suspend"] == true,
        "conditions": truths(status),
        "components": items(&status["componentStatus"]).iter().map(truths).collect::<Vec<_>>(),
        "attempt": status["attempt"]["number"],
        "disruptions": status["disruptionCount"],
        "failures": failures,
        "objects": BTreeMap::from(KINDS.map(|kind| (kind, census(s, kind)))),
    })
}

fn truths(status: &Value) -> BTreeMap<&str, &str> {
    items(&status["conditions"]).iter().map(|it| (text(&it["type"]), text(&it["status"]))).collect()
}

fn census(s: &Scenario, kind: &str) -> Value {
    // A Job replaces a failed pod by itself if the operator is away for long enough, so those two count as one.
    let place = |it: &Value| match it.controller()["kind"] == "Job" {
        true => format!("{} {}", it.controller()["uid"], it.label("batch.kubernetes.io/job-completion-index")),
        false => it.uid().to_owned(),
    };
    json!({"ever": s.history(kind).iter().map(place).collect::<BTreeSet<_>>().len(), "left": s.list(kind).len()})
}
