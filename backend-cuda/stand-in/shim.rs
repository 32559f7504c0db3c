//! The shared library that a backend loads. It hands every call to the test's own executable.

use std::{mem::transmute, sync::OnceLock};

type Find = extern "C" fn(name: *const u8) -> *const ();

static FIND: OnceLock<Find> = OnceLock::new();

#[unsafe(no_mangle)]
extern "C" fn connect_stand_in(find: Find) {
    FIND.get_or_init(|| find);
}

/// Every parameter is an integer or a pointer, so each travels as one word.
macro_rules! forward {
    ($($name:ident($($word:ident)*))*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($word: usize),*) -> u32 {
            let function = FIND.wait()(concat!(stringify!($name), "\0").as_ptr());
            // SAFETY: the stand-in's function of this name has as many parameters.
            unsafe { transmute::<_, extern "C" fn($($word: usize),*) -> u32>(function)($($word),*) }
        }
    )*};
}

forward! {
    cuGetProcAddress_v2(a b c d e)
    cublasCreate_v2(a)
    cublasSetMathMode(a b)
    cublasSetStream_v2(a b)
    cublasSetWorkspace_v2(a b c)
    cublasGemmStridedBatchedEx(a b c d e f g h i j k l m n o p q r s t u v w)
}
