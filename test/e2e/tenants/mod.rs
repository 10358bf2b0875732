//! What one namespace's users write, and what befalls the control plane, hurts no other job.

mod hints;
mod outages;
mod quota;
mod shares;

use sandbox::kubectl::{Kubectl, Output};
use sandbox::prelude::*;

/// A user with the `edit` role in one scenario's namespace.
pub struct Tenant<'a>(&'a Scenario);

impl<'a> Tenant<'a> {
    pub fn of(s: &'a Scenario) -> Self {
        let binding = ["create", "rolebinding", "tenant", "--clusterrole=edit", "--user=tenant"];
        s.kubectl().run(&binding).checked().unwrap();
        let tenant = Self(s);
        s.wait_until("the role to work", || {
            tenant.kubectl().run(&["auth", "can-i", "create", "appwrappers"]).succeeded
        });
        tenant
    }

    fn kubectl(&self) -> Kubectl {
        self.0.kubectl().as_user("tenant")
    }

    pub fn try_create(&self, object: &Value) -> Output {
        self.kubectl().run_with_input(&["create", "--validate=false", "--filename=-"], &object.to_string())
    }

    #[track_caller]
    pub fn create(&self, objects: impl IntoIterator<Item = Value>) {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": Value::from_iter(objects)});
        self.try_create(&list).checked().unwrap();
    }

    #[track_caller]
    pub fn submit(&self, appwrapper: Value) -> AppWrapper<'a> {
        self.create([appwrapper.clone()]);
        self.0.appwrapper(appwrapper.name())
    }

    pub fn try_patch(&self, kind: &str, name: &str, merge: Value) -> Output {
        self.kubectl().run(&["patch", kind, name, "--type=merge", "--patch", &merge.to_string()])
    }

    #[track_caller]
    pub fn patch(&self, kind: &str, name: &str, merge: Value) {
        self.try_patch(kind, name, merge).checked().unwrap();
    }
}
