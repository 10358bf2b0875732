//! What the mutating webhook and the configuration add to an AppWrapper.

use sandbox::prelude::*;

use crate::clusters::{Shared, options, plain, scenario};

const USER_LABEL: &str = "workload.codeflare.dev/user";

fn one_job(pod_spec: Value) -> Value {
    appwrapper("aw", [job("job", pod_spec)])
}

/// A cluster whose configuration differs from the defaults wherever these tests can see it.
fn configured() -> Scenario {
    static CLUSTER: Shared = Shared::new();
    let fpga_rule = json!({"key": "example.com/fpga-health", "value": "BAD", "effect": "NoSchedule"});
    let settings = json!({"appwrapper": {
        "defaultQueueName": "everyone",
        "schedulerName": "gang-scheduler",
        "userRBACAdmissionCheck": false,
        "autopilot": {"injectAt": "creation", "resourceTaints": {"example.com/fpga": [fpga_rule]}},
        "faultTolerance": {"retryLimit": 1, "resetPause": 1_000_000, "successTTLCeiling": "1s"},
    }});
    scenario(&CLUSTER, options().config(settings))
}

#[test]
fn the_finalizer_and_the_true_user_are_stored() {
    let s = plain();
    let user = "oidc:alice@example.com!";
    s.grant(user, &["create", "get"], "workload.codeflare.dev", "appwrappers");
    s.grant(user, &["create"], "batch", "jobs");
    let aw = one_job(runs_forever()).labelled(USER_LABEL, "somebody-else");
    s.kubectl().as_user(user).apply(&aw).checked().unwrap();

    let created = &s.appwrapper("aw").history()[0];
    assert!(created.has_finalizer(names::FINALIZER));
    assert_eq!(created.label(USER_LABEL), "oidc_alice_example.com");
    assert_eq!(created.label("workload.codeflare.dev/userid"), "uid-of-oidc_alice_example.com");
}

#[test]
fn numeric_quantities_and_null_members_are_accepted() {
    let s = plain();
    let spec = runs("exit 0").gpus(1).with("/containers/0/resources/requests/cpu", 0.5);
    let aw = one_job(spec.with("/volumes", Value::Null).with("/nodeSelector", Value::Null));
    s.submit(aw).wait_phase("Succeeded");
}

#[test]
fn the_configured_queue_and_scheduler_fill_gaps_only() {
    let s = configured();
    let own_choice = job("own", runs_forever().with("/schedulerName", "default-scheduler"));
    assert_eq!(s.submit(one_job(runs_forever())).get().label(names::QUEUE_LABEL), "everyone");
    assert_eq!(s.submit(appwrapper("own", [own_choice]).queued()).get().label(names::QUEUE_LABEL), names::QUEUE);
    for (job, scheduler) in [("job", "gang-scheduler"), ("own", "default-scheduler")] {
        assert_eq!(s.wait_exists("Job", job)["spec"]["template"]["spec"]["schedulerName"], scheduler);
    }
}

#[test]
fn the_configured_fault_tolerance_applies() {
    let s = configured();
    let scheduled = |script| runs(script).with("/schedulerName", "default-scheduler");
    assert_eq!(
        s.submit(appwrapper("aw", [job("job", scheduled("exit 1")).fails_at_once()])).wait_failed().retries(),
        1
    );
    // The annotation cannot raise the TTL above the ceiling.
    let aw = s.submit(appwrapper("kept", [job("kept", scheduled("exit 0"))]).setting("successTTLDuration", "1h"));
    aw.wait("to be torn down", |aw| aw.phase() == "Succeeded" && !aw.is("ResourcesDeployed"));
}

#[test]
fn the_permission_check_can_be_turned_off() {
    let s = configured();
    s.grant("alice", &["create", "get"], "workload.codeflare.dev", "appwrappers");
    s.kubectl().as_user("alice").apply(&one_job(runs_forever())).checked().unwrap();
    s.wait_exists("Job", "job");
}

#[test]
fn injection_at_creation_leaves_the_stored_spec_alone() {
    let s = configured();
    let submitted = one_job(runs_forever().gpus(1).with("/containers/0/resources/limits/example.com~1fpga", 1));
    assert_eq!(s.submit(submitted.clone()).get()["spec"]["components"], submitted["spec"]["components"]);
    let affinity = s.wait_exists("Job", "job")["spec"]["template"]["spec"]["affinity"].to_string();
    assert!(affinity.contains(names::GPU_HEALTH_LABEL) && affinity.contains("example.com/fpga-health"), "{affinity}");
}
