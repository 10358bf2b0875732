//! `logs --previous` and `logs --attempt`: what the operator has kept.

use anyhow::{Context, Result, bail};

use super::output::{BOLD, Page, remark};
use super::session::Session;
use super::why::sentences;
use crate::api::appwrapper::AppWrapper;
use crate::api::status::{Failure, Phase};
use crate::config::policy::Policy;
use crate::model::pods::kept_log::{self, KeptLog};

/// A suspension is no failure.
pub(super) fn last_failure(appwrapper: &AppWrapper) -> Option<&Failure> {
    appwrapper.status.failures.iter().rfind(|it| it.reason != Phase::Suspending.name())
}

/// None for `attempt` is the last that failed.
pub(super) async fn show(
    session: &Session,
    appwrapper: &AppWrapper,
    attempt: Option<i64>,
    tail: Option<u32>,
) -> Result<()> {
    let (metadata, name) = (&appwrapper.metadata, &appwrapper.metadata.name);
    let failure = match attempt {
        Some(number) => (appwrapper.status.failures.iter().rfind(|it| it.attempt == number))
            .with_context(|| format!("{name} has no record of a failed attempt {number}"))?,
        None => last_failure(appwrapper).with_context(|| format!("{name} has no record of a failed attempt"))?,
    };
    let heading = format!("attempt {}: {}", failure.attempt, sentences(&[&failure.to_string()]));
    let stored = session.object("v1", "configmaps", &kept_log::key(metadata, failure.attempt)).await?;
    let kept = stored.and_then(|stored| KeptLog::read(&stored, metadata)).filter(|it| it.attempt == failure.attempt);
    let Some(KeptLog { pod, log, .. }) = kept else {
        let why = match Policy::new(&session.settings().await.fault_tolerance, &metadata.annotations).capture_log_tail {
            true => "A later one has replaced it, or it could not be read; see the AppWrapper's events.",
            false => "To keep logs, submit with `wrap --capture-log-tail`.",
        };
        bail!("no log is kept of {heading}\n{why}");
    };
    remark("--- ", &heading);
    let (mut page, prefix) = (Page::new(), format!("[{pod}] "));
    let skipped = tail.map_or(0, |tail| log.lines().count().saturating_sub(tail as usize));
    log.lines().skip(skipped).for_each(|line| page.line(BOLD, &prefix, line));
    page.print()
}
