//! Real NATS servers, and a way to them that can be cut.

use std::fs::{self, File};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use tempfile::TempDir;

use super::{Launch, Process, eventually, installed, tethered};

/// What every node of these tests has.
pub const KEY: &str = "1111111111111111111111111111111111111111111111111111111111111111";
const TOKEN: &str = "every-nodes-token";

/// A loopback address that nothing else has, so that a server can come back to the same port.
pub fn own_address(port: u16) -> SocketAddr {
    static NEXT: AtomicU16 = AtomicU16::new(1);
    let ([high, low], process) =
        (NEXT.fetch_add(1, Relaxed).to_be_bytes(), std::process::id() % 254 + 1);
    (Ipv4Addr::new(127, process.try_into().unwrap(), high, low), port).into()
}

pub struct Nats {
    // The processes must end before their folder goes.
    processes: Mutex<Vec<Option<Process>>>,
    program: PathBuf,
    pub addresses: Vec<SocketAddr>,
    folder: TempDir,
}

impl Nats {
    /// `None`, having said that the test is skipped, if there is no such program.
    pub fn start(servers: usize) -> Option<Arc<Self>> {
        Self::with(servers, "")
    }

    /// `extra` goes into each one's configuration.
    pub fn with(servers: usize, extra: &str) -> Option<Arc<Self>> {
        let nats = Self {
            program: installed("nats-server", "a test of cluster mode")?,
            processes: Mutex::new((0..servers).map(|_| None).collect()),
            addresses: (0..servers).map(|_| own_address(24222)).collect(),
            folder: TempDir::with_prefix("berth-nats-").unwrap(),
        };
        let routes =
            Vec::from_iter(nats.addresses.iter().map(|at| format!("\"nats://{}:26222\"", at.ip())));
        for (index, address) in nats.addresses.iter().enumerate() {
            let store = nats.file(index, "store");
            let mut text = format!(
                "server_name: n{index}\nlisten: \"{address}\"\njetstream {{ store_dir: {store:?} }}\n{extra}\n"
            );
            if servers > 1 {
                let (ip, routes) = (address.ip(), routes.join(", "));
                text += &format!(
                    "cluster {{ name: tests, listen: \"{ip}:26222\", routes: [{routes}] }}\n"
                );
            }
            fs::write(nats.file(index, "conf"), text).unwrap();
        }
        nats.revive();
        eventually("JetStream has a leader", || {
            servers == 1 || (0..servers).any(|index| nats.log(index).contains("metadata leader"))
        });
        Some(Arc::new(nats))
    }

    fn file(&self, index: usize, kind: &str) -> PathBuf {
        self.folder.path().join(format!("{index}.{kind}"))
    }

    fn log(&self, index: usize) -> String {
        fs::read_to_string(self.file(index, "log")).unwrap()
    }

    /// Starts those that are not running.
    pub fn revive(&self) {
        let mut processes = self.processes.lock().unwrap();
        for (index, process) in
            processes.iter_mut().enumerate().filter(|(_, process)| process.is_none())
        {
            let mut command = tethered(&self.program);
            command
                .arg("-c")
                .arg(self.file(index, "conf"))
                .stderr(File::create(self.file(index, "log")).unwrap());
            *process = Some(Process(command.spawn().unwrap()));
            eventually("NATS is ready", || self.log(index).contains("Server is ready"));
        }
    }

    /// With `SIGKILL`.
    pub fn kill(&self, index: usize) {
        self.processes.lock().unwrap()[index] = None;
    }

    /// Kills it, and removes all that it has stored.
    pub fn wipe(&self, index: usize) {
        self.kill(index);
        fs::remove_dir_all(self.file(index, "store")).unwrap();
    }

    /// Starts the first again, with what this archive has in place of what it stored.
    pub fn restore(&self, archive: &std::path::Path) {
        self.wipe(0);
        let archive = flate2::read::GzDecoder::new(File::open(archive).unwrap());
        tar::Archive::new(archive).unpack(self.file(0, "store")).unwrap();
        self.revive();
    }

    /// The server that last said that it leads the stream whose name ends so.
    pub fn leader_of(&self, stream: &str) -> usize {
        let said = |index| {
            let log = self.log(index);
            let line = log
                .lines()
                .rfind(|line| line.contains("new stream leader") && line.contains(stream));
            // After its process id comes the time.
            line.map(|line| line.split_once("] ").unwrap().1.to_owned())
        };
        (0..self.addresses.len()).max_by_key(|&index| said(index)).unwrap()
    }

    pub fn url(&self) -> String {
        Vec::from_iter(self.addresses.iter().map(|address| format!("nats://{address}"))).join(",")
    }

    /// A node of its cluster, yet to be started.
    pub fn node(self: &Arc<Self>, name: &str) -> Launch {
        let launch =
            Launch::new().set("nats.url", self.url()).set("nats.node", name).keeping(self.clone());
        launch.env("BERTH_SECRETS_KEY", KEY).env("BERTH_ADMIN_TOKEN", TOKEN)
    }

    /// Whether any file that it has stored has these bytes.
    pub fn holds(&self, bytes: &[u8]) -> bool {
        let mut folders = vec![self.folder.path().to_owned()];
        while let Some(folder) = folders.pop() {
            for path in
                fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
            {
                if fs::read(&path).is_ok_and(|all| super::find(&all, bytes).is_some()) {
                    return true;
                }
                folders.push(path);
            }
        }
        false
    }
}

impl Drop for Nats {
    fn drop(&mut self) {
        for index in (0..self.addresses.len()).filter(|_| std::thread::panicking()) {
            eprintln!("The end of the log of NATS {index}:");
            self.log(index).lines().rev().take(12).for_each(|line| eprintln!("  {line:.300}"));
        }
    }
}

/// Passes connections on to one server, while it is whole.
pub struct Cable {
    pub url: String,
    /// `None` while it is cut.
    open: Arc<Mutex<Option<Vec<TcpStream>>>>,
}

impl Cable {
    pub fn to(server: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let cable = Self {
            url: format!("nats://{}", listener.local_addr().unwrap()),
            open: Arc::new(Mutex::new(Some(Vec::new()))),
        };
        let open = Arc::downgrade(&cable.open);
        std::thread::spawn(move || {
            for (near, open) in
                listener.incoming().flatten().map_while(|near| Some((near, open.upgrade()?)))
            {
                let (mut open, far) = (open.lock().unwrap(), TcpStream::connect(server));
                let (Some(open), Ok(far)) = (open.as_mut(), far) else { continue };
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let [mut from, mut to] = [from, to].map(|socket| socket.try_clone().unwrap());
                    to.set_nodelay(true).unwrap();
                    std::thread::spawn(move || {
                        (std::io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both))
                    });
                }
                open.extend([near, far]);
            }
        });
        cable
    }

    pub fn cut(&self) {
        let open = self.open.lock().unwrap().take();
        open.into_iter().flatten().for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
    }

    pub fn mend(&self) {
        self.open.lock().unwrap().get_or_insert_default();
    }
}
