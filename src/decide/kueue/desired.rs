//! The Workload that an AppWrapper should have.

use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use serde_json::{Value, json};

use super::observation::JobSide;
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::Meta;
use crate::api::{Strings, names as ours};
use crate::model::kueue::carried::Carried;
use crate::model::kueue::catalog::Kind;
use crate::model::kueue::names;
use crate::model::kueue::version::{Priority, PrioritySource};
use crate::util::json::{normalized, text};

/// Kueue's own name for it, so that either side can take over from the other.
pub(crate) fn workload_name(appwrapper: &AppWrapper) -> String {
    let (is_dispatched, appwrapper) = (appwrapper.is_dispatched(), &appwrapper.metadata);
    let mut identity = [ours::KIND, ours::GROUP, &appwrapper.name, &appwrapper.uid].join("\n");
    // MultiKueue removes the copy on a worker that comes back only if no Workload has that one's name any more.
    let carried = is_dispatched.then(|| Carried::of(appwrapper)).flatten();
    identity.extend(carried.filter(|it| it.first_attempt > 1).map(|it| it.first_attempt.to_string()));
    let hash = crate::util::text::hex(digest(&SHA1_FOR_LEGACY_USE_ONLY, identity.as_bytes()).as_ref());
    let prefix: String = format!("appwrapper-{}", appwrapper.name).chars().take(247).collect();
    format!("{prefix}-{}", &hash[..5])
}

pub(super) fn time_limit(appwrapper: &Meta) -> Option<i64> {
    appwrapper.label(names::TIME_LIMIT_LABEL)?.parse::<i32>().ok().filter(|seconds| *seconds > 0).map(i64::from)
}

impl JobSide<'_> {
    pub(super) fn new_workload(&self, pod_sets: &[Value]) -> Result<Value, String> {
        let metadata = &self.appwrapper.metadata;
        let copied = &self.settings.kueue.label_keys_to_copy;
        let mut labels: Strings = metadata.labels.clone().into_iter().filter(|(key, _)| copied.contains(key)).collect();
        labels.insert(names::JOB_UID_LABEL.into(), metadata.uid.clone());
        let mut annotations = metadata.annotations.clone();
        annotations.retain(|key, _| key.starts_with("provreq.kueue.x-k8s.io/") || key == names::GATES_ANNOTATION);
        let mut spec = self.spec(pod_sets)?;
        if self.policy.paused {
            annotations.insert(names::PAUSED_BY_US.into(), "true".into());
            spec["active"] = json!(false);
        }
        Ok(normalized(&json!({
            "apiVersion": self.version.api_version(),
            "kind": "Workload",
            "metadata": {
                "name": workload_name(self.appwrapper),
                "namespace": metadata.namespace,
                "labels": labels,
                "annotations": annotations,
                "finalizers": [names::FINALIZER],
                "ownerReferences": [self.appwrapper.controller_reference()],
            },
            "spec": spec,
        })))
    }

    /// As a merge patch. It leaves out `active`, which belongs to users and to Kueue.
    pub(super) fn spec(&self, pod_sets: &[Value]) -> Result<Value, String> {
        let metadata = &self.appwrapper.metadata;
        let mut spec = self.version.priority_fields(&self.priority(pod_sets)?);
        spec["podSets"] = json!(pod_sets);
        spec["queueName"] = json!(metadata.label(names::QUEUE_LABEL));
        spec["maximumExecutionTimeSeconds"] = json!(time_limit(metadata));
        Ok(spec)
    }

    pub(super) fn priority(&self, pod_sets: &[Value]) -> Result<Priority, String> {
        let value = |class: &Value| class["value"].as_i64().unwrap_or_default();
        let of_label = self.appwrapper.metadata.label(names::PRIORITY_LABEL).filter(|name| !name.is_empty());
        let of_pods = pod_sets
            .iter()
            .map(|set| text(&set["template"]["spec"]["priorityClassName"]))
            .find(|name| !name.is_empty());
        let defaults = self.catalog.all(Kind::PriorityClass).filter(|(_, class)| class["globalDefault"] == true);
        let global = defaults.min_by_key(|(key, class)| (value(class), *key)).map(|(key, _)| key.name());
        let (source, kind, name) = match (of_label, of_pods.or(global)) {
            (Some(name), _) => (PrioritySource::Workload, Kind::WorkloadPriorityClass, name),
            (None, Some(name)) => (PrioritySource::Pod, Kind::PriorityClass, name),
            (None, None) => return Ok(Priority { value: 0, class: None }),
        };
        let class = self.catalog.get(kind, name).ok_or_else(|| format!("the {kind} {name:?} does not exist"))?;
        Ok(Priority { value: value(class), class: Some((source, name.to_owned())) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_is_the_one_that_kueue_derives() {
        let sample =
            Meta { name: "sample".into(), uid: "11111111-2222-3333-4444-555555555555".into(), ..Meta::default() };
        assert_eq!(workload_name(&AppWrapper { metadata: sample, ..AppWrapper::default() }), "appwrapper-sample-0b2f1");
    }
}
