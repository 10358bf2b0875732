//! Kueue's limits and timeouts, as v0.19 has them.

use sandbox::prelude::*;

use crate::clusters::{built_in_kueue, options};
use crate::kueue::support::{assert_undisturbed, gpu_job, workload_of};

fn held() -> Value {
    gpu_job("held", 1).impatient().setting("retryLimit", "0").setting("deletionOnFailureGracePeriodDuration", "1h")
}

#[test]
fn built_in_mode_warns_that_a_long_hold_would_be_cut_short() {
    let s = built_in_kueue();
    let sh = crate::plugin::shell::Shell::admin(&s);
    sh.write("held.json", held());
    let applied = sh.run("kubectl apply -f ~/held.json");
    assert!(applied.stderr.contains("the debugging hold can last 1h, but Kueue evicts"), "{applied:?}");
}

#[test]
fn a_hold_outlasts_the_recovery_timeout_and_the_limit_of_pod_sets_follows_the_crd() {
    let kueue =
        KueueOptions::external().waiting_for_pods().config(json!({"waitForPodsReady": {"recoveryTimeout": "2s"}}));
    let s = Scenario::new(&Cluster::private(options().without_leader_election().kueue(kueue)));
    s.create_queue(8);
    let aw = s.submit(held());
    let (running, workload) = (aw.wait_running_pod(), workload_of(&aw));
    s.kubelet().exit(&running, 1);
    aw.wait_phase("Failed");
    s.stays(5, "its pod is kept", || aw.pods().len() == 1);
    assert_undisturbed(&s, &aw, &workload);

    let wide = |sets: usize| {
        appwrapper("wide", (0..sets).map(|number| pod(&format!("pod-{number}"), runs_forever()))).queued()
    };
    assert!(s.refusal(wide(19)).contains("Kueue admits at most 18"));
    let limit = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/podSets/maxItems";
    s.patch(
        "CustomResourceDefinition",
        "workloads.kueue.x-k8s.io",
        json!([{"op": "replace", "path": limit, "value": 10}]),
    );
    s.wait_until("the new limit to be read", || s.refusal(wide(11)).contains("Kueue admits at most 10"));
    s.create(wide(10));
}
