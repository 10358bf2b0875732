//! The agent never costs a job.

use sandbox::prelude::*;
use sandbox::ranks::{Folder, wait_leased};

use super::wait_supervision;
use crate::cluster::{real, shell, wait_logged};

#[track_caller]
fn assert_runs_unsupervised(aw: &AppWrapper, reason: &str, words: &str) {
    wait_supervision(aw, reason);
    let found = aw.wait_ready();
    assert_eq!(
        (found.retries(), &found["status"]["disruptionCount"], found.is("Supervised")),
        (0, &Value::Null, false)
    );
    assert!(found.message("Supervised").contains(words), "{}", found.message("Supervised"));
}

#[test]
#[ignore = "needs root"]
fn a_container_without_a_command_runs_and_status_says_how_to_change_that() {
    let s = real(1);
    let pod = runs_forever().with("/containers/0", json!({"name": "main", "image": "busybox:1.37"}));
    assert_runs_unsupervised(&s.submit(appwrapper("aw", [job("job", pod)])), "NoCommand", "has no `command`");
    assert!(shell(&s, "kubectl appwrapper status aw").contains("No agent:"));
}

#[test]
#[ignore = "needs root"]
fn a_job_runs_where_a_policy_refuses_the_agents_image() {
    let s = real(1);
    let version = "admissionregistration.k8s.io/v1";
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    let only_busybox =
        "!has(object.spec.initContainers) || object.spec.initContainers.all(it, it.image.startsWith('busybox'))";
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": only_busybox}]});
    let here = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": s.namespace()}}});
    let binding = json!({"policyName": s.namespace(), "validationActions": ["Deny"], "matchResources": here});
    for (kind, spec) in [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)] {
        s.cluster().api().create(&object(version, kind, s.namespace(), spec)).unwrap();
    }
    let foreign = runs_forever().with("/initContainers/-", json!({"name": "other", "image": "other"}));
    let foreign = pod("foreign", foreign).with("/metadata/namespace", s.namespace());
    s.wait_until("the policy to bind", || {
        s.cluster().api().dry_run(&foreign).is_err_and(|it| it.message.contains("denied"))
    });
    for (name, component) in [("job", job("job", runs_forever())), ("pod", pod("pod", runs_forever()))] {
        assert_runs_unsupervised(
            &s.submit(appwrapper(name, [component])),
            "AgentWithdrawn",
            "ValidatingAdmissionPolicy",
        );
    }
}

#[test]
#[ignore = "needs root"]
fn a_gang_and_a_sweep_run_where_the_agents_image_cannot_be_pulled() {
    let s = real(1);
    let [gang, trials] = [job("gang", runs_forever()).ranks(2), sweep("sweep", 2, 3, runs_forever())];
    // The node keeps the jobs' own image, and then loses the registry.
    s.create(pod("first", runs("true")));
    s.wait_for_object("Pod", "first", "to succeed", |pod| pod.phase() == "Succeeded");
    s.real_nodes().lose_registry(&s.node(1)).unwrap();
    let [gang, trials] = [gang, trials].map(|component| s.submit(appwrapper(component.name(), [component.clone()])));
    assert_runs_unsupervised(&gang, "AgentWithdrawn", "appwrapper-operator");
    assert_runs_unsupervised(&trials, "AgentWithdrawn", "appwrapper-operator");
    assert_eq!(trials.get()["status"]["attempt"]["number"], 1);
}

#[test]
#[ignore = "needs root"]
fn agents_that_cannot_reach_the_operator_freeze_nothing() {
    let s = real(2);
    (1..=2).for_each(|number| s.real_nodes().separate(&s.node(number), sandbox::operator::NODE).unwrap());
    let folder = Folder::new(&s, "job");
    let script = "until [ -e /shared/done ]; do echo 1 >> /shared/writes; sleep 0.2; done";
    let aw = s.submit(appwrapper("aw", [job("job", folder.mounted_in(runs(script)).gpus(8)).ranks(2)]));
    assert_runs_unsupervised(&aw, "OperatorUnreachable", "NetworkPolicy");
    folder.write("done", "");
    assert_eq!(aw.wait_phase("Succeeded")["status"]["failures"], Value::Null);
}

#[test]
#[ignore = "needs root"]
fn a_gang_is_supervised_under_restricted_pod_security_with_a_read_only_root() {
    let s = real(2);
    s.patch("Namespace", s.namespace(), json!({}).labelled("pod-security.kubernetes.io/enforce", "restricted"));
    let security = json!({
        "runAsUser": 1234, "runAsNonRoot": true, "readOnlyRootFilesystem": true, "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
    });
    let amounts = json!({"cpu": "100m", "memory": "64Mi", names::GPU: 8});
    let pod = runs_forever().with("/containers/0/resources", json!({"limits": amounts}));
    let aw = s.submit(appwrapper("aw", [job("job", pod.with("/containers/0/securityContext", security)).ranks(2)]));
    assert_eq!(wait_leased(&aw)[0]["status"]["qosClass"], "Guaranteed");
    assert!(aw.get().is("Supervised"));
}

#[test]
#[ignore = "needs root"]
fn a_program_has_its_words_its_signals_its_output_and_its_code_as_without_an_agent() {
    let s = real(1);
    let script = r#"trap 'echo got USR1; trap "" TERM; kill 0; echo leaving >&2; exit 7' USR1
        (sleep 9999 &) ; (true &) ; sleep 1
        echo "[$1] ${APPWRAPPER_AGENT-unset} zombies: $(grep -l zombie /proc/[0-9]*/status | wc -l)"
        kill -USR1 1; sleep 9999 & wait"#;
    let pod = runs_forever()
        .with("/containers/0/command", json!(["sh", "-c", script]))
        .with("/containers/0/args", json!(["sh", "a  'b"]));
    let aw = s.submit(
        appwrapper("aw", [job("job", pod).fails_at_once()])
            .setting("retryLimit", "0")
            .setting("deletionOnFailureGracePeriodDuration", "1h"),
    );
    let record = aw.wait_phase("Failed")["status"]["failures"][0].take();
    let pod = s.get("Pod", text(&record["pod"]));
    assert_eq!(
        (&record["exitCode"], text(&pod["spec"]["containers"][0]["command"][0])),
        (&json!(7), "/.appwrapper/agent")
    );
    ["[a  'b] unset zombies: 0", "got USR1", "leaving"].iter().for_each(|line| wait_logged(&s, &pod, line));
}
