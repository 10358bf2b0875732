//! The commands of the README and of each guide, on the cluster that `cargo sandbox up` gives their reader.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use sandbox::manual::blocks;
use sandbox::prelude::*;
use sandbox::stories::{gpu_failure, storage};

use super::shell::{Shell, assert_says, unfolded};
use crate::binaries;

/// Has the `edit` role in the namespace `default`.
const EDITOR: &str = "erin";

pub struct Stage {
    pub s: Scenario,
    pub admin: Shell,
    /// The guides share three nodes, and count on having them.
    _turn: MutexGuard<'static, ()>,
}

impl Stage {
    pub fn enter() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        static CLUSTER: LazyLock<anyhow::Result<Arc<Cluster>>> = LazyLock::new(|| {
            let cluster = Cluster::start(gpu_failure::options(binaries::operator()))?;
            gpu_failure::set_the_stage(&cluster)?;
            storage::provide_volumes(&cluster, "")?;
            let binding = ["create", "rolebinding", EDITOR, "--clusterrole=edit", "--user", EDITOR, "-n", "default"];
            cluster.kubectl().run(&binding).checked()?;
            Ok(cluster)
        });
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let s = Scenario::with_nodes(CLUSTER.as_ref().unwrap(), 0);
        let admin = Shell::in_namespace(&s, "default", Value::Null);
        admin.ok("kubectl delete appwrappers --all --all-namespaces");
        Self { s, admin, _turn }
    }

    /// Runs a page's commands in one shell, in a copy of what they may edit, and returns what they print. `user` runs
    /// all but the blocks that call for an admin. Those that start with cargo build and start what this runs on.
    fn follow(&self, page: &str, user: impl Into<Value>) -> String {
        let reader = Shell::in_namespace(&self.s, "default", user.into());
        let mut script = "cp -a config crds samples ~; cd\n".to_owned();
        for block in blocks(page).iter().filter(|block| !block.starts_with("cargo")) {
            let who = if block.starts_with("# As a cluster admin") { &self.admin } else { &reader };
            script += &format!("export KUBECONFIG='{}'\n{block}", who.kubeconfig().display());
        }
        reader.write("script", script);
        let said = reader.ok("timeout 10m bash -e -o pipefail ~/script");
        println!("{said}");
        said
    }
}

#[test]
fn readme() {
    let said = Stage::enter().follow("README.md", EDITOR);
    assert_says(&said, &["hello created", "Succeeded hello in namespace"]);
}

#[test]
fn quick_start() {
    let said = Stage::enter().follow("site/src/quick-start.md", EDITOR);
    assert_says(&said, &["total: 2 pods, 8 nvidia.com/gpu", "] done", "Succeeded hello in namespace"]);
}

#[test]
fn survive_failures_with_checkpoints() {
    let said = Stage::enter().follow("site/src/checkpoints.md", EDITOR);
    assert_says(&said, &["train restarts", "saved step 15", "train-r2 created"]);
}

#[test]
fn run_a_sweep() {
    let said = Stage::enter().follow("site/src/sweep.md", EDITOR);
    assert_says(&said, &["rate-10 is back in its queue", "] done", "Succeeded rate-3-r2:"]);
    assert_eq!(said.matches("3 of 3 succeeded").count(), 2);
}

#[test]
fn run_a_pipeline() {
    let said = Stage::enter().follow("site/src/pipelines.md", EDITOR);
    assert_says(
        &said,
        &["train configured", "evaluate erin default-queue Succeeded", "train erin default-queue Succeeded"],
    );
}

#[test]
fn find_out_why_it_failed() {
    let said = Stage::enter().follow("site/src/why-it-failed.md", EDITOR);
    assert_says(&said, &["exit code 3", "exited 9: loss is NaN", "0 of 1 retries"]);
    assert_eq!(said.matches("] epoch 1").count(), 3);
}

#[test]
fn submit_from_ci() {
    let said = Stage::enter().follow("site/src/ci.md", "system:serviceaccount:default:ci");
    assert_says(&said, &["test-1 created", "] done", "test-1 condition met"]);
}

#[test]
fn share_a_cluster_between_two_teams() {
    let said = Stage::enter().follow("site/src/teams.md", Value::Null);
    assert_says(&said, &["to a job in ClusterQueue blue, due to reclamation", "red long default Suspended 0/2 8 0"]);
}

#[test]
fn take_a_bad_node_out() {
    let said = Stage::enter().follow("site/src/bad-node.md", "kim");
    let why = "flagged by kim: fan failure, ticket 4711";
    assert_says(
        &said,
        &[
            &format!("{why} (NoExecute)"),
            &format!("the node is {why}"),
            "3 of 3 retries",
            "the rest move then",
            "is cleared",
        ],
    );
}

/// The Deployment's pods are simulated here. `takeover::released` replaces a real process.
#[test]
fn upgrade() {
    let stage = Stage::enter();
    let submit = "kubectl appwrapper wrap -f samples/plain/long.yaml --queue default-queue | kubectl apply -f -";
    stage.admin.ok(&format!("{submit}; kubectl appwrapper wait long --for ready"));
    let said = stage.follow("site/src/upgrade.md", Value::Null);
    assert_says(&said, &["successfully rolled out"]);
    assert_eq!(unfolded(&said).matches("long default-queue Running 2/2 8 0").count(), 2);
    let state = "kubectl -n appwrapper-system get configmap appwrapper-operator-state -o yaml";
    stage.admin.wait_to_say(&stage.s, state, "ttlAfterFinished: 720h");
}
