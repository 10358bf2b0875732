//! Leader election, shutdown, and outages of the operator and the API server.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread;

use sandbox::json::text;
use sandbox::operator::Replica;
use sandbox::prelude::*;

use crate::certificates::connect;
use crate::clusters::options;
use crate::tenants::Tenant;

const LEASE: &str = "f134c674.codeflare.dev";
const HOME: &str = "appwrapper-system";

/// As client-go writes it, from a machine whose clock is decades behind.
fn go_lease(namespace: &str, holder: &str, seconds: u32) -> Value {
    let time = "2001-01-01T00:00:00.000000Z";
    let spec = json!({
        "holderIdentity": holder, "leaseDurationSeconds": seconds, "leaseTransitions": 4,
        "acquireTime": time, "renewTime": time,
    });
    object("coordination.k8s.io/v1", "Lease", LEASE, spec).with("/metadata/namespace", namespace)
}

fn lease(s: &Scenario) -> Value {
    s.cluster().api().get("Lease", HOME, LEASE).unwrap().expect("the Lease exists")["spec"].take()
}

fn leads(replica: &Replica) -> bool {
    replica.get(replica.ports.metrics, "/metrics").unwrap().1.contains("\nappwrapper_leader 1\n")
}

fn wait_leader(s: &Scenario, among: &[Arc<Replica>]) -> Arc<Replica> {
    s.wait_for("a leader", || among.iter().find(|replica| leads(replica)).cloned())
}

fn submit<'a>(s: &'a Scenario, name: &str) -> AppWrapper<'a> {
    s.submit(appwrapper(name, [pod(name, runs_forever())]))
}

#[test]
fn the_lease_passes_safely_between_operators() {
    let cluster = Cluster::private(options().replicas(0));
    let s = Scenario::new(&cluster);
    let first = waits_for_a_go_holder_and_serves_meanwhile(&s);
    yields_to_an_install_in_another_namespace(&s, &first);
    drains_and_releases_on_sigterm(&s, &first);
}

fn waits_for_a_go_holder_and_serves_meanwhile(s: &Scenario) -> Arc<Replica> {
    s.cluster().api().apply(&go_lease(HOME, "go-operator", 3600)).unwrap();
    let replica = s.cluster().operator().start_replica().unwrap();
    let waiting = submit(s, "behind-go");
    assert!(waiting.get().has_finalizer(names::FINALIZER), "a follower serves the webhooks");
    waiting.stays_in("", 5);
    assert_eq!(lease(s)["holderIdentity"], "go-operator");

    // Its last renewal.
    s.cluster().api().apply(&go_lease(HOME, "go-operator", 2)).unwrap();
    waiting.wait_ready();
    let taken = lease(s);
    assert!(text(&taken["holderIdentity"]).starts_with("operator-1_"), "{taken}");
    assert_eq!((&taken["leaseTransitions"], &taken["leaseDurationSeconds"]), (&json!(5), &json!(15)));
    s.wait_until("a renewal", || lease(s)["renewTime"] != taken["renewTime"]);
    replica
}

fn yields_to_an_install_in_another_namespace(s: &Scenario, replica: &Replica) {
    Tenant::of(s).create([go_lease(s.namespace(), "rival", 3600)]);
    s.stays(6, "a tenant's Lease changes nothing", || leads(replica));

    let service = json!({"namespace": s.namespace(), "name": "webhook", "path": "/validate-workload-codeflare-dev-v1beta2-appwrapper"});
    let webhook = json!({
        "name": "vappwrapper.kb.io", "clientConfig": {"service": service}, "sideEffects": "None", "failurePolicy": "Ignore",
        "admissionReviewVersions": ["v1"], "namespaceSelector": {"matchLabels": {"no": "namespace"}},
        "rules": [{"apiGroups": ["workload.codeflare.dev"], "apiVersions": ["v1beta2"], "operations": ["CREATE"], "resources": ["appwrappers"]}],
    });
    let kind = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"});
    s.create(kind.with("/metadata/name", "rival").with("/webhooks/-", webhook));
    s.wait_until("the leader to step down", || !leads(replica) && lease(s)["holderIdentity"] == "");
    let says_why = |line: &str| line.contains("not leading") && line.contains(s.namespace()) && line.contains("rival");
    assert!(replica.log().lines().any(says_why), "{}", replica.log());
    let waiting = submit(s, "behind-rival");
    waiting.stays_in("", 3);

    s.cluster().api().apply(&go_lease(s.namespace(), "", 3600)).unwrap();
    waiting.wait_ready();
}

