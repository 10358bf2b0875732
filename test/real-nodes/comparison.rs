//! Holds the simulated kubelet to the real one.

use std::collections::BTreeMap;

use sandbox::prelude::*;

use crate::cluster::{fills_the_disk, real, wait_logged};

const TRAPS: &str = "trap 'exit 0' TERM; echo started";

#[test]
#[ignore = "needs root"]
fn both_kubelets_report_the_same_of_the_same_pods() {
    let on_real = observe(&real(1));
    let simulated = Cluster::private(Options::new("no-operator").replicas(0));
    let on_simulated = observe(&Scenario::with_nodes(&simulated, 1));
    let differences = on_real.iter().zip(&on_simulated).filter(|(real, simulated)| real != simulated);
    let differences: Vec<_> = differences
        .map(|((name, real), (_, simulated))| format!("{name}\n  real: {real}\n  simulated: {simulated}"))
        .collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

type Case = (&'static str, Value, fn(&Value) -> bool);

/// Pods that need no fault, each with the state in which it is compared.
fn undisturbed() -> Vec<Case> {
    let sidecar = container("sidecar", "sleep 9999").with("/restartPolicy", "Always");
    let long_log = runs("for i in $(seq 200); do echo step $i of a long and healthy run; done; echo NaN; exit 1");
    let no_secret = runs_forever()
        .with("/volumes/-", json!({"name": "keys", "secret": {"secretName": "token"}}))
        .with("/containers/0/volumeMounts/-", json!({"name": "keys", "mountPath": "/keys"}));
    let on_failure = |script| runs(script).with("/restartPolicy", "OnFailure");
    vec![
        ("succeeds", runs("echo done; exit 0"), has_ended),
        ("fails", runs("echo no data > /dev/termination-log; exit 3"), has_ended),
        ("long-log", long_log.with("/containers/0/terminationMessagePolicy", "FallbackToLogsOnError"), has_ended),
        ("init-fails", runs_forever().with("/initContainers/-", container("init", "exit 4")), has_ended),
        ("sidecar", runs("sleep 2").with("/initContainers/-", sidecar), has_ended),
        ("one-of-two", runs("exit 5").with("/containers/-", container("other", "sleep 9999")), |pod| {
            pod.phase() == "Running" && is(pod, "terminated")
        }),
        ("crash-loops", on_failure("exit 6"), |pod| main(pod)["state"]["waiting"]["reason"] == "CrashLoopBackOff"),
        ("bad-image", runs_forever().with("/containers/0/image", "Not An Image"), |pod| {
            main(pod)["state"]["waiting"]["reason"] == "InvalidImageName"
        }),
        ("no-secret", no_secret.clone(), |pod| is(pod, "waiting")),
        ("deleted-unstarted", no_secret, |pod| is(pod, "waiting")),
        ("progress-bar", runs("echo started; printf '\\rstep 1'; sleep 9999"), |pod| is(pod, "running")),
        ("deleted", runs("echo started; sleep 9999"), |pod| is(pod, "running")),
        ("deleted-exits-zero", runs(&format!("{TRAPS}; sleep 9999 & wait")), |pod| is(pod, "running")),
        ("restarts", on_failure("echo started; sleep 9999"), |pod| is(pod, "running")),
    ]
}

/// What decisions read of each pod, on the scenario's kind of node.
fn observe(s: &Scenario) -> BTreeMap<&'static str, Value> {
    let (is_real, node) = (s.cluster().has_real_nodes(), s.node(1));
    let create = |name: &str, spec: Value| {
        // As a container's first process, a program without a handler would ignore SIGTERM.
        let spec = spec.with("/shareProcessNamespace", true).with("/nodeName", node.as_str());
        s.create(pod(name, spec).with("/metadata/finalizers/-", "sandbox.test/observed"));
    };
    let mut seen = BTreeMap::new();
    let mut see = |case: &'static str, name: &str, settled: fn(&Value) -> bool| {
        let pod = s.wait_for_object("Pod", name, &format!("to settle for the case {case}"), settled);
        seen.insert(case, what_decisions_read(&pod));
        pod
    };

    undisturbed().into_iter().for_each(|(name, spec, _)| create(name, spec));
    undisturbed().into_iter().for_each(|(name, _, settled)| drop(see(name, name, settled)));
    for name in ["progress-bar", "deleted-exits-zero"] {
        wait_logged(s, &s.get("Pod", name), "started");
    }
    let log = s.cluster().api().log(s.namespace(), "progress-bar").unwrap();
    let is_about_mount = |event: &Value| event["involvedObject"]["name"] == "no-secret" && event["type"] == "Warning";
    let event = s.wait_for("a warning", || s.list("v1/Event").into_iter().find(is_about_mount));

    for name in ["deleted", "deleted-exits-zero", "deleted-unstarted"] {
        s.delete("Pod", name);
        see(name, name, has_ended);
    }

    let running = s.get("Pod", "restarts");
    if is_real {
        s.real_nodes().crash(&running).unwrap()
    } else {
        s.kubelet().exit(&running, 137)
    }
    see("restarts", "restarts", has_restarted);

    create("restarts-at-reboot", runs("sleep 9999").with("/restartPolicy", "OnFailure"));
    s.wait_for_object("Pod", "restarts-at-reboot", "to run", |pod| is(pod, "running"));
    if is_real { s.real_nodes().reboot(&node) } else { s.kubelet().reboot(&node) }.unwrap();
    see("rebooted", "progress-bar", has_ended);
    see("restarts-at-reboot", "restarts-at-reboot", has_restarted);

    if !is_real {
        s.kubelet().refuse_pods_on(&node, "OutOfnvidia.com/gpu", "Node didn't have enough resource: nvidia.com/gpu");
    }
    create("refused", runs_forever().gpus(9));
    see("refused", "refused", has_ended);

    if !is_real {
        s.kubelet().repair_node(&node).unwrap();
    }
    // A real eviction sometimes ends with 137 although the program traps SIGTERM, and pods are refused just after one.
    let mut names = (1..).map(|number| format!("evicted-{number}"));
    let evicted = s.wait_for("an evicted pod to exit 0", || {
        let name = names.next()?;
        create(&name, fills_the_disk(TRAPS));
        if !is_real {
            let pod = s.wait_for_object("Pod", &name, "to run", |pod| is(pod, "running"));
            s.kubelet().disrupt(&pod, "The node was low on resource: ephemeral-storage.");
        }
        let ended = s.wait_for_object("Pod", &name, "to end", has_ended);
        (main(&ended)["state"]["terminated"]["exitCode"] == 0).then_some(name)
    });
    see("evicted", &evicted, has_ended);

    seen.extend([("log", json!(log)), ("event", json!([event["reason"], event["message"]]))]);
    seen
}

