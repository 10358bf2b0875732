//! `logs --previous` and `logs --attempt`: what the operator has kept.

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use super::output::{BOLD, Page, remark};
use super::session::Session;
use super::why::sentences;
use crate::api::appwrapper::AppWrapper;
use crate::api::kept_log::{self, KeptLog};
use crate::api::names::API_VERSION;
use crate::api::status::{Failure, Phase};
use crate::config::policy::Policy;

/// A suspension counts only if nothing has failed, as at a time limit.
pub(super) fn last_failure(appwrapper: &AppWrapper) -> Option<&Failure> {
    let records = &appwrapper.status.failures;
    records.iter().rfind(|it| it.reason != Phase::Suspending.name()).or(records.last())
}

pub(super) async fn read(session: &Session, appwrapper: &AppWrapper, attempt: i64) -> Result<Option<KeptLog>> {
    let metadata = &appwrapper.metadata;
    let stored = session.object(API_VERSION, kept_log::PLURAL, &KeptLog::key(metadata, attempt)).await;
    if let Ok(Some(stored)) = stored {
        return Ok(Some(KeptLog::deserialize(stored)?));
    }
    let older = session.object("v1", "configmaps", &KeptLog::config_map_key(metadata, attempt)).await;
    let older = older.ok().flatten().and_then(|stored| KeptLog::from_config_map(&stored, metadata));
    match older.filter(|kept| kept.attempt == attempt) {
        None => Ok(stored.map(|_| None)?),
        kept => Ok(kept),
    }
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
    let Some(kept) = read(session, appwrapper, failure.attempt).await? else {
        let why = match Policy::new(&session.settings().await.fault_tolerance, &metadata.annotations).keep_logs {
            true => "Later ones have taken its place, or it could not be read; see the AppWrapper's events.",
            false => "The setting keepLogs is off.",
        };
        bail!("no log is kept of {heading}\n{why}");
    };
    remark("--- ", &heading);
    let mut page = Page::new();
    // The blamed pod's log comes last, where a terminal leaves it in view.
    for kept in kept.pods.iter().skip(1).chain(kept.pods.first()) {
        let (prefix, lines) = (format!("[{}] ", kept.pod), kept.log.lines());
        let skipped = tail.map_or(0, |tail| lines.clone().count().saturating_sub(tail as usize));
        lines.skip(skipped).for_each(|line| page.line(BOLD, &prefix, line));
    }
    page.print()
}
