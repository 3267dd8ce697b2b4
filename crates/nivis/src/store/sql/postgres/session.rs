//! One connection to PostgreSQL.
//!
//! When a commit's wait for a synchronous standby is cancelled, the server cannot roll back. It
//! reports success, with a warning. The driver must therefore be one that shows warnings.

use std::error::Error as _;
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::task::Poll;

use nivis_core::Result;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_postgres::tls::NoTlsStream;
use tokio_postgres::{AsyncMessage, Client, Config, Connection, NoTls, SimpleQueryMessage};

use super::libpq::Libpq;
use super::tls;
use crate::store::runtime::no_answer;
use crate::store::sql::statement::{Cause, Fault, Row, Value};
use crate::store::sql::tls::SslMode;
use crate::store::sql::url::SqlUrl;
use crate::store::url::Host;

pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

/// No task runs in the background, so dropping a session closes its socket at once.
pub(super) struct Session {
    client: Client,
    connection: Connection<Box<dyn Stream>, NoTlsStream>,
}

impl Session {
    pub async fn open(settings: &SqlUrl<Libpq>, host: &Host, mode: SslMode) -> Result<Self, Fault> {
        let (url, libpq) = (&settings.url, &settings.own);
        let mut config = Config::new();
        config.dbname(&url.path).application_name(&libpq.application_name);
        if let Some(user) = &url.user {
            config.user(user);
        }
        // With none, the server's own refusal says more than the driver's would.
        config.password(libpq.password(url, host).unwrap_or_default());
        if let Some(options) = &libpq.options {
            config.options(options);
        }
        let open = async {
            let stream = dial(settings, host, mode).await?;
            let (client, connection) = config.connect_raw(stream, NoTls).await.map_err(fault)?;
            Ok(Self { client, connection })
        };
        let patience = libpq.connect_timeout.unwrap_or(url.timeout * 2);
        tokio::time::timeout(patience, open).await.map_err(|_| no_answer(patience))?
    }

    pub async fn close(self) {
        drop(self.client);
        let _ = self.connection.await;
    }

    /// Sends `sql` as one message, and gives the rows of all its statements. Rows are sent before
    /// the commit, so this reads on to the end.
    pub async fn run(&mut self, sql: &str) -> Result<Vec<Row>, Fault> {
        let mut answer = pin!(self.client.simple_query(sql));
        let (mut is_unreplicated, mut end) = (false, None);
        let answer = poll_fn(|context| {
            // This sends the message. The connection then hands over each warning before the
            // messages that follow it.
            if let Poll::Ready(answer) = answer.as_mut().poll(context) {
                return Poll::Ready(answer.map_err(fault));
            }
            while end.is_none()
                && let Poll::Ready(message) = self.connection.poll_message(context)
            {
                match message {
                    // The text may be translated, and the code is that of any warning.
                    Some(Ok(AsyncMessage::Notice(notice))) => {
                        is_unreplicated |=
                            notice.routine().is_some_and(|it| it.contains("SyncRep"));
                    }
                    Some(Ok(_)) => {}
                    Some(Err(error)) => end = Some(fault(error)),
                    None => end = Some(Fault::closed()),
                }
            }
            // The server's last words come before the end of the connection, and say more.
            match (answer.as_mut().poll(context), end.take()) {
                (Poll::Ready(answer), _) => Poll::Ready(answer.map_err(fault)),
                (_, Some(end)) => Poll::Ready(Err(Fault { cause: Cause::Unknown, ..end })),
                _ => Poll::Pending,
            }
        });
        let answer = answer.await;
        if is_unreplicated {
            return Err(Fault::new(
                Cause::Unknown,
                "the commit's wait for a synchronous standby was cancelled, so a failover could \
                 undo this write",
            ));
        }
        let row = |message: &SimpleQueryMessage| match message {
            SimpleQueryMessage::Row(row) => {
                let value =
                    |at| Ok(row.try_get(at).map_err(fault)?.map_or(Value::Null, Value::from));
                Some((0..row.len()).map(value).collect::<Result<_, _>>().map(Row))
            }
            _ => None,
        };
        answer?.iter().filter_map(row).collect()
    }
}

/// As in libpq, a Unix socket never carries TLS.
async fn dial(
    settings: &SqlUrl<Libpq>,
    host: &Host,
    mode: SslMode,
) -> Result<Box<dyn Stream>, Fault> {
    let broken = |cause: io::Error| Fault::from_io(&cause).caused_by(cause);
    let address = settings.own.address(host);
    #[cfg(unix)]
    if address.starts_with('/') {
        let path = super::libpq::socket_in(address, host.port);
        return Ok(Box::new(tokio::net::UnixStream::connect(path).await.map_err(broken)?));
    }
    let stream = TcpStream::connect((address, host.port)).await.map_err(broken)?;
    stream.set_nodelay(true).map_err(broken)?;
    tls::secure(stream, settings, host, mode).await
}

fn fault(error: tokio_postgres::Error) -> Fault {
    let broken = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
    let fault = match (error.as_db_error(), broken, error.source()) {
        (Some(said), ..) => Fault::new(sort(said.code().code()), said.message()),
        (_, Some(cause), _) => Fault::from_io(cause),
        // A way of logging in that the driver lacks, or an answer that is not UTF-8.
        (.., Some(cause)) => Fault::new(Cause::Refused, &format!("{error}: {cause}")),
        _ if error.is_closed() => Fault::closed(),
        _ => Fault::new(Cause::Unknown, &error.to_string()),
    };
    fault.caused_by(error)
}

fn sort(code: &str) -> Cause {
    match code {
        // Serialization failure, deadlock, lock timeout.
        "40001" | "40P01" | "55P03" => Cause::Locked,
        "25006" => Cause::ReadOnly,
        // A duplicate key, table or type: all three come of making a table twice at once.
        "23505" | "42P07" | "42710" => Cause::Duplicate,
        // One statement names a row twice.
        "21000" => Cause::Duplicate,
        "22003" => Cause::Overflow,
        "22001" | "22P05" => Cause::Unfit,
        "42703" => Cause::NoColumn,
        // No privilege, no such table, no schema to make it in.
        "42501" | "42P01" | "3F000" => Cause::NoAccess,
        // No rule in pg_hba.conf lets this account in. Rules can demand TLS, or its absence.
        "28000" => Cause::Tls,
        // Wrong password, unknown database, disk full, a column without a default, no unique key to
        // load by.
        "28P01" | "3D000" | "53100" | "23502" | "42P10" => Cause::Refused,
        _ => Cause::Unknown,
    }
}
