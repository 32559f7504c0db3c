//! A kernel's fault on a real GPU. It ends CUDA for the process, so it has a program to itself.

mod support;

use hairspring_core::backend::{Body, Fault};
use support::{Device, dense, launch, ptx};

#[test]
fn a_kernels_fault_fails_all_that_follows_with_its_cause() {
    let Some(device) = Device::real() else { return };
    let (kernel, data) =
        (device.kernel(Body::Ptx(&ptx(false))).unwrap(), device.array([1; 3]).unwrap());
    // SAFETY: nothing is ever mapped at this address, so the GPU stops at it and touches nothing.
    let nowhere = [dense(unsafe { device.0.block(256) }, [1; 3], 4)];
    assert_eq!(device.run(&[launch(kernel, &nowhere, &[0; 4])]), Err(Fault::Lost));
    let cause = device.explain();
    assert!(
        cause.contains("CUDA_ERROR_ILLEGAL_ADDRESS") && cause.ends_with("bulk 1 of lane 0"),
        "{cause}"
    );
    assert_eq!(device.submit(1, &[launch(kernel, &[data], &[0; 4])], &[]), Err(Fault::Lost));
    device.free(data);
    device.release(kernel);
}