fn what_decisions_read(pod: &Value) -> Value {
    let status = &pod["status"];
    let state = |state: &Value| match &state["terminated"] {
        Value::Null => json!({"waiting": state["waiting"]["reason"], "running": state["running"].is_object()}),
        end => json!({
            "exitCode": end["exitCode"],
            "reason": end["reason"],
            "message": text(&end["message"]),
            "hasTime": end["finishedAt"].is_string(),
        }),
    };
    let containers = items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"]));
    let containers = containers.map(|found| json!([found["name"], state(&found["state"]), state(&found["lastState"])]));
    json!({
        "phase": pod.phase(),
        "reason": status["reason"],
        // The rest has the node's own figures.
        "message": text(&status["message"]).split(':').next(),
        "ready": pod.is("Ready"),
        "disruption": pod.reason("DisruptionTarget"),
        "containers": containers.collect::<Vec<_>>(),
    })
}

fn main(pod: &Value) -> &Value {
    &pod["status"]["containerStatuses"][0]
}

/// Whether its first main container is `waiting`, `running` or `terminated`.
fn is(pod: &Value, state: &str) -> bool {
    main(pod)["state"][state].is_object()
}

fn has_ended(pod: &Value) -> bool {
    !pod.is_live()
}

fn has_restarted(pod: &Value) -> bool {
    is(pod, "running") && main(pod)["restartCount"] == 1
}
