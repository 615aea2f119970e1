//! The certificate of a port that speaks TLS.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::RwLock;
use postroad_model::{Error, Result, bounded, error, refuse, text};
use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio_rustls::TlsAcceptor;

/// A chain and its key, which can be replaced while the port is open.
#[derive(Debug)]
pub struct Certificate {
    chain: PathBuf,
    key: PathBuf,
    current: RwLock<Arc<CertifiedKey>>,
}

impl Certificate {
    /// Reads the files that `--{door}-certificate` and `--{door}-key` name, if they are given.
    pub fn load(door: &str, chain: Option<&Path>, key: Option<&Path>) -> Result<Option<Arc<Self>>> {
        let (chain, key) = match (chain, key) {
            (Some(chain), Some(key)) => (chain, key),
            (None, None) => return Ok(None),
            _ => refuse!(
                InvalidConfiguration,
                "TLS needs a certificate and its key; give both --{door}-certificate and --{door}-key"
            ),
        };
        let current = RwLock::new(certified_key(chain, key)?);
        Ok(Some(Arc::new(Self { chain: chain.into(), key: key.into(), current })))
    }

    /// Reads the files again, for new connections. After an error the old certificate stays in use.
    pub fn reload(&self) -> Result<()> {
        *self.current.write() = certified_key(&self.chain, &self.key)?;
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.chain
    }

    pub(crate) fn acceptor(self: Arc<Self>) -> TlsAcceptor {
        let mut config = ServerConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()
            .expect("ring supports them")
            .with_no_client_auth()
            .with_cert_resolver(self);
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Arc::new(config).into()
    }
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current.read().clone())
    }
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange")]
fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn certified_key(certificate: &Path, key: &Path) -> Result<Arc<CertifiedKey>> {
    let chain: Result<Vec<_>, _> =
        CertificateDer::pem_slice_iter(read(certificate)?.as_bytes()).collect();
    let chain = chain.ok().filter(|chain| !chain.is_empty());
    let chain = chain.ok_or_else(|| lacks(certificate, "certificate"))?;
    let secret = PrivateKeyDer::from_pem_slice(read(key)?.as_bytes())
        .map_err(|_| lacks(key, "private key without a password"))?;
    CertifiedKey::from_der(chain, secret, &provider()).map(Arc::new).map_err(|cause| {
        error!(
            InvalidConfiguration,
            "{} cannot be used with the key {} ({cause}); give the key that the first certificate was made for",
            certificate.display(),
            key.display()
        )
    })
}

fn read(path: &Path) -> Result<String> {
    let bytes = bounded::read_file(path, bounded::PEM_BYTES).map_err(|cause| {
        error!(InvalidConfiguration, "cannot read {}: {cause}; check the path", path.display())
    })?;
    text::decode(&bytes).map_err(|_| lacks(path, "text"))
}

fn lacks(path: &Path, what: &str) -> Error {
    error!(
        InvalidConfiguration,
        "{} holds no {what}; give a file in PEM form, with a line that begins -----BEGIN",
        path.display()
    )
}
