//! Which pods a component makes.

use serde_json::Value;

use super::kinds::{Kinds, holds_for_item};
use super::requests;
use crate::api::appwrapper::{AppWrapper, Component};
use crate::api::pod_set::{Hints, PodSet};
use crate::api::quantity::Resources;
use crate::api::{names, path};
use crate::config::profile::{Factor, PodSetRule, Profile, Report};
use crate::util::json::items;

/// Ray's way of stating none.
const NO_MAXIMUM: i64 = i32::MAX as i64;
/// More than any Kueue admits. It bounds the work on what has not been validated.
pub(crate) const MOST_POD_SETS: usize = 32;
/// The time that Kubernetes gives a pod to stop, unless the pod names another.
pub(crate) const DEFAULT_GRACE_SECONDS: i64 = 30;

/// The field of a stored template that holds stand-ins for pod templates that live in another object.
pub(crate) const RESOLVED: &str = "resolved";

/// A component with its template parsed and its pod sets settled. Each pod set's path leads to a pod template.
pub(crate) struct Parsed {
    pub resource: Value,
    pub pod_sets: Vec<PodSet>,
}

impl Parsed {
    pub fn pod_templates(&self) -> impl Iterator<Item = (&PodSet, &Value)> {
        self.pod_sets.iter().filter_map(|set| Some((set, path::pod_template(&self.resource, &set.path).ok()?)))
    }
}

/// Every component, with the pod sets that the status has recorded, else the declared ones, else the inferred ones.
/// Recorded ones come first so that a changed profile cannot disturb a job that holds quota.
pub(crate) fn parse_all(appwrapper: &AppWrapper, kinds: &Kinds) -> Result<Vec<Parsed>, String> {
    let parse_one = |(index, component): (usize, &Component)| {
        let recorded = appwrapper.status.component_status.get(index).map(|status| status.pod_sets.as_slice());
        parse(component, recorded, kinds).map_err(|error| format!("spec.components[{index}]: {error}"))
    };
    appwrapper.spec.components.iter().enumerate().map(parse_one).collect()
}

/// What all its pods ask for together.
pub(crate) fn demand(appwrapper: &AppWrapper, kinds: &Kinds) -> Resources {
    let mut total = Resources::new();
    for component in parse_all(appwrapper, kinds).unwrap_or_default() {
        component
            .pod_templates()
            .for_each(|(set, pod)| requests::add(&mut total, &requests::of_pods(&pod["spec"], set.count())));
    }
    total
}

pub(crate) fn parse(component: &Component, recorded: Option<&[PodSet]>, kinds: &Kinds) -> Result<Parsed, String> {
    let resource = component.template.parse().map_err(|error| format!("the template {error}"))?;
    let pod_sets = match (recorded, kinds.of(&resource)) {
        (Some(recorded), _) => recorded.to_vec(),
        (None, Some(profile)) if component.pod_sets.is_empty() => infer(&resource, profile)?,
        (None, _) => component.pod_sets.clone(),
    };
    for pod_set in &pod_sets {
        path::pod_template(&resource, &pod_set.path)?;
        checked_count(pod_set.count(), &pod_set.path)?;
    }
    Ok(Parsed { resource, pod_sets })
}

pub(crate) fn infer(resource: &Value, profile: &Profile) -> Result<Vec<PodSet>, String> {
    if profile.training_runtime && resource[RESOLVED].is_null() {
        return Err("its runtime has not been resolved, which is the mutating webhook's work".into());
    }
    places(resource, profile).map(|(item, rule)| item.pod_set(rule)).collect()
}

/// Writes the pod templates that the controller would make up, so that they can be counted and labelled.
pub(super) fn supply_defaults(resource: &mut Value, profile: &Profile) {
    for rule in &profile.pod_sets {
        let item = Item { resource, index: 0 };
        let wanted = rule.default.as_ref().filter(|_| !item.has(&rule.path) && !item.holds_any(&rule.none_when));
        if let (Some(template), Ok(at)) = (wanted.and_then(|it| item.filled_in(it)), path::pointer(&rule.path)) {
            let _ = at.assign(resource, template);
        }
    }
}

