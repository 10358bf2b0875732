//! The real controllers of wrapped kinds, with their webhooks, under their own ServiceAccounts.

use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

use super::control_plane::ControlPlane;
use super::install::{self, CRD};
use super::ray_dashboard;
use crate::host::{Process, loopback};
use crate::json::{items_mut, merge, text};
use crate::manifests::{Edit, job, job_set, object, pytorch_job, runs_forever};
use crate::object::Object;
use crate::tools::go::{self, Installed};
use crate::wait;

const VOLCANO_PATHS: &str = "/jobs/mutate,/jobs/validate,/podgroups/validate,/queues/mutate,/queues/validate,/hypernodes/validate,/cronjobs/validate";

#[derive(Clone, Copy, PartialEq)]
pub enum Controller {
    PyTorchJob,
    /// The same operator, also for TFJob, XGBoostJob, JAXJob and PaddleJob.
    TrainingOperator,
    JobSet,
    /// With the runtimes that it ships. It needs JobSet.
    Trainer,
    MpiJob,
    LeaderWorkerSet,
    /// With a [stand-in](ray_dashboard) for Ray's dashboard.
    KubeRay,
    /// Volcano is these three, in this order.
    VolcanoWebhooks,
    VolcanoScheduler,
    VolcanoJob,
}

impl Controller {
    /// Its program, and the namespace and name of its ServiceAccount.
    pub(super) fn parts(self) -> (go::Controller, &'static str, &'static str) {
        match self {
            Self::PyTorchJob | Self::TrainingOperator => (go::PYTORCH_JOB, "kubeflow", "training-operator"),
            Self::JobSet => (go::JOB_SET, "jobset-system", "jobset-controller-manager"),
            Self::Trainer => (go::TRAINER, "default", "kubeflow-trainer-controller-manager"),
            Self::MpiJob => (go::MPI_JOB, "mpi-operator", "mpi-operator"),
            Self::LeaderWorkerSet => (go::LEADER_WORKER_SET, "lws-system", "lws-controller-manager"),
            Self::KubeRay => (go::KUBERAY, "default", "kuberay-operator"),
            Self::VolcanoWebhooks => (go::VOLCANO_WEBHOOKS, "volcano-system", "volcano-admission"),
            Self::VolcanoScheduler => (go::VOLCANO_SCHEDULER, "volcano-system", "volcano-scheduler"),
            Self::VolcanoJob => (go::VOLCANO_JOB, "volcano-system", "volcano-controllers"),
        }
    }
}

/// A controller whose manifests are applied, and that is yet to be started.
pub struct TrainingController {
    name: &'static str,
    command: Command,
    /// The port of its webhooks, and an object whose creation calls one.
    probe: Option<(u16, Value)>,
    /// Objects that its own webhooks must see.
    later: Vec<Value>,
}

