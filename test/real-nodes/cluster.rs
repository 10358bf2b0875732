//! The cluster that these tests share. Helm installs its operator, since the story has kustomize do so.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use anyhow::Result;
use sandbox::operator::Installer;
use sandbox::prelude::*;
use sandbox::{image, real_nodes, tools};

pub fn operator_image() -> &'static Path {
    static IMAGE: LazyLock<Result<PathBuf>> =
        LazyLock::new(|| real_nodes::check_rights().and_then(|()| image::operator(&tools::cargo::profile())));
    IMAGE.as_ref().unwrap_or_else(|error| panic!("{error:#}"))
}

/// A scenario with so many real nodes.
#[track_caller]
pub fn real(nodes: usize) -> Scenario {
    static CLUSTER: LazyLock<Result<Arc<Cluster>>> = LazyLock::new(start);
    match &*CLUSTER {
        Ok(cluster) => Scenario::with_nodes(cluster, nodes),
        Err(error) => panic!("the shared cluster did not start: {error:#}"),
    }
}

fn start() -> Result<Arc<Cluster>> {
    use Controller::*;
    let options = Options::real_nodes(operator_image(), Installer::Helm).node_folder("pytorch", tools::pytorch()?);
    let cluster = Cluster::start(options.kueue(crate::KUEUE()).controllers([JobSet, Trainer, PyTorchJob, MpiJob]))?;
    for role in tools::kustomize(&repository().join("config/more-kinds"))? {
        cluster.api().apply(&role)?;
    }
    Ok(cluster)
}

/// Waits until the pod's log has this line, which shows how far its script has come.
#[track_caller]
pub fn wait_logged(s: &Scenario, pod: &Value, line: &str) {
    s.wait_until(&format!("{} to log {line}", pod.name()), || {
        s.cluster().api().log(s.namespace(), pod.name()).is_ok_and(|log| log.lines().any(|logged| logged == line))
    });
}

/// A pod spec whose script first fills the node's disk for pods, for which the kubelet evicts it.
pub fn fills_the_disk(prelude: &str) -> Value {
    runs(&format!("{prelude}; dd if=/dev/zero of=/scratch/data bs=1M count=120; sleep 9999 & wait"))
        .with("/volumes/-", json!({"name": "scratch", "emptyDir": {}}))
        .with("/containers/0/volumeMounts/-", json!({"name": "scratch", "mountPath": "/scratch"}))
}

/// Runs a script that has kubectl and the plugin, in the scenario's namespace.
pub fn shell(s: &Scenario, script: &str) -> String {
    let programs = [tools::cargo::plugin(&tools::cargo::profile()).unwrap(), tools::program("kubectl").unwrap()];
    let [plugin, kubectl] = programs.each_ref().map(|program| program.parent().unwrap().display());
    let home = tempfile::tempdir().unwrap();
    let prelude = format!(
        "cp $KUBECONFIG ~/config; export KUBECONFIG=~/config; kubectl config set-context --current --namespace {}",
        s.namespace()
    );
    let mut bash = s.cluster().command("/bin/bash");
    bash.env("HOME", home.path()).env("PATH", format!("{plugin}:{kubectl}:/usr/bin:/bin")).current_dir(repository());
    tools::output(bash.args(["-e", "-o", "pipefail", "-c", &format!("{prelude}\n{script}")])).unwrap()
}
