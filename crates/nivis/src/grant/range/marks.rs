//! The mark that goes with each counter in use: a value that the counter has reached, and whether it
//! was found below that.
//!
//! A mark outlives its counter, so a counter that was deleted is not mistaken for a new one. In a
//! store that keeps no records, marks read as absent and are never written.

use nivis_core::range::Mark;
use nivis_core::{Result, record};

use crate::state::groups::MARKS;
use crate::store::{self, CounterKind, Guard, Store};

/// A counter's name, and its mark.
pub(crate) struct Marked {
    pub kind: CounterKind,
    pub name: String,
    pub mark: Mark,
}

pub(crate) fn read(store: &Store, kind: CounterKind, name: &str) -> Result<Option<Mark>> {
    read_guarded(store, kind, name).map(|(mark, _)| mark)
}

/// The mark, and a guard that holds until it changes.
pub(super) fn read_guarded(
    store: &Store,
    kind: CounterKind,
    name: &str,
) -> Result<(Option<Mark>, Guard)> {
    let text = store.with_records().map_or(Ok(None), |store| store.read(MARKS, &kind.key(name)))?;
    let mark = text.as_deref().map(record::decode).transpose()?;
    Ok((mark, guard(kind, name, text)))
}

/// Holds while the mark has this text, or with `None` while there is no mark.
pub(super) fn guard(kind: CounterKind, name: &str, text: Option<String>) -> Guard {
    Guard { group: MARKS, key: kind.key(name), text }
}

/// Marks a new counter in one write. Gives the mark's guard, unless another node was first.
pub(super) fn write_first(
    store: &Store,
    kind: CounterKind,
    name: &str,
    start: i64,
) -> Result<Option<Guard>> {
    let text = record::encode(&Mark::Raised { to: start });
    Ok(store.swap(MARKS, &kind.key(name), None, &text)?.then(|| guard(kind, name, Some(text))))
}

/// Hands every mark to `take`, a page at a time. One may come twice.
pub(crate) fn each_page(
    store: &Store,
    mut take: impl FnMut(Vec<Marked>) -> Result<()>,
) -> Result<()> {
    let Some(store) = store.with_records() else { return Ok(()) };
    let marked = |store::Record { key: found, text, .. }| {
        let name_of =
            |kind: CounterKind| Some((kind, found.strip_prefix(&kind.key(""))?.to_owned()));
        let (kind, name) = CounterKind::ALL.into_iter().find_map(name_of)?;
        Some(record::decode(&text).map(|mark| Marked { kind, name, mark }))
    };
    store::each_page(
        |cursor| store.record_page(MARKS, cursor),
        |page| take(page.into_iter().filter_map(marked).collect::<Result<_>>()?),
    )
}

/// Replaces a mark with what `change` makes of it, or leaves it if that is `None`.
pub(crate) fn update(
    store: &Store,
    kind: CounterKind,
    name: &str,
    change: impl Fn(Option<Mark>) -> Result<Option<Mark>> + Send + Sync + 'static,
) -> Result<()> {
    let Some(store) = store.with_records() else { return Ok(()) };
    let change = move |old: Option<&str>| {
        Ok(change(old.map(record::decode).transpose()?)?.as_ref().map(record::encode))
    };
    store.update(MARKS, &kind.key(name), change).map(drop)
}
