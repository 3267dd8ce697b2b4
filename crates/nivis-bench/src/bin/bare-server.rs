//! The yardstick of `bench/servers.py`: a server that reads once, writes once and does nothing else.
//!
//! `bare-server PORT` listens on loopback. It answers RESP with one constant for each `*` in what
//! it read, and anything else with one constant HTTP reply. Both are as long as those of nivis.

use std::io::{self, Read, Write};
use std::net::Ipv4Addr;

use mio::net::TcpListener;
use mio::{Events, Interest, Poll, Token};

const HTTP: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n\
    cache-control: no-store\r\ndate: Thu, 01 Jan 2026 00:00:00 GMT\r\ncontent-length: 31\r\n\r\n\
    {\"ids\":[\"2136348033414072777\"]}";
const RESP: &[u8] = b":2136348033414072777\r\n";
const LISTENER: Token = Token(usize::MAX);

fn main() -> io::Result<()> {
    let port = std::env::args().nth(1).and_then(|port| port.parse().ok());
    let port: u16 = port.ok_or_else(|| io::Error::other("usage: bare-server PORT"))?;
    let mut listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port).into())?;
    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(1024));
    poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
    let (mut streams, mut input) = (Vec::new(), [0; 16 * 1024]);
    let integers = RESP.repeat(input.len());
    loop {
        match poll.poll(&mut events, None) {
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
            outcome => outcome?,
        }
        for event in &events {
            let Some(slot) = streams.get_mut(event.token().0) else {
                while let Ok((mut stream, _)) = listener.accept() {
                    stream.set_nodelay(true)?;
                    let token = Token(streams.len());
                    poll.registry().register(&mut stream, token, Interest::READABLE)?;
                    streams.push(Some(stream));
                }
                continue;
            };
            let Some(stream) = slot else { continue };
            let reply = match stream.read(&mut input) {
                Ok(count @ 1..) if input[0] == b'*' => {
                    let commands = memchr::memchr_iter(b'*', &input[..count]).count();
                    Some(&integers[..commands * RESP.len()])
                }
                Ok(1..) => Some(HTTP),
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => continue,
                _ => None,
            };
            if reply.is_none_or(|reply| stream.write_all(reply).is_err()) {
                *slot = None;
            }
        }
    }
}
