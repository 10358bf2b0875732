//! Starting an attempt: `Suspended` and `Resuming`.

use chrono::TimeDelta;
use serde_json::Value;

use super::decide::Decision;
use super::fault::Verdict;
use super::observation::{CreateError, Creation, Gate};
use super::plan::Action;
use crate::api::condition::{Conditions, Truth};
use crate::api::status::{
    Attempt, ComponentStatus, MESSAGE_LIMIT, PODS_READY, Phase, QUOTA_RESERVED, RESOURCES_DEPLOYED, UNHEALTHY,
};
use crate::json::text;
use crate::text::one_line;
use crate::workload::pod_sets;

const CREATE_FAILED: &str = "CreateFailed";
const CREATE_RETRY: TimeDelta = TimeDelta::seconds(1);

impl Decision<'_> {
    pub(super) fn suspended(&mut self) {
        if !self.record_pod_sets() {
            return;
        }
        let is_clear = self.sweep();
        if self.must_suspend() || self.seen.gate != Gate::Open {
            self.status.phase = Phase::Suspended;
        } else if !is_clear {
            self.status.phase = Phase::Suspended;
            let waiting = "Waiting for earlier pods and resources with this AppWrapper's label to go";
            self.set(RESOURCES_DEPLOYED, false, Phase::Suspended.name(), waiting);
        } else if self.seen.appwrapper.metadata.has_finalizer(crate::api::names::FINALIZER) {
            self.begin_attempt("Suspend is false");
        } else {
            self.status = self.seen.appwrapper.status.clone();
            self.set_finalizer(true);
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
                self.end_attempt(Verdict::fatal(CREATE_FAILED, problem));
                false
            }
        }
    }

    /// Reserves quota and names every component in one write, before anything is created.
    pub(super) fn begin_attempt(&mut self, why: &str) {
        self.status.attempt = Attempt { number: self.status.attempt_number().saturating_add(1), ..Attempt::default() };
        self.status.phase = Phase::Resuming;
        let (reason, now) = (Phase::Resuming.name(), self.seen.now);
        self.set(QUOTA_RESERVED, true, reason, why);
        self.status.conditions.restart(RESOURCES_DEPLOYED, true, reason, why, now);
        self.set(PODS_READY, false, reason, why);
        self.set(UNHEALTHY, false, reason, why);
        self.components().for_each(|index| self.name_component(index));
    }

    fn metadata_of(&self, index: usize) -> (Value, Value) {
        let component = self.seen.appwrapper.spec.components.get(index);
        let mut resource = component.and_then(|component| component.template.parse().ok()).unwrap_or_default();
        (resource.get_mut("metadata").map(Value::take).unwrap_or_default(), resource)
    }

    fn name_component(&mut self, index: usize) {
        let (metadata, resource) = self.metadata_of(index);
        let status = &mut self.status.component_status[index];
        status.api_version = text(&resource["apiVersion"]).to_owned();
        status.kind = text(&resource["kind"]).to_owned();
        status.name = match (text(&metadata["name"]), text(&metadata["generateName"])) {
            ("", prefix) if !prefix.is_empty() => generated_name(prefix, self.seen.seed.wrapping_add(index as u64)),
            (name, _) => name.to_owned(),
        };
        status.conditions = Conditions::default();
        status.conditions.set(RESOURCES_DEPLOYED, Truth::Unknown, "ComponentCreationInitiated", "", self.seen.now);
    }

    pub(super) fn resuming(&mut self) {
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
        let is_deployed = |index: &usize| self.status.component_status[*index].conditions.is_true(RESOURCES_DEPLOYED);
        let lacking: Vec<usize> = self.components().filter(|index| !is_deployed(index)).collect();
        lacking.iter().for_each(|index| self.resume_naming(*index));
        self.plan.actions.push(Action::Create(lacking));
    }

    /// The Go operator names a component only as it creates it, and a generated name only afterwards.
    fn resume_naming(&mut self, index: usize) {
        let status = &self.status.component_status[index];
        let initiated =
            status.conditions.get(RESOURCES_DEPLOYED).is_some_and(|deployed| deployed.status == Truth::Unknown);
        if initiated && !status.name.is_empty() {
            return;
        }
        self.name_component(index);
        let (metadata, _) = self.metadata_of(index);
        let statuses = &self.status.component_status;
        let unclaimed = self.own_objects().find(|object| {
            let could_be_it =
                object.is_of_kind(&statuses[index]) && object.name.starts_with(text(&metadata["generateName"]));
            could_be_it && text(&metadata["name"]).is_empty() && !statuses.iter().any(|status| object.is(status))
        });
        if let Some(object) = unclaimed {
            self.status.component_status[index].name.clone_from(&object.name);
        }
    }

    fn note_creation(&mut self, creation: &Creation) {
        for index in &creation.created {
            let conditions = &mut self.status.component_status[*index].conditions;
            conditions.set(RESOURCES_DEPLOYED, true, "ComponentCreatedSuccessfully", "", self.seen.now);
        }
        let Some((index, error)) = &creation.error else {
            self.status.phase = Phase::Running;
            return self.report_first_wait();
        };
        let component = self.status.component_status[*index].to_string();
        let explain = |problem: &str| one_line(&format!("error creating {component}: {problem}"), MESSAGE_LIMIT);
        match error {
            CreateError::NameTaken if text(&self.metadata_of(*index).0["name"]).is_empty() => {
                self.name_component(*index);
                self.plan.wake = Some(self.seen.now);
            }
            CreateError::NameTaken => {
                let problem = explain("an object of that name exists and is not this AppWrapper's; rename one of them");
                self.end_attempt(Verdict::fatal(CREATE_FAILED, problem));
            }
            CreateError::Fatal(problem) => self.end_attempt(Verdict::fatal(CREATE_FAILED, explain(problem))),
            CreateError::KueueDown(problem) => drop(self.retry_creation(*index, "WaitingForKueue", &explain(problem))),
            CreateError::Transient(problem) => {
                let since = self.retry_creation(*index, "ComponentCreationErrored", &explain(problem));
                if self.reached(since + self.seen.policy.admission_grace) {
                    self.end_attempt(Verdict::fault(CREATE_FAILED, explain(problem)));
                }
            }
        }
    }

    /// Returns when this kind of error began: time in which the operator was down is not held against the job.
    fn retry_creation(&mut self, index: usize, reason: &str, message: &str) -> crate::api::Time {
        let now = self.seen.now;
        self.reached(now + CREATE_RETRY);
        if self.status.component_status[index].conditions.reason(RESOURCES_DEPLOYED) != reason {
            self.status.component_status[index].conditions.restart(
                RESOURCES_DEPLOYED,
                Truth::Unknown,
                reason,
                message,
                now,
            );
            self.set(PODS_READY, false, Phase::Resuming.name(), message);
        }
        self.status.component_status[index].conditions.since(RESOURCES_DEPLOYED).unwrap_or(now)
    }
}

/// As the API server does it. Choosing the name ourselves lets it be stored before the object exists.
fn generated_name(prefix: &str, seed: u64) -> String {
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let mut random = fastrand::Rng::with_seed(seed);
    let suffix = std::iter::repeat_with(|| char::from(ALPHABET[random.usize(..ALPHABET.len())]));
    prefix.chars().take(58).chain(suffix.take(5)).collect()
}
