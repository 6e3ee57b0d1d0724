//! Sends mail over SMTP, with a text part and an HTML part.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexSet;
use lettre::address::{Address, Envelope};
use lettre::message::{Mailbox, MultiPart};
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::client::{Certificate, Tls, TlsParameters};
use lettre::transport::smtp::{AsyncSmtpTransportBuilder, Error};
use lettre::{AsyncSmtpTransport, AsyncTransport, Tokio1Executor};
use maud::{Markup, html};
use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::{Attempt, Failure, Flaw, Habits, Retry, Sink, TIMEOUT};
use crate::alert::{Message, Wording};
use crate::shape::time::MINUTE;
use crate::wire::net;
use crate::yaml::Secret;

/// One or more mailboxes.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Email {
    /// `smtp://HOST:PORT` (587 by default), or `smtps://HOST:PORT` for TLS from the start (465).
    smtp: Secret,
    /// Whether `smtp://` insists on STARTTLS. The default is yes, except to this machine.
    starttls: Option<bool>,
    username: Option<Secret>,
    password: Option<Secret>,
    /// A PEM file of further certificate authorities to trust.
    ca: Option<PathBuf>,
    /// An address, or `Name <address>`.
    from: String,
    to: Vec<String>,
    /// The one of `to` that this copy of the sink delivers to.
    #[serde(skip)]
    only: Option<Address>,
}

impl Email {
    fn transport(&self) -> Result<AsyncSmtpTransportBuilder, Flaw> {
        let fix = "write it as in smtp://mail.example.com:587 or smtps://mail.example.com";
        let flaw = Flaw::new("smtp", "is not a mail server's address", fix);
        let url = Url::parse(&self.smtp.current()).map_err(|_| flaw)?;
        let host = url.host_str().ok_or(flaw)?.trim_matches(['[', ']']);
        if url.query().is_some() {
            let fix = "remove the part from `?` on, and set `starttls: true` if you meant that";
            return Err(Flaw::new("smtp", "takes no options", fix));
        }
        let is_local = net::is_loopback(host);
        let (tls, port) = match (url.scheme(), self.starttls.unwrap_or(!is_local)) {
            ("smtps", _) => (Tls::Wrapper(self.tls(host)?), 465),
            ("smtp", true) => (Tls::Required(self.tls(host)?), 587),
            ("smtp", false) => (Tls::None, 25),
            _ => return Err(flaw),
        };
        let builder = AsyncSmtpTransport::<Tokio1Executor>::builder_dangerous(host)
            .port(url.port().unwrap_or(port))
            .tls(tls);
        Ok(match self.login(&url)? {
            Some(login) => builder.credentials(login),
            None => builder,
        })
    }

    fn tls(&self, host: &str) -> Result<TlsParameters, Flaw> {
        net::install_tls();
        let fix = "name a readable PEM file of certificates";
        let flaw = Flaw::new("ca", "gives no certificate to trust", fix);
        let mut parameters = TlsParameters::builder(host.into());
        if let Some(file) = &self.ca {
            let pem = std::fs::read(file).map_err(|_| flaw)?;
            let authority = Certificate::from_pem(&pem).map_err(|_| flaw)?;
            parameters = parameters.add_root_certificate(authority);
        }
        parameters.build().map_err(|_| flaw)
    }

    /// From the settings, else from the address.
    fn login(&self, url: &Url) -> Result<Option<Credentials>, Flaw> {
        let either = |setting: &Option<Secret>, in_url: &str| {
            let in_url = || percent_decode_str(in_url).decode_utf8_lossy().into_owned();
            let text = setting.as_ref().map_or_else(in_url, Secret::current);
            Some(text).filter(|text| !text.is_empty())
        };
        let username = either(&self.username, url.username());
        let password = either(&self.password, url.password().unwrap_or_default());
        let fix = "set both `username` and `password`, or neither";
        match (username, password) {
            (Some(username), Some(password)) => Ok(Some(Credentials::new(username, password))),
            (None, None) => Ok(None),
            (Some(_), None) => Err(Flaw::new("username", "has no password", fix)),
            (None, Some(_)) => Err(Flaw::new("password", "has no username", fix)),
        }
    }

