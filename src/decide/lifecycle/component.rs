//! What each component is, and how many of its pods should run by now.

use super::observation::Observation;
use super::roles::Role;
use crate::api::pod_set::PodSet;
use crate::api::status::ComponentStatus;
use crate::api::{Strings, Time};
use crate::config::pod_failure::OnPodFailure;
use crate::config::policy::ComponentPolicy;
use crate::config::profile::{LeftoverPods, Lifetime};
use crate::model::components::kinds::Outcome;
use crate::model::components::lifetime::lifetime_of;
use crate::model::components::object::Object;
use crate::model::components::shape::{Part, Shape, Stages};
use crate::model::pods::group::Counts;
use crate::model::pods::pod::Slot;

/// Worked out once for a decision, so that a question about a pod costs no more than a look at this.
pub(crate) struct Component<'a> {
    pub object: Option<&'a Object>,
    /// The role of its pods, but for launchers and heads.
    pub role: Role,
    /// The role of a head, and of every pod while the component is short of its minimum.
    rigid_role: Role,
    /// The owner has asked for a reset at any fault, whatever the controller could mend.
    pub is_strict: bool,
    pub is_spares: bool,
    pub lifetime: Lifetime,
    /// The pods run to an end, unlike those of a service or a Ray cluster, which come and go.
    pub finite: bool,
    /// The pods that its quota covers.
    pub size: i64,
    /// The fewest pods that it can do with, if that is stated.
    pub min_pods: Option<i64>,
    /// How often its controller has made all its pods anew.
    pub restarts: i64,
    pub shape: Shape,
    /// By pod set.
    parts: Vec<Option<Part>>,
    pub counts: Counts,
    has_finished_work: bool,
}

/// The pods that should run or have finished, and how many of those do.
#[derive(Clone, Copy, Default)]
pub(super) struct Headcount {
    pub expected: i64,
    pub well: i64,
    /// The pods that are well or pending.
    pub existing: i64,
}

impl Headcount {
    pub fn new(expected: i64, well: i64, pending: i64) -> Self {
        Self { expected, well: well.min(expected), existing: well.saturating_add(pending).min(expected) }
    }

    pub fn is_short(self) -> bool {
        self.well < self.expected
    }

    pub fn all_exist(self) -> bool {
        self.existing >= self.expected
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            expected: self.expected.saturating_add(other.expected),
            well: self.well.saturating_add(other.well),
            existing: self.existing.saturating_add(other.existing),
        }
    }
}

pub(crate) fn components<'a>(seen: &Observation<'a>) -> Vec<Component<'a>> {
    let statuses = &seen.appwrapper.status.component_status;
    let mut all =
        Vec::from_iter(statuses.iter().enumerate().map(|(index, status)| Component::new(seen, index, status)));
    let ranked = all.iter().zip(statuses).filter(|(it, status)| it.rigid_role == Role::Gang && !status.has_succeeded());
    // A gang of one has nobody who waits for it.
    if ranked.map(|(it, _)| it.due()).fold(0, i64::saturating_add) <= 1 {
        for component in all.iter_mut().filter(|it| it.role == Role::Gang && !it.is_strict) {
            component.role = Role::Lone;
        }
    }
    all
}

impl<'a> Component<'a> {
    fn new(seen: &Observation<'a>, index: usize, status: &ComponentStatus) -> Self {
        let (appwrapper, profile) = (seen.appwrapper, seen.kinds.get(&status.api_version, &status.kind));
        let own =
            ComponentPolicy::new(appwrapper.spec.components.get(index).map_or(&Strings::new(), |it| &it.annotations));
        let lifetime = lifetime_of(appwrapper, index, seen.kinds);
        let is_own = |it: &Object| match &it.controller {
            Some(uid) => *uid == appwrapper.metadata.uid,
            None => lifetime == Lifetime::Retained && it.appwrapper == appwrapper.metadata.key(),
        };
        let object = seen.objects.iter().find(|it| it.is(status) && is_own(it));
        let (counts, size) = (seen.pods.count(|component| component == Some(index)), status.expected_pods());
        // A pod's finished work must be stored even if its component has gone before it.
        let as_submitted = || {
            let component = appwrapper.spec.components.get(index).filter(|_| counts.succeeded > 0)?;
            Some(Shape::of(&component.template.parse().ok()?, profile?))
        };
        let shape = object.map(|object| object.shape.clone()).or_else(as_submitted).unwrap_or_default();
        let never_ends = profile.is_some_and(|kind| kind.never_ends);
        let is_finite = !never_ends && profile.is_none_or(|kind| kind.leftover_pods != LeftoverPods::RemoveComponent);
        let (chosen, min_pods) =
            (own.on_pod_failure.unwrap_or(seen.policy.on_pod_failure), own.min_pods.or(shape.min_pods));
        let rigid_role = match chosen {
            _ if own.auxiliary => Role::Auxiliary,
            OnPodFailure::Reset => Role::Gang,
            // Nothing would replace a bare Pod.
            OnPodFailure::Replace if !status.is_pod() => Role::Independent,
            _ if shape.has_independent_pods => Role::Independent,
            _ if never_ends => Role::Service,
            _ if shape.has_no_ranks || !is_finite => Role::Lone,
            _ => Role::Gang,
        };
        let is_strict = chosen == OnPodFailure::Reset;
        let may_be_elastic = !is_strict && !matches!(rigid_role, Role::Auxiliary | Role::Independent);
        let part_of = |set: &PodSet| shape.parts.iter().find(|(path, _)| *path == set.path).map(|(_, part)| *part);
        let own_pods =
            seen.pods.iter().take_while(|_| shape.restart_limit > 0).filter(|pod| pod.component == Some(index));
        Self {
            role: if may_be_elastic && min_pods.is_some_and(|minimum| minimum < size) {
                Role::Elastic
            } else {
                rigid_role
            },
            finite: !own.auxiliary && is_finite,
            restarts: own_pods.map(|pod| pod.generation).fold(shape.restarts, i64::max).min(shape.restart_limit),
            parts: status.pod_sets.iter().map(part_of).collect(),
            counts,
            lifetime,
            is_spares: own.spare,
            has_finished_work: !status.finished.is_empty(),
            object,
            rigid_role,
            is_strict,
            size,
            min_pods,
            shape,
        }
    }

