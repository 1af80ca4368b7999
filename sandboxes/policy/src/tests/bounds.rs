//! The policy over effects refuses what a guest was not given.

use crate::network::Network;
use crate::{Bounds, Effect};

const BARE: Bounds = Bounds { memory_bytes: 16, roots: &[], network: None };

#[test]
fn an_access_must_lie_in_memory() {
    for (start, len, allowed) in
        [(0, 16, true), (16, 0, true), (1, 16, false), (usize::MAX, 2, false)]
    {
        assert_eq!(BARE.allows(&Effect::MemoryRead { start, len }), allowed, "{start} {len}");
        assert_eq!(BARE.allows(&Effect::MemoryWrite { start, len }), allowed, "{start} {len}");
    }
}

#[test]
fn a_place_must_lie_under_a_root_and_changes_under_a_mutable_one() {
    let roots = [("/t/assets".into(), false), ("/t/scratch".into(), true)];
    let bounds = Bounds { roots: &roots, ..BARE };
    for (place, changes, allowed) in [
        ("/t/assets", false, true),
        ("/t/assets/a", true, false),
        ("/t/scratch/a", true, true),
        ("/t/scratch2/a", false, false),
        ("/t/scratch/../b", false, false),
        ("/t", false, false),
    ] {
        let path = Effect::Path { place: place.into(), changes };
        let descriptor = Effect::Descriptor { place: place.into(), changes };
        assert_eq!([bounds.allows(&path), bounds.allows(&descriptor)], [allowed; 2], "{place}");
    }
}

#[test]
fn a_connection_needs_a_network_a_rule_for_its_port_and_an_allowed_address() {
    let rules = ["https://a.test", "tcp://a.test:9000"].map(|rule| rule.parse().unwrap());
    let (private, admin) = ([([127, 0, 0, 0].into(), 8)], ([127, 0, 0, 1], 9000).into());
    let network = Some(Network { rules: &rules, private: &private, admin });
    for (peer, allowed) in [
        ("8.8.8.8:443", true),
        ("127.0.0.1:443", true),
        ("8.8.8.8:80", false),
        ("10.0.0.1:443", false),
        ("127.0.0.1:9000", false),
    ] {
        let effect = Effect::Connect(peer.parse().unwrap());
        assert_eq!(Bounds { network, ..BARE }.allows(&effect), allowed, "{peer}");
        assert!(!BARE.allows(&effect), "{peer}");
    }
}
