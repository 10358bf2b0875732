//! The installed operator: its start, its rights, Argo CD's view of it, and its removal.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use sandbox::json::{from_yaml, items, text};
use sandbox::prelude::*;
use sandbox::tools;

use crate::binaries;
use crate::clusters::{kueue_mode, options, plain};
use crate::manifests::{DEPLOYMENT, kustomize};

/// Runs the binary on the scenario's ConfigMap `name`, and returns its log. Its health port is taken, so that it
/// ends once it has loaded the configuration.
fn failed_start(s: &Scenario, name: &str) -> Vec<Value> {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut operator = s.cluster().command(binaries::operator());
    operator.env("NAMESPACE", s.namespace()).args(["--config", name, "--zap-log-level=2", "--zap-encoder=json"]);
    operator.args(["--webhook-bind-address=0", "--metrics-bind-address=0"]);
    let output = operator.arg(format!("--health-bind-address={}", taken.local_addr().unwrap())).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8_lossy(&output.stderr).lines().map(|line| serde_json::from_str(line).expect(line)).collect()
}

fn last_words(log: &[Value]) -> &str {
    text(&log.last().unwrap()["message"])
}

#[test]
fn a_bad_configuration_stops_the_start_and_an_unknown_key_only_warns() {
    let s = plain();
    let start_with = |name: &str, data: Value| {
        s.create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}));
        failed_start(&s, name)
    };
    let log = start_with("invalid", json!({"config.yaml": "appwrapper: {faultTolerance: {admissionGracePeriod: 1h}}"}));
    assert!(last_words(&log).contains("appwrapper.faultTolerance.admissionGracePeriod"), "{log:?}");
    let log = start_with("two", json!({"a.yaml": "", "b.yaml": ""}));
    assert!(last_words(&log).contains("expected one entry"), "{log:?}");

    let log = start_with("misspelt", json!({"any-name.yaml": "\u{feff}appwrapper:\r\n  slackQueue: 1\r\n"}));
    assert!(log.iter().any(|line| line["level"] == "WARN" && line["key"] == "appwrapper.slackQueue"), "{log:?}");
    assert!(last_words(&log).contains("cannot listen"), "{log:?}");
}

#[test]
fn the_manifests_probes_and_ports_are_the_binarys() {
    let s = plain();
    let objects = kustomize(&["config/default"]);
    let container = &objects[DEPLOYMENT]["spec"]["template"]["spec"]["containers"][0];
    let target =
        |service: &str| format!(":{}", objects[&format!("Service/{service}")]["spec"]["ports"][0]["targetPort"]);

    // An absent ConfigMap is created with the defaults.
    failed_start(&s, "absent");
    let defaults = from_yaml(&text(&s.get("ConfigMap", "absent")["data"]["config.yaml"]).replace("# ", "")).unwrap();
    let default_address = |server: &str| text(&defaults[0]["controllerManager"][server]["bindAddress"]).to_owned();
    assert_eq!(default_address("metrics"), target("appwrapper-controller-manager-metrics-service"));
    let help = tools::output(Command::new(binaries::operator()).arg("--help")).unwrap();
    assert!(help.contains(&format!("[default: {}]", target("appwrapper-webhook-service"))), "{help}");

    // The sandbox runs this replica with the container's own arguments.
    let replica = s.cluster().operator().replica();
    for probe in ["livenessProbe", "readinessProbe"].map(|probe| &container[probe]["httpGet"]) {
        assert_eq!(default_address("health"), format!(":{}", probe["port"]));
        assert_eq!(replica.get(replica.ports.health, text(&probe["path"])).unwrap().0, 200);
    }
}

/// Whether the operator may do something, written as `verb group/resource namespace/name`.
fn may(s: &Scenario, action: &str) -> bool {
    let [verb, group, resource, namespace, name] = action.split([' ', '/']).collect::<Vec<_>>()[..] else {
        panic!("{action} is malformed")
    };
    let attributes = json!({"verb": verb, "group": group, "resource": resource, "namespace": namespace, "name": name});
    let spec = json!({"user": s.cluster().operator().user(), "resourceAttributes": attributes});
    let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec});
    s.cluster().api().create(&review).unwrap()["status"]["allowed"] == true
}

#[test]
fn the_operator_has_no_right_beyond_its_job() {
    let s = plain();
    assert!(may(&s, "get /secrets appwrapper-system/appwrapper-webhook-server-cert"));
    for action in [
        "get /secrets appwrapper-system/another",
        "list /secrets appwrapper-system/",
        "get /secrets default/appwrapper-webhook-server-cert",
        "patch /configmaps appwrapper-system/appwrapper-operator-config",
        "patch admissionregistration.k8s.io/mutatingwebhookconfigurations /kueue-mutating-webhook-configuration",
        "update coordination.k8s.io/leases kube-system/kube-scheduler",
        "create rbac.authorization.k8s.io/rolebindings default/",
        "create apps/daemonsets default/",
        "delete /nodes /any",
        "delete apiextensions.k8s.io/customresourcedefinitions /appwrappers.workload.codeflare.dev",
    ] {
        assert!(!may(&s, action), "the operator may {action}");
    }
}

#[test]
fn a_labelled_role_adds_kinds() {
    let s = plain();
    let mut role = kustomize(&["config/more-kinds"]).into_values().next().unwrap();
    // A group of this test's own, so that its neighbours see no change.
    role["rules"] = json!([role["rules"][0].take().with("/apiGroups/0", s.unique("group"))]);
    let action = format!("create {}/leaderworkersets default/", s.unique("group"));
    assert!(!may(&s, &action));
    s.cluster().api().create(&role.with("/metadata/name", s.unique("role"))).unwrap();
    s.wait_until("the role to be aggregated", || may(&s, &action));
}

