//! An observation with the status that the decision has reached so far, and the questions that all rules ask of them.

use serde_json::Value;

use super::observation::Observation;
use crate::api::status::{PODS_READY, RESOURCES_DEPLOYED, Status};
use crate::api::{names, path};
use crate::config::policy::switch;
use crate::config::profile::{LeftoverPods, Profile};
use crate::model::components::object::Object;
use crate::model::pods::group::Counts;
use crate::model::pods::pod::Pod;

#[derive(Clone, Copy)]
pub(super) struct View<'a, 's> {
    pub seen: &'a Observation<'a>,
    pub status: &'s Status,
}

impl<'a> View<'a, '_> {
    pub fn own_objects(self) -> impl Iterator<Item = &'a Object> + use<'a> {
        let uid = &self.seen.appwrapper.metadata.uid;
        self.seen.objects.iter().filter(move |object| object.controller.as_ref() == Some(uid))
    }

    pub fn components(self) -> std::ops::Range<usize> {
        0..self.status.component_status.len()
    }

    pub fn object_of(self, component: usize) -> Option<&'a Object> {
        self.own_objects().find(|object| object.is(&self.status.component_status[component]))
    }

    pub fn profile_of(self, component: usize) -> Option<&'a Profile> {
        let status = self.status.component_status.get(component)?;
        self.seen.kinds.get(&status.api_version, &status.kind)
    }

    /// Null if it cannot be read. This parses, so it is not for every decision.
    pub fn template_of(self, component: usize) -> Value {
        let component = self.seen.appwrapper.spec.components.get(component);
        component.and_then(|component| component.template.parse().ok()).unwrap_or_default()
    }

    pub fn is_auxiliary(self, component: usize) -> bool {
        let marked =
            self.seen.appwrapper.spec.components.get(component).and_then(|spec| spec.annotations.get(names::AUXILIARY));
        marked.is_some_and(|value| switch(value) == Some(true))
    }

    /// The components whose success is the workload's.
    pub fn essential_components(self) -> Vec<usize> {
        let makes_pods = |index: &usize| !self.status.component_status[*index].pod_sets.is_empty();
        self.components().filter(makes_pods).filter(|index| !self.is_auxiliary(*index)).collect()
    }

    /// The pods of the Go operator's components do not say whose they are.
    pub fn component_of(self, pod: &Pod) -> Option<usize> {
        let only = || <[usize; 1]>::try_from(self.essential_components()).ok().map(|[only]| only);
        pod.component.filter(|index| self.components().contains(index)).or_else(only)
    }

    /// Whether pods of this component still matter: those of one that has succeeded can harm nothing.
    pub fn is_unfinished(self, component: Option<usize>) -> bool {
        component.and_then(|index| self.status.component_status.get(index)).is_none_or(|status| !status.has_succeeded())
    }

    /// Whether its pods run to an end, unlike those of a service or a Ray cluster, which come and go.
    pub fn has_finite_pods(self, component: usize) -> bool {
        let is_finite = |kind: &Profile| !kind.never_ends && kind.leftover_pods != LeftoverPods::RemoveComponent;
        !self.is_auxiliary(component) && self.profile_of(component).is_none_or(is_finite)
    }

    /// Whether the pod is a rank that others wait for.
    pub fn has_peers(self, pod: &Pod) -> bool {
        let mut ranked = self.essential_components();
        ranked.retain(|index| self.is_unfinished(Some(*index)) && self.has_finite_pods(*index));
        let size = |index: &usize| self.status.component_status[*index].expected_pods();
        ranked.iter().map(size).fold(0, i64::saturating_add) > 1
            && self.component_of(pod).is_none_or(|index| ranked.contains(&index) && !self.runs_in_waves(index))
    }

    /// Pods that do not all run at once, as in a Job with more completions than parallelism, cannot need each other.
    fn runs_in_waves(self, component: usize) -> bool {
        let template = self.template_of(component);
        let number = |at: &str| path::find(&template, at)?.as_i64();
        let rules = self.profile_of(component).into_iter().flat_map(|profile| &profile.pod_sets);
        let mut factors = rules.flat_map(|rule| &rule.replicas);
        factors.any(|factor| factor.at_most.as_deref().and_then(number) > number(&factor.path).or(Some(1)))
    }

    /// A lagging watch can still be telling of an earlier attempt's pods.
    pub fn is_of_this_attempt(self, pod: &Pod) -> bool {
        let deployed = || self.status.conditions.since(RESOURCES_DEPLOYED);
        match self.status.attempt.number {
            0 => pod.deletion.as_ref().is_none_or(|deletion| Some(deletion.began) >= deployed()),
            current => pod.attempt.is_none_or(|number| number == current),
        }
    }

    pub fn pods_on_dead_nodes(self) -> impl Iterator<Item = &'a Pod> + use<'a> {
        let pods = self.seen.pods;
        self.seen.fleet.dead_nodes().flat_map(move |node| pods.on(node))
    }

    /// The pods that matter now, and how many of them there should be.
    pub fn headcount(self) -> (Counts, i64) {
        let counts_all = self.seen.pods.has_unattributed();
        let counted = |component| counts_all || self.is_unfinished(component);
        let statuses =
            self.components().filter(|index| counted(Some(*index))).map(|index| &self.status.component_status[index]);
        (self.seen.pods.count(counted), statuses.map(|status| status.expected_pods()).fold(0, i64::saturating_add))
    }

    pub fn was_ready(self) -> bool {
        let conditions = &self.status.conditions;
        self.status.attempt.was_ready || conditions.since(PODS_READY) > conditions.since(RESOURCES_DEPLOYED)
    }
}
