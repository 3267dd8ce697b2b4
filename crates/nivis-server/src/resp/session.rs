//! One client's state, and the answer to each of its commands.

use std::sync::Arc;

use nivis::internal::error;
use nivis::{ErrorKind, Id, Name, Result};

use super::command::{Command, Fixed};
use super::reply::Replies;
use crate::service::{Caller, Class, Counting, Need, Protocol, Refusal, Role, Service};

/// The most that commands between `MULTI` and `EXEC` may take up: about 8,000 `INCR`s.
const MAX_TRANSACTION_BYTES: usize = 256 * 1024;
/// Clients choose their commands by the version of Redis that a server reports.
const REDIS_VERSION: &str = "7.0.0";

pub(super) struct Session {
    pub(super) replies: Replies,
    caller: Caller,
    transaction: Option<Transaction>,
}

#[derive(Default)]
struct Transaction {
    frames: Vec<u8>,
    count: usize,
    failed: bool,
}

/// What the connection does after a command.
pub(super) enum Then {
    Continue,
    /// Answers these frames next.
    Exec(Vec<u8>),
    Close,
}

impl Session {
    pub(super) fn new(service: &Arc<Service>, peer: Option<std::net::IpAddr>) -> Self {
        Self {
            replies: Replies::default(),
            caller: Caller::new(service, Protocol::Resp, service.role(None)).at(peer),
            transaction: None,
        }
    }

    /// Goes over to the rules that are in force now.
    pub(super) fn follow(&mut self) {
        self.caller.follow();
    }

    /// Whether a command would be run now, as opposed to refused or queued.
    pub(super) fn runs_commands(&self) -> bool {
        self.caller.role() != Role::Stranger && self.transaction.is_none()
    }

    /// Answers with an error that nothing has counted yet.
    pub(super) fn refuse(&mut self, reason: impl Into<Refusal>) {
        let refusal = self.caller.refused(reason);
        self.answer_refusal(&refusal);
    }

    fn answer_refusal(&mut self, refusal: &Refusal) {
        let word = match refusal.class() {
            Class::Unauthenticated => "NOAUTH",
            Class::Forbidden => "NOPERM",
            Class::TryAgain | Class::OverRate => "TRYAGAIN",
            _ => "ERR",
        };
        self.replies.error(format_args!("{word} {refusal}"));
        if let Some(transaction) = &mut self.transaction {
            *transaction = Transaction { failed: true, ..Transaction::default() };
        }
    }

    /// Answers a command, or queues its `frame` in a transaction.
    pub(super) async fn step(&mut self, command: Result<Command<'_>>, frame: &[u8]) -> Then {
        match command {
            // Even a stranger is told what is wrong with a command, since some clients try a
            // newer way to log in first and choose the older one by that answer.
            Err(problem) => self.refuse(problem),
            Ok(command)
                if self.caller.role() == Role::Stranger && !command.is_open_to_strangers() =>
            {
                self.refuse(Refusal::Unauthenticated);
            }
            Ok(Command::Http) => return Then::Close,
            Ok(Command::Quit) => {
                self.replies.status("OK");
                return Then::Close;
            }
            Ok(Command::Reset) => {
                let bytes = std::mem::take(&mut self.replies.bytes);
                *self = Self::new(self.caller.service(), self.caller.peer());
                self.replies.bytes = bytes;
                self.replies.status("RESET");
            }
            Ok(command @ (Command::Multi | Command::Exec | Command::Discard)) => {
                return self.transact(command);
            }
            Ok(_) if self.transaction.is_some() => self.queue(frame),
            Ok(command) => {
                if let Err(refusal) = self.run(command).await {
                    self.answer_refusal(&refusal);
                }
            }
        }
        Then::Continue
    }

    fn transact(&mut self, command: Command<'_>) -> Then {
        match (command, self.transaction.take()) {
            (Command::Multi, None) => {
                self.transaction = Some(Transaction::default());
                self.replies.status("OK");
            }
            (Command::Multi, open) => {
                self.transaction = open;
                self.replies.error("ERR MULTI calls can not be nested");
            }
            (Command::Exec, None) => self.replies.error("ERR EXEC without MULTI"),
            (_, None) => self.replies.error("ERR DISCARD without MULTI"),
            (Command::Exec, Some(Transaction { failed: true, .. })) => {
                self.replies.error("EXECABORT Transaction discarded because of previous errors.");
            }
            (Command::Exec, Some(Transaction { frames, count, .. })) => {
                self.replies.array(count);
                return Then::Exec(frames);
            }
            (_, Some(_)) => self.replies.status("OK"),
        }
        Then::Continue
    }

    fn queue(&mut self, frame: &[u8]) {
        let transaction = self.transaction.get_or_insert_default();
        if transaction.frames.len() + frame.len() > MAX_TRANSACTION_BYTES {
            return self.refuse(error!(
                InvalidInput,
                "a transaction may take at most {MAX_TRANSACTION_BYTES} bytes; use INCRBY, NEXT \
                 with COUNT, or a pipeline without MULTI"
            ));
        }
        transaction.frames.extend_from_slice(frame);
        transaction.count += 1;
        self.replies.status("QUEUED");
    }

