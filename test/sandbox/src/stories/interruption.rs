//! A gang gets four nodes from an empty cluster, loses one, moves and succeeds, and the nodes go again.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::narrator::{NAMESPACE, Narrator};
use crate::cluster::KueueOptions;
use crate::json::text;
use crate::object::Object;
use crate::{Cluster, Options, wait};

const GANG: &str = "gang";
const PODS: usize = 4;

/// Kueue, and the operator with the gang-capacity check.
pub fn gang_options(operator_binary: &Path) -> Options {
    let overlay = crate::repository().join("config/gang-capacity");
    Options::new(operator_binary).kustomization(overlay).kueue(KueueOptions::external()).without_leader_election()
}

pub fn tell(cluster: &Cluster) -> Result<()> {
    cluster.monitor.start_recording(NAMESPACE);
    let narrator = Narrator::new(cluster);
    let claims = || cluster.api().list("NodeClaim", "", "karpenter.sh/nodepool%3Dgpu");
    narrator.kubectl(&["apply", "-f", "samples/autoscaling/capacity.yaml"])?;
    narrator.see("the queue to be active", "LocalQueue", |queue| queue.is("Active"))?;
    narrator.kubectl(&["get", "nodes"])?;

    narrator.kubectl(&["apply", "-f", "samples/autoscaling/gang.yaml"])?;
    see_room(&narrator)?;
    let first_nodes = see_running(&narrator, 0)?;

    let claim = claims()?.into_iter().find(|claim| first_nodes.contains(text(&claim["status"]["nodeName"])));
    let claim = claim.context("the gang's nodes have no NodeClaim")?;
    narrator.kubectl(&["delete", "nodeclaim", claim.name(), "--wait=false"])?;
    let reset = narrator.see("the attempt to end", "AppWrapper", |found| found["status"]["failures"].is_array())?;
    let failure = &reset["status"]["failures"][0];
    narrator.say(format_args!("{GANG} is reset ({}): {}", text(&failure["cause"]), text(&failure["message"])));
    let kept = see_running(&narrator, 1)?.intersection(&first_nodes).count();
    ensure!(kept == PODS - 1, "{GANG} kept {kept} of its nodes");
    narrator.say(format_args!("it kept {kept} of its nodes"));

    let ended = narrator.see("the gang to end", "AppWrapper", |found| !found.is_live())?;
    let outcome = format!("{GANG} has {} with {} retries charged", ended.phase(), ended.retries());
    ensure!(ended.phase() == "Succeeded" && ended.retries() == 0, "{outcome}");
    narrator.say(outcome);
    wait::until_true("the nodes to go", || Ok(claims()?.is_empty()))?;
    narrator.kubectl(&["get", "nodes"])?;
    match cluster.monitor.first_breach(NAMESPACE)? {
        Some(breach) => bail!("a promise is broken: {breach}"),
        None => Ok(()),
    }
}

/// Tells each thing that the check says, until Kueue admits the gang.
fn see_room(narrator: &Narrator) -> Result<()> {
    let mut told = String::new();
    wait::until_true("Kueue to admit the gang", || {
        let workload = narrator.see("a Workload", "Workload", |_| true)?;
        let message = text(&workload["status"]["admissionChecks"][0]["message"]);
        if message != told {
            narrator.say(format_args!("the admission check says: {message}"));
            told = message.to_owned();
        }
        Ok(workload.is("Admitted"))
    })
}

fn see_running(narrator: &Narrator, disruptions: u64) -> Result<BTreeSet<String>> {
    let runs = |found: &Value| {
        found.is("PodsReady") && found["status"]["disruptionCount"].as_u64().unwrap_or(0) == disruptions
    };
    narrator.see("the gang to run", "AppWrapper", runs)?;
    narrator.kubectl(&[
        "get",
        "pods",
        "-o",
        "custom-columns=POD:.metadata.name,PHASE:.status.phase,NODE:.spec.nodeName",
    ])?;
    Ok(narrator.pods(GANG)?.iter().map(|pod| pod.node().to_owned()).collect())
}
