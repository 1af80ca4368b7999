//! `berth bench`, in a short form. These check answers and structure, and never a figure's size.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::rig::{Launch, Output, berth, eventually, guests, run, skip};

/// A user with the workloads built, and no peers but hyper.
struct Operator(TempDir);

impl Operator {
    fn new() -> Self {
        let home = TempDir::new().unwrap();
        let path = std::env::var_os("PATH").unwrap();
        let wrk =
            std::env::split_paths(&path).map(|folder| folder.join("wrk")).find(|wrk| wrk.exists());
        std::os::unix::fs::symlink(
            wrk.expect("wrk is missing: run scripts/test"),
            home.path().join("wrk"),
        )
        .unwrap();
        Self(home)
    }

    fn command(&self, words: &str) -> Command {
        let mut command = berth(self.0.path());
        command
            .env("PATH", self.0.path())
            .env("BERTH_GUESTS", guests::path("hello").parent().unwrap());
        command.arg("bench").args(words.split(' '));
        command
    }

    fn attempt(&self, words: &str) -> Output {
        run(&mut self.command(&format!("{words} --no-build --out out")))
    }

    /// The tables of a run's one suite.
    #[track_caller]
    fn tables(&self, words: &str) -> Vec<Value> {
        let output = self.attempt(&format!("{words} --json"));
        assert!(output.success, "{output:?}");
        assert_eq!(output.stdout, self.read("out/results.json"));
        let results: Value = serde_json::from_str(&output.stdout).unwrap();
        assert!(results["machine"]["kernel"].is_string());
        results["suites"].as_object().unwrap().values().next().unwrap().as_array().unwrap().clone()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), bytes).unwrap();
    }
}

fn column(table: &Value, name: &str) -> Vec<Value> {
    table["rows"].as_array().unwrap().iter().map(|row| row[name].clone()).collect()
}

#[test]
fn every_workload_gives_the_native_answer_on_every_backend() {
    let server = Launch::new().start();
    for name in ["hello", "html", "xml", "jpeg", "sha256", "classify"] {
        let artifact = guests::path("hello").with_file_name(format!("{name}.wasm"));
        if name == "classify" && !artifact.exists() {
            skip(name, "its network's weights could not be downloaded");
            continue;
        }
        let [input, answer] =
            ["input", "answer"].map(|part| fs::read(artifact.with_extension(part)).unwrap());
        let function = server.deploy("default", name, &fs::read(&artifact).unwrap(), json!({}));
        for backend in server.admin("GET", "/v1/backends", "").json().as_array().unwrap() {
            let moved = json!({"backend": backend["name"]}).to_string();
            let own = backend["name"].as_str().unwrap();
            if backend["available"] == true && berth_native::Scheme::named(own).is_some() {
                let path = format!("/v1/tenants/default/functions/{name}?backend={own}");
                server.admin("PUT", &path, guests::read(&format!("{name}-{own}"))).expect(201);
            } else if backend["available"] == true {
                server
                    .admin("PATCH", &format!("/v1/tenants/default/functions/{name}"), moved)
                    .expect(200);
            }
            assert!(
                function.post("/", &input).expect(200).body == answer && !answer.is_empty(),
                "{name} on {backend}"
            );
        }
    }
}

