//! `cargo sandbox` on real nodes, as a user runs it, and what it leaves behind.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};

use sandbox::{tools, wait};

use crate::cluster::operator_image;
use crate::machine;

const SANDBOX: &str = env!("CARGO_BIN_EXE_sandbox");
const SIGINT: i32 = 2;

/// Tells the story, with Ctrl-C at the first line that has `interrupt_at`, and checks that nothing is left of it.
fn tell_the_story(interrupt_at: Option<&str>) -> (ExitStatus, String) {
    let _busy = crate::CORES.read();
    let (image, temporary) = (operator_image(), tempfile::tempdir().unwrap());
    let before = machine::settings();
    // It ends with this test, and heeds Ctrl-C even where the tests themselves run in a shell's background.
    let mut command = Command::new("setpriv");
    command.args(["--pdeathsig=KILL", "env", "--default-signal=INT", SANDBOX]);
    command.args(["demo", "training", "--image"]).arg(image).env("TMPDIR", temporary.path());
    // A group of its own, as a shell gives the job in its foreground.
    let mut sandbox = command.process_group(0).stdout(Stdio::piped()).spawn().unwrap();

    let (mut said, mut started) = (String::new(), BTreeSet::new());
    for line in BufReader::new(sandbox.stdout.take().unwrap()).lines().map(Result::unwrap) {
        println!("{line}");
        said += &format!("{line}\n");
        started.extend(machine::descendants(sandbox.id()));
        if interrupt_at.is_some_and(|words| line.contains(words)) {
            assert_unchanged(&before);
            tools::output(Command::new("sh").args(["-c", &format!("kill -s INT -- -{}", sandbox.id())])).unwrap();
        }
    }
    let status = sandbox.wait().unwrap();

    for program in ["etcd", "kubelet", "kube-proxy", "coredns", "containerd", "appwrapper-oper", "python"] {
        assert!(started.iter().any(|process| process.program == program), "no {program} was seen to run");
    }
    let left = || machine::processes().into_iter().filter(|(process, _)| started.contains(process)).collect::<Vec<_>>();
    let is_clean = || Ok(left().is_empty() && temporary.path().read_dir()?.next().is_none());
    wait::until_true("its processes and files to go", is_clean).unwrap_or_else(|error| panic!("{error}: {:?}", left()));
    assert_unchanged(&before);
    (status, said)
}

#[track_caller]
fn assert_unchanged(before: &BTreeSet<String>) {
    let changes: Vec<_> = machine::settings().symmetric_difference(before).cloned().collect();
    assert!(changes.is_empty(), "the machine has changed: {changes:#?}");
}

#[test]
#[ignore = "needs root"]
fn the_training_story_ends_with_the_same_weights_and_leaves_nothing() {
    let (status, said) = tell_the_story(None);
    assert!(status.success());
    let weights: Vec<_> = said.lines().filter_map(|line| Some(line.split_once("| weights ")?.1)).collect();
    assert!(matches!(weights[..], [undisturbed, disturbed] if undisturbed == disturbed), "{weights:?}");
}

#[test]
#[ignore = "needs root"]
fn ctrl_c_during_training_leaves_nothing() {
    assert_eq!(tell_the_story(Some("ranks start at step")).0.signal(), Some(SIGINT));
}

#[test]
#[ignore = "needs root"]
fn without_the_rights_one_message_says_so() {
    let mut unprivileged = Command::new("setpriv");
    unprivileged.args(["--bounding-set=-all", "--inh-caps=-all", SANDBOX, "demo", "training"]);
    let output = unprivileged.output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!((output.status.code(), said.lines().count()), (Some(1), 1), "{said}");
    assert!(said.contains("real nodes need root"), "{said}");
}
