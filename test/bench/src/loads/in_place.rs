//! A crash in a large gang that restarts in place, beside JobSet's own restart. Every limit on requests is as it ships.

use std::time::Instant;

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sandbox::prelude::*;
use sandbox::{agent, wait};

use crate::Bench;
use crate::report::{Figure, Report, median_and_slowest};
use crate::sightings::Sightings;
use crate::stage::{ASIDE, LOAD, Stage};
use crate::stand_ins::Gang;

const NODES: usize = 40;

pub fn measure(bench: &Bench, report: &mut Report) -> Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    let options = agent::offered(bench.ours.clone()).shipped_limits(true).controllers([Controller::JobSet]);
    let (stage, sizes) = (Stage::start(&options, NODES)?, [128, 1280].map(|pods| bench.size(pods)));
    let mut gangs = sizes.into_iter().map(|pods| Load::start(&stage, pods)).collect::<Result<Vec<_>>>()?;
    // One gang grows stable while the other is struck.
    for attempt in 2..=i64::from(bench.repeats) + 1 {
        gangs.iter_mut().try_for_each(|gang| gang.crash(&stage, attempt))?;
    }
    // The agents would take the cores from JobSet.
    gangs.iter_mut().for_each(|load| load.gang = Gang::default());
    for Load { pods, delays, requests, .. } in &gangs {
        let mut figures = median_and_slowest("From a crash until every rank has started", delays);
        figures.push(Figure::count("The operator's requests, at most", *requests));
        figures.extend(median_and_slowest(
            "The same for a bare JobSet",
            &restarts_of_job_set(&stage, pods.len(), bench.repeats)?,
        ));
        report.section(&format!("A gang of {} pods that restarts in place", pods.len()), &figures, &[]);
    }
    Ok(())
}

struct Load {
    name: String,
    pods: Vec<Value>,
    gang: Gang,
    delays: Vec<Duration>,
    requests: usize,
}

impl Load {
    fn start(stage: &Stage, size: usize) -> Result<Self> {
        let (name, cluster) = (format!("gang-{size}"), &stage.cluster);
        let gang = job(&name, agent::with_account(cluster, LOAD, runs_forever())?).ranks(size.try_into()?);
        let label = name.clone();
        let is_running = move |pod: &Value| pod.phase() == "Running" && pod.label(names::APPWRAPPER_LABEL) == label;
        let mut running = Sightings::keyed(cluster, "Pod", LOAD, move |pod| is_running(pod).then(|| pod.uid().into()))?;
        stage.create(LOAD, appwrapper(&name, [gang]).setting("restartInPlace", "true").setting("retryLimit", "100"))?;
        running.wait_for_count(size)?;
        let pods = cluster.api().list("Pod", LOAD, &format!("{}%3D{name}", names::APPWRAPPER_LABEL))?;
        let mut gang = Gang::default();
        gang.attend(cluster, &pods, Duration::ZERO)?;
        Ok(Self { name, pods, gang, delays: Vec::new(), requests: 0 })
    }

    fn crash(&mut self, stage: &Stage, attempt: i64) -> Result<()> {
        let stored = || stage.cluster.api().get("AppWrapper", LOAD, &self.name)?.context("the gang has gone");
        wait::until_true("the gang to be ready", || Ok(stored()?.is("PodsReady")))?;
        // A second crash on one node would draw a reset.
        let mut nodes = Vec::from_iter(&self.pods);
        nodes.sort_by_key(|pod| pod.node());
        nodes.dedup_by_key(|pod| pod.node());
        let victim = nodes[usize::try_from(attempt)? % nodes.len()];
        let before = stage.requests()?.len();
        let struck = wait::until("the attempt to be stable", || Ok(self.gang.crash(victim).then(Instant::now)))?;
        let started = wait::until("every rank to start", || Ok(self.gang.started(attempt, self.pods.len())))?;
        self.delays.push(started - struck);
        let requests = stage.requests()?.split_off(before);
        self.requests = self.requests.max(requests.len());
        Ok(())
    }
}

/// Each lasts until every pod of the next generation runs.
fn restarts_of_job_set(stage: &Stage, size: usize, repeats: u8) -> Result<Vec<Duration>> {
    let (name, label) = (format!("bare-{size}"), |key: &str| format!("jobset.sigs.k8s.io/{key}"));
    let generation = |number: u8| {
        let wanted = [name.clone(), number.to_string()];
        Sightings::keyed(&stage.cluster, "Pod", ASIDE, move |pod| {
            let of = ["jobset-name", "restart-attempt"].map(|key| pod.label(&label(key)));
            (of == wanted && pod.phase() == "Running").then(|| pod.name().to_owned())
        })
    };
    let (mut first, ranks) = (generation(0)?, job("ranks", runs_forever()).ranks(size.try_into()?).fails_at_once());
    stage.create(ASIDE, job_set(&name, [(1, ranks)]).with("/spec/failurePolicy/maxRestarts", repeats))?;
    first.wait_for_count(size)?;
    let restart = |number: u8| {
        let selector = format!("{}%3D{name},{}%3D{}", label("jobset-name"), label("restart-attempt"), number - 1);
        let (mut next, pods) = (generation(number)?, stage.cluster.api().list("Pod", ASIDE, &selector)?);
        let struck = Instant::now();
        stage.cluster.kubelet().exit(&pods[0], 1);
        // Its old pods go first, which can take longer than any one wait.
        anyhow::ensure!((0..5).any(|_| next.wait_for_count(1).is_ok()), "the JobSet did not restart");
        Ok(next.wait_for_count(size)? - struck)
    };
    (1..=repeats).map(restart).collect()
}
