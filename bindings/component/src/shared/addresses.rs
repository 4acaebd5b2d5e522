use super::options::options;
use crate::Component;
use crate::packages::addresses::clients::{self as wit, Proxies};

impl wit::Guest for Component {
    type ClientKeys = ClientKeys;

    fn ip_key(address: String, ipv6_prefix: Option<u8>) -> Result<String, String> {
        let options = options! { "ipv6Prefix" => ipv6_prefix.map(u32::from) };
        paceline::ip_key(&address, &options).map_err(|error| error.to_string())
    }
}

pub struct ClientKeys(paceline::ClientKeys);

impl wit::GuestClientKeys for ClientKeys {
    fn create(
        proxies: Proxies,
        header: Option<String>,
        ipv6_prefix: Option<u8>,
    ) -> Result<wit::ClientKeys, String> {
        let trusted: Option<paceline::Value> = match proxies {
            Proxies::None => None,
            Proxies::Count(count) => Some(count.into()),
            Proxies::Trusted(ranges) => Some(ranges.join(",").into()),
        };
        let prefix = ipv6_prefix.map(u32::from);
        let options = options! { "trustProxy" => trusted, "proxyHeader" => header, "ipv6Prefix" => prefix };
        let keys = paceline::ClientKeys::new(&options).map_err(|error| error.to_string())?;
        Ok(wit::ClientKeys::new(Self(keys)))
    }

    fn key(&self, peer: String, forwarded: String) -> String {
        self.0.key(&peer, &forwarded)
    }
}
