//! An AppWrapper's policy, within what its namespace is granted.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};

use super::namespaces::NamespacePolicy;
use super::policy::Policy;
use super::settings::{FaultTolerance, Settings};
use crate::api::Strings;
use crate::api::duration::GoDuration;

fn selects(selector: &LabelSelector, labels: &Strings) -> bool {
    Selector::try_from(selector.clone()).is_ok_and(|selector| selector.matches(labels))
}

impl Settings {
    /// For an AppWrapper with these annotations, in a namespace with these labels.
    pub fn policy(&self, annotations: &Strings, namespace: &Strings) -> Policy {
        let mut policy = match self.policies.iter().find(|it| selects(&it.namespace_selector, namespace)) {
            Some(granted) => granted.policy(&self.fault_tolerance, annotations),
            None => Policy::new(&self.fault_tolerance, annotations),
        };
        let mut open = self.receivers.iter().filter(|it| selects(&it.namespace_selector, namespace));
        policy.notify.take_if(|name| !open.any(|receiver| receiver.name == *name));
        policy
    }
}

impl NamespacePolicy {
    fn policy(&self, cluster: &FaultTolerance, annotations: &Strings) -> Policy {
        let Self { defaults, maxima, .. } = self;
        let own = FaultTolerance {
            time_limit: defaults.time_limit.unwrap_or(cluster.time_limit),
            retry_limit: defaults.retry_limit.unwrap_or(cluster.retry_limit),
            disruption_limit: defaults.disruption_limit.unwrap_or(cluster.disruption_limit),
            reset_pause: defaults.retry_pause.unwrap_or(cluster.reset_pause),
            deletion_on_failure_grace_period: defaults.hold.unwrap_or(cluster.deletion_on_failure_grace_period),
            ..cluster.clone()
        };
        let (mut policy, usual) = (Policy::new(&own, annotations), Policy::new(&own, &Strings::new()));
        (policy.termination_grace, policy.maxima) = (defaults.termination_grace, *maxima);

        policy.time_limit = policy.time_limit.into_iter().chain(maxima.time_limit.map(|most| most.0)).min();
        for (limit, most) in
            [(&mut policy.retry_limit, maxima.retry_limit), (&mut policy.disruption_limit, maxima.disruption_limit)]
        {
            *limit = most.map_or(*limit, |most| (*limit).min(most.into()));
        }
        // Charges that lapse sooner would buy more retries.
        if maxima.retry_limit.or(maxima.disruption_limit).is_some() {
            policy.retry_window = policy.retry_window.zip(usual.retry_window).map(|(own, usual)| own.max(usual));
        }
        if let Some(GoDuration(most)) = maxima.retry_pause {
            (policy.retry_pause, policy.longest_pause) = (policy.retry_pause.min(most), policy.longest_pause.min(most));
        }
        if let Some(GoDuration(most)) = maxima.hold {
            policy.deletion_on_failure_grace = policy.deletion_on_failure_grace.min(most);
            for (grace, usual) in [
                (&mut policy.admission_grace, usual.admission_grace),
                (&mut policy.warmup_grace, usual.warmup_grace),
                (&mut policy.failure_grace, usual.failure_grace),
                (&mut policy.node_flag_grace, usual.node_flag_grace),
                (&mut policy.completion_grace, usual.completion_grace),
                (&mut policy.forceful_deletion_grace, usual.forceful_deletion_grace),
                (&mut policy.dead_node_deletion_grace, usual.dead_node_deletion_grace),
            ] {
                *grace = (*grace).min(usual + most);
            }
        }
        policy.restart_grace =
            maxima.termination_grace.map_or(policy.restart_grace, |most| policy.restart_grace.min(most.0));
        policy
    }
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;

    use super::*;
    use crate::api::names::ANNOTATION_PREFIX;
    use crate::api::status::Status;

    fn policy(team: &str, settings: &[(&str, &str)]) -> Policy {
        let config = "appwrapper:
  receivers: [{name: chat, format: slack, namespaceSelector: {matchLabels: {team: a}}}]
  policies:
  - namespaceSelector: {matchLabels: {team: a}}
    defaults: {retryLimit: 1, timeLimit: 1h}
    maxima: {timeLimit: 2h, retryLimit: 5, retryPause: 10m, hold: 1h}
  - maxima: {timeLimit: 9h}";
        let annotations = settings.iter().map(|(name, value)| (format!("{ANNOTATION_PREFIX}{name}"), (*value).into()));
        let parsed = crate::config::parse::parse(config).unwrap();
        assert_eq!(parsed.unknown_keys, [""; 0]);
        parsed.config.appwrapper.policy(&annotations.collect(), &[("team".into(), team.into())].into())
    }

    #[test]
    fn the_first_policy_that_selects_a_namespace_gives_its_time_limit() {
        let cases =
            [("a", None, 60), ("a", Some("90m"), 90), ("a", Some("3h"), 120), ("a", Some("0s"), 120), ("b", None, 540)];
        for (team, asked, minutes) in cases {
            let settings = Vec::from_iter(asked.map(|asked| ("timeLimitDuration", asked)));
            assert_eq!(policy(team, &settings).time_limit, Some(TimeDelta::minutes(minutes)), "{team} {asked:?}");
        }
    }

    #[test]
    fn no_other_annotation_gets_round_a_maximum() {
        let greedy = [
            ("retryLimit", "100000"),
            ("retryWindowDuration", "1s"),
            ("retryPausePeriodDuration", "5m"),
            ("retryPauseGrowthFactor", "100"),
            ("deletionOnFailureGracePeriodDuration", "24h"),
            ("failureGracePeriodDuration", "24h"),
            ("nodeFlagGracePeriodDuration", "24h"),
        ];
        let got = policy("a", &greedy);
        let pause = got.pause_after(&Status { resetting_count: 3, ..Status::default() });
        let periods = [got.retry_window.unwrap(), pause, got.deletion_on_failure_grace, got.failure_grace];
        assert_eq!((got.retry_limit, periods.map(|it| it.num_minutes())), (5, [24 * 60, 10, 60, 61]));
        assert_eq!(got.node_flag_grace.num_minutes(), 60);
        assert_eq!((policy("a", &[]).retry_limit, policy("b", &greedy).retry_limit), (1, 100_000));
    }

    #[test]
    fn only_a_receiver_that_is_open_to_the_namespace_is_notified() {
        for (team, name, is_notified) in [("a", "chat", true), ("b", "chat", false), ("a", "http://a.example", false)] {
            assert_eq!(policy(team, &[("notify", name)]).notify.is_some(), is_notified, "{team} {name}");
        }
    }
}
