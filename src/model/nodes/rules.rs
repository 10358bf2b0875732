//! All configured health rules, from Autopilot's labels, presets and the admin's own.

use std::collections::BTreeSet;

use super::{mark_labels, presets};
use crate::api::Strings;
use crate::config::node_rules::{CircuitBreaker, Effect, InjectAt, KeyMatch, Preset, Rule};
use crate::config::settings::Settings;
use crate::model::components::affinity::Exclusion;

#[derive(Clone, Debug)]
pub(crate) struct HealthRules {
    pub(crate) rules: Vec<Rule>,
    pub(crate) hold_period: chrono::TimeDelta,
    pub(crate) breaker: CircuitBreaker,
    pub(crate) watches_devices: bool,
    pub(crate) device_classes: Strings,
    /// Written into the stored spec.
    pub at_admission: Vec<Exclusion>,
    /// Added to every component as it is created.
    pub at_creation: Vec<Exclusion>,
}

impl HealthRules {
    pub fn new(settings: &Settings) -> Self {
        let (autopilot, health) = (&settings.autopilot, &settings.node_health);
        let of_autopilot = autopilot.resource_taints.iter().flat_map(|(resource, taints)| {
            taints.iter().map(|taint| Rule {
                label: Some(KeyMatch { key: taint.key.clone(), value: Some(taint.value.clone()) }),
                taint: None,
                condition: None,
                resource: Some(resource.clone()),
                effect: taint.effect,
            })
        });
        let of_presets = health.presets.iter().flat_map(|preset| presets::rules(*preset));
        let mut rules = Self {
            rules: of_autopilot.chain(of_presets).chain(health.rules.iter().cloned()).collect(),
            hold_period: health.hold_period.0,
            breaker: health.circuit_breaker.clone(),
            watches_devices: health.presets.contains(&Preset::DevicePlugin),
            device_classes: settings.device_classes.clone(),
            at_admission: Vec::new(),
            at_creation: Vec::new(),
        };
        if autopilot.inject_anti_affinities {
            let weight = autopilot.prefer_no_schedule_weight;
            let by_label = rules.rules.iter().filter_map(|rule| {
                let label = rule.label.as_ref()?;
                Some(exclusion(rule, label.key.clone(), label.value.iter().cloned().collect(), weight))
            });
            let by_label = merged(by_label);
            let by_mark = rules.rules.iter().filter(|rule| rules.needs_mark(rule)).map(|rule| {
                exclusion(
                    rule,
                    mark_labels::label_key(rule.resource.as_deref()),
                    mark_labels::values(rule.effect),
                    weight,
                )
            });
            rules.at_creation = merged(by_label.iter().cloned().chain(by_mark));
            if autopilot.inject_at == InjectAt::Admission {
                rules.at_admission = by_label;
            }
        }
        rules
    }

    /// Affinity sees only labels, and only those that are still there.
    pub(crate) fn needs_mark(&self, rule: &Rule) -> bool {
        rule.label.is_none() || (rule.effect == Effect::NoExecute && self.hold_period > chrono::TimeDelta::zero())
    }

    /// A pod is monitored if any health signal could ever concern its `resources`.
    pub fn monitors(&self, resources: &[String]) -> bool {
        let evicting = self.rules.iter().filter(|rule| rule.effect == Effect::NoExecute);
        let mut concerned = evicting.map(|rule| rule.resource.as_ref());
        concerned.any(|resource| resource.is_none_or(|resource| resources.contains(resource)))
            || (self.watches_devices && resources.iter().any(|resource| is_device(resource)))
    }
}

fn exclusion(rule: &Rule, key: String, values: Vec<String>, weight: i32) -> Exclusion {
    let weight = (rule.effect == Effect::PreferNoSchedule).then_some(weight);
    Exclusion { resource: rule.resource.clone(), key, values, weight }
}

/// One exclusion for each resource, key and strength.
fn merged(exclusions: impl Iterator<Item = Exclusion>) -> Vec<Exclusion> {
    let mut merged: Vec<Exclusion> = Vec::new();
    for next in exclusions {
        let alike = |other: &&mut Exclusion| {
            (&other.resource, &other.key, other.weight) == (&next.resource, &next.key, next.weight)
        };
        match merged.iter_mut().find(alike) {
            Some(other) if other.values.is_empty() || next.values.is_empty() => other.values.clear(),
            Some(other) => {
                let present: BTreeSet<String> = other.values.iter().cloned().collect();
                other.values.extend(next.values.into_iter().filter(|value| !present.contains(value)));
            }
            None => merged.push(next),
        }
    }
    merged
}

/// Extended resources, which device plugins offer, have a domain.
pub(crate) fn is_device(resource: &str) -> bool {
    resource.contains('/')
}
