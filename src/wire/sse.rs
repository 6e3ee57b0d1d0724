//! Server-sent events: reading them from chunks cut anywhere, and writing them.

use std::fmt::Write;

/// The most that one event may hold before it ends.
pub const MAX_EVENT: usize = 64 << 20;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Event {
    pub name: Option<String>,
    /// Its `data` lines joined by newlines. Empty for an event that only sets `id` or `retry`.
    pub data: String,
    pub id: Option<String>,
    pub retry: Option<u64>,
}

impl Event {
    pub fn data(data: impl ToString) -> Self {
        Self {
            data: data.to_string(),
            ..Self::default()
        }
    }

    pub fn named(name: &str, data: impl ToString) -> Self {
        Self {
            name: Some(name.into()),
            ..Self::data(data)
        }
    }

    /// The event as it goes on the wire, with the blank line that ends it.
    pub fn encode(&self) -> String {
        let mut wire = String::with_capacity(self.data.len() + 64);
        let retry = self.retry.map(|retry| retry.to_string());
        for (field, value) in [("event", &self.name), ("id", &self.id), ("retry", &retry)] {
            if let Some(value) = value {
                let _ = writeln!(wire, "{field}: {}", value.replace(['\r', '\n'], " "));
            }
        }
        for line in self.data.replace("\r\n", "\n").split(['\r', '\n']) {
            let _ = writeln!(wire, "data: {line}");
        }
        wire + "\n"
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a server-sent event is longer than {} MiB", MAX_EVENT >> 20)]
pub struct TooLong;

/// Turns a stream's chunks into events. An event that the stream leaves unfinished never comes.
#[derive(Debug, Default)]
pub struct Reader {
    line: Vec<u8>,
    event: Event,
    /// The last line ended in CR, so an LF that comes next belongs to it.
    after_cr: bool,
    past_first_line: bool,
}

impl Reader {
    /// The events that `chunk` completes.
    pub fn push(&mut self, chunk: &[u8]) -> Result<Vec<Event>, TooLong> {
        let events = self.read(chunk);
        if self.line.len() + self.event.data.len() > MAX_EVENT {
            return Err(TooLong);
        }
        Ok(events)
    }

    fn read(&mut self, mut chunk: &[u8]) -> Vec<Event> {
        let mut events = Vec::new();
        while !chunk.is_empty() {
            if std::mem::take(&mut self.after_cr) && chunk[0] == b'\n' {
                chunk = &chunk[1..];
            }
            let Some(end) = memchr::memchr2(b'\r', b'\n', chunk) else {
                self.line.extend_from_slice(chunk);
                break;
            };
            self.line.extend_from_slice(&chunk[..end]);
            self.after_cr = chunk[end] == b'\r';
            chunk = &chunk[end + 1..];
            events.extend(self.end_line());
            self.line.clear();
        }
        events
    }

    fn end_line(&mut self) -> Option<Event> {
        let text = String::from_utf8_lossy(&self.line);
        let mut line = &*text;
        if !std::mem::replace(&mut self.past_first_line, true) {
            line = line.strip_prefix('\u{feff}').unwrap_or(line);
        }
        if line.is_empty() {
            let mut event = std::mem::take(&mut self.event);
            let had_data = event.data.pop().is_some();
            return (had_data || event.id.is_some() || event.retry.is_some()).then_some(event);
        }
        let (field, value) = line.split_once(':').unwrap_or((line, ""));
        let value = value.strip_prefix(' ').unwrap_or(value);
        match field {
            "data" => self.event.data.extend([value, "\n"]),
            "event" => self.event.name = Some(value.into()),
            "id" => self.event.id = Some(value.into()),
            "retry" => self.event.retry = value.parse().ok().or(self.event.retry),
            _ => {}
        }
        None
    }
}

/// The finished events of a stream that is already in memory.
pub fn parse(stream: &[u8]) -> Vec<Event> {
    Reader::default().read(stream)
}
