//! Whose request it is, behind the proxies that the user trusts.

use alloc::{string::String, vec::Vec};

use super::address::{Address, Network, key_of, read_prefix};
use super::forwarding::nearest_first;
use crate::error::{Result, error};
use crate::options::{OptionReader, Options, Value};
use crate::parse::{Decimal, same_name};

const LOOPBACK: &[&str] = &["127.0.0.0/8", "::1"];
const PRIVATE: &[&str] = &["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"];

/// Turns a connection's address and its forwarding header into the client's key.
///
/// | Option | Meaning |
/// |---|---|
/// | `trustProxy` | How many proxies every request passes; or which, as addresses, ranges, `loopback` and `private` between commas. None by default. |
/// | `proxyHeader` | The header that they write: `x-forwarded-for` by default, `forwarded`, or one with a bare address. |
/// | `ipv6Prefix` | As for [`ip_key`](crate::ip_key). |
///
/// ```
/// use paceline::{ClientKeys, Options};
///
/// let clients = ClientKeys::new(&Options::new().with("trustProxy", "10.0.0.0/8"))?;
/// assert_eq!(clients.key("10.0.0.2", "203.0.113.1, 192.0.2.7"), "192.0.2.7");
/// assert_eq!(clients.key("198.51.100.4", "203.0.113.1"), "198.51.100.4");
/// # Ok::<(), paceline::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ClientKeys {
    hops: u8,
    proxies: Vec<Network>,
    header: String,
    prefix: u32,
}

impl ClientKeys {
    /// Checks the options.
    pub fn new(options: &Options) -> Result<Self> {
        let mut reader = OptionReader::new(options);
        let trusted = reader.value("trustProxy");
        let header = reader.name("proxyHeader")?;
        let prefix = read_prefix(&mut reader)?;
        reader.finish()?;
        if trusted.is_none() && header.is_some() {
            return Err(error!(
                InvalidOption,
                "\"proxyHeader\" needs \"trustProxy\", to say who may write it"
            )
            .naming(&["proxyHeader", "trustProxy"]));
        }
        let mut header = header.unwrap_or_else(|| "x-forwarded-for".into());
        if !header.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_')) {
            return Err(Value::Text(header).refuse("proxyHeader", "the name of a header"));
        }
        header.make_ascii_lowercase();
        let mut keys = Self { hops: 0, proxies: Vec::new(), header, prefix };
        trusted.map_or(Ok(()), |trusted| keys.trust(trusted))?;
        Ok(keys)
    }

    /// The header to pass to [`key`](Self::key), in lower case; `None` if no proxy is trusted.
    pub fn header(&self) -> Option<&str> {
        (self.hops > 0 || !self.proxies.is_empty()).then_some(&self.header)
    }

    /// Whether the connection's address matters. It does not where proxies are trusted by number.
    pub fn needs_peer(&self) -> bool {
        self.hops == 0
    }

    /// The key of the nearest address that is not a trusted proxy's. `peer` is the connection's address,
    /// and `forwarded` is all lines of the header, joined by commas. Either may be empty.
    pub fn key(&self, peer: &str, forwarded: &str) -> String {
        let mut client = Address::parse(peer);
        for (hop, text) in nearest_first(forwarded, self.header == "forwarded").enumerate() {
            let is_listed = |address| self.proxies.iter().any(|proxies| proxies.contains(address));
            if hop >= self.hops.into() && !client.is_some_and(is_listed) {
                break;
            }
            client = Address::parse(text);
        }
        key_of(client, self.prefix)
    }

    fn trust(&mut self, trusted: &Value) -> Result<()> {
        let refuse = |given: &Value| {
            given.refuse(
                "trustProxy",
                "the number of proxies, or their addresses, ranges, \"loopback\" or \"private\" (trusting everyone would let a client choose its key)",
            )
        };
        let text = match trusted {
            Value::Flag(false) => return Ok(()),
            Value::Text(text) if same_name(text, "false") => return Ok(()),
            _ => trusted.text().ok_or_else(|| refuse(trusted))?,
        };
        if let Some(hops) = trusted.number("trustProxy")?.and_then(Decimal::whole) {
            self.hops = hops.try_into().map_err(|_| refuse(trusted))?;
            return Ok(());
        }
        for item in nearest_first(text, false) {
            let named = [("loopback", LOOPBACK), ("private", PRIVATE)];
            let named = named.iter().find(|(name, _)| same_name(name, item));
            for range in named.map_or(&[item][..], |(_, ranges)| ranges) {
                self.proxies.push(Network::parse(range).ok_or_else(|| refuse(&item.into()))?);
            }
        }
        Ok(())
    }
}
