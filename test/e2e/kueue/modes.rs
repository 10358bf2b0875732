//! `mode: auto` through the life of a cluster, with Kueue configured as the manual says.

use sandbox::prelude::*;

use super::support::*;
use crate::clusters::options;

fn external() -> KueueOptions {
    KueueOptions::external().waiting_for_pods().config(from_manual("Kueue's configuration, for external mode"))
}

fn built_in() -> KueueOptions {
    KueueOptions::built_in().waiting_for_pods().config(from_manual("Kueue's configuration, for built-in mode"))
}

#[track_caller]
fn wait_mode(s: &Scenario, mode: &str) {
    let replica = s.cluster().operator().replica();
    s.wait_until(&format!("the mode {mode} in the metric and the log"), || {
        let (_, metrics) = replica.get(replica.ports.metrics, "/metrics").unwrap();
        let set = metrics.lines().filter(|line| line.starts_with("appwrapper_kueue_mode{") && line.ends_with(" 1"));
        let logged =
            replica.log().lines().rfind(|line| line.contains("Kueue mode")).is_some_and(|line| line.contains(mode));
        logged && set.eq([format!("appwrapper_kueue_mode{{mode=\"{mode}\"}} 1")])
    });
}

/// Runs a job to its end, and returns whether the operator was the one to create its Workload.
fn runs_under_our_job_side(s: &Scenario, name: &str) -> bool {
    let aw = s.submit(appwrapper(name, [pod(name, runs("exit 0").gpus(1))]).queued());
    let workload = aw.wait_workload("to finish", |found| found.reason("Finished") == "Succeeded");
    let managers = items(&workload["metadata"]["managedFields"]).iter();
    managers
        .filter(|entry| entry["manager"] == "appwrapper-operator")
        .any(|entry| !entry["fieldsV1"]["f:spec"].is_null())
}

fn switching_disturbs_nothing(s: &Scenario) {
    let running = s.submit(gpu_job("running", 1));
    let (pod, workload) = (running.wait_running_pod(), workload_of(&running));
    let pending = s.submit(gpu_job("pending", 100));
    let pending_workload = wait_pending(&pending);

    s.cluster().kueue().start(&built_in()).unwrap();
    let theirs = s.submit(gpu_job("theirs", 1));
    wait_mode(s, "builtin");
    assert!(!runs_under_our_job_side(s, "under-built-in"));
    let their_pod = theirs.wait_running_pod();
    let handed_back = s.submit(gpu_job("handed-back", 1));
    let (handed_back_pod, their_workload) = (handed_back.wait_running_pod(), workload_of(&handed_back));

    // An eviction is the first sign that Kueue's job side has gone.
    s.cluster().kueue().start(&external()).unwrap();
    set_active(s, &theirs, false);
    wait_released(&theirs, "Deactivated");
    wait_mode(s, "external");
    set_active(s, &theirs, true);
    theirs.wait_replacement(&their_pod);

    for (aw, workload) in [(&running, &workload), (&pending, &pending_workload), (&handed_back, &their_workload)] {
        assert_undisturbed(s, aw, workload);
        assert_eq!(workload_of(aw)["metadata"]["generation"], 1);
    }
    assert_eq!(
        (running.wait_running_pod().uid(), handed_back.wait_running_pod().uid()),
        (pod.uid(), handed_back_pod.uid())
    );
}

fn a_restart_picks_up_evictions_and_deletions(s: &Scenario) {
    let operator = s.cluster().operator();
    let (evicted, deleted) = (s.submit(gpu_job("evicted", 1)), s.submit(gpu_job("deleted", 1)));
    let vanished = s.submit(managed_elsewhere(gpu_job("vanished", 1)));
    let (pod, _) = (evicted.wait_running_pod(), deleted.wait_running_pod());
    vanished.wait_event("Started");
    let workload = workload_of(&evicted);
    s.kubelet().refuse_to_die(&pod);
    set_active(s, &evicted, false);
    evicted.wait_phase("Suspending");

    operator.stop().unwrap();
    deleted.delete();
    vanished.delete();
    vanished.wait_gone();
    operator.start_replica().unwrap();
    s.wait_until("the Workloads to go", || deleted.workloads().is_empty() && vanished.workloads().is_empty());
    assert!(workload_of(&evicted).is("QuotaReserved"));
    s.kubelet().let_die(&pod);
    assert_eq!(wait_released(&evicted, "Deactivated").uid(), workload.uid());
    s.wait_for_object("ClusterQueue", s.namespace(), "to be unused", |queue| {
        queue["status"]["reservingWorkloads"] == 0
    });
}

#[test]
fn the_operator_follows_a_kueue_that_comes_changes_fails_and_goes() {
    let cluster = Cluster::private(options().without_leader_election());
    let s = Scenario::new(&cluster);
    wait_mode(&s, "off");
    s.submit(gpu_job("before-kueue", 1)).wait_running_pod();
    s.appwrapper("before-kueue").delete();
    let early = s.submit(gpu_job("early", 1).with("/spec/suspend", true));
    assert!(text(&early.wait_event("NoJobSide")["message"]).contains("Kueue is not installed"));

    cluster.kueue().install(&external()).unwrap();
    wait_mode(&s, "external");
    s.create_queue(8);
    s.kubelet().exit(&early.wait_running_pod(), 0);
    assert!(runs_under_our_job_side(&s, "under-external"));
    a_restart_picks_up_evictions_and_deletions(&s);
    switching_disturbs_nothing(&s);

    cluster.kueue().stop();
    cluster.operator().restart().unwrap();
    wait_mode(&s, "external");
    assert_never_stopped(&s.appwrapper("running"));

    cluster.kueue().remove().unwrap();
    wait_mode(&s, "off");
    s.submit(gpu_job("after-kueue", 1)).wait_running_pod();
}
