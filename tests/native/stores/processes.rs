//! Processes that are killed or that end. Each is this program again, running one of the ignored tests.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::{env, thread};

use paceline::native::{SharedLimiter, Store};

use super::{Folder, granted, left, share};

const WINDOW: &str = "fixed-window limit=1000000 per=1d align=first-hit";
const SLOTS: &str = "concurrency limit=500";

fn start(test: &str, folder: &Folder) -> Child {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--ignored", "--exact", "--nocapture", "--quiet", &format!("stores::processes::{test}")]);
    command.env("STORE", folder.file()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn given_store() -> Store {
    Store::sqlite(env::var("STORE").expect("the file, from the test that starts this one")).unwrap()
}

#[test]
#[ignore = "a process that another test starts"]
fn writer() {
    let limiter = share(&given_store(), WINDOW);
    while granted(&limiter, "", 1) == 1 {
        println!("granted");
    }
}

#[test]
fn a_writer_that_is_killed_loses_no_grant_and_leaves_the_file_whole() {
    const KILLS: u64 = 12;
    let (folder, mut reported) = (Folder::new(), 0);
    for round in 0..KILLS {
        let mut writer = start("writer", &folder);
        let lines = BufReader::new(writer.stdout.take().unwrap()).lines();
        let mut grants = lines.filter(|line| line.as_ref().unwrap() == "granted");
        reported += grants.by_ref().take(1 + 37 * round as usize).count();
        writer.kill().unwrap();
        reported += grants.count();
        assert_eq!(writer.wait().unwrap().code(), None, "it was not ended by the signal");
    }
    // Each may have been killed between a commit and its report.
    let spent = 1_000_000 - left(&share(&folder.store(), WINDOW));
    assert!((reported as u64..=reported as u64 + KILLS).contains(&spent), "{spent} for {reported} grants");
    let file = rusqlite::Connection::open(folder.file()).unwrap();
    assert_eq!(file.query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0)).unwrap(), "ok");
}

#[test]
#[ignore = "a process that another test starts"]
fn holder_with_a_static_limiter() {
    static LIMITER: LazyLock<SharedLimiter> = LazyLock::new(|| share(&given_store(), SLOTS));
    let work = || {
        let leases: Vec<_> = (0..500).map(|_| LIMITER.wait_blocking(()).unwrap()).collect();
        assert_eq!(leases.len(), 500);
    };
    thread::spawn(work).join().unwrap();
    std::process::exit(0);
}

#[test]
#[ignore = "a process that another test starts"]
fn holder_that_drops_its_limiter() {
    let limiter = share(&given_store(), SLOTS);
    drop((0..500).map(|_| limiter.wait_blocking(()).unwrap()).collect::<Vec<_>>());
    drop(limiter);
    // From another thread, so that this one's end is not what waits.
    _ = thread::spawn(|| std::process::exit(0)).join();
}

#[test]
fn a_program_that_ends_has_its_last_releases_heard() {
    for holder in ["holder_with_a_static_limiter", "holder_that_drops_its_limiter"] {
        let folder = Folder::new();
        let output = start(holder, &folder).wait_with_output().unwrap();
        assert!(output.stderr.is_empty() && folder.file().exists(), "{output:?}");
        assert_eq!(left(&share(&folder.store(), SLOTS)), 500, "{holder}");
    }
}

#[test]
#[ignore = "a process that another test starts"]
fn caller_of_a_broken_store() {
    let limiter = share(&given_store(), WINDOW);
    assert!((0..5).all(|_| limiter.attempt_blocking(()).unwrap().is_degraded()));
}

#[test]
fn with_no_listener_the_first_failure_is_logged() {
    let folder = Folder::new();
    std::fs::write(folder.file(), "not a database, but long enough to be taken for one").unwrap();
    let output = start("caller_of_a_broken_store", &folder).wait_with_output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success() && log.lines().count() == 1, "{log}");
    assert!(
        log.starts_with("paceline: \"api\": the SQLite file is damaged") && log.contains("store-damaged"),
        "{log}"
    );
}
