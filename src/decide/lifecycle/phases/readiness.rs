//! `PodsReady`: whether enough pods run, and if not, why.

use chrono::TimeDelta;

use super::decision::Decision;
use crate::api::status::{OBSTRUCTED, PODS_READY, STAGED};
use crate::decide::lifecycle::diagnosis::shortage::{STARTING, WAITING};
use crate::decide::lifecycle::reason::Reason;
use crate::decide::plan::Event;

/// A pod that has had a node for this long, and still has not started, is worth a look at its events.
const SLOW_START: TimeDelta = TimeDelta::seconds(10);

impl Decision<'_> {
    pub(super) fn report_first_wait(&mut self) {
        self.set(PODS_READY, false, Reason::InsufficientPodsReady, WAITING);
    }

    pub(super) fn report_ready(&mut self, message: &str) {
        if !self.status.is_ready() {
            // A new leader's cache may still show the last attempt's pods, and readiness ends the warm-up grace.
            if !self.seen.pods.iter().all(|pod| self.view().is_of_this_attempt(pod)) {
                self.confirm();
            }
            self.set(PODS_READY, true, Reason::SufficientPodsReady, message);
            self.status.attempt.was_ready = true;
        }
    }

    pub(super) fn report_readiness(&mut self) {
        self.note_stages();
        let headcount = self.view().headcount();
        if headcount.all_exist() || !self.seen.policy.waits_for_obstacles {
            self.clear(OBSTRUCTED, Reason::PodsCreated, "");
        } else if let Some(obstacle) = self.seen.obstacle {
            self.report_obstacle(obstacle.kind.into(), &obstacle.words);
        }
        if !headcount.is_short() {
            let pods = self.seen.pods.count(|component| self.view().is_unfinished(component));
            return self.report_ready(&format!("{} pods running; {} pods succeeded", pods.running, pods.succeeded));
        }
        // A reason stays while any pod has it, so pods that differ in their reasons cause no stream of writes.
        let (shown, pods) = (self.status.conditions.message(PODS_READY).to_owned(), self.seen.pods);
        let obstacle = pods.obstacles().find(|obstacle| *obstacle == shown).or(pods.obstacles().next());
        let refusal = self.status.conditions.holding(OBSTRUCTED).map(|obstructed| obstructed.message.as_str());
        let message = refusal.or(obstacle).map(str::to_owned).or_else(|| self.explain_slow_start(shown));
        self.status.attempt.was_ready |= self.status.is_ready();
        self.status.attempt.ready_at = self.status.ready_at();
        self.set(PODS_READY, false, Reason::InsufficientPodsReady, message.as_deref().unwrap_or(WAITING));
    }

    /// The first words stay, as each refusal names another pod.
    pub(super) fn report_obstacle(&mut self, reason: Reason, words: &str) {
        if self.status.conditions.holding(OBSTRUCTED).is_none_or(|shown| shown.reason != reason.name()) {
            self.set(OBSTRUCTED, true, reason, words);
            self.emit(Event::warning(reason.name(), words));
        }
    }

    /// Stores when each stage began, for its graces.
    fn note_stages(&mut self) {
        for index in self.view().components() {
            let part = &self.view().parts[index];
            let (Some(stage), others_wait) = (part.stage(), part.due() < part.size) else { continue };
            let conditions = &mut self.status.component_status[index].conditions;
            if conditions.get(STAGED).map_or(others_wait, |shown| shown.message != stage) {
                conditions.restart(STAGED, others_wait, Reason::StageStarted.name(), &stage, self.seen.now);
            }
        }
    }

    /// Events are read, never watched. The message that is stored is what keeps that from being done again.
    fn explain_slow_start(&mut self, shown: String) -> Option<String> {
        let pods = self.seen.pods;
        let pod = pods.slowest_starter()?;
        let named = shown.strip_prefix("pod ").and_then(|rest| rest.split(' ').next());
        if shown == STARTING || named.is_some_and(|named| pods.starters().any(|name| name == named)) {
            return Some(shown);
        }
        let slow = pod.placed + SLOW_START;
        if !self.has_passed(slow) {
            self.wake_at(slow);
            return None;
        }
        self.confirm();
        let (name, node) = (&pod.name, pod.node.as_deref()?);
        let explained = |warning| format!("pod {name} on node {node} has not started: {warning}");
        Some(pods.start_warning.as_ref().map_or(STARTING.to_owned(), explained))
    }
}
