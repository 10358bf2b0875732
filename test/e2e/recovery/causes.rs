//! Whose fault a failure is, and which budget pays for it.

use sandbox::prelude::*;

use super::{NEVER, avoided_by, charges, evict, failures, gpu_job, let_a_second_pass, recorded, wait_unschedulable};
use crate::clusters::plain;

const LOW_MEMORY: &str = "The node was low on resource: memory.";

#[test]
fn a_disrupted_pod_is_retried_whatever_its_exit_code() {
    let s = plain();
    let aw = s.submit(gpu_job("aw").setting("retryableExitCodes", "1").setting("failureGracePeriodDuration", NEVER));
    let pod = aw.wait_running_pod();
    s.kubelet().disrupt(&pod, LOW_MEMORY);
    aw.wait_replacement(&pod);
    let retried = aw.get();
    assert_eq!(charges(&retried), (0, 1));
    assert_eq!((recorded(&retried, "cause"), &failures(&retried)[0]["exitCode"]), (vec!["Disruption"], &json!(137)));
}

#[test]
fn a_flag_that_follows_a_failed_pytorch_job_excuses_it() {
    let s = plain();
    s.add_node(node(&s.node(3), 8));
    let aw = appwrapper("aw", [pytorch_job("train", 1, runs_forever().gpus(8)).fails_at_once()]);
    let aw = s.submit(aw.setting("nodeFlagGracePeriodDuration", NEVER));
    let first = aw.wait_running_pods(2);
    s.kubelet().exit(&first[1], 1);
    aw.wait("to be charged", |aw| aw.retries() == 1);
    s.set_gpu_health(first[1].node(), "EVICT");

    assert!(aw.wait_new_pods(&first, 2).iter().all(|pod| pod.node() != first[1].node()));
    let retried = aw.get();
    assert_eq!((retried.retries(), recorded(&retried, "disruption")), (0, vec!["NodeFlagged"]));
    assert_eq!(recorded(&retried, "pod"), [first[1].name()]);
}

fn survives_three_drains(template: Value) {
    let s = plain();
    (3..=4).for_each(|number| drop(s.add_node(node(&s.node(number), 8))));
    let aw = s.submit(appwrapper("aw", [template]).setting("disruptionLimit", "1"));
    let mut pod = aw.wait_running_pod();
    for _ in 0..3 {
        s.set_cordoned(pod.node(), true);
        // As under `kubectl drain`, the cordon is in place before the eviction.
        let_a_second_pass(&aw);
        evict(&s, &pod);
        pod = aw.wait_replacement(&pod);
    }
    let drained = aw.get();
    assert_eq!((charges(&drained), recorded(&drained, "disruption")), ((0, 0), vec!["Drained"; 3]));
    assert!(avoided_by(&pod).is_empty());
}

#[test]
fn draining_a_job_uses_no_budget() {
    survives_three_drains(job("job", runs_forever()));
}

#[test]
fn a_drained_bare_pod_is_no_missing_component() {
    survives_three_drains(pod("pod", runs_forever()));
}

#[test]
fn a_success_that_an_eviction_prompted_is_not_believed() {
    let s = plain();
    let head = json!({"headGroupSpec": {"template": {"spec": runs_forever()}}});
    let aw = appwrapper("aw", [Kind::RAY_JOB.object("ray", json!({"rayClusterSpec": head}))]);
    let aw = s.submit(aw.setting("failureGracePeriodDuration", NEVER));
    s.create_pod_for(&s.wait_exists("RayJob", "ray"), "/spec/rayClusterSpec/headGroupSpec/template", "head");
    let pod = aw.wait_running_pod();
    // Keeps the operator from acting on the eviction before the controller has reported.
    let outage = s.inject(Requests::verb("get").to("rayjobs"), Fault::Refuse(500));
    evict(&s, &pod);
    s.wait_until("the operator to try", || outage.hits() > 0);
    s.patch_status("RayJob", "ray", json!({"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED"}));
    drop(outage);
    let ended = aw.wait("to end its attempt", |aw| aw.phase() == "Succeeded" || !failures(aw).is_empty());
    assert_eq!(recorded(&ended, "disruption"), ["Evicted"]);
}

#[test]
fn finding_no_room_after_a_disruption_is_not_charged() {
    let s = plain();
    s.set_cordoned(&s.node(2), true);
    let aw = s.submit(gpu_job("aw"));
    s.set_gpu_health(aw.wait_running_pod().node(), "EVICT");
    aw.wait("to be reset", |aw| !failures(aw).is_empty());
    wait_unschedulable(&aw);
    aw.set("warmupGracePeriodDuration", "0s");
    let requeued = aw.wait("to let go", |aw| failures(aw).len() == 2);
    assert_eq!((charges(&requeued), recorded(&requeued, "disruption")), ((0, 1), vec!["NodeFlagged", "Unschedulable"]));
}

#[test]
fn a_preemption_is_recorded_and_not_charged() {
    let s = plain();
    let aw = s.submit(gpu_job("aw"));
    aw.wait_running_pod();
    aw.set_suspend(true);
    let suspended = aw.wait_phase("Suspended");
    assert_eq!((charges(&suspended), recorded(&suspended, "cause")), ((0, 0), vec!["Preemption"]));
}

#[test]
fn a_rank_on_a_dead_node_excuses_its_peers_and_is_forced_out() {
    let s = plain();
    s.add_node(node(&s.node(3), 8));
    let aw = appwrapper("aw", [job("train", runs_forever().gpus(8)).ranks(2)]);
    let aw = s.submit(aw.setting("deadNodeDeletionGracePeriodDuration", NEVER));
    let pods = aw.wait_running_pods(2);
    s.kubelet().take_node_down(pods[1].node()).unwrap();
    s.kubelet().exit(&pods[0], 1);
    let reset = aw.wait("to blame the node", |aw| aw.phase() == "Resetting" && aw.retries() == 0);
    assert_eq!((charges(&reset), recorded(&reset, "disruption")), ((0, 1), vec!["NodeLost"]));
    assert_eq!(recorded(&reset, "node"), [pods[1].node()]);
    aw.stays_in("Resetting", 2);

    aw.set("deadNodeDeletionGracePeriodDuration", "1s");
    aw.wait_new_pods(&pods, 2);
}
