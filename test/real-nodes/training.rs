//! The sample's training, through a crash, a bad GPU and a power cut.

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
    fn submit(s: &'a Scenario, launch: Launch, edit: impl FnOnce(Value) -> Value) -> Self {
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

/// Strikes the pod at `victim` each time, and expects these remedies. `prepare` finishes the manifest. Only the time
/// after which an attempt is stable is shortened.
pub fn assert_trains_through_three_faults(
    launch: Launch,
    victim: usize,
    prepare: fn(&Scenario, Value) -> Value,
    remedies: [&str; 3],
) {
    // Each run keeps two cores busy.
    static TURN: Mutex<()> = Mutex::new(());
    let (undisturbed, _turn) = (&*UNDISTURBED, TURN.lock().unwrap_or_else(PoisonError::into_inner));
    let s = real(4);
    let mut training = Training::submit(&s, launch, |job| {
        prepare(&s, job.setting("restartInPlace", "true").setting("stableRunDuration", "3s"))
    });
    let first = training.wait_training();
    s.kubectl().run(&["exec", first[victim].name(), "--", "sh", "-c", KILL_A_RANK]).checked().unwrap();
    let second = training.wait_training();
    assert_eq!([second[0].uid(), second[1].uid()], [first[0].uid(), first[1].uid()]);

    s.set_gpu_health(second[victim].node(), "EVICT");
    let third = training.wait_training();
    s.real_nodes().cut_power(third[victim].node()).unwrap();
    training.read("4 ranks start at step ");
    let spared = &first[1 - victim];
    let is_kept = s.find("Pod", spared.name()).is_some_and(|pod| pod.uid() == spared.uid());
    assert_eq!(is_kept, !remedies.contains(&"Reset"));

    assert_eq!(training.read("weights "), *undisturbed);
    let ended = training.aw.wait_phase("Succeeded");
    assert_eq!(Vec::from_iter(items(&ended["status"]["failures"]).iter().map(|it| text(&it["remedy"]))), remedies);
    // Only the crash is the job's, and a flag that follows soon enough refunds even that.
    assert!(ended.retries() <= 1, "{}", ended["status"]);
}
