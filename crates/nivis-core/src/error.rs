//! The one error type.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for callers that choose what to do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The configuration is wrong.
    Config,
    /// An argument is wrong: a key, a count, an ID to decode.
    InvalidInput,
    /// No generator or counter has that name.
    NotFound,
    /// The request contradicts the store: a changed definition, a counter that exists or fell.
    Conflict,
    /// The layout, counter or period has no IDs left.
    Exhausted,
    /// Every allowed worker id is held by another process.
    NoWorker,
    /// The clock cannot be trusted.
    Clock,
    /// The store did not answer, or cannot take writes at the moment.
    Unavailable,
    /// The store is unusable until someone mends it: corrupt, too new, lossy, or closed to us.
    Store,
    /// The deadline passed while waiting.
    Timeout,
    /// Too many callers are already waiting.
    Overloaded,
    /// The generator was closed, or belongs to the parent of this forked process.
    Closed,
}

impl ErrorKind {
    /// A stable name for logs, metrics and wire formats.
    pub fn code(self) -> &'static str {
        match self {
            Self::Config => "config",
            Self::InvalidInput => "invalid_input",
            Self::NotFound => "not_found",
            Self::Conflict => "conflict",
            Self::Exhausted => "exhausted",
            Self::NoWorker => "no_worker",
            Self::Clock => "clock",
            Self::Unavailable => "unavailable",
            Self::Store => "store",
            Self::Timeout => "timeout",
            Self::Overloaded => "overloaded",
            Self::Closed => "closed",
        }
    }

    /// Whether the same call may succeed later with nobody's help.
    pub fn is_retryable(self) -> bool {
        matches!(
            self,
            Self::NoWorker | Self::Clock | Self::Unavailable | Self::Timeout | Self::Overloaded
        )
    }
}

/// A failure, with a [kind](ErrorKind) and a message that gives the value, the limit and the remedy.
///
/// The message is complete by itself. If the failure began in a driver or in the operating system,
/// [`source`](std::error::Error::source) gives that error too. Two errors are equal if their kinds
/// and messages are.
#[derive(Clone)]
pub struct Error(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    cause: Option<Arc<Cause>>,
}

/// A cause is only ever read, so a panic cannot leave it half changed.
type Cause = AssertUnwindSafe<Box<dyn std::error::Error + Send + Sync>>;

impl Error {
    /// Makes an error.
    #[cold]
    #[doc(hidden)]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Details { kind, message: message.into(), cause: None }))
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The same error, with the one from outside nivis that led to it.
    #[must_use]
    #[doc(hidden)]
    pub fn caused_by(mut self, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Arc::make_mut(&mut self.0).cause = Some(Arc::new(AssertUnwindSafe(cause.into())));
        self
    }

    /// The same error, its message led by where it happened.
    #[must_use]
    #[doc(hidden)]
    pub fn context(&self, place: impl fmt::Display) -> Self {
        let (message, cause) = (format!("{place}: {self}"), self.0.cause.clone());
        Self(Arc::new(Details { kind: self.kind(), message, cause }))
    }
}

impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        self.kind() == other.kind() && self.0.message == other.0.message
    }
}

impl Eq for Error {}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&*self.0.cause.as_ref()?.0)
    }
}

/// Makes an [`Error`] from a kind and a format string: `error!(Config, "step {step} is …")`.
#[doc(hidden)]
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($message)+))
    };
}

/// Returns early with [`error!`].
#[doc(hidden)]
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => {
        return Err($crate::error!($($error)+))
    };
}

/// The known word closest to a mistyped one, if any is close.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let scored = known.into_iter().map(|k| (strsim::jaro_winkler(&word, k), k));
    let (score, best) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (score > 0.7).then_some(best)
}
