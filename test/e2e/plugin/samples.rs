//! The samples in `samples/failures` and `samples/kinds`. A guide runs `crashes.yaml`.

use sandbox::prelude::*;

use super::shell::{Shell, assert_says};
use crate::clusters::external_kueue;

pub const SIMULATION: Kind = Kind::new("example.com", "v1", "Simulation");

#[test]
fn every_sample_is_valid_without_a_warning() {
    let report = Shell::offline().json("kubectl appwrapper validate -f samples samples/*/");
    for item in items(&report["items"]) {
        assert_eq!(item["warnings"], json!([]), "{item}");
    }
}

#[test]
fn the_hang_and_the_bad_image_are_explained() {
    let s = external_kueue();
    s.create_queue(8);
    let sh = Shell::admin(&s);
    sh.ok("kubectl apply -f samples/failures/hangs.yaml");
    assert_says(&sh.fails(3, "kubectl appwrapper wait hangs --timeout 2m"), &["No pod has written a log line for 5s"]);

    s.kubelet().hold_pending(s.namespace(), "ImagePullBackOff", "not found");
    sh.ok("kubectl apply -f samples/failures/bad-image.yaml");
    s.appwrapper("bad-image").wait("to name the image", |found| found.message("PodsReady").contains("no-such-image"));
    assert_says(&sh.ok("kubectl appwrapper status bad-image"), &["An image cannot be pulled.", "it fails for good"]);
}

/// The test plays its controller. The other samples of that folder run in `stack`.
pub fn the_samples_of_other_kinds_run(s: &Scenario, sh: &Shell) {
    let applied = sh.run("kubectl apply -f samples/kinds/custom-kind.yaml");
    assert_eq!((applied.code, applied.stderr.as_str()), (0, ""));
    let owner = s.wait_exists("Simulation", "sample-custom");
    for name in ["first", "second"] {
        s.create_pod_for(&owner, "/spec/solver/template", name);
    }
    s.appwrapper("sample-custom").wait_phase("Succeeded");
}
