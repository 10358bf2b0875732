//! Collecting a placeholder for every pod: before admission, and again after each reset.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use chrono::TimeDelta;

use super::check::Request;
use super::decide::{Gang, delete};
use super::shape;
use crate::api::Time;
use crate::api::duration::GoDuration;
use crate::api::status::{CAPACITY_FOUND, PODS_READY, Phase, WAITING_FOR_CAPACITY};
use crate::decide::plan::{Create, Gate, Plan, Read};
use crate::model::gang::fence::FenceableNode;
use crate::model::gang::placeholder::{Placeholder, Shape};
use crate::model::gang::turns::{Ticket, Turns};
use crate::model::kueue::names::QUOTA_RESERVED;
use crate::model::kueue::workload::CheckState;
use crate::model::pods::pod::State;
use crate::util::text::counted;

/// No watch brings Karpenter's reasons, or the end of a refusal.
const POLL: TimeDelta = TimeDelta::seconds(3);
/// A turn that has gone on for too long ends with no event.
const TURN_POLL: TimeDelta = TimeDelta::seconds(30);
/// How long a new node stays fenced with no placeholder on it, once it is ready. Its GPUs appear later than that.
const BOOT_PATIENCE: TimeDelta = TimeDelta::minutes(2);

impl<'a> Gang<'a> {
    pub(super) fn collect(&self, request: &Request, turns: &mut Turns) -> Plan {
        let waiting = |plan| Plan { gate: Gate::AwaitingRoom, parks: true, ..plan };
        let additions = match &request.additions {
            Ok(additions) => additions,
            Err(problem) => return waiting(self.tell(request, &format!("Cannot look for capacity: {problem}"))),
        };
        let shapes = match shape::shapes(self.appwrapper, self.kinds, request, additions, self.settings) {
            Ok(shapes) => shapes,
            Err(why) => return waiting(self.reject(request, &format!("Room cannot be held for this gang: {why}"))),
        };
        let (names, reservation) =
            (BTreeSet::from_iter(shapes.iter().flat_map(|shape| &shape.names)), request.reservation());
        let is_useful = |held: &&Arc<Placeholder>| {
            let is_stranded = held.pod.node.as_ref().is_some_and(|node| self.fleet.is_dead(node))
                || self.node_of(held).is_some_and(|node| node.deleting);
            let is_lost = held.pod.trouble.is_some() || !held.pod.live || is_stranded;
            names.contains(&held.pod.name) && self.is_own(held, &reservation) && !is_lost
        };
        let (held, useless): (Vec<_>, Vec<_>) = self.reservations.placeholders_of(self.key).partition(is_useful);
        let deletes = Some(delete(useless.into_iter(), self.fleet, self.now)).filter(|plan| !plan.changes_nothing());
        if let Some(step) = deletes.or_else(|| self.fence_only(request, self.nodes_to_keep(&held))) {
            return waiting(step);
        }

        let has_room = |held: &Placeholder| {
            held.pod.state == State::Running && self.node_of(held).is_some_and(|node| !node.is_leaving())
        };
        let (placed, total) = (held.iter().filter(|held| has_room(held)).count(), names.len());
        if placed == total {
            let message = format!("There is room for {}", counted(total as i64, "pod"));
            let has_waited = self.appwrapper.status.conditions.reason(PODS_READY) == WAITING_FOR_CAPACITY;
            let answer = request.answer(CheckState::Ready, &message, self.now).map(Plan::from);
            let step = answer.or_else(|| self.report(CAPACITY_FOUND, &message).filter(|_| has_waited));
            return step.unwrap_or_default();
        }
        if !self.is_reset() && request.entries().any(|entry| entry.state == CheckState::Ready) {
            return waiting(self.tell(request, "Waiting for capacity: some of the room that was held is lost"));
        }
        if !self.has_turn(request, turns, !held.is_empty()) {
            let words = "Waiting for capacity: another gang is collecting nodes of the same flavor first";
            return waiting(self.tell(request, words).waking(self.now + TURN_POLL));
        }
        waiting(match self.missing(shapes) {
            missing if missing.is_empty() || self.findings.refusal.is_some() => {
                self.wait(request, &held, &format!("{placed}/{total} pods have room"))
            }
            missing => Plan { create: Some(Create::Placeholders(missing)), ..Plan::default() },
        })
    }

    /// A gang that waits keeps others from their turn, so its owner may shorten the wait but not lengthen it.
    pub(super) fn timeout(&self) -> GoDuration {
        self.policy.capacity_timeout.map_or(self.settings.timeout, |own| own.min(self.settings.timeout))
    }

    fn is_reset(&self) -> bool {
        self.appwrapper.status.phase == Phase::Resetting
    }

