//! Drivers that are absent, full or lost.

use crate::{
    application::{Application, HEALTH, Health, WHILE_STOPPING},
    rig::{LANE, Rig, has_device, in_a_child, launch, part, skip},
};
use hairspring_core::backend::{Alone, Backend, Binding, Block, Fault, Instruction, Lane, Op};
use hairspring_vulkan::Vulkan;
use std::{
    alloc::Layout, env, fs, iter, process, ptr::NonNull, sync::mpsc, thread, time::Duration,
};

fn opening_fails_with(variables: &[(&str, &str)], cause: &str) {
    match in_a_child(variables) {
        Some(child) => {
            let printed = String::from_utf8_lossy(&child.stdout);
            assert!(child.status.success() && printed.contains(cause), "{child:?}");
        }
        None => {
            let error = Vulkan::open(0).unwrap_err();
            assert_eq!(hairspring_vulkan::adapters(), Err(error.clone()));
            println!("{error}");
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_loader_that_cannot_be_loaded_is_an_error() {
    let folder = env::temp_dir().join(format!("hairspring-loader-{}", process::id()));
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("libvulkan.so.1"), "").unwrap();
    opening_fails_with(&[("LD_LIBRARY_PATH", folder.to_str().unwrap())], "no Vulkan loader");
    fs::remove_dir_all(folder).unwrap();
}

#[test]
fn a_loader_with_no_driver_is_an_error() {
    let none = [("VK_DRIVER_FILES", "none.json"), ("VK_ICD_FILENAMES", "none.json")];
    opening_fails_with(&none, if has_device() { "no Vulkan driver" } else { "no Vulkan" });
}

#[test]
fn a_device_that_is_not_there_is_an_error() {
    if has_device() {
        let error = Vulkan::open(99).unwrap_err().to_string();
        assert!(error.starts_with("no Vulkan device 99: there are "), "{error}");
    }
}

/// Shows that silence from the layer means something.
#[test]
fn under_validation_a_missing_barrier_ends_the_process() {
    if env::var_os("VK_INSTANCE_LAYERS").is_none() {
        return skip("the validation layer is not enabled");
    }
    let Some(child) = in_a_child(&[]) else {
        let rig = Rig::open().unwrap();
        let [a, b, c] = [(); 3].map(|()| rig.vector(&[0u32; 4]));
        let ops = [(Op::Copy { from: a, to: b }, false), (Op::Copy { from: b, to: c }, false)];
        return rig.wait(rig.submit(rig.copy_lane(), &ops, &[]).unwrap()).unwrap();
    };
    let printed = String::from_utf8_lossy(&child.stdout);
    assert!(!child.status.success() && printed.contains("READ-AFTER-WRITE"), "{child:?}");
}

#[test]
fn running_out_of_memory_is_an_error_and_the_device_goes_on() {
    let Some(Application { rig, .. }) = &Application::open() else { return };
    let alloc = |bytes| rig.vulkan.alloc(Layout::from_size_align(bytes, 4).unwrap());
    assert_eq!(alloc(1 << 50), Err(Fault::OutOfMemory));
    HEALTH.set(Health::ShortOfMemory(1 << 20));
    assert_eq!(alloc(100 << 20), Err(Fault::OutOfMemory));
    assert!(rig.explanation().starts_with("cannot allocate 104857600 bytes"));
    // What is left is less than a slab, and can still be had.
    assert!((0..20).all(|_| alloc(1 << 20).is_ok()));
    assert_eq!(rig.download::<u32>(&rig.vector(&[1u32, 2])), [1, 2]);
}

#[test]
fn a_faulty_instruction_lets_those_before_it_finish_and_the_lane_go_on() {
    let Some(rig) = Rig::open() else { return };
    let staged = [rig.stage(&[0u32; 2], [0..1, 0..1, 0..2].into())];
    let add = (launch(rig.add(), &staged, &[1, 0, 0, 0]), true);
    let host = Binding { block: Block::Host(NonNull::from(&[0u8; 8][..])), ..staged[0] };
    let copy = (Op::Copy { from: host, to: staged[0] }, true);
    assert_eq!(rig.submit(LANE, &[add, add, copy, add], &[]), Err(Fault::Unsupported));
    assert_eq!(rig.peek::<u32>(&staged[0]), [2, 2]);
    assert_eq!(rig.submit(rig.copy_lane(), &[add], &[]), Err(Fault::Unsupported));
    rig.run(&[add]);
    assert_eq!(rig.peek::<u32>(&staged[0]), [3, 3]);
}

#[test]
fn when_the_device_is_lost_every_waiter_gets_an_error() {
    for (health, cause) in [
        (Health::LostAtSubmit, "vkQueueSubmit gave ERROR_DEVICE_LOST"),
        (Health::LostAtQuery, "vkGetSemaphoreCounterValue gave ERROR_DEVICE_LOST"),
        (Health::LostSilently, "the driver signalled work that did not run"),
    ] {
        HEALTH.set(Health::Sound);
        let Some(Application { rig, .. }) = &Application::open() else { return };
        let data = rig.vector(&[1u32; 4]);
        let zero = |n: u16| {
            let word = part(&data, [0..1, 0..1, n.into()..usize::from(n) + 1]);
            rig.submit(Lane(n), &[(Op::Zero(word), false)], &[])
        };
        let finished = zero(0).unwrap();
        rig.wait(finished).unwrap();
        let in_flight = zero(1).unwrap();

        HEALTH.set(health);
        assert_eq!(zero(2).and_then(|ticket| rig.wait(ticket)), Err(Fault::Lost));
        assert_eq!(rig.explanation(), cause);
        assert_eq!((rig.wait(finished), rig.wait(in_flight)), (Ok(()), Err(Fault::Lost)));
        assert_eq!(zero(3), Err(Fault::Lost));
        assert_eq!(rig.vulkan.alloc_staging(4), Err(Fault::Lost));

        // The application's own wait ends too.
        let (timeline, value) = rig.vulkan.timeline(in_flight);
        crate::interop::wait_for(&rig.vulkan, timeline, value);
    }
}

#[test]
fn no_bulk_starts_once_the_device_has_been_stopped() {
    let Some(Application { rig, .. }) = &Application::open() else { return };
    let (vulkan, [first, second]) = (&rig.vulkan, [(); 2].map(|()| rig.vector(&[1u32])));
    let ticket = rig.submit(LANE, &[(Op::Zero(first), false)], &[]).unwrap();
    let (sender, is_stopping) = mpsc::channel();
    WHILE_STOPPING.set(Some(Box::new(move || {
        sender.send(()).unwrap();
        // The other thread gets as far as the queue's lock.
        thread::sleep(Duration::from_millis(50));
    })));
    thread::scope(|scope| {
        let late = scope.spawn(move || {
            is_stopping.recv().unwrap();
            let mut bulk = iter::once(Instruction { op: Op::Zero(second), barrier: false });
            // SAFETY: nothing else uses the block, which lasts as long as the device.
            unsafe { vulkan.submit(Lane(1), &mut bulk, &[], &Alone) }
        });
        HEALTH.set(Health::LostAtQuery);
        assert_eq!(rig.wait(ticket), Err(Fault::Lost));
        assert_eq!(late.join().unwrap(), Err(Fault::Lost));
    });
}
