//! Finding devices, and opening each once for the process.

use super::{Adapter, Device};
use crate::{Error, ErrorKind, Result, backends::driver, chain::Chain};
use hairspring_gpu::OpenError;
use std::{fmt, sync::OnceLock, time::Instant};

/// A way to reach GPUs. Each needs the cargo feature of its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Api {
    /// NVIDIA's driver, of version 12 or later.
    Cuda,
    /// Any vendor's Vulkan driver.
    Vulkan,
}

impl Api {
    /// All of them, the preferred first.
    pub const ALL: [Self; 2] = [Self::Cuda, Self::Vulkan];

    /// The devices that it offers, or why there are none. The driver is asked once.
    pub fn adapters(self) -> Result<&'static [Adapter]> {
        static LISTS: [OnceLock<Result<Vec<Adapter>, OpenError>>; 2] =
            [const { OnceLock::new() }; 2];
        let list = LISTS[self as usize].get_or_init(|| {
            let list = driver(self).and_then(|driver| (driver.adapters)());
            match &list {
                Ok(found) => (found.iter().zip(0..))
                    .for_each(|(it, index)| log::info!("found {self} device {index}: {it}")),
                Err(cause) => log::info!("cannot use {self}: {cause}"),
            }
            list
        });
        list.as_deref().map_err(|cause| absent(format_args!("cannot use {self}: {cause}")))
    }

    /// The index of its first real GPU, which is the one that a runtime would look for.
    ///
    /// If there is none the error says why: the feature is off, the loader or the driver is missing,
    /// there is no card, or there are only devices in software.
    pub fn first_gpu(self) -> Result<usize> {
        let adapters = self.adapters()?;
        adapters.iter().position(|adapter| !adapter.is_software).ok_or_else(|| {
            let why = if adapters.is_empty() {
                "its driver has found no card"
            } else {
                "its devices are in software, and are used only when asked for"
            };
            absent(format_args!("{self} has no real GPU: {why}"))
        })
    }

    /// The indices of its real devices or, if it has none, of those in software.
    fn candidates(self) -> Result<Vec<usize>> {
        let adapters = self.adapters()?;
        let has_real = adapters.iter().any(|adapter| !adapter.is_software);
        Ok((0..adapters.len()).filter(|&index| adapters[index].is_software != has_real).collect())
    }
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cuda => "cuda",
            Self::Vulkan => "vulkan",
        })
    }
}

pub(super) fn absent(message: impl fmt::Display) -> Error {
    Error::new(ErrorKind::NoDevice, message)
}

impl Device {
    /// Opens the device with this index in [`Api::adapters`].
    ///
    /// That happens once in a process, however many threads ask. If it fails, so does every later
    /// call, with the same cause.
    pub fn open(api: Api, index: usize) -> Result<Self> {
        Self::open_copy(api, index, 0)
    }

    /// Opens `count` devices. If there are too few cards, some are opened more than once, which is
    /// good only for testing. Software devices are used only if there are no others.
    pub fn several(api: Api, count: usize) -> Result<Vec<Self>> {
        let cards = api.candidates()?;
        if cards.is_empty() {
            return Err(absent(format_args!("cannot use {api}: it has no devices")));
        }
        let open = |place| Self::open_copy(api, cards[place % cards.len()], place / cards.len());
        (0..count).map(open).collect()
    }

    fn open_copy(api: Api, index: usize, copy: usize) -> Result<Self> {
        type Opening = ((Api, usize, usize), OnceLock<Result<Device, OpenError>>);
        static OPENED: Chain<Opening> = Chain::new();

        let adapters = api.adapters()?;
        let adapter = adapters.get(index).ok_or_else(|| {
            absent(format_args!("there is no {api} device {index}: it has {}", adapters.len()))
        })?;
        let key = (api, index, copy);
        let (_, device) = OPENED.add((key, OnceLock::new()), &|opening| opening.0 == key);
        let device = device.get_or_init(|| {
            let start = Instant::now();
            (driver(api)?.open)(index, adapter.clone())
                .inspect(|device| log::info!("opened {device} in {:.0?}", start.elapsed()))
                .inspect_err(|cause| log::warn!("cannot open {api} device {index}: {cause}"))
        });
        device.clone().map_err(|cause| {
            absent(format_args!("cannot open {api} device {index} ({}): {cause}", adapter.name))
        })
    }

    /// The first real GPU that opens. No API is touched once a preferred one has given one.
    pub(super) fn best() -> Result<Self> {
        let mut causes = Vec::new();
        for api in Api::ALL {
            match api.first_gpu().and_then(|index| Self::open(api, index)) {
                Ok(device) => return Ok(device),
                Err(cause) => causes.push(cause.to_string()),
            }
        }
        let error = absent(format_args!("no GPU was found: {}", causes.join("; ")));
        log::info!("{error}");
        Err(error)
    }
}
