//! The settings, and what is derived from them once.

use std::sync::Arc;

use super::components::kinds::Kinds;
use super::components::references::References;
use super::components::resolve::Resolver;
use super::nodes::rules::HealthRules;
use crate::api::appwrapper::Component;
use crate::config::settings::Settings;

pub(crate) struct Ruleset {
    pub settings: Settings,
    pub kinds: Kinds,
    pub health: Arc<HealthRules>,
}

impl Ruleset {
    pub fn new(settings: Settings) -> Self {
        Self { kinds: Kinds::new(&settings.kinds), health: Arc::new(HealthRules::new(&settings)), settings }
    }

    pub fn resolver<'a>(&'a self, components: &'a [Component], references: &'a mut References) -> Resolver<'a> {
        Resolver { kinds: &self.kinds, device_classes: &self.settings.device_classes, components, references }
    }
}
