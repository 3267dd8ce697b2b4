//! A stored counter and its mark, in memory.

use nivis_core::range::{CounterRow, Mark, Reply, Request};
use nivis_core::{Result, bail};

pub struct FakeStore {
    pub row: Option<CounterRow>,
    pub mark: Option<Mark>,
    /// The row that `Request::Create` makes.
    pub first: CounterRow,
}

impl FakeStore {
    pub fn new(next: i64, step: i64) -> Self {
        let first = CounterRow { next, step, ..CounterRow::default() };
        Self { row: Some(first.clone()), mark: None, first }
    }

    pub fn next(&self) -> i64 {
        self.row.as_ref().map_or(0, |row| row.next)
    }

    pub fn set(&mut self, next: i64) {
        self.row = Some(CounterRow { next, ..self.first.clone() });
    }

    /// What `nivis counter raise` does.
    pub fn raise(&mut self, to: i64) {
        self.set(self.next().max(to));
        self.mark = Some(Mark::Raised { to });
    }

    pub fn apply(&mut self, request: Request) -> Result<Reply> {
        Ok(match request {
            Request::Read => Reply::Read(self.mark, self.row.clone()),
            Request::Create => {
                self.row.get_or_insert_with(|| self.first.clone());
                Reply::Written
            }
            Request::Advance(by) => {
                assert!(by >= 1, "asked to advance by {by}");
                let Some(row) = &mut self.row else { return Ok(Reply::Advanced(None)) };
                let Some(end) = row.next.checked_add(by) else { bail!(Exhausted, "past the end") };
                Reply::Advanced(Some(std::mem::replace(&mut row.next, end)..end))
            }
            Request::Report { seen, replacing } => {
                if self.mark == replacing {
                    self.mark = Some(Mark::Fallen { seen });
                }
                Reply::Written
            }
        })
    }
}
