//! Starting an attempt: `Suspended` and `Resuming`.

use chrono::TimeDelta;
use serde_json::Value;

use super::decision::Decision;
use super::readiness::WAITING;
use crate::api::condition::{Conditions, Truth};
use crate::api::status::{
    Attempt, ComponentStatus, MESSAGE_LIMIT, PODS_READY, Phase, QUOTA_RESERVED, RESOURCES_DEPLOYED, Remedy, UNHEALTHY,
    WAITING_FOR_LEFTOVERS,
};
use crate::decide::lifecycle::diagnosis::agents::refusal;
use crate::decide::lifecycle::diagnosis::shortage::obstructed;
use crate::decide::lifecycle::finding::Finding;
use crate::decide::lifecycle::observation::{CreateError, Creation};
use crate::decide::lifecycle::reason::Reason;
use crate::decide::plan::{Create, Gate};
use crate::model::components::obstacle::{Obstacle, ObstacleKind};
use crate::model::components::{pod_sets, prerequisites};
use crate::util::json::text;
use crate::util::text::{generated_name, one_line};

const CREATE_RETRY: TimeDelta = TimeDelta::seconds(1);
const LONGEST_CREATE_RETRY: TimeDelta = TimeDelta::seconds(30);

impl Decision<'_> {
    pub(in crate::decide::lifecycle) fn suspended(&mut self) {
        let restored = self.seen.appwrapper.restored_phase();
        if (self.seen.gate == Gate::Submitted && restored.is_none()) || !self.record_pod_sets() {
            return;
        }
        if let Some(phase) = restored {
            return self.restore(phase);
        }
        if let Some(problem) = self.seen.unusable_admission {
            return self.treat([Finding::fault(Reason::CreateFailed, problem, Remedy::Fail)]);
        }
        if self.status.finished_at.is_none() && (self.cut_short() || self.await_predecessors()) {
            return;
        }
        self.follow_final_eviction();
        if self.expire() {
            return;
        }
        let (is_clear, is_held_back) = (self.sweep(), self.must_suspend() || self.seen.gate != Gate::Open);
        if is_clear && self.status.conditions.reason(RESOURCES_DEPLOYED) == WAITING_FOR_LEFTOVERS {
            self.set(RESOURCES_DEPLOYED, false, Phase::Suspended, "");
        } else if !is_clear && (!is_held_back || self.status.attempt.number > 0) {
            self.name_leftover();
        }
        if is_held_back {
            self.enter(Phase::Suspended);
            let lacking = prerequisites::lacking(self.seen.appwrapper, self.seen.kinds);
            for &index in &lacking {
                if self.status.component_status[index].name.is_empty() {
                    self.name_component(index);
                }
            }
            self.create_while_queued(lacking);
        } else if !is_clear {
            self.enter(Phase::Suspended);
        } else if self.seen.appwrapper.metadata.has_finalizer(crate::api::names::FINALIZER) {
            self.begin_attempt("Suspend is false");
        } else {
            self.status = self.seen.appwrapper.status.clone();
            self.set_finalizer(true);
        }
    }

    fn name_leftover(&mut self) {
        let words = |kind: &str, name: &str| {
            format!("Waiting for earlier pods and resources with this AppWrapper's label to go, such as {kind} {name}")
        };
        let of_pods = self.seen.pods.iter().map(|pod| words("Pod", &pod.name));
        let all = Vec::from_iter(self.view().objects_of_attempt().map(|it| words(&it.kind, &it.name)).chain(of_pods));
        // The name stays while its pod does, so that there is no write for each pod that goes.
        let shown = all.iter().find(|it| *it == self.status.conditions.message(RESOURCES_DEPLOYED));
        if let Some(message) = shown.or(all.last()) {
            // The job side gives up the quota for a finalizer, which may never go, and not for a cache that lags.
            let is_held = self.view().objects_of_attempt().any(|it| it.deletion.is_some())
                || (self.status.attempt.number > 0
                    && self.seen.pods.iter().any(|pod| pod.is_forced_out() && !pod.held));
            let reason = if is_held { Reason::WaitingForLeftovers } else { Phase::Suspended.into() };
            self.set(RESOURCES_DEPLOYED, false, reason, message);
        }
    }

    /// Returns false, having failed the AppWrapper, if its spec cannot be used.
    fn record_pod_sets(&mut self) -> bool {
        let appwrapper = self.seen.appwrapper;
        if self.status.component_status.len() == appwrapper.spec.components.len() {
            return true;
        }
        match pod_sets::parse_all(appwrapper, self.seen.kinds) {
            Ok(components) => {
                self.status.component_status.resize(components.len(), ComponentStatus::default());
                for (status, parsed) in self.status.component_status.iter_mut().zip(components) {
                    status.pod_sets = parsed.pod_sets;
                }
                true
            }
            Err(problem) => {
                self.treat([Finding::fault(Reason::CreateFailed, &problem, Remedy::Fail)]);
                false
            }
        }
    }

    /// Reserves quota and names every component in one write, before anything is created.
    pub(super) fn begin_attempt(&mut self, why: &str) {
        let (number, is_admission) = (self.status.attempt.number.saturating_add(1), !self.status.is_active());
        self.status.started_at = self.status.first_start().or(self.stamp());
        self.status.attempt = Attempt {
            number,
            revision: self.seen.policy.revision,
            started_at: self.stamp(),
            pods_are_stamped: true,
            pods_are_held: true,
            ..Attempt::default()
        };
        self.enter(Phase::Resuming);
        let (reason, now) = (Phase::Resuming, self.seen.now);
        self.set(QUOTA_RESERVED, true, reason, why);
        self.status.conditions.restart(RESOURCES_DEPLOYED, true, reason.name(), why, now);
        self.set(PODS_READY, false, reason, why);
        self.set(UNHEALTHY, false, reason, why);
        if is_admission {
            self.set_time_limit();
        }
        self.begin_supervision();
        for index in self.view().components() {
            if !self.has_lasting_name(index) && !self.status.component_status[index].done {
                self.forget_unfinished_stages(index);
                self.name_component(index);
            }
        }
    }

    /// A lasting component keeps its name, even a generated one.
    fn has_lasting_name(&self, index: usize) -> bool {
        self.view().is_lasting(index) && !self.status.component_status[index].name.is_empty()
    }

    fn metadata_of(&self, index: usize) -> (Value, Value) {
        let mut resource = self.view().template_of(index);
        (resource.get_mut("metadata").map(Value::take).unwrap_or_default(), resource)
    }

    /// Choosing a generated name here lets it be stored before the object exists.
    fn name_component(&mut self, index: usize) {
        let (metadata, resource) = self.metadata_of(index);
        let status = &mut self.status.component_status[index];
        status.api_version = text(&resource["apiVersion"]).to_owned();
        status.kind = text(&resource["kind"]).to_owned();
        status.name = match (text(&metadata["name"]), text(&metadata["generateName"])) {
            ("", prefix) if !prefix.is_empty() => generated_name(prefix, self.seen.seed.wrapping_add(index as u64)),
            (name, _) => name.to_owned(),
        };
        self.note_initiation(index);
    }

    fn note_initiation(&mut self, index: usize) {
        let status = &mut self.status.component_status[index];
        (status.conditions, status.restarts) = (Conditions::default(), 0);
        status.conditions.set(
            RESOURCES_DEPLOYED,
            Truth::Unknown,
            Reason::ComponentCreationInitiated.name(),
            "",
            self.seen.now,
        );
    }

    pub(in crate::decide::lifecycle) fn resuming(&mut self) {
        if self.must_suspend() {
            return self.begin_suspending();
        }
        if !self.record_pod_sets() {
            return;
        }
        if let Some(creation) = self.seen.creation {
            return self.note_creation(creation);
        }
        if self.seen.gate == Gate::AwaitingRoom {
            return;
        }
        let mut lacking = Vec::new();
        for index in Vec::from_iter(self.view().components().filter(|index| !self.status.component_status[*index].done))
        {
            let is_deployed = self.status.component_status[index].conditions.is_true(RESOURCES_DEPLOYED);
            // Somebody may have deleted it between attempts. A full ResourceQuota would refuse a needless create.
            let is_kept = is_deployed && self.view().is_lasting(index);
            if is_kept {
                self.confirm();
            }
            if !is_deployed || (is_kept && self.view().object_of(index).is_none()) {
                lacking.push(index);
                self.resume_naming(index);
            }
        }
        self.plan.create = Some(Create::Components(lacking));
    }

    /// The Go operator names a component only as it creates it, and a generated name only afterwards.
    fn resume_naming(&mut self, index: usize) {
        let status = &self.status.component_status[index];
        let initiated =
            status.conditions.get(RESOURCES_DEPLOYED).is_some_and(|deployed| deployed.status == Truth::Unknown);
        if initiated && !status.name.is_empty() {
            return;
        }
        if self.has_lasting_name(index) {
            return self.note_initiation(index);
        }
        self.name_component(index);
        let (metadata, _) = self.metadata_of(index);
        let statuses = &self.status.component_status;
        let unclaimed = self.view().own_objects().find(|object| {
            let could_be_it =
                object.is_of_kind(&statuses[index]) && object.name.starts_with(text(&metadata["generateName"]));
            could_be_it && text(&metadata["name"]).is_empty() && !statuses.iter().any(|status| object.is(status))
        });
        if let Some(object) = unclaimed {
            self.status.component_status[index].name.clone_from(&object.name);
        }
    }

    fn note_creation(&mut self, creation: &Creation) {
        self.note_created(creation);
        let now = self.seen.now;
        let Some((index, error)) = &creation.error else {
            self.status.attempt.progressed_at = self.stamp();
            self.enter(Phase::Running);
            return self.set(PODS_READY, false, Reason::InsufficientPodsReady, WAITING);
        };
        let words = format!("error creating {}: {}", self.status.component_status[*index], error.words());
        let words = one_line(&words, MESSAGE_LIMIT);
        let is_refused = matches!(
            error,
            CreateError::Fatal(_) | CreateError::Obstructed(Obstacle { kind: ObstacleKind::Refused, .. })
        );
        match error {
            _ if is_refused
                && self.status.component_status[*index].is_pod()
                && let Some(it) = refusal(self.view(), &words) =>
            {
                self.treat([it])
            }
            CreateError::NameTaken if text(&self.metadata_of(*index).0["name"]).is_empty() => {
                self.name_component(*index);
                self.wake_at(now + CREATE_RETRY / 10);
            }
            CreateError::NameTaken | CreateError::Fatal(_) => {
                self.treat([Finding::fault(Reason::CreateFailed, &words, Remedy::Fail)])
            }
            CreateError::Obstructed(Obstacle { kind, .. }) => {
                let (reason, obstacle) = (Reason::from(*kind).name(), Obstacle { kind: *kind, words });
                let conditions = &mut self.status.component_status[*index].conditions;
                if conditions.reason(RESOURCES_DEPLOYED) != reason {
                    conditions.restart(RESOURCES_DEPLOYED, Truth::Unknown, reason, &obstacle.words, now);
                    self.set(PODS_READY, false, Phase::Resuming, &obstacle.words);
                    // Time in which the operator was down is not held against the job.
                    self.status.attempt.progressed_at = self.stamp();
                }
                let waited = now - self.status.attempt.progressed_at.unwrap_or(now);
                self.wake_at(now + (waited / 8).clamp(CREATE_RETRY, LONGEST_CREATE_RETRY));
                self.report_obstacle(&obstacle);
                self.treat([obstructed(self.view(), Reason::CreateFailed, &obstacle)]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::lifecycle::scene::{Scene, job};
    use crate::model::components::obstacle::ObstacleKind;
    use crate::model::pods::fixtures::{at, pod};

    fn suspended() -> Scene {
        let mut scene = Scene::new(job(1), &[]);
        scene.appwrapper.spec.suspend = true;
        scene = scene.decides(1).decides(9);
        scene.appwrapper.spec.suspend = false;
        scene
    }

    #[test]
    fn a_create_that_meets_an_obstacle_is_tried_ever_more_slowly_and_costs_no_retry() {
        // The refusal, the second of the last try, the verdict, and the time of the next.
        let cases = [
            (ObstacleKind::Permission, 11, "Resuming", Some(12)),
            (ObstacleKind::ApiServer, 9000, "Resuming", Some(9030)),
            (ObstacleKind::ApiServer, 86_410, "Requeued CreateFailed Obstructed", None),
            (ObstacleKind::Missing, 70, "Resetting CreateFailed Workload", None),
            (ObstacleKind::Refused, 20, "Failed CreateFailed Workload", None),
        ];
        for (kind, second, verdict, next) in cases {
            let error = Some((0, CreateError::Obstructed(Obstacle::new(kind, "no"))));
            let refused = Creation { error, ..Creation::default() };
            let scene = suspended().decides(10).creates(refused.clone(), 10).creates(refused, second);
            assert!(scene.verdict().starts_with(verdict), "{}", scene.verdict());
            assert!(next.is_none() || scene.plan.timers.earliest() == next.map(at), "{second}");
        }
    }

    #[test]
    fn a_pod_that_an_earlier_appwrapper_left_is_named() {
        let status = suspended().sees(pod("old")).decides(10).appwrapper.status;
        assert!(status.conditions.message(RESOURCES_DEPLOYED).ends_with("such as Pod old"), "{status:?}");
    }
}
