//! What it takes to face the internet: TLS, HTTP/2, time-outs and caps.

/// Turns each `fn case(Target, Protocol)` into a test for each guest ABI and each protocol but plain
/// HTTP/1.1, which the rest of the suite speaks. No backend sees the protocol, so one will do.
macro_rules! protocols {
    (components: $($case:ident),+ $(,)?) => {
        $(mod $case {
            protocols!(@abi $case packed_http_0_2 "probe");
            protocols!(@abi $case packed_http_0_3 "probe-p3");
        })+
    };
    (@abi $case:ident $abi:ident $probe:literal) => {
        mod $abi {
            protocols!(@tests $case $probe http1_tls Http1Tls, http2 Http2, http2_tls Http2Tls);
        }
    };
    (@tests $case:ident $probe:literal $($name:ident $protocol:ident),+) => {
        $(#[test]
        fn $name() {
            let target = $crate::matrix::Target { backend: "packed", probe: $probe };
            super::super::$case(target, $crate::rig::Protocol::$protocol);
        })+
    };
    ($($case:ident),+ $(,)?) => {
        $(mod $case {
            protocols!(@abi $case packed_http_0_2 "probe");
            protocols!(@abi $case packed_http_0_3 "probe-p3");
            protocols!(@abi $case packed_cgi "probe-cgi");
        })+
    };
}

mod cases;
mod certificates;
pub mod http2;
mod origins;
mod patience;
mod secure_admin;
