//! Creating an attempt's components.

use serde_json::Value;

use super::io::Io;
use super::{handover, references, requests, runtimes};
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::{Key, Meta};
use crate::api::names;
use crate::api::status::ComponentStatus;
use crate::config::policy::Policy;
use crate::config::profile::Lifetime;
use crate::decide::lifecycle::observation::{CreateError, Creation};
use crate::model::components::batches::batches;
use crate::model::components::lifetime::lifetime_of;
use crate::model::components::obstacle::{Obstacle, ObstacleKind};
use crate::model::components::references::References;
use crate::model::components::render::{Additions, render};
use crate::model::components::{grace, own_claims, protection, runtime_copy};
use crate::model::error::{ApiError, Refusal, Result, Unusable};
use crate::model::nodes::maintenance;
use crate::model::request::{Collection, Query, Verb, Write};
use crate::model::resource::volume_claims;
use crate::model::ruleset::Ruleset;
use crate::model::store::Update;
use crate::util::json::text;

const BEING_DELETED: &str = "an object of that name is being deleted";
const LEFT_BEHIND: &str = "an earlier AppWrapper of this name left one behind; delete that, or rename the component";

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
    let ends_at = appwrapper.status.ends_at().map(|end| end + grace::longest(appwrapper, &rules.kinds, policy));
    let tolerations = &maintenance::tolerations(&io.world().fleet, ends_at);
    let additions = Additions { scheduler_name, exclusions: &exclusions, tolerations, policy: Some(policy), shields };
    let mut creation = Creation::default();
    for &index in components {
        let made = create_component(io, rules, appwrapper, index, &additions).await;
        match made.or_else(|error| classify(error).map(Err))? {
            Ok(origin) => {
                creation.created.push(index);
                creation.taken_up.extend((origin == Origin::Predecessor).then_some(index));
            }
            Err(error) => return Ok(Creation { error: Some((index, error)), ..creation }),
        }
    }
    Ok(creation)
}

/// Which AppWrapper an object that is now ours was made for.
#[derive(PartialEq)]
enum Origin {
    This,
    Predecessor,
}

/// The outer error is the API server's, and the inner one the job's.
type Made = Result<Result<Origin, CreateError>>;

async fn create_component(
    io: &impl Io,
    rules: &Ruleset,
    appwrapper: &AppWrapper,
    index: usize,
    additions: &Additions<'_>,
) -> Made {
    let (owner, status) = (&appwrapper.metadata, &appwrapper.status.component_status[index]);
    let template = appwrapper.spec.components[index].template.parse().unwrap_or_default();
    let (profile, mut references, mut runtime) = (rules.kinds.of(&template), References::default(), Value::Null);
    if profile.is_some_and(|profile| profile.training_runtime) && !status.pod_sets.is_empty() {
        runtime = runtimes::copy_of(io, appwrapper, index, &template).await?;
        references.supply(runtime_copy::original(&template), runtime.clone());
    }
    let rendered = loop {
        let mut resolver = rules.resolver(&appwrapper.spec.components, &mut references);
        let rendered = render(appwrapper, index, &mut resolver, additions);
        if !references::read(io, &owner.namespace, &mut references).await? {
            break rendered;
        }
    };
    let mut object = match rendered {
        Ok(object) => object,
        Err(Unusable::ForNow(problem)) => return Ok(Err(obstructed(ObstacleKind::Missing, &problem))),
        Err(Unusable::ForGood(problem)) => return Ok(Err(CreateError::Fatal(problem))),
    };
    let claims = match runtime.is_null() {
        true => own_claims::take_out(&mut object, own_claims::lasting_name(&template, owner), owner),
        false => runtime_copy::follow(&mut object, &runtime),
    };
    for claim in claims {
        if let Err(error) = create_claim(io, owner, claim).await? {
            return Ok(Err(error));
        }
    }

    let of_batches = profile.into_iter().flat_map(|profile| batches(&template, profile));
    let jobs = Vec::from_iter(of_batches.flat_map(|batch| batch.handover(status, io.now())));
    let resumed = profile.filter(|_| !jobs.is_empty());
    resumed.inspect(|profile| json_patch::merge(&mut object, &handover::suspension(profile, true)));
    let is_retained = lifetime_of(appwrapper, index, &rules.kinds) == Lifetime::Retained;
    let made = create_object(io, owner, status, object, is_retained).await?;
    let Some(profile) = resumed.filter(|_| made.is_ok()) else { return Ok(made) };
    Ok(match handover::hand_over(io, appwrapper, status, profile, jobs).await? {
        Some(job) => {
            Err(obstructed(ObstacleKind::ApiServer, &format!("its controller has not made the Job {job} yet")))
        }
        None => made,
    })
}

