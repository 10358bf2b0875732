//! Every cost that a tenant's object can cause has a bound.

use super::*;
use crate::clusters::plain;
use crate::faults::exclusive::exclusive;

#[test]
fn what_is_past_a_limit_is_refused_in_a_few_plain_words() {
    let s = plain();
    let tenant = Tenant::of(&s);
    let sidecar = |number| {
        let resources = json!({"limits": {format!("a.b/{number}"): 1}});
        json!({"name": format!("s{number}"), "image": "i", "restartPolicy": "Always", "resources": resources})
    };
    let with = |pointer, value: Value| appwrapper("aw", [job("aw", runs_forever().with(pointer, value))]);
    let term = json!({"matchExpressions": [{"key": "k", "operator": "Exists"}]});
    let terms = "/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";
    let cases = [
        (with("/initContainers", (0..10_000).map(sidecar).collect()), "initContainers has more than 1000 entries"),
        (with(terms, vec![term; 40_000].into()), "too large"),
        (padded("aw", 2700), "too large"),
        (padded("aw", 1532), "the limit is 1280 KiB"),
    ];
    for (aw, words) in cases {
        // An overloaded machine may not move that much within the 10 s that a webhook has.
        let answer = || Some(tenant.try_create(&aw)).filter(|answer| !answer.stderr.contains("deadline"));
        let Output { succeeded, stderr, .. } = s.wait_for("an answer", answer);
        assert!(!succeeded && stderr.contains(words) && stderr.len() < 500, "{words}: {stderr:.2000}");
    }
}

#[test]
fn one_at_the_size_limit_runs_and_records_its_failure() {
    let s = plain();
    let tenant = Tenant::of(&s);
    let data = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "data"}, "data": {"a": "x".repeat(1 << 20)}});
    tenant.submit(appwrapper("with-data", [job("reader", runs_forever()), data]).with("/spec/suspend", true));

    let aw = tenant.submit(padded("aw", 1275).impatient().setting("retryLimit", "0"));
    s.kubelet().exit(&aw.wait_running_pod(), 3);
    assert_eq!(aw.wait_failed()["status"]["failures"][0]["exitCode"], 3);
}

#[test]
fn a_namespace_whose_requests_hang_gets_only_its_share_of_the_workers() {
    const FLOOD: usize = 60;
    let (_turn, s) = exclusive();
    let other = Scenario::new(s.cluster());
    let hanging = s.inject(Requests::verb("create").to("jobs"), Fault::Delay(Duration::from_secs(600)));
    Tenant::of(&s).create((0..FLOOD).map(|number| endless(&format!("aw-{number}"))));
    s.wait_until("some workers to hang", || hanging.hits() >= 4);
    other.submit(endless("bystander")).wait_phase("Running");
    assert!(hanging.hits() < FLOOD / 2, "it waited behind {} of the flood", hanging.hits());
}

#[test]
fn a_crash_loop_is_paced() {
    let s = plain();
    let aw = appwrapper("aw", [pod("aw", runs("exit 1"))]).impatient().setting("retryLimit", "9");
    let failed = Tenant::of(&s).submit(aw).wait_failed();
    let late = Vec::from_iter(items(&failed["status"]["failures"])[5..].iter().map(|failure| text(&failure["time"])));
    assert!(late.len() == 5 && late.is_sorted_by(|earlier, later| earlier < later), "{late:?}");
}
