//! The next step for one gang. Its AppWrapper's phase says which stage it is in.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::TimeDelta;

use super::check::Request;
use crate::api::Time;
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::Key;
use crate::api::status::{ComponentStatus, MESSAGE_LIMIT, PODS_READY, Phase};
use crate::config::autoscaler::GangCapacity;
use crate::config::policy::Policy;
use crate::decide::plan::{Gate, Plan, Read};
use crate::model::components::kinds::Kinds;
use crate::model::gang::fence::FenceableNode;
use crate::model::gang::placeholder::Placeholder;
use crate::model::gang::reservations::Reservations;
use crate::model::gang::turns::Turns;
use crate::model::kueue::names::ADMITTED;
use crate::model::nodes::fleet::Fleet;
use crate::model::pods::group::PodGroup;
use crate::model::request::{Collection, Write};
use crate::util::text::one_line;

/// How long to wait for another gang's fence on a shared node. Two gangs could wait for each other.
const NEIGHBOUR_WAIT: TimeDelta = TimeDelta::seconds(15);
const DELETION_PATIENCE: TimeDelta = TimeDelta::seconds(30);
/// Through a longer pause, a reset's nodes are better used by others.
const LONGEST_HELD_PAUSE: TimeDelta = TimeDelta::minutes(5);

/// Everything that the decision reads.
pub(crate) struct Gang<'a> {
    pub key: &'a Key,
    pub appwrapper: &'a AppWrapper,
    pub request: Option<&'a Request>,
    pub reservations: &'a Reservations,
    pub is_genuine: &'a dyn Fn(&Placeholder) -> bool,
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
    /// The answer to `Read::Launches`.
    pub explanation: Option<String>,
    /// `Read::Placeholders` has been answered.
    pub placeholders_are_live: bool,
    /// Progress is not reported again before then, so that a large gang causes no write for each pod.
    pub quiet_until: Option<Time>,
}

/// The next step in giving back all that a gang holds.
pub(crate) fn release(reservations: &Reservations, gang: &Key, fleet: &Fleet, now: Time) -> Plan {
    let deletes = delete(reservations.placeholders_of(gang), fleet, now);
    let deletes = Plan { gate: gate_behind(reservations, gang), ..deletes };
    if deletes.changes_nothing() {
        Plan { writes: reservations.fenced_for(gang).map(FenceableNode::lift).collect(), ..deletes }
    } else {
        deletes
    }
}

/// Pods made beside their placeholders would launch a second set of nodes.
fn gate_behind(reservations: &Reservations, gang: &Key) -> Gate {
    if reservations.placeholders_of(gang).any(|held| !held.is_forced_out()) { Gate::AwaitingRoom } else { Gate::Open }
}

/// No kubelet will confirm the end of one on a dead node, and nothing runs in one, so those that linger are forced out.
pub(super) fn delete<'a>(placeholders: impl Iterator<Item = &'a Arc<Placeholder>>, fleet: &Fleet, now: Time) -> Plan {
    let mut plan = Plan::default();
    for Placeholder { pod, owner, .. } in placeholders.map(Arc::as_ref).filter(|held| !held.is_forced_out()) {
        let overdue = pod.deletion.as_ref().map(|deletion| deletion.began + DELETION_PATIENCE);
        let force = overdue.is_some_and(|at| at <= now) || pod.node.as_ref().is_some_and(|node| fleet.is_dead(node));
        if force || overdue.is_none() {
            let key = Key::new(owner.namespace(), &pod.name);
            plan.writes.push(Write::delete(Collection::Placeholders, key, &pod.uid, force));
        }
        plan = plan.waking(overdue.filter(|_| !force));
    }
    plan
}

fn unless_empty(writes: impl Iterator<Item = Write>) -> Option<Plan> {
    Some(writes.collect::<Plan>()).filter(|plan| !plan.changes_nothing())
}