/// Kubeflow's controllers take a replica type, such as `Worker`, in any case. Each gets the case of its path.
pub(super) fn respell_types(resource: &mut Value, profile: &Profile) {
    for rule in &profile.pod_sets {
        let Some((types, name)) = rule.path.strip_suffix(".template").and_then(|at| at.rsplit_once('.')) else {
            continue;
        };
        let types = path::pointer(types).ok().and_then(|at| at.resolve_mut(resource).ok()?.as_object_mut());
        let Some(types) = types.filter(|it| name.starts_with(char::is_uppercase) && !it.contains_key(name)) else {
            continue;
        };
        let written = types.keys().find(|key| key.eq_ignore_ascii_case(name)).cloned();
        if let Some(spec) = written.and_then(|key| types.remove(&key)) {
            types.insert(name.into(), spec);
        }
    }
}

/// The path of everything in `value` that looks like a pod template.
pub(crate) fn templates_in(value: &Value, path: &str) -> Vec<String> {
    match value {
        _ if value["spec"]["containers"].is_array() => vec![path.to_owned()],
        Value::Object(map) => {
            map.iter().flat_map(|(key, member)| templates_in(member, &format!("{path}.{key}"))).collect()
        }
        Value::Array(list) => {
            list.iter().enumerate().flat_map(|(index, item)| templates_in(item, &format!("{path}[{index}]"))).collect()
        }
        _ => Vec::new(),
    }
}

/// How the number of an inferred pod set's pods may vary.
pub(crate) struct Extent {
    pub path: String,
    pub count: i64,
    pub minimum: i64,
    pub maximum: i64,
    /// These pods run later, in the place of ones that have finished.
    pub later_waves: i64,
    /// This is None unless the set's pods wait for their turn.
    pub is_due: Option<bool>,
    pub is_later: bool,
    pub is_indexed_from_one: bool,
    pub is_launcher: bool,
    pub first_is_head: bool,
    /// An autoscaler adds pods, and no maximum is stated.
    pub is_unbounded: bool,
}

/// One for each inferred pod set. A number that cannot be read says nothing.
pub(crate) fn extents<'a>(resource: &'a Value, profile: &'a Profile) -> impl Iterator<Item = Extent> + 'a {
    places(resource, profile).map(|(item, rule)| {
        let stated = |at: &Option<String>| item.number(at.as_ref()?).ok()?;
        let factors = item.factors(rule).unwrap_or(vec![0]);
        let count = product(factors.iter().copied());
        let in_all = product(rule.replicas.iter().zip(&factors).map(|(it, now)| stated(&it.at_most).unwrap_or(*now)));
        let with_first = |first: i64| product(factors.iter().skip(1).copied()).saturating_mul(first);
        let maximum = stated(&rule.max_replicas).filter(|maximum| *maximum < NO_MAXIMUM);
        Extent {
            path: item.path(&rule.path),
            count,
            minimum: if rule.optional { 0 } else { stated(&rule.min_replicas).map_or(count, with_first).min(count) },
            maximum: maximum.filter(|_| !item.holds_any(&rule.none_when)).map_or(count, with_first),
            later_waves: (in_all - count).max(0),
            is_due: rule.due_when.as_ref().map(|report| item.holds_any([report])),
            is_later: item.holds_any(&rule.later_when),
            is_indexed_from_one: item.holds_any(&rule.indexed_from_one),
            is_launcher: item.holds_any(&rule.launcher),
            first_is_head: item.holds_any(&rule.first_is_head),
            is_unbounded: maximum.is_none() && item.holds_any(&rule.autoscaled),
        }
    })
}

fn product(factors: impl Iterator<Item = i64>) -> i64 {
    factors.fold(1, i64::saturating_mul)
}

pub(super) fn value_of(factor: &Factor, resource: &Value) -> Option<i64> {
    Item { resource, index: 0 }.factor(factor).ok()
}

/// Each place where a rule finds a pod template.
fn places<'a>(resource: &'a Value, profile: &'a Profile) -> impl Iterator<Item = (Item<'a>, &'a PodSetRule)> {
    profile.pod_sets.iter().flat_map(move |rule| {
        let list = rule.path.split_once("[*]").map(|(list, _)| path::find(resource, list).map_or(&[][..], items));
        let all = (0..list.map_or(1, <[Value]>::len)).map(move |index| (Item { resource, index }, rule));
        all.filter(|(item, rule)| item.is_described_by(rule))
    })
}

