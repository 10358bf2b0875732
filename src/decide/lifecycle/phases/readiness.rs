//! `PodsReady`: whether enough pods run, and if not, why.

use chrono::TimeDelta;

use super::decision::Decision;
use crate::api::status::PODS_READY;
use crate::decide::lifecycle::diagnosis::shortage::{STARTING, WAITING};
use crate::decide::lifecycle::reason::Reason;

/// A pod that has had a node for this long, and still has not started, is worth a look at its events.
const SLOW_START: TimeDelta = TimeDelta::seconds(10);

impl Decision<'_> {
    pub(super) fn report_first_wait(&mut self) {
        self.set(PODS_READY, false, Reason::InsufficientPodsReady, WAITING);
    }

    pub(super) fn report_ready(&mut self, message: &str) {
        if !self.status.is_ready() {
            self.set(PODS_READY, true, Reason::SufficientPodsReady, message);
            self.status.attempt.was_ready = true;
        }
    }

    pub(super) fn report_readiness(&mut self) {
        let (pods, expected) = self.view().headcount();
        if pods.running + pods.succeeded >= expected {
            return self.report_ready(&format!("{} pods running; {} pods succeeded", pods.running, pods.succeeded));
        }
        // A reason stays while any pod has it, so pods that differ in their reasons cause no stream of writes.
        let (shown, pods) = (self.status.conditions.message(PODS_READY).to_owned(), self.seen.pods);
        let obstacle = pods.obstacles().find(|obstacle| *obstacle == shown).or(pods.obstacles().next());
        let message = obstacle.map(str::to_owned).or_else(|| self.explain_slow_start(shown));
        self.status.attempt.was_ready |= self.status.is_ready();
        self.set(PODS_READY, false, Reason::InsufficientPodsReady, message.as_deref().unwrap_or(WAITING));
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
