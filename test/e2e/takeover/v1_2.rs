//! From v1.2.1, with an AppWrapper in every phase.

use sandbox::prelude::*;

use super::fixture::plant;
use crate::clusters::options;
use crate::faults::exclusive::exclusive;
use crate::plugin::shell::Shell;

const CRD: (&str, &str) = ("CustomResourceDefinition", "appwrappers.workload.codeflare.dev");
const GO_STATUS_FIELDS: [&str; 4] = ["componentStatus", "conditions", "phase", "resettingCount"];
/// Where each must be until the test moves it on.
const RESTING: [(&str, &str); 13] = [
    ("suspended", "Suspended"),
    ("resuming", "Running"),
    ("resuming-generated", "Running"),
    ("running", "Running"),
    ("running-generated", "Running"),
    ("running-failed-pod", "Running"),
    ("resetting", "Resetting"),
    ("resetting-paused", "Resetting"),
    ("suspending", "Suspending"),
    ("succeeded", "Succeeded"),
    ("failed", "Failed"),
    ("failed-held", "Failed"),
    ("terminating", "Terminating"),
];

/// Each pod's UID, and whether it is being deleted.
pub(super) fn pods(s: &Scenario) -> Vec<(String, bool)> {
    s.list("Pod").iter().map(|pod| (pod.uid().to_owned(), pod.is_being_deleted())).collect()
}

pub(super) fn assert_undisturbed(s: &Scenario, pods_before: &[(String, bool)]) {
    for name in ["resuming", "resuming-generated"] {
        s.appwrapper(name).wait_ready();
    }
    s.stays(3, "no pod is started or stopped", || pods(s) == pods_before);
    for (name, phase) in RESTING {
        assert_eq!(s.get("AppWrapper", name).phase(), phase, "{name}");
    }
}

pub(super) fn carry_each_to_its_end(s: &Scenario) {
    let aw = |name| s.appwrapper(name);
    s.list("Pod").iter().filter(|pod| pod.is_being_deleted()).for_each(|pod| s.kubelet().let_die(pod));
    aw("suspended").set_suspend(false);
    aw("running-failed-pod").set("failureGracePeriodDuration", "0s");
    aw("resetting-paused").set("retryPausePeriodDuration", "0s");
    aw("succeeded").set("successTTLDuration", "1s");
    aw("failed-held").set("deletionOnFailureGracePeriodDuration", "0s");
    aw("suspending").wait_phase("Suspended");
    aw("suspending").set_suspend(false);

    let retried = ["running-failed-pod", "resetting", "resetting-paused"];
    let others = ["suspended", "suspending", "resuming", "resuming-generated", "running", "running-generated"];
    for name in retried.into_iter().chain(others) {
        let count = if name == "running" { 2 } else { 1 };
        aw(name).wait_running_pods(count).iter().for_each(|pod| s.kubelet().exit(pod, 0));
        assert_eq!(aw(name).wait_phase("Succeeded").retries(), u64::from(retried.contains(&name)), "{name}");
    }
    aw("succeeded").wait("to be torn down", |found| !found.is("ResourcesDeployed"));
    aw("failed-held").wait_failed();
    aw("terminating").wait_gone();
    for name in ["succeeded", "failed-held", "terminating"] {
        assert!(aw(name).pods().is_empty(), "{name}");
    }
}

#[test]
fn every_phase_is_carried_on() {
    let (_turn, s) = exclusive();
    s.cluster().operator().stop().unwrap();
    plant(&s, "v1.2.1.yaml");
    let before = pods(&s);
    s.cluster().operator().start_replica().unwrap();
    assert_undisturbed(&s, &before);

    let writes = || s.operator_writes().iter().filter(|write| write.resource == "appwrappers/status").count();
    let settled = writes();
    for (name, _) in RESTING {
        s.appwrapper(name).patch(json!({}).annotated("example.com/touched", "true"));
    }
    s.stays(4, "the writes have ended", || writes() == settled);

    carry_each_to_its_end(&s);
    assert_eq!(s.get("AppWrapper", "resetting")["status"]["attempt"]["number"], 2);
}

#[test]
fn under_a_crd_that_prunes_our_status_fields_no_replica_leads_or_gets_ready() {
    let cluster = Cluster::private(options());
    let (s, leader) = (Scenario::new(&cluster), cluster.operator().replica());
    let aw = s.submit(endless("aw").with("/spec/suspend", true));
    aw.wait_phase("Suspended");
    let at = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties";
    let declare = |fields| s.patch(CRD.0, CRD.1, json!([{"op": "replace", "path": at, "value": fields}]));
    let ours = s.get(CRD.0, CRD.1).pointer(at).unwrap().clone();
    declare(Value::from_iter(GO_STATUS_FIELDS.map(|field| (field, ours[field].clone()))));
    s.wait_until("the leader to step down", || leader.log().contains("released the lease"));
    assert!(leader.log().contains("the AppWrapper CRD would drop status."), "{}", leader.log());

    aw.set_suspend(false);
    let newcomer = cluster.operator().spawn_replica().unwrap();
    let readiness = || newcomer.get(newcomer.ports.health, "/readyz").map(|(_, words)| words).unwrap_or_default();
    s.wait_until("the new replica to wait", || readiness().contains("CRD"));
    assert!(Shell::admin(&s).fails(1, "kubectl appwrapper doctor -o json").contains("does not lead"));
    assert_eq!(aw.get().phase(), "Suspended");

    declare(ours);
    newcomer.wait_ready().unwrap();
    aw.wait_ready();
}
