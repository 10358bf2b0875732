//! Carries out the lifecycle's actions.

use chrono::Utc;
use futures::{StreamExt, TryStreamExt, stream};
use kube::api::LogParams;
use serde_json::{Value, json};

use super::context;
use super::pass::{Flow, Pass};
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::Key;
use crate::api::status::ComponentStatus;
use crate::api::{Time, names};
use crate::client::requests::{Error, Result};
use crate::config::policy::Policy;
use crate::decide::lifecycle::observation::{CreateError, Creation};
use crate::decide::lifecycle::plan::{Action, Target};
use crate::model::components::affinity::Exclusion;
use crate::model::components::object::Object;
use crate::model::components::protection;
use crate::model::components::render::{Additions, render};
use crate::model::nodes::avoidance;
use crate::model::pods::log_search::LogSearch;
use crate::model::pods::pod::State;
use crate::model::resource::{Raw, Resource};

const DELETES_AT_ONCE: usize = 8;

impl Pass<'_> {
    pub(crate) async fn carry_out(
        &mut self,
        appwrapper: &AppWrapper,
        policy: &Policy,
        actions: &[Action],
    ) -> Result<Flow> {
        self.snapshot = None;
        let mut deletes = Vec::new();
        for action in actions {
            match action {
                Action::Create(components) => {
                    self.creation = Some(self.create_all(appwrapper, policy, components).await?);
                    return Ok(Flow::Again);
                }
                Action::SetFinalizer(present) => return self.set_finalizer(appwrapper, *present).await,
                Action::ReadLogs(since) => {
                    let activity = self.log_activity(*since).await;
                    self.memo.last_log_activity = activity.max(self.memo.last_log_activity);
                    self.logs_were_silent = activity.is_none();
                    return Ok(Flow::Again);
                }
                Action::Delete { target, force } => deletes.push((target.clone(), *force)),
            }
        }
        let this = &*self;
        stream::iter(deletes)
            .map(|(target, force)| this.delete(target, force))
            .buffered(DELETES_AT_ONCE)
            .try_collect::<()>()
            .await?;
        Ok(Flow::Done)
    }

    pub(crate) async fn set_finalizer(&mut self, appwrapper: &AppWrapper, present: bool) -> Result<Flow> {
        let finalizers = appwrapper.metadata.finalizers_with(names::FINALIZER, present);
        let written = self
            .patch(appwrapper, vec![json!({"op": "add", "path": "/metadata/finalizers", "value": finalizers})])
            .await?;
        Ok(if written && !present { Flow::Done } else { Flow::Again })
    }

    /// The nodes that the next attempt keeps off.
    pub(crate) fn exclusions(&self, appwrapper: &AppWrapper, policy: &Policy) -> Vec<Exclusion> {
        let mut exclusions = self.context.rules.at_creation.clone();
        if policy.avoid_failed_nodes {
            let world = self.context.index.world();
            exclusions.extend(avoidance::exclusions(&appwrapper.status, &world.witnesses, &world.fleet, Utc::now()));
        }
        exclusions
    }

    async fn create_all(&self, appwrapper: &AppWrapper, policy: &Policy, components: &[usize]) -> Result<Creation> {
        let exclusions = self.exclusions(appwrapper, policy);
        let shields =
            self.context.settings.autoscaler.protect_pods && protection::can_finish(appwrapper, &self.context.kinds);
        let scheduler_name = &self.context.settings.scheduler_name;
        let additions =
            Additions { scheduler_name, exclusions: &exclusions, capture_log_tail: policy.capture_log_tail };
        let mut creation = Creation::default();
        for &index in components {
            let error = match render(appwrapper, index, &self.context.kinds, &additions) {
                Ok(mut object) => {
                    let component = &appwrapper.status.component_status[index];
                    if shields {
                        protection::shield(&mut object, &component.pod_sets);
                    }
                    self.create(appwrapper, component, &object).await.or_else(classify)?
                }
                Err(problem) => Some(CreateError::Fatal(problem)),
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
    async fn create(
        &self,
        appwrapper: &AppWrapper,
        component: &ComponentStatus,
        object: &Value,
    ) -> Result<Option<CreateError>> {
        let (cluster, fatal) = (&self.context.cluster, |problem: String| Ok(Some(CreateError::Fatal(problem))));
        let resource = match self.context.discovery.find(&component.api_version, &component.kind).await? {
            Some(served) if served.namespaced => served.resource,
            Some(_) => return fatal("its kind is cluster-scoped".into()),
            None => {
                return fatal(format!(
                    "the cluster has no such kind in {}; is its CRD installed?",
                    component.api_version
                ));
            }
        };
        let stored = match cluster.create(&resource, self.key.namespace(), object).await {
            // Perhaps by an earlier try whose reply was lost.
            Err(Error::Refused(status)) if status.reason == "AlreadyExists" => {
                let found = cluster.get(&resource, &Key::new(self.key.namespace(), &component.name)).await?;
                let read = |found: &Raw| {
                    Object::read(found.json(), &component.api_version, &component.kind, &self.context.kinds)
                };
                match found.as_ref().map(read).transpose()?.zip(found) {
                    Some((existing, found)) if existing.controller.as_ref() == Some(&appwrapper.metadata.uid) => found,
                    Some((existing, _)) if existing.deletion.is_none() => return Ok(Some(CreateError::NameTaken)),
                    _ => return Ok(Some(CreateError::Transient("an object of that name is being deleted".into()))),
                }
            }
            Err(error) if error.code() == 404 => {
                self.context.discovery.forget(&component.api_version);
                return Err(error);
            }
            answer => answer?,
        };
        if resource == context::pods() {
            self.context.pods.note(&stored);
        } else if let Some(cache) = self.context.components.cache(&resource) {
            cache.note(&stored);
        }
        Ok(None)
    }

    async fn delete(&self, target: Target, force: bool) -> Result<()> {
        let Some(served) = self.context.discovery.find(&target.api_version, &target.kind).await? else { return Ok(()) };
        let key = Key::new(self.key.namespace(), &target.name);
        let left = self.context.cluster.delete(&served.resource, &key, &target.uid, force).await?;
        self.note_deletion(&served.resource, &key, &target.uid, left);
        Ok(())
    }

    fn note_deletion(&self, resource: &Resource, key: &Key, uid: &str, left: Option<Raw>) {
        if *resource == context::pods() {
            match left {
                Some(pod) => self.context.pods.note(&pod),
                None => self.context.pods.forget(key, |pod| pod.uid == uid),
            }
        } else if let Some(cache) = self.context.components.cache(resource) {
            // If a finalizer holds it, the watch brings it back, and a live read finds it meanwhile.
            cache.forget(key, |object| object.uid == uid && object.deletion.is_none());
        }
    }

    /// The time of some sign of life after `since`, if there is one. Stops at the first.
    async fn log_activity(&mut self, since: Time) -> Option<Time> {
        let running: Vec<(Key, Vec<String>, Time)> = {
            let world = self.context.index.world();
            let running = world
                .pods
                .get(self.key)
                .into_iter()
                .flat_map(|pods| pods.iter())
                .filter(|pod| pod.state == State::Running);
            running.map(|pod| (Key::new(self.key.namespace(), &pod.name), pod.containers.clone(), pod.placed)).collect()
        };
        let youngest = running.iter().map(|(_, _, placed)| *placed).max().unwrap_or_else(Utc::now);
        if youngest > since {
            return Some(youngest);
        }
        let mut search = LogSearch::new(since, std::mem::take(&mut self.memo.empty_logs));
        'pods: for (pod, containers, _) in running {
            for container in containers {
                // Room for the timestamp and no more: the line itself may hold secrets.
                let options = LogParams {
                    container: Some(container.clone()),
                    timestamps: true,
                    tail_lines: Some(1),
                    limit_bytes: Some(36),
                    ..LogParams::default()
                };
                let line = self.context.cluster.logs(&pod, &options).await.ok();
                if search.finds_life(pod.name(), &container, line.as_deref(), Utc::now()) {
                    break 'pods;
                }
            }
        }
        self.memo.empty_logs = search.empty;
        search.activity
    }
}

/// What a refused create means for the job. The API server's own trouble is the pass's error, and not the job's.
fn classify(error: Error) -> Result<Option<CreateError>> {
    let words = error.to_string();
    let by_webhook = words.contains("webhook");
    Ok(Some(match error.code() {
        0 | 429 => return Err(error),
        _ if words.contains("failed calling webhook") && words.contains("kueue") => CreateError::KueueDown(words),
        400 if !by_webhook => CreateError::Fatal(words),
        413 | 422 => CreateError::Fatal(words),
        _ => CreateError::Transient(words),
    }))
}
