//! What a caller says about the IDs that it asks for.

use nivis_core::Date;

/// The particulars of one call, such as a key and a document's date.
///
/// ```
/// use nivis::Details;
///
/// let details = Details::new().key("UK").date("2026-03-31".parse::<nivis::Date>()?);
/// # Ok::<(), nivis::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
#[non_exhaustive]
pub struct Details<'a> {
    /// The key of a gene ID, an order number or a serial. Other kinds ignore it.
    pub key: Option<&'a str>,
    /// The date that a serial prints in place of today's. Other kinds refuse it.
    pub date: Option<Date>,
    /// The caller's own name for this call, of 1 to 255 bytes. A serial with a ledger gives the same
    /// number whenever it comes again. Other generators refuse it.
    pub request: Option<&'a str>,
    /// Who asks, for a ledger to record. Other generators ignore it.
    pub caller: Option<&'a str>,
}

impl<'a> Details<'a> {
    /// A call that gives none.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the key, or with `None` leaves it out.
    pub fn key(self, key: impl Into<Option<&'a str>>) -> Self {
        Self { key: key.into(), ..self }
    }

    /// Sets the date, or with `None` leaves it out.
    pub fn date(self, date: impl Into<Option<Date>>) -> Self {
        Self { date: date.into(), ..self }
    }

    /// Sets the request id, or with `None` leaves it out.
    pub fn request(self, request: impl Into<Option<&'a str>>) -> Self {
        Self { request: request.into(), ..self }
    }

    /// Sets the caller's name, or with `None` leaves it out.
    pub fn caller(self, caller: impl Into<Option<&'a str>>) -> Self {
        Self { caller: caller.into(), ..self }
    }
}
