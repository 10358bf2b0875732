//! What keeps a component or a pod from being created, and is not the job's fault.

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
}

impl Obstacle {
    /// From the API server's refusal of a create, which has no code of its own for any of these.
    pub fn in_refusal(words: &str) -> Option<Self> {
        let kind = match words.contains("failed calling webhook") {
            _ if words.contains("denied the request") => return None,
            true if words.contains("kueue") => ObstacleKind::Kueue,
            true => ObstacleKind::Webhook,
            false if words.contains("exceeded quota") => ObstacleKind::ResourceQuota,
            false if words.contains("cannot create resource") => ObstacleKind::Permission,
            false => return None,
        };
        Some(Self { kind, words: one_line(words, 600) })
    }

    /// From the last time that a controller failed to create something for `component` or for a child of it. Tenants
    /// can write events, so this may only put a deadline off, and not for ever.
    pub fn in_events(events: &[Value], component: &Object, since: Time) -> Option<Self> {
        let child = format!("{}-", component.name);
        let is_its = |about: &Value| about["uid"] == component.uid || text(&about["name"]).starts_with(&child);
        let time = |event: &Value| text(&event["lastTimestamp"]).parse::<Time>().ok();
        let refusals = events.iter().filter(|event| {
            is_its(&event["involvedObject"]) && text(&event["reason"]).contains("Creat") && time(event) >= Some(since)
        });
        let obstacle = Self::in_refusal(text(&refusals.max_by_key(|event| time(event))?["message"]))?;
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
    fn a_refusal_is_an_obstacle_only_if_the_job_could_not_mend_it() {
        let cases = [
            (FULL, Some(ResourceQuota)),
            (
                r#"Internal error occurred: failed calling webhook "mpod.kb.io": Post "https://kueue-webhook""#,
                Some(Kueue),
            ),
            (r#"Internal error occurred: failed calling webhook "mesh.example.com""#, Some(Webhook)),
            (r#"secrets is forbidden: User "operator" cannot create resource "secrets""#, Some(Permission)),
            (r#"pods "a" is forbidden: failed quota: team: must specify cpu"#, None),
            (r#"admission webhook "policy" denied the request: exceeded quota"#, None),
            (INSECURE, None),
        ];
        for (words, expected) in cases {
            assert_eq!(Obstacle::in_refusal(words).map(|obstacle| obstacle.kind), expected, "{words}");
        }
    }

    #[test]
    fn only_the_components_latest_refusal_in_this_attempt_counts() {
        let event = |uid, name, second, message| json!({"involvedObject": {"uid": uid, "name": name}, "reason": "FailedCreate", "message": message, "lastTimestamp": at(second)});
        let cases = [
            (vec![event("a", "a", 10, FULL)], true),
            (vec![event("child", "a-5f6c", 10, FULL)], true),
            (vec![event("other", "ab", 10, FULL)], false),
            (vec![event("child", "a-5f6c", 9, FULL)], false),
            (vec![event("a", "a", 11, INSECURE), event("a", "a", 10, FULL)], false),
        ];
        for (events, expected) in cases {
            let found = Obstacle::in_events(&events, &Object::from(&*pod("a").read()), at(10));
            assert_eq!(found.is_some(), expected, "{events:?}");
        }
    }
}
