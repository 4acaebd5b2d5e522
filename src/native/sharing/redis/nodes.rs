//! Taking each command to the server that has its keys. A cluster says which that is, by redirecting.
//!
//! The `redis` crate's blocking cluster client is not used, since it connects to every node and sleeps for seconds
//! between retries, during which no other call would be sent.

use core::time::Duration;
use std::string::String;
use std::vec;
use std::vec::Vec;

use redis::{ConnectionAddr, ConnectionInfo};

use super::node::{Answer, Node, has_code};
use crate::native::Map;
use crate::store::redis::Command;
use crate::store_error::{StoreError, StoreErrorKind};

const MAX_REDIRECTIONS: usize = 5;
/// Names can come from requests, so what is kept for them is bounded.
const MAX_ROUTES: usize = 10_000;

pub(super) struct Nodes {
    nodes: Vec<Node>,
    is_cluster: bool,
    /// The node that was last said to have a hash tag.
    routes: Map<String, usize>,
    /// The node to try for any other.
    guess: usize,
}

/// Where a command goes next.
#[derive(Clone, Copy)]
struct Hop {
    command: usize,
    node: usize,
    is_asking: bool,
}

impl Nodes {
    pub fn new(seeds: Vec<ConnectionInfo>, is_cluster: bool, guess: usize) -> Self {
        let guess = guess % seeds.len();
        Self { nodes: seeds.into_iter().map(Node::new).collect(), is_cluster, routes: Map::default(), guess }
    }

    /// Gives a result for each command, in order.
    pub fn send(&mut self, commands: &[Command], patience: Duration) -> Vec<Result<Answer, StoreError>> {
        let mut results = vec![Ok(Ok(String::new())); commands.len()];
        let first_hop = |(at, command)| {
            let node = self.routes.get(tag_of(command)).copied().unwrap_or(self.guess);
            Hop { command: at, node, is_asking: false }
        };
        let mut hops: Vec<Hop> = commands.iter().enumerate().map(first_hop).collect();
        let mut failures: Map<usize, StoreError> = Map::default();
        for _ in 0..self.nodes.len() + MAX_REDIRECTIONS {
            let mut waiting = core::mem::take(&mut hops);
            waiting.sort_by_key(|hop| (hop.node, hop.command));
            for group in waiting.chunk_by(|one, other| one.node == other.node) {
                let (node, mut answers) = (group[0].node, Vec::new());
                if let Some(error) = failures.get(&node) {
                    // The cluster still says that this is the node.
                    group.iter().for_each(|hop| results[hop.command] = Err(error.clone()));
                    continue;
                }
                let requests: Vec<_> =
                    group.iter().map(|hop| (&commands[hop.command], hop.is_asking)).collect();
                if let Err(broken) = self.nodes[node].send(&requests, patience, &mut answers) {
                    self.avoid(node);
                    for &hop in &group[answers.len()..] {
                        results[hop.command] = Err(broken.error.clone());
                        hops.extend(broken.is_unreachable.then_some(Hop {
                            node: self.guess,
                            is_asking: false,
                            ..hop
                        }));
                    }
                    failures.insert(node, broken.error);
                }
                for (&hop, answer) in group.iter().zip(answers) {
                    hops.extend(self.follow(hop, &commands[hop.command], &answer));
                    results[hop.command] = self.refuse_cluster(answer);
                }
            }
        }
        results
    }

    /// Forgets a node's routes, so that another is asked for them.
    fn avoid(&mut self, node: usize) {
        self.routes.retain(|_, known| *known != node);
        if self.guess == node {
            self.guess = (node + 1) % self.nodes.len();
        }
    }

    /// The next hop, if the answer is `MOVED slot host:port` or the same with `ASK`.
    fn follow(&mut self, hop: Hop, command: &Command, answer: &Answer) -> Option<Hop> {
        let is_asking = has_code(answer, "ASK");
        if !self.is_cluster || !(is_asking || has_code(answer, "MOVED")) {
            return None;
        }
        let (host, port) = answer.as_ref().err()?.rsplit(' ').next()?.rsplit_once(':')?;
        let node = self.find_or_add(hop.node, host.trim_matches(['[', ']']), port.parse().ok()?)?;
        if !is_asking {
            if self.routes.len() == MAX_ROUTES {
                self.routes.clear();
            }
            self.routes.insert(tag_of(command).into(), node);
        }
        Some(Hop { node, is_asking, ..hop })
    }

    /// With no host, it is on that of the node which named it.
    fn find_or_add(&mut self, from: usize, host: &str, port: u16) -> Option<usize> {
        let mut address = self.nodes[from].info.addr().clone();
        let (ConnectionAddr::Tcp(its_host, its_port)
        | ConnectionAddr::TcpTls { host: its_host, port: its_port, .. }) = &mut address
        else {
            return None;
        };
        *its_port = port;
        if !host.is_empty() {
            *its_host = host.into();
        }
        self.nodes.iter().position(|node| *node.info.addr() == address).or_else(|| {
            self.nodes.push(Node::new(self.nodes[0].info.clone().set_addr(address)));
            Some(self.nodes.len() - 1)
        })
    }

    fn refuse_cluster(&self, answer: Answer) -> Result<Answer, StoreError> {
        if self.is_cluster || !has_code(&answer, "MOVED") {
            return Ok(answer);
        }
        Err(StoreError::new(
            StoreErrorKind::Unusable,
            "the server is a node of a cluster; use Store::redis_cluster",
        ))
    }
}

/// A command's first key, up to the end of its hash tag.
fn tag_of(command: &Command) -> &str {
    command.keys.first().and_then(|key| key.split('}').next()).unwrap_or_default()
}
