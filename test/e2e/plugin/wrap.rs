//! `wrap`.

use sandbox::prelude::*;

use super::shell::{Shell, assert_says};
use crate::clusters::external_kueue;

const WRAP: &str = "kubectl appwrapper wrap";

fn template(appwrapper: &Value) -> &Value {
    &appwrapper["spec"]["components"][0]["template"]
}

#[test]
fn flags_become_labels_and_annotations() {
    let sh = Shell::offline();
    let flags =
        "--name run-1 -n team --queue gpus --retry-limit 0 --terminal-exit-codes 64-78 --set avoidFailedNodes=false";
    let wrapped = sh.json(&format!("{WRAP} -f samples/plain/job.yaml {flags}"));
    let expected = json!({"metadata": {"name": "run-1", "namespace": "team"}}).labelled(names::QUEUE_LABEL, "gpus");
    let expected =
        expected.setting("retryLimit", "0").setting("terminalExitCodes", "64-78").setting("avoidFailedNodes", "false");
    assert_eq!(wrapped["metadata"], expected["metadata"]);
    let refusal = sh.fails(1, &format!("{WRAP} -f samples/plain/job.yaml --retry-pause 90"));
    assert_says(&refusal, &["\"90\" is not a duration with a unit"]);
}

#[test]
fn flags_for_single_resources_become_their_annotations() {
    let (sh, resources) = (Shell::offline(), [volume_claim("train"), job("train", runs_forever()).ranks(4)]);
    sh.write("both", json!({"apiVersion": "v1", "kind": "List", "items": resources}));
    let flags = "--on-pod-failure reset --on-failure-of job/train=replace --min-pods job/train=2";
    let wrapped = sh.json(&format!("{WRAP} -f ~/both {flags} --lifetime PersistentVolumeClaim/train=attempt"));
    let expected =
        appwrapper("train", resources).setting("onPodFailure", "reset").component_setting(0, "lifetime", "attempt");
    assert_eq!(wrapped, expected.component_setting(1, "onPodFailure", "replace").component_setting(1, "minPods", "2"));
    for (flag, words) in [
        ("--min-pods train=0", "at least 1"),
        ("--min-pods other=1", "no resource of that name"),
        ("--lifetime train=appwrapper", "cannot outlive an attempt"),
    ] {
        assert_says(&sh.fails(1, &format!("{WRAP} -f ~/both {flag}")), &[words]);
    }
}

#[test]
fn documents_lists_json_and_standard_input_are_alike() {
    let (sh, resources) = (Shell::offline(), [service("ranks"), job("train", runs_forever())]);
    sh.write("service.json", &resources[0]);
    sh.write("job.json", format!("{:#}", resources[1]).replace("  ", "\t"));
    sh.write("documents", format!("{}\n---\n{}\n", resources[0], resources[1]));
    sh.write("list", json!({"apiVersion": "v1", "kind": "List", "items": resources}));
    for input in ["~/service.json -f ~/job.json", "~/documents", "- < ~/list"] {
        assert_eq!(sh.json(&format!("{WRAP} -f {input}")), appwrapper("train", resources.clone()), "{input}");
    }
}

#[test]
fn a_job_written_for_kueue_hands_its_queue_and_suspension_to_the_appwrapper() {
    let (sh, plain) = (Shell::offline(), job("train", runs_forever()));
    sh.write("job", plain.clone().queued().with("/spec/suspend", true));
    assert_eq!(sh.json(&format!("{WRAP} -f ~/job")), appwrapper("train", [plain]).queued());
}

#[test]
fn an_unknown_kind_needs_its_counts() {
    let sh = Shell::offline();
    sh.write(
        "in",
        object("example.com/v1", "Simulation", "sim", json!({"roles": [{"template": {"spec": runs_forever()}}]})),
    );
    assert_says(&sh.fails(1, &format!("{WRAP} -f ~/in")), &["--pods 'sim:template.spec.roles[0].template=N'"]);
    let wrapped = sh.json(&format!("{WRAP} -f ~/in --pods 'sim:template.spec.roles[0].template=3'"));
    assert_eq!(
        wrapped["spec"]["components"][0]["podSets"],
        json!([{"path": "template.spec.roles[0].template", "replicas": 3}])
    );

    let profile = json!({"apiVersion": "example.com/v1", "kind": "Simulation", "podSets": [{"path": "template.spec.roles[*].template"}]});
    sh.write("config", json!({"appwrapper": {"kinds": [profile]}}));
    let verdict =
        sh.ok(&format!("{WRAP} -f ~/in --config ~/config | kubectl appwrapper validate -f - --config ~/config"));
    assert_says(&verdict, &["total: 1 pod,"]);
}

