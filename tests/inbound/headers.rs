use paceline::{HeaderFamilies, MAX_COUNT, Standing, rate_limit_headers};

use crate::SECOND;

const SPENT: Standing =
    Standing::new(60, 0).name(Some("minute")).period(Some(60 * SECOND)).reset(Some(59 * SECOND + 1));

fn ietf() -> HeaderFamilies {
    HeaderFamilies::default().legacy(false).ietf(true)
}

fn lines(limits: &[Standing], retry_after: Option<u64>, families: HeaderFamilies) -> Vec<String> {
    let headers = rate_limit_headers(limits, 0, retry_after, families, 1_000 * SECOND);
    headers.iter().map(|(name, value)| format!("{name}: {value}")).collect()
}

#[test]
fn seconds_are_rounded_up() {
    assert_eq!(
        lines(&[SPENT], Some(1), HeaderFamilies::default()),
        ["Retry-After: 1", "X-RateLimit-Limit: 60", "X-RateLimit-Remaining: 0", "X-RateLimit-Reset: 1060"]
    );
}

#[test]
fn a_pause_delays_the_reset_and_an_unknown_time_is_left_out() {
    assert_eq!(lines(&[SPENT], Some(90 * SECOND), HeaderFamilies::default())[3], "X-RateLimit-Reset: 1090");
    assert_eq!(
        lines(&[SPENT.reset(None)], None, HeaderFamilies::default()),
        ["X-RateLimit-Limit: 60", "X-RateLimit-Remaining: 0"]
    );
}

#[test]
fn the_ietf_fields_list_every_limit_under_a_name_of_its_own() {
    let slots = Standing::new(MAX_COUNT - 1, 7);
    assert_eq!(
        lines(&[SPENT, slots, SPENT], Some(SECOND), ietf()),
        [
            "Retry-After: 1",
            r#"RateLimit-Policy: "minute";q=60;w=60, "default";q=999999999999999, "minute-2";q=60;w=60"#,
            r#"RateLimit: "minute";r=0;t=1, "default";r=7, "minute-2";r=0;t=60"#,
        ]
    );
}

#[test]
fn a_name_stays_text() {
    let name = Some("é \";r=9,\\\r\nA: 1%");
    assert_eq!(
        lines(&[SPENT.name(name)], None, ietf())[1],
        r#"RateLimit: "%C3%A9 %22%3Br%3D9%2C%5C%0D%0AA: 1%25";r=0;t=60"#
    );
}

#[test]
fn a_breaker_has_no_limit_to_tell_of() {
    let breaker = Standing::new(MAX_COUNT, 0);
    assert_eq!(lines(&[breaker], Some(SECOND), ietf().legacy(true)), ["Retry-After: 1"]);
    assert_eq!(
        lines(&[breaker, Standing::new(3, 2)], None, ietf()),
        ["RateLimit-Policy: \"default\";q=3", "RateLimit: \"default\";r=2"]
    );
}

#[test]
fn a_dry_run_is_left_out() {
    assert_eq!(lines(&[SPENT.dry_run(true)], None, HeaderFamilies::default().ietf(true)), [""; 0]);
    assert_eq!(
        lines(&[SPENT, SPENT.dry_run(true)], None, ietf()),
        ["RateLimit-Policy: \"minute\";q=60;w=60", "RateLimit: \"minute\";r=0;t=60"]
    );
}
