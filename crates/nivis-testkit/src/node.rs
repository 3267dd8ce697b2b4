//! A `nivis serve` process, and just enough HTTP to talk to it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::process::{signal_tree, spawn_tied};

const PATIENCE: Duration = Duration::from_secs(90);

/// A running `nivis serve`, killed when dropped.
pub struct Node {
    child: Child,
    log: Arc<Mutex<String>>,
    reader: Option<JoinHandle<()>>,
}

impl Node {
    /// Runs `command`, a whole `nivis serve …`, and waits until it listens.
    pub fn start(command: &mut Command) -> Self {
        Self::try_start(command).unwrap_or_else(|(status, log)| panic!("serve: {status}\n{log}"))
    }

    /// Like [`Node::start`], but gives the status and log of a server that exits instead.
    pub fn try_start(command: &mut Command) -> Result<Self, (ExitStatus, String)> {
        let mut child = spawn_tied(copy_of(command));
        let stderr = BufReader::new(child.stderr.take().expect("piped stderr"));
        let log = Arc::new(Mutex::new(String::new()));
        let sink = Arc::clone(&log);
        let reader = thread::spawn(move || {
            for line in stderr.lines().map_while(Result::ok) {
                sink.lock().unwrap().extend([&line, "\n"]);
            }
        });
        let mut node = Self { child, log, reader: Some(reader) };
        let deadline = Instant::now() + PATIENCE;
        // HTTP is announced last.
        while node.address("HTTP").is_none() {
            if node.child.try_wait().expect("poll nivis").is_some() {
                return Err((node.wait(), node.log()));
            }
            assert!(Instant::now() < deadline, "serve did not listen:\n{}", node.log());
            thread::sleep(Duration::from_millis(10));
        }
        Ok(node)
    }

    fn address(&self, protocol: &str) -> Option<SocketAddr> {
        let log = self.log();
        let (_, rest) = log.split_once(&format!("listening for {protocol} on "))?;
        rest.split([' ', '"', '\n']).next()?.parse().ok()
    }

    /// Where it serves HTTP and gRPC.
    pub fn http(&self) -> SocketAddr {
        self.address("HTTP").expect("an HTTP address")
    }

    /// Where it serves the Redis protocol.
    pub fn resp(&self) -> SocketAddr {
        self.address("RESP").expect("a RESP address; start the node with --resp")
    }

    /// Its process id.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// What it has written to stderr so far.
    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// A `GET` on a new connection.
    pub fn get(&self, path: &str) -> Reply {
        self.request("GET", path, &[], "")
    }

    /// Any request, on a new connection. Each header is a whole line, like `"Accept: text/plain"`.
    pub fn request(&self, method: &str, path: &str, headers: &[&str], body: &str) -> Reply {
        let reply = Client::connect(self.http())
            .and_then(|mut client| client.request(method, path, headers, body));
        reply.unwrap_or_else(|cause| panic!("{method} {path}: {cause}\n{}", self.log()))
    }

    /// Sends it a signal, such as `libc::SIGSTOP`.
    pub fn signal(&self, signal: i32) {
        assert!(self.reader.is_some(), "the node has exited");
        signal_tree(self.pid(), signal);
        if signal != libc::SIGSTOP {
            signal_tree(self.pid(), libc::SIGCONT);
        }
    }

    /// Sends SIGTERM and waits for the exit.
    pub fn stop(&mut self) -> ExitStatus {
        self.signal(libc::SIGTERM);
        self.wait()
    }

    /// Waits for the exit, after which the log is whole.
    pub fn wait(&mut self) -> ExitStatus {
        let deadline = Instant::now() + PATIENCE;
        loop {
            if let Some(status) = self.child.try_wait().expect("poll nivis") {
                self.reader.take().map(JoinHandle::join);
                return status;
            }
            assert!(Instant::now() < deadline, "serve did not exit:\n{}", self.log());
            thread::sleep(Duration::from_millis(10));
        }
    }
}

