//! Shared limiters, on real Valkey servers and SQLite files. Each runtime stands for a process.

/// Makes a test for each store of a function that is given a way to connect.
macro_rules! in_each_store {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn in_redis() {
                let server = crate::stores::valkey::Valkey::start("");
                super::$test(&|| server.store());
            }

            #[test]
            fn in_sqlite() {
                let folder = crate::stores::Folder::new();
                super::$test(&|| folder.store());
            }
        }
    )+};
}

mod calls;
mod carrying;
mod cluster;
mod plans;
mod processes;
mod redis;
mod sqlite;
mod valkey;

use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, fs, process, thread};

use paceline::native::{Runtime, SharedLimiter, Store};

use crate::shared::{build, options};

/// Far above what any step needs. It only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(60);

type Connect<'a> = &'a dyn Fn() -> Store;

/// A folder that goes with it.
struct Folder(PathBuf);

impl Folder {
    fn new() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let path =
            env::temp_dir().join(format!("paceline-{}-{}", process::id(), COUNT.fetch_add(1, Relaxed)));
        fs::create_dir_all(&path).unwrap();
        Self(path)
    }

    fn file(&self) -> PathBuf {
        self.0.join("limits.db")
    }

    fn store(&self) -> Store {
        Store::sqlite(self.file()).unwrap()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.0);
    }
}

/// `policy` is a kind and its options. The name is "api".
fn share_in(runtime: &Runtime, store: &Store, policy: &str, sharing: &str) -> SharedLimiter {
    let (kind, text) = policy.split_once(' ').unwrap();
    build(runtime, kind, text).distributed(store, options(sharing).with("name", "api")).unwrap()
}

/// In a runtime of its own, with a timeout that a busy machine does not reach.
fn share(store: &Store, policy: &str) -> SharedLimiter {
    share_in(&Runtime::new(), store, policy, "timeout=60s rememberDenials=false")
}

/// How many attempts are granted. The store must answer all.
fn granted(limiter: &SharedLimiter, key: &str, attempts: usize) -> usize {
    let is_granted = |_: &usize| {
        let request = if key.is_empty() { ().into() } else { paceline::Request::from(key) };
        let lease = limiter.attempt_blocking(request).unwrap();
        assert_eq!(lease.store_error(), None);
        lease.is_granted()
    };
    (0..attempts).filter(is_granted).count()
}

fn left(limiter: &SharedLimiter) -> u64 {
    let statistics = limiter.statistics_blocking(()).unwrap();
    assert_eq!(statistics.store_error(), None);
    statistics.available
}

fn eventually(what: &str, mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < PATIENCE, "it never happened that {what}");
        thread::sleep(Duration::from_millis(5));
    }
}