pub(crate) fn checked_count(count: i64, of: &str) -> Result<i64, String> {
    if (0..=i32::MAX.into()).contains(&count) {
        Ok(count)
    } else {
        Err(format!("the count of {of} is {count}; it must be from 0 to {}", i32::MAX))
    }
}

/// A resource, with `[*]` standing for one index.
struct Item<'a> {
    resource: &'a Value,
    index: usize,
}

impl Item<'_> {
    fn path(&self, pattern: &str) -> String {
        pattern.replacen("[*]", &format!("[{}]", self.index), 1)
    }

    fn has(&self, pattern: &str) -> bool {
        path::find(self.resource, &self.path(pattern)).is_some()
    }

    fn number(&self, pattern: &str) -> Result<Option<i64>, String> {
        let at = self.path(pattern);
        let Some(value) = path::find(self.resource, &at) else { return Ok(None) };
        let number = crate::util::json::normalized(value).as_i64();
        let number = number.ok_or_else(|| format!("{at} must be a whole number, without quotes"))?;
        checked_count(number, &at).map(Some)
    }

    fn factor(&self, factor: &Factor) -> Result<i64, String> {
        let number = self.number(&factor.path)?.unwrap_or(factor.default.unwrap_or(1).into());
        let cap = factor.at_most.as_deref().map(|cap| self.number(cap)).transpose()?.flatten();
        Ok((number.min(cap.unwrap_or(number)) - i64::from(factor.minus)).max(0))
    }

    fn holds_any<'r>(&self, reports: impl IntoIterator<Item = &'r Report>) -> bool {
        reports.into_iter().any(|report| holds_for_item(report, self.resource, self.index))
    }

    fn factors(&self, rule: &PodSetRule) -> Result<Vec<i64>, String> {
        if self.holds_any(&rule.none_when) {
            return Ok(vec![0]);
        }
        let mut factors = rule.replicas.iter().map(|factor| self.factor(factor)).collect::<Result<Vec<_>, _>>()?;
        if let Some(first) = factors.first_mut() {
            let stated = |at: &Option<String>| at.as_deref().map_or(Ok(None), |at| self.number(at));
            let maximum = || stated(&rule.max_replicas).map(|maximum| maximum.unwrap_or(NO_MAXIMUM));
            if self.holds_any(&rule.autoscaled) && maximum()? < NO_MAXIMUM {
                *first = maximum()?;
            } else if rule.held_in_range {
                *first = maximum()?.min(*first).max(stated(&rule.min_replicas)?.unwrap_or(0));
            }
        }
        Ok(factors)
    }

    /// None if a path in it leads nowhere.
    fn filled_in(&self, value: &Value) -> Option<Value> {
        match value {
            Value::String(at) if path::pointer(at).is_ok() => path::find(self.resource, at).cloned(),
            Value::Array(list) => list.iter().map(|item| self.filled_in(item)).collect(),
            Value::Object(map) => map.iter().map(|(key, member)| Some((key, self.filled_in(member)?))).collect(),
            other => Some(other.clone()),
        }
    }

    fn is_described_by(&self, rule: &PodSetRule) -> bool {
        self.has(&rule.path)
            && rule.if_present.as_deref().is_none_or(|other| self.has(other))
            && rule.if_absent.as_deref().is_none_or(|other| !self.has(other))
    }

    fn pod_set(&self, rule: &PodSetRule) -> Result<PodSet, String> {
        let path = self.path(&rule.path);
        let factors = self.factors(rule)?;
        let count = checked_count(product(factors.iter().copied()), &path)?;
        let mut annotations = Hints::new();
        if let Some(label) = &rule.pod_index_label {
            annotations.insert(names::POD_INDEX_LABEL.into(), label.clone());
        }
        if let Some(label) = &rule.sub_group_index_label {
            annotations.insert(names::SUB_GROUP_INDEX_LABEL.into(), label.clone());
            annotations.insert(names::SUB_GROUP_COUNT.into(), factors.first().unwrap_or(&1).to_string());
        }
        Ok(PodSet { path, replicas: Some(count), annotations })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn inferred(api_version: &str, kind: &str, spec: Value) -> Result<Vec<PodSet>, String> {
        infer(&json!({"spec": spec}), Kinds::new(&[]).get(api_version, kind).unwrap())
    }

    fn counts(api_version: &str, kind: &str, spec: Value) -> Vec<i64> {
        inferred(api_version, kind, spec).unwrap().iter().map(PodSet::count).collect()
    }

    #[test]
    fn a_job_runs_no_more_pods_at_once_than_it_has_completions() {
        assert_eq!(counts("batch/v1", "Job", json!({"template": {}, "parallelism": 5, "completions": 2})), [2]);
        assert_eq!(counts("batch/v1", "Job", json!({"template": {}, "parallelism": null, "completions": 4})), [1]);
    }

    #[test]
    fn a_job_set_multiplies_and_names_its_sub_groups() {
        let job = |replicas, parallelism| json!({"replicas": replicas, "template": {"spec": {"parallelism": parallelism, "template": {}}}});
        let sets =
            inferred("jobset.x-k8s.io/v1alpha2", "JobSet", json!({"replicatedJobs": [job(1, 1), job(3, 4)]})).unwrap();
        assert_eq!(
            (sets[1].path.as_str(), sets[1].count()),
            ("template.spec.replicatedJobs[1].template.spec.template", 12)
        );
        assert_eq!(sets[1].annotations.get(names::SUB_GROUP_COUNT).unwrap(), "3");
    }

    #[test]
    fn a_group_of_a_leader_worker_set_includes_its_leader() {
        let counts = |group| {
            counts(
                "leaderworkerset.x-k8s.io/v1",
                "LeaderWorkerSet",
                json!({"replicas": 2, "leaderWorkerTemplate": group}),
            )
        };
        assert_eq!(counts(json!({"size": 3, "leaderTemplate": {}, "workerTemplate": {}})), [2, 4]);
        assert_eq!(counts(json!({"size": 3, "workerTemplate": {}})), [6]);
    }

    #[test]
    fn a_missing_count_is_what_the_kinds_controller_takes_it_for() {
        let tasks = json!({"tasks": [{"template": {}, "replicas": 2}, {"template": {}}]});
        assert_eq!(counts("batch.volcano.sh/v1alpha1", "Job", tasks), [2, 0]);
        let roles = json!({"Launcher": {"template": {}}, "Worker": {"template": {}}});
        for version in ["kubeflow.org/v1", "kubeflow.org/v2beta1"] {
            assert_eq!(counts(version, "MPIJob", json!({"mpiReplicaSpecs": roles})), [1, 0]);
        }
        for (kind, field) in [("TFJob", "tf"), ("XGBoostJob", "xgb"), ("JAXJob", "jax")] {
            assert_eq!(counts("kubeflow.org/v1", kind, json!({format!("{field}ReplicaSpecs"): roles})), [1]);
        }
    }

    #[test]
    fn a_ray_worker_group_is_counted_as_kuberay_counts_it() {
        // The group, whether the cluster autoscales, and the count.
        let cases = [
            (json!({}), false, 0),
            (json!({"replicas": 2, "numOfHosts": 4}), false, 8),
            (json!({"replicas": 1, "minReplicas": 3}), false, 3),
            (json!({"replicas": 9, "maxReplicas": 5}), false, 5),
            (json!({"replicas": 2, "maxReplicas": 5, "suspend": true}), true, 0),
            (json!({"replicas": 1, "maxReplicas": 5, "numOfHosts": 2}), true, 10),
            (json!({"replicas": 2, "maxReplicas": i32::MAX}), true, 2),
            (json!({"minReplicas": 2}), true, 2),
        ];
        for (mut group, autoscales, expected) in cases {
            group["template"] = json!({});
            let groups = json!([{"replicas": 1, "maxReplicas": 1, "template": {}}, group]);
            let cluster = json!({"enableInTreeAutoscaling": autoscales, "workerGroupSpecs": groups});
            assert_eq!(counts("ray.io/v1", "RayJob", json!({"rayClusterSpec": cluster})), [1, expected], "{group}");
            assert_eq!(counts("ray.io/v1", "RayCluster", cluster), [1, expected], "{group}");
        }
    }

    #[test]
    fn a_count_that_is_no_count_is_named() {
        for replicas in [json!("2"), json!(-1), json!(1.5), json!(1e12)] {
            let error = inferred("apps/v1", "Deployment", json!({"template": {}, "replicas": replicas})).unwrap_err();
            assert!(error.contains("template.spec.replicas"), "{error}");
        }
    }
}
