//! What comes of a silence: a reset at the owner's timeout, and otherwise at most a warning.

use chrono::{SubsecRound, TimeDelta};

use super::decision::Decision;
use crate::api::Time;
use crate::api::status::{SILENT, UNHEALTHY};
use crate::decide::lifecycle::diagnosis::progress::{Progress, progress, unusual_silence};
use crate::decide::lifecycle::diagnosis::stands::{explain, odd_rank};
use crate::decide::lifecycle::reason::Reason;
use crate::decide::plan::{Event, Read};

/// A beat to ask the agents, 5 s for them to look, and time for their answers.
const GATHERING: TimeDelta = TimeDelta::seconds(8);
/// Output is no news, so nothing else tells of its return.
const SILENCE_POLL: TimeDelta = TimeDelta::seconds(30);

impl Decision<'_> {
    pub(super) fn watch_progress(&mut self) {
        if !self.status.is_ready() || self.status.conditions.is_true(UNHEALTHY) {
            return;
        }
        match progress(self.view()) {
            Some(Progress::AliveUntil(time)) => self.wake_at(time),
            Some(Progress::UnknownSince(time)) => self.plan.reads.push(Read::Logs(time)),
            Some(Progress::Hung(finding)) if self.has_gathered() => self.treat([explain(self.view(), *finding)]),
            Some(Progress::Hung(_)) => {}
            None => self.report_silence(),
        }
    }

    /// Has the agents say where their ranks stand, and returns whether the wait for that is over.
    fn has_gathered(&mut self) -> bool {
        let (view, now) = (self.view(), self.seen.now);
        let mut answering = view.heard().filter(|(_, heard)| heard.is_alive(now)).peekable();
        if answering.peek().is_none() {
            return true;
        }
        let all_have_answered = answering.all(|(_, heard)| heard.stands.is_some());
        drop(answering);
        let Some(since) = self.seen.agents.gathering_since.filter(|since| now < *since + GATHERING * 4) else {
            self.plan.reads.push(Read::Stands);
            return false;
        };
        self.wake_at(since + GATHERING);
        all_have_answered || self.has_passed(since + GATHERING)
    }

    fn report_silence(&mut self) {
        let Some((last_output, due)) = unusual_silence(self.view()) else { return };
        let last_output: Time = last_output.trunc_subsecs(0);
        if !self.has_passed(due) {
            self.status.attempt.silent_since = None;
            self.clear(SILENT, Reason::OutputResumed, "");
            return self.wake_at(due);
        }
        self.wake_at(self.seen.now + SILENCE_POLL);
        if self.status.attempt.silent_since.is_none() && self.has_gathered() {
            let found = odd_rank(self.view()).map(|odd| format!("; {}", odd.words)).unwrap_or_default();
            let words = format!(
                "No output since {last_output}, far longer than ever before{found}. Only progressTimeoutDuration would reset it"
            );
            self.status.attempt.silent_since = Some(last_output);
            self.set(SILENT, true, Reason::UnusualSilence, &words);
            self.emit(Event::warning(Reason::UnusualSilence.name(), words));
        }
    }
}
