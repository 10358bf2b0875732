//! What running AppWrappers cost while nothing happens to them.

use anyhow::Result;
use sandbox::prelude::*;

use crate::Bench;
use crate::report::{Figure, Report};
use crate::sightings::Sightings;
use crate::stage::{ASIDE, LOAD, Stage, node_name, side_by_side, training, writes};

const APPWRAPPERS: usize = 300;
const OTHER_PODS: usize = 1500;
const NODES: usize = 100;
const REST: Duration = Duration::from_secs(10);

pub fn compare(bench: &Bench, report: &mut Report) -> Result<()> {
    let run = |options| {
        let runs = (0..bench.repeats).map(|_| run(options, bench.size(APPWRAPPERS), bench.size(OTHER_PODS)));
        runs.collect::<Result<Vec<_>>>().map(|runs| runs.concat())
    };
    let (ours, peer) = (run(&bench.ours)?, bench.peer.as_ref().map(run).transpose()?);
    report.section(&format!("{} running AppWrappers", bench.size(APPWRAPPERS)), &ours, &peer.unwrap_or_default());
    Ok(())
}

fn run(options: &Options, appwrappers: usize, other_pods: usize) -> Result<Vec<Figure>> {
    let stage = Stage::start(options, NODES)?;
    let mut ready = stage.appwrappers(LOAD, |appwrapper| appwrapper.is("PodsReady"))?;
    side_by_side(appwrappers, |index| stage.create(LOAD, training(&format!("running-{index}"))).map(drop))?;
    ready.wait_for_count(appwrappers)?;
    let alone = stage.operator_peak_mib()?;

    let mut running = Sightings::of(&stage.cluster, "Pod", ASIDE, |pod| pod.phase() == "Running")?;
    side_by_side(other_pods, |index| {
        let spec = runs_forever().with("/nodeName", node_name(index % NODES));
        stage.create(ASIDE, pod(&format!("other-{index}"), spec)).map(drop)
    })?;
    running.wait_for_count(other_pods)?;

    let before_rest = stage.requests()?.len();
    std::thread::sleep(REST);
    let (among_others, at_rest) = (stage.operator_peak_mib()?, stage.requests()?.split_off(before_rest));
    stage.restart()?;
    let on_restart = stage.requests()?.split_off(before_rest + at_rest.len());
    Ok(vec![
        Figure::new("Peak memory", alone, "MiB"),
        Figure::new(format!("Peak memory among {other_pods} other pods"), among_others, "MiB")
            .headline(Some("Peak memory")),
        Figure::count(format!("Writes in {REST:?} at rest"), writes(&at_rest)),
        Figure::count("Writes on a restart", writes(&on_restart)),
    ])
}
