//! How a request to the API server can fail.

use std::time::Duration;

pub(crate) type Result<T, E = ApiError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ApiError {
    #[error("{message}")]
    Refused { refusal: Refusal, message: String, retry_after: Duration },
    /// The request may have taken effect all the same.
    #[error("{0}")]
    Unanswered(String),
    #[error("this replica does not lead")]
    NotLeading,
    #[error("the cluster has no such kind in {0}; is its CRD installed?")]
    NoSuchKind(String),
    #[error("its kind is cluster-scoped")]
    ClusterScoped,
    #[error("cannot read the API server's answer: {0}")]
    Decode(#[from] serde_json::Error),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Refusal {
    BadRequest,
    Forbidden,
    NotFound,
    AlreadyExists,
    Conflict,
    TooLarge,
    Invalid,
    TooManyRequests,
    /// The API server's own trouble, or that of a webhook.
    ServerError,
    Other,
}

impl ApiError {
    pub fn refusal(&self) -> Option<Refusal> {
        if let Self::Refused { refusal, .. } = self { Some(*refusal) } else { None }
    }

    pub fn is(&self, refusal: Refusal) -> bool {
        self.refusal() == Some(refusal)
    }

    /// Somebody else changed, made or deleted the object first.
    pub fn lost_race(&self) -> bool {
        matches!(self.refusal(), Some(Refusal::NotFound | Refusal::AlreadyExists | Refusal::Conflict))
    }

    /// The API server itself is in trouble, provided that no webhook has a say in the request.
    pub fn suggests_outage(&self) -> bool {
        matches!(self, Self::Unanswered(_)) || self.is(Refusal::ServerError)
    }

    /// How long the API server asked to be left alone.
    pub fn retry_after(&self) -> Duration {
        if let Self::Refused { retry_after, .. } = self { *retry_after } else { Duration::ZERO }
    }
}

/// Turns "not found" into None.
pub(crate) fn found<T>(answer: Result<T>) -> Result<Option<T>> {
    match answer {
        Err(error) if error.is(Refusal::NotFound) => Ok(None),
        answer => answer.map(Some),
    }
}

/// Why a template or an admission cannot be run.
#[derive(Debug, PartialEq)]
pub(crate) enum Unusable {
    /// Until an admin mends it.
    ForNow(String),
    ForGood(String),
}

impl From<String> for Unusable {
    fn from(problem: String) -> Self {
        Self::ForGood(problem)
    }
}
