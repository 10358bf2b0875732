//! The operator's end of the agents' streams. The agent itself is tested on real nodes.

use std::io::Write;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::thread;

use sandbox::agent::{self, AUDIENCE, Agent};
use sandbox::prelude::*;

use crate::clusters::options;

fn with_agents() -> Scenario {
    static CLUSTER: LazyLock<Arc<Cluster>> = LazyLock::new(|| Cluster::start(agent::offered(options())).unwrap());
    Scenario::new(&CLUSTER)
}

fn runs_as_account(s: &Scenario) -> Value {
    agent::with_account(s.cluster(), s.namespace(), runs_forever()).unwrap()
}

fn submit<'a>(s: &'a Scenario, name: &str) -> AppWrapper<'a> {
    s.submit(appwrapper(name, [job(name, runs_as_account(s))]).setting("onPodFailure", "reset"))
}

/// The operator's cache may lag behind the test's, and an agent dials again too.
fn agent_of(s: &Scenario, pod: &Value) -> Agent {
    let token = agent::token(s.cluster(), pod, AUDIENCE).unwrap();
    s.wait_for("the operator to answer", || {
        let mut agent = Agent::greet(pod, &token).ok()?;
        (agent.report(&json!({})).ok()?["renewed"] == true).then_some(agent)
    })
}

#[test]
fn a_pod_speaks_only_for_its_own_job_and_only_with_its_own_token() {
    let (ours, theirs) = (with_agents(), with_agents());
    let [own, other] = [&ours, &theirs].map(|s| submit(s, "aw"));
    let (pod, other_pod) = (own.wait_running_pod(), other.wait_running_pod());
    let mut agent = agent_of(&ours, &pod);
    let claims = json!({"firstEnd": {"rank": 5, "age": 0}, "pod": other_pod.name(), "namespace": theirs.namespace()});
    agent.report(&claims).unwrap();
    own.wait("to be supervised", |found| found.is("Supervised"));
    for (s, aw, pod, rank) in [(&theirs, &other, &other_pod, Value::Null), (&ours, &own, &pod, json!(5))] {
        s.kubelet().exit(pod, 1);
        let found = aw.wait("to end an attempt", |found| found["status"]["failures"].is_array());
        assert_eq!((&found["status"]["failures"][0]["rank"], found.is("Supervised")), (&rank, !rank.is_null()));
    }

    let pod = submit(&ours, "second").wait_running_pod();
    let (mut replaced, _latest) = (agent_of(&ours, &pod), agent_of(&ours, &pod));
    assert!(replaced.reply().is_err());
    let bare = ours.create(sandbox::manifests::pod("bare", runs_as_account(&ours)));
    let good = agent::token(ours.cluster(), &pod, AUDIENCE).unwrap();
    let refused = [
        agent::token(ours.cluster(), &pod, "https://kubernetes.default.svc").unwrap(),
        agent::token(ours.cluster(), &bare, AUDIENCE).unwrap(),
        ours.cluster().api().token(ours.namespace(), "default").unwrap(),
        good[..good.len() - 4].to_owned(),
    ];
    for token in refused {
        assert!(Agent::greet(&pod, &token).and_then(|mut agent| agent.report(&json!({}))).is_err());
    }
}

#[test]
fn a_namespace_that_floods_the_port_or_sends_garbage_keeps_nobody_else_out() {
    let (loud, quiet) = (with_agents(), with_agents());
    let [loud_pod, quiet_pod] = [&loud, &quiet].map(|s| submit(s, "aw").wait_running_pod());
    for garbage in ["{", "[]x", r#"{"epoch": "one"}"#, &"9".repeat(1 << 20)] {
        let mut agent = agent_of(&loud, &loud_pod);
        assert!(agent.send(garbage).and_then(|()| agent.reply()).is_err());
    }
    let (mut steady, token) =
        (agent_of(&quiet, &quiet_pod), agent::token(quiet.cluster(), &quiet_pod, AUDIENCE).unwrap());
    let (is_over, dialled) = (AtomicBool::new(false), AtomicUsize::new(0));
    let flood = || {
        // Half of the connections say nothing, and are held open.
        let mut held = std::collections::VecDeque::new();
        while !is_over.load(Ordering::Relaxed) && dialled.fetch_add(1, Ordering::Relaxed) < 20_000 {
            held.extend(agent::dial(&loud_pod));
            held.drain(..held.len().saturating_sub(400));
            let _ = agent::dial(&loud_pod).map(|mut socket| socket.write_all(&[0x16; 512]));
        }
    };
    let answers = thread::scope(|scope| {
        scope.spawn(flood);
        loud.wait_until("the flood to fill its share", || dialled.load(Ordering::Relaxed) > 600);
        let old = steady.report(&json!({}));
        let new = (0..5).map(|_| Agent::greet(&quiet_pod, &token).and_then(|mut agent| agent.report(&json!({}))));
        let answers = Vec::from_iter([old].into_iter().chain(new));
        is_over.store(true, Ordering::Relaxed);
        answers
    });
    answers.into_iter().for_each(|answer| assert_eq!(answer.unwrap()["renewed"], true));
}

#[test]
fn only_the_pods_of_work_that_ends_get_an_agent_and_the_stored_spec_stays() {
    let s = with_agents();
    s.kubectl().in_folder(&repository()).run(&["apply", "-f", "config/network-policy"]).checked().unwrap();
    let components =
        [job("work", runs_as_account(&s)), deployment("service", 1, runs_forever()), job("helper", runs_forever())];
    let aw = s.submit(appwrapper("aw", components).component_setting(2, "auxiliary", "true"));
    let off = s.submit(endless("off").setting("agent", "off"));
    let pods = [aw.wait_running_pods(3), off.wait_running_pods(1)].concat();
    let with_agent = pods.iter().filter(|pod| pod["spec"]["initContainers"][0]["name"] == "appwrapper-agent");
    assert!(with_agent.map(|pod| pod.name().starts_with("work-")).eq([true]));
    assert!(!aw.get()["spec"].to_string().contains("agent"));
    assert_eq!(off.get().reason("Supervised"), "AgentTurnedOff");
}