#[test]
fn yaml_is_read_and_written_as_kubectl_reads_it() {
    let sh = Shell::offline();
    let plain = "0644, 0o17, 0x1F, 1_000, 1e3, .5, +1, 089, yes, No, on, OFF, y, n, 12:30, 2024-01-01, 1.10, 0b11, =";
    let quoted: Vec<String> =
        plain.split(", ").chain(["", "null", "~", "a: b", " #", "<<"]).map(|word| format!("{word:?}")).collect();
    let long = "word ".repeat(40);
    sh.write("in", format!(
        "apiVersion: v1\nkind: Pod\nmetadata: {{name: p}}\nspec: {{containers: [{{name: c, image: i}}]}}\n\
         data:\n  base: &base {{a: 1}}\n  merged: {{<<: *base, b: 2}}\n  plain: [{plain}]\n  quoted: [{}]\n  \
         texts: [\"{long}\", \"{long}\\n  x\\n\\n\", \" a\\n\\tb \\n\", \"\\e[0m\\r\\n\"]\n  keys: {{\"on\": 1, \"8080\": 2, 9090: 3}}\n",
        quoted.join(", ")
    ));
    let by_kubectl = sh.json("kubectl annotate --local -f ~/in unused-");
    assert_eq!(template(&sh.json(&format!("{WRAP} -f ~/in")))["data"], by_kubectl["data"]);
    let read_back = sh.json(&format!("{WRAP} -f ~/in | kubectl annotate --local -f - unused-"));
    assert_eq!(template(&read_back)["data"], by_kubectl["data"]);
}

#[test]
fn what_kubectl_get_prints_can_be_wrapped_and_runs() {
    let s = external_kueue();
    s.create_queue(8);
    let sh = Shell::admin(&s);
    s.create(job("train", runs("exit 0")).with("/spec/suspend", true));
    s.create(service("ranks"));
    s.create(pod("single", runs("exit 0")));
    s.wait_for_object("Pod", "single", "to succeed", |pod| pod.phase() == "Succeeded");
    sh.ok(
        "kubectl get job/train service/ranks pod/single -o yaml --show-managed-fields > ~/got; kubectl delete -f ~/got",
    );
    let wrapped = sh.ok(&format!("{WRAP} -f ~/got --queue default-queue | tee ~/wrapped"));
    for added in ["uid", "status", "managedFields", "resourceVersion", "creationTimestamp", "nodeName"] {
        assert!(!wrapped.contains(added), "{added} in {wrapped}");
    }
    sh.ok("kubectl apply -f ~/wrapped");
    assert_eq!(s.appwrapper("train").wait_phase("Succeeded").retries(), 0);
}

#[test]
fn a_name_renames_the_resources_unless_they_are_to_keep_theirs() {
    let sh = Shell::offline();
    sh.write(
        "in",
        json!({"apiVersion": "v1", "kind": "List", "items": [job("train", runs("ping ranks")), service("ranks")]}),
    );
    for (flags, names) in [("", ["lr-1", "lr-1-ranks"]), ("--keep-names", ["train", "ranks"])] {
        let wrapped = sh.json(&format!("{WRAP} -f ~/in --name lr-1 --label sweep=lr {flags}"));
        assert_eq!([0, 1].map(|index| wrapped["spec"]["components"][index]["template"].name()), names);
        assert_eq!(wrapped["metadata"], json!({"name": "lr-1", "labels": {"sweep": "lr"}}));
    }
    assert_says(&sh.run(&format!("{WRAP} -f ~/in --name lr-1")).stderr, &["that host is now lr-1-ranks"]);
}

/// A miscompiled build loses the name of the object that holds a field, and so misses just these references.
#[test]
fn a_name_renames_the_references_inside_other_objects() {
    let manifests = |name: &str| {
        let named = json!({"name": name});
        let pod = (runs_forever().with("/volumes/-", json!({"name": "v", "configMap": named})))
            .with("/imagePullSecrets/-", named.clone())
            .with("/containers/0/envFrom", json!([{"configMapRef": named}, {"secretRef": named}]));
        let data = |kind| json!({"apiVersion": "v1", "kind": kind, "metadata": named});
        [data("ConfigMap"), data("Secret"), job("j", pod)]
    };
    let sh = Shell::offline();
    sh.write("in", json!({"apiVersion": "v1", "kind": "List", "items": manifests("code")}));
    let wrapped = sh.json(&format!("{WRAP} -f ~/in --name copy"));
    let templates = [0, 1, 2].map(|index| wrapped["spec"]["components"][index]["template"].clone());
    let [config_map, secret, job] = manifests("copy-code");
    assert_eq!(templates, [config_map, secret, job.with("/metadata/name", "copy")]);
}

#[test]
fn a_kind_in_the_wrong_case_gets_a_hint() {
    let (sh, slip) = (Shell::offline(), job("train", runs_forever()).with("/kind", "job"));
    for (command, input) in [("wrap", slip.clone()), ("validate", appwrapper("train", [slip]))] {
        sh.write("in", input);
        assert_says(&sh.fails(1, &format!("kubectl appwrapper {command} -f ~/in")), &["did you mean Job?"]);
    }
}
