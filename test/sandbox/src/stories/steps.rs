//! What several stories see and tell.

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::narrator::{NAMESPACE, Narrator};
use crate::json::{items, text};
use crate::names::GPU;
use crate::object::Object;
use crate::{Cluster, wait};

const PODS_PER_JOB: usize = 2;

pub fn open_queues(narrator: &Narrator) -> Result<()> {
    narrator.kubectl(&["apply", "-f", "samples/gpu-failure/queues.yaml"])?;
    narrator.see("the queue to be active", "LocalQueue", |queue| queue.is("Active")).map(drop)
}

pub fn is_workload_of(name: &str, workload: &Value) -> bool {
    workload.controller()["name"] == name
}

pub fn see_admission(narrator: &Narrator, name: &str) -> Result<()> {
    let is_admitted = |workload: &Value| is_workload_of(name, workload) && workload.is("Admitted");
    let workload = narrator.see(&format!("Kueue to admit {name}"), "Workload", is_admitted)?;
    let admission = &workload["status"]["admission"];
    let gpus = text(&admission["podSetAssignments"][0]["resourceUsage"][GPU]);
    narrator.say(format_args!("Kueue admits {name} to {} with {gpus} GPUs", text(&admission["clusterQueue"])));
    Ok(())
}

pub fn see_running(narrator: &Narrator, name: &str, old_pods: &[Value]) -> Result<Vec<Value>> {
    let pods = wait::until(&format!("the pods of {name} to run"), || {
        let mut pods = narrator.pods(name)?;
        pods.retain(|pod| !pod.name().starts_with("spares-"));
        pods.retain(|pod| pod.phase() == "Running" && old_pods.iter().all(|old| old.uid() != pod.uid()));
        Ok((pods.len() == PODS_PER_JOB).then_some(pods))
    })?;
    let nodes: Vec<_> = pods.iter().map(Object::node).collect();
    narrator.say(format_args!("{name} runs on {}", nodes.join(" and ")));
    Ok(pods)
}

pub fn last_failure(appwrapper: &Value) -> Result<Value> {
    items(&appwrapper["status"]["failures"]).last().cloned().context("no failure is recorded")
}

pub fn check_promises(cluster: &Cluster) -> Result<()> {
    match cluster.monitor.first_breach(NAMESPACE)? {
        Some(breach) => bail!("a promise is broken: {breach}"),
        None => Ok(()),
    }
}
