//! GPUs by claim. The real scheduler allocates them from ResourceSlices, and no driver is needed.

use sandbox::prelude::*;

use super::support::{assert_moved, charged_gpus, sample};
use crate::clusters::{GPU_CLASS, built_in_kueue, external_kueue, options};
use crate::kueue::support::{wait_pending, workload_of};
use crate::plugin::shell::Shell;

const API: &str = "resource.k8s.io/v1";

/// Gives the nodes from 3 to `last` 8 GPUs each, which their capacity does not show.
fn add_nodes(s: &Scenario, last: usize) {
    let selector = json!({"cel": {"expression": format!("device.driver == '{GPU_CLASS}'")}});
    s.cluster().api().apply(&object(API, "DeviceClass", GPU_CLASS, json!({"selectors": [selector]}))).unwrap();
    for name in (3..=last).map(|number| s.node(number)) {
        s.add_node(node(&name, 0));
        let devices = Value::from_iter((0..8).map(|number| json!({"name": format!("gpu-{number}")})));
        let pool = json!({"name": name, "generation": 1, "resourceSliceCount": 1});
        let spec = json!({"driver": GPU_CLASS, "nodeName": name, "pool": pool, "devices": devices});
        s.create(object(API, "ResourceSlice", &name, spec));
    }
}

fn of_unmapped_class() -> Value {
    let class = "/spec/components/0/template/spec/spec/devices/requests/0/exactly/deviceClassName";
    sample("claimed-gpus").with(class, "other.example.com")
}

#[test]
fn a_gang_is_kept_off_a_flagged_node_and_moved_from_one() {
    for (scenario, charged) in [(external_kueue as fn() -> Scenario, json!(["16"])), (built_in_kueue, json!([null]))] {
        let s = scenario();
        add_nodes(&s, 5);
        s.create_queue(16);
        [3, 4].into_iter().for_each(|number| s.set_gpu_health(&s.node(number), "TESTING"));
        let (sh, aw) = (Shell::admin(&s), s.appwrapper("sample-claims"));
        let applied = sh.run("kubectl apply -f samples/kinds/claimed-gpus.yaml");
        assert_eq!(applied.stderr.contains("does not count"), charged == json!([null]), "{applied:?}");
        aw.wait("to lack a node", |found| found.message("PodsReady").contains("node affinity"));
        assert_eq!(charged_gpus(&aw), charged);

        s.set_gpu_health(&s.node(4), "PASS");
        let first = aw.wait_running_pods(2);
        assert!(first.iter().all(|pod| pod.node() != s.node(3)));
        assert_eq!(sh.json("kubectl appwrapper status sample-claims")["requests"][names::GPU], "16");
        s.set_gpu_health(&s.node(3), "PASS");
        s.set_gpu_health(&s.node(4), "EVICT");
        let second = aw.wait_new_pods(&first, 2);
        assert_moved(&aw, &second, &s.node(4));
        second.iter().for_each(|pod| s.kubelet().exit(pod, 0));
        aw.wait_phase("Succeeded");
    }
}

#[test]
fn claims_on_a_template_in_the_cluster_wait_for_quota() {
    let s = external_kueue();
    add_nodes(&s, 6);
    s.create_queue(24);
    let components = sample("claimed-gpus")["spec"]["components"].take();
    s.create(components[0]["template"].clone());
    let gang = |name| appwrapper(name, [components[1]["template"].clone().with("/metadata/name", name)]).queued();
    let first = s.submit(gang("first"));
    let pods = first.wait_running_pods(2);
    let second = s.submit(gang("second"));
    assert!(wait_pending(&second).message("QuotaReserved").contains("insufficient unused quota for nvidia.com/gpu"));
    assert!(workload_of(&second)["spec"]["podSets"][0]["template"]["spec"]["affinity"].is_object());
    pods.iter().for_each(|pod| s.kubelet().exit(pod, 0));
    second.wait_running_pods(2);
}

#[test]
fn a_class_that_kueue_does_not_know_is_explained() {
    let s = external_kueue();
    s.create_queue(16);
    let aw = s.submit(of_unmapped_class());
    let message = aw.wait_event("ClaimsRefused")["message"].to_string();
    assert!(message.contains("other.example.com is not mapped") && message.contains("countClaims"), "{message}");
}

#[test]
fn claims_can_be_left_out_and_the_slack_queue_counts_claimable_gpus() {
    let kueue = KueueOptions::external();
    let config = json!({"appwrapper": {"slackQueueName": "slack", "kueue": {"countClaims": false}}});
    let s = Scenario::new(&Cluster::private(options().without_leader_election().kueue(kueue).config(config)));
    add_nodes(&s, 4);
    s.create_queue(0);
    assert_eq!(charged_gpus(&s.submit(of_unmapped_class())), json!([null]));

    s.create(cluster_queue("slack", &[(s.namespace(), 20)]).with("/spec/cohortName", "everyone"));
    s.set_gpu_health(&s.node(3), "TESTING");
    s.wait_for_object("ClusterQueue", "slack", "to lend 8 GPUs less", |queue| {
        queue["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]["lendingLimit"] == "12"
    });
    let shown = Shell::admin(&s).json("kubectl appwrapper nodes");
    assert_eq!(shown["nodes"][s.node(3)]["unavailable"], json!({names::GPU: "8"}));
}
