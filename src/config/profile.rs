//! A kind's profile: where its pods are, and how it reports its end. Built-in and configured kinds share this form.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::{Strings, path};

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Profile {
    /// The kind's group and version.
    pub api_version: String,
    /// A profile replaces a built-in one of the same kind.
    pub kind: String,
    /// Where its pod templates are. Without any, the kind makes no pods.
    #[serde(default)]
    pub pod_sets: Vec<PodSetRule>,
    /// Any one of these means success. With none, success is every expected pod having succeeded.
    #[serde(default)]
    pub succeeded: Vec<Report>,
    /// Any one of these means failure.
    #[serde(default)]
    pub failed: Vec<Report>,
    /// Any one of these means a failure by a rule of the user's own, which is not retried.
    #[serde(default)]
    pub do_not_retry: Vec<Report>,
    /// Where a template has rules that could lead to `doNotRetry`. Rules that only ignore do not count.
    #[serde(default)]
    pub failure_rules_path: Option<String>,
    /// Any one of these means that its pods do not need each other.
    #[serde(default)]
    pub independent_pods: Vec<Report>,
    /// Its pods are ranks that need each other only while this holds. Without it they always are.
    #[serde(default)]
    pub ranked_when: Option<Report>,
    /// Where a template gives the seconds after which its controller stops it.
    #[serde(default)]
    pub deadline_path: Option<String>,
    /// Its controller answers a failure by making all its pods anew, as JobSet's does, and goes first.
    #[serde(default)]
    pub own_restarts: Option<OwnRestarts>,
    /// Where it counts its units of work, each of which is one pod's.
    #[serde(default)]
    pub work: Option<Work>,
    /// Some pods are created only once others are ready.
    #[serde(default)]
    pub start_order: Option<StartOrder>,
    /// Each pod set is a stage that may wait for others, in the form that JobSet gives them.
    #[serde(default)]
    pub groups: Option<Groups>,
    /// Where a template states the fewest pods that it can do with, of all its pod sets together.
    #[serde(default)]
    pub min_pods_path: Option<String>,
    /// Where a template can say that it must not start. That field is left out.
    #[serde(default)]
    pub suspend_path: Option<String>,
    /// The default [lifetime](../kept.md#data) of a kind without pods.
    #[serde(default)]
    pub lifetime: Lifetime,
    /// The most characters that its name may have, for what its controller names after it.
    #[serde(default)]
    pub longest_name: Option<usize>,
    /// Its controller gives its pods a scheduler, so the setting `schedulerName` must not reach them.
    #[serde(default)]
    pub has_own_scheduler: bool,
    /// A service: it has no work to finish, and succeeds only if one of `succeeded` holds.
    #[serde(default)]
    pub never_ends: bool,
    /// What becomes of pods that outlast success: `wait` for the completion grace, `removePods` or `removeComponent`.
    #[serde(default)]
    pub leftover_pods: LeftoverPods,
    /// Where a template lets the controller stop the remaining pods at success. If that is given and a template lacks
    /// it, a pod's deletion is never taken for such a clean-up.
    #[serde(default)]
    pub cleanup_path: Option<String>,
    /// Where the kind asks to be deleted some seconds after its end. The operator takes that over.
    #[serde(default)]
    pub ttl_path: Option<String>,
    /// Any one of these means that its controller is making all its pods anew, which takes as long as a start.
    #[serde(default)]
    pub restarting: Vec<Report>,
    /// JSON merge patches for the resource as it is created.
    #[serde(default)]
    pub overrides: Vec<Override>,
    /// Kueue reads it before admission, so it is created while the AppWrapper is still queued.
    #[serde(default)]
    pub needed_in_queue: bool,
    /// Its pods are those of the Kubeflow runtime that it names, whose JobSet spec is put at `template.resolved`.
    #[serde(default)]
    pub training_runtime: bool,
    /// Its pod template has no metadata, and its pods get the resource's own labels and annotations.
    #[serde(default)]
    pub pods_inherit_metadata: bool,
    /// Code completes its pod templates at submission.
    #[serde(default, skip_serializing)]
    #[schemars(skip)]
    pub completed_as: Option<Family>,
    /// Kueue's own integration infers this kind's pod sets too.
    #[serde(default, skip_serializing)]
    #[schemars(skip)]
    pub known_to_kueue: bool,
    /// The inferred pod sets replace any that are declared.
    #[serde(default, skip_serializing)]
    #[schemars(skip)]
    pub replaces_declared_pod_sets: bool,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
pub(crate) enum Family {
    Ray,
    Spark,
}

/// A JSON merge patch for the resource as it is created.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub(crate) struct Override {
    /// The patch applies only while this holds.
    #[serde(default)]
    pub when: Option<Report>,
    /// The patch.
    pub merge: serde_json::Map<String, Value>,
}

