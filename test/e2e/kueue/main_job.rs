//! From submission to the end, under either job side.

use sandbox::prelude::*;

use super::support::*;
use crate::clusters::{built_in_kueue, external_kueue};

pub fn gets_one_workload(s: &Scenario) {
    let components = [service("peers"), job("job", runs_forever().gpus(2)).ranks(3), pod("pod", runs_forever())];
    let manifest = appwrapper("aw", components).queued().annotated("provreq.kueue.x-k8s.io/maxRunDurationSeconds", "9");
    let stored = s.create(manifest.with("/spec/suspend", false));
    assert_eq!(stored["spec"]["suspend"], true);

    let aw = s.appwrapper("aw");
    let workload = wait_pending(&aw);
    let identity = format!("AppWrapper\nworkload.codeflare.dev\naw\n{}", stored.uid());
    let hash = ring::digest::digest(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY, identity.as_bytes());
    let hash: String = hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(workload.name(), format!("appwrapper-aw-{}", &hash[..5]));
    let owner = json!({
        "apiVersion": names::API_VERSION, "kind": "AppWrapper", "name": "aw", "uid": stored.uid(),
        "controller": true, "blockOwnerDeletion": true,
    });
    assert_eq!(workload["metadata"]["ownerReferences"], json!([owner]));
    assert_eq!(workload["metadata"]["finalizers"], json!([FINALIZER]));
    assert_eq!(workload["metadata"]["labels"], json!({"kueue.x-k8s.io/job-uid": stored.uid()}));
    assert_eq!(workload["metadata"]["annotations"], json!({"provreq.kueue.x-k8s.io/maxRunDurationSeconds": "9"}));
    assert_eq!(workload["spec"]["queueName"], names::QUEUE);
    let pod_sets: Value =
        items(&workload["spec"]["podSets"]).iter().map(|set| json!([set["name"], set["count"]])).collect();
    assert_eq!(pod_sets, json!([["aw-0", 3], ["aw-1", 1]]));
    aw.wait_event("CreatedWorkload");
    assert_undisturbed(s, &aw, &workload);
}

fn starts_on_its_flavor_or_waits(s: &Scenario) {
    let toleration = json!({"key": "example.com/reserved", "operator": "Exists", "effect": "NoSchedule"});
    let flavor = resource_flavor(s.namespace(), json!({"kubernetes.io/hostname": s.node(2)}));
    s.create(flavor.with("/spec/tolerations/-", toleration.clone()));
    s.create_queue_from(cluster_queue(s.namespace(), &[(s.namespace(), 4)]));

    let first = s.submit(gpu_job("first", 4));
    let pod = first.wait_running_pod();
    assert_eq!(pod["spec"]["nodeSelector"]["kubernetes.io/hostname"], s.node(2));
    assert!(items(&pod["spec"]["tolerations"]).contains(&toleration));
    assert_eq!(pod.label("kueue.x-k8s.io/podset"), "first-0");
    assert_eq!(pod.label("kueue.x-k8s.io/local-queue-name"), names::QUEUE);
    assert_eq!(pod.label("kueue.x-k8s.io/cluster-queue-name"), s.namespace());
    assert_eq!(pod["metadata"]["annotations"]["kueue.x-k8s.io/workload"], workload_of(&first).name());
    assert_eq!(first.wait_event("Started")["message"], format!("Admitted by clusterQueue {}", s.namespace()));

    wait_pending(&s.submit(gpu_job("second", 1)));
    assert!(s.find("Job", "second").is_none());
}

#[track_caller]
fn wait_finished(aw: &AppWrapper, reason: &str) {
    let workload = aw.wait_workload("to be let go", |found| found.is("Finished") && !found.has_finalizer(FINALIZER));
    assert_eq!(workload.reason("Finished"), reason);
}

pub fn the_end_lets_the_next_one_in(s: &Scenario) {
    s.create_queue(4);
    let succeeding = s.submit(gpu_job("succeeding", 4));
    let pod = succeeding.wait_running_pod();
    let failing = gpu_job("failing", 4).impatient().setting("retryLimit", "0");
    let failing = s.submit(failing.setting("deletionOnFailureGracePeriodDuration", "1h"));
    wait_pending(&failing);
    s.kubelet().exit(&pod, 0);
    wait_finished(&succeeding, "Succeeded");

    s.kubelet().exit(&failing.wait_running_pod(), 1);
    failing.wait_phase("Failed");
    let last = s.submit(gpu_job("last", 4));
    wait_pending(&last);
    assert!(!workload_of(&failing).is("Finished"), "a failure that is held for debugging keeps its quota");

    failing.set("deletionOnFailureGracePeriodDuration", "0s");
    wait_finished(&failing, "Failed");
    last.wait_running_pod();
}

