//! Telling what a cluster is seen to do.

use std::fmt::Display;
use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::names::APPWRAPPER_LABEL;
use crate::object::Object;
use crate::{Cluster, wait};

pub const NAMESPACE: &str = "default";

pub struct Narrator<'a> {
    cluster: &'a Cluster,
    started: Instant,
}

impl<'a> Narrator<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, started: Instant::now() }
    }

    /// On another cluster, by the same clock.
    pub fn of<'b>(&self, cluster: &'b Cluster) -> Narrator<'b> {
        Narrator { cluster, started: self.started }
    }

    pub fn say(&self, line: impl Display) {
        println!("{:>6.1}s  {line}", self.started.elapsed().as_secs_f32());
    }

    /// Runs kubectl in the root of the repository, and shows the command and its output.
    pub fn kubectl(&self, arguments: &[&str]) -> Result<()> {
        println!();
        let quoted = |word: &&str| if word.contains('\\') { format!("'{word}'") } else { (*word).to_owned() };
        self.say(format_args!("$ kubectl {}", arguments.iter().map(quoted).collect::<Vec<_>>().join(" ")));
        let output = self.cluster.kubectl().in_folder(&crate::repository()).run(arguments).checked()?;
        output.stderr.lines().chain(output.stdout.lines()).for_each(|line| println!("           {line}"));
        Ok(())
    }

    pub fn get(&self, kind: &str, name: &str) -> Result<Value> {
        self.cluster.api().get(kind, NAMESPACE, name)?.with_context(|| format!("{kind} {name} is gone"))
    }

    pub fn log(&self, pod: &Value) -> Result<String> {
        Ok(self.cluster.api().log(NAMESPACE, pod.name())?)
    }

    pub fn pods(&self, appwrapper: &str) -> Result<Vec<Value>> {
        Ok(self.cluster.api().list("Pod", NAMESPACE, &format!("{APPWRAPPER_LABEL}%3D{appwrapper}"))?)
    }

    /// Waits until some object of a kind meets a condition, and returns it.
    pub fn see(&self, what: &str, kind: &str, condition: impl Fn(&Value) -> bool) -> Result<Value> {
        wait::until(what, || Ok(self.cluster.api().list(kind, NAMESPACE, "")?.into_iter().find(&condition)))
    }
}
