//! A long history must cost the operator no memory, and its reader little time.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use sandbox::prelude::*;
use sandbox::{tools, wait};

use crate::report::{Figure, Report, median_and_slowest};
use crate::stage::{LOAD, Stage, side_by_side};
use crate::{Bench, usage};

const PER_NAMESPACE: usize = 2000;

pub fn measure(bench: &Bench, plugin: &Path, report: &mut Report) -> Result<()> {
    let (stage, count) = (Stage::start(&bench.ours, 1)?, bench.size(100_000).max(PER_NAMESPACE));
    let (api, without) = (stage.cluster.api(), memory_after_a_job(&stage, "first")?);

    // The others are copies of a real record, of a job that failed once.
    let model = api.list("AppWrapperRecord", LOAD, "")?.pop().context("the job has no record")?;
    let namespace =
        |index: usize| if index < PER_NAMESPACE { LOAD.into() } else { format!("team-{}", index / PER_NAMESPACE) };
    for index in (PER_NAMESPACE..count).step_by(PER_NAMESPACE) {
        api.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace(index)}}))?;
    }
    side_by_side(count - 1, |index| {
        let metadata = json!({"name": format!("{}-{index}", model.name()), "labels": model["metadata"]["labels"]});
        stage
            .create(&namespace(index + 1), model.clone().with("/metadata", metadata).with("/uid", index.to_string()))
            .map(drop)
    })?;
    let with = memory_after_a_job(&stage, "second")?;

    let ask = |_| {
        let began = Instant::now();
        let lines = tools::output(stage.cluster.command(plugin).args(["history", "-n", LOAD]))?.lines().count();
        ensure!(lines == PER_NAMESPACE + 1, "the history has {lines} lines");
        Ok(began.elapsed())
    };
    let delays = (0..bench.repeats).map(ask).collect::<Result<Vec<_>>>()?;
    let mut figures =
        vec![Figure::new("Peak memory with none", without, "MiB"), Figure::new("Peak memory", with, "MiB")];
    figures.extend(median_and_slowest(&format!("`history` of {PER_NAMESPACE} jobs"), &delays));
    report.section(&format!("{count} records"), &figures, &[]);
    Ok(())
}

/// Of a new operator, once it has recorded a job and pruned that namespace's history.
fn memory_after_a_job(stage: &Stage, name: &str) -> Result<f64> {
    stage.restart()?;
    let prunings = || {
        Ok::<_, anyhow::Error>(
            stage.requests()?.iter().filter(|it| it.resource == "appwrapperrecords" && it.verb == "list").count(),
        )
    };
    let before = prunings()?;
    stage.create(
        LOAD,
        appwrapper(name, [job(name, runs("exit 1")).fails_at_once()]).impatient().setting("retryLimit", "1"),
    )?;
    wait::until_true("the history to be pruned", || Ok(prunings()? > before))?;
    stage.settle()?;
    usage::peak_mib(stage.operator_pid())
}