    async fn run(&mut self, command: Command<'_>) -> Result<(), Refusal> {
        let replies = &mut self.replies;
        match command {
            Command::Incr(name) => self.incr(name, 1).await,
            Command::IncrBy(name, count) => {
                match self.caller.start_counting(name, count, true).await? {
                    Counting::Integers => {
                        replies.integer(self.caller.issue_block(name, count).await?)
                    }
                    Counting::Taken { last, .. } => replies.integer(last),
                    Counting::Text => return Err(not_integers(&self.caller, name)),
                }
            }
            Command::Next { name, count, details } => {
                let ids = self.caller.issue(name, count.unwrap_or(1), details).await?;
                count.inspect(|&count| replies.array(count));
                for id in ids.iter() {
                    match id {
                        Id::Number(number) => replies.bulk(itoa::Buffer::new().format(number)),
                        Id::Text(text) => replies.bulk(text),
                    }
                }
                self.caller.rest();
            }
            Command::Key(command) => Box::pin(command.run(&self.caller, replies)).await?,
            Command::Script => return Err(self.caller.refuse_script()),
            Command::Auth(token) => {
                if self.log_in(token) {
                    self.replies.status("OK");
                }
            }
            Command::Hello { resp3, token } => {
                if token.is_none_or(|token| self.log_in(token)) {
                    self.caller.require(Need::Token)?;
                    self.replies.resp3 = resp3.unwrap_or(self.replies.resp3);
                    hello(&mut self.replies);
                }
            }
            Command::UnknownVersion => replies.error("NOPROTO unsupported protocol version"),
            Command::Fixed(fixed) => answer_fixed(fixed, replies),
            Command::Multi
            | Command::Exec
            | Command::Discard
            | Command::Reset
            | Command::Quit
            | Command::Http => unreachable!("`step` answers these"),
        }
        Ok(())
    }

    /// Answers `count` commands `INCR name`.
    pub(super) async fn incr(&mut self, name: &str, mut count: usize) {
        let mut at_once = self.caller.max_count();
        while count > 0 {
            let batch = count.min(at_once);
            match self.incr_batch(name, batch).await {
                Ok(()) => {}
                // Fewer values are left than were asked for, so give them out one at a time.
                Err(refusal) if batch > 1 && refusal.kind() == Some(ErrorKind::Exhausted) => {
                    at_once = 1;
                    continue;
                }
                // Each command stands alone, so those that fit the rate are served.
                Err(Refusal::OverRate { left: left @ 1.., .. }) if batch > left as usize => {
                    at_once = left as usize;
                    continue;
                }
                Err(refusal) => return (0..count).for_each(|_| self.answer_refusal(&refusal)),
            }
            count -= batch;
        }
    }

    async fn incr_batch(&mut self, name: &str, count: usize) -> Result<(), Refusal> {
        match self.caller.start_counting(name, count, false).await? {
            Counting::Integers => {}
            Counting::Taken { last, step } => {
                (0..count as i64).rev().for_each(|left| self.replies.integer(last - left * step));
                return Ok(());
            }
            Counting::Text => return Err(not_integers(&self.caller, name)),
        }
        let ids = self.caller.issue(name, count, nivis::Details::new()).await?;
        self.replies.integers(ids);
        self.caller.rest();
        Ok(())
    }

    /// Takes on the token's role, or answers with an error and changes nothing.
    fn log_in(&mut self, token: &[u8]) -> bool {
        let accepted = self.caller.log_in(token).is_ok();
        if !accepted {
            self.replies.error("WRONGPASS the password is not this server's token");
        }
        accepted
    }
}

/// The replies to `INCR` and `INCRBY` can hold only integers.
fn not_integers(caller: &Caller, name: &str) -> Refusal {
    caller.refused(error!(
        InvalidInput,
        "the IDs of generator {name:?} are not integers; take them with NEXT, or use the key \
         \"{}\" for a counter",
        Name::Tag(name)
    ))
}

fn hello(replies: &mut Replies) {
    replies.map(7);
    let texts = [
        ("server", "nivis"),
        ("version", REDIS_VERSION),
        ("mode", "standalone"),
        ("role", "master"),
    ];
    for (key, value) in texts {
        replies.bulk(key);
        replies.bulk(value);
    }
    for (key, value) in [("proto", if replies.resp3 { 3 } else { 2 }), ("id", 1)] {
        replies.bulk(key);
        replies.integer(value);
    }
    replies.bulk("modules");
    replies.array(0);
}

fn answer_fixed(fixed: Fixed<'_>, replies: &mut Replies) {
    match fixed {
        Fixed::Status(text) => replies.status(text),
        Fixed::Integer(value) => replies.integer(value),
        Fixed::Echo(text) => replies.bulk(text),
        Fixed::Null => replies.null(),
        Fixed::EmptyArray => replies.array(0),
        Fixed::EmptyMap => replies.map(0),
        Fixed::Blank(name) => {
            replies.map(1);
            replies.bulk(name);
            replies.bulk("");
        }
        Fixed::Info => replies.bulk(format!(
            "# Server\r\nredis_version:{REDIS_VERSION}\r\nredis_mode:standalone\r\n\
             nivis_version:{}\r\n\r\n# Persistence\r\nloading:0\r\n\r\n\
             # Replication\r\nrole:master\r\nconnected_slaves:0\r\n\r\n\
             # Cluster\r\ncluster_enabled:0\r\n",
            env!("CARGO_PKG_VERSION")
        )),
        Fixed::Role => {
            replies.array(3);
            replies.bulk("master");
            replies.integer(0);
            replies.array(0);
        }
    }
}
