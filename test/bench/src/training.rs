//! A real PyTorch job on real nodes, and the faults that befall it.

use std::sync::Arc;
use std::time::{Instant, SystemTime, UNIX_EPOCH};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use sandbox::prelude::*;
use sandbox::tools;

pub const NAMESPACE: &str = "default";
/// Two for the pods, and spares.
const NODES: usize = 4;
/// Longer than any operator's timers.
const LONGEST_RECOVERY: Duration = Duration::from_mins(25);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    Flag,
    Exception,
    PowerCut,
}

/// As the job logged it, in seconds since 1970.
pub struct Step {
    pub attempt: String,
    pub began: f64,
    pub ended: f64,
}

pub fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

pub fn sleep_until(time: f64) {
    thread::sleep(Duration::from_secs_f64((time - now()).max(0.0)));
}

pub struct Training {
    pub cluster: Arc<Cluster>,
    appwrapper: Value,
}

impl Training {
    /// The manual's sample without Kueue, with a script that logs its steps, and with no setting but those for a
    /// restart in place, if any.
    pub fn prepare(options: &Options, is_in_place: bool) -> Result<Self> {
        let options = options.clone().on_real_nodes().without_scenarios().node_folder("pytorch", tools::pytorch()?);
        let cluster = Cluster::start(options)?;
        (0..NODES).try_for_each(|index| cluster.real_nodes().add(&format!("node-{index}"), "", 4))?;
        let mut appwrapper = Value::Null;
        for object in tools::kustomize(&repository().join("test/sandbox/pytorch"))? {
            match object.kind() {
                "AppWrapper" => appwrapper = object.with("/metadata", json!({})),
                "PersistentVolume" => drop(cluster.api().create(&object)?),
                "ConfigMap" => {
                    let script = object.with("/data/train.py", include_str!("../train.py"));
                    cluster.api().create(&script.with("/metadata/namespace", NAMESPACE))?;
                }
                _ => drop(cluster.api().create(&object.with("/metadata/namespace", NAMESPACE))?),
            }
        }
        if is_in_place {
            appwrapper = appwrapper.setting("restartInPlace", "true").setting("spares", "1");
        }
        let training = Self { cluster, appwrapper };
        // The first start reads PyTorch from the disk.
        training.start(&training.job("warm-up", 60))?;
        training.delete("warm-up")?;
        Ok(training)
    }

    /// A rank gives up on a silent peer after `timeout` seconds.
    pub fn job(&self, name: &str, timeout: u32) -> Value {
        let (job, variable) = ("/spec/components/0/template", |name, value| json!({"name": name, "value": value}));
        let variables = format!("{job}/spec/template/spec/containers/0/env/-");
        (self.appwrapper.clone().with("/metadata/name", name).with("/metadata/namespace", NAMESPACE))
            .with(&variables, variable("NAME", name.to_owned()))
            .with(&variables, variable("TIMEOUT", timeout.to_string()))
    }

    /// Returns when it was submitted, and its first step.
    pub fn start(&self, job: &Value) -> Result<(f64, Step)> {
        let submitted = now();
        self.cluster.api().create(job)?;
        Ok((submitted, self.first_step_after(job.name(), "")?))
    }

    pub fn delete(&self, name: &str) -> Result<()> {
        let api = self.cluster.api();
        api.delete("AppWrapper", NAMESPACE, name)?;
        sandbox::wait::until_true("its pods to go", || Ok(api.list("Pod", NAMESPACE, "")?.is_empty()))
    }

    fn file(&self, name: &str, extension: &str) -> std::path::PathBuf {
        self.cluster.real_nodes().shared_folder().join(format!("checkpoints/{name}.{extension}"))
    }

    pub fn steps(&self, name: &str) -> Vec<Step> {
        let step = |line: &str| {
            let mut words = line.split(' ');
            let attempt = words.next()?.to_owned();
            Some(Step { attempt, began: words.next()?.parse().ok()?, ended: words.next()?.parse().ok()? })
        };
        fs::read_to_string(self.file(name, "steps")).unwrap_or_default().lines().filter_map(step).collect()
    }

    /// The first step of the attempt that follows this one.
    pub fn first_step_after(&self, name: &str, attempt: &str) -> Result<Step> {
        let began = Instant::now();
        loop {
            let mut later =
                self.steps(name).into_iter().skip_while(|step| !attempt.is_empty() && step.attempt != attempt);
            if let Some(step) = later.find(|step| step.attempt != attempt) {
                return Ok(step);
            }
            ensure!(began.elapsed() < LONGEST_RECOVERY, "{name} took no step in {LONGEST_RECOVERY:?}");
            thread::sleep(Duration::from_secs(1));
        }
    }

    /// Strikes the second pod, and returns its node. None if the job is not training.
    pub fn strike(&self, name: &str, trouble: Trouble) -> Result<Option<String>> {
        if self.steps(name).last().is_none_or(|step| now() - step.ended > 5.0) {
            return Ok(None);
        }
        let pods = self.cluster.api().list("Pod", NAMESPACE, "batch.kubernetes.io/job-completion-index%3D1")?;
        let is_rank = |pod: &&Value| pod.phase() == "Running" && !pod.name().starts_with("spares-");
        let pod = pods.iter().find(is_rank).context("the second pod does not run")?;
        match trouble {
            Trouble::Flag => self.set_health(pod.node(), "EVICT"),
            Trouble::Exception => Ok(fs::write(self.file(name, "raise"), "")?),
            Trouble::PowerCut => self.cluster.real_nodes().cut_power(pod.node()),
        }?;
        Ok(Some(pod.node().to_owned()))
    }

    pub fn mend(&self, node: &str, trouble: Trouble) -> Result<()> {
        match trouble {
            Trouble::Flag => self.set_health(node, "PASS"),
            Trouble::Exception => Ok(()),
            Trouble::PowerCut => self.cluster.real_nodes().power_on(node),
        }
    }

    fn set_health(&self, node: &str, health: &str) -> Result<()> {
        Ok(self
            .cluster
            .api()
            .patch("Node", "", node, &json!({}).labelled(names::GPU_HEALTH_LABEL, health))
            .map(drop)?)
    }
}
