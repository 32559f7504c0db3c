//! Compute pipelines.

use crate::context::Context;
use ash::vk;
use hairspring_core::backend::Fault;
use std::{ffi::CStr, sync::Arc};

/// The most push constants that are used, whatever the device allows.
pub(crate) const MAX_PUSH_BYTES: usize = 256;

/// The name of every shader's entry point.
pub(crate) const ENTRY: &CStr = c"main";

/// A device address as a shader takes it.
pub(crate) fn split_address(address: u64) -> [u32; 2] {
    [address as u32, (address >> 32) as u32]
}

pub(crate) struct Pipeline {
    pub handle: vk::Pipeline,
    context: Arc<Context>,
}

impl Pipeline {
    /// `constant` is the value of specialization constant 0.
    ///
    /// # Safety
    ///
    /// `code` is a valid module for this device, [`ENTRY`] is a compute shader in it, and that uses
    /// nothing but the push constants of [`Context::layout`].
    pub unsafe fn new(
        context: &Arc<Context>,
        code: &[u32],
        constant: Option<u32>,
    ) -> Result<Self, Fault> {
        context.ensure_alive()?;
        let device = context.device();
        let info = vk::ShaderModuleCreateInfo::default().code(code);
        // SAFETY: the caller's promise.
        let module = unsafe { device.create_shader_module(&info, None) };
        let module = context.check("vkCreateShaderModule", module)?;
        let value = constant.unwrap_or(0).to_ne_bytes();
        let map = constant.map(|_| vk::SpecializationMapEntry::default().size(value.len()));
        let constants = vk::SpecializationInfo::default().map_entries(map.as_slice()).data(&value);
        let stage = vk::PipelineShaderStageCreateInfo::default()
            .stage(vk::ShaderStageFlags::COMPUTE)
            .module(module)
            .name(ENTRY)
            .specialization_info(&constants);
        let info = vk::ComputePipelineCreateInfo::default().stage(stage).layout(context.layout);
        // SAFETY: the caller's promise. A pipeline does not need its module once it is made.
        let made = unsafe {
            let made = device.create_compute_pipelines(vk::PipelineCache::null(), &[info], None);
            device.destroy_shader_module(module, None);
            made.map_err(|(_, code)| code)
        };
        let handle = context.check("vkCreateComputePipelines", made)?[0];
        Ok(Self { handle, context: Arc::clone(context) })
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        // SAFETY: a pipeline is dropped only once no unfinished bulk uses it.
        unsafe { self.context.device().destroy_pipeline(self.handle, None) };
    }
}
