//! Giving components new names, so that two AppWrappers can be made from one set of them.

use serde_json::Value;

use crate::api::names::APPWRAPPER_LABEL;
use crate::util::json::text;

/// The field, within the object of this name if one is given, and the kind that it refers to.
const REFERENCES: [(&str, &str, &str); 16] = [
    ("", "claimName", "PersistentVolumeClaim"),
    ("", "resourceClaimName", "ResourceClaim"),
    ("", "resourceClaimTemplateName", "ResourceClaimTemplate"),
    ("", "secretName", "Secret"),
    ("", "serviceAccountName", "ServiceAccount"),
    ("", "serviceName", "Service"),
    ("", "subdomain", "Service"),
    ("configMap", "name", "ConfigMap"),
    ("configMapKeyRef", "name", "ConfigMap"),
    ("configMapRef", "name", "ConfigMap"),
    ("imagePullSecrets", "name", "Secret"),
    ("resourceClaimTemplate", "name", "ResourceClaimTemplate"),
    ("runtimeRef", "name", "TrainingRuntime"),
    ("secret", "name", "Secret"),
    ("secretKeyRef", "name", "Secret"),
    ("secretRef", "name", "Secret"),
];
/// The ends of labels and annotations whose value is the name of a job or of a PodGroup.
const NAMING_KEYS: [&str; 6] =
    ["job-name", "jobset-name", "pod-group", "group-name", "leaderworkerset.sigs.k8s.io/name", "ray.io/cluster"];
/// The controller of each makes a Service of the same name.
const WITH_SERVICE: [&str; 4] = ["JobSet", "TrainJob", "LeaderWorkerSet", "MPIJob"];

struct Renaming<'a> {
    from: &'a str,
    to: &'a str,
    /// Kind and old name, also of what their controllers make.
    components: Vec<(String, String)>,
}

/// Moves the components of the AppWrapper `from` to the name `to`, with their references to each other.
/// Returns a sentence for each word that may be such a reference, and is left as it is.
pub(crate) fn rename(resources: &mut [Value], from: &str, to: &str) -> Vec<String> {
    let mut warnings = Vec::new();
    if from == to {
        return warnings;
    }
    let named = |it: &Value| Some((text(&it["kind"]).to_owned(), it["metadata"]["name"].as_str()?.to_owned()));
    let made = |it: &Value| match text(&it["kind"]) {
        kind if WITH_SERVICE.contains(&kind) => Some((
            "Service".into(),
            it["spec"]["network"]["subdomain"].as_str().or(it["metadata"]["name"].as_str())?.into(),
        )),
        "ComputeDomain" => Some((
            "ResourceClaimTemplate".into(),
            it["spec"]["channel"]["resourceClaimTemplate"]["name"].as_str()?.into(),
        )),
        _ => None,
    };
    let components = resources.iter().flat_map(|it| [named(it), made(it)]).flatten().collect();
    let renaming = Renaming { from, to, components };
    for resource in resources {
        let mut doubts = Vec::new();
        renaming.visit(resource, "", "", &mut doubts);
        doubts.dedup();
        for old in doubts {
            let (kind, name, new) =
                (text(&resource["kind"]), text(&resource["metadata"]["name"]), renaming.new_name(&old));
            warnings.push(format!("{kind} {name} has the word {old}, which is left as it is; that host is now {new}"));
        }
        if let Some(Value::String(name)) = resource.pointer_mut("/metadata/name") {
            *name = renaming.new_name(name);
        }
        // Or each copy's Service would also lead to the pods of the others.
        if resource["kind"] == "Service" && resource["spec"]["selector"].as_object().is_some_and(|it| !it.is_empty()) {
            resource["spec"]["selector"][APPWRAPPER_LABEL] = to.into();
        }
    }
    warnings
}

