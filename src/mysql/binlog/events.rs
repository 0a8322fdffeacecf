//! The connection that receives the binlog, on a thread of its own.
//!
//! It uses the blocking driver because that hands over a compressed transaction as it came. We unpack one an event at a
//! time, where the asynchronous driver would first unpack all of it in memory.

use std::sync::Arc;
use std::time::{Duration, Instant};

use mysql::binlog::events::{Event, FormatDescriptionEvent, TransactionPayloadEvent};
use mysql::binlog::{BinlogChecksumAlg, EventType};
use mysql::prelude::Queryable;
use mysql::{BinlogRequest, BinlogStream, Conn, OptsBuilder};
use mysql_common::binlog::events::BinlogEventFooter;
use mysql_common::packets::Sid;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::decoder::unfollowable;
use super::server::{self, GRANT};
use crate::error::{Error, Result};
use crate::model::position::Position;
use crate::model::repair::Cause;
use crate::mysql::db::Db;

/// The server sends a heartbeat every two seconds.
const SILENCE: Duration = Duration::from_secs(10);
const SESSION: &str = "SET @master_heartbeat_period = 2000000000, @source_heartbeat_period = 2000000000, \
    @mariadb_slave_capability = 4, wait_timeout = 3600, net_write_timeout = 3600";
/// For the events that have been received and not yet taken. A larger one waits until it is alone.
const QUEUED_BYTES: u32 = 1 << 20;
const ER_MASTER_FATAL_ERROR_READING_BINLOG: u16 = 1236;

pub enum Logged {
    Event(Box<Event>),
    /// The events of a compressed transaction follow, which ends at this offset.
    Compressed {
        end: u32,
    },
}

type Received = Result<(Logged, OwnedSemaphorePermit)>;

/// Once it is dropped, the thread ends with the next event or heartbeat.
pub struct Events(mpsc::UnboundedReceiver<Received>);

struct Receiving {
    options: OptsBuilder,
    is_mariadb: bool,
    server: String,
    from: Position,
    events: mpsc::UnboundedSender<Received>,
    room: Arc<Semaphore>,
    runtime: Handle,
}

impl Events {
    /// Streams the log of `server`: by file and offset if `from` is a place in it, else by GTID.
    pub async fn open(db: &Db, server: &str, from: &Position) -> Result<Self> {
        let is_encrypted = !db.select_one("SHOW SESSION STATUS LIKE 'Ssl_cipher'").await?.text(1).is_empty();
        let (events, received) = mpsc::unbounded_channel();
        let receiving = Receiving {
            options: db.url.for_binlog(is_encrypted).tcp_connect_timeout(Some(SILENCE)).read_timeout(Some(SILENCE)),
            is_mariadb: db.is_mariadb,
            server: server.into(),
            from: from.clone(),
            events,
            room: Arc::new(Semaphore::new(QUEUED_BYTES as usize)),
            runtime: Handle::current(),
        };
        let thread = std::thread::Builder::new().name("binlog".into());
        thread
            .spawn(move || _ = receiving.events.send(Err(receiving.run())))
            .map_err(Error::io("cannot start a thread"))?;
        Ok(Self(received))
    }

    /// It is safe to cancel.
    pub async fn next(&mut self) -> Result<Logged> {
        self.0.recv().await.ok_or_else(closed)?.map(|(logged, _)| logged)
    }

    /// The next event, if it has arrived.
    pub fn next_now(&mut self) -> Result<Option<Logged>> {
        self.0.try_recv().ok().map(|received| received.map(|(logged, _)| logged)).transpose()
    }
}

impl Receiving {
    /// Returns what has ended the stream.
    fn run(&self) -> Error {
        let mut stream = match self.connect() {
            Ok(stream) => stream,
            Err(error) => return error,
        };
        loop {
            let asked_at = Instant::now();
            let passed_on = match stream.next() {
                Some(Ok(event)) => self.pass_on(event),
                Some(Err(_)) if asked_at.elapsed() >= SILENCE => {
                    Err(Error::Timeout("the binlog has gone silent".into()))
                }
                Some(Err(error)) => Err(explained(error)),
                None => Err(closed()),
            };
            if let Err(error) = passed_on {
                return error;
            }
        }
    }

