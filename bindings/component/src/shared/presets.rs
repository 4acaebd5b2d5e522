use paceline::Preset;

use crate::Component;
use crate::packages::presets::tiers::{Guest, Tier};

impl Guest for Component {
    fn list_tiers() -> Vec<Tier> {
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
}
