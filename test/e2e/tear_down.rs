//! Deleting an AppWrapper's resources, by force if need be.

use sandbox::prelude::*;

use crate::clusters::plain;

fn job_and_service() -> Value {
    appwrapper("aw", [service("service"), job("job", runs_forever())])
}

fn assert_nothing_is_left(s: &Scenario) {
    for kind in ["Job", "Service", "Pod"] {
        assert_eq!(s.list(kind), [] as [Value; 0], "{kind}");
    }
}

#[test]
fn a_deleted_appwrapper_holds_its_quota_until_its_last_pod_is_gone() {
    let s = plain();
    let aw = s.submit(job_and_service());
    let pod = aw.wait_running_pod();
    s.kubelet().refuse_to_die(&pod);
    aw.delete();
    let terminating =
        aw.wait("to delete its resources", |aw| aw.phase() == "Terminating" && aw.is("DeletingResources"));
    assert_eq!(terminating.reason("DeletingResources"), "DeletionInitiated");
    s.wait_gone("Job", "job");
    s.stays(2, "the quota is held", || aw.get().is("QuotaReserved"));

    s.kubelet().let_die(&pod);
    aw.wait_gone();
    assert_nothing_is_left(&s);
}

#[test]
fn foreground_deletion_ends_too() {
    let s = plain();
    let aw = s.submit(job_and_service());
    aw.wait_running_pod();
    s.kubectl().run(&["delete", "aw", "aw", "--cascade=foreground", "--wait=false"]).checked().unwrap();
    aw.wait_gone();
    assert_nothing_is_left(&s);
}

#[test]
fn one_that_never_started_or_has_ended_can_be_deleted() {
    let s = plain();
    let suspended = s.submit(job_and_service().with("/spec/suspend", true));
    let succeeded = s.submit(appwrapper("succeeded", [job("succeeded", runs("exit 0"))]));
    succeeded.wait_phase("Succeeded");
    for aw in [suspended, succeeded] {
        aw.delete();
        aw.wait_gone();
    }
    assert_nothing_is_left(&s);
}

#[test]
fn a_pod_that_will_not_die_is_forced_out_after_the_grace() {
    let s = plain();
    let hurried =
        job_and_service().with("/spec/components/1/template/spec/template/spec/terminationGracePeriodSeconds", 1);
    let aw = s.submit(hurried.setting("forcefulDeletionGracePeriodDuration", "1h"));
    s.kubelet().refuse_to_die(&aw.wait_running_pod());
    aw.set_suspend(true);
    aw.wait_phase("Suspending");
    aw.stays_in("Suspending", 3);

    aw.set("forcefulDeletionGracePeriodDuration", "1s");
    let suspended = aw.wait_phase("Suspended");
    assert_eq!(suspended.reason("DeletingResources"), "DeletionComplete");
    assert_nothing_is_left(&s);
}

#[test]
fn a_finalizer_that_blocks_the_tear_down_is_named() {
    let s = plain();
    let aw = s.submit(job_and_service().setting("forcefulDeletionGracePeriodDuration", "1s"));
    aw.wait_running_pod();
    s.patch("Job", "job", json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    aw.delete();
    let blocked = aw.wait("to name the finalizer", |aw| aw.message("DeletingResources").contains("example.com/hold"));
    assert!(blocked.message("DeletingResources").contains("job"), "{blocked}");

    s.patch("Job", "job", json!({"metadata": {"finalizers": null}}));
    aw.wait_gone();
}
