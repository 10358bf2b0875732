//! RayJob and RayCluster, under KubeRay. The test stands in for Ray's dashboard.

use sandbox::cluster::ray_dashboard::STATUS;
use sandbox::prelude::*;

use super::support::*;
use crate::kueue::support::workload_of;

const JOB: &str = "sample-rayjob";

/// Ray ends the job, and with that the submitter, which follows its log.
fn end_job(s: &Scenario, pods: &[Value], status: &str) {
    s.patch("RayJob", JOB, json!({}).annotated(STATUS, status));
    s.kubelet().exit(pods.iter().find(|pod| pod.controller()["kind"] == "Job").unwrap(), 0);
}

#[test]
fn a_ray_job_and_its_submitter_are_counted_and_it_succeeds_though_it_would_delete_itself() {
    in_both_modes(|s| {
        let rule = json!({"policy": "DeleteSelf", "condition": {"jobStatus": "SUCCEEDED"}});
        let job = with_spec(sample("rayjob"), "/deletionStrategy/deletionRules/-", rule);
        let aw = s.submit(with_spec(job, "/shutdownAfterJobFinishes", false));
        let pods = aw.wait_running_pods(3);
        assert_pods_are_the_admitted(s, &aw, &[1, 1, 1]);
        assert_eq!(s.get("RayJob", JOB)["spec"]["deletionStrategy"], Value::Null);
        end_job(s, &pods, "SUCCEEDED");
        assert_eq!(aw.wait_phase("Succeeded").retries(), 0);
        assert_eq!(aw.running_pods(), [] as [Value; 0]);
    });
}

#[test]
fn a_failed_ray_job_is_retried_and_a_stopped_one_is_not() {
    in_both_modes(|s| {
        let aw = s.submit(sample("rayjob").impatient());
        let first = aw.wait_running_pods(3);
        end_job(s, &first, "FAILED the loss is NaN");
        end_job(s, &aw.wait_new_pods(&first, 3), "STOPPED somebody stopped it");
        assert_fails(&aw, 1, "somebody stopped it");
        assert!(aw.get()["status"]["failures"][0].to_string().contains("AppFailed: the loss is NaN"));
    });
}

#[test]
fn an_invalid_or_overdue_ray_job_is_not_retried() {
    in_both_modes(|s| {
        let cases = [("/backoffLimit", -1, "backoffLimit must be"), ("/activeDeadlineSeconds", 1, "DeadlineExceeded")];
        for (field, value, words) in cases {
            let aw = s.submit(with_spec(sample("rayjob"), field, value));
            assert_fails(&aw, 0, words);
            aw.delete();
            aw.wait_gone();
        }
    });
}

#[test]
fn kuberays_own_retry_is_no_fault() {
    let s = external();
    let aw = s.submit(with_spec(sample("rayjob"), "/backoffLimit", 1).setting("failureGracePeriodDuration", "1s"));
    let first = aw.wait_running_pods(3);
    s.kubelet().hold_pending(s.namespace(), "ContainerCreating", "");
    end_job(&s, &first, "FAILED");
    aw.wait("to lose its cluster", |found| !found.is("PodsReady"));
    s.patch("RayJob", JOB, json!({}).annotated(STATUS, "RUNNING"));
    aw.stays_in("Running", 4);
    s.kubelet().release_pending(s.namespace());
    end_job(&s, &aw.wait_new_pods(&first, 3), "SUCCEEDED");
    assert_eq!(aw.wait_phase("Succeeded")["status"]["attempt"]["number"], 1);
}

#[test]
fn a_ray_clusters_hosts_are_counted_and_it_runs_until_suspended() {
    in_both_modes(|s| {
        let cluster = sample("raycluster");
        let group = cluster["spec"]["components"][0]["template"]["spec"]["workerGroupSpecs"][0].clone();
        let suspended = group.clone().with("/groupName", "suspended").with("/suspend", true);
        let raised = group.with("/groupName", "raised").with("/replicas", 0).with("/numOfHosts", 1);
        let cluster = with_spec(with_spec(cluster, "/workerGroupSpecs/-", suspended), "/workerGroupSpecs/-", raised);
        let aw = s.submit(cluster);
        aw.wait_running_pods(7);
        assert_pods_are_the_admitted(s, &aw, &[1, 4, 0, 2]);
        aw.set("paused", "true");
        aw.wait_phase("Suspended");
        assert_eq!(s.list("Pod"), [] as [Value; 0]);
    });
}

#[test]
fn an_autoscaling_cluster_has_quota_for_its_maximum_and_is_ready_at_its_minimum() {
    in_both_modes(|s| {
        let cluster = with_spec(sample("raycluster"), "/enableInTreeAutoscaling", true);
        let group = [("replicas", 1), ("minReplicas", 1), ("maxReplicas", 3)].into_iter();
        let aw = s.submit(group.fold(cluster, |it, (key, n)| with_spec(it, &format!("/workerGroupSpecs/0/{key}"), n)));
        aw.wait_running_pods(3);
        assert_eq!(workload_of(&aw)["spec"]["podSets"][1]["count"], 6);
        // As Ray's autoscaler does.
        let scale = json!([{"op": "replace", "path": "/spec/workerGroupSpecs/0/replicas", "value": 3}]);
        s.patch("RayCluster", "sample-raycluster", scale);
        aw.wait_running_pods(7);
        assert_pods_are_the_admitted(s, &aw, &[1, 6]);
    });
}

#[test]
fn a_cluster_that_is_ended_for_idleness_has_succeeded() {
    let s = external();
    let cluster = with_spec(sample("raycluster"), "/enableInTreeAutoscaling", true);
    let cluster = with_spec(with_spec(cluster, "/autoscalerOptions/version", "v2"), "/rayVersion", "2.60.0");
    let idle = json!({"timeoutSeconds": 600, "policy": "Delete"});
    let aw = s.submit(with_spec(cluster, "/idleTerminationOptions", idle));
    aw.wait_running_pods(5);
    assert_eq!(s.get("RayCluster", "sample-raycluster")["spec"]["idleTerminationOptions"]["policy"], "Suspend");
    // As Ray's autoscaler does.
    s.patch("RayCluster", "sample-raycluster", json!({"spec": {"idleSuspend": true}}));
    assert_eq!(aw.wait_phase("Succeeded")["status"]["attempt"]["number"], 1);
    aw.wait_workload("to finish", |found| found.is("Finished"));
    s.wait_until("its pods to go", || s.list("Pod").is_empty());
}

#[test]
fn a_ray_service_is_counted() {
    in_both_modes(|s| {
        let mut service = sample("raycluster");
        let template = &mut service["spec"]["components"][0]["template"];
        (template["spec"], template["kind"]) = (json!({"rayClusterConfig": template["spec"]}), "RayService".into());
        let aw = s.submit(service);
        aw.wait_running_pods(5);
        assert_pods_are_the_admitted(s, &aw, &[1, 4]);
        aw.delete();
        aw.wait_gone();
        assert_eq!(s.list("Pod"), [] as [Value; 0]);
    });
}

#[test]
fn a_submitter_in_the_heads_pod_is_counted() {
    let s = external();
    let aw = s.submit(with_spec(sample("rayjob"), "/submissionMode", "SidecarMode"));
    assert_eq!(items(&named(&aw.wait_running_pods(2), "head")["spec"]["containers"]).len(), 2);
    assert_pods_are_the_admitted(&s, &aw, &[1, 1]);
}
