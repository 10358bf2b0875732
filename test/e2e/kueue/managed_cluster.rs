//! A cluster where every job needs quota, and teams borrow from a slack queue: the manual's set-up.

use std::sync::Arc;

use sandbox::prelude::*;

use super::priority;
use super::support::*;
use crate::clusters::options;

const SLACK: &str = "slack";

fn lending_limit(s: &Scenario) -> Value {
    s.get("ClusterQueue", SLACK)["spec"]["resourceGroups"][0]["flavors"][0]["resources"][2]["lendingLimit"].clone()
}

#[track_caller]
fn wait_lending_limit(s: &Scenario, gpus: Option<&str>) {
    s.wait_until(&format!("a lending limit of {gpus:?}"), || lending_limit(s).as_str() == gpus);
}

fn an_unusable_slack_queue_is_reported_once(s: &Scenario) {
    let reports =
        |problem: &str| s.cluster().operator().log().matches(&format!("the slack ClusterQueue {problem}")).count();
    let problems = ["does not exist", "is in no cohort", "has no resource groups"];
    s.wait_until("a report", || reports(problems[0]) > 0);
    s.create(kueue_object("ClusterQueue", SLACK, json!({})));
    s.wait_until("a report", || reports(problems[1]) > 0);
    s.patch("ClusterQueue", SLACK, json!({"spec": {"cohortName": "everyone"}}));
    s.wait_until("a report", || reports(problems[2]) > 0);

    s.set_cordoned(&s.node(1), true);
    s.stays(1, "each is reported once", || problems.map(reports) == [1, 1, 1]);
    s.set_cordoned(&s.node(1), false);
    assert_eq!(slack_writes(s.cluster()), 0);
}

fn slack_writes(cluster: &Cluster) -> usize {
    let requests = cluster.operator_requests("").unwrap();
    requests.iter().filter(|request| request.is_write() && request.resource == "clusterqueues").count()
}

fn a_borrower_waits_for_a_healthy_node(s: &Scenario) {
    s.set_gpu_health(&s.node(3), "EVICT");
    wait_lending_limit(s, Some("0"));
    let borrower = s.submit(appwrapper("borrower", [job("borrower", runs_forever().gpus(4)).ranks(3)]));
    assert_eq!(wait_pending(&borrower)["spec"]["queueName"], names::QUEUE);

    let writes = slack_writes(s.cluster());
    s.cluster().operator().restart().unwrap();
    wait_pending(&s.submit(gpu_job("after-restart", 100)));
    s.stays(1, "the limit holds", || lending_limit(s) == "0");
    assert_eq!(slack_writes(s.cluster()), writes);

    s.set_gpu_health(&s.node(3), "PASS");
    wait_lending_limit(s, None);
    borrower.wait_running_pods(3);
    borrower.delete();
    borrower.wait_gone();
}

fn children_are_left_alone(s: &Scenario) {
    let components =
        [pod("pod", runs_forever()), job("job", runs_forever()), deployment("deployment", 1, runs_forever())];
    let aw = s.submit(appwrapper("parent", components).labelled("team", "a"));
    for pod in aw.wait_running_pods(3) {
        assert_eq!(pod.label("kueue.x-k8s.io/managed"), "");
    }
    assert_ne!(s.get("Job", "job")["spec"]["suspend"], true);
    assert!(s.history("Workload").iter().all(|workload| workload.controller()["kind"] == "AppWrapper"));
    assert_eq!(workload_of(&aw).label("team"), "a");
    // The manual tells admins to expect this.
    s.wait_until("Kueue's complaint", || s.cluster().kueue().log().contains("AppWrapper] does not exist"));

    // Kueue does hold back the same things when nothing wraps them.
    assert_eq!(s.create(job("bare", runs_forever()))["spec"]["suspend"], true);
    assert!(s.create(pod("bare", runs_forever()))["spec"]["schedulingGates"].is_array());
}

fn gates_are_lifted_one_by_one(s: &Scenario) {
    let aw = s.submit(gpu_job("gated", 1).annotated(GATES_ANNOTATION, "example.com/a,example.com/b"));
    aw.wait_workload("to be gated", |found| found.reason("QuotaReserved") == "AdmissionGated");
    aw.patch(json!({}).annotated(GATES_ANNOTATION, "example.com/b"));
    aw.wait_workload("to lose a gate", |found| found["metadata"]["annotations"][GATES_ANNOTATION] == "example.com/b");
    assert_eq!(aw.get()["spec"]["suspend"], true);
    aw.patch(json!({"metadata": {"annotations": {GATES_ANNOTATION: null}}}));
    aw.wait_running_pod();
}

fn only_what_kueue_deactivated_is_deleted(s: &Scenario) {
    let paused = s.appwrapper("gated");
    paused.set("paused", "true");
    wait_released(&paused, "Deactivated");
    let expired = s.submit(gpu_job("expired", 1).labelled(TIME_LIMIT_LABEL, "1"));
    expired.wait_event("Deleted");
    expired.wait_gone();
    assert!(!paused.get().is_being_deleted());
}

fn an_unselected_namespace_needs_no_quota(cluster: &Arc<Cluster>) {
    let s = Scenario::new(cluster);
    s.patch("Namespace", s.namespace(), json!({}).labelled("quota", "exempt"));
    let manifest = appwrapper("exempt", [pod("exempt", runs_forever())]);
    s.wait_until("the exemption", || dry_run(&s, &manifest)["spec"]["suspend"] != true);
    s.submit(manifest).wait_running_pod();
    assert_eq!(s.history("Workload"), [] as [Value; 0]);
}

#[test]
fn quotas_and_a_slack_queue_work_as_the_manual_sets_them_up() {
    let exempt = json!({"key": "quota", "operator": "NotIn", "values": ["exempt"]});
    let system =
        json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system", "kueue-system"]});
    let selector = json!({"matchExpressions": [exempt, system]});
    let kueue = KueueOptions::external().waiting_for_pods().config(json!({
        "manageJobsWithoutQueueName": true,
        "managedJobsNamespaceSelector": selector,
        "integrations": {"frameworks": ["batch/job", "pod", "deployment"]},
        "featureGates": {"AdmissionGatedBy": true},
    }));
    let options =
        options().without_leader_election().kueue(kueue).config(from_manual("The operator's configuration")).config(
            json!({"appwrapper": {
                "kueue": {"managedJobsNamespaceSelector": selector, "afterDeactivatedByKueue": "1s"},
                "kueueJobReconciller": {"labelKeysToCopy": ["team"]},
            }}),
        );
    let cluster = Cluster::private(options);
    let s = Scenario::with_nodes(&cluster, 0);
    (1..=3).for_each(|number| drop(s.add_node(node(&s.node(number), 4))));
    an_unusable_slack_queue_is_reported_once(&s);

    s.kubectl().in_folder(&repository()).run(&["apply", "-f", "samples/gpu-failure/queues.yaml"]).checked().unwrap();
    a_borrower_waits_for_a_healthy_node(&s);
    children_are_left_alone(&s);
    gates_are_lifted_one_by_one(&s);
    only_what_kueue_deactivated_is_deleted(&s);
    an_unselected_namespace_needs_no_quota(&cluster);
    priority::the_global_default_comes_last(&s);
}
