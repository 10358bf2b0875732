//! Two pods of two ranks under real `torchrun`, as each kind launches them, with a program that fails on demand.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::prelude::*;
use crate::real_nodes::SHARED_FOLDER;
use crate::tools::kustomize;

const PROGRAM: &str = include_str!("../pytorch/faults.py");

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Launch {
    Job,
    JobSet,
    TrainJob,
    PyTorchJob,
    /// The nodes have no MPI, so the launcher starts `torchrun` on each worker through `nc`, and fails if one does.
    MpiJob,
}

/// A script for a pod that runs `torchrun`.
pub const KILL_A_RANK: &str = "kill -KILL $(grep -ls LOCAL_RANK=1 /proc/[0-9]*/environ | cut -d/ -f3)";

impl Launch {
    /// One of each way to start `torchrun` in a pod.
    pub const ALL: [Self; 3] = [Self::Job, Self::TrainJob, Self::PyTorchJob];

    /// The components that run a pod spec on two nodes. Its command is `torchrun` and a script.
    pub fn components(self, s: &Scenario, name: &str, pod: Value) -> Vec<Value> {
        let meeting_at = |host: &str, rank: &str| {
            let mut command = items(&pod["containers"][0]["command"]).to_vec();
            let (host, rank) = (format!("--master-addr={host}.{name}"), format!("--node-rank={rank}"));
            command.splice(1..1, ["--nnodes=2", "--nproc-per-node=2", &rank, &host].map(Value::from));
            command
        };
        let indexed = |host: &str| {
            let command = meeting_at(host, "$(JOB_COMPLETION_INDEX)");
            pod.clone().with("/containers/0/command", command).with("/restartPolicy", "Never")
        };
        match self {
            Self::JobSet => vec![job_set(name, [(1, job("ranks", indexed(&format!("{name}-ranks-0-0"))).ranks(2))])],
            Self::MpiJob => {
                let torchrun = meeting_at(&format!("{name}-worker-0"), "${HOSTNAME##*-}");
                let run =
                    format!("{} >/proc/1/fd/1 2>&1; echo $?", Vec::from_iter(torchrun.iter().map(text)).join(" "));
                let serve = format!("trap exit TERM; nc -ll -p 22 -e sh -c '{run}' & wait");
                let launch = "for host in $(cut -d ' ' -f 1 /etc/mpi/hostfile); do \
                    (until nc -w 1 $host 23 </dev/null; do sleep 1; done; [ \"$(nc $host 22 </dev/null)\" = 0 ] || kill $$$$) & done; wait";
                let worker =
                    pod.with("/containers/0/command", json!(["sh", "-c", format!("nc -ll -p 23 -e true & {serve}")]));
                let roles = json!({
                    "Launcher": {"template": {"spec": {"containers": [container("main", launch)]}}},
                    "Worker": {"replicas": 2, "template": {"spec": worker}},
                });
                vec![object("kubeflow.org/v2beta1", "MPIJob", name, json!({"mpiReplicaSpecs": roles}))]
            }
            Self::Job => {
                let pod = indexed(&format!("{name}-0")).with("/subdomain", name);
                let names =
                    json!({"clusterIP": "None", "publishNotReadyAddresses": true, "selector": {"job-name": name}});
                vec![job(name, pod).ranks(2), object("v1", "Service", name, names)]
            }
            Self::TrainJob => {
                // The runtime that Trainer ships, with this pod.
                let version = "trainer.kubeflow.org/v1alpha1";
                let shipped =
                    s.cluster().api().get(&format!("{version}/ClusterTrainingRuntime"), "", "torch-distributed");
                let runtime = object(version, "TrainingRuntime", name, shipped.unwrap().unwrap()["spec"].take());
                let pod = pod.with("/containers/0/name", "node");
                s.create(runtime.with("/spec/template/spec/replicatedJobs/0/template/spec/template/spec", pod));
                let trainer = json!({"numNodes": 2, "numProcPerNode": 2});
                vec![object(
                    version,
                    "TrainJob",
                    name,
                    json!({"runtimeRef": {"kind": "TrainingRuntime", "name": name}, "trainer": trainer}),
                )]
            }
            Self::PyTorchJob => vec![pytorch_job(name, 1, pod).with("/spec/nprocPerNode", "2")],
        }
    }
}

