//! Builders for the objects that tests submit. They leave every field that has a default to its kind.

use serde_json::{Value, json};

use crate::names;

/// An AppWrapper with a component for each template.
pub fn appwrapper(name: &str, templates: impl IntoIterator<Item = Value>) -> Value {
    let components: Vec<_> = templates.into_iter().map(|template| json!({"template": template})).collect();
    object(names::API_VERSION, "AppWrapper", name, json!({"components": components}))
}

/// An AppWrapper around one Job of the same name, which never ends.
pub fn endless(name: &str) -> Value {
    appwrapper(name, [job(name, runs_forever())])
}

/// The same, made larger by this much.
pub fn padded(name: &str, kibibytes: usize) -> Value {
    let variable = json!({"name": "DATA", "value": "x".repeat(kibibytes << 10)});
    appwrapper(name, [job(name, runs_forever().with("/containers/0/env/-", variable))])
}

pub fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// A container whose script the [`Kubelet`](crate::Kubelet) acts out.
pub fn container(name: &str, script: &str) -> Value {
    json!({"name": name, "image": "busybox:1.37", "command": ["sh", "-c", script]})
}

/// A pod spec with the one container `main`, as in `runs("sleep 1; exit 3")`.
pub fn runs(script: &str) -> Value {
    json!({"restartPolicy": "Never", "containers": [container("main", script)]})
}

/// A pod spec that ends only when the test tells the kubelet so.
pub fn runs_forever() -> Value {
    runs("sleep infinity")
}

pub fn pod(name: &str, pod_spec: Value) -> Value {
    object("v1", "Pod", name, pod_spec)
}

/// A Job of one pod.
pub fn job(name: &str, pod_spec: Value) -> Value {
    object("batch/v1", "Job", name, json!({"template": {"spec": pod_spec}}))
}

pub fn deployment(name: &str, replicas: u32, pod_spec: Value) -> Value {
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod_spec.with("/restartPolicy", "Always")});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template});
    object("apps/v1", "Deployment", name, spec)
}

pub fn stateful_set(name: &str, replicas: u32, pod_spec: Value) -> Value {
    deployment(name, replicas, pod_spec).with("/kind", "StatefulSet").with("/spec/serviceName", name)
}

/// A headless Service.
pub fn service(name: &str) -> Value {
    object("v1", "Service", name, json!({"clusterIP": "None", "selector": {"app": name}}))
}

/// An indexed Job that runs `completions` pods, so many at a time.
pub fn sweep(name: &str, at_once: u32, completions: u32, pod_spec: Value) -> Value {
    job(name, pod_spec).ranks(at_once).with("/spec/completions", completions)
}

pub fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}})
}

pub fn volume_claim(name: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    object("v1", "PersistentVolumeClaim", name, spec)
}

/// A PyTorchJob with one master.
pub fn pytorch_job(name: &str, workers: u32, pod_spec: Value) -> Value {
    let template = json!({"spec": pod_spec.with("/containers/0/name", "pytorch").with("/restartPolicy", Value::Null)});
    let role = |replicas: u32| json!({"replicas": replicas, "template": template});
    let spec = json!({"pytorchReplicaSpecs": {"Master": role(1), "Worker": role(workers)}});
    object("kubeflow.org/v1", "PyTorchJob", name, spec)
}

/// A JobSet with a replicated job for each pair of a replica count and a [`job`].
pub fn job_set(name: &str, jobs: impl IntoIterator<Item = (u32, Value)>) -> Value {
    let replicated = |(replicas, job): (u32, Value)| json!({"name": job["metadata"]["name"], "replicas": replicas, "template": {"spec": job["spec"]}});
    let jobs: Vec<_> = jobs.into_iter().map(replicated).collect();
    object("jobset.x-k8s.io/v1alpha2", "JobSet", name, json!({"replicatedJobs": jobs}))
}

/// A ResourceFlavor of the nodes that have these labels.
pub fn resource_flavor(name: &str, node_labels: Value) -> Value {
    object(names::KUEUE_API_VERSION, "ResourceFlavor", name, json!({"nodeLabels": node_labels}))
}

