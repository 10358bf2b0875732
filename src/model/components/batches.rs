//! The completions that Jobs count, and what of them a later attempt is spared.

use std::ops::Range;

use serde_json::{Value, json};

use super::kinds::holds;
use super::pod_sets::{self, Extent, MOST_POD_SETS};
use crate::api::indexes::Indexes;
use crate::api::status::ComponentStatus;
use crate::api::{Time, path};
use crate::config::profile::Profile;
use crate::model::pods::pod::Slot;
use crate::util::json::{items, text};

/// Stored indexes are read as 32-bit numbers.
const MOST_COMPLETIONS: i64 = u32::MAX as i64;

/// The Jobs of one pod set: a Job itself, or one of a JobSet's replicated jobs.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Batch {
    pub path: String,
    /// The replicated job's name. A Job itself has none.
    pub name: Option<String>,
    jobs: i64,
    /// Each Job runs so many pods at once, until it has so many completions.
    parallelism: i64,
    completions: i64,
    pub is_indexed: bool,
    /// Each completion is work of its own, whatever becomes of the others.
    pub is_sweep: bool,
    /// Another batch starts only when this one is complete.
    pub is_stage: bool,
    /// The names of the stages that it waits for.
    pub after: Vec<String>,
}

pub(crate) fn batches(resource: &Value, profile: &Profile) -> Vec<Batch> {
    let mut extents = pod_sets::extents(resource, profile).take(MOST_POD_SETS);
    let mut all = Vec::new();
    if let Some(groups) = &profile.groups {
        let specs = path::find(resource, &groups.path).map_or(&[][..], items);
        all.extend(specs.iter().zip(extents).map(|(spec, extent)| Batch::of_group(spec, extent)));
    } else if let Some(work) = profile.work.as_ref().filter(|work| work.indexes.is_some()) {
        // A Job with no total is done once any pod succeeds.
        let extent = extents.next().filter(|_| path::find(resource, &work.total).is_some());
        all.extend(extent.map(|extent| Batch {
            is_indexed: profile.ranked_when.iter().all(|report| holds(report, resource)),
            is_sweep: profile.independent_pods.iter().any(|report| holds(report, resource)),
            ..Batch::new(extent, 1)
        }));
    }
    let stages = Vec::from_iter(all.iter().flat_map(|batch| batch.after.clone()));
    for batch in &mut all {
        batch.is_stage = batch.name.as_ref().is_some_and(|name| stages.contains(name));
    }
    // A Job of one completion succeeds with it, so there is nothing to hand on.
    all.retain(|batch| (if batch.name.is_some() { 1 } else { 2 }..MOST_COMPLETIONS).contains(&batch.total()));
    all
}

impl Batch {
    fn new(Extent { path, count, later_waves, .. }: Extent, jobs: i64) -> Self {
        Self {
            parallelism: count / jobs.max(1),
            completions: count.saturating_add(later_waves) / jobs.max(1),
            is_indexed: true,
            is_sweep: later_waves > 0,
            is_stage: false,
            after: Vec::new(),
            name: None,
            path,
            jobs,
        }
    }

    fn of_group(spec: &Value, extent: Extent) -> Self {
        let (job, batch) = (&spec["template"]["spec"], Self::new(extent, spec["replicas"].as_i64().unwrap_or(1)));
        let stages = items(&spec["dependsOn"]).iter().filter(|wanted| wanted["status"] == "Complete");
        Self {
            name: Some(text(&spec["name"]).into()),
            is_indexed: job["completionMode"] != "NonIndexed",
            is_sweep: batch.is_sweep || !job["backoffLimitPerIndex"].is_null(),
            after: stages.map(|wanted| text(&wanted["name"]).into()).collect(),
            ..batch
        }
    }

    pub fn total(&self) -> i64 {
        self.jobs.saturating_mul(self.completions)
    }

    /// The completion that a pod in this slot works on.
    pub fn index_of(&self, slot: Slot) -> Option<i64> {
        let (job, index) = (i64::from(slot.job), i64::from(slot.index?));
        (self.is_indexed && job < self.jobs && index < self.completions).then(|| job * self.completions + index)
    }

    /// The completions that stand for so many successes of a Job that is not Indexed.
    pub fn first_of(&self, job: u32, count: i64) -> Range<i64> {
        let start = i64::from(job).min(self.jobs) * self.completions;
        start..(start + count.min(self.completions)).min(self.total())
    }

