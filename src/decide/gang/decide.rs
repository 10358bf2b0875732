//! The next step for one gang. Its AppWrapper's phase says which stage it is in.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use chrono::TimeDelta;
use serde_json::Value;

use super::check::Request;
use super::shape::Shape;
use crate::api::Time;
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::Key;
use crate::api::status::{ComponentStatus, MESSAGE_LIMIT, PODS_READY, Phase, RESOURCES_DEPLOYED};
use crate::config::autoscaler::GangCapacity;
use crate::config::policy::Policy;
use crate::decide::kueue::step::Write;
use crate::decide::lifecycle::plan::Event;
use crate::model::components::kinds::Kinds;
use crate::model::gang::fence::Site;
use crate::model::gang::placeholder::Placeholder;
use crate::model::gang::turns::Turns;
use crate::model::kueue::names::ADMITTED;
use crate::model::nodes::fleet::Fleet;
use crate::model::pods::group::PodGroup;
use crate::util::text::one_line;

/// How long to wait for another gang's fence on a shared node. Two gangs could wait for each other.
const NEIGHBOUR_WAIT: TimeDelta = TimeDelta::seconds(15);

/// The room that all gangs hold.
#[derive(Default)]
pub(crate) struct Room {
    /// By AppWrapper, then name.
    pub placeholders: HashMap<Key, BTreeMap<String, Arc<Placeholder>>>,
    pub sites: HashMap<String, Arc<Site>>,
    /// The fenced nodes, by AppWrapper.
    pub fences: HashMap<Key, BTreeSet<String>>,
}

/// Everything that the decision reads.
pub(crate) struct Gang<'a> {
    pub key: &'a Key,
    pub appwrapper: &'a AppWrapper,
    pub request: Option<&'a Request>,
    pub room: &'a Room,
    pub pods: &'a PodGroup,
    pub fleet: &'a Fleet,
    pub kinds: &'a Kinds,
    pub settings: &'a GangCapacity,
    pub policy: &'a Policy,
    pub findings: &'a Findings,
    pub now: Time,
}

/// What the earlier steps of this pass found out.
#[derive(Default)]
pub(crate) struct Findings {
    /// Why placeholders cannot be created.
    pub refusal: Option<String>,
    /// The answer to `Step::Explain`.
    pub explanation: Option<String>,
    /// Progress is not reported again before then, so that a large gang causes no write for each pod.
    pub quiet_until: Option<Time>,
}

#[derive(Debug, Default)]
pub(crate) struct Plan {
    /// After it, decide again.
    pub step: Option<Step>,
    /// Emitted once the step is done.
    pub event: Option<Event>,
    /// No attempt may begin, and no component be created.
    pub holds: bool,
    /// It is collecting, or waits to.
    pub in_line: bool,
    pub wake: Option<Time>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Step {
    Create(Vec<Shape>),
    Delete(Vec<Arc<Placeholder>>),
    /// Merge patches, by node.
    Fence(Vec<(String, Value)>),
    Workload(Write),
    /// Find out why these have no node.
    Explain(Vec<Arc<Placeholder>>),
    /// Say in the AppWrapper's `PodsReady` condition what the check's entry cannot hold.
    Report {
        reason: &'static str,
        message: String,
    },
}

impl From<Step> for Plan {
    fn from(step: Step) -> Self {
        Self { step: Some(step), ..Self::default() }
    }
}

impl Room {
    pub(super) fn placeholders_of(&self, gang: &Key) -> impl Iterator<Item = &Arc<Placeholder>> + use<'_> {
        self.placeholders.get(gang).into_iter().flat_map(BTreeMap::values)
    }

    pub(super) fn fenced_for(&self, gang: &Key) -> impl Iterator<Item = &Site> + use<'_> {
        self.fences.get(gang).into_iter().flatten().filter_map(|name| self.site(name))
    }

    pub(super) fn site(&self, name: &str) -> Option<&Site> {
        self.sites.get(name).map(Arc::as_ref)
    }

    /// The next step in giving back all that a gang holds.
    pub fn release(&self, gang: &Key) -> Option<Step> {
        delete(self.placeholders_of(gang)).or_else(|| fence(self.fenced_for(gang).map(|site| (site, site.lift()))))
    }
}

pub(super) fn delete<'a>(placeholders: impl Iterator<Item = &'a Arc<Placeholder>>) -> Option<Step> {
    let staying: Vec<_> = placeholders.filter(|held| held.pod.deletion.is_none()).cloned().collect();
    (!staying.is_empty()).then_some(Step::Delete(staying))
}

fn fence<'a>(patches: impl Iterator<Item = (&'a Site, Value)>) -> Option<Step> {
    let patches: Vec<_> = patches.map(|(site, patch)| (site.name.clone(), patch)).collect();
    (!patches.is_empty()).then_some(Step::Fence(patches))
}

