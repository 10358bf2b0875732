//! A manager and two workers. They cost as much as a hundred scenarios, so one test plays every story in turn.

use sandbox::manual::blocks;
use sandbox::prelude::*;
use sandbox::stories::clusters::{self, Clusters};
use sandbox::wait;

use crate::binaries;
use crate::clusters::kueue_mode;
use crate::plugin::shell::{Shell, assert_says, unfolded};

struct Stage {
    clusters: Clusters,
    shell: Shell,
}

impl Stage {
    fn get(&self, name: &str) -> Value {
        self.clusters.manager.api().get("AppWrapper", "default", name).unwrap().unwrap()
    }

    #[track_caller]
    fn wait(&self, name: &str, what: &str, condition: impl Fn(&Value) -> bool) -> Value {
        let found = wait::until(&format!("{name} {what}"), || Ok(Some(self.get(name)).filter(&condition)));
        found.unwrap_or_else(|error| panic!("{error}\n{}", self.shell.ok("kubectl get appwrappers,workloads -o yaml")))
    }

    #[track_caller]
    fn wait_attempt(&self, name: &str, number: i64) -> Value {
        self.wait(name, &format!("to run attempt {number}"), |it| {
            it["status"]["attempt"]["number"] == number && it.is("PodsReady")
        })
    }

    fn submit(&self, name: &str, flags: &str) {
        let wrap =
            format!("kubectl appwrapper wrap -f samples/plain/long.yaml --queue default-queue --name {name} {flags}");
        self.shell.ok(&format!("{wrap} | kubectl apply -f -"));
    }

    fn pods(&self, name: &str) -> (&Cluster, Vec<Value>) {
        let cluster = &*self.clusters.worker_of(name).unwrap().cluster;
        (cluster, cluster.api().list("Pod", "default", &format!("{}%3D{name}", names::APPWRAPPER_LABEL)).unwrap())
    }

    fn finish(&self, name: &str) {
        let (cluster, pods) = self.pods(name);
        pods.iter().for_each(|pod| cluster.kubelet().exit(pod, 0));
        self.wait(name, "to succeed", |it| it.phase() == "Succeeded");
    }

    #[track_caller]
    fn wait_no_copy(&self) {
        self.clusters.workers.iter().for_each(|it| wait::until_true("a worker to be empty", || it.is_empty()).unwrap());
    }

    fn delete_all(&self) {
        self.shell.ok("kubectl delete appwrappers --all --timeout 2m");
        self.wait_no_copy();
        wait::until_true("the manager's quota to be free", || {
            Ok(self.clusters.manager.api().list("Workload", "", "")?.is_empty())
        })
        .unwrap();
    }

    fn follow_the_guide(&self) {
        self.shell.write("script", format!("cp -a samples ~; cd\n{}", blocks("site/src/clusters.md").concat()));
        let said = self.shell.ok("timeout 5m bash -e -o pipefail ~/script");
        assert_says(
            &said,
            &[
                "worker-2:",
                "Its cluster is worker-",
                "default-queue@worker-",
                "[long-0-",
                "long, on cluster worker-",
                "Cancelled",
            ],
        );
        self.delete_all();
    }

