//! Restarts that keep the pods. Only the time after which an attempt is stable is shortened.

use sandbox::prelude::*;
use sandbox::ranks::{Folder, Launch, manifest, wait_leased};

use super::{cut_off, wait_record};
use crate::cluster::{real, shell};

fn in_place(job: Value) -> Value {
    job.setting("restartInPlace", "true").setting("stableRunDuration", "5s")
}

/// The UID of each pod, and how often the kubelet has restarted its container.
fn identities(aw: &AppWrapper) -> Vec<Value> {
    aw.pods().iter().map(|pod| json!([pod.uid(), pod["status"]["containerStatuses"][0]["restartCount"]])).collect()
}

#[test]
#[ignore = "needs root"]
fn a_job_keeps_its_sound_pods_through_a_crash_a_hang_and_a_bad_gpu() {
    let s = real(3);
    let (job, folder) = manifest(&s, Launch::Job, "train", "lines");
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
    folder.wait_more(&s, "steps", 3, 12);
    assert_eq!(identities(&aw), before);

    // The others meet at the first pod, so they must find its replacement.
    s.set_gpu_health(aw.pods()[0].node(), "EVICT");
    folder.wait_more(&s, "steps", 4, 2);
    assert_eq!(wait_record(&aw, 2)["remedy"], "ReplacePod");
    assert_eq!(Vec::from_iter(identities(&aw).iter().filter(|pod| before.contains(pod))), [&before[1]]);
    assert_eq!((folder.late_writes(), aw.get().retries()), (0, 2));
}

#[test]
#[ignore = "needs root"]
fn an_orphan_gives_up_its_port_and_a_stale_file_costs_one_free_reset() {
    let s = real(1);
    let folder = Folder::new(&s, "notes");
    // The server leaves its session, and fails if its port is taken. The third attempt trips over a file in its pod.
    let script = "busybox httpd -p 8080 || exit 9; mkdir $APPWRAPPER_SCRATCH/rendezvous || exit 7; \
        [ $APPWRAPPER_ATTEMPT = 3 -a -e /stale ] && exit 8; touch /stale; \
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

#[test]
#[ignore = "needs root"]
fn a_drain_and_a_cut_off_node_each_cost_one_pod() {
    let s = real(4);
    let folder = Folder::new(&s, "notes");
    let script = "trap 'sleep 7; echo $APPWRAPPER_ATTEMPT >>/shared/saves; exit 0' TERM; \
        until [ -e /shared/end ]; do echo $APPWRAPPER_ATTEMPT >>/shared/writes; sleep 0.5; done";
    let aw = s.submit(in_place(appwrapper("aw", [job("job", folder.mounted_in(runs(script).gpus(8))).ranks(2)])));
    let pods = wait_leased(&aw);
    folder.wait_more(&s, "writes", 1, 40);
    let selector = "--pod-selector workload.codeflare.dev/appwrapper=aw";
    shell(&s, &format!("kubectl drain {} --delete-emptydir-data {selector}", pods[1].node()));
    folder.wait_more(&s, "writes", 2, 4);
    assert_eq!(
        (aw.running_pods()[0].uid(), folder.lines("saves"), folder.late_writes()),
        (pods[0].uid(), vec!["1".into(); 2], 0)
    );
    assert!(shell(&s, "kubectl appwrapper status aw | tr -s ' \\n' ' '").contains("The pods on good nodes were kept"));

    // The rank on that node can still write, and its node comes back while the next attempt runs.
    let lost = aw.running_pods().remove(1);
    aw.wait("its new rank to hold a lease", |found| {
        text(&found["status"]["attempt"]["supervision"]["acceptedUpTo"]) >= text(&lost["metadata"]["creationTimestamp"])
    });
    folder.wait_more(&s, "writes", 2, 40);
    cut_off(&s, lost.node());
    folder.wait_more(&s, "writes", 3, 4);
    s.real_nodes().reconnect(lost.node()).unwrap();
    folder.wait_more(&s, "writes", 3, 60);
    assert_eq!((aw.running_pods()[0].uid(), folder.late_writes()), (pods[0].uid(), 0));

    folder.write("end", "");
    let done = aw.wait_phase("Succeeded");
    let records = items(&done["status"]["failures"]).iter().map(|it| json!([it["remedy"], it["disruption"]]));
    assert_eq!(
        (Value::from_iter(records), done.retries()),
        (json!([["ReplacePod", "Drained"], ["ReplacePod", "NodeLost"]]), 0)
    );
}
