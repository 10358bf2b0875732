//! Runs the gang-capacity decision, and carries out its steps.

use std::sync::Arc;

use chrono::{TimeDelta, Utc};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use serde_json::Value;
use tracing::warn;

use super::gang_room::{Gangs, State};
use super::pass::Pass;
use super::{context, gang_lookups};
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::Key;
use crate::api::status::PODS_READY;
use crate::client::requests::Result;
use crate::config::policy::Policy;
use crate::decide::gang::check::Request;
use crate::decide::gang::decide::{Findings, Gang, Plan, Step};
use crate::decide::gang::shape::Shape;
use crate::decide::lifecycle::observation::Gate;
use crate::model::components::affinity;
use crate::model::gang::placeholder::Placeholder;
use crate::model::kueue::catalog::Kind;
use crate::model::pods::group::PodGroup;
use crate::util::json::text;
use crate::util::text::one_line;

/// A gang's placeholders should reach Karpenter within one of its batches.
const WRITES_AT_ONCE: usize = 16;
const REPORT_INTERVAL: TimeDelta = TimeDelta::milliseconds(2500);
const RETRY: TimeDelta = TimeDelta::seconds(2);

impl Pass<'_> {
    /// Returns what the lifecycle may do, or None if something changed and the pass must decide again.
    pub(crate) async fn gang_capacity(&mut self, appwrapper: &AppWrapper, policy: &Policy, gate: Gate) -> Option<Gate> {
        let Some(gangs) = &self.context.gangs else { return Some(gate) };
        let mut findings = Findings { quiet_until: self.memo.capacity_quiet_until, ..Findings::default() };
        loop {
            let plan = self.decide_gang(gangs, appwrapper, policy, &findings);
            self.wake_at(plan.wake);
            let gate = if plan.holds && gate != Gate::Paused { Gate::AwaitingRoom } else { gate };
            if findings.refusal.is_some() || findings.explanation.is_some() {
                self.memo.capacity_quiet_until = Some(Utc::now() + REPORT_INTERVAL);
            }
            let done = match plan.step {
                None => {
                    self.memo.capacity_quiet_until.take_if(|_| !plan.in_line);
                    return Some(gate);
                }
                Some(Step::Explain(waiting)) => {
                    findings.explanation = Some(gang_lookups::explain(self.context, self.key, &waiting).await);
                    continue;
                }
                Some(Step::Create(shapes)) => match self.create_placeholders(gangs, appwrapper, policy, shapes).await {
                    Ok(()) => Ok(true),
                    Err(error) => {
                        findings.refusal = Some(format!("A placeholder cannot be created: {error}"));
                        continue;
                    }
                },
                Some(Step::Report { reason, message }) => {
                    let mut status = appwrapper.status.clone();
                    status.conditions.set(PODS_READY, false, reason, &message, Utc::now());
                    self.write_status(appwrapper, &status).await
                }
                Some(step) => self.change_room(gangs, step).await,
            };
            match done {
                Ok(done) => plan
                    .event
                    .iter()
                    .filter(|_| done)
                    .for_each(|event| self.context.events.on_appwrapper(appwrapper, event)),
                // It must not keep the lifecycle from acting on a fault.
                Err(error) => {
                    warn!(error = one_line(&error.to_string(), 1000), "a gang-capacity step failed; trying again");
                    self.wake_at(Some(Utc::now() + RETRY));
                    return Some(gate);
                }
            }
            return None;
        }
    }

    /// The AppWrapper is gone.
    pub(crate) async fn release_room(&mut self) -> Result<()> {
        let Some(gangs) = &self.context.gangs else { return Ok(()) };
        if gangs.state().turns.leave(self.key) {
            self.context.index.queue.unpark();
        }
        let step = gangs.state().room.release(self.key);
        if let Some(step) = step {
            self.change_room(gangs, step).await?;
            self.wake_at(Some(Utc::now()));
        }
        Ok(())
    }

    fn decide_gang(&self, gangs: &Gangs, appwrapper: &AppWrapper, policy: &Policy, findings: &Findings) -> Plan {
        let (context, queue) = (self.context, &self.context.index.queue);
        let standing = context.kueue.borrow().clone();
        let request = standing.read(|kueue| {
            let mut workloads = kueue.workloads.get(self.key)?.iter();
            let workload = workloads
                .find(|workload| workload.owner().is_some_and(|owner| owner.uid == appwrapper.metadata.uid))?;
            let checks = &workload.status.admission_checks;
            if checks.iter().any(|check| kueue.catalog.get(Kind::AdmissionCheck, &check.name).is_none()) {
                queue.park(self.key);
            }
            Some(Request::new(workload, &kueue.catalog))
        });
        let (world, no_pods) = (context.index.world(), PodGroup::default());
        let State { room, turns } = &mut *gangs.state();
        let gang = Gang {
            key: self.key,
            appwrapper,
            request: request.as_ref(),
            room,
            pods: world.pods.get(self.key).unwrap_or(&no_pods),
            fleet: &world.fleet,
            kinds: &context.kinds,
            settings: &context.settings.autoscaler.gang_capacity,
            policy,
            findings,
            now: Utc::now(),
        };
        let plan = gang.decide(turns);
        // Under the lock, so that no turn can end between the look and the wait.
        if plan.in_line {
            queue.park(self.key);
        } else if turns.leave(self.key) {
            queue.unpark();
        }
        plan
    }

    /// Returns false if somebody else wrote first.
    async fn change_room(&self, gangs: &Gangs, step: Step) -> Result<bool> {
        let link = self.context.kueue.borrow().link.clone();
        let writes = match (step, link) {
            (Step::Workload(write), Some(link)) => return self.write_workload(&link, write).await,
            (Step::Delete(held), _) => {
                held.into_iter().map(|held| self.delete_placeholder(gangs, held).boxed()).collect()
            }
            (Step::Fence(patches), _) => {
                patches.into_iter().map(|(node, patch)| self.patch_site(gangs, node, patch).boxed()).collect()
            }
            _ => return Ok(false),
        };
        side_by_side(writes).await.map(|()| true)
    }

    async fn create_placeholders(
        &self,
        gangs: &Gangs,
        appwrapper: &AppWrapper,
        policy: &Policy,
        mut shapes: Vec<Shape>,
    ) -> Result<()> {
        let (exclusions, scheduler_name) = (self.exclusions(appwrapper, policy), &self.context.settings.scheduler_name);
        for shape in &mut shapes {
            affinity::exclude(&mut shape.pod, &exclusions);
            if !scheduler_name.is_empty() && text(&shape.pod["spec"]["schedulerName"]).is_empty() {
                shape.pod["spec"]["schedulerName"] = scheduler_name.as_str().into();
            }
            for claim in std::mem::take(&mut shape.volume_claims) {
                shape.stay_near(
                    &gang_lookups::volume(&self.context.cluster, &Key::new(self.key.namespace(), &claim)).await?,
                );
            }
        }
        let pods = shapes.iter().flat_map(|shape| shape.names.iter().map(|name| (name, &shape.pod)));
        let writes = pods.map(|(name, pod)| self.create_placeholder(gangs, name, pod).boxed()).collect();
        side_by_side(writes).await
    }

    async fn create_placeholder(&self, gangs: &Gangs, name: &str, pod: &Value) -> Result<()> {
        let mut pod = pod.clone();
        pod["metadata"]["name"] = name.into();
        gangs.placeholders.note(&self.context.cluster.create(&context::pods(), self.key.namespace(), &pod).await?);
        Ok(())
    }

    async fn delete_placeholder(&self, gangs: &Gangs, held: Arc<Placeholder>) -> Result<()> {
        let key = Key::new(self.key.namespace(), &held.pod.name);
        match self.context.cluster.delete(&context::pods(), &key, &held.pod.uid, false).await? {
            Some(left) => gangs.placeholders.note(&left),
            None => gangs.placeholders.forget(&key, |cached| cached.pod.uid == held.pod.uid),
        }
        Ok(())
    }

    /// After a conflict, the cache has the newer node.
    async fn patch_site(&self, gangs: &Gangs, node: String, patch: Value) -> Result<()> {
        let (cluster, key) = (&self.context.cluster, Key::cluster_wide(&node));
        let stored = match cluster.patch(&context::nodes(), &key, patch).await {
            Err(error) if matches!(error.code(), 404 | 409) => cluster.get(&context::nodes(), &key).await?,
            answer => Some(answer?),
        };
        match stored {
            Some(stored) => gangs.sites.note(&stored),
            None => gangs.sites.forget(&key, |_| true),
        }
        Ok(())
    }
}

async fn side_by_side(writes: Vec<BoxFuture<'_, Result<()>>>) -> Result<()> {
    stream::iter(writes).buffer_unordered(WRITES_AT_ONCE).boxed().try_collect().await
}
