//! Which troubles of which pods bear on the attempt now, and the least that mends them.

use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;

use crate::api::Time;
use crate::api::status::Remedy;
use crate::decide::lifecycle::roles::{Fault, Role};
use crate::decide::lifecycle::view::View;
use crate::model::pods::pod::{Pod, State};
use crate::model::pods::trouble::{Restart, Trouble};

/// However short the failure grace, a pod that has just gone may explain a failure that its controller reports next.
const SHORTEST_MEMORY: TimeDelta = TimeDelta::seconds(15);
/// Ranks give up on a peer within half an hour, so a restart that is first seen later than this did no harm.
const RESTART_MEMORY: TimeDelta = TimeDelta::hours(1);
/// The kubelet's longest back-off, with some slack.
const LONGEST_BACKOFF: TimeDelta = TimeDelta::minutes(6);

type Troubled<'a> = (&'a Pod, &'a Trouble);

pub(super) struct Evidence<'a> {
    pub troubles: Vec<Troubled<'a>>,
    /// The UIDs of pods that have been replaced, or that the workload can do without. They explain nothing.
    pub survived: BTreeSet<&'a str>,
    /// One of the troubles is a failed pod that still exists and that the workload cannot do without, or such a restart.
    pub has_failed_pod: bool,
    /// No controller can mend one of the troubles.
    pub calls_for_reset: bool,
    names: BTreeSet<&'a str>,
}

/// How long a pod's trouble may still explain what its controller reports next.
pub(super) fn memory(view: View) -> TimeDelta {
    view.seen.policy.failure_grace.max(SHORTEST_MEMORY)
}

impl<'a> Evidence<'a> {
    pub fn gather(view: View<'a, '_>) -> Self {
        let (pods, now) = (view.seen.pods, view.seen.now);
        let matters = |pod: &&Pod| view.is_of_this_attempt(pod) && view.matters(pod.component);
        let recent = || pods.departed_since(now - memory(view));
        let troubled = pods.troubled().chain(recent()).filter(matters);
        let all: Vec<Troubled> = troubled.filter_map(|pod| Some((pod, pod.trouble.as_deref()?))).collect();
        let replaced = replaced(view, &all);
        let crashed = all.iter().filter(|(_, trouble)| fault_of(trouble) == Fault::Crash);
        let with_crashes = BTreeSet::from_iter(crashed.map(|(pod, _)| pod.component));
        let (survived, mut troubles): (Vec<Troubled>, Vec<Troubled>) = all.iter().partition(|(pod, trouble)| {
            is_survived(view, pod, trouble, replaced.contains(&*pod.uid), with_crashes.contains(&pod.component))
        });
        let exists = |pod: &Pod| pods.get(&pod.name).is_some_and(|present| present.uid == pod.uid);
        let mut has_failed_pod = troubles.iter().any(|(pod, trouble)| {
            pod.state == State::Failed && exists(pod) && (!view.is_replaceable(pod) || is_terminal(view, trouble))
        });
        let mut calls_for_reset = troubles.iter().any(|(pod, trouble)| {
            trouble.held || calls_for_reset(view, pod, trouble, with_crashes.contains(&pod.component))
        });

        for pod in pods.restarted().chain(recent()).filter(matters) {
            let restart = pod.restart.as_deref().filter(|restart| now - restart.trouble.time < RESTART_MEMORY);
            let Some(restart) = restart.filter(|_| !is_superseded(view, pod)) else { continue };
            let is_fatal = is_fatal(view, pod, restart);
            (has_failed_pod, calls_for_reset) = (has_failed_pod || is_fatal, calls_for_reset || is_fatal);
            troubles.extend((is_fatal || explains_deletion(pod, restart)).then_some((pod, &restart.trouble)));
        }
        Self {
            names: troubles.iter().chain(&survived).map(|(pod, _)| pod.name.as_str()).collect(),
            survived: survived.into_iter().map(|(pod, _)| pod.uid.as_str()).collect(),
            troubles,
            has_failed_pod,
            calls_for_reset,
        }
    }

    pub fn knows(&self, name: &str) -> bool {
        self.names.contains(name)
    }
}

