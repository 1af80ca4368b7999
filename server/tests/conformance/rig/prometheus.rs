//! A real Prometheus, with the shipped configuration and rules.

use std::fs::{self, File};
use std::net::SocketAddr;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Process, Server, curl, eventually, installed, read_shipped, run, tethered};

pub struct Prometheus {
    address: SocketAddr,
    // The process must end before its folder goes.
    _process: Process,
    _home: TempDir,
}

impl Prometheus {
    /// Only the target and the intervals differ from what is shipped.
    pub fn scraping(server: &Server) -> Option<Self> {
        let program = installed("prometheus", "scraping by a real Prometheus")?;
        let home = TempDir::new().unwrap();
        for name in ["prometheus.yml", "targets.yml", "recording.yml", "alerts.yml"] {
            let text = read_shipped(&format!("dashboards/prometheus/{name}"))
                .replace("_interval: 15s", "_interval: 1s")
                .replace("127.0.0.1:8081", &server.admin_address.to_string());
            fs::write(home.path().join(name), text).unwrap();
        }
        let token = server.token_for(None, json!({"role": "read"})).token;
        fs::write(home.path().join("berth.token"), token + "\n").unwrap();

        let log = home.path().join("log");
        let mut command = tethered(&program);
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
        command.arg("--web.listen-address=127.0.0.1:0").env_clear().current_dir(&home);
        let mut process = Process(command.stderr(File::create(&log).unwrap()).spawn().unwrap());
        let mut address = None;
        eventually("Prometheus is ready", || {
            let log = fs::read_to_string(&log).unwrap();
            assert!(process.0.try_wait().unwrap().is_none(), "Prometheus ended:\n{log}");
            let listening = log.lines().filter(|line| line.contains("Listening on"));
            let mut words = listening.flat_map(str::split_whitespace);
            address = words.find_map(|word| word.strip_prefix("address=")?.parse().ok());
            address.is_some() && log.contains("ready to receive web requests")
        });
        Some(Self { address: address?, _process: process, _home: home })
    }

    /// The `data` of an answer from `/api/v1/{route}`.
    #[track_caller]
    pub fn ask(&self, route: &str, arguments: &[(&str, &str)]) -> Value {
        let mut curl = curl();
        curl.arg("--get").arg(format!("http://{}/api/v1/{route}", self.address));
        for (name, value) in arguments {
            curl.arg("--data-urlencode").arg(format!("{name}={value}"));
        }
        let mut answer: Value = serde_json::from_str(&run(&mut curl).stdout).unwrap();
        assert_eq!(answer["status"], "success", "{arguments:?} gave {answer}");
        answer["data"].take()
    }

    /// The labels and the present value of each series.
    #[track_caller]
    pub fn query(&self, query: &str) -> Vec<(Value, f64)> {
        let data = self.ask("query", &[("query", query)]);
        let sample = |series: &Value| {
            (series["metric"].clone(), series["value"][1].as_str().unwrap().parse().unwrap())
        };
        data["result"].as_array().unwrap().iter().map(sample).collect()
    }
}
