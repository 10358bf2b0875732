//! Measures how often a gang gets its nodes when another pod is waiting as they boot, in a pool with no node to spare.

use std::path::Path;
use std::sync::Arc;
use std::thread;

use anyhow::Result;

use crate::prelude::*;
use crate::scenario::node_pool::{boot_time, gpu_limit};
use crate::stories::interruption::gang_options;

const PODS: u32 = 4;
const GPUS_PER_NODE: u32 = 8;

#[derive(clap::Args)]
pub struct Trial {
    #[arg(long, default_value_t = 20)]
    runs: usize,
    /// How many runs share the cluster at a time
    #[arg(long, default_value = "10")]
    at_once: std::num::NonZeroUsize,
    /// How long a node stays tainted and not ready after it registers; 0 is no time at all
    #[arg(long, default_value_t = 3)]
    boot_seconds: u32,
    /// Turn on gangCapacity.fenceBootingNodes
    #[arg(long)]
    fence: bool,
}

impl Trial {
    pub fn run(&self, operator_binary: &Path, shipped_limits: bool) -> Result<()> {
        let config = json!({}).with("/appwrapper/autoscaler/gangCapacity/fenceBootingNodes", self.fence);
        let cluster =
            Cluster::start(gang_options(operator_binary).karpenter().config(config).shipped_limits(shipped_limits))?;
        let mut wins = 0;
        for batch in Vec::from_iter(0..self.runs).chunks(self.at_once.get()) {
            wins += thread::scope(|scope| {
                let runs = Vec::from_iter(batch.iter().map(|_| scope.spawn(|| self.gang_wins(&cluster))));
                let outcomes =
                    runs.into_iter().map(|run| run.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
                outcomes.filter(|has_won| *has_won).count()
            });
        }
        let Self { runs, boot_seconds, fence, .. } = self;
        println!(
            "The gang got its nodes in {wins} of {runs} runs (boot: {boot_seconds} s, fenceBootingNodes: {fence})"
        );
        Ok(())
    }

    fn gang_wins(&self, cluster: &Arc<Cluster>) -> bool {
        let s = Scenario::with_nodes(cluster, 0);
        let boot = (self.boot_seconds > 0).then(|| boot_time(self.boot_seconds));
        s.create_node_pool(&Vec::from_iter(boot.into_iter().chain([gpu_limit(PODS * GPUS_PER_NODE)])));
        s.patch("KWOKNodeClass", s.namespace(), json!({"spec": {"nodeRegistrationDelay": "8s"}}));
        s.create_gang_queue(PODS * GPUS_PER_NODE);
        let whole_node = || runs_forever().gpus(GPUS_PER_NODE);
        let gang = s.submit(appwrapper("gang", [job("gang", whole_node()).ranks(PODS)]).queued());
        s.wait_until("the launches", || s.in_pool("NodeClaim").len() == PODS as usize);
        s.create(pod("stray", whole_node()));
        assert!(s.in_pool("Node").is_empty(), "the stray pod came too late to race; try a lower --at-once");
        let has_won = s.wait_for("a winner", || match s.get("Pod", "stray").node() {
            "" => gang.get().is("PodsReady").then_some(true),
            _ => Some(false),
        });
        s.delete("Pod", "stray");
        s.delete("NodePool", s.namespace());
        has_won
    }
}
