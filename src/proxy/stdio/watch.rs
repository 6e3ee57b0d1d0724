//! Passes bytes on as they come, and reads tool calls out of them on the side.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;
use std::thread;

use super::{Pipes, Uplink};
use crate::proxy::{Call, MAX_BODY};

/// Returns when the server's output ends.
pub(super) fn run(mut pipes: Pipes, uplink: &Arc<Uplink>) {
    let asking = uplink.clone();
    thread::spawn(move || {
        let mut lines = Lines::default();
        each_chunk(pipes.input, |chunk| {
            // Noted first, or the reply could overtake the note.
            lines.push(chunk, |line| {
                let Some((line, call)) = line.and_then(|it| Some((it, Call::of_mcp(it)?))) else {
                    return;
                };
                if call.watched {
                    asking.expect(call);
                } else if call
                    .rpc()
                    .is_some_and(|it| it.method == "notifications/cancelled")
                {
                    asking.give_up(line);
                }
            });
            pipes.to_server.write_all(chunk)
        })
    });
    let mut lines = Lines::default();
    let _ = each_chunk(pipes.from_server, |chunk| {
        pipes.output.write_all(chunk)?;
        lines.push(chunk, |line| match line {
            Some(line) => uplink.overhear(line),
            None => uplink.lost(),
        });
        Ok(())
    });
}

fn each_chunk(
    mut from: impl Read,
    mut take: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        match from.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(length) => take(&buffer[..length])?,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

/// Cuts chunks into lines, copying only a line that spans chunks.
#[derive(Default)]
struct Lines {
    start: Vec<u8>,
    too_long: bool,
}

impl Lines {
    /// Calls `take` for each line that `chunk` ends: with `None` if it is too long to hold.
    fn push(&mut self, mut chunk: &[u8], mut take: impl FnMut(Option<&[u8]>)) {
        while let Some(end) = memchr::memchr(b'\n', chunk) {
            if self.start.is_empty() && !self.too_long {
                take(Some(&chunk[..end]));
            } else {
                self.hold(&chunk[..end]);
                take((!self.too_long).then_some(&self.start));
                self.start.clear();
                self.start.shrink_to(1 << 20);
                self.too_long = false;
            }
            chunk = &chunk[end + 1..];
        }
        self.hold(chunk);
    }

    fn hold(&mut self, part: &[u8]) {
        self.too_long |= self.start.len() + part.len() > MAX_BODY;
        if !self.too_long {
            self.start.extend_from_slice(part);
        }
    }
}
