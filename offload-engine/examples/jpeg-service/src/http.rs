//! Just enough HTTP for one request on each connection. A real service would use a framework.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

const HEAD_BYTES: u64 = 16 << 10;
const BODY_BYTES: usize = 32 << 20;

/// Reads a request, and sends the status and the body that `answer` makes of its body.
pub(crate) fn serve(
    mut connection: &TcpStream,
    answer: impl FnOnce(&[u8]) -> (&'static str, Vec<u8>),
) -> io::Result<()> {
    connection.set_read_timeout(Some(Duration::from_secs(30)))?;
    connection.set_write_timeout(Some(Duration::from_secs(30)))?;
    let (mut input, mut head) = (BufReader::new(connection), Vec::new());
    // The head ends with an empty line.
    let mut limited = input.by_ref().take(HEAD_BYTES);
    while limited.read_until(b'\n', &mut head)? > b"\r\n".len() {}
    let mut headers = [httparse::EMPTY_HEADER; 64];
    httparse::Request::new(&mut headers).parse(&head).map_err(io::Error::other)?;
    let header = |name: &str| headers.iter().find(|it| it.name.eq_ignore_ascii_case(name));
    let length =
        header("content-length").and_then(|it| str::from_utf8(it.value).ok()?.parse().ok());
    let (status, body) = match length {
        Some(length @ ..=BODY_BYTES) => {
            if header("expect").is_some() {
                connection.write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
            }
            let mut body = vec![0; length];
            input.read_exact(&mut body)?;
            answer(&body)
        }
        Some(_) => ("413 Content Too Large", "the limit is 32 MiB\n".into()),
        None => ("411 Length Required", "send a JPEG, as with curl --data-binary @FILE\n".into()),
    };
    let head =
        format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
    connection.write_all(head.as_bytes()).and_then(|()| connection.write_all(&body))
}
