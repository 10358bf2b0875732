//! `cargo sandbox bench`: puts loads on fresh sandboxes, and prints a Markdown table as the figures come.

mod apart;
mod chart;
mod loads;
mod report;
mod sightings;
mod stage;
#[path = "../../e2e/stand_ins.rs"]
mod stand_ins;
mod training;
mod usage;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use loads::{
    agent, agents, burst, churn, comeback, failures, footprint, gangs, goodput, history, in_place, large, neighbour,
    recovery, scale,
};
use report::Report;
use sandbox::Options;
use sandbox::operator::Installer;

/// Measures the operator, and another AppWrapper controller if one is given. Needs Linux.
#[derive(Parser)]
#[command(bin_name = "cargo sandbox bench")]
struct Arguments {
    /// What to measure, in this order
    #[arg(value_enum, default_values = ["burst", "recovery", "footprint", "kueue", "large", "neighbour", "scale"])]
    loads: Vec<Load>,
    /// The operator binary, which `cargo sandbox` builds
    #[arg(long, value_name = "PATH")]
    operator: PathBuf,
    /// Another controller's binary. It must take --kubeconfig and --{webhook,health,metrics}-bind-address
    #[arg(long, value_name = "PATH", requires = "peer_manifests")]
    peer: Option<PathBuf>,
    /// The kustomization that installs the other controller
    #[arg(long, value_name = "FOLDER", requires = "peer")]
    peer_manifests: Option<PathBuf>,
    /// How often each measurement is made
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    repeats: u8,
    /// Shrinks every load to this share of its size, for a quick look
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u8).range(1..=100))]
    percent: u8,
    /// Leave every controller's limit on API requests as it ships. The loads on real nodes always do
    #[arg(long)]
    shipped_limits: bool,
    /// Give the job of `comeback` and `goodput` restartInPlace and a spare
    #[arg(long)]
    in_place: bool,
    /// How long the churn and the busy training last
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u16).range(1..))]
    minutes: u16,
    /// Draw the comparisons with the other controller into this SVG file
    #[arg(long, value_name = "PATH", requires = "peer")]
    chart: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Load {
    /// 200 AppWrappers at once, whose Jobs make no pods
    Burst,
    /// From a crash or an EVICT label to the replacement pod
    Recovery,
    /// Memory, and writes at rest and on a restart, with 300 running AppWrappers
    Footprint,
    /// The burst, with the Job controller and the scheduler at work
    Pods,
    /// The burst through Kueue, in each mode
    Kueue,
    /// One AppWrapper of 200 pods, and one of 2,000
    Large,
    /// 12 gangs of 128 and one of 1,280 under Kubernetes' own request limits, and a crash in the largest
    Gangs,
    /// A crash in gangs of 128 and 1,280 that restart in place, beside a bare JobSet
    InPlace,
    /// Starts and resets beside a namespace with a flood, crash loops, a hanging webhook and large objects
    Neighbour,
    /// 1,000 and 10,000 AppWrappers on 1,000 nodes
    Scale,
    /// The logs that are kept of 10,000 failed jobs
    Failures,
    /// Memory, and the time of `history`, with 100,000 records
    History,
    /// Memory while AppWrappers come and go
    Churn,
    /// The operator with 10,000 agents
    Agents,
    /// What the agent costs a pod on real nodes. Needs root
    AgentCost,
    /// Whether 20 crashes of each kind under torchrun name their rank. Needs root
    Blame,
    /// Ranks that are taken for dead while training with every core kept full. Needs root
    Busy,
    /// From a fault to the next step of real PyTorch on real nodes. Needs root
    Comeback,
    /// The productive share of such a job under a schedule of faults. Needs root
    Goodput,
}

/// What every load is given.
struct Bench {
    ours: Options,
    peer: Option<Options>,
    repeats: u8,
    percent: u8,
}

impl Bench {
    fn size(&self, full: usize) -> usize {
        (full * usize::from(self.percent)).div_ceil(100)
    }
}

fn main() -> Result<()> {
    let Arguments { loads, operator, peer, peer_manifests, repeats, percent, shipped_limits, in_place, minutes, chart } =
        Arguments::parse();
    let peer = peer.zip(peer_manifests).map(|(binary, manifests)| Options::other_controller(binary, manifests));
    let (plugin, has_peer) = (operator.with_file_name("kubectl-appwrapper"), peer.is_some());
    let deployed = Options::real_nodes(operator.with_extension("tar"), Installer::Kustomize);
    let limited = |options: Options| options.shipped_limits(shipped_limits);
    let bench = Bench { ours: limited(Options::new(operator)), peer: peer.map(limited), repeats, percent };
    if let Some((load, is_peer)) = apart::task() {
        let options = bench.peer.as_ref().filter(|_| is_peer).unwrap_or(&deployed);
        return apart::hand_back(&match load.as_str() {
            "comeback" => comeback::measure(options, repeats, in_place)?,
            "agent-cost" => agent::cost(options)?,
            "blame" => agent::blame(options, bench.size(20))?,
            "busy" => agent::busy(options, Duration::from_mins(minutes.into()))?,
            _ => goodput::measure(options, (!is_peer).then_some(&plugin), in_place)?,
        });
    }
    println!("{}\n", usage::hardware()?);
    let mut report = Report::begin();
    let mut failures = 0;
    for load in loads {
        let outcome = match load {
            Load::Burst => burst::compare(&bench, burst::Pods::None, &mut report),
            Load::Recovery => recovery::compare(&bench, &mut report),
            Load::Footprint => footprint::compare(&bench, &mut report),
            Load::Pods => burst::compare(&bench, burst::Pods::Made, &mut report),
            Load::Kueue => burst::through_kueue(&bench, &mut report),
            Load::Large => large::measure(&bench, &mut report),
            Load::Gangs => gangs::measure(&bench, &mut report),
            Load::InPlace => in_place::measure(&bench, &mut report),
            Load::Neighbour => neighbour::measure(&bench, &mut report),
            Load::Scale => scale::measure(&bench, &mut report),
            Load::Failures => failures::measure(&bench, &mut report),
            Load::History => history::measure(&bench, &plugin, &mut report),
            Load::Churn => churn::measure(&bench, Duration::from_mins(minutes.into()), &mut report),
            Load::Agents => agents::measure(&bench, &mut report),
            Load::AgentCost => apart::compare("agent-cost", "What the agent costs a pod", false, &mut report),
            Load::Blame => apart::compare("blame", "Crashes that name their rank", false, &mut report),
            Load::Busy => apart::compare("busy", "Training with every core kept full", false, &mut report),
            Load::Comeback => apart::compare("comeback", comeback::HEADING, has_peer, &mut report),
            Load::Goodput => apart::compare("goodput", goodput::HEADING, has_peer, &mut report),
        };
        // The other loads take minutes, and are worth having all the same.
        if let Err(error) = outcome {
            eprintln!("{load:?} failed: {error:#}");
            failures += 1;
        }
        if let Some(path) = &chart {
            std::fs::write(path, chart::svg(report.charted()))
                .with_context(|| format!("writing {}", path.display()))?;
        }
    }
    ensure!(failures == 0, "{failures} of the loads failed");
    Ok(())
}