pub fn a_preemptor_waits_for_the_victims_last_pod(s: &Scenario) {
    s.create_queue(4);
    s.patch("ClusterQueue", s.namespace(), json!({"spec": {"preemption": {"withinClusterQueue": "LowerPriority"}}}));
    let urgent = s.create(workload_priority_class(&s.unique("urgent"), 100));
    let victim = s.submit(gpu_job("victim", 4));
    let stubborn = victim.wait_running_pod();
    let workload = workload_of(&victim);
    s.kubelet().refuse_to_die(&stubborn);

    let preemptor = s.submit(gpu_job("preemptor", 4).labelled(PRIORITY_LABEL, urgent.name()));
    s.wait_for_object("Pod", stubborn.name(), "to be told to stop", Object::is_being_deleted);
    s.stays(2, "the victim holds its quota", || {
        workload_of(&victim).is("QuotaReserved") && preemptor.pods().is_empty()
    });

    s.kubelet().let_die(&stubborn);
    let pod = preemptor.wait_running_pod();
    let released = wait_released(&victim, "Preempted");
    assert!(released.is("Requeued") && released.reason("Requeued") == "Preempted", "{released}");
    let versions = s.history("Pod");
    let victims_last = versions.iter().rposition(|version| version.uid() == stubborn.uid());
    assert!(victims_last.unwrap() < versions.iter().position(|version| version.uid() == pod.uid()).unwrap());

    s.patch("ResourceFlavor", s.namespace(), json!({"spec": {"nodeLabels": {"kubernetes.io/os": "linux"}}}));
    s.kubelet().exit(&pod, 0);
    assert_eq!(victim.wait_replacement(&stubborn)["spec"]["nodeSelector"]["kubernetes.io/os"], "linux");
    assert_eq!((victim.get().retries(), workload_of(&victim).uid()), (0, workload.uid()));
    let record = victim.get()["status"]["failures"][0].to_string();
    assert!(record.contains("Evicted: Preempted to accommodate"), "{record}");
}

/// Each story as two tests: with our job side, and with Kueue's, beside which the operator must write no Workload.
macro_rules! under_either_job_side {
    ($($story:ident),*) => {$(
        mod $story {
            #[test]
            fn with_our_job_side() {
                super::$story(&super::external_kueue());
            }

            #[test]
            fn with_kueues_job_side() {
                super::beside_kueues_job_side(super::$story);
            }
        }
    )*};
}

fn beside_kueues_job_side(story: fn(&Scenario)) {
    let s = built_in_kueue();
    story(&s);
    let writes = s.operator_writes();
    assert!(!writes.is_empty() && !writes.iter().any(|write| write.resource.starts_with("workloads")), "{writes:?}");
}

under_either_job_side!(
    gets_one_workload,
    starts_on_its_flavor_or_waits,
    the_end_lets_the_next_one_in,
    a_preemptor_waits_for_the_victims_last_pod
);

#[test]
fn a_retry_keeps_the_workload_and_its_admission() {
    let s = external_kueue();
    s.create_queue(4);
    let aw = s.submit(gpu_job("aw", 4).impatient());
    let pod = aw.wait_running_pod();
    let before = aw.wait_workload("to be ready", |found| found.is("PodsReady"));
    let waiting = s.submit(gpu_job("waiting", 4));
    wait_pending(&waiting);

    s.kubelet().exit(&pod, 1);
    aw.wait_replacement(&pod);
    assert_eq!(aw.get().retries(), 1);
    assert_eq!(workload_of(&aw)["status"]["admission"], before["status"]["admission"]);
    assert_undisturbed(&s, &aw, &before);
    assert_eq!(waiting.phases(), ["Suspended"]);
}

#[test]
fn a_deleted_appwrapper_frees_its_quota_once_its_pods_are_gone() {
    let s = external_kueue();
    s.create_queue(4);
    let aw = s.submit(gpu_job("aw", 4));
    let (pod, workload) = (aw.wait_running_pod(), workload_of(&aw));
    let next = s.submit(gpu_job("next", 4));
    s.kubelet().refuse_to_die(&pod);

    aw.delete();
    s.wait_for_object("Pod", pod.name(), "to be told to stop", Object::is_being_deleted);
    s.stays(1, "the next one waits", || next.get()["spec"]["suspend"] == true);
    s.kubelet().let_die(&pod);
    aw.wait_gone();
    s.wait_gone("Workload", workload.name());
    next.wait_running_pod();
}

#[test]
fn unsuspending_by_hand_deploys_nothing() {
    let s = external_kueue();
    s.create_queue(1);
    let pending = s.submit(gpu_job("pending", 4));
    wait_pending(&pending);
    let without_workload = s.submit(gpu_job("without-workload", 1).labelled(PRIORITY_LABEL, "absent"));
    without_workload.wait_event("WorkloadBlocked");

    for (aw, why) in [(&pending, "Not admitted by cluster queue"), (&without_workload, "Missing Workload")] {
        aw.set_suspend(false);
        assert_eq!(aw.wait_event("Stopped")["message"], why);
        assert_eq!(aw.wait_phase("Suspended")["spec"]["suspend"], true);
        assert_eq!(aw.phases(), ["Suspended"]);
    }
    assert_eq!(s.history("Job"), [] as [Value; 0]);
}
