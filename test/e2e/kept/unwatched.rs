//! No verdict depends on whether the operator was watching, and no pod is stranded for that.

use sandbox::manual::blocks;
use sandbox::prelude::*;

use super::{evict, finish, saves_on_sigterm};
use crate::clusters::plain;
use crate::faults::exclusive::exclusive;
use crate::plugin::shell::Shell;
use crate::shapes::index_of;

type Strike = fn(&Scenario, &Value);

/// Strikes a pod of each kind of job, lets each job run to its end, and returns how they ended.
fn outcomes(s: &Scenario, round: &str, is_watched: bool) -> Vec<Value> {
    let (delete, collect): (Strike, Strike) = (
        |s, pod| s.delete("Pod", pod.name()),
        |s, pod| {
            finish(s, std::slice::from_ref(pod));
            s.delete("Pod", pod.name());
        },
    );
    let strikes = [("evicted", evict as Strike), ("deleted", delete), ("collected", collect)];
    let fails = runs("trap 'exit 1' TERM; sleep infinity");
    let kinds = [
        ("job", 1, job("", saves_on_sigterm())),
        ("gang", 2, job("", saves_on_sigterm()).ranks(2)),
        ("sweep", 1, sweep("", 1, 2, saves_on_sigterm())),
        ("erring", 2, job("", fails).ranks(2)),
    ];
    let cases = strikes.iter().flat_map(|strike| kinds.iter().map(move |kind| (strike, kind)));
    let cases = Vec::from_iter(cases.map(|((how, strike), (kind, pods, component))| {
        let name = format!("{round}-{kind}-{how}");
        let aw = s.submit(appwrapper(&name, [component.clone().with("/metadata/name", &*name)]));
        aw.wait_ready();
        (aw.wait_held_pods(*pods).remove(0), aw, strike, format!("{kind} {how}"))
    }));
    if !is_watched {
        s.cluster().operator().stop().unwrap();
    }
    cases.iter().for_each(|(pod, _, strike, _)| strike(s, pod));
    for (pod, ..) in &cases {
        let is_over = |now: Value| !now.is_live() && now["metadata"]["deletionGracePeriodSeconds"] == 0;
        s.wait_until("the kubelet to be done with it", || s.find("Pod", pod.name()).is_none_or(is_over));
    }
    if !is_watched {
        s.cluster().operator().start_replica().unwrap();
    }
    cases.iter().for_each(|(pod, ..)| s.wait_gone("Pod", pod.name()));
    let outcome = |(struck, aw, _, case): &(Value, AppWrapper, _, String)| {
        let mut ran_again = false;
        let ended = s.wait_for("it to end", || {
            let found = aw.get();
            let attempt = found["status"]["attempt"]["number"].to_string();
            let mut pods = aw.running_pods();
            pods.retain(|pod| pod["metadata"]["annotations"]["workload.codeflare.dev.appwrapper/attempt"] == attempt);
            if found.phase() == "Running" {
                ran_again |= pods.iter().any(|pod| case.starts_with("job") || index_of(pod) == index_of(struck));
                finish(s, &pods);
            }
            ["Succeeded", "Failed"].contains(&found.phase()).then_some(found)
        });
        json!([case, ended.phase(), ended.retries(), ran_again])
    };
    cases.iter().map(outcome).collect()
}

#[test]
fn pods_that_are_stopped_or_collected_while_no_operator_runs_end_as_if_it_had_watched() {
    let (_turn, s) = exclusive();
    let watched = outcomes(&s, "a", true);
    for outcome in &watched {
        assert_eq!(
            items(outcome)[1..],
            [json!("Succeeded"), json!(0), json!(!text(&outcome[0]).ends_with("collected"))],
            "{outcome}"
        );
    }
    assert_eq!(outcomes(&s, "b", false), watched);
}

#[test]
fn the_manuals_command_frees_the_pods_during_an_outage() {
    let (_turn, s) = exclusive();
    let aw = s.submit(appwrapper("aw", [job("job", runs_forever()).ranks(2)]));
    let pods = aw.wait_held_pods(2);
    s.cluster().operator().stop().unwrap();
    s.delete("Pod", pods[0].name());
    let command = blocks("site/src/troubleshooting.md").into_iter().find(|block| block.contains(names::POD_FINALIZER));
    Shell::admin(&s).ok(&command.expect("the manual has it"));
    s.wait_gone("Pod", pods[0].name());
    assert!(!s.get("Pod", pods[1].name()).has_finalizer(names::POD_FINALIZER));
}

#[test]
fn a_pod_is_let_go_when_it_loses_its_label_or_its_appwrapper() {
    let s = plain();
    s.waive_promises();
    let [relabelled, orphaned] =
        ["relabelled", "orphaned"].map(|name| s.submit(appwrapper(name, [job(name, runs_forever())])));
    let pods = [&relabelled, &orphaned].map(|aw| aw.wait_held_pod());
    s.patch("Pod", pods[0].name(), json!({"metadata": {"labels": {names::APPWRAPPER_LABEL: null}}}));
    Shell::admin(&s).ok("kubectl delete appwrapper orphaned --cascade=orphan");
    for pod in &pods {
        s.wait_for_object("Pod", pod.name(), "to be let go", |now| !now.has_finalizer(names::POD_FINALIZER));
    }
    assert_eq!(Shell::admin(&s).json("kubectl appwrapper history orphaned")["items"][0]["outcome"], "Deleted");
}