fn fault_of(trouble: &Trouble) -> Fault {
    match trouble.disruption {
        Some(_) => Fault::Disruption,
        None if trouble.lost => Fault::Deletion,
        None => Fault::Crash,
    }
}

fn is_terminal(view: View, trouble: &Trouble) -> bool {
    trouble.hopeless || trouble.judged_codes.iter().any(|code| view.seen.policy.is_terminal(*code))
}

/// The component's controller has since made all its pods anew.
fn is_superseded(view: View, pod: &Pod) -> bool {
    view.part_of(pod).is_some_and(|part| pod.generation < part.restarts && !part.is_strict)
}

/// Ranks may fail and start again until they have all met. The Go operator let any restart pass, so its pods do.
fn is_starting_up(view: View, pod: &Pod, trouble: &Trouble) -> bool {
    let (attempt, period) = (&view.status.attempt, view.seen.policy.stable_run);
    let is_early = period.is_some_and(|run| attempt.ready_at.is_none_or(|at| trouble.time < at.max(pod.placed) + run));
    let is_inherited = pod.attempt.is_none() && trouble.time < view.seen.steady_since;
    is_inherited || (is_early && trouble.disruption.is_none() && !view.part_of(pod).is_some_and(|part| part.is_strict))
}

fn is_fatal(view: View, pod: &Pod, Restart { trouble, before_work }: &Restart) -> bool {
    let is_awaited =
        || view.role_of(pod).remedy(Fault::Restart) == Remedy::Reset && !is_starting_up(view, pod, trouble);
    is_terminal(view, trouble) || (!before_work && is_awaited())
}

/// A disruption is left to the blame, since a job that cannot afford its reset lets the controller try.
fn calls_for_reset(view: View, pod: &Pod, trouble: &Trouble, component_has_crash: bool) -> bool {
    let (fault, part) = (fault_of(trouble), view.part_of(pod));
    let is_strict = part.is_some_and(|part| part.is_strict);
    let restarts_itself = !is_strict
        && part
            .is_some_and(|it| it.shape.is_restarting || (component_has_crash && it.restarts < it.shape.restart_limit));
    // A controller stops the remaining pods just before it says that it has succeeded, or has run out of time.
    let may_be_cleanup = || {
        view.seen.pods.last_successes().any(|done| done.component == pod.component && view.is_of_this_attempt(done))
            || part.is_some_and(|part| part.is_overdue(view.seen.now))
    };
    let is_meeting_peers = || pod.live && pod.restart.is_some() && is_starting_up(view, pod, trouble);
    view.role_of(pod).remedy(fault) == Remedy::Reset
        && match fault {
            Fault::Crash => !restarts_itself && !is_meeting_peers(),
            Fault::Deletion => !restarts_itself && !may_be_cleanup(),
            _ => is_strict,
        }
}

/// A Job deletes its pod when a restart takes it past its `backoffLimit`.
fn explains_deletion(pod: &Pod, restart: &Restart) -> bool {
    let deleted = pod.trouble.as_ref().filter(|trouble| fault_of(trouble) == Fault::Deletion);
    deleted.is_some_and(|deleted| deleted.time - restart.trouble.time <= LONGEST_BACKOFF)
}

fn is_survived(view: View, pod: &Pod, trouble: &Trouble, is_replaced: bool, component_has_crash: bool) -> bool {
    let (fault, role, part) = (fault_of(trouble), view.role_of(pod), view.part_of(pod));
    let has_failed = part.and_then(|part| part.object).is_some_and(|it| it.has_failed());
    // A launcher is tried again until its workers answer, and a rank until it has met the others.
    let is_retried = || (pod.live && pod.restart.is_some()) || (role == Role::Lone && pod.controller.is_some());
    let came_early = || {
        let is_peer = |peer: &&Pod| peer.slot != pod.slot || peer.component != pod.component;
        let mut peers = view.seen.pods.iter().filter(|peer| peer.trouble.is_none() && view.matters(peer.component));
        peers.any(|peer| is_peer(&peer) && peer.was_still_starting(trouble.time))
    };
    match (role.remedy(fault), fault) {
        (_, Fault::Crash) if is_terminal(view, trouble) => false,
        _ if is_superseded(view, pod) => true,
        // Of independent pods, a disrupted one does not excuse another's failure.
        (Remedy::Ignore, _) if has_failed => fault != Fault::Crash && (is_replaced || component_has_crash),
        (Remedy::Ignore, _) => {
            let fell_short = view.status.attempt.readiness_changed_at.or(view.status.attempt.started_at);
            let is_old = !pod.live && Some(trouble.time + memory(view)) < fell_short;
            part.is_some_and(|part| !view.is_short(part)) || (is_replaced && fault != Fault::Crash) || is_old
        }
        (_, Fault::Crash) if !has_failed && is_retried() && is_starting_up(view, pod, trouble) && came_early() => true,
        _ if role == Role::Gang => false,
        _ => is_replaced && !(fault == Fault::Crash && pod.live),
    }
}