/// A ClusterQueue with so many GPUs of each flavor, and plenty of CPU and memory.
pub fn cluster_queue(name: &str, gpus_by_flavor: &[(&str, u32)]) -> Value {
    let quota = |&(flavor, gpus): &(&str, u32)| {
        json!({"name": flavor, "resources": [
            {"name": names::GPU, "nominalQuota": gpus},
            {"name": "cpu", "nominalQuota": 1000},
            {"name": "memory", "nominalQuota": "10Ti"},
        ]})
    };
    let flavors: Vec<_> = gpus_by_flavor.iter().map(quota).collect();
    let group = json!({"coveredResources": [names::GPU, "cpu", "memory"], "flavors": flavors});
    object(names::KUEUE_API_VERSION, "ClusterQueue", name, json!({"namespaceSelector": {}, "resourceGroups": [group]}))
}

pub fn local_queue(name: &str, cluster_queue: &str) -> Value {
    object(names::KUEUE_API_VERSION, "LocalQueue", name, json!({"clusterQueue": cluster_queue}))
}

/// Chainable edits to what the builders return.
pub trait Edit: Into<Value> {
    /// Sets the value at a JSON pointer, making maps on the way. In a list, `-` appends.
    fn with(self, pointer: &str, value: impl Into<Value>) -> Value;

    fn labelled(self, key: &str, value: &str) -> Value {
        self.with(&format!("/metadata/labels/{}", escape(key)), value)
    }

    fn annotated(self, key: &str, value: &str) -> Value {
        self.with(&format!("/metadata/annotations/{}", escape(key)), value)
    }

    /// Sets one of the AppWrapper's own annotations, as in `setting("retryLimit", "0")`.
    fn setting(self, name: &str, value: &str) -> Value {
        self.annotated(&format!("{}{name}", names::SETTING_PREFIX), value)
    }

    /// The same for one of its components.
    fn component_setting(self, component: usize, name: &str, value: &str) -> Value {
        let key = escape(&format!("{}{name}", names::SETTING_PREFIX));
        self.with(&format!("/spec/components/{component}/annotations/{key}"), value)
    }

    /// Makes an AppWrapper act on a failure, and retry, without delay.
    fn impatient(self) -> Value {
        self.setting("failureGracePeriodDuration", "0s").setting("retryPausePeriodDuration", "0s")
    }

    /// Sends an AppWrapper to the scenario's queue.
    fn queued(self) -> Value {
        self.labelled(names::QUEUE_LABEL, names::QUEUE)
    }

    /// Declares one more pod set of an AppWrapper's component.
    fn pod_set(self, component: usize, path: &str, replicas: i32) -> Value {
        self.with(&format!("/spec/components/{component}/podSets/-"), json!({"path": path, "replicas": replicas}))
    }

    /// Makes a Job a gang of so many indexed pods.
    fn ranks(self, pods: u32) -> Value {
        self.with("/spec/completionMode", "Indexed").with("/spec/parallelism", pods).with("/spec/completions", pods)
    }

    /// Makes a Job or a PyTorchJob fail with its first crash, for a test of what follows from a component's failure.
    fn fails_at_once(self) -> Value {
        let mut object = self.into();
        let Some(roles) = object.pointer_mut("/spec/pytorchReplicaSpecs").and_then(Value::as_object_mut) else {
            return object.with("/spec/backoffLimit", 0);
        };
        roles.values_mut().for_each(|role| role["restartPolicy"] = "Never".into());
        object
    }

    /// Gives the first container of a pod spec so many GPUs.
    fn gpus(self, count: u32) -> Value {
        let gpus = json!({names::GPU: count});
        self.with("/containers/0/resources", json!({"requests": gpus, "limits": gpus}))
    }
}

impl Edit for Value {
    fn with(mut self, pointer: &str, value: impl Into<Value>) -> Value {
        *pointer.split('/').skip(1).fold(&mut self, step_into) = value.into();
        self
    }
}

fn step_into<'a>(place: &'a mut Value, step: &str) -> &'a mut Value {
    match step.parse::<usize>() {
        Ok(index) if place.is_array() => &mut place[index],
        _ if step == "-" => {
            if place.is_null() {
                *place = json!([]);
            }
            place.as_array_mut().expect("only a list can be appended to").push_mut(Value::Null)
        }
        _ => &mut place[step.replace("~1", "/").replace("~0", "~")],
    }
}

fn escape(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}
