//! Thousands of AppWrappers on a large cluster, nine in ten of them queued, with the operator as Kueue's job side.

use std::sync::OnceLock;
use std::time::Instant;

use anyhow::{Context, Result};
use sandbox::prelude::*;

use crate::Bench;
use crate::report::{Figure, Report, median_and_slowest};
use crate::sightings::Sightings;
use crate::stage::{ASIDE, LOAD, Stage, side_by_side, training, with_external_kueue, writes};

const APPWRAPPERS: [usize; 2] = [1000, 10_000];
const NODES: usize = 1000;
/// Bystanders whose pods crash, at even steps through the burst.
const VICTIMS: usize = 9;

pub fn measure(bench: &Bench, report: &mut Report) -> Result<()> {
    let nodes = bench.size(NODES);
    for count in APPWRAPPERS.map(|count| bench.size(count)) {
        let figures = run(&Stage::start(&with_external_kueue(&bench.ours), nodes)?, count)?;
        report.section(&format!("{count} AppWrappers on {nodes} nodes, nine in ten queued"), &figures, &[]);
    }
    Ok(())
}

fn run(stage: &Stage, count: usize) -> Result<Vec<Figure>> {
    let admitted = count / 10;
    stage.create_queue(LOAD, 2 * admitted)?;
    let victims = start_victims(stage)?;
    let mut resetting = stage.appwrappers(ASIDE, |appwrapper| appwrapper.phase() == "Resetting")?;
    let mut failed = Sightings::of(&stage.cluster, "Pod", ASIDE, |pod| pod.phase() == "Failed")?;
    let mut ready = stage.appwrappers(LOAD, |appwrapper| appwrapper.is("PodsReady"))?;
    let mut workloads = Sightings::of(&stage.cluster, "Workload", LOAD, |_| true)?;

    let (cpu, began) = (stage.operator_cpu_ms()?, Instant::now());
    side_by_side(count, |index| {
        for (_, victim) in victims.iter().enumerate().filter(|(turn, _)| index == (turn + 1) * count / (VICTIMS + 1)) {
            victim.crashed.get_or_init(Instant::now);
            stage.cluster.kubelet().exit(&victim.pod, 1);
        }
        // The Job controller can fall behind by more than the default grace.
        let appwrapper = training(&format!("scale-{index}"));
        stage.create(LOAD, appwrapper.queued()).map(drop)
    })?;
    let taken_in = workloads.wait_for_count(count)? - began;
    ready.wait_for_count(admitted)?;
    stage.settle()?;

    let mut figures = vec![
        Figure::new("Taken in", count as f64 / taken_in.as_secs_f64(), "/s"),
        Figure::new("CPU each", (stage.operator_cpu_ms()? - cpu) / count as f64, "ms"),
        Figure::new("Peak memory", stage.operator_peak_mib()?, "MiB"),
    ];
    let (mut since_crash, mut since_report) = (Vec::new(), Vec::new());
    for Victim { pod, crashed } in &victims {
        let reset = resetting.wait_for(pod.label(names::APPWRAPPER_LABEL))?;
        since_crash.push(reset - *crashed.get().context("a victim was spared")?);
        since_report.push(reset.saturating_duration_since(failed.wait_for(pod.name())?));
    }
    figures.extend(median_and_slowest("From a crash in the burst to `Resetting`", &since_crash));
    figures.extend(median_and_slowest("The same, from when a watch shows the crash", &since_report));

    let earlier = stage.requests()?.len();
    stage.restart()?;
    figures.push(Figure::new("Peak memory after a restart", stage.operator_peak_mib()?, "MiB"));
    figures.push(Figure::count("Writes on that restart", writes(&stage.requests()?[earlier..])));
    Ok(figures)
}

struct Victim {
    pod: Value,
    crashed: OnceLock<Instant>,
}

fn start_victims(stage: &Stage) -> Result<Vec<Victim>> {
    stage.create_queue(ASIDE, VICTIMS)?;
    let mut ready = stage.appwrappers(ASIDE, |appwrapper| appwrapper.is("PodsReady"))?;
    let names: Vec<_> = (0..VICTIMS).map(|index| format!("victim-{index}")).collect();
    for name in &names {
        stage.create(ASIDE, appwrapper(name, [job(name, runs_forever().gpus(1))]).impatient().queued())?;
    }
    ready.wait_for_count(VICTIMS)?;
    names.iter().map(|name| Ok(Victim { pod: stage.pod_of(ASIDE, name)?, crashed: OnceLock::new() })).collect()
}
