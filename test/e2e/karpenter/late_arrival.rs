//! A cluster of its own, as it starts without Karpenter and its operator is killed.

use super::*;

#[test]
fn the_check_works_with_no_autoscaler_and_survives_a_crash_with_one() {
    let unshielded = json!({"appwrapper": {"autoscaler": {"protectPods": false}}});
    let cluster = Cluster::private(options().config(unshielded));
    passes_on_fixed_nodes(&Scenario::with_nodes(&cluster, GANG));
    migration::follows_cluster_autoscaler(&Scenario::new(&cluster));
    let log = cluster.operator().log();
    let is_complaint =
        |line: &&str| ["ERROR appwrapper", "nodeclaims", "karpenter"].iter().any(|word| line.contains(word));
    let complaints = Vec::from_iter(log.lines().filter(is_complaint));
    assert_eq!(complaints, [""; 0]);

    let _karpenter = cluster.install_karpenter().unwrap();
    let s = Scenario::with_nodes(&cluster, 0);
    s.create_node_pool(&[]);
    s.create_gang_queue(32);
    survives_a_crash_in_the_hand_over(&s);
    passes_with_kueues_own_job_side(&Scenario::with_nodes(&cluster, GANG));
    leaves_nothing_once_turned_off(&Scenario::with_nodes(&cluster, GANG));
}

fn passes_on_fixed_nodes(s: &Scenario) {
    s.create_gang_queue(32);
    let aw = s.submit(gang("train").queued());
    assert!(aw.wait_running_pods(GANG)[0]["metadata"]["annotations"][DO_NOT_DISRUPT].is_null());
    wait_for_release(s);
    finish(s, &aw);
}

fn survives_a_crash_in_the_hand_over(s: &Scenario) {
    let (aw, placeholders) = submit_and_hold(s, gang("train"));
    let last = &placeholders[0];
    s.kubelet().refuse_to_die(last);
    s.kubelet().release_pending(s.namespace());
    s.wait_for_object("Pod", last.name(), "to give way", Object::is_being_deleted);
    s.cluster().operator().replica().kill();
    assert!(s.in_pool("Node").iter().all(is_fenced) && s.history("Job").is_empty());

    let record = json!({"namespace": s.namespace(), "appwrapper": "long-gone", "added": []}).to_string();
    let taint = json!({"key": names::FENCE_TAINT, "value": "uid", "effect": "NoSchedule"});
    s.add_node(node(&s.node(1), 0).annotated("workload.codeflare.dev/fence", &record).with("/spec/taints/-", taint));
    s.kubelet().let_die(last);
    s.cluster().operator().start_replica().unwrap();
    assert_eq!(nodes_of(&aw.wait_running_pods(GANG)), nodes_of(&placeholders));
    wait_for_release(s);
    assert_eq!(s.claims_created(), GANG);
}

/// It is then Kueue that must carry the fence's toleration to the pods.
fn passes_with_kueues_own_job_side(s: &Scenario) {
    let operator = s.cluster().operator();
    operator.configure(clusters::kueue_mode("builtin")).unwrap();
    operator.restart().unwrap();
    s.cluster().kueue().start(&KueueOptions::built_in()).unwrap();
    s.create_gang_queue(32);
    let (aw, placeholders) = submit_and_hold(s, gang("train"));
    s.kubelet().release_pending(s.namespace());
    let pods = aw.wait_running_pods(GANG);
    assert!(items(&pods[0]["spec"]["tolerations"]).iter().any(|toleration| toleration["key"] == names::FENCE_TAINT));
    assert_eq!(nodes_of(&pods), nodes_of(&placeholders));
    wait_for_release(s);
}

fn leaves_nothing_once_turned_off(s: &Scenario) {
    s.create_gang_queue(32);
    let slow = gang("slow").with("/spec/components/0/template/spec/managedBy", "sandbox.test/slow");
    s.submit(slow.setting("admissionGracePeriodDuration", "5m").queued()).wait_phase("Running");
    assert!(s.in_pool("Node").iter().all(is_fenced));
    s.create(pod("left-behind", runs_forever()).labelled(names::PLACEHOLDER_LABEL, "any"));
    s.cluster().operator().configure(json!({}).with("/appwrapper/autoscaler/gangCapacity/enabled", false)).unwrap();
    s.cluster().operator().restart().unwrap();
    wait_for_release(s);
}
