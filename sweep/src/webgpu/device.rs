//! Running shaders with wgpu, with its validation layers and its shader checks off.

use super::{results, shader::Shader};
use crate::harness::Side;
use anyhow::Result;
use pollster::block_on;
use wgpu::{
    BindGroup, BindGroupLayout, Buffer, BufferUsages, CommandEncoder, ComputePass, ComputePipeline,
    Device, Queue, util::DeviceExt,
};

/// The fastest adapter that wgpu finds.
pub struct Gpu {
    device: Device,
    pub queue: Queue,
    pub is_software: bool,
}

/// A shader, compiled.
pub struct Program {
    layout: BindGroupLayout,
    /// Each, with its number of groups.
    pipelines: Vec<(ComputePipeline, u32)>,
    partials: Option<Buffer>,
}

impl Gpu {
    pub fn open() -> Result<Self> {
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
            flags: wgpu::InstanceFlags::empty(),
            ..wgpu::InstanceDescriptor::new_without_display_handle()
        });
        let adapter = block_on(instance.request_adapter(&wgpu::RequestAdapterOptions {
            power_preference: wgpu::PowerPreference::HighPerformance,
            ..Default::default()
        }))?;
        let (device, queue) = block_on(adapter.request_device(&Default::default()))?;
        let is_software = adapter.get_info().device_type == wgpu::DeviceType::Cpu;
        Ok(Self { device, queue, is_software })
    }

    pub fn buffer(&self, elements: &[f32]) -> Buffer {
        self.device.create_buffer_init(&wgpu::util::BufferInitDescriptor {
            label: None,
            contents: bytemuck::cast_slice(elements),
            usage: BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST,
        })
    }

    /// Where [`read_after`](Self::read_after) can put `len` elements.
    pub fn readback(&self, len: usize) -> Buffer {
        self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: 4 * len as u64,
            usage: BufferUsages::MAP_READ | BufferUsages::COPY_DST,
            mapped_at_creation: false,
        })
    }

    pub fn compile(&self, shader: &Shader) -> Program {
        let entry = |(binding, read_only)| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer {
                ty: wgpu::BufferBindingType::Storage { read_only },
                has_dynamic_offset: false,
                min_binding_size: None,
            },
            count: None,
        };
        let entries = &Vec::from_iter((0..).zip(shader.bindings().map(|it| it.1)).map(entry));
        let layout = wgpu::BindGroupLayoutDescriptor { label: None, entries };
        let layout = self.device.create_bind_group_layout(&layout);
        let pipeline_layout = self.device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            bind_group_layouts: &[Some(&layout)],
            ..Default::default()
        });
        let pipeline = |(source, groups): (String, u32)| {
            let source = wgpu::ShaderSource::Wgsl(source.into());
            let source = wgpu::ShaderModuleDescriptor { label: None, source };
            let checks = wgpu::ShaderRuntimeChecks::unchecked();
            // SAFETY: the shaders keep within their arrays, and their loops end.
            let module = &unsafe { self.device.create_shader_module_trusted(source, checks) };
            let pipeline = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: None,
                layout: Some(&pipeline_layout),
                module,
                entry_point: None,
                compilation_options: wgpu::PipelineCompilationOptions {
                    zero_initialize_workgroup_memory: false,
                    ..Default::default()
                },
                cache: None,
            });
            (pipeline, groups)
        };
        let partials = (shader.partials > 0).then(|| self.buffer(&vec![0.0; shader.partials]));
        Program { layout, pipelines: shader.modules().map(pipeline).collect(), partials }
    }

    /// Binds the output, and then the inputs.
    pub fn bind<'a>(
        &self,
        program: &'a Program,
        buffers: impl IntoIterator<Item = &'a Buffer>,
    ) -> BindGroup {
        let entry = |(binding, buffer): (_, &'a Buffer)| wgpu::BindGroupEntry {
            binding,
            resource: buffer.as_entire_binding(),
        };
        let buffers = buffers.into_iter().chain(&program.partials);
        self.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &program.layout,
            entries: &Vec::from_iter((0..).zip(buffers).map(entry)),
        })
    }

    /// Commands that start with one compute pass.
    pub fn encode(&self, fill: impl FnOnce(&mut ComputePass<'_>)) -> CommandEncoder {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        fill(&mut encoder.begin_compute_pass(&Default::default()));
        encoder
    }

    pub fn submit(&self, fill: impl FnOnce(&mut ComputePass<'_>)) {
        self.queue.submit([self.encode(fill).finish()]);
    }

    pub fn wait(&self) -> Result<()> {
        self.device.poll(wgpu::PollType::wait_indefinitely())?;
        Ok(())
    }

    /// Submits commands that fill `readback`, and copies that out.
    pub fn read_after(
        &self,
        encoder: CommandEncoder,
        readback: &Buffer,
        elements: &mut [f32],
    ) -> Result<()> {
        self.queue.submit([encoder.finish()]);
        readback.map_async(wgpu::MapMode::Read, .., drop);
        self.wait()?;
        elements.copy_from_slice(bytemuck::cast_slice(&readback.get_mapped_range(..)?));
        readback.unmap();
        Ok(())
    }

    /// Submits commands, and reads all of a buffer after them.
    pub fn read(&self, mut encoder: CommandEncoder, buffer: &Buffer) -> Result<Vec<f64>> {
        let mut elements = vec![0.0; buffer.size() as usize / 4];
        let readback = self.readback(elements.len());
        encoder.copy_buffer_to_buffer(buffer, 0, &readback, 0, None);
        self.read_after(encoder, &readback, &mut elements)?;
        Ok(results(&elements))
    }

    /// A side whose repetitions change `output`. Up to `batch` of them share a pass and a wait.
    pub fn side<'a>(
        &'a self,
        name: &'static str,
        output: Buffer,
        batch: usize,
        step: impl Fn(&mut ComputePass<'_>) + 'a,
    ) -> Side<'a> {
        let run = move |_: &mut Buffer, count| {
            (0..count).step_by(batch).try_for_each(|done| {
                self.submit(|pass| (0..batch.min(count - done)).for_each(|_| step(pass)));
                self.wait()
            })
        };
        Side::new(name, output, run, |output| self.read(self.encode(|_| ()), output))
    }
}

impl Program {
    pub fn dispatch(&self, pass: &mut ComputePass<'_>, buffers: &BindGroup) {
        pass.set_bind_group(0, buffers, &[]);
        for (pipeline, groups) in &self.pipelines {
            pass.set_pipeline(pipeline);
            pass.dispatch_workgroups(*groups, 1, 1);
        }
    }
}
