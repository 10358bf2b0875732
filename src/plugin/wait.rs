//! `wait`: progress until the end, and the outcome as an exit code.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use chrono::Utc;
use clap::{Args, ValueEnum};

use super::output::{Page, remark, say, span};
use super::queues::Queues;
use super::session::Session;
use super::status::style_of;
use super::targets::Targets;
use super::why::{Queueing, shown_phase, stop_of, why};
use crate::api::Time;
use crate::api::appwrapper::AppWrapper;
use crate::api::duration::GoDuration;
use crate::api::status::Phase;
use crate::client::watch::Subject;
use crate::model::resource::appwrappers;

const TIMED_OUT: u8 = 4;
/// The reason for a missing Workload is in an event, which no watch here shows.
const EVENT_POLL: Duration = Duration::from_secs(3);

#[derive(Args)]
#[command(after_help = "Exit codes: 0 reached, 3 any failed, 4 timed out, 1 deleted or an error, 2 usage")]
pub(super) struct Options {
    #[command(flatten)]
    targets: Targets,
    /// success (the default), or ready pods
    #[arg(long = "for", value_name = "success|ready", default_value = "success")]
    #[arg(hide_default_value = true, hide_possible_values = true)]
    goal: Goal,
    /// Give up after this long, such as 30m
    #[arg(long, value_name = "TIME", value_parser = super::duration::parse)]
    timeout: Option<GoDuration>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Goal {
    Success,
    Ready,
}

/// Its value is the exit code, and the highest counts.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum End {
    Reached = 0,
    Deleted = 1,
    Failed = 3,
}

struct Awaited {
    appwrapper: AppWrapper,
    told: Option<(&'static str, String)>,
    end: Option<End>,
}

pub(super) async fn run(session: &Session, options: &Options) -> Result<ExitCode> {
    let found = options.targets.read(session).await?;
    let mut all = Vec::from_iter(found.into_iter().map(|appwrapper| Awaited { appwrapper, told: None, end: None }));
    let only = options.targets.name.as_ref().map(|_| &all[0].appwrapper);
    let (queues, began) = (Queues::watch(session, &session.namespace, only).await, Utc::now());
    // An outcome that is there already counts, however short the time-out.
    look(session, options, &queues, &mut all, began).await?;
    let limit = options.timeout.map_or(Duration::MAX, |timeout| timeout.0.to_std().unwrap_or_default());
    let Ok(followed) = tokio::time::timeout(limit, follow(session, options, &queues, &mut all, began)).await else {
        for Awaited { appwrapper, .. } in all.iter().filter(|it| it.end.is_none()) {
            let (name, timeout) = (&appwrapper.metadata.name, options.timeout.unwrap_or_default());
            remark("timed out: ", &format!("{name} has not ended after {timeout}"));
        }
        let has_failure = all.iter().any(|it| it.end == Some(End::Failed));
        return Ok(if has_failure { End::Failed as u8 } else { TIMED_OUT }.into());
    };
    followed?;
    if options.targets.selector.is_some() {
        let names =
            |end| Vec::from_iter(all.iter().filter(|it| it.end == Some(end)).map(|it| &*it.appwrapper.metadata.name));
        let goal = if options.goal == Goal::Ready { "got ready" } else { "succeeded" };
        let failed = Some(names(End::Failed).join(", ")).filter(|names| !names.is_empty());
        let failed = failed.map(|names| format!(" Failed: {names}")).unwrap_or_default();
        say(&format!("{} of {} {goal}.{failed}", names(End::Reached).len(), all.len()))?;
    }
    Ok((all.iter().filter_map(|it| it.end).max().unwrap_or(End::Reached) as u8).into())
}

async fn follow(session: &Session, options: &Options, queues: &Queues, all: &mut [Awaited], began: Time) -> Result<()> {
    // Not by the selector, or one that loses its label would look deleted.
    let subject = Subject { namespace: session.namespace.clone(), ..Subject::all(appwrappers()) };
    let subject = if let [one] = all { subject.only(&one.appwrapper.metadata.key()) } else { subject };
    let watched = session.watch(subject, AppWrapper::read);
    while all.iter().any(|it| it.end.is_none()) {
        ensure!(watched.settled().await, "waiting takes the rights list and watch on appwrappers");
        let _ = tokio::time::timeout(EVENT_POLL, session.next_change()).await;
        for Awaited { appwrapper, end, .. } in all.iter_mut().filter(|it| it.end.is_none()) {
            match watched.get(&appwrapper.metadata.key()).filter(|it| it.metadata.uid == appwrapper.metadata.uid) {
                Some(latest) => appwrapper.clone_from(&latest),
                None => {
                    remark("error: ", &format!("{} was deleted before it ended", appwrapper.metadata.name));
                    *end = Some(End::Deleted);
                }
            }
        }
        look(session, options, queues, all, began).await?;
    }
    Ok(())
}

/// Tells what is new, and notes who has ended.
async fn look(session: &Session, options: &Options, queues: &Queues, all: &mut [Awaited], began: Time) -> Result<()> {
    let workloads = queues.now();
    for Awaited { appwrapper, told, end } in all.iter_mut().filter(|it| it.end.is_none()) {
        let phase = appwrapper.status.phase;
        let queueing = match phase {
            Phase::Suspended | Phase::Suspending if options.targets.name.is_some() => {
                workloads.of(appwrapper).explained(session, appwrapper).await
            }
            Phase::Suspended | Phase::Suspending => workloads.of(appwrapper),
            _ => Queueing::NotQueued,
        };
        let stop = stop_of(appwrapper, &queueing);
        let news = (shown_phase(phase.name(), stop.is_some()), why(appwrapper, &queueing));
        if told.as_ref() != Some(&news) {
            let whose = options.targets.selector.as_ref().map(|_| format!("{}: ", appwrapper.metadata.name));
            let (mut page, lead) = (Page::new(), format!("{:>6}  {:11} ", span(Utc::now() - began), news.0));
            page.paragraph(style_of(phase), &lead, &(whose.unwrap_or_default() + &news.1));
            page.print()?;
            *told = Some(news);
        }
        *end = match phase {
            Phase::Succeeded => Some(End::Reached),
            Phase::Failed => Some(End::Failed),
            Phase::Running if options.goal == Goal::Ready && appwrapper.status.is_serving() => Some(End::Reached),
            _ => stop.map(|_| End::Failed),
        };
    }
    Ok(())
}
