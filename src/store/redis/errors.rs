//! What a client's or a server's error means, without the keys and arguments that it may quote.

use alloc::{format, string::String};

use crate::store_error::{StoreError, StoreErrorKind};

const MAX_WORDS: usize = 40;
/// No retry cures these.
const UNUSABLE: &[&str] = &[
    "NOPERM",
    "NOAUTH",
    "WRONGPASS",
    "CROSSSLOT",
    "ACL failure",
    "unknown command",
    "scripting is disabled",
    "is not available",
    "Unauthorized",
];
const OVERLOADED: &[&str] = &["BUSY ", "OOM ", "max number of clients", "limit exceeded"];
/// Where clients and servers start to quote a command.
const QUOTES: &[&str] = &["command was", "with args", "[[", "[{", "[\""];

/// The failure that an error's text stands for.
pub fn classify(text: &str) -> StoreError {
    let message = scrub(text);
    let has = |signs: &[&str]| signs.iter().any(|sign| message.contains(sign));
    // redis-py drops the code from the text.
    let kind = if has(UNUSABLE) || has(&["no permissions", "No permissions", "invalid username-password"]) {
        StoreErrorKind::Unusable
    } else if has(OVERLOADED) || has(&["'maxmemory'"]) {
        StoreErrorKind::Overloaded
    } else {
        StoreErrorKind::Failed
    };
    let lead = if message.starts_with("the store") { "" } else { "the store failed: " };
    StoreError::new(kind, format!("{lead}{message}"))
}

fn scrub(text: &str) -> String {
    let end = QUOTES.iter().filter_map(|quote| text.find(quote)).min().unwrap_or(text.len());
    let mut scrubbed = String::new();
    for word in text[..end].split_ascii_whitespace().take(MAX_WORDS) {
        scrubbed.push_str(if scrubbed.is_empty() { "" } else { " " });
        // A Redis key may have spaces, so nothing after its start is safe.
        if word.contains(":{") {
            scrubbed.push_str("<key>");
            break;
        }
        scrubbed.push_str(if word.contains("://") { "<address>" } else { word });
    }
    scrubbed.trim_end_matches([',', ':']).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_classified_and_quotes_nothing() {
        use StoreErrorKind::{Failed, Overloaded, Unusable};
        for (text, kind, message) in [
            ("NOPERM No access to the 'p:v1:{a}#ann b' key", Unusable, "NOPERM No access to the <key>"),
            ("ERR unknown command 'eval', with args beginning: 'x'", Unusable, "ERR unknown command 'eval'"),
            ("OOM command not allowed", Overloaded, "OOM command not allowed"),
            ("ERR oops, command was: [\"eval\",\"NOPERM\"]", Failed, "ERR oops"),
            ("no route to redis://u:secret@host now", Failed, "no route to <address> now"),
            ("READONLY You can't write", Failed, "READONLY You can't write"),
        ] {
            assert_eq!(classify(text), StoreError::new(kind, format!("the store failed: {message}")));
        }
    }
}
