//! Adds to `pool` two tasks with declared accesses, of which one can fail, and a wait for their result.

#![no_std]
#![no_main]

use firmware_bench::{OrHalt, Wfe, work};
use hairspring::bare::{Buffer, Object, Pool, Window};

static POOL: Pool<Wfe, 1, 16> = Pool::new(Wfe);
static WINDOW: Window<16, 512> = Window::new();
static INPUT: Buffer<u32, 16> = Buffer::new();
static OUTPUT: Object<u32> = Object::new(0);

#[cortex_m_rt::entry]
fn main() -> ! {
    POOL.spawn(work).or_halt();
    let mut q = WINDOW.queue(&POOL, 0).or_halt();
    q.task(INPUT.write(), |input| input[0] += 1).or_halt();
    q.task((INPUT.read(), OUTPUT.overwrite()), |(input, output)| {
        *output = input[0].checked_sub(1).ok_or("no input")?;
        Ok(())
    })
    .or_halt();
    q.call(OUTPUT.read(), |&output| output == 0).or_halt().then_some(()).or_halt();
    POOL.worker(0).or_halt().run()
}

firmware_bench::halt_on_panic!();
