//! Which resolved addresses are allowed, given `allow_private` and the admin port.

use std::net::{IpAddr, SocketAddr};

use crate::network::{Address, Denial, Network, Origin, Range, Scheme};

const ADMIN: &str = "127.0.0.1:9000";

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

fn range(text: &str) -> Range {
    let (network, prefix) = text.split_once('/').unwrap();
    (ip(network), prefix.parse().unwrap())
}

fn ask(private: &[&str], admin: &str, address: &str, port: u16) -> Result<SocketAddr, Denial> {
    let rules = ["tcp://*:*".parse().unwrap()];
    let private: Vec<_> = private.iter().copied().map(range).collect();
    let network = Network { rules: &rules, private: &private, admin: admin.parse().unwrap() };
    let origin = Origin { scheme: Scheme::Tcp, host: "a.test".parse().unwrap(), port };
    network.address(&network.destination(origin)?, ip(address)).map(Address::get)
}

fn allowed(private: &[&str], address: &str) -> bool {
    ask(private, ADMIN, address, 80).is_ok()
}

fn forbidden(admin: &str, address: &str, port: u16) -> bool {
    matches!(ask(&["0.0.0.0/0", "::/0"], admin, address, port), Err(Denial::Forbidden(_)))
}

fn forms(v4: &str) -> [String; 3] {
    ["", "::ffff:", "64:ff9b::"].map(|prefix| format!("{prefix}{v4}"))
}

#[test]
fn a_public_address_needs_no_consent() {
    assert!(forms("8.8.8.8").iter().all(|address| allowed(&[], address)));
    assert!(allowed(&[], "2606:4700::1"));
    assert_eq!(ask(&[], ADMIN, "::ffff:8.8.8.8", 53), Ok(([8, 8, 8, 8], 53).into()));
}

#[test]
fn a_private_address_is_denied_in_every_form_until_the_denials_advice_is_taken() {
    let v4 = ["127.0.0.1", "10.1.2.3", "172.31.0.1", "192.168.0.1", "169.254.0.1", "100.64.0.1"];
    let v6 = ["::1", "fe80::1", "fd00::1", "2002:7f00:1::", "::127.0.0.1"].map(String::from);
    for address in v4.into_iter().flat_map(forms).chain(v6) {
        let advice = ask(&[], ADMIN, &address, 80).unwrap_err().to_string();
        assert!(allowed(&[advice.split('"').nth(1).unwrap()], &address), "{address}: {advice}");
    }
}

#[test]
fn consent_reaches_just_to_the_ends_of_its_range() {
    let private = ["10.1.0.0/16", "fd00::/64"];
    for address in ["10.1.0.0", "10.1.255.255", "64:ff9b::10.1.0.1", "fd00::ffff:0:0:1"] {
        assert!(allowed(&private, address), "{address}");
    }
    for address in ["10.0.255.255", "10.2.0.0", "fd00:0:0:1::"] {
        assert!(!allowed(&private, address), "{address}");
    }
}

#[test]
fn consent_to_one_family_is_not_consent_to_the_other() {
    assert!(forms("10.0.0.1").iter().all(|address| !allowed(&["::/0", "64:ff9b::/96"], address)));
    assert!(allowed(&["::/0"], "::1") && !allowed(&["0.0.0.0/0"], "::1"));
}

#[test]
fn nothing_allows_an_address_that_is_not_one_hosts() {
    for address in ["0.0.0.0", "::", "::ffff:0.0.0.0", "224.0.0.1", "255.255.255.255", "ff02::1"] {
        assert!(forbidden(ADMIN, address, 80), "{address}");
    }
}

#[test]
fn nothing_allows_the_admin_port() {
    assert!(forms("127.0.0.1").iter().all(|address| forbidden(ADMIN, address, 9000)));
    assert!(!forbidden(ADMIN, "127.0.0.1", 9001) && !forbidden(ADMIN, "127.0.0.2", 9000));
    for admin in ["0.0.0.0:9000", "[::]:9000"] {
        assert!(forbidden(admin, "8.8.8.8", 9000) && !forbidden(admin, "8.8.8.8", 9001));
    }
}

#[test]
fn a_lookup_reveals_only_addresses_that_can_be_reached() {
    let private = [range("127.0.0.0/8")];
    let network = Network { rules: &[], private: &private, admin: ADMIN.parse().unwrap() };
    assert_eq!(network.reveal(ip("::ffff:127.0.0.1")), Ok(ip("127.0.0.1")));
    assert_eq!(network.reveal(ip("10.0.0.1")), Err(Denial::Private(ip("10.0.0.1"))));
}

#[test]
fn a_denial_says_whether_the_operator_can_help() {
    let text = |address, port| ask(&[], ADMIN, address, port).unwrap_err().to_string();
    assert_eq!(
        text("10.0.0.1", 80),
        r#"10.0.0.1 is not a public address; ask the operator to add "10.0.0.1/32" to the tenant's allow_private"#
    );
    assert!(text("::1", 80).contains(r#""::1/128""#));
    assert_eq!(
        text("127.0.0.1", 9000),
        "no rule can allow 127.0.0.1:9000, which is not one host's address or may be Berth's admin port"
    );
}
