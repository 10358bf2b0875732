//! `onPodFailure` and `minPods`.

use sandbox::prelude::*;

use super::{alone, assert_blameless, patient, set_graces};
use crate::clusters::plain;

#[test]
fn a_bad_node_costs_a_service_only_the_pod_on_it() {
    let s = plain();
    s.add_node(node(&s.node(3), 8));
    let pod = || runs_forever().gpus(4);
    let on_first_node = |pods: &[Value]| pods.iter().all(|pod| pod.node() == s.node(1));
    let both = appwrapper("aw", [deployment("web", 1, pod()), stateful_set("db", 1, pod()), job("job", pod())]);
    [2, 3].into_iter().for_each(|number| s.set_cordoned(&s.node(number), true));
    let elsewhere = json!({"kubernetes.io/hostname": s.node(3)});
    let both = both.with("/spec/components/2/template/spec/template/spec/nodeSelector", elsewhere);
    let aw = s.submit(patient(both).component_setting(1, "onPodFailure", "replace"));
    let services = s.wait_for("the services to run", || Some(aw.running_pods()).filter(|pods| pods.len() == 2));
    assert!(on_first_node(&services));
    s.set_cordoned(&s.node(3), false);
    let untouched = aw.wait_new_pods(&services, 1);
    s.set_cordoned(&s.node(2), false);

    s.set_gpu_health(&s.node(1), "EVICT");
    let replacements = aw.wait_new_pods(&[services, untouched.clone()].concat(), 2);
    assert!(replacements.iter().all(|pod| pod.node() != s.node(1)));
    assert!(aw.running_pods().iter().any(|pod| pod.uid() == untouched[0].uid()));
    assert_eq!(aw.phases(), ["Resuming", "Running"]);
}

#[test]
fn a_strict_gang_is_reset_with_no_grace_although_its_controller_would_mend_it() {
    let s = plain();
    let components = [
        job("job", runs_forever()).ranks(2),
        job_set("set", [(2, job("ranks", runs_forever()))]),
        pytorch_job("train", 1, runs_forever()),
        stateful_set("db", 2, runs_forever()),
        deployment("web", 2, runs_forever()),
    ];
    let all = components.map(|component| s.submit(alone(component).setting("onPodFailure", "reset")));
    all.iter().for_each(|aw| s.delete("Pod", aw.wait_running_pods(2)[1].name()));
    for aw in &all {
        let reset = aw.wait("to be reset", |aw| aw["status"]["disruptionCount"] == 1);
        assert_eq!((text(&reset["status"]["failures"][0]["disruption"]), reset.retries()), ("Deleted", 0));
    }
}

#[test]
fn a_lone_pod_that_its_job_has_replaced_no_longer_counts() {
    let s = plain();
    let aw = s.submit(patient(appwrapper("aw", [job("job", runs_forever())])));
    let first = aw.wait_running_pod();
    s.kubelet().exit(&first, 1);
    aw.wait_replacement(&first);
    assert_blameless(&aw);
}

#[test]
fn an_elastic_job_and_a_service_run_with_their_minimum() {
    let s = plain();
    let workers =
        json!({"Worker": pytorch_job("", 2, runs_forever().gpus(8))["spec"]["pytorchReplicaSpecs"]["Worker"]});
    let workers = workers.with("/Worker/restartPolicy", "OnFailure");
    let policy = json!({"rdzvBackend": "c10d", "minReplicas": 1, "maxReplicas": 2});
    let elastic = object(
        "kubeflow.org/v1",
        "PyTorchJob",
        "train",
        json!({"elasticPolicy": policy, "pytorchReplicaSpecs": workers}),
    );
    let train = s.submit(patient(appwrapper("train", [elastic])));
    let running = s.wait_for("both workers to run", || Some(train.running_pods()).filter(|pods| pods.len() == 2));
    s.set_cordoned(running[1].node(), true);
    s.delete("Pod", running[1].name());
    s.wait_until("the worker to go", || train.pods().iter().all(|pod| pod.uid() != running[1].uid()));
    assert_blameless(&train);

    s.add_node(node(&s.node(3), 8));
    s.wait_until("the worker to come back", || train.running_pods().len() == 2);
    s.set_cordoned(running[1].node(), false);
    let web = patient(appwrapper("web", [deployment("web", 3, runs_forever().gpus(4))]));
    let web = s.submit(web.component_setting(0, "minPods", "2"));
    let pods = web.wait_running_pods(2);
    assert_blameless(&web);
    s.set_cordoned(pods[0].node(), true);
    s.delete("Pod", pods[0].name());
    set_graces(&web, "0s");
    web.wait("to end its attempt", |web| web["status"]["lastFailureReason"] == "InsufficientPodsReady");
}
