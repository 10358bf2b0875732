//! The modelled Job and Deployment controllers and garbage collector.

use std::rc::Rc;

use serde_json::json;

use super::cluster::{Cluster, DEPLOYMENTS, JOB_TRACKING, JOBS, STATEFUL_SETS};
use super::server::Stored;
use crate::api::meta::Key;
use crate::model::request::Collection;
use crate::util::json::items;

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
            self.server.merge(orphan, json!({"metadata": {"finalizers": null}}));
        }
        self.server.delete(orphan, false);
    }

    fn pods_made_by(&self, owner: &Stored) -> Vec<Rc<Stored>> {
        self.pods().into_iter().filter(|pod| pod.owner_uid() == Some(owner.uid())).collect()
    }

    fn make_pod(&mut self, owner: &Stored, finalizers: &[&str]) {
        let mut pod = owner["spec"]["template"].clone();
        pod["metadata"]["ownerReferences"] =
            json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "uid": owner.uid(), "controller": true}]);
        pod["metadata"]["finalizers"] = json!(finalizers);
        let key = Key::new(owner.key.namespace(), &format!("{}-{}", owner.key.name(), self.server.version()));
        self.server.create(&Collection::Pods, &key, pod).unwrap();
    }

    /// It counts only pods with its finalizer. One that is being deleted has failed, unless it is first seen succeeded.
    fn run_job(&mut self, job: &Stored) -> bool {
        let count = |field: &str| job["status"][field].as_u64().unwrap_or(0);
        let (pods, size) = (self.pods_made_by(job), job["spec"]["parallelism"].as_u64().unwrap());
        let tracked = Vec::from_iter(pods.iter().filter(|pod| !items(&pod["metadata"]["finalizers"]).is_empty()));
        let [completions, backoff_limit] = ["completions", "backoffLimit"].map(|field| job["spec"][field].as_u64());
        let completions = completions.unwrap_or(size);
        let active = pods.iter().filter(|pod| pod.is_live() && !pod.is_deleting()).count() as u64;
        let now = self.server.stamp();
        let ended = |end| json!({"conditions": [{"type": end, "status": "True", "lastTransitionTime": now}]});
        if let Some(pod) = tracked.iter().find(|pod| !pod.is_live() || pod.is_deleting()) {
            let field = if pod.phase() == "Succeeded" { "succeeded" } else { "failed" };
            self.server.merge(job, json!({"status": {field: count(field) + 1}}));
            self.server.merge(pod, json!({"metadata": {"finalizers": null}}));
        } else if job.is("Failed") || job.is("Complete") {
            return false;
        } else if count("failed") > backoff_limit.unwrap_or(DEFAULT_BACKOFF_LIMIT) {
            match pods.iter().find(|pod| pod.is_live() && !pod.is_deleting()) {
                Some(pod) => self.server.delete(pod, false),
                None if pods.iter().any(|pod| pod.is_live()) => return false,
                None => self.server.merge(job, json!({"status": ended("Failed")})),
            }
        } else if count("succeeded") >= completions && active == 0 {
            self.server.merge(job, json!({"status": ended("Complete")}));
        } else if active < size.min(completions.saturating_sub(count("succeeded"))) {
            self.make_pod(job, &[JOB_TRACKING]);
        } else {
            return false;
        }
        true
    }

    /// It replaces its one pod for ever.
    fn run_deployment(&mut self, deployment: &Stored) -> bool {
        let is_short = !self.pods_made_by(deployment).iter().any(|pod| pod.is_live() && !pod.is_deleting());
        if is_short {
            self.make_pod(deployment, &[]);
        }
        is_short
    }
}
