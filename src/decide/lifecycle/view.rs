//! An observation with the status that the decision has reached so far, and the questions that all rules ask of them.

use chrono::TimeDelta;
use serde_json::Value;

use super::component::{Component, Headcount};
use super::observation::Observation;
use super::roles::{Fault, Role};
use crate::api::Time;
use crate::api::status::{Remedy, Status};
use crate::config::pod_failure::OnPodFailure;
use crate::config::profile::Profile;
use crate::model::agents::table::Heard;
use crate::model::components::object::Object;
use crate::model::node_leases::Silence;
use crate::model::pods::pod::Pod;

#[derive(Clone, Copy)]
pub(super) struct View<'a, 's> {
    pub seen: &'a Observation<'a>,
    pub status: &'s Status,
    /// The components, as the stored status lists them.
    pub parts: &'s [Component<'a>],
}

impl<'a, 's> View<'a, 's> {
    pub fn own_objects(self) -> impl Iterator<Item = &'a Object> + use<'a> {
        let uid = &self.seen.appwrapper.metadata.uid;
        self.seen.objects.iter().filter(move |object| object.controller.as_ref() == Some(uid))
    }

    /// The objects that a tear-down deletes. The garbage collector takes the rest with the AppWrapper.
    pub fn objects_of_attempt(self) -> impl Iterator<Item = &'a Object> + use<'a, 's> {
        let lasting = move || self.parts.iter().filter(|part| part.outlives_attempts()).filter_map(|part| part.object);
        self.own_objects().filter(move |object| lasting().all(|kept| kept.uid != object.uid))
    }

    pub fn is_lasting(self, component: usize) -> bool {
        self.parts.get(component).is_some_and(Component::outlives_attempts)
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
        self.parts.get(component).is_some_and(|part| part.role == Role::Auxiliary)
    }

    pub fn never_ends(self, component: usize) -> bool {
        self.profile_of(component).is_some_and(|profile| profile.never_ends)
    }

    /// The component is made again, alone, if it goes while the attempt runs.
    pub fn is_remade(self, component: usize) -> bool {
        let makes_no_pods = || self.status.component_status[component].pod_sets.is_empty();
        !self.is_lasting(component) && (self.is_auxiliary(component) || makes_no_pods())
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

    pub fn is_unfinished(self, component: Option<usize>) -> bool {
        component.and_then(|index| self.status.component_status.get(index)).is_none_or(|status| !status.has_succeeded())
    }

    /// The work depends on this component's pods, as it does not on a finished or an auxiliary component's.
    pub fn matters(self, component: Option<usize>) -> bool {
        self.is_unfinished(component) && !component.is_some_and(|index| self.is_auxiliary(index))
    }

    pub fn part_of(self, pod: &Pod) -> Option<&'s Component<'a>> {
        self.parts.get(self.component_of(pod)?)
    }

    pub fn role_of(self, pod: &Pod) -> Role {
        let role_in = |part: &Component| part.role_in(pod.slot, part.role == Role::Elastic && self.is_short(part));
        self.part_of(pod).map_or_else(|| self.strictest_role(), role_in)
    }

    /// The role of a pod whose component is not known.
    pub fn strictest_role(self) -> Role {
        let roles = Vec::from_iter(self.mattering().filter(|part| part.size > 0).map(|part| part.role));
        let is_strict = self.seen.policy.on_pod_failure == OnPodFailure::Reset;
        let strictest =
            [Role::Gang, Role::Lone, Role::Service].into_iter().find(|role| is_strict || roles.contains(role));
        strictest.unwrap_or(Role::Independent)
    }

    /// The other pods run on while this pod alone is replaced.
    pub fn is_replaceable(self, pod: &Pod) -> bool {
        self.role_of(pod).remedy(Fault::BadNode) == Remedy::ReplacePod
    }

    /// A lagging watch can still be telling of an earlier attempt's pods. Those of the Go operator have no number.
    pub fn is_of_this_attempt(self, pod: &Pod) -> bool {
        match pod.attempt {
            Some(number) => self.status.attempt.has_pods_of(number),
            None => pod.deletion.as_ref().is_none_or(|deletion| Some(deletion.began) >= self.status.attempt.started_at),
        }
    }

    /// That attempt is the last in which the pod has run, since one that went on to the next cannot have ended it.
    pub fn was_in(self, pod: &Pod, attempt: i64) -> bool {
        let current = &self.status.attempt;
        pod.attempt.is_some_and(|own| attempt == if current.has_pods_of(own) { current.number } else { own })
    }

    /// When a grace ends. It waits for other controllers, so it starts afresh once they can work again.
    pub fn end_of_grace(self, since: Option<Time>, grace: TimeDelta) -> Time {
        since.unwrap_or(self.seen.now).max(self.seen.steady_since) + grace
    }

    /// When the attempt last got further on its way to running, or else fell short.
    pub fn progressed_at(self) -> Option<Time> {
        let (attempt, of_pods) = (&self.status.attempt, self.seen.pods.progressed_at(|it| self.matters(it)));
        [attempt.started_at, attempt.progressed_at, attempt.readiness_changed_at, of_pods].into_iter().max()?
    }

    /// The pending pod that has had a node the longest.
    pub fn slowest_starter(self) -> Option<&'a Pod> {
        self.seen.pods.starters().find(|pod| self.matters(pod.component))
    }

    /// An agent that answers shows that only the kubelet is dead.
    pub fn pods_on_dead_nodes(self) -> impl Iterator<Item = &'a Pod> + use<'a, 's> {
        let pods = self.seen.fleet.dead_nodes().flat_map(move |node| self.seen.pods.on(node));
        pods.filter(move |pod| !self.answers(pod))
    }

    /// The pod's agent answers, and its program runs.
    pub fn answers(self, pod: &Pod) -> bool {
        self.seen.agents.get(&pod.uid).is_some_and(|heard| heard.is_alive(self.seen.now))
    }

    /// The pods of this attempt whose agents have been heard, with the last word of each.
    pub fn heard(self) -> impl Iterator<Item = (&'a Pod, &'a Heard)> + use<'a, 's> {
        self.seen.agents.iter().filter_map(move |(uid, heard)| {
            let pod = self.seen.pods.get(&heard.pod).filter(|pod| pod.uid == *uid && self.is_of_this_attempt(pod))?;
            Some((pod, heard))
        })
    }

    pub fn has_lost_agent(self, pod: &Pod) -> bool {
        pod.live && self.seen.agents.get(&pod.uid).is_some_and(|heard| heard.is_lost(self.seen.now))
    }

    pub fn pods_with_lost_agents(self) -> impl Iterator<Item = &'a Pod> + use<'a, 's> {
        self.heard().map(|(pod, _)| pod).filter(move |pod| self.has_lost_agent(pod))
    }

    /// The component's pods are given agents, where the attempt has any.
    pub fn is_supervisable(self, component: usize) -> bool {
        let makes_pods = self.status.component_status.get(component).is_some_and(|it| !it.pod_sets.is_empty());
        makes_pods && !self.never_ends(component) && !self.is_auxiliary(component)
    }

    /// The webhook gives an agent to each pod that is made now.
    pub fn injects(self) -> bool {
        self.status.attempt.supervision.is_some() && !self.status.agent_withdrawn
    }

    /// Such a pod may be stuck in the driver of a bad device, which no signal ends.
    pub fn is_on_flagged_node(self, pod: &Pod) -> bool {
        pod.node.as_ref().is_some_and(|node| self.seen.fleet.flag(node, Some(&pod.resources), pod.placed).is_some())
    }

    /// What the Lease of its node shows. None if it has no node, or Leases are not to be read.
    pub fn silence_of(self, pod: &Pod) -> Option<Silence> {
        let Observation { leases, policy, steady_since, now, .. } = self.seen;
        Some(leases.silence(pod.node.as_deref()?, policy.silent_node_grace?, *steady_since, *now))
    }

    pub fn pods_on_silent_nodes(self) -> impl Iterator<Item = &'a Pod> {
        let pods = self.seen.leases.overdue().flat_map(move |node| self.seen.pods.on(node));
        pods.filter(move |pod| matches!(self.silence_of(pod), Some(Silence::Since(_))) && !self.answers(pod))
    }

    /// Counts over the components that still matter.
    pub fn headcount(self) -> Headcount {
        if self.seen.pods.has_unattributed() {
            let counts = self.seen.pods.count(|_| true);
            let expected = self.parts.iter().map(Component::due).fold(0, i64::saturating_add);
            let succeeded =
                counts.succeeded.max(self.parts.iter().map(Component::succeeded).fold(0, i64::saturating_add));
            return Headcount::new(expected, counts.running + succeeded, counts.pending);
        }
        let each = self.mattering().map(|part| part.headcount(self.status.attempt.was_ready));
        each.fold(Headcount::default(), Headcount::plus)
    }

    pub fn mattering(self) -> impl Iterator<Item = &'s Component<'a>> {
        self.parts.iter().enumerate().filter(move |(index, _)| self.matters(Some(*index))).map(|(_, part)| part)
    }

    pub fn is_short(self, part: &Component) -> bool {
        match self.seen.pods.has_unattributed() {
            true => !self.status.is_ready(),
            false => part.headcount(self.status.attempt.was_ready).is_short(),
        }
    }
}