    fn connect(&self) -> Result<BinlogStream> {
        let mut connection = Conn::new(self.options.clone())?;
        let identity: Option<String> = connection.query_first(server::identity_sql(self.is_mariadb))?;
        if identity.as_ref() != Some(&self.server) {
            return Err(Error::Interrupted("mysql.url led to two different servers".into()));
        }
        connection.query_drop(SESSION)?;

        // Two streams with one id would throw each other out.
        let request = BinlogRequest::new(fastrand::u32(1 << 30..1 << 31));
        let request = match self.from.gtids.as_ref().filter(|_| self.from.server != self.server) {
            None => request.with_filename(self.from.file.as_bytes()).with_pos(self.from.offset),
            Some(gtids) if self.is_mariadb => {
                connection.exec_drop("SET @slave_connect_state = ?", (gtids.mariadb_state(),))?;
                request
            }
            Some(gtids) => {
                let sids = gtids.mysql_entries().map(|entry| entry.parse::<Sid<'_>>()).collect::<Result<Vec<_>, _>>();
                request.with_use_gtid(true).with_sids(sids.map_err(Error::io("cannot read the checkpoint's GTIDs"))?)
            }
        };
        connection.get_binlog_stream(request).map_err(explained)
    }

    fn pass_on(&self, event: Event) -> Result<()> {
        if event.header().event_type_raw() != EventType::TRANSACTION_PAYLOAD_EVENT as u8 {
            return self.send_event(event);
        }
        let damaged =
            |_| unfollowable("the binlog has a compressed transaction that cannot be read", Cause::Unreadable);
        // The events inside have no positions of their own.
        self.send(Logged::Compressed { end: event.header().log_pos() }, 0)?;
        let payload: TransactionPayloadEvent<'_> = event.read_event().map_err(damaged)?;
        let format = without_checksums(event.fde());
        let mut unpacked = payload.decompressed().map_err(damaged)?;
        while unpacked.has_data_left().map_err(damaged)? {
            self.send_event(Event::read(&format, &mut unpacked).map_err(damaged)?)?;
        }
        Ok(())
    }

    fn send_event(&self, event: Event) -> Result<()> {
        let data_bytes = event.data().len();
        self.send(Logged::Event(Box::new(event)), data_bytes)
    }

    fn send(&self, logged: Logged, data_bytes: usize) -> Result<()> {
        let bytes = (size_of::<Event>() + data_bytes).min(QUEUED_BYTES as usize);
        let room = self.runtime.block_on(self.room.clone().acquire_many_owned(bytes as u32)).map_err(|_| closed())?;
        self.events.send(Ok((logged, room))).map_err(|_| closed())
    }
}

fn without_checksums(format: &FormatDescriptionEvent<'static>) -> FormatDescriptionEvent<'static> {
    format.clone().with_footer(BinlogEventFooter::new(BinlogChecksumAlg::BINLOG_CHECKSUM_ALG_OFF))
}

fn explained(error: mysql::Error) -> Error {
    match &error {
        mysql::Error::MySqlError(refusal) if refusal.code == ER_MASTER_FATAL_ERROR_READING_BINLOG => {
            tracing::warn!(refusal.message, "MySQL cannot send its binlog from the checkpoint");
            unfollowable("the binlog no longer holds the checkpoint", Cause::LostPosition)
        }
        mysql::Error::MySqlError(refusal) if matches!(refusal.code, 1045 | 1227) => {
            Error::Setup(format!("MySQL refuses to send its binlog; {GRANT}"))
        }
        _ => error.into(),
    }
}

fn closed() -> Error {
    Error::Interrupted("MySQL closed the binlog stream".into())
}
