//! From YAML text to a checked configuration.

use anyhow::{Result, anyhow, bail};
use serde_json::{Map, Value};

use super::file::Config;
use super::older_keys;

pub(crate) struct Parsed {
    pub config: Config,
    pub unknown_keys: Vec<String>,
}

/// An error starts with the path of the key at fault.
pub(crate) fn parse(text: &str) -> Result<Parsed> {
    let mut documents = crate::util::yaml::documents(text)?;
    if documents.len() > 1 {
        bail!("expected one YAML document, found {}", documents.len());
    }
    let mut document = documents.pop().unwrap_or_else(|| Map::new().into());
    drop_nulls(&mut document);
    older_keys::translate(&mut document);
    let withdrawn = older_keys::drop_withdrawn(&mut document);
    let mut parsed = decode(&document)?;
    parsed.unknown_keys.extend(withdrawn);
    parsed.config.appwrapper.validate().map_err(|problem| anyhow!("appwrapper.{problem}"))?;
    Ok(parsed)
}

/// The one entry of a ConfigMap, whatever its name.
pub(crate) fn parse_config_map(config_map: &Value) -> Result<Parsed> {
    let keys = |part: &str| Vec::from_iter(config_map[part].as_object().into_iter().flat_map(Map::keys));
    match (&keys("binaryData")[..], &keys("data")[..]) {
        ([key, ..], _) => bail!("{key} is under binaryData: save it as UTF-8 and put it under data"),
        ([], []) => parse(""),
        ([], [key]) => parse(crate::util::json::text(&config_map["data"][key])),
        ([], several) => bail!("expected one entry, found {several:?}"),
    }
}

/// A key with nothing after it keeps its default.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

fn decode(document: &Value) -> Result<Parsed> {
    let mut unknown_keys = Vec::new();
    // serde_ignored writes a step through an Option as `?`.
    let mut note = |key: serde_ignored::Path<'_>| unknown_keys.push(key.to_string().replace(".?", ""));
    let config = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(document, &mut note))
        .map_err(|error| anyhow!("{error}"))?;
    Ok(Parsed { config, unknown_keys })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn understood(text: &str) -> Value {
        let parsed = parse(text).unwrap();
        assert_eq!(parsed.unknown_keys, [""; 0]);
        serde_json::to_value(parsed.config).unwrap()
    }

    fn refusal(text: &str) -> String {
        parse(text).err().expect("the configuration is refused").to_string()
    }

    #[test]
    fn what_is_left_out_has_its_default() {
        let defaults = serde_json::to_value(Config::default()).unwrap();
        let written_out = serde_saphyr::to_string(&Config::default()).unwrap();
        for text in ["", "# nothing\n", "---\n", "appwrapper:\ncontrollerManager:\n  metrics:\n", &written_out] {
            assert_eq!(understood(text), defaults, "{text:?}");
        }
    }

    #[test]
    fn reads_what_go_releases_write_when_the_config_map_is_absent() {
        for text in [include_str!("testdata/written-by-v0.30.yaml"), include_str!("testdata/written-by-v1.2.yaml")] {
            let config = understood(text);
            assert_eq!(config["certManagement"]["namespace"], "batch-system");
            assert_eq!(config["appwrapper"]["faultTolerance"]["retryLimit"], 3);
        }
    }

    #[test]
    fn reads_the_keys_of_an_mlbatch_cluster() {
        let config = understood(include_str!("testdata/slack-queue.yaml"));
        assert_eq!(config["appwrapper"]["slackQueueName"], "slack");
        assert_eq!(config["controllerManager"]["metrics"]["bindAddress"], "127.0.0.1:8080");
    }

    #[test]
    fn untidy_text_reads_like_clean_text() {
        let clean = "appwrapper:\n  defaultQueueName: '2024'\ncontrollerManager:\n  health: {bindAddress: '0'}\n";
        let untidy = format!("\u{feff}{}", clean.replace('\'', "").replace('\n', "\r\n"));
        assert_eq!(understood(&untidy), understood(clean));
    }

    #[test]
    fn unknown_keys_are_named() {
        let parsed = parse("appwrapper: {faultTolerance: {retryLimt: 1}}\nwebhookEnabled: false").unwrap();
        assert_eq!(parsed.unknown_keys, ["appwrapper.faultTolerance.retryLimt", "webhookEnabled"]);
    }

    #[test]
    fn a_refusal_starts_with_the_key() {
        for (text, key) in [
            ("appwrapper: {faultTolerance: {resetPause: soon}}", "appwrapper.faultTolerance.resetPause"),
            ("appwrapper: {faultTolerance: {resetPause: 25h}}", "appwrapper.faultTolerance.resetPause"),
            ("controllerManager: {health: {bindAddress: 8081}}", "controllerManager.health.bindAddress"),
            ("webhooksEnabled: 3", "webhooksEnabled"),
        ] {
            assert!(refusal(text).starts_with(key), "{}", refusal(text));
        }
    }

    #[test]
    fn only_one_map_is_a_configuration() {
        assert!(refusal("just words").contains("a map of configuration keys"));
        assert!(refusal("webhooksEnabled: true\n---\nwebhooksEnabled: false").contains("one YAML document"));
    }
}