    /// A reset does not queue: the gang ahead of it could be waiting for its very nodes.
    fn has_turn(&self, request: &Request, turns: &mut Turns, has_begun: bool) -> bool {
        let workload = &request.workload;
        let rank = (Reverse(workload.priority), workload.metadata.creation_timestamp);
        let ticket =
            Ticket { flavors: request.flavors(), rank, granted: (has_begun || self.is_reset()).then_some(self.now) };
        let collecting = self.reservations.placeholders.values().filter_map(|of_a_gang| {
            of_a_gang.values().map(Arc::as_ref).find(|held| held.is_unbound() && (self.is_genuine)(held))
        });
        turns.ask(self.key, ticket, collecting, self.settings, self.now)
    }

    fn missing(&self, mut shapes: Vec<Shape>) -> Vec<Shape> {
        let existing = self.reservations.placeholders.get(self.key);
        shapes
            .iter_mut()
            .for_each(|shape| shape.names.retain(|name| existing.is_none_or(|existing| !existing.contains_key(name))));
        shapes.retain(|shape| !shape.names.is_empty());
        shapes
    }

    fn nodes_to_keep(&self, held: &[&Arc<Placeholder>]) -> impl Iterator<Item = &'a FenceableNode> + use<'a> {
        let occupied: BTreeSet<&String> = held.iter().filter_map(|held| held.pod.node.as_ref()).collect();
        let kept =
            self.reservations.fenced_for(self.key).filter(|node| self.is_reset() || occupied.contains(&node.name));
        let mut nodes: Vec<&FenceableNode> = kept.collect();
        if self.settings.fence_booting_nodes {
            nodes.extend(self.booting_nodes(held, &occupied));
        }
        nodes.into_iter()
    }

    /// Nothing says whom a node was launched for. These came after the placeholders that wait, and have their labels.
    fn booting_nodes(&self, held: &[&Arc<Placeholder>], occupied: &BTreeSet<&String>) -> Vec<&'a FenceableNode> {
        let unbound: Vec<_> = held.iter().filter(|held| held.is_unbound()).collect();
        let suits = |node: &FenceableNode, held: &Placeholder| {
            node.created >= Some(held.pod.created)
                && held.node_selector.iter().all(|(key, value)| node.labels.get(key) == Some(value))
        };
        let is_booting = |node: &&FenceableNode| {
            node.ready_since.is_none_or(|ready| self.now < ready + BOOT_PATIENCE)
                && !occupied.contains(&node.name)
                && !node.is_leaving()
                && node.tenant().is_none_or(|tenant| tenant == *self.key)
                && unbound.iter().any(|held| suits(node, held))
        };
        let mut nodes: Vec<&FenceableNode> =
            self.reservations.nodes.values().map(Arc::as_ref).filter(is_booting).collect();
        nodes.sort_by_key(|node| (node.tenant().is_none(), node.created, &node.name));
        nodes.truncate(unbound.len());
        nodes
    }

    fn wait(&self, request: &Request, held: &[&Arc<Placeholder>], progress: &str) -> Plan {
        let deadline = self.began(request, held) + self.timeout().0;
        let wake = Some(self.now + POLL).min(Some(deadline).filter(|end| *end > self.now));
        if self.now < deadline && self.findings.quiet_until > Some(self.now) {
            return Plan::default().waking(wake);
        }
        let Some(explanation) = self.findings.refusal.as_ref().or(self.findings.explanation.as_ref()) else {
            let unbound = held.iter().filter(|held| held.is_unbound()).map(|held| Arc::clone(held));
            return Plan::default().after_reading(Read::Launches(unbound.collect()));
        };
        let obstacle =
            || held.iter().find_map(|held| held.pod.obstacle.as_deref()).unwrap_or("The placeholders are starting");
        let why = if explanation.is_empty() { obstacle() } else { explanation };
        if self.now >= deadline {
            return self.give_up(request, &format!("{progress}. {why}"));
        }
        self.tell(request, &format!("Waiting for capacity until {deadline}: {progress}. {why}")).waking(wake)
    }

    /// The time spent waiting for a turn does not count.
    fn began(&self, request: &Request, held: &[&Arc<Placeholder>]) -> Time {
        let starts = [
            request.workload.status.conditions.since(QUOTA_RESERVED),
            request.entries().filter_map(|entry| entry.last_transition_time).max(),
            self.appwrapper.status.attempt.removed_at.filter(|_| self.is_reset()),
            held.iter().map(|held| held.pod.created).min(),
        ];
        starts.into_iter().flatten().max().unwrap_or(self.now)
    }

    /// A reset keeps its admission, so its check stays ready.
    fn tell(&self, request: &Request, message: &str) -> Plan {
        match self.is_reset() {
            true => self.report(WAITING_FOR_CAPACITY, message).unwrap_or_default(),
            false => Plan::from_iter(request.answer(CheckState::Pending, message, self.now)),
        }
    }
}
