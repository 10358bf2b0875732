//! Our AdmissionChecks, and their entries in a Workload.

use std::collections::BTreeSet;
use std::sync::Arc;

use chrono::SubsecRound;
use ring::digest::{SHA256, digest};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::Time;
use crate::api::appwrapper::PodSetInfo;
use crate::api::condition::Conditions;
use crate::api::status::MESSAGE_LIMIT;
use crate::model::error::Unusable;
use crate::model::gang::fence;
use crate::model::gang::placeholder::Placeholder;
use crate::model::kueue::assignments;
use crate::model::kueue::catalog::{Catalog, Kind};
use crate::model::kueue::names::{EVICTED, FINISHED};
use crate::model::kueue::workload::{Check, CheckState, Workload};
use crate::model::patch::{Patch, add};
use crate::model::request::{Collection, Write};
use crate::util::text::{hex, one_line};

const CONTROLLER: &str = "workload.codeflare.dev/gang-capacity";

/// The status patch that an AdmissionCheck of ours lacks. Until it is active, its ClusterQueues admit nothing.
pub(crate) fn activation(check: &Value, now: Time) -> Option<Patch> {
    let mut conditions = Conditions::deserialize(&check["status"]["conditions"]).unwrap_or_default();
    if check["spec"]["controllerName"] != CONTROLLER || conditions.is_true("Active") {
        return None;
    }
    conditions.set("Active", true, "Active", "The AppWrapper operator serves this check", now);
    Some(Patch::Merge(json!({"status": {"conditions": conditions}})))
}

/// The answer for the Workload of some other kind of job. Without one it would keep its quota for ever, and never run.
pub(crate) fn pass_foreign_workload(workload: &Arc<Workload>, catalog: &Catalog, now: Time) -> Option<Write> {
    let request = Some(Request::new(workload, catalog)).filter(Request::is_live)?;
    request.answer(CheckState::Ready, "Not an AppWrapper, so no room is held for it", now)
}

/// A genuine one holds room for a Workload that has quota now. Any tenant can make a pod that looks like a placeholder.
pub(crate) fn is_genuine(placeholder: &Placeholder, of_its_owner: &[Arc<Workload>], catalog: &Catalog) -> bool {
    let mut requests = of_its_owner.iter().map(|workload| Request::new(workload, catalog)).filter(Request::is_live);
    placeholder.pod.deletion.is_none()
        && requests
            .any(|request| request.reservation() == placeholder.reservation && request.flavors() == placeholder.flavors)
}

/// A Workload, as the check sees it.
pub(crate) struct Request {
    pub workload: Arc<Workload>,
    /// The positions of our entries among its checks.
    entries: Vec<usize>,
    /// What admission adds to each pod set, or why that cannot be told.
    pub(super) additions: Result<Vec<PodSetInfo>, String>,
    /// The user that its namespace lets a pod run as, if it prescribes one.
    pub(super) user: Option<u32>,
}

impl Request {
    pub fn new(workload: &Arc<Workload>, catalog: &Catalog) -> Self {
        let checks = &workload.status.admission_checks;
        let is_ours = |index: &usize| {
            catalog
                .get(Kind::AdmissionCheck, &checks[*index].name)
                .is_some_and(|spec| spec["controllerName"] == CONTROLLER)
        };
        let entries: Vec<usize> = (0..checks.len()).filter(is_ours).collect();
        let additions = match entries.is_empty() {
            true => Ok(Vec::new()),
            false => assignments::pod_set_infos(workload, catalog)
                .map_err(|(Unusable::ForNow(problem) | Unusable::ForGood(problem))| problem),
        };
        Self { workload: workload.clone(), entries, additions, user: catalog.first_user(&workload.metadata.namespace) }
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &Check> {
        self.entries.iter().map(|index| &self.workload.status.admission_checks[*index])
    }

    /// A live Workload has quota that it will go on to use.
    pub(super) fn is_live(&self) -> bool {
        let workload = &self.workload;
        let has_ended = workload.is(EVICTED) || workload.is(FINISHED) || workload.metadata.is_deleting();
        let is_turned_away = |entry: &Check| ![CheckState::Pending, CheckState::Ready].contains(&entry.state);
        !self.entries.is_empty()
            && workload.holds_quota()
            && workload.active
            && !has_ended
            && !self.entries().any(is_turned_away)
    }

    pub(super) fn flavors(&self) -> Vec<String> {
        let assignments = self.workload.status.admission.iter().flat_map(|admission| &admission.pod_set_assignments);
        BTreeSet::from_iter(assignments.flat_map(|assignment| assignment.flavors.values()))
            .into_iter()
            .cloned()
            .collect()
    }

    /// Placeholders that were made for other flavors are of no use.
    pub(super) fn reservation(&self) -> String {
        let identity = format!("{} {}", self.workload.metadata.uid, self.flavors().join(" "));
        hex(&digest(&SHA256, identity.as_bytes()).as_ref()[..5])
    }

    /// None if our entries say that already.
    pub(super) fn answer(&self, state: CheckState, message: &str, now: Time) -> Option<Write> {
        let (workload, message) = (&self.workload, one_line(message, MESSAGE_LIMIT));
        if self.entries().all(|entry| entry.state == state && entry.message == message) {
            return None;
        }
        let tolerations = [fence::toleration(&workload.metadata.uid)];
        let updates =
            Vec::from_iter(workload.pod_sets.iter().map(|set| json!({"name": set.name, "tolerations": tolerations})));
        let mut patch = Vec::new();
        for (index, entry) in self.entries.iter().zip(self.entries()) {
            let since = entry.last_transition_time.filter(|_| entry.state == state).unwrap_or(now.trunc_subsecs(0));
            let fields = [
                ("state", json!(state)),
                ("message", json!(message)),
                ("lastTransitionTime", json!(since)),
                ("podSetUpdates", json!(updates)),
            ];
            let path = |field| format!("/status/admissionChecks/{index}/{field}");
            patch.extend(fields.map(|(field, value)| add(&path(field), value)));
        }
        Some(Write::patch_status(Collection::Workloads, &workload.metadata, Patch::Json(patch)))
    }
}