fn drains_and_releases_on_sigterm(s: &Scenario, leader: &Replica) {
    let resource = json!({"group": "workload.codeflare.dev", "version": "v1beta2", "resource": "appwrappers"});
    let request = json!({
        "uid": "in-flight", "operation": "CREATE", "name": "late", "namespace": s.namespace(), "userInfo": {},
        "kind": {"group": "workload.codeflare.dev", "version": "v1beta2", "kind": "AppWrapper"}, "resource": resource,
        "object": appwrapper("late", [pod("late", runs_forever())]),
    });
    let review =
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string();
    let mut admission = connect(s.cluster(), leader.ports.webhook).unwrap();
    let head = format!(
        "POST /mutate-workload-codeflare-dev-v1beta2-appwrapper HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n\
         Content-Type: application/json\r\nContent-Length: {}\r\n\r\n",
        review.len()
    );
    admission.send(&head).unwrap();
    assert_eq!(admission.response().unwrap().0, 100, "the handler is waiting for the body");

    thread::scope(|scope| {
        let exit = scope.spawn(|| leader.terminate().unwrap());
        s.wait_until("the Lease to be released", || lease(s)["holderIdentity"] == "");
        assert_eq!(leader.get(leader.ports.health, "/readyz").unwrap().0, 503);
        admission.send(&review).unwrap();
        let (code, answer) = admission.response().unwrap();
        assert!(code == 200 && answer.contains("in-flight"), "{code} {answer}");
        assert!(exit.join().unwrap().success());
    });
}

#[test]
fn no_outage_resets_a_workload_or_leaves_two_writers() {
    let cluster = Cluster::private(options().replicas(2));
    let s = Scenario::new(&cluster);
    let operator = cluster.operator();
    let fleet: Vec<_> = (0..200).map(|number| submit(&s, &format!("steady-{number}"))).collect();
    for running in &fleet {
        running.wait_ready();
    }
    let steady = |kind| -> Vec<_> {
        let objects = s.list(kind).into_iter().filter(|object| object.name().starts_with("steady-"));
        objects.map(|object| (object.uid().to_owned(), object["status"].clone())).collect()
    };
    let before = (steady("AppWrapper"), steady("Pod"));

    let replicas = operator.replicas();
    cluster.stop_api_server();
    let is_live = |replica: &Arc<Replica>| matches!(replica.get(replica.ports.health, "/healthz"), Ok((200, _)));
    s.stays(60, "both replicas pass their liveness probe", || replicas.iter().all(is_live));
    assert!(!replicas.iter().any(|replica| leads(replica)), "nobody leads without the API server");
    cluster.start_api_server().unwrap();
    submit(&s, "after-outage").wait_phase("Running");

    // The frozen leader wakes up to work that it has not seen, and that its successor is doing.
    let frozen = wait_leader(&s, &replicas);
    frozen.freeze().unwrap();
    let others: Vec<_> = replicas.into_iter().filter(|replica| replica.pid() != frozen.pid()).collect();
    // A webhook connection that the freeze cut fails one request.
    s.wait_until("admission", || {
        s.try_create(appwrapper("while-frozen", [pod("while-frozen", runs_forever())])).is_ok()
    });
    let successor = wait_leader(&s, &others);
    let at_thaw = submit(&s, "at-thaw");
    frozen.thaw().unwrap();
    s.appwrapper("while-frozen").wait_phase("Running");
    at_thaw.wait_phase("Running");
    frozen.wait_ready().unwrap();
    s.wait_until("the thawed replica to step down", || !leads(&frozen));

    successor.kill();
    wait_leader(&s, &[frozen]);
    submit(&s, "after-kill").wait_ready();

    assert!(before == (steady("AppWrapper"), steady("Pod")), "a steady workload changed");
    assert!(s.history("AppWrapper").iter().all(|version| !version.is("Unhealthy") && version.retries() == 0));
    assert_eq!(writers_each_holding_the_lease(&s).len(), 2);
}

/// The credentials that wrote in the scenario's namespace, by the audit log. Panics if one was not the last to have
/// written the Lease.
fn writers_each_holding_the_lease(s: &Scenario) -> BTreeSet<String> {
    let log = std::fs::read_to_string(s.cluster().logs().join("audit.log")).unwrap();
    let mut writes: Vec<Value> = log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    writes.retain(|event| !matches!(text(&event["verb"]), "get" | "list" | "watch"));
    writes.retain(|event| !text(&event["requestURI"]).contains("dryRun="));
    writes.sort_by(|a, b| text(&a["requestReceivedTimestamp"]).cmp(text(&b["requestReceivedTimestamp"])));
    let (mut holder, mut writers) = ("", BTreeSet::new());
    for write in &writes {
        let credential = text(&write["user"]["extra"]["authentication.kubernetes.io/credential-id"][0]);
        if write["objectRef"]["resource"] == "leases" && write["responseStatus"]["code"].as_u64() < Some(300) {
            holder = credential;
        } else if write["objectRef"]["namespace"] == s.namespace() {
            assert_eq!(credential, holder, "a write without the Lease: {write}");
            writers.insert(credential.to_owned());
        }
    }
    writers
}
