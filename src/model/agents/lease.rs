//! An agent's side of the lease. Times are milliseconds on its own clock.

use serde::{Deserialize, Serialize};

use super::protocol::{BEAT, Fallback, LONG_LEASE, Millis, Reply, Report, SHORT_LEASE, Terms};

/// An operator that is merely being restarted costs the API server no request.
const ASK_API_AFTER: u64 = 20_000;
/// Time for a reply that is a little late.
const ASK_WITNESSES_AFTER: u64 = BEAT as u64 + 1_000;

/// What is serialized outlasts a restart of the container.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub(crate) struct Lease {
    terms: Option<Terms>,
    reaches_api: bool,
    closed: bool,
    /// When the last renewal was asked for.
    #[serde(skip)]
    renewed: Option<u64>,
    #[serde(skip)]
    vouched: Option<u64>,
    /// Terms are taken only once their fallback has answered, or an outage of the operator would freeze the job.
    #[serde(skip)]
    on_trial: Option<Terms>,
}

impl Lease {
    /// The agent before this one may have vouched until just now.
    pub fn after_restart(self, now: u64) -> Self {
        Self { renewed: None, vouched: Some(now), on_trial: None, ..self }
    }

    /// None if the program needs no lease.
    pub fn end(&self) -> Option<u64> {
        let length = match self.terms.as_ref()?.fallback {
            Fallback::Free => return None,
            Fallback::ApiServer => LONG_LEASE,
            Fallback::Witnesses(_) => SHORT_LEASE,
        };
        Some(self.renewed.map_or(0, |asked| asked + u64::from(length)))
    }

    pub fn may_run(&self, now: u64) -> bool {
        self.end().is_none_or(|end| now < end)
    }

    pub fn is_of_gang(&self) -> bool {
        matches!(self.terms, Some(Terms { fallback: Fallback::Witnesses(_), .. }))
    }

    pub fn report(&self, now: u64) -> Report {
        Report {
            epoch: self.terms.as_ref().map(|terms| terms.epoch),
            reaches_api: self.reaches_api,
            vouched: self.vouched.map(|at| age(at, now)),
            closed: self.closed,
            ..Report::default()
        }
    }

    /// Takes the operator's reply to the report that was made at `asked`.
    pub fn take_reply(&mut self, reply: &Reply, asked: u64) {
        self.renewed = self.renewed.max(reply.renewed.then_some(asked));
        self.closed |= reply.close;
        let Some(offer) = reply.offer.clone().filter(|offer| self.is_later(offer)) else { return };
        match offer.fallback {
            Fallback::Free => (self.terms, self.on_trial) = (Some(offer), None),
            Fallback::ApiServer if self.reaches_api => (self.terms, self.on_trial) = (Some(offer), None),
            Fallback::ApiServer => {
                // The witnesses that it had are gone, and the API server may never answer.
                self.terms = None;
                self.on_trial = Some(offer);
            }
            Fallback::Witnesses(_) => self.on_trial = Some(offer),
        }
    }

    /// The terms whose fallbacks should be asked now.
    pub fn to_ask(&self, now: u64) -> impl Iterator<Item = &Terms> {
        let is_due = move |terms: &&Terms| {
            let after = match terms.fallback {
                Fallback::Free => return false,
                Fallback::ApiServer => ASK_API_AFTER,
                Fallback::Witnesses(_) => ASK_WITNESSES_AFTER,
            };
            self.renewed.is_none_or(|asked| now >= asked + after)
        };
        self.terms.iter().filter(is_due).chain(&self.on_trial)
    }

    /// The fallback of these terms has said yes to what was asked at `asked`.
    pub fn take_answer(&mut self, terms: &Terms, asked: u64) {
        if let Some(tried) = self.on_trial.take_if(|on_trial| on_trial == terms) {
            self.reaches_api |= tried.fallback == Fallback::ApiServer;
            (self.terms, self.renewed) = (Some(tried), Some(asked));
        } else if self.terms.as_ref() == Some(terms) {
            self.renewed = self.renewed.max(Some(asked));
        }
    }

    /// For a restart in place. No peer of an earlier attempt may get an answer from then on.
    pub fn reopened(self) -> Self {
        Self { closed: false, ..self }
    }

    /// Returns whether it vouches for a peer that asks now.
    pub fn vouch(&mut self, now: u64) -> bool {
        self.vouched = self.vouched.max((!self.closed).then_some(now));
        !self.closed
    }

    fn is_later(&self, offer: &Terms) -> bool {
        self.terms.iter().all(|held| held.epoch < offer.epoch)
            && self.on_trial.iter().all(|tried| tried.epoch <= offer.epoch)
    }
}

pub(crate) fn age(of: u64, now: u64) -> Millis {
    now.saturating_sub(of).try_into().unwrap_or(Millis::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn terms(epoch: i64, fallback: Fallback) -> Terms {
        Terms { epoch, fallback }
    }

    fn offered(mut lease: Lease, offer: &Terms, asked: u64) -> Lease {
        lease.take_reply(&Reply { renewed: true, offer: Some(offer.clone()), ..Reply::default() }, asked);
        lease
    }

    fn holding(offer: &Terms, asked: u64) -> Lease {
        let mut lease = offered(Lease::default(), offer, asked);
        lease.take_answer(offer, asked);
        lease
    }

    #[test]
    fn a_lease_binds_once_its_fallback_has_answered_and_runs_from_the_asking() {
        let (gang, lone) = (terms(1, Fallback::Witnesses(Vec::new())), terms(0, Fallback::ApiServer));
        let restarted =
            |lease: &Lease| serde_json::from_value::<Lease>(serde_json::json!(lease)).unwrap().after_restart(9);
        let mut switched = offered(holding(&lone, 0), &gang, 10);
        switched.take_answer(&gang, 20);
        switched.take_answer(&lone, 5_000);
        let cases = [
            ("never heard", Lease::default(), None),
            ("witnesses that never answer", offered(Lease::default(), &gang, 5), None),
            ("a rank", holding(&gang, 5), Some(7_005)),
            ("a lone pod", holding(&lone, 5), Some(180_005)),
            ("a late answer under the earlier terms", switched, Some(7_020)),
            ("an offer from a leader that lags", offered(holding(&gang, 5), &lone, 6), Some(7_006)),
            ("the witnesses are gone", offered(holding(&gang, 5), &terms(2, Fallback::ApiServer), 6), None),
            ("a container that was started again", restarted(&holding(&gang, 5)), Some(0)),
        ];
        for (case, lease, end) in cases {
            assert_eq!(lease.end(), end, "{case}");
        }
    }
}
