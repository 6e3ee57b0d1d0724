//! `shapewatch.yaml`, and everything else that a daemon reads from its working directory.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_rustls::TlsAcceptor;
use url::Url;

use crate::alert::{self, Route};
use crate::drift::{Contract, Settings, ToolSettings};
use crate::probe::{self, Probe};
use crate::shape::time::{HOUR, MINUTE};
use crate::wire::net;
use crate::yaml::{self, ConfigError, ConfigErrors, Loader, Located, Secret};

pub(crate) const FILE: &str = "shapewatch.yaml";
pub(crate) const FOLDERS: [&str; 3] = ["probes", "alerts", "baselines"];

/// The daemon's own settings. Every key is optional.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct DaemonFile {
    /// The environment of observations and probes that name none.
    pub env: String,
    /// Where people reach this daemon, for the links in alerts. Defaults to where it listens.
    #[schemars(with = "Option<String>")]
    #[serde(deserialize_with = "web_address")]
    pub url: Option<Url>,
    /// Detection settings, by tool name or by a pattern with `*`.
    pub tools: BTreeMap<String, ToolSettings>,
    /// The most tools to watch, counting each environment.
    pub max_tools: usize,
    /// The memory to stay within, as in `512MiB`. A change takes effect at the next start.
    #[schemars(with = "String", extend("type" = ["string", "integer"]))]
    pub max_memory: ByteSize,
    /// Reverse proxies whose traffic is watched.
    pub proxies: Vec<crate::proxy::Config>,
    pub tokens: Tokens,
    /// Where faults may be injected, and the experiments to run there.
    pub chaos: crate::chaos::experiment::Settings,
    /// Serve HTTPS. A change takes effect at the next start.
    pub tls: Option<Tls>,
}

/// With either token set, every route but `/health` needs one.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Tokens {
    /// Sends calls and reads metrics. Defaults to SHAPEWATCH_TOKEN.
    pub send: Option<Secret>,
    /// Does everything. Defaults to SHAPEWATCH_ADMIN_TOKEN.
    pub admin: Option<Secret>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tls {
    /// A PEM file with the certificate, followed by its chain.
    pub certificate: PathBuf,
    /// A PEM file with the private key.
    pub key: PathBuf,
}

/// All of a daemon's files, checked.
#[derive(Clone, Default)]
pub(crate) struct Config {
    pub file: DaemonFile,
    pub contracts: Vec<Contract>,
    pub probes: Vec<Arc<Probe>>,
    pub alerts: Vec<Route>,
    /// Some probes or sinks are left out, because they had mistakes when the daemon started.
    pub is_partial: bool,
}

/// What a start makes of files that may have mistakes.
pub(super) struct Salvage {
    /// With the probes and sinks that are sound.
    pub config: Config,
    /// Those of `shapewatch.yaml`, unless not even they can be read.
    pub proxies: Option<Vec<crate::proxy::Config>>,
    pub mistakes: Result<(), ConfigErrors>,
    /// Without its settings and baselines, a daemon would keep what is private, and judge wrongly.
    pub can_monitor: bool,
}

impl Tokens {
    pub(crate) fn are_set(&self) -> bool {
        self.send.is_some() || self.admin.is_some()
    }
}

impl Tls {
    pub(crate) fn acceptor(&self) -> anyhow::Result<TlsAcceptor> {
        let chain = CertificateDer::pem_file_iter(&self.certificate).and_then(Iterator::collect);
        let chain = chain.with_context(|| format!("cannot read {}", self.certificate.display()))?;
        let key = PrivateKeyDer::from_pem_file(&self.key);
        let key = key.with_context(|| format!("cannot read {}", self.key.display()))?;
        let config = rustls::ServerConfig::builder_with_provider(net::tls_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .context("the TLS certificate and key do not make a pair")?;
        Ok(Arc::new(config).into())
    }
}

impl Default for DaemonFile {
    fn default() -> Self {
        let defaults = Settings::default();
        Self {
            env: defaults.env,
            url: None,
            tools: defaults.tools,
            max_tools: defaults.max_tools,
            max_memory: ByteSize::mib(256),
            proxies: Vec::new(),
            tokens: Tokens::default(),
            chaos: Default::default(),
            tls: None,
        }
    }
}

fn web_address<'de, D: serde::Deserializer<'de>>(text: D) -> Result<Option<Url>, D::Error> {
    let url = net::web_url(&String::deserialize(text)?);
    let fix = "write it as in https://shapewatch.example.com";
    let mistake = || serde::de::Error::custom(yaml::mistake("this is no web address", fix));
    url.map(Some).ok_or_else(mistake)
}

impl Config {
    /// Reads every file in `folder`, where the empty path is the working directory.
    pub(crate) fn load(folder: &Path, loader: Loader) -> Result<Self, ConfigErrors> {
        let salvage = Self::salvage(folder, loader);
        salvage.mistakes.map(|()| salvage.config)
    }

    pub(super) fn salvage(folder: &Path, mut loader: Loader) -> Salvage {
        let mut config = Self::detection_only(folder, &mut loader);
        let can_monitor = loader.clone().finish(()).is_ok();
        let proxies = match can_monitor {
            true => Some(config.file.proxies.clone()),
            false => proxies_alone(&folder.join(FILE), loader.clone()),
        };
        config.probes = probe::load(&mut loader, &folder.join("probes"), &config.file.env);
        config.alerts = alert::load(&mut loader, &folder.join("alerts"));
        let mistakes = loader.finish(());
        config.is_partial = mistakes.is_err();
        Salvage {
            config,
            proxies,
            mistakes,
            can_monitor,
        }
    }

