//! When to renew, and in which order: a new CA is trusted everywhere before anything that it signed is served.

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};

use super::credentials::{Credentials, Names};

const RENEW_BEFORE: TimeDelta = TimeDelta::days(90);

pub(super) enum Step {
    Keep,
    /// Store these now.
    Store(Credentials),
    /// Store these once every API server has had time to learn of the stored CAs.
    StoreOnceTrusted(Credentials),
}

pub(super) fn next_step(stored: &Credentials, names: &Names, now: DateTime<Utc>) -> Result<Step> {
    if stored.verify(names, now).is_err() {
        // Nothing works at present, so there is nothing to keep working.
        return Ok(Step::Store(stored.with_new_authority(names, now)?.with_new_certificate(names, now)?));
    }
    let lasts = |credentials: &Credentials| credentials.verify(names, now + RENEW_BEFORE).is_ok();
    if lasts(stored) {
        return Ok(Step::Keep);
    }
    Ok(match stored.with_new_certificate(names, now) {
        Ok(renewed) if lasts(&renewed) => Step::StoreOnceTrusted(renewed),
        // The CA is ending too, or has a key that we cannot sign with, as the Go operator's has.
        _ => Step::Store(stored.with_new_authority(names, now)?),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::file::CertManagement;

    fn names(namespace: &str) -> Names {
        Names::new(&CertManagement::default(), namespace)
    }

    fn stored_now(stored: &Credentials, names: &Names, now: DateTime<Utc>) -> Credentials {
        match next_step(stored, names, now).unwrap() {
            Step::Store(next) => next,
            _ => panic!("expected a write at once"),
        }
    }

    #[test]
    fn three_years_of_renewals_never_serve_what_the_previous_bundle_distrusts() {
        let (names, start) = (names("home"), Utc::now());
        let mut stored = stored_now(&Credentials::default(), &names, start);
        let mut renewals = 0;
        for now in (0..156).map(|week| start + TimeDelta::weeks(week)) {
            let next = match next_step(&stored, &names, now).unwrap() {
                Step::Keep => continue,
                Step::Store(next) | Step::StoreOnceTrusted(next) => next,
            };
            // The API server and each replica learn of a write at different times.
            Credentials { authorities: stored.authorities.clone(), ..next.clone() }.verify(&names, now).unwrap();
            Credentials { authorities: next.authorities.clone(), ..stored.clone() }.verify(&names, now).unwrap();
            assert!(next.authorities.matches("BEGIN").count() <= 2, "expired CAs pile up");
            renewals += usize::from(next.certificate != stored.certificate);
            stored = next;
        }
        assert_eq!(renewals, 3);
    }

    #[test]
    fn unusable_credentials_are_replaced_at_once() {
        let (home, now) = (names("home"), Utc::now());
        let issue = |names: &Names, time| stored_now(&Credentials::default(), names, time);
        let good = issue(&home, now);
        for broken in [
            issue(&names("elsewhere"), now),
            issue(&home, now - TimeDelta::days(400)),
            Credentials { key: issue(&home, now).key, ..good.clone() },
            Credentials { authorities: "garbage".into(), ..good },
        ] {
            stored_now(&broken, &home, now).verify(&home, now).unwrap();
        }
    }
}
