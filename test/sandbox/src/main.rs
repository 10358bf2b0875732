//! `cargo sandbox`: shows the operator at work, or keeps a cluster running to try it by hand.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::{Parser, Subcommand, ValueEnum};
use sandbox::stories::{bad_nodes, gpu_failure, interruption};
use sandbox::stray_pods::Trial;
use sandbox::{Cluster, Options, tools};
use serde_json::Value;

const OPERATOR: &str = "appwrapper-operator";

/// Runs the AppWrapper operator on a real Kubernetes control plane with simulated GPU nodes.
#[derive(Parser)]
#[command(bin_name = "cargo sandbox")]
struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
    /// Run this operator binary instead of building one
    #[arg(long, global = true, value_name = "PATH")]
    operator: Option<PathBuf>,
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
    Up,
    /// Measure the release build, alone or beside another controller
    #[command(disable_help_flag = true)]
    Bench {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Measure how often a gang keeps its booting nodes from another pod
    StrayPods(Trial),
    /// Install every tool that the tests need, and start nothing
    Install,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Story {
    /// A job loses a GPU, moves and succeeds, while another waits for its quota
    #[default]
    GpuFailure,
    /// A gang gets four nodes from Karpenter, loses one, moves and succeeds
    Interruption,
}

fn main() -> Result<()> {
    let Arguments { action, operator } = Arguments::parse();
    let profile = if matches!(action, Some(Action::Bench { .. })) { "release" } else { "dev" };
    let operator = || operator.map_or_else(|| build(OPERATOR, profile), Ok);
    match action.unwrap_or(Action::Demo { story: Story::default() }) {
        Action::Demo { story: Story::GpuFailure } => gpu_failure::tell(&*start(gpu_failure::options(&operator()?))?),
        Action::BadNodes(experiment) => experiment.run(&*Cluster::start(Options::new(operator()?))?),
        Action::Demo { story: Story::Interruption } => {
            interruption::tell(&*start(interruption::gang_options(&operator()?).karpenter())?)
        }
        Action::StrayPods(trial) => trial.run(&operator()?),
        Action::Up => keep_running(&*start(gpu_failure::options(&operator()?))?),
        Action::Bench { arguments } => {
            Err(Command::new(build("bench", profile)?).arg("--operator").arg(operator()?).args(arguments).exec().into())
        }
        Action::Install => tools::install_all(),
    }
}

fn start(options: Options) -> Result<Arc<Cluster>> {
    println!("Starting a Kubernetes control plane, Kueue and the operator on 127.0.0.1. Only the nodes are simulated.");
    Cluster::start(options)
}

fn keep_running(cluster: &Cluster) -> Result<()> {
    gpu_failure::set_the_stage(cluster)?;
    let kubectl = tools::program("kubectl")?;
    println!("\nThe cluster is up. In another terminal, in {}:\n", sandbox::repository().display());
    println!("    export KUBECONFIG={}", cluster.kubeconfig().display());
    println!("    export PATH=\"$PATH:{}\"", kubectl.parent().unwrap_or(&kubectl).display());
    println!("    kubectl apply -f samples/gpu-failure/training.yaml");
    println!("    kubectl get appwrappers --watch\n");
    println!("Logs are in {}. Ctrl-C stops and removes everything.", cluster.logs().display());
    loop {
        std::thread::park();
    }
}

/// Builds a binary of the workspace, and returns the path that Cargo reports for it.
fn build(binary: &str, profile: &str) -> Result<PathBuf> {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.args([
        "build",
        "--workspace",
        "--profile",
        profile,
        "--bin",
        binary,
        "--message-format=json-render-diagnostics",
    ]);
    // `cargo run` sets these for us. Build scripts that watch them would run again, and their crates be rebuilt.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            cargo.env_remove(name);
        }
    }
    let output = cargo.current_dir(sandbox::repository()).stderr(Stdio::inherit()).output().context("running cargo")?;
    ensure!(output.status.success(), "{binary} does not build");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let built = messages.flatten().find_map(|message| message["executable"].as_str().map(PathBuf::from));
    built.with_context(|| format!("cargo built no {binary}"))
}
