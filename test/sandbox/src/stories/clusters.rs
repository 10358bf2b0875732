//! MultiKueue: a job is submitted to a manager, loses a node and then its whole cluster, and succeeds on another.

use std::path::Path;
use std::sync::{Arc, mpsc};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};

use super::narrator::{NAMESPACE, Narrator};
use super::steps::{is_workload_of, last_failure, see_running};
use crate::host::relay::Relay;
use crate::names::GPU_HEALTH_LABEL;
use crate::prelude::*;
use crate::wait;

const NAME: &str = "training";
const AS_EXTERNAL: &str = "AppWrapper.v1beta2.workload.codeflare.dev";

pub struct Worker {
    pub name: &'static str,
    pub cluster: Arc<Cluster>,
    /// The manager and the user reach the worker through this.
    link: Relay,
}

pub struct Clusters {
    pub manager: Arc<Cluster>,
    pub workers: Vec<Worker>,
}

/// Kueue's own waits for a lost worker are 15 minutes and 1 minute.
pub fn kueue(is_external: bool) -> KueueOptions {
    let frameworks = Vec::from_iter(is_external.then(|| json!({"name": AS_EXTERNAL})));
    let settings = json!({"workerLostTimeout": "10s", "gcInterval": "5s", "externalFrameworks": frameworks});
    if is_external { KueueOptions::external() } else { KueueOptions::built_in() }
        .config(json!({"multiKueue": settings}))
}

fn kubeconfig_of(cluster: &Cluster) -> Result<Value> {
    Ok(serde_json::from_str(&fs::read_to_string(cluster.kubeconfig())?)?)
}

impl Worker {
    fn start(name: &'static str, options: Options) -> Result<Self> {
        let cluster = Cluster::start(options)?;
        (1..=3)
            .try_for_each(|number| cluster.kubelet().add_node(node(&format!("{name}-node-{number}"), 4)).map(drop))?;
        let config = kubeconfig_of(&cluster)?;
        let port = text(&config["clusters"][0]["cluster"]["server"]).rsplit(':').next().unwrap_or_default().parse()?;
        Ok(Self { name, link: Relay::to(port)?, cluster })
    }

    fn kubeconfig(&self) -> Result<Value> {
        Ok(kubeconfig_of(&self.cluster)?.with("/clusters/0/cluster/server", format!("https://{}", self.link.address)))
    }

    /// The worker itself goes on.
    pub fn set_reachable(&self, is_reachable: bool) {
        self.link.set_open(is_reachable);
    }

    /// Nothing of any job is left on it.
    pub fn is_empty(&self) -> Result<bool> {
        let all = ["AppWrapper", "Workload", "Pod"].map(|kind| self.cluster.api().list(kind, NAMESPACE, ""));
        Ok(all.into_iter().collect::<Result<Vec<_>, _>>()?.concat().is_empty())
    }
}

impl Clusters {
    pub fn start(operator_binary: &Path) -> Result<Self> {
        let options = || Options::new(operator_binary).without_scenarios().without_leader_election();
        let manager = Cluster::start(options().kueue(kueue(true)))?;
        let workers = thread::scope(|scope| {
            let started = ["worker-1", "worker-2"]
                .map(|name| scope.spawn(move || Worker::start(name, options().kueue(KueueOptions::external()))));
            let joined = started.map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            joined.into_iter().collect::<Result<_>>()
        })?;
        Ok(Self { manager, workers })
    }

    /// An admin's, with a context for each cluster.
    pub fn kubeconfig(&self) -> Result<Value> {
        let mut all = json!({"apiVersion": "v1", "kind": "Config", "current-context": "manager"});
        let workers = self.workers.iter().map(|worker| (worker.name, worker.kubeconfig()));
        for (name, own) in [("manager", kubeconfig_of(&self.manager))].into_iter().chain(workers) {
            let own = own?;
            all = all
                .with("/clusters/-", own["clusters"][0].clone().with("/name", name))
                .with("/users/-", own["users"][0].clone().with("/name", name))
                .with("/contexts/-", json!({"name": name, "context": {"cluster": name, "user": name}}));
        }
        Ok(all)
    }

