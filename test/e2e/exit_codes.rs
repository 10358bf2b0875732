//! Which exit codes are worth a retry.

use sandbox::prelude::*;

use crate::clusters::plain;

#[test]
fn the_code_of_a_pod_deleted_in_the_wake_of_a_failure_is_not_judged() {
    let s = plain();
    let aw = appwrapper("aw", [job("job", runs_forever()).ranks(2)]).setting("retryPausePeriodDuration", "0s");
    let aw = s.submit(aw.setting("retryableExitCodes", "1"));
    let pods = aw.wait_running_pods(2);
    // The reset deletes the other pod, which ends with 143.
    s.kubelet().exit(&pods[0], 1);
    aw.wait_new_pods(&pods, 2);
    assert_eq!(aw.get().retries(), 1);
}

#[test]
fn the_code_of_a_deleted_pod_is_not_judged_after_its_kubelet_has_let_go() {
    let s = plain();
    let spec = runs_forever().with("/containers/-", container("slow", "sleep infinity"));
    let aw = appwrapper("aw", [sweep("job", 2, 9, spec)]);
    let aw = s.submit(aw.setting("retryableExitCodes", "1").setting("failureGracePeriodDuration", "1h"));
    let pods = aw.wait_running_pods(2);
    let (deleted, failing) = (&pods[0], &pods[1]);
    s.patch(
        "Pod",
        deleted.name(),
        json!([{"op": "add", "path": "/metadata/finalizers/-", "value": "example.com/hold"}]),
    );
    s.kubelet().refuse_to_die(deleted);
    s.delete("Pod", deleted.name());
    s.kubelet().exit(deleted, 143);
    aw.stays_in("Running", 2);

    // The kubelet's own delete has no grace, and moves `deletionTimestamp` past that exit.
    s.kubelet().let_die(deleted);
    s.wait_for_object("Pod", deleted.name(), "to end", |pod| pod["metadata"]["deletionGracePeriodSeconds"] == 0);
    for container in ["main", "slow"] {
        s.kubelet().exit_container(failing, container, 1, "");
    }
    s.wait_for_object("Pod", failing.name(), "to fail", |pod| pod.phase() == "Failed");
    aw.wait_new_pods(&pods, 2);
    assert_eq!(aw.phases(), ["Resuming", "Running"]);
}
