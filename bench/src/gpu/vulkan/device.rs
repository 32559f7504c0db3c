//! The little of Vulkan that its peers need. What they make lasts until their process ends.

use anyhow::{Context, Result};
use ash::{Entry, vk};
use std::{cell::Cell, slice};

/// One queue of the first real device, or else of one in software.
pub struct Gpu {
    pub device: ash::Device,
    memory: vk::PhysicalDeviceMemoryProperties,
    queue: vk::Queue,
    pool: vk::CommandPool,
    timeline: vk::Semaphore,
    submitted: Cell<u64>,
    _loader: Entry,
}

/// A buffer of numbers that the host has mapped.
pub struct Staging {
    pub buffer: vk::Buffer,
    pub numbers: &'static mut [f32],
}

impl Gpu {
    /// The queue is of the first family that is least able, but has this ability.
    pub fn open(ability: vk::QueueFlags) -> Result<Self> {
        // SAFETY: each call is given what an earlier one made, and a feature that Vulkan 1.2 has.
        unsafe {
            let loader = Entry::load()?;
            let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_2);
            let info = vk::InstanceCreateInfo::default().application_info(&application);
            let instance = loader.create_instance(&info, None)?;
            let is_software = |&it: &_| {
                instance.get_physical_device_properties(it).device_type
                    == vk::PhysicalDeviceType::CPU
            };
            let card = instance.enumerate_physical_devices()?.into_iter().min_by_key(is_software);
            let card = card.context("Vulkan has no devices")?;

            let families = (0..).zip(instance.get_physical_device_queue_family_properties(card));
            let able = families.filter(|(_, it)| it.queue_flags.contains(ability));
            let others = vk::QueueFlags::GRAPHICS | vk::QueueFlags::COMPUTE;
            let family = able.min_by_key(|(_, it)| (it.queue_flags & others).as_raw().count_ones());
            let (family, _) = family.context("no queue suits")?;
            let queues = [vk::DeviceQueueCreateInfo::default()
                .queue_family_index(family)
                .queue_priorities(&[1.0])];
            let mut features =
                vk::PhysicalDeviceVulkan12Features::default().timeline_semaphore(true);
            let info = vk::DeviceCreateInfo::default()
                .queue_create_infos(&queues)
                .push_next(&mut features);
            let device = instance.create_device(card, &info, None)?;

            let pool = vk::CommandPoolCreateInfo::default().queue_family_index(family);
            let mut kind =
                vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
            Ok(Self {
                memory: instance.get_physical_device_memory_properties(card),
                queue: device.get_device_queue(family, 0),
                pool: device.create_command_pool(&pool, None)?,
                timeline: device.create_semaphore(
                    &vk::SemaphoreCreateInfo::default().push_next(&mut kind),
                    None,
                )?,
                submitted: Cell::new(0),
                device,
                _loader: loader,
            })
        }
    }

    /// A buffer of `len` numbers in the device's memory.
    pub fn buffer(&self, len: usize) -> Result<vk::Buffer> {
        Ok(self.allocate(len, vk::MemoryPropertyFlags::DEVICE_LOCAL)?.0)
    }

    /// It holds zeros.
    pub fn staging(&self, len: usize) -> Result<Staging> {
        use vk::MemoryPropertyFlags as Flags;
        let (buffer, memory) =
            self.allocate(len, Flags::HOST_VISIBLE | Flags::HOST_COHERENT | Flags::HOST_CACHED)?;
        // SAFETY: the memory is visible, that long, aligned to 64, and mapped once and for ever.
        // The peers leave it alone while the device uses it.
        let numbers = unsafe {
            let start = self
                .device
                .map_memory(memory, 0, vk::WHOLE_SIZE, Default::default())?
                .cast::<f32>();
            start.write_bytes(0, len);
            slice::from_raw_parts_mut(start, len)
        };
        Ok(Staging { buffer, numbers })
    }

    fn allocate(
        &self,
        len: usize,
        flags: vk::MemoryPropertyFlags,
    ) -> Result<(vk::Buffer, vk::DeviceMemory)> {
        use vk::BufferUsageFlags as Usage;
        let usage = Usage::STORAGE_BUFFER | Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
        // SAFETY: the memory has the size and a type that the buffer asks for.
        unsafe {
            let buffer = self.device.create_buffer(
                &vk::BufferCreateInfo::default().size(4 * len as u64).usage(usage),
                None,
            )?;
            let needs = self.device.get_buffer_memory_requirements(buffer);
            let suits = |(number, it): &(u32, &vk::MemoryType)| {
                needs.memory_type_bits >> number & 1 == 1 && it.property_flags.contains(flags)
            };
            let kind = (0..).zip(self.memory.memory_types_as_slice()).find(suits);
            let (kind, _) = kind.with_context(|| format!("no memory is {flags:?}"))?;
            let info = vk::MemoryAllocateInfo::default()
                .allocation_size(needs.size)
                .memory_type_index(kind);
            let memory = self.device.allocate_memory(&info, None)?;
            self.device.bind_buffer_memory(buffer, memory, 0)?;
            Ok((buffer, memory))
        }
    }

    /// A command buffer of what `commands` adds to it.
    pub fn record(&self, commands: impl FnOnce(vk::CommandBuffer)) -> Result<vk::CommandBuffer> {
        let info = vk::CommandBufferAllocateInfo::default()
            .command_pool(self.pool)
            .command_buffer_count(1);
        // SAFETY: one thread uses the pool.
        unsafe {
            let buffer = self.device.allocate_command_buffers(&info)?[0];
            self.device.begin_command_buffer(buffer, &Default::default())?;
            commands(buffer);
            self.device.end_command_buffer(buffer)?;
            Ok(buffer)
        }
    }

    /// Adds a barrier that makes the writes of one stage visible to another.
    pub fn barrier(&self, commands: vk::CommandBuffer, from: Stage, to: Stage) {
        let barrier = vk::MemoryBarrier::default()
            .src_access_mask(from.writes)
            .dst_access_mask(to.reads | to.writes);
        // SAFETY: the command buffer is being recorded, and each access belongs to its stage.
        unsafe {
            self.device.cmd_pipeline_barrier(
                commands,
                from.stage,
                to.stage,
                Default::default(),
                &[barrier],
                &[],
                &[],
            )
        };
    }

    /// Adds a copy of `len` numbers, which both buffers hold, between the stages that use them.
    pub fn copy(
        &self,
        commands: vk::CommandBuffer,
        len: usize,
        from: (vk::Buffer, Stage),
        to: (vk::Buffer, Stage),
    ) {
        // A submit makes the host's writes visible by itself.
        if from.1.stage != HOST.stage {
            self.barrier(commands, from.1, COPY);
        }
        // SAFETY: the command buffer is being recorded, and the range is within both buffers.
        unsafe {
            self.device.cmd_copy_buffer(
                commands,
                from.0,
                to.0,
                &[vk::BufferCopy::default().size(4 * len as u64)],
            )
        };
        self.barrier(commands, COPY, to.1);
    }

    /// Only after the last has been waited for.
    pub fn submit(&self, commands: vk::CommandBuffer) -> Result<()> {
        self.submitted.update(|it| it + 1);
        let (values, signals, commands) = ([self.submitted.get()], [self.timeline], [commands]);
        let mut timeline =
            vk::TimelineSemaphoreSubmitInfo::default().signal_semaphore_values(&values);
        let info = vk::SubmitInfo::default()
            .command_buffers(&commands)
            .signal_semaphores(&signals)
            .push_next(&mut timeline);
        // SAFETY: the command buffer is recorded and not pending, and one thread uses the queue.
        Ok(unsafe { self.device.queue_submit(self.queue, &[info], vk::Fence::null()) }?)
    }

    /// Spins, which is far quicker than the driver's own wait.
    pub fn wait(&self) -> Result<()> {
        // SAFETY: the semaphore is a timeline of this device.
        while unsafe { self.device.get_semaphore_counter_value(self.timeline) }?
            < self.submitted.get()
        {}
        Ok(())
    }

    pub fn run(&self, commands: vk::CommandBuffer) -> Result<()> {
        self.submit(commands).and_then(|()| self.wait())
    }
}

/// A stage of the pipeline, and how it reads and writes.
#[derive(Clone, Copy)]
pub struct Stage {
    stage: vk::PipelineStageFlags,
    reads: vk::AccessFlags,
    writes: vk::AccessFlags,
}

pub const HOST: Stage = Stage {
    stage: vk::PipelineStageFlags::HOST,
    reads: vk::AccessFlags::HOST_READ,
    writes: vk::AccessFlags::HOST_WRITE,
};
pub const COPY: Stage = Stage {
    stage: vk::PipelineStageFlags::TRANSFER,
    reads: vk::AccessFlags::TRANSFER_READ,
    writes: vk::AccessFlags::TRANSFER_WRITE,
};
pub const KERNEL: Stage = Stage {
    stage: vk::PipelineStageFlags::COMPUTE_SHADER,
    reads: vk::AccessFlags::SHADER_READ,
    writes: vk::AccessFlags::SHADER_WRITE,
};
