//! Large gangs with every default, while Kubernetes' controllers keep their own limits on requests.

use std::time::Instant;

use anyhow::Result;
use sandbox::prelude::*;

use crate::Bench;
use crate::report::{Figure, Report};
use crate::sightings::Sightings;
use crate::stage::{LOAD, Stage};

const NODES: usize = 25;

pub fn measure(bench: &Bench, report: &mut Report) -> Result<()> {
    let (_, figures) = start(bench, 12, bench.size(128))?;
    report.section(&format!("12 gangs of {} pods", bench.size(128)), &figures, &[]);
    let pods = bench.size(1280);
    let (stage, mut figures) = start(bench, 1, pods)?;
    figures.extend(crash(&stage, pods)?);
    report.section(&format!("One gang of {pods} pods"), &figures, &[]);
    Ok(())
}

fn start(bench: &Bench, gangs: usize, pods: usize) -> Result<(Stage, Vec<Figure>)> {
    let stage = Stage::start(&bench.ours.clone().shipped_limits(true), NODES)?;
    let mut running = Sightings::of(&stage.cluster, "Pod", LOAD, |pod| pod.phase() == "Running")?;
    let (mut ready, began) = (stage.appwrappers(LOAD, |appwrapper| appwrapper.is("PodsReady"))?, Instant::now());
    for name in (0..gangs).map(|index| format!("gang-{index}")) {
        stage.create(LOAD, appwrapper(&name, [job(&name, runs_forever()).ranks(pods.try_into()?)]))?;
    }
    running.wait_for_count(gangs * pods)?;
    let seconds = (ready.wait_for_count(gangs)? - began).as_secs_f64();
    let all = stage.cluster.api().list("AppWrapper", LOAD, "")?;
    let ended = all.iter().map(|appwrapper| items(&appwrapper["status"]["failures"]).len()).sum();
    Ok((stage, vec![Figure::new("Until all are ready", seconds, "s"), Figure::count("Attempts that ended", ended)]))
}

fn crash(stage: &Stage, pods: usize) -> Result<Vec<Figure>> {
    stage.settle()?;
    let mut reset = stage.appwrappers(LOAD, |appwrapper| appwrapper.phase() == "Resetting")?;
    let mut cleared =
        stage.appwrappers(LOAD, |appwrapper| appwrapper.reason("DeletingResources") == "DeletionComplete")?;
    let mut told = Sightings::of(&stage.cluster, "Pod", LOAD, |pod| pod.is_being_deleted())?;
    let victim = stage.pod_of(LOAD, "gang-0")?;
    let struck = Instant::now();
    stage.cluster.kubelet().exit(&victim, 1);
    let after = |what, at: Instant| Figure::new(what, (at - struck).as_secs_f64(), "s");
    Ok(vec![
        after("From a crash to its verdict", reset.wait_for_count(1)?),
        after("Until every rank is told to stop", told.wait_for_count(pods)?),
        after("Until every pod has gone", cleared.wait_for_count(1)?),
    ])
}