    /// As the manual's guide does.
    pub fn connect(&self) -> Result<()> {
        for worker in &self.workers {
            let apply = ["apply", "-f", "samples/clusters/worker.yaml"];
            worker.cluster.kubectl().in_folder(&repository()).run(&apply).checked()?;
            let token = worker.cluster.api().token("kueue-system", "multikueue")?;
            let data = json!({"kubeconfig": worker.kubeconfig()?.with("/users/0/user/token", token).to_string()});
            let metadata = json!({"namespace": "kueue-system", "name": worker.name});
            self.manager
                .api()
                .create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}))?;
        }
        let narrator = Narrator::new(&self.manager);
        narrator.kubectl(&["apply", "-f", "samples/clusters/manager.yaml"])?;
        narrator.kubectl(&["wait", "multikueueclusters", "--all", "--for=condition=Active", "--timeout=2m"])?;
        narrator.see("the queue to be active", "LocalQueue", |queue| queue.is("Active")).map(drop)
    }

    /// Waits until Kueue has sent the job to a worker.
    pub fn worker_of(&self, name: &str) -> Result<&Worker> {
        let is_sent =
            |it: &Value| is_workload_of(name, it) && it.is("Admitted") && it["status"]["clusterName"].is_string();
        let workload =
            Narrator::new(&self.manager).see(&format!("{name} to be sent to a worker"), "Workload", is_sent)?;
        self.workers.iter().find(|worker| workload["status"]["clusterName"] == worker.name).context("an unknown worker")
    }
}

pub fn tell(clusters: &Clusters) -> Result<()> {
    let (manager, (sender, numbers)) = (Narrator::new(&clusters.manager), mpsc::channel());
    clusters.manager.follow("AppWrapper", NAMESPACE, move |it| {
        let _ = sender.send(it["status"]["attempt"]["number"].as_i64().filter(|_| it.name() == NAME));
    })?;
    let see_attempt = |number: i64| {
        let is_it = |it: &Value| it.name() == NAME && it["status"]["attempt"]["number"] == number && it.is("PodsReady");
        manager.see(&format!("the manager to show attempt {number}"), "AppWrapper", is_it)
    };

    manager.kubectl(&["apply", "-f", "samples/clusters/training.yaml"])?;
    let first = clusters.worker_of(NAME)?;
    manager.say(format_args!("Kueue sends {NAME} to {}", first.name));
    let pods = see_running(&manager.of(&first.cluster), NAME, &[])?;
    see_attempt(1)?;

    manager.of(&first.cluster).kubectl(&["label", "node", pods[1].node(), &format!("{GPU_HEALTH_LABEL}=EVICT")])?;
    let pods = see_running(&manager.of(&first.cluster), NAME, &pods)?;
    manager.say(format_args!("the manager has the record: {}", text(&last_failure(&see_attempt(2)?)?["message"])));

    println!();
    manager.say(format_args!("CUT OFF: the manager no longer reaches {}, where a rank now crashes", first.name));
    first.set_reachable(false);
    first.cluster.kubelet().exit(&pods[0], 1);
    see_running(&manager.of(&first.cluster), NAME, &pods)?;
    let moved = see_attempt(1001)?;
    let second = clusters.worker_of(NAME)?;
    manager.say(format_args!("{}. Attempt 1001 runs on {}", text(&last_failure(&moved)?["message"]), second.name));
    let pods = see_running(&manager.of(&second.cluster), NAME, &[])?;

    println!();
    first.set_reachable(true);
    wait::until_true("the old copy to go", || first.is_empty())?;
    manager.say(format_args!("{} is back, and its copy has been stopped", first.name));

    pods.iter().for_each(|pod| second.cluster.kubelet().exit(pod, 0));
    let ended = manager.see("the job to succeed", "AppWrapper", |it| it.name() == NAME && it.phase() == "Succeeded")?;
    let status = &ended["status"];
    manager
        .say(format_args!("{NAME} has Succeeded on {}, after {} disruptions", second.name, status["disruptionCount"]));
    manager.kubectl(&["get", "appwrappers"])?;

    let (numbers, records) = (Vec::from_iter(numbers.try_iter().flatten()), items(&status["failures"]));
    ensure!(numbers.is_sorted(), "the attempt's number has fallen: {numbers:?}");
    ensure!(status["disruptionCount"] == 2 && records.len() == 2, "the record is not whole: {status}");
    let spent = |of: &Value| ["running", "recovering", "starting"].map(|it| of["status"]["timeSpent"][it].as_i64());
    ensure!(spent(&ended) >= spent(&moved) && spent(&moved)[0] > Some(0), "the accounts have not carried over");
    ensure!(manager.pods(NAME)?.is_empty(), "the manager has deployed it");
    Ok(())
}
