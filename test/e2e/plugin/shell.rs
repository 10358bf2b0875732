//! A user's shell, with kubectl and the plugin on its PATH, in the root of the repository.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use sandbox::prelude::*;

use crate::binaries;

const MEMBER: &str = "member";

pub struct Shell {
    /// Its home, which scripts know as `~`.
    home: PathBuf,
}

#[derive(Debug, PartialEq)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

fn next_number() -> usize {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    COUNT.fetch_add(1, Ordering::Relaxed)
}

impl Shell {
    /// Has no kubeconfig.
    pub fn offline() -> Self {
        let home =
            Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("shell-{}-{}", std::process::id(), next_number()));
        fs::create_dir_all(home.join(".kube")).unwrap();
        Self { home }
    }

    pub fn admin(s: &Scenario) -> Self {
        Self::connected(s, Value::Null)
    }

    /// May edit AppWrappers in this namespace and read its Workloads, and nothing else.
    pub fn member(s: &Scenario) -> Self {
        s.grant(
            MEMBER,
            &["get", "list", "watch", "create", "patch", "delete"],
            "workload.codeflare.dev",
            "appwrappers",
        );
        s.grant(MEMBER, &["get", "list", "watch"], "kueue.x-k8s.io", "workloads");
        Self::connected(s, MEMBER.into())
    }

    /// A member who may also create Jobs, and read pods and their logs.
    pub fn developer(s: &Scenario) -> Self {
        s.grant(MEMBER, &["create", "get"], "batch", "jobs");
        s.grant(MEMBER, &["get", "list", "watch"], "", "pods");
        s.grant(MEMBER, &["get"], "", "pods/log");
        Self::member(s)
    }

    /// Has Kubernetes' `edit` role in this namespace, and nothing else.
    pub fn editor(s: &Scenario) -> Self {
        Self::admin(s).ok("kubectl create rolebinding editor --clusterrole edit --user editor");
        let shell = Self::connected(s, "editor".into());
        s.wait_until("the role to take effect", || shell.run("kubectl auth can-i create appwrappers").code == 0);
        shell
    }

    /// May get and patch nodes, and nothing else.
    pub fn technician(s: &Scenario) -> Self {
        Self::with_node_rights(s, &s.unique("technician"), "get,patch")
    }

    /// Has the rights that the guide to a bad node gives.
    pub fn node_keeper(s: &Scenario) -> Self {
        let name = s.unique("keeper");
        Self::admin(s).ok(&format!("kubectl create clusterrolebinding {name}-view --clusterrole view --user {name}"));
        let shell = Self::with_node_rights(s, &name, "get,list,patch");
        s.wait_until("the role to take effect", || shell.run("kubectl auth can-i list appwrappers -A").code == 0);
        shell
    }

    fn with_node_rights(s: &Scenario, name: &str, verbs: &str) -> Self {
        Self::admin(s).ok(&format!(
            "kubectl create clusterrole {name} --verb {verbs} --resource nodes
             kubectl create clusterrolebinding {name} --clusterrole {name} --user {name}"
        ));
        let shell = Self::connected(s, name.into());
        s.wait_until("the role to take effect", || shell.run("kubectl auth can-i patch nodes").code == 0);
        shell
    }

    fn connected(s: &Scenario, user: Value) -> Self {
        Self::in_namespace(s, s.namespace(), user)
    }

    /// A null `user` is the cluster's admin.
    pub fn in_namespace(s: &Scenario, namespace: &str, user: Value) -> Self {
        let viewed = s.cluster().kubectl().run(&["config", "view", "--raw", "--output=json"]).checked().unwrap();
        let config: Value = serde_json::from_str(&viewed.stdout).unwrap();
        let shell = Self::offline();
        shell.write(
            ".kube/config",
            config.with("/contexts/0/context/namespace", namespace).with("/users/0/user/as", user),
        );
        shell
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.home.join(".kube/config")
    }

    pub fn write(&self, file: &str, content: impl ToString) {
        fs::write(self.home.join(file), content.to_string()).unwrap();
    }

    pub fn command(&self, script: &str) -> Command {
        let kubectl = sandbox::tools::program("kubectl").unwrap();
        let first = [&self.home, binaries::plugin().parent().unwrap(), kubectl.parent().unwrap()].map(Path::to_owned);
        let rest = std::env::var_os("PATH").unwrap();
        let path = std::env::join_paths(first.into_iter().chain(std::env::split_paths(&rest))).unwrap();
        let mut bash = Command::new("bash");
        bash.args(["-e", "-o", "pipefail", "-c", script]).current_dir(repository()).stdin(Stdio::null());
        bash.env_clear().env("HOME", &self.home).env("PATH", path);
        bash
    }

    pub fn run(&self, script: &str) -> Ran {
        let output = self.command(script).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// The output of a script that must succeed.
    #[track_caller]
    pub fn ok(&self, script: &str) -> String {
        let ran = self.run(script);
        assert_eq!(ran.code, 0, "{script}: {ran:#?}");
        ran.stdout
    }

    #[track_caller]
    pub fn json(&self, script: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{script} -o json"))).unwrap()
    }

    /// What the plugin asks of kubectl for this command. A simulated node runs nothing, so no more can be seen there.
    #[track_caller]
    pub fn asked_of_kubectl(&self, command: &str) -> String {
        let spy = "mkdir ~/spy; printf '#!/bin/sh\\necho \"$@\"' >~/spy/kubectl; chmod +x ~/spy/kubectl";
        self.ok(&format!("{spy}; PATH=~/spy:$PATH kubectl-appwrapper {command}"))
    }

    /// Runs a script until its output has these words.
    #[track_caller]
    pub fn wait_to_say(&self, s: &Scenario, script: &str, words: &str) -> String {
        let said = || Some(self.run(script).stdout).filter(|said| unfolded(said).contains(words));
        s.wait_for(&format!("{script} to say {words:?}"), said)
    }

    /// All that a script says, which must end with this code.
    #[track_caller]
    pub fn fails(&self, code: i32, script: &str) -> String {
        let ran = self.run(script);
        assert_eq!(ran.code, code, "{script}: {ran:#?}");
        ran.stdout + &ran.stderr
    }

    /// Runs one command in the background.
    pub fn start(&self, command: &str) -> Started {
        let file = self.home.join(format!("output-{}", next_number()));
        let output = File::create(&file).unwrap();
        let child = self.command(&format!("exec {command}")).stdout(output.try_clone().unwrap()).stderr(output).spawn();
        Started { child: child.unwrap(), file }
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.home);
    }
}

pub struct Started {
    child: Child,
    file: PathBuf,
}

impl Started {
    pub fn output(&self) -> String {
        fs::read_to_string(&self.file).unwrap()
    }

    #[track_caller]
    pub fn wait_to_say(&self, s: &Scenario, words: &str) {
        s.wait_until(&format!("the command to say {words:?}"), || unfolded(&self.output()).contains(words));
    }

    #[track_caller]
    pub fn exit_code(&mut self, s: &Scenario) -> i32 {
        s.wait_for("the command to end", || self.child.try_wait().unwrap()).code().unwrap()
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the command said:\n{}", self.output());
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// With one space for each run of spaces and line ends.
pub fn unfolded(output: &str) -> String {
    output.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub fn assert_says(output: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(unfolded(output).contains(phrase), "expected {phrase:?} in:\n{output}");
    }
}
