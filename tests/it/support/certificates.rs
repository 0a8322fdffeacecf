use std::path::Path;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

/// A private CA in `{name}-ca.pem`, and a certificate and its key for one host alone.
pub fn make_certificates(home: &Path, name: &str, host: &str) -> [String; 3] {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, name);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new([host.into()]).unwrap().signed_by(&key, &authority).unwrap();
    [("ca", authority.pem()), ("cert", certificate.pem()), ("key", key.serialize_pem())].map(|(kind, pem)| {
        let file = home.join(format!("{name}-{kind}.pem"));
        std::fs::write(&file, pem).unwrap();
        file.to_str().unwrap().into()
    })
}
