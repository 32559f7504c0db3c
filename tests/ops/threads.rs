//! Blocks large enough to be shared give the same bits on any number of threads.

use hairspring::{Result, Runtime};

fn results(workers: usize) -> Result<Vec<u32>> {
    let mut rng = fastrand::Rng::with_seed(1);
    let data: Vec<_> = (0..601 * 530).map(|_| rng.f32() - 0.5).collect();
    let rt = Runtime::builder().workers(workers).build()?;
    let mut q = rt.queue();
    let (x, frozen) = (q.buffer_from([601, 530], &data)?, rt.frozen([601, 530], &data)?);
    let (deep, small) =
        (rt.frozen([18_030, 5], &data[..18_030 * 5])?, rt.frozen([5, 3], &data[..15])?);
    let outputs = [
        [601, 530],
        [601, 530],
        [1, 530],
        [601, 1],
        [1, 1],
        [3, 530],
        [3, 530],
        [601, 2],
        [150, 601],
        [1, 601],
        [1, 601],
        [601, 533],
        [3, 5],
        [3, 5],
        [9000, 3],
        [9000, 3],
    ]
    .map(|shape| q.buffer(shape).unwrap());
    q.ops(|g| {
        let (x, columns) = (g.get(&x), g.get(&x).transpose());
        let wide = x.flatten(0).slice(0, ..3 * 18_030).reshape([3, 18_030]);
        let tall = x.flatten(0).slice(0, ..45_000).reshape([9000, 5]);
        let values = [
            x.tanh() * x.flip(0),
            x.softmax(0),
            x.sum(0),
            x.square().sum(1),
            x.reshape([1, 601 * 530]).sum(1),
            columns.slice(0, ..3).matmul(x),
            columns.slice(0, ..3).matmul(&frozen),
            x.matmul(columns.slice(1, ..2)),
            x.slice(0, ..150).matmul(columns),
            x.slice(0, ..1).matmul(columns),
            x.slice(0, ..1).matmul(g.get(&frozen).transpose()),
            x.pad(1, [1, 2], 0.5),
            wide.matmul(x.flatten(0).slice(0, ..18_030 * 5).reshape([18_030, 5])),
            wide.matmul(&deep),
            tall.matmul(x.flatten(0).slice(0, ..15).reshape([5, 3])),
            tall.matmul(&small),
        ];
        outputs.iter().zip(values).for_each(|(output, value)| g.set(output, value));
    })?;
    for (plain, frozen) in [(5, 6), (9, 10), (12, 13), (14, 15)] {
        assert_eq!(
            q.read(&outputs[plain])?,
            q.read(&outputs[frozen])?,
            "freezing a factor changes the product"
        );
    }
    let all = outputs.iter().map(|output| q.read(output)).collect::<Result<Vec<_>>>()?;
    Ok(all.concat().into_iter().map(f32::to_bits).collect())
}

#[test]
fn one_to_eight_threads_give_the_same_bits() -> Result {
    let alone = results(0)?;
    for workers in 1..8 {
        assert!(results(workers)? == alone, "{workers} workers");
    }
    Ok(())
}
