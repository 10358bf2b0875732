//! Collecting a placeholder for every pod: before admission, and again after each reset.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use chrono::TimeDelta;

use super::check::{PENDING, READY, Request};
use super::decide::{Gang, Plan, Step, delete};
use super::shape::{self, Shape};
use super::{CAPACITY_FOUND, WAITING_FOR_CAPACITY};
use crate::api::Time;
use crate::api::duration::GoDuration;
use crate::api::status::{PODS_READY, Phase, RESOURCES_DEPLOYED};
use crate::model::gang::fence::Site;
use crate::model::gang::placeholder::Placeholder;
use crate::model::gang::turns::{Ticket, Turns};
use crate::model::kueue::names::QUOTA_RESERVED;
use crate::model::pods::pod::State;
use crate::util::text::counted;

/// No watch brings Karpenter's reasons, or the end of a refusal.
const POLL: TimeDelta = TimeDelta::seconds(3);
/// How long a new node stays fenced with no placeholder on it, once it is ready. Its GPUs appear later than that.
const BOOT_PATIENCE: TimeDelta = TimeDelta::minutes(2);

impl<'a> Gang<'a> {
    pub(super) fn collect(&self, request: &Request, turns: &mut Turns) -> Plan {
        let waiting = |plan| Plan { holds: true, in_line: true, ..plan };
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
            let is_lost =
                held.pod.trouble.is_some() || !held.pod.live || self.site_of(held).is_some_and(|site| site.deleting);
            names.contains(&held.pod.name) && self.is_own(held, &reservation) && !is_lost
        };
        let (held, useless): (Vec<_>, Vec<_>) = self.room.placeholders_of(self.key).partition(is_useful);
        if let Some(step) = delete(useless.into_iter()).or_else(|| self.fence_only(request, self.sites_to_keep(&held)))
        {
            return waiting(step.into());
        }

        let has_room = |held: &Placeholder| {
            held.pod.state == State::Running && self.site_of(held).is_some_and(|site| !site.is_leaving())
        };
        let (placed, total) = (held.iter().filter(|held| has_room(held)).count(), names.len());
        if placed == total {
            let message = format!("There is room for {}", counted(total as i64, "pod"));
            let has_waited = self.appwrapper.status.conditions.reason(PODS_READY) == WAITING_FOR_CAPACITY;
            let answer = request.answer(READY, &message, self.now).map(Step::Workload);
            let step = answer.or_else(|| self.report(CAPACITY_FOUND, &message).filter(|_| has_waited));
            return Plan { step, ..Plan::default() };
        }
        if !self.is_reset() && request.entries().any(|entry| entry.state == READY) {
            return waiting(self.tell(request, "Waiting for capacity: some of the room that was held is lost"));
        }
        if !self.has_turn(request, turns, !held.is_empty()) {
            return waiting(
                self.tell(request, "Waiting for capacity: another gang is collecting nodes of the same flavor first"),
            );
        }
        waiting(match self.missing(shapes) {
            missing if missing.is_empty() || self.findings.refusal.is_some() => {
                self.wait(request, &held, &format!("{placed}/{total} pods have room"))
            }
            missing => Step::Create(missing).into(),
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
        let ticket = Ticket { flavors: request.flavors(), rank, granted: has_begun || self.is_reset() };
        let everybodys = self.room.placeholders.values().flat_map(BTreeMap::values).map(Arc::as_ref);
        turns.ask(self.key, ticket, everybodys, self.settings.gangs_per_flavor)
    }

    fn missing(&self, mut shapes: Vec<Shape>) -> Vec<Shape> {
        let existing = self.room.placeholders.get(self.key);
        shapes
            .iter_mut()
            .for_each(|shape| shape.names.retain(|name| existing.is_none_or(|existing| !existing.contains_key(name))));
        shapes.retain(|shape| !shape.names.is_empty());
        shapes
    }

    fn sites_to_keep(&self, held: &[&Arc<Placeholder>]) -> impl Iterator<Item = &'a Site> + use<'a> {
        let occupied: BTreeSet<&String> = held.iter().filter_map(|held| held.pod.node.as_ref()).collect();
        let kept = self.room.fenced_for(self.key).filter(|site| self.is_reset() || occupied.contains(&site.name));
        let mut sites: Vec<&Site> = kept.collect();
        if self.settings.fence_booting_nodes {
            sites.extend(self.booting_sites(held, &occupied));
        }
        sites.into_iter()
    }

    /// Nothing says whom a node was launched for. These came after the placeholders that wait, and have their labels.
    fn booting_sites(&self, held: &[&Arc<Placeholder>], occupied: &BTreeSet<&String>) -> Vec<&'a Site> {
        let unbound: Vec<_> = held.iter().filter(|held| held.is_unbound()).collect();
        let suits = |site: &Site, held: &Placeholder| {
            site.created >= Some(held.pod.created)
                && held.node_selector.iter().all(|(key, value)| site.labels.get(key) == Some(value))
        };
        let is_booting = |site: &&Site| {
            site.ready_since.is_none_or(|ready| self.now < ready + BOOT_PATIENCE)
                && !occupied.contains(&site.name)
                && !site.is_leaving()
                && site.tenant().is_none_or(|tenant| tenant == *self.key)
                && unbound.iter().any(|held| suits(site, held))
        };
        let mut sites: Vec<&Site> = self.room.sites.values().map(Arc::as_ref).filter(is_booting).collect();
        sites.sort_by_key(|site| (site.tenant().is_none(), site.created, &site.name));
        sites.truncate(unbound.len());
        sites
    }

    fn wait(&self, request: &Request, held: &[&Arc<Placeholder>], progress: &str) -> Plan {
        let deadline = self.began(request, held) + self.timeout().0;
        let wake = Some(self.now + POLL).min(Some(deadline).filter(|end| *end > self.now));
        if self.now < deadline && self.findings.quiet_until > Some(self.now) {
            return Plan { wake, ..Plan::default() };
        }
        let Some(explanation) = self.findings.refusal.as_ref().or(self.findings.explanation.as_ref()) else {
            let unbound = held.iter().filter(|held| held.is_unbound()).map(|held| Arc::clone(held));
            return Step::Explain(unbound.collect()).into();
        };
        let obstacle =
            || held.iter().find_map(|held| held.pod.obstacle.as_deref()).unwrap_or("The placeholders are starting");
        let why = if explanation.is_empty() { obstacle() } else { explanation };
        if self.now >= deadline {
            return self.give_up(request, &format!("{progress}. {why}"));
        }
        Plan { wake, ..self.tell(request, &format!("Waiting for capacity until {deadline}: {progress}. {why}")) }
    }

    /// The time spent waiting for a turn does not count.
    fn began(&self, request: &Request, held: &[&Arc<Placeholder>]) -> Time {
        let starts = [
            request.workload.status.conditions.since(QUOTA_RESERVED),
            request.entries().filter_map(|entry| entry.last_transition_time).max(),
            self.appwrapper.status.conditions.since(RESOURCES_DEPLOYED).filter(|_| self.is_reset()),
            held.iter().map(|held| held.pod.created).min(),
        ];
        starts.into_iter().flatten().max().unwrap_or(self.now)
    }

    /// A reset keeps its admission, so its check stays ready.
    fn tell(&self, request: &Request, message: &str) -> Plan {
        let step = match self.is_reset() {
            true => self.report(WAITING_FOR_CAPACITY, message),
            false => request.answer(PENDING, message, self.now).map(Step::Workload),
        };
        Plan { step, ..Plan::default() }
    }
}
