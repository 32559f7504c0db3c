//! The one place that names backends. The rest of the crate sees only the trait.

use hairspring_core::backend::Backend;

/// The backend whose memory the host addresses.
pub(crate) static HOST: &dyn Backend = &hairspring_cpu::Cpu::new();