    fn mailboxes(&self) -> Result<(Mailbox, Vec<Mailbox>), Flaw> {
        let fix = "write each as in team@example.com or \"Team <team@example.com>\"";
        let flaw = |key| Flaw::new(key, "needs a valid mail address", fix);
        let from = self.from.parse().map_err(|_| flaw("from"))?;
        let to: Option<Vec<_>> = self.to.iter().map(|one| one.parse().ok()).collect();
        Ok((from, to.filter(|to| !to.is_empty()).ok_or(flaw("to"))?))
    }

    fn mail(&self, message: &Message) -> Result<lettre::Message, Failure> {
        let (from, to) = self.mailboxes()?;
        let wording = message.wording();
        let mail_id = |id: &str| format!("<{id}@{}>", from.email.domain());
        let mut mail = lettre::Message::builder()
            .message_id(Some(mail_id(&message.id())))
            .subject(&wording.subject);
        if let [alert] = message.alerts.as_slice() {
            // Mail programs then show an incident as one conversation.
            mail = mail.references(mail_id(&alert.event.id));
        }
        if let Some(only) = &self.only {
            let envelope = Envelope::new(Some(from.email.clone()), vec![only.clone()]);
            mail = mail.envelope(envelope.map_err(Failure::unavailable)?);
        }
        let parts = MultiPart::alternative_plain_html(wording.to_string(), page(&wording).0);
        let mail = to.into_iter().fold(mail.from(from), |mail, to| mail.to(to));
        mail.multipart(parts).map_err(Failure::unavailable)
    }

    fn failure(&self, error: Error) -> Failure {
        let retry = match error.status().map(u16::from) {
            // A login can be repaired, so the alert waits. Slowly, or the account gets locked.
            Some(530..=538) => Retry::Sink(5 * MINUTE),
            Some(500..) => Retry::Never,
            _ => Retry::Sink(Duration::ZERO),
        };
        let cause = match &self.only {
            Some(recipient) => format!("for {recipient}: {error}"),
            None => error.to_string(),
        };
        Failure { cause, retry }
    }
}

fn page(wording: &Wording) -> Markup {
    let block = "background:#f4f5f7;color:#1c2128;padding:10px;white-space:pre-wrap";
    let line_style = |line: &str| match line.as_bytes().first() {
        Some(b'-') => "color:#b42318",
        Some(b'+') => "color:#146c2e",
        _ => "",
    };
    html! {
        div style="font:15px/1.5 system-ui,sans-serif;max-width:720px" {
            h2 style=(format!("color:#{:06x}", wording.colour())) { (wording.subject) }
            ul { @for line in &wording.lines { li { (line) } } }
            table {
                @for (name, text) in &wording.facts {
                    tr { th align="left" valign="top" style="padding-right:12px" { (name) } td { (text) } }
                }
            }
            @if !wording.diff.is_empty() {
                pre style=(block) {
                    @for line in &wording.diff { span style=(line_style(line)) { (line) } "\n" }
                }
            }
            @if let Some(link) = &wording.link { p { a href=(link) { "Open in shapewatch" } } }
            @if !wording.commands.is_empty() { pre style=(block) { (wording.commands.join("\n")) } }
        }
    }
}

impl Sink for Email {
    fn kind(&self) -> &'static str {
        "email"
    }

    fn address(&self) -> &Secret {
        &self.smtp
    }

    fn check(&self) -> Result<(), Flaw> {
        self.transport()?;
        self.mailboxes().map(drop)
    }

    fn habits(&self) -> Habits {
        Habits {
            digests: true,
            ..Habits::default()
        }
    }

    fn send<'a>(&'a self, message: &'a Message) -> Attempt<'a> {
        Box::pin(async move {
            let transport = self.transport()?.build::<Tokio1Executor>();
            let sent = tokio::time::timeout(TIMEOUT, transport.send(self.mail(message)?)).await;
            let sent = sent.map_err(|_| Failure::unavailable("the mail server took too long"))?;
            sent.map(drop).map_err(|error| self.failure(error))
        })
    }

    fn recipients(&self) -> Vec<(String, Arc<dyn Sink>)> {
        let to = self.mailboxes().into_iter().flat_map(|(_, to)| to);
        let addresses: IndexSet<_> = to.map(|mailbox| mailbox.email).collect();
        let alone = |address: Address| -> (String, Arc<dyn Sink>) {
            let (name, only) = (address.to_string(), Some(address));
            (
                name,
                Arc::new(Self {
                    only,
                    ..self.clone()
                }),
            )
        };
        addresses.into_iter().map(alone).collect()
    }
}
