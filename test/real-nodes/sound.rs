//! Sound jobs whose start only a real kubelet shows.

use sandbox::prelude::*;

use crate::cluster::{real, shell};

/// Exits 255 in its first run, as `mpirun` does until its workers answer.
fn launcher() -> Value {
    let spec = runs("[ -e /state/tried ] || { touch /state/tried; exit 255; }; sleep 5");
    let spec = spec.with("/volumes/-", json!({"name": "state", "emptyDir": {}}));
    spec.with("/containers/0/volumeMounts/-", json!({"name": "state", "mountPath": "/state"}))
}

#[test]
#[ignore = "needs root"]
fn a_launcher_that_restarts_as_it_starts_is_no_fault() {
    let s = real(2);
    let groups = [job("launcher", launcher().with("/restartPolicy", "OnFailure")), job("worker", runs("sleep 15"))];
    let template = |spec: Value| json!({"spec": spec.with("/restartPolicy", Value::Null)});
    let roles = json!({
        "Launcher": {"template": template(launcher())},
        "Worker": {"replicas": 2, "template": template(runs("trap exit TERM; sleep 9999 & wait"))},
    });
    let components = [
        job_set("set", groups.map(|job| (1, job))),
        object("kubeflow.org/v2beta1", "MPIJob", "mpi", json!({"mpiReplicaSpecs": roles})),
    ];
    for aw in components.map(|component| s.submit(appwrapper(component.name(), [component.clone()]))) {
        assert_eq!(aw.wait_phase("Succeeded")["status"]["failures"], Value::Null);
        let launcher = aw.pods().into_iter().find(|pod| pod.name().contains("launcher")).unwrap();
        assert_eq!(launcher["status"]["containerStatuses"][0]["restartCount"], 1);
    }
}

#[test]
#[ignore = "needs root"]
fn a_pod_that_fails_its_readiness_probe_is_not_called_ready() {
    let s = real(1);
    let probed = runs_forever().with("/containers/0/readinessProbe", json!({"httpGet": {"port": 8000}}));
    let aw = s.submit(appwrapper("aw", [deployment("web", 1, probed)]));
    aw.wait("to see the probe fail", |found| found.reason("PodsReady") == "ReadinessProbeFails");
    let said =
        shell(&s, "kubectl appwrapper wait aw --for ready --timeout 2s || echo exit $?; kubectl appwrapper status aw");
    assert!(said.contains("exit 4") && said.matches("readiness").count() >= 2 && !said.contains("are ready"), "{said}");
}
