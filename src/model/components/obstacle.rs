//! What keeps a component or a pod from being created.

use serde_json::Value;

use super::object::Object;
use crate::api::Time;
use crate::util::json::text;
use crate::util::text::one_line;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Obstacle {
    pub kind: ObstacleKind,
    pub words: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ObstacleKind {
    ResourceQuota,
    /// Kueue's webhook cannot be reached.
    Kueue,
    Webhook,
    /// The operator, or a component's controller, lacks a right.
    Permission,
    /// An earlier AppWrapper of the same name left an object behind.
    Leftover,
    /// The API server fails, or does not serve the kind just now.
    ApiServer,
    /// The template names something that does not exist, such as a ServiceAccount.
    Missing,
    /// A policy or a controller refuses the template, and would refuse it again.
    Refused,
}

impl ObstacleKind {
    pub fn is_the_jobs(self) -> bool {
        matches!(self, Self::Missing | Self::Refused)
    }
}

/// How the API server and its admission plugins word what they would say to a retry too.
const REFUSALS: [&str; 8] = [
    "denied the request",
    "denied request",
    "violates PodSecurity",
    "security context constraint",
    "is invalid",
    "must specify",
    " usage per ",
    "exceeds the limit",
];
const ABSENCES: [&str; 4] = ["not found", "no PriorityClass", "must be created before", "does not exist"];

impl Obstacle {
    pub fn new(kind: ObstacleKind, words: &str) -> Self {
        Self { kind, words: one_line(words, 600) }
    }

    /// From the API server's refusal of a create, which has no code of its own for any of these.
    pub fn in_refusal(words: &str) -> Option<Self> {
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
        let kind = match words.contains("failed calling webhook") {
            true if words.contains("kueue") => ObstacleKind::Kueue,
            true => ObstacleKind::Webhook,
            false if says(&ABSENCES) => ObstacleKind::Missing,
            false if says(&REFUSALS) => ObstacleKind::Refused,
            false if words.contains("exceeded quota") => ObstacleKind::ResourceQuota,
            false if words.contains("cannot create resource") => ObstacleKind::Permission,
            false => return None,
        };
        Some(Self::new(kind, words))
    }

    /// From the last time that a controller failed to create something for `component` or for a child of it. Tenants
    /// can write events, so this only ever explains pods that are really missing.
    pub fn in_events(events: &[Value], component: &Object, since: Time) -> Option<Self> {
        let child = format!("{}-", component.name);
        let is_its = |about: &Value| about["uid"] == component.uid || text(&about["name"]).starts_with(&child);
        let time = |event: &Value| text(&event["lastTimestamp"]).parse::<Time>().ok();
        let finds_it_invalid = |event: &Value| {
            let is_about_it = event["involvedObject"]["uid"] == component.uid;
            is_about_it && ["Invalid", "Validation"].iter().any(|word| text(&event["reason"]).contains(word))
        };
        let refusals = events.iter().filter(|event| {
            let is_refusal = text(&event["reason"]).contains("Creat") || finds_it_invalid(event);
            is_its(&event["involvedObject"]) && is_refusal && time(event) >= Some(since)
        });
        let last = refusals.max_by_key(|event| time(event))?;
        let words = text(&last["message"]);
        let obstacle =
            Self::in_refusal(words).or(finds_it_invalid(last).then(|| Self::new(ObstacleKind::Refused, words)))?;
        Some(Self { words: format!("{} {}: {}", component.kind, component.name, obstacle.words), ..obstacle })
    }
}

#[cfg(test)]
mod tests {
    use ObstacleKind::*;
    use serde_json::json;

    use super::*;
    use crate::model::pods::fixtures::{at, pod};

    const FULL: &str = r#"pods "a" is forbidden: exceeded quota: team, requested: pods=1, used: pods=2"#;
    const INSECURE: &str = r#"pods "a" is forbidden: violates PodSecurity "restricted:latest""#;

    #[test]
    fn a_refusal_says_whose_obstacle_it_is() {
        let cases = [
            (FULL, Some(ResourceQuota)),
            (
                r#"Internal error occurred: failed calling webhook "mpod.kb.io": Post "https://kueue-webhook""#,
                Some(Kueue),
            ),
            (r#"Internal error occurred: failed calling webhook "mesh.example.com""#, Some(Webhook)),
            (r#"secrets is forbidden: User "operator" cannot create resource "secrets""#, Some(Permission)),
            (r#"pods "a" is forbidden: failed quota: team: must specify cpu"#, Some(Refused)),
            (r#"admission webhook "policy" denied the request: exceeded quota"#, Some(Refused)),
            (INSECURE, Some(Refused)),
            (
                r#"pods "a" is forbidden: error looking up service account team/x: serviceaccount "x" not found"#,
                Some(Missing),
            ),
            ("etcdserver: request timed out", None),
        ];
        for (words, expected) in cases {
            assert_eq!(Obstacle::in_refusal(words).map(|obstacle| obstacle.kind), expected, "{words}");
        }
    }

    #[test]
    fn only_the_components_latest_refusal_in_this_attempt_counts() {
        let event = |uid, name, second, message| json!({"involvedObject": {"uid": uid, "name": name}, "reason": "FailedCreate", "message": message, "lastTimestamp": at(second)});
        let mut invalid = event("a", "a", 10, "headGroupSpec should have at least one container");
        invalid["reason"] = "InvalidRayClusterSpec".into();
        let cases = [
            (vec![event("a", "a", 10, FULL)], Some(ResourceQuota)),
            (vec![event("child", "a-5f6c", 10, FULL)], Some(ResourceQuota)),
            (vec![event("other", "ab", 10, FULL)], None),
            (vec![event("child", "a-5f6c", 9, FULL)], None),
            (vec![event("a", "a", 11, INSECURE), event("a", "a", 10, FULL)], Some(Refused)),
            (vec![invalid], Some(Refused)),
        ];
        for (events, expected) in cases {
            let found = Obstacle::in_events(&events, &Object::from(&*pod("a").read()), at(10));
            assert_eq!(found.map(|obstacle| obstacle.kind), expected, "{events:?}");
        }
    }
}