    /// Reads `shapewatch.yaml` and `baselines/`, which is all that offline commands need.
    pub(crate) fn detection_only(folder: &Path, loader: &mut Loader) -> Self {
        let misnamed = folder.join(FILE).with_extension("yml");
        if misnamed.exists() {
            loader.report(ConfigError {
                file: misnamed,
                line: 1,
                problem: "a file of this name is not read".into(),
                fix: format!("name it {FILE}"),
            });
        }
        Self {
            file: DaemonFile::load(&folder.join(FILE), loader),
            contracts: contracts(&folder.join("baselines"), loader),
            ..Self::default()
        }
    }

    /// Refuses to be reachable from other machines without a token.
    pub(crate) fn check_exposure(&self, address: SocketAddr) -> anyhow::Result<()> {
        ensure!(
            address.ip().is_loopback() || self.file.tokens.are_set(),
            "listening on {address} needs a token\n  \
         fix: set SHAPEWATCH_TOKEN for hooks and SHAPEWATCH_ADMIN_TOKEN for people"
        );
        Ok(())
    }

    /// What counting and judging are told. `secret` keys the hashes of values.
    pub(crate) fn settings(&self, secret: [u8; 32]) -> Settings {
        Settings {
            env: self.file.env.clone(),
            tools: self.file.tools.clone(),
            contracts: self.contracts.clone(),
            probed: probe::required_paths(&self.probes),
            servers: probe::servers(&self.probes),
            max_tools: self.file.max_tools,
            secret,
            ..Settings::default()
        }
    }
}

/// Reads `proxies`, whatever is wrong with the file's other keys.
fn proxies_alone(path: &Path, loader: Loader) -> Option<Vec<crate::proxy::Config>> {
    #[derive(Deserialize)]
    struct Forwarding {
        #[serde(default)]
        proxies: Vec<crate::proxy::Config>,
    }
    Some(loader.lenient().file::<Forwarding>(path)?.value.proxies)
}

impl DaemonFile {
    pub(crate) fn acceptor(&self) -> anyhow::Result<Option<TlsAcceptor>> {
        self.tls.as_ref().map(Tls::acceptor).transpose()
    }

    fn load(path: &Path, loader: &mut Loader) -> Self {
        let found = path.exists().then(|| loader.file::<Self>(path)).flatten();
        let mut file = found.map_or_else(Self::default, |file| {
            check(&file, loader);
            file.value
        });
        let from_environment = |name| {
            let token = std::env::var(name).ok();
            let token = token.filter(|token| !token.trim().is_empty());
            token.map(|token| Secret::from(token.trim()))
        };
        let Tokens { send, admin } = file.tokens;
        file.tokens = Tokens {
            send: send.or_else(|| from_environment("SHAPEWATCH_TOKEN")),
            admin: admin.or_else(|| from_environment("SHAPEWATCH_ADMIN_TOKEN")),
        };
        file
    }
}

fn check(file: &Located<DaemonFile>, loader: &mut Loader) {
    let mut require = |holds: bool, key: &str, fix: &str| {
        if !holds {
            let problem = format!("`{key}` cannot have this value");
            loader.report(file.origin.error(key, problem, fix));
        }
    };
    require(!file.env.is_empty(), "env", "name one, as in `staging`");
    require(file.max_tools > 0, "max_tools", "write 1 or more");
    let is_enough = (ByteSize::mib(128)..=ByteSize::tib(1)).contains(&file.max_memory);
    require(
        is_enough,
        "max_memory",
        "write from 128MiB to 1TiB, with its unit",
    );
    let Tokens { send, admin } = &file.tokens;
    for (key, token) in [("tokens.send", send), ("tokens.admin", admin)] {
        let usable = |token: &str| !token.is_empty() && token.chars().all(|c| c.is_ascii_graphic());
        require(
            token.as_ref().is_none_or(|token| usable(token.expose())),
            key,
            "use ASCII without spaces, as `openssl rand -hex 24` prints it",
        );
    }
    for (index, proxy) in file.proxies.iter().enumerate() {
        let is_taken = file.proxies[..index]
            .iter()
            .any(|it| it.listen == proxy.listen);
        let key = |name| format!("proxies.{index}.{name}");
        require(
            !is_taken || proxy.listen.port() == 0,
            &key("listen"),
            "give each proxy its own port",
        );
        require(
            proxy.env.as_deref() != Some(""),
            &key("env"),
            "name one, as in `staging`",
        );
    }
    for (name, tool) in &file.tools {
        require(
            tool.min_changed > 0,
            &format!("tools.{name}.min_changed"),
            "write 1 or more",
        );
        require(
            (0.0..=1.0).contains(&tool.min_share),
            &format!("tools.{name}.min_share"),
            "write a share from 0 to 1, as in 0.05 for 5%",
        );
        require(
            (MINUTE..=HOUR).contains(&tool.window),
            &format!("tools.{name}.window"),
            "write a duration from 1m to 1h",
        );
    }
    file.chaos.check(&file.origin, loader);
}

fn contracts(folder: &Path, loader: &mut Loader) -> Vec<Contract> {
    let found: Vec<Located<Contract>> = loader.folder(folder);
    let mut first = BTreeMap::new();
    for contract in &found {
        if let Some(other) = first.insert((&contract.tool, &contract.env), &contract.origin) {
            let problem = format!("{} already has a baseline at {other}", contract.tool);
            let fix = "remove one, or give each its own `env`";
            loader.report(contract.origin.error("tool", problem, fix));
        }
    }
    found.into_iter().map(|contract| contract.value).collect()
}
