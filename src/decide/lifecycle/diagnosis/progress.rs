//! A workload whose pods all run may still have hung.

use chrono::{SubsecRound, TimeDelta};

use crate::api::duration::GoDuration;
use crate::api::status::Remedy;
use crate::api::{Time, names};
use crate::decide::lifecycle::finding::Finding;
use crate::decide::lifecycle::reason::Reason;
use crate::decide::lifecycle::view::View;
use crate::model::agents::protocol::{BEAT, Output};
use crate::model::agents::table::span;

/// A silence is unusual if it is so many times the longest before it, and no shorter than the least.
const UNUSUAL: (i32, TimeDelta) = (10, TimeDelta::minutes(10));
/// A program that only greets and then logs to a file has no rhythm to fall out of.
const SHORTEST_RHYTHM: TimeDelta = TimeDelta::minutes(2);

#[derive(Debug)]
pub(in crate::decide::lifecycle) enum Progress {
    /// The workload cannot count as hung before then.
    AliveUntil(Time),
    /// Only the logs can show life after this time.
    UnknownSince(Time),
    Hung(Box<Finding>),
}

/// When each agent last saw output that counts, and what it says of that.
fn outputs<'a>(view: View<'a, '_>) -> impl Iterator<Item = (Time, Output)> {
    let heard = view.heard().filter(move |(pod, _)| view.matters(pod.component));
    heard.filter_map(|(_, heard)| heard.report.output.map(|output| (heard.ago(output.quiet), output)))
}

/// The last output, and the earliest time at which the silence after it is unusual.
pub(in crate::decide::lifecycle) fn unusual_silence(view: View) -> Option<(Time, Time)> {
    let last = outputs(view).map(|(last, _)| last).max()?;
    let mut running = view.seen.pods.iter().filter(|pod| pod.live && view.matters(pod.component));
    let rhythms = outputs(view).filter(|(_, output)| span(output.span) >= SHORTEST_RHYTHM);
    let due = match rhythms.map(|(_, output)| span(output.longest)).min() {
        Some(longest) if running.all(|pod| view.answers(pod)) => last + (longest * UNUSUAL.0).max(UNUSUAL.1),
        _ => view.seen.now + UNUSUAL.1,
    };
    Some((last, due))
}

/// None if it has no progress timeout.
pub(in crate::decide::lifecycle) fn progress(view: View) -> Option<Progress> {
    let (timeout, logs, now) = (view.seen.policy.progress_timeout?, view.seen.logs, view.seen.now);
    let mut alive = view.status.attempt.readiness_changed_at.max(logs.last_activity)?;
    if alive + timeout <= now {
        // An agent's word is up to a beat old, and output may have come since.
        alive = outputs(view).map(|(last, _)| last + span(BEAT)).fold(alive, Time::max);
        let heartbeats =
            view.seen.pods.iter().filter(|pod| pod.live && view.matters(pod.component)).filter_map(|pod| pod.heartbeat);
        alive = heartbeats.fold(alive, Time::max).min(now);
    }
    Some(match logs.all_silent {
        _ if now < alive + timeout => Progress::AliveUntil(alive + timeout),
        false => Progress::UnknownSince(now - timeout),
        true => {
            let words = match view
                .seen
                .pods
                .iter()
                .all(|pod| !pod.live || !view.matters(pod.component) || view.answers(pod))
            {
                true => format!("no pod has shown progress for {}", GoDuration(timeout)),
                false => format!(
                    "no pod has written a log line for {}, nor a heartbeat. Without an agent, a progress bar that redraws \
                     one line cannot be seen: print a newline now and then, or write the time to the pod's annotation {}",
                    GoDuration(timeout),
                    names::HEARTBEAT
                ),
            };
            let mut finding = Finding::fault(Reason::NoProgress, &words, Remedy::Reset);
            // A job that hangs at once has had no stable run, and the silence was no work.
            finding.failure.time = (now - timeout).trunc_subsecs(0);
            Progress::Hung(Box::new(finding))
        }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::decide::lifecycle::observation::LogEvidence;
    use crate::decide::lifecycle::scene::{Scene, job};
    use crate::decide::plan::Read;
    use crate::model::pods::fixtures::{at, pod};

    fn decided(second: i64, heartbeat: &str, last_line: Option<i64>, all_silent: bool) -> Scene {
        let beating = pod("a").with(json!({"metadata": {"annotations": {names::HEARTBEAT: heartbeat}}}));
        let mut scene = Scene::new(job(1), &["a"]).setting("progressTimeoutDuration", "10s").sees(beating);
        scene.logs = LogEvidence { last_activity: last_line.map(at), all_silent };
        scene.decides(second)
    }

    #[test]
    fn a_log_line_or_a_heartbeat_puts_off_the_next_look() {
        let (unix, rfc3339) = (at(15).timestamp().to_string(), format!(" {} ", at(15).to_rfc3339()));
        let cases = [
            ("just ready", decided(9, "", None, false), Some(10)),
            ("a line", decided(20, "", Some(12), false), Some(22)),
            ("a heartbeat in seconds", decided(20, &unix, None, true), Some(25)),
            ("a heartbeat as a date", decided(20, &rfc3339, None, true), Some(25)),
            ("a heartbeat from the future", decided(20, "8000000000000", None, true), Some(30)),
            ("an old heartbeat", decided(30, &unix, None, false), None),
            ("junk", decided(30, "soon", None, false), None),
        ];
        for (case, scene, wake) in cases {
            let reads = Vec::from_iter(wake.is_none().then_some(Read::Logs(at(20))));
            assert_eq!(
                (scene.verdict().as_str(), scene.plan.timers.earliest(), scene.plan.reads),
                ("Running", wake.map(at), reads),
                "{case}"
            );
        }
    }

    #[test]
    fn the_verdict_says_what_cannot_be_seen_and_what_to_do() {
        let scene = decided(30, "", None, true);
        assert_eq!(scene.verdict(), "Resetting NoProgress Workload");
        let message = &scene.appwrapper.status.failures[0].message;
        assert!(message.contains("progress bar") && message.ends_with(names::HEARTBEAT), "{message}");
    }
}