impl TrainingController {
    pub fn prepare(controller: Controller, plane: &ControlPlane) -> Result<Self> {
        let (tool, namespace, account) = controller.parts();
        let Installed { binary, mut manifests } = tool.install()?;
        let later = manifests.extract_if(.., |object| object.kind() == "ClusterTrainingRuntime").collect();
        match controller {
            Controller::PyTorchJob => keep_only_pytorch(&mut manifests),
            // The MPI operator has the CRD of that name.
            Controller::TrainingOperator => manifests.retain(|object| object.name() != "mpijobs.kubeflow.org"),
            // That Job makes a certificate.
            Controller::VolcanoWebhooks => manifests.retain(|object| object.kind() != "Job"),
            Controller::Trainer => manifests.iter_mut().for_each(|object| put_in_namespace(object, namespace)),
            _ => {}
        }
        let port = apply(plane, manifests)?;

        let (mut command, certificates) = (plane.host.command(binary), plane.certificate_folder());
        let kubeconfig = plane.account_kubeconfig(namespace, account)?;
        // Volcano does not read the variable.
        match namespace {
            "volcano-system" => command.arg("--kubeconfig").arg(kubeconfig),
            _ => command.env("KUBECONFIG", kubeconfig),
        };
        let configure = |command: &mut Command, api_version: &str, own: Value| -> Result<()> {
            let mut config = json!({
                "apiVersion": api_version,
                "kind": "Configuration",
                "leaderElection": {"leaderElect": false},
                "health": {"healthProbeBindAddress": "0"},
                "metrics": {"bindAddress": "0"},
                "webhook": {"host": "127.0.0.1", "port": port},
                "clientConnection": plane.lifted_limits(),
            });
            merge(&mut config, &own);
            let file = plane.host.write(&format!("{}.json", tool.name), config.to_string())?;
            command.arg("--config").arg(file).arg("--zap-log-level=info");
            Ok(())
        };
        let given_certificate =
            json!({"internalCertManagement": {"enable": false}, "webhook": {"certDir": certificates}});
        let probe = match controller {
            Controller::PyTorchJob | Controller::TrainingOperator => {
                command.args((controller == Controller::TrainingOperator).then_some("--all-kinds"));
                command.arg("--cert-dir").arg(certificates).arg(format!("--webhook-port={port}"));
                command.args(plane.limit_flags());
                Some(pytorch_job("probe", 1, runs_forever()))
            }
            Controller::JobSet => {
                configure(&mut command, "config.jobset.x-k8s.io/v1alpha1", given_certificate)?;
                Some(job_set("probe", [(1, job("probe", runs_forever()))]))
            }
            Controller::LeaderWorkerSet => {
                configure(&mut command, "config.lws.x-k8s.io/v1alpha1", given_certificate)?;
                let spec = json!({"leaderWorkerTemplate": {"workerTemplate": {"spec": runs_forever()}}});
                Some(object("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "probe", spec))
            }
            Controller::Trainer => {
                // It takes no other folder than this one below TMPDIR, which is the cluster's own.
                std::fs::create_dir_all(plane.host.path("k8s-webhook-server"))?;
                std::os::unix::fs::symlink(certificates, plane.host.path("k8s-webhook-server/serving-certs"))?;
                let own = json!({"certManagement": {"enable": false}});
                configure(&mut command, "config.trainer.kubeflow.org/v1alpha1", own)?;
                Some(object("trainer.kubeflow.org/v1alpha1", "TrainJob", "probe", json!({"runtimeRef": {"name": "a"}})))
            }
            Controller::MpiJob => {
                command.args(plane.limit_flags());
                None
            }
            Controller::KubeRay => {
                command.args(["--metrics-addr=0", "--health-probe-bind-address=0", "--enable-leader-election=false"]);
                command.env("HTTP_PROXY", format!("http://127.0.0.1:{}", ray_dashboard::start(plane)?));
                None
            }
            Controller::VolcanoWebhooks => {
                for (flag, file) in [("tls-cert", "tls.crt"), ("ca-cert", "tls.crt"), ("tls-private-key", "tls.key")] {
                    command.arg(format!("--{flag}-file")).arg(certificates.join(file));
                }
                command.args([
                    "--listen-address=127.0.0.1",
                    "--webhook-url=https://127.0.0.1",
                    &format!("--port={port}"),
                ]);
                command.arg(format!("--enabled-admission={VOLCANO_PATHS}")).args(plane.limit_flags());
                Some(object("batch.volcano.sh/v1alpha1", "Job", "probe", json!({})))
            }
            Controller::VolcanoScheduler => {
                let shipped = plane.api.get("ConfigMap", namespace, "volcano-scheduler-configmap")?.unwrap_or_default();
                let file = plane.host.write("volcano.conf", text(&shipped["data"]["volcano-scheduler.conf"]))?;
                command.arg("--scheduler-conf").arg(file).args(["--leader-elect=false", "--cache-dumper=false"]);
                command.env("DEBUG_SOCKET_DIR", plane.host.path("volcano")).args(plane.limit_flags());
                None
            }
            Controller::VolcanoJob => {
                command.args(["--leader-elect=false", "--controllers=job-controller,queue-controller,gc-controller"]);
                command.args(plane.limit_flags());
                None
            }
        };
        let probe = probe.map(|probe| (port, probe.with("/metadata/namespace", "default")));
        Ok(Self { name: tool.name, command, probe, later })
    }

    pub fn start(mut self, plane: &ControlPlane) -> Result<Process> {
        let process = plane.host.spawn(self.name, &mut self.command)?;
        if let Some((port, probe)) = &self.probe {
            process
                .wait_until("ready", || install::webhooks_answer(&plane.api, &format!("127.0.0.1:{port}"), probe))?;
        }
        wait::until_true("its own objects to be accepted", || Ok(install::apply(&plane.api, &self.later).is_ok()))?;
        Ok(process)
    }
}

fn keep_only_pytorch(manifests: &mut Vec<Value>) {
    manifests.retain(|object| object.kind() != CRD || object.name() == "pytorchjobs.kubeflow.org");
    for webhooks in manifests.iter_mut().filter_map(|object| object.get_mut("webhooks")?.as_array_mut()) {
        webhooks.retain(|webhook| text(&webhook["name"]).contains("pytorchjob"));
    }
}

/// As an overlay would.
fn put_in_namespace(object: &mut Value, namespace: &str) {
    if matches!(object.kind(), "ServiceAccount" | "Role" | "RoleBinding") {
        object["metadata"]["namespace"] = namespace.into();
    }
    for subject in items_mut(object.get_mut("subjects")).iter_mut().filter(|it| it.kind() == "ServiceAccount") {
        subject["namespace"] = namespace.into();
    }
}

/// Applies the manifests with the webhooks at a free port under the sandbox's certificate, and returns that port.
fn apply(plane: &ControlPlane, mut manifests: Vec<Value>) -> Result<u16> {
    let port = loopback::free_port()?;
    install::drop_in_cluster_parts(&mut manifests);
    for client in manifests.iter_mut().flat_map(install::webhook_clients) {
        let url = format!("https://127.0.0.1:{port}{}", text(&client["service"]["path"]));
        *client = json!({"url": url, "caBundle": plane.ca_bundle()});
    }
    install::apply(&plane.api, &manifests)?;
    Ok(port)
}
