//! `PodsReady`: whether enough pods run, and if not, why.

use chrono::TimeDelta;

use super::decision::Decision;
use crate::api::Time;
use crate::api::names::AUXILIARY;
use crate::api::status::{OBSTRUCTED, ONLY_SERVICES_REMAIN, PODS_READY, READINESS_PROBE_FAILS, STAGED};
use crate::decide::lifecycle::reason::Reason;
use crate::decide::plan::{Event, Read};
use crate::model::components::obstacle::Obstacle;

/// Neither message holds a count, so that the status is not written again for each pod that starts.
pub(super) const WAITING: &str = "Waiting for pods to be created and scheduled, and for their images to be pulled";
const STARTING: &str = "Waiting for the nodes to start the pods; no warning says that anything is amiss";
/// A start that has stood still for this long is worth a look at its events, and later looks come ever more seldom.
const LOOKS_APART: (TimeDelta, TimeDelta) = (TimeDelta::seconds(10), TimeDelta::seconds(60));

impl Decision<'_> {
    pub(super) fn report_ready(&mut self, reason: Reason, message: &str) {
        if !self.status.is_ready() {
            // A new leader's cache may still show the last attempt's pods, and readiness ends the warm-up grace.
            if !self.seen.pods.iter().all(|pod| self.view().is_of_this_attempt(pod)) {
                self.confirm();
            }
            let (now, attempt) = (self.stamp(), &mut self.status.attempt);
            (attempt.was_ready, attempt.ready_at, attempt.readiness_changed_at) = (true, attempt.ready_at.or(now), now);
        } else if self.status.conditions.reason(PODS_READY) == reason.name() {
            return;
        }
        self.set(PODS_READY, true, reason, message);
    }

    pub(super) fn report_readiness(&mut self) {
        self.note_stages();
        let (headcount, inquiry) = (self.view().headcount(), self.seen.inquiry);
        let obstacle = inquiry.and_then(|inquiry| inquiry.obstacle.as_ref()).filter(|_| !headcount.all_exist());
        match obstacle {
            Some(obstacle) => self.report_obstacle(obstacle),
            None if headcount.all_exist() => self.clear(OBSTRUCTED, Reason::PodsCreated, ""),
            None => {}
        }
        let pods = self.seen.pods.count(|component| self.view().matters(component));
        let (view, essential) = (self.view(), self.view().essential_components());
        let remaining = Vec::from_iter(essential.iter().copied().filter(|index| view.is_unfinished(Some(*index))));
        if !headcount.is_short() && remaining.len() < essential.len() && remaining.iter().all(|it| view.never_ends(*it))
        {
            let words = format!(
                "The work has finished, but {} never ends and keeps it running. If that only helps the work, give its \
                 component the annotation {AUXILIARY}: \"true\"",
                self.status.component_status[remaining[0]]
            );
            return self.report_ready(Reason::Named(ONLY_SERVICES_REMAIN), &words);
        } else if !headcount.is_short() && pods.failing_probes > 0 {
            let words = "Its pods run, but some do not pass their readiness probe";
            return self.report_ready(Reason::Named(READINESS_PROBE_FAILS), words);
        } else if !headcount.is_short() {
            let words = format!("{} pods running; {} pods succeeded", pods.running, pods.succeeded);
            return self.report_ready(Reason::SufficientPodsReady, &words);
        }
        if self.status.is_ready() {
            self.status.attempt.readiness_changed_at = self.stamp();
        }
        let misfit = inquiry.and_then(|inquiry| inquiry.misfit.as_ref()).filter(|_| pods.unschedulable > 0);
        let misfit =
            misfit.map(|path| format!(". No node that the cluster has now is large enough for the pods of {path}"));
        let with_misfit = |words: &str| format!("{words}{}", misfit.as_deref().unwrap_or_default());
        // A reason stays while any pod has it, so pods that differ in their reasons cause no stream of writes.
        let (shown, of_pods) =
            (self.status.conditions.message(PODS_READY), || self.seen.pods.obstacles().map(with_misfit));
        let of_starter = || {
            let pod = self.view().slowest_starter()?;
            let node = pod.node.as_deref().unwrap_or_default();
            let explained = |warning| format!("pod {} on node {node} has not started: {warning}", pod.name);
            Some(inquiry?.warning_about(pod).map_or(STARTING.to_owned(), explained))
        };
        let refusal = self.status.conditions.holding(OBSTRUCTED).map(|it| &it.message).or(obstacle.map(|it| &it.words));
        let message =
            refusal.cloned().or_else(|| of_pods().find(|it| it == shown).or(of_pods().next())).or_else(of_starter);
        self.set(PODS_READY, false, Reason::InsufficientPodsReady, message.as_deref().unwrap_or(WAITING));
    }

    /// Has the events read while a start stands still, and once more before a remedy that is `due` rests on them.
    pub(super) fn inquire(&mut self, due: Option<Time>) {
        let (Some(moved), false) = (self.view().progressed_at(), self.status.is_ready()) else { return };
        let last = self.seen.inquiry.map(|inquiry| inquiry.at).filter(|at| *at > moved).unwrap_or(moved);
        let next = last + (last - moved).clamp(LOOKS_APART.0, LOOKS_APART.1);
        // A remedy with no grace is always due just now, so a look that has only just been taken must do for it.
        let is_outdated = |due: Time| self.seen.inquiry.is_none_or(|it| it.at + TimeDelta::seconds(1) <= due);
        let unchecked = due.filter(|due| *due >= moved && is_outdated(*due));
        let next = unchecked.map_or(next, |due| due.min(next));
        self.wake_at(next);
        if self.has_passed(next) {
            let unplaced =
                self.seen.pods.iter().find(|pod| pod.node.is_none() && pod.live && self.view().matters(pod.component));
            self.plan.reads.push(Read::Events(unplaced.or(self.view().slowest_starter()).map(|pod| pod.uid.clone())));
        }
    }

    /// The first words stay, as each refusal names another pod.
    pub(super) fn report_obstacle(&mut self, Obstacle { kind, words }: &Obstacle) {
        let reason = Reason::from(*kind);
        if kind.is_the_jobs() {
            self.clear(OBSTRUCTED, reason, "");
        } else if self.status.conditions.holding(OBSTRUCTED).is_none_or(|shown| shown.reason != reason.name()) {
            self.set(OBSTRUCTED, true, reason, words);
            self.emit(Event::warning(reason.name(), words));
        }
    }

    /// A new stage, and a restart by a component's own controller, get the graces of a start again.
    fn note_stages(&mut self) {
        for index in self.view().components() {
            let (part, now) = (&self.view().parts[index], self.stamp());
            let (stage, others_wait, restarts) = (part.stage(), part.due() < part.size, part.restarts);
            let (attempt, status) = (&mut self.status.attempt, &mut self.status.component_status[index]);
            let is_new =
                |stage: &String| status.conditions.get(STAGED).map_or(others_wait, |shown| shown.message != *stage);
            if let Some(stage) = stage.filter(is_new) {
                status.conditions.restart(STAGED, others_wait, Reason::StageStarted.name(), &stage, self.seen.now);
                attempt.progressed_at = now;
            }
            if restarts > status.restarts {
                (status.restarts, attempt.progressed_at, attempt.first_failure) = (restarts, now, None);
            }
        }
    }
}