/// `command` with its stderr piped, and without the developer's own `NIVIS_…` variables.
fn copy_of(command: &Command) -> Command {
    let mut copy = Command::new(command.get_program());
    copy.args(command.get_args()).stdin(Stdio::null()).stderr(Stdio::piped());
    let inherited = std::env::vars_os().map(|(name, _)| name);
    for name in inherited.filter(|name| name.to_string_lossy().starts_with("NIVIS_")) {
        copy.env_remove(name);
    }
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => copy.env(name, value),
            None => copy.env_remove(name),
        };
    }
    if let Some(folder) = command.get_current_dir() {
        copy.current_dir(folder);
    }
    copy
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// One HTTP/1.1 connection, kept alive.
pub struct Client(BufReader<TcpStream>);

impl Client {
    /// Connects.
    pub fn connect(address: SocketAddr) -> io::Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(Self(BufReader::new(stream)))
    }

    /// Sends a `GET` and reads its reply.
    pub fn get(&mut self, path: &str) -> io::Result<Reply> {
        self.request("GET", path, &[], "")
    }

    /// Sends a request and reads its reply.
    pub fn request(
        &mut self,
        method: &str,
        path: &str,
        headers: &[&str],
        body: &str,
    ) -> io::Result<Reply> {
        let mut head = format!("{method} {path} HTTP/1.1\r\nHost: nivis\r\n");
        head.extend(headers.iter().flat_map(|header| [header, "\r\n"]));
        if !body.is_empty() {
            head += &format!("Content-Length: {}\r\n", body.len());
        }
        self.send(format!("{head}\r\n{body}").as_bytes())?;
        self.reply()
    }

    /// Sends bytes as they are.
    pub fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.get_mut().write_all(bytes)
    }

    /// Reads the next reply, which must state its length or come in chunks.
    pub fn reply(&mut self) -> io::Result<Reply> {
        let mut lines = self.0.by_ref().lines();
        let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??;
        let status = first.split(' ').nth(1).and_then(|status| status.parse().ok());
        let status = status.ok_or_else(|| io::Error::other(format!("not HTTP: {first:?}")))?;
        let mut reply = Reply { status, headers: Vec::new(), body: String::new() };
        for line in lines {
            let line = line?;
            let Some((name, value)) = line.split_once(':') else { break };
            reply.headers.push((name.to_lowercase(), value.trim().to_owned()));
        }
        let length = reply.header("content-length").and_then(|length| length.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        self.0.read_exact(&mut body)?;
        let mut has_chunks = reply.header("transfer-encoding") == Some("chunked");
        while has_chunks {
            let mut size = String::new();
            self.0.read_line(&mut size)?;
            let size = usize::from_str_radix(size.trim(), 16).map_err(io::Error::other)?;
            let mut chunk = vec![0; size + "\r\n".len()];
            self.0.read_exact(&mut chunk)?;
            body.extend(&chunk[..size]);
            has_chunks = size > 0;
        }
        reply.body = String::from_utf8(body).map_err(io::Error::other)?;
        Ok(reply)
    }

    /// Waits for the server to close the connection, dropping whatever it still sends.
    pub fn is_closed_by_server(&mut self) -> bool {
        match io::copy(&mut self.0, &mut io::sink()) {
            Ok(_) => true,
            Err(cause) => cause.kind() == io::ErrorKind::ConnectionReset,
        }
    }
}

/// An HTTP reply.
#[derive(Debug)]
pub struct Reply {
    /// Its status code.
    pub status: u16,
    /// Its headers, with names in lower case.
    pub headers: Vec<(String, String)>,
    /// Its body.
    pub body: String,
}

impl Reply {
    /// The first header of that name, which is given in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// The body as JSON.
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.body).unwrap_or_else(|cause| panic!("{cause}: {self:?}"))
    }

    /// The IDs of a successful reply from `/v1/ids`.
    pub fn ids(&self) -> Vec<String> {
        assert_eq!(self.status, 200, "{self:?}");
        serde_json::from_value(self.json()["ids"].take()).expect("an array of strings")
    }
}
