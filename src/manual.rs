//! Has the manual's samples compiled and run. The firmware's is left to `cargo xtask test package`.

macro_rules! pages {
    ($($(#[$condition:meta])* $page:ident),*) => {$(
        $(#[$condition])*
        #[doc = include_str!(concat!("../docs/", stringify!($page), ".md"))]
        mod $page {}
    )*};
}

pages! {
    backends,
    #[cfg(feature = "cuda")]
    cuda,
    devices,
    kernels,
    observing,
    ops,
    pool,
    tasks
}
