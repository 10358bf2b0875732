//! The PyTorch sample on real nodes: once in peace, and once through a bad GPU, a crash and a power cut.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::narrator::{NAMESPACE, Narrator};
use super::steps::{check_promises, last_failure, open_queues, see_admission, see_running};
use crate::cluster::KueueOptions;
use crate::json::text;
use crate::names::GPU_HEALTH_LABEL;
use crate::object::Object;
use crate::operator::Installer;
use crate::{Cluster, Options, tools, wait};

/// The arguments of kubectl that submit the sample.
pub const APPLY: &[&str] = &["apply", "-k", "test/sandbox/pytorch"];
/// Two pods have two ranks each.
const START: &str = "4 ranks start at step ";
const NAME: &str = "pytorch";
/// Two for the pods, and one for each that is lost.
const NODES: [&str; 4] = ["gpu-node-1", "gpu-node-2", "gpu-node-3", "gpu-node-4"];
const GPUS_PER_NODE: u32 = 4;

pub fn options(operator_image: &Path) -> Result<Options> {
    let options = Options::real_nodes(operator_image, Installer::Kustomize).kueue(KueueOptions::external());
    Ok(options.node_folder("pytorch", tools::pytorch()?))
}

/// Adds the nodes and queues.
pub fn set_the_stage(cluster: &Cluster) -> Result<()> {
    let narrator = Narrator::new(cluster);
    for name in NODES {
        cluster.real_nodes().add(name, "", GPUS_PER_NODE)?;
    }
    let columns = concat!(
        "custom-columns=NODE:.metadata.name,KUBELET:.status.nodeInfo.kubeletVersion,",
        r"RUNTIME:.status.nodeInfo.containerRuntimeVersion,GPUS:.status.allocatable.nvidia\.com/gpu",
    );
    narrator.kubectl(&["get", "nodes", "-o", columns])?;
    narrator.kubectl(&["get", "deployments", "-n", cluster.operator().namespace()])?;
    open_queues(&narrator)
}

pub fn tell(cluster: &Cluster) -> Result<()> {
    set_the_stage(cluster)?;
    cluster.monitor.start_recording(NAMESPACE);
    let (narrator, nodes) = (Narrator::new(cluster), cluster.real_nodes());

    println!("\nFirst, a run that nothing disturbs.");
    let undisturbed = Attempt::submit(&narrator)?.see_success()?;
    narrator.kubectl(&["delete", "appwrapper", NAME])?;
    fs::remove_file(nodes.shared_folder().join("checkpoints/attempt-000001.pt"))?;

    println!("\nThen the same from the start, with three faults.");
    let first = Attempt::submit(&narrator)?;
    first.see_line("saved step ")?;
    let bad_node = first.pods[1].node();
    narrator.kubectl(&["label", "node", bad_node, &format!("{GPU_HEALTH_LABEL}=EVICT")])?;
    let second = first.see_retry("Disruption", "ReplacePod")?;
    second.check_that_it_left(bad_node)?;

    second.see_line("saved step ")?;
    println!();
    narrator.say(format_args!("CRASH: a rank on {} gets SIGKILL", second.pods[1].node()));
    narrator.kubectl(&["exec", second.pods[1].name(), "--", "sh", "-c", crate::ranks::KILL_A_RANK])?;
    let third = second.see_retry("Workload", "RestartInPlace")?;

    third.see_line("saved step ")?;
    let dead_node = third.pods[1].node();
    println!();
    narrator.say(format_args!("POWER CUT on {dead_node}. Its Lease falls silent"));
    nodes.cut_power(dead_node)?;
    let fourth = third.see_retry("Disruption", "ReplacePod")?;
    fourth.check_that_it_left(dead_node)?;

    let disturbed = fourth.see_success()?;
    narrator.kubectl(&["get", "appwrappers"])?;
    let retries = narrator.get("AppWrapper", NAME)?.retries();
    ensure!(retries == 1, "{retries} retries were charged, where only the crash is the job's fault");
    check_promises(cluster)?;
    ensure!(disturbed == undisturbed, "the weights are {disturbed}, but {undisturbed} in the undisturbed run");
    println!("\nThe weights are the same as those of the undisturbed run, bit for bit.");
    Ok(())
}

