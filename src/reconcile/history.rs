//! Writing an AppWrapper's record, and looking others up.

use chrono::TimeDelta;

use super::io::{Io, Report};
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::Key;
use crate::api::names::{APPWRAPPER_LABEL, FINISHED};
use crate::api::record::Record;
use crate::config::policy::Policy;
use crate::decide::plan::Event;
use crate::model::components::kinds::Kinds;
use crate::model::error::{self, Refusal, Result};
use crate::model::history;
use crate::model::pipeline::Outcomes;
use crate::model::request::{Collection, Query, Selection, Verb, Write};
use crate::model::resource::records;
use crate::model::wakeups::Monitor;
use crate::util::text::label_value;

/// A record that cannot be written must not keep an AppWrapper from going.
const PATIENCE_AT_DELETION: TimeDelta = TimeDelta::minutes(5);
/// A selector with so many names still fits a request.
const NAMES_AT_ONCE: usize = 50;

/// An error is worth another try. A refusal is only reported.
pub(super) async fn keep(io: &impl Io, appwrapper: &AppWrapper, policy: &Policy, kinds: &Kinds) -> Result<()> {
    let (metadata, Some(mut record)) = (&appwrapper.metadata, history::record(appwrapper, kinds)) else {
        return Ok(());
    };
    let cluster = io.world().kueue.workloads.of(&metadata.key()).iter().find_map(|it| it.status.cluster_name.clone());
    record.cluster = cluster.unwrap_or_default().into();
    // The manager tells of the end of a job that it has dispatched.
    let is_news = !metadata.annotations.contains_key(FINISHED) && !metadata.is_workers_copy();
    let receiver = policy.notify.as_deref().filter(|_| is_news);
    let (key, verb) =
        (Key::new(&metadata.namespace, &record.id()), Verb::Create(history::object(&record, metadata, receiver)));

    let is_patient = metadata.deletion_timestamp.is_none_or(|deleted| io.now() < deleted + PATIENCE_AT_DELETION);
    match io.write(&Write { collection: Collection::Unwatched(records()), key, verb }).await {
        Ok(_) => {
            let wakeups = &mut io.world().wakeups;
            wakeups.recorded.insert(metadata.namespace.clone());
            wakeups.monitors.push(Monitor::History);
        }
        Err(error) if error.is(Refusal::AlreadyExists) => {}
        Err(error)
            if is_patient
                && matches!(error.refusal(), None | Some(Refusal::ServerError | Refusal::TooManyRequests)) =>
        {
            return Err(error);
        }
        Err(_) if io.world().is_terminating(&metadata.namespace) => {}
        Err(error) => io.report(appwrapper, Report::Event(&Event::warning("RecordNotKept", error.to_string()))),
    }
    receiver.inspect(|receiver| io.report(appwrapper, Report::Recorded { receiver }));
    Ok(())
}

pub(super) async fn outcomes(io: &impl Io, namespace: &str, names: &[String]) -> Result<Outcomes> {
    let mut outcomes = Outcomes::from_iter(names.iter().map(|name| (name.clone(), None)));
    for names in names.chunks(NAMES_AT_ONCE) {
        let values = Vec::from_iter(names.iter().map(|name| label_value(name))).join(",");
        let selection = Selection::labelled(namespace, &format!("{APPWRAPPER_LABEL} in ({values})"));
        let read = |json: &str| serde_json::from_str(json).map(|Record { name, outcome, .. }| (name, Some(outcome)));
        // The latest record of a name comes last.
        let found = error::found(io.read(Query::List(Collection::Unwatched(records()), selection), read).await)?;
        outcomes.extend(found.into_iter().flatten());
    }
    Ok(outcomes)
}
