//! `cargo sandbox`: shows the operator at work, or keeps a cluster running to try it by hand.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::sync::Arc;

use anyhow::Result;
use clap::{Parser, Subcommand, ValueEnum};
use sandbox::release::Release;
use sandbox::stories::{bad_nodes, clusters, gpu_failure, interruption, storage, training};
use sandbox::stray_pods::Trial;
use sandbox::tools::cargo;
use sandbox::{Cluster, Options, image, real_nodes, tools};

/// Runs the AppWrapper operator on a real Kubernetes control plane with simulated or real nodes.
#[derive(Parser)]
#[command(bin_name = "cargo sandbox")]
struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
    /// Run this operator binary instead of building one
    #[arg(long, global = true, value_name = "PATH")]
    operator: Option<PathBuf>,
    /// Run this archive of the operator's image on real nodes, instead of building one
    #[arg(long, global = true, value_name = "PATH")]
    image: Option<PathBuf>,
    /// Leave every controller's limit on API requests as it ships. Real nodes always do
    #[arg(long, global = true)]
    shipped_limits: bool,
}

#[derive(Subcommand)]
enum Action {
    /// Narrate a run of the operator (the default)
    Demo {
        #[arg(value_enum, default_value_t)]
        story: Story,
    },
    /// Measure what avoiding failed nodes saves, where two nodes kill every pod and show no signal
    BadNodes(bad_nodes::Experiment),
    /// Keep a cluster running until Ctrl-C
    Up {
        /// Run real nodes, which need root
        #[arg(long)]
        real_nodes: bool,
    },
    /// Write the operator's image as an OCI archive, and print its path
    Image {
        /// The Cargo profile
        #[arg(long, default_value = "release")]
        profile: String,
    },
    /// Build the files of a release
    Release(Release),
    /// Measure the release build, alone or beside another controller
    #[command(disable_help_flag = true)]
    Bench {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Measure how often a gang keeps its booting nodes from another pod
    StrayPods(Trial),
    /// Install every tool that the tests on simulated nodes need, and start nothing
    Install,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Story {
    /// A job loses a GPU, moves and succeeds, while another waits for its quota
    #[default]
    GpuFailure,
    /// A gang gets four nodes from Karpenter, loses one, moves and succeeds
    Interruption,
    /// A job is sent to one of two clusters by MultiKueue, loses it, and succeeds on the other
    Clusters,
    /// PyTorch trains on real nodes through a bad GPU, a crash and a power cut. Needs root
    Training,
}

fn main() -> ExitCode {
    let outcome = run(Arguments::parse()).inspect_err(|error| eprintln!("error: {error:#}"));
    outcome.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run(Arguments { action, operator, image, shipped_limits }: Arguments) -> Result<()> {
    let profile = if matches!(action, Some(Action::Bench { .. })) { cargo::RELEASE.into() } else { cargo::profile() };
    let operator = || operator.map_or_else(|| cargo::operator(&profile), Ok);
    let start = |options: Options| start(options.shipped_limits(shipped_limits));
    let start_real_nodes = || {
        real_nodes::check_rights()?;
        let options = training::options(&image.map_or_else(|| image::operator(&profile), Ok)?)?;
        println!(
            "Starting a control plane, Kueue and real nodes in a network of their own, and installing the operator."
        );
        Cluster::start(options)
    };
    match action.unwrap_or(Action::Demo { story: Story::default() }) {
        Action::Demo { story: Story::GpuFailure } => gpu_failure::tell(&*start(gpu_failure::options(&operator()?))?),
        Action::BadNodes(experiment) => {
            experiment.run(&*Cluster::start(Options::new(operator()?).shipped_limits(shipped_limits))?)
        }
        Action::Demo { story: Story::Interruption } => {
            interruption::tell(&*start(interruption::gang_options(&operator()?).karpenter())?)
        }
        Action::Demo { story: Story::Clusters } => {
            println!(
                "Starting a manager and two workers on 127.0.0.1, each a control plane with Kueue and the operator."
            );
            let all = clusters::Clusters::start(&operator()?)?;
            all.connect().and_then(|()| clusters::tell(&all))
        }
        Action::StrayPods(trial) => trial.run(&operator()?, shipped_limits),
        Action::Demo { story: Story::Training } => training::tell(&*start_real_nodes()?),
        Action::Up { real_nodes: false } => {
            keep_running(&*start(gpu_failure::options(&operator()?))?, gpu_failure::set_the_stage, gpu_failure::APPLY)
        }
        Action::Up { real_nodes: true } => {
            keep_running(&*start_real_nodes()?, training::set_the_stage, training::APPLY)
        }
        Action::Image { profile } => image::operator(&profile).map(|archive| println!("{}", archive.display())),
        Action::Bench { arguments } => {
            cargo::plugin(&profile)?;
            image::operator(&profile)?;
            let mut bench = Command::new(cargo::tool("bench", &profile)?);
            bench.arg("--operator").arg(operator()?).args(shipped_limits.then_some("--shipped-limits"));
            Err(bench.args(arguments).exec().into())
        }
        Action::Release(release) => release.build(cargo::RELEASE),
        Action::Install => tools::install_all(),
    }
}

fn start(options: Options) -> Result<Arc<Cluster>> {
    println!("Starting a Kubernetes control plane, Kueue and the operator on 127.0.0.1. Only the nodes are simulated.");
    Cluster::start(options)
}

fn keep_running(cluster: &Cluster, set_the_stage: fn(&Cluster) -> Result<()>, first_try: &[&str]) -> Result<()> {
    set_the_stage(cluster)?;
    storage::provide_volumes(cluster, "")?;
    let kubectl = tools::program("kubectl")?;
    println!("\nThe cluster is up. In another terminal, in {}:\n", sandbox::repository().display());
    if cluster.has_real_nodes() {
        println!(
            "    nsenter --target {} --net    # as root; starts a shell in the cluster's network",
            std::process::id()
        );
    }
    println!("    export KUBECONFIG={}", cluster.kubeconfig().display());
    println!("    export PATH=\"$PATH:{}\"", kubectl.parent().unwrap_or(&kubectl).display());
    println!("    kubectl {}", first_try.join(" "));
    println!("    kubectl get appwrappers --watch\n");
    println!("Logs are in {}. Ctrl-C stops and removes everything.", cluster.logs().display());
    loop {
        std::thread::park();
    }
}
