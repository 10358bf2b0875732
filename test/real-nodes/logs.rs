//! Kept logs, and the guide to checkpoints, where containers really run.

use sandbox::manual::blocks;
use sandbox::prelude::*;
use sandbox::stories::storage;

use crate::cluster::{real, shell};

#[test]
#[ignore = "needs root"]
fn the_job_in_the_guide_resumes_after_a_restart() {
    let s = real(1);
    storage::provide_volumes(s.cluster(), s.namespace()).unwrap();
    // This cluster has no Kueue.
    let said = shell(&s, &blocks("site/src/checkpoints.md").concat().replace("--queue default-queue", ""));
    assert!(said.contains("saved step 15\n") && !said.contains("saved step 1\n"), "{said}");
}

#[test]
#[ignore = "needs root"]
fn the_kept_log_is_that_of_the_run_that_failed() {
    let s = real(1);
    // The log is longer than what is kept, and shorter than what the sandbox's kubelet rotates.
    let script = "if [ -e /state/ran ]; then echo second run; sleep 9999; fi; touch /state/ran; seq 15000; printf '\\377 end\\n'; sleep 2; exit 1";
    let pod = runs(script).with("/restartPolicy", "OnFailure").with("/terminationGracePeriodSeconds", 1);
    let pod = pod.with("/volumes/-", json!({"name": "state", "emptyDir": {}}));
    let pod = pod.with("/containers/0/volumeMounts/-", json!({"name": "state", "mountPath": "/state"}));
    let manifest = appwrapper("aw", [job("job", pod).with("/spec/backoffLimit", 9)]).setting("onPodFailure", "reset");
    s.submit(manifest.setting("retryLimit", "0")).wait_failed();
    let said = shell(&s, "kubectl appwrapper logs aw --previous --tail 2 | cut -d ' ' -f 2-");
    assert!(said.trim_end().ends_with("15000\n\u{fffd} end"), "{said}");
}

#[test]
#[ignore = "needs root"]
fn with_no_setting_changed_status_shows_the_exception_after_the_pods_have_gone() {
    let s = real(1);
    let lines = ["Traceback (most recent call last):", "  File train.py, line 9", "ValueError: loss is nan", "bye"];
    let script = format!("sleep 2; {}exit 1", lines.map(|line| format!("echo '{line}'; ")).concat());
    let aw = s.submit(appwrapper("aw", [job("job", runs(&script)).ranks(2)]));
    aw.wait("to be torn down", |found| found.phase() == "Resetting" && !found.is("ResourcesDeployed"));
    assert_eq!(aw.pods(), [] as [Value; 0]);
    let said = shell(&s, "kubectl appwrapper status aw");
    assert!(said.contains("    File train.py, line 9\n  ValueError: loss is nan") && !said.contains("bye"), "{said}");
    assert!(shell(&s, "kubectl appwrapper logs aw --previous").contains("] ValueError: loss is nan\n"));
}
