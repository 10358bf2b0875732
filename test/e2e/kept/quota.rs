//! Quota is held while a pod can use it, and no longer.

use sandbox::prelude::*;

use super::{finish, reclaimed, restart};
use crate::clusters::{built_in_kueue, external_kueue};
use crate::kueue::support::{TIME_LIMIT_LABEL, gpu_job, set_active, wait_pending, workload_of};
use crate::plugin::shell::{Shell, assert_says};

#[test]
fn a_suspension_keeps_the_quota_until_the_pods_have_saved() {
    for s in [external_kueue(), built_in_kueue()] {
        s.create_queue(8);
        let first = s.submit(gpu_job("first", 8));
        let (pod, second) = (first.wait_running_pod(), s.submit(gpu_job("second", 8)));
        wait_pending(&second);
        s.kubelet().refuse_to_die(&pod);
        Shell::member(&s).ok("kubectl appwrapper suspend first");
        s.wait_for_object("Pod", pod.name(), "to be told to stop", Object::is_being_deleted);
        assert!(workload_of(&first)["spec"]["active"] != false && !workload_of(&second).is("QuotaReserved"));
        s.kubelet().let_die(&pod);
        second.wait_running_pod();
    }
}

#[test]
fn a_sweeps_last_index_holds_only_its_own_quota_also_after_a_restart() {
    let s = external_kueue();
    s.create_queue(4);
    let trials = sweep("trials", 4, 4, runs_forever().gpus(1)).with("/spec/backoffLimitPerIndex", 1);
    let aw = s.submit(appwrapper("aw", [trials]).queued());
    let (pods, other) = (aw.wait_running_pods(4), s.submit(gpu_job("other", 3)));
    wait_pending(&other);
    finish(&s, &pods[1..]);
    other.wait_running_pod();
    restart(&s, &aw);
    finish(&s, &[aw.wait_replacement(&pods[0])]);
    aw.wait_phase("Succeeded");
}

#[test]
fn a_job_beside_a_server_frees_its_quota_and_all_say_what_keeps_it_running() {
    let s = external_kueue();
    s.create_queue(8);
    let (sh, resources) = (Shell::admin(&s), [deployment("etcd", 1, runs_forever()), job("j", runs_forever().gpus(8))]);
    let wrapped = sh.run(&format!(
        "echo '{}' | kubectl appwrapper wrap -f -",
        json!({"kind": "List", "apiVersion": "v1", "items": resources})
    ));
    assert_says(&wrapped.stderr, &["Deployment etcd: never ends", "--auxiliary"]);
    let applied = s.kubectl().apply(&appwrapper("aw", resources).queued());
    assert_says(&applied.stderr, &["never ends", "auxiliary"]);

    let aw = s.appwrapper("aw");
    let work = Vec::from_iter(aw.wait_running_pods(2).into_iter().filter(|pod| pod.name().starts_with("j-")));
    finish(&s, &work);
    aw.wait_workload("to give the Job's quota back", |workload| reclaimed(workload) == 1);
    s.submit(gpu_job("other", 8)).wait_running_pod();
    assert_says(&sh.ok("kubectl appwrapper status aw"), &["Deployment etcd never ends", "auxiliary"]);
    let marked = json!({"workload.codeflare.dev.appwrapper/auxiliary": "true"});
    aw.patch(json!([{"op": "add", "path": "/spec/components/0/annotations", "value": marked}]));
    aw.wait_phase("Succeeded");
}

#[test]
fn a_job_past_its_time_limit_has_failed_until_it_is_reactivated_and_expires() {
    // Kueue's own job side never requeues what it has deactivated.
    for (s, comes_back) in [(external_kueue(), true), (built_in_kueue(), false)] {
        s.create_queue(8);
        let manifest = appwrapper("aw", [job("job", runs("echo at work; sleep infinity"))]).queued();
        let aw = s.submit(manifest.labelled(TIME_LIMIT_LABEL, "8"));
        let stopped = aw.wait("to fail", |found| found.is("Failed"));
        assert_eq!(stopped.reason("Failed"), "DeactivatedDueToMaximumExecutionTimeExceeded");
        aw.wait_workload("to let go", |workload| !workload.is("QuotaReserved"));
        if comes_back {
            set_active(&s, &aw, true);
            s.wait_until("it to have run again", || {
                let mut again = aw.history().into_iter().filter(|it| it["status"]["attempt"]["number"] == 2);
                again.next().is_some_and(|it| it.condition("Failed").is_null() && it["status"]["finishedAt"].is_null())
            });
        }
        aw.set("ttlAfterFinishedDuration", "1s");
        aw.wait_gone();
    }
}

#[test]
fn a_finalizer_on_a_component_holds_up_the_next_attempt_and_none_of_the_quota() {
    let s = external_kueue();
    s.create_queue(8);
    let held = config_map("held").with("/metadata/finalizers/-", "example.com/hold");
    let manifest = appwrapper("aw", [held, job("job", runs_forever().gpus(8))]).impatient();
    let aw = s.submit(manifest.setting("forcefulDeletionGracePeriodDuration", "2s").queued());
    let first = aw.wait_running_pod();
    s.kubelet().exit(&first, 1);
    let other = s.submit(gpu_job("other", 8));
    finish(&s, &[other.wait_running_pod()]);
    assert_says(&Shell::admin(&s).ok("kubectl appwrapper status aw"), &["such as ConfigMap held"]);
    s.patch("ConfigMap", "held", json!({"metadata": {"finalizers": null}}));
    aw.wait_replacement(&first);
    s.patch("ConfigMap", "held", json!({"metadata": {"finalizers": null}}));
}
