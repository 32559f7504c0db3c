//! Errors follow the data through a block, output by output.

use hairspring::{Buffer, Result, Runtime};

#[test]
fn a_failed_input_marks_only_the_outputs_that_depend_on_it() -> Result {
    let mut q = Runtime::new()?.queue();
    let [bad, good, spoiled, clean, shared]: [Buffer<f32>; 5] =
        [(); 5].map(|()| q.buffer(32).unwrap());
    q.named("sensor").task(bad.write(), |_| Err("unplugged"))?;
    q.ops(|g| {
        let common = g.get(&good) + 1.0;
        g.set(&clean, common * 2.0);
        g.set(&spoiled, common + &bad);
        g.set(&shared, g.get(&spoiled).sum(0));
    })?;
    assert_eq!(q.read(&clean)?, [2.0; 32]);
    for output in [&spoiled, &shared] {
        assert_eq!(q.read(output).unwrap_err().to_string(), "task `sensor` failed: unplugged");
    }
    Ok(())
}

#[test]
fn marks_follow_boxes_and_setting_clears_them() -> Result {
    let mut q = Runtime::new()?.queue();
    let [x, front, back]: [Buffer<f32>; 3] = [8, 4, 4].map(|len| q.buffer(len).unwrap());
    q.task(x.at(6..8).write(), |_| Err("no"))?;
    q.ops(|g| {
        let [first, second] = g.get(&x).split(0);
        g.set(&front, first + 1.0);
        g.set(&back, second + 1.0);
        g.set(x.at(5..8), 3.0);
    })?;
    assert_eq!(q.read(&front)?, [1.0; 4]);
    assert!(q.read(&back).is_err());
    assert_eq!(q.read(&x)?[4..], [0.0, 3.0, 3.0, 3.0]);
    Ok(())
}

#[test]
fn marks_change_places_with_the_data() -> Result {
    let mut q = Runtime::new()?.queue();
    let (a, b) = (q.buffer::<f32, 1>(2)?, q.buffer::<f32, 1>(2)?);
    q.task(a.write(), |_| Err("no"))?;
    q.ops(|g| {
        let (old_a, old_b) = (g.get(&a), g.get(&b));
        g.set(&a, old_b);
        g.set(&b, old_a);
    })?;
    assert!(q.read(&a).is_ok() && q.read(&b).is_err());
    Ok(())
}
