//! Reading and writing objects in the scenario's namespace, or cluster-scoped ones. [`crate::api`] says how to name a kind.

use serde_json::{Value, json};

use super::{AppWrapper, Scenario, must};
use crate::api::Answer;
use crate::json::text;
use crate::manifests::{Edit, appwrapper, container, job, pod, runs};
use crate::object::Object;

impl Scenario {
    /// Creates an AppWrapper.
    #[track_caller]
    pub fn submit(&self, appwrapper: Value) -> AppWrapper<'_> {
        self.appwrapper(self.create(appwrapper).name())
    }

    /// A handle to an AppWrapper that was created in another way.
    pub fn appwrapper(&self, name: &str) -> AppWrapper<'_> {
        AppWrapper::new(self, name)
    }

    #[track_caller]
    pub fn create(&self, object: Value) -> Value {
        must(self.try_create(object))
    }

    pub fn try_create(&self, object: Value) -> Answer {
        self.cluster.api().create(&object.with("/metadata/namespace", self.namespace()))
    }

    /// Why the object is refused. Panics if it is accepted.
    #[track_caller]
    pub fn refusal(&self, object: Value) -> String {
        match self.try_create(object) {
            Ok(object) => panic!("{} {} was accepted", object.kind(), object.name()),
            Err(error) if (400..500).contains(&error.code) => error.message,
            Err(error) => panic!("an error, and no refusal: {error}"),
        }
    }

    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> Value {
        must(self.find(kind, name).ok_or_else(|| format!("there is no {kind} {name}")))
    }

    #[track_caller]
    pub fn find(&self, kind: &str, name: &str) -> Option<Value> {
        must(self.cluster.api().get(kind, &self.namespace, name))
    }

    #[track_caller]
    pub fn list(&self, kind: &str) -> Vec<Value> {
        must(self.cluster.api().list(kind, &self.namespace, ""))
    }

    /// A merge patch, or a JSON patch if `patch` is a list.
    #[track_caller]
    pub fn patch(&self, kind: &str, name: &str, patch: Value) -> Value {
        must(self.try_patch(kind, name, patch))
    }

    pub fn try_patch(&self, kind: &str, name: &str, patch: Value) -> Answer {
        self.cluster.api().patch(kind, &self.namespace, name, &patch)
    }

    /// Merges into an object's status, as its controller would.
    #[track_caller]
    pub fn patch_status(&self, kind: &str, name: &str, status: Value) -> Value {
        must(self.cluster.api().patch_status(kind, &self.namespace, name, &status))
    }

    #[track_caller]
    pub fn delete(&self, kind: &str, name: &str) {
        must(self.cluster.api().delete(kind, &self.namespace, name));
    }

    /// Takes the operator's finalizer off a deleted pod once that has ended, as an impatient admin would.
    pub fn collect_pod(&self, name: &str) {
        self.wait_until("the pod to be collected", || {
            let Some(pod) = self.find("Pod", name) else { return true };
            let mut finalizers = crate::json::items(&pod["metadata"]["finalizers"]).iter();
            let ours = finalizers.position(|it| it == crate::names::POD_FINALIZER);
            if let Some(at) = ours.filter(|_| matches!(pod.phase(), "Succeeded" | "Failed")) {
                let path = format!("/metadata/finalizers/{at}");
                let test = json!({"op": "test", "path": path, "value": pod["metadata"]["finalizers"][at]});
                drop(self.try_patch("Pod", name, json!([test, {"op": "remove", "path": path}])));
            }
            false
        });
    }

    /// Creates a pod from the template at a JSON pointer in `owner`, as the owner's controller would.
    #[track_caller]
    pub fn create_pod_for(&self, owner: &Value, template: &str, name: &str) -> Value {
        let template = must(owner.pointer(template).ok_or_else(|| format!("{} has no {template}", owner.name())));
        let reference = json!({
            "apiVersion": text(&owner["apiVersion"]),
            "kind": owner.kind(),
            "name": owner.name(),
            "uid": owner.uid(),
            "controller": true,
        });
        let pod = template.clone().with("/apiVersion", "v1").with("/kind", "Pod").with("/metadata/name", name);
        self.create(pod.with("/metadata/ownerReferences/-", reference))
    }

    /// Runs a Job whose pod has a container `proxy` that its template lacks, as after a mesh's webhook. Returns the pod.
    #[track_caller]
    pub fn submit_with_injected_sidecar(&self, script: &str) -> (AppWrapper<'_>, Value) {
        // A Job adopts a pod that its selector matches.
        let with_proxy =
            runs(script).with("/containers/-", container("proxy", "trap 'exit 1' TERM; sleep infinity & wait"));
        self.create(pod("meshed", with_proxy).labelled("app", "meshed"));
        self.wait_for_object("Pod", "meshed", "to run", |pod| pod.phase() == "Running");
        let labels = json!({"app": "meshed"});
        let job = job("job", runs(script))
            .with("/spec/manualSelector", true)
            .with("/spec/selector/matchLabels", labels.clone());
        let aw = self.submit(appwrapper("aw", [job.with("/spec/template/metadata/labels", labels)]));
        self.wait_for_object("Pod", "meshed", "to be adopted", |pod| pod.controller()["name"] == "job");
        self.patch("Pod", "meshed", json!({"metadata": self.get("Job", "job")["spec"]["template"]["metadata"]}));
        let pod = aw.wait_running_pod();
        (aw, pod)
    }

    /// Grants a user these verbs on a resource, such as `jobs` in the group `batch`, in this namespace.
    #[track_caller]
    pub fn grant(&self, user: &str, verbs: &[&str], group: &str, resource: &str) {
        const RBAC: &str = "rbac.authorization.k8s.io";
        let object = |kind: &str| json!({"apiVersion": format!("{RBAC}/v1"), "kind": kind, "metadata": {"generateName": "grant-"}});
        let rule = json!({"apiGroups": [group], "resources": [resource], "verbs": verbs});
        let role = self.create(object("Role").with("/rules/-", rule));
        let binding =
            object("RoleBinding").with("/roleRef", json!({"apiGroup": RBAC, "kind": "Role", "name": role.name()}));
        self.create(binding.with("/subjects/-", json!({"apiGroup": RBAC, "kind": "User", "name": user})));

        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let access = json!({
            "namespace": self.namespace, "verb": verbs[0], "group": group, "resource": resource, "subresource": subresource,
        });
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SubjectAccessReview",
            "spec": {"user": user, "resourceAttributes": access},
        });
        self.wait_until("the grant to take effect", || {
            must(self.cluster.api().create(&review))["status"]["allowed"] == true
        });
    }
}
