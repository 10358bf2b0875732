//! `wait`, `suspend` and `resume`.

use sandbox::prelude::*;

use super::shell::{Shell, assert_says};
use crate::clusters::external_kueue;

#[test]
fn the_exit_code_of_wait_tells_the_outcomes_apart() {
    let s = external_kueue();
    let sh = Shell::member(&s);
    for (name, exit, code, last_words) in [("good", 0, 0, "Succeeded"), ("bad", 7, 3, "exited 7")] {
        let aw = s.submit(appwrapper(name, [job(name, runs_forever())]).impatient().setting("retryLimit", "0"));
        let mut waiting = sh.start(&format!("kubectl appwrapper wait {name}"));
        sh.ok(&format!("kubectl appwrapper wait {name} --for ready"));
        assert_says(&sh.fails(4, &format!("kubectl appwrapper wait {name} --timeout 100ms")), &["timed out"]);
        waiting.wait_to_say(&s, "Its pods are ready");
        s.kubelet().exit(&aw.wait_running_pod(), exit);
        assert_eq!(waiting.exit_code(&s), code);
        assert_says(&waiting.output(), &[last_words]);
        assert_eq!(sh.run(&format!("kubectl appwrapper wait {name} --timeout 0s")).code, code);
    }
    let aw = s.submit(appwrapper("gone", [job("gone", runs_forever())]).with("/spec/suspend", true));
    let mut waiting = sh.start("kubectl appwrapper wait gone");
    waiting.wait_to_say(&s, "Suspended");
    aw.delete();
    assert_eq!(waiting.exit_code(&s), 1);
    assert_says(&waiting.output(), &["gone was deleted"]);
    assert_says(&sh.fails(1, "kubectl appwrapper suspend good"), &["good has Succeeded"]);
}

#[test]
fn a_member_suspends_and_resumes_with_and_without_kueue() {
    let s = external_kueue();
    s.create_queue(8);
    let sh = Shell::member(&s);
    let manifest = |name| appwrapper(name, [job(name, runs_forever())]);
    for (aw, why) in
        [(s.submit(manifest("queued").queued()), "It is paused"), (s.submit(manifest("free")), "spec.suspend is true")]
    {
        let (name, pod) = (aw.name(), aw.wait_running_pod());
        sh.ok(&format!("kubectl appwrapper suspend {name}"));
        aw.wait_phase("Suspended");
        s.wait_until("its quota to be free", || aw.workloads().iter().all(|workload| !workload.is("QuotaReserved")));
        assert_says(&sh.ok(&format!("kubectl appwrapper status {name}")), &[why, &format!("resume {name}")]);
        sh.ok(&format!("kubectl appwrapper resume {name}"));
        aw.wait_replacement(&pod);
        assert_eq!(aw.get().retries(), 0);
    }
}

#[test]
fn a_selector_stands_for_a_sweep() {
    let s = external_kueue();
    let sh = Shell::member(&s);
    let submit = |name, sweep| {
        let manifest = appwrapper(name, [job(name, runs_forever())]).impatient().setting("retryLimit", "0");
        s.submit(manifest.labelled("sweep", sweep))
    };
    let (good, bad, other) = (submit("good", "a"), submit("bad", "a"), submit("other", "b"));
    assert_says(&sh.ok("kubectl appwrapper wait -l sweep --for ready"), &["3 of 3 got ready"]);
    s.kubelet().exit(&bad.wait_running_pod(), 7);
    bad.wait_failed();
    assert_says(&sh.ok("kubectl appwrapper suspend -l sweep=a"), &["bad is passed over", "good is suspended"]);
    good.wait_phase("Suspended");
    assert_says(&sh.fails(3, "kubectl appwrapper wait -l sweep=a --timeout 0s"), &["good has not ended"]);

    let mut waiting = sh.start("kubectl appwrapper wait -l sweep=a");
    waiting.wait_to_say(&s, "Suspended good:");
    sh.ok("kubectl appwrapper resume -l sweep=a");
    s.kubelet().exit(&good.wait_running_pod(), 0);
    assert_eq!(waiting.exit_code(&s), 3);
    assert_says(&waiting.output(), &["1 of 2 succeeded. Failed: bad"]);
    assert_eq!(other.phases(), ["Resuming", "Running"]);
    assert_says(&sh.fails(1, "kubectl appwrapper wait -l sweep=c"), &["no AppWrapper in namespace"]);
    for wrong in ["", "-l ''", "other -l sweep=a"] {
        sh.fails(2, &format!("kubectl appwrapper suspend {wrong}"));
    }
}

