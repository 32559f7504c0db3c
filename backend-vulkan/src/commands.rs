//! A command buffer, with the memory that its commands refer to.

use crate::{arena::Uploads, context::Context, memory::Buffer};
use ash::vk;
use hairspring_core::backend::Fault;
use std::sync::Arc;

/// It has a pool to itself, so whoever holds it mutably may use both with no further lock.
pub(crate) struct Commands {
    pub handle: vk::CommandBuffer,
    pool: vk::CommandPool,
    pub uploads: Uploads,
    /// Scratch that has been outgrown, and that these or earlier commands use.
    pub retired: Vec<Buffer>,
    pub context: Arc<Context>,
}

impl Commands {
    pub fn new(
        context: &Arc<Context>,
        family: u32,
        level: vk::CommandBufferLevel,
    ) -> Result<Self, Fault> {
        let device = context.device();
        let info = vk::CommandPoolCreateInfo::default().queue_family_index(family);
        // SAFETY: the device has a queue of that family.
        let pool = unsafe { device.create_command_pool(&info, None) };
        let mut commands = Self {
            handle: vk::CommandBuffer::null(),
            pool: context.check("vkCreateCommandPool", pool)?,
            uploads: Uploads::default(),
            retired: Vec::new(),
            context: Arc::clone(context),
        };
        let info = vk::CommandBufferAllocateInfo::default()
            .command_pool(commands.pool)
            .level(level)
            .command_buffer_count(1);
        // SAFETY: nothing else knows of the pool.
        let handles = unsafe { device.allocate_command_buffers(&info) };
        commands.handle = context.check("vkAllocateCommandBuffers", handles)?[0];
        Ok(commands)
    }

    /// Empties it, keeping its memory, and makes it ready for new commands.
    ///
    /// # Safety
    ///
    /// Its old commands have finished.
    pub unsafe fn begin(&mut self, usage: vk::CommandBufferUsageFlags) -> Result<(), Fault> {
        let device = self.context.device();
        let nothing = vk::CommandBufferInheritanceInfo::default();
        let info = vk::CommandBufferBeginInfo::default().flags(usage).inheritance_info(&nothing);
        self.retired.clear();
        // SAFETY: the caller's promise.
        let begun = unsafe {
            self.uploads.clear();
            let reset = device.reset_command_pool(self.pool, vk::CommandPoolResetFlags::empty());
            reset.and_then(|()| device.begin_command_buffer(self.handle, &info))
        };
        self.context.check("vkBeginCommandBuffer", begun)
    }
}

impl Drop for Commands {
    fn drop(&mut self) {
        // SAFETY: commands are dropped only once they have finished.
        unsafe { self.context.device().destroy_command_pool(self.pool, None) };
    }
}
