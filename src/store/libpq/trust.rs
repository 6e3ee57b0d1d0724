//! Which certificates a PostgreSQL server may show.
//!
//! libpq takes more than browsers do, and PostgreSQL's manual makes just those: a certificate that is
//! its own authority, one of X.509 version 1, and one that names its host only in the common name.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use rustls_platform_verifier::BuilderVerifierExt;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::{Certificate, Version};

use crate::wire::net;

pub(crate) enum Trust {
    /// The connection is encrypted, and the server is not identified.
    Anyone,
    /// The system's authorities. They sign for anyone, so the name is always checked.
    System,
    File {
        file: String,
        checks_name: bool,
    },
}

impl Trust {
    pub(crate) fn client(&self) -> Result<ClientConfig> {
        let provider = net::tls_provider();
        let algorithms = provider.signature_verification_algorithms;
        let builder = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?;
        let roots = match self {
            Self::System => return Ok(builder.with_platform_verifier()?.with_no_client_auth()),
            Self::Anyone => None,
            Self::File { file, checks_name } => {
                let roots = Roots::read(file, *checks_name);
                Some(roots.with_context(|| format!("cannot read sslrootcert {file}"))?)
            }
        };
        let verifier = Arc::new(Verifier { roots, algorithms });
        let builder = builder
            .dangerous()
            .with_custom_certificate_verifier(verifier);
        Ok(builder.with_no_client_auth())
    }
}

type Algorithms<'a> = &'a [&'a dyn SignatureVerificationAlgorithm];

#[derive(Debug)]
struct Roots {
    certificates: Vec<Certificate>,
    anchors: RootCertStore,
    checks_name: bool,
}

impl Roots {
    fn read(file: &str, checks_name: bool) -> Result<Self> {
        let (mut certificates, mut anchors) = (Vec::new(), RootCertStore::empty());
        for der in CertificateDer::pem_file_iter(file)? {
            let der = der?;
            certificates.push(parse(&der)?);
            anchors.add(der)?;
        }
        ensure!(!anchors.is_empty(), "it holds no PEM certificate");
        Ok(Self {
            certificates,
            anchors,
            checks_name,
        })
    }

    /// Whether it is one of the roots, or is of version 1 and signed by one.
    fn vouch_directly(&self, shown: &Certificate, algorithms: Algorithms) -> bool {
        let is_signed_by = |root: &Certificate| {
            let (Ok(signed), signature) =
                (shown.tbs_certificate.to_der(), shown.signature.raw_bytes())
            else {
                return false;
            };
            has_signed(root, &signed, signature, algorithms)
        };
        let is_first_version = shown.tbs_certificate.version == Version::V1;
        (self.certificates.iter())
            .any(|root| root == shown || is_first_version && is_signed_by(root))
    }
}

#[derive(Debug)]
struct Verifier {
    roots: Option<Roots>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        der: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(roots) = &self.roots else {
            return Ok(ServerCertVerified::assertion());
        };
        let (shown, algorithms) = (parse(der)?, self.algorithms.all);
        if roots.vouch_directly(&shown, algorithms) {
            check_dates(&shown, now)?;
        } else {
            let parsed =
                ParsedCertificate::try_from(der).or(Err(CertificateError::UnknownIssuer))?;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &roots.anchors,
                chain,
                now,
                algorithms,
            )?;
        }
        if roots.checks_name && !has_common_name(&shown, &host.to_str()) {
            let parsed =
                ParsedCertificate::try_from(der).or(Err(CertificateError::NotValidForName))?;
            verify_server_name(&parsed, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let (signer, mut mapping) = (parse(der)?, self.algorithms.mapping.iter());
        let is_valid = mapping.any(|(scheme, algorithms)| {
            *scheme == signed.scheme && has_signed(&signer, message, signed.signature(), algorithms)
        });
        let valid = is_valid.then(HandshakeSignatureValid::assertion);
        Ok(valid.ok_or(CertificateError::BadSignature)?)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = parse(der)?.tbs_certificate.subject_public_key_info.to_der();
        let key = key.or(Err(CertificateError::BadEncoding))?;
        verify_tls13_signature_with_raw_key(message, &key.into(), signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn parse(der: &[u8]) -> Result<Certificate, Error> {
    Ok(Certificate::from_der(der).or(Err(CertificateError::BadEncoding))?)
}

fn has_signed(signer: &Certificate, message: &[u8], signature: &[u8], by: Algorithms) -> bool {
    let key = signer
        .tbs_certificate
        .subject_public_key_info
        .subject_public_key
        .raw_bytes();
    (by.iter()).any(|algorithm| algorithm.verify_signature(key, message, signature).is_ok())
}

fn check_dates(certificate: &Certificate, now: UnixTime) -> Result<(), CertificateError> {
    let valid = certificate.tbs_certificate.validity;
    match now.as_secs() {
        now if now < valid.not_before.to_unix_duration().as_secs() => {
            Err(CertificateError::NotValidYet)
        }
        now if now > valid.not_after.to_unix_duration().as_secs() => Err(CertificateError::Expired),
        _ => Ok(()),
    }
}

/// The common name counts only in a certificate that lists no other names.
fn has_common_name(certificate: &Certificate, host: &str) -> bool {
    let body = &certificate.tbs_certificate;
    let wildcard = host.find('.').map(|dot| format!("*{}", &host[dot..]));
    let mut attributes = body.subject.0.iter().flat_map(|part| part.0.iter());
    let name = attributes.find(|attribute| attribute.oid == COMMON_NAME);
    let is_host = |name: &[u8]| {
        let mut forms = wildcard.as_deref().into_iter().chain([host]);
        forms.any(|form| name.eq_ignore_ascii_case(form.as_bytes()))
    };
    matches!(body.get::<SubjectAltName>(), Ok(None))
        && name.is_some_and(|it| is_host(it.value.value()))
}