fn lua_literal(value: &Value) -> String {
    let table = |fields: Vec<String>| format!("{{{}}}", fields.join(","));
    match value {
        Value::Null => "nil".into(),
        Value::Array(elements) => table(elements.iter().map(lua_literal).collect()),
        Value::Object(members) => {
            table(members.iter().map(|(key, member)| format!("[{key:?}]={}", lua_literal(member))).collect())
        }
        scalar => scalar.to_string(),
    }
}

/// What the shipped Lua script says of an AppWrapper.
fn argo_health(appwrapper: &Value) -> String {
    let patch = from_yaml(&fs::read_to_string(repository().join("config/argocd/argocd-cm.yaml")).unwrap()).unwrap();
    let script = text(&patch[0]["data"]["resource.customizations.health.workload.codeflare.dev_AppWrapper"]);
    let object = lua_literal(&json!({"status": appwrapper["status"]}));
    let program = format!("obj = {object}; local health = (function() {script} end)(); io.write(health.status)");
    tools::output(Command::new(tools::utility("lua").unwrap()).args(["-e", &program])).unwrap()
}

#[test]
fn argo_cd_sees_each_stage_of_a_workload() {
    let s = plain();
    let submit = |name| s.submit(appwrapper(name, [pod(name, runs_forever())]).impatient().setting("retryLimit", "1"));
    let (good, bad) = (submit("good"), submit("bad"));
    good.wait_ready();
    good.set_suspend(true);
    good.wait_phase("Suspended");
    good.set_suspend(false);
    s.kubelet().exit(&good.wait_running_pod(), 0);
    good.wait_phase("Succeeded");
    let first = bad.wait_running_pod();
    s.kubelet().exit(&first, 1);
    s.kubelet().exit(&bad.wait_replacement(&first), 1);
    bad.wait_failed();

    let stages = |aw: &AppWrapper<'_>| {
        let mut stages: Vec<_> = aw.history().iter().map(argo_health).collect();
        stages.dedup();
        stages.join(" ")
    };
    assert_eq!(stages(&good), "Progressing Healthy Progressing Suspended Progressing Healthy");
    let failing = stages(&bad).replace("Progressing Degraded", "Degraded");
    assert_eq!(failing, "Progressing Healthy Progressing Healthy Degraded");
}

#[test]
fn an_overlaid_install_works_and_its_uninstall_leaves_only_the_workloads() {
    let rule = json!({"condition": {"type": "GpuLost", "status": "True"}, "effect": "NoSchedule"});
    let overlaid = options().kustomization(repository().join("test/e2e/overlays/mlbatch-like"));
    let configured =
        overlaid.config(kueue_mode("external")).config(json!({"appwrapper": {"nodeHealth": {"rules": [rule]}}}));
    let cluster = Cluster::private(configured.kueue(KueueOptions::external()));
    let s = Scenario::new(&cluster);
    let (api, operator) = (cluster.api(), cluster.operator());
    s.create_queue(8);
    s.create(cluster_queue("slack", &[(s.namespace(), 16)]).with("/spec/cohortName", "all"));

    let spare = s.node(2);
    let labels = || s.get("Node", &spare)["metadata"]["labels"].take();
    let has_limit = || s.get("ClusterQueue", "slack")["spec"].to_string().contains("lendingLimit");
    let own_labels = labels();
    s.kubelet().set_node_condition(&spare, "GpuLost", "True", "Test").unwrap();
    s.wait_until("a node label and a lending limit", || labels() != own_labels && has_limit());
    let aw = s.submit(appwrapper("train", [job("train", runs_forever().gpus(8))]));
    let pod = aw.wait_held_pod();
    assert_eq!(aw.workloads()[0]["spec"]["queueName"], names::QUEUE, "the overlay's configuration is in force");

    let deployment = "appwrapper-controller-manager";
    let job = kustomize(&["config/uninstall"]).into_values().next().unwrap();
    let job_pod = &job["spec"]["template"]["spec"];
    let mut uninstall = cluster.command(binaries::operator());
    uninstall.args(items(&job_pod["containers"][0]["args"]).iter().map(text)).env("NAMESPACE", operator.namespace());
    uninstall.env(
        "KUBECONFIG",
        cluster.account_kubeconfig(operator.namespace(), text(&job_pod["serviceAccountName"])).unwrap(),
    );
    // Its pods are simulated, so the test itself stops the real replica.
    api.patch("Deployment", operator.namespace(), deployment, &json!({"spec": {"replicas": 2}})).unwrap();
    let mut running = uninstall.spawn().unwrap();
    let replicas =
        || api.get("Deployment", operator.namespace(), deployment).unwrap().unwrap()["spec"]["replicas"].take();
    s.wait_until("the Deployment to be scaled down", || replicas() == 0);
    s.stays(2, "nothing is removed while a replica leads", || aw.get().has_finalizer(names::FINALIZER) && has_limit());
    operator.stop().unwrap();
    assert!(running.wait().unwrap().success());

    for kind in ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"] {
        assert!(s.list(kind).iter().all(|webhooks| webhooks.name().starts_with("kueue-")));
    }
    assert!(!aw.get().has_finalizer(names::FINALIZER) && !has_limit());
    assert_eq!(labels(), own_labels);
    assert_eq!(aw.running_pods()[0].uid(), pod.uid());
    tools::output(&mut uninstall).expect("it can be run again");

    // With no operator, nothing holds quota until the pods are gone.
    s.waive_promises();
    s.delete("Pod", pod.name());
    assert!(!aw.wait_replacement(&pod).has_finalizer(names::POD_FINALIZER));
    aw.delete();
    aw.wait_gone();
    s.wait_until("no pod to be stranded", || s.list("Pod").is_empty());
}
