//! `validate`, and the input that it shares with `wrap`.

use sandbox::prelude::*;

use super::shell::{Shell, assert_says};

const VALIDATE: &str = "kubectl appwrapper validate -f ~/in";

#[test]
fn it_shows_the_pod_sets_and_their_total() {
    let sh = Shell::offline();
    sh.write("in", appwrapper("train", [pytorch_job("train", 3, runs_forever().gpus(8))]));
    assert_says(
        &sh.ok(VALIDATE),
        &[
            "valid",
            "3 pods of PyTorchJob train (template.spec.pytorchReplicaSpecs.Worker.template)",
            "total: 4 pods,",
            "32 nvidia.com/gpu",
        ],
    );
    assert_eq!(sh.json(VALIDATE)["items"][0]["total"][names::GPU], "32");
}

#[test]
fn a_refusal_names_its_file_and_field() {
    let sh = Shell::offline();
    let valid = || appwrapper("train", [job("train", runs_forever())]);
    let cases = [
        (
            valid().with("/spec/components/0/template/spec/template/spec/containers/0/imag", "x"),
            "containers[0].imag: unknown field",
        ),
        (valid().pod_set(0, "template.spec.template", 2), "spec.components[0].podSets: disagrees with the template"),
        (valid().with("/spec/components/0/podsets", json!([])), "podsets: unknown field"),
        (valid().with("/metadata/labels/run", 3), "put the value in quotes"),
        (valid().with("/metadata/name", "Train_1"), "metadata.name: may hold only"),
        (valid().labelled(names::QUEUE_LABEL, "A B"), "metadata.labels[kueue.x-k8s.io/queue-name]"),
        (
            valid().with("/spec/components/-", json!({"template": object("v1", "Namespace", "n", json!({}))})),
            "cluster-scoped",
        ),
    ];
    for (manifest, words) in cases {
        sh.write("in", manifest);
        assert_says(&sh.fails(1, VALIDATE), &["refused", "/in: AppWrapper", words]);
    }
    sh.write("in", valid().setting("retrylimit", "1"));
    assert_says(&sh.ok(VALIDATE), &["warning:", "did you mean retryLimit?"]);
    sh.write("in", job("train", runs_forever()));
    assert_says(&sh.fails(1, VALIDATE), &["holds no AppWrapper"]);
}

#[test]
fn how_a_file_was_saved_makes_no_difference() {
    let sh = Shell::offline();
    for (command, sample) in [("validate", "samples/job.yaml"), ("wrap", "samples/plain/job.yaml")] {
        let clean = std::fs::read_to_string(repository().join(sample)).unwrap();
        let result = |text: &str| {
            sh.write("in", text);
            sh.run(&format!("kubectl appwrapper {command} -f ~/in"))
        };
        let expected = result(&clean);
        assert_eq!(expected.code, 0, "{expected:?}");
        let variants = [
            clean.replace('\n', "\r\n"),
            format!("\u{feff}{clean}"),
            clean.replace('\n', " # note\n"),
            format!("---\n---\n{clean}---\n# end\n"),
        ];
        for variant in variants {
            assert_eq!(result(&variant), expected, "{variant:?}");
        }
        for mistake in ["kind: Job\nmetadata:\n\tname: a\n", "kind: Job\nspec: {}\nkind: Pod\n"] {
            let ran = result(mistake);
            assert_eq!(ran.code, 1);
            assert_says(&ran.stderr, &["/in:", "line 3"]);
        }
    }
}

#[test]
fn the_cluster_tells_what_it_would_refuse_after_admission() {
    let s = crate::clusters::plain();
    let (sh, validate) = (Shell::admin(&s), format!("{VALIDATE} --cluster"));
    let gang = |pod: Value| appwrapper("aw", [job("job", pod.gpus(8)).ranks(4), service("ranks")]);
    sh.write("in", gang(runs_forever()));
    assert_eq!(sh.json(&validate)["items"][0]["warnings"], json!([]));

    s.create(object("v1", "ResourceQuota", "team", json!({"hard": {"requests.nvidia.com/gpu": 16}})));
    s.create(service("ranks"));
    sh.write("in", gang(runs_forever().with("/serviceAccountName", "missing").with("/priorityClassName", "absent")));
    let warnings = sh.json(&validate)["items"][0]["warnings"].to_string();
    assert_says(
        &warnings,
        &["a pod of template.spec.template would be refused", "already exists", "32 nvidia.com/gpu", "at most 16"],
    );

    sh.write("in", gang(runs_forever().with("/containers/0/name", "Not_A_Name")));
    assert_says(&sh.fails(1, &validate), &["refused", "Not_A_Name"]);
    assert_eq!((s.list("AppWrapper"), s.list("Job"), s.list("Pod")), (vec![], vec![], vec![]));
}
