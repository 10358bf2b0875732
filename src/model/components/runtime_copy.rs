//! A TrainJob's own copy of its runtime. Each attempt is a new TrainJob, which would otherwise follow any edit.

use serde_json::{Value, json};

use super::references::{Kind, Reference};
use super::{own_claims, trainer};
use crate::api::meta::Meta;
use crate::util::json::{map_at, text};

/// On the copy: the claims that its JobSet would have made, as JSON.
const CLAIMS: &str = "workload.codeflare.dev.appwrapper/claims";

pub(crate) use super::trainer::runtime_of as original;

pub(crate) fn reference(owner: &Meta, component: usize) -> Reference {
    Reference { kind: Kind::TrainingRuntime, name: format!("runtime-{}-{component}", owner.uid) }
}

/// The claims' names end in `name`.
pub(crate) fn object(runtime: &Value, job: &Value, name: &str, owner: &Meta, component: usize) -> Value {
    let (copy, mut spec) = (reference(owner, component), runtime["spec"].clone());
    let job_set = map_at(&mut spec, &["template"]).entry("spec").or_insert(Value::Null);
    let claims =
        own_claims::out_of_job_set(job_set, &trainer::job_set(job, runtime, trainer::Release::Unknown), name, owner);
    let labels = runtime["metadata"]["labels"].as_object().into_iter().flatten();
    // Other labels would make a tool such as Argo CD take the copy for one of its own objects.
    let labels = labels.filter(|(key, _)| key.starts_with("trainer.kubeflow.org/"));
    let metadata = json!({
        "name": copy.name,
        "labels": Value::from_iter(labels.map(|(key, value)| (key, value.clone()))),
        "annotations": {CLAIMS: Value::from(claims).to_string()},
        "ownerReferences": [owner.owner_reference()],
    });
    json!({"apiVersion": copy.resource().api_version, "kind": copy.kind.name(), "metadata": metadata, "spec": spec})
}

/// Makes the TrainJob use the copy, and returns the claims to make first.
pub(crate) fn follow(job: &mut Value, copy: &Value) -> Vec<Value> {
    let named = json!({"kind": Kind::TrainingRuntime.name(), "name": copy["metadata"]["name"]});
    map_at(job, &["spec"]).insert("runtimeRef".into(), named);
    serde_json::from_str(text(&copy["metadata"]["annotations"][CLAIMS])).unwrap_or_default()
}
