//! Asks the cluster, by dry runs, what it would say to each component and to its pods.

use futures::future::join_all;
use serde_json::Value;

use super::discovery::Discovery;
use super::requests::Cluster;
use crate::model::components::trials::{Trial, Trials};
use crate::model::error::{ApiError, Result};
use crate::model::request::Selection;
use crate::model::resource::{self, Resource};
use crate::util::json::text;

pub(crate) struct Objection {
    pub field: String,
    /// The path of the pod set whose pod is refused, unless the component itself is.
    pub pod_set: Option<String>,
    pub error: ApiError,
}

impl std::fmt::Display for Objection {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.pod_set {
            Some(path) => write!(formatter, "a pod of {path} would be refused: {}", self.error),
            None => write!(formatter, "would be refused: {}", self.error),
        }
    }
}

pub(crate) async fn objections(
    cluster: &Cluster,
    discovery: &Discovery,
    namespace: &str,
    trials: &Trials,
) -> Vec<Objection> {
    let try_component = async |object: &Value| {
        let api_version = text(&object["apiVersion"]);
        let served = discovery.find(api_version, text(&object["kind"])).await?;
        cluster
            .dry_run(&served.ok_or_else(|| ApiError::NoSuchKind(api_version.into()))?.resource, namespace, object)
            .await
    };
    let try_one = async |index: usize, Trial { object, pods }: &Trial| {
        let mut errors = Vec::from_iter(try_component(object).await.err().map(|error| (None, error)));
        // A refusal of the component often repeats for its pods.
        for (path, pod) in if errors.is_empty() { pods.as_slice() } else { &[] } {
            let answer = cluster.dry_run(&resource::pods(), namespace, pod).await;
            errors.extend(answer.err().filter(|error| !error.lost_race()).map(|error| (Some(path.clone()), error)));
        }
        errors.retain(|(_, error)| !trials.will_supply(&error.to_string()));
        let field = format!("spec.components[{index}].template");
        Vec::from_iter(errors.into_iter().map(|(pod_set, error)| Objection { field: field.clone(), pod_set, error }))
    };
    let mut each = Vec::new();
    for (index, trial) in trials.components.iter().enumerate() {
        each.push(try_one(index, trial));
    }
    join_all(each).await.into_iter().flatten().collect()
}

/// Where the job can never fit the namespace's ResourceQuotas.
pub(crate) async fn excesses(cluster: &Cluster, namespace: &str, trials: &Trials) -> Result<Vec<String>> {
    let (quotas, everything) = (Resource::new("v1", "resourcequotas"), Selection::labelled(namespace, ""));
    let quotas = cluster.list(&quotas, &everything, |json| serde_json::from_str::<Value>(json)).await?;
    Ok(quotas.iter().flat_map(|quota| trials.excesses(quota)).collect())
}
