//! The Redis protocol, RESP2 and RESP3.
//!
//! Whatever one read brings is answered with one write, and equal `INCR`s in a row are one request
//! to the generator, so a pipeline on a strict counter costs one store write.

mod command;
mod frame;
mod keys;
mod reply;
mod scripts;
mod session;
mod words;

use std::sync::Arc;

use nivis::internal::error;

use self::command::Command;
use self::frame::Words;
use self::session::{Session, Then};
use crate::listener::{Adapter, Connection, recycle};
use crate::service::{Protocol, Refusal, Service};

/// Replies are sent once they reach this size.
const FLUSH_BYTES: usize = 16 * 1024;

pub(crate) struct Resp(pub Arc<Service>);

impl Adapter for Resp {
    const PROTOCOL: Protocol = Protocol::Resp;
    const ALPN: &[&[u8]] = &[];

    /// Begins as Redis does, since clients know those words.
    fn turn_away(&self, refusal: &Refusal) -> Vec<u8> {
        format!("-ERR max number of clients reached: {refusal}\r\n").into_bytes()
    }

    async fn serve(&self, connection: Connection) {
        let session = Session::new(&self.0, connection.peer());
        let mut wire = Wire { session, words: Words::default(), connection };
        let mut input = Vec::new();
        while wire.connection.receive(&mut input).await {
            let Some(used) = wire.answer(&input).await else { return };
            if !wire.flush().await {
                return;
            }
            input.drain(..used);
        }
    }
}

struct Wire {
    session: Session,
    words: Words,
    connection: Connection,
}

impl Wire {
    /// Answers the whole commands in `input` and returns their length, or `None` at the end.
    async fn answer(&mut self, input: &[u8]) -> Option<usize> {
        let mut used = 0;
        loop {
            let rest = &input[used..];
            let (frame, rest) = match self.words.parse(rest) {
                Ok(Some(length)) => rest.split_at(length),
                Ok(None) => return Some(used),
                Err(fault) => {
                    self.session.refuse(error!(InvalidInput, "Protocol error: {fault}"));
                    return self.close().await;
                }
            };
            used += frame.len();
            if self.words.len() == 0 {
                continue;
            }
            self.session.follow();
            let command = Command::parse(&self.words);
            if let Ok(Command::Incr(name)) = command
                && self.session.runs_commands()
            {
                let repeats = rest.chunks(frame.len()).take_while(|next| *next == frame).count();
                self.session.incr(name, 1 + repeats).await;
                used += repeats * frame.len();
            } else {
                match self.session.step(command, frame).await {
                    Then::Continue => {}
                    Then::Exec(queued) => _ = Box::pin(self.answer(&queued)).await?,
                    Then::Close => return self.close().await,
                }
            }
            if self.session.replies.bytes.len() >= FLUSH_BYTES && !self.flush().await {
                return None;
            }
        }
    }

    async fn flush(&mut self) -> bool {
        let bytes = &mut self.session.replies.bytes;
        let sent = bytes.is_empty() || self.connection.send(bytes).await;
        recycle(bytes);
        sent
    }

    async fn close(&mut self) -> Option<usize> {
        if self.flush().await {
            self.connection.close().await;
        }
        None
    }
}
