//! The pods that are expected follow a component's progress.

use sandbox::prelude::*;

use super::{alone, assert_blameless, assert_one_attempt, patient, trial};
use crate::clusters::plain;

fn collect(s: &Scenario, pod: &Value) {
    s.kubelet().exit(pod, 0);
    s.wait_for_object("Pod", pod.name(), "to be counted", |pod| items(&pod["metadata"]["finalizers"]).is_empty());
    s.delete("Pod", pod.name());
    s.wait_gone("Pod", pod.name());
}

#[test]
fn finished_work_counts_although_its_pods_are_collected() {
    let s = plain();
    let indexed = |name, completions| sweep(name, 2, completions, runs_forever());
    let cases = [
        ("gang", indexed("gang", 2), 1),
        ("tail", indexed("tail", 3), 2),
        ("set", job_set("set", [(1, indexed("ranks", 2))]), 1),
    ];
    for (name, component, finished) in cases {
        let aw = s.submit(patient(appwrapper(name, [component])));
        aw.wait_ready();
        (0..finished).for_each(|index| collect(&s, &trial(&s, &aw, index)));
        let last = trial(&s, &aw, finished);
        let job = if name == "set" { "set-ranks-0" } else { name };
        s.wait_for_object("Job", job, "to count them", |job| job["status"]["succeeded"] == finished);
        s.wait_until("a JobSet to follow", || {
            s.list("JobSet").iter().all(|set| set["status"]["replicatedJobsStatus"][0]["ready"] == 1)
        });
        aw.wait_ready();
        assert_blameless(&aw);
        s.kubelet().exit(&last, 0);
        assert_one_attempt(&aw, "Succeeded");
    }
}

#[test]
fn a_job_sets_second_stage_is_not_missed_before_its_turn() {
    let s = plain();
    let set = job_set("set", [(1, job("load", runs_forever())), (2, job("train", runs_forever()))]);
    let set = set.with("/spec/replicatedJobs/1/dependsOn/-", json!({"name": "load", "status": "Complete"}));
    let aw = s.submit(patient(appwrapper("aw", [set])));
    let loader = aw.wait_running_pod();
    assert_blameless(&aw);
    collect(&s, &loader);
    let trainers = aw.wait_running_pods(2);
    assert_eq!(json!({"status": aw.get()["status"]["componentStatus"][0]}).message("Staged"), "train");
    trainers.iter().for_each(|pod| s.kubelet().exit(pod, 0));
    assert_one_attempt(&aw, "Succeeded");
}

#[test]
fn pods_that_start_in_order_are_not_missed_before_their_turn() {
    let s = plain();
    let set = job_set("set", [(1, job("first", runs_forever())), (1, job("second", runs_forever()))]);
    let components =
        [stateful_set("db", 2, runs_forever()), set.with("/spec/startupPolicy/startupPolicyOrder", "InOrder")];
    s.kubelet().hold_pending(s.namespace(), "ImagePullBackOff", "not yet");
    let all = components.map(|component| s.submit(alone(component)));
    for aw in &all {
        aw.wait("to wait for its first pod", |aw| aw.message("PodsReady").starts_with("ImagePullBackOff"));
        aw.set(super::ADMISSION, "0s");
    }
    all[0].stays_in("Running", 2);
    all.iter().for_each(|aw| aw.set(super::ADMISSION, "1h"));
    s.kubelet().release_pending(s.namespace());
    for aw in &all {
        aw.wait_running_pods(2);
        assert_eq!(aw.phases(), ["Resuming", "Running"]);
    }
}

#[test]
fn the_pods_that_a_success_policy_stops_are_no_fault_even_in_a_strict_gang() {
    let s = plain();
    let led = sweep("job", 2, 2, runs_forever()).with("/spec/successPolicy/rules/-", json!({"succeededIndexes": "0"}));
    let aw = s.submit(patient(appwrapper("aw", [led])).setting("onPodFailure", "reset"));
    aw.wait_ready();
    let follower = trial(&s, &aw, 1);
    s.kubelet().refuse_to_die(&follower);
    s.kubelet().exit(&trial(&s, &aw, 0), 0);
    s.wait_for_object("Job", "job", "to meet its criteria", |job| job.is("SuccessCriteriaMet"));
    assert_blameless(&aw);
    s.kubelet().let_die(&follower);
    assert_one_attempt(&aw, "Succeeded");
}

#[test]
fn a_template_that_says_suspend_runs_with_a_warning() {
    let s = plain();
    let components = [
        job("job", runs_forever()).with("/spec/suspend", true),
        job_set("set", [(1, job("ranks", runs_forever()))]).with("/spec/suspend", true),
        pytorch_job("train", 1, runs_forever()).with("/spec/runPolicy/suspend", true),
    ];
    let stderr = s.kubectl().apply(&patient(appwrapper("aw", components))).checked().unwrap().stderr;
    assert_eq!(stderr.matches("suspend: is ignored").count(), 3, "{stderr}");
    s.appwrapper("aw").wait_running_pods(4);
}

#[test]
fn a_pod_that_only_an_injected_sidecar_keeps_running_counts_as_a_success() {
    let s = plain();
    let (aw, meshed) = s.submit_with_injected_sidecar("sleep infinity");
    s.kubelet().exit_container(&meshed, "main", 0, "");
    aw.stays_in("Running", 1);
    assert_eq!(s.get("Pod", meshed.name()).phase(), "Running");
    aw.set("completionGracePeriodDuration", "1s");
    assert_one_attempt(&aw, "Succeeded");
    s.wait_for_object("Job", "job", "to complete", |job| job.is("Complete"));
    assert!(text(&aw.wait_event("SidecarsCutOff")["message"]).ends_with("(proxy)"));
}