/// One pod set, or with `[*]` in its paths one for each item of that list. It is skipped where `path` leads nowhere.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PodSetRule {
    /// A pod template. With `[*]`, there is one pod set for each item of that list. A path that leads nowhere is
    /// skipped.
    pub path: String,
    /// The count is the product of these.
    #[serde(default)]
    pub replicas: Vec<Factor>,
    /// Where a template states the least that the count may be.
    #[serde(default)]
    pub min_replicas: Option<String>,
    /// Where a template states the most that the count may be.
    #[serde(default)]
    pub max_replicas: Option<String>,
    /// Its pods come and go as the others want them, so the workload may have none.
    #[serde(default)]
    pub optional: bool,
    /// Its controller holds the first factor between `minReplicas` and `maxReplicas`.
    #[serde(default)]
    pub held_in_range: bool,
    /// While this holds, the first factor is the maximum, if one is stated.
    #[serde(default)]
    pub autoscaled: Option<Report>,
    /// Any one of these makes the count 0.
    #[serde(default)]
    pub none_when: Vec<Report>,
    /// While this holds, its pod starts the work on the others, and its own retries start that afresh.
    #[serde(default)]
    pub launcher: Option<Report>,
    /// While this holds, the others meet at its first pod, however few of them the workload needs.
    #[serde(default)]
    pub first_is_head: Option<Report>,
    /// Its pods are created only once this holds.
    #[serde(default)]
    pub due_when: Option<Report>,
    /// While this holds, its pods are created only once those of the other pod sets are ready.
    #[serde(default)]
    pub later_when: Option<Report>,
    /// The pod template that the controller uses where there is none. Text that is a path stands for the value there.
    #[serde(default)]
    pub default: Option<Value>,
    /// The entry applies only if there is something at this path.
    #[serde(default)]
    pub if_present: Option<String>,
    /// The entry applies only if there is nothing at this path.
    #[serde(default)]
    pub if_absent: Option<String>,
    /// The label that gives a pod's index, which Kueue's topology-aware scheduling also ranks by.
    #[serde(default)]
    pub pod_index_label: Option<String>,
    /// While this holds, `podIndexLabel` counts from 1.
    #[serde(default)]
    pub indexed_from_one: Option<Report>,
    /// The label that gives a pod's sub-group. With this, the first factor is the number of sub-groups.
    #[serde(default)]
    pub sub_group_index_label: Option<String>,
}

/// The number at `path`.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Factor {
    /// Where the number is.
    pub path: String,
    /// The number where there is none; 1 unless given.
    #[serde(default)]
    pub default: Option<u32>,
    /// Where a number is that caps it.
    #[serde(default)]
    pub at_most: Option<String>,
    /// So many are then taken off.
    #[serde(default)]
    pub minus: u32,
}

/// Holds when all that it names does.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default)]
pub(crate) struct Report {
    /// The condition of this type is true.
    pub condition: Option<String>,
    /// The condition, or else the status, has one of these reasons.
    pub reasons: Vec<String>,
    /// The message of the condition, or else of the status, contains this.
    pub message: Option<String>,
    /// The message is at this path, and not where most kinds have theirs.
    #[serde(rename = "messagePath")]
    pub message_path: Option<String>,
    /// Each of these paths has its value.
    pub fields: Strings,
    /// There is something at this path.
    pub present: Option<String>,
    /// There is nothing at this path.
    pub absent: Option<String>,
    /// The number at the first path is above that at the second, which is 1 if absent.
    pub exceeds: Option<[String; 2]>,
}

/// Its controller answers a failure by making all its pods anew, as JobSet's does.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub(crate) struct OwnRestarts {
    /// Where a template limits the restarts.
    pub limit: String,
    /// Where its status counts them. Without this, only the new pods show a restart.
    #[serde(default)]
    pub count: Option<String>,
}

/// Where a resource counts its units of work, each of which is one pod's.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Work {
    /// Where a template says how many there are.
    pub total: String,
    /// Where its status counts those that are done.
    pub succeeded: String,
    /// Where it gives those that will not be tried again, as a number or as indexes like "1,3-5".
    #[serde(default)]
    pub failed: Option<String>,
    /// Where a Job lists its finished indexes. The next attempt's Job is handed them, so no other kind has this.
    #[serde(default, skip_serializing)]
    #[schemars(skip)]
    pub indexes: Option<String>,
}

