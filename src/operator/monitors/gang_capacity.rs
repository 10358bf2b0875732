//! What the leader does for gang capacity beside the passes.

use std::sync::Arc;

use chrono::Utc;
use serde_json::Value;
use tokio::sync::Notify;
use tracing::warn;

use crate::client::cache::{Cache, Subject};
use crate::client::requests::{Cluster, Result, found};
use crate::decide::gang::check::{activation, wave_through};
use crate::decide::kueue::step::Write;
use crate::model::gang::fence::{self, Site};
use crate::model::gang::placeholder;
use crate::model::gang::turns::Turns;
use crate::model::kueue::catalog::Kind;
use crate::model::resource::{Raw, Resource};
use crate::operator::context::{self, Context};
use crate::operator::gang_room::{Gangs, State};
use crate::operator::queue::Urgency;
use crate::operator::watches::kueue::Link;
use crate::operator::workers::backoff;

pub(crate) async fn run(context: &Context) {
    let Some(gangs) = &context.gangs else { return release_leftovers(&context.cluster).await };
    revisit_holders(context, gangs);
    let mut standing = context.kueue.subscribe();
    loop {
        let link = standing.borrow_and_update().link.clone();
        let serve = async {
            let Some(link) = &link else { return std::future::pending().await };
            tokio::join!(activate_checks(&context.cluster, link), answer_strangers(context, link));
        };
        tokio::select! {
            _ = standing.changed() => {}
            () = serve => {}
        }
    }
}

/// Some may be AppWrappers that are gone.
fn revisit_holders(context: &Context, gangs: &Gangs) {
    let State { room, turns } = &mut *gangs.state();
    *turns = Turns::default();
    for gang in room.placeholders.keys().chain(room.fences.keys()) {
        context.index.queue.push(gang, Urgency::Routine);
    }
}

async fn activate_checks(cluster: &Cluster, link: &Link) {
    let (api_version, plural) = Kind::AdmissionCheck.resource(link.version);
    let (resource, changed) = (Resource::new(api_version, plural), Arc::new(Notify::new()));
    let (read, notifier) = (|json: &str| serde_json::from_str::<Value>(json), changed.clone());
    let checks = Cache::watch(cluster, Subject::all(resource.clone()), read, move |_| notifier.notify_one());
    loop {
        changed.notified().await;
        persist("activate an AdmissionCheck", || async {
            for key in checks.keys() {
                let Some(patch) = checks.get(&key).and_then(|check| activation(&check, Utc::now())) else { continue };
                found(cluster.patch_status(&resource, &key, patch).await)?.inspect(|stored| checks.note(stored));
            }
            Ok(())
        })
        .await;
    }
}

async fn answer_strangers(context: &Context, link: &Link) {
    loop {
        persist("answer for a Workload that is no AppWrapper's", || async {
            let answers: Vec<_> = {
                let state = link.state();
                let answer = |stranger| wave_through(stranger, &state.catalog, Utc::now());
                state.strangers.iter().map(|(key, stranger)| (key.clone(), answer(stranger))).collect()
            };
            for (key, answer) in answers {
                let Some(Write::PatchStatus { patch, .. }) = answer else { continue };
                match context.cluster.patch_status(&link.workload_resource(), &key, patch).await {
                    // The watch brings the newer state.
                    Err(error) if matches!(error.code(), 404 | 409) => {}
                    answer => link.workloads.note(&answer?),
                }
            }
            Ok(())
        })
        .await;
        context.index.strangers_due.notified().await;
    }
}

/// The check may have been on until this start, and a fence that nobody lifts keeps its node idle for ever.
async fn release_leftovers(cluster: &Cluster) {
    persist("look for placeholders and fences that were left behind", || async {
        // An operator with no right to nodes has fenced none.
        release_all(cluster).await.or_else(|error| if error.code() == 403 { Ok(()) } else { Err(error) })
    })
    .await;
}

pub(crate) async fn release_all(cluster: &Cluster) -> Result<()> {
    let identify = |pod: &Raw| Ok((pod.key(), pod.uid().to_owned()));
    for (key, uid) in cluster.list(&context::pods(), "", placeholder::LABEL, identify).await? {
        cluster.delete(&context::pods(), &key, &uid, false).await?;
    }
    let read = |node: &Raw| Ok((node.key(), Site::read(node.json())?));
    for (key, site) in cluster.list(&context::nodes(), "", fence::LABEL, read).await? {
        found(cluster.patch(&context::nodes(), &key, site.lift()).await)?;
    }
    Ok(())
}

async fn persist<F: Future<Output = Result<()>>>(task: &str, attempt: impl Fn() -> F) {
    let mut failures: u32 = 0;
    while let Err(error) = attempt().await {
        failures += 1;
        if failures.is_power_of_two() {
            warn!(%error, failures, "cannot {task}; trying again");
        }
        tokio::time::sleep(backoff(failures).max(error.retry_after())).await;
    }
}
