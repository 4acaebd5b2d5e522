//! No error quotes a connection string or a key.

use paceline::{Engine, Key, Kind, Options};

use crate::rig::{ONE, Rig, SECOND};

#[test]
fn a_connection_string_is_not_quoted() {
    let message = |per: &str| {
        let options = Options::new().with("limit", "1").with("per", per);
        Engine::default().create(Kind::TokenBucket, options).unwrap_err().message().to_owned()
    };
    let long = format!("user:{}@host", "secret".repeat(20));
    for text in ["redis://:secret@host", "host:6380,Password=secret", "host?_token=secret", &long] {
        assert!(message(text).ends_with("got a URL or connection string"), "{}", message(text));
    }
    assert!(message("1:30").ends_with("got \"1:30\""));
}

#[test]
fn a_full_table_does_not_quote_the_key() {
    let (mut rig, id) = Rig::with("token-bucket", "limit=1 per=1h by=user keys.max=1 keys.whenFull=deny");
    _ = rig.take(id, ONE.key("ann"));
    let error = rig.engine.pause(id, SECOND, Key::One("secret"), rig.now).unwrap_err();
    assert_eq!(error.message(), "keys-full: there is no room for the key; raise \"keys.max\"");
}