/// The UIDs of the pods in whose place a later pod has run, and brought the workload back to full strength.
fn replaced<'a>(view: View, all: &[Troubled<'a>]) -> BTreeSet<&'a str> {
    let mut replaced = BTreeSet::new();
    if all.is_empty() {
        return replaced;
    }
    // By component, when the newest pod was created that has run and was still well at the time in question.
    let mut newest: BTreeMap<Option<usize>, Time> = BTreeMap::new();
    let note = |newest: &mut BTreeMap<_, Time>, pod: &Pod| {
        newest.entry(pod.component).and_modify(|time| *time = pod.created.max(*time)).or_insert(pod.created);
    };
    view.seen.pods.iter().filter(|pod| pod.trouble.is_none() && pod.has_run()).for_each(|pod| note(&mut newest, pod));
    let (headcount, mut latest_first) = (view.headcount(), all.to_vec());
    let mut well = headcount.well;
    latest_first.sort_by_key(|(_, trouble)| std::cmp::Reverse(trouble.time));
    for together in latest_first.chunk_by(|(_, one), (_, other)| one.time == other.time) {
        for (pod, trouble) in together {
            if well >= headcount.expected && newest.get(&pod.component).is_some_and(|created| *created >= trouble.time)
            {
                replaced.insert(pod.uid.as_str());
            }
        }
        for (pod, _) in together.iter().filter(|(pod, _)| pod.has_run()) {
            note(&mut newest, pod);
            well += 1;
        }
    }
    replaced
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::decide::lifecycle::scene::{Scene, assert_verdicts, deployment, job};
    use crate::model::pods::fixtures::pod;

    #[test]
    fn a_restart_ends_the_attempt_if_it_is_terminal_or_peers_wait_for_it() {
        let crash =
            |template, running: &[&str]| Scene::new(template, running).sees(pod("a").restarted(42, "Error", 100));
        let reboot = |template, running: &[&str]| {
            Scene::new(template, running)
                .setting("retryableExitCodes", "1")
                .sees(pod("a").restarted(255, "Unknown", 10))
        };
        let mut sweep = job(2);
        sweep["spec"]["completions"] = 9.into();
        let past_backoff_limit = reboot(job(1), &["a"]).sees(pod("a").restarted(255, "Unknown", 10).deleted(11));
        let terminal = |scene: Scene| scene.setting("terminalExitCodes", "42");
        assert_verdicts([
            ("terminal", terminal(crash(job(1), &["a"])), 101, "Failed FoundFailedPods Workload a 42"),
            (
                "terminal in a service",
                terminal(crash(deployment(1), &["a"])),
                101,
                "Failed FoundFailedPods Workload a 42",
            ),
            ("a rank", crash(job(2), &["a", "b"]), 101, "Resetting FoundFailedPods Workload a 42"),
            ("a rank, by a reboot", reboot(job(2), &["a", "b"]), 11, "Resetting FoundFailedPods NodeFault a 255"),
            ("a rank, hours ago", crash(job(2), &["a", "b"]), 9000, "Running"),
            ("a lone pod", crash(job(1), &["a"]).decides(101), 900, "Running"),
            ("a lone pod, by a reboot", reboot(job(1), &["a"]).decides(11), 900, "Running"),
            ("a service", crash(deployment(2), &["a", "b"]).decides(101), 900, "Running"),
            ("a sweep", crash(sweep, &["a", "b"]).decides(101), 900, "Running"),
            (
                "its Job gives up",
                past_backoff_limit.reports("Failed", 12),
                12,
                "Resetting FailedComponent NodeFault a 255",
            ),
        ]);
    }

    #[test]
    fn on_pod_failure_says_what_one_pods_trouble_means() {
        let under =
            |policy: &str, template, running: &[&str]| Scene::new(template, running).setting("onPodFailure", policy);
        let mended = |scene: Scene, trouble| scene.sees(trouble).sees(pod("c").created(11)).decides(12);
        let (failed, deleted) = (|| pod("a").exited(1, 10), || pod("a").deleted(10));
        let (two, sweep) = (["a", "b"], || crate::decide::lifecycle::scene::sweep(2, 9));
        let restarted = under("reset", deployment(2), &two).sees(pod("a").restarted(1, "Error", 10));
        let cleanup = under("reset", job(2), &two).sees(pod("b").exited(0, 9)).sees(deleted());
        let overruled = under("reset", job(2), &two).component_setting("onPodFailure", "replace");
        let all_fail = || under("auto", sweep(), &two).sees(failed()).sees(pod("b").exited(2, 11)).decides(11);
        const RESET: &str = "Resetting FoundFailedPods Workload a 1";
        assert_verdicts([
            ("a strict gang", under("reset", job(2), &two).sees(failed()), 10, RESET),
            (
                "although replaced",
                mended(under("reset", job(2), &two), deleted()),
                12,
                "Resetting InsufficientPodsReady Deleted a",
            ),
            ("or restarted", restarted, 10, RESET),
            ("but not as its controller cleans up", cleanup, 10, "Running"),
            ("a gang", mended(under("auto", job(2), &two), failed()), 12, RESET),
            ("whose component says replace", mended(overruled, failed()), 900, "Running"),
            ("a lone pod", mended(under("auto", job(1), &["a"]), failed()), 900, "Running"),
            ("a sweep", under("auto", sweep(), &two).sees(failed()).decides(10), 900, "Running"),
            ("an eviction in it", under("auto", sweep(), &two).sees(pod("a").evicted(10)).decides(10), 900, "Running"),
            ("with no pod left", all_fail(), 310, "Running"),
            ("for the warm-up grace", all_fail(), 311, "Resetting InsufficientPodsReady Workload a 1"),
            ("a service", under("auto", deployment(2), &two).sees(failed()).decides(10), 309, "Running"),
        ]);
    }

    #[test]
    fn a_disruption_that_was_survived_explains_no_later_failure() {
        let service = || Scene::new(deployment(2), &["a", "b"]).setting("terminalExitCodes", "42");
        let replaced = |scene: Scene| scene.decides(10).sees(pod("c").created(11)).decides(12);
        let evicted = || service().sees(pod("a").evicted(10)).loses("a", 10);
        let unreachable = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
        let stranded =
            service().node("a", unreachable).sees(pod("a").targeted("DeletionByTaintManager", 10).deleted(10));
        let rebooted = service().sees(pod("a").restarted(255, "Unknown", 10)).decides(11);
        let then_fails = |scene: Scene| scene.sees(pod("b").exited(42, 20));
        let own_fault = "Failed FoundFailedPods Workload b 42";
        let mut sequence = job(1);
        sequence["spec"]["completions"] = 9.into();
        let second_of_sequence =
            Scene::new(sequence, &["b"]).sees(pod("b").exited(0, 5)).sees(pod("a").created(6).evicted(10));
        assert_verdicts([
            ("evicted", then_fails(replaced(evicted())), 21, own_fault),
            ("left Succeeded", then_fails(replaced(service().sees(pod("a").shut_down(0, 10)))), 21, own_fault),
            ("left Failed", then_fails(replaced(service().sees(pod("a").shut_down(143, 10)))), 21, own_fault),
            ("left Failed, and all is well", replaced(service().sees(pod("a").shut_down(143, 10))), 900, "Running"),
            ("left on a dead node", then_fails(replaced(stranded)), 21, own_fault),
            ("restarted", then_fails(rebooted), 21, own_fault),
            (
                "an earlier pod is no replacement",
                second_of_sequence.reports("Failed", 11),
                12,
                "Resetting FailedComponent Evicted a",
            ),
        ]);
    }
}
