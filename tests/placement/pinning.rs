//! Pinning a task, a queue and the process.

use crate::rig::{COSTS, Increment, Rig, assert_all, assert_says, in_processes};
use hairspring::{Api, Device, ErrorKind, Place, Result, Runtime};

#[test]
fn a_pin_holds_for_a_task_or_a_queue_whatever_the_costs() -> Result {
    let mut rig = Rig::new();
    let (row, small, large) = (rig.row(), Increment::taking(1), Increment::taking(1000));
    small.submit(&mut *rig.q.on(Place::Device(0))?, &row)?;
    small.submit(&mut rig.q, &row)?;
    large.submit(&mut *rig.q.on(Place::Cpu)?, &row)?;
    assert_eq!(rig.counters().launches, 1);

    rig.q.pin(Place::Device(0))?;
    small.repeat(5, &mut rig.q, &row)?;
    assert_eq!(rig.counters().launches, 6);
    rig.q.pin(Place::Cpu)?;
    large.repeat(5, &mut rig.q, &row)?;
    assert_eq!(rig.counters().launches, 6);
    assert_all(&mut rig.q, &row, 13);
    Ok(())
}

#[test]
fn a_new_queue_does_not_inherit_the_pin_of_a_dropped_one() -> Result {
    let mut rig = Rig::new();
    let rt = rig.q.runtime().clone();
    rt.queue().pin(Place::Device(0))?;
    let mut q = rt.queue();
    let row = q.buffer(8)?;
    Increment::taking(1).submit(&mut q, &row)?;
    assert_all(&mut q, &row, 1);
    assert_eq!(rig.counters().launches, 0);
    Ok(())
}

#[test]
fn pinning_to_an_absent_device_is_an_error() {
    let mut rig = Rig::new();
    let built = Runtime::builder().devices([Device::dry()]).place(Place::Device(1)).build();
    for error in [rig.q.pin(Place::Device(1)).err(), rig.q.on(Place::Device(1)).err(), built.err()]
    {
        let error = error.expect("there is one device");
        assert_eq!(error.kind(), ErrorKind::NoDevice);
        assert_says(error, "there is no device 1: the runtime has 1");
    }
}

#[test]
fn the_environment_pins_the_process_unless_the_program_does() -> Result {
    in_processes(&["cpu", "CPU", "auto", ""], |value| {
        for place in [None, Some(Place::Auto)] {
            let builder =
                Runtime::builder().devices([Device::dry().with_costs(COSTS)]).explain(true);
            let mut q =
                place.into_iter().fold(builder, hairspring::Builder::place).build()?.queue();
            let row = q.buffer(8)?;
            Increment::taking(100_000).submit(&mut q, &row)?;
            let is_pinned = value.eq_ignore_ascii_case("cpu") && place.is_none();
            assert_eq!(q.explain()?.on_devices(), u64::from(!is_pinned));
        }
        Ok(())
    })
}

#[test]
fn an_api_in_the_environment_gets_even_small_work_or_is_an_error() -> Result {
    in_processes(&["cuda", "vulkan"], |value| {
        let api = if value == "cuda" { Api::Cuda } else { Api::Vulkan };
        let built = Runtime::builder().explain(true).build();
        if let Err(cause) = Device::several(api, 1) {
            assert_says(built.unwrap_err(), &format!("HAIRSPRING_BACKEND is `{value}`: {cause}"));
            return Ok(());
        }
        let mut q = built?.queue();
        let row = q.buffer(8)?;
        q.ops(|g| g.set(&row, 1.0))?;
        assert_all(&mut q, &row, 1);
        assert_eq!(q.explain()?.on_devices(), 1);
        Ok(())
    })
}

#[test]
fn a_wrong_value_in_the_environment_is_an_error() -> Result {
    in_processes(&["gpu", "cpu:0", "cuda:first", "vulkan:99"], |value| {
        let error = Runtime::new().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NoDevice);
        assert_says(error, &format!("HAIRSPRING_BACKEND is `{value}`"));
        Ok(())
    })
}