impl<'a> Gang<'a> {
    pub fn decide(&self, turns: &mut Turns) -> Plan {
        let backoff = self.request.map(|request| self.follow_backoff(request)).unwrap_or_default();
        let plan = self.request.filter(|request| request.is_live()).and_then(|request| self.stage(request, turns));
        let mut plan = plan.unwrap_or_else(|| release(self.reservations, self.key, self.fleet, self.now));
        if plan.changes_nothing() {
            plan.writes = backoff.writes;
        }
        plan.timers.merge(backoff.timers);
        plan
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
            Phase::Resetting if let Some(end) = self.end_of_long_pause() => {
                Plan { gate: Gate::AwaitingRoom, ..release(self.reservations, self.key, self.fleet, self.now) }
                    .waking(end)
            }
            Phase::Resetting if status.is_deployed() => self.keep_good_nodes(request),
            Phase::Resetting => self.collect(request, turns),
            _ => return None,
        })
    }

    /// Says in `PodsReady` what the check's entry cannot hold. None if it says that already.
    pub(super) fn report(&self, reason: &'static str, message: &str) -> Option<Plan> {
        let message = one_line(message, MESSAGE_LIMIT);
        (self.appwrapper.status.conditions.message(PODS_READY) != message).then(|| {
            let mut status = self.appwrapper.status.clone();
            status.conditions.set(PODS_READY, false, reason, &message, self.now);
            Plan { status: Some(status), ..Plan::default() }
        })
    }

    pub(super) fn is_own(&self, placeholder: &Placeholder, reservation: &str) -> bool {
        placeholder.reservation == reservation
            && placeholder.pod.controller.as_ref() == Some(&self.appwrapper.metadata.uid)
    }

    pub(super) fn node_of(&self, placeholder: &Placeholder) -> Option<&'a FenceableNode> {
        self.reservations.node(placeholder.pod.node.as_ref()?)
    }

    /// Makes these nodes the gang's only fenced ones, but for those that are leaving or another gang's.
    pub(super) fn fence_only(
        &self,
        request: &Request,
        wanted: impl Iterator<Item = &'a FenceableNode>,
    ) -> Option<Plan> {
        let uid = &request.workload.metadata.uid;
        let wanted: BTreeMap<_, _> = wanted.filter(|node| !node.is_leaving()).map(|node| (&node.name, node)).collect();
        let stale =
            self.reservations.fenced_for(self.key).filter(|node| !wanted.contains_key(&node.name) || !node.admits(uid));
        let open = wanted.values().filter(|node| node.tenant().is_none()).map(|node| node.raise(self.key, uid));
        unless_empty(stale.map(FenceableNode::lift).chain(open))
    }

    /// Deleting before fencing would lose the nodes.
    fn hand_over(&self, request: &Request) -> Plan {
        let (reservation, placeholders) = (request.reservation(), || self.reservations.placeholders_of(self.key));
        let own = placeholders().filter(|held| self.is_own(held, &reservation)).take(self.expected_pods());
        let nodes: Vec<&FenceableNode> = own.filter_map(|held| self.node_of(held)).collect();
        let is_shared = nodes.iter().any(|node| node.tenant().is_some_and(|tenant| tenant != *self.key));
        let wake = self.after_deployment(NEIGHBOUR_WAIT).filter(|_| is_shared);
        let step = (self.fence_only(request, nodes.into_iter().chain(self.reservations.fenced_for(self.key))))
            .or_else(|| wake.is_none().then(|| delete(placeholders(), self.fleet, self.now)));
        let gate = gate_behind(self.reservations, self.key);
        let plan = Plan { gate, ..step.unwrap_or_default() }.waking(wake);
        // A new leader's watch may not have shown the last one's placeholders yet.
        let is_unsure = gate == Gate::Open && !self.findings.placeholders_are_live;
        if is_unsure { plan.after_reading(Read::Placeholders(reservation)) } else { plan }
    }

    /// When to begin collecting nodes again, if that is still to come.
    fn end_of_long_pause(&self) -> Option<Time> {
        let status = &self.appwrapper.status;
        let is_long = status.is_requeued() || self.policy.pause_after(status) > LONGEST_HELD_PAUSE;
        let end =
            self.policy.end_of_pause(status, &self.appwrapper.metadata.uid).unwrap_or(self.now + LONGEST_HELD_PAUSE);
        (is_long && end > self.now).then_some(end)
    }

    /// None once the fences have done their work.
    fn await_pods(&self) -> Option<Plan> {
        self.reservations.fences.get(self.key)?;
        let bound = self.pods.iter().filter(|pod| pod.node.is_some()).count();
        let end = self.after_deployment(self.policy.warmup_grace).filter(|_| bound < self.expected_pods())?;
        Some(delete(self.reservations.placeholders_of(self.key), self.fleet, self.now).waking(end))
    }

    /// Before its pods are deleted, or the autoscaler would take the empty nodes away during the pause.
    fn keep_good_nodes(&self, request: &Request) -> Plan {
        let is_good = |node: &&String| !self.fleet.is_dead(node) && self.fleet.evicting_nodes().all(|bad| bad != *node);
        let in_use = self.pods.iter().filter_map(|pod| pod.node.as_ref()).filter(is_good);
        let wanted =
            in_use.filter_map(|node| self.reservations.node(node)).chain(self.reservations.fenced_for(self.key));
        Plan { gate: Gate::AwaitingRoom, ..self.fence_only(request, wanted).unwrap_or_default() }
    }

    fn expected_pods(&self) -> usize {
        let counts = self.appwrapper.status.component_status.iter().map(ComponentStatus::expected_pods);
        counts.fold(0, i64::saturating_add).try_into().unwrap_or_default()
    }

    /// The end of a period that began with the attempt, unless it has passed.
    fn after_deployment(&self, period: TimeDelta) -> Option<Time> {
        Some(self.appwrapper.status.attempt.started_at? + period).filter(|end| *end > self.now)
    }
}
