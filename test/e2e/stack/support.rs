//! Two clusters with the real controllers, and what their tests share.

use std::collections::BTreeMap;

use sandbox::json::from_yaml;
use sandbox::prelude::*;

use crate::clusters::{Shared, kueue_mode, options, scenario};
use crate::kueue::support::workload_of;

const TAINT: &str = "example.com/reserved";

pub fn external() -> Scenario {
    static CLUSTER: Shared = Shared::new();
    with_controllers(&CLUSTER, "external", KueueOptions::external(), None)
}

pub fn in_both_modes(test: impl Fn(&Scenario)) {
    static CLUSTER: Shared = Shared::new();
    test(&external());
    test(&with_controllers(&CLUSTER, "builtin", KueueOptions::built_in(), Some("workload.codeflare.dev/appwrapper")));
}

/// Four nodes that only the flavor's toleration opens. Kueue integrates the wrapped kinds too, as it does when stock.
fn with_controllers(shared: &Shared, mode: &str, kueue: KueueOptions, own: Option<&str>) -> Scenario {
    use Controller::*;
    let stock = "batch/job kubeflow.org/mpijob ray.io/rayjob ray.io/raycluster jobset.x-k8s.io/jobset \
        trainer.kubeflow.org/trainjob pod statefulset leaderworkerset.x-k8s.io/leaderworkerset";
    let frameworks = Vec::from_iter(stock.split(' ').chain(own));
    let kueue = kueue.waiting_for_pods().config(json!({"integrations": {"frameworks": frameworks}}));
    let controllers = [
        JobSet,
        Trainer,
        MpiJob,
        LeaderWorkerSet,
        KubeRay,
        TrainingOperator,
        VolcanoWebhooks,
        VolcanoScheduler,
        VolcanoJob,
    ];
    let s = scenario(shared, options().controllers(controllers).kueue(kueue).config(kueue_mode(mode)));
    for role in sandbox::tools::kustomize(&repository().join("config/more-kinds")).unwrap() {
        s.cluster().api().apply(&role).unwrap();
    }

    (3..=4).for_each(|number| drop(s.add_node(node(&s.node(number), 8))));
    let taints = json!({"spec": {"taints": [{"key": TAINT, "effect": "NoSchedule"}]}});
    (1..=4).for_each(|number| drop(s.patch("Node", &s.node(number), taints.clone().labelled("flavor", "reserved"))));
    let flavor = resource_flavor(s.namespace(), json!({"flavor": "reserved"}));
    s.create(flavor.with("/spec/tolerations/-", json!({"key": TAINT, "operator": "Exists"})));
    s.create_queue_from(cluster_queue(s.namespace(), &[(s.namespace(), 32)]));
    s
}

/// The last object of a file in `samples/kinds`.
pub fn sample(name: &str) -> Value {
    let text = std::fs::read_to_string(repository().join(format!("samples/kinds/{name}.yaml"))).unwrap();
    from_yaml(&text).unwrap().pop().unwrap()
}

/// Sets a value in the spec of an AppWrapper's first component.
pub fn with_spec(appwrapper: Value, pointer: &str, value: impl Into<Value>) -> Value {
    appwrapper.with(&format!("/spec/components/0/template/spec{pointer}"), value)
}

/// Checks that the Workload has these counts, that all of the namespace's pods are just those, and that each has our
/// label, the flavor and the resources that were counted.
#[track_caller]
pub fn assert_pods_are_the_admitted(s: &Scenario, aw: &AppWrapper, expected: &[usize]) {
    let (workload, mut made) = (workload_of(aw), BTreeMap::new());
    for pod in s.list("Pod") {
        assert_eq!(pod.label(names::APPWRAPPER_LABEL), aw.name(), "{pod}");
        assert_eq!(pod["spec"]["nodeSelector"]["flavor"], "reserved", "{pod}");
        assert!(items(&pod["spec"]["tolerations"]).iter().any(|toleration| toleration["key"] == TAINT), "{pod}");
        let set =
            items(&workload["spec"]["podSets"]).iter().find(|it| it["name"] == pod.label("kueue.x-k8s.io/podset"));
        assert_eq!(requests_of(&pod["spec"]), requests_of(&set.unwrap()["template"]["spec"]), "{pod}");
        *made.entry(pod.label("kueue.x-k8s.io/podset").to_owned()).or_insert(0) += 1;
    }
    let sets = items(&workload["spec"]["podSets"]);
    let counted = Value::from_iter(sets.iter().map(|set| set["count"].clone()));
    let made = Value::from_iter(sets.iter().map(|set| made.remove(text(&set["name"])).unwrap_or(0)));
    assert_eq!((counted, made), (json!(expected), json!(expected)));
    assert_eq!(s.list("Workload").len(), 1);
}

/// Those of each container that has any, in an order of their own, as a stand-in has another name than its container.
/// A limit stands in for a missing request.
fn requests_of(pod: &Value) -> Vec<BTreeMap<&String, String>> {
    let each = items(&pod["containers"]).iter().map(|container| {
        let bounds = ["limits", "requests"].into_iter().filter_map(|bound| container["resources"][bound].as_object());
        BTreeMap::from_iter(bounds.flatten().map(|(name, amount)| (name, amount.to_string().replace('"', ""))))
    });
    let mut all = Vec::from_iter(each.filter(|requests| !requests.is_empty()));
    all.sort();
    all
}

/// The GPUs that Kueue has charged, by pod set.
pub fn charged_gpus(aw: &AppWrapper) -> Value {
    let admitted = aw.wait_workload("to be admitted", |found| found.is("Admitted"));
    let assignments = items(&admitted["status"]["admission"]["podSetAssignments"]);
    assignments.iter().map(|assignment| assignment["resourceUsage"][names::GPU].clone()).collect()
}

#[track_caller]
pub fn named<'a>(pods: &'a [Value], part: &str) -> &'a Value {
    pods.iter().find(|pod| pod.name().contains(part)).expect("a pod has that in its name")
}

/// Waits for it to fail for good, and checks how many retries that took and what it says.
#[track_caller]
pub fn assert_fails(aw: &AppWrapper, retries: u64, words: &str) {
    let failed = aw.wait_failed();
    assert!(failed["status"]["failures"].to_string().contains(words), "{}", failed["status"]);
    assert_eq!((json!(failed.retries()), aw.pods()), (json!(retries), Vec::new()));
}

/// Checks that one node's flag has moved it, at no cost in retries.
#[track_caller]
pub fn assert_moved(aw: &AppWrapper, pods: &[Value], from: &str) {
    let found = aw.get();
    assert_eq!((found.retries(), &found["status"]["disruptionCount"]), (0, &json!(1)), "{}", found["status"]);
    assert!(pods.iter().all(|pod| pod.node() != from), "{pods:?}");
}
