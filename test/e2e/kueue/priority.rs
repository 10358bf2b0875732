//! Where a Workload's priority comes from.

use sandbox::prelude::*;

use super::support::*;
use crate::clusters::{external_kueue, kueue_mode, options};

#[track_caller]
fn wait_priority(aw: &AppWrapper, class: &Value) {
    let workload = aw.wait_workload("to have its priority", |found| found["spec"]["priority"] == class["value"]);
    let (group, _) = text(&class["apiVersion"]).split_once('/').unwrap();
    assert_eq!(
        workload["spec"]["priorityClassRef"],
        json!({"group": group, "kind": class.kind(), "name": class.name()})
    );
}

fn of_pod_class(name: &str, class: &Value) -> Value {
    let classed = runs_forever().with("/priorityClassName", class.name());
    appwrapper(name, [pod("plain", runs_forever()), pod("classed", classed)]).queued()
}

pub fn each_source_in_its_turn(s: &Scenario) {
    let unclassed = s.submit(gpu_job("unclassed", 1));
    let spec = &workload_of(&unclassed)["spec"];
    assert_eq!((&spec["priority"], &spec["priorityClassRef"]), (&json!(0), &Value::Null));

    let of_pods = s.create(pod_priority_class(&s.unique("pods"), 10));
    wait_priority(&s.submit(of_pod_class("by-pods", &of_pods)), &of_pods);

    let late = workload_priority_class(&s.unique("late"), 20);
    let labelled = s.submit(of_pod_class("labelled", &of_pods).labelled(PRIORITY_LABEL, late.name()));
    assert!(text(&labelled.wait_event("WorkloadBlocked")["message"]).contains(late.name()));
    assert_eq!(labelled.workloads(), [] as [Value; 0]);
    wait_priority(&labelled, &s.create(late));

    let other = s.create(workload_priority_class(&s.unique("other"), 30));
    for aw in [&labelled, &unclassed] {
        let before = workload_of(aw);
        aw.patch(json!({}).labelled(PRIORITY_LABEL, other.name()));
        wait_priority(aw, &other);
        assert_undisturbed(s, aw, &before);
    }
}

/// Only for a private cluster, as it changes the priority of every pod.
pub fn the_global_default_comes_last(s: &Scenario) {
    let global = s.create(pod_priority_class("global", 5).with("/globalDefault", true));
    // This one's Workload shows that the operator has heard of the class.
    wait_priority(&s.submit(of_pod_class("by-name", &global)), &global);
    wait_priority(&s.submit(gpu_job("by-default", 1)), &global);
    s.delete("PriorityClass", "global");
}

#[test]
fn the_label_outranks_the_pods_class_and_can_change() {
    each_source_in_its_turn(&external_kueue());
}

#[test]
fn a_running_job_follows_its_label_and_its_class_undisturbed() {
    let s = external_kueue();
    s.create_queue(4);
    let [low, high] =
        [("low", 1), ("high", 2)].map(|(name, value)| s.create(workload_priority_class(&s.unique(name), value)));
    let aw = s.submit(gpu_job("aw", 4).labelled(PRIORITY_LABEL, low.name()));
    aw.wait_running_pod();
    let workload = workload_of(&aw);

    aw.patch(json!({}).labelled(PRIORITY_LABEL, high.name()));
    wait_priority(&aw, &high);
    wait_priority(&aw, &s.patch("WorkloadPriorityClass", high.name(), json!({"value": 3})));
    assert_undisturbed(&s, &aw, &workload);
}

#[test]
fn the_default_class_applies_exactly_where_kueue_gives_it_to_a_job() {
    let gated =
        |is_on| KueueOptions::external().config(json!({"featureGates": {"WorkloadPriorityClassDefaulting": is_on}}));
    let s = Scenario::new(&Cluster::private(options().kueue(gated(true)).config(kueue_mode("external"))));
    s.create_queue(8);
    let class = s.create(workload_priority_class("default", 100));
    let gets_it = |job: Value| {
        let tried = s.cluster().api().dry_run(&job.with("/metadata/namespace", s.namespace()));
        tried.ok().map(|it| it.label(PRIORITY_LABEL) == "default")
    };
    for is_on in [true, false] {
        s.wait_until("Kueue to know the class", || gets_it(job("plain", runs_forever())) == Some(is_on));
        s.wait_until("the operator to agree", || gets_it(gpu_job("tried", 1)) == Some(is_on));
        if is_on {
            wait_priority(&s.submit(gpu_job("unlabelled", 1)), &class);
            s.cluster().kueue().start(&gated(false)).unwrap();
        }
    }
}
