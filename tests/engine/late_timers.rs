//! A bucket delivers its rate though timers tick once a millisecond.

use paceline::{Acquired, LimiterId};

use crate::rig::{MS, ONE, Rig, SECOND};

/// Has callers wait in a loop, with the clock stopping only at `ticks`. Returns the time of each grant.
fn grants(rig: &mut Rig, id: LimiterId, callers: usize, ticks: impl Iterator<Item = u64>) -> Vec<u64> {
    let (mut grants, mut waiting) = (Vec::new(), Vec::new());
    for tick in ticks {
        rig.now = tick * MS;
        loop {
            if let Some(polled) = rig.engine.poll(rig.now) {
                let at = waiting.iter().position(|ticket: &paceline::Ticket| ticket.id() == polled).unwrap();
                assert!(rig.engine.collect(&mut waiting.remove(at)).unwrap().is_granted());
            } else if waiting.len() == callers {
                break;
            } else if let Acquired::Waiting(ticket) = rig.acquire(id, ONE) {
                waiting.push(ticket);
                continue;
            }
            grants.push(rig.now);
        }
    }
    grants
}

/// No span has more than `burst + rate × (span + 5 ms)`.
#[track_caller]
fn check_bound(grants: &[u64], burst: u64, rate: u64) {
    let mut least = i128::MAX;
    for (count, &at) in (0..).zip(grants) {
        let ahead = count * i128::from(SECOND) - i128::from(rate * at);
        least = least.min(ahead);
        assert!(ahead - least <= i128::from((burst - 1) * SECOND + rate * 5 * MS), "too many by {at}");
    }
}

fn cases() -> impl Iterator<Item = (u64, u64, usize)> {
    let buckets = [(30, 1), (700, 1), (1_500, 1), (5_000, 1), (5_000, 3), (33_333, 1), (5_000, 100)];
    buckets.into_iter().flat_map(|(rate, burst)| [1, 200].map(|callers| (rate, burst, callers)))
}

#[test]
fn waiters_and_a_caller_in_a_loop_get_the_whole_rate_and_no_more() {
    for ((rate, burst, callers), tick) in cases().flat_map(|case| [(case, 1), (case, 4)]) {
        let (mut rig, id) = Rig::with("leakyBucket", &format!("limit={rate} per=1s burst={burst}"));
        let grants = grants(&mut rig, id, callers, (0..=1_000).step_by(tick));
        let due = burst + rate;
        assert!(
            (due - 1..=due).contains(&(grants.len() as u64)),
            "{} of {due}, {callers} callers",
            grants.len()
        );
        check_bound(&grants, burst, rate);
    }
}

#[test]
fn a_chain_of_buckets_delivers_the_rate_of_the_slowest() {
    for (other, callers) in [5_000, 8_000].into_iter().flat_map(|other| [(other, 1), (other, 200)]) {
        let (mut rig, slowest) = Rig::with("leakyBucket", "limit=5000 per=1s");
        let other = rig.add("leakyBucket", &format!("limit={other} per=1s"));
        let both = rig.chain(&[other, slowest], "");
        let grants = grants(&mut rig, both, callers, 0..=1_000);
        assert!((4_990..=5_001).contains(&grants.len()), "{}, {callers} callers", grants.len());
        check_bound(&grants, 1, 5_000);
    }
}

#[test]
fn a_stall_causes_no_burst() {
    for (rate, burst, callers) in cases() {
        let (mut rig, id) = Rig::with("leakyBucket", &format!("limit={rate} per=1s burst={burst}"));
        let grants = grants(&mut rig, id, callers, (0..100).chain(400..500));
        assert_eq!(grants.iter().filter(|&&at| at == 400 * MS).count() as u64, burst, "{rate} a second");
        check_bound(&grants, burst, rate);
    }
}

#[test]
fn uneven_ticks_never_break_the_bound() {
    for (rate, burst, callers) in cases() {
        let (mut rig, id) = Rig::with("leakyBucket", &format!("limit={rate} per=1s burst={burst}"));
        let ticks = (0..1_000).filter(|tick| tick * tick % 37 < 7);
        check_bound(&grants(&mut rig, id, callers, ticks), burst, rate);
    }
}
