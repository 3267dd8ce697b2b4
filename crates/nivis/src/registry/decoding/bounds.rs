//! The IDs of a time range.

use nivis_core::Result;
use nivis_core::decode::Wide;
use nivis_core::layout::Layout;
use nivis_core::time::UnixMs;
use serde::Serialize;

/// The lowest and the highest ID of a time range. It serialises as `nivis bounds --json` prints it.
#[derive(Serialize)]
pub struct Bounds {
    /// The lowest ID.
    pub min: String,
    /// The highest ID.
    pub max: String,
    /// The layout or the kind of the IDs.
    pub layout: String,
    /// The first millisecond of the range, in RFC 3339.
    pub from: String,
    /// Its last millisecond.
    pub to: String,
    /// Whether nobody named the layout.
    pub assumed: bool,
}

impl Bounds {
    fn new(layout: String, ids: [impl ToString; 2], from: UnixMs, to: UnixMs) -> Self {
        let [min, max] = ids.map(|id| id.to_string());
        Self { min, max, layout, from: from.to_string(), to: to.to_string(), assumed: false }
    }

    pub(super) fn of_layout(layout: &Layout, from: UnixMs, to: UnixMs) -> Result<Self> {
        let (min, max) = layout.bounds(from, to)?.into_inner();
        Ok(Self::new(layout.name(), [min, max], from, to))
    }

    /// `None` unless `kind` is one of the wide IDs that begin with their time.
    pub(super) fn of_kind(kind: &str, from: UnixMs, to: UnixMs) -> Option<Self> {
        let ms = |time: UnixMs| u128::from(time.0.max(0).unsigned_abs());
        let seconds = |time| (ms(time) / 1000).min(u32::MAX.into());
        let ones = |bits: u32| (1u128 << bits) - 1;
        let (first, last) = (ms(from) << 80, ms(to) << 80);
        let version_7 = (7 << 76) | (2 << 62);
        let ids = match kind {
            "objectid" => [seconds(from) << 64, (seconds(to) << 64) | ones(64)].map(Wide::ObjectId),
            "ulid" => [first, last | ones(80)].map(Wide::Ulid),
            "uuid7" => {
                [first | version_7, last | version_7 | (ones(12) << 64) | ones(62)].map(Wide::Uuid)
            }
            _ => return None,
        };
        Some(Self::new(kind.to_owned(), ids, from, to))
    }
}
