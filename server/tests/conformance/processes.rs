//! Tenants' processes: how they are confined, what they hold, and what becomes of requests when one ends.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rustix::process::Signal;
use serde_json::json;

use crate::matrix::{Target, runs_here};
use crate::rig::{Archive, Function, Inspected, Server, eventually, skip};

const PROCESS: Target = Target { backend: "process", probe: "probe" };

matrix! { [apart]:
    every_thread_is_confined_and_has_speculation_restricted,
    it_holds_no_secret_but_its_own_tenants,
    killing_some_at_random_disturbs_no_other_tenant,
    its_cpu_time_is_charged,
}
#[cfg(target_arch = "x86_64")]
matrix!([apart]: forbidden_system_calls_are_stopped);

fn of(server: &Server, tenant: &str) -> Option<Inspected> {
    server.processes().into_iter().find(|(_, name)| name == tenant).map(|(pid, _)| Inspected(pid))
}

/// A new tenant that has had one request.
fn served(server: &Server, tenant: &str) -> (Function, Inspected) {
    let probe = server.tenant_with_probe(tenant, json!({}));
    probe.expect_healthy();
    (probe, of(server, tenant).unwrap())
}

fn every_thread_is_confined_and_has_speculation_restricted(target: Target) {
    let server = target.launch().env("OPERATORS", "variable").start();
    let (_, process) = served(&server, "one");
    let statuses = process.statuses();
    assert!(statuses.len() >= 4, "one for each lane, and two more");
    for status in statuses {
        let field = |name: &str| {
            status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(":\t")).unwrap()
        };
        assert_eq!([field("Seccomp"), field("NoNewPrivs")], ["2", "1"]);
        assert!(["", "4"].contains(&field("CapPrm").trim_start_matches('0')), "{status}");
        let bypass = ["thread force mitigated", "globally mitigated", "not vulnerable"];
        assert!(bypass.contains(&field("Speculation_Store_Bypass")), "{status}");
        let branches = ["conditional force disabled", "always disabled", "not affected"];
        assert!(branches.contains(&field("SpeculationIndirectBranch")), "{status}");
    }
    let limits = process.read("limits");
    for name in ["address space", "file size", "core file size", "open files"] {
        let line = limits.lines().find(|line| line.starts_with(&format!("Max {name}"))).unwrap();
        assert!(!line.contains("unlimited"), "{line}");
    }
    assert_eq!(process.read("environ"), "");
    assert!(process.table_size() >= 1024, "a turn would wait for it to grow");
}

#[cfg(target_arch = "x86_64")]
fn forbidden_system_calls_are_stopped(target: Target) {
    use libc::{
        EACCES, ENOSYS, SYS_execve, SYS_fork, SYS_getpid, SYS_kill, SYS_openat, SYS_socket,
    };
    let server = target.start();
    let archive = |name| Archive::new().file(name, "text").tar();
    server.create_tenant("other", json!({}));
    server.deploy_parts(
        "other",
        "probe",
        &server.probe_artifact(),
        json!({}),
        Some(&archive("theirs")),
    );
    let probe = server.probe_with_assets(&archive("own"), json!({}));
    probe.expect_healthy();
    let process = of(&server, "default").unwrap();
    let Some(pid) = process.call(SYS_getpid, "", |_| [0; 3]) else {
        return skip("system calls from within a process", "ptrace is not allowed");
    };
    assert_eq!(pid, i64::from(process.0));

    let [local, stream] =
        [libc::AF_UNIX, libc::SOCK_STREAM].map(|number| u64::from(number.cast_unsigned()));
    // Signal 0 does nothing, and no program has an empty name.
    for (number, arguments) in [
        (SYS_socket, [local, stream, 0]),
        (SYS_kill, [server.pid().into(), 0, 0]),
        (SYS_execve, [0; 3]),
        (SYS_fork, [0; 3]),
        (libc::SYS_sendmsg, [0; 3]),
        (libc::SYS_timer_create, [0; 3]),
    ] {
        assert_eq!(process.call(number, "", |_| arguments), Some((-ENOSYS).into()), "{number}");
    }
    let open = |path: &std::path::Path, flags: i32| {
        process
            .call(SYS_openat, path.to_str().unwrap(), |text| {
                [0, text, flags.cast_unsigned().into()]
            })
            .unwrap()
    };
    let asset = |name| {
        server.unpacked().iter().map(|folder| folder.join(name)).find(|path| path.exists()).unwrap()
    };
    assert!(open(&asset("own"), libc::O_RDONLY) > 0);
    assert_eq!(open(&asset("own"), libc::O_WRONLY), i64::from(-EACCES));
    for path in [
        asset("theirs"),
        server.launch.data().join("admin.token"),
        format!("/proc/{}/environ", server.pid()).into(),
    ] {
        assert_eq!(open(&path, libc::O_RDONLY), i64::from(-EACCES), "{path:?}");
    }
    probe.expect_healthy();
    assert_eq!(of(&server, "default"), Some(process));
}

