//! The modelled Job and Deployment controllers and garbage collector.

use std::rc::Rc;

use serde_json::json;

use super::cluster::{
    COMPLETION_INDEX, Cluster, DEPLOYMENTS, JOB_TRACKING, JOBS, STATEFUL_SETS, appwrapper_of, index_of,
};
use super::server::Stored;
use crate::api::indexes::Indexes;
use crate::api::meta::Key;
use crate::model::request::Collection;
use crate::util::json::{items, text};

const DEFAULT_BACKOFF_LIMIT: u64 = 6;

impl Cluster {
    /// Makes one change that somebody other than the operator owes, chosen by `pick`. Returns false if nobody does.
    pub fn control(&mut self, pick: usize) -> bool {
        let others = [
            Collection::Pods,
            Collection::Placeholders,
            Collection::Workloads,
            Collection::AppWrappers,
            Collection::Nodes,
        ];
        let mut all = self.objects();
        all.extend(others.iter().flat_map(|collection| self.genuine(collection)));
        (0..all.len()).map(|step| &all[(pick + step) % all.len()]).any(|object| {
            let is_orphan = object.owner_uid().is_some_and(|owner| all.iter().all(|other| other.uid() != owner));
            let version = self.server.version();
            if is_orphan {
                self.collect(object);
            }
            self.server.version() > version
                || match &object.collection {
                    Collection::Pods | Collection::Placeholders => self.run_pod(object),
                    Collection::Workloads => self.run_workload(object),
                    kind if *kind == *JOBS && object.owner_uid().is_some() => self.run_job(object),
                    Collection::Nodes => self.run_node(object),
                    kind if *kind == *DEPLOYMENTS || *kind == *STATEFUL_SETS => self.run_deployment(object),
                    _ => false,
                }
        })
    }

    fn collect(&mut self, orphan: &Stored) {
        if orphan.collection == Collection::Pods {
            self.untrack(orphan);
        }
        self.server.delete(orphan, false);
    }

    fn untrack(&mut self, pod: &Stored) {
        let others = Vec::from_iter(items(&pod["metadata"]["finalizers"]).iter().filter(|it| *it != JOB_TRACKING));
        self.server.merge(pod, json!({"metadata": {"finalizers": others}}));
    }

    fn pods_made_by(&self, owner: &Stored) -> Vec<Rc<Stored>> {
        self.pods().into_iter().filter(|pod| pod.owner_uid() == Some(owner.uid())).collect()
    }

    fn make_pod(&mut self, owner: &Stored, index: Option<i64>) {
        let (mut pod, finalizers) = (owner["spec"]["template"].clone(), Vec::from_iter(index.map(|_| JOB_TRACKING)));
        if let Some(index) = index {
            pod["metadata"]["annotations"][COMPLETION_INDEX] = index.to_string().into();
            let was_finished = self.kept_work.get(&appwrapper_of(owner)).is_some_and(|kept| kept.contains(&index));
            self.broken =
                self.broken.take().or(was_finished.then(|| format!("finished work is kept: {index} runs again")));
        }
        pod["metadata"]["ownerReferences"] =
            json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "uid": owner.uid(), "controller": true}]);
        pod["metadata"]["finalizers"] = json!(finalizers);
        let key = Key::new(owner.key.namespace(), &format!("{}-{}", owner.key.name(), self.server.version()));
        self.server.create(&Collection::Pods, &key, pod).unwrap();
    }

    /// The controller counts only pods with its finalizer. One that is being deleted has failed, unless it is first seen
    /// succeeded or the Job waits for its end.
    fn run_job(&mut self, job: &Stored) -> bool {
        let count = |field: &str| job["status"][field].as_u64().unwrap_or(0);
        let (pods, size) = (self.pods_made_by(job), job["spec"]["parallelism"].as_u64().unwrap());
        let [completions, backoff_limit] = ["completions", "backoffLimit"].map(|field| job["spec"][field].as_u64());
        let (completions, waits) = (completions.unwrap_or(size), job["spec"]["podReplacementPolicy"] == "Failed");
        let is_active = |pod: &&Rc<Stored>| pod.is_live() && (waits || !pod.is_deleting());
        let active = Vec::from_iter(pods.iter().filter(is_active).map(|pod| index_of(pod)));
        let mut completed = Indexes::from(text(&job["status"]["completedIndexes"]).to_owned());
        let next = (0..completions as i64).find(|index| !completed.contains(*index) && !active.contains(index));
        let now = self.server.stamp();
        let ended = |end| json!({"conditions": [{"type": end, "status": "True", "lastTransitionTime": now}]});
        if let Some(pod) = pods.iter().find(|pod| pod.has_finalizer(JOB_TRACKING) && !is_active(pod)) {
            completed.add(index_of(pod)..index_of(pod) + 1);
            let is_ignored = job["spec"]["podFailurePolicy"].is_object() && pod.is("DisruptionTarget");
            let status = match pod.phase() {
                "Succeeded" => json!({"succeeded": completed.count(), "completedIndexes": completed}),
                _ => json!({"failed": count("failed") + u64::from(!is_ignored)}),
            };
            self.server.merge(job, json!({"status": status}));
            self.untrack(pod);
        } else if job.is("Failed") || job.is("Complete") {
            return false;
        } else if count("failed") > backoff_limit.unwrap_or(DEFAULT_BACKOFF_LIMIT) {
            match pods.iter().find(|pod| pod.is_live() && !pod.is_deleting()) {
                Some(pod) => self.server.delete(pod, false),
                None if pods.iter().any(|pod| pod.is_live()) => return false,
                None => self.server.merge(job, json!({"status": ended("Failed")})),
            }
        } else if count("succeeded") >= completions && active.is_empty() {
            self.server.merge(job, json!({"status": ended("Complete")}));
        } else if (active.len() as u64) < size && next.is_some() && job["spec"]["suspend"] != true {
            self.make_pod(job, next);
        } else {
            return false;
        }
        true
    }

    /// A Deployment replaces its one pod for ever.
    fn run_deployment(&mut self, deployment: &Stored) -> bool {
        let is_short = !self.pods_made_by(deployment).iter().any(|pod| pod.is_live() && !pod.is_deleting());
        if is_short {
            self.make_pod(deployment, None);
        }
        is_short
    }
}