#[test]
fn a_run_gives_tables_histograms_and_a_report_that_compare_can_read() {
    let operator = Operator::new();
    let table = &operator
        .tables("--workloads hello,sha256 --backends packed,guard --duration 1s --rounds 2")[0];
    assert_eq!(
        column(table, "server"),
        ["berth packed", "berth guard", "hyper alone", "berth packed", "berth guard"]
    );
    assert_eq!(column(table, "isolates"), ["yes", "yes", "no", "yes", "yes"]);
    assert_eq!(
        (column(table, "errors"), &column(table, "vs_guard")[1]),
        (vec![json!(0); 5], &json!(1.0))
    );
    for name in ["requests_per_s", "mean_ms", "p50_ms", "p99_ms", "p999_ms"] {
        assert!(
            column(table, name).iter().all(|cell| cell["rounds"][1].as_f64() > Some(0.0)),
            "{name}"
        );
    }
    assert!(table["plots"][1]["histograms"][1][1][0][1].as_u64() > Some(0));
    let report = operator.read("out/report.html");
    assert_eq!(report.matches("<svg").count(), 2);
    assert!(
        report.contains("No wasmtime")
            && !["<script", "src=", "href="].iter().any(|outside| report.contains(outside))
    );

    // The same run, but for one server that is steadily faster in one and slower in the other.
    let mut results: Value = serde_json::from_str(&operator.read("out/results.json")).unwrap();
    for (name, rounds) in [("old.json", [200, 201, 202]), ("new.json", [100, 101, 102])] {
        results["suites"]["workloads"][0]["rows"][0]["requests_per_s"]["rounds"] = json!(rounds);
        operator.write(name, results.to_string());
    }
    let changes: Value = serde_json::from_str(
        &run(&mut operator.command("compare old.json new.json --json")).stdout,
    )
    .unwrap();
    assert_eq!(
        [column(&changes, "row"), column(&changes, "verdict")],
        [["hello, berth packed"], ["worse"]]
    );
}

#[test]
fn a_users_own_function_is_checked_and_a_wrong_answer_fails_the_run() {
    let operator = Operator::new();
    operator.write("<own>.wasm", guests::read("probe"));
    operator.write("sent", "ping");
    operator.write("other", "pong");
    let own = "--function <own>.wasm --path /echo --body sent --backends guard --duration 200ms --rounds 1 --expect";
    assert_eq!(column(&operator.tables(&format!("{own} sent --rate 50"))[0], "errors"), [0]);
    assert!(operator.read("out/report.html").contains("&lt;own&gt;.wasm"));
    let wrong = operator.attempt(&format!("{own} other"));
    assert!(!wrong.success && wrong.stderr.contains("wrong answer"), "{wrong:?}");
}

#[test]
fn a_running_servers_refusals_are_no_throughput() {
    let (operator, server) = (Operator::new(), Launch::new().start());
    server.tenant_with_probe("acme", json!({"quotas": {"requests_per_s": 20}}));
    let began = std::time::Instant::now();
    let table = &operator.tables(&format!(
        "--url http://probe.acme.localhost:{}/count --duration 1s --rounds 1",
        server.address.port()
    ))[0];
    let row = &table["rows"][0];
    assert!(row["refused"].as_u64() > Some(0) && row["errors"] == 0, "{row}");
    // No more can have been served than the quota allows in all that time.
    let allowed = 20.0 * (began.elapsed().as_secs_f64() + 1.0);
    assert!((1.0..=allowed).contains(&row["requests_per_s"]["median"].as_f64().unwrap()), "{row}");
}

#[test]
fn the_other_suites_run_and_fill_their_tables() {
    let operator = Operator::new();
    for (suite, figure, rows) in [
        ("sweep --p99 10s", "closed_loop_per_s", 1),
        ("cold-start --workloads hello", "first_ms", 1),
        ("teardown", "teardown_us", 4),
        ("growth", "step_ns", 1),
        ("host-calls", "cost_vs_wasmtime", 18),
        ("cgi --workloads c", "vs_component", 2),
        ("services", "hellos", 3),
        ("density --sandboxes 50", "held", 1),
        ("hfi --workloads hello,sha256", "hfi_gain", 4),
        ("functions --functions 10 --workloads hello", "ready_ms", 2),
        ("dashboard --functions 3", "ratio", 3),
        ("verify --workloads hello", "added_percent", 1),
        ("neighbour", "p99_ms", 7),
        ("scaling", "time_ratio", 13),
    ] {
        println!("{suite}");
        let tables =
            operator.tables(&format!("{suite} --backends packed --duration 100ms --rounds 1"));
        let figures = column(&tables[0], figure);
        assert!(figures.len() == rows && !figures.contains(&Value::Null), "{figures:?}");
    }
}

