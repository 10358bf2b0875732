//! What users expect of any kubectl command.

use sandbox::prelude::*;

use super::shell::{Shell, assert_says};
use crate::clusters::external_kueue;

#[test]
fn connection_flags_and_completion_work() {
    let s = external_kueue();
    s.submit(appwrapper("train", [job("train", runs_forever())]).with("/spec/suspend", true)).wait_phase("Suspended");
    let sh = Shell::admin(&s);
    sh.ok(r#"ln -s "$(command -v kubectl-appwrapper)" ~/kubectl_complete-appwrapper"#);
    for (typed, offered) in [("sta", "status"), ("status tr", "train"), ("wait train --time", "--timeout")] {
        assert_eq!(sh.ok(&format!("kubectl __complete appwrapper {typed}")).lines().next(), Some(offered));
    }
    let script = "source <(kubectl appwrapper completion bash); complete -p kubectl-appwrapper";
    assert_says(&sh.ok(script), &["-F _kubectl"]);

    assert_says(
        &sh.fails(1, "kubectl appwrapper status train -n default"),
        &["no AppWrapper train in namespace default"],
    );
    assert_says(&sh.fails(1, "kubectl appwrapper status train --as nobody"), &["\"nobody\" cannot get"]);
    assert_says(&sh.fails(2, "kubectl appwrapper status ../pods"), &["a name has only"]);
    sh.ok("kubectl config rename-context $(kubectl config current-context) other; kubectl config unset current-context; mv ~/.kube/config ~/moved");
    assert_says(&sh.fails(1, "kubectl appwrapper list"), &["no cluster is configured"]);
    assert_says(
        &sh.ok("kubectl appwrapper status train --kubeconfig ~/moved --context other -o yaml"),
        &["phase: Suspended"],
    );
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    // Larger than a pipe holds, in case another test's child has inherited the reading end for a moment.
    let sh = Shell::offline();
    sh.write("in", pod("large", runs(&"x".repeat(200_000))));
    let ended = sh.command("kubectl appwrapper wrap -f ~/in").stdout(writer).output().unwrap();
    assert_eq!((ended.status.code(), ended.stderr), (Some(141), Vec::new()));
}

#[test]
fn colour_is_for_terminals_that_want_it() {
    let sh = Shell::offline();
    let validate = "kubectl appwrapper validate -f samples/pod.yaml";
    let on_a_terminal = format!("script --quiet --return --command '{validate}' /dev/null");
    let has_colour = |script: &str| sh.ok(script).contains('\u{1b}');
    assert_eq!(
        [&on_a_terminal, &format!("NO_COLOR=1 {on_a_terminal}"), validate].map(has_colour),
        [true, false, false]
    );
}

#[test]
fn help_fits_80_columns() {
    let sh = Shell::offline();
    for command in [
        "",
        "wrap",
        "validate",
        "status",
        "list",
        "logs",
        "wait",
        "suspend",
        "resume",
        "restart",
        "rerun",
        "nodes",
        "nodes flag",
        "doctor",
    ] {
        for line in sh.ok(&format!("kubectl-appwrapper {command} --help")).lines() {
            assert!(line.chars().count() <= 80, "{command}: {line}");
        }
    }
}