impl Renaming<'_> {
    fn new_name(&self, old: &str) -> String {
        match old.strip_prefix(self.from).filter(|rest| rest.is_empty() || rest.starts_with('-')) {
            Some(rest) => format!("{}{rest}", self.to),
            None => format!("{}-{old}", self.to),
        }
    }

    /// An empty `kind` is any.
    fn has(&self, kind: &str, name: &str) -> bool {
        self.components.iter().any(|(its_kind, its_name)| its_name == name && (kind.is_empty() || its_kind == kind))
    }

    fn visit(&self, value: &mut Value, parent: &str, field: &str, doubts: &mut Vec<String>) {
        match value {
            Value::Object(map) => map.iter_mut().for_each(|(key, member)| self.visit(member, field, key, doubts)),
            Value::Array(list) => list.iter_mut().for_each(|item| self.visit(item, parent, field, doubts)),
            Value::String(words) if matches!(field, "command" | "args" | "value") || parent == "data" => {
                *words = self.with_new_hosts(words, doubts);
            }
            Value::String(host) if field == "rdzvHost" => {
                let with_port = self.with_new_hosts(&format!("{host}:0"), doubts);
                *host = with_port.strip_suffix(":0").unwrap_or(host).to_owned();
            }
            Value::String(name) => {
                let refers = |(within, key, kind): &(&str, &str, &str)| {
                    *key == field && (within.is_empty() || *within == parent) && self.has(kind, name)
                };
                let names_one = NAMING_KEYS.iter().any(|end| field.ends_with(end)) && self.has("", name);
                if names_one || REFERENCES.iter().any(refers) {
                    *name = self.new_name(name);
                }
            }
            _ => {}
        }
    }

    /// Only what can be nothing but a host name: `POD.SERVICE`, `SERVICE:PORT`, `POD:PORT` and `SERVICE.NAMESPACE.svc`.
    fn with_new_hosts(&self, words: &str, doubts: &mut Vec<String>) -> String {
        let ends_host = |c: char| !c.is_ascii_alphanumeric() && !"-._".contains(c);
        let is_pod = |host: &str| host.match_indices('-').any(|(at, _)| self.has("", &host[..at]));
        // Kubeflow's controllers give each pod, such as `train-worker-0`, a Service of its name.
        let is_replica = |host: &str| {
            let role = host.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix('-');
            let role = role.and_then(|it| it.rsplit_once('-'));
            role.is_some_and(|(job, role)| ["master", "worker", "chief", "ps"].contains(&role) && self.has("", job))
        };
        let is_host = |name: &str| self.has("Service", name) || is_replica(name);
        let (mut rewritten, mut rest) = (String::new(), words);
        for piece in words.split_inclusive(ends_host) {
            let host = piece.trim_end_matches(ends_host);
            let has_port = rest[host.len()..]
                .strip_prefix(':')
                .is_some_and(|it| it.starts_with(|c: char| c.is_ascii_digit() || c == '$'));
            let labels: Vec<&str> = host.split('.').collect();
            let changed = match labels[..] {
                [pod, service, ..] if is_pod(pod) && self.has("Service", service) => 2,
                [service] if has_port && is_host(service) => 1,
                [service, _, "svc", ..] if is_host(service) => 1,
                [.., last] if is_host(last) => {
                    doubts.push(last.to_owned());
                    0
                }
                _ => 0,
            };
            let new =
                labels.iter().enumerate().map(|(at, it)| if at < changed { self.new_name(it) } else { it.to_string() });
            rewritten += &(Vec::from_iter(new).join(".") + &piece[host.len()..]);
            rest = &rest[piece.len()..];
        }
        rewritten
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_a_controller_names_after_a_component_follows_it() {
        let channel =
            |name| json!({"channel": {"resourceClaimTemplate": {"name": name}}, "resourceClaimTemplateName": name});
        let selector = |name| json!({"matchLabels": {"leaderworkerset.sigs.k8s.io/name": name}});
        let cases = [
            ("JobSet", json!({"args": ["js-driver-0-0.js:29500"]}), json!({"args": ["copy-driver-0-0.copy:29500"]})),
            (
                "JobSet",
                json!({"network": {"subdomain": "ranks"}, "value": "js-a-0-0.ranks"}),
                json!({"network": {"subdomain": "copy-ranks"}, "value": "copy-a-0-0.copy-ranks"}),
            ),
            ("PyTorchJob", json!({"rdzvHost": "js-worker-0"}), json!({"rdzvHost": "copy-worker-0"})),
            ("PyTorchJob", json!({"rdzvHost": "etcd"}), json!({"rdzvHost": "etcd"})),
            (
                "PyTorchJob",
                json!({"value": "js-master-0:23456 js-v-2:1"}),
                json!({"value": "copy-master-0:23456 js-v-2:1"}),
            ),
            ("LeaderWorkerSet", selector("js"), selector("copy")),
            ("ComputeDomain", channel("imex"), channel("copy-imex")),
        ];
        for (kind, before, after) in cases {
            let mut resources = [json!({"kind": kind, "metadata": {"name": "js"}, "spec": before})];
            rename(&mut resources, "js", "copy");
            assert_eq!(resources[0]["spec"], after, "{kind}");
        }
    }

    #[test]
    fn references_follow_a_component_and_all_else_stays() {
        let cases = [
            (json!({"claimName": "train-data"}), json!({"claimName": "new-data"})),
            (json!({"claimName": "shared"}), json!({"claimName": "shared"})),
            (json!({"claimName": "ranks"}), json!({"claimName": "ranks"})),
            (json!({"subdomain": "ranks", "name": "train"}), json!({"subdomain": "new-ranks", "name": "train"})),
            (json!([{"configMapRef": {"name": "train"}}]), json!([{"configMapRef": {"name": "new"}}])),
            (json!({"job-name": "train", "app": "train"}), json!({"job-name": "new", "app": "train"})),
            (json!({"value": "train-0.ranks"}), json!({"value": "new-0.new-ranks"})),
            (json!({"args": ["é train.py --at=ranks:80"]}), json!({"args": ["é train.py --at=new-ranks:80"]})),
            (json!({"value": "ranks.team.svc ranks: 2"}), json!({"value": "new-ranks.team.svc ranks: 2"})),
        ];
        let named = |kind, name| json!({"kind": kind, "metadata": {"name": name}});
        for (before, after) in cases {
            let kinds = [
                ("Job", "train"),
                ("ConfigMap", "train"),
                ("Service", "ranks"),
                ("PersistentVolumeClaim", "train-data"),
            ];
            let mut resources = kinds.map(|(kind, name)| named(kind, name));
            resources[0]["spec"] = before;
            resources[2]["spec"] = json!({"selector": {"app": "train"}});
            rename(&mut resources, "train", "new");
            assert_eq!(resources[0]["spec"], after);
            assert_eq!(resources[2]["spec"]["selector"], json!({"app": "train", APPWRAPPER_LABEL: "new"}));
            assert_eq!(
                resources.each_ref().map(|it| text(&it["metadata"]["name"])),
                ["new", "new", "new-ranks", "new-data"]
            );
        }
    }
}
