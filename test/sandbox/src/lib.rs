//! A real Kubernetes control plane on loopback, with simulated or real nodes, for the demo and the end-to-end tests.
//!
//! A [`Cluster`] runs etcd, the API server, the controller manager, the scheduler, the operator and, by its
//! [`Options`], Kueue and the training controllers. The [`Kubelet`] is simulated, unless the cluster has
//! [`RealNodes`]. A test works in a [`Scenario`]: one namespace with its own nodes, which fails the test if the
//! operator breaks a promise there.
//!
//! ```no_run
//! use sandbox::prelude::*;
//!
//! let cluster = Cluster::private(Options::new("target/release/appwrapper-operator"));
//! let s = Scenario::new(&cluster);
//! let aw = s.submit(appwrapper("train", [job("train", runs_forever().gpus(8))]));
//! let pod = aw.wait_running_pod();
//! s.kubelet().exit(&pod, 0);
//! aw.wait_phase("Succeeded");
//! ```
//!
//! Every call blocks, and every object is plain JSON.
//!
//! | Variable | Effect |
//! |---|---|
//! | `SANDBOX_TOOLS` | A folder with the Kubernetes programs, used instead of installing them |
//! | `SANDBOX_PROFILE` | The Cargo profile of the operator, the plugin and the image, instead of `release` |
//! | `SANDBOX_LOGS` | A folder that keeps each cluster's logs after it has gone |

pub mod agent;
pub mod api;
pub mod audit;
mod background;
pub mod cluster;
mod host;
pub mod image;
pub mod json;
pub mod kubectl;
pub mod kubelet;
pub mod manifests;
pub mod manual;
pub mod names;
pub mod object;
pub mod operator;
mod promises;
pub mod proxy;
pub mod ranks;
pub mod real_nodes;
pub mod release;
pub mod scenario;
pub mod stories;
pub mod stray_pods;
pub mod tls;
pub mod tools;
pub mod wait;

use std::path::{Path, PathBuf};

pub use cluster::{Cluster, Options};
pub use kubelet::Kubelet;
pub use real_nodes::RealNodes;
pub use scenario::Scenario;

/// All that a test usually needs.
pub mod prelude {
    pub use std::time::Duration;

    pub use serde_json::{Value, json};

    pub use crate::cluster::{Cluster, Controller, Kind, KueueOptions, Options};
    pub use crate::json::{items, text};
    pub use crate::kubelet::node;
    pub use crate::manifests::*;
    pub use crate::object::Object;
    pub use crate::proxy::{Fault, Requests};
    pub use crate::scenario::{AppWrapper, Scenario};
    pub use crate::{names, repository};
}

/// The root of the source tree that this sandbox was built from.
pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the crate lies in test/sandbox").to_owned()
}
