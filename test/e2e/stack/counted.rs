//! No pod runs outside its quota. The kinds that have a module of their own are compared there.

use sandbox::prelude::*;

use super::support::*;

fn kubeflow(kind: &str, field: &str, container: &str, roles: &[(&str, u32)]) -> Value {
    let template = json!({"spec": runs_forever().gpus(2).with("/containers/0/name", container)});
    let roles = roles.iter().map(|(role, replicas)| (*role, json!({"replicas": replicas, "template": template})));
    object("kubeflow.org/v1", kind, "train", json!({format!("{field}ReplicaSpecs"): Value::from_iter(roles)}))
}

fn assert_counted(cases: &[(Value, &[usize])]) {
    in_both_modes(|s| {
        for (component, counts) in cases {
            let aw = s.submit(appwrapper(&component.kind().to_lowercase(), [component.clone()]).queued());
            aw.wait_running_pods(counts.iter().sum());
            assert_pods_are_the_admitted(s, &aw, counts);
            aw.delete();
            aw.wait_gone();
            s.wait_until("its Workload to go", || s.list("Workload").is_empty());
        }
    });
}

#[test]
fn the_pods_of_kubernetes_own_kinds_and_of_a_job_set_are_the_admitted() {
    let each = || runs_forever().gpus(2);
    assert_counted(&[
        (pod("one", each()), &[1]),
        (job("ranks", each()).ranks(3), &[3]),
        (deployment("web", 2, each()), &[2]),
        (stateful_set("db", 2, each()), &[2]),
        (job_set("set", [(2, job("workers", each()).ranks(2)), (1, job("driver", each()))]), &[4, 1]),
    ]);
}

#[test]
fn the_pods_of_the_training_operator_are_the_admitted() {
    assert_counted(&[
        (kubeflow("PyTorchJob", "pytorch", "pytorch", &[("Master", 1), ("Worker", 2)]), &[1, 2]),
        (kubeflow("TFJob", "tf", "tensorflow", &[("Chief", 1), ("PS", 1), ("worker", 3)]), &[1, 1, 3]),
        (kubeflow("XGBoostJob", "xgb", "xgboost", &[("Master", 1), ("Worker", 2)]), &[1, 2]),
        (kubeflow("JAXJob", "jax", "jax", &[("Worker", 2)]), &[2]),
        (kubeflow("PaddleJob", "paddle", "paddle", &[("Worker", 2)]), &[2]),
    ]);
}