/// Returns the object that had the name already, if there was one. It may be that of a try whose reply was lost.
async fn create_unless_present(io: &impl Io, collection: Collection, key: Key, object: Value) -> Result<Option<Meta>> {
    let write = Write { collection, key, verb: Verb::Create(object) };
    match requests::send(io, &write).await {
        Err(error) if error.is(Refusal::AlreadyExists) => {}
        sent => return sent.map(|()| None),
    }
    let query = Query::Get(write.collection.clone(), write.key);
    let found = requests::read_for_world(io, &write.collection, query).await?.pop();
    let gone = Meta { deletion_timestamp: Some(io.now()), ..Meta::default() };
    let present = found.as_ref().map_or(Ok(gone), |found| Meta::read(found.json()))?;
    if let Some(found) = found.filter(|_| present.labels.contains_key(names::APPWRAPPER_LABEL)) {
        requests::note(io, &write.collection, Update::Replied(&found));
    }
    Ok(Some(present))
}

async fn create_object(
    io: &impl Io,
    owner: &Meta,
    component: &ComponentStatus,
    object: Value,
    is_retained: bool,
) -> Made {
    let collection = Collection::of_kind(&component.api_version, &component.kind);
    let present = create_unless_present(io, collection, Key::new(&owner.namespace, &component.name), object).await?;
    let Some(present) = present else { return Ok(Ok(Origin::This)) };
    let has_our_name = present.label(names::APPWRAPPER_LABEL) == Some(&owner.name);
    Ok(match present.controller() {
        _ if present.is_deleting() => Err(obstructed(ObstacleKind::Leftover, BEING_DELETED)),
        Some(controller) if controller.uid == owner.uid => Ok(Origin::This),
        None if has_our_name && is_retained && present.annotations.get(names::OWNER_UID) == Some(&owner.uid) => {
            Ok(Origin::This)
        }
        None if has_our_name && is_retained => Ok(Origin::Predecessor),
        _ if has_our_name => Err(obstructed(ObstacleKind::Leftover, LEFT_BEHIND)),
        _ => Err(CreateError::NameTaken),
    })
}

/// A claim of that name is used as it is, unless it is about to go with another owner.
async fn create_claim(io: &impl Io, owner: &Meta, claim: Value) -> Made {
    let key = Key::new(&owner.namespace, text(&claim["metadata"]["name"]));
    let present = create_unless_present(io, Collection::Unwatched(volume_claims()), key.clone(), claim).await?;
    let is_anothers =
        |it: &Meta| !it.owner_references.is_empty() && it.owner_references.iter().all(|by| by.uid != owner.uid);
    let words = format!("its claim {} is being deleted, or belongs to something else", key.name());
    let is_usable = present.is_none_or(|it| !it.is_deleting() && !is_anothers(&it));
    Ok(if is_usable { Ok(Origin::This) } else { Err(obstructed(ObstacleKind::Leftover, &words)) })
}

fn obstructed(kind: ObstacleKind, words: &str) -> CreateError {
    CreateError::Obstructed(Obstacle::new(kind, words))
}

/// What a refused create means for the job. The API server's own trouble is the pass's error, and not the job's.
fn classify(error: ApiError) -> Result<CreateError> {
    let words = error.to_string();
    let obstructed = |kind| obstructed(kind, &words);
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
