//! What a deployed resource says of the pods that it needs, and of how far its work has come.
//!
//! The shape is read when the resource changes, so that no decision has to parse a template for it.

use serde_json::Value;

use super::batches::{Batch, batches};
use super::kinds::holds;
use super::pod_sets::{self, Extent, MOST_POD_SETS};
use crate::api::indexes::Indexes;
use crate::api::path;
use crate::api::pod_set::PodSet;
use crate::api::status::ComponentStatus;
use crate::config::profile::{Groups, Profile, Report};
use crate::util::json::{items, text};
use crate::util::text::one_line;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Shape {
    pub has_independent_pods: bool,
    /// Its pods have no indexes, or do not all run at once, so they cannot be ranks that need each other.
    pub has_no_ranks: bool,
    /// The pod sets that differ from the rest in what their loss means, by path.
    pub parts: Vec<(String, Part)>,
    /// Its controller has written no status yet.
    pub is_unreached: bool,
    /// The seconds after which its controller stops it.
    pub deadline: Option<i64>,
    /// How often its controller has made all its pods anew, and how often it may.
    pub restarts: i64,
    pub restart_limit: i64,
    /// The resource has rules by which a pod's failure may be final.
    pub has_failure_rules: bool,
    /// The resource has failed by a rule of the user's own.
    pub forbids_retry: bool,
    /// Its controller is making all its pods anew.
    pub is_restarting: bool,
    /// The fewest pods that it can do with, if that is fewer than all.
    pub min_pods: Option<i64>,
    /// Its units of work, if it says.
    pub total: Option<i64>,
    /// Pods that it has counted as finished. They may have been collected since.
    pub succeeded: i64,
    /// Units of work that it has given up.
    pub failed: i64,
    /// Pods that it has counted as ready or finished.
    pub well: i64,
    /// Finished pods beyond the size of their pod set.
    pub earlier_waves: i64,
    pub stages: Stages,
    pub batches: Vec<Batch>,
    /// The indexes that it has counted as finished.
    pub finished: Indexes,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Part {
    Launcher,
    /// All its pods are needed, although the resource can do without some of another pod set.
    Head,
    /// The same holds for its first pod alone.
    FirstIsHead,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Stages {
    #[default]
    None,
    /// Each pod waits for those before it to be ready.
    OneByOne,
    /// The rest wait for so many to be ready.
    After(i64),
    /// So many pods wait, and the groups of these names are at work.
    Named { waiting: i64, current: String },
}

impl Shape {
    pub fn of(resource: &Value, profile: &Profile) -> Self {
        let is_true = |report: &Report| holds(report, resource);
        let find = |at: &String| path::find(resource, at);
        let number = |at: &String| find(at).and_then(count_of);
        let extents: Vec<Extent> = pod_sets::extents(resource, profile).take(MOST_POD_SETS).collect();
        let sum = |part: fn(&Extent) -> i64| extents.iter().map(part).fold(0, i64::saturating_add);
        let minimum = profile.min_pods_path.as_ref().and_then(number).unwrap_or(sum(|extent| extent.minimum));
        let waiting = sum(|extent| if extent.is_due == Some(false) { extent.count } else { 0 });
        let order = profile.start_order.as_ref();
        let order = order.filter(|order| order.when.iter().all(is_true) && !order.unless.iter().any(is_true));
        let (work, own_restarts) = (profile.work.as_ref(), profile.own_restarts.as_ref());
        let is_unranked = !profile.ranked_when.iter().all(is_true);
        let deadline_of = |index| number(&profile.deadline_path.as_ref()?.replacen("[*]", &format!("[{index}]"), 1));
        let has_elastic_set = extents.iter().any(|extent| extent.minimum < extent.count);
        let part_of = |extent: &Extent| {
            let part = match has_elastic_set {
                _ if extent.is_launcher => Part::Launcher,
                true if extent.minimum == extent.count => Part::Head,
                true if extent.first_is_head => Part::FirstIsHead,
                _ => return None,
            };
            Some((extent.path.clone(), part))
        };
        let only_ignore =
            |rules: &Value| rules.is_array() && items(rules).iter().all(|rule| rule["action"] == "Ignore");
        let mut shape = Self {
            has_independent_pods: profile.independent_pods.iter().any(is_true)
                || (is_unranked && sum(|extent| extent.count) > 1),
            has_no_ranks: is_unranked || sum(|extent| extent.later_waves) > 0,
            parts: extents.iter().filter_map(part_of).collect(),
            is_unreached: resource["status"].as_object().is_none_or(serde_json::Map::is_empty),
            deadline: (0..extents.len()).filter_map(deadline_of).min(),
            restarts: own_restarts.and_then(|own| number(own.count.as_ref()?)).unwrap_or(0),
            restart_limit: own_restarts.and_then(|own| number(&own.limit)).unwrap_or(0),
            has_failure_rules: profile.failure_rules_path.as_ref().and_then(find).is_some_and(|it| !only_ignore(it)),
            batches: batches(resource, profile),
            finished: work.and_then(|work| find(work.indexes.as_ref()?)).map(indexes_in).unwrap_or_default(),
            forbids_retry: profile.do_not_retry.iter().any(is_true),
            min_pods: (minimum < sum(|extent| extent.count)).then_some((minimum - waiting).max(1)),
            is_restarting: profile.restarting.iter().any(is_true),
            total: work.and_then(|work| number(&work.total)),
            succeeded: work.and_then(|work| number(&work.succeeded)).unwrap_or(0),
            failed: work.and_then(|work| number(work.failed.as_ref()?)).unwrap_or(0),
            stages: order.map_or(Stages::None, |order| match &order.first {
                Some(first) => Stages::After(pod_sets::value_of(first, resource).unwrap_or(0)),
                None => Stages::OneByOne,
            }),
            ..Self::default()
        };
        if extents.iter().any(|extent| extent.is_later) {
            shape.stages = Stages::After(sum(|extent| if extent.is_later { 0 } else { extent.count }));
        }
        if extents.iter().any(|extent| extent.is_due.is_some()) {
            let current = if waiting > 0 { "the first pods" } else { "all pods" }.into();
            shape.stages = Stages::Named { waiting, current };
        }
        profile.groups.iter().for_each(|groups| shape.read_groups(resource, groups, &extents));
        shape
    }

    /// The pods of a pod set that no attempt will need again.
    pub fn spare_pods(&self, status: &ComponentStatus, pod_set: &PodSet) -> i64 {
        // A JobSet's own restart makes its finished Jobs anew.
        let may_restart = |batch: &Batch| batch.name.is_some() && (self.restart_limit > 0 || self.has_failure_rules);
        let batch = self.batches.iter().find(|batch| batch.path == pod_set.path && !may_restart(batch));
        if status.done { pod_set.count() } else { batch.map_or(0, |it| it.spare_pods(status).min(pod_set.count())) }
    }

    fn read_groups(&mut self, resource: &Value, groups: &Groups, extents: &[Extent]) {
        let [specs, statuses] =
            [&groups.path, &groups.status_path].map(|at| path::find(resource, at).map_or(&[][..], items));
        let all = Vec::from_iter(specs.iter().zip(extents).map(|(spec, extent)| Group::new(spec, statuses, extent)));
        let in_order = groups.in_order.as_ref().is_some_and(|report| holds(report, resource));
        let has_reached = |wanted: &Value| {
            let mut named = all.iter().filter(|group| group.spec["name"] == wanted["name"]);
            named.all(|group| if wanted["status"] == "Complete" { group.is_complete() } else { group.has_started() })
        };
        let (mut waiting, mut current) = (0_i64, Vec::new());
        for (index, group) in all.iter().enumerate() {
            let share = |pods: i64, jobs: i64| (pods / group.jobs.max(1)).min(i32::MAX.into()) * jobs.min(group.jobs);
            self.succeeded = self.succeeded.saturating_add(share(group.extent.count, group.succeeded));
            self.well = self.well.saturating_add(share(group.extent.count, group.succeeded + group.ready));
            self.earlier_waves = self.earlier_waves.saturating_add(share(group.extent.later_waves, group.succeeded));
            let is_due = items(&group.spec["dependsOn"]).iter().all(has_reached)
                && (!in_order || all[..index].iter().all(Group::has_started));
            if !is_due {
                waiting = waiting.saturating_add(group.extent.count);
            } else if !group.is_complete() {
                current.push(text(&group.spec["name"]));
            }
        }
        if in_order || all.iter().any(|group| !items(&group.spec["dependsOn"]).is_empty()) {
            self.stages = Stages::Named { waiting, current: one_line(&current.join(", "), 200) };
        }
    }
}

struct Group<'a> {
    spec: &'a Value,
    extent: &'a Extent,
    jobs: i64,
    ready: i64,
    succeeded: i64,
    failed: i64,
}

impl<'a> Group<'a> {
    fn new(spec: &'a Value, statuses: &[Value], extent: &'a Extent) -> Self {
        let status = statuses.iter().find(|status| status["name"] == spec["name"]);
        let [ready, succeeded, failed] =
            ["ready", "succeeded", "failed"].map(|field| status.and_then(|it| count_of(&it[field])).unwrap_or(0));
        Self { spec, extent, jobs: count_of(&spec["replicas"]).unwrap_or(1), ready, succeeded, failed }
    }

    fn has_started(&self) -> bool {
        self.ready + self.succeeded + self.failed >= self.jobs
    }

    fn is_complete(&self) -> bool {
        self.succeeded >= self.jobs
    }
}

fn indexes_in(list: &Value) -> Indexes {
    text(list).to_owned().into()
}

/// A number, or that of the indexes in a list such as "1,3-5".
fn count_of(value: &Value) -> Option<i64> {
    let count = value.as_i64().or_else(|| value.is_string().then(|| indexes_in(value).count()))?;
    Some(count.clamp(0, i32::MAX.into()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::components::kinds::Kinds;

    fn shape(api_version: &str, kind: &str, spec: Value, status: Value) -> Shape {
        Shape::of(&json!({"spec": spec, "status": status}), Kinds::new(&[]).get(api_version, kind).unwrap())
    }

    #[test]
    fn a_job_counts_its_work_and_a_sweeps_pods_are_independent() {
        let job = |mut spec: Value| {
            spec["template"] = json!({});
            shape("batch/v1", "Job", spec, json!({"succeeded": 6, "failedIndexes": "1,3-5"}))
        };
        let sweep = job(json!({"completions": 12, "parallelism": 2}));
        assert_eq!((sweep.total, sweep.succeeded, sweep.failed, sweep.has_no_ranks), (Some(12), 6, 4, true));
        let cases = [
            (json!({"completions": 2}), true),
            (json!({"completions": 2, "parallelism": 2, "backoffLimitPerIndex": 0}), true),
            (json!({"completions": 2, "parallelism": 2, "completionMode": "Indexed"}), false),
            (json!({"completions": 2, "parallelism": 2}), true),
            (json!({"parallelism": 2}), true),
            (json!({}), false),
        ];
        for (spec, expected) in cases {
            assert_eq!(job(spec.clone()).has_independent_pods, expected, "{spec}");
        }
    }

    #[test]
    fn a_volcano_task_waits_for_those_that_it_depends_on_and_a_restart_is_seen() {
        let tasks =
            json!([{"replicas": 1, "template": {}, "dependsOn": {"name": ["b"]}}, {"replicas": 3, "template": {}}]);
        for (phase, is_restarting) in [("Running", false), ("Restarting", true), ("Pending", true)] {
            let job =
                shape("batch.volcano.sh/v1alpha1", "Job", json!({"tasks": tasks}), json!({"state": {"phase": phase}}));
            assert_eq!((job.stages, job.is_restarting), (Stages::After(3), is_restarting), "{phase}");
        }
    }

    #[test]
    fn each_kind_states_its_minimum_in_its_own_way() {
        let role = |replicas| json!({"replicas": replicas, "template": {}});
        let elastic = json!({"elasticPolicy": {"minReplicas": 2}, "pytorchReplicaSpecs": {"Worker": role(4)}});
        let workers = |min| json!([{"replicas": 3, "minReplicas": min, "template": {}}]);
        let ray = |min| json!({"headGroupSpec": {"template": {}}, "workerGroupSpecs": workers(min)});
        let cases = [
            ("kubeflow.org/v1", "PyTorchJob", elastic, Some(2)),
            ("ray.io/v1", "RayCluster", ray(0), Some(1)),
            ("ray.io/v1", "RayCluster", ray(9), None),
            ("ray.io/v1", "RayJob", json!({"rayClusterSpec": ray(2)}), Some(3)),
            ("batch.volcano.sh/v1alpha1", "Job", json!({"minAvailable": 3, "tasks": [role(2), role(2)]}), Some(3)),
        ];
        for (api_version, kind, spec, expected) in cases {
            assert_eq!(shape(api_version, kind, spec, json!({})).min_pods, expected, "{kind}");
        }
    }

    #[test]
    fn heads_and_launchers_are_told_from_the_rest() {
        let role = |replicas| json!({"replicas": replicas, "template": {}});
        let elastic = |policy| json!({"elasticPolicy": policy, "pytorchReplicaSpecs": {"Worker": role(4)}});
        let workers = json!([{"replicas": 3, "minReplicas": 1, "template": {}}]);
        let job = |name| json!({"name": name, "template": {"spec": {"template": {}}}});
        let cases: [(_, _, _, &[Part]); 6] = [
            ("kubeflow.org/v1", "PyTorchJob", elastic(json!({"minReplicas": 2})), &[Part::FirstIsHead]),
            ("kubeflow.org/v1", "PyTorchJob", elastic(json!({"minReplicas": 2, "rdzvHost": "etcd"})), &[]),
            ("kubeflow.org/v1", "PyTorchJob", elastic(Value::Null), &[]),
            ("ray.io/v1", "RayCluster", json!({"headGroupSpec": role(1), "workerGroupSpecs": workers}), &[Part::Head]),
            (
                "kubeflow.org/v2beta1",
                "MPIJob",
                json!({"mpiReplicaSpecs": {"Launcher": role(1), "Worker": role(2)}}),
                &[Part::Launcher],
            ),
            (
                "jobset.x-k8s.io/v1alpha2",
                "JobSet",
                json!({"replicatedJobs": [job("launcher"), job("node")]}),
                &[Part::Launcher],
            ),
        ];
        for (api_version, kind, spec, expected) in cases {
            let parts = shape(api_version, kind, spec, json!({})).parts;
            assert_eq!(Vec::from_iter(parts.into_iter().map(|(_, part)| part)), expected, "{kind}");
        }
    }

    #[test]
    fn each_kind_states_its_start_order_in_its_own_way() {
        let (lws, mpi) = (("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet"), ("kubeflow.org/v2beta1", "MPIJob"));
        let waits =
            json!({"launcherCreationPolicy": "WaitForWorkersReady", "mpiReplicaSpecs": {"Worker": {"replicas": 4}}});
        let cases = [
            (("apps/v1", "StatefulSet"), json!({}), Stages::OneByOne),
            (("apps/v1", "StatefulSet"), json!({"podManagementPolicy": "Parallel"}), Stages::None),
            (lws, json!({"replicas": 2, "startupPolicy": "LeaderReady"}), Stages::After(2)),
            (lws, json!({"replicas": 2, "startupPolicy": "LeaderCreated"}), Stages::None),
            (mpi, waits, Stages::After(4)),
            (mpi, json!({}), Stages::None),
        ];
        for ((api_version, kind), spec, expected) in cases {
            assert_eq!(shape(api_version, kind, spec, json!({})).stages, expected, "{kind}");
        }
    }

    #[test]
    fn a_ray_jobs_submitter_is_due_once_its_cluster_is_ready() {
        let workers = json!([{"replicas": 2, "minReplicas": 1, "numOfHosts": 2, "template": {}}]);
        let cluster = json!({"headGroupSpec": {"template": {}}, "workerGroupSpecs": workers});
        let spec = json!({"rayClusterSpec": cluster, "submitterPodTemplate": {}});
        for (status, waiting, min_pods) in [(json!({}), 1, 3), (json!({"dashboardURL": "head:8265"}), 0, 4)] {
            let found = shape("ray.io/v1", "RayJob", spec.clone(), status);
            assert!(matches!(found.stages, Stages::Named { waiting: found, .. } if found == waiting));
            assert_eq!(found.min_pods, Some(min_pods));
        }
    }

    #[test]
    fn a_job_sets_groups_wait_as_its_controller_makes_them() {
        let job = |name, after: Value| json!({"name": name, "replicas": 2, "dependsOn": after, "template": {"spec": {"parallelism": 3, "template": {}}}});
        let (ready, complete) =
            (json!([{"name": "a", "status": "Ready"}]), json!([{"name": "a", "status": "Complete"}]));
        // What b depends on, the start order, how many of a's jobs are ready and have succeeded, and the result.
        let cases = [
            (&complete, "AnyOrder", (2, 0), (6, "a")),
            (&complete, "AnyOrder", (1, 1), (6, "a")),
            (&complete, "AnyOrder", (0, 2), (0, "b")),
            (&ready, "AnyOrder", (1, 0), (6, "a")),
            (&ready, "AnyOrder", (1, 1), (0, "a, b")),
            (&Value::Null, "InOrder", (1, 0), (6, "a")),
            (&Value::Null, "InOrder", (2, 0), (0, "a, b")),
        ];
        for (after, order, (ready, succeeded), (waiting, current)) in cases {
            let jobs = [job("a", Value::Null), job("b", after.clone())];
            let spec = json!({"replicatedJobs": jobs, "startupPolicy": {"startupPolicyOrder": order}});
            let status = json!({"replicatedJobsStatus": [{"name": "a", "ready": ready, "succeeded": succeeded}]});
            let found = shape("jobset.x-k8s.io/v1alpha2", "JobSet", spec, status);
            assert_eq!(found.stages, Stages::Named { waiting, current: current.into() }, "{after} {order} {ready}");
            assert_eq!((found.succeeded, found.well), (3 * succeeded, 3 * (ready + succeeded)));
        }
    }

    #[test]
    fn only_a_rule_of_the_users_own_forbids_a_retry() {
        let failed = |reason, message| json!({"conditions": [{"type": "Failed", "status": "True", "reason": reason, "message": message}]});
        let (job, set) = (("batch/v1", "Job"), ("jobset.x-k8s.io/v1alpha2", "JobSet"));
        let (pytorch, ray) = (("kubeflow.org/v1", "PyTorchJob"), ("ray.io/v1", "RayJob"));
        let cases = [
            (job, failed("PodFailurePolicy", ""), true),
            (job, failed("BackoffLimitExceeded", ""), false),
            (set, failed("FailJobSetFailurePolicyAction", ""), true),
            (set, failed("ReachedMaxRestarts", ""), false),
            (pytorch, failed("PyTorchJobFailed", "it was active longer than specified deadline"), true),
            (pytorch, failed("PyTorchJobFailed", "1 Worker replica(s) failed"), false),
            (ray, json!({"jobDeploymentStatus": "Failed", "reason": "DeadlineExceeded"}), true),
            (ray, json!({"jobDeploymentStatus": "Failed", "reason": "AppFailed"}), false),
            (ray, json!({"jobDeploymentStatus": "Complete", "jobStatus": "STOPPED"}), true),
            (ray, json!({"jobDeploymentStatus": "ValidationFailed"}), true),
            (("trainer.kubeflow.org/v1alpha1", "TrainJob"), failed("DeadlineExceeded", ""), true),
            (("trainer.kubeflow.org/v1alpha1", "TrainJob"), failed("FailedJobs", ""), false),
            (("batch.volcano.sh/v1alpha1", "Job"), json!({"state": {"phase": "Aborted"}}), true),
        ];
        for ((api_version, kind), status, expected) in cases {
            assert_eq!(shape(api_version, kind, json!({}), status.clone()).forbids_retry, expected, "{status}");
        }
    }
}
