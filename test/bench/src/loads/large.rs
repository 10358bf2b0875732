//! One AppWrapper of many pods: the work for each pod must not grow with their number.

use anyhow::Result;
use sandbox::prelude::*;

use crate::Bench;
use crate::report::{Figure, Report};
use crate::sightings::Sightings;
use crate::stage::{LOAD, Stage};

const PODS: [usize; 2] = [200, 2000];
const NODES: usize = 25;

pub fn measure(bench: &Bench, report: &mut Report) -> Result<()> {
    for pods in PODS.map(|pods| bench.size(pods)) {
        let stage = Stage::start(&bench.ours, NODES)?;
        let mut running = Sightings::of(&stage.cluster, "Pod", LOAD, |pod| pod.phase() == "Running")?;
        let mut ready = stage.appwrappers(LOAD, |appwrapper| appwrapper.is("PodsReady"))?;
        let cpu = stage.operator_cpu_ms()?;
        let large = appwrapper("large", [job("large", runs_forever()).ranks(pods.try_into()?)]);
        stage.create(LOAD, large)?;
        running.wait_for_count(pods)?;
        ready.wait_for_count(1)?;
        stage.settle()?;

        let status_writes = stage.requests()?.iter().filter(|request| request.resource == "appwrappers/status").count();
        let figures = [
            Figure::new("CPU per pod", (stage.operator_cpu_ms()? - cpu) / pods as f64, "ms"),
            Figure::count("Status writes until ready", status_writes),
        ];
        report.section(&format!("One AppWrapper of {pods} pods"), &figures, &[]);
    }
    Ok(())
}
