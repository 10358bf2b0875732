//! The training kinds under their own controllers, with real programs in their pods.

use std::sync::{LazyLock, Mutex, PoisonError};

use sandbox::prelude::*;
use sandbox::ranks::{Folder, KILL_A_RANK, Launch, sample_pod};
use sandbox::stories::storage::provide_volumes;
use sandbox::tools::kustomize;

use crate::cluster::real;

/// The sample's own script, with its output in a file that outlasts the pods.
const SCRIPT: &str = "import runpy, sys
sys.stdout = open('/shared/log', 'a', buffering=1)
runpy.run_path('/script/train.py')";

struct Training<'a> {
    s: &'a Scenario,
    aw: AppWrapper<'a>,
    folder: Folder,
    lines_read: usize,
}

impl<'a> Training<'a> {
    fn submit(s: &'a Scenario, launch: Launch, edit: fn(Value) -> Value) -> Self {
        provide_volumes(s.cluster(), s.namespace()).unwrap();
        let sample = kustomize(&repository().join("test/sandbox/pytorch")).unwrap().into_iter();
        sample.filter(|it| !["AppWrapper", "PersistentVolume"].contains(&it.kind())).for_each(|it| drop(s.create(it)));
        let folder = Folder::new(s, "notes");
        folder.write("train.py", SCRIPT);
        let pod = folder.mounted_in(sample_pod()).with("/containers/0/command/1", "/shared/train.py");
        Self { s, aw: s.submit(edit(appwrapper("aw", launch.components(s, "train", pod)))), folder, lines_read: 0 }
    }

    /// Returns the rest of the next line that starts so. Each line has a wait of its own, for a busy machine's sake.
    #[track_caller]
    fn read(&mut self, start: &str) -> String {
        loop {
            let line = self.s.wait_for(&format!("rank 0 to log {start:?}"), || {
                self.folder.lines("log").get(self.lines_read).cloned()
            });
            self.lines_read += 1;
            if let Some(rest) = line.strip_prefix(start) {
                return rest.to_owned();
            }
        }
    }

    /// The pods of the ranks, once the next attempt has saved its work and each of them holds a lease.
    #[track_caller]
    fn wait_training(&mut self) -> Vec<Value> {
        self.read("4 ranks start at step ");
        self.read("saved step ");
        let mut pods = self.aw.running_pods();
        pods.retain(|pod| !pod.name().starts_with("spares-") && !pod.name().contains("launcher"));
        let created = pods.iter().map(|pod| text(&pod["metadata"]["creationTimestamp"])).max();
        self.aw.wait("its leases", |it| it["status"]["attempt"]["supervision"]["acceptedUpTo"].as_str() >= created);
        pods
    }
}

static UNDISTURBED: LazyLock<String> = LazyLock::new(|| {
    let s = real(2);
    let mut training = Training::submit(&s, Launch::TrainJob, |job| job);
    let (weights, ended) = (training.read("weights "), training.aw.wait_phase("Succeeded"));
    assert_eq!((ended.retries(), &ended["status"]["failures"]), (0, &Value::Null));
    assert!(ended.is("Supervised"), "{}", ended.message("Supervised"));
    weights
});

/// The story of the demo does the same for a Job. Only the time after which an attempt is stable is shortened.
fn assert_trains_through_three_faults(launch: Launch) {
    // Each run keeps two cores busy.
    static TURN: Mutex<()> = Mutex::new(());
    let (undisturbed, _turn) = (&*UNDISTURBED, TURN.lock().unwrap_or_else(PoisonError::into_inner));
    let s = real(4);
    let mut training = Training::submit(&s, launch, |job| {
        job.setting("restartInPlace", "true").setting("spares", "1").setting("stableRunDuration", "3s")
    });
    let first = training.wait_training();
    s.kubectl().run(&["exec", first[1].name(), "--", "sh", "-c", KILL_A_RANK]).checked().unwrap();
    let second = training.wait_training();
    assert_eq!([second[0].uid(), second[1].uid()], [first[0].uid(), first[1].uid()]);

    s.set_gpu_health(second[1].node(), "EVICT");
    let third = training.wait_training();
    s.real_nodes().cut_power(third[1].node()).unwrap();
    training.read("4 ranks start at step ");
    assert_eq!(s.get("Pod", first[0].name()).uid(), first[0].uid());

    assert_eq!(training.read("weights "), *undisturbed);
    let ended = training.aw.wait_phase("Succeeded");
    let remedies = Vec::from_iter(items(&ended["status"]["failures"]).iter().map(|it| text(&it["remedy"])));
    assert_eq!(remedies, ["RestartInPlace", "ReplacePod", "ReplacePod"]);
    // Only the crash is the job's, and a flag that follows soon enough refunds even that.
    assert!(ended.retries() <= 1, "{}", ended["status"]);
}

#[test]
#[ignore = "needs root"]
fn a_job_set_trains_through_a_crash_a_bad_gpu_and_a_power_cut() {
    assert_trains_through_three_faults(Launch::JobSet);
}

#[test]
#[ignore = "needs root"]
fn a_train_job_trains_through_a_crash_a_bad_gpu_and_a_power_cut() {
    assert_trains_through_three_faults(Launch::TrainJob);
}

#[test]
#[ignore = "needs root"]
fn a_pytorch_job_trains_through_a_crash_a_bad_gpu_and_a_power_cut() {
    assert_trains_through_three_faults(Launch::PyTorchJob);
}

#[test]
#[ignore = "needs root"]
fn an_mpi_job_trains_through_a_crash_a_bad_gpu_and_a_power_cut() {
    assert_trains_through_three_faults(Launch::MpiJob);
}

#[test]
#[ignore = "needs root"]
fn an_mpi_jobs_launcher_reaches_the_workers_in_its_hostfile() {
    let s = real(2);
    let template = |script| json!({"spec": {"containers": [container("main", script)]}});
    let greet =
        "for host in $(cut -d ' ' -f 1 /etc/mpi/hostfile); do until nc $host 22 </dev/null; do sleep 1; done; done";
    let roles = json!({
        "Launcher": {"template": template(greet)},
        "Worker": {"replicas": 2, "template": template("trap exit TERM; nc -ll -p 22 -e hostname & wait")},
    });
    let aw = s
        .submit(appwrapper("aw", [object("kubeflow.org/v2beta1", "MPIJob", "mpi", json!({"mpiReplicaSpecs": roles}))]));
    assert_eq!(aw.wait_phase("Succeeded").retries(), 0);
    let launcher = aw.pods().into_iter().find(|pod| pod.name().contains("launcher")).unwrap();
    let log = s.cluster().api().log(s.namespace(), launcher.name()).unwrap();
    assert!(log.contains("mpi-worker-0\n") && log.ends_with("mpi-worker-1\n"), "{log}");
}
