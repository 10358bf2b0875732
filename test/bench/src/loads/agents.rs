//! The operator with many agents. Each is a stand-in with a real token and its own TLS stream.

use std::sync::Mutex;
use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sandbox::agent::{self, AUDIENCE, Agent};
use sandbox::prelude::*;

use crate::report::{Figure, Report};
use crate::sightings::Sightings;
use crate::stage::{LOAD, Stage, side_by_side, writes};
use crate::{Bench, usage};

const GANG: usize = 100;
const BEAT: Duration = Duration::from_secs(2);
/// The beats of real agents are spread evenly, so few share a turn of the operator's loop.
const AT_ONCE: usize = 5;
const BEATS_TO_SETTLE: u32 = 10;
const BEATS_AT_REST: u32 = 30;

pub fn measure(bench: &Bench, report: &mut Report) -> Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    let gangs = bench.size(100);
    let stage = Stage::start(&agent::offered(bench.ours.clone()), gangs + 10)?;
    let pod = agent::with_account(&stage.cluster, LOAD, runs_forever())?;
    let mut running = Sightings::of(&stage.cluster, "Pod", LOAD, |pod| pod.phase() == "Running")?;
    for (index, name) in (0..gangs).map(|index| (index, format!("gang-{index}"))) {
        stage.create(LOAD, appwrapper(&name, [job(&name, pod.clone()).ranks(GANG.try_into()?)]))?;
        // A few gangs start at a time.
        running.wait_for_count(index.saturating_sub(2) * GANG + 1)?;
    }
    running.wait_for_count(gangs * GANG)?;
    let (pods, tokens) = (stage.cluster.api().list("Pod", LOAD, "")?, Mutex::new(Vec::new()));
    side_by_side(pods.len(), |index| {
        let token = agent::token(&stage.cluster, &pods[index], AUDIENCE)?;
        tokens.lock().map(|mut tokens| tokens.push((index, token))).map_err(|_| anyhow::anyhow!("a submitter panicked"))
    })?;
    stage.settle()?;
    let (without, mut agents) = (usage::resident_mib(stage.operator_pid())?, Vec::new());
    for (index, token) in tokens.into_inner()? {
        let agent =
            sandbox::wait::until("the operator to take a stream", || Ok(Agent::greet(&pods[index], &token).ok()))?;
        agents.push((agent, Value::Null));
    }
    (0..BEATS_TO_SETTLE).try_for_each(|_| beat(&mut agents))?;

    let (cpu, requests, began) = (stage.operator_cpu_ms()?, stage.requests()?.len(), Instant::now());
    (0..BEATS_AT_REST).try_for_each(|_| beat(&mut agents))?;
    let (used, seconds) = (stage.operator_cpu_ms()? - cpu, began.elapsed().as_secs_f64());
    let all = stage.cluster.api().list("AppWrapper", LOAD, "")?;
    let is_leased =
        |it: &&Value| it.phase() == "Running" && it["status"]["attempt"]["supervision"]["acceptedUpTo"].is_string();
    let figures = [
        Figure::count("Gangs that hold leases", all.iter().filter(is_leased).count()),
        Figure::new("Memory before the agents call", without, "MiB"),
        Figure::new("Peak memory", stage.operator_peak_mib()?, "MiB"),
        Figure::new("Beats", (agents.len() * BEATS_AT_REST as usize) as f64 / seconds, "a second"),
        Figure::new("Share of a core at rest", used / seconds / 10.0, "%"),
        Figure::count("Writes in a minute at rest", writes(&stage.requests()?.split_off(requests))),
    ];
    report.section(&format!("{} agents in gangs of {GANG}", agents.len()), &figures, &[]);
    Ok(())
}

/// Each agent reports once, and takes whatever terms it is offered.
fn beat(agents: &mut [(Agent, Value)]) -> Result<()> {
    let (began, turns) = (Instant::now(), agents.len().div_ceil(AT_ONCE) as u32);
    for (turn, agents) in (1..).zip(agents.chunks_mut(AT_ONCE)) {
        for (agent, epoch) in agents.iter_mut() {
            agent.send(&format!(r#"{{"epoch":{epoch},"output":{{"quiet":100,"longest":900,"span":50000}}}}"#))?;
        }
        for (agent, epoch) in agents {
            let mut reply = agent.reply()?;
            ensure!(reply["renewed"] == true, "a lease was not renewed: {reply}");
            *epoch = reply.get_mut("offer").map_or(epoch.take(), |offer| offer["epoch"].take());
        }
        thread::sleep((began + BEAT * turn / turns).saturating_duration_since(Instant::now()));
    }
    Ok(())
}
