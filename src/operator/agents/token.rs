//! Which pod a service account token is bound to, checked against the API server's public keys with no request.

use std::sync::Mutex;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::signature::{self, RsaPublicKeyComponents, UnparsedPublicKey};
use serde_json::Value;
use tokio::time::Instant;
use tracing::warn;

use crate::api::Time;
use crate::client::requests::Cluster;
use crate::model::agents::protocol::AUDIENCE;
use crate::util::json::{items, text};
use crate::util::lock;

/// Anybody can name a key that does not exist.
const READS_APART: Duration = Duration::from_secs(10);
/// A key that has been taken out of use is trusted for no longer than this.
const KEYS_LAST: Duration = Duration::from_mins(10);

#[derive(Default)]
pub(super) struct Keys(Mutex<(Value, Option<Instant>)>);

impl Keys {
    /// The UID of the pod. Only one caller at a time waits for the keys to be read, so a bad token delays nobody else.
    pub async fn pod_of(&self, token: &str, cluster: &Cluster, now: Time) -> Option<String> {
        {
            let (keys, read_at) = &mut *lock(&self.0);
            let known = pod_of(token, keys, now);
            if read_at.is_some_and(|at| at.elapsed() < if known.is_some() { KEYS_LAST } else { READS_APART }) {
                return known;
            }
            *read_at = Some(Instant::now());
        }
        match cluster.read_path("/openid/v1/jwks").await {
            Ok(read) => lock(&self.0).0 = serde_json::from_str(&read).unwrap_or_default(),
            Err(error) => warn!("cannot read the keys that sign the agents' tokens: {error}"),
        }
        pod_of(token, &lock(&self.0).0, now)
    }
}

fn pod_of(token: &str, keys: &Value, now: Time) -> Option<String> {
    let bytes = |text: &str| URL_SAFE_NO_PAD.decode(text).ok();
    let json = |part: &str| serde_json::from_slice::<Value>(&bytes(part)?).ok();
    let (signed, signature) = token.trim().rsplit_once('.')?;
    let ((header, claims), signature) = (signed.split_once('.')?, bytes(signature)?);
    let header = json(header)?;
    let key = items(&keys["keys"]).iter().find(|key| key["kid"] == header["kid"])?;
    let part = |name: &str| bytes(text(&key[name]));
    let curve = match text(&key["alg"]) {
        "RS256" => None,
        "ES256" => Some(&signature::ECDSA_P256_SHA256_FIXED),
        "ES384" => Some(&signature::ECDSA_P384_SHA384_FIXED),
        _ => return None,
    };
    let verified = match curve {
        Some(curve) => UnparsedPublicKey::new(curve, [vec![4], part("x")?, part("y")?].concat())
            .verify(signed.as_bytes(), &signature),
        None => RsaPublicKeyComponents { n: part("n")?, e: part("e")? }.verify(
            &signature::RSA_PKCS1_2048_8192_SHA256,
            signed.as_bytes(),
            &signature,
        ),
    };
    let claims = verified.ok().and_then(|()| json(claims))?;
    let is_valid = items(&claims["aud"]).contains(&AUDIENCE.into()) && claims["exp"].as_i64()? > now.timestamp();
    claims["kubernetes.io"]["pod"]["uid"].as_str().filter(|_| is_valid).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use ring::rand::SystemRandom;
    use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
    use serde_json::json;

    use super::*;
    use crate::model::pods::fixtures::at;

    #[test]
    fn only_a_current_token_for_our_audience_and_a_pod_names_that_pod() {
        let (random, encode) = (SystemRandom::new(), |bytes: &[u8]| URL_SAFE_NO_PAD.encode(bytes));
        let [own, foreign] = [(); 2].map(|()| {
            let stored = EcdsaKeyPair::generate_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &random).unwrap();
            EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, stored.as_ref(), &random).unwrap()
        });
        let point = own.public_key().as_ref();
        let keys =
            json!({"keys": [{"kid": "k", "alg": "ES256", "x": encode(&point[1..33]), "y": encode(&point[33..])}]});
        let token = |key: &EcdsaKeyPair, patch: Value| {
            let mut claims =
                json!({"aud": [AUDIENCE], "exp": at(9).timestamp(), "kubernetes.io": {"pod": {"uid": "p"}}});
            json_patch::merge(&mut claims, &patch);
            let signed = format!("{}.{}", encode(br#"{"kid":"k"}"#), encode(claims.to_string().as_bytes()));
            format!("{signed}.{}", encode(key.sign(&random, signed.as_bytes()).unwrap().as_ref()))
        };
        let good = token(&own, json!({}));
        assert_eq!(pod_of(&format!("{good}\n"), &keys, at(0)).as_deref(), Some("p"));
        let bad = [
            token(&foreign, json!({})),
            token(&own, json!({"aud": ["https://kubernetes.default.svc"]})),
            token(&own, json!({"exp": at(0).timestamp()})),
            token(&own, json!({"kubernetes.io": {"pod": null}})),
            format!("{}.", good.rsplit_once('.').unwrap().0),
            "..".into(),
            String::new(),
        ];
        bad.iter().for_each(|token| assert_eq!(pod_of(token, &keys, at(0)), None, "{token}"));
    }
}
