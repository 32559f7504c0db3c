//! Comparing marks leaves a device's copy alone, but not its use.

use crate::rig::on_ranks;
use hairspring::{
    Device, ErrorKind, Place, Queue, Result, Runtime,
    cluster::Cluster,
    device::{Export, backend::Backend},
};
use hairspring_conformance::{Settings, Simulated};

/// Runs a test with a device on each rank, whose memory it can look at.
fn on_devices(test: impl Fn(&mut Queue, &Cluster) -> Result + Sync) {
    on_ranks(|cluster| {
        let device = Device::new(Simulated::new(Settings { unified: true, ..Settings::default() }));
        let builder = Runtime::builder().workers(1).devices([device]).place(Place::Devices);
        test(&mut builder.cluster(cluster.clone()).build().unwrap().queue(), cluster).unwrap();
    });
}

#[test]
fn an_export_outlasts_that_of_a_neighbouring_box() {
    on_devices(|q, cluster| {
        let (x, other) = (q.buffer::<f32, 1>(4000)?, q.buffer::<f32, 1>(2000)?);
        q.upload(&x, &[1.0; 4000])?;
        let Export { binding, .. } = q.export(x.at(..2000), 0)?;
        q.export(x.at(1900..), 0)?;
        q.finish()?;
        // This takes the first export's block, if that has been given back.
        for rank in 0..cluster.ranks() {
            q.on_rank(rank)?.ops(|g| g.set(&other, 7.0))?;
        }
        q.finish()?;
        let backend = q.runtime().devices()[0].backend::<Simulated>().unwrap();
        let bytes = backend.mapped(binding.block).unwrap();
        // SAFETY: the device is idle and has not been short of memory, so its pool has freed no block.
        let first = unsafe { bytes.byte_add(binding.offset([0; 3])).cast::<f32>().read() };
        assert_eq!(first, 1.0);
        Ok(())
    });
}

#[test]
fn a_device_cannot_use_its_copy_of_what_has_failed_on_another_rank() {
    on_devices(|q, cluster| {
        let (x, y) = (q.buffer::<f32, 1>(8)?, q.buffer::<f32, 1>(8)?);
        // Unlike `panic!`, this prints nothing.
        let fail = || std::panic::resume_unwind(Box::new("no"));
        _ = q.call(x.write(), |_| (cluster.rank() == 1).then(fail));
        // Rank 0's device has its copy before the marks come.
        q.ops(|g| g.set(&y, g.get(&x) + 1.0))?;
        assert_eq!(q.read(&y)?, [1.0; 8]);
        assert_eq!(q.export(&x, 0).unwrap_err().kind(), ErrorKind::Panicked);
        q.ops(|g| g.set(&y, g.get(&x) + 1.0))?;
        assert_eq!(q.read(&y).unwrap_err().kind(), ErrorKind::Panicked);
        q.finish()
    });
}
