//! The clusters that tests share. Each starts when a test first asks for it.
//!
//! A cluster costs as much as dozens of scenarios. Start a private one, with `Cluster::private(options())`, only to
//! restart or reconfigure a server, or to do something else that would disturb a neighbour.

use std::sync::{Arc, OnceLock};

use sandbox::prelude::*;

use crate::binaries;

/// A kind that the operator has no right to create.
pub const WIDGET: Kind = Kind::new("sandbox.test", "v1", "Widget");

/// A kind that only the configuration of the clusters with Kueue describes.
pub const SIMULATION: Kind = Kind::new("sandbox.test", "v1", "Simulation");

pub const GPU_CLASS: &str = "gpu.nvidia.com";

/// The operator as it is shipped, and nothing else.
pub fn options() -> Options {
    Options::new(binaries::operator())
}

/// No Kueue. Has the proxy, the PyTorchJob and JobSet controllers, and the CRDs of Ray, PodGroup and [`WIDGET`].
#[track_caller]
pub fn plain() -> Scenario {
    static CLUSTER: Shared = Shared::new();
    let kinds = [Kind::RAY_CLUSTER, Kind::RAY_JOB, Kind::POD_GROUP, WIDGET];
    scenario(&CLUSTER, options().proxy().training_controllers().kinds(kinds))
}

/// Kueue, with the operator as its job side. Has the proxy. Kueue counts claims of the class [`GPU_CLASS`].
#[track_caller]
pub fn external_kueue() -> Scenario {
    static CLUSTER: Shared = Shared::new();
    let mapping = json!({"deviceClassMappings": [{"name": names::GPU, "deviceClassNames": [GPU_CLASS]}]});
    let claims = json!({"resources": mapping});
    let kueue = KueueOptions::external().waiting_for_pods().config(claims);
    scenario(&CLUSTER, with_simulations().proxy().kueue(kueue).config(kueue_mode("external")))
}

/// Kueue, with its own AppWrapper integration as the job side.
#[track_caller]
pub fn built_in_kueue() -> Scenario {
    static CLUSTER: Shared = Shared::new();
    scenario(
        &CLUSTER,
        with_simulations().kueue(KueueOptions::built_in().waiting_for_pods()).config(kueue_mode("builtin")),
    )
}

fn with_simulations() -> Options {
    let profile = json!({
        "apiVersion": "sandbox.test/v1",
        "kind": SIMULATION.name,
        "podSets": [{"path": "template.spec.stages[*].pod", "replicas": [{"path": "template.spec.stages[*].size"}]}],
        "succeeded": [{"fields": {"template.status.result": "Converged"}}],
        "failed": [{"fields": {"template.status.result": "Diverged"}}],
        "leftoverPods": "removePods",
    });
    options().kinds([SIMULATION]).config(json!({"appwrapper": {"kinds": [profile]}}))
}

pub fn kueue_mode(mode: &str) -> Value {
    json!({"appwrapper": {"kueue": {"mode": mode}}})
}

/// Keeps a failure too, so that every test reports it and none tries again.
pub type Shared = OnceLock<anyhow::Result<Arc<Cluster>>>;

/// A scenario on the cluster in `shared`, which the first caller starts.
#[track_caller]
pub fn scenario(shared: &Shared, options: Options) -> Scenario {
    // On an overloaded machine a leader would keep losing its Lease, and stall every scenario.
    match shared.get_or_init(|| Cluster::start(options.without_leader_election())) {
        Ok(cluster) => Scenario::new(cluster),
        Err(error) => panic!("the shared cluster did not start: {error:#}"),
    }
}
