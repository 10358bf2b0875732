//! Volcano's Job, under its own webhooks, controller and scheduler.

use sandbox::prelude::*;

use super::support::*;

fn wrapped(edit: impl FnOnce(Value) -> Value) -> Value {
    let task =
        |name, replicas| json!({"name": name, "replicas": replicas, "template": {"spec": runs_forever().gpus(2)}});
    let spec = json!({"tasks": [task("master", 1), task("worker", 2)]});
    appwrapper("aw", [object("batch.volcano.sh/v1alpha1", "Job", "train", edit(spec))]).queued()
}

fn on(event: &str, action: &str) -> Value {
    json!([{"event": event, "action": action}])
}

#[test]
fn a_volcano_job_is_counted_retried_and_succeeds() {
    in_both_modes(|s| {
        let aw = s.submit(wrapped(|spec| spec));
        let first = aw.wait_running_pods(3);
        assert_pods_are_the_admitted(s, &aw, &[1, 2]);
        assert!(first.iter().all(|pod| pod["spec"]["schedulerName"] == "volcano"), "{first:?}");
        s.kubelet().exit(&first[0], 1);
        aw.wait_new_pods(&first, 3).iter().for_each(|pod| s.kubelet().exit(pod, 0));
        assert_eq!(aw.wait_phase("Succeeded").retries(), 1);
    });
}

#[test]
fn a_task_that_completes_the_job_is_its_success_though_volcano_stops_the_rest() {
    let s = external();
    let aw = s.submit(wrapped(|spec| {
        let spec = spec.with("/tasks/0/policies", on("TaskCompleted", "CompleteJob"));
        spec.with("/tasks/0/dependsOn/name", json!(["worker"])).with("/minAvailable", 2)
    }));
    s.kubelet().exit(named(&aw.wait_running_pods(3), "master"), 0);
    assert_eq!(aw.wait_phase("Succeeded")["status"]["attempt"]["number"], 1);
}

#[test]
fn a_job_that_its_own_policy_terminates_is_not_retried() {
    let s = external();
    let aw = s.submit(wrapped(|spec| spec.with("/policies", on("PodFailed", "TerminateJob"))));
    s.kubelet().exit(&aw.wait_running_pods(3)[0], 1);
    assert_eq!(aw.wait_failed()["status"]["attempt"]["number"], 1);
}
