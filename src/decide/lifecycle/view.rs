//! An observation with the status that the decision has reached so far, and the questions that all rules ask of them.

use serde_json::Value;

use super::component::{Component, Headcount};
use super::observation::Observation;
use crate::api::status::{PODS_READY, RESOURCES_DEPLOYED, Status};
use crate::config::pod_failure::OnPodFailure;
use crate::config::profile::Profile;
use crate::model::components::object::Object;
use crate::model::node_leases::Silence;
use crate::model::pods::pod::Pod;

#[derive(Clone, Copy)]
pub(super) struct View<'a, 's> {
    pub seen: &'a Observation<'a>,
    pub status: &'s Status,
    /// As the stored status lists them.
    pub parts: &'s [Component<'a>],
}

impl<'a, 's> View<'a, 's> {
    pub fn own_objects(self) -> impl Iterator<Item = &'a Object> + use<'a> {
        let uid = &self.seen.appwrapper.metadata.uid;
        self.seen.objects.iter().filter(move |object| object.controller.as_ref() == Some(uid))
    }

    /// Those that a tear-down deletes. The garbage collector takes the rest with the AppWrapper.
    pub fn objects_of_attempt(self) -> impl Iterator<Item = &'a Object> + use<'a, 's> {
        let lasting = move || self.parts.iter().filter(|part| part.lasting).filter_map(|part| part.object);
        self.own_objects().filter(move |object| lasting().all(|kept| kept.uid != object.uid))
    }

    pub fn is_lasting(self, component: usize) -> bool {
        self.parts.get(component).is_some_and(|part| part.lasting)
    }

    pub fn components(self) -> std::ops::Range<usize> {
        0..self.status.component_status.len()
    }

    pub fn object_of(self, component: usize) -> Option<&'a Object> {
        self.parts.get(component)?.object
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
        self.parts.get(component).is_some_and(|part| part.auxiliary)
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

    pub fn part_of(self, pod: &Pod) -> Option<&'s Component<'a>> {
        self.parts.get(self.component_of(pod)?)
    }

    pub fn on_failure_of(self, pod: &Pod) -> OnPodFailure {
        match (self.part_of(pod), self.seen.policy.on_pod_failure) {
            (Some(part), _) => part.on_pod_failure,
            (None, OnPodFailure::Replace) => OnPodFailure::Auto,
            (None, chosen) => chosen,
        }
    }

    pub fn is_replaceable(self, pod: &Pod) -> bool {
        self.on_failure_of(pod) == OnPodFailure::Replace
    }

    /// Whether the pod is a rank that others wait for.
    pub fn has_peers(self, pod: &Pod) -> bool {
        let is_ranked = |index: &usize| self.is_unfinished(Some(*index)) && self.parts[*index].finite;
        let ranks = (0..self.parts.len()).filter(is_ranked).map(|index| self.parts[index].size);
        let is_loose = |part: &Component| part.shape.runs_in_waves || part.replaces_pods() || part.min_pods.is_some();
        ranks.fold(0, i64::saturating_add) > 1
            && self.component_of(pod).is_none_or(|index| is_ranked(&index) && !is_loose(&self.parts[index]))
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

    /// What the Lease of its node shows. None if it has no node, or Leases are not to be read.
    pub fn silence_of(self, pod: &Pod) -> Option<Silence> {
        let Observation { leases, policy, steady_since, now, .. } = self.seen;
        Some(leases.silence(pod.node.as_deref()?, policy.silent_node_grace?, *steady_since, *now))
    }

    pub fn pods_on_silent_nodes(self) -> impl Iterator<Item = &'a Pod> {
        let pods = self.seen.leases.overdue().flat_map(move |node| self.seen.pods.on(node));
        pods.filter(move |pod| matches!(self.silence_of(pod), Some(Silence::Since(_))))
    }

    /// Over the components that still matter.
    pub fn headcount(self) -> Headcount {
        if self.seen.pods.has_unattributed() {
            let counts = self.seen.pods.count(|_| true);
            let expected = self.parts.iter().map(Component::due).fold(0, i64::saturating_add);
            let succeeded =
                counts.succeeded.max(self.parts.iter().map(Component::succeeded).fold(0, i64::saturating_add));
            return Headcount::new(expected, counts.running + succeeded, counts.pending);
        }
        let each = self.unfinished().map(|part| part.headcount(self.was_ready()));
        each.fold(Headcount::default(), Headcount::plus)
    }

    pub fn unfinished(self) -> impl Iterator<Item = &'s Component<'a>> {
        self.parts.iter().enumerate().filter(move |(index, _)| self.is_unfinished(Some(*index))).map(|(_, part)| part)
    }

    pub fn is_short(self, part: &Component) -> bool {
        match self.seen.pods.has_unattributed() {
            true => !self.status.is_ready(),
            false => part.headcount(self.was_ready()).is_short(),
        }
    }

    pub fn was_ready(self) -> bool {
        let conditions = &self.status.conditions;
        self.status.attempt.was_ready || conditions.since(PODS_READY) > conditions.since(RESOURCES_DEPLOYED)
    }
}
