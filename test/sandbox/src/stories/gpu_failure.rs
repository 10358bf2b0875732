//! Two GPU jobs share a quota. One loses a GPU, moves and succeeds; the other fails for good.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::narrator::{NAMESPACE, Narrator};
use super::steps::{check_promises, is_workload_of, last_failure, open_queues, see_admission, see_running};
use crate::cluster::KueueOptions;
use crate::json::{items, text};
use crate::kubelet::node;
use crate::names::{GPU, GPU_HEALTH_LABEL};
use crate::object::Object;
use crate::{Cluster, Options, wait};

/// The arguments of kubectl that submit the first job.
pub const APPLY: &[&str] = &["apply", "-f", "samples/gpu-failure/training.yaml"];
const NODES: [&str; 3] = ["gpu-node-1", "gpu-node-2", "gpu-node-3"];
const GPUS_PER_NODE: u32 = 4;
const SLACK_QUEUE: &str = "slack";
const TRAINING: &str = "training";
const BROKEN: &str = "broken";

pub fn options(operator_binary: &Path) -> Options {
    let config = json!({"appwrapper": {"slackQueueName": SLACK_QUEUE}});
    Options::new(operator_binary).kueue(KueueOptions::external()).config(config)
}

/// Adds the nodes and queues.
pub fn set_the_stage(cluster: &Cluster) -> Result<()> {
    let narrator = Narrator::new(cluster);
    for name in NODES {
        cluster.kubelet().add_node(node(name, GPUS_PER_NODE))?;
    }
    let columns = r"custom-columns=NODE:.metadata.name,GPUS:.status.allocatable.nvidia\.com/gpu";
    narrator.kubectl(&["get", "nodes", "-o", columns])?;
    open_queues(&narrator)
}

pub fn tell(cluster: &Cluster) -> Result<()> {
    set_the_stage(cluster)?;
    cluster.monitor.start_recording(NAMESPACE);
    let narrator = Narrator::new(cluster);

    // On a slow machine the first job could otherwise finish before its GPU goes bad.
    cluster.kubelet().hold_pending(NAMESPACE, "ContainerCreating", "");
    narrator.kubectl(APPLY)?;
    see_admission(&narrator, TRAINING)?;
    narrator.kubectl(&["apply", "-f", "samples/gpu-failure/broken.yaml"])?;
    see_queueing(&narrator, BROKEN)?;
    cluster.kubelet().release_pending(NAMESPACE);
    let first_pods = see_running(&narrator, TRAINING, &[])?;

    let bad_node = first_pods[0].node();
    narrator.kubectl(&["label", "node", bad_node, &format!("{GPU_HEALTH_LABEL}=EVICT")])?;
    see_lending_limit_drop(&narrator)?;
    see_migration(&narrator, &first_pods, bad_node)?;
    see_end(&narrator, TRAINING, "Succeeded")?;

    see_admission(&narrator, BROKEN)?;
    let failure = last_failure(&see_end(&narrator, BROKEN, "Failed")?)?;
    ensure!(failure["exitCode"] == 42, "{BROKEN} failed for another reason: {failure}");
    narrator.say(format_args!("{BROKEN} was not retried: {}", text(&failure["message"])));

    narrator.kubectl(&["get", "appwrappers"])?;
    check_promises(cluster)
}

fn see_queueing(narrator: &Narrator, name: &str) -> Result<()> {
    let is_pending = |workload: &Value| is_workload_of(name, workload) && workload.reason("QuotaReserved") == "Pending";
    let workload = narrator.see(&format!("Kueue to queue {name}"), "Workload", is_pending)?;
    narrator.say(format_args!("Kueue queues {name}: {}", workload.message("QuotaReserved")));
    Ok(())
}

fn see_lending_limit_drop(narrator: &Narrator) -> Result<()> {
    let quota = wait::until("the lending limit to drop", || {
        let queue = narrator.get("ClusterQueue", SLACK_QUEUE)?;
        let quotas = items(&queue["spec"]["resourceGroups"][0]["flavors"][0]["resources"]);
        Ok(quotas.iter().find(|quota| quota["name"] == GPU && !quota["lendingLimit"].is_null()).cloned())
    })?;
    // Kubernetes keeps a quantity as it was written, a number or a string.
    let [nominal, limit] = ["nominalQuota", "lendingLimit"].map(|field| quota[field].to_string().replace('"', ""));
    ensure!(limit == "0", "the lending limit is {limit}, though a whole node is lost");
    narrator.say(format_args!("the lendingLimit of {SLACK_QUEUE} drops to {limit} of its {nominal} GPUs"));
    Ok(())
}

fn see_migration(narrator: &Narrator, old_pods: &[Value], bad_node: &str) -> Result<()> {
    let has_failure = |found: &Value| found.name() == TRAINING && last_failure(found).is_ok();
    let failure = last_failure(&narrator.see("the attempt to end", "AppWrapper", has_failure)?)?;
    narrator.say(format_args!("{TRAINING} is reset ({}): {}", text(&failure["cause"]), text(&failure["message"])));
    let pods = see_running(narrator, TRAINING, old_pods)?;
    ensure!(pods.iter().all(|pod| pod.node() != bad_node), "{TRAINING} is back on {bad_node}");
    Ok(())
}

fn see_end(narrator: &Narrator, name: &str, phase: &str) -> Result<Value> {
    let has_ended = |found: &Value| found.name() == name && matches!(found.phase(), "Succeeded" | "Failed");
    let ended = narrator.see(&format!("{name} to end"), "AppWrapper", has_ended)?;
    let outcome = format!("{name} has {} with {} retries charged", ended.phase(), ended.retries());
    ensure!(ended.phase() == phase && ended.retries() == 0, "{outcome}");
    narrator.say(outcome);
    let is_finished = |workload: &Value| is_workload_of(name, workload) && workload.is("Finished");
    let workload = narrator.see(&format!("{name} to free its quota"), "Workload", is_finished)?;
    narrator.say(format_args!("its quota is free again: {}", workload.message("Finished")));
    Ok(ended)
}
