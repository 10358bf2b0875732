//! A researcher's week in two minutes: three steps, a typo, and a time limit that training outlasts twice.

use sandbox::prelude::*;
use sandbox::ranks::Folder;

use crate::cluster::{real, shell};

const TRAIN: &str = "trap 'echo $APPWRAPPER_ATTEMPT >>/shared/saves' USR1; trap 'exit 143' TERM; \
    touch /shared/saves || exit 127; test $(wc -l </shared/saves) -ge 2 && exit 0; while :; do sleep 1 & wait; done";

#[test]
#[ignore = "needs root"]
fn a_pipeline_runs_through_a_typo_and_its_time_limit_and_is_remembered() {
    let s = real(1);
    s.create_queue(8);
    let folder = Folder::new(&s, "notes");
    let step =
        |name: &str, script: &str| appwrapper(name, [job(name, folder.mounted_in(runs(script).gpus(8)))]).queued();
    let pipeline = |train: &str| {
        let train = step("train", train).setting("after", "prepare").setting("timeLimitDuration", "30s");
        let steps = [
            step("prepare", "echo prepare >>/shared/steps"),
            train.setting("timeLimitSignal", "USR1@10s").setting("onTimeLimit", "requeue"),
            step("evaluate", "echo evaluate >>/shared/steps").setting("after", "train"),
        ];
        format!("-f - <<'END'\n{}\nEND", json!({"apiVersion": "v1", "kind": "List", "items": steps}))
    };
    shell(&s, &format!("kubectl apply {}", pipeline(&TRAIN.replace("touch", "tuoch"))));
    let train = s.appwrapper("train");
    s.wait_until("the typo to show", || train.pods().iter().any(|pod| pod.phase() == "Failed"));
    let other = s.submit(step("other", "echo other >>/shared/steps"));
    shell(&s, &format!("kubectl appwrapper update train {}", pipeline(TRAIN)));

    s.wait_until("it to be warned", || !folder.lines("saves").is_empty());
    s.grant("erin", &["get"], "workload.codeflare.dev", "appwrappers");
    s.grant("erin", &["list", "get"], "", "pods");
    s.grant("erin", &["create", "get"], "", "pods/exec");
    other.wait_phase("Succeeded");
    let pod = train.wait_running_pod();
    assert_eq!(
        shell(&s, "kubectl appwrapper --as erin exec train --rank 0 -- hostname").lines().last(),
        Some(pod.name())
    );
    let ended = train.wait_phase("Succeeded");
    s.appwrapper("evaluate").wait_phase("Succeeded");
    let limits = items(&ended["status"]["failures"]).iter().filter(|it| it["reason"] == "TimeLimitExceeded");
    assert!(limits.count() >= 2 && ended.retries() == 0, "{ended}");
    assert_eq!(
        (folder.lines("steps"), folder.lines("saves").len()),
        (["prepare", "other", "evaluate"].map(String::from).into(), 2)
    );

    let costs = || shell(&s, "kubectl appwrapper report -o json | sed '/\"items\"/,$d'");
    let before = costs();
    shell(&s, "kubectl delete appwrappers --all");
    assert_eq!(costs(), before);
    assert_eq!(shell(&s, "kubectl appwrapper history").matches("Succeeded").count(), 4);
}
