//! Custom kinds that have no controller in the sandbox.

use serde_json::{Value, json};

use crate::manifests::Edit;

/// A namespaced kind with a status subresource, whose CRD accepts any content.
#[derive(Clone, Copy)]
pub struct Kind {
    pub group: &'static str,
    pub version: &'static str,
    pub name: &'static str,
}

impl Kind {
    pub const RAY_CLUSTER: Self = Self::new("ray.io", "v1", "RayCluster");
    pub const RAY_JOB: Self = Self::new("ray.io", "v1", "RayJob");
    pub const POD_GROUP: Self = Self::new("scheduling.x-k8s.io", "v1alpha1", "PodGroup");
    pub const LEADER_WORKER_SET: Self = Self::new("leaderworkerset.x-k8s.io", "v1", "LeaderWorkerSet");
    /// For a cluster without the training controllers.
    pub const PYTORCH_JOB: Self = Self::new("kubeflow.org", "v1", "PyTorchJob");
    /// For a cluster without the training controllers.
    pub const JOB_SET: Self = Self::new("jobset.x-k8s.io", "v1alpha2", "JobSet");

    pub const fn new(group: &'static str, version: &'static str, name: &'static str) -> Self {
        Self { group, version, name }
    }

    pub fn plural(self) -> String {
        format!("{}s", self.name.to_lowercase())
    }

    /// An object of this kind.
    pub fn object(self, name: &str, spec: Value) -> Value {
        crate::manifests::object(&format!("{}/{}", self.group, self.version), self.name, name, spec)
    }

    pub(super) fn crd(self) -> Value {
        let spec = json!({
            "group": self.group,
            "scope": "Namespaced",
            "names": {"kind": self.name, "plural": self.plural()},
            "versions": [{
                "name": self.version,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            }],
        });
        let name = format!("{}.{}", self.plural(), self.group);
        // A group under k8s.io, such as Spark's, is refused without this.
        let crd = crate::manifests::object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &name, spec);
        crd.annotated("api-approved.kubernetes.io", "unapproved, for tests")
    }
}
