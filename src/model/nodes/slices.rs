//! The devices that nodes offer by claim, which their capacity does not show.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::api::Strings;
use crate::api::quantity::{Quantity, Resources};

/// A ResourceSlice.
#[derive(Debug, PartialEq)]
pub(crate) struct Slice {
    node: String,
    driver: String,
    devices: i64,
}

impl Slice {
    pub fn read(json: &str) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            node_name: String,
            driver: String,
            devices: Option<Vec<IgnoredAny>>,
        }
        #[derive(Deserialize)]
        struct Wire {
            spec: Spec,
        }
        let Wire { spec } = serde_json::from_str(json)?;
        Ok(Self { node: spec.node_name, driver: spec.driver, devices: spec.devices.map_or(0, |all| all.len() as i64) })
    }
}

/// By node and driver, the number of devices.
#[derive(Debug, Default)]
pub(super) struct Slices(HashMap<String, BTreeMap<String, i64>>);

impl Slices {
    pub fn update(&mut self, old: Option<&Slice>, new: Option<&Slice>) {
        for (slice, sign) in [(old, -1), (new, 1)].into_iter().filter_map(|(slice, sign)| Some((slice?, sign))) {
            let drivers = self.0.entry(slice.node.clone()).or_default();
            *drivers.entry(slice.driver.clone()).or_default() += sign * slice.devices;
            drivers.retain(|_, devices| *devices > 0);
            if drivers.is_empty() {
                self.0.remove(&slice.node);
            }
        }
    }

    /// A class selects devices by an expression, and drivers name the class of their whole devices after themselves.
    pub fn on(&self, node: &str, classes: &Strings) -> Resources {
        let drivers = self.0.get(node).into_iter().flatten();
        drivers.filter_map(|(driver, devices)| Some((classes.get(driver)?.clone(), Quantity::ONE * *devices))).collect()
    }
}
