//! The adapters of this machine, and which one to take.

use std::fmt;

use wgpu::{DeviceType, Features};

use super::{Gpu, GpuError, Precision, Result, Settings};

/// Kernels run without these, but more slowly, or cannot be timed by the card's own clock.
const OPTIONAL_FEATURES: Features = Features::SUBGROUP
    .union(Features::IMMEDIATES)
    .union(Features::TIMESTAMP_QUERY);

/// An adapter, as a person or a benchmark's record needs to know it.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct AdapterReport {
    /// The card's name.
    pub name: String,
    /// Vulkan, Metal or DX12.
    pub backend: String,
    /// The driver and its version.
    pub driver: String,
    /// Whether the CPU imitates it, so that its speed says nothing of a GPU's.
    pub software: bool,
    /// Whether it has memory of its own.
    pub discrete: bool,
    /// Whether it can compute in float64, which takes `SHADER_F64` and `SHADER_INT64`.
    pub float64: bool,
    /// Whether it has subgroup operations.
    pub subgroups: bool,
}

impl AdapterReport {
    /// Describes the adapter behind a device.
    pub fn of(device: &wgpu::Device) -> Self {
        Self::new(device.adapter_info(), device.features())
    }

    /// Says in one line why the adapter will not do, if it will not.
    pub(crate) fn suits(&self, precision: Precision, allow_software: bool) -> Result<(), String> {
        if self.software && !allow_software {
            Err(format!(
                "{} is a software adapter, slower than the CPU kernels",
                self.name
            ))
        } else if precision == Precision::F64 && !self.float64 {
            Err(format!(
                "{self} has no float64; --precision f32 would use it"
            ))
        } else {
            Ok(())
        }
    }

    fn new(info: wgpu::AdapterInfo, features: Features) -> Self {
        Self {
            name: info.name,
            backend: format!("{:?}", info.backend),
            driver: format!("{} {}", info.driver, info.driver_info)
                .trim()
                .to_owned(),
            software: info.device_type == DeviceType::Cpu,
            discrete: info.device_type == DeviceType::DiscreteGpu,
            float64: features.contains(needed_features(Precision::F64)),
            subgroups: features.contains(Features::SUBGROUP),
        }
    }
}

impl fmt::Display for AdapterReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} on {}{}",
            self.name,
            self.backend,
            if self.software {
                ", a software adapter"
            } else {
                ""
            }
        )
    }
}

pub(super) fn needed_features(precision: Precision) -> Features {
    match precision {
        Precision::F64 => Features::SHADER_F64 | Features::SHADER_INT64,
        Precision::F32 => Features::empty(),
    }
}

/// The adapters that wgpu finds on this machine.
#[derive(Debug)]
pub struct Survey {
    adapters: Vec<wgpu::Adapter>,
    reports: Vec<AdapterReport>,
}

impl Survey {
    /// Loads the drivers and lists their adapters, which can take a few tenths of a second.
    pub fn take() -> Self {
        let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
        descriptor.flags = wgpu::InstanceFlags::empty();
        // A full card should refuse a buffer, rather than page it or lose the device.
        descriptor.memory_budget_thresholds.for_resource_creation = Some(95);
        let instance = wgpu::Instance::new(descriptor);
        let adapters = pollster::block_on(instance.enumerate_adapters(wgpu::Backends::PRIMARY));
        let reports = adapters
            .iter()
            .map(|x| AdapterReport::new(x.get_info(), x.features()))
            .collect();
        Self { adapters, reports }
    }

    /// The adapters, in the order by which `--gpu` counts from 0.
    pub fn adapters(&self) -> &[AdapterReport] {
        &self.reports
    }

    /// The best adapter for `precision`, or `index` if it will do, or else one line on why there is
    /// none.
    pub fn choose(
        &self,
        index: Option<usize>,
        precision: Precision,
        allow_software: bool,
    ) -> Result<usize, String> {
        choose(&self.reports, index, precision, allow_software).map_err(|reason| {
            let has_no_card = self.reports.iter().all(|x| x.software);
            let missing = if has_no_card {
                super::diagnosis::missing()
            } else {
                Vec::new()
            };
            match missing.is_empty() {
                true => reason,
                false => format!("{reason}; a card is present, but {}", missing.join("; ")),
            }
        })
    }

    pub(crate) fn open(&self, index: usize, settings: Settings) -> Result<Gpu> {
        let adapter = &self.adapters[index];
        let descriptor = wgpu::DeviceDescriptor {
            required_features: needed_features(settings.precision)
                | (adapter.features() & OPTIONAL_FEATURES),
            required_limits: adapter.limits(),
            // A freed buffer stays resident as long as its block does, so the host's blocks are small.
            memory_hints: match super::memory::shares_host_memory(&adapter.get_info()) {
                true => wgpu::MemoryHints::Manual {
                    suballocated_device_memory_block_size: 4 << 20..4 << 20,
                },
                false => wgpu::MemoryHints::Performance,
            },
            ..Default::default()
        };
        let opened = pollster::block_on(adapter.request_device(&descriptor));
        let (device, queue) = opened.map_err(|cause| GpuError::Lost(cause.to_string()))?;
        Ok(Gpu::new(device, queue, settings))
    }
}

fn choose(
    adapters: &[AdapterReport],
    index: Option<usize>,
    precision: Precision,
    allow_software: bool,
) -> Result<usize, String> {
    let rank = |&index: &usize| {
        let adapter = &adapters[index];
        (
            adapter.software,
            precision == Precision::F64 && !adapter.float64,
            !adapter.discrete,
        )
    };
    let best = index
        .or_else(|| (0..adapters.len()).min_by_key(rank))
        .ok_or("no adapter was found")?;
    let missing = || {
        format!(
            "there is no adapter {best}; `fedmat devices` lists the {} here",
            adapters.len()
        )
    };
    adapters
        .get(best)
        .ok_or_else(missing)?
        .suits(precision, allow_software)
        .map(|()| best)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn adapter(name: &str, software: bool, discrete: bool, float64: bool) -> AdapterReport {
        let (name, backend, driver) = (name.to_owned(), "Vulkan".to_owned(), String::new());
        AdapterReport {
            name,
            backend,
            driver,
            software,
            discrete,
            float64,
            subgroups: true,
        }
    }

    #[test]
    fn the_choice_is_a_hardware_adapter_with_the_precision() {
        let all = [
            adapter("imitation", true, false, true),
            adapter("plain", false, true, false),
            adapter("built in", false, false, true),
            adapter("card", false, true, true),
        ];
        let auto = |count, index, precision| choose(&all[..count], index, precision, false);
        assert_eq!(auto(4, None, Precision::F64), Ok(3));
        assert_eq!(auto(3, None, Precision::F64), Ok(2));
        assert_eq!(auto(3, None, Precision::F32), Ok(1));
        assert_eq!(auto(4, Some(2), Precision::F64), Ok(2));
        assert!(
            auto(2, None, Precision::F64)
                .unwrap_err()
                .contains("has no float64")
        );
        assert!(
            auto(1, None, Precision::F64)
                .unwrap_err()
                .contains("software")
        );
        assert!(
            auto(0, None, Precision::F64)
                .unwrap_err()
                .contains("no adapter")
        );
        assert!(
            auto(4, Some(4), Precision::F64)
                .unwrap_err()
                .contains("no adapter 4")
        );
        assert_eq!(choose(&all[..1], None, Precision::F64, true), Ok(0));
    }
}
