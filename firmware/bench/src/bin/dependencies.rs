//! Adds to `pool` two tasks with declared accesses, of which one can fail, and a wait for their result.

#![no_std]
#![no_main]

use firmware_bench::{Wfe, work};
use hairspring::bare::{Buffer, Object, Pool, Window};

static POOL: Pool<Wfe, 1, 16> = Pool::new(Wfe);
static WINDOW: Window<16, 512> = Window::new();
static INPUT: Buffer<u32, 16> = Buffer::new();
static OUTPUT: Object<u32> = Object::new(0);

#[cortex_m_rt::entry]
fn main() -> ! {
    POOL.spawn(work).unwrap();
    let mut q = WINDOW.queue(&POOL, 0).unwrap();
    q.task(INPUT.write(), |input| input[0] += 1).unwrap();
    q.task((INPUT.read(), OUTPUT.overwrite()), |(input, output)| {
        *output = input[0].checked_sub(1).ok_or("no input")?;
        Ok(())
    })
    .unwrap();
    assert!(q.call(OUTPUT.read(), |&output| output == 0).unwrap());
    POOL.worker(0).unwrap().run()
}

firmware_bench::halt_on_panic!();
