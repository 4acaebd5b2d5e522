use paceline::{Preset, RateHeaders};

use crate::instance::{engine, engine_now};
use crate::types::Result;
use crate::wit::providers::{self as wit, Fields, Key, Limiter, LimiterBorrow, OptionsBorrow, Quota, Tier};
use crate::{Component, configuration, contract, host};

fn parse(fields: &Fields, options: &OptionsBorrow) -> paceline::Result<RateHeaders> {
    let fields: Vec<_> = fields.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
    RateHeaders::parse(&fields, &configuration::read(options), host::wall_now())
}

impl wit::Guest for Component {
    fn parse_retry_after(text: String, wall: u64) -> Option<u64> {
        paceline::parse_retry_after(&text, wall)
    }

    fn parse_rate_headers(fields: Fields, options: OptionsBorrow) -> Result<wit::RateHeaders> {
        let headers = parse(&fields, &options)?;
        let export = |paceline::Quota { unit, limit, remaining, reset, window, .. }| Quota {
            unit,
            limit,
            remaining,
            reset,
            window,
        };
        Ok(wit::RateHeaders {
            retry_after: headers.retry_after,
            wait: headers.wait(),
            quotas: headers.quotas.into_iter().map(export).collect(),
        })
    }

    fn sync(limiter: LimiterBorrow, fields: Fields, key: Key, options: OptionsBorrow) -> Result<()> {
        let headers = parse(&fields, &options)?;
        Ok(key
            .lend(|key| engine_now(|engine, now| headers.apply(engine, contract::id(&limiter), key, now)))?)
    }

    fn tiers() -> Vec<Tier> {
        let export = |preset: &Preset| Tier {
            provider: preset.provider.into(),
            name: preset.tier.into(),
            models: preset.models.into(),
            limits: preset.limits.iter().map(|&(unit, limit)| (unit.into(), limit)).collect(),
            source: preset.source.into(),
            date: preset.date.into(),
        };
        Preset::ALL.iter().map(export).collect()
    }

    fn preset(provider: String, tier: Option<String>, options: OptionsBorrow) -> Result<Limiter> {
        let preset = Preset::find(&provider, tier.as_deref())?;
        contract::Limiter::export(engine(|engine| preset.build(engine, &configuration::read(&options)))?)
    }
}