#[test]
fn a_short_soak_on_every_backend_ends_well() {
    let operator = Operator::new();
    let mut command = operator.command("soak --duration 20s --seed 7 --no-build --out out --json");
    // For the C library and the slow compilations of the native backends.
    let toolchains = operator.0.path().join(".cache/berth/toolchains");
    fs::create_dir_all(toolchains.parent().unwrap()).unwrap();
    fs::create_dir_all(guests::cache().join("berth/toolchains")).unwrap();
    std::os::unix::fs::symlink(guests::cache().join("berth/toolchains"), toolchains).unwrap();
    let output = run(command.env("PATH", std::env::var_os("PATH").unwrap()));
    assert!(output.success, "{output:?}");
    let results: Value = serde_json::from_str(&output.stdout).unwrap();
    let done = column(&results["suites"]["soak"][0], "what");
    let backends = Launch::new().start().admin("GET", "/v1/backends", "").json();
    for backend in
        backends.as_array().unwrap().iter().filter(|backend| backend["available"] == true)
    {
        assert!(done.contains(&backend["name"]), "{backend} is not among {done:?}");
    }
    assert_eq!(column(&results["suites"]["soak"][1], "end").len(), 7);
}

#[test]
fn the_soaks_guest_finds_another_tenants_marker_in_its_memory() {
    let server = Launch::new().start();
    let probe = server.probe_with(json!({"env": {"MARKER": "@mark00001-99998"}}));
    assert_eq!(probe.get("/count?marked=true&@mark00001-99998").ok(), "1\n");
    assert_eq!(probe.get("/count?marked=true&@mark00002-99997").ok(), "found @mark00002-99997\n");
}

#[test]
fn a_cluster_is_measured_beside_a_single_server() {
    let Some(nats) = crate::rig::installed("nats-server", "the suite cluster") else { return };
    let operator = Operator::new();
    std::os::unix::fs::symlink(nats, operator.0.path().join("nats-server")).unwrap();
    let tables = operator.tables("cluster --duration 100ms --rounds 1");
    for (table, figure, rows) in
        [(0, "served_by_all_ms", 2), (1, "calls_per_s", 4), (2, "vs_single", 2)]
    {
        let figures = column(&tables[table], figure);
        assert!(figures.len() == rows && !figures.contains(&Value::Null), "{figures:?}");
    }
}

#[test]
fn transitions_are_measured_for_each_kind_alone_and_in_a_workload() {
    let tables =
        Operator::new().tables("transitions --backends packed --duration 100ms --rounds 2");
    let names = |table: &Value, name: &str, kind: &str| -> Vec<Value> {
        let rows = table["rows"].as_array().unwrap().iter().filter(|row| row["kind"] == kind);
        rows.map(|row| row[name].clone()).collect()
    };
    let calls = [
        "direct call",
        "indirect call",
        "callback",
        "system call",
        "plain host call",
        "entry into a component",
        "host call from a component",
    ];
    assert_eq!(names(&tables[0], "transition", "native"), calls[..4]);
    assert_eq!(names(&tables[0], "transition", "zero-cost"), calls);
    assert_eq!(names(&tables[1], "host_calls", "zero-cost"), [16_385, 1025, 65]);
    if cfg!(target_arch = "x86_64") {
        assert_eq!(names(&tables[0], "transition", "heavyweight"), calls[..5]);
        assert_eq!(names(&tables[1], "host_calls", "heavyweight"), [16_385, 1025, 65]);
    }
    for (table, figure) in tables.iter().zip(["each_ns", "each_us"]) {
        assert!(column(table, figure).iter().all(|cell| cell["rounds"][1].as_f64() > Some(0.0)));
        assert!(names(table, "cost_vs_zero_cost", "zero-cost").iter().all(|ratio| ratio == 1.0));
        assert!(names(table, "cost_vs_zero_cost", "heavyweight").iter().all(Value::is_number));
    }
}

