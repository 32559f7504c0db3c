//! Code on the device.

use crate::{
    context::{Current, Handle, Owned},
    driver::{Error, Functions, fetch},
    fault::Failure,
};
use cudarc::driver::sys::{CUfunc_st, CUjit_option, CUmod_st};
use std::{ffi::CStr, ptr};

/// A kernel of a [`Module`], which must outlive it.
pub(crate) type Function = Handle<CUfunc_st>;

pub(crate) struct Module(Owned<CUmod_st>);

impl Module {
    /// Loads a cubin, or PTX with a NUL at its end. A failure has the log of the driver's compiler.
    ///
    /// # Safety
    ///
    /// The image is whole: the driver is not told its length.
    pub unsafe fn load(current: &Current, image: &[u8]) -> Result<Self, Failure> {
        let mut log = vec![0_u8; 16 << 10];
        let mut options = [
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER,
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
        ];
        let mut values = [log.as_mut_ptr().cast(), ptr::without_provenance_mut(log.len() - 1)];
        let (options, values) = (options.as_mut_ptr(), values.as_mut_ptr());
        // SAFETY: each of the two options has its value, and the log is as long as they say.
        let module = unsafe {
            let load =
                |it| current.cuModuleLoadDataEx(it, image.as_ptr().cast(), 2, options, values);
            Owned::new(current, load, Functions::cuModuleUnload)
        };
        module.map(Self).map_err(|error| {
            let Failure { fault, cause } = error.into();
            let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
            Failure::new(fault, format!("{cause}\n{log}").trim_end())
        })
    }

    pub fn function(&self, current: &Current, name: &CStr) -> Result<Function, Error> {
        // SAFETY: the module is loaded.
        fetch(|it| unsafe { current.cuModuleGetFunction(it, self.0.get(), name.as_ptr()) })
            .map(Handle)
    }
}
