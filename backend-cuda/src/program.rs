//! What the handle of a [`Program`] stands for.

use crate::{StreamKernel, kernel::Compiled, record::Recording};
use hairspring_core::backend::Program;
use hairspring_gpu::segments::Lowered;
use std::{ptr, sync::Mutex};

pub(crate) enum Prepared {
    Ops(Lowered),
    Kernel(Compiled),
    Call(StreamKernel),
    Recording(Mutex<Recording>),
}

impl Prepared {
    pub fn into_program(self) -> Program {
        Program(Box::into_raw(Box::new(self)).expose_provenance() as u64)
    }

    /// # Safety
    ///
    /// The program came from [`into_program`](Self::into_program), and is not taken during `'a`.
    #[inline]
    pub unsafe fn of<'a>(program: Program) -> &'a Self {
        // SAFETY: the handle is the address of a live box.
        unsafe { &*ptr::with_exposed_provenance(program.0 as usize) }
    }

    /// # Safety
    ///
    /// The program came from [`into_program`](Self::into_program), and nothing uses it any more.
    pub unsafe fn take(program: Program) -> Box<Self> {
        // SAFETY: the handle is the address of a box that nothing else refers to.
        unsafe { Box::from_raw(ptr::with_exposed_provenance_mut(program.0 as usize)) }
    }
}