struct Attempt<'a> {
    narrator: &'a Narrator<'a>,
    number: u64,
    /// The pods are named after their indexes, so the first has rank 0.
    pods: Vec<Value>,
}

impl<'a> Attempt<'a> {
    fn submit(narrator: &'a Narrator) -> Result<Self> {
        narrator.kubectl(APPLY)?;
        see_admission(narrator, NAME)?;
        let attempt = Self { narrator, number: 1, pods: see_running(narrator, NAME, &[])? };
        ensure!(attempt.see_line(START)? == "0", "a new run has found a checkpoint");
        Ok(attempt)
    }

    /// Waits for it to end for this cause, and for the next to resume from a checkpoint.
    fn see_retry(&self, cause: &str, remedy: &str) -> Result<Self> {
        let (narrator, number) = (self.narrator, self.number + 1);
        let found = narrator.see("the next attempt", "AppWrapper", |it| it["status"]["attempt"]["number"] == number)?;
        let failure = last_failure(&found)?;
        let (seen, rung) = (text(&failure["cause"]), text(&failure["remedy"]));
        narrator.say(format_args!("{NAME} has a fault ({seen}), mended by {rung}: {}", describe(&failure)));
        ensure!([seen, rung] == [cause, remedy], "the cause should be {cause}, and the remedy {remedy}");

        let next = Self { narrator, number, pods: see_running(narrator, NAME, &[])? };
        ensure!(next.pods[0].uid() == self.pods[0].uid(), "the pod on a good node was not kept");
        ensure!(next.see_line(START)? != "0", "the work so far is lost");
        Ok(next)
    }

    fn check_that_it_left(&self, node: &str) -> Result<()> {
        ensure!(self.pods.iter().all(|pod| pod.node() != node), "{NAME} is back on {node}");
        Ok(())
    }

    /// Returns the digest of the weights.
    fn see_success(&self) -> Result<String> {
        let weights = self.see_line("weights ")?;
        let ended = self.narrator.see("the job to end", "AppWrapper", |found| !found.is_live())?;
        ensure!(ended.phase() == "Succeeded", "{NAME} has {}: {}", ended.phase(), ended.message("Unhealthy"));
        self.narrator.say(format_args!("{NAME} has Succeeded"));
        Ok(weights)
    }

    /// Waits for rank 0 to log a line that starts so, and returns the rest of it.
    fn see_line(&self, start: &str) -> Result<String> {
        // Each line is waited for in turn, since a busy machine takes its time over all of them.
        let mut lines_seen = 0;
        loop {
            let (log, pod) = wait::until(&format!("rank 0 to log \"{start}\""), || {
                let pod = self.narrator.get("Pod", self.pods[0].name())?;
                let log = self.narrator.log(&pod).context("reading the log of rank 0")?;
                // The pod has seen every attempt.
                let starts = log.match_indices(START).nth(self.number as usize - 1);
                let log = starts.map_or("", |(at, _)| &log[at..]).to_owned();
                let has_news = log.lines().count() > lines_seen || !pod.is_live();
                Ok(has_news.then_some((log, pod)))
            })?;
            if let Some(rest) = log.lines().find_map(|line| line.strip_prefix(start)) {
                self.narrator.say(format_args!("rank 0 | {start}{rest}"));
                return Ok(rest.to_owned());
            }
            if !pod.is_live() {
                bail!("rank 0 has ended without logging \"{start}\":\n{log}");
            }
            lines_seen = log.lines().count();
        }
    }
}

fn describe(failure: &Value) -> String {
    let exit = failure["exitCode"].as_i64().map(|code| format!("exit code {code}"));
    let facts =
        [text(&failure["pod"]), text(&failure["node"]), exit.as_deref().unwrap_or(""), text(&failure["message"])];
    facts.into_iter().filter(|fact| !fact.is_empty()).collect::<Vec<_>>().join(", ")
}