    fn use_each_command(&self) {
        self.submit("first", "--retry-pause 0s");
        self.submit("second", "--after first");
        self.wait_attempt("first", 1);
        let (worker, pods) = self.pods("first");
        worker.kubelet().exit(&pods[0], 1);
        self.wait_attempt("first", 2);
        assert_says(&self.shell.ok("kubectl appwrapper status first"), &["Its cluster is worker-", "2 of 3 retries"]);
        assert_says(&self.shell.ok("kubectl appwrapper status second"), &["It waits for first"]);
        let only_manager = "kubectl config view --minify --flatten >~/own; kubectl appwrapper --kubeconfig ~/own";
        assert_says(&self.shell.fails(1, &format!("{only_manager} exec first -- true")), &["runs on cluster worker-"]);
        let asked = self.shell.asked_of_kubectl("exec first --rank 1 -- ls");
        assert_says(&asked, &[self.clusters.worker_of("first").unwrap().name, " first-1-", "-- ls"]);

        self.shell.ok("kubectl appwrapper restart first");
        assert_eq!(self.wait_attempt("first", 1001).retries(), 1);
        self.shell.ok("kubectl appwrapper suspend first");
        self.wait_no_copy();
        assert_eq!(self.get("first").phase(), "Suspended");
        self.shell.ok("kubectl appwrapper resume first");
        assert_eq!(self.wait_attempt("first", 2001).retries(), 1);
        self.finish("first");
        self.wait_attempt("second", 1);
        let crashes = |cluster: &Cluster| {
            let records = cluster.api().list("AppWrapperRecord", "default", "").unwrap();
            records.iter().flat_map(|it| items(&it["failures"])).filter(|it| it["exitCode"] == 1).count()
        };
        assert_eq!(self.clusters.workers.iter().map(|worker| crashes(&worker.cluster)).sum::<usize>(), 1);
        assert_says(
            &self.shell.ok("kubectl appwrapper history first"),
            &["default-queue@worker-", "Succeeded", "#1001"],
        );
        self.delete_all();

        self.submit("edited", "");
        self.wait_attempt("edited", 1);
        self.shell
            .ok("sed 's/image: .*/image: corrected/' samples/plain/long.yaml | kubectl appwrapper update edited -f -");
        assert_eq!(self.wait_attempt("edited", 1001).retries(), 0);
        assert_eq!(self.pods("edited").1[0]["spec"]["containers"][0]["image"], "corrected");
        self.delete_all();

        self.submit("limited", "--time-limit 8s --on-time-limit requeue");
        assert_eq!(self.wait_attempt("limited", 1001)["status"]["failures"][0]["reason"], "TimeLimitExceeded");
        self.delete_all();
    }

    fn use_kueues_own_adapter(&self) {
        let workers = self.clusters.workers.iter().map(|worker| (&worker.cluster, KueueOptions::built_in()));
        for (cluster, kueue) in workers.chain([(&self.clusters.manager, clusters::kueue(false))]) {
            cluster.kueue().start(&kueue).unwrap();
            cluster.operator().configure(kueue_mode("builtin")).and_then(|()| cluster.operator().restart()).unwrap();
        }
        self.submit("first", "");
        self.submit("second", "--after first");
        self.wait("first", "to run", |it| it.is("PodsReady"));
        self.shell.ok("kubectl appwrapper suspend first");
        self.wait_no_copy();
        self.shell.ok("kubectl appwrapper resume first");
        self.wait("first", "to run again", |it| it.is("PodsReady"));

        let lost = self.clusters.worker_of("first").unwrap();
        lost.set_reachable(false);
        self.wait("first", "to move", |it| {
            self.clusters.worker_of("first").unwrap().name != lost.name && it.is("PodsReady")
        });
        wait::until_true("its pods to run", || {
            Ok(self.pods("first").1.iter().filter(|it| it.phase() == "Running").count() == 2)
        })
        .unwrap();
        self.finish("first");
        self.wait("second", "to run", |it| it.is("PodsReady"));
        self.shell.ok("kubectl appwrapper cancel second");
        self.wait("second", "to be cancelled", |it| it.reason("Failed") == "Cancelled");
        lost.set_reachable(true);
        self.delete_all();
    }

    fn break_both_workers_and_ask_the_doctor(&self) {
        self.shell.ok("kubectl appwrapper doctor");
        self.clusters.workers[0].set_reachable(false);
        self.shell.ok("kubectl --context worker-2 delete crd appwrapperrecords.workload.codeflare.dev");
        let faults = ["worker-1: Kueue cannot use it", "worker-2: the cluster has no AppWrapperRecord"];
        let names_both = || {
            let said = unfolded(&self.shell.run("kubectl appwrapper doctor").stdout);
            Ok(faults.iter().all(|fault| said.contains(fault)))
        };
        let found = wait::until_true("the doctor to name both faults", names_both);
        let said = self.shell.fails(1, "kubectl appwrapper doctor");
        found.unwrap_or_else(|error| panic!("{error}\n{said}"));
    }
}

#[test]
fn a_job_keeps_its_record_from_cluster_to_cluster() {
    let stage = Stage { clusters: Clusters::start(binaries::operator()).unwrap(), shell: Shell::offline() };
    stage.shell.write(".kube/config", stage.clusters.kubeconfig().unwrap());
    stage.follow_the_guide();
    stage.use_each_command();
    clusters::tell(&stage.clusters).unwrap();
    stage.delete_all();
    stage.use_kueues_own_adapter();
    stage.break_both_workers_and_ask_the_doctor();
}
