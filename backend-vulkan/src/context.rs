//! What every part of an open device shares.

use crate::{Counters, abilities::Abilities, lock};
use ash::vk;
use gpu_allocator::{
    AllocationSizes,
    vulkan::{Allocator, AllocatorCreateDesc},
};
use hairspring_gpu::OpenError;
use std::sync::{Mutex, MutexGuard, OnceLock};

/// A logical device. Each object made from it holds the context, so it is destroyed last.
pub(crate) struct Logical {
    pub instance: ash::Instance,
    pub physical: vk::PhysicalDevice,
    pub device: ash::Device,
    /// Whether it is this backend's to destroy, and not the application's.
    pub is_ours: bool,
}

impl Drop for Logical {
    fn drop(&mut self) {
        if self.is_ours {
            // SAFETY: all that was made from it has gone: this is `Context`'s last field.
            unsafe { self.device.destroy_device(None) };
        }
    }
}

/// A queue, with the lock that Vulkan demands of those who use it.
pub(crate) struct Queue {
    pub handle: Mutex<vk::Queue>,
    pub family: u32,
}

impl Queue {
    pub fn new(handle: vk::Queue, family: u32) -> Self {
        Self { handle: Mutex::new(handle), family }
    }
}

pub(crate) struct Context {
    pub abilities: Abilities,
    /// Those that compute, and then those that only copy.
    pub queues: Vec<Queue>,
    /// The queues' families, each once.
    pub families: Vec<u32>,
    pub allocator: Mutex<Allocator>,
    /// The layout of every pipeline: push constants and nothing else.
    pub layout: vk::PipelineLayout,
    pub counters: Mutex<Counters>,
    /// Why the device was lost. It is set once nothing runs any more.
    pub loss: OnceLock<String>,
    /// The cause of the latest fault that the device survived.
    pub latest_fault: Mutex<String>,
    pub logical: Logical,
}

impl Context {
    /// # Safety
    ///
    /// The device has timeline semaphores, buffer device addresses and these abilities enabled.
    /// The queues are its own, grouped by family, and the first computes.
    pub unsafe fn new(
        logical: Logical,
        abilities: Abilities,
        queues: Vec<Queue>,
    ) -> Result<Self, OpenError> {
        // A small program takes little memory; a large one few of the 4,096 allocations it may have.
        let allocation_sizes = AllocationSizes::new(8 << 20, 4 << 20)
            .with_max_device_memblock_size(256 << 20)
            .with_max_host_memblock_size(64 << 20);
        let allocator = Allocator::new(&AllocatorCreateDesc {
            instance: logical.instance.clone(),
            device: logical.device.clone(),
            physical_device: logical.physical,
            debug_settings: Default::default(),
            buffer_device_address: true,
            allocation_sizes,
        })
        .map_err(OpenError::new)?;
        let pushed = [vk::PushConstantRange::default()
            .stage_flags(vk::ShaderStageFlags::COMPUTE)
            .size(abilities.push_bytes() as u32)];
        let info = vk::PipelineLayoutCreateInfo::default().push_constant_ranges(&pushed);
        // SAFETY: the range is within the device's limit.
        let layout = unsafe { logical.device.create_pipeline_layout(&info, None) };
        let mut families: Vec<_> = queues.iter().map(|queue| queue.family).collect();
        families.dedup();
        Ok(Self {
            abilities,
            queues,
            families,
            allocator: Mutex::new(allocator),
            layout: layout.map_err(OpenError::new)?,
            counters: Mutex::default(),
            loss: OnceLock::new(),
            latest_fault: Mutex::default(),
            logical,
        })
    }

    pub fn device(&self) -> &ash::Device {
        &self.logical.device
    }

    /// Waits until the driver is done with all that was submitted. Lavapipe still uses the semaphores
    /// that a bulk has waited for after it has signalled the bulk's own.
    ///
    /// An application's queue may hold work that we must not wait for, so that is left alone.
    pub fn wait_idle(&self) {
        for queue in self.queues.iter().filter(|_| self.logical.is_ours) {
            self.drain(&lock(&queue.handle));
        }
    }

    /// Waits until one of the device's queues has stopped, which on a lost device it has too.
    pub fn drain(&self, queue: &MutexGuard<'_, vk::Queue>) {
        // SAFETY: a context's queues are its device's, and the guard keeps other threads from this one.
        let _ = unsafe { self.device().queue_wait_idle(**queue) };
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: every command buffer that could use it held the context.
        unsafe { self.device().destroy_pipeline_layout(self.layout, None) };
    }
}
