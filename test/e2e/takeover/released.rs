//! From the releases of this operator that stored each earlier format.

use sandbox::prelude::*;

use super::fixture::{documents, plant};
use super::v1_2::pods;
use crate::faults::exclusive::exclusive;

#[test]
fn what_format_1_deployed_goes_on_undisturbed_and_follows_the_new_rules() {
    let (_turn, s) = exclusive();
    s.cluster().operator().stop().unwrap();
    plant(&s, "format-1.yaml");
    let (before, claim) = (pods(&s), s.get("PersistentVolumeClaim", "data"));
    s.cluster().operator().start_replica().unwrap();
    s.stays(3, "no pod is started or stopped", || pods(&s) == before);
    // The claim loses its owner, so that it outlasts its AppWrapper.
    let written = Vec::from_iter(s.operator_writes().into_iter().map(|write| (write.verb, write.name)));
    assert_eq!(written, [("patch".to_owned(), "data".to_owned())]);

    let [sweep, gang, services] = ["sweep", "gang", "services"].map(|name| s.appwrapper(name));
    let first = sweep.wait_running_pod();
    s.set_gpu_health(first.node(), "EVICT");
    let second = sweep.wait_replacement(&first);
    assert_eq!(sweep.phases(), ["Resuming", "Running"]);

    sweep.set("retryPausePeriodDuration", "0s");
    s.kubelet().exit(&second, 1);
    sweep.wait_replacement(&second);
    assert_eq!((sweep.get().retries(), s.get("PersistentVolumeClaim", "data").uid()), (1, claim.uid()));

    gang.running_pods().iter().for_each(|pod| s.kubelet().exit(pod, 0));
    assert_eq!(gang.wait_phase("Succeeded").retries(), 0);
    assert_eq!(services.phases(), ["Resuming", "Running"]);
}

#[test]
fn what_format_2_runs_resets_or_is_about_to_refund_goes_on_with_its_counts() {
    let (_turn, s) = exclusive();
    s.cluster().operator().stop().unwrap();
    plant(&s, "format-2.yaml");
    let before = pods(&s);
    s.cluster().operator().start_replica().unwrap();
    s.stays(3, "no pod is started or stopped", || pods(&s) == before);
    let counts = |it: &Value| {
        (
            it.phase().to_owned(),
            it.retries(),
            it["status"]["disruptionCount"].as_u64(),
            it["status"]["attempt"]["number"].as_u64(),
        )
    };
    for stored in documents("format-2.yaml").iter().map(|state| &state["appwrapper"]) {
        let found = s.get("AppWrapper", stored.name());
        assert_eq!(counts(&found), counts(stored), "{}", stored.name());
        let records = |it: &Value| {
            Vec::from_iter(items(&it["status"]["failures"]).iter().map(|record| record["message"].clone()))
        };
        assert_eq!(records(&found), records(stored), "{}", stored.name());
    }

    let [running, resetting, refundable] = ["running", "resetting", "refundable"].map(|name| s.appwrapper(name));
    refundable.set("nodeFlagGracePeriodDuration", "1h");
    s.set_gpu_health(&s.node(1), "EVICT");
    assert_eq!(counts(&refundable.wait_ready()), ("Running".into(), 0, Some(1), Some(2)));
    resetting.set("retryPausePeriodDuration", "0s");
    assert_eq!(counts(&resetting.wait_ready()), ("Running".into(), 1, None, Some(2)));
    running.running_pods().iter().for_each(|pod| s.kubelet().exit(pod, 0));
    assert_eq!(counts(&running.wait_phase("Succeeded")), ("Succeeded".into(), 1, Some(1), Some(3)));
}
