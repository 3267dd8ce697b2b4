//! Records, as rows of `nivis_records`.

use nivis_core::Result;

use super::statement::{Cause, Fault, Row, Statement, Value};
use super::{Dialect, Sql, insert_many};
use crate::store::{Page, Record, Records};

const INSERT: &str = "INSERT INTO nivis_records (grp, name, body)";

impl<D: Dialect> Sql<D> {
    pub(super) fn read_record(&self, group: &str, key: &str) -> Result<Option<Record>, Fault> {
        let rows = self.select(&self.tables.records, |body| {
            let sql = format!("SELECT {body} FROM nivis_records WHERE grp = $1 AND name = $2");
            Statement::read(sql, [group.into(), key.into()])
        })?;
        rows.first().map(|row| Ok(Record::new(key, row.text(0)?))).transpose()
    }

    /// Runs a write whose arguments are the group, the key and `texts`. Says whether it took
    /// effect.
    fn write_record(&self, sql: String, group: &str, key: &str, texts: &[&str]) -> Result<bool> {
        let arguments = [group, key].into_iter().chain(texts.iter().copied()).map(Value::from);
        match self.write(&self.tables.records, Statement::write(sql, arguments).locking(group, key))
        {
            Err(fault) if fault.cause == Cause::Duplicate => Ok(false),
            outcome => Ok(outcome?.len() == 1),
        }
    }
}

impl<D: Dialect> Records for Sql<D> {
    fn read(&self, group: &str, key: &str) -> Result<Option<Record>> {
        Ok(self.read_record(group, key)?)
    }

    fn page(&self, group: &str, cursor: Option<&str>) -> Result<Page<Record>> {
        let columns = |body: &str| format!("name, {body}");
        let Page { items, next } =
            self.page_of(&self.tables.records, Some(group), cursor, columns)?;
        let record = |row: &Row| Ok(Record::new(row.text(0)?, row.text(1)?));
        Ok(Page { items: items.iter().map(record).collect::<Result<_>>()?, next })
    }

    fn load(&self, group: &str, records: &[Record]) -> Result<()> {
        let bytes = |record: &Record| group.len() + record.key.len() + record.text.len();
        self.in_batches(records, bytes, |batch| {
            let rows =
                batch.iter().map(|record| [group, &record.key, &record.text].map(Value::from));
            self.write(&self.tables.records, insert_many(INSERT, rows, D::KEEP_RECORDS))?;
            Ok(())
        })
    }

    fn swap(&self, group: &str, key: &str, expected: Option<&str>, new: &str) -> Result<bool> {
        let Some(expected) = expected else {
            let sql = format!("{INSERT} VALUES ($1, $2, $3) {}", D::INSERTED);
            return self.write_record(sql, group, key, &[new]);
        };
        let sql = "UPDATE nivis_records SET body = $3 WHERE grp = $1 AND name = $2 AND body = $4";
        self.write_record(format!("{sql} {}", D::CHANGED), group, key, &[new, expected])
    }

    fn delete(&self, group: &str, key: &str, expected: &str) -> Result<bool> {
        let sql = "DELETE FROM nivis_records WHERE grp = $1 AND name = $2 AND body = $3";
        let arguments = [group, key, expected].map(Value::from);
        let statement = Statement::write(format!("{sql} {}", D::CHANGED), arguments);
        Ok(self.delete_from(&self.tables.records, statement.locking(group, key))?.len() == 1)
    }
}
