//! `wait`: progress until the end, and the outcome as an exit code.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use chrono::Utc;
use clap::{Args, ValueEnum};

use super::output::{Page, remark, span};
use super::session::{Name, Session};
use super::status::style_of;
use super::why::{Queueing, why};
use crate::api::appwrapper::AppWrapper;
use crate::api::duration::GoDuration;
use crate::api::status::Phase;
use crate::client::watch::Subject;
use crate::model::resource::appwrappers;

const FAILED: u8 = 3;
const TIMED_OUT: u8 = 4;
/// Kueue's reasons are on the Workload, so they change with no event on the AppWrapper.
const QUEUE_POLL: Duration = Duration::from_secs(3);

#[derive(Args)]
#[command(after_help = "Exit codes: 0 reached, 3 Failed, 4 timed out, 1 deleted or an error, 2 usage")]
pub(super) struct Options {
    #[command(flatten)]
    name: Name,
    /// success (the default), or ready pods
    #[arg(long = "for", value_name = "success|ready", default_value = "success")]
    #[arg(hide_default_value = true, hide_possible_values = true)]
    goal: Goal,
    /// Give up after this long, such as 30m
    #[arg(long, value_name = "TIME", value_parser = |text: &str| text.parse::<GoDuration>().map_err(|form| format!("expected {form}")))]
    timeout: Option<GoDuration>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Goal {
    Success,
    Ready,
}

pub(super) async fn run(session: &Session, options: &Options) -> Result<ExitCode> {
    let appwrapper = session.appwrapper(&options.name).await?;
    let limit = options.timeout.map_or(Duration::MAX, |timeout| timeout.0.to_std().unwrap_or_default());
    // An outcome that is there already counts, however short the time-out.
    let limit = if outcome(&appwrapper, options.goal).is_some() { Duration::MAX } else { limit };
    tokio::time::timeout(limit, follow(session, appwrapper, options.goal)).await.unwrap_or_else(|_| {
        remark(
            "timed out: ",
            &format!("{} has not ended after {}", options.name.name, options.timeout.unwrap_or_default()),
        );
        Ok(TIMED_OUT.into())
    })
}

fn outcome(appwrapper: &AppWrapper, goal: Goal) -> Option<ExitCode> {
    match appwrapper.status.phase {
        Phase::Succeeded => Some(ExitCode::SUCCESS),
        Phase::Failed => Some(FAILED.into()),
        Phase::Running if goal == Goal::Ready && appwrapper.status.is_ready() => Some(ExitCode::SUCCESS),
        _ => None,
    }
}

async fn follow(session: &Session, mut appwrapper: AppWrapper, goal: Goal) -> Result<ExitCode> {
    let (key, began, mut told) = (appwrapper.metadata.key(), Utc::now(), None);
    let watched = session.watch(Subject::all(appwrappers()).only(&key), AppWrapper::read);
    loop {
        let phase = appwrapper.status.phase;
        let stopped = matches!(phase, Phase::Suspended | Phase::Suspending);
        let queueing = if stopped { Queueing::read(session, &appwrapper).await } else { Queueing::NotQueued };
        let news = (phase, why(&appwrapper, &queueing));
        if told.as_ref() != Some(&news) {
            let mut page = Page::new();
            page.paragraph(style_of(phase), &format!("{:>6}  {:11} ", span(Utc::now() - began), phase.name()), &news.1);
            page.print()?;
            told = Some(news);
        }
        if let Some(outcome) = outcome(&appwrapper, goal) {
            return Ok(outcome);
        }
        anyhow::ensure!(
            watched.settled().await,
            "cannot watch {key}; that takes the rights list and watch on appwrappers"
        );
        let _ = tokio::time::timeout(QUEUE_POLL, session.next_change()).await;
        let same = watched.get(&key).filter(|latest| latest.metadata.uid == appwrapper.metadata.uid);
        appwrapper = AppWrapper::clone(&*same.with_context(|| format!("{} was deleted before it ended", key.name()))?);
    }
}
