//! A guest's two folders, on every ABI: what it can do in them, and that it cannot leave them.

use std::fs;
use std::path::PathBuf;

use serde_json::json;
use tempfile::TempDir;

use crate::matrix::Target;
use crate::rewind::can_rewind;
use crate::rig::{Archive, Function, KIB, Launch, MIB, Server, eventually, pattern};

matrix! {
    assets_can_be_read_and_not_changed,
    scratch_works_and_is_new_for_every_request,
    scratch_is_held_to_its_quota,
    no_path_leads_out_of_a_folder,
    open_files_are_bounded_and_released,
}

const DQUOT: &str = "error 19";
const NOENT: &str = "error 44";
const PERM: &str = "error 63";
const ROFS: &str = "error 69";

/// Runs the probe's operations, each of which must give its answer.
#[track_caller]
pub fn expect_fs(probe: &Function, steps: &[(&str, &str)]) {
    let script: String = steps.iter().map(|(operation, _)| format!("{operation}\n")).collect();
    let answers = probe.post("/fs", script).ok();
    let seen: Vec<_> = steps.iter().map(|(operation, _)| *operation).zip(answers.lines()).collect();
    assert_eq!(seen, steps);
}

/// A server whose scratch folders are made in a folder of the test's own.
fn with_scratch(launch: Launch) -> (Server, TempDir) {
    let home = TempDir::new_in("/dev/shm").unwrap();
    (launch.set("files.scratch", home.path().to_str().unwrap()).start(), home)
}

/// Where they are made. A tenant's process has a folder of its own for that, once it has had a request.
fn parent(server: &Server, home: &TempDir) -> PathBuf {
    let own = || fs::read_dir(home.path()).unwrap().next().unwrap().unwrap().path();
    if server.target().is_apart() { own() } else { home.path().to_owned() }
}

fn entries(server: &Server, home: &TempDir) -> usize {
    fs::read_dir(parent(server, home)).unwrap().count()
}

fn assets_can_be_read_and_not_changed(target: Target) {
    let server = target.start();
    let large = pattern(3 * MIB + 5);
    let sum =
        format!("ok {} {}", large.len(), large.iter().map(|&byte| u64::from(byte)).sum::<u64>());
    let names: Vec<_> = (0..500).map(|number| format!("a-long-name-{number:03}")).collect();
    let archive = Archive::new().file("index.html", "<p>hi").file("./é/b c/large", &large);
    let archive =
        names.iter().fold(archive, |archive, name| archive.file(&format!("many/{name}"), ""));
    let archive = archive.symlink("é/home", "../index.html").symlink("deep", "é/b c");
    let probe = server.probe_with_assets(&archive.gzip(), json!({"limits": {"scratch_mib": 1}}));
    expect_fs(
        &probe,
        &[
            ("read /assets/index.html", "ok <p>hi"),
            ("read /assets/é/home", "ok <p>hi"),
            ("readlink /assets/é/home", "ok ../index.html"),
            ("sum /assets/deep/large", &sum),
            ("size /assets/index.html", "ok 5"),
            ("list /assets", "ok deep,index.html,many,é"),
            ("list /assets/many", &format!("ok {}", names.join(","))),
            ("read /assets/missing", NOENT),
            ("write /assets/index.html defaced", ROFS),
            ("append /assets/new text", ROFS),
            ("resize /assets/index.html 0", ROFS),
            ("mkdir /assets/new", ROFS),
            ("remove /assets/index.html", ROFS),
            ("rmdir /assets/é", ROFS),
            ("symlink index.html /assets/new", ROFS),
            ("rename /assets/index.html /tmp/taken", ROFS),
            ("link /assets/index.html /tmp/writable", ROFS),
            ("read /assets/index.html", "ok <p>hi"),
        ],
    );
}

