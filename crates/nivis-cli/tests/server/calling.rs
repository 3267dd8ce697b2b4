//! Calling a node with a token.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use nivis_testkit::{Node, Reply};

pub fn bearer(token: &str) -> String {
    format!("Authorization: Bearer {token}")
}

pub fn get(node: &Node, token: &str, path: &str) -> Reply {
    node.request("GET", path, &[&bearer(token)], "")
}

pub fn post(node: &Node, token: &str, path: &str, body: &str) -> Reply {
    node.request("POST", path, &[&bearer(token)], body)
}

/// The value of the series written exactly as `series`.
#[track_caller]
pub fn metric(node: &Node, token: &str, series: &str) -> f64 {
    let page = get(node, token, "/metrics").body;
    let value = page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    value.unwrap_or_else(|| panic!("no {series} in\n{page}")).parse().unwrap()
}

/// A connection that has logged in.
pub struct Redis(BufReader<TcpStream>);

impl Redis {
    pub fn connect(node: &Node, token: &str) -> Self {
        let mut redis = Self(BufReader::new(TcpStream::connect(node.resp()).unwrap()));
        assert_eq!(redis.ask(&format!("AUTH {token}")), "+OK");
        redis
    }

    pub fn ask(&mut self, command: &str) -> String {
        self.pipeline(command, 1).remove(0)
    }

    /// Sends a command so many times in one write. The parts of a reply are joined by blanks.
    pub fn pipeline(&mut self, command: &str, times: usize) -> Vec<String> {
        self.0.get_mut().write_all(format!("{command}\r\n").repeat(times).as_bytes()).unwrap();
        (0..times).map(|_| self.reply()).collect()
    }

    fn reply(&mut self) -> String {
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        match line.trim_end().split_at(1) {
            ("*", count) => {
                Vec::from_iter((0..count.parse().unwrap()).map(|_| self.reply())).join(" ")
            }
            ("$", length) if length != "-1" => {
                let mut text = vec![0; length.parse::<usize>().unwrap() + 2];
                std::io::Read::read_exact(&mut self.0, &mut text).unwrap();
                String::from_utf8(text).unwrap().trim_end().to_owned()
            }
            _ => line.trim_end().to_owned(),
        }
    }
}
