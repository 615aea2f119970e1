use std::sync::Arc;

use postroad_model::{ComputerId, ErrorKind};
use postroad_protocol::{Effort, Reason, ReasonCode, Secret};
use quinn::{Connection, Endpoint};
use rcgen::{CertificateParams, CertifiedIssuer, DnType, KeyPair, PKCS_ED25519};

use crate::{
    Caller, Member, Profile, Tls, UdpEndpoint, caller, close, dialler::Dialler, port, reason, tls,
};

pub(super) struct Authority(pub(super) CertifiedIssuer<'static, KeyPair>);

pub(super) fn id(number: u128) -> ComputerId {
    ComputerId(uuid::Uuid::from_u128(number))
}

impl Authority {
    pub(super) fn new() -> Self {
        let key = KeyPair::generate_for(&PKCS_ED25519).unwrap();
        Self(CertifiedIssuer::self_signed(CertificateParams::default(), key).unwrap())
    }

    pub(super) fn issue(&self, number: u128, role: &str) -> (Vec<u8>, Vec<u8>) {
        let key = KeyPair::generate_for(&PKCS_ED25519).unwrap();
        let mut params = CertificateParams::new([Member::dns_name(id(number))]).unwrap();
        params.distinguished_name.push(DnType::CommonName, format!("c{number}"));
        params.distinguished_name.push(DnType::OrganizationalUnitName, role);
        (params.signed_by(&key, &self.0).unwrap().der().to_vec(), key.serialize_der())
    }

    fn computer(&self, number: u128) -> (Tls, UdpEndpoint, String) {
        let (certificate, key) = self.issue(number, "member");
        let tls = Tls::new(self.0.der(), &certificate, &key).unwrap();
        let endpoint = tls.endpoint(([127, 0, 0, 1], 0).into(), b"secret").unwrap();
        let address = endpoint.local_addr().unwrap().to_string();
        (tls, endpoint, address)
    }

    pub(super) fn profile(&self, addresses: Vec<String>) -> Profile {
        Profile {
            user: "app".into(),
            secret: Secret("hunter2".into()),
            computer: "c1".into(),
            computer_id: id(1),
            addresses,
            authority: self.0.der().to_vec(),
        }
    }
}

async fn accept(endpoint: &Endpoint) -> Result<Connection, quinn::ConnectionError> {
    endpoint.accept().await.unwrap().await
}

#[test]
fn certificates_tell_the_role_and_must_be_ours() {
    let (ours, theirs) = (Authority::new(), Authority::new());
    let (certificate, key) = ours.issue(1, "founder");
    let tls = Tls::new(ours.0.der(), &certificate, &key).unwrap();
    for (role, expected) in
        [("founder", (true, true)), ("router", (true, false)), ("member", (false, false))]
    {
        let member = tls.verify_certificate(&ours.issue(2, role).0).unwrap();
        assert_eq!((member.id, &*member.name, member.role()), (id(2), "c2", role));
        assert_eq!((member.router, member.founder), expected);
    }
    assert!(tls.verify_certificate(&theirs.issue(2, "router").0).is_err());
    assert!(tls.verify_certificate(ours.0.der()).is_err());
    assert!(Tls::new(theirs.0.der(), &certificate, &key).is_err());
    assert!(Tls::new(ours.0.der(), &certificate, &ours.issue(1, "founder").1).is_err());
}

#[tokio::test]
async fn members_know_each_other_and_hear_why_a_link_closed() {
    let authority = Authority::new();
    let ((one, listener, address), (two, dialler, _)) =
        (authority.computer(1), authority.computer(2));
    let by_name = address.replace("127.0.0.1", "localhost");
    let (dialled, accepted) =
        tokio::join!(two.dial(&dialler, &by_name, id(1), Effort::FULL), accept(&listener));
    let (dialled, accepted) = (dialled.unwrap(), accepted.unwrap());
    assert_eq!(caller(&accepted), Ok(Caller::Computer(two.member().clone())));
    assert_eq!(caller(&dialled), Ok(Caller::Computer(one.member().clone())));
    close(&accepted, &Reason::new(ReasonCode(9999), "you were\nremoved"));
    let heard = reason(&dialled.closed().await);
    assert_eq!(heard, Reason::new(ReasonCode(9999), r"you were\nremoved"));

    let taken = one.endpoint(address.parse().unwrap(), b"").unwrap_err();
    assert!(taken.message().contains("already in use"), "{taken}");
}

#[tokio::test]
async fn only_the_expected_computer_of_our_cluster_will_do() {
    let authority = Authority::new();
    let (_, listener, address) = authority.computer(1);
    for ((tls, dialler, _), expected) in
        [(authority.computer(2), id(3)), (Authority::new().computer(2), id(1))]
    {
        let (dialled, accepted) =
            tokio::join!(tls.dial(&dialler, &address, expected, Effort::FULL), accept(&listener));
        assert!(dialled.unwrap_err().message().contains("is another one"));
        assert!(accepted.is_err());
    }
}

#[tokio::test]
async fn a_link_needs_a_certificate_and_a_client_does_not() {
    let authority = Authority::new();
    let (_, listener, address) = authority.computer(1);
    let profile = authority.profile(vec!["no port".into(), address.clone()]);
    let (connected, accepted) = tokio::join!(profile.connect(None), accept(&listener));
    connected.unwrap();
    assert_eq!(caller(&accepted.unwrap()), Ok(Caller::Client));
    let error = profile.connect(Some("no port")).await.unwrap_err();
    assert!(error.message().contains("HOST:PORT"), "{error}");

    let mut bare = (*tls::application(authority.0.der()).unwrap()).clone();
    bare.alpn_protocols = vec![tls::LINK_PROTOCOL.to_vec()];
    let mut foreign = bare.clone();
    let (stranger, ..) = Authority::new().computer(2);
    foreign.client_auth_cert_resolver = stranger.dialler.client_auth_cert_resolver.clone();
    let hosts = [address.as_str()];
    let link = async |config| {
        Dialler::default().dial(&Arc::new(config), &hosts, id(1), Effort::FULL).await
    };

    let (_held, accepted) = tokio::join!(link(bare), accept(&listener));
    assert_eq!(caller(&accepted.unwrap()).unwrap_err().kind(), ErrorKind::InvalidCredentials);
    let (_held, accepted) = tokio::join!(link(foreign), accept(&listener));
    assert!(accepted.is_err());
}

#[test]
fn a_listener_dials_only_where_it_surely_reaches() {
    for (from, to, expected) in [
        ("0.0.0.0:1", "192.0.2.1:1", true),
        ("127.0.0.1:1", "127.0.0.2:1", true),
        ("127.0.0.1:1", "192.0.2.1:1", false),
        ("192.0.2.2:1", "198.51.100.1:1", false),
        ("0.0.0.0:1", "[::1]:1", false),
    ] {
        assert_eq!(port::reaches(from.parse().unwrap(), to.parse().unwrap()), expected, "{to}");
    }
}

#[tokio::test]
async fn a_tunnel_proves_both_ends() {
    let authority = Authority::new();
    let ((one, ..), (two, ..)) = (authority.computer(1), authority.computer(2));
    let handshake = |expected: ComputerId| -> Result<Member, rustls::Error> {
        let (config, name) = two.tunnel_client(expected);
        let mut client = rustls::ClientConnection::new(config, name)?;
        let mut server = rustls::ServerConnection::new(one.tunnel_server())?;
        while server.is_handshaking() {
            let (mut forth, mut back) = (Vec::new(), Vec::new());
            client.write_tls(&mut forth).unwrap();
            server.read_tls(&mut &forth[..]).unwrap();
            server.process_new_packets()?;
            server.write_tls(&mut back).unwrap();
            client.read_tls(&mut &back[..]).unwrap();
            client.process_new_packets()?;
        }
        Ok(Member::from_der(&server.peer_certificates().unwrap()[0]).unwrap())
    };
    assert_eq!(handshake(id(1)).as_ref(), Ok(two.member()));
    assert!(handshake(id(3)).is_err());
}
