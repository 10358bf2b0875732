//! The gang-capacity check: room for every pod, or for none.

use sandbox::scenario::node_pool::{boot_time, gpu_limit};
use sandbox::stories::interruption;

use super::*;

#[track_caller]
fn wait_message(aw: &AppWrapper, words: &[&str]) {
    aw.wait_workload(&format!("to say {words:?}"), |workload| {
        words.iter().all(|word| text(&workload["status"]["admissionChecks"][0]["message"]).contains(word))
    });
}

/// Until `kubectl appwrapper status train` has all these words.
#[track_caller]
fn wait_status(s: &Scenario, words: &[&str]) {
    s.wait_until(&format!("the plugin to say {words:?}"), || {
        let mut plugin = s.cluster().command(crate::binaries::plugin());
        let shown = sandbox::tools::output(plugin.args(["status", "train", "--namespace", s.namespace()])).unwrap();
        let shown = Vec::from_iter(shown.split_whitespace()).join(" ");
        words.iter().all(|word| shown.contains(word))
    });
}

fn set_timeout(s: &Scenario, gang: &str, timeout: &str) {
    s.patch("AppWrapper", gang, json!({}).setting("capacityTimeoutDuration", timeout));
}

fn single(name: &str) -> Value {
    appwrapper(name, [job(name, runs_forever().gpus(8))]).queued()
}

#[test]
fn from_zero_nothing_exists_until_all_have_room() {
    let s = gang_pool(&[boot_time(1)], 32);
    let enforce = |level: &str| {
        s.patch("Namespace", s.namespace(), json!({}).labelled("pod-security.kubernetes.io/enforce", level))
    };
    enforce("restricted");
    s.patch("Namespace", s.namespace(), json!({}).annotated("openshift.io/sa.scc.uid-range", "1000680000/10000"));
    let (aw, placeholders) = submit_and_hold(&s, gang("train"));
    wait_message(&aw, &["0/4"]);
    assert!(placeholders.iter().all(|pod| pod["spec"]["securityContext"]["runAsUser"] == 1_000_680_000));
    assert!(s.history("Job").is_empty() && aw.pods().is_empty());
    enforce("privileged");
    s.kubelet().release_pending(s.namespace());

    assert_eq!(nodes_of(&aw.wait_running_pods(GANG)), nodes_of(&placeholders));
    wait_for_release(&s);
    assert_eq!(s.claims_created(), GANG);
    aw.wait_workload("to hear that the pods are ready", |workload| workload.is("PodsReady"));
    aw.wait_held_pods(GANG);
    let writes = s.operator_writes().len();
    s.stays(5, "nothing is written at rest", || {
        s.operator_writes().iter().skip(writes).all(|write| write.resource == "events")
    });
}

#[test]
fn at_a_limit_the_quota_passes_on_and_a_higher_limit_helps() {
    let s = gang_pool(&[gpu_limit(24)], 32);
    let aw = s.submit(gang("train").queued());
    wait_message(&aw, &["3/4", "exceed limits"]);
    wait_status(&s, &["3/4 pods have room", "exceed limits"]);
    let waiting = s.submit(single("waiting"));
    waiting.wait_workload("to be pending", |workload| workload.reason("QuotaReserved") == "Pending");
    set_timeout(&s, "train", "1s");
    assert!(text(&aw.wait_event("CapacityTimeout")["message"]).contains("3/4"));
    set_timeout(&s, "train", "0s");
    wait_status(&s, &["its quota is released until", "3/4 pods have room", "joins its queue again"]);
    waiting.wait_running_pod();
    s.wait_until("the unused nodes to go", || s.in_pool("NodeClaim").len() == 1);
    assert!(aw.pods().is_empty());

    s.patch("NodePool", s.namespace(), json!({"spec": gpu_limit(32)}));
    finish(&s, &waiting);
    aw.wait_running_pods(GANG);
}

#[test]
fn a_limit_that_stays_ends_in_rejection() {
    let s = gang_pool(&[gpu_limit(24)], 32);
    let aw = s.submit(gang("train").queued());
    wait_message(&aw, &["3/4"]);
    set_timeout(&s, "train", "1s");
    aw.wait_event("CapacityTimeout");
    assert!(text(&aw.wait_event("CapacityRejected")["message"]).contains("try 2"));
    aw.wait_workload("to be deactivated", |workload| {
        workload["spec"]["active"] == false && !workload.is("QuotaReserved")
    });
    wait_for_no_nodes(&s);
    wait_status(&s, &["is deactivated. No room for the whole gang", "(try 2)", "spec.active"]);
    assert!(s.history("Pod").is_empty() && s.placeholders().is_empty());
    assert_eq!(aw.workloads()[0]["spec"]["active"], false);
}

#[test]
fn two_gangs_do_not_share_out_a_limit() {
    let s = gang_pool(&[gpu_limit(48)], 64);
    let (first, _) = submit_and_hold(&s, gang("first"));
    let second = s.submit(gang("second").queued());
    wait_message(&second, &["another gang"]);
    assert_eq!(s.placeholders().len(), GANG);
    s.kubelet().release_pending(s.namespace());
    first.wait_running_pods(GANG);
    wait_message(&second, &["2/4"]);
    finish(&s, &first);
    second.wait_running_pods(GANG);
    finish(&s, &second);
}

