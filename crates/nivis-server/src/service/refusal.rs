//! Why a request was not served.

use std::fmt;

use nivis::{Error, ErrorKind};

#[derive(Clone, Debug)]
pub(crate) enum Refusal {
    /// The token is missing or wrong.
    Unauthenticated,
    /// The caller's role is not enough, for the reason given.
    Forbidden(String),
    /// The request is about a lent window that is not, or no longer, the caller's to change.
    StaleGrant,
    /// The client's rate has only `left` IDs to give, and will have enough in `wait_s` seconds.
    OverRate {
        detail: Box<str>,
        left: u32,
        wait_s: u32,
    },
    Failed(Error),
}

/// What a refusal means to a client. Each protocol has a status for each class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Unauthenticated,
    Forbidden,
    InvalidInput,
    NotFound,
    /// The request disagrees with the store or the configuration.
    Conflict,
    Exhausted,
    /// The same request may succeed soon, here or on another node.
    TryAgain,
    /// The same request will succeed when the client's rate allows it.
    OverRate,
    /// An operator must mend something first.
    Broken,
}

impl Refusal {
    pub(crate) fn kind(&self) -> Option<ErrorKind> {
        match self {
            Self::Failed(error) => Some(error.kind()),
            _ => None,
        }
    }

    /// A stable name for problem objects and metrics.
    pub(crate) fn code(&self) -> &'static str {
        match self {
            Self::Unauthenticated => "unauthenticated",
            Self::Forbidden(_) => "forbidden",
            Self::StaleGrant => "stale_grant",
            Self::OverRate { .. } => "rate_limited",
            Self::Failed(error) => error.kind().code(),
        }
    }

    /// The seconds after which the same request may succeed, if time alone will help.
    pub(crate) fn retry_after(&self) -> Option<u32> {
        match self {
            Self::OverRate { wait_s, .. } => Some(*wait_s),
            _ => (self.class() == Class::TryAgain).then_some(1),
        }
    }

    pub(crate) fn class(&self) -> Class {
        let kind = match self {
            Self::Unauthenticated => return Class::Unauthenticated,
            Self::Forbidden(_) => return Class::Forbidden,
            Self::StaleGrant => return Class::Conflict,
            Self::OverRate { .. } => return Class::OverRate,
            Self::Failed(error) => error.kind(),
        };
        match kind {
            ErrorKind::InvalidInput => Class::InvalidInput,
            ErrorKind::NotFound => Class::NotFound,
            ErrorKind::Conflict | ErrorKind::Config => Class::Conflict,
            ErrorKind::Exhausted => Class::Exhausted,
            _ if kind.is_retryable() || kind == ErrorKind::Closed => Class::TryAgain,
            _ => Class::Broken,
        }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unauthenticated => f.write_str(
                "the token is missing or wrong; send it as \"Authorization: Bearer TOKEN\", or \
                 with AUTH over the Redis protocol",
            ),
            Self::Forbidden(reason) => f.write_str(reason),
            Self::StaleGrant => f.write_str(
                "this window is over or not this client's, or the request is older than one that \
                 has been served; stop issuing from the window, and borrow another",
            ),
            Self::OverRate { detail, .. } => f.write_str(detail),
            Self::Failed(error) => error.fmt(f),
        }
    }
}
