//! `Running`: success first, then a suspension, then the diagnosis and its remedy.

use super::completion::Completion;
use super::decision::Decision;
use crate::api::status::{NODE_LEAVING, Phase, UNHEALTHY};
use crate::decide::lifecycle::diagnosis::diagnose;
use crate::decide::lifecycle::diagnosis::nodes::Leaving;
use crate::decide::lifecycle::reason::Reason;
use crate::decide::plan::Event;

impl Decision<'_> {
    pub(in crate::decide::lifecycle) fn running(&mut self) {
        if !self.note_work() {
            return;
        }
        match self.note_successes() {
            Completion::Succeeded => {
                self.keep_witnesses();
                return self.complete();
            }
            Completion::Unverified => return,
            Completion::Unfinished if self.cut_short() => return,
            Completion::Unfinished if self.must_suspend() => return self.begin_suspending(),
            Completion::Unfinished => self.report_readiness(),
        }
        self.arm_agents();
        let diagnosis = diagnose(self.view());
        match &diagnosis.unhealthy {
            Some(failure) => self.report_unhealthy(failure),
            None => {
                self.status.attempt.troubled_at = None;
                self.clear(UNHEALTHY, Reason::FoundNoFailedPods, "");
            }
        }
        self.status.attempt.first_failure = diagnosis.first_failure.map(Box::new);
        diagnosis.revisit.into_iter().for_each(|time| self.wake_at(time));
        self.inquire(diagnosis.findings.iter().map(|finding| finding.due).min());
        self.treat(diagnosis.findings);
        self.restart_if_asked();
        if self.status.phase == Phase::Running {
            self.listen_for(diagnosis.doubtful);
            self.report_leaving(diagnosis.leaving);
            self.watch_progress();
        }
        if self.status.phase == Phase::Running {
            self.remove_leftovers(|view, pod| !view.is_unfinished(pod.component));
            self.report_supervision();
            self.keep_witnesses();
            self.remake_helpers();
            self.tend_spares();
            self.finish_evictions();
            self.write_off_evicted_pods();
            self.announce_replacements();
            self.outwait_injected_sidecars();
        }
    }

    fn report_leaving(&mut self, leaving: Option<Leaving>) {
        let Some(Leaving { reason, words }) = leaving else { return self.clear(NODE_LEAVING, Reason::NodesStay, "") };
        if self.status.conditions.message(NODE_LEAVING) != words {
            self.set(NODE_LEAVING, true, reason, &words);
            self.emit(Event::normal(reason.name(), words));
        }
    }
}
