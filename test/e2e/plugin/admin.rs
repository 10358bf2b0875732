//! `doctor` and `nodes`, which look at a whole install, and so share a private cluster.

use sandbox::prelude::*;

use super::samples::{SIMULATION, the_samples_of_other_kinds_run};
use super::shell::{Shell, assert_says};
use crate::clusters::options;

const DOCTOR: &str = "kubectl appwrapper doctor";
const NODES: &str = "kubectl appwrapper nodes";

#[test]
fn an_admin_mends_an_install_and_watches_its_nodes() {
    let options = options().kueue(KueueOptions::external()).config(json!({"appwrapper": {"slackQueueName": "slack"}}));
    let s = Scenario::new(&Cluster::private(options.kinds([Kind::RAY_JOB, Kind::LEADER_WORKER_SET, SIMULATION])));
    let (admin, member) = (Shell::admin(&s), Shell::member(&s));
    following_the_doctor_mends_the_install(&s, &admin, &member);
    the_samples_of_other_kinds_run(&s, &admin);
    unwell_nodes_are_shown_with_their_cost(&s, &admin, &member);
    a_flag_moves_jobs_and_clearing_pardons(&s, &admin, &member);
    a_changed_config_map_applies_unless_it_is_invalid(&s, &admin, &member);
    the_doctor_finds_what_breaks(&s, &admin);
}

fn following_the_doctor_mends_the_install(s: &Scenario, admin: &Shell, member: &Shell) {
    let faults =
        ["FAIL Slack queue ClusterQueue slack does not exist", "warn Rights", "leaderworkersets", "config/more-kinds"];
    assert_says(&admin.fails(1, DOCTOR), &faults);
    admin.ok("kubectl apply -f samples/kinds/custom-kind-rights.yaml -f samples/gpu-failure/queues.yaml; kubectl apply -k config/more-kinds");
    // The sandbox gives Kueue a file in the place of this ConfigMap.
    let config = "integrations: {externalFrameworks: [AppWrapper.v1beta2.workload.codeflare.dev]}";
    admin.ok(&format!(
        "kubectl -n kueue-system create configmap kueue-manager-config --from-literal='controller_manager_config.yaml={config}' \
         --dry-run=client -o yaml | kubectl apply -f -"
    ));
    s.wait_until("every check to pass", || {
        let report: Value = serde_json::from_str(&admin.run(&format!("{DOCTOR} -o json")).stdout).unwrap();
        items(&report["checks"]).iter().all(|check| check["result"] == "ok")
    });
    assert_says(&admin.ok(DOCTOR), &["mode external (detected)", "more days", "a trial AppWrapper is accepted"]);
    assert_says(&member.ok(DOCTOR), &["? Certificate you may not read", "ok Admission the webhooks answer"]);
}

fn unwell_nodes_are_shown_with_their_cost(s: &Scenario, admin: &Shell, member: &Shell) {
    assert_says(&admin.ok(NODES), &["No node needs attention, of 2"]);
    let on = |node| runs_forever().with("/nodeSelector/kubernetes.io~1hostname", s.node(node));
    s.submit(appwrapper("stays", [job("stays", on(1).gpus(1))])).wait_ready();
    s.set_gpu_health(&s.node(1), "TESTING");
    for name in ["one", "two", "three"] {
        let aw = s.submit(appwrapper(name, [job(name, on(2))]).impatient().setting("retryLimit", "0"));
        s.kubelet().exit(&aw.wait_running_pod(), 1);
        aw.wait_phase("Failed");
    }
    admin.wait_to_say(s, NODES, "default-flavor nvidia.com/gpu 4 8 0");
    let flagged =
        format!("{} Reason: autopilot.ibm.com/gpuhealth=TESTING (NoSchedule) Out of use: 8 nvidia.com/gpu", s.node(1));
    let offender = format!("{} Reason: repeat offender: 3 AppWrappers", s.node(2));
    assert_says(&admin.ok(NODES), &[&flagged, &format!("{}/stays", s.namespace()), &offender]);
    assert_says(&member.ok(NODES), &[&offender, "nodes (forbidden)", "AppWrappers of other namespaces (forbidden)"]);
}