#[test]
fn a_rerun_has_new_volumes_unless_it_asks_for_the_same() {
    let s = external_kueue();
    s.create_queue(8);
    let sh = Shell::editor(&s);
    let mounted = json!({"name": "data", "persistentVolumeClaim": {"claimName": "train-data"}});
    // The claims here are never bound, so the pod that has one is only there to name it.
    let reader = job("train-reader", runs_forever().with("/volumes/-", mounted));
    let manifest =
        appwrapper("train", [volume_claim("train-data"), reader, job("train", runs_forever()).fails_at_once()]);
    let old = s.submit(manifest.queued().impatient().setting("retryLimit", "0").labelled("sweep", "a"));
    let pod = s.wait_for("a pod to run", || old.running_pods().pop());
    assert_says(&sh.fails(1, "kubectl appwrapper rerun train"), &["has not ended"]);
    s.kubelet().exit(&pod, 1);
    old.wait_failed();

    assert_says(&sh.ok("kubectl appwrapper rerun train"), &["train-r2 created"]);
    sh.ok("kubectl appwrapper rerun train --name again --same-volumes");
    for (name, claim) in [("train-r2", "train-r2-data"), ("again", "train-data")] {
        let reader = s.wait_exists("Job", &format!("{name}-reader"));
        assert_eq!(reader["spec"]["template"]["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"], claim);
        s.wait_exists("PersistentVolumeClaim", claim);
        assert_eq!(s.appwrapper(name).get()["metadata"]["labels"]["sweep"], "a");
        s.appwrapper(name).wait_workload("to be admitted", |workload| workload.is("Admitted"));
    }
    old.delete();
    old.wait_gone();
    let claim = s.get("PersistentVolumeClaim", "train-data");
    assert_eq!(claim["metadata"]["ownerReferences"], Value::Null);
    assert!(!claim.is_being_deleted());
}

#[test]
fn a_restart_is_free_and_keeps_the_admission_but_yields_to_a_suspension() {
    let s = external_kueue();
    s.create_queue(8);
    let sh = Shell::member(&s);
    let manifest = appwrapper("train", [job("train", runs_forever().gpus(8))]).queued().labelled("sweep", "a");
    let aw = s.submit(manifest.setting("retryPausePeriodDuration", "1h").setting("failureGracePeriodDuration", "0s"));
    let first = aw.wait_running_pod();
    let admitted = aw.workloads()[0].condition("Admitted").clone();
    let waiting = s.submit(appwrapper("next", [job("next", runs_forever().gpus(8))]).queued().labelled("sweep", "a"));
    waiting.wait_phase("Suspended");
    assert_says(&sh.ok("kubectl appwrapper restart -l sweep=a"), &["next is passed over", "train restarts"]);
    let second = aw.wait_replacement(&first);
    assert_says(&sh.ok("kubectl appwrapper list"), &["train default-queue Running ?/1 8 0 admin", "- Restarted"]);
    assert_eq!(*aw.workloads()[0].condition("Admitted"), admitted);

    s.kubelet().exit(&second, 1);
    aw.wait_phase("Resetting");
    assert_says(&sh.ok("kubectl appwrapper restart train"), &["as soon as its pods are gone"]);
    aw.wait_replacement(&second);
    assert_eq!((aw.get().retries(), waiting.phases()), (1, vec!["Suspended".to_owned()]));

    aw.patch(json!({}).setting("restartAttempt", "3").setting("paused", "true"));
    waiting.wait_ready();
    assert_eq!(aw.get()["status"]["failures"][2]["reason"], "Suspending");
    assert_says(&sh.fails(1, "kubectl appwrapper restart train"), &["nothing to restart"]);
}

#[test]
fn an_end_has_its_condition_and_a_time_to_live_deletes_it() {
    let s = external_kueue();
    s.create_queue(8);
    let sh = Shell::member(&s);
    for (name, script, condition, other) in
        [("good", "exit 0", "Succeeded", "Failed"), ("bad", "exit 1", "Failed", "Succeeded")]
    {
        let aw = s.submit(appwrapper(name, [job(name, runs(script))]).queued().impatient().setting("retryLimit", "0"));
        sh.ok(&format!("kubectl wait appwrapper/{name} --for condition={condition} --timeout 2m"));
        assert!(!aw.get().is(other));
        aw.set("ttlAfterFinishedDuration", "1h");
        sh.wait_to_say(&s, &format!("kubectl appwrapper status {name}"), "the AppWrapper is deleted, with all");
        aw.set("ttlAfterFinishedDuration", "2s");
        aw.wait_gone();
    }
    s.wait_until("their Jobs and Workloads to go", || s.list("Job").is_empty() && s.list("Workload").is_empty());
}