impl<'a> Gang<'a> {
    pub fn decide(&self, turns: &mut Turns) -> Plan {
        let backoff = self.request.map(|request| self.follow_backoff(request)).unwrap_or_default();
        let plan = self.request.filter(|request| request.is_live()).and_then(|request| self.stage(request, turns));
        let plan = plan.unwrap_or_else(|| Plan { step: self.room.release(self.key), ..Plan::default() });
        Plan { step: plan.step.or(backoff.step), wake: plan.wake.or(backoff.wake), ..plan }
    }

    /// None if it needs no room.
    fn stage(&self, request: &Request, turns: &mut Turns) -> Option<Plan> {
        let AppWrapper { metadata, spec, status, .. } = self.appwrapper;
        if metadata.is_deleting() || self.policy.paused || !self.appwrapper.is_ours() {
            return None;
        }
        Some(match status.phase {
            Phase::New | Phase::Suspended if request.workload.is(ADMITTED) => Plan::default(),
            Phase::New | Phase::Suspended => self.collect(request, turns),
            _ if spec.suspend => return None,
            Phase::Resuming => self.hand_over(request),
            Phase::Running => return self.await_pods(),
            Phase::Resetting if status.is_deployed() => self.keep_good_nodes(request),
            Phase::Resetting => self.collect(request, turns),
            _ => return None,
        })
    }

    /// None if the AppWrapper says that already.
    pub(super) fn report(&self, reason: &'static str, message: &str) -> Option<Step> {
        let message = one_line(message, MESSAGE_LIMIT);
        (self.appwrapper.status.conditions.message(PODS_READY) != message).then_some(Step::Report { reason, message })
    }

    pub(super) fn is_own(&self, placeholder: &Placeholder, reservation: &str) -> bool {
        placeholder.reservation == reservation
            && placeholder.pod.controller.as_ref() == Some(&self.appwrapper.metadata.uid)
    }

    pub(super) fn site_of(&self, placeholder: &Placeholder) -> Option<&'a Site> {
        self.room.site(placeholder.pod.node.as_ref()?)
    }

    /// Makes these nodes the gang's only fenced ones, but for those that are leaving or another gang's.
    pub(super) fn fence_only(&self, request: &Request, wanted: impl Iterator<Item = &'a Site>) -> Option<Step> {
        let uid = &request.workload.metadata.uid;
        let wanted: BTreeMap<_, _> = wanted.filter(|site| !site.is_leaving()).map(|site| (&site.name, site)).collect();
        let stale = self.room.fenced_for(self.key).filter(|site| !wanted.contains_key(&site.name) || !site.admits(uid));
        let open =
            wanted.values().filter(|site| site.tenant().is_none()).map(|site| (*site, site.raise(self.key, uid)));
        fence(stale.map(|site| (site, site.lift())).chain(open))
    }

    /// Creating the pods first would launch a second set of nodes, and deleting before fencing would lose the first.
    fn hand_over(&self, request: &Request) -> Plan {
        let (reservation, placeholders) = (request.reservation(), || self.room.placeholders_of(self.key));
        let own = placeholders().filter(|held| self.is_own(held, &reservation)).take(self.expected_pods());
        let sites: Vec<&Site> = own.filter_map(|held| self.site_of(held)).collect();
        let is_shared = sites.iter().any(|site| site.tenant().is_some_and(|tenant| tenant != *self.key));
        let wake = self.after_deployment(NEIGHBOUR_WAIT).filter(|_| is_shared);
        let step = (self.fence_only(request, sites.into_iter().chain(self.room.fenced_for(self.key))))
            .or_else(|| delete(placeholders()).filter(|_| wake.is_none()));
        Plan { step, wake, holds: placeholders().next().is_some(), ..Plan::default() }
    }

    /// None once the fences have done their work.
    fn await_pods(&self) -> Option<Plan> {
        self.room.fences.get(self.key)?;
        let bound = self.pods.iter().filter(|pod| pod.node.is_some()).count();
        let end = self.after_deployment(self.policy.warmup_grace).filter(|_| bound < self.expected_pods())?;
        Some(Plan { step: delete(self.room.placeholders_of(self.key)), wake: Some(end), ..Plan::default() })
    }

    /// Before its pods are deleted, or the autoscaler would take the empty nodes away during the pause.
    fn keep_good_nodes(&self, request: &Request) -> Plan {
        let is_good = |node: &&String| !self.fleet.is_dead(node) && self.fleet.evicting_nodes().all(|bad| bad != *node);
        let in_use = self.pods.iter().filter_map(|pod| pod.node.as_ref()).filter(is_good);
        let wanted = in_use.filter_map(|node| self.room.site(node)).chain(self.room.fenced_for(self.key));
        Plan { step: self.fence_only(request, wanted), holds: true, ..Plan::default() }
    }

    fn expected_pods(&self) -> usize {
        let counts = self.appwrapper.status.component_status.iter().map(ComponentStatus::expected_pods);
        counts.fold(0, i64::saturating_add).try_into().unwrap_or_default()
    }

    /// The end of a period that began with the attempt, unless it has passed.
    fn after_deployment(&self, period: TimeDelta) -> Option<Time> {
        Some(self.appwrapper.status.conditions.since(RESOURCES_DEPLOYED)? + period).filter(|end| *end > self.now)
    }
}