/// Some pods are created only once others are ready.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default)]
pub(crate) struct StartOrder {
    /// The order applies only while this holds.
    pub when: Option<Report>,
    /// The order does not apply while this holds.
    pub unless: Option<Report>,
    /// So many come before all the rest. Without it, they come one by one.
    pub first: Option<Factor>,
}

/// Each pod set is a named list of jobs that may wait for others, in the form that JobSet gives them.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Groups {
    /// Where the items are, with `name`, `replicas` and `dependsOn`, one for each pod set.
    pub path: String,
    /// Where its status has items with `name`, and the number of jobs that are `ready`, `succeeded` and `failed`.
    pub status_path: String,
    /// While this holds, each waits for the one before it to be ready.
    #[serde(default)]
    pub in_order: Option<Report>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Lifetime {
    #[default]
    Attempt,
    /// The component is created once, and goes only with the AppWrapper.
    AppWrapper,
    /// The component stays after the AppWrapper too, and a later one of the same name takes it up.
    Retained,
}

impl FromStr for Lifetime {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde_json::Value::from(text)).or(Err("attempt, appwrapper or retained"))
    }
}

/// What becomes of pods that are still live once the workload has succeeded.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum LeftoverPods {
    /// They get the completion grace to end by themselves.
    #[default]
    Wait,
    RemovePods,
    /// Its controller would replace them.
    RemoveComponent,
}

impl Report {
    fn paths(&self) -> impl Iterator<Item = &String> {
        self.fields.keys().chain(&self.present).chain(&self.absent).chain(self.exceeds.iter().flatten())
    }
}

impl Profile {
    pub fn validate(&self) -> Result<(), String> {
        let of_order = self.start_order.iter().flat_map(|order| order.when.iter().chain(&order.unless));
        let lists = [&self.succeeded, &self.failed, &self.do_not_retry, &self.independent_pods, &self.restarting];
        let in_order = self.groups.iter().flat_map(|groups| &groups.in_order);
        let of_rules = self.pod_sets.iter().flat_map(|rule| {
            let tests = [&rule.autoscaled, &rule.due_when, &rule.indexed_from_one, &rule.launcher, &rule.first_is_head];
            tests.into_iter().flatten().chain(&rule.none_when).chain(&rule.later_when)
        });
        let others = of_order
            .chain(in_order)
            .chain(&self.ranked_when)
            .chain(of_rules)
            .chain(self.overrides.iter().flat_map(|it| &it.when));
        let reports: Vec<&Report> = lists.into_iter().flatten().chain(others).collect();
        if reports.iter().any(|report| report.condition.is_none() && report.paths().next().is_none()) {
            return Err(
                "a test, such as an entry of succeeded, needs a condition or fields, or present or exceeds".into()
            );
        }
        if self.lifetime != Lifetime::Attempt && !self.pod_sets.is_empty() {
            return Err("a kind with podSets cannot outlive an attempt, as no quota would cover it".into());
        }
        if self.needed_in_queue && self.lifetime != Lifetime::AppWrapper {
            return Err("neededInQueue needs the lifetime appwrapper".into());
        }
        let first = self.start_order.iter().flat_map(|order| &order.first);
        let factors = self.pod_sets.iter().flat_map(|rule| &rule.replicas).chain(first);
        let of_factors = factors.flat_map(|factor| factor.at_most.iter().chain([&factor.path]));
        let of_rules = self.pod_sets.iter().flat_map(|rule| {
            let optional = [&rule.if_present, &rule.if_absent, &rule.min_replicas, &rule.max_replicas];
            optional.into_iter().flatten().chain([&rule.path])
        });
        let of_kind = [
            &self.ttl_path,
            &self.cleanup_path,
            &self.failure_rules_path,
            &self.min_pods_path,
            &self.suspend_path,
            &self.deadline_path,
        ];
        let of_restarts = self.own_restarts.iter().flat_map(|own| own.count.iter().chain([&own.limit]));
        let of_work = self.work.iter().flat_map(|work| work.failed.iter().chain([&work.total, &work.succeeded]));
        let of_groups = self.groups.iter().flat_map(|groups| [&groups.path, &groups.status_path]);
        let of_reports = reports.into_iter().flat_map(Report::paths);
        let optional = of_kind.into_iter().flatten().chain(of_work).chain(of_groups).chain(of_restarts);
        for written in of_rules.chain(of_factors).chain(of_reports).chain(optional) {
            path::pointer(&written.replacen("[*]", "[0]", 1)).map_err(|form| format!("{written:?}: {form}"))?;
        }
        Ok(())
    }
}
