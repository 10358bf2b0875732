//! Everything that `status` reads from the cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use chrono::Utc;

use crate::api::Time;
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::Key;
use crate::api::status::{ComponentStatus, Phase, RESOURCES_DEPLOYED, UNHEALTHY};
use crate::config::policy::Policy;
use crate::decide::gang::backoff::final_eviction;
use crate::decide::lifecycle::observation::{Copies, LogEvidence, Observation};
use crate::decide::plan::Gate;
use crate::model::agents::table::JobAgents;
use crate::model::components::kinds::{Kinds, Outcome};
use crate::model::components::object::Object;
use crate::model::components::obstacle::Obstacle;
use crate::model::components::shape::Shape;
use crate::model::inquiry::Inquiry;
use crate::model::node_leases::NodeLeases;
use crate::model::nodes::fleet::Fleet;
use crate::model::pods::group::PodGroup;
use crate::model::pods::stops::Stops;
use crate::plugin::session::{Name, Session, label_of, unknown_fleet};
use crate::plugin::why::Queueing;

pub(super) struct Facts {
    pub appwrapper: AppWrapper,
    pub policy: Policy,
    pub kinds: Kinds,
    pub queueing: Queueing,
    /// None if they may not be read.
    pub pods: Option<PodGroup>,
    pub objects: Vec<Object>,
    /// By component: the last warning about one that has made too few pods.
    pub warnings: BTreeMap<usize, String>,
    inquiry: Inquiry,
    pub fleet: Fleet,
    /// Never read: a user may not.
    leases: NodeLeases,
    /// The operator marks the pods that were stopped, so the others are taken at their word.
    stops: Stops,
    pub now: Time,
}

impl Facts {
    pub async fn read(session: &Session, name: &Name) -> Result<Self> {
        let appwrapper = session.appwrapper(name).await?;
        let (status, label) = (&appwrapper.status, label_of(&appwrapper));
        let (settings, queueing, pods) = tokio::join!(
            session.settings(),
            Queueing::read(session, &appwrapper),
            session.pods(&session.namespace, &label)
        );
        let now = Utc::now();
        let pods = session
            .optional("pods", pods)
            .filter(|_| !appwrapper.is_dispatched())
            .map(|pods| PodGroup::default().refreshed(pods.into_iter().map(Arc::new), now));
        let kinds = Kinds::new(&settings.kinds);
        let troubled = status.phase == Phase::Running && (!status.is_ready() || status.conditions.is_true(UNHEALTHY));

        let may_exist = |it: &ComponentStatus| status.is_deployed() || it.conditions.is_true(RESOURCES_DEPLOYED);
        let (mut objects, mut warnings) = (Vec::new(), BTreeMap::new());
        for (index, component) in status.component_status.iter().enumerate().filter(|(_, it)| may_exist(it)) {
            let found = match appwrapper.is_dispatched() {
                true => None,
                false => session.optional(&component.to_string(), read_object(session, component, &kinds).await),
            };
            let made = pods.as_ref().map(|pods| pods.count(|owner| owner == Some(index)).all);
            if let Some(Some(object)) = &found
                && troubled
                && made.is_some_and(|made| made < component.expected_pods())
            {
                warnings.extend(session.last_warning(&object.uid).await.map(|warning| (index, warning)));
            }
            objects.extend(found.unwrap_or_else(|| Some(taken_on_trust(component, &appwrapper))));
        }
        let obstacle = warnings.values().find_map(|words| Obstacle::in_refusal(words));
        let mut inquiry = Inquiry { at: now, obstacle, ..Inquiry::default() };
        if let Some(pod) = pods.as_ref().and_then(|pods| pods.starters().next()).filter(|_| troubled) {
            (inquiry.pod.uid, inquiry.pod.warning) = (pod.uid.clone(), session.last_warning(&pod.uid).await);
        }
        // Nodes bear on the outcome only where they could excuse a failure.
        let fleet =
            if troubled && pods.is_some() { session.optional("nodes", session.fleet(&settings).await) } else { None };
        Ok(Self {
            policy: session.policy(&settings, &appwrapper.metadata).await,
            fleet: fleet.unwrap_or_else(|| unknown_fleet(&settings)),
            leases: NodeLeases::default(),
            stops: pods.iter().flat_map(PodGroup::iter).map(|pod| (pod.uid.clone(), None)).collect(),
            appwrapper,
            kinds,
            queueing,
            pods,
            objects,
            warnings,
            inquiry,
            now,
        })
    }

    /// As the operator would see it.
    pub fn observation<'a>(&'a self, pods: &'a PodGroup, objects: &'a [Object]) -> Observation<'a> {
        Observation {
            appwrapper: &self.appwrapper,
            policy: &self.policy,
            kinds: &self.kinds,
            fleet: &self.fleet,
            leases: &self.leases,
            pods,
            agents: JobAgents::none(),
            offers_agents: false,
            objects,
            live: true,
            gate: if self.policy.paused { Gate::Paused } else { Gate::Open },
            eviction: None,
            unusable_admission: None,
            final_eviction: self.queueing.workload().and_then(final_eviction),
            predecessors: &[],
            has_lost_worker: false,
            stops: &self.stops,
            copies: Copies {
                log_of_attempt: Some(self.appwrapper.status.attempt.number),
                runtimes: true,
                record: true,
            },
            creation: None,
            inquiry: Some(&self.inquiry),
            logs: LogEvidence::default(),
            steady_since: Time::default(),
            seed: 0,
            now: self.now,
        }
    }
}

async fn read_object(session: &Session, component: &ComponentStatus, kinds: &Kinds) -> Result<Option<Object>> {
    let ComponentStatus { api_version, kind, name, .. } = component;
    let Some(served) = session.discovery.find(api_version, kind).await? else { return Ok(None) };
    let found = session.cluster.get(&served.resource, &Key::new(&session.namespace, name)).await?;
    Ok(found.map(|found| Object::read(found.json(), api_version, kind, kinds)).transpose()?)
}

/// A component that may not be read is not missing.
fn taken_on_trust(component: &ComponentStatus, appwrapper: &AppWrapper) -> Object {
    Object {
        api_version: component.api_version.clone(),
        kind: component.kind.clone(),
        name: component.name.clone(),
        uid: String::new(),
        appwrapper: appwrapper.metadata.key(),
        controller: Some(appwrapper.metadata.uid.clone()),
        created: Time::default(),
        deletion: None,
        outcome: Outcome::Open,
        succeeded_at: None,
        shape: Shape::default(),
    }
}
