//! Forwarding headers, read from the right. Proxies append, so nothing that a client puts on the left,
//! an open quote included, changes how their part reads.

/// The addresses in a header, nearest first. An element of `Forwarded` (RFC 7239) has its own in `for=`.
pub(super) fn nearest_first(header: &str, is_rfc_7239: bool) -> impl Iterator<Item = &str> {
    parts_from_right(header, b',')
        .map(move |element| if is_rfc_7239 { forwarded_for(element).unwrap_or_default() } else { element })
}

fn forwarded_for(element: &str) -> Option<&str> {
    parts_from_right(element, b';').find_map(|pair| {
        let (name, value) = pair.split_once('=')?;
        name.trim_ascii().eq_ignore_ascii_case("for").then_some(value)
    })
}

/// Splits at each separator that is outside quotes, and skips empty parts.
fn parts_from_right(mut text: &str, separator: u8) -> impl Iterator<Item = &str> {
    core::iter::from_fn(move || {
        while !text.is_empty() {
            let at = last_unquoted(text.as_bytes(), separator);
            let part = text[at.map_or(0, |at| at + 1)..].trim_ascii();
            text = &text[..at.unwrap_or(0)];
            if !part.is_empty() {
                return Some(part);
            }
        }
        None
    })
}

fn last_unquoted(text: &[u8], separator: u8) -> Option<usize> {
    let mut is_quoted = false;
    (0..text.len()).rev().find(|&at| {
        if text[at] == b'"' {
            is_quoted = !is_quoted || text[..at].ends_with(b"\\");
        }
        text[at] == separator && !is_quoted
    })
}
