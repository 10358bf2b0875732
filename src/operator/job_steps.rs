//! Runs the job side's decision, and carries out its steps.

use std::sync::Arc;

use chrono::Utc;
use serde_json::{Value, json};

use super::context;
use super::pass::{Flow, Pass};
use super::watches::kueue::{Link, Standing};
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::Key;
use crate::api::names;
use crate::api::status::Phase;
use crate::client::requests::Result;
use crate::config::policy::Policy;
use crate::config::settings::Mode;
use crate::decide::kueue::defaults;
use crate::decide::kueue::job_side::{self, JobSide};
use crate::decide::kueue::step::{JobPlan, Step, Write};
use crate::decide::lifecycle::observation::Gate;
use crate::decide::lifecycle::plan::Event;
use crate::model::kueue::names::QUEUE_LABEL;
use crate::model::kueue::version::Version;
use crate::model::kueue::workload::Workload;

impl Pass<'_> {
    /// Returns what the lifecycle may do, or None if something changed and the pass must decide again.
    pub(crate) async fn job_side(&mut self, appwrapper: &AppWrapper, policy: &Policy) -> Result<Option<Gate>> {
        let standing = self.context.kueue.borrow().clone();
        if let Some(operations) = self.missed_defaults(appwrapper, &standing) {
            return self.patch(appwrapper, operations).await.map(|_| None);
        }
        let mut plan = self.decide_job_side(appwrapper, policy, &standing, None);
        if let Some(link) = standing.link.as_deref().filter(|_| plan.needs_live_read) {
            let workloads = self.read_workloads(appwrapper, link).await?;
            plan = self.decide_job_side(appwrapper, policy, &standing, Some(&workloads));
        }
        self.wake_at(plan.wake);
        let (Some(step), Some(link)) = (plan.step, &standing.link) else {
            self.notice(appwrapper, plan.event);
            return Ok(Some(plan.gate));
        };
        if plan.needs_current_appwrapper && !self.is_current(Some(appwrapper)).await? {
            return Ok(None);
        }
        let done = match step {
            Step::Start(infos) => {
                let infos = infos.iter().enumerate().filter(|(_, infos)| !infos.is_empty());
                let infos = infos.map(|(index, infos)| add(&infos_path(index), json!(infos)));
                self.patch(appwrapper, infos.chain([add("/spec/suspend", json!(false))]).collect()).await?
            }
            Step::Stop => {
                let with_infos = appwrapper
                    .spec
                    .components
                    .iter()
                    .enumerate()
                    .filter(|(_, component)| !component.pod_set_infos.is_empty());
                let removals = with_infos.map(|(index, _)| json!({"op": "remove", "path": infos_path(index)}));
                self.patch(appwrapper, removals.chain([add("/spec/suspend", json!(true))]).collect()).await?
            }
            Step::DeleteAppWrapper => {
                let left = self
                    .context
                    .cluster
                    .delete(&context::appwrappers(), self.key, &appwrapper.metadata.uid, false)
                    .await?;
                left.inspect(|left| self.context.appwrappers.note(left)).is_some()
            }
            Step::Workload(write) => self.write_workload(link, write).await.inspect_err(|error| {
                // The user is the one who can mend what Kueue finds invalid.
                if matches!(error.code(), 400 | 403 | 422) {
                    self.notice(
                        appwrapper,
                        Some(Event::warning("WorkloadRefused", format!("Its Workload was refused: {error}"))),
                    );
                }
            })?,
        };
        plan.event.iter().filter(|_| done).for_each(|event| self.context.events.on_appwrapper(appwrapper, event));
        Ok(None)
    }

    /// The queue that the webhook would have given an AppWrapper, had it seen it.
    fn missed_defaults(&self, appwrapper: &AppWrapper, standing: &Standing) -> Option<Vec<Value>> {
        let metadata = &appwrapper.metadata;
        if appwrapper.status.phase != Phase::New
            || metadata.annotations.contains_key(names::SUBMITTED)
            || metadata.is_deleting()
        {
            return None;
        }
        let mut defaulted = appwrapper.clone();
        standing.read(|state| defaults::apply(&mut defaulted, standing.mode, &self.context.settings, &state.catalog));
        (defaulted.metadata.label(QUEUE_LABEL) != metadata.label(QUEUE_LABEL)).then(|| {
            vec![
                add("/metadata/labels", json!(defaulted.metadata.labels)),
                add("/spec/suspend", json!(defaulted.spec.suspend)),
            ]
        })
    }

    fn decide_job_side(
        &self,
        appwrapper: &AppWrapper,
        policy: &Policy,
        standing: &Standing,
        live: Option<&[Arc<Workload>]>,
    ) -> JobPlan {
        standing.read(|state| {
            let job_side = JobSide {
                appwrapper,
                workloads: live.unwrap_or(state.workloads.get(self.key).map_or(&[], Vec::as_slice)),
                live: live.is_some(),
                mode: standing.mode,
                version: standing.link.as_ref().map_or(Version::V1beta2, |link| link.version),
                catalog: &state.catalog,
                settings: &self.context.settings,
                kinds: &self.context.kinds,
                paused: policy.paused,
                now: Utc::now(),
            };
            let plan = job_side.decide();
            // Under the lock, and before any live read, so that no change can slip between the look and the wait.
            if plan.waits_for_catalog {
                self.context.index.queue.park(self.key);
            }
            plan
        })
    }

    /// Those that the cache knows of, and those that it could have missed.
    async fn read_workloads(&self, appwrapper: &AppWrapper, link: &Link) -> Result<Vec<Arc<Workload>>> {
        let metadata = &appwrapper.metadata;
        let expected =
            defaults::prebuilt_name(metadata).map_or_else(|| job_side::workload_name(metadata), str::to_owned);
        let mut names = std::collections::BTreeSet::from([expected]);
        names.extend(
            link.state().workloads.get(self.key).into_iter().flatten().map(|workload| workload.metadata.name.clone()),
        );
        let mut workloads = Vec::new();
        for name in names.iter().filter(|name| !name.is_empty()) {
            workloads.extend(self.refresh_workload(link, name).await?);
        }
        Ok(workloads)
    }

    async fn refresh_workload(&self, link: &Link, name: &str) -> Result<Option<Arc<Workload>>> {
        let key = Key::new(self.key.namespace(), name);
        let held = link.workloads.get(&key);
        let Some(latest) = self.context.cluster.get(&link.workload_resource(), &key).await? else {
            link.workloads.forget(&key, |now_held| held.as_deref() == Some(now_held));
            return Ok(None);
        };
        link.workloads.note(&latest);
        Ok(Some(Arc::new(Workload::read(latest.json())?)))
    }

    /// Returns false, with the cache brought up to date, if somebody else wrote first.
    pub(crate) async fn write_workload(&self, link: &Link, write: Write) -> Result<bool> {
        let (cluster, resource, namespace) = (&self.context.cluster, link.workload_resource(), self.key.namespace());
        let key = |name: &str| Key::new(namespace, name);
        // The reply to a write that lets an object go does not show that it went.
        let (answer, name, may_go) = match write {
            Write::Create(workload) => {
                let name = crate::util::json::text(&workload["metadata"]["name"]).to_owned();
                (cluster.create(&resource, namespace, &workload).await.map(Some), name, false)
            }
            Write::Patch { name, patch } => {
                let deleting = link
                    .workloads
                    .get(&key(&name))
                    .is_some_and(|held| held.whole.iter().any(|held| held.metadata.is_deleting()));
                (cluster.patch(&resource, &key(&name), patch).await.map(Some), name, deleting)
            }
            Write::PatchStatus { name, patch } => {
                (cluster.patch_status(&resource, &key(&name), patch).await.map(Some), name, false)
            }
            Write::Delete { name, uid } => (cluster.delete(&resource, &key(&name), &uid, false).await, name, true),
        };
        match answer {
            Ok(Some(stored)) if !may_go => {
                link.workloads.note(&stored);
                Ok(true)
            }
            Ok(_) => self.refresh_workload(link, &name).await.map(|_| true),
            Err(error) if matches!(error.code(), 404 | 409) => self.refresh_workload(link, &name).await.map(|_| false),
            Err(error) => Err(error),
        }
    }

    /// The AppWrapper is gone.
    pub(crate) async fn release_orphans(&mut self) -> Result<Flow> {
        let standing = self.context.kueue.borrow().clone();
        let Some(link) = standing.link.as_deref().filter(|_| standing.mode == Some(Mode::External)) else {
            return Ok(Flow::Done);
        };
        let plan = job_side::release_orphans(link.state().workloads.get(self.key).into_iter().flatten());
        let Some(Step::Workload(write)) = plan.and_then(|plan| plan.step) else { return Ok(Flow::Done) };
        if self.is_current(None).await? {
            self.write_workload(link, write).await?;
        }
        Ok(Flow::Again)
    }
}

fn infos_path(component: usize) -> String {
    format!("/spec/components/{component}/podSetInfos")
}

fn add(path: &str, value: Value) -> Value {
    json!({"op": "add", "path": path, "value": value})
}
