//! Completes a component with what only other objects, or its controller's defaults, can say of its pods.

use serde_json::Value;

use super::kinds::Kinds;
use super::pod_sets::{self, MOST_POD_SETS, Parsed, RESOLVED};
use super::references::{Reference, References};
use super::{devices, ray, requests, spark, trainer};
use crate::api::appwrapper::Component;
use crate::api::pod_set::PodSet;
use crate::api::{Strings, path};
use crate::config::profile::Family;
use crate::model::error::Unusable;
use crate::util::json::map_at;

pub(crate) struct Resolver<'a> {
    pub kinds: &'a Kinds,
    pub device_classes: &'a Strings,
    /// All of the AppWrapper's.
    pub components: &'a [Component],
    pub references: &'a mut References,
}

/// The runtime of a resource whose pods are not known for the lack of it.
pub(crate) fn lacking_runtime(resource: &Value, kinds: &Kinds) -> Option<Reference> {
    (kinds.of(resource)?.training_runtime && resource[RESOLVED].is_null()).then(|| trainer::runtime_of(resource))
}

impl Resolver<'_> {
    /// The template and the declared pod sets to store. What cannot be read is left for validation to explain.
    pub fn on_submission(&mut self, component: &Component) -> Option<Parsed> {
        let (mut resource, mut declared) = (component.template.parse().ok()?, component.pod_sets.clone());
        let mut inferred = Vec::new();
        if let Some(profile) = self.kinds.of(&resource) {
            if profile.training_runtime {
                self.insert_stand_ins(&mut resource);
            }
            // A declared path names the type as it is written.
            if declared.is_empty() {
                pod_sets::respell_types(&mut resource, profile);
            }
            pod_sets::supply_defaults(&mut resource, profile);
            match profile.completed_as {
                Some(Family::Ray) => ray::add_stand_ins(&mut resource),
                Some(Family::Spark) => spark::write_templates(&mut resource),
                None => {}
            }
            inferred = pod_sets::infer(&resource, profile).unwrap_or_default();
            if profile.replaces_declared_pod_sets {
                for set in &mut inferred {
                    let own =
                        declared.iter().filter(|own| own.path == set.path).flat_map(|own| own.annotations.clone());
                    own.for_each(|(key, value)| drop(set.annotations.insert(key, value)));
                }
                declared.clear();
            }
        }
        let mut parsed = Parsed { resource, pod_sets: if declared.is_empty() { inferred } else { declared } };
        self.note_devices(&mut parsed);
        Some(parsed)
    }

    /// A runtime or a claim may have changed since.
    pub(super) fn on_creation(&mut self, component: &Component, admitted: &[PodSet]) -> Result<Value, Unusable> {
        let mut parsed = pod_sets::parse(component, Some(admitted), self.kinds)?;
        let profile = self.kinds.of(&parsed.resource).filter(|it| it.training_runtime && !admitted.is_empty());
        if let Some(profile) = profile {
            let (runtime, mut resource) = (trainer::runtime_of(&parsed.resource), parsed.resource.clone());
            if !self.insert_stand_ins(&mut resource) {
                return Err(Unusable::ForNow(format!("{runtime} does not exist")));
            }
            let fresh = Parsed { pod_sets: pod_sets::infer(&resource, profile)?, resource };
            if !covers(&parsed, &fresh) {
                let problem = "has changed, and its pods are no longer those that were counted; submit the job again";
                return Err(format!("{runtime} {problem}").into());
            }
            parsed = fresh;
        }
        self.note_devices(&mut parsed);
        Ok(parsed.resource)
    }

    /// Returns whether the runtime exists. What the submitter wrote in their place is never kept.
    fn insert_stand_ins(&mut self, job: &mut Value) -> bool {
        let runtime = self.references.get(trainer::runtime_of(job), self.components).cloned();
        let stand_ins = runtime.as_ref().map(|runtime| {
            let release = trainer::Release::of(runtime, |crd| self.references.get(crd, &[]).cloned());
            (RESOLVED.to_owned(), trainer::job_set(job, runtime, release))
        });
        map_at(job, &[]).remove(RESOLVED);
        map_at(job, &[]).extend(stand_ins);
        runtime.is_some()
    }

    fn note_devices(&mut self, Parsed { resource, pod_sets }: &mut Parsed) {
        for set in pod_sets.iter().take(MOST_POD_SETS) {
            let Ok(pod) = path::pod_template_mut(resource, &set.path) else { continue };
            devices::annotate(pod, self.device_classes, |claim| self.references.get(claim, self.components).cloned());
        }
    }
}

