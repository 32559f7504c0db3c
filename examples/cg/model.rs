//! Conjugate gradients for the five-point Laplacian.

use hairspring::{Buffer, Kernel, Place, Queue, Recording, Rect, Result, View, kernel::Sum};

/// The vectors of `A x = b`, each a grid with a border of zeros, and the scalars of the method.
pub struct Solver {
    x: Buffer<f64, 2>,
    residual: Buffer<f64, 2>,
    direction: Buffer<f64, 2>,
    /// `A` times the direction.
    image: Buffer<f64, 2>,
    /// The residual's squared length, after the last iteration and before it.
    squared: Buffer<f64>,
    old_squared: Buffer<f64>,
    /// The direction's squared length as `A` measures it.
    curvature: Buffer<f64>,
    inside: Rect<2>,
}

/// One element of `A v`, where `A` is the five-point Laplacian.
fn laplacian(v: &View<'_, f64, 2>, [y, x]: [usize; 2]) -> f64 {
    4.0 * v[[y, x]] - v[[y - 1, x]] - v[[y + 1, x]] - v[[y, x - 1]] - v[[y, x + 1]]
}

/// One element of `b`.
fn source([y, x]: [usize; 2]) -> f64 {
    1.0 + ((3 * y + 5 * x) % 7) as f64
}

/// The code for devices that is in the files `NAME.wgsl` and `NAME.cu`.
macro_rules! kernel {
    ($name:literal) => {{
        let wgsl = Kernel::new().wgsl(include_str!(concat!($name, ".wgsl")));
        // SAFETY: each of the three touches just what the closure that it is launched with does.
        unsafe { wgsl.cuda(include_str!(concat!($name, ".cu"))) }
    }};
}

/// A quotient that is zero once the solution is exact, and its denominator with it.
fn ratio(numerator: &View<'_, f64>, denominator: &View<'_, f64>) -> f64 {
    if denominator[0] == 0.0 { 0.0 } else { numerator[0] / denominator[0] }
}

impl Solver {
    /// Starts from `x = 0`, where the residual and the direction are both `b`.
    pub fn new(q: &mut Queue, size: usize) -> Result<Self> {
        let (grid, scalar) = (|| q.buffer([size.saturating_add(2); 2]), || q.buffer(1));
        let solver = Self {
            x: grid()?,
            residual: grid()?,
            direction: grid()?,
            image: grid()?,
            squared: scalar()?,
            old_squared: scalar()?,
            curvature: scalar()?,
            inside: [1..size + 1, 1..size + 1].into(),
        };
        let Self { residual, direction, squared, inside, .. } = &solver;
        let accesses =
            (residual.overwrite(), direction.overwrite(), squared.overwrite().reduce(Sum));
        let mut q = q.on(Place::Cpu)?;
        q.kernel(*inside, accesses).run(|chunk, (mut residual, mut direction, mut squared)| {
            for cell in chunk.indices() {
                (residual[cell], direction[cell]) = (source(cell), source(cell));
                squared.add(source(cell).powi(2));
            }
        })?;
        Ok(solver)
    }

    pub fn record_iteration(&self, q: &mut Queue) -> Result<Recording> {
        let Self { x, residual, direction, image, squared, old_squared, curvature, inside } = self;
        q.record(|r| {
            let accesses = (
                direction.read().neighborhood([1, 1]),
                image.overwrite(),
                curvature.overwrite().reduce(Sum),
            );
            r.named("apply").kernel(*inside, accesses).run_anywhere(
                &kernel!("apply"),
                |()| (),
                |chunk, (direction, mut image, mut curvature), ()| {
                    for cell in chunk.indices() {
                        image[cell] = laplacian(&direction, cell);
                        curvature.add(direction[cell] * image[cell]);
                    }
                },
            )?;
            r.named("remember").ops(|g| g.set(old_squared, squared))?;

            let scalars = [old_squared.read().all(), curvature.read().all()];
            let vectors = (direction.read(), image.read(), x.write(), residual.write());
            let accesses = (scalars, vectors, squared.overwrite().reduce(Sum));
            r.named("advance").kernel(*inside, accesses).run_anywhere(
                &kernel!("advance"),
                |()| (),
                |chunk,
                 ([old, curvature], (direction, image, mut x, mut residual), mut squared),
                 ()| {
                    let stride = ratio(&old, &curvature);
                    for cell in chunk.indices() {
                        x[cell] += stride * direction[cell];
                        residual[cell] -= stride * image[cell];
                        squared.add(residual[cell].powi(2));
                    }
                },
            )?;

            let scalars = [squared.read().all(), old_squared.read().all()];
            let accesses = (scalars, residual.read(), direction.write());
            r.named("turn").kernel(*inside, accesses).run_anywhere(
                &kernel!("turn"),
                |()| (),
                |chunk, ([new, old], residual, mut direction), ()| {
                    let keep = ratio(&new, &old);
                    chunk.indices().for_each(|cell| {
                        direction[cell] = residual[cell] + keep * direction[cell];
                    });
                },
            )
        })
    }

    /// The length of the residual that the iterations have kept.
    pub fn estimate(&self, q: &mut Queue) -> Result<f64> {
        q.call(self.squared.read(), |squared| squared[0].sqrt())
    }

    /// The length of `b - A x`, computed afresh.
    pub fn true_residual(&self, q: &mut Queue) -> Result<f64> {
        q.call(self.x.read().all(), |x| {
            let squared = |cell| (source(cell) - laplacian(&x, cell)).powi(2);
            self.inside.indices().map(squared).sum::<f64>().sqrt()
        })
    }
}
