//! A client of the Redis protocol.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use nivis_testkit::Node;

/// A connection that shows each reply on one line: its wire form, with spaces for line ends.
pub struct Redis(pub BufReader<TcpStream>);

impl Redis {
    pub fn connect(node: &Node) -> Self {
        let stream = TcpStream::connect(node.resp()).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
        stream.set_nodelay(true).unwrap();
        Self(BufReader::new(stream))
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
    }

    pub fn ask(&mut self, line: &str) -> String {
        self.send(format!("{line}\r\n"));
        self.reply()
    }

    /// Asks each line in turn, and checks how its reply begins.
    #[track_caller]
    pub fn expect(&mut self, dialogue: &[(&str, &str)]) {
        for (line, expected) in dialogue {
            let reply = self.ask(line);
            let is_prefix =
                expected.starts_with(['-', '*', '%', '$']) && reply.starts_with(expected);
            assert!(is_prefix || reply == *expected, "{line}: {reply:?} is not {expected:?}");
        }
    }

    pub fn reply(&mut self) -> String {
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        let mut reply = line.strip_suffix("\r\n").expect("a whole line").to_owned();
        let length: usize = reply[1..].parse().unwrap_or(0);
        match reply.as_bytes()[0] {
            b'$' if reply != "$-1" => {
                let mut text = vec![0; length + 2];
                self.0.read_exact(&mut text).unwrap();
                reply += &format!(" {}", String::from_utf8_lossy(&text[..length]));
            }
            b'*' => (0..length).for_each(|_| reply += &format!(" {}", self.reply())),
            b'%' => (0..2 * length).for_each(|_| reply += &format!(" {}", self.reply())),
            _ => {}
        }
        reply
    }

    /// Whether the server closes the connection without another word.
    pub fn is_closed(&mut self) -> bool {
        self.0.read(&mut [0]).is_ok_and(|count| count == 0)
    }
}
