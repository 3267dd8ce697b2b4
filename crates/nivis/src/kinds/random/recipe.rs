//! The kinds `objectid`, `uuid4`, `uuid7` and `ulid`, which touch no store.

use std::fmt::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nivis_core::Result;
use nivis_core::decode::{self, Decoded};

use super::{Maker, SYSTEM};
use crate::config::Section;
use crate::generator::{Details, Source};
use crate::grant::closed;
use crate::host::wait::{BoxFuture, Wait};
use crate::kinds::Context;
use crate::kinds::definition::Definition;
use crate::kinds::{Needs, Recipe, Space};
use crate::{Ids, Status};

#[derive(Clone, Copy)]
struct Format {
    write_line: fn(&Maker, &mut String) -> fmt::Result,
    decode: fn(&str) -> Result<Decoded>,
}

macro_rules! readers {
    ($($reader:ident: $make:ident, $decode:ident;)+) => {$(
        pub(crate) fn $reader(_: &mut Section<'_>) -> Result<Box<dyn Recipe>> {
            Ok(Box::new(Format {
                write_line: |maker, out| writeln!(out, "{}", maker.$make()),
                decode: decode::$decode,
            }))
        }
    )+};
}

readers! {
    objectid: object_id, objectid;
    uuid4: uuid4, uuid;
    uuid7: uuid7, uuid;
    ulid: ulid, ulid;
}

impl Recipe for Format {
    fn needs(&self) -> Needs {
        Needs::Nothing
    }

    fn definition(&self) -> Result<Definition> {
        Ok(Definition::default())
    }

    fn start(&self, _name: &str, _: &Space, context: &Arc<Context>) -> Result<Arc<dyn Source>> {
        let injected =
            context.host.clock_is_injected.then(|| Maker::new(Some(context.host.clock.clone())));
        Ok(Arc::new(Running { format: *self, injected, closed: AtomicBool::new(false) }))
    }

    fn decode(&self, text: &str) -> Result<Decoded> {
        (self.decode)(text)
    }
}

struct Running {
    format: Format,
    /// A maker of its own keeps an injected time out of the rest of the process's IDs.
    injected: Option<Maker>,
    closed: AtomicBool,
}

impl Running {
    fn check_open(&self) -> Result<()> {
        if self.closed.load(Ordering::Relaxed) { Err(closed()) } else { Ok(()) }
    }
}

impl Source for Running {
    fn issue<'a>(
        &'a self,
        count: usize,
        _details: Details<'a>,
        out: &'a mut Ids,
        _wait: Wait,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            self.check_open()?;
            let maker = self.injected.as_ref().unwrap_or(&SYSTEM);
            (0..count)
                .try_for_each(|_| (self.format.write_line)(maker, out.lines_mut()))
                .expect("a string takes any text");
            Ok(())
        })
    }

    fn status(&self) -> Status {
        Status::of(self.check_open().map(|()| None))
    }

    fn close(&self) {
        self.closed.store(true, Ordering::Relaxed);
    }
}
