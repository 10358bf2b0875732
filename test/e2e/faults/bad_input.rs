//! A burst, and objects too large, too deep or too broken to use. Each gets an answer, and harms no other.

use std::sync::Barrier;
use std::thread;

use sandbox::api::Answer;
use sandbox::prelude::*;

use super::exclusive::{exclusive, set_on_webhooks, side_by_side, with_webhooks_off};

fn nested_1000_deep(name: &str) -> Value {
    let nest = (0..1000).fold(Value::Null, |inner, _| Value::from_iter([("in", inner)]));
    endless(name).with("/spec/components/0/template/nest", nest)
}

/// Runs `trouble` beside a running AppWrapper, which must not notice, and expects a new one to start afterwards.
fn harms_no_other(s: &Scenario, trouble: impl FnOnce()) {
    let bystander = s.submit(endless("bystander"));
    let pod = bystander.wait_running_pod();
    trouble();
    s.submit(endless("newcomer")).wait_running_pod();
    s.kubelet().exit(&pod, 0);
    bystander.wait_phase("Succeeded");
    assert_eq!(bystander.phases(), ["Resuming", "Running", "Succeeded"]);
}

#[test]
fn a_cold_webhook_answers_100_creates_at_once() {
    const CREATES: usize = 100;
    let (_turn, s) = exclusive();
    let (api, operator) = (s.cluster().api(), s.cluster().operator());
    operator.stop().unwrap();
    // The most that the API server allows, for a machine that other tests keep busy.
    set_on_webhooks(&s, "timeoutSeconds", json!(30));
    // Without the request by which `start_replica` would warm it.
    operator.spawn_replica().unwrap().wait_ready().unwrap();

    let kinds = [
        pod("it", runs_forever()),
        job("it", runs_forever()),
        deployment("it", 1, runs_forever()),
        stateful_set("it", 1, runs_forever()),
        // The cluster lacks these two, so no answer about them can be kept.
        pytorch_job("it", 1, runs_forever()),
        job_set("it", [(1, job("it", runs_forever()))]),
    ];
    let start = &Barrier::new(CREATES);
    let refusals: Vec<_> = thread::scope(|scope| {
        let create = |(number, kind): (usize, &Value)| {
            let aw = appwrapper(&format!("aw-{number}"), [kind.clone(), service("it")]).with("/spec/suspend", true);
            let aw = aw.with("/metadata/namespace", s.namespace());
            scope.spawn(move || {
                start.wait();
                // Ours when a permission check takes too long, which is an answer as well.
                let asks_to_retry = |answer: &Answer| answer.as_ref().is_err_and(|it| it.message.contains("try again"));
                (0..5).map(|_| api.create(&aw)).find(|answer| !asks_to_retry(answer))?.err()
            })
        };
        let creates: Vec<_> = kinds.iter().cycle().take(CREATES).enumerate().map(create).collect();
        creates.into_iter().filter_map(|create| create.join().unwrap()).collect()
    });
    assert!(refusals.is_empty(), "{refusals:#?}");
    assert_eq!(s.list("AppWrapper").iter().filter(|aw| aw.has_finalizer(names::FINALIZER)).count(), CREATES);
}

#[test]
fn a_body_past_the_limit_is_refused_as_too_large() {
    let (_turn, s) = side_by_side();
    harms_no_other(&s, || {
        // Within the API server's own limit, which then escapes each of these to six bytes.
        let large = endless("large").with("/spec/components/0/template/padding", "<".repeat(1_250_000));
        // An overloaded machine may not move that much within the 10 s that a webhook has.
        let error = s.wait_for("an answer", || {
            Some(s.try_create(large.clone()).map(drop).unwrap_err()).filter(|it| !it.message.contains("deadline"))
        });
        assert!(error.message.contains("AppWrapper is too large"), "{error}");
    });
}

#[test]
fn a_template_nested_1000_deep_is_refused() {
    let (_turn, s) = side_by_side();
    harms_no_other(&s, || {
        let refusal = s.refusal(nested_1000_deep("deep"));
        assert!(refusal.contains("spec.components[0].template") && refusal.contains("levels deep"), "{refusal}");
    });
}

#[test]
fn what_was_stored_unchecked_is_explained_and_can_be_deleted() {
    let (_turn, s) = exclusive();
    let operator = s.cluster().operator();
    let finalized = |aw: Value| aw.with("/metadata/finalizers/-", names::FINALIZER);
    let explanations = [("bad-path", "nowhere"), ("deep", "levels deep"), ("junk-phase", "Dancing")];
    harms_no_other(&s, || {
        with_webhooks_off(&s, || {
            let unknown = Kind::POD_GROUP.object("it", json!({}));
            s.create(finalized(appwrapper("bad-path", [unknown]).pod_set(0, "template.nowhere[", 1)));
            s.create(finalized(nested_1000_deep("deep")));
        });
        s.submit(endless("junk-phase").with("/spec/suspend", true)).wait_phase("Suspended");
        s.patch_status("AppWrapper", "junk-phase", json!({"phase": "Dancing"}));
        for (name, cause) in explanations {
            let explains = |event: &Value| event["type"] == "Warning" && text(&event["message"]).contains(cause);
            s.wait_until(&format!("a warning on {name}"), || s.appwrapper(name).events().iter().any(explains));
        }
        // They are in the first list of this one.
        operator.restart().unwrap();
    });

    for (name, _) in explanations {
        s.delete("AppWrapper", name);
        s.wait_gone("AppWrapper", name);
    }
    assert!(!operator.replica().log().contains("panicked"));
}