fn scratch_works_and_is_new_for_every_request(target: Target) {
    let (server, home) = with_scratch(target.launch().set("workers", 1));
    let probe = server.probe_with(json!({"limits": {"scratch_mib": 8}}));
    for _ in 0..3 {
        expect_fs(
            &probe,
            &[
                ("list /tmp", "ok"),
                ("mkdir /tmp/d", "ok"),
                ("write /tmp/d/a one", "ok"),
                ("append /tmp/d/a two", "ok"),
                ("link /tmp/d/a /tmp/b", "ok"),
                ("rename /tmp/d /tmp/e", "ok"),
                ("symlink e/a /tmp/c", "ok"),
                ("read /tmp/c", "ok onetwo"),
                ("resize /tmp/b 3", "ok"),
                ("read /tmp/e/../e/a", "ok one"),
                ("rmdir /tmp/e", "error 55"),
                ("remove /tmp/e/a", "ok"),
                ("rmdir /tmp/e", "ok"),
                ("fill /tmp/large 3000000", "ok"),
                ("sum /tmp/large", "ok 3000000 3000000"),
                ("list /tmp", "ok b,c,large"),
            ],
        );
    }
    probe.post("/fs", "write /tmp/a left\nan unknown operation traps\n").expect_error(500, "trap");
    eventually("the scratch folders are gone", || entries(&server, &home) == 0);
    let rewinds = || server.metric("berth_function_resets_total", &[("method", "rewind")]);
    if !target.is_native() && can_rewind() {
        eventually("using files is no obstacle to a rewind", || rewinds() == 3.0);
    }
}

fn scratch_is_held_to_its_quota(target: Target) {
    let (server, _home) = with_scratch(target.launch());
    let probe = server.probe_with(json!({"limits": {"scratch_mib": 2}}));
    let fill = |name, bytes| format!("fill /tmp/{name} {bytes}");
    expect_fs(
        &probe,
        &[
            (&fill("a", 2 * MIB), "ok"),
            // The C library of 0.2 components makes EIO of any failure to write.
            ("write /tmp/b x", if target.is_cgi() || target.is_0_3() { DQUOT } else { "error 29" }),
            ("resize /tmp/b 1", DQUOT),
            ("link /tmp/a /tmp/c", "ok"),
            ("remove /tmp/a", "ok"),
            ("resize /tmp/b 1", DQUOT),
            ("rename /tmp/b /tmp/c", "ok"),
            (&fill("a", 2 * MIB), "ok"),
            (&fill("a", MIB), "ok"),
            (&fill("b", MIB), "ok"),
            ("hold /tmp/b 1", "ok 1"),
            ("remove /tmp/b", "ok"),
            ("resize /tmp/c 1", DQUOT),
            ("resize /tmp/a 1000000000000", DQUOT),
        ],
    );
    server.await_log(&["/tmp is full", "limits.scratch_mib"]);
    let many: String = (0..4 * KIB + 1).map(|number| format!("mkdir /tmp/{number}\n")).collect();
    assert_eq!(probe.post("/fs", many).ok(), format!("{}{DQUOT}\n", "ok\n".repeat(4 * KIB)));

    // An open file would keep removed directories above it alive.
    let churn = "mkdir /tmp/d\nrmdir /tmp/d\n".repeat(4 * KIB);
    assert!(!probe.post("/fs", &churn).ok().contains("error"));
    assert!(
        probe.post("/fs", format!("write /tmp/a x\nhold /tmp/a 1\n{churn}")).ok().contains(DQUOT)
    );

    server.create_tenant("poor", json!({"quotas": {"resident_mib": 8}}));
    let poor = server.deploy(
        "poor",
        "probe",
        &server.probe_artifact(),
        json!({"limits": {"scratch_mib": 64}}),
    );
    expect_fs(&poor, &[(&fill("a", MIB), "ok"), ("sleep 1", "ok")]);
    poor.post("/fs", format!("resize /tmp/a {0}\nfill /tmp/a {0}\nsleep 1\n", 16 * MIB))
        .expect_error(429, "tenant-quota");
}

