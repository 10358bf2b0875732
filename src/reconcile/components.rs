//! Creating an attempt's components.

use serde_json::Value;

use super::io::Io;
use super::{references, requests};
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::{Key, Meta};
use crate::api::names;
use crate::api::status::ComponentStatus;
use crate::config::policy::Policy;
use crate::decide::lifecycle::observation::{CreateError, Creation};
use crate::model::components::obstacle::{Obstacle, ObstacleKind};
use crate::model::components::protection;
use crate::model::components::references::References;
use crate::model::components::render::{Additions, render};
use crate::model::error::{ApiError, Refusal, Result, Unusable};
use crate::model::request::{Collection, Verb, Write};
use crate::model::ruleset::Ruleset;
use crate::model::store::Update;

/// In order, stopping at the first error.
pub(super) async fn create(
    io: &impl Io,
    rules: &Ruleset,
    appwrapper: &AppWrapper,
    policy: &Policy,
    components: &[usize],
) -> Result<Creation> {
    let now = io.now();
    let exclusions = io.world().exclusions(appwrapper, policy, now);
    let shields = rules.settings.autoscaler.protect_pods && protection::can_finish(appwrapper, &rules.kinds);
    let scheduler_name = &rules.settings.scheduler_name;
    let additions =
        Additions { scheduler_name, exclusions: &exclusions, capture_log_tail: policy.capture_log_tail, shields };
    let mut creation = Creation::default();
    for &index in components {
        let (mut references, namespace) = (References::default(), &appwrapper.metadata.namespace);
        let rendered = loop {
            let mut resolver = rules.resolver(&appwrapper.spec.components, &mut references);
            let rendered = render(appwrapper, index, &mut resolver, &additions);
            if !references::read(io, namespace, &mut references).await? {
                break rendered;
            }
        };
        let error = match rendered {
            Ok(object) => {
                let component = &appwrapper.status.component_status[index];
                create_one(io, &appwrapper.metadata, component, object)
                    .await
                    .or_else(|error| classify(error).map(Some))?
            }
            Err(Unusable::ForNow(problem)) => {
                Some(CreateError::Obstructed(Obstacle::new(ObstacleKind::Missing, &problem)))
            }
            Err(Unusable::ForGood(problem)) => Some(CreateError::Fatal(problem)),
        };
        if let Some(error) = error {
            creation.error = Some((index, error));
            break;
        }
        creation.created.push(index);
    }
    Ok(creation)
}

/// None means that it exists and is ours.
async fn create_one(
    io: &impl Io,
    owner: &Meta,
    component: &ComponentStatus,
    object: Value,
) -> Result<Option<CreateError>> {
    let collection = Collection::of_kind(&component.api_version, &component.kind);
    let write = Write { collection, key: Key::new(&owner.namespace, &component.name), verb: Verb::Create(object) };
    match requests::send(io, &write).await {
        // Perhaps by an earlier try whose reply was lost.
        Err(error) if error.is(Refusal::AlreadyExists) => {}
        sent => return sent.map(|()| None),
    }
    let found = requests::get(io, &write.collection, &write.key).await?;
    let existing = found.as_ref().map(|found| Meta::read(found.json())).transpose()?;
    Ok(match found.zip(existing) {
        Some((found, existing)) if existing.controller().is_some_and(|controller| controller.uid == owner.uid) => {
            requests::note(io, &write.collection, Update::Replied(&found));
            None
        }
        Some((_, existing)) if existing.label(names::APPWRAPPER_LABEL) == Some(&owner.name) => {
            let words =
                "an earlier AppWrapper of this name left one behind; delete that, or rename the component".into();
            Some(CreateError::Obstructed(Obstacle { kind: ObstacleKind::Leftover, words }))
        }
        Some((_, existing)) if !existing.is_deleting() => Some(CreateError::NameTaken),
        _ => Some(CreateError::Obstructed(Obstacle::new(
            ObstacleKind::Leftover,
            "an object of that name is being deleted",
        ))),
    })
}

/// What a refused create means for the job. The API server's own trouble is the pass's error, and not the job's.
fn classify(error: ApiError) -> Result<CreateError> {
    let words = error.to_string();
    let obstructed = |kind| CreateError::Obstructed(Obstacle::new(kind, &words));
    Ok(match error.refusal() {
        _ if matches!(error, ApiError::ClusterScoped) => CreateError::Fatal(words),
        // A CRD is missing for a moment while it is upgraded.
        _ if matches!(error, ApiError::NoSuchKind(_)) => obstructed(ObstacleKind::ApiServer),
        None | Some(Refusal::TooManyRequests) => return Err(error),
        Some(Refusal::NotFound) => obstructed(ObstacleKind::ApiServer),
        Some(Refusal::BadRequest | Refusal::TooLarge | Refusal::Invalid) if !words.contains("webhook") => {
            CreateError::Fatal(words)
        }
        _ if let Some(obstacle) = Obstacle::in_refusal(&words) => CreateError::Obstructed(obstacle),
        Some(Refusal::Forbidden) => obstructed(ObstacleKind::Missing),
        _ => obstructed(ObstacleKind::ApiServer),
    })
}
