//! A cluster of three nodes.

use paceline::native::{SharedLimiter, Store};
use paceline::{Options, Reason, StoreErrorKind};

use super::valkey::Valkey;
use super::{eventually, granted, share};
use crate::shared::{SECOND, poll, waiting};

const POLICY: &str = "sliding-log limit=3 per=1h by=user";

fn users() -> impl Iterator<Item = String> {
    (0..60).map(|number| format!("user-{number}"))
}

fn granted_to_all(limiter: &SharedLimiter, attempts: usize) -> usize {
    users().map(|user| granted(limiter, &user, attempts)).sum()
}

fn through(nodes: &[Valkey]) -> Store {
    Store::redis_cluster(nodes.iter().map(Valkey::url), Options::new()).unwrap()
}

#[test]
fn keys_spread_over_the_nodes_and_calls_on_the_name_reach_all() {
    let nodes = Valkey::cluster();
    let [ours, theirs] = [&nodes[..1], &nodes[2..]].map(|seeds| share(&through(seeds), POLICY));
    assert_eq!((granted_to_all(&ours, 2), granted_to_all(&theirs, 2)), (120, 60));
    assert!(nodes.iter().all(|node| node.call::<usize>("DBSIZE") > 0));
    assert_eq!(ours.keys_blocking().unwrap().len(), 60);

    assert_eq!(ours.reset_blocking(()), Ok(true));
    assert_eq!(ours.pause_blocking(3600 * SECOND, ()), Ok(true));
    assert!(users().all(|user| theirs.attempt_blocking(&*user).unwrap().reason() == Some(Reason::Paused)));
    assert_eq!(ours.resume_blocking(()), Ok(true));
    assert_eq!(granted_to_all(&theirs, 4), 180);

    let lone = share(&nodes[0].store(), POLICY);
    let _quiet = lone.on_store_error(|_| {});
    let error =
        users().find_map(|user| lone.attempt_blocking(&*user).unwrap().store_error().cloned()).unwrap();
    assert!(error.kind == StoreErrorKind::Unusable && error.message.contains("redis_cluster"), "{error}");
}

#[test]
fn it_follows_a_slot_while_that_moves() {
    let nodes = Valkey::cluster();
    let limiter = share(&through(&nodes), "sliding-log limit=8 per=1h");
    assert_eq!(granted(&limiter, "", 2), 2);
    let at = nodes.iter().position(|node| node.call::<usize>("DBSIZE") > 0).unwrap();
    let (from, to) = (&nodes[at], &nodes[(at + 1) % 3]);
    let [from_id, to_id] = [from, to].map(|node| node.call::<String>("CLUSTER MYID"));
    let slot: u16 = from.call(&format!("CLUSTER KEYSLOT {}", from.call::<String>("RANDOMKEY")));

    to.call::<()>(&format!("CLUSTER SETSLOT {slot} IMPORTING {from_id}"));
    from.call::<()>(&format!("CLUSTER SETSLOT {slot} MIGRATING {to_id}"));
    assert_eq!(granted(&limiter, "", 2), 2);
    let keys = from.call::<Vec<String>>("KEYS *").join(" ");
    from.call::<()>(&format!("MIGRATE 127.0.0.1 {}  0 5000 KEYS {keys}", to.port));
    assert_eq!(granted(&limiter, "", 2), 2);
    [to, from].iter().for_each(|node| node.call(&format!("CLUSTER SETSLOT {slot} NODE {to_id}")));
    assert_eq!(granted(&limiter, "", 4), 2);
}

#[test]
fn a_node_that_hangs_or_is_down_holds_up_only_its_own_keys() {
    let mut nodes = Valkey::cluster();
    nodes.iter().for_each(|node| node.call("CONFIG SET cluster-require-full-coverage no"));
    let (limiter, users) = (share(&through(&nodes), POLICY), users().collect::<Vec<_>>());
    let _quiet = limiter.on_store_error(|_| {});
    let is_on_first = |user: &&String| {
        let before: usize = nodes[0].call("DBSIZE");
        assert_eq!(granted(&limiter, user, 1), 1);
        nodes[0].call::<usize>("DBSIZE") > before
    };
    let (its, others): (Vec<_>, Vec<_>) = users.iter().partition(is_on_first);

    nodes[0].signal("STOP");
    let mut stuck = waiting(limiter.attempt(&**its[0]));
    assert!(others.iter().all(|user| granted(&limiter, user, 1) == 1));
    assert!(poll(&mut stuck).is_none());

    nodes[0].kill();
    assert!(smol::block_on(stuck).unwrap().is_degraded());
    // A process that starts now is given the dead node first.
    let newcomer = share(&through(&nodes), POLICY);
    assert!(others.iter().all(|user| granted(&newcomer, user, 2) == 1));

    nodes[0].restart();
    eventually("the node was back", || nodes[0].is_in_cluster());
    assert!(its.iter().all(|user| granted(&limiter, user, 1) == 1));
}
