//! Starts servers on the loopback address.

use std::io::{self, BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::thread;

use paceline::Options;
use paceline::native::Store;
use redis::FromRedisValue;

use super::{Folder, eventually};

const SLOTS: usize = 16_384;

pub struct Valkey {
    pub port: u16,
    bus_port: u16,
    args: Vec<String>,
    child: Child,
    _folder: Folder,
}

impl Valkey {
    pub fn start(args: &str) -> Self {
        // Another program can take a port between the look and the start.
        let try_ports = |_| {
            let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
            let [port, bus_port] = listeners.map(|listener| listener.local_addr().unwrap().port());
            let folder = Folder::new();
            let all = format!("--bind 127.0.0.1 --port {port} --cluster-port {bus_port} {args} --dir");
            let mut args: Vec<_> = all.split_whitespace().map(String::from).collect();
            args.extend([folder.0.to_str().unwrap(), "--save", ""].map(String::from));
            launch(&args).map(|child| Self { port, bus_port, args, child, _folder: folder })
        };
        (0..10).find_map(try_ports).expect("valkey-server did not start")
    }

    /// Three primaries that share the slots evenly.
    pub fn cluster() -> [Self; 3] {
        let nodes = [(); 3].map(|()| Self::start("--cluster-enabled yes"));
        for (at, node) in nodes.iter().enumerate() {
            node.call::<()>(&format!(
                "CLUSTER ADDSLOTSRANGE {} {}",
                at * SLOTS / 3,
                (at + 1) * SLOTS / 3 - 1
            ));
            node.call::<()>(&format!("CLUSTER SET-CONFIG-EPOCH {}", at + 1));
        }
        for Self { port, bus_port, .. } in &nodes[1..] {
            nodes[0].call::<()>(&format!("CLUSTER MEET 127.0.0.1 {port} {bus_port}"));
        }
        eventually("the cluster formed", || nodes.iter().all(Self::is_in_cluster));
        nodes
    }

    pub fn is_in_cluster(&self) -> bool {
        self.call::<String>("CLUSTER INFO").contains("cluster_state:ok")
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn store(&self) -> Store {
        Store::redis(self.url(), Options::new()).unwrap()
    }

    pub fn call<T: FromRedisValue>(&self, command: &str) -> T {
        let mut connection = redis::Client::open(self.url()).unwrap().get_connection().unwrap();
        redis::Cmd::new().arg(command.split(' ').collect::<Vec<_>>()).query(&mut connection).unwrap()
    }

    /// How many times the script has been called.
    pub fn script_calls(&self) -> usize {
        let info: String = self.call("INFO commandstats");
        let calls = |line: &str| line.split(['=', ',']).nth(1).unwrap().parse::<usize>().unwrap();
        info.lines().filter(|line| line.starts_with("cmdstat_eval")).map(calls).sum()
    }

    /// `STOP` leaves its connections open and unanswered, until `CONT`.
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Ends it as a crash would.
    pub fn kill(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }

    pub fn restart(&mut self) {
        self.kill();
        self.child = launch(&self.args).expect("valkey-server did not start again");
    }
}

impl Drop for Valkey {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Returns once it has bound its own port, so that no test talks to another's server.
fn launch(args: &[String]) -> Option<Child> {
    let spawned = Command::new("valkey-server").args(args).stdout(Stdio::piped()).spawn();
    let mut child = spawned.expect("valkey-server, which `make setup` installs");
    let mut log = BufReader::new(child.stdout.take().unwrap());
    if !(&mut log).lines().any(|line| line.unwrap().contains("Ready to accept connections")) {
        child.wait().unwrap();
        return None;
    }
    thread::spawn(move || io::copy(&mut log, &mut io::sink()));
    Some(child)
}
