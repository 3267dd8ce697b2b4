//! Counters for a backend that has only records.
//!
//! A counter is the record `{"next":1001,"step":1000}`, in the group `segment` or `serial`.

use std::ops::Range;
use std::sync::Arc;

use nivis_core::{Result, error};
use serde::{Deserialize, Serialize};

use super::counters::{SAFE_VALUE, exhausted};
use super::{CounterKind, CounterRow, Counters, Guard, Page, Record, Records};

pub(super) struct OverRecords<R>(pub R);

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Body {
    next: i64,
    step: i64,
}

impl Body {
    fn parse(name: &str, text: &str) -> Result<Self> {
        serde_json::from_str(text).map_err(|cause| {
            let like = Self { next: 1001, step: 1000 }.text();
            error!(
                Store,
                "counter {name:?} is damaged ({cause}); set it to text like {like}, \
                 where `next` is above {SAFE_VALUE}"
            )
            .caused_by(cause)
        })
    }

    fn text(self) -> String {
        serde_json::to_string(&self).expect("two numbers")
    }
}

fn row(record: Record) -> Result<CounterRow> {
    let Body { next, step } = Body::parse(&record.key, &record.text)?;
    Ok(CounterRow { name: record.key, next, step, updated: record.written })
}

impl<R: Records> OverRecords<R> {
    /// Writes what `change` makes of a counter, if anything, and returns the counter as it was.
    fn update(
        &self,
        kind: CounterKind,
        name: &str,
        guards: &[Guard],
        change: impl Fn(Option<Body>) -> Option<Body> + Send + Sync + 'static,
    ) -> Result<Option<Body>> {
        let parse = |name: &str, text: Option<&str>| text.map(|t| Body::parse(name, t)).transpose();
        let key = name.to_owned();
        let change = move |text: Option<&str>| Ok(change(parse(&key, text)?).map(Body::text));
        parse(name, self.0.update(kind.as_str(), name, guards, Arc::new(change))?.as_deref())
    }
}

impl<R: Records> Counters for OverRecords<R> {
    fn advance(
        &self,
        kind: CounterKind,
        name: &str,
        by: i64,
        guards: &[Guard],
    ) -> Result<Option<Range<i64>>> {
        let add = move |old: Body| Some(Body { next: old.next.checked_add(by)?, ..old });
        let Some(old) = self.update(kind, name, guards, move |old| add(old?))? else {
            return Ok(None);
        };
        Ok(Some(old.next..add(old).ok_or_else(|| exhausted(name, by))?.next))
    }

    fn create(&self, kind: CounterKind, name: &str, next: i64, step: i64) -> Result<bool> {
        let create = move |old: Option<Body>| old.is_none().then_some(Body { next, step });
        Ok(self.update(kind, name, &[], create)?.is_none())
    }

    fn raise(&self, kind: CounterKind, name: &str, next: i64) -> Result<bool> {
        let raise = move |old: Body| (old.next < next).then_some(Body { next, ..old });
        Ok(self.update(kind, name, &[], move |old| raise(old?))?.is_some())
    }

    fn set_step(&self, kind: CounterKind, name: &str, step: i64) -> Result<bool> {
        Ok(self.update(kind, name, &[], move |old| Some(Body { step, ..old? }))?.is_some())
    }

    fn delete(&self, kind: CounterKind, name: &str, expected: i64) -> Result<bool> {
        match self.0.read(kind.as_str(), name)? {
            Some(Record { text, .. }) if Body::parse(name, &text)?.next == expected => {
                self.0.delete(kind.as_str(), name, &text)
            }
            _ => Ok(false),
        }
    }

    fn get(&self, kind: CounterKind, name: &str) -> Result<Option<CounterRow>> {
        self.0.read(kind.as_str(), name)?.map(row).transpose()
    }

    fn page(&self, kind: CounterKind, cursor: Option<&str>) -> Result<Page<CounterRow>> {
        let Page { items, next } = self.0.page(kind.as_str(), cursor)?;
        Ok(Page { items: items.into_iter().map(row).collect::<Result<_>>()?, next })
    }

    fn load(&self, kind: CounterKind, rows: &[CounterRow]) -> Result<()> {
        let record = |row: &CounterRow| {
            Record::new(&row.name, Body { next: row.next, step: row.step }.text())
        };
        self.0.merge(
            kind.as_str(),
            &rows.iter().map(record).collect::<Vec<_>>(),
            |name, old, new| {
                let (old, Body { next, .. }) = (Body::parse(name, old)?, Body::parse(name, new)?);
                Ok((old.next < next).then(|| Body { next, ..old }.text()))
            },
        )
    }
}
