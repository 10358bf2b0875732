//! Every file in `samples/` is run: those in a folder by the story that uses them.

use std::fs;

use sandbox::prelude::*;
use sandbox::stories::gpu_failure;

use crate::binaries;
use crate::clusters::plain;

#[test]
fn each_sample_is_accepted_without_a_warning_and_runs() {
    let s = plain();
    let mut files: Vec<_> =
        fs::read_dir(repository().join("samples")).unwrap().map(|file| file.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "yaml"));
    let applied = s.kubectl().in_folder(&repository()).run(&["apply", "--filename", "samples"]).checked().unwrap();
    assert_eq!(applied.stderr, "");

    let samples = s.list("AppWrapper");
    assert_eq!(samples.len(), files.len());
    for sample in samples {
        let aw = s.appwrapper(sample.name());
        if sample["spec"]["components"][0]["template"].kind() == "Deployment" {
            aw.wait_ready();
        } else {
            assert_eq!(aw.wait_phase("Succeeded").retries(), 0);
        }
    }
}

#[test]
fn the_gpu_failure_story_happens() {
    gpu_failure::tell(&Cluster::private(gpu_failure::options(binaries::operator()))).unwrap();
}
