//! An SMTP server that keeps every mail.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::wait_for;

/// A mail as it was sent, after a `Delivered-To` header, with `\n` for line ends.
#[derive(Clone, Debug)]
pub struct Mail(pub String);

#[derive(Clone)]
pub struct Mailbox {
    /// `smtp://127.0.0.1:PORT`
    pub url: String,
    mails: Arc<Mutex<Vec<Mail>>>,
    verdict: Arc<Mutex<(&'static str, &'static str)>>,
}

impl Mail {
    /// A header's unfolded value, or nothing.
    pub fn header(&self, name: &str) -> String {
        let head = self.0.split("\n\n").next().unwrap().replace("\n ", " ");
        let mut fields = head.lines().filter_map(|line| line.split_once(": "));
        let found = fields.find(|(field, _)| field.eq_ignore_ascii_case(name));
        found.map_or("", |(_, value)| value).into()
    }

    /// The decoded part of this type, as in `text/plain`.
    pub fn part(&self, content_type: &str) -> String {
        let (_, part) = self.0.split_once(content_type).unwrap();
        let (head, body) = part.split_once("\n\n").unwrap();
        let body = body.split("\n--").next().unwrap();
        if head.contains("base64") {
            let bytes = BASE64_STANDARD.decode(body.replace('\n', "")).unwrap();
            return String::from_utf8(bytes).unwrap();
        } else if !head.contains("quoted-printable") {
            return body.into();
        }
        let escaped = body
            .replace("=\n", "")
            .replace('%', "%25")
            .replace('=', "%");
        let decoded = percent_encoding::percent_decode_str(&escaped);
        decoded.decode_utf8().unwrap().into()
    }
}

impl Mailbox {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mailbox = Self {
            url: format!("smtp://{}", listener.local_addr().unwrap()),
            mails: Arc::default(),
            verdict: Arc::new(Mutex::new(("", "250 ok"))),
        };
        let shared = mailbox.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(shared.clone().converse(stream));
            }
        });
        mailbox
    }

    /// Sets the reply to each recipient, as in `550 no such user`.
    pub fn answer(&self, verdict: &'static str) {
        self.answer_for("", verdict);
    }

    /// The same for the recipients whose address holds `whom`. The others are accepted.
    pub fn answer_for(&self, whom: &'static str, verdict: &'static str) {
        *self.verdict.lock() = (whom, verdict);
    }

    /// Waits for at least `count` mails, and returns all so far.
    pub async fn received(&self, count: usize) -> Vec<Mail> {
        wait_for(&format!("{count} mails"), async || {
            Some(self.mails.lock().clone()).filter(|mails| mails.len() >= count)
        })
        .await
    }

    async fn converse(self, stream: TcpStream) -> std::io::Result<()> {
        let (reader, mut writer) = stream.into_split();
        let mut lines = BufReader::new(reader).lines();
        writer.write_all(b"220 ready\r\n").await?;
        let mut envelope = String::new();
        while let Some(command) = lines.next_line().await? {
            let reply = match command.split(' ').next() {
                Some("DATA") => {
                    writer.write_all(b"354 go on\r\n").await?;
                    let mut text = std::mem::take(&mut envelope);
                    while let Some(line) = lines.next_line().await?.filter(|line| line != ".") {
                        text.extend([line.strip_prefix('.').unwrap_or(&line), "\n"]);
                    }
                    self.mails.lock().push(Mail(text));
                    "250 ok"
                }
                Some("RCPT") => {
                    let (whom, verdict) = *self.verdict.lock();
                    match command.contains(whom) && !verdict.starts_with('2') {
                        true => verdict,
                        false => {
                            envelope +=
                                &format!("Delivered-To: {}\n", &command["RCPT TO:".len()..]);
                            "250 ok"
                        }
                    }
                }
                Some("QUIT") => "221 bye",
                _ => "250 ok",
            };
            writer.write_all(format!("{reply}\r\n").as_bytes()).await?;
        }
        Ok(())
    }
}
