//! NVIDIA's compiler from CUDA C++ to PTX, which comes only as a library.

use anyhow::{Result, ensure};
use libloading::Library;
use std::{
    ffi::{CStr, CString, c_char, c_int, c_void},
    path::Path,
    ptr,
};

type Program = *mut c_void;
type Text = *const c_char;
type Create =
    unsafe extern "C" fn(&mut Program, Text, Text, c_int, *const Text, *const Text) -> c_int;
type Compile = unsafe extern "C" fn(Program, c_int, *const Text) -> c_int;
type Size = unsafe extern "C" fn(Program, &mut usize) -> c_int;
type Read = unsafe extern "C" fn(Program, *mut u8) -> c_int;
type Destroy = unsafe extern "C" fn(&mut Program) -> c_int;

pub struct Nvrtc {
    library: Library,
    /// NVRTC asks for this by name, and the loader knows no path to it.
    _builtins: Library,
}

impl Nvrtc {
    pub fn open(path: &Path) -> Result<Self> {
        // SAFETY: these are NVIDIA's libraries, which ask nothing of whoever loads them.
        unsafe {
            let _builtins = Library::new(path.with_file_name("libnvrtc-builtins.so.12.0"))?;
            Ok(Self { library: Library::new(path)?, _builtins })
        }
    }

    pub fn compile(&self, source: &str, options: &[&str]) -> Result<String> {
        let source = CString::new(source)?;
        let options: Vec<_> =
            options.iter().copied().map(CString::new).collect::<Result<_, _>>()?;
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let (mut program, name, none) = (ptr::null_mut(), c"kernels.cu".as_ptr(), ptr::null());
        // SAFETY: the types are those of `nvrtc.h`, the strings outlive the calls, and the program
        // is used only between its creation and its destruction.
        unsafe {
            let create = self.library.get::<Create>(b"nvrtcCreateProgram")?;
            let status = create(&mut program, source.as_ptr(), name, 0, none, none);
            ensure!(status == 0, "NVRTC failed with status {status}");
            let compile = self.library.get::<Compile>(b"nvrtcCompileProgram")?;
            let status = compile(program, options.len().try_into()?, options.as_ptr());
            let text = self.read(program, if status == 0 { "PTX" } else { "ProgramLog" });
            self.library.get::<Destroy>(b"nvrtcDestroyProgram")?(&mut program);
            ensure!(status == 0, "NVRTC failed:\n{}", text?);
            text
        }
    }

    /// One of a program's outputs.
    ///
    /// # Safety
    ///
    /// The program is alive.
    unsafe fn read(&self, program: Program, output: &str) -> Result<String> {
        let (size, read) = (format!("nvrtcGet{output}Size"), format!("nvrtcGet{output}"));
        let mut len = 0;
        // SAFETY: the types are those of `nvrtc.h`, and the buffer has the size that NVRTC gave.
        unsafe {
            self.library.get::<Size>(size.as_bytes())?(program, &mut len);
            let mut bytes = vec![0; len];
            self.library.get::<Read>(read.as_bytes())?(program, bytes.as_mut_ptr());
            Ok(CStr::from_bytes_until_nul(&bytes)?.to_str()?.to_owned())
        }
    }
}