    pub fn is_whole(&self, status: &ComponentStatus) -> bool {
        status.finished_in(&self.path).is_some_and(|finished| finished.count() >= self.total())
    }

    /// The finished work that no attempt repeats. A stage's ranks need each other until the last of them has finished.
    pub fn kept<'a>(&self, status: &'a ComponentStatus) -> Option<&'a Indexes> {
        status.finished_in(&self.path).filter(|_| self.is_sweep || !self.is_stage || self.is_whole(status))
    }

    /// For each Job that has some, its number and the work that is kept of it.
    fn kept_by_job(&self, status: &ComponentStatus) -> impl Iterator<Item = (i64, Indexes)> {
        let of_job = |kept: &Indexes, job| (job, kept.within(job * self.completions..(job + 1) * self.completions));
        let each = self.kept(status).into_iter().flat_map(move |kept| (0..self.jobs).map(move |job| of_job(kept, job)));
        each.filter(|(_, indexes)| indexes.count() > 0)
    }

    /// By the name of each new Job, the status from which it goes on where the last attempt's left off.
    pub fn handover(&self, status: &ComponentStatus, now: Time) -> Vec<(String, Value)> {
        let each = self.kept_by_job(status).map(|(job, indexes)| {
            let suffix = self.name.as_ref().map(|name| format!("-{name}-{job}")).unwrap_or_default();
            let mut handed = json!({"succeeded": indexes.count()});
            if self.is_indexed {
                handed["completedIndexes"] = json!(indexes);
            }
            // The API server refuses to call a Job complete that has never started.
            if indexes.count() >= self.completions {
                handed["startTime"] = now.to_rfc3339_opts(chrono::SecondsFormat::Secs, true).into();
            }
            (format!("{}{suffix}", status.name), handed)
        });
        each.collect()
    }

    /// The pods that it will never need at once again.
    pub fn spare_pods(&self, status: &ComponentStatus) -> i64 {
        self.kept_by_job(status).map(|(_, it)| (self.parallelism - (self.completions - it.count())).max(0)).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::status::FinishedWork;
    use crate::model::components::kinds::Kinds;

    fn job(parallelism: i64, completions: i64) -> Value {
        json!({"parallelism": parallelism, "completions": completions, "template": {"spec": {"containers": []}}})
    }

    /// The handover and the spare pods of the first batch.
    fn outcome(resource: &Value, finished: &str) -> Value {
        let batch = batches(resource, Kinds::new(&[]).of(resource).unwrap()).remove(0);
        let finished = vec![FinishedWork { path: batch.path.clone(), indexes: finished.to_owned().into() }];
        let status = ComponentStatus { name: "a".into(), finished, ..ComponentStatus::default() };
        let handed = batch.handover(&status, Time::UNIX_EPOCH).into_iter();
        json!([
            Value::from_iter(handed.map(|(name, it)| json!([name, it["succeeded"], it["completedIndexes"]]))),
            batch.spare_pods(&status)
        ])
    }

    #[test]
    fn each_job_is_handed_its_own_share_and_frees_the_pods_that_it_no_longer_needs() {
        let plain = json!({"apiVersion": "batch/v1", "kind": "Job", "spec": job(4, 10)});
        let mut indexed = plain.clone();
        indexed["spec"]["completionMode"] = "Indexed".into();
        let stages = |first: Value| {
            let after = json!([{"name": "first", "status": "Complete"}]);
            let jobs = json!([
                {"name": "first", "replicas": 2, "template": {"spec": first}},
                {"name": "second", "dependsOn": after, "template": {"spec": job(1, 1)}},
            ]);
            json!({"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "spec": {"replicatedJobs": jobs}})
        };
        let cases = [
            (indexed.clone(), "0-2,5", json!([[["a", 4, "0-2,5"]], 0])),
            (indexed, "0-8", json!([[["a", 9, "0-8"]], 3])),
            (plain, "0-6", json!([[["a", 7, null]], 1])),
            (stages(job(2, 2)), "0-2", json!([[], 0])),
            (stages(job(2, 2)), "0-3", json!([[["a-first-0", 2, "0-1"], ["a-first-1", 2, "0-1"]], 4])),
            (stages(job(2, 3)), "4-5", json!([[["a-first-1", 2, "1-2"]], 1])),
        ];
        for (resource, finished, expected) in cases {
            assert_eq!(outcome(&resource, finished), expected, "{finished}");
        }
    }
}
