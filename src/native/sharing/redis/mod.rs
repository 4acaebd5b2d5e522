//! The store in Redis or Valkey. The core's [`Driver`] says which commands to send.

#[cfg(feature = "sqlite")]
pub(super) mod console;
mod node;
mod nodes;

use core::time::Duration;
use std::vec::Vec;
use std::{thread, vec};

use redis::{ConnectionInfo, IntoConnectionInfo};

use self::nodes::Nodes;
use super::store::Store;
use super::worker::{Connection, Round};
use crate::clock::{Clock, SystemClock};
use crate::error::{Result, error};
use crate::native::random;
use crate::options::{OptionReader, Options};
use crate::store::StoreReply;
use crate::store::redis::{Driver, RedisOptions, check};
use crate::store_error::{StoreError, StoreErrorKind};

/// A cluster's shards have a thread each, up to this many, so that a node that hangs holds up only its own.
const MAX_THREADS: u32 = 16;
/// A connection is kept this long after its calls have timed out, so that a grant that comes late can be refunded.
const GRACE: Duration = Duration::from_secs(5);

impl Store {
    /// A store in one Redis or Valkey server, given by a URL or by the `redis` crate's `ConnectionInfo`. The options
    /// are `prefix` and `shards`.
    pub fn redis(server: impl IntoConnectionInfo, options: Options) -> Result<Self> {
        connect([server], false, &options)
    }

    /// The same in a cluster. The other nodes are found through those that are given, and are reached with the
    /// first one's credentials and settings.
    pub fn redis_cluster(
        nodes: impl IntoIterator<Item = impl IntoConnectionInfo>,
        options: Options,
    ) -> Result<Self> {
        connect(nodes, true, &options)
    }
}

fn connect(
    servers: impl IntoIterator<Item = impl IntoConnectionInfo>,
    is_cluster: bool,
    options: &Options,
) -> Result<Store> {
    let seeds: Vec<ConnectionInfo> = servers.into_iter().map(read_server).collect::<Result<_>>()?;
    if seeds.is_empty() {
        return Err(error!(InvalidOption, "a cluster needs at least one node"));
    }
    let mut reader = OptionReader::new(options);
    let prefix =
        reader.value("prefix").map(|value| value.text().ok_or_else(|| value.refuse("prefix", "text")));
    let shards = reader.whole("shards", 1..=1024)?.map(|shards| shards as u32);
    reader.finish()?;
    let options = RedisOptions { prefix: prefix.transpose()?.map(Into::into), shards, is_cluster };
    let shards = Driver::new(&options, 0)?.shards();
    let client = |worker| {
        let nodes = Nodes::new(seeds.clone(), is_cluster, worker as usize);
        Ok(Client { driver: Driver::new(&options, random())?, nodes, calls: 0 })
    };
    let clients: Result<Vec<_>> =
        (0..if is_cluster { shards.min(MAX_THREADS) } else { 1 }).map(client).collect();
    Ok(Store::new(clients?, shards, check))
}

fn read_server(server: impl IntoConnectionInfo) -> Result<ConnectionInfo> {
    // The crate's own message may quote the password.
    server.into_connection_info().ok().filter(|info| info.addr().is_supported()).ok_or_else(|| {
        error!(
            InvalidOption,
            "the server must be a URL such as redis://host:6379; TLS needs a TLS feature of the redis crate"
        )
    })
}

struct Client {
    driver: Driver,
    nodes: Nodes,
    /// How many there were in earlier rounds.
    calls: u64,
}

impl Connection for Client {
    fn run(&mut self, Round { calls, timeout, clock }: Round) -> Vec<Result<StoreReply, StoreError>> {
        if let Some(clock) = clock {
            self.driver.set_test_time(clock.wall());
        }
        let count = calls.len();
        for (id, (definition, operation)) in (self.calls..).zip(calls) {
            self.driver.run(id, &definition, operation);
        }
        self.finish(count, timeout)
    }
}

impl Client {
    /// Gives the results of so many calls, which the driver has been given with the next ids.
    fn finish(&mut self, count: usize, timeout: Duration) -> Vec<Result<StoreReply, StoreError>> {
        let Self { driver, nodes, .. } = self;
        let (first, unanswered) =
            (self.calls, StoreError::new(StoreErrorKind::Failed, "the store gave no reply"));
        self.calls += count as u64;
        let mut results = vec![Err(unanswered); count];
        while driver.has_command() {
            let commands: Vec<_> = core::iter::from_fn(|| driver.next_command(SystemClock.now())).collect();
            thread::sleep(Duration::from_nanos(commands.iter().map(|it| it.delay).max().unwrap_or(0)));
            for (command, reply) in commands.iter().zip(nodes.send(&commands, timeout + GRACE)) {
                match reply {
                    Ok(reply) => {
                        driver.reply(command.id, reply.as_deref().map_err(|text| &**text), SystemClock.now())
                    }
                    Err(error) => driver.fail(command.id, error),
                }
            }
        }
        while let Some((id, result)) = driver.next_result() {
            let Some(slot) = id.checked_sub(first).and_then(|at| results.get_mut(at as usize)) else {
                continue;
            };
            *slot = result;
        }
        results
    }
}
