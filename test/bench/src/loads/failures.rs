//! What is left in etcd after very many jobs have failed with a log.

use anyhow::Result;
use sandbox::prelude::*;

use crate::Bench;
use crate::report::{Figure, Report};
use crate::stage::{LOAD, Stage};

const NODES: usize = 25;
/// Each pod is made, fails and goes before the next so many come, as they would behind a quota.
const AT_ONCE: usize = 250;

pub fn measure(bench: &Bench, report: &mut Report) -> Result<()> {
    let (stage, jobs) = (Stage::start(&bench.ours, NODES)?, bench.size(10_000));
    let mut ended = stage.appwrappers(LOAD, |it| it.phase() == "Failed" && !it.is("QuotaReserved"))?;
    let (count, mut most) = (|| Ok::<_, anyhow::Error>(stage.cluster.api().list("AppWrapperLog", LOAD, "")?.len()), 0);
    for index in 0..jobs {
        let name = format!("job-{index}");
        let job = appwrapper(&name, [pod(&name, runs("echo out of memory; exit 1"))]).setting("retryLimit", "0");
        // The grace would only leave the cluster idle for a minute in each batch.
        stage.create(LOAD, job.setting("failureGracePeriodDuration", "0s"))?;
        if (index + 1) % AT_ONCE == 0 || index + 1 == jobs {
            ended.wait_for_count(index + 1)?;
            most = most.max(count()?);
        }
    }
    stage.settle()?;
    let figures = [Figure::count("Kept logs, at most", most), Figure::count("Kept logs at the end", count()?)];
    report.section(&format!("{jobs} failed jobs in one namespace"), &figures, &[]);
    Ok(())
}