fn a_flag_moves_jobs_and_clearing_pardons(s: &Scenario, admin: &Shell, member: &Shell) {
    let technician = Shell::technician(s);
    assert_says(&technician.ok(&format!("{NODES} clear {}", s.node(2))), &["had no admin's flag", "pardoned"]);
    assert!(!admin.ok(NODES).contains("repeat offender"));

    // No taint keeps this pod off a node, and it uses no GPU.
    let tolerant = runs_forever().with("/tolerations/-", json!({"operator": "Exists"}));
    let tolerant = tolerant.with("/nodeSelector/kubernetes.io~1hostname", s.node(2));
    let aw = s.submit(appwrapper("moves", [job("moves", tolerant)]));
    let pod = aw.wait_running_pod();
    let flag = format!("{NODES} flag {} --effect NoExecute --reason 'fan failure'", s.node(2));
    assert_says(&member.fails(1, &flag), &["forbidden"]);
    technician.ok(&flag);
    let found = aw.wait("to find no node", |found| found.message("PodsReady").contains("Unschedulable"));
    let who_and_why = format!("flagged by {}: fan failure", s.unique("technician"));
    assert_says(&member.ok("kubectl appwrapper status moves"), &[&who_and_why]);
    assert_eq!((found.retries(), &found["status"]["disruptionCount"]), (0, &json!(1)));
    assert_says(&admin.ok(NODES), &[&format!("{who_and_why} (NoExecute)")]);
    assert_eq!(admin.json(NODES)["nodes"][s.node(2)]["flag"]["reason"], "fan failure");
    technician.ok(&format!("{NODES} clear {}", s.node(2)));
    aw.wait_replacement(&pod);
    assert_says(&technician.fails(1, &format!("{NODES} clear no-such-node")), &["there is no node"]);
}

fn a_changed_config_map_applies_unless_it_is_invalid(s: &Scenario, admin: &Shell, member: &Shell) {
    let (operator, aw, status) = (s.cluster().operator(), s.appwrapper("moves"), "kubectl appwrapper status moves");
    let events = "kubectl -n appwrapper-system events --for configmap/appwrapper-operator-config";
    let has_problem = |problem: &str| {
        let (replica, line) = (operator.replica(), format!("configuration_problem{{problem=\"{problem}\"}} 1"));
        replica.get(replica.ports.metrics, "/metrics").unwrap().1.contains(&line)
    };
    // The node has its label before any rule reads it, and does not change afterwards.
    s.patch("Node", &s.node(2), json!({}).labelled("example.com/fabric", "down"));
    let rule = json!({"label": {"key": "example.com/fabric"}, "effect": "NoExecute"});
    let good = json!({"appwrapper": {"faultTolerance": {"retryLimit": 7}, "nodeHealth": {"rules": [rule]}}});
    operator.configure(good.clone()).unwrap();
    aw.wait("to be moved", |found| found["status"]["disruptionCount"] == 2);
    member.wait_to_say(s, status, "7 of 7 retries");
    admin.wait_to_say(s, events, "Reconfigured");

    let good = good.with("/controllerManager/enableHTTP2", true);
    operator.configure(good.clone().with("/appwrapper/retryLimt", 9)).unwrap();
    admin.wait_to_say(s, events, "RestartNeeded");
    assert_says(
        &admin.ok(DOCTOR),
        &["warn Configuration only a restart applies controllerManager", "appwrapper.retryLimt"],
    );
    operator.configure(good.clone()).unwrap();
    assert!(has_problem("restart_needed") && !has_problem("invalid"));
    operator.restart().unwrap();
    admin.wait_to_say(s, DOCTOR, "ok Configuration valid, and in force");

    operator
        .configure(good.with("/appwrapper/faultTolerance", json!({"retryLimit": 1, "resetPause": "soon"})))
        .unwrap();
    admin.wait_to_say(s, events, "InvalidConfiguration");
    assert_says(&admin.fails(1, DOCTOR), &["resetPause", "the last good one stays in force"]);
    operator.restart().unwrap();
    s.wait_until("the metric to say so", || has_problem("invalid"));
    assert_says(&member.ok(status), &["7 of 7 retries"]);
    assert!(operator.replica().log().contains(r#""retryLimit":7"#));
}

fn the_doctor_finds_what_breaks(s: &Scenario, admin: &Shell) {
    s.cluster().operator().stop().unwrap();
    s.cluster().operator().configure(json!({"appwrapper": {"faultTolerance": {"resetPause": "soon"}}})).unwrap();
    admin.ok("kubectl delete validatingwebhookconfiguration appwrapper-validating-webhook-configuration");
    admin.ok("kubectl -n appwrapper-system delete secret appwrapper-webhook-server-cert");
    let faults = [
        "FAIL Configuration appwrapper.faultTolerance.resetPause",
        "FAIL Operator no replica leads",
        "FAIL Webhooks appwrapper-validating-webhook-configuration does not exist To mend: kubectl apply",
        "holds no certificate",
        "FAIL Admission Internal error occurred: failed calling webhook",
    ];
    assert_says(&admin.fails(1, DOCTOR), &faults);
}
