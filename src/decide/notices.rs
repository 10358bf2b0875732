//! What a receiver is told, and in what form.

use serde_json::{Value, json};

use crate::api::Time;
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::Key;
use crate::api::names::{API_VERSION, PLURAL, USER_LABEL};
use crate::api::record::{Outcome, Record};
use crate::api::status::{Phase, SILENT, Status};
use crate::config::namespaces::Format;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Notice {
    /// A notice that is sent again has the same.
    pub id: String,
    pub time: Time,
    appwrapper: Key,
    /// The end of the CloudEvent's type.
    kind: &'static str,
    user: String,
    /// The words complete a sentence that starts with the AppWrapper's name.
    words: String,
    details: Value,
}

impl Notice {
    pub fn of_end(namespace: &str, record: &Record) -> Self {
        let cause = record.failures.last().map(|last| format!(": {last}")).unwrap_or_default();
        let (kind, words) = match record.outcome {
            Outcome::Succeeded => ("succeeded", "has succeeded".into()),
            Outcome::Failed => ("failed", format!("has failed ({}){cause}", record.reason)),
            Outcome::Deleted => ("deleted", "was deleted before it had ended".into()),
        };
        let (appwrapper, user) = (Key::new(namespace, &record.name), record.user.clone());
        Self { id: record.id(), time: record.ended_at, appwrapper, kind, user, words, details: json!(record) }
    }

    /// For a status that has replaced the AppWrapper's.
    pub fn of_change(before: &AppWrapper, after: &Status) -> Option<Self> {
        let (metadata, silent_since) = (&before.metadata, after.attempt.silent_since);
        let (kind, time, words, details) = match (after.failures.last(), silent_since) {
            (Some(last), _) if after.phase == Phase::Resetting && before.status.phase != Phase::Resetting => {
                ("reset", last.time, format!("is reset ({}): {last}", last.reason), json!(last))
            }
            (_, Some(since)) if before.status.attempt.silent_since.is_none() => {
                ("silent", since, format!("may hang. {}", after.conditions.message(SILENT)), Value::Null)
            }
            _ => return None,
        };
        let id = format!("{}-{}-{kind}-{}", metadata.uid, after.attempt.number, time.timestamp());
        let user = metadata.label(USER_LABEL).unwrap_or_default().into();
        Some(Self { id, time, appwrapper: metadata.key(), kind, user, words, details })
    }

    /// The content type and the body.
    pub fn render(&self, format: Format) -> (&'static str, Value) {
        let Self { id, time, appwrapper, kind, user, words, details } = self;
        let (namespace, name, message) = (appwrapper.namespace(), appwrapper.name(), format!("{appwrapper} {words}"));
        match format {
            Format::CloudEvents => {
                let event = json!({
                    "specversion": "1.0",
                    "id": id,
                    "time": time,
                    "type": format!("dev.codeflare.workload.appwrapper.{kind}"),
                    "source": format!("/apis/{API_VERSION}/namespaces/{namespace}/{PLURAL}/{name}"),
                    "data": {"namespace": namespace, "name": name, "user": user, "message": message, "details": details},
                });
                ("application/cloudevents+json", event)
            }
            // A tenant's words must not mention a channel, or hide a link behind other words.
            Format::Slack => {
                let text =
                    format!("{message} [{user}, {id}]").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
                ("application/json", json!({"text": text, "mrkdwn": false, "unfurl_links": false}))
            }
        }
    }
}

#[test]
fn a_tenants_words_stay_text_in_slack() {
    let failure = crate::api::status::Failure { message: "<!channel> & <http://a|b>".into(), ..Default::default() };
    let record = Record { name: "aw".into(), outcome: Outcome::Failed, failures: vec![failure], ..Record::default() };
    let (_, body) = Notice::of_end("team", &record).render(Format::Slack);
    assert!(
        body["text"]
            .as_str()
            .unwrap()
            .starts_with("team/aw has failed (): &lt;!channel&gt; &amp; &lt;http://a|b&gt; [")
    );
}

#[test]
fn a_silence_is_told_once() {
    let mut appwrapper = AppWrapper::default();
    let mut silent = Status { phase: Phase::Running, ..Status::default() };
    silent.attempt.silent_since = Some(Time::UNIX_EPOCH);
    assert_eq!(Notice::of_change(&appwrapper, &silent).map(|notice| notice.kind), Some("silent"));
    appwrapper.status = silent.clone();
    assert_eq!(Notice::of_change(&appwrapper, &silent), None);
}
