//! Restarts that keep the pods. Only the time after which an attempt is stable is shortened.

use sandbox::prelude::*;
use sandbox::ranks::{Folder, Launch, manifest, wait_leased};

use super::wait_record;
use crate::cluster::{real, shell};

fn in_place(job: Value) -> Value {
    job.setting("restartInPlace", "true").setting("stableRunDuration", "5s")
}

/// The UID of each pod, and how often the kubelet has restarted its container.
fn identities(aw: &AppWrapper) -> Vec<Value> {
    aw.pods().iter().map(|pod| json!([pod.uid(), pod["status"]["containerStatuses"][0]["restartCount"]])).collect()
}

fn assert_keeps_its_pods_through_a_crash_and_a_hang(launch: Launch) {
    let s = real(2);
    let (job, folder) = manifest(&s, launch, "train", "lines");
    let aw = s.submit(in_place(job));
    wait_leased(&aw);
    folder.wait_more(&s, "steps", 1, 20);
    let before = identities(&aw);
    folder.write("fault-1-3", "raise");
    let record = wait_record(&aw, 0);
    assert_eq!((text(&record["remedy"]), &record["rank"]), ("RestartInPlace", &json!(3)), "{record}");
    folder.wait_more(&s, "steps", 2, 20);
    let said = shell(&s, "kubectl appwrapper status train");
    assert!(said.contains("Restarted in place") && said.contains("ValueError: the batch is torn"), "{said}");

    aw.set("progressTimeoutDuration", "10s");
    folder.write("fault-2-0", "hang");
    let record = wait_record(&aw, 1);
    aw.set("progressTimeoutDuration", "0s");
    assert_eq!((text(&record["remedy"]), &record["rank"]), ("RestartInPlace", &json!(0)), "{record}");
    folder.wait_more(&s, "steps", 3, 2);
    assert_eq!((identities(&aw), folder.late_writes(), aw.get().retries()), (before, 0, 2));
}

#[test]
#[ignore = "needs root"]
fn a_job_keeps_its_pods_through_a_crash_and_a_hang() {
    assert_keeps_its_pods_through_a_crash_and_a_hang(Launch::Job);
}

#[test]
#[ignore = "needs root"]
fn a_train_job_keeps_its_pods_through_a_crash_and_a_hang() {
    assert_keeps_its_pods_through_a_crash_and_a_hang(Launch::TrainJob);
}

#[test]
#[ignore = "needs root"]
fn a_pytorch_job_keeps_its_pods_through_a_crash_and_a_hang() {
    assert_keeps_its_pods_through_a_crash_and_a_hang(Launch::PyTorchJob);
}

#[test]
#[ignore = "needs root"]
fn an_orphan_gives_up_its_port_and_a_stale_file_costs_one_free_reset() {
    let s = real(1);
    let folder = Folder::new(&s, "notes");
    // The server leaves its session, and fails if its port is taken. The third attempt trips over a file in its pod.
    let script = "busybox httpd -p 8080 || exit 9; [ $APPWRAPPER_ATTEMPT = 3 -a -e /stale ] && exit 8; touch /stale; \
        until [ -e /shared/end-$APPWRAPPER_ATTEMPT ]; do echo $APPWRAPPER_ATTEMPT >>/shared/steps; sleep 0.5; done; \
        exit $(cat /shared/end-$APPWRAPPER_ATTEMPT)";
    let aw = s.submit(
        in_place(appwrapper("aw", [job("job", folder.mounted_in(runs(script)))]))
            .setting("failureGracePeriodDuration", "1s"),
    );
    folder.wait_more(&s, "steps", 1, 24);
    let before = identities(&aw);
    folder.write("end-1", "1");
    folder.wait_more(&s, "steps", 2, 2);
    assert_eq!(identities(&aw), before);

    folder.write("end-4", "0");
    shell(&s, "kubectl appwrapper restart aw");
    let done = aw.wait_phase("Succeeded");
    let records =
        items(&done["status"]["failures"]).iter().map(|it| json!([it["remedy"], it["disruption"], it["exitCode"]]));
    let expected =
        json!([["RestartInPlace", null, 1], ["RestartInPlace", null, null], ["Reset", "UnstableRestart", 8]]);
    assert_eq!((Value::from_iter(records), done.retries()), (expected, 1));
}