/// The quota of `admitted` must be enough for the pods of `fresh`, which are as many.
fn covers(admitted: &Parsed, fresh: &Parsed) -> bool {
    let fits = |((set, pod), (new_set, new_pod)): ((&PodSet, &Value), (&PodSet, &Value))| {
        let (spec, new_spec, granted) = (&pod["spec"], &new_pod["spec"], requests::effective(&pod["spec"]));
        (&set.path, set.count()) == (&new_set.path, new_set.count())
            && ["resourceClaims", "runtimeClassName"].iter().all(|field| spec[field] == new_spec[field])
            && requests::effective(new_spec).iter().all(|(name, amount)| Some(amount) <= granted.get(name))
    };
    admitted.pod_sets.len() == fresh.pod_templates().count()
        && admitted.pod_templates().zip(fresh.pod_templates()).all(fits)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::appwrapper::Template;

    /// Runs `work` as its callers do, in a cluster that answers every look-up with `object`.
    fn resolved<T>(object: &Value, work: impl Fn(&mut Resolver) -> T) -> T {
        let (kinds, device_classes, mut references) = (&Kinds::new(&[]), &Strings::new(), References::default());
        work(&mut Resolver { kinds, device_classes, components: &[], references: &mut references });
        references.unread().for_each(|(_, slot)| *slot = Some(object.clone()));
        work(&mut Resolver { kinds, device_classes, components: &[], references: &mut references })
    }

    fn component(api_version: &str, kind: &str, spec: Value) -> Component {
        let template = json!({"apiVersion": api_version, "kind": kind, "spec": spec});
        serde_json::from_value(json!({"template": template, "podSets": [{"path": "template.spec"}]})).unwrap()
    }

    fn runtime(jobs: usize, pods: u32, container: Value) -> Value {
        let spec = json!({"parallelism": pods, "template": {"spec": {"containers": [container]}}});
        let jobs = Vec::from_iter((0..jobs).map(|name| json!({"name": name.to_string(), "template": {"spec": spec}})));
        json!({"spec": {"template": {"spec": {"replicatedJobs": jobs}}}})
    }

    #[test]
    fn a_runtime_that_has_changed_runs_only_within_what_was_counted() {
        let asks = |limits: Value| json!({"resources": {"limits": limits}});
        let mut job = component("trainer.kubeflow.org/v1alpha1", "TrainJob", json!({"runtimeRef": {"name": "r"}}));
        let stored = resolved(&runtime(1, 2, asks(json!({"cpu": 2}))), |it| it.on_submission(&job)).unwrap();
        job.template = Template::new(&stored.resource);
        let cases = [
            (runtime(1, 2, asks(json!({"cpu": 2}))), "runs"),
            (runtime(1, 2, json!({"image": "newer"})), "runs"),
            (runtime(1, 2, asks(json!({"cpu": 3}))), "fails"),
            (runtime(1, 2, asks(json!({"gpu": 1}))), "fails"),
            (runtime(1, 3, json!({})), "fails"),
            (runtime(2, 2, json!({})), "fails"),
            (Value::Null, "waits"),
        ];
        for (runtime, expected) in cases {
            let found = match resolved(&runtime, |it| it.on_creation(&job, &stored.pod_sets)) {
                Ok(_) => "runs",
                Err(Unusable::ForGood(_)) => "fails",
                Err(Unusable::ForNow(_)) => "waits",
            };
            assert_eq!(found, expected, "{runtime}");
        }
        let forged = resolved(&Value::Null, |it| it.on_submission(&job)).unwrap().resource;
        assert_eq!(lacking_runtime(&forged, &Kinds::new(&[])).unwrap().name, "r");
    }

    #[test]
    fn a_ray_job_gets_a_submitter_in_the_mode_that_has_one() {
        let head = json!({"headGroupSpec": {"template": {"spec": {"containers": [{"image": "ray:2"}]}}}});
        for (mode, image) in
            [(None, json!("ray:2")), (Some("K8sJobMode"), json!("ray:2")), (Some("HTTPMode"), json!(null))]
        {
            let job = component("ray.io/v1", "RayJob", json!({"submissionMode": mode, "rayClusterSpec": head}));
            let Parsed { resource, pod_sets } = resolved(&Value::Null, |it| it.on_submission(&job)).unwrap();
            assert_eq!(resource["spec"]["submitterPodTemplate"]["spec"]["containers"][0]["image"], image);
            assert_eq!(pod_sets.len(), if image.is_null() { 1 } else { 2 });
        }
    }
}