/// The sample's pod, with no more than its containers and volumes, and with `torchrun` left to the kind's variables.
pub fn sample_pod() -> Value {
    let sample = kustomize(&repository().join("test/sandbox/pytorch")).unwrap();
    let appwrapper = sample.iter().find(|object| object.kind() == "AppWrapper").unwrap();
    let pod = &appwrapper["spec"]["components"][0]["template"]["spec"]["template"]["spec"];
    let pod = json!({"containers": pod["containers"], "volumes": pod["volumes"]});
    pod.with("/containers/0/command", json!(["torchrun", "/script/train.py"])).gpus(8)
}

/// A folder that a job's pods write to from every node.
pub struct Folder {
    path: PathBuf,
    name: String,
}

impl Folder {
    pub fn new(s: &Scenario, name: &str) -> Self {
        let name = s.unique(name);
        let path = s.real_nodes().shared_folder().join(&name);
        fs::create_dir(&path).and_then(|()| fs::set_permissions(&path, PermissionsExt::from_mode(0o777))).unwrap();
        Self { path, name }
    }

    /// The pod spec with this folder at `/shared`.
    pub fn mounted_in(&self, pod: Value) -> Value {
        pod.with(
            "/volumes/-",
            json!({"name": "shared", "hostPath": {"path": format!("{SHARED_FOLDER}/{}", self.name)}}),
        )
        .with("/containers/0/volumeMounts/-", json!({"name": "shared", "mountPath": "/shared"}))
    }

    pub fn write(&self, file: &str, text: &str) {
        let draft = self.path.join("draft");
        fs::write(&draft, text).and_then(|()| fs::rename(draft, self.path.join(file))).unwrap();
    }

    pub fn lines(&self, file: &str) -> Vec<String> {
        fs::read_to_string(self.path.join(file)).unwrap_or_default().lines().map(str::to_owned).collect()
    }

    /// Waits until a file has so many more lines of an attempt.
    #[track_caller]
    pub fn wait_more(&self, s: &Scenario, file: &str, attempt: u32, more: usize) {
        let count = || self.lines(file).iter().filter(|line| **line == attempt.to_string()).count();
        let wanted = count() + more;
        s.wait_until(&format!("{more} more {file} of attempt {attempt}"), || count() >= wanted);
    }

    /// The lines of `writes` that follow one of a later attempt.
    pub fn late_writes(&self) -> usize {
        let mut latest = String::new();
        let is_late = |line: &String| {
            latest = line.clone().max(std::mem::take(&mut latest));
            *line < latest
        };
        self.lines("writes").into_iter().filter(is_late).count()
    }
}

/// The program that fails on demand. `output` is `lines`, `bar`, or `chatter` for lines beside a chatty rank.
pub fn manifest(s: &Scenario, launch: Launch, name: &str, output: &str) -> (Value, Folder) {
    let (folder, mut pod) = (Folder::new(s, name), sample_pod());
    folder.write("faults.py", PROGRAM);
    for list in ["/volumes", "/containers/0/volumeMounts"] {
        let list = pod.pointer_mut(list).and_then(Value::as_array_mut).unwrap();
        list.retain(|it| it["name"] != "script" && it["name"] != "checkpoints");
    }
    let variables = json!([{"name": "FOLDER", "value": "/shared"}, {"name": "OUTPUT", "value": output}]);
    let pod = folder
        .mounted_in(pod)
        .with("/containers/0/command/1", "/shared/faults.py")
        .with("/containers/0/env", variables);
    (appwrapper(name, launch.components(s, name, pod)), folder)
}

/// Where the program stands when it is told to hang.
pub fn place_of_hang() -> String {
    let line = PROGRAM.lines().position(|line| line.ends_with("# the hang")).unwrap() + 1;
    format!("faults.py:{line} in load_batch")
}

/// Waits until every rank holds a lease, and returns the pod of ranks 0 and 1 and then that of ranks 2 and 3.
#[track_caller]
pub fn wait_leased(aw: &AppWrapper) -> Vec<Value> {
    aw.wait("every rank to hold a lease", |found| {
        found.phase() == "Running" && found["status"]["attempt"]["supervision"]["acceptedUpTo"].is_string()
    });
    aw.wait_running_pods(2)
}