fn it_holds_no_secret_but_its_own_tenants(target: Target) {
    let server = target.launch().set("pool.slots", 8).start();
    let secrets =
        [("one", "a8Zq-the first tenant's marker"), ("two", "Lx3v-the second tenant's marker")];
    let probes = secrets.map(|(tenant, secret)| {
        let probe = server.tenant_with_probe(tenant, json!({}));
        server
            .admin("PUT", &format!("/v1/tenants/{tenant}/functions/probe/secrets/KEY"), secret)
            .expect(201);
        probe
    });
    // The server has both by the time that either process starts.
    for (probe, (_, secret)) in probes.iter().zip(secrets) {
        assert_eq!(probe.post("/echo", secret).ok(), secret);
    }
    for (tenant, own) in secrets {
        let process = of(&server, tenant).unwrap();
        for marker in [secrets[0].1, secrets[1].1, &server.token] {
            assert_eq!(process.holds(marker.as_bytes()), marker == own, "{tenant}, for {marker}");
        }
    }
}

fn killing_some_at_random_disturbs_no_other_tenant(target: Target) {
    let server = target.start();
    let [(first, _), (second, _), (bystander, spared)] =
        ["first", "second", "bystander"].map(|tenant| served(&server, tenant));
    let (held, doomed, is_over) =
        (bystander.hold("/hold"), first.request("GET", "/spin").begin(), AtomicBool::new(false));
    server.await_busy_slots(2);
    std::thread::scope(|scope| {
        let running =
            || std::iter::repeat_with(|| is_over.load(Relaxed)).take_while(|is_over| !is_over);
        scope
            .spawn(move || running().for_each(|_| assert_eq!(bystander.get("/count").ok(), "1\n")));
        for victim in [&first, &second] {
            scope.spawn(move || {
                for answer in running().map(|_| victim.get("/count")) {
                    let is_clear = [500, 503].contains(&answer.status)
                        && answer.header("berth-error").is_some();
                    // One that had begun its body is cut off.
                    assert!(is_clear || !answer.whole || answer.ok() == "1\n");
                }
            });
        }
        let killer = scope.spawn(|| {
            let mut random = StdRng::seed_from_u64(13);
            for tenant in ["first", "second"].repeat(6) {
                std::thread::sleep(Duration::from_millis(random.random_range(0..100)));
                let mut found = None;
                eventually("the tenant has a process again", || {
                    found = of(&server, tenant);
                    found.is_some()
                });
                found.unwrap().signal(Signal::KILL);
                eventually("it has died", || !found.unwrap().is_alive());
            }
        });
        let killed = killer.join();
        is_over.store(true, Relaxed);
        killed.unwrap();
    });
    let mut doomed = doomed;
    doomed.response().expect_error(500, "trap");
    assert_eq!(held.release().ok(), "intact\n");
    assert_eq!(of(&server, "bystander"), Some(spared));
    for victim in [first, second] {
        eventually("the tenant is served again", || victim.get("/count").status == 200);
    }
    server.await_busy_slots(0);
    server.await_log(&["a tenant's process died", "first", "SIGKILL"]);
}

fn its_cpu_time_is_charged(target: Target) {
    let server = target.start();
    server
        .probe_with(json!({"limits": {"cpu_ms": 300}}))
        .get("/spin")
        .expect_error(504, "cpu-limit");
    let stat = of(&server, "default").unwrap().read("stat");
    let ticks: u32 = stat
        .rsplit_once(')')
        .unwrap()
        .1
        .split_whitespace()
        .skip(11)
        .take(2)
        .map(|ticks| ticks.parse::<u32>().unwrap())
        .sum();
    assert!(ticks >= 15, "the process did most of the work, and had {ticks} ticks");
    eventually("it is counted", || server.metric("berth_function_cpu_seconds_total", &[]) >= 0.3);
}