    pub(super) fn role_in(&self, slot: Slot, is_short: bool) -> Role {
        let only = (self.parts.len() == 1).then_some(0);
        let part = slot.pod_set.or(only).and_then(|set| *self.parts.get(usize::from(set))?);
        // With a master there, the first worker is one like any other.
        let is_first_head = slot.index == Some(0) && !self.parts.contains(&Some(Part::Head));
        match (self.role, part) {
            (Role::Gang, Some(Part::Launcher)) if !self.is_strict => Role::Lone,
            (Role::Elastic, Some(Part::Head)) => self.rigid_role,
            (Role::Elastic, Some(Part::FirstIsHead)) if is_first_head => self.rigid_role,
            (Role::Elastic, _) if is_short => self.rigid_role,
            (role, _) => role,
        }
    }

    pub fn outlives_attempts(&self) -> bool {
        self.lifetime != Lifetime::Attempt
    }

    /// Its pods may need those of other components, even if it has only one.
    pub(super) fn has_ranks(&self) -> bool {
        self.rigid_role == Role::Gang
    }

    /// The pods that run do work that no missing one holds up.
    pub(super) fn works_in_part(&self) -> bool {
        self.role == Role::Independent && self.min_pods.is_none() && self.counts.running > 0
    }

    /// The component is a gang whose controller has no reason to make or remove a pod once all have run.
    pub(super) fn keeps_its_pods(&self, now: Time) -> bool {
        let Shape { stages, restart_limit, has_no_ranks, parts, .. } = &self.shape;
        let is_plain = *stages == Stages::None
            && *restart_limit == 0
            && !has_no_ranks
            && parts.is_empty()
            && self.min_pods.is_none();
        let is_at_work = self.object.is_some_and(|it| it.outcome == Outcome::Open) && self.succeeded() == 0;
        self.role == Role::Gang && self.finite && is_plain && is_at_work && !self.is_overdue(now)
    }

    /// The component's own deadline has passed, at which its controller deletes its pods before it says why.
    pub(super) fn is_overdue(&self, now: Time) -> bool {
        self.object.zip(self.shape.deadline).is_some_and(|(it, seconds)| (now - it.created).num_seconds() >= seconds)
    }

    /// Pods that have been collected count too.
    pub fn succeeded(&self) -> i64 {
        (self.counts.succeeded - self.shape.earlier_waves).max(self.shape.succeeded)
    }

    /// The pods whose turn has come.
    pub fn due(&self) -> i64 {
        let Counts { pending, running, ready, succeeded, .. } = self.counts;
        let due = match self.shape.stages {
            Stages::OneByOne => ready + succeeded + 1,
            Stages::After(first) if ready + succeeded < first => first,
            Stages::Named { waiting, .. } => self.size - waiting,
            Stages::After(_) | Stages::None => self.size,
        };
        due.max(pending + running).min(self.size)
    }

    /// What is at work now, if it starts in stages.
    pub fn stage(&self) -> Option<String> {
        match &self.shape.stages {
            Stages::None => None,
            Stages::Named { current, .. } => Some(current.clone()),
            _ if self.due() == self.size => Some("all pods".into()),
            _ => Some(format!("the first {} of {} pods", self.due(), self.size)),
        }
    }

    pub(super) fn headcount(&self, was_ready: bool) -> Headcount {
        let (counts, needed) = (self.counts, self.due().min(self.min_pods.unwrap_or(self.size)));
        let ended = self.succeeded() + self.shape.failed;
        let sweeps = self.role == Role::Independent && self.finite;
        if !(was_ready || self.has_finished_work) || !(sweeps || self.shape.total > Some(self.size)) {
            return Headcount::new(needed, (counts.running + ended).max(self.shape.well), counts.pending);
        }
        // Finished pods do not stand in for the work that is left, and one pod is enough to carry a sweep on.
        let left = (self.shape.total.unwrap_or(self.due()) - ended).max(0);
        let needed = if was_ready && sweeps && self.min_pods.is_none() { needed.min(1) } else { needed };
        Headcount::new(needed.min(left), counts.running, counts.pending)
    }
}

#[cfg(test)]
mod tests;
