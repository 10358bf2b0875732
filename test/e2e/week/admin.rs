//! An admin's maxima, and maintenance windows.

use sandbox::prelude::*;

use crate::clusters::options;
use crate::kueue::support::gpu_job;
use crate::plugin::shell::{Shell, assert_says};

in_both_modes!(a_maintenance_lets_a_short_job_in_keeps_a_long_one_out_and_moves_the_rest);

fn a_maintenance_lets_a_short_job_in_keeps_a_long_one_out_and_moves_the_rest(s: &Scenario) {
    s.create_queue(24);
    let (technician, admin) = (Shell::technician(s), Shell::admin(s));
    let tolerant = gpu_job("old", 4)
        .with("/spec/components/0/template/spec/template/spec/tolerations/-", json!({"operator": "Exists"}));
    let old = s.submit(tolerant);
    let first = old.wait_running_pod();
    let flag = |at: &str| {
        technician.ok(&format!("kubectl appwrapper nodes flag {} --at {at} --reason 'new fans'", first.node()))
    };
    flag("1d");
    old.wait("to be told", |it| it.reason("NodeLeaving") == "NodeMaintenance");
    assert_says(&admin.ok("kubectl appwrapper status old"), &["Notice:", "closed for maintenance from"]);

    // The other node is full.
    let filler = s.submit(gpu_job("filler", 8));
    assert_ne!(filler.wait_running_pod().node(), first.node());
    let long = s.submit(gpu_job("long", 2).setting("timeLimitDuration", "24h"));
    let short = s.submit(gpu_job("short", 2).setting("timeLimitDuration", "23h"));
    assert_eq!(short.wait_running_pod().node(), first.node());
    long.wait("to find no room", |it| it.message("PodsReady").contains("untolerated taint"));
    let runs = format!("{}/short (admin, 22h5", s.namespace());
    let keeper = Shell::node_keeper(s);
    assert_says(&keeper.ok("kubectl appwrapper nodes"), &["for maintenance from", "new fans", "no time limit", &runs]);

    [short, long, filler].iter().for_each(|aw| aw.delete());
    flag("5s");
    let at = text(&s.get("Node", first.node())["spec"]["taints"][0]["value"]).parse::<i64>().unwrap();
    assert_ne!(old.wait_replacement(&first).node(), first.node());
    let status = old.get()["status"].take();
    let moved = text(&status["failures"][0]["time"]).parse::<chrono::DateTime<chrono::Utc>>().unwrap();
    assert!(moved.timestamp() >= at, "{status}");
    assert_eq!(
        json!([status["resettingCount"], status["disruptionCount"], status["attempt"]["number"]]),
        json!([0, null, 2])
    );
}

#[test]
fn a_user_cannot_exceed_a_maximum() {
    let maxima =
        json!({"timeLimit": "2h", "retryLimit": 1, "retryPause": "1s", "hold": "1s", "terminationGrace": "20s"});
    let policy = json!({"namespaceSelector": {"matchLabels": {"tier": "shared"}}, "maxima": maxima, "defaults": {"timeLimit": "1h"}});
    let cluster = Cluster::private(options().config(json!({"appwrapper": {"policies": [policy]}})));
    let s = Scenario::new(&cluster);
    let crashing =
        appwrapper("early", [job("early", runs("exit 1")).fails_at_once()]).setting("failureGracePeriodDuration", "0s");
    let greedy = crashing.setting("retryLimit", "100000").setting("retryPausePeriodDuration", "24h");
    let early = s.submit(greedy.setting("deletionOnFailureGracePeriodDuration", "24h").with("/spec/suspend", true));

    s.patch("Namespace", s.namespace(), json!({}).labelled("tier", "shared"));
    let probe = endless("probe").setting("retryLimit", "2").with("/metadata/namespace", s.namespace());
    s.wait_until("the policy to apply", || cluster.api().dry_run(&probe).is_err());
    let job = "/spec/components/0/template/spec";
    let asked = [
        (endless("aw").setting("timeLimitDuration", "3h"), "maximum of 2h"),
        (endless("aw").setting("timeLimitDuration", "0s"), "maximum of 2h"),
        (endless("aw").setting("timeLimitDuration", "2d"), "maximum of 2h"),
        (endless("aw").setting("retryPausePeriodDuration", "24h"), "maximum of 1s"),
        (endless("aw").with(&format!("{job}/backoffLimit"), 99), "backoffLimit: is above"),
        (endless("aw").with(&format!("{job}/template/spec/terminationGracePeriodSeconds"), 86400), "maximum of 20"),
    ];
    for (appwrapper, words) in asked {
        assert_says(&s.refusal(appwrapper), &[words]);
    }

    let aw = s.submit(endless("aw"));
    assert_eq!(aw.wait_running_pod()["spec"]["terminationGracePeriodSeconds"], 20);
    assert_says(&aw.refusal(json!({}).setting("timeLimitDuration", "3h")), &["maximum of 2h"]);
    assert_says(&Shell::editor(&s).ok("kubectl appwrapper status aw"), &["Time: 59m", "1 of 1 retries"]);

    // The retries of spares are not bounded, so nothing may pose as spares and then stop.
    let marks = "/spec/components/1/annotations";
    let marked = ["auxiliary", "spare"].map(|name| (format!("{}{name}", names::SETTING_PREFIX), json!("true")));
    let greedy = sandbox::prelude::job("greedy", runs_forever()).with("/spec/backoffLimit", 99);
    let poser = appwrapper("poser", [sandbox::prelude::job("work", runs_forever()), greedy]);
    let poser = s.submit(poser.with(marks, Value::from_iter(marked)).with("/spec/suspend", true));
    let unmarked = poser.get().with(marks, json!({}))["spec"]["components"].take();
    assert_says(&poser.refusal(json!({"spec": {"components": unmarked}})), &["backoffLimit: is above"]);

    // What was stored before the policy is held to it too.
    early.set_suspend(false);
    assert_eq!(early.wait_failed().retries(), 1);
}