#[test]
fn native_code_is_measured_beside_no_sandbox_and_wasm() {
    let built = guests::path("hello").with_file_name("programs/zlib/module.wasm");
    if !crate::matrix::runs_here("lfi") {
        return;
    } else if !built.exists() {
        return skip("the suite native", "zlib's source package could not be downloaded");
    }
    let operator = Operator::new();
    let tables = |words: &str| {
        let mut command = operator
            .command(&format!("{words} --rounds 1 --duration 100ms --no-build --out out --json"));
        let output = run(command
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("XDG_CACHE_HOME", guests::cache()));
        assert!(output.success, "{output:?}");
        let results: Value = serde_json::from_str(&output.stdout).unwrap();
        results["suites"][words.split(' ').next().unwrap()].clone()
    };
    let native = tables("native --backends lfi --workloads zlib");
    assert!(
        native[0]["rows"][0]["wasm_cost"].is_number()
            && native[1]["rows"][0]["times_faster"].is_number()
    );
    assert_eq!(column(&native[2], "program"), ["zlib"]);
    assert_eq!(column(&tables("density --backends lfi --sandboxes 50")[1], "held"), [50]);
    assert_eq!(
        column(&tables("workloads --backends lfi --workloads c")[0], "server")[0],
        "berth lfi"
    );
    if crate::matrix::runs_here("process") {
        let hardening = tables("hardening --backends process,lfi --workloads hello");
        assert_eq!(column(&hardening[0], "server")[..3], ["process", "lfi", "lfi with fences"]);
        assert_eq!(column(&hardening[0], "errors")[..3], [0; 3]);
        assert_eq!(column(&hardening[1], "backend"), ["process", "lfi"]);
    }
}

#[test]
fn the_model_of_hfi_runs_only_the_built_in_workloads() {
    let operator = Operator::new();
    let tables =
        operator.tables("--backends hfi-model --workloads hello --duration 100ms --rounds 1");
    assert_eq!((tables.len(), column(&tables[0], "backend").pop()), (1, Some(json!("hfi-model"))));
    for arguments in ["--backends hfi-model --function own.wasm", "neighbour --backends hfi-model"]
    {
        assert!(operator.attempt(arguments).stderr.contains("only the built-in workloads"));
    }
    assert!(
        operator.attempt("hfi --function own.wasm").stderr.contains("--function and --url are for")
    );
}

#[test]
fn a_missing_tool_is_named_with_the_way_to_install_it() {
    let operator = Operator::new();
    for tool in ["bash", "dirname", "realpath"] {
        std::os::unix::fs::symlink(Path::new("/usr/bin").join(tool), operator.0.path().join(tool))
            .unwrap();
    }
    let said = run(&mut operator.command("--guests fresh")).stderr;
    assert!(said.contains("cargo is missing. Install it with"), "{said}");
    fs::remove_file(operator.0.path().join("wrk")).unwrap();
    let said = operator.attempt("workloads").stderr;
    assert!(said.contains("apt install wrk"), "{said}");
}

#[test]
fn an_interrupted_or_killed_run_leaves_no_process() {
    for signal in [Signal::INT, Signal::KILL] {
        let operator = Operator::new();
        // Everything that the run starts inherits this, and nothing else has it.
        let mark = format!("HOME={}\0", operator.0.path().display());
        let living = || {
            let processes = fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().path());
            let ours = processes.filter(|path| {
                fs::read(path.join("environ"))
                    .is_ok_and(|all| crate::rig::find(&all, mark.as_bytes()).is_some())
            });
            ours.filter_map(|path| fs::read_to_string(path.join("comm")).ok()).collect::<Vec<_>>()
        };
        let mut command = operator.command("--workloads hello --duration 100s --no-build");
        let mut bench = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let progress =
            std::io::BufRead::lines(std::io::BufReader::new(bench.stderr.take().unwrap()));
        assert!(progress.map(Result::unwrap).any(|line| line.contains("round 1/")));
        eventually("wrk is running", || living().contains(&"wrk\n".to_owned()));
        assert!(living().len() >= 5, "{:?}", living());
        kill_process(Pid::from_child(&bench), signal).unwrap();
        assert!(!bench.wait().unwrap().success());
        eventually("they have all gone", || living().is_empty());
    }
}
