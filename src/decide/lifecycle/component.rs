//! What each component is, and how many of its pods should run by now.

use super::observation::Observation;
use crate::api::status::ComponentStatus;
use crate::config::pod_failure::OnPodFailure;
use crate::config::policy::ComponentPolicy;
use crate::config::profile::{LeftoverPods, Lifetime, Profile};
use crate::model::components::object::Object;
use crate::model::components::shape::{Shape, Stages};
use crate::model::pods::group::Counts;

/// Worked out once for a decision, so that a question about a pod costs no more than a look at this.
pub(crate) struct Component<'a> {
    pub object: Option<&'a Object>,
    pub auxiliary: bool,
    /// It outlives the attempts.
    pub lasting: bool,
    /// Its pods run to an end, unlike those of a service or a Ray cluster, which come and go.
    pub finite: bool,
    pub on_pod_failure: OnPodFailure,
    /// The pods that its quota covers.
    pub size: i64,
    /// Only if that is fewer.
    pub min_pods: Option<i64>,
    pub shape: Shape,
    has_stated_minimum: bool,
    counts: Counts,
}

/// The pods that should run or have finished, and how many of those do.
#[derive(Clone, Copy, Default)]
pub(super) struct Headcount {
    pub expected: i64,
    pub well: i64,
    /// Those that are well or pending.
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
    let statuses = seen.appwrapper.status.component_status.iter().enumerate();
    statuses.map(|(index, status)| Component::new(seen, index, status)).collect()
}

impl<'a> Component<'a> {
    fn new(seen: &Observation<'a>, index: usize, status: &ComponentStatus) -> Self {
        let (appwrapper, profile) = (seen.appwrapper, seen.kinds.get(&status.api_version, &status.kind));
        let own = appwrapper.spec.components.get(index).map(|spec| ComponentPolicy::new(&spec.annotations));
        let own = own.unwrap_or_else(|| ComponentPolicy::new(&Default::default()));
        let is_it = |it: &&Object| it.is(status) && it.controller.as_ref() == Some(&appwrapper.metadata.uid);
        let object = seen.objects.iter().find(is_it);
        let (shape, size) = (object.map(|object| object.shape.clone()).unwrap_or_default(), status.expected_pods());
        let is_finite = |kind: &Profile| !kind.never_ends && kind.leftover_pods != LeftoverPods::RemoveComponent;
        let lifetime = own.lifetime.or(profile.map(|profile| profile.lifetime));
        Self {
            object,
            auxiliary: own.auxiliary,
            lasting: lifetime == Some(Lifetime::AppWrapper) && status.pod_sets.is_empty() && !status.is_pod(),
            finite: !own.auxiliary && profile.is_none_or(is_finite),
            on_pod_failure: match own.on_pod_failure.unwrap_or(seen.policy.on_pod_failure) {
                // Nothing would replace it.
                OnPodFailure::Replace if status.is_pod() => OnPodFailure::Auto,
                OnPodFailure::Auto if shape.has_independent_pods => OnPodFailure::Replace,
                chosen => chosen,
            },
            size,
            min_pods: own.min_pods.or(shape.min_pods).filter(|minimum| *minimum < size),
            has_stated_minimum: own.min_pods.or(shape.min_pods).is_some(),
            shape,
            counts: seen.pods.count(|component| component == Some(index)),
        }
    }

    pub fn replaces_pods(&self) -> bool {
        self.on_pod_failure == OnPodFailure::Replace
    }

    /// Its pods that have succeeded, collected ones included.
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
        let sweeps = self.replaces_pods() && self.finite;
        if !was_ready || !(sweeps || self.shape.total > Some(self.size)) {
            return Headcount::new(needed, (counts.running + ended).max(self.shape.well), counts.pending);
        }
        // Finished pods do not stand in for the work that is left, and one pod is enough to carry a sweep on.
        let left = (self.shape.total.unwrap_or(self.due()) - ended).max(0);
        let needed = if sweeps && !self.has_stated_minimum { needed.min(1) } else { needed };
        Headcount::new(needed.min(left), counts.running, counts.pending)
    }
}

#[cfg(test)]
mod tests;