#[test]
fn one_that_is_idle_stops_and_another_takes_its_place() {
    if !runs_here(PROCESS.backend) {
        return;
    }
    let server = PROCESS.launch().set("processes.idle_ms", 0).start();
    let (busy, idle) = (server.tenant_with_probe("busy", json!({})), server.probe());
    let held = busy.hold("/hold");
    for _ in 0..2 {
        idle.expect_healthy();
        eventually("the idle one has stopped", || of(&server, "default").is_none());
    }
    assert_eq!(held.release().ok(), "intact\n");
    assert!(server.logged(&["died"]).is_none());
}

#[test]
fn at_the_limit_an_idle_one_makes_way_and_a_busy_one_does_not() {
    if !runs_here(PROCESS.backend) {
        return;
    }
    let server = PROCESS.launch().set("processes.most", 1).start();
    let [one, two] = ["one", "two"].map(|tenant| server.tenant_with_probe(tenant, json!({})));
    let held = one.hold("/hold");
    two.get("/").expect_error(503, "overloaded");
    assert_eq!(held.release().ok(), "intact\n");
    server.await_busy_slots(0);
    two.expect_healthy();
    eventually("the first has stopped", || of(&server, "one").is_none());
}

#[test]
fn one_that_hangs_holds_up_nobody_else_and_is_replaced() {
    if !runs_here(PROCESS.backend) {
        return;
    }
    let server = PROCESS.launch().set("workers", 1).start();
    let [(hung, process), (other, _)] = ["hung", "other"].map(|tenant| served(&server, tenant));
    server.await_busy_slots(0);
    process.signal(Signal::STOP);
    let mut first = hung.request("GET", "/count").begin();
    server.await_busy_slots(1);
    let mut queued = hung.request("GET", "/count").begin();
    other.expect_healthy();
    assert!(process.is_alive());
    first.response().expect_error(500, "trap");
    assert_eq!(queued.response().ok(), "1\n", "it had not begun, so the next process serves it");
    server.await_log(&["does not answer", "hung"]);
}

#[cfg(target_arch = "x86_64")]
#[test]
fn one_that_breaks_the_protocol_is_killed_and_disturbs_nobody_else() {
    if !runs_here(PROCESS.backend) {
        return;
    }
    let server = PROCESS.launch().set("workers", 1).start();
    let (bystander, spared) = served(&server, "bystander");
    let rogue = server.tenant_with_probe("rogue", json!({}));
    // A frame that is too long, and one that is no message.
    for frame in ["\x7f\x7f\x7f\x7f", "\x01\0\0\0\x7f"] {
        eventually("it has a new process", || rogue.get("/count").status == 200);
        server.await_busy_slots(0);
        let process = of(&server, "rogue").unwrap();
        let lane = process.lane();
        let wrote = process.call(libc::SYS_write, frame, |text| [lane, text, frame.len() as u64]);
        let Some(wrote) = wrote else {
            return skip("a process that breaks the protocol", "ptrace is not allowed");
        };
        assert_eq!(usize::try_from(wrote), Ok(frame.len()));
        rogue.get("/count").expect_error(500, "trap");
        eventually("it has been killed", || !process.is_alive());
        bystander.expect_healthy();
    }
    server.await_log(&["broke the protocol", "rogue"]);
    assert_eq!(of(&server, "bystander"), Some(spared));
}

#[test]
fn none_outlives_its_server_or_its_tenant() {
    if !runs_here(PROCESS.backend) {
        return;
    }
    let server = PROCESS.start();
    let [(_, deleted), (_, orphan)] = ["deleted", "orphan"].map(|tenant| served(&server, tenant));
    server.admin("DELETE", "/v1/tenants/deleted/functions/probe", "").expect(204);
    server.admin("DELETE", "/v1/tenants/deleted", "").expect(204);
    eventually("the deleted tenant's has stopped", || !deleted.is_alive());
    assert!(orphan.is_alive());
    // Its scratch folder is left behind, for the next start to remove.
    let launch = server.stop(Signal::KILL);
    eventually("the other has stopped", || !orphan.is_alive());
    launch.start();
}
