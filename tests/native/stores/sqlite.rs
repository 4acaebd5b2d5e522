//! Files that are locked, missing or not a store.

use std::fs;

use paceline::native::Store;
use paceline::{ErrorKind, StoreErrorKind};

use super::{Folder, eventually, granted, left, share, share_in};
use crate::shared::{SECOND, manual, waiting};

const POLICY: &str = "sliding-log limit=3 per=1h";

#[test]
fn a_file_that_cannot_be_used_is_named_as_the_cause_until_it_is_mended() {
    let folder = Folder::new();
    let file = folder.0.join("secret/limits.db");
    let limiter = share(&Store::sqlite(&file).unwrap(), POLICY);
    let _quiet = limiter.on_store_error(|_| {});
    let failure = || limiter.acquire_blocking(()).unwrap().store_error().unwrap().clone();

    let error = failure();
    assert!(error.kind == StoreErrorKind::Unusable && !error.message.contains("secret"), "{error}");
    fs::create_dir(file.parent().unwrap()).unwrap();
    fs::write(&file, "not a database, but long enough to be taken for one").unwrap();
    assert_eq!(failure().kind, StoreErrorKind::Damaged);
    fs::remove_file(&file).unwrap();
    assert_eq!(granted(&limiter, "", 4), 3);

    for path in ["", ":memory:"] {
        assert_eq!(Store::sqlite(path).unwrap_err().kind(), ErrorKind::InvalidOption);
    }
}

#[test]
fn the_timeout_holds_while_another_process_has_the_lock() {
    let (folder, (clock, runtime)) = (Folder::new(), manual());
    let limiter = share_in(&runtime, &folder.store(), POLICY, "");
    let _quiet = limiter.on_store_error(|_| {});
    assert_eq!(granted(&limiter, "", 1), 1);
    let other = rusqlite::Connection::open(folder.file()).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    let attempt = waiting(limiter.attempt(()));
    clock.advance(SECOND);
    assert_eq!(smol::block_on(attempt).unwrap().store_error().unwrap().kind, StoreErrorKind::Timeout);
    other.execute_batch("COMMIT").unwrap();
    eventually("the late grant was refunded", || left(&limiter) == 2);
}