#[test]
fn the_room_outlasts_a_slow_component_and_a_stray_pod() {
    let s = gang_pool(&[gpu_limit(32)], 32);
    let slow = gang("train").with("/spec/components/0/template/spec/managedBy", "sandbox.test/slow");
    let (aw, placeholders) = submit_and_hold(&s, slow.setting("admissionGracePeriodDuration", "5m"));
    s.create(pod("stray", runs_forever().gpus(8)));
    s.kubelet().release_pending(s.namespace());
    let job = s.wait_exists("Job", "train");
    assert!(s.placeholders().is_empty());
    s.stays(45, "the empty nodes are kept", || {
        s.in_pool("Node").iter().filter(|node| !node.is_being_deleted()).count() == GANG
    });
    (0..GANG).for_each(|rank| drop(s.create_pod_for(&job, "/spec/template", &format!("rank-{rank}"))));

    assert_eq!(nodes_of(&aw.wait_running_pods(GANG)), nodes_of(&placeholders));
    assert_eq!((s.claims_created(), s.get("Pod", "stray").node()), (GANG, ""));
}

#[test]
fn a_wait_that_is_preempted_or_deleted_leaves_nothing() {
    let s = gang_pool(&[], 32);
    s.patch("KWOKNodeClass", s.namespace(), json!({"spec": {"nodeRegistrationDelay": "25s"}}));
    s.kubelet().hold_pending(s.namespace(), "ContainerCreating", "");
    let aw = s.submit(gang("train").queued());
    wait_message(&aw, &["0/4", "Karpenter is launching"]);
    let class = json!({"apiVersion": names::KUEUE_API_VERSION, "kind": "WorkloadPriorityClass", "value": 10});
    s.create(class.with("/metadata/name", s.namespace()));
    let urgent = s.submit(single("urgent").labelled("kueue.x-k8s.io/priority-class", s.namespace()));
    s.wait_until(
        "only the preemptor to hold room",
        || matches!(&s.placeholders()[..], [only] if only.controller()["name"] == "urgent"),
    );
    aw.delete();
    urgent.delete();
    wait_for_no_nodes(&s);
    assert!(s.placeholders().is_empty() && s.history("Job").is_empty());
}

#[test]
fn a_reset_keeps_its_good_nodes_through_the_pause() {
    let s = gang_pool(&[], 32);
    let aw = s.submit(gang("train").queued().setting("retryPausePeriodDuration", "40s"));
    let pods = aw.wait_running_pods(GANG);
    s.kubelet().hold_pending(s.namespace(), "ContainerCreating", "");
    s.delete("NodeClaim", s.claim_of(pods[0].node()).name());
    wait_status(&s, &["Resetting", "0/4 pods have room", "once there is room for every pod"]);
    s.kubelet().release_pending(s.namespace());
    let new_pods = aw.wait_new_pods(&pods, GANG);
    assert_eq!(nodes_of(&new_pods).intersection(&nodes_of(&pods)).count(), GANG - 1);
    assert_eq!((s.claims_created(), text(&only_disruption(&aw)["reason"])), (GANG + 1, "NodeInterrupted"));
    assert!(aw.history().iter().any(|version| version.reason("PodsReady") == "CapacityFound"));
    wait_for_release(&s);
}

#[test]
fn pods_that_keep_apart_get_a_node_each() {
    let s = gang_pool(&[], 32);
    let apart =
        json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"job-name": "train"}}});
    let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}});
    let (_, placeholders) = submit_and_hold(&s, gang_of("train", runs_forever().gpus(1).with("/affinity", affinity)));
    assert_eq!(nodes_of(&placeholders).len(), GANG);
}

#[test]
fn room_is_held_where_the_volume_is() {
    let s = Scenario::with_nodes(cluster(), 3);
    s.create_gang_queue(32);
    let there =
        json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [s.node(2)]}]});
    let (size, modes) = (json!({"storage": "1Gi"}), ["ReadWriteOnce"]);
    let volume = json!({"capacity": size, "accessModes": modes, "local": {"path": "/data"}});
    s.create(object(
        "v1",
        "PersistentVolume",
        s.namespace(),
        volume.with("/nodeAffinity/required/nodeSelectorTerms/-", there),
    ));
    let claim = json!({"volumeName": s.namespace(), "accessModes": modes, "resources": {"requests": size}});
    s.create(object("v1", "PersistentVolumeClaim", "data", claim));
    let mount = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
    let (_, placeholders) = submit_and_hold(&s, gang_of("train", runs_forever().gpus(1).with("/volumes/-", mount)));
    assert_eq!(nodes_of(&placeholders), BTreeSet::from([s.node(2).as_str()]));
}

#[test]
fn what_stands_in_the_way_is_named() {
    let impossible = json!({"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["none"]});
    let s = gang_pool(&[json!({"template": {"spec": {"requirements": [impossible]}}})], 32);
    // Kueue admits a claim only by a template, and this one asks for no device that it would have to count.
    s.create(object("resource.k8s.io/v1", "ResourceClaimTemplate", "gpu", json!({"spec": {}})));
    let claims = json!([{"name": "gpu", "resourceClaimTemplateName": "gpu"}]);
    let dynamic = s.submit(gang_of("dynamic", runs_forever().gpus(1).with("/resourceClaims", claims)).queued());
    assert!(text(&dynamic.wait_event("CapacityRejected")["message"]).contains("resourceClaims"));
    wait_message(&s.submit(single("train")), &["0/1", s.namespace(), "filtered out all compatible"]);
}

#[test]
fn another_kind_of_job_is_let_through() {
    let s = Scenario::with_nodes(cluster(), 1);
    s.create_gang_queue(8);
    s.create(job("plain", runs("exit 0").gpus(1)).queued());
    s.wait_for_object("Job", "plain", "to complete", |job| job.is("Complete"));
    let check = &s.list("Workload")[0]["status"]["admissionChecks"][0];
    assert!(text(&check["message"]).starts_with("Not an AppWrapper"), "{check}");
}

#[test]
fn the_story_of_an_interruption_comes_true() {
    interruption::tell(cluster()).unwrap();
}
