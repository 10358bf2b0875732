//! A second tenant, who writes whatever its own namespace allows. Nobody else may notice.

use fastrand::Rng;
use serde_json::{Value, json};

use super::cluster::{Cluster, FORGED, is_forged};
use super::server::Stored;
use crate::api::meta::Key;
use crate::api::names::{APPWRAPPER_LABEL, ATTEMPT};
use crate::model::gang::placeholder;
use crate::model::kueue::names::{PREBUILT_LABEL, QUEUE_LABEL};
use crate::model::request::Collection;

pub(super) const NAMESPACE: &str = "rogue";
/// The other tenant has an AppWrapper of this name too.
pub(super) const APPWRAPPER: &str = "x";

impl Cluster {
    pub fn misbehave(&mut self, random: &mut Rng) {
        let Some(own) = self.server.get(&Collection::AppWrappers, &Key::new(NAMESPACE, APPWRAPPER)) else { return };
        let mut others = self.server.list(&Collection::AppWrappers);
        others.retain(|other| other.key.namespace() != NAMESPACE);
        let Some(victim) = random.choice(others) else { return };
        let owner =
            |of: &Stored| json!([{"kind": "AppWrapper", "name": of.key.name(), "uid": of.uid(), "controller": true}]);
        let annotations = json!({ATTEMPT: own["status"]["attempt"]["number"].to_string()});
        match random.u8(..5) {
            0 => {
                let name = random.choice(["a/b", "missing"]);
                self.server.merge(&own, json!({"metadata": {"annotations": {PREBUILT_LABEL: name}}}));
                self.reach("prebuilt name changed");
            }
            1 if own["spec"]["suspend"] == true => {
                self.server.merge(&own, json!({"metadata": {"labels": {QUEUE_LABEL: null}}}));
                self.reach("queue label removed");
            }
            2 => self
                .forge(Collection::Pods, json!({"labels": {APPWRAPPER_LABEL: APPWRAPPER}, "annotations": annotations})),
            3 => {
                let held = self.server.list(&Collection::Placeholders);
                let real = held.iter().find(|held| held.owner_uid() == Some(victim.uid()));
                let labels = real.map_or(json!({placeholder::LABEL: "any"}), |real| real["metadata"]["labels"].clone());
                self.forge(Collection::Placeholders, json!({"labels": labels, "ownerReferences": owner(&victim)}));
            }
            _ => self.forge(
                Collection::Pods,
                json!({"labels": {APPWRAPPER_LABEL: victim.key.name()}, "ownerReferences": owner(&victim)}),
            ),
        }
    }

    /// A pod with its label keeps its own AppWrapper from starting, on quota that it could hold by running anyway.
    pub fn remove_forged_pods(&mut self) {
        for pod in self.server.list(&Collection::Pods).iter().filter(|pod| is_forged(pod)) {
            self.server.merge(pod, json!({"metadata": {"finalizers": null, "deletionGracePeriodSeconds": 0}}));
        }
    }

    fn forge(&mut self, collection: Collection, mut metadata: Value) {
        metadata["finalizers"] = json!([FORGED]);
        let phase = if collection == Collection::Pods && self.server.version().is_multiple_of(2) {
            "Failed"
        } else {
            "Running"
        };
        let pod = json!({"metadata": metadata, "spec": {"nodeName": "a"}, "status": {"phase": phase}});
        let key = Key::new(NAMESPACE, &format!("forged-{}", self.server.version()));
        self.server.create(&collection, &key, pod).unwrap();
        self.reach(format!("forged {collection:?}"));
    }
}