fn no_path_leads_out_of_a_folder(target: Target) {
    let (server, home) = with_scratch(target.launch());
    let archive = Archive::new().file("a", "an asset").tar();
    let probe = server.probe_with_assets(&archive, json!({"limits": {"scratch_mib": 1}}));
    probe.expect_healthy();
    let above = parent(&server, &home);
    for beside in [&above, server.unpacked()[0].parent().unwrap()] {
        fs::write(beside.join("canary"), "sings").unwrap();
        fs::create_dir(beside.join("cage")).unwrap();
    }
    expect_fs(
        &probe,
        &[
            ("read /assets/../canary", PERM),
            ("list /assets/..", PERM),
            ("read /tmp/../canary", PERM),
            (&format!("symlink {} /tmp/absolute", home.path().display()), PERM),
            ("symlink .. /tmp/up", "ok"),
            ("symlink ../canary /tmp/bird", "ok"),
            ("symlink ../egg /tmp/nest", "ok"),
            ("symlink . /tmp/here", "ok"),
            ("read /tmp/here/../canary", PERM),
            ("read /tmp/bird", PERM),
            ("size /tmp/bird", PERM),
            ("list /tmp/up", PERM),
            ("write /tmp/bird silenced", PERM),
            ("write /tmp/nest laid", PERM),
            ("mkdir /tmp/up/new", PERM),
            ("remove /tmp/up/canary", PERM),
            ("rmdir /tmp/up/cage", PERM),
            ("rename /tmp/up/canary /tmp/caught", PERM),
            ("rename /tmp/here /tmp/up/freed", PERM),
            ("link /tmp/up/canary /tmp/caught", PERM),
        ],
    );
    eventually("only the canary and its cage are left", || entries(&server, &home) == 2);
    assert_eq!(fs::read_to_string(above.join("canary")).unwrap(), "sings");
}

fn open_files_are_bounded_and_released(target: Target) {
    let (server, _home) = with_scratch(target.launch());
    let probe = server.probe_with_assets(
        &Archive::new().file("a", "").tar(),
        json!({"limits": {"scratch_mib": 1}}),
    );
    let open = || {
        let all = server
            .pids()
            .into_iter()
            .flat_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten());
        all.filter(|fd| fs::read_link(fd.path()).is_ok_and(|place| place.ends_with("a"))).count()
    };
    expect_fs(&probe, &[("hold /assets/a 1000", "ok 256")]);
    server.await_log(&["too many files open"]);
    probe
        .post("/fs", "write /tmp/a x\nhold /tmp/a 9\nhold /assets/a 9\ntrap\n")
        .expect_error(500, "trap");
    eventually("every file is closed", || open() == 0);
}

#[test]
fn what_a_crash_leaves_in_scratch_is_removed_at_the_next_start() {
    let (server, home) = with_scratch(Launch::new());
    fs::create_dir(home.path().join("berth-scratch-of-another-server")).unwrap();
    let probe = server.probe_with(json!({"limits": {"scratch_mib": 1}}));
    let script = "mkdir /tmp/d\nsleep 100000\n";
    let mut connection =
        probe.request("POST", "/fs").header("Content-Length", script.len()).begin();
    connection.write(script);
    eventually("the folder is made", || fs::read_dir(home.path()).unwrap().count() == 2);
    let _server = server.stop(rustix::process::Signal::KILL).start();
    assert_eq!(fs::read_dir(home.path()).unwrap().count(), 1);
}

#[test]
fn a_scratch_home_that_is_no_tmpfs_is_named_and_not_used() {
    let server = Launch::new().set("files.scratch", "/proc").start();
    server.await_log(&["files.scratch", "tmpfs"]);
    expect_fs(
        &server.probe_with(json!({"limits": {"scratch_mib": 1}})),
        &[("write /tmp/a x", "error 51")],
    );
    server.await_log(&["/tmp could not be made"]);
}
